//! How the residuals of a simulation move with one value, told apart from their jitter.
//!
//! With many processes on few cores, any change at all reorders their turns, and moves a run's time by chance. Taken for
//! slopes, such moves would make every value seem settled, and would hold the search where it is.

use crate::base::error::Result;

/// Changes of all costs together that are too small to matter.
const NUDGES: [f64; 4] = [-0.001, 0.001, -0.002, 0.002];
/// A move within so many standard deviations of the jitter is taken for chance.
const CHANCE: f64 = 2.0;

/// Gives each measurement's residuals at a point, in standard errors. With a mask, only the marked ones are needed.
pub type Residuals<'a> = &'a dyn Fn(&[f64], Option<&[bool]>) -> Result<Vec<[f64; 2]>>;

/// The residuals at one point of the search.
pub struct Origin<'a> {
    pub residuals: Residuals<'a>,
    pub values: &'a [f64],
    pub found: &'a [f64],
    /// Their means at points close by, and their standard deviations there.
    pub usual: Vec<f64>,
    pub jitter: Vec<f64>,
}

#[derive(Clone, Default)]
pub struct Response {
    /// For each residual, or none if the value has not been probed.
    pub slopes: Vec<f64>,
    /// The measurements that the value has moved, if only by chance. The others need not be simulated again.
    moves: Vec<bool>,
    /// The jitter was larger than all that the probe showed.
    pub is_drowned: bool,
}

impl Origin<'_> {
    /// `is_cost` marks the values that are nudged.
    pub fn measure_jitter(&mut self, is_cost: &[bool]) -> Result<()> {
        let mut samples = vec![self.found.to_vec()];
        for nudge in NUDGES {
            let nudged = self.values.iter().zip(is_cost).map(|(value, is_cost)| value + nudge * f64::from(*is_cost));
            samples.push((self.residuals)(&Vec::from_iter(nudged), None)?.into_flattened());
        }
        let of_row = |row: usize| {
            let mean = samples.iter().map(|sample| sample[row]).sum::<f64>() / samples.len() as f64;
            let squares: f64 = samples.iter().map(|sample| (sample[row] - mean).powi(2)).sum();
            (mean, (squares / NUDGES.len() as f64).sqrt())
        };
        (self.usual, self.jitter) = (0..self.found.len()).map(of_row).unzip();
        Ok(())
    }

    /// Moves the value `n` by `step`. `earlier` is what the last probe of it showed.
    pub fn probe(&self, n: usize, step: f64, earlier: &Response) -> Result<Response> {
        let rows = self.found.len();
        let mask = if earlier.slopes.is_empty() { vec![true; rows / 2] } else { earlier.moves.clone() };
        let mut moved = self.values.to_vec();
        moved[n] += step;
        let probed = (self.residuals)(&moved, Some(&mask))?.into_flattened();
        let has_moved = |row: usize| mask[row / 2] && probed[row] != self.found[row];
        // A cost of a few nanoseconds is too coarse for the probe, and keeps the slopes that it had.
        if !earlier.slopes.is_empty() && !(0..rows).any(has_moved) {
            return Ok(earlier.clone());
        }
        let change = |row: usize| match has_moved(row) {
            true => beyond_chance(probed[row] - self.usual[row], self.jitter[row]),
            false => 0.0,
        };
        let signal: f64 = (0..rows).map(|row| change(row).powi(2)).sum();
        let noise: f64 = (0..rows).filter(|row| has_moved(*row)).map(|row| self.jitter[row].powi(2)).sum();
        Ok(Response {
            slopes: (0..rows).map(|row| change(row) / libm::expm1(step)).collect(),
            moves: (0..rows / 2).map(|measurement| (0..2).any(|half| has_moved(2 * measurement + half))).collect(),
            is_drowned: noise > signal,
        })
    }
}

/// A change far beyond the jitter stays as it is, and one within it becomes zero.
fn beyond_chance(change: f64, jitter: f64) -> f64 {
    let chance = CHANCE * jitter;
    if change.abs() <= chance { 0.0 } else { change - chance * chance / change }
}
