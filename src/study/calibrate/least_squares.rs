//! Robust least squares with a Gaussian prior, for residuals that come from a simulation. Those are dear and slightly
//! rough, so one set of slopes serves several steps.

use super::slopes::{Origin, Residuals, Response};
use crate::base::error::Result;

/// The step of the finite differences, and that for a cost whose effect is otherwise lost in the jitter.
const PROBE: f64 = 0.15;
const FAR_PROBE: f64 = 0.7;
const MAX_STEP: f64 = 0.4;
const REWEIGHTINGS: usize = 10;
/// The dampings that a step is tried with, until one lowers the cost.
const DAMPINGS: [f64; 4] = [0.5, 5.0, 40.0, 300.0];
/// A step that gains less than this share of the cost is the last with its slopes.
const SMALL_GAIN: f64 = 0.003;

#[derive(Clone)]
pub struct Search {
    /// Each is the logarithm of a cost, and the mean of its prior is zero.
    pub values: Vec<f64>,
    /// The prior's standard deviation for each value. One of zero keeps a value out of the search.
    pub widths: Vec<f64>,
    /// Times grow about in proportion to these values, so they may be probed far away.
    is_cost: Vec<bool>,
    needs_far_probe: Vec<bool>,
    /// How much a residual counts, beside the prior.
    weight: f64,
    responses: Vec<Response>,
    found: Vec<f64>,
    jitter: Vec<f64>,
    /// That of the next probes: 1 or -1.
    direction: f64,
}

impl Search {
    /// It begins at the priors.
    pub fn new(widths: Vec<f64>, is_cost: Vec<bool>, weight: f64) -> Self {
        Self {
            values: vec![0.0; widths.len()],
            needs_far_probe: vec![false; widths.len()],
            responses: vec![Response::default(); widths.len()],
            widths,
            is_cost,
            weight,
            found: Vec::new(),
            jitter: Vec::new(),
            direction: -1.0,
        }
    }

    /// It must be called whenever the residuals come to mean something else.
    pub fn evaluate(&mut self, residuals: Residuals) -> Result<f64> {
        self.found = residuals(&self.values, None)?.into_flattened();
        Ok(self.cost())
    }

    /// The pseudo-Huber loss limits the pull of an outlier.
    pub fn cost(&self) -> f64 {
        let of_data: f64 = self.found.iter().map(|residual| 2.0 * ((1.0 + residual * residual).sqrt() - 1.0)).sum();
        self.weight * of_data + self.free().map(|n| self.cost_of_prior(n)).sum::<f64>()
    }

    /// The value must be in the search.
    pub fn cost_of_prior(&self, n: usize) -> f64 {
        (self.values[n] / self.widths[n]).powi(2)
    }

    fn free(&self) -> impl Iterator<Item = usize> {
        (0..self.values.len()).filter(|n| self.widths[*n] > 0.0)
    }

    /// The next slopes are measured for every residual, also those that a value has not moved so far.
    pub fn forget_slopes(&mut self) {
        self.responses.fill(Response::default());
    }

    pub fn forget_slopes_of(&mut self, n: usize) {
        self.responses[n] = Response::default();
    }

    fn slopes(&self, n: usize) -> &[f64] {
        &self.responses[n].slopes
    }

    pub fn measure_slopes(&mut self, residuals: Residuals) -> Result<()> {
        // Forward and backward differences alternate, so that neither noise nor a kink biases them.
        self.direction = -self.direction;
        let here = self.clone();
        let mut origin = here.origin(residuals);
        origin.measure_jitter(&self.is_cost)?;
        self.jitter = origin.jitter.clone();
        here.free().filter(|n| here.needs_new_slopes(*n)).try_for_each(|n| self.probe(n, &origin))
    }

    /// The jitter is taken to be what it was at the last [`Self::measure_slopes`].
    pub fn measure_missing_slopes(&mut self, residuals: Residuals) -> Result<()> {
        let here = self.clone();
        let origin = here.origin(residuals);
        here.free().filter(|n| here.slopes(*n).is_empty()).try_for_each(|n| self.probe(n, &origin))
    }

    fn origin<'a>(&'a self, residuals: Residuals<'a>) -> Origin<'a> {
        let (usual, jitter) = (self.found.clone(), self.jitter.clone());
        Origin { residuals, values: &self.values, found: &self.found, usual, jitter }
    }

    fn probe(&mut self, n: usize, origin: &Origin) -> Result<()> {
        let step = if self.needs_far_probe[n] { FAR_PROBE } else { PROBE };
        let response = origin.probe(n, self.direction * step, &self.responses[n])?;
        let may_lie_far = self.is_cost[n] && self.widths[n] > FAR_PROBE / 2.0;
        if response.is_drowned && may_lie_far && !self.needs_far_probe[n] {
            self.needs_far_probe[n] = true;
            return self.probe(n, origin);
        }
        self.responses[n] = response;
        Ok(())
    }

    /// Old slopes will do for a value on which the prior has about as much to say as all the data.
    fn needs_new_slopes(&self, n: usize) -> bool {
        let information = self.weight * self.slopes(n).iter().map(|slope| slope * slope).sum::<f64>();
        self.slopes(n).is_empty() || information * self.widths[n].powi(2) > 2.0
    }

    /// Takes up to so many steps with the slopes that it has.
    pub fn descend(&mut self, residuals: Residuals, steps: usize) -> Result<()> {
        let mut dampings = &DAMPINGS[..];
        for _ in 0..steps {
            let Some(damping) = dampings.first() else { break };
            let mut next = self.foresee(*damping);
            let (cost, before) = (next.evaluate(residuals)?, self.cost());
            if cost >= before {
                dampings = &dampings[1..];
                continue;
            }
            *self = next;
            if cost > (1.0 - SMALL_GAIN) * before {
                break;
            }
        }
        Ok(())
    }

