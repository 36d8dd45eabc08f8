//! One policy's repeats at one point of a sweep.

use std::ops::Range;

use super::collapse::has_collapsed;
use super::statistics::Estimate;
use crate::engine::Metrics;
use crate::scenario::Column;
use crate::scenario::keys::CLIENT_METRIC;
use crate::store::Run;

#[derive(Clone, Default)]
pub struct Cell<'a> {
    /// In the order of their repeats.
    pub runs: Vec<&'a Run>,
    /// All its backends are equal, so the last to end stands for a run.
    pub is_throughput: bool,
}

impl<'a> Cell<'a> {
    /// The metrics that stand for one of its runs.
    pub fn judged(&self, run: &'a Run) -> &'a Metrics {
        if self.is_throughput { run.last_to_end() } else { &run.metrics }
    }

    fn samples(&self, figure: impl Fn(&Metrics) -> f64) -> Vec<f64> {
        self.runs.iter().map(|run| figure(self.judged(run))).collect()
    }

    pub fn mean(&self, figure: impl Fn(&Metrics) -> f64) -> f64 {
        self.samples(figure).iter().sum::<f64>() / self.runs.len() as f64
    }

    /// The mean of a figure over the repeats and over the given clients of each run.
    pub fn client_mean(&self, clients: Range<usize>, figure: impl Fn(&Metrics) -> f64) -> f64 {
        let all = self.runs.iter().flat_map(|run| run.clients.get(clients.clone()).unwrap_or_default());
        all.map(|client| figure(&client.metrics)).sum::<f64>() / (self.runs.len() * clients.len()).max(1) as f64
    }

    /// The mean of a figure over the repeats, for one scan of a join.
    pub fn scan_mean(&self, scan: usize, figure: impl Fn(&Metrics) -> f64) -> f64 {
        let all = self.runs.iter().filter_map(|run| run.scans.get(scan));
        all.map(|scan| figure(&scan.metrics)).sum::<f64>() / self.runs.len() as f64
    }

    pub fn time(&self) -> f64 {
        self.mean(|metrics| metrics.elapsed_ms)
    }

    /// The mean over the repeats of the time at which the last backend ends.
    pub fn time_of_all_backends(&self) -> f64 {
        self.runs.iter().map(|run| run.last_to_end().elapsed_ms).sum::<f64>() / self.runs.len() as f64
    }

    pub fn estimated_time(&self) -> Estimate {
        self.estimate(&self.samples(|metrics| metrics.elapsed_ms))
    }

    /// The same for a reader, to whom an interval that reaches below zero would make no sense.
    pub fn shown_time(&self) -> Estimate {
        self.shown(&self.samples(|metrics| metrics.elapsed_ms))
    }

    /// A metric or a column of the table, by its name. One that begins with `client.` is the mean over a run's clients.
    /// A built PostgreSQL's runs lack some.
    pub fn named(&self, metric: &str) -> Option<Estimate> {
        let figure =
            |m: &Metrics, name: &str| Column::named(name).and_then(|column| column.of(m)).or_else(|| m.number(name));
        let value = |run: &&'a Run| match metric.strip_prefix(CLIENT_METRIC) {
            Some(metric) => {
                let sum: Option<f64> = run.clients.iter().map(|client| figure(&client.metrics, metric)).sum();
                Some(sum? / run.clients.len().max(1) as f64)
            }
            None => figure(self.judged(run), metric),
        };
        Some(self.shown(&self.runs.iter().map(value).collect::<Option<Vec<_>>>()?))
    }

    fn estimate(&self, samples: &[f64]) -> Estimate {
        let estimate = Estimate::of(samples);
        if self.outcomes().is_some() { estimate.spanning(samples) } else { estimate }
    }

    fn shown(&self, samples: &[f64]) -> Estimate {
        let estimate = self.estimate(samples);
        if estimate.low < 0.0 { estimate.spanning(samples) } else { estimate }
    }

    /// Each repeat is compared with the same repeat of `other`.
    pub fn speedup_over(&self, other: &Self) -> Estimate {
        let times = |run: &&'a Run| {
            let same_repeat = other.runs.binary_search_by_key(&run.repeat, |other| other.repeat).ok()?;
            Some((other.judged(other.runs[same_repeat]).elapsed_ms, self.judged(run).elapsed_ms))
        };
        let has_two_outcomes = self.outcomes().is_some() || other.outcomes().is_some();
        Estimate::of_ratios(self.runs.iter().filter_map(times), has_two_outcomes)
    }

    fn has_collapsed(&self, run: &'a Run) -> Option<bool> {
        has_collapsed(self.judged(run), &run.scans)
    }

    /// The repeats in which look-ahead collapsed.
    pub fn collapses(&self) -> usize {
        self.runs.iter().filter(|run| self.has_collapsed(run) == Some(true)).count()
    }

    /// Whether at least half did. There is no answer if no repeat can tell.
    pub fn has_mostly_collapsed(&self) -> Option<bool> {
        let can_tell = self.runs.iter().any(|run| self.has_collapsed(run).is_some());
        can_tell.then(|| 2 * self.collapses() >= self.runs.len())
    }

    /// The repeats that collapsed and the others, if there are both.
    pub fn outcomes(&self) -> Option<[Self; 2]> {
        (1..self.runs.len()).contains(&self.collapses()).then(|| {
            let parts = self.runs.iter().partition(|run| self.has_collapsed(run) == Some(true));
            <[Vec<_>; 2]>::from(parts).map(|runs| Self { runs, ..*self })
        })
    }
}
