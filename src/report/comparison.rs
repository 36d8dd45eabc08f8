//! The default report: one table, and a sentence for each policy.

use std::ops::Range;

use super::limits;
use super::page::{Page, TextTable};
use super::setting::setting;
use crate::base::format::{count, percent, plural, scan_name, time, time_unit, times};
use crate::base::units::significant;
use crate::engine::Metrics;
use crate::scenario::{OFF, Sweep};
use crate::store::{Results, Run};
use crate::study::best_point;
use crate::study::cliffs::{self, Change, Cliff};
use crate::study::grid::{Axis, Cell, Grid};
use crate::study::statistics::ratio;

/// How many cliffs of each kind, and how many best points, are printed. JSON has them all.
const SHOWN: usize = 10;

pub fn page(grid: &Grid, sweep: Option<&Sweep>) -> Page {
    let mut page = Page::default();
    page.paragraph(format!("{}: {}", grid.results.scenario.name, setting(grid.results)));
    if grid.points.is_empty() {
        page.paragraph("This shard has no runs.");
        return page;
    }
    page.table(table(grid));
    page.items(measured(grid));
    if grid.results.scenario.first.repeats > 1 && grid.results.shard.is_none() {
        page.paragraph(format!(
            "Means of {} repeats, with 95% confidence intervals. Speed-ups are paired by repeat; \"noise\" marks one \
             whose interval includes 1.",
            grid.results.scenario.first.repeats
        ));
        page.items(ties(grid));
    }
    if !grid.axes.is_empty() {
        page.heading("What limited each policy, at its worst point");
    }
    page.items(limits::of_each_policy(grid, sweep));
    if !grid.axes.is_empty() && grid.results.shard.is_none() {
        list_best_points(&mut page, grid);
    }
    let bounded = grid.points.values().flatten().find(|cell| cell.0[0].metrics.lower_bound_ms.is_some());
    if let Some(cell) = bounded
        && grid.axes.is_empty()
    {
        page.paragraph(format!(
            "No policy can take less than {}.",
            time(cell.mean(|m| m.lower_bound_ms.unwrap_or(0.0)))
        ));
    }
    if !grid.axes.is_empty() && grid.results.shard.is_none() {
        list_cliffs(&mut page, grid);
    }
    page
}

fn table(grid: &Grid) -> TextTable {
    let queries = grid.results.scenario.first.main.consumer.queries.is_some();
    let labels = grid.axes.iter().map(|axis| axis.title()).chain(["policy".into()]);
    let speedup = if grid.uses(grid.baseline) == OFF {
        "speed-up".into()
    } else {
        format!("vs {}", grid.policies[grid.baseline])
    };
    let figures = ["time", "queries/s", &speedup, "stalls", "distance", "in flight", "read size", "wasted"];
    let header = labels.chain(figures.into_iter().filter(|title| queries || *title != "queries/s").map(String::from));
    let mut table = TextTable::new(header, grid.axes.len() + 1);
    // `off` is shown once along an axis that does not affect it.
    let idle: Vec<Vec<bool>> = (0..grid.policies.len())
        .map(|policy| grid.axes.iter().map(|axis| grid.is_idle(axis, policy)).collect())
        .collect();
    for (point, cells) in &grid.points {
        for (policy, cell) in cells.iter().enumerate() {
            let axes = || grid.axes.iter().zip(idle[policy].iter().copied());
            if axes().any(|(axis, is_idle)| is_idle && axis.place_of(*point) > 0) {
                continue;
            }
            let label = |(axis, is_idle): (&Axis, bool)| {
                if is_idle { "any".into() } else { axis.labels[axis.place_of(*point)].clone() }
            };
            let speedup = if policy == grid.baseline { times(1.0) } else { speedup_text(cell, &cells[grid.baseline]) };
            let figures = figures_of(elapsed(cell), speedup, queries, &|figure| cell.mean(figure));
            table.rows.push(axes().map(label).chain([grid.policies[policy].to_owned()]).chain(figures).collect());
            let mut add_part = |name: String, mean_ms: &dyn Fn(&Cell) -> f64, mean: &dyn Fn(Figure) -> f64| {
                let speedup = times(ratio(mean_ms(&cells[grid.baseline]), mean_ms(cell)));
                let figures = figures_of(time(mean_ms(cell)), speedup, queries, mean);
                table.rows.push(axes().map(|_| String::new()).chain([format!("  {name}")]).chain(figures).collect());
            };
            let scans = cell.0[0].scans.len();
            for scan in 0..scans {
                let mean_ms = |cell: &Cell| cell.scan_mean(scan, |m| m.elapsed_ms);
                add_part(scan_name(scan, scans), &mean_ms, &|figure| cell.scan_mean(scan, figure));
            }
            for (name, clients) in client_groups(grid.results, cell.0[0]) {
                let mean_ms = |cell: &Cell| cell.client_mean(clients.clone(), |m| m.elapsed_ms);
                add_part(name, &mean_ms, &|figure| cell.client_mean(clients.clone(), figure));
            }
            if let Some(all) = all_backends(cell, &cells[grid.baseline], queries) {
                let row = axes().map(|_| String::new()).chain(all).chain(std::iter::repeat(String::new()));
                table.rows.push(row.take(table.rows[0].len()).collect());
            }
        }
    }
    table
}

