//! Where a sweep changes abruptly: look-ahead collapses, a policy's speed-up jumps, or another policy takes the lead.

use serde::Serialize;

use super::grid::{Axis, Grid};
use crate::base::spacing::Spacing;
use crate::policy::builtin::CLAIRVOYANT;
use crate::scenario::Params;

/// A jump is at least this factor in the speed-up.
const JUMP: f64 = 1.5;
/// A policy leads where it beats the last leader by more than this factor, and by more than noise.
const LEAD: f64 = 1.02;

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change<'a> {
    /// Most repeats collapse at the second point, and not at the first.
    Collapse {
        #[serde(flatten)]
        step: SpeedupStep<'a>,
        /// How many do so at each of the two.
        collapsed: [usize; 2],
    },
    Jump(SpeedupStep<'a>),
    Winner {
        before: &'a str,
        after: &'a str,
    },
}

#[derive(Serialize)]
pub struct SpeedupStep<'a> {
    pub policy: &'a str,
    /// Over the baseline, at each of the two points.
    pub speedups: [f64; 2],
    /// The first of those over the second.
    pub factor: f64,
}

#[derive(Serialize)]
pub struct Cliff<'a> {
    #[serde(flatten)]
    pub change: Change<'a>,
    pub from: &'a Params,
    pub to: &'a Params,
    #[serde(skip)]
    pub axis: usize,
    #[serde(skip)]
    pub points: [usize; 2],
}

/// Returns the collapses, then the jumps, each with the largest first, and then the changes of winner.
pub fn find<'a>(grid: &Grid<'a>) -> Vec<Cliff<'a>> {
    let mut cliffs = Vec::new();
    // Seeds have no order, so a difference between two of them is not a cliff.
    for (axis_number, axis) in grid.axes.iter().enumerate().filter(|(_, axis)| axis.keys != ["seed"]) {
        let mut indexes: Vec<usize> = (0..axis.labels.len()).collect();
        if let Some((numbers, _)) = &axis.numbers {
            indexes.sort_by(|a, b| numbers[*a].total_cmp(&numbers[*b]));
        }
        for start in grid.points.keys().filter(|point| axis.place_of(**point) == 0) {
            let line: Vec<usize> = indexes.iter().map(|index| start + index * axis.stride).collect();
            if line.iter().all(|point| grid.points.contains_key(point)) {
                let of_policies = (0..grid.policies.len()).flat_map(|policy| of_policy(grid, axis, &line, policy));
                cliffs.extend(of_policies.chain(new_winners(grid, &line)).map(|(points, change)| {
                    let [from, to] = points.map(|point| grid.params(point));
                    Cliff { change, from, to, axis: axis_number, points }
                }));
            }
        }
    }
    let rank = |cliff: &Cliff| match &cliff.change {
        Change::Collapse { step, .. } => (0, -step.factor),
        Change::Jump(step) => (1, -step.factor.max(1.0 / step.factor)),
        Change::Winner { .. } => (2, 0.0),
    };
    cliffs.sort_by(|a, b| rank(a).0.cmp(&rank(b).0).then(rank(a).1.total_cmp(&rank(b).1)));
    cliffs
}

/// A step that collapses is not listed as a jump too.
fn of_policy<'a>(grid: &Grid<'a>, axis: &Axis, line: &[usize], policy: usize) -> Vec<([usize; 2], Change<'a>)> {
    let cell = |point: usize| &grid.points[&point][policy];
    let speedup = |point: usize| cell(point).speedup_over(&grid.points[&point][grid.baseline]).mean;
    let step_of = |points: [usize; 2]| {
        let speedups = points.map(speedup);
        SpeedupStep { policy: grid.policies[policy], speedups, factor: speedups[0] / speedups[1] }
    };
    let sizes: Vec<f64> = line.windows(2).map(|pair| libm::log(speedup(pair[0]) / speedup(pair[1])).abs()).collect();
    let widths = widths_of_steps(axis, line);
    let mut found = Vec::new();
    for (step, &[before, after]) in line.array_windows().enumerate() {
        let points = match [before, after].map(|point| cell(point).has_mostly_collapsed()) {
            [Some(false), Some(true)] => [before, after],
            [Some(true), Some(false)] => [after, before],
            _ => {
                if widths.as_ref().is_some_and(|widths| is_jump(&sizes, widths, step)) {
                    found.push(([before, after], Change::Jump(step_of([before, after]))));
                }
                continue;
            }
        };
        found.push((
            points,
            Change::Collapse { step: step_of(points), collapsed: points.map(|at| cell(at).collapses()) },
        ));
    }
    found
}

