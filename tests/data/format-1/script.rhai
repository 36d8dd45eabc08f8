const BASE = "pg19";
const PARAMS = #{ growth: 2 };
const STATE = #{ reads: 0 };

fn on_read(s) {
    this.reads += 1;
    if s.waited { this.growth * s.distance } else { s.inherited }
}
