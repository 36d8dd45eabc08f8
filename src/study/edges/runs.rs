//! The runs of a search for edges. Each is made once, whoever asks for it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crate::base::error::Result;
use crate::base::memory;
use crate::engine::Detail;
use crate::engine::config::ScanKind;
use crate::scenario::{Point, Sweep};
use crate::study::collapse::has_collapsed;
use crate::study::experiment::judged;
use crate::study::{simulation, workloads};

/// An edge is sought again in a scan that is this many times shorter.
const SHORTER: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Length {
    Whole,
    Quarter,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct RunKey {
    pub point: usize,
    pub policy: usize,
    pub repeat: u64,
    pub length: Length,
}

#[derive(Clone, Copy)]
pub struct Summary {
    pub elapsed_ms: f64,
    pub has_collapsed: Option<bool>,
}

pub struct Runs<'a> {
    sweep: &'a Sweep,
    made: Mutex<HashMap<RunKey, Arc<OnceLock<Result<Summary>>>>>,
    progress: &'a (dyn Fn() + Sync),
}

impl<'a> Runs<'a> {
    pub fn new(sweep: &'a Sweep, progress: &'a (dyn Fn() + Sync)) -> Self {
        Self { sweep, made: Mutex::default(), progress }
    }

    pub fn count(&self) -> usize {
        self.made.lock().unwrap_or_else(PoisonError::into_inner).len()
    }

    pub fn get(&self, key: RunKey) -> Result<Summary> {
        let slot = self.made.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default().clone();
        slot.get_or_init(|| self.simulate(key)).clone()
    }

    fn simulate(&self, key: RunKey) -> Result<Summary> {
        let point = if key.length == Length::Whole { self.sweep.point(key.point)? } else { self.shortened(key.point)? };
        let _turn = memory::wait_for_turn(point.memory_bytes);
        let (setup, workload) = (point.setup(key.repeat), workloads::build(&point, key.repeat));
        let outcome = simulation::simulate(&setup, &workload, &point.policies[key.policy], Detail::Counters);
        let measured = judged(&point, outcome.map_err(|error| self.sweep.blame(key.point, error))?.into());
        (self.progress)();
        let has_collapsed = has_collapsed(&measured.metrics, &measured.scans);
        Ok(Summary { elapsed_ms: measured.metrics.elapsed_ms, has_collapsed })
    }

    /// The scan ends in the same way, by its LIMIT or with its key range, but sooner. Equal clients stay equal.
    fn shortened(&self, number: usize) -> Result<Point> {
        let (mut scenario, whole) = (self.sweep.scenario(number), self.sweep.point(number)?);
        let (scan, consumer) = (&mut scenario.main.scan, &mut scenario.main.consumer);
        let entries = scan.entries_in_range(whole.table.index.rows());
        let taken = consumer.entries_per_scan(entries);
        if taken < entries || scan.kind == ScanKind::Sequential {
            consumer.stop_after = Some(taken.div_ceil(SHORTER));
        } else {
            scan.entries = Some(entries.div_ceil(SHORTER));
        }
        if whole.has_equal_clients {
            for client in &mut scenario.clients {
                (client.query.scan, client.query.consumer) = (scan.clone(), consumer.clone());
            }
        }
        scenario.point(&self.sweep.loader).map_err(|error| self.sweep.blame(number, error))
    }
}
