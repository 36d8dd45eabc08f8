// The built-in policy `proposal`, as a script. docs/proposal.md gives the reason for each rule.
const BASE = "pg19";
const PARAMS = #{ hand_off_us: 8, lease: 128, quick_until: 0 };
const DEEP_QUEUE = 32;
const RENEWAL = 32;
const LONG_WAIT_NS = 160_000;
const LARGE_READ = 16;
const GROWTH = 8;
const MEMORY = 32;

// Reads that may still be handed off, the last such credit, the recent timed reads less their hand-offs,
// and whether one is open.
const STATE = #{ credit: 4, last_lease: 0, surplus_ns: 0, is_timed: false };

fn applies(s) { s.max_ios <= DEEP_QUEUE }
fn is_due(s) { this.credit == 0 && this.applies(s) }

fn look_further(s) { s.inherited && !(s.open_reads > 0 && this.is_due(s)) }
fn read_in_backend(s) { s.inherited || (s.open_reads == 0 && !s.sync_method && this.is_due(s)) }

fn on_read_started(s) {
    if s.open_reads == 1 && !s.attached && !s.fast_path && this.is_due(s) {
        this.is_timed = true;
    }
}

// A server reads the clock before it knows that the block is cached, and so pays for that here too.
fn on_hit(s) {
    let began = if s.open_reads == 0 && !s.sync_method && !s.fast_path && this.is_due(s) { s.now } else { 0 };
    s.inherited
}

fn account(took, blocks) {
    let hand_off = 1000 * this.hand_off_us + 1;
    this.surplus_ns += took - hand_off * (1 + blocks) / 2;
    if this.surplus_ns >= 0 {
        this.surplus_ns = 0;
        this.last_lease = min(took / hand_off * this.lease, GROWTH * max(this.last_lease, 4));
        this.credit = this.last_lease;
    } else if this.surplus_ns < -MEMORY * hand_off {
        this.surplus_ns = -MEMORY * hand_off;
        this.last_lease = 0;
    }
}

fn on_read(s) {
    let was_timed = this.is_timed;
    this.is_timed = false;
    if this.applies(s) {
        let watches_wait = this.credit <= RENEWAL && (s.sync_method || !s.in_backend);
        let took = if was_timed || watches_wait { s.read_time } else { 0 };
        if was_timed { this.account(took, s.read_blocks); } else { this.credit = max(this.credit - 1, 0); }
        if (watches_wait && took > LONG_WAIT_NS) || s.read_blocks >= LARGE_READ {
            this.credit = max(this.credit, RENEWAL);
        }
    }
    let is_quick = s.waited && s.distance < this.quick_until;
    if was_timed && this.surplus_ns < 0 { s.distance / 2 } else if is_quick { 4 * s.distance } else { s.inherited }
}