/// With several clients, the start of a row for all backends together: when the last ends, and their total throughput.
fn all_backends(cell: &Cell, baseline: &Cell, has_queries: bool) -> Option<Vec<String>> {
    let clients = Some(cell.0[0].clients.len()).filter(|clients| *clients > 1)?;
    let queries: Figure = |m| m.queries_per_second * m.elapsed_ms;
    let all_queries = cell.mean(queries) + clients as f64 * cell.client_mean(0..clients, queries);
    let last_ms = cell.time_of_all_backends();
    let mut row = vec![format!("  all {} backends", 1 + clients), time(last_ms)];
    row.extend(has_queries.then(|| significant(all_queries / last_ms.max(1e-9), 3)));
    row.push(times(ratio(baseline.time_of_all_backends(), last_ms)));
    Some(row)
}

type Figure = fn(&Metrics) -> f64;

fn figures_of(elapsed: String, speedup: String, has_queries: bool, mean: &dyn Fn(Figure) -> f64) -> Vec<String> {
    let dash_if_zero = |mean: f64, digits: usize| if mean == 0.0 { "-".into() } else { format!("{mean:.digits$}") };
    let mut row = vec![elapsed];
    row.extend(has_queries.then(|| significant(mean(|m| m.queries_per_second), 3)));
    row.extend([
        speedup,
        count(mean(|m| m.stalls as f64)),
        dash_if_zero(mean(|m| m.achieved_distance), 2),
        dash_if_zero(mean(|m| m.own_queue_depth), 1),
        dash_if_zero(mean(|m| m.heap_blocks_read as f64 / m.heap_reads.max(1) as f64), 1),
        count(mean(|m| m.wasted_heap_blocks as f64 + m.wasted_leaves as f64)),
    ]);
    row
}

/// The name of each `[[client]]` entry that has backends in this run, and their places among its clients.
fn client_groups(results: &Results, run: &Run) -> Vec<(String, Range<usize>)> {
    let (mut groups, mut first) = (Vec::new(), 0);
    let clients = if run.clients.is_empty() { Vec::new() } else { results.scenario.at(&run.params).clients };
    for (number, count) in (1..).zip(clients.iter().map(|client| client.count as usize)) {
        let copies = if count > 1 { format!("{count} x ") } else { String::new() };
        let policy = results
            .scenario
            .client_policies
            .get(number - 1)
            .and_then(Option::as_ref)
            .map_or(String::new(), |name| format!(" ({name})"));
        groups.extend((count > 0).then(|| (format!("{copies}client {number}{policy}"), first..first + count)));
        first += count;
    }
    groups
}

/// What a real server did, beside the prediction for it.
fn measured(grid: &Grid) -> Option<(String, String)> {
    let measured = grid.results.scenario.first.measured.as_ref()?;
    let (real_ms, name) = (measured.elapsed_ms, &measured.policy);
    let mut text = time(real_ms);
    text.extend(measured.blocks_read.map(|blocks| format!(", reading {}", plural(blocks, "block"))));
    // A capture from an old server sweeps from that version to the newest.
    let begins_with_server = grid.points.len() == 1 || grid.results.scenario.axes.keys().eq(["postgres.version"]);
    let policy = (0..grid.policies.len()).find(|policy| grid.uses(*policy) == name);
    if begins_with_server && let Some(cell) = policy.and_then(|policy| Some(&grid.points.values().next()?[policy])) {
        let blocks = count(cell.mean(|m| m.explained_reads() as f64));
        let factor = ratio(cell.time(), real_ms);
        text += &format!(
            ". Predicted for {name}: {}, reading {blocks}, which is {} the time.",
            time(cell.time()),
            times(factor)
        );
        if measured.blocks_read == Some(0) {
            text +=
                " All its data was cached, so there is nothing to prefetch. Capture it again when the cache is cold.";
        } else if !(0.7..1.4).contains(&factor) {
            text += " Check `machine` and `cache.misses` before you trust the other rows; `calibrate` fits a machine.";
        }
    }
    Some(("Measured on the server".into(), text))
}

