// PostgreSQL 18's stream, with every look-ahead decision written out.

fn initial_distance(s) { 1 }

fn on_hit(s) { s.distance - 1 }

fn on_read(s) { 2 * s.distance }

fn look_further(s) { s.queued + s.pending < s.distance }

// The engine sends a pending read that is full, or that the consumer needs now.
fn send_now(s) { false }

fn read_in_backend(s) { false }