/// For each step of a numeric axis, the logarithm of its factor. That is infinite for a step from zero. Shares near 1
/// go by the rest, so that the step from 0.99 to 0.999 is a factor of ten.
fn widths_of_steps(axis: &Axis, line: &[usize]) -> Option<Vec<f64>> {
    let (numbers, _) = axis.numbers.as_ref()?;
    let spacing = Spacing::near_one(numbers).unwrap_or(Spacing::Log(0.0));
    let place = |point: usize| spacing.place_of(numbers[axis.place_of(point)]);
    Some(line.windows(2).map(|pair| place(pair[1]) - place(pair[0])).collect())
}

/// A speed-up that grows in step with the swept value is not a cliff. A jump must be steeper than that, or much steeper
/// than both steps beside it. `sizes` are the logarithms of the steps' factors.
fn is_jump(sizes: &[f64], widths: &[f64], step: usize) -> bool {
    let slope = |step: usize| widths.get(step).filter(|width| width.is_finite()).map(|width| sizes[step] / width);
    let beside = || [step.checked_sub(1), Some(step + 1)].into_iter().flatten();
    let is_steep = match slope(step) {
        Some(own) if own > 1.2 => true,
        // With a gentler step on one side only, it is merely where a slope levels off.
        Some(own) => beside().filter_map(slope).filter(|other| own > 3.0 * other).count() == 2,
        None => beside().filter_map(|other| sizes.get(other)).all(|other| sizes[step] > 3.0 * other),
    };
    is_steep && sizes[step] >= libm::log(JUMP)
}

fn new_winners<'a>(grid: &Grid<'a>, line: &[usize]) -> Vec<([usize; 2], Change<'a>)> {
    let candidates: Vec<usize> = (0..grid.policies.len()).filter(|policy| grid.uses(*policy) != CLAIRVOYANT).collect();
    let beats = |point: usize, a: usize, b: usize| {
        let speedup = grid.points[&point][a].speedup_over(&grid.points[&point][b]);
        speedup.mean > LEAD && speedup.low > 1.0
    };
    // Among those that tie for the lead, the one that keeps it longest is named.
    let (mut leaders, mut lost_leads) = (candidates.clone(), Vec::new());
    for (step, point) in line.iter().enumerate() {
        let time = |policy: &usize| grid.points[point][*policy].time();
        let Some(best) = candidates.iter().min_by(|a, b| time(a).total_cmp(&time(b))) else { break };
        let tied: Vec<usize> = candidates
            .iter()
            .copied()
            .filter(|candidate| candidate == best || !beats(*point, *best, *candidate))
            .collect();
        if leaders.iter().any(|leader| tied.contains(leader)) {
            leaders.retain(|leader| tied.contains(leader));
        } else {
            lost_leads.push((step - 1, leaders[0]));
            leaders = tied;
        }
    }
    let successors = lost_leads.iter().skip(1).map(|(_, leader)| leader).chain(leaders.first());
    let change = |((step, before), after): (&(usize, usize), &usize)| {
        ([line[*step], line[step + 1]], Change::Winner { before: grid.policies[*before], after: grid.policies[*after] })
    };
    lost_leads.iter().zip(successors).map(change).collect()
}