fn elapsed(cell: &Cell) -> String {
    let estimate = cell.estimate(|m| m.elapsed_ms);
    let (scale, unit) = time_unit(estimate.mean);
    match cell.0.len() {
        1 => time(estimate.mean),
        _ => format!("{} ±{} {unit}", significant(estimate.mean * scale, 3), significant(estimate.margin() * scale, 2)),
    }
}

fn speedup_text(cell: &Cell, baseline: &Cell) -> String {
    match cell.speedup_over(baseline) {
        speedup if cell.0.len() == 1 => times(speedup.mean),
        speedup if speedup.includes_one() => format!("{} noise", times(speedup.mean)),
        speedup => format!("{} ±{:.2}", times(speedup.mean), speedup.margin()),
    }
}

/// The policies that cannot be told from the fastest, where there is one point.
fn ties(grid: &Grid) -> Option<(String, String)> {
    if !grid.axes.is_empty() {
        return None;
    }
    let cells = grid.points.values().next()?;
    let best = (0..cells.len()).min_by(|a, b| cells[*a].time().total_cmp(&cells[*b].time()))?;
    let tied =
        (0..cells.len()).filter(|other| *other != best && cells[best].speedup_over(&cells[*other]).includes_one());
    let names: Vec<&str> = tied.map(|policy| grid.policies[policy]).collect();
    (!names.is_empty()).then(|| (format!("Only noise separates {} from", grid.policies[best]), names.join(", ")))
}

fn list_best_points(page: &mut Page, grid: &Grid) {
    // The fastest of several workloads or disks is no choice that a user can make.
    let choices = if best_point::has_settings(grid) { best_point::choose(grid) } else { Vec::new() };
    if !choices.is_empty() {
        page.heading(format!(
            "The fastest point, and the smallest settings within {} of it",
            percent(best_point::CLOSE)
        ));
    }
    page.items(choices.iter().take(SHOWN).map(|choice| {
        let point = |point| format!("{} at {}", time(grid.points[&point][choice.policy].time()), grid.params(point));
        let smaller = (choice.cheapest != choice.best).then(|| format!(" Less is enough: {}.", point(choice.cheapest)));
        (grid.policies[choice.policy].to_owned(), format!("{}.{}", point(choice.best), smaller.unwrap_or_default()))
    }));
    if choices.len() > SHOWN {
        page.paragraph(format!("And {} more; --format json lists them.", choices.len() - SHOWN));
    }
}

fn list_cliffs(page: &mut Page, grid: &Grid) {
    let (jumps, winners): (Vec<Cliff>, _) =
        cliffs::find(grid).into_iter().partition(|c| matches!(c.change, Change::Jump { .. }));
    page.heading("Cliffs");
    if jumps.is_empty() && winners.is_empty() {
        page.paragraph("No policy's time jumps between neighbouring points, and the winner does not change.");
    }
    page.items([&jumps, &winners].into_iter().flat_map(|cliffs| cliffs.iter().take(SHOWN)).map(|cliff| {
        let axis = &grid.axes[cliff.axis];
        let [from, to] = cliff.points.map(|point| &axis.labels[axis.place_of(point)]);
        let others = cliff.from.without(&axis.keys);
        let at = if others.is_empty() { String::new() } else { format!(" (at {others})") };
        let what = match cliff.change {
            Change::Jump { policy, factor } if factor > 1.0 => format!("{policy} becomes {} slower", times(factor)),
            Change::Jump { policy, factor } => format!("{policy} becomes {} faster", times(1.0 / factor)),
            Change::Winner { before, after } => format!("the winner changes from {before} to {after}"),
        };
        (format!("{} {from} -> {to}{at}", axis.title()), what)
    }));
    let hidden = jumps.len().saturating_sub(SHOWN) + winners.len().saturating_sub(SHOWN);
    if hidden > 0 {
        page.paragraph(format!("And {}; --format json lists them.", plural(hidden as u64, "more cliff")));
    }
}
