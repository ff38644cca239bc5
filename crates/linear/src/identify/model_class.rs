//! The entry point, which selects the model class: a process model, or a general state-space model
//! with or without dead time.

use trimtab_support::Monitor;

use super::estimate::Estimate;
use super::excerpt::{DECIMATION_FACTOR, decimate, select_excerpt};
use super::excitation::{find_step_baseline, is_stepwise};
use super::feedback::{Feedback, classify_feedback};
use super::model_selection::{ERROR_RESOLUTION, MAX_HANKEL_SIZE};
use super::process::{MAX_INPUTS, ProcessModel, ProcessSettings};
use super::record::{Offsets, count_longest_rows, find_longest};
use super::scaling::Scaling;
use super::state_space::fit_state_space;
use super::{
    Candidate, IdentificationSettings, Identified, IdentifyError, InitialState, MarkovParameters,
    Method, Record, Tap,
};
use crate::Error;

/// The maximum number of states of a model, excluding those of its dead time.
pub const MAX_ORDER: usize = 40;
/// The smallest significant relative difference between two simulation errors.
const ERROR_MARGIN: f64 = 0.03;
/// A process model's error may exceed that of a state-space model with an uncertain gain by this factor.
const MAX_ERROR_RATIO: f64 = 1.15;
/// On a log of steps, a process model's error may exceed that of a state-space model by this factor.
const MAX_STEPWISE_ERROR_RATIO: f64 = 4.0;
/// A model with a smaller normalised error explains the log.
const GOOD_ERROR: f64 = 0.2;
/// A mode that grows by more than `exp(MAX_LOG_GROWTH)` over a record is unstable, and not a drift.
const MAX_LOG_GROWTH: f64 = 3.0;
/// With more input-output pairs, an uncertain gain does not justify a full process-model search.
const MAX_CHEAP_CHANNELS: usize = 4;

/// Identifies a model from `records`, which must have the same signals.
///
/// # Errors
/// - [`IdentifyError::FeedbackOnly`] if a controller alone determined an input.
/// - [`IdentifyError::Other`] if the records are not finite or too short, or if `monitor` interrupts.
pub fn identify(
    records: &[Record],
    settings: IdentificationSettings,
    monitor: &dyn Monitor,
) -> Result<Identified, IdentifyError> {
    Record::validate(records)?;
    let scaling = Scaling::measure(records, settings.initial_state);
    let nonempty = records.iter().filter(|record| record.row_count() > 0);
    let records: Vec<_> = nonempty.map(|record| scaling.normalise(record)).collect();
    let excerpt = select_excerpt(&records, settings.initial_state);
    let comparison_records =
        if decimate(&records, DECIMATION_FACTOR).is_some() { &records } else { &excerpt };
    let selector = ClassSelector {
        records: &records,
        comparison_records,
        settings,
        has_feedback: false,
        monitor,
    };
    let result = selector.select_estimate(&classify_feedback(&excerpt, monitor));
    // An interrupted computation may have returned any model or any error.
    if monitor.interrupted() {
        return Err(Error::Interrupted.into());
    }
    let (estimate, has_feedback) = result?;

    let markov = estimate.markov.unwrap_or_else(|| {
        MarkovParameters::from_system(&estimate.model.core, 2 * MAX_HANKEL_SIZE as usize)
    });
    let centred: Vec<_> = comparison_records
        .iter()
        .map(|record| record.subtract_offsets(&estimate.offsets))
        .collect();
    let drifts = estimate.drifts.iter().zip(&scaling.outputs.deviations);
    Ok(Identified {
        model: scaling.denormalise_model(estimate.model, &centred, estimate.initial_state),
        input_offsets: scaling.inputs.denormalise(&estimate.offsets.inputs),
        output_offsets: scaling.outputs.denormalise(&estimate.offsets.outputs),
        dead_times: estimate.dead_times,
        drifts: drifts.map(|(drift, deviation)| drift * deviation).collect(),
        has_feedback,
        singular_values: markov.compute_singular_values()?,
        chosen: estimate.chosen,
        candidates: estimate.candidates,
        is_held_out: estimate.is_held_out,
        lambda: estimate.lambda,
    })
}

/// An estimate with the value of its information criterion; lower is better.
struct ScoredEstimate {
    estimate: Estimate,
    score: f64,
}

/// Fits and compares the model classes on normalised records.
#[derive(Clone, Copy)]
struct ClassSelector<'a> {
    records: &'a [Record],
    /// The rows on which a process model is fitted and compared: all of them, or an excerpt of a
    /// long log that cannot be decimated.
    comparison_records: &'a [Record],
    settings: IdentificationSettings,
    has_feedback: bool,
    monitor: &'a dyn Monitor,
}

