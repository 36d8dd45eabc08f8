// PostgreSQL 19's stream, as a starting point for a patch against it.
// The base lends its rule keys (the start rule, the throttle, attaching). Every look-ahead decision is below.
const BASE = "pg19";

// `s.distance` is readahead_distance.
const STATE = #{ combine_distance: 1, decay_holdoff: 0 };

fn initial_distance(s) {
    this.combine_distance = 1;
    this.decay_holdoff = 0;
    1
}

fn on_hit(s) {
    if s.open_reads > 0 || s.fast_path {
        return s.distance;
    }
    if this.decay_holdoff > 0 {
        this.decay_holdoff -= 1;
        return s.distance;
    }
    if !s.stopped && this.combine_distance > 1 {
        this.combine_distance -= 1;
    }
    s.distance - 1
}

fn on_read(s) {
    this.decay_holdoff = s.max_pinned;
    if !s.stopped {
        this.combine_distance = min(2 * this.combine_distance, min(s.io_combine_limit, s.max_pinned));
    }
    if s.waited { 2 * s.distance } else { s.distance }
}

fn look_further(s) {
    s.queued + s.pending < s.distance || (s.queued == 0 && s.pending < this.combine_distance)
}

fn send_now(s) { s.pending >= this.combine_distance }

fn read_in_backend(s) { s.fast_path }

fn allow_fast_path(s) { this.combine_distance == 1 }
