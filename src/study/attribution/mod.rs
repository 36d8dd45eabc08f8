//! Why one policy is slower than another, found by experiment: a suspected cause is taken away from both, both run
//! again, and what remains of their difference is measured.

mod suspects;

use serde::Serialize;

use super::experiment::judged;
use super::sweep::try_each;
use super::workloads;
use crate::base::error::Result;
use crate::base::units::significant;
use crate::base::words::percent;
use crate::engine::{self, Detail, Metrics};
use crate::policy::PolicySpec;
use crate::scenario::{Point, Scenario};
use crate::store::{Measured, Run};
use crate::workload::Workload;
use suspects::SPECIFIC;
use suspects::Suspect::{self, *};

/// A suspect is the cause if this share of the difference goes with it, and is cleared if less than the next does.
const MOST: f64 = 0.5;
const LITTLE: f64 = 0.25;
/// Of two suspects whose shares are this close, the more specific is named.
const TIE: f64 = 0.1;
/// Longer runs are not repeated, since the answer would take many times as long as the run.
const MOST_ACCESSES: u64 = 3_000_000;
const TOO_LONG: &str = "The run is too long to repeat in search of the cause.";

#[derive(Clone, Debug, Serialize)]
pub struct Trial {
    pub removed: Vec<Suspect>,
    /// The share of the difference that went with them, from 0 to 1.
    pub share: f64,
}

