//! The threshold as Tomas Vondra worked it out on pgsql-hackers: apply the distance rule alone to one read and then to
//! a period's hits, again and again. There is no stream, so there is no window and no cap.

use std::cell::Cell;

use crate::base::error::Error;
use crate::base::units::{Block, Nanos, TableId};
use crate::engine::config::Postgres;
use crate::policy::view::{Host, HostCall, ScanState, StreamState};
use crate::policy::{PolicyFactory, PolicySpec, Read, View};

const CYCLES: u32 = 40;
const UNCAPPED: u32 = 1 << 24;

/// Stands in for the backend. A rule that reads the clock or the buffer pool cannot be worked out this way.
#[derive(Default)]
struct NoMachine {
    was_asked: Cell<bool>,
}

impl Host for NoMachine {
    fn pay_for(&self, call: HostCall) {
        self.was_asked.set(self.was_asked.get() || !matches!(call, HostCall::Operations(_)));
    }

    fn clock_reading(&self) -> Nanos {
        Nanos::ZERO
    }

    fn last_read_time(&self) -> Nanos {
        Nanos::ZERO
    }

    fn is_cached(&self, _: TableId, _: Block) -> bool {
        false
    }

    fn fail(&self, _: Error) {
        self.was_asked.set(true);
    }
}

/// The smallest distance, just before a read, from which the rule stays above 1.
pub fn min_distance(spec: &PolicySpec, postgres: &Postgres, period: u64) -> Option<u64> {
    let PolicyFactory::Policy(make) = &spec.factory else { return None };
    let (host, scan) = (NoMachine::default(), ScanState::default());
    let holds = |start: u64| {
        let (mut policy, mut stream) =
            (make(), StreamState { readahead_distance: start as u32, ..postgres.stream_state() });
        for event in (0..CYCLES).flat_map(|_| 0..period) {
            let view = View { stream: &stream, scan: &scan, host: &host };
            let read = Read { first_block: 0, blocks: 1, waited: true, in_backend: false, attached: false };
            if event == 0 {
                policy.read_in_backend(&view);
                policy.on_read_started(&view, Read { waited: false, ..read });
            }
            stream.readahead_distance =
                if event == 0 { policy.on_read(&view, read) } else { policy.on_hit(&view) }.clamp(1, UNCAPPED);
        }
        stream.readahead_distance > 1
    };
    let starts: Vec<u64> = (1..=4 * period + 4).collect();
    let first = starts.get(starts.partition_point(|start| !holds(*start))).copied();
    if !host.was_asked.get() { first } else { None }
}
