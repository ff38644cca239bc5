//! Detects inputs that a controller computed from the outputs.
//!
//! If a linear control law gives an input exactly, every combination of the plant and that law's
//! inverse fits the log equally well, so the plant is not identifiable.

use trimtab_support::Monitor;

use super::Record;
use super::arx::{Arx, Regressor, Signal};
use super::record::count_rows;

/// The numbers of input and output lags in a fitted controller. They cover a filtered PID with a few
/// periods of delay.
const INPUT_LAGS: usize = 2;
const OUTPUT_LAGS: usize = 6;
/// The maximum order of the autoregressive model of an input.
const MAX_AUTOREGRESSIVE_LAGS: usize = 20;
/// Past outputs predict the input if they lower Schwarz's criterion by these amounts, in total and per row.
const MIN_EVIDENCE: f64 = 30.0;
const MIN_EVIDENCE_PER_ROW: f64 = 0.03;
/// A controller without excitation leaves at most this fraction of the autoregressive residual variance.
const MAX_UNEXPLAINED_FRACTION: f64 = 0.8;
/// Excitation is at least this fraction of the autoregressive residual variance, beyond rounding errors.
const MIN_EXCITATION: f64 = 1e-4;
/// An input that keeps its value in this fraction of the rows, or has at most `MAX_LEVELS`
/// distinct values, was set by the experimenter.
const MIN_HELD_FRACTION: f64 = 0.75;
const MAX_LEVELS: usize = 5;

/// How an input depends on the outputs.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Feedback {
    /// The dependence is undetectable, or much weaker than the excitation.
    Absent,
    /// The input is feedback plus excitation: the set point changes, or a dither is added.
    Excited {
        /// The controller's first significant coefficient of each output.
        gains: Vec<f64>,
        /// Whether the controller explains more of the input than the excitation does.
        is_weak: bool,
    },
    /// The outputs determine the input, so the log does not determine the plant.
    Unexcited,
}

/// Returns the number of distinct values of `signal`, and the variance of quantisation to their
/// smallest spacing.
fn measure_levels(records: &[Record], signal: Signal) -> (usize, f64) {
    let mut values: Vec<_> =
        records.iter().flat_map(|record| signal.get_values(record)).copied().collect();
    values.sort_by(f64::total_cmp);
    values.dedup();
    let spacing = values.windows(2).map(|pair| pair[1] - pair[0]).reduce(f64::min).unwrap_or(0.0);
    (values.len(), spacing * spacing / 12.0)
}

/// Whether `input` is mostly constant, or has few levels.
fn is_piecewise_constant(records: &[Record], input: Signal) -> bool {
    let pairs = records.iter().flat_map(|record| input.get_values(record).windows(2));
    pairs.clone().filter(|pair| pair[0] == pair[1]).count() as f64
        > MIN_HELD_FRACTION * pairs.count() as f64
        || measure_levels(records, input).0 <= MAX_LEVELS
}

/// Regresses `input` over the rows in which it does not jump. Steps of a set point would outweigh all other rows.
fn regress_between_jumps(
    records: &[Record],
    input: Signal,
    regressors: &[Regressor],
) -> Option<Arx> {
    let compute_change = |record: &Record, t: usize| {
        (input.get_values(record)[t] - input.get_values(record)[t - 1]).abs()
    };
    let mut changes: Vec<_> = records
        .iter()
        .flat_map(|record| (1..record.row_count()).map(move |t| compute_change(record, t)))
        .collect();
    changes.sort_by(f64::total_cmp);
    let limit = 4.0 * changes.get(changes.len() * 4 / 5)?;
    Arx::with_row_filter(records, input, regressors, &|record, t| {
        compute_change(record, t) <= limit
    })
}

/// `u(t) = constant + Σ coefficient·signal(t − lag)`, with the lags of the input first.
struct Controller {
    input: Signal,
    regressors: Vec<Regressor>,
    constant: f64,
    coefficients: Vec<f64>,
    /// The variance of the residual.
    variance: f64,
}

impl Controller {
    fn fit(records: &[Record], input: Signal) -> Option<Self> {
        let outputs = (0..records[0].output_count())
            .flat_map(|i| Signal::Output(i).to_regressors(0..=OUTPUT_LAGS));
        let regressors: Vec<_> =
            input.to_regressors(1..=INPUT_LAGS).into_iter().chain(outputs).collect();
        let arx = regress_between_jumps(records, input, &regressors)?;
        let mut coefficients = arx.solve().ok()?;
        let constant = coefficients.remove(0);
        let variance = arx.compute_variances().pop()?;
        Some(Self { input, regressors, constant, coefficients, variance })
    }

    /// Predicts the input at row `t` from the outputs of `record` and the earlier inputs `u`.
    fn predict(&self, record: &Record, u: &[f64], t: usize) -> f64 {
        let terms =
            self.regressors.iter().zip(&self.coefficients).map(|((signal, lag), coefficient)| {
                coefficient
                    * if *signal == self.input { u } else { signal.get_values(record) }[t - lag]
            });
        self.constant + terms.sum::<f64>()
    }

    /// The norm of the controller's frequency response at `z`: 1 for DC, or −1 for the Nyquist frequency.
    fn compute_gain(&self, z: f64) -> f64 {
        let evaluate = |coefficients: &[f64]| {
            coefficients.iter().rev().fold(0.0, |sum, value| sum * z + value)
        };
        let (input_coefficients, output_coefficients) = self.coefficients.split_at(INPUT_LAGS);
        let squares: f64 =
            output_coefficients.chunks(OUTPUT_LAGS + 1).map(|lags| evaluate(lags).powi(2)).sum();
        squares.sqrt() / (1.0 - z * evaluate(input_coefficients)).abs()
    }

