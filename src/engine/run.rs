//! Puts one run together: the tables, a team of processes for each session, and what they measured.

use std::rc::Rc;
use std::sync::Arc;

use super::backend::scheduler::{self, Task};
use super::config::{Consumer, ImpliedJoins, ScanSettings, Setup};
use super::executor::session::{Foresight, ScanPlan, Session};
use super::executor::team::Role;
use super::executor::{self, Query};
use super::observe::{AccessLog, Detail, Metrics, Report, Timeline};
use super::world::{ScanId, StoredTable, World};
use crate::base::error::Result;
use crate::base::units::{Nanos, TableId};
use crate::native::CodeAddress;
use crate::policy::{PolicyInstance, PolicySpec, ServerCode};
use crate::workload::{Cache, IndexedTable, Workload};

pub struct Outcome {
    pub metrics: Metrics,
    /// With joins, the metrics of each scan, the outer first.
    pub scans: Vec<Metrics>,
    /// One for each scan, unless the detail was [`Detail::Counters`]. Of several clients from one entry, only the first
    /// has one.
    pub timelines: Vec<Timeline>,
    /// In the scenario's order, each entry as often as its `count`.
    pub clients: Vec<Outcome>,
    /// The basic blocks that any process has run, if the policy counts them. Some may be listed twice.
    pub reached: Vec<CodeAddress>,
    pub(super) elapsed: Nanos,
    pub(super) access_logs: Vec<AccessLog>,
}

pub struct PolicyUnderTest {
    /// Makes it for one query of the scan with this number. The top level's scans come first, and then the clients'.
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
    let mut planner = Planner::new(setup, workload, tested.logs_accesses);
    let sessions = planner.sessions(tested, detail);
    let workers: Vec<usize> = sessions.iter().map(|session| session.outer.scan.parallel_workers as usize).collect();
    let (tasks, scans) = tasks(sessions, deadline, detail);
    let mut world = World::new(setup, &planner.tables, tasks.len(), scans);
    world.device.log = (detail >= Detail::Events).then(Vec::new);
    let Some((mut world, processes)) = scheduler::run(setup, world, tasks)? else { return Ok(None) };
    let mut processes = processes.into_iter();
    let mut outcomes = workers.into_iter().filter_map(|workers| {
        let mut leader = processes.next()?;
        for worker in processes.by_ref().take(workers) {
            leader.iter_mut().zip(&worker).for_each(|(own, other)| own.add_worker(other));
        }
        Some(outcome_of(leader, &world))
    });
    let mut outcome = outcomes.next().expect("the top level is always there");
    outcome.clients = outcomes.collect();
    // A client may have a policy of its own, whose addresses mean something else.
    let follows_policy = setup.clients.iter().flat_map(|client| (0..client.count).map(|_| client.policy.is_none()));
    for (client, _) in outcome.clients.iter_mut().zip(follows_policy).filter(|(_, follows)| *follows) {
        outcome.reached.append(&mut client.reached);
    }
    if let Some((timeline, reads)) = outcome.timelines.first_mut().zip(world.device.log.take()) {
        timeline.device_reads = reads;
    }
    Ok(Some(outcome))
}

/// What a run is made of: the top level's session and each client's, and what is cached of each of their tables.
pub fn sessions(setup: &Setup, workload: &Workload, policy: &PolicySpec) -> (Vec<Session>, Vec<Arc<Cache>>) {
    let mut planner = Planner::new(setup, workload, false);
    let sessions = planner.sessions(&PolicyUnderTest::of(policy), Detail::Counters);
    (sessions, planner.tables.into_iter().map(|table| table.cache).collect())
}

/// Each session's leader, followed by its workers. Also returns the number of all their scans.
fn tasks(sessions: Vec<Session>, deadline: Nanos, detail: Detail) -> (Vec<Task<Vec<Report>>>, usize) {
    let mut tasks: Vec<Task<Vec<Report>>> = Vec::new();
    let mut scans: usize = sessions.iter().map(|session| 1 + session.outer.scan.parallel_workers as usize).sum();
    for session in sessions {
        let (workers, joins) = (session.outer.scan.parallel_workers, session.joins.len());
        let query = Rc::new(Query::new(session));
        for role in [Role::Leader].into_iter().chain((0..workers).map(|_| Role::Worker)) {
            let (query, first_inner) = (query.clone(), scans as ScanId);
            let deadline = if tasks.is_empty() { deadline } else { Nanos::NEVER };
            scans += joins;
            tasks.push(Box::new(move |backend| {
                backend.give_up_after(deadline);
                if detail == Detail::Calls {
                    backend.log_calls();
                }
                executor::run(backend, &query, role, first_inner)
            }));
        }
    }
    (tasks, scans)
}

