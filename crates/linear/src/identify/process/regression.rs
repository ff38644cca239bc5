//! The linear parameters of one output's model, and the score of the result.
//!
//! For given poles and lags, the numerators, the offset, the drift and the initial states enter the
//! simulation linearly.

use std::ops::Range;

use faer::{Col, ColRef};
use trimtab_support::Monitor;

use super::basis::OrthonormalBasis;
use super::channel::{Channel, InputLevels};
use super::structure::{Fit, Structure};
use crate::Matrix;
use crate::identify::algebra::{dot, solve_normal_equations};
use crate::identify::criterion::{compute_criterion, compute_extrapolation};
use crate::identify::record::{count_longest_rows, count_rows};
use crate::identify::{InitialState, Record};

/// A linear drift counts as this many parameters, since over one step it resembles a slow pole.
const DRIFT_PARAMETER_COUNT: f64 = 3.0;
/// The approximate range of a ramp with unit deviation. Such a drift explains a whole output, as an integrator does.
const RAMP_RANGE: f64 = 3.0;
/// The factor on the parameter count under feedback, where parameters can also fit the noise model's error.
const FEEDBACK_PARAMETER_FACTOR: f64 = 3.0;
/// Added to the diagonal of normal equations, so that a zero column leaves them positive definite.
pub(super) const MIN_RIDGE: f64 = 1e-200;

/// The data for the model of one output.
#[derive(Clone, Copy)]
pub(super) struct Regression<'a> {
    pub(super) records: &'a [Record],
    /// The index of the output.
    pub(super) output: usize,
    pub(super) initial_state: InitialState,
    /// Whether the log can distinguish an initial state from the response to its inputs.
    pub(super) allows_free_initial_state: bool,
    pub(super) has_feedback: bool,
    /// The lower bound of every channel's lag.
    pub(super) min_lag: f64,
    /// The upper bound of every channel's lag.
    pub(super) max_lag: f64,
    pub(super) monitor: &'a dyn Monitor,
}

/// The drift's basis function at `time` in [0, 1]: `time` for degree 1, and otherwise a Legendre
/// polynomial, whose mean is zero.
fn evaluate_drift_basis(degree: usize, time: f64) -> f64 {
    let x = 2.0 * time - 1.0;
    let advance = |[previous, current]: [f64; 2], k: f64| {
        [current, ((2.0 * k + 1.0) * x * current - k * previous) / (k + 1.0)]
    };
    if degree == 1 { time } else { (1..degree).map(|k| k as f64).fold([1.0, x], advance)[1] }
}

/// The last of `columns`, minus the others times `coefficients`.
pub(super) fn compute_residual(columns: &Matrix, coefficients: &[f64]) -> Col<f64> {
    let count = coefficients.len();
    columns.col(count) - columns.subcols(0, count) * ColRef::from_slice(coefficients)
}

