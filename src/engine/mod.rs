//! One run: a backend, its scan and stream, and everything below them. No files, threads or printing.

mod backend;
mod buffers;
mod clairvoyant;
mod clock;
pub mod config;
mod consumer;
mod io;
pub mod load_test;
mod lower_bound;
pub mod observe;
pub mod replay;
mod ring;
mod scan;
mod stream;

pub use config::Setup;
pub use observe::{Detail, Metrics, Timeline};

use crate::base::error::Result;
use crate::base::units::Nanos;
use crate::policy::{Code, Decider, Maker, PolicySpec};
use crate::workload::Workload;
use backend::Backend;
use clairvoyant::Rehearsal;

pub struct Outcome {
    pub metrics: Metrics,
    /// Present unless the detail was [`Detail::Counters`].
    pub timeline: Option<Timeline>,
}

pub fn simulate(setup: &Setup, workload: Workload, spec: &PolicySpec, detail: Detail) -> Result<Outcome> {
    match &spec.maker {
        Maker::Code(make) => run(setup, workload, spec, make.as_ref(), false, detail),
        Maker::Clairvoyant => {
            let rehearsal = Rehearsal::of(setup, workload)?;
            let mut outcome = clairvoyant::simulate(setup, workload, spec, &rehearsal, detail)?;
            outcome.metrics.lower_bound_ms = Some(Nanos::ms(lower_bound::of(setup, workload, &rehearsal)));
            Ok(outcome)
        }
    }
}

/// `knows_stop` keeps look-ahead short of the entries that the consumer will never reach.
fn run(
    setup: &Setup,
    workload: Workload,
    spec: &PolicySpec,
    make: &dyn Fn() -> Code,
    knows_stop: bool,
    detail: Detail,
) -> Result<Outcome> {
    let mut backend = Backend::new(setup, workload, &spec.rules);
    backend.watch(detail, setup.consumer.planned_rows(workload.index.rows));
    let decider = || Decider::new(make(), spec.rules.clone(), spec.overrides);
    Ok(consumer::run(setup, workload.index, backend, &decider, knows_stop)?.finish())
}
