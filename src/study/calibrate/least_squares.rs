//! Levenberg-Marquardt with a Gaussian prior, for residuals that come from a simulation and so are slightly rough.

use nalgebra::{DMatrix, DVector};

use crate::base::error::Result;

/// Wide enough to step over the roughness.
const PROBE: f64 = 0.06;
const MAX_STEP: f64 = 1.0;
const MAX_ITERATIONS: usize = 30;

pub struct Solution {
    pub values: Vec<f64>,
    /// The standard error of each value, given all the others' freedom.
    pub errors: Vec<f64>,
    /// Does any residual depend on the value?
    pub matters: Vec<bool>,
}

/// Starts at zero, which is also the mean of the prior. Residuals are in standard errors.
pub fn solve(count: usize, prior_width: f64, residuals: &dyn Fn(&[f64]) -> Result<Vec<f64>>) -> Result<Solution> {
    // Squared, this is the pseudo-Huber loss: one wild measurement pulls no harder than a fairly bad one.
    let soften = |residual: f64| residual.signum() * (2.0 * ((1.0 + residual * residual).sqrt() - 1.0)).sqrt();
    let evaluate = |at: &DVector<f64>| Ok(DVector::from_vec(residuals(at.as_slice())?).map(soften));
    let precision = 1.0 / (prior_width * prior_width);
    let cost = |at: &DVector<f64>, found: &DVector<f64>| found.norm_squared() + precision * at.norm_squared();
    let identity = DMatrix::<f64>::identity(count, count);
    let mut at = DVector::zeros(count);
    let mut found: DVector<f64> = evaluate(&at)?;
    let (mut damping, mut jacobian) = (1.0, DMatrix::zeros(found.len(), count));
    for _ in 0..MAX_ITERATIONS {
        for column in 0..count {
            jacobian.set_column(column, &((evaluate(&(&at + identity.column(column) * PROBE))? - &found) / PROBE));
        }
        let (before, gradient) = (cost(&at, &found), jacobian.tr_mul(&found) + &at * precision);
        for _ in 0..10 {
            let Some(system) = (jacobian.tr_mul(&jacobian) + &identity * (precision + damping)).cholesky() else {
                break;
            };
            let next = &at - system.solve(&gradient).map(|step| step.clamp(-MAX_STEP, MAX_STEP));
            let next_found = evaluate(&next)?;
            if cost(&next, &next_found) < before {
                (at, found, damping) = (next, next_found, damping / 4.0);
                break;
            }
            damping = 4.0 * damping + 0.1;
        }
        if cost(&at, &found) > 0.999 * before {
            break;
        }
    }
    let covariance = (jacobian.tr_mul(&jacobian) + identity * precision).try_inverse();
    Ok(Solution {
        values: at.as_slice().to_vec(),
        errors: (0..count)
            .map(|n| covariance.as_ref().map_or(prior_width, |covariance| covariance[(n, n)].sqrt()))
            .collect(),
        matters: jacobian.column_iter().map(|column| column.norm() > 0.02).collect(),
    })
}
