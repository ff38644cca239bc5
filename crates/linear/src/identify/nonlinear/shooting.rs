//! The weighted least-squares problem of multiple shooting: residuals, cost and Jacobians.

use rayon::prelude::*;

use super::normal_equations::compute_gram;
use super::simulation::{Simulator, Window};
use super::{Span, Unknown};
use crate::Matrix;

/// The finite-difference step, as a fraction of a variable's scale.
pub(super) const DIFFERENCE_STEP: f64 = 1e-6;
/// A scaled difference quotient above this may straddle a discontinuity.
const MAX_SMOOTH_DERIVATIVE: f64 = 100.0;

/// The value of all variables: the windows with their local variables, and the unknowns.
#[derive(Clone)]
pub(super) struct Solution {
    pub(super) windows: Vec<Window>,
    pub(super) unknowns: Vec<f64>,
}

impl Solution {
    pub(super) fn count_rows(&self) -> usize {
        self.windows.iter().map(|window| window.span.rows.len()).sum()
    }
}

/// The arguments of one window's simulation.
#[derive(Clone, Copy)]
pub(super) struct WindowPoint<'a> {
    pub(super) span: &'a Span,
    pub(super) locals: &'a [f64],
    pub(super) unknowns: &'a [f64],
    /// The actuator positions at the first row.
    pub(super) positions: &'a [f64],
}

/// A simulator, and the weights of its output errors.
pub(super) struct Shooting<'a> {
    pub(super) simulator: Simulator<'a>,
    /// The reciprocal standard deviation of each output's error.
    pub(super) weights: Vec<f64>,
}

/// The sum of squares, or infinity if a value is NaN.
pub(super) fn sum_squares(values: &[f64]) -> f64 {
    let sum: f64 = values.iter().map(|value| value * value).sum();
    if sum.is_nan() { f64::INFINITY } else { sum }
}

/// `(residuals − perturbed)/step`.
fn compute_quotients(residuals: &[f64], perturbed: &[f64], step: f64) -> Vec<f64> {
    residuals
        .iter()
        .zip(perturbed)
        .map(|(residual, perturbed)| (residual - perturbed) / step)
        .collect()
}

/// `values`, with `change` added at `index`.
fn perturb(values: &[f64], index: usize, change: f64) -> Vec<f64> {
    let mut perturbed = values.to_vec();
    perturbed[index] += change;
    perturbed
}

