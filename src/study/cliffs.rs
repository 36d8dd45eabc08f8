//! Where a sweep changes abruptly: a policy's time jumps, or another policy takes the lead.

use serde::Serialize;

use super::grid::{Axis, Grid};
use super::statistics::ratio;
use crate::policy::builtin::CLAIRVOYANT;
use crate::scenario::Params;

/// A jump is at least this factor in time.
const JUMP: f64 = 1.5;
/// A policy leads where it beats the last leader by more than this factor, and by more than noise.
const LEAD: f64 = 1.02;

#[derive(Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Change<'a> {
    /// `factor` is the time after over the time before.
    Jump {
        policy: &'a str,
        factor: f64,
    },
    Winner {
        before: &'a str,
        after: &'a str,
    },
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

/// Returns the jumps first, the largest at the front, and then the changes of winner.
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
                let changes = jumps(grid, axis, &line).into_iter().chain(new_winners(grid, &line));
                cliffs.extend(changes.map(|(step, change)| {
                    let points = [line[step], line[step + 1]];
                    Cliff {
                        change,
                        from: grid.params(points[0]),
                        to: grid.params(points[1]),
                        axis: axis_number,
                        points,
                    }
                }));
            }
        }
    }
    let size =
        |cliff: &Cliff| if let Change::Jump { factor, .. } = cliff.change { libm::log(factor).abs() } else { 0.0 };
    cliffs.sort_by(|a, b| size(b).total_cmp(&size(a)));
    cliffs
}

/// A time that grows in step with the swept value is not a cliff. A jump must grow faster than that, or much faster
/// than the steps beside it.
fn jumps<'a>(grid: &Grid<'a>, axis: &Axis, line: &[usize]) -> Vec<(usize, Change<'a>)> {
    let Some((numbers, _)) = &axis.numbers else { return Vec::new() };
    let number = |step: usize| numbers[axis.place_of(line[step])];
    let mut found = Vec::new();
    for (policy, name) in grid.policies.iter().enumerate() {
        let time = |point: &usize| grid.points[point][policy].time();
        let factors: Vec<f64> = line.windows(2).map(|pair| ratio(time(&pair[1]), time(&pair[0]))).collect();
        let size = |step: usize| factors.get(step).map(|factor| libm::log(*factor).abs());
        // A step's slope on log-log axes. A step from zero has none.
        let slope = |step: usize| {
            if number(step) > 0.0 { Some(size(step)? / libm::log(number(step + 1) / number(step))) } else { None }
        };
        for (step, factor) in
            factors.iter().enumerate().filter(|(_, factor)| libm::log(**factor).abs() >= libm::log(JUMP))
        {
            let beside = || [step.checked_sub(1), Some(step + 1)].into_iter().flatten();
            let is_cliff = match slope(step) {
                Some(own) => {
                    own > 1.2
                        || (own < 0.85 || *factor < 1.0)
                            && beside().filter_map(slope).reduce(f64::max).is_some_and(|other| own > 3.0 * other)
                }
                None => beside().filter_map(size).all(|other| libm::log(*factor).abs() > 3.0 * other),
            };
            if is_cliff {
                found.push((step, Change::Jump { policy: name, factor: *factor }));
            }
        }
    }
    found
}

fn new_winners<'a>(grid: &Grid<'a>, line: &[usize]) -> Vec<(usize, Change<'a>)> {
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
        (*step, Change::Winner { before: grid.policies[*before], after: grid.policies[*after] })
    };
    lost_leads.iter().zip(successors).map(change).collect()
}
