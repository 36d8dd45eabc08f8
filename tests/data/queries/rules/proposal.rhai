// The rule that the recordings call `proposal`. The built-in policy of that name is another.
const BASE = "pg19";
const PARAMS = #{ hand_off_us: 25, lease: 64, quick_until: 32 };
const READ_AHEAD_BLOCKS = 32;
const LARGE_READ = 4;

// Reads that may still be handed off, the read being timed, the front of an ascending scan, and the last read's blocks.
const STATE = #{ credit: 0, probe: -1, front: 0, last_size: 0 };

fn earn(s, block) {
    let hand_offs = s.read_time / (1000 * this.hand_off_us + 1);
    let is_near = abs(block - this.front) <= READ_AHEAD_BLOCKS;
    this.credit += if is_near { hand_offs } else { hand_offs * this.lease };
}

fn follow(block) {
    if block > this.front || block < this.front - READ_AHEAD_BLOCKS {
        this.front = block;
    }
}

fn should_start(s) {
    if s.plain_reads == 0 { false }
}

fn on_plain_read(s) {
    this.earn(s, s.block);
    this.follow(s.block);
}

fn initial_distance(s) {
    this.probe = -1;
    s.inherited
}

fn is_timing(s) {
    !s.direct_io && this.credit == 0 && this.last_size < LARGE_READ
}

fn read_in_backend(s) {
    s.inherited || (this.is_timing(s) && this.probe < 0)
}

fn on_read_started(s) {
    if s.attached {
        return;
    }
    if this.is_timing(s) && this.probe < 0 {
        this.probe = s.first_block;
    }
    this.credit = max(this.credit - 1, 0);
    this.last_size = s.read_blocks;
}

fn on_read(s) {
    let is_probe = s.first_block == this.probe && !s.attached;
    if is_probe {
        this.probe = -1;
        this.earn(s, s.first_block);
    }
    this.follow(s.first_block);
    if this.is_timing(s) {
        if is_probe { s.distance / 2 } else { s.distance }
    } else if s.waited && s.distance < this.quick_until {
        4 * s.distance
    } else {
        s.inherited
    }
}