/// Two policies at one point, the one under study first, and what they measured there.
pub struct Pair<'a> {
    pub point: &'a Point,
    pub repeat: u64,
    pub policies: [&'a PolicySpec; 2],
    pub metrics: [&'a Metrics; 2],
    /// Is a run of many equal backends judged by the last of them to end?
    pub by_last_backend: bool,
}

pub struct Finding {
    pub trials: Vec<Trial>,
    pub text: String,
}

/// What explains the difference between two runs of a sweep, if their scenario is at hand.
pub fn of_runs(scenario: Option<&Scenario>, runs: [&Run; 2]) -> String {
    let explain = || -> Option<String> {
        let (point, repeat) = (scenario?.point(runs[0].point).ok()?, runs[0].repeat);
        let [own, other] = runs.map(|run| point.policies.iter().find(|policy| policy.name == run.policy));
        let (policies, metrics) = ([own?, other?], runs.map(|run| &run.metrics));
        let pair = Pair { point: &point, repeat, policies, metrics, by_last_backend: false };
        if pair.is_too_long() {
            return Some(TOO_LONG.into());
        }
        // Stored runs may be those of another model, or of files that have changed since.
        let workload = workloads::build(&point, repeat);
        let again = engine::simulate(&point.setup(repeat), &workload, policies[0], Detail::Counters).ok()?;
        if again.metrics.elapsed_ms != metrics[0].elapsed_ms {
            return None;
        }
        Some(pair.experiment_on(&workload).ok()?.text)
    };
    explain().unwrap_or("The cause is not known, as these runs cannot be repeated here.".into())
}

impl Pair<'_> {
    pub fn explain(&self) -> Result<Finding> {
        if self.is_too_long() {
            return Ok(Finding { trials: Vec::new(), text: TOO_LONG.into() });
        }
        self.experiment_on(&workloads::build(self.point, self.repeat))
    }

    fn experiment_on(&self, workload: &Workload) -> Result<Finding> {
        let [own, other] = self.metrics;
        let (slow, fast) = if own.elapsed_ms >= other.elapsed_ms { (own, other) } else { (other, own) };
        let setup = self.point.setup(self.repeat);
        let trial = |removed: Vec<Suspect>| -> Result<Trial> {
            let mut changed = setup.clone();
            removed.iter().for_each(|suspect| suspect.remove(&mut changed, workload.main.index.rows));
            let time = |n: usize| {
                let measured: Measured =
                    engine::simulate(&changed, workload, self.policies[n], Detail::Counters)?.into();
                Ok(if self.by_last_backend { judged(self.point, measured) } else { measured }.metrics.elapsed_ms)
            };
            let times = try_each(2, time)?;
            let remaining = (times[0] - times[1]) / (own.elapsed_ms - other.elapsed_ms);
            Ok(Trial { removed, share: (1.0 - remaining).clamp(0.0, 1.0) })
        };
        let suspects: Vec<Suspect> =
            SPECIFIC.into_iter().filter(|suspect| suspect.is_plausible(&setup, slow, fast)).collect();
        let mut trials = try_each(suspects.len(), |n| trial(vec![suspects[n]]))?;
        let is_open = |trials: &[Trial]| trials.iter().all(|trial| trial.share < MOST);
        let mut ranked = trials.clone();
        ranked.sort_by(|a, b| b.share.total_cmp(&a.share));
        if let [first, second, ..] = &ranked[..]
            && is_open(&trials)
            && first.share + second.share >= MOST
        {
            trials.push(trial([&first.removed[..], &second.removed].concat())?);
        }
        // Nearly any difference goes when reads take no time, so that is tried last.
        if is_open(&trials) && Latency.is_plausible(&setup, slow, fast) {
            trials.push(trial(vec![Latency])?);
        }
        Ok(Finding { text: self.sentences(&trials), trials })
    }

    fn is_too_long(&self) -> bool {
        self.metrics[0].heap_hits + self.metrics[0].heap_blocks_read > MOST_ACCESSES
    }

    fn sentences(&self, trials: &[Trial]) -> String {
        let greatest = trials.iter().map(|trial| trial.share).fold(0.0, f64::max);
        let is_leading =
            |trial: &&Trial| trial.share >= (greatest - TIE).max(if greatest >= MOST { MOST } else { LITTLE });
        let Some(Trial { removed, share }) = trials.iter().find(is_leading) else {
            return "No cause that was taken away in turn explains the difference.".into();
        };
        let joined = |part: fn(Suspect) -> &'static str| {
            removed.iter().map(|suspect| part(*suspect)).collect::<Vec<_>>().join(" and ")
        };
        let (cause, without) = (joined(|suspect| suspect.words().0), joined(|suspect| suspect.words().1));
        let amount = if *share > 0.995 { "all".into() } else { percent(*share) };
        let mut text = match *share >= MOST {
            true => format!("The cause is {cause}: with {without}, {amount} of the difference goes."),
            false => format!(
                "One cause is {cause}: with {without}, {amount} of the difference goes. Nothing that was tried explains the rest."
            ),
        };
        text.extend(self.evidence(removed[0]));
        // Waste is what a reader would blame first, so it is cleared by name.
        let waste = trials.iter().find(|trial| trial.removed == [UnusedReads] && trial.share < LITTLE);
        let has_waste = self.metrics.iter().any(|m| 10 * m.wasted_heap_blocks > m.heap_blocks_read);
        text.extend(
            waste
                .filter(|_| has_waste)
                .map(|waste| format!(" Without the unused reads, {} of it stays.", percent(1.0 - waste.share))),
        );
        text
    }

    /// The figure in which the two differ, where that is not plain from the cause.
    fn evidence(&self, cause: Suspect) -> Option<String> {
        let (what, figure): (&str, fn(&Metrics) -> f64) = match cause {
            UnusedReads => ("Unused pages", |m| (m.wasted_heap_blocks + m.wasted_leaves) as f64),
            Combining => ("Blocks in a read", |m| m.stream_read_size.max(1.0)),
            KernelReadAhead | DeviceQueue => ("Requests to the device", |m| m.device_reads as f64),
            Restores | Latency => ("Blocks of look-ahead", |m| m.achieved_distance),
            _ => return None,
        };
        let shown = |value: f64| if value.fract() == 0.0 { value.to_string() } else { significant(value, 3) };
        let [own, other] = self.metrics.map(|m| shown(figure(m)));
        let [own_name, other_name] = self.policies.map(|policy| &policy.name);
        (own != other).then(|| format!(" {what}: {own} under {own_name}, and {other} under {other_name}."))
    }
}
