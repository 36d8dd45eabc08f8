//! The table of a comparison: a row for each policy at each point, with its scans and its clients under it.

use std::ops::Range;

use super::page::TextTable;
use crate::base::format::{count, scan_name, time, time_unit, times};
use crate::base::units::significant;
use crate::engine::Metrics;
use crate::scenario::{Column, OFF};
use crate::store::{Results, Run};
use crate::study::cell::Cell;
use crate::study::grid::{Axis, Grid};
use crate::study::statistics::{Estimate, ratio};

type Figure<'a> = &'a dyn Fn(&Metrics) -> f64;

/// The mean of a figure, over whatever a row is about.
type Mean<'a> = &'a dyn Fn(Figure) -> f64;

/// The name of what a row is about, and its figures.
type Row = (String, Vec<String>);

pub fn table(grid: &Grid) -> TextTable {
    let has_queries = grid.results.scenario.first.main.consumer.queries.is_some();
    let is_shown = |column: &Column| match column {
        Column::Throughput => has_queries,
        Column::Speedup => true,
        // Whole servers do not show every figure.
        _ => grid.points.values().flatten().any(|cell| column.of(&cell.runs[0].metrics).is_some()),
    };
    let columns = Vec::from_iter(Column::ALL.into_iter().filter(is_shown));
    let heading = |column: &Column| match column {
        Column::Speedup if grid.uses(grid.baseline) != OFF => format!("vs {}", grid.policies[grid.baseline]),
        _ => column.heading().into(),
    };
    let counts_collapses = grid.points.values().flatten().any(|cell| cell.runs.len() > 1 && cell.collapses() > 0);
    let mut labels: Vec<String> = grid.axes.iter().map(Axis::title).chain(["policy".into()]).collect();
    labels.extend(counts_collapses.then(|| "repeats".into()));
    let mut table = TextTable::new(labels.iter().cloned().chain(columns.iter().map(heading)), labels.len());
    // `off` is shown once along an axis that does not affect it.
    let idle: Vec<Vec<bool>> = (0..grid.policies.len())
        .map(|policy| grid.axes.iter().map(|axis| grid.is_idle(axis, policy)).collect())
        .collect();
    let mut add_row = |mut cells: Vec<String>, figures: Vec<String>| {
        cells.resize(labels.len(), String::new());
        cells.extend(figures);
        cells.resize(labels.len() + columns.len(), String::new());
        table.rows.push(cells);
    };
    for (point, cells) in &grid.points {
        for (policy, cell) in cells.iter().enumerate() {
            let axes = || grid.axes.iter().zip(idle[policy].iter().copied());
            if axes().any(|(axis, is_idle)| is_idle && axis.place_of(*point) > 0) {
                continue;
            }
            let label = |(axis, is_idle): (&Axis, bool)| {
                if is_idle { "any".into() } else { axis.labels[axis.place_of(*point)].clone() }
            };
            for (repeats, outcome) in outcomes(cell) {
                let baseline = if policy == grid.baseline { &outcome } else { &cells[grid.baseline] };
                let rows = Rows { columns: &columns, cell: &outcome, baseline, is_baseline: policy == grid.baseline };
                add_row(axes().map(label).chain([grid.policies[policy].into(), repeats]).collect(), rows.whole());
                for (name, figures) in rows.parts(grid.results) {
                    add_row(axes().map(|_| String::new()).chain([format!("  {name}")]).collect(), figures);
                }
            }
        }
    }
    table
}

/// Repeats that collapsed are never averaged with those that did not.
fn outcomes<'a>(cell: &Cell<'a>) -> Vec<(String, Cell<'a>)> {
    let named = |part: Cell<'a>, what: &str| (format!("{} of {} {what}", part.runs.len(), cell.runs.len()), part);
    match cell.outcomes() {
        Some([collapsed, held]) => vec![named(held, "held"), named(collapsed, "collapsed")],
        None if cell.collapses() > 0 => vec![named(cell.clone(), "collapsed")],
        None => vec![(String::new(), cell.clone())],
    }
}

struct Rows<'a> {
    columns: &'a [Column],
    cell: &'a Cell<'a>,
    baseline: &'a Cell<'a>,
    is_baseline: bool,
}