    /// For each output, the first coefficient above 30% of the largest in magnitude.
    fn find_first_gains(&self) -> Vec<f64> {
        let find_first = |lags: &[f64]| {
            let largest = lags.iter().fold(0.0, |largest, value| value.abs().max(largest));
            lags.iter().copied().find(|value| value.abs() > 0.3 * largest).unwrap_or(0.0)
        };
        self.coefficients[INPUT_LAGS..].chunks(OUTPUT_LAGS + 1).map(find_first).collect()
    }

    /// The variance of the residual that rounding of the logged signals would cause.
    fn compute_rounding_variance(&self, records: &[Record]) -> f64 {
        let terms = self
            .regressors
            .iter()
            .map(|(signal, _)| *signal)
            .zip(self.coefficients.iter().copied());
        terms
            .chain([(self.input, 1.0)])
            .map(|(signal, factor)| factor * factor * measure_levels(records, signal).1)
            .sum()
    }

    /// The largest one-step prediction error. A step of the set point makes it large.
    fn compute_largest_error(&self, records: &[Record]) -> f64 {
        let errors = records.iter().flat_map(|record| {
            let u = self.input.get_values(record);
            (OUTPUT_LAGS..u.len()).map(move |t| (u[t] - self.predict(record, u, t)).abs())
        });
        errors.fold(0.0, f64::max)
    }

    /// Whether the controller reproduces the input in free simulations over a tenth of a record. A
    /// slowly changing set point prevents that.
    fn is_accurate_in_simulation(&self, records: &[Record]) -> bool {
        let mut squared_error = 0.0;
        let mut squared_variation = 0.0;
        for record in records {
            let length = (record.row_count() / 10).max(30);
            for first in (0..record.row_count()).step_by(length) {
                let window = record.slice_rows(first..record.row_count().min(first + length));
                let logged = self.input.get_values(&window);
                let mean = logged.iter().sum::<f64>() / logged.len() as f64;
                let mut u = logged.to_vec();
                for t in OUTPUT_LAGS..u.len() {
                    u[t] = self.predict(&window, &u, t);
                    squared_error += (u[t] - logged[t]).powi(2);
                    squared_variation += (logged[t] - mean).powi(2);
                }
            }
        }
        // A double pole at 1 would cancel a ramp of the set point.
        squared_error < 0.3 * squared_variation && self.coefficients[1] > -0.95
    }
}

/// Returns `None` if there is no evidence of feedback.
fn classify_input(records: &[Record], input: Signal) -> Option<Feedback> {
    let ar_order = (count_rows(records) / 10).clamp(INPUT_LAGS, MAX_AUTOREGRESSIVE_LAGS);
    let past_inputs = input.to_regressors(1..=ar_order);
    let past_outputs =
        (0..records[0].output_count()).flat_map(|i| Signal::Output(i).to_regressors(1..=4));
    let arx = regress_between_jumps(
        records,
        input,
        &past_inputs.into_iter().chain(past_outputs).collect::<Vec<_>>(),
    )?;
    let ar_variance = arx.compute_variances()[ar_order];
    let criteria = arx.compute_criteria();
    // A plant inside the loop would colour the input.
    let is_white = criteria[1..=ar_order].iter().all(|criterion| *criterion > criteria[0] - 10.0);
    let controller = Controller::fit(records, input)?;
    // A long autoregressive model predicts a sweep or a multisine better than a controller does.
    if controller.variance > 1.1 * ar_variance {
        return None;
    }
    // The inverse of a low-pass plant with feedthrough also gives the input, but amplifies fast signals.
    let dc_to_nyquist_ratio = controller.compute_gain(1.0) / controller.compute_gain(-1.0);
    let depends_on_past_outputs = criteria[criteria.len() - 1]
        < criteria[ar_order] - MIN_EVIDENCE.max(MIN_EVIDENCE_PER_ROW * arx.row_count as f64);
    let tolerance =
        2.0 * controller.compute_rounding_variance(records) + MIN_EXCITATION * ar_variance;
    let is_exact = controller.variance < tolerance.min(MAX_UNEXPLAINED_FRACTION * ar_variance)
        && controller.compute_largest_error(records) < 5.0 * tolerance.sqrt()
        && controller.is_accurate_in_simulation(records);
    if is_exact && (depends_on_past_outputs || (!is_white && dc_to_nyquist_ratio > 0.45)) {
        return Some(Feedback::Unexcited);
    }
    // A controller without delay shows only in the present output.
    let depends_on_outputs = depends_on_past_outputs
        || (!is_white && dc_to_nyquist_ratio > 0.2 && controller.variance < 0.1 * ar_variance);
    depends_on_outputs.then(|| Feedback::Excited {
        gains: controller.find_first_gains(),
        is_weak: controller.variance < 0.5 * ar_variance,
    })
}

/// Classifies each input of the normalised `records`.
pub(super) fn classify_feedback(records: &[Record], monitor: &dyn Monitor) -> Vec<Feedback> {
    let classify = |input: Signal| {
        if monitor.interrupted() || is_piecewise_constant(records, input) {
            return Feedback::Absent;
        }
        classify_input(records, input).unwrap_or(Feedback::Absent)
    };
    (0..records[0].input_count()).map(Signal::Input).map(classify).collect()
}
