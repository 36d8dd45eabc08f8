//! Fits a candidate table and a kind of machine to a scan's measured times.

use std::sync::Arc;

use serde_json::{Map, Value as Json, json};

use super::changes::Server;
use super::guess::{Guess, ReadsFrom};
use super::tables::{self, Counts};
use crate::base::error::Result;
use crate::base::units::rounded;
use crate::engine::{self, Detail, Metrics};
use crate::import::plan::Scan;
use crate::scenario::node::value_text;
use crate::scenario::policies::{OFF, PolicyEntry};
use crate::scenario::sweep::TOGETHER;
use crate::scenario::{self, Changes, Library, Point, Scenario};
use crate::study::sweep::try_each;
use crate::study::{experiment, workloads};
use crate::workload::Workload;

/// The kinds of machine, each with the factors on its latency for which it is believable: a bare drive, a virtual
/// machine whose hand-offs are dear, a cloud volume with a cap, and a spinning disk.
const MACHINES: [(&str, [f64; 2]); 4] =
    [("nvme", [0.1, 60.0]), ("query-vm", [0.3, 100.0]), ("ebs-gp3", [0.5, 4.0]), ("hdd", [0.3, 8.0])];
/// The believable factors for a machine that the user has named.
const KNOWN_MACHINE: [f64; 2] = [0.4, 2.5];
const ANY_FACTOR: [f64; 2] = [0.01, 100.0];
/// A model may miss a count or a time by this factor.
const TOLERANCE: f64 = 1.25;
const STEPS: usize = 6;
/// A fit ends when both of its errors are under this share of the scan's time.
const CONVERGED: f64 = 0.01;

/// A scenario that gives the plan's figures.
pub struct Model {
    scenario: Json,
    workload: Arc<Workload>,
    pub metrics: Metrics,
}

pub struct Fitter<'a> {
    pub scan: &'a Scan,
    pub server: &'a Server,
    pub library: &'a Arc<Library>,
}

fn is_near(found: f64, wanted: f64, slack: f64) -> bool {
    found <= TOLERANCE * wanted + slack && wanted <= TOLERANCE * found + slack
}

fn simulate(point: &Point, workload: &Workload) -> Result<Metrics> {
    Ok(engine::simulate(&point.setup(0), workload, &point.policies[0], Detail::Counters)?.metrics)
}

