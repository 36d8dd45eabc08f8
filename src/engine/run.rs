//! Puts one run together: the tables, a team of processes for each session, and what they measured.

use std::rc::Rc;
use std::sync::Arc;

use super::backend::scheduler::{self, Task};
use super::config::Setup;
use super::executor;
use super::executor::session::{Foresight, Session};
use super::executor::team::{Role, Team};
use super::observe::{AccessLog, Detail, Metrics, Report, Timeline};
use super::world::{StoredTable, World};
use crate::base::error::Result;
use crate::base::units::{Nanos, TableId};
use crate::policy::{PolicyInstance, PolicySpec, ServerCode};
use crate::workload::{Table, Workload};

pub struct Outcome {
    pub metrics: Metrics,
    /// Present unless the detail was [`Detail::Counters`]. Of several clients from one entry, only the first has one.
    pub timeline: Option<Timeline>,
    /// In the scenario's order, each entry as often as its `count`.
    pub clients: Vec<Outcome>,
    pub(super) elapsed: Nanos,
    pub(super) access_log: Option<AccessLog>,
}

pub struct PolicyUnderTest {
    /// Makes it for one query of the session with this number. The top level is 0.
    pub make: Rc<dyn Fn(usize) -> PolicyInstance>,
    /// The stream that runs in place of ours.
    pub server: Option<Arc<ServerCode>>,
    pub foresight: Foresight,
    pub logs_accesses: bool,
}

impl PolicyUnderTest {
    pub fn new(make: impl Fn(usize) -> PolicyInstance + 'static) -> Self {
        Self { make: Rc::new(make), server: None, foresight: Foresight::None, logs_accesses: false }
    }

    pub fn of(spec: &PolicySpec) -> Self {
        let (server, spec) = (spec.server().cloned(), spec.clone());
        Self { server, ..Self::new(move |_| spec.make()) }
    }
}

pub fn run(setup: &Setup, workload: &Workload, tested: &PolicyUnderTest, detail: Detail) -> Result<Outcome> {
    Ok(run_within(Nanos::NEVER, setup, workload, tested, detail)?.expect("the run has no deadline"))
}

/// Gives `None` as soon as the top-level backend is seen to have passed `deadline`.
pub fn run_within(
    deadline: Nanos,
    setup: &Setup,
    workload: &Workload,
    tested: &PolicyUnderTest,
    detail: Detail,
) -> Result<Option<Outcome>> {
    let (tables, sessions) = sessions(setup, workload, tested, detail);
    let workers: Vec<usize> = sessions.iter().map(|session| session.scan.parallel_workers as usize).collect();
    let tasks = tasks(sessions, deadline);
    let mut world = World::new(setup, &tables, tasks.len());
    world.device.log = (detail == Detail::Events).then(Vec::new);
    let Some((mut world, reports)) = scheduler::run(setup, world, tasks)? else { return Ok(None) };
    let mut reports = reports.into_iter();
    let mut outcomes = workers.into_iter().filter_map(|workers| {
        let mut leader = reports.next()?;
        reports.by_ref().take(workers).for_each(|worker| leader.absorb(worker));
        Some(outcome_of(leader, &world))
    });
    let mut outcome = outcomes.next().expect("the top level is always there");
    outcome.clients = outcomes.collect();
    if let Some((timeline, reads)) = outcome.timeline.as_mut().zip(world.device.log.take()) {
        timeline.device_reads = reads;
    }
    Ok(Some(outcome))
}

/// Each session's leader, followed by its workers.
fn tasks(sessions: Vec<Session>, deadline: Nanos) -> Vec<Task<Report>> {
    let mut tasks: Vec<Task<Report>> = Vec::new();
    for session in sessions {
        let workers = session.scan.parallel_workers;
        let (session, team) = (Rc::new(session), Rc::new(Team::new(workers)));
        for role in [Role::Leader].into_iter().chain((0..workers).map(|_| Role::Worker)) {
            let (session, team) = (session.clone(), team.clone());
            let deadline = if tasks.is_empty() { deadline } else { Nanos::NEVER };
            tasks.push(Box::new(move |backend| {
                backend.give_up_after(deadline);
                executor::run(backend, &session, &team, role)
            }));
        }
    }
    tasks
}

fn outcome_of(report: Report, world: &World) -> Outcome {
    let mut metrics = Metrics::new(&report.counters, &report.clock);
    metrics.cache_overflowed = world.buffers.overflows();
    metrics.peak_io_workers = world.peak_workers();
    let Report { clock, timeline, access_log, .. } = report;
    Outcome { metrics, timeline, clients: Vec::new(), elapsed: clock.now(), access_log }
}

/// The top level first, then the clients. Each copy of a client with a layout of its own has a table of its own.
fn sessions(
    setup: &Setup,
    workload: &Workload,
    tested: &PolicyUnderTest,
    detail: Detail,
) -> (Vec<StoredTable>, Vec<Session>) {
    let stored = |table: &Table| StoredTable { blocks: table.index.relation_blocks(), cache: table.cache.clone() };
    let maker = |policy: &PolicyUnderTest, session: usize| -> Box<dyn Fn() -> PolicyInstance> {
        let make = policy.make.clone();
        Box::new(move || make(session))
    };
    let mut tables = vec![stored(&workload.main)];
    let mut sessions = vec![Session {
        scan: setup.scan.clone(),
        consumer: setup.consumer.clone(),
        index: workload.main.index.clone(),
        table: 0,
        make_policy: maker(tested, 0),
        server: tested.server.clone(),
        foresight: tested.foresight,
        seed: setup.seed,
        table_seed: setup.seed,
        detail,
        logs_accesses: tested.logs_accesses,
    }];
    for (client, table) in setup.clients.iter().zip(&workload.clients) {
        let own_policy = client.policy.as_ref().map(PolicyUnderTest::of);
        let policy = own_policy.as_ref().unwrap_or(tested);
        for copy in 0..client.count {
            let number = sessions.len();
            tables.extend(client.has_own_table.then(|| stored(table)));
            sessions.push(Session {
                scan: client.scan.clone(),
                consumer: client.consumer.clone(),
                index: table.index.clone(),
                table: if client.has_own_table { (tables.len() - 1) as TableId } else { 0 },
                make_policy: maker(policy, number),
                server: policy.server.clone(),
                foresight: policy.foresight,
                seed: setup.seed.named("client").nth(number as u64),
                table_seed: setup.seed,
                detail: if copy == 0 { detail } else { Detail::Counters },
                logs_accesses: tested.logs_accesses,
            });
        }
    }
    (tables, sessions)
}