impl Shooting<'_> {
    /// The scale of each possible local variable.
    pub(super) fn iter_local_scales(&self) -> impl Iterator<Item = &f64> {
        self.simulator.model.state_scales.iter().chain(&self.simulator.model.input_scales)
    }

    /// The number of measured values, minus the numbers of unknowns and of fitted initial states.
    pub(super) fn count_degrees_of_freedom(&self, solution: &Solution) -> f64 {
        let state_count = solution.windows.len() * self.simulator.model.state_scales.len();
        (solution.count_rows() * self.weights.len()) as f64
            - (state_count + solution.unknowns.len()) as f64
    }

    /// Calls `compute(window_index, point)` for each window in parallel. The results are in window
    /// order, so their sum does not depend on the thread count.
    pub(super) fn map_windows<T: Send>(
        &self,
        Solution { windows, unknowns }: &Solution,
        compute: &(dyn Fn(usize, WindowPoint) -> T + Sync),
    ) -> Vec<T> {
        let positions = self.simulator.compute_positions(windows, unknowns);
        let compute_window = |index: usize| {
            let Window { span, locals } = &windows[index];
            compute(index, WindowPoint { span, locals, unknowns, positions: &positions[index] })
        };
        (0..windows.len()).into_par_iter().map(compute_window).collect()
    }

    fn simulate_window(&self, point: WindowPoint) -> Vec<f64> {
        self.simulator.compute_errors(point.span, point.locals, point.unknowns, point.positions)
    }

    /// The weighted output errors, followed by a weak prior on the input before the segment, which
    /// the outputs may barely determine.
    pub(super) fn compute_residuals(&self, point: WindowPoint) -> Vec<f64> {
        let model = self.simulator.model;
        let mut residuals = self.simulate_window(point);
        residuals
            .iter_mut()
            .zip(self.weights.iter().cycle())
            .for_each(|(error, weight)| *error *= weight);
        // Until the weights match the noise, a unit residual is a large error, so the prior is scaled down.
        let relative_errors =
            self.weights.iter().zip(&model.output_scales).map(|(w, scale)| 30.0 / (w * scale));
        let prior_weight = 1.0 / relative_errors.fold(1.0, f64::max);
        let prior_inputs = point.locals[model.state_scales.len()..].iter().zip(&model.trim_inputs);
        residuals.extend(
            prior_inputs
                .zip(&model.input_scales)
                .map(|((u, trim), scale)| prior_weight * (u - trim) / scale),
        );
        residuals
    }

    /// The unweighted output errors of all windows, in row-major order.
    pub(super) fn compute_errors(&self, solution: &Solution) -> Vec<f64> {
        self.map_windows(solution, &|_, point| self.simulate_window(point)).concat()
    }

    /// The sum of the squared residuals. It is infinite if a simulation is not finite.
    pub(super) fn compute_cost(&self, solution: &Solution) -> f64 {
        self.map_windows(solution, &|_, point| sum_squares(&self.compute_residuals(point)))
            .iter()
            .sum()
    }

    /// `−∂residuals/∂variable`. `evaluate(step)` gives the residuals after the variable has changed
    /// by `step` times its scale.
    fn differentiate(
        &self,
        residuals: &[f64],
        step: f64,
        evaluate: &dyn Fn(f64) -> Vec<f64>,
    ) -> Vec<f64> {
        let forward = compute_quotients(residuals, &evaluate(step), step);
        let scales = self.weights.iter().zip(&self.simulator.model.output_scales);
        let limits = scales.map(|(weight, scale)| MAX_SMOOTH_DERIVATIVE * weight * scale);
        if forward.iter().zip(limits.cycle()).all(|(quotient, limit)| quotient.abs() <= limit) {
            return forward;
        }
        // A discontinuity lies on one side only.
        let backward = compute_quotients(residuals, &evaluate(-step), -step);
        if sum_squares(&backward) < 0.25 * sum_squares(&forward) { backward } else { forward }
    }

    /// The Jacobian's column for each local variable, by finite differences of the scaled `step`.
    pub(super) fn differentiate_locals(
        &self,
        point: WindowPoint,
        residuals: &[f64],
        step: f64,
    ) -> Vec<Vec<f64>> {
        let differentiate = |(index, scale): (usize, &f64)| {
            self.differentiate(residuals, step, &|step| {
                self.compute_residuals(WindowPoint {
                    locals: &perturb(point.locals, index, step * scale),
                    ..point
                })
            })
        };
        self.iter_local_scales().take(point.locals.len()).enumerate().map(differentiate).collect()
    }

    /// `[J e]ᵀ[J e]` for each window, over its local variables and then the unknowns. The matrices
    /// are empty after an interruption.
    pub(super) fn linearise(&self, solution: &Solution) -> Vec<Matrix> {
        let model = self.simulator.model;
        let perturb_unknown = |index: usize, step: f64| {
            perturb(&solution.unknowns, index, step * model.unknowns[index].scale)
        };
        // An actuator's unknown also changes the positions. It is smooth, and is perturbed towards
        // the middle of its bounds.
        let perturb_actuator = |index: usize| {
            let Unknown { min, max, .. } = model.unknowns[index];
            let step = DIFFERENCE_STEP.copysign(min + 0.5 * (max - min) - solution.unknowns[index]);
            let unknowns = perturb_unknown(index, step);
            (step, self.simulator.compute_positions(&solution.windows, &unknowns), unknowns)
        };
        let actuator_perturbations: Vec<_> =
            (model.plant_parameter_count..model.unknowns.len()).map(perturb_actuator).collect();
        self.map_windows(solution, &|window_index, point| {
            if self.simulator.monitor.interrupted() {
                return Matrix::new();
            }
            let residuals = self.compute_residuals(point);
            let mut columns = self.differentiate_locals(point, &residuals, DIFFERENCE_STEP);
            for index in 0..model.plant_parameter_count {
                columns.push(self.differentiate(&residuals, DIFFERENCE_STEP, &|step| {
                    self.compute_residuals(WindowPoint {
                        unknowns: &perturb_unknown(index, step),
                        ..point
                    })
                }));
            }
            for (step, positions, unknowns) in &actuator_perturbations {
                let perturbed =
                    WindowPoint { unknowns, positions: &positions[window_index], ..point };
                columns.push(compute_quotients(
                    &residuals,
                    &self.compute_residuals(perturbed),
                    *step,
                ));
            }
            columns.push(residuals);
            compute_gram(&columns)
        })
    }

    /// The largest, over the windows, mean squared derivative of the residuals with respect to the local variables.
    pub(super) fn compute_sensitivity(&self, solution: &Solution) -> f64 {
        let sensitivities = self.map_windows(solution, &|_, point| {
            let columns =
                self.differentiate_locals(point, &self.compute_residuals(point), DIFFERENCE_STEP);
            sum_squares(&columns.concat()) / point.span.rows.len() as f64
        });
        sensitivities.into_iter().fold(0.0, f64::max)
    }

    /// The diagonal entry of the normal equations that rounding errors give to an unknown without effect.
    pub(super) fn estimate_noise_floor(&self) -> f64 {
        let Simulator { model, segments, .. } = self.simulator;
        let estimate = |(index, (weight, scale)): (usize, (&f64, &f64))| {
            let outputs = segments.iter().flat_map(|segment| segment.outputs.col_as_slice(index));
            outputs
                .map(|y| {
                    (10.0 * f64::EPSILON * (y.abs() + scale) * weight / DIFFERENCE_STEP).powi(2)
                })
                .sum::<f64>()
        };
        self.weights.iter().zip(&model.output_scales).enumerate().map(estimate).sum()
    }
}