fn outcome_of(mut scans: Vec<Report>, world: &World) -> Outcome {
    let whole = Report::sum(&scans);
    let metrics = |report: &Report| {
        let mut metrics = Metrics::new(&report.counters, &report.times, report.elapsed, whole.elapsed);
        metrics.cache_overflowed = world.buffers.overflows();
        metrics.peak_io_workers = world.peak_workers();
        metrics
    };
    Outcome {
        metrics: metrics(&whole),
        scans: if scans.len() > 1 { scans.iter().map(metrics).collect() } else { Vec::new() },
        timelines: scans.iter_mut().filter_map(|scan| scan.timeline.take()).collect(),
        clients: Vec::new(),
        elapsed: whole.elapsed,
        reached: whole.reached,
        access_logs: scans.into_iter().filter_map(|scan| scan.access_log).collect(),
    }
}

/// Makes the sessions, and numbers their tables and scans.
struct Planner<'a> {
    setup: &'a Setup,
    workload: &'a Workload,
    logs_accesses: bool,
    tables: Vec<StoredTable>,
    scans: usize,
}

impl<'a> Planner<'a> {
    fn new(setup: &'a Setup, workload: &'a Workload, logs_accesses: bool) -> Self {
        Self { setup, workload, logs_accesses, tables: Vec::new(), scans: 0 }
    }

    fn sessions(&mut self, tested: &PolicyUnderTest, detail: Detail) -> Vec<Session> {
        [self.top_level(tested, detail)].into_iter().chain(self.clients(tested, detail)).collect()
    }

    fn top_level(&mut self, policy: &PolicyUnderTest, detail: Detail) -> Session {
        let Self { setup, workload, .. } = *self;
        let outer = self.scan(&setup.scan, &setup.consumer, &workload.main, true, policy, detail);
        let joins = setup.joins.iter().zip(&workload.joined).map(|(join, table)| {
            let mut inner = self.scan(&join.scan, &join.consumer, table, join.has_own_table, policy, detail);
            inner.planned_rows = join.expected.inner_rows as u64 / (1 + u64::from(setup.scan.parallel_workers));
            (join.clone(), inner)
        });
        Session {
            outer,
            implied_joins: ImpliedJoins::of(&setup.consumer),
            joins: joins.collect(),
            server: policy.server.clone(),
            seed: setup.seed,
        }
    }

    /// Each copy of a client with a layout of its own has a table of its own.
    fn clients(&mut self, tested: &PolicyUnderTest, detail: Detail) -> Vec<Session> {
        let Self { setup, workload, .. } = *self;
        let mut sessions = Vec::new();
        for (client, table) in setup.clients.iter().zip(&workload.clients) {
            let own_policy = client.policy.as_ref().map(PolicyUnderTest::of);
            let policy = own_policy.as_ref().unwrap_or(tested);
            for copy in 0..client.count {
                let detail = if copy == 0 { detail } else { Detail::Counters };
                sessions.push(Session {
                    outer: self.scan(&client.scan, &client.consumer, table, client.has_own_table, policy, detail),
                    implied_joins: ImpliedJoins::of(&client.consumer),
                    joins: Vec::new(),
                    server: policy.server.clone(),
                    seed: setup.seed.named("client").nth(1 + sessions.len() as u64),
                });
            }
        }
        sessions
    }

    fn scan(
        &mut self,
        scan: &ScanSettings,
        consumer: &Consumer,
        table: &IndexedTable,
        is_own_table: bool,
        policy: &PolicyUnderTest,
        detail: Detail,
    ) -> ScanPlan {
        if is_own_table {
            self.tables.push(StoredTable { blocks: table.index.relation_blocks(), cache: table.cache.clone() });
        }
        let (make, number) = (policy.make.clone(), self.scans);
        self.scans += 1;
        let planned_rows = consumer.planned_rows(scan.entries_in_range(table.index.rows));
        ScanPlan {
            scan: scan.clone(),
            consumer: consumer.clone(),
            index: table.index.clone(),
            table: if is_own_table { (self.tables.len() - 1) as TableId } else { 0 },
            make_policy: Box::new(move || make(number)),
            foresight: policy.foresight,
            can_stream: self.setup.postgres.can_stream(scan.kind),
            table_seed: self.setup.seed,
            planned_rows: planned_rows.div_ceil(1 + u64::from(scan.parallel_workers)),
            detail,
            logs_accesses: self.logs_accesses,
        }
    }
}