    /// Where the best point would be if the slopes held. The damping draws it back to the present one.
    pub fn foresee(&self, damping: f64) -> Self {
        let (mut next, free) = (self.clone(), self.free().collect::<Vec<_>>());
        for _ in 0..REWEIGHTINGS {
            let weights = next.weights();
            let gradient = |&n: &usize| {
                let pulls = next.values[n] / next.widths[n].powi(2) + damping * (next.values[n] - self.values[n]);
                weighted_dot(&weights, next.slopes(n), &next.found) + pulls
            };
            let uphill = solve(next.curvature(&weights, damping), free.iter().map(gradient).collect());
            let longest = uphill.iter().fold(MAX_STEP, |longest, step| step.abs().max(longest));
            free.iter().zip(uphill).for_each(|(n, step)| next.shift(*n, -step * MAX_STEP / longest));
        }
        next
    }

    /// A time grows in proportion to a cost, and so does its slope by that cost's logarithm.
    fn shift(&mut self, n: usize, step: f64) {
        let growth = libm::expm1(step);
        self.values[n] += step;
        for (residual, slope) in self.found.iter_mut().zip(&mut self.responses[n].slopes) {
            *residual += *slope * growth;
            *slope *= 1.0 + growth;
        }
    }

    /// Squares with these weights pull as the loss does.
    fn weights(&self) -> Vec<f64> {
        self.found.iter().map(|residual| self.weight / (1.0 + residual * residual).sqrt()).collect()
    }

    fn curvature(&self, weights: &[f64], damping: f64) -> Vec<Vec<f64>> {
        let entry = |n: usize, m: usize| {
            let ridge = if n == m { damping + 1.0 / self.widths[n].powi(2) } else { 0.0 };
            weighted_dot(weights, self.slopes(n), self.slopes(m)) + ridge
        };
        self.free().map(|n| self.free().map(|m| entry(n, m)).collect()).collect()
    }

    /// Each value's standard error, with all other values free to move.
    pub fn errors(&self) -> Vec<f64> {
        let curvature = self.curvature(&self.weights(), 0.0);
        let mut errors = vec![0.0; self.values.len()];
        for (place, n) in self.free().enumerate() {
            let unit = (0..curvature.len()).map(|other| f64::from(other == place)).collect();
            errors[n] = solve(curvature.clone(), unit)[place].sqrt();
        }
        errors
    }

    /// Does any residual depend on the value? A cost that the data have driven down to nothing has no slope left.
    pub fn matters(&self, n: usize) -> bool {
        let has_slope = self.slopes(n).iter().map(|slope| slope * slope).sum::<f64>().sqrt() > 0.02;
        self.widths[n] > 0.0 && (has_slope || self.values[n] < -self.widths[n] / 2.0)
    }
}

fn weighted_dot(weights: &[f64], a: &[f64], b: &[f64]) -> f64 {
    weights.iter().zip(a).zip(b).map(|((weight, a), b)| weight * a * b).sum()
}

/// Gauss-Jordan. The matrix is positive definite, so it needs no pivoting.
fn solve(mut rows: Vec<Vec<f64>>, right: Vec<f64>) -> Vec<f64> {
    rows.iter_mut().zip(right).for_each(|(row, right)| row.push(right));
    for n in 0..rows.len() {
        let pivot: Vec<f64> = rows[n].iter().map(|value| value / rows[n][n]).collect();
        for row in &mut rows {
            let factor = row[n];
            row.iter_mut().zip(&pivot).for_each(|(value, pivot)| *value -= factor * pivot);
        }
        rows[n] = pivot;
    }
    rows.iter().map(|row| row[rows.len()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::random::Seed;

    #[test]
    fn it_finds_what_the_data_settle_despite_an_outlier_and_leaves_the_rest_at_the_prior() {
        let measured = [2.0, 2.0, 2.0, 2.0, 2.0, 9.0];
        let residuals: Residuals =
            &|at, _| Ok(measured.iter().map(|value| [(libm::exp(at[0]) - value) / 0.05, 0.0]).collect());
        let mut search = Search::new(vec![2.0; 2], vec![true; 2], 1.0);
        search.values[1] = 0.7;
        search.evaluate(residuals).unwrap();
        search.measure_slopes(residuals).unwrap();
        search.descend(residuals, 8).unwrap();
        let errors = search.errors();
        assert!((libm::exp(search.values[0]) - 2.0).abs() < 0.02 && errors[0] < 0.05, "{:?}", search.values);
        assert!(search.values[1].abs() < 0.35 && (errors[1] - 2.0).abs() < 1e-9 && !search.matters(1));
    }

    #[test]
    fn jitter_neither_settles_a_value_nor_hides_a_faint_one() {
        // The first cost is a fiftieth of each time at its prior, and should be eight times that. The second does nothing.
        let residuals: Residuals = &|at, _| {
            let seed = Seed(at[0].to_bits() ^ at[1].to_bits().rotate_left(32));
            let jitter = |row: u64| seed.unit(row) - 0.5;
            Ok((0..200).map(|row| [0.4 * (libm::exp(at[0]) - 8.0) + 0.5 * jitter(row), 0.0]).collect())
        };
        let mut search = Search::new(vec![1.5; 2], vec![true; 2], 1.0);
        search.evaluate(residuals).unwrap();
        for _ in 0..4 {
            search.measure_slopes(residuals).unwrap();
            search.descend(residuals, 6).unwrap();
        }
        let errors = search.errors();
        assert!((libm::exp(search.values[0]) - 8.0).abs() < 0.5, "{:?}", search.values);
        assert!(errors[0] < 0.1 && errors[1] > 0.4, "{errors:?}");
    }
}
