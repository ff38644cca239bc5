//! The equilibrium equations `f(x, u) = 0`, and a Gauss–Newton solver that respects the input limits.

use trimtab_graph::{Compiled, jacobian};
use trimtab_linear::{Matrix, pseudo_inverse};

use crate::{Interval, Plant};

/// A rate counts as zero below this fraction of the magnitude of its terms.
const TOLERANCE: f64 = 1e-10;
const MAX_ITERATIONS: usize = 100;
const MAX_HALVINGS: i32 = 30;
/// The fraction by which an iteration must reduce the residual.
const MIN_DECREASE: f64 = 1e-5;
const UNBOUNDED: Interval = Interval { min: f64::NEG_INFINITY, max: f64::INFINITY };

/// The rates of the nominal plant, as a function of `z = [x, u]`.
///
/// An argument `free` lists the indices of the entries of `z` that may change.
#[derive(Clone)]
pub(super) struct TrimEquations {
    rates: Compiled,
    jacobian: Compiled,
    /// The typical magnitude of each entry of `z`. It weights the correction of redundant variables.
    pub(super) scales: Vec<f64>,
    bounds: Vec<Interval>,
}

/// The largest remaining rate of a solve that did not converge.
#[derive(Clone, Copy)]
pub(super) struct Residual {
    /// The index of the state with the largest `relative_rate`.
    pub(super) state: usize,
    pub(super) rate: f64,
    /// `|rate|`, divided by the magnitude of its terms.
    pub(super) relative_rate: f64,
}

impl TrimEquations {
    pub(super) fn new(plant: &Plant, state_scales: Vec<f64>) -> Self {
        let point = plant.create_symbolic_point();
        let z = [&point.x[..], &point.u].concat();
        let rates = plant.compute_rates(&plant.create_nominal_point(&point.x, &point.u, 0.0));
        let input_scales = plant.input_limits().into_iter().map(Interval::width).collect();
        Self {
            rates: Compiled::new(&z, &rates),
            jacobian: Compiled::new(&z, jacobian(&rates, &z).entries()),
            scales: [state_scales, input_scales].concat(),
            bounds: [vec![UNBOUNDED; point.x.len()], plant.input_limits()].concat(),
        }
    }

    /// A copy that ignores the input limits.
    pub(super) fn without_bounds(&self) -> Self {
        Self { bounds: vec![UNBOUNDED; self.bounds.len()], ..self.clone() }
    }

    pub(super) fn evaluate_rates(&self, z: &[f64]) -> Vec<f64> {
        self.rates.evaluate(z)
    }

    pub(super) fn evaluate_jacobian(&self, z: &[f64]) -> Matrix {
        let entries = self.jacobian.evaluate(z);
        Matrix::from_fn(entries.len() / z.len(), z.len(), |i, j| entries[i * z.len() + j])
    }

    /// The `free` columns of the dimensionless Jacobian, and the weight that normalised each row.
    fn scale_jacobian(&self, z: &[f64], free: &[usize]) -> (Matrix, Vec<f64>) {
        let jacobian = self.evaluate_jacobian(z);
        let scale_entry = |i: usize, j: usize| jacobian[(i, j)] * self.scales[j];
        let compute_weight = |i: usize| {
            let row = (0..z.len()).map(|j| scale_entry(i, j)).filter(|entry| entry.is_finite());
            let weight = row.fold(0.0, f64::hypot).recip();
            if weight.is_finite() { weight } else { 1.0 }
        };
        let weights: Vec<_> = (0..jacobian.nrows()).map(compute_weight).collect();
        let scaled =
            Matrix::from_fn(weights.len(), free.len(), |i, j| weights[i] * scale_entry(i, free[j]));
        (scaled, weights)
    }

    /// The projection on the tangent space of the equilibria at `z`, in scaled `free` variables.
    pub(super) fn compute_tangent_projection(&self, z: &[f64], free: &[usize]) -> Option<Matrix> {
        let jacobian = (!free.is_empty()).then(|| self.scale_jacobian(z, free).0)?;
        Some(Matrix::identity(free.len(), free.len()) - pseudo_inverse(&jacobian).ok()? * jacobian)
    }

    /// `z + step`, clamped to the bounds. `step` is in scaled `free` variables.
    pub(super) fn apply_step(&self, z: &[f64], free: &[usize], step: &Matrix) -> Vec<f64> {
        let mut next = z.to_vec();
        for (row, &j) in free.iter().enumerate() {
            let Interval { min, max } = self.bounds[j];
            next[j] = (z[j] + step[(row, 0)] * self.scales[j]).clamp(min, max);
        }
        next
    }

    /// An equilibrium near `z` that differs from it only in the `free` entries.
    pub(super) fn solve(&self, mut z: Vec<f64>, free: &[usize]) -> Result<Vec<f64>, Residual> {
        for _ in 0..MAX_ITERATIONS {
            let Some(next) = self.step_gauss_newton(&z, free.to_vec()) else { break };
            z = next;
        }
        let residual = self.compute_residual(&z);
        if residual.relative_rate <= TOLERANCE { Ok(z) } else { Err(residual) }
    }

    fn compute_residual(&self, z: &[f64]) -> Residual {
        let jacobian = self.evaluate_jacobian(z);
        let normalise_rate = |(state, rate): (usize, f64)| {
            let terms =
                (0..z.len()).map(|j| jacobian[(state, j)].abs() * (z[j].abs() + self.scales[j]));
            let magnitude: f64 = terms.filter(|term| term.is_finite()).sum();
            // `abs` also makes a NaN compare as the largest value.
            Residual { state, rate, relative_rate: (rate / magnitude.max(f64::MIN_POSITIVE)).abs() }
        };
        let residuals = self.evaluate_rates(z).into_iter().enumerate().map(normalise_rate);
        residuals
            .max_by(|a, b| a.relative_rate.total_cmp(&b.relative_rate))
            .expect("a plant has at least one state")
    }

    /// The next iterate: the minimum-norm Gauss–Newton step in the variables that no bound blocks, halved
    /// until the residual decreases. `None` if no step decreases it.
    fn step_gauss_newton(&self, z: &[f64], mut free: Vec<usize>) -> Option<Vec<f64>> {
        while !free.is_empty() {
            let (jacobian, weights) = self.scale_jacobian(z, &free);
            let compute_weighted_rates = |z: &[f64]| {
                let rates = self.evaluate_rates(z);
                Matrix::from_fn(rates.len(), 1, |i, _| weights[i] * rates[i])
            };
            let rates = Some(compute_weighted_rates(z)).filter(|rates| rates.norm_max() > 0.0)?;
            let step = -(pseudo_inverse(&jacobian).ok()? * &rates);
            let is_blocked = |(j, step): (&usize, &f64)| {
                let Interval { min, max } = self.bounds[*j];
                (z[*j] <= min && *step < 0.0) || (z[*j] >= max && *step > 0.0)
            };
            if let Some(blocked) = free.iter().zip(step.col(0).iter()).position(is_blocked) {
                free.remove(blocked);
                continue;
            }
            let target_norm = (1.0 - MIN_DECREASE) * rates.norm_l2();
            return (0..MAX_HALVINGS)
                .map(|halvings| self.apply_step(z, &free, &(&step * 0.5_f64.powi(halvings))))
                .find(|candidate| compute_weighted_rates(candidate).norm_l2() < target_norm);
        }
        None
    }
}