impl ClassSelector<'_> {
    /// Returns the final estimate, and whether it was fitted as a closed loop.
    fn select_estimate(&self, feedback: &[Feedback]) -> Result<(Estimate, bool), IdentifyError> {
        if let Some(input) = feedback.iter().position(|feedback| *feedback == Feedback::Unexcited) {
            return Err(IdentifyError::FeedbackOnly { input });
        }
        if feedback.len() > MAX_INPUTS {
            if self.settings.method == Some(Method::Process) {
                let message = format!("the method `process` takes at most {MAX_INPUTS} inputs");
                return Err(Error::Unsupported(message).into());
            }
            return Ok((self.fit_with_taps(self.list_undelayed_taps())?.estimate, false));
        }
        if self.settings.method.is_none_or(|method| method == Method::Process)
            && feedback.iter().any(|feedback| *feedback != Feedback::Absent)
            && let Some(estimate) = self.estimate_in_closed_loop(feedback)?
        {
            return Ok((estimate, true));
        }
        Ok((self.estimate_in_open_loop()?, false))
    }

    /// The process model of a closed loop, or `None` if the loop gain shows no negative feedback.
    fn estimate_in_closed_loop(
        &self,
        feedback: &[Feedback],
    ) -> Result<Option<Estimate>, IdentifyError> {
        let selector =
            ClassSelector { comparison_records: self.records, has_feedback: true, ..*self };
        let first_order = selector.fit_process_model(false)?;
        let mut has_negative_feedback = false;
        for (input, feedback) in feedback.iter().enumerate() {
            let Feedback::Excited { gains, is_weak } = feedback else { continue };
            let terms = gains.iter().enumerate();
            let loop_gain: f64 =
                terms.map(|(output, gain)| gain * first_order.get_gain(output, input)).sum();
            if loop_gain == 0.0 && *is_weak {
                return Err(IdentifyError::FeedbackOnly { input });
            }
            // The outputs also predict an input that is measured with noise, but with a positive loop gain.
            has_negative_feedback |= loop_gain < 0.0;
        }
        if !has_negative_feedback {
            return Ok(None);
        }
        let process = selector.fit_process_model(true)?;
        let estimate = selector.convert_process_model(&process)?.map(|scored| scored.estimate);
        // A reduction to the requested order may add more error than the open-loop methods' bias.
        Ok(estimate.filter(|estimate| {
            !estimate.is_reduced(&process)
                || estimate.chosen.error < GOOD_ERROR
                || self.settings.method.is_some()
        }))
    }

    fn estimate_in_open_loop(&self) -> Result<Estimate, Error> {
        let records = self.comparison_records;
        let is_process_requested = self.settings.method == Some(Method::Process);
        let is_process_allowed = self.settings.method.is_none() && self.settings.refine;
        let is_exhaustive = is_process_requested || (is_process_allowed && is_stepwise(records));
        let process = self.fit_process_model(is_exhaustive)?;
        if is_process_requested || (is_exhaustive && process.is_adequate(records)) {
            let message = "the method `process` finds no effect of the inputs in these rows";
            let converted = self.convert_process_model(&process)?;
            return Ok(converted.ok_or(Error::Unsupported(message.to_owned()))?.estimate);
        }
        let taps =
            process.find_shared_delays(&select_excerpt(records, self.settings.initial_state));
        let general = self.fit_with_and_without_delays(taps)?;
        if is_exhaustive {
            self.select_model_class(general, &process)
        } else if is_process_allowed && self.is_full_search_justified(&general.estimate, &process) {
            self.select_model_class(general, &self.fit_process_model(true)?)
        } else {
            Ok(general.estimate)
        }
    }

    /// Whether a full process-model search could improve on the state-space model `general`.
    fn is_full_search_justified(&self, general: &Estimate, first_order: &ProcessModel) -> bool {
        let records = self.comparison_records;
        let error = general.compute_error(records);
        let is_cheap = self.count_channels() <= MAX_CHEAP_CHANNELS;
        // A process model cannot grow exponentially.
        let log_growth =
            (general.model.core.spectral_radius() - 1.0) * count_longest_rows(records) as f64;
        log_growth < MAX_LOG_GROWTH
            && (first_order.compute_error() < error
                || (is_cheap && error < GOOD_ERROR && general.has_uncertain_gain(records)))
    }

    /// The `process` model if it is clearly better than the state-space model `general`.
    fn select_model_class(
        &self,
        general: ScoredEstimate,
        process: &ProcessModel,
    ) -> Result<Estimate, Error> {
        let records = self.comparison_records;
        let ScoredEstimate { estimate: general, score: general_score } = general;
        let converted =
            if process.score < general_score { self.convert_process_model(process)? } else { None };
        let Some(ScoredEstimate { estimate, score }) = converted else { return Ok(general) };
        let general_error = general.compute_error(records);
        let max_error = match (general.has_uncertain_gain(records), estimate.is_reduced(process)) {
            // With few independent rows a state-space model fits the disturbance, so its error is optimistic.
            (_, false) if is_stepwise(records) => MAX_STEPWISE_ERROR_RATIO * general_error,
            (true, false) => MAX_ERROR_RATIO * general_error,
            (false, false) => (1.0 + ERROR_MARGIN) * general_error,
            (true, true) => ((1.0 + ERROR_MARGIN) * general_error).min(GOOD_ERROR),
            (false, true) => ((1.0 - 3.0 * ERROR_MARGIN) * general_error).min(GOOD_ERROR),
        };
        if score < general_score && estimate.chosen.error < max_error + ERROR_RESOLUTION {
            return Ok(Estimate { lambda: general.lambda, markov: general.markov, ..estimate });
        }
        Ok(general)
    }

    /// The number of input-output pairs.
    fn count_channels(&self) -> usize {
        self.records[0].input_count() * self.records[0].output_count()
    }

    fn fit_process_model(&self, is_exhaustive: bool) -> Result<ProcessModel, Error> {
        let settings = ProcessSettings {
            initial_state: self.settings.initial_state,
            order: self.settings.order.filter(|_| self.count_channels() == 1),
            has_feedback: self.has_feedback,
            is_exhaustive,
            monitor: self.monitor,
        };
        settings.fit(self.comparison_records)
    }

    /// Realises `process` at the requested order. Returns `None` if no input has an effect.
    fn convert_process_model(
        &self,
        process: &ProcessModel,
    ) -> Result<Option<ScoredEstimate>, Error> {
        let mut model = process.realise();
        if process.score >= f64::MAX || model.core.a.nrows() == 0 || model.core.c.norm_max() == 0.0
        {
            return Ok(None);
        }
        let longest = find_longest(self.comparison_records);
        let mut offsets = find_step_baseline(self.records, self.settings.initial_state)
            .unwrap_or(Offsets::zeros_like(longest));
        // In a closed loop, prewhitening hides the offsets, and the signals stay near an equilibrium.
        if !self.has_feedback {
            offsets = process.find_equilibrium(&offsets, longest.row_count())?;
        }
        if process.count_integrators() > 1 {
            // Two copies of one integrator would be uncontrollable or unobservable.
            model.core = model.core.truncate_balanced(usize::MAX, longest.row_count())?;
        }
        let max_order = self.settings.order.unwrap_or(MAX_ORDER);
        let is_reduced = model.core.a.nrows() > max_order;
        if is_reduced {
            model =
                model.reduce_order(max_order, &longest.subtract_offsets(&offsets), self.monitor)?;
        }
        model.core = model.core.pad_to_order(self.settings.order.unwrap_or(0));
        let order = model.core.a.nrows();
        let chosen = Candidate {
            order,
            method: Method::Process,
            refined: true,
            error: process.compute_error(),
        };
        let mut estimate = Estimate {
            model,
            dead_times: process.get_dead_times(),
            offsets,
            drifts: process.get_drifts(),
            initial_state: self.settings.initial_state,
            chosen,
            candidates: vec![chosen],
            is_held_out: false,
            lambda: None,
            markov: None,
        };
        let mut score = process.score;
        if is_reduced {
            score = estimate.compute_score(self.comparison_records);
            estimate.chosen.error = estimate.compute_error(self.comparison_records);
        }
        // Similar channels make the estimated initial state ill-conditioned, which would distort the state scales.
        estimate.initial_state = InitialState::Rest;
        Ok(Some(ScoredEstimate { estimate, score }))
    }

    fn list_undelayed_taps(&self) -> Vec<Tap> {
        (0..self.records[0].input_count()).map(|input| Tap { input, delay: 0 }).collect()
    }

    fn fit_with_taps(&self, taps: Vec<Tap>) -> Result<ScoredEstimate, Error> {
        let estimate = fit_state_space(self.records, taps, self.settings, self.monitor)?;
        Ok(ScoredEstimate { score: estimate.compute_score(self.comparison_records), estimate })
    }

    /// The better of the state-space models with the delays of `taps` and without delays.
    fn fit_with_and_without_delays(&self, taps: Vec<Tap>) -> Result<ScoredEstimate, Error> {
        let undelayed_taps = self.list_undelayed_taps();
        if taps == undelayed_taps {
            return self.fit_with_taps(taps);
        }
        let delayed = match self.fit_with_taps(taps) {
            Err(Error::Unsupported(_)) => return self.fit_with_taps(undelayed_taps),
            result => result?,
        };
        let undelayed = self.fit_with_taps(undelayed_taps)?;
        let has_lower_order = delayed.estimate.chosen.order < undelayed.estimate.chosen.order;
        let max_ratio = if has_lower_order { 1.0 + ERROR_MARGIN } else { 1.0 - 3.0 * ERROR_MARGIN };
        let is_delayed_better = delayed.score < undelayed.score
            && delayed.estimate.compute_error(self.comparison_records)
                < max_ratio * undelayed.estimate.compute_error(self.comparison_records)
                    + ERROR_RESOLUTION;
        Ok(if is_delayed_better { delayed } else { undelayed })
    }
}
