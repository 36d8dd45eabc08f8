//! A scenario on real servers, beside its prediction.

use serde_json::{Map, Value as Json};

use super::workloads;
use crate::base::error::{Error, Result};
use crate::base::limits;
use crate::base::settings::Values;
use crate::base::units::Nanos;
use crate::engine::config::{Client, DeviceSettings, IoMethod, Latency};
use crate::engine::{self, Detail, Outcome, Setup};
use crate::policy::PolicySpec;
use crate::policy::builtin::CLAIRVOYANT;
use crate::scenario::policies::{OFF, PolicyEntry};
use crate::scenario::{Library, OtherTable, Point, Scenario};
use crate::server::script::{LEAF_ENTRIES, Script};
use crate::server::{Bench, Contender, Figures, Install, Scratch, settings};
use crate::workload::Workload;

/// One point of a scenario, as a server can build it. The prediction is for just that.
pub struct RealCase {
    pub point: Point,
    pub setup: Setup,
    workload: Workload,
    pub script: Script,
    has_cut_leaves: bool,
}

impl RealCase {
    /// With a `latency`, the device is the slow disk that takes so long for every read.
    pub fn new(mut point: Point, latency: Option<Nanos>) -> Result<Self> {
        let mut has_cut_leaves = false;
        let others = point.join_tables.iter_mut().chain(&mut point.client_tables).filter_map(OtherTable::own_mut);
        for table in others.chain([&mut point.table]) {
            has_cut_leaves |= table.index.cut_leaves(LEAF_ENTRIES);
            if latency.is_some() && table.cache.relies_on_kernel() {
                return Err(Error::new("--latency delays every read, so no data can be in the kernel's cache"));
            }
        }
        let (mut setup, workload) = (point.setup(0), workloads::build(&point, 0));
        if latency.is_some() && setup.postgres.io_method == IoMethod::IoUring {
            return Err(Error::new("--latency cannot delay io_uring's reads; use `worker` or `sync`"));
        }
        let script = Script::new(&setup, &workload, &point.policies[0])?;
        settings::shrink_shared_buffers(&mut setup, &script);
        // Each round begins with the smallest pool.
        setup.machine.cpu.leftover_io_workers = 0;
        setup.postgres.direct_io &= latency.is_none();
        Ok(Self { point, setup, workload, script, has_cut_leaves })
    }

    pub fn warn_of_differences(&self, library: &Library) {
        if self.has_cut_leaves {
            library.warn(format!("the index has leaves of over {LEAF_ENTRIES} entries, which distinct keys cannot fill; it is built, and predicted, with {LEAF_ENTRIES} on each"));
        }
    }

    /// Without a server, its settings are those of the version that has the scenario's worker pool.
    pub fn sql(&self, server: Option<&Install>, is_off: bool) -> Result<String> {
        let postgres = &self.setup.postgres;
        let has_worker_pool = server.map_or(postgres.has_dynamic_pool(), |server| server.has_worker_pool);
        let configuration = settings::configuration(postgres, &self.script, has_worker_pool)?;
        self.script.text(&configuration, &settings::of_session(postgres), &self.prefetches(is_off))
    }

    fn predict(&self, policy: &PolicySpec, latency: Option<Nanos>) -> Result<Outcome> {
        engine::simulate(&on_disk(self.setup.clone(), latency), &self.workload, policy, Detail::Counters)
    }

    /// A server cannot take the stream from a bitmap or sequential scan. Under `off` it has one that reads a block at a
    /// time, and so has the prediction.
    fn predict_off(&self, server: &Install, latency: Option<Nanos>, library: &Library) -> Result<Outcome> {
        let mut setup = on_disk(self.setup.clone(), latency);
        setup.postgres.effective_io_concurrency = 0;
        setup.postgres.io_combine_limit = 1;
        let entry = format!("{{ use = '{}', start = {{ after_switches = {} }} }}", own_policy(server), limits::ROWS);
        let policy = PolicyEntry::from_argument(&entry)?.resolve(library, None)?;
        engine::simulate(&setup, &self.workload, &policy, Detail::Counters)
    }

    /// For each connection.
    fn prefetches(&self, is_off: bool) -> Vec<bool> {
        let of_client = |client: &Client| {
            let prefetches = client.policy.as_ref().map_or(!is_off, |policy| policy.name != OFF);
            vec![prefetches; client.count as usize]
        };
        [!is_off].into_iter().chain(self.setup.clients.iter().flat_map(of_client)).collect()
    }

