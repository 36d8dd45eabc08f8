//! From a scan in a plan to its time under the patch and under other settings.
//!
//! A plan shows neither the table's layout nor the device. So every layout, cache and kind of machine that can give the
//! plan's counters and times is simulated, and each prediction is the range over those.

mod changes;
mod fit;
mod guess;
mod tables;

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::causes::Cause;
use super::sweep::try_each;
use crate::base::error::Result;
use crate::base::words::{percent, plural, time};
use crate::import::plan::{KERNEL_READ_MS, Scan};
use crate::scenario::Library;
use changes::Server;
use fit::{Fitter, Model};

/// Each end of a range is moved out for the simulator's own error. It is fitted to the recorded queries, whose median
/// errors are 5 to 12%, so that ranges hold four times in five and span at most a factor of 3.
const MODEL_ERROR: f64 = 1.1;
/// A change is worth making if it takes this much off the time, in the middle of its range.
const WORTHWHILE: f64 = 0.9;

#[derive(Serialize)]
pub struct Prediction {
    pub policy: String,
    /// A change of settings, or none.
    pub params: Map<String, Json>,
    pub low_ms: f64,
    pub high_ms: f64,
}

impl Prediction {
    pub fn middle(&self) -> f64 {
        (self.low_ms * self.high_ms).sqrt()
    }
}

#[derive(Serialize)]
pub struct Diagnosis {
    pub relation: Option<String>,
    pub node: String,
    pub file: String,
    pub line: u64,
    pub measured_ms: Option<f64>,
    pub limited_by: String,
    /// The best first.
    pub predictions: Vec<Prediction>,
    pub notes: Vec<String>,
    /// The policy that stands for what the server did.
    pub present_policy: &'static str,
    #[serde(skip)]
    pub scenarios: Vec<Json>,
}

impl Diagnosis {
    pub fn anything_helps(&self) -> bool {
        self.predictions
            .first()
            .zip(self.measured_ms)
            .is_some_and(|(best, measured)| best.middle() < WORTHWHILE * measured)
    }
}

/// `sets` are what the user knows of the server, and `policies` those to predict.
pub fn diagnose(scan: &Scan, policies: &[String], sets: &[String], library: &Arc<Library>) -> Result<Diagnosis> {
    let server = Server::of(scan, sets, library)?;
    let measured_ms = scan.busy_ms.map(|busy| busy / scan.processes);
    let fitter = Fitter { scan, server: &server, library };
    let models = if measured_ms.is_some() { fitter.models()? } else { Vec::new() };
    let mut notes = server.assumptions();
    if measured_ms.is_none() {
        notes = vec![
            "The scan has no time of its own, so nothing can be predicted. Explain it again with TIMING ON.".into(),
        ];
    } else if models.is_empty() {
        notes = vec![
            "No layout that can be simulated gives these counters and times. `capture --query` takes the real one."
                .into(),
        ];
    } else if scan.read_ms.is_none() {
        notes.push("The plan has no I/O times, so the reads' share is a guess. Set track_io_timing = on.".into());
    }
    let mut predictions = Vec::new();
    let present = Some(server.present_policy.to_owned()).filter(|policy| policy != "off" && !policies.contains(policy));
    for policy in policies.iter().chain(&present).filter(|_| !models.is_empty()) {
        // If the scan already has a stream, other settings are tried with that stream only. If not, with each policy.
        let is_tunable = [policy.as_str(), "off"].contains(&server.present_policy);
        let changes: Vec<_> =
            [Map::new()].into_iter().chain(server.changes().into_iter().filter(|_| is_tunable)).collect();
        let ratio = |n: usize| fitter.ratio(&models[n % models.len()], policy, &changes[n / models.len()]);
        let ratios = try_each(changes.len() * models.len(), ratio)?;
        let predict = |(params, ratios): (Map<String, Json>, &[f64])| {
            let (low, high) =
                ratios.iter().fold((f64::MAX, 0.0_f64), |(low, high), ratio| (low.min(*ratio), high.max(*ratio)));
            let measured = measured_ms.unwrap_or_default();
            Prediction {
                policy: policy.clone(),
                params,
                low_ms: measured * low / MODEL_ERROR,
                high_ms: measured * high * MODEL_ERROR,
            }
        };
        let mut kept: Vec<Prediction> = Vec::new();
        for changed in changes.into_iter().zip(ratios.chunks(models.len())).map(predict) {
            // Keep a change only if it beats each subset of itself, the empty one included.
            let is_part =
                |other: &&Prediction| other.params.iter().all(|(key, value)| changed.params.get(key) == Some(value));
            if kept.iter().filter(is_part).all(|part| changed.middle() < WORTHWHILE * part.middle()) {
                kept.push(changed);
            }
        }
        predictions.extend(kept.into_iter().skip(usize::from(present.as_ref() == Some(policy))));
    }
    predictions.sort_by(|a, b| a.middle().total_cmp(&b.middle()));
    Ok(Diagnosis {
        relation: scan.relation.clone(),
        node: scan.title(),
        file: scan.file.clone(),
        line: scan.line,
        measured_ms,
        limited_by: limited_by(scan, &server, &models),
        predictions,
        notes,
        present_policy: server.present_policy,
        scenarios: models.iter().map(|model| fitter.portable(model, policies)).collect::<Result<_>>()?,
    })
}

fn limited_by(scan: &Scan, server: &Server, models: &[Model]) -> String {
    let reads = scan.buffers.map_or(0.0, |[_, reads]| reads);
    let blocks = plural(reads as u64, "block");
    let Some((read_ms, busy_ms)) = scan.read_ms.zip(scan.busy_ms) else {
        let missing = if scan.read_ms.is_none() { "how long that took" } else { "what share of its time that took" };
        return format!("Unknown. It read {blocks}, and the plan does not say {missing}.");
    };
    let (share, each) = (read_ms / busy_ms, time(read_ms / reads));
    let of_the_time = format!("{} of the time", percent(share.min(1.0)));
    if share < 0.5 {
        return format!("CPU. Reading {blocks} took only {of_the_time}.");
    }
    if read_ms / reads < KERNEL_READ_MS {
        return format!(
            "Fetching {blocks}, which took {of_the_time}. At {each} each, they came from the kernel's cache or in large reads."
        );
    }
    if server.present_policy == "off" {
        let each = if reads > 1.0 { format!(", {each} each") } else { String::new() };
        let too_short = scan.loops > scan.processes && scan.rows < 4.0 * scan.loops;
        let why = if too_short { " Each loop takes too few rows for any look-ahead." } else { "" };
        return format!("Reads made one at a time. It waited for {blocks}{each}, which took {of_the_time}.{why}");
    }
    // The guesses need not agree on whether the distance had collapsed, so both cases get one name.
    let limit = |model: &Model| match Cause::ranked(&model.metrics)[0] {
        Cause::Distance => "how far the stream looked ahead",
        cause => cause.name(&model.metrics),
    };
    let mut causes: Vec<&str> = models.iter().map(limit).collect();
    causes.sort_unstable();
    causes.dedup();
    let why = if causes.is_empty() { String::new() } else { format!(" The limit was {}.", causes.join(" or ")) };
    format!("Waiting for {blocks} in spite of look-ahead, which took {of_the_time}.{why}")
}
