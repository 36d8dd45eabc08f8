//! The two references that know the future: the clairvoyant policy, and a time that no policy can beat.

mod clairvoyant;
mod lower_bound;
mod oracle;

use std::rc::Rc;

use super::config::Setup;
use super::observe::{AccessLog, Detail, Metrics};
use super::run::{Outcome, PolicyUnderTest, run};
use crate::base::error::Result;
use crate::base::units::Nanos;
use crate::policy::rules::Start;
use crate::policy::{Overrides, PolicyInstance, PolicySpec, Rules, Version18};
use crate::workload::Workload;

/// A run without prefetching, which shows the future.
struct DryRun {
    /// For each scan of the top level, and then for each client.
    logs: Rc<[Rc<AccessLog>]>,
    metrics: Metrics,
    elapsed: Nanos,
}

impl DryRun {
    fn of(setup: &Setup, workload: &Workload) -> Result<Self> {
        let rules = Rules { start: Start::Never, ..Rules::default() };
        let make = move |_| PolicyInstance::new(Box::new(Version18), rules, Overrides::default());
        let tested = PolicyUnderTest { logs_accesses: true, ..PolicyUnderTest::new(make) };
        let Outcome { metrics, elapsed, clients, access_logs, .. } = run(setup, workload, &tested, Detail::Counters)?;
        let logs = access_logs.into_iter().chain(clients.into_iter().flat_map(|client| client.access_logs));
        Ok(Self { logs: logs.map(Rc::new).collect(), metrics, elapsed })
    }
}

pub fn simulate(setup: &Setup, workload: &Workload, spec: &PolicySpec, detail: Detail) -> Result<Outcome> {
    let dry_run = DryRun::of(setup, workload)?;
    let mut outcome = clairvoyant::simulate(setup, workload, spec, &dry_run, detail)?;
    outcome.metrics.lower_bound_ms = Some(lower_bound::of(setup, workload, &dry_run).ms());
    Ok(outcome)
}