impl Regression<'_> {
    pub(super) fn row_count(&self) -> usize {
        count_rows(self.records)
    }

    /// The number of rows of the longest record.
    pub(super) fn duration(&self) -> f64 {
        count_longest_rows(self.records) as f64
    }

    /// Each record, with the range of its rows in the concatenation of all records.
    pub(super) fn iter_records(&self) -> impl Iterator<Item = (&Record, Range<usize>)> {
        self.records.iter().scan(0, |end, record| {
            *end += record.row_count();
            Some((record, *end - record.row_count()..*end))
        })
    }

    /// The value of `input` before the first row of `record`.
    pub(super) fn get_prior_input(&self, record: &Record, input: usize) -> f64 {
        if self.initial_state == InitialState::Rest { 0.0 } else { record.u[(0, input)] }
    }

    /// Calls `visit(k, rows, values)` with each record's part of each regressor `k` of `channel`.
    pub(super) fn visit_channel_regressors(
        &self,
        input: usize,
        channel: &Channel,
        mut visit: impl FnMut(usize, Range<usize>, &[f64]),
    ) {
        let reference = self.get_prior_input(&self.records[0], input);
        for (record, rows) in self.iter_records() {
            let levels = InputLevels { prior: self.get_prior_input(record, input), reference };
            let u = record.u.col_as_slice(input);
            channel.visit_regressors(u, levels, channel.term_count, &mut |k, values| {
                visit(k, rows.clone(), values)
            });
        }
    }

    /// The regressors of `structure`, followed by the output.
    pub(super) fn build_columns(&self, structure: &Structure) -> Matrix {
        let offset_column = structure.locate_offset_column();
        let drift_column = offset_column + usize::from(structure.has_offset);
        let output_column = drift_column + structure.drift_degree;
        let mut columns = Matrix::zeros(self.row_count(), output_column + 1);
        for (input, channel) in structure.channels.iter().enumerate() {
            let first_column = structure.locate_channel_column(input);
            self.visit_channel_regressors(input, channel, |k, rows, values| {
                columns.col_as_slice_mut(first_column + k)[rows].copy_from_slice(values)
            });
        }
        if structure.has_offset {
            columns.col_as_slice_mut(offset_column).fill(1.0);
        }
        let duration = self.duration();
        for (record, rows) in self.iter_records() {
            for degree in 1..=structure.drift_degree {
                let values = &mut columns.col_as_slice_mut(drift_column + degree - 1)[rows.clone()];
                for (t, value) in values.iter_mut().enumerate() {
                    *value = evaluate_drift_basis(degree, t as f64 / duration);
                }
            }
            columns.col_as_slice_mut(output_column)[rows]
                .copy_from_slice(record.y.col_as_slice(self.output));
        }
        columns
    }

    /// Whitens each of `columns`, and projects out the responses to a free initial state.
    pub(super) fn project_columns(&self, structure: &Structure, columns: &mut Matrix) {
        let mut basis = OrthonormalBasis::default();
        let mut basis_rows = 0;
        for (_, rows) in self.iter_records() {
            let first_row = (rows.start + structure.get_skipped_rows()).min(rows.end);
            if structure.free_initial_state.is_some() && basis_rows != rows.end - first_row {
                basis_rows = rows.end - first_row;
                basis = structure.build_free_response_basis(basis_rows);
            }
            for j in 0..columns.ncols() {
                columns.col_as_slice_mut(j)[rows.start..first_row].fill(0.0);
                let values = &mut columns.col_as_slice_mut(j)[first_row..rows.end];
                structure.whiten(values);
                basis.project_out(values);
            }
        }
    }

    /// Returns the fit of the linear parameters, and the projected regressors and output.
    pub(super) fn solve_with_columns(&self, structure: Structure) -> (Fit, Matrix) {
        let mut columns = self.build_columns(&structure);
        let count = columns.ncols() - 1;
        let squared_norms: Vec<_> =
            (0..count).map(|j| dot(columns.col_as_slice(j), columns.col_as_slice(j))).collect();
        self.project_columns(&structure, &mut columns);
        let gram = columns.transpose() * &columns;
        let coefficients = solve_normal_equations(&gram, &|j| 1e-13 * squared_norms[j] + MIN_RIDGE)
            .unwrap_or(vec![0.0; count]);
        let residual = compute_residual(&columns, &coefficients);
        let squared_error = residual.squared_norm_l2();
        (Fit { structure, coefficients, residual, squared_error }, columns)
    }

    /// Fits the linear parameters of `structure`.
    pub(super) fn solve(&self, structure: Structure) -> Fit {
        self.solve_with_columns(structure).0
    }

    /// For each record, the unwhitened simulation errors of the rows that are not skipped.
    pub(super) fn compute_errors(&self, fit: &Fit) -> Vec<Vec<f64>> {
        let compute = |(_, rows): (_, Range<usize>)| {
            let residual = fit.residual.get(rows);
            let mut errors: Vec<_> =
                residual.iter().skip(fit.structure.get_skipped_rows()).copied().collect();
            if let Some(noise) = fit.structure.noise {
                noise.invert().whiten(&mut errors);
            }
            errors
        };
        self.iter_records().map(compute).collect()
    }

    /// Keeps the dynamics of `fit`, but unwhitens its residual and moves the mean into the offset.
    pub(super) fn remove_noise_model(&self, mut fit: Fit) -> Fit {
        if fit.structure.noise.is_none() {
            return fit;
        }
        let errors = self.compute_errors(&fit).concat();
        let mut mean = 0.0;
        if fit.structure.has_offset {
            mean = errors.iter().sum::<f64>() / errors.len() as f64;
            fit.coefficients[fit.structure.locate_offset_column()] += mean;
        }
        fit.residual = Col::from_iter(errors.iter().map(|error| error - mean));
        fit.squared_error = fit.residual.squared_norm_l2();
        fit.structure.noise = None;
        fit
    }

    /// The information criterion by which structures are compared; lower is better.
    pub(super) fn compute_score(&self, fit: &Fit) -> f64 {
        let errors = self.compute_errors(fit);
        let errors: Vec<_> = errors.iter().map(Vec::as_slice).collect();
        compute_criterion(
            &errors,
            self.row_count(),
            self.count_parameters(fit),
            self.measure_extrapolation(fit),
        )
    }

    /// The effective number of parameters of `fit`.
    fn count_parameters(&self, fit: &Fit) -> f64 {
        let structure = &fit.structure;
        let has_free_initial_state = structure.free_initial_state.is_some();
        let mut count = (fit.coefficients.len() + usize::from(has_free_initial_state)) as f64;
        for channel in structure.channels.iter().filter(|channel| channel.is_connected()) {
            count += channel.parameters.len() as f64 + f64::from(channel.lag != 1.0);
            if has_free_initial_state {
                count += (channel.order() * self.records.len()) as f64;
            }
        }
        // This discount prefers an integrator to a pole that the log cannot distinguish from 1.
        if structure.is_integrating() {
            count -= 1.0;
        }
        if structure.drift_degree > 0 {
            count += DRIFT_PARAMETER_COUNT - 1.0;
        }
        if self.has_feedback { count * FEEDBACK_PARAMETER_FACTOR } else { count }
    }

    /// The fraction of the steady gain that the log does not show, plus the relative size of the drift.
    fn measure_extrapolation(&self, fit: &Fit) -> f64 {
        let drift_fraction = fit.get_drift().abs() / RAMP_RANGE;
        // Even an integrator that a zero nearly cancels leaves no steady gain.
        if fit.structure.is_integrating() {
            return 1.0 + drift_fraction;
        }
        let mut remainder = 0.0;
        let mut squared_peak = 0.0;
        for (input, channel) in fit.structure.channels.iter().enumerate() {
            if channel.is_connected() {
                let (system, _) = channel.realise(fit.get_numerator(input));
                let response = compute_extrapolation(&system, count_longest_rows(self.records));
                remainder += response.remainder;
                squared_peak += response.peak * response.peak;
            }
        }
        remainder / (squared_peak.sqrt() + 1e-300) + drift_fraction
    }
}
