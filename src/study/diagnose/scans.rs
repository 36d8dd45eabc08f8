//! The answer for each scan by itself, which the JSON has beside that for each statement.

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::changes::{Change, Kind};
use super::cures;
use super::heap::HeapReads;
use super::outlook::Added;
use super::study::Study;
use crate::import::plan::Role;
use crate::scenario::Draft;

#[derive(Serialize)]
pub struct Prediction {
    pub policy: String,
    /// A change of settings, or none.
    pub params: Map<String, Json>,
    pub low_ms: f64,
    pub high_ms: f64,
}

#[derive(Serialize)]
pub struct ScanDiagnosis {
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
    pub scenarios: Vec<Draft>,
}

/// The scans that read a block, in the plan's order.
pub fn of(study: &Study, notes: &[String]) -> Vec<ScanDiagnosis> {
    let members =
        study.groups.iter().enumerate().flat_map(|(number, group)| group.0.iter().map(move |place| (*place, number)));
    let mut members: Vec<(usize, usize)> = members.collect();
    members.sort_unstable();
    members.into_iter().filter_map(|(place, group)| of_scan(study, place, group, notes)).collect()
}

fn of_scan(study: &Study, place: usize, group: usize, notes: &[String]) -> Option<ScanDiagnosis> {
    let (statement, server, reads) = (study.statement, &study.server, study.reads[place]);
    let node = Some(&statement.nodes[place]).filter(|node| node.scan.is_some())?;
    // A bitmap heap scan includes the scans of its indexes.
    let inputs = || statement.children(node).filter(|child| [Role::Outer, Role::Inner].contains(&child.role));
    let all = inputs().fold(node.own, |sum, input| sum.plus(input.total));
    if all.reads == 0.0 {
        return None;
    }
    let read_ms = if statement.has_io_timings {
        all.read_ms
    } else {
        reads.ms + inputs().map(|input| input.total.elapsed_ms).sum::<f64>()
    };
    let to_elapsed = node.team / node.processes();
    let measured_ms = statement.elapsed_ms.map(|_| all.elapsed_ms * to_elapsed);
    let simulated = study.simulated(group);
    let models = simulated.map_or(&[][..], |found| &found.outlook.models);
    let heap = HeapReads { scan: node, blocks: reads.heap, ms: reads.heap_ms, models };
    let added = |change: usize| match simulated {
        Some(found) => {
            found.outlook.added(change).times(to_elapsed * reads.ms / found.subject.reads.ms / found.subject.multiple)
        }
        None => Added::default(),
    };
    let is_predictable = simulated.is_some() || reads.most_heap() + reads.other == 0.0;
    let present_policy = server.own_policy(node, server.version);
    let mut notes = notes.to_vec();
    notes.extend((!is_predictable).then(|| "This scan was not simulated, so it has no predictions.".into()));
    Some(ScanDiagnosis {
        relation: node.relation.clone(),
        node: node.title(),
        file: statement.file.clone(),
        line: node.line,
        measured_ms,
        limited_by: heap.limited_by(statement, server, all.reads, read_ms / all.elapsed_ms),
        predictions: measured_ms
            .filter(|_| is_predictable)
            .map_or(Vec::new(), |ms| predictions(study, present_policy, ms, added)),
        notes,
        present_policy,
        scenarios: simulated
            .filter(|found| std::ptr::eq(found.subject.node, node))
            .map_or(Vec::new(), |found| found.scenarios.clone()),
    })
}

fn predictions(
    study: &Study,
    present_policy: &str,
    measured_ms: f64,
    added: impl Fn(usize) -> Added,
) -> Vec<Prediction> {
    let times: Vec<[f64; 3]> =
        (0..study.changes.len()).map(|change| cures::times(measured_ms, added(change))).collect();
    let shares: Vec<f64> = times.iter().map(|[likely, ..]| likely / measured_ms).collect();
    let is_policy_alone = |change: &Change| change.kind == Kind::Patch && change.tunings.is_empty();
    let kept = cures::worthwhile(&study.changes, &shares, is_policy_alone)
        .into_iter()
        .map(|place| (&study.changes[place], times[place]));
    let predict = |(change, [_, low_ms, high_ms]): (&Change, [f64; 3])| Prediction {
        policy: change.policy.clone().unwrap_or(present_policy.into()),
        params: change.params(&study.server),
        low_ms,
        high_ms,
    };
    let mut all: Vec<Prediction> =
        kept.filter(|(change, _)| [Kind::Setting, Kind::Patch].contains(&change.kind)).map(predict).collect();
    all.sort_by(|a, b| (a.low_ms * a.high_ms).total_cmp(&(b.low_ms * b.high_ms)));
    all
}