    /// Some connection has a bitmap or sequential scan, and is not to prefetch.
    pub fn holds_back_a_table_scan(&self, is_off: bool) -> bool {
        self.script
            .connections
            .iter()
            .zip(self.prefetches(is_off))
            .any(|(own, prefetches)| own.has_other_scan && !prefetches)
    }

    /// A server has one heuristic, which the policy `of_server` describes.
    pub fn check_clients(&self, is_off: bool, of_server: &str) -> Result<()> {
        let mut names = self.setup.clients.iter().filter_map(|client| Some(client.policy.as_ref()?.name.as_str()));
        if let Some(name) = names.find(|name| ![OFF, of_server].contains(name)) {
            return Err(Error::new(format!(
                "a client cannot have the policy `{name}` on a server that has `{of_server}`"
            )));
        }
        if self.holds_back_a_table_scan(is_off) && self.prefetches(is_off).contains(&true) {
            return Err(Error::new(
                "`measure` cannot predict a bitmap or sequential scan under `off` beside a backend that prefetches",
            ));
        }
        Ok(())
    }

    fn contender(&self, policy: usize, is_off: bool) -> Contender {
        let code = self.point.policies[policy].server();
        let settings = code.iter().flat_map(|code| code.build.parameters.iter().zip(&code.arguments));
        Contender {
            prefetches: self.prefetches(is_off),
            settings: settings.map(|(setting, value)| (setting.name, *value)).collect(),
        }
    }
}

/// The built-in policy that has a server's stream.
pub fn own_policy(server: &Install) -> &'static str {
    if server.has_worker_pool { "pg19" } else { "doubling" }
}

/// A `latency` hides the kernel's cache and its read-ahead, and no request then goes to a device.
fn on_disk(mut setup: Setup, latency: Option<Nanos>) -> Setup {
    let Some(latency) = latency else { return setup };
    let idle = DeviceSettings::from_values(&Values::defaults(DeviceSettings::SETTINGS));
    setup.machine.device = DeviceSettings { latency: Latency::Constant(latency), queue_depth: 65_536, ..idle };
    setup.postgres.direct_io = true;
    let cpu = &mut setup.machine.cpu;
    for cost in [&mut cpu.device_submit, &mut cpu.device_submit_block, &mut cpu.idle_device_submit] {
        *cost = Nanos::ZERO;
    }
    setup
}

/// One policy at one point, on one server.
pub struct Comparison {
    pub policy: String,
    pub is_off: bool,
    pub point: usize,
    pub params: Map<String, Json>,
    /// Its place among the servers.
    pub server: usize,
    pub predicted: Outcome,
    /// Each round's figures: the top level's, and then each client's.
    pub rounds: Vec<Vec<Figures>>,
}

impl Comparison {
    pub fn times_ms(&self) -> impl Iterator<Item = f64> {
        self.rounds.iter().map(|round| round[0].elapsed_ms)
    }

    /// The round with the median time, or the faster of two. Noise only ever adds to a time.
    pub fn measured(&self) -> &[Figures] {
        let mut rounds: Vec<_> = self.rounds.iter().collect();
        rounds.sort_by(|a, b| a[0].elapsed_ms.total_cmp(&b[0].elapsed_ms));
        rounds[(rounds.len() - 1) / 2]
    }

    /// From the fastest round to the slowest, as a share of the median.
    pub fn spread(&self) -> f64 {
        let (fastest, slowest) = (self.times_ms().fold(f64::MAX, f64::min), self.times_ms().fold(0.0, f64::max));
        (slowest - fastest) / self.measured()[0].elapsed_ms
    }
}

/// A policy's place in the scenario, and its server's.
#[derive(Clone, Copy)]
struct Pairing {
    policy: usize,
    server: usize,
}

pub struct Measurement<'a> {
    pub scenario: &'a Scenario,
    pub servers: &'a [Install],
    pub latency: Option<Nanos>,
    pub rounds: u32,
}

