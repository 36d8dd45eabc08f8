// An idea to review: shrink the distance only at every nth hit.
const PARAMS = #{ every: 8 };
const STATE = #{ hits: 0 };

fn on_hit(s) {
    this.hits += 1;
    if this.hits % this.every == 0 { s.distance - 1 } else { s.distance }
}
