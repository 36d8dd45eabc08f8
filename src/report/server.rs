//! What only a whole server's runs have: a plan, and I/O that takes no time.

use std::collections::HashSet;

use super::page::Page;
use crate::base::format::plural;
use crate::engine::Metrics;
use crate::engine::observe::Unmodelled;
use crate::store::Run;
use crate::study::grid::Grid;
use crate::study::unmodelled;

/// A list of what there was, if anything.
pub fn unmodelled_io(counts: Unmodelled) -> Option<String> {
    let Unmodelled { blocks_written, wal_blocks_written, syncs, temporary_blocks, catalog_blocks_read } = counts;
    let all = [
        (blocks_written, "block", " written"),
        (wal_blocks_written, "block", " of WAL written"),
        (syncs, "sync", ""),
        (temporary_blocks, "block", " to or from temporary files"),
        (catalog_blocks_read, "block", " of catalogs read"),
    ];
    let some = all.into_iter().filter(|(count, ..)| *count > 0);
    let phrases: Vec<String> = some.map(|(count, noun, what)| plural(count, noun) + what).collect();
    (!phrases.is_empty()).then(|| phrases.join(", "))
}

pub fn plan_of(metrics: &Metrics) -> &[String] {
    metrics.server.as_ref().map_or(&[], |server| &server.plan)
}

/// Each different plan once, with the policies that have it.
pub fn show_plans<'a>(page: &mut Page, runs: impl Iterator<Item = (&'a str, &'a Metrics)>) {
    let mut plans: Vec<(&[String], Vec<&str>)> = Vec::new();
    for (policy, plan) in runs.map(|(policy, metrics)| (policy, plan_of(metrics))).filter(|(_, plan)| !plan.is_empty())
    {
        match plans.iter_mut().find(|(known, _)| *known == plan) {
            Some((_, policies)) => policies.extend((!policies.contains(&policy)).then_some(policy)),
            None => plans.push((plan, vec![policy])),
        }
    }
    if plans.len() > 1 {
        page.paragraph("The plans differ.");
    }
    for (plan, policies) in plans {
        page.paragraph(format!("The plan under {}:", policies.join(" and ")));
        page.code(plan.join("\n"));
    }
}

/// For the report of `run`.
pub fn show(page: &mut Page, grid: &Grid) {
    let runs_of =
        |policy: usize| grid.points.values().flat_map(move |cells| &cells[policy].runs).map(|run| &run.metrics);
    let has_statement = grid.results.scenario.first.statement.is_some();
    let most_of = |policy: usize| {
        let most = runs_of(policy).map(unmodelled::of).max_by_key(|counts| counts.writes().iter().sum::<u64>())?;
        // A scenario's few reads of the catalogs are those of planning, which is not timed.
        let most = Some(most).filter(|most| has_statement || most.writes() != [0; 4])?;
        let which = if runs_of(policy).count() > 1 { "at the most, " } else { "" };
        Some((
            format!("Counted but not timed under {}", grid.policies[policy]),
            format!("{which}{}.", unmodelled_io(most)?),
        ))
    };
    page.items((0..grid.policies.len()).filter_map(most_of));
    // Stored results lack the machine's own latency, and a slow disk's errs on the side of saying so.
    let read_ms = grid.results.scenario.first.device.latency.as_ref().map_or(1.0, |latency| latency.mean() / 1e6);
    let is_unfair = |policy: &usize| {
        runs_of(*policy)
            .zip(runs_of(grid.baseline))
            .any(|(own, baseline)| unmodelled::differs_much([own, baseline], read_ms))
    };
    for policy in (0..grid.policies.len()).filter(is_unfair) {
        let [own, baseline] = [policy, grid.baseline].map(|policy| grid.policies[policy]);
        page.paragraph(format!(
            "{own} and {baseline} differ much in those, so the speed-up does not say which is faster."
        ));
    }
    if has_statement && !grid.results.scenario.is_swept("statement") {
        let mut named: Vec<(String, &Metrics)> = Vec::new();
        for (policy, name) in grid.policies.iter().enumerate() {
            let mut runs: Vec<_> = grid.points.values().map(|cells| cells[policy].runs[0]).collect();
            let mut seen = HashSet::new();
            runs.retain(|run| seen.insert(plan_of(&run.metrics)));
            let label =
                |run: &Run| if runs.len() > 1 { format!("{name}, first at {}", run.params) } else { (*name).into() };
            named.extend(runs.iter().map(|run| (label(run), &run.metrics)));
        }
        show_plans(page, named.iter().map(|(name, metrics)| (name.as_str(), *metrics)));
    }
}
