//! What limited each policy of a comparison, in a few sentences.

use super::{attribution, causes};

use crate::base::format::percent;
use crate::engine::Metrics;
use crate::scenario::{OFF, Params, Sweep};
use crate::store::Run;
use crate::study::attribution::of_runs;
use crate::study::cell::Cell;
use crate::study::grid::Grid;

/// Two runs with one limit get one explanation, if their times differ by less than this share.
const ALIKE: f64 = 0.02;

/// A policy's run at its worst point, in the repeat that has the median time.
struct Typical<'a> {
    run: &'a Run,
    /// Those of the backend that stands for it.
    metrics: &'a Metrics,
    /// The same run without prefetching, if that is faster.
    faster_off: Option<(&'a Run, &'a Metrics)>,
    /// The swept keys that bear on it.
    params: Params,
    is_repeated: bool,
}

/// Each policy's title and sentences. With the sweep, the cause of a loss to `off` is sought by running it again.
pub fn of_each_policy(grid: &Grid, sweep: Option<&Sweep>) -> Vec<(String, String)> {
    let all: Vec<Typical> = (0..grid.policies.len()).map(|policy| Typical::of(grid, policy)).collect();
    let mut explained: Vec<&Typical> = Vec::new();
    let mut items = Vec::new();
    for typical in &all {
        let text = match explained.iter().find(|earlier| earlier.is_like(typical)) {
            Some(earlier) => {
                let (chief, loss) = (causes::chief(typical.metrics), typical.loss_to_off().unwrap_or_default());
                format!("Limited by {chief}, as {} is.{loss}", earlier.run.policy)
            }
            None => {
                explained.push(typical);
                typical.sentences(sweep)
            }
        };
        items.push((typical.title(), text));
    }
    items
}

/// Where the policy is furthest behind the best.
fn worst_point(grid: &Grid, policy: usize) -> usize {
    let lag = |cells: &[Cell]| {
        (cells[policy].time() / cells.iter().map(Cell::time).fold(f64::MAX, f64::min), cells[policy].time())
    };
    let worst = grid.points.iter().max_by(|a, b| lag(a.1).partial_cmp(&lag(b.1)).unwrap_or(std::cmp::Ordering::Equal));
    worst.map_or(0, |(point, _)| *point)
}

impl<'a> Typical<'a> {
    fn of(grid: &'a Grid, policy: usize) -> Self {
        let cells = &grid.points[&worst_point(grid, policy)];
        let with_metrics = |run: &'a Run| (run, cells[policy].judged(run));
        let mut runs: Vec<_> = cells[policy].runs.iter().copied().map(with_metrics).collect();
        runs.sort_by(|a, b| a.1.elapsed_ms.total_cmp(&b.1.elapsed_ms));
        let (run, metrics) = runs[runs.len() / 2];
        let off = (0..cells.len()).find(|other| grid.uses(*other) == OFF);
        let off = off.and_then(|off| cells[off].runs.iter().copied().find(|other| other.repeat == run.repeat));
        let faster_off = off.map(with_metrics).filter(|(_, off)| metrics.elapsed_ms > 1.01 * off.elapsed_ms);
        let idle_axes = grid.axes.iter().filter(|axis| grid.is_idle(axis, policy));
        let params = idle_axes.fold(run.params.clone(), |params, axis| params.without(&axis.keys));
        Self { run, metrics, faster_off, params, is_repeated: runs.len() > 1 }
    }

    /// A join's sentence names one of its scans, so joins are always explained in full.
    fn is_like(&self, other: &Self) -> bool {
        let [own, others] = [self.metrics, other.metrics];
        self.run.scans.is_empty()
            && self.run.params == other.run.params
            && self.faster_off.is_some() == other.faster_off.is_some()
            && causes::chief(own) == causes::chief(others)
            && (own.elapsed_ms - others.elapsed_ms).abs() <= ALIKE * own.elapsed_ms
    }

    fn title(&self) -> String {
        let point = Some(self.params.to_string()).filter(|point| !point.is_empty());
        let qualifiers: Vec<String> =
            point.into_iter().chain(self.is_repeated.then(|| "median repeat".into())).collect();
        if qualifiers.is_empty() {
            self.run.policy.clone()
        } else {
            format!("{} ({})", self.run.policy, qualifiers.join(", "))
        }
    }

    fn sentences(&self, sweep: Option<&Sweep>) -> String {
        let mut text = causes::sentence(causes::Figures { whole: self.metrics, scans: &self.run.scans });
        if let Some((loss, (off, off_metrics))) = self.loss_to_off().zip(self.faster_off) {
            let finding = of_runs(sweep, [self.run, off], [self.metrics, off_metrics]);
            text += &format!("{loss} {}", attribution::sentences(&finding));
        }
        text
    }

    /// A sentence, with a space before it.
    fn loss_to_off(&self) -> Option<String> {
        let slower = percent(self.metrics.elapsed_ms / self.faster_off?.1.elapsed_ms - 1.0);
        let subject = if self.run.scans.is_empty() { "It" } else { "The join" };
        Some(format!(" {subject} is {slower} slower than no prefetching."))
    }
}