impl Measurement<'_> {
    fn is_off(&self, policy: usize) -> bool {
        self.scenario.policies[policy].uses(OFF)
    }

    /// `off` runs on the first server, and the others each on the next. Servers that are left over get the last policy.
    fn pairings(&self) -> Result<Vec<Pairing>> {
        let (mut pairings, mut servers) = (Vec::new(), 0..self.servers.len());
        for (policy, entry) in self.scenario.policies[..self.scenario.listed].iter().enumerate() {
            if entry.uses(CLAIRVOYANT) {
                return Err(Error::new("no server is `clairvoyant`; leave it out with --policy"));
            }
            let server = if self.is_off(policy) { Some(0) } else { servers.next() };
            let missing =
                || Error::new(format!("the policy `{}` has no server; give a --server for each but `off`", entry.name));
            pairings.push(Pairing { policy, server: server.ok_or_else(missing)? });
        }
        let last = pairings.iter().rfind(|pairing| !self.is_off(pairing.policy)).map_or(0, |pairing| pairing.policy);
        pairings.extend(servers.filter(|server| *server > 0).map(|server| Pairing { policy: last, server }));
        Ok(pairings)
    }

    fn case(&self, point: usize) -> Result<RealCase> {
        let case = RealCase::new(self.scenario.point(point)?, self.latency);
        case.map_err(|error| self.scenario.blame_point(point, error))
    }

    /// Finds all that can be refused without a server. Returns the disk space that the servers need, and the number of
    /// rounds in all.
    pub fn check(&self, progress: &dyn Fn()) -> Result<(u64, u64)> {
        let (pairings, mut bytes) = (self.pairings()?, 0);
        for point in 0..self.scenario.points() {
            let case = self.case(point)?;
            case.warn_of_differences(&self.scenario.library);
            case.script.tables.iter().try_for_each(|table| table.check_pages())?;
            for &Pairing { policy, server } in &pairings {
                let prefetching = pairings.iter().find(|other| other.server == server && !self.is_off(other.policy));
                let server = &self.servers[server];
                let of_server =
                    prefetching.map_or(own_policy(server), |other| &self.scenario.policies[other.policy].name);
                case.check_clients(self.is_off(policy), of_server)?;
                settings::configuration(&case.setup.postgres, &case.script, server.has_worker_pool)?;
                let mut connections = case.script.connections.iter().zip(case.prefetches(self.is_off(policy)));
                if !server.has_index_prefetching
                    && connections.any(|(own, prefetches)| own.has_index_scan && prefetches)
                {
                    return Err(Error::new(format!(
                        "{} is {}, whose index scans cannot prefetch as `{}` does; it needs the patch, or --policy off",
                        server.name,
                        server.description(),
                        of_server
                    )));
                }
            }
            bytes = bytes.max(Bench::bytes(&case.script));
            progress();
        }
        let rounds = (self.scenario.points() * pairings.len()) as u64 * u64::from(1 + self.rounds);
        Ok((bytes * self.servers.len() as u64, rounds))
    }

    /// `progress` is called after each round.
    pub fn run(&self, scratch: &Scratch, progress: &dyn Fn()) -> Result<Vec<Comparison>> {
        if self.latency.is_none() && scratch.is_in_memory() {
            self.scenario
                .library
                .warn("the tables are on a tmpfs, so no read goes to a disk; --data names another folder".into());
        }
        let (pairings, mut benches) = (self.pairings()?, Bench::create(scratch, self.servers, self.latency)?);
        let mut all = Vec::new();
        for point in 0..self.scenario.points() {
            let comparisons = self.run_point(point, &pairings, &mut benches, progress);
            all.extend(comparisons.map_err(|error| self.scenario.blame_point(point, error))?);
        }
        Ok(all)
    }

    fn run_point(
        &self,
        point: usize,
        pairings: &[Pairing],
        benches: &mut [Bench],
        progress: &dyn Fn(),
    ) -> Result<Vec<Comparison>> {
        let case = self.case(point)?;
        let RealCase { setup, script, .. } = &case;
        let comparison = |&Pairing { policy, server }: &Pairing| {
            Ok(Comparison {
                policy: self.scenario.policies[policy].name.clone(),
                is_off: self.is_off(policy),
                point,
                params: self.scenario.params(point),
                server,
                predicted: match case.holds_back_a_table_scan(self.is_off(policy)) {
                    true => case.predict_off(&self.servers[server], self.latency, &self.scenario.library)?,
                    false => case.predict(&case.point.policies[policy], self.latency)?,
                },
                rounds: Vec::new(),
            })
        };
        let mut comparisons = pairings.iter().map(comparison).collect::<Result<Vec<_>>>()?;
        benches.iter_mut().try_for_each(|bench| bench.prepare(&setup.postgres, script))?;
        // The policies take turns, so that all meet the same noise. The first round only warms the backends up.
        for round in 0..=self.rounds {
            for (pairing, comparison) in pairings.iter().zip(&mut comparisons) {
                let contender = case.contender(pairing.policy, comparison.is_off);
                let figures = benches[pairing.server].round(&setup.postgres, script, &contender)?;
                comparison.rounds.extend((round > 0).then_some(figures));
                progress();
            }
        }
        Ok(comparisons)
    }
}