impl Rows<'_> {
    fn whole(&self) -> Vec<String> {
        let cell = self.cell;
        let speedup = if self.is_baseline { times(1.0) } else { speedup_text(cell.speedup_over(self.baseline), cell) };
        let throughput = if cell.is_throughput { self.total_throughput() } else { cell.mean(|m| m.queries_per_second) };
        self.figures([time_text(cell), significant(throughput, 3), speedup], &|figure| cell.mean(figure))
    }

    /// The scans of a join, and the clients. Equal backends have one speed-up, which is that of them all.
    fn parts(&self, results: &Results) -> Vec<Row> {
        let (cell, first) = (self.cell, self.cell.runs[0]);
        let part = |name: String, mean_of: &dyn Fn(&Cell, Figure) -> f64| {
            let [own_ms, baseline_ms] = [cell, self.baseline].map(|cell| mean_of(cell, &|m| m.elapsed_ms));
            let throughput = significant(mean_of(cell, &|m| m.queries_per_second), 3);
            let speedup = if cell.is_throughput { String::new() } else { times(ratio(baseline_ms, own_ms)) };
            let first_figures = [time(own_ms), throughput, speedup];
            (name, self.figures(first_figures, &|figure| mean_of(cell, figure)))
        };
        let scans = first.scans.len();
        let mut rows: Vec<Row> =
            (0..scans).map(|scan| part(scan_name(scan, scans), &|cell, figure| cell.scan_mean(scan, figure))).collect();
        for (name, clients) in client_groups(results, first) {
            rows.push(part(name, &|cell, figure| cell.client_mean(clients.clone(), figure)));
        }
        rows.extend((first.clients.len() > 1 && !cell.is_throughput).then(|| self.all_backends()));
        rows
    }

    /// When the last of them ends, and their total throughput.
    fn all_backends(&self) -> Row {
        let [own_ms, baseline_ms] = [self.cell, self.baseline].map(Cell::time_of_all_backends);
        let mut figures = vec![time(own_ms)];
        figures.extend(self.columns.contains(&Column::Throughput).then(|| significant(self.total_throughput(), 3)));
        figures.push(times(ratio(baseline_ms, own_ms)));
        (format!("all {} backends", 1 + self.cell.runs[0].clients.len()), figures)
    }

    fn total_throughput(&self) -> f64 {
        let backends = self.cell.runs.iter().flat_map(|run| run.backends());
        let queries = backends.map(|m| m.queries_per_second * m.elapsed_ms).sum::<f64>() / self.cell.runs.len() as f64;
        queries / self.cell.time_of_all_backends().max(1e-9)
    }

    fn figures(&self, [time, throughput, speedup]: [String; 3], mean: Mean) -> Vec<String> {
        let dash_if_zero = |mean: f64, digits: usize| if mean == 0.0 { "-".into() } else { format!("{mean:.digits$}") };
        let text = |column: &Column| {
            let mean = mean(&|m| column.of(m).unwrap_or(f64::NAN));
            match column {
                Column::Time => time.clone(),
                Column::Throughput => throughput.clone(),
                Column::Speedup => speedup.clone(),
                _ if mean.is_nan() => "?".into(),
                Column::Stalls | Column::Wasted => count(mean),
                Column::Distance => dash_if_zero(mean, 2),
                Column::InFlight | Column::ReadSize => dash_if_zero(mean, 1),
            }
        };
        self.columns.iter().map(text).collect()
    }
}

/// The name of each `[[client]]` entry that has backends in this run, and their places among its clients.
fn client_groups(results: &Results, run: &Run) -> Vec<(String, Range<usize>)> {
    let (mut groups, mut first) = (Vec::new(), 0);
    let clients = if run.clients.is_empty() { Vec::new() } else { results.scenario.at(&run.params).clients };
    for (number, count) in (1..).zip(clients.iter().map(|client| client.count as usize)) {
        let copies = if count > 1 { format!("{count} x ") } else { String::new() };
        let policy = results.scenario.client_policies.get(number - 1).and_then(Option::as_ref);
        let policy = policy.map_or(String::new(), |name| format!(" ({name})"));
        groups.extend((count > 0).then(|| (format!("{copies}client {number}{policy}"), first..first + count)));
        first += count;
    }
    groups
}

fn time_text(cell: &Cell) -> String {
    let estimate = cell.shown_time();
    let (scale, unit) = time_unit(estimate.mean);
    let [mean, low, high] = [estimate.mean, estimate.low, estimate.high].map(|ms| significant(ms * scale, 3));
    match cell.runs.len() {
        1 => time(estimate.mean),
        _ if estimate.is_span => format!("{low} to {high} {unit}"),
        _ => format!("{mean} ±{} {unit}", significant(estimate.margin() * scale, 2)),
    }
}

fn speedup_text(speedup: Estimate, cell: &Cell) -> String {
    match cell.runs.len() {
        1 => times(speedup.mean),
        _ if speedup.is_span => format!("{} to {}", times(speedup.low), times(speedup.high)),
        _ if speedup.is_noise() => format!("{} noise", times(speedup.mean)),
        _ => format!("{} ±{:.2}", times(speedup.mean), speedup.margin()),
    }
}
