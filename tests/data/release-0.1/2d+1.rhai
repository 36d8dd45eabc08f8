// Doubling, plus one, so that a lone miss outlasts the next hit.
const BASE = "doubling";

fn on_read(s) {
    2 * s.distance + 1
}
