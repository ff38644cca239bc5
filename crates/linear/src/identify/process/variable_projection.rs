//! Minimises one output's simulation error over the poles and the lags, by variable projection: the
//! linear parameters are eliminated at every Levenberg–Marquardt step.

use std::ops::Range;

use super::regression::{MIN_RIDGE, Regression, compute_residual};
use super::structure::{Fit, Structure};
use crate::identify::algebra::{add_scaled, compute_schur_complement, solve_normal_equations};
use crate::least_squares::{self, DampingSchedule, LeastSquaresSettings, Problem, StoppingRule};
use crate::{Matrix, hstack};

const MAX_ITERATIONS: usize = 40;
/// The iteration stops when the criterion, `rows·ln(squared error)`, falls by less than this.
const MIN_CRITERION_DECREASE: f64 = 0.1;
/// The step of the finite differences.
const DIFFERENCE_STEP: f64 = 1e-6;
/// The largest change of a pole parameter in one step.
const MAX_PARAMETER_STEP: f64 = 3.0;
const DAMPING: DampingSchedule = DampingSchedule {
    initial: 1e-4,
    decrease: 10.0,
    min_after_acceptance: 1e-12,
    increase: 10.0,
    min_after_rejection: 1e-5,
    max: 1e3,
};

/// Whether a minimisation may change the channels' lags.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lags {
    Free,
    Fixed,
}

/// A nonlinear parameter of the channel of `input`.
struct Variable {
    input: usize,
    /// The index into the channel's pole parameters, or `None` for its lag.
    parameter: Option<usize>,
}

impl Variable {
    fn get_mut<'a>(&self, structure: &'a mut Structure) -> &'a mut f64 {
        let channel = &mut structure.channels[self.input];
        match self.parameter {
            Some(index) => &mut channel.parameters[index],
            None => &mut channel.lag,
        }
    }
}

fn list_variables(structure: &Structure, inputs: Range<usize>, lags: Lags) -> Vec<Variable> {
    let mut variables = Vec::new();
    for input in inputs {
        let channel = &structure.channels[input];
        variables
            .extend((0..channel.parameters.len()).map(|k| Variable { input, parameter: Some(k) }));
        // A full numerator already represents a fractional lag.
        if lags == Lags::Free && (1..=channel.order()).contains(&channel.term_count) {
            variables.push(Variable { input, parameter: None });
        }
    }
    variables
}

impl Regression<'_> {
    /// Moves the poles and `lags` of the channels of `inputs` to a local minimum of the squared error.
    pub(super) fn minimise(&self, structure: Structure, inputs: Range<usize>, lags: Lags) -> Fit {
        let variables = list_variables(&structure, inputs, lags);
        let (fit, columns) = self.solve_with_columns(structure);
        if variables.is_empty() {
            return fit;
        }
        let tolerance = -(-MIN_CRITERION_DECREASE / self.row_count().min(1000) as f64).exp_m1();
        let settings = LeastSquaresSettings {
            max_iterations: MAX_ITERATIONS,
            damping: DAMPING,
            stopping_rule: StoppingRule::SmallDecrease(tolerance),
        };
        let cost = fit.squared_error;
        let mut problem = VariableProjection {
            regression: self,
            variables,
            fit,
            columns,
            gram: Matrix::new(),
            trial: None,
        };
        least_squares::minimise(&mut problem, cost, &settings);
        problem.fit
    }
}

/// The state of one call of [`Regression::minimise`].
struct VariableProjection<'a> {
    regression: &'a Regression<'a>,
    variables: Vec<Variable>,
    fit: Fit,
    /// The projected regressors and output of `fit`.
    columns: Matrix,
    /// `[J e]ᵀ[J e]` at `fit`, with the linear parameters eliminated.
    gram: Matrix,
    /// The trial point's `fit` and `columns`.
    trial: Option<(Fit, Matrix)>,
}

impl VariableProjection<'_> {
    /// `[J e]`: the Jacobian of the simulated output at fixed linear parameters, and the residual.
    fn build_jacobian(&self) -> Matrix {
        let Self { regression, fit, .. } = self;
        let structure = &fit.structure;
        let is_projected = structure.free_initial_state.is_some() || structure.noise.is_some();
        let rebuilt = is_projected.then(|| regression.build_columns(structure));
        let raw_columns = rebuilt.as_ref().unwrap_or(&self.columns);
        let raw_error = compute_residual(raw_columns, &fit.coefficients);
        let mut jacobian = Matrix::zeros(raw_columns.nrows(), self.variables.len() + 1);
        for (index, variable) in self.variables.iter().enumerate() {
            let mut perturbed = structure.clone();
            *variable.get_mut(&mut perturbed) += DIFFERENCE_STEP;
            // Only one channel changes: add its old response back, and subtract the new one.
            let input = variable.input;
            let beta = fit.get_numerator(input);
            let mut error = raw_error.as_mat().to_owned();
            let values = error.col_as_slice_mut(0);
            for (column, beta) in (structure.locate_channel_column(input)..).zip(beta) {
                add_scaled(values, *beta, raw_columns.col_as_slice(column));
            }
            regression.visit_channel_regressors(
                input,
                &perturbed.channels[input],
                |k, rows, regressor| add_scaled(&mut values[rows], -beta[k], regressor),
            );
            regression.project_columns(&perturbed, &mut error);
            jacobian.col_mut(index).copy_from((&fit.residual - error.col(0)) / DIFFERENCE_STEP);
        }
        jacobian.col_mut(self.variables.len()).copy_from(&fit.residual);
        jacobian
    }

    fn apply_step(&self, step: &[f64]) -> Structure {
        let mut structure = self.fit.structure.clone();
        for (variable, change) in self.variables.iter().zip(step) {
            let value = variable.get_mut(&mut structure);
            *value = match variable.parameter {
                Some(_) => *value + change.clamp(-MAX_PARAMETER_STEP, MAX_PARAMETER_STEP),
                None => (*value + change).clamp(self.regression.min_lag, self.regression.max_lag),
            };
        }
        structure
    }
}

impl Problem for VariableProjection<'_> {
    /// Uses Kaufman's approximation of the Jacobian: that at fixed linear parameters, projected.
    fn linearise(&mut self) -> bool {
        let linear_count = self.fit.coefficients.len();
        let columns =
            hstack(&[self.columns.subcols(0, linear_count).to_owned(), self.build_jacobian()]);
        let gram = columns.transpose() * &columns;
        let reduced =
            compute_schur_complement(&gram, linear_count, &|j| 1e-13 * gram[(j, j)] + 1e-18);
        reduced.map(|reduced| self.gram = reduced).is_some()
    }

    fn try_step(&mut self, damping: f64) -> f64 {
        // The floor keeps a parameter without effect from taking a large step.
        let floor = 1e-4 * self.fit.squared_error;
        let ridge = |i: usize| damping * (self.gram[(i, i)].abs() + floor) + MIN_RIDGE;
        let step = solve_normal_equations(&self.gram, &ridge);
        self.trial = step.map(|step| self.regression.solve_with_columns(self.apply_step(&step)));
        self.trial.as_ref().map_or(f64::INFINITY, |(fit, _)| fit.squared_error)
    }

    fn accept_step(&mut self) {
        (self.fit, self.columns) = self.trial.take().expect("an accepted step has a trial point");
    }

    fn is_interrupted(&self) -> bool {
        self.regression.monitor.interrupted()
    }
}
