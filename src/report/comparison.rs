//! The default report: one table, and a sentence for each policy.

use super::limits;
use super::page::Page;
use super::setting::setting;
use super::table::table;
use crate::base::format::{count, percent, plural, time, times};
use crate::scenario::Sweep;
use crate::study::best_point;
use crate::study::cliffs::{self, Change, Cliff, SpeedupStep};
use crate::study::grid::Grid;
use crate::study::statistics::ratio;

/// How many cliffs of each kind, and how many best points, are printed. JSON has them all.
const SHOWN: usize = 10;

pub fn page(grid: &Grid, sweep: Option<&Sweep>) -> Page {
    let mut page = Page::default();
    let (scenario, shard) = (&grid.results.scenario, grid.results.shard);
    let shard = shard.map_or(String::new(), |shard| format!(", shard {shard}"));
    page.paragraph(format!("{}: {}{shard}", scenario.name, setting(scenario)));
    if grid.points.is_empty() {
        page.paragraph("This shard has no runs.");
        return page;
    }
    page.table(table(grid));
    if let Some(cell) = grid.points.values().flatten().find(|cell| cell.is_throughput) {
        let is_swept = scenario.axes.keys().any(|key| key.starts_with("client"));
        let equal = match is_swept {
            true => "Where all backends do the same".into(),
            false => format!("Since all {} backends do the same", 1 + cell.runs[0].clients.len()),
        };
        page.paragraph(format!(
            "{equal}, a policy's row is about the last of them to end, and any queries/s are those of all."
        ));
    }
    page.items(measured(grid));
    if grid.results.scenario.first.repeats > 1 && grid.results.shard.is_none() {
        page.paragraph(format!(
            "Means of {} repeats, with 95% confidence intervals. Speed-ups are paired by repeat; \"noise\" marks one \
             whose interval includes 1. Where an interval would mislead, the least repeat and the greatest are shown.",
            grid.results.scenario.first.repeats
        ));
        page.items(ties(grid));
    }
    if !grid.axes.is_empty() {
        page.heading("What limited each policy, at its worst point");
    }
    page.items(limits::of_each_policy(grid, sweep));
    super::server::show(&mut page, grid);
    if !grid.axes.is_empty() && grid.results.shard.is_none() {
        list_best_points(&mut page, grid);
    }
    let bounded = grid.points.values().flatten().find(|cell| cell.runs[0].metrics.lower_bound_ms.is_some());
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

/// The policies that cannot be told from the fastest, where there is one point.
fn ties(grid: &Grid) -> Option<(String, String)> {
    if !grid.axes.is_empty() {
        return None;
    }
    let cells = grid.points.values().next()?;
    let best = (0..cells.len()).min_by(|a, b| cells[*a].time().total_cmp(&cells[*b].time()))?;
    let tied = (0..cells.len()).filter(|other| *other != best && cells[best].speedup_over(&cells[*other]).is_noise());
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
    let cliffs = cliffs::find(grid);
    page.heading("Cliffs");
    if cliffs.is_empty() {
        page.paragraph("No look-ahead collapses, no speed-up jumps between neighbouring points, and the winner stays.");
    }
    let kinds = cliffs.chunk_by(|a, b| std::mem::discriminant(&a.change) == std::mem::discriminant(&b.change));
    let shown: Vec<&Cliff> = kinds.flat_map(|of_kind| of_kind.iter().take(SHOWN)).collect();
    page.items(shown.iter().map(|cliff| {
        let axis = &grid.axes[cliff.axis];
        let [from, to] = cliff.points.map(|point| &axis.labels[axis.place_of(point)]);
        let others = cliff.from.without(&axis.keys);
        let at = if others.is_empty() { String::new() } else { format!(" (at {others})") };
        (format!("{} {from} -> {to}{at}", axis.title()), cliff_text(grid, &cliff.change))
    }));
    if shown.len() < cliffs.len() {
        page.paragraph(format!("These are {} of {} cliffs; --format json lists all.", shown.len(), cliffs.len()));
    }
}

fn cliff_text(grid: &Grid, change: &Change) -> String {
    let speedups = |SpeedupStep { speedups: [before, after], .. }: &SpeedupStep| {
        let verb = if after < before { "falls" } else { "rises" };
        match times(*before) == times(*after) {
            true => format!("stays at {}", times(*after)),
            false => format!("{verb} from {} to {}", times(*before), times(*after)),
        }
    };
    match change {
        Change::Collapse { step, collapsed: [before, after] } => {
            let repeats = match grid.results.scenario.first.repeats {
                1 => String::new(),
                repeats if *before == 0 => format!(" in {after} of {repeats} repeats"),
                repeats => format!(" in {after} of {repeats} repeats, up from {before}"),
            };
            format!("{} collapses{repeats}, and its speed-up {}", step.policy, speedups(step))
        }
        Change::Jump(step) => format!("the speed-up of {} {}", step.policy, speedups(step)),
        Change::Winner { before, after } => format!("the winner changes from {before} to {after}"),
    }
}
