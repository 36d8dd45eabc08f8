//! A sweep's best settings, and the cheapest that come close.

use std::collections::BTreeMap;

use super::grid::{Axis, Grid};

/// A point is close if it takes at most this much longer than the best.
pub const CLOSE: f64 = 0.05;

/// The sections that a user can change, unlike the workload and the hardware.
const SETTINGS: [&str; 3] = ["postgres.", "policy.", "scan."];

pub struct Choice {
    pub policy: usize,
    pub best: usize,
    /// The close point whose numeric settings are the smallest.
    pub cheapest: usize,
}

fn is_setting(axis: &Axis) -> bool {
    SETTINGS.iter().any(|section| axis.keys[0].starts_with(section))
}

pub fn has_settings(grid: &Grid) -> bool {
    grid.axes.iter().any(is_setting)
}

/// Chooses once for each policy and each combination of the axes that are not settings. If no axis is a setting, it
/// chooses among all points.
pub fn choose(grid: &Grid) -> Vec<Choice> {
    let has_settings = has_settings(grid);
    let (chosen, given): (Vec<&Axis>, Vec<&Axis>) =
        grid.axes.iter().partition(|axis| !has_settings || is_setting(axis));
    let mut groups: BTreeMap<Vec<usize>, Vec<usize>> = BTreeMap::new();
    for point in grid.points.keys() {
        groups.entry(given.iter().map(|axis| axis.place_of(*point)).collect()).or_default().push(*point);
    }
    // The cost is the product of the values, so that halving any one setting is worth the same.
    let cost = |point: usize| -> f64 {
        chosen
            .iter()
            .filter_map(|axis| Some(libm::log(axis.numbers.as_ref()?.0[axis.place_of(point)].max(1e-12))))
            .sum()
    };
    let choose = |points: &[usize], policy: usize| {
        let time = |point: usize| grid.points[&point][policy].time();
        let best = points.iter().copied().min_by(|a, b| time(*a).total_cmp(&time(*b)))?;
        let close = points.iter().copied().filter(|point| time(*point) <= (1.0 + CLOSE) * time(best));
        let cheapest = close.min_by(|a, b| cost(*a).total_cmp(&cost(*b)).then(time(*a).total_cmp(&time(*b))))?;
        points.iter().any(|point| time(*point) != time(best)).then_some(Choice { policy, best, cheapest })
    };
    groups.values().flat_map(|points| (0..grid.policies.len()).filter_map(|policy| choose(points, policy))).collect()
}