impl Fitter<'_> {
    pub fn models(&self) -> Result<Vec<Model>> {
        let counts = Counts::of(self.scan);
        let candidates = tables::candidates(self.scan, &counts);
        let tables = try_each(candidates.len(), |n| self.matching_table(&counts, &candidates[n]))?;
        let tables: Vec<Model> = tables.into_iter().flatten().collect();
        let is_machine_known = self.server.knows("machine") || self.server.knows("device.");
        let machines = if is_machine_known { &[("nvme", KNOWN_MACHINE)] } else { &MACHINES[..] };
        let mut hypotheses: Vec<(&str, ReadsFrom)> =
            machines.iter().map(|(name, factors)| (*name, ReadsFrom::Device(*factors))).collect();
        hypotheses.extend(
            machines
                .iter()
                .take(2)
                .filter(|_| !self.server.is_direct())
                .map(|(name, _)| (*name, ReadsFrom::KernelCache)),
        );
        // Without I/O times, the reads took either all that ordinary CPU costs leave, or half of that.
        let shares: &[f64] = if self.scan.read_ms.is_some() { &[1.0] } else { &[1.0, 0.5] };
        let fit_all = |hypotheses: &[(&str, ReadsFrom)]| -> Result<Vec<Model>> {
            let each = |n: usize| {
                let (table, rest) = (&tables[n % tables.len()], n / tables.len());
                self.fit(&counts, table, hypotheses[rest % hypotheses.len()], shares[rest / hypotheses.len()])
            };
            Ok(try_each(tables.len() * hypotheses.len() * shares.len(), each)?.into_iter().flatten().collect())
        };
        let models = fit_all(&hypotheses)?;
        if models.is_empty() { fit_all(&[("nvme", ReadsFrom::Device(ANY_FACTOR))]) } else { Ok(models) }
    }

    fn matching_table(&self, counts: &Counts, table: &Json) -> Result<Option<Model>> {
        let point = self.present_point(table)?;
        let workload = Arc::new(workloads::build(&point, 0));
        let metrics = simulate(&point, &workload)?;
        let reads = metrics.explained_reads() as f64;
        let accesses = reads + (metrics.heap_hits + metrics.index_hits - metrics.closing_hits) as f64;
        // The depth of the index, and the visibility map's size, are not known.
        let accesses_agree =
            counts.rescans.is_some() || self.scan.heap_fetches.is_some() || is_near(accesses, counts.accesses, 8.0);
        let stream_agrees = self.scan.stream_reads.is_none_or(|count| {
            (0.4..2.5).contains(&((metrics.stream_reads as f64 + 4.0) / (count * counts.scale + 4.0)))
        });
        let agrees = is_near(reads, counts.reads, 4.0 + 3.0 * counts.reads.sqrt()) && accesses_agree && stream_agrees;
        Ok(agrees.then(|| Model { scenario: table.clone(), workload, metrics }))
    }

    fn fit(
        &self,
        counts: &Counts,
        table: &Model,
        (machine, source): (&str, ReadsFrom),
        io_share: f64,
    ) -> Result<Option<Model>> {
        let busy_ms = self.scan.busy_ms.unwrap_or_default() * counts.scale;
        let mut scenario = table.scenario.clone();
        scenario["machine"] = machine.into();
        scenario["cpu"]["per_query"] = "0".into();
        let mut guess = Guess::new(source);
        let mut io_ms = self.scan.read_ms.map(|ms| ms * counts.scale);
        let slack = 0.05 * busy_ms;
        for step in 1..=STEPS {
            guess.write_to(&mut scenario);
            let metrics = simulate(&self.present_point(&scenario)?, &table.workload)?;
            let rest = metrics.process_ms() - metrics.io_time_ms;
            let wanted = *io_ms.get_or_insert(io_share * (busy_ms - rest).max(0.1 * busy_ms));
            // Without a stream no read overlaps with computing, so the I/O time changes by at most the parameter's factor.
            let [least, most] = guess.range.map(|end| metrics.io_time_ms * end / guess.parameter);
            if self.server.present_policy == OFF && !is_near(wanted.clamp(least, most), wanted, slack) {
                return Ok(None);
            }
            let next = guess.improved(&metrics, wanted, busy_ms - wanted - rest);
            let is_met = |found: f64, wanted: f64| (found - wanted).abs() <= CONVERGED * busy_ms;
            let has_converged = is_met(metrics.io_time_ms, wanted) && is_met(metrics.process_ms(), busy_ms);
            if has_converged || next.is_near(&guess) || step == STEPS {
                let agrees = is_near(metrics.io_time_ms, wanted, slack) && is_near(metrics.process_ms(), busy_ms, 0.0);
                return Ok(agrees.then(|| Model { scenario, workload: table.workload.clone(), metrics }));
            }
            guess = next;
        }
        Ok(None)
    }

    /// The time under a policy and a change of settings, as a multiple of the present time.
    pub fn ratio(&self, model: &Model, policy: &str, params: &Map<String, Json>) -> Result<f64> {
        Ok(simulate(&self.point(&model.scenario, policy, params)?, &model.workload)?.elapsed_ms
            / model.metrics.elapsed_ms)
    }

    fn scenario(&self, tree: &Json, policy: &str, params: &Map<String, Json>) -> Result<Scenario> {
        let changed = params.iter().map(|(key, value)| format!("{key}={}", value_text(value)));
        let sets = self.server.sets.iter().cloned().chain(changed).collect();
        Scenario::new(
            scenario::from_json(tree)?,
            &Changes { policies: vec![policy.into()], sets },
            self.library.clone(),
        )
    }

    /// Any policy but the present one needs a newer server, and so gets that server's defaults.
    fn point(&self, tree: &Json, policy: &str, params: &Map<String, Json>) -> Result<Point> {
        let mut all =
            if policy == self.server.present_policy { self.server.present_params.clone() } else { Map::new() };
        all.extend(params.clone());
        self.scenario(tree, policy, &all)?.point(0)
    }

    fn present_point(&self, tree: &Json) -> Result<Point> {
        self.point(tree, self.server.present_policy, &Map::new())
    }

    /// The model as a scenario that runs from any folder.
    pub fn portable(&self, model: &Model, policies: &[String]) -> Result<Json> {
        let upgraded = self.scenario(&model.scenario, self.server.present_policy, &Map::new())?;
        let mut tree = experiment::portable(&upgraded.root);
        // A stream before version 18 had other settings, so the sweep goes from that server to the upgraded one.
        let old_settings = &self.server.present_params;
        if self.server.present_policy != OFF && !old_settings.is_empty() {
            let resolved = upgraded.resolved()?;
            for (key, old) in old_settings {
                tree["sweep"][key] = json!([old, resolved.pointer(&format!("/{}", key.replace('.', "/")))]);
            }
            tree["sweep"][TOGETHER] = old_settings.keys().cloned().collect();
        }
        let present =
            Some(self.server.present_policy).filter(|present| policies.iter().all(|policy| policy != present));
        let entries = present.into_iter().chain(policies.iter().map(String::as_str)).map(PolicyEntry::from_argument);
        tree["policy"] = entries.map(|entry| Ok(entry?.to_portable_json())).collect::<Result<_>>()?;
        let share = Counts::of(self.scan).scale;
        let part = if share < 1.0 { format!(", scaled to {} of its size", rounded(share, 2)) } else { String::new() };
        let present = self.server.present_policy;
        let point = if tree.get("sweep").is_some() { " at the first point" } else { "" };
        tree["description"] = json!(format!(
            "A guess at the {}{part}. [scale] and [cpu] are fitted so that `{present}`{point} gives the plan's time.",
            self.scan.title()
        ));
        Ok(tree)
    }
}
