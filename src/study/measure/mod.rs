//! A scenario on real servers, beside its prediction.

mod case;

pub use case::{Departure, RealCase, own_policy};

use crate::base::error::{Error, Result};
use crate::base::units::Nanos;
use crate::engine::Outcome;
use crate::native::Install;
use crate::postgres::sql::settings;
use crate::postgres::throwaway::{Bench, Figures, Scratch};
use crate::scenario::{Params, Sweep};

/// One policy at one point, on one server.
pub struct Comparison {
    pub policy: String,
    pub is_off: bool,
    pub point: usize,
    pub params: Params,
    /// Its place among the servers.
    pub server: usize,
    pub predicted: Outcome,
    /// How what was run differs from the scenario.
    pub departures: Vec<Departure>,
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
    pub sweep: &'a Sweep,
    pub servers: &'a [Install],
    pub latency: Option<Nanos>,
    pub rounds: u32,
}

impl Measurement<'_> {
    fn is_off(&self, policy: usize) -> bool {
        self.sweep.first.policies[policy].is_off()
    }

    /// `off` runs on the first server, and the others each on the next. Servers that are left over get the last policy.
    fn pairings(&self) -> Result<Vec<Pairing>> {
        let (mut pairings, mut servers) = (Vec::new(), 0..self.servers.len());
        for (policy, entry) in self.sweep.listed_policies().iter().enumerate() {
            if entry.is_clairvoyant() {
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
        let case = RealCase::new(self.sweep.point(point)?, self.latency);
        case.map_err(|error| self.sweep.blame(point, error))
    }

    /// Finds all that can be refused without a server. Returns the disk space that the servers need, and the number of
    /// rounds in all.
    pub fn check(&self, progress: &dyn Fn()) -> Result<(u64, u64)> {
        let (pairings, mut bytes) = (self.pairings()?, 0);
        for point in 0..self.sweep.points() {
            let case = self.case(point)?;
            case.script.tables.iter().try_for_each(|table| table.check_pages())?;
            for &Pairing { policy, server } in &pairings {
                let prefetching = pairings.iter().find(|other| other.server == server && !self.is_off(other.policy));
                let server = &self.servers[server];
                let of_server =
                    prefetching.map_or(own_policy(server), |other| &self.sweep.first.policies[other.policy].name);
                case.check_clients(self.is_off(policy), of_server)?;
                settings::configuration(
                    &case.setup.postgres,
                    settings::Load::of(&case.script),
                    server.has_worker_pool,
                )?;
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
                let policy = &case.point.policies[policy];
                if let Some(code) = policy.server() {
                    code.build.check_installed(&server.program("postgres"))?;
                }
                case.check_is_faithful(policy, self.latency).map_err(|error| self.sweep.blame(point, error))?;
            }
            bytes = bytes.max(Bench::bytes(&case.script));
            progress();
        }
        let rounds = (self.sweep.points() * pairings.len()) as u64 * u64::from(1 + self.rounds);
        Ok((bytes * self.servers.len() as u64, rounds))
    }

    /// `progress` is called after each round.
    pub fn run(&self, scratch: &Scratch, progress: &dyn Fn()) -> Result<Vec<Comparison>> {
        let (pairings, mut benches) = (self.pairings()?, Bench::create(scratch, self.servers, self.latency)?);
        let mut all = Vec::new();
        for point in 0..self.sweep.points() {
            let comparisons = self.run_point(point, &pairings, &mut benches, progress);
            all.extend(comparisons.map_err(|error| self.sweep.blame(point, error))?);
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
                policy: self.sweep.first.policies[policy].name.clone(),
                is_off: self.is_off(policy),
                point,
                params: self.sweep.axes.params(point),
                server,
                predicted: match case.holds_back_a_table_scan(self.is_off(policy)) {
                    true => case.predict_off(&self.servers[server], self.latency, &self.sweep.loader)?,
                    false => case.predict(&case.point.policies[policy], self.latency)?,
                },
                departures: case.departures(self.is_off(policy), self.latency),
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
