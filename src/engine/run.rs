//! Puts one run together: the tables, a team of processes for each session, and what they measured.

use std::cell::RefCell;

use super::backend::session::{Foresight, Session};
use super::backend::team::Team;
use super::backend::{Backend, Report, consumer};
use super::config::Setup;
use super::executor::{self, Task};
use super::observe::{AccessLog, Detail, Metrics, Timeline};
use super::world::{BackendId, StoredTable, World};
use crate::base::error::Result;
use crate::base::units::TableId;
use crate::policy::{PolicyFactory, PolicyInstance};
use crate::workload::{Table, Workload};

pub struct Outcome {
    pub metrics: Metrics,
    /// Present unless the detail was [`Detail::Counters`]. Of several clients from one entry, only the first has one.
    pub timeline: Option<Timeline>,
    /// In the scenario's order, each entry as often as its `count`.
    pub clients: Vec<Outcome>,
    pub(super) access_log: Option<AccessLog>,
}

/// The policy under test.
pub struct PolicyUnderTest<'a> {
    /// Makes it for one query of the session with this number. The top level is 0.
    pub make: &'a dyn Fn(usize) -> PolicyInstance,
    pub foresight: Foresight,
    pub logs_accesses: bool,
}

impl<'a> PolicyUnderTest<'a> {
    pub fn new(make: &'a dyn Fn(usize) -> PolicyInstance) -> Self {
        Self { make, foresight: Foresight::None, logs_accesses: false }
    }
}

pub fn run(setup: &Setup, workload: &Workload, tested: &PolicyUnderTest, detail: Detail) -> Result<Outcome> {
    let (tables, sessions) = sessions(setup, workload, tested, detail);
    let teams: Vec<Team> = sessions.iter().map(|session| Team::new(session.scan.parallel_workers)).collect();
    let world = RefCell::new(World::new(setup, &tables, teams.iter().map(Team::size).sum()));
    world.borrow_mut().device.log = (detail == Detail::Events).then(Vec::new);
    let mut tasks: Vec<Task<Report>> = Vec::new();
    for (session, team) in sessions.iter().zip(&teams) {
        for member in 0..team.size() {
            let mut backend = Backend::new(tasks.len() as BackendId, session.table, setup, &world);
            if member == 0 {
                backend.watch(session.detail, session.planned_rows());
                backend.access_log = tested.logs_accesses.then(AccessLog::default);
            }
            tasks.push(Box::pin(consumer::run(session, team, member == 0, backend)));
        }
    }
    let mut reports = executor::run_all(&world, tasks)?.into_iter();
    let mut world = world.borrow_mut();
    let mut outcomes = teams.iter().filter_map(|team| {
        let mut leader = reports.next()?;
        reports.by_ref().take(team.size() - 1).for_each(|worker| leader.absorb(worker));
        let mut metrics = Metrics::new(&leader.counters, &leader.clock);
        (metrics.cache_overflowed, metrics.peak_io_workers) = (world.buffers.overflows(), world.peak_workers());
        Some(Outcome { metrics, timeline: leader.timeline, clients: Vec::new(), access_log: leader.access_log })
    });
    let mut outcome = outcomes.next().expect("the top level is always there");
    outcome.clients = outcomes.collect();
    if let Some((timeline, reads)) = outcome.timeline.as_mut().zip(world.device.log.take()) {
        timeline.device_reads = reads;
    }
    Ok(outcome)
}

/// The top level first, then the clients. Each copy of a client with a layout of its own has a table of its own.
fn sessions<'a>(
    setup: &'a Setup,
    workload: &'a Workload,
    tested: &'a PolicyUnderTest,
    detail: Detail,
) -> (Vec<StoredTable<'a>>, Vec<Session<'a>>) {
    let stored = |table: &'a Table| StoredTable { blocks: table.index.relation_blocks(), cache: &table.cache };
    let mut tables = vec![stored(&workload.main)];
    let mut sessions = vec![Session {
        scan: &setup.scan,
        consumer: &setup.consumer,
        index: &workload.main.index,
        table: 0,
        make_policy: Box::new(|| (tested.make)(0)),
        foresight: tested.foresight,
        seed: setup.seed,
        table_seed: setup.seed,
        detail,
    }];
    for (client, table) in setup.clients.iter().zip(&workload.clients) {
        for copy in 0..client.count {
            let number = sessions.len();
            tables.extend(client.has_own_table.then(|| stored(table)));
            sessions.push(Session {
                scan: &client.scan,
                consumer: &client.consumer,
                index: &table.index,
                table: if client.has_own_table { (tables.len() - 1) as TableId } else { 0 },
                make_policy: Box::new(move || match client.policy.as_ref().map(|spec| (spec, &spec.factory)) {
                    Some((spec, PolicyFactory::Policy(make))) => spec.instance(make()),
                    _ => (tested.make)(number),
                }),
                foresight: if client.policy.is_some() { Foresight::None } else { tested.foresight },
                seed: setup.seed.named("client").nth(number as u64),
                table_seed: setup.seed,
                detail: if copy == 0 { detail } else { Detail::Counters },
            });
        }
    }
    (tables, sessions)
}
