//! Process models: a low-order transfer function with dead time from each input to each output.
//!
//! Step tests and slow plants leave few independent rows, so a general state-space model can trade
//! its steady gain against a pole near 1. Here the offset is a separate parameter, and each pole,
//! zero and initial state is included only if it lowers [one criterion](super::criterion).

mod assembly;
mod basis;
mod channel;
mod diagnosis;
mod lag_scan;
mod moves;
mod noise;
mod regression;
mod search;
mod structure;
mod variable_projection;

use rayon::prelude::*;
use trimtab_support::Monitor;

use super::excerpt::{DECIMATION_FACTOR, EXCERPT_ROWS, decimate, select_excerpt};
use super::excitation::is_single_step;
use super::record::{count_longest_rows, count_rows};
use super::{InitialState, Record};
use crate::Error;
use noise::{estimate_noise_models, is_well_excited, prewhiten};
use regression::Regression;
use search::Search;
use structure::{Fit, Structure};

/// The maximum number of inputs. The cost of the search grows with the cube of that number.
pub(super) const MAX_INPUTS: usize = 8;
/// The maximum dead time in periods. Each period adds a state to the model.
const MAX_DEAD_TIME: usize = 1000;
/// With more rows, the structure from the decimated log is kept, and only its parameters are refitted.
const MAX_SEARCH_ROWS: usize = 4 * EXCERPT_ROWS;
/// The degree of the polynomial for a nonlinear drift, which can follow about one cycle.
const MAX_DRIFT_DEGREE: usize = 7;

/// The settings of a process-model fit.
#[derive(Clone, Copy)]
pub(super) struct ProcessSettings<'a> {
    pub(super) initial_state: InitialState,
    /// The required order, for one input and one output.
    pub(super) order: Option<usize>,
    /// Whether the inputs depend on the outputs.
    pub(super) has_feedback: bool,
    /// If false, every channel stays at first order, which suffices to find the dead times.
    pub(super) is_exhaustive: bool,
    pub(super) monitor: &'a dyn Monitor,
}

/// A fitted model of each output.
pub(super) struct ProcessModel {
    fits: Vec<Fit>,
    /// The inputs at which the integrators are at rest, unless there is a drift.
    reference_inputs: Vec<f64>,
    /// The sum of the outputs' criteria; lower is better.
    pub(super) score: f64,
}

impl<'a> ProcessSettings<'a> {
    /// Fits a model to each output of the normalised `records`.
    pub(super) fn fit(&self, records: &[Record]) -> Result<ProcessModel, Error> {
        let output_count = records[0].output_count();
        self.monitor.begin("fitting process models", output_count as u64);
        let fit_output = |output| {
            let result = (!self.monitor.interrupted()).then(|| self.fit_output(records, output));
            self.monitor.advance(1);
            result.filter(|_| !self.monitor.interrupted()).ok_or(Error::Interrupted)
        };
        let results: Vec<_> =
            (0..output_count).into_par_iter().map(fit_output).collect::<Result<_, _>>()?;
        let (fits, scores): (_, Vec<f64>) = results.into_iter().unzip();
        let regression = self.build_regression(records, 0);
        let inputs = 0..records[0].input_count();
        let reference_inputs = inputs.map(|j| regression.get_prior_input(&records[0], j)).collect();
        Ok(ProcessModel { fits, reference_inputs, score: scores.iter().sum() })
    }

    /// Returns the fit of `output` and its score. Under feedback, the signals are prewhitened first.
    fn fit_output(&self, records: &[Record], output: usize) -> (Fit, f64) {
        let (unfiltered, unfiltered_score) = self.fit_unfiltered(records, output);
        if !self.has_feedback {
            return (unfiltered, unfiltered_score);
        }
        let requires_input_effect = is_well_excited(&unfiltered.residual);
        estimate_noise_models(records, output, &unfiltered.residual)
            .iter()
            .map(|coefficients| self.fit_unfiltered(&prewhiten(records, coefficients), output))
            .filter(|(fit, _)| {
                !requires_input_effect || fit.structure.channels.iter().any(|c| c.is_connected())
            })
            .min_by(|a, b| a.1.total_cmp(&b.1))
            .unwrap_or((unfiltered, unfiltered_score))
    }

    /// Returns the fit of `output` to `records` as they are, and its score.
    fn fit_unfiltered(&self, records: &[Record], output: usize) -> (Fit, f64) {
        let regression = self.build_regression(records, output);
        let mut search = Search::resume(regression, self.find_structure(records, output));
        if self.is_exhaustive {
            if let Some(order) = self.order {
                search.impose_order(order);
            }
            search.round_lags();
        }
        (regression.remove_noise_model(search.best), search.score)
    }

    /// The structure of the model of `output`, with fractional lags.
    fn find_structure(&self, records: &[Record], output: usize) -> Structure {
        if count_rows(records) > EXCERPT_ROWS {
            return self.find_structure_in_long_log(records, output);
        }
        let regression = self.build_regression(records, output);
        let mut search = Search::new(regression, 0);
        search.disconnect_ineffective_inputs();
        if self.is_exhaustive {
            search.improve();
        }
        if self.is_exhaustive && search.may_hide_drift() {
            let mut with_drift = Search::new(regression, MAX_DRIFT_DEGREE);
            with_drift.improve();
            if with_drift.score < search.score {
                search = with_drift;
            }
        }
        search.best.structure
    }

    /// Searches a decimated log and refits the result, or else searches an excerpt.
    fn find_structure_in_long_log(&self, records: &[Record], output: usize) -> Structure {
        let Some(decimated) = decimate(records, DECIMATION_FACTOR).filter(|_| !self.has_feedback)
        else {
            return self.find_structure(&select_excerpt(records, self.initial_state), output);
        };
        let structure = self.find_structure(&decimated, output).upsample(DECIMATION_FACTOR);
        let mut search = Search::resume(self.build_regression(records, output), structure);
        if self.is_exhaustive && count_rows(records) <= MAX_SEARCH_ROWS {
            search.improve();
        }
        search.best.structure
    }

    fn build_regression(&self, records: &'a [Record], output: usize) -> Regression<'a> {
        let has_constant_input =
            |record: &Record| record.u.row_iter().all(|row| row == record.u.row(0));
        Regression {
            records,
            output,
            allows_free_initial_state: self.initial_state == InitialState::Unknown
                && !is_single_step(records),
            has_feedback: self.has_feedback,
            initial_state: self.initial_state,
            // Feedthrough would fit the controller, or under a constant input the offset.
            min_lag: f64::from(self.has_feedback || records.iter().all(has_constant_input)),
            max_lag: (count_longest_rows(records) * 2 / 3).clamp(1, MAX_DEAD_TIME + 1) as f64,
            monitor: self.monitor,
        }
    }
}
