//! Levenberg-Marquardt with a Gaussian prior, for residuals that come from a simulation and so are slightly rough.

use crate::base::error::Result;

/// The step of the finite differences. It must be larger than the noise in the residuals.
const PROBE: f64 = 0.08;
const MAX_STEP: f64 = 1.0;
const MAX_DAMPING: f64 = 16.0;
/// The search ends after this many iterations in a row that gain next to nothing.
const PATIENCE: usize = 2;

/// Gives each measurement's residuals at a point, in standard errors. With a mask, only the marked ones are needed.
pub type Residuals<'a> = &'a dyn Fn(&[f64], Option<&[bool]>) -> Result<Vec<[f64; 2]>>;

pub struct Solution {
    pub values: Vec<f64>,
    /// Each value's standard error, with all other values free to move.
    pub errors: Vec<f64>,
    /// Does any residual depend on the value?
    pub matters: Vec<bool>,
    pub cost: f64,
}

/// The mean of the prior is zero.
pub fn solve(start: Vec<f64>, prior_width: f64, iterations: usize, residuals: Residuals) -> Result<Solution> {
    // The square of this is the pseudo-Huber loss, which limits the pull of an outlier.
    let soften = |residual: &f64| residual.signum() * (2.0 * ((1.0 + residual * residual).sqrt() - 1.0)).sqrt();
    let evaluate = |at: &[f64], mask| Ok(residuals(at, mask)?.iter().flatten().map(soften).collect::<Vec<f64>>());
    let (count, precision) = (start.len(), 1.0 / (prior_width * prior_width));
    let cost = |at: &[f64], found: &[f64]| dot(found, found) + precision * dot(at, at);
    let (mut found, mut at) = (evaluate(&start, None)?, start);
    let (mut damping, mut columns) = (1.0, vec![Vec::new(); count]);
    let mut stalls = 0;
    for iteration in 0..iterations {
        for (n, column) in columns.iter_mut().enumerate() {
            // To save simulations, skip the measurements that this value did not affect last time. Every few iterations
            // all are tried again.
            let mask: Vec<bool> = match iteration % 4 {
                0 => vec![true; found.len() / 2],
                _ => column.chunks(2).map(|slopes: &[f64]| slopes != [0.0; 2]).collect(),
            };
            let mut moved = at.clone();
            // Forward and backward differences alternate, so that noise does not bias the gradient.
            let probe = if iteration % 2 == 0 { PROBE } else { -PROBE };
            moved[n] += probe;
            let probed = residuals(&moved, Some(&mask))?;
            let slope =
                |(row, new): (usize, &f64)| if mask[row / 2] { (soften(new) - found[row]) / probe } else { 0.0 };
            *column = probed.iter().flatten().enumerate().map(slope).collect();
        }
        let before = cost(&at, &found);
        let gradient: Vec<f64> = (0..count).map(|n| dot(&columns[n], &found) + at[n] * precision).collect();
        for _ in 0..6 {
            let step = solve_normal_equations(&columns, precision + damping, gradient.clone());
            let next: Vec<f64> = at.iter().zip(step).map(|(at, step)| at - step.clamp(-MAX_STEP, MAX_STEP)).collect();
            let next_found = evaluate(&next, None)?;
            if cost(&next, &next_found) < before {
                at = next;
                found = next_found;
                damping /= 4.0;
                break;
            }
            damping = 4.0 * damping + 1.0;
        }
        // One poor iteration may come from the roughness alone.
        stalls = if cost(&at, &found) > 0.997 * before { stalls + 1 } else { 0 };
        if stalls == PATIENCE {
            break;
        }
        damping = f64::min(damping, MAX_DAMPING);
    }
    let unit = |n: usize| (0..count).map(|other| f64::from(other == n)).collect();
    Ok(Solution {
        errors: (0..count).map(|n| solve_normal_equations(&columns, precision, unit(n))[n].sqrt()).collect(),
        matters: columns.iter().map(|column| dot(column, column).sqrt() > 0.02).collect(),
        cost: cost(&at, &found),
        values: at,
    })
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Solves (JᵀJ + ridge I) x = right by Gauss-Jordan. The matrix is positive definite, so it needs no pivoting.
fn solve_normal_equations(columns: &[Vec<f64>], ridge: f64, right: Vec<f64>) -> Vec<f64> {
    let row = |(n, column): (usize, &Vec<f64>)| {
        let products =
            columns.iter().enumerate().map(|(m, other)| dot(column, other) + if m == n { ridge } else { 0.0 });
        products.chain([right[n]]).collect()
    };
    let mut rows: Vec<Vec<f64>> = columns.iter().enumerate().map(row).collect();
    for n in 0..rows.len() {
        let pivot: Vec<f64> = rows[n].iter().map(|value| value / rows[n][n]).collect();
        for row in &mut rows {
            let factor = row[n];
            row.iter_mut().zip(&pivot).for_each(|(value, pivot)| *value -= factor * pivot);
        }
        rows[n] = pivot;
    }
    rows.iter().map(|row| row[columns.len()]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_normal_equations_are_solved() {
        // JᵀJ + I is [[3, 1], [1, 2]].
        let found = solve_normal_equations(&[vec![1.0, 1.0], vec![0.0, 1.0]], 1.0, vec![9.0, 8.0]);
        assert!((found[0] - 2.0).abs() < 1e-12 && (found[1] - 3.0).abs() < 1e-12, "{found:?}");
    }
}
