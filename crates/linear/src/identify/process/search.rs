//! A greedy local search over the structure of one output's model. [`moves`](super::moves) defines
//! the neighbours of a structure.

use std::ops::{Range, RangeInclusive};

use super::channel::Channel;
use super::regression::Regression;
use super::structure::{Fit, Structure};
use super::variable_projection::Lags;
use crate::identify::InitialState;

/// The maximum order of one channel.
const MAX_CHANNEL_ORDER: usize = 4;
const MAX_PASSES: usize = 6;
/// A move is accepted if it lowers the score by this amount.
const MIN_SCORE_DECREASE: f64 = 1.0;
/// At first order, a free initial state must multiply the mean squared error by less than this.
const MAX_FREE_STATE_ERROR_RATIO: f64 = 0.6;
/// With more inputs, a move refits only the channel that it changes.
const MAX_JOINT_INPUTS: usize = 2;

/// The state of the search.
pub(super) struct Search<'a> {
    pub(super) regression: Regression<'a>,
    pub(super) best: Fit,
    /// The score of `best`; lower is better.
    pub(super) score: f64,
    /// The orders that a changed channel may have.
    allowed_orders: RangeInclusive<usize>,
    /// Whether the score is the mean squared error, and not the criterion. While most dynamics are
    /// still unmodelled, the criterion's noise model would hide them.
    scores_by_error: bool,
}

impl<'a> Search<'a> {
    /// Fits first order plus dead time to every channel, with a drift polynomial of `drift_degree`.
    pub(super) fn new(regression: Regression<'a>, drift_degree: usize) -> Self {
        let mut search = Self::fit_first_order(regression, drift_degree, None);
        if regression.allows_free_initial_state && search.has_long_transient() {
            let with_free_state = Self::fit_first_order(regression, drift_degree, Some(0));
            if with_free_state.score < MAX_FREE_STATE_ERROR_RATIO * search.score {
                search = with_free_state;
            }
        }
        Self::from_fit(regression, search.best)
    }

    /// Continues from `structure`, after its parameters are refitted.
    pub(super) fn resume(regression: Regression<'a>, structure: Structure) -> Self {
        let inputs = 0..structure.channels.len();
        let fit = regression.minimise(structure.with_updated_skipped_rows(), inputs, Lags::Free);
        Self::from_fit(regression, fit)
    }

    fn from_fit(regression: Regression<'a>, best: Fit) -> Self {
        let score = regression.compute_score(&best);
        Self {
            regression,
            best,
            score,
            allowed_orders: 1..=MAX_CHANNEL_ORDER,
            scores_by_error: false,
        }
    }

    fn fit_first_order(
        regression: Regression<'a>,
        drift_degree: usize,
        free_initial_state: Option<usize>,
    ) -> Self {
        let channel = Channel::first_order(regression.duration() / 30.0, 1.0);
        let structure = Structure {
            channels: vec![channel; regression.records[0].input_count()],
            has_offset: regression.initial_state == InitialState::Unknown,
            drift_degree,
            free_initial_state,
            noise: None,
        };
        let mut search = Self {
            regression,
            best: regression.solve(structure),
            score: f64::INFINITY,
            allowed_orders: 1..=MAX_CHANNEL_ORDER,
            scores_by_error: true,
        };
        search.inputs().for_each(|input| search.restart_channel(input));
        search
    }

    /// Whether a dead time plus a time constant exceeds 1% of the longest record.
    fn has_long_transient(&self) -> bool {
        self.best.structure.channels.iter().any(|channel| {
            let radius = channel.compute_poles().real.into_iter().fold(0.0, f64::max);
            100.0 * (channel.lag + (1.0 - radius).recip()) > self.regression.duration()
        })
    }

    /// Whether slow poles or the noise model may be fitting a nonlinear drift.
    pub(super) fn may_hide_drift(&self) -> bool {
        let Structure { channels, free_initial_state, noise, drift_degree, .. } =
            &self.best.structure;
        let has_excess_poles = channels.iter().any(|channel| channel.order() > 2)
            && (free_initial_state.is_some() || *drift_degree > 0);
        self.regression.allows_free_initial_state
            && !self.regression.has_feedback
            && self.regression.records.len() == 1
            && channels.len() <= MAX_JOINT_INPUTS
            && (has_excess_poles || noise.is_some())
    }

    pub(super) fn get_channel(&self, input: usize) -> &Channel {
        &self.best.structure.channels[input]
    }

    /// The indices of all inputs.
    pub(super) fn inputs(&self) -> Range<usize> {
        0..self.best.structure.channels.len()
    }

    /// The inputs whose channels are refitted when the channel of `input` changes.
    pub(super) fn select_refitted_inputs(&self, input: usize) -> Range<usize> {
        if self.inputs().len() <= MAX_JOINT_INPUTS { self.inputs() } else { input..input + 1 }
    }

    fn accept_if_better(&mut self, fit: Fit) {
        let (score, max_score) = if self.scores_by_error {
            let skipped_rows = fit.structure.get_skipped_rows() * self.regression.records.len();
            let used_rows = self.regression.row_count().saturating_sub(skipped_rows);
            (fit.squared_error / used_rows as f64, self.score * (1.0 - 1e-3))
        } else {
            (self.regression.compute_score(&fit), self.score - MIN_SCORE_DECREASE)
        };
        if score < max_score {
            self.best = fit;
            self.score = score;
        }
    }

    /// Fits the channels of `inputs` in `structure`, and accepts the result if it is better.
    pub(super) fn try_structure(&mut self, structure: Structure, inputs: Range<usize>) {
        let mut fit = self.regression.minimise(
            structure.with_updated_skipped_rows(),
            inputs.clone(),
            Lags::Free,
        );
        let updated = fit.structure.clone().with_updated_skipped_rows();
        if updated.free_initial_state != fit.structure.free_initial_state {
            fit = self.regression.minimise(updated, inputs, Lags::Fixed);
        }
        self.accept_if_better(fit);
    }

    /// Substitutes each of `channels` for that of `input` in `base`, and tries the `count` structures
    /// with the lowest error at their initial poles and lags.
    pub(super) fn try_channels(
        &mut self,
        base: &Structure,
        input: usize,
        channels: Vec<Channel>,
        count: usize,
    ) {
        let allowed =
            channels.into_iter().filter(|channel| self.allowed_orders.contains(&channel.order()));
        let mut ranked: Vec<_> =
            allowed.map(|channel| (0.0, base.with_channel(input, channel))).collect();
        if ranked.len() > count {
            for (error, structure) in
                ranked.iter_mut().take_while(|_| !self.regression.monitor.interrupted())
            {
                *error = self.regression.solve(structure.clone()).squared_error;
            }
            ranked.sort_by(|a, b| a.0.total_cmp(&b.0));
        }
        for (_, structure) in ranked.into_iter().take(count) {
            self.try_structure(structure, self.select_refitted_inputs(input));
        }
    }

    /// Applies every kind of move in passes, until a pass does not lower the score.
    pub(super) fn improve(&mut self) {
        for pass in 0..MAX_PASSES {
            let previous_score = self.score;
            self.inputs().for_each(|input| self.toggle_integrator(input));
            self.vary_nuisance_terms();
            // In the first pass, the residual still contains dynamics.
            if pass > 0 {
                self.vary_noise_model();
            }
            for input in self.inputs() {
                if self.inputs().len() > 1 || pass == 1 || !self.get_channel(input).is_connected() {
                    self.restart_channel(input);
                }
                if self.get_channel(input).is_connected() {
                    self.add_pole(input);
                    self.vary_zeros(input);
                    self.remove_pole(input);
                }
            }
            self.disconnect_ineffective_inputs();
            if self.inputs().len() > MAX_JOINT_INPUTS {
                self.try_structure(self.best.structure.clone(), self.inputs());
            }
            let has_stalled = pass > 0 && self.score > previous_score - MIN_SCORE_DECREASE;
            if has_stalled || self.regression.monitor.interrupted() {
                break;
            }
        }
    }

    /// Changes the order of the only channel towards `order`, one pole at a time.
    pub(super) fn impose_order(&mut self, order: usize) {
        let order = order.min(MAX_CHANNEL_ORDER);
        for _ in 0..MAX_CHANNEL_ORDER {
            let current = self.get_channel(0).order();
            if current == order || current == 0 {
                break;
            }
            self.score = f64::INFINITY;
            if current < order {
                self.allowed_orders = current + 1..=current + 1;
                self.add_pole(0);
            } else {
                self.allowed_orders = current - 1..=current - 1;
                self.remove_pole(0);
            }
            self.vary_zeros(0);
            self.vary_nuisance_terms();
        }
        self.score = self.regression.compute_score(&self.best);
    }

    /// Makes every lag an integer. An additional zero can represent the fractional part exactly.
    pub(super) fn round_lags(&mut self) {
        for input in self.inputs() {
            let base = self.best.structure.clone();
            let channel = &base.channels[input];
            if !channel.is_connected() {
                continue;
            }
            let with_zero =
                channel.with_term_count((channel.term_count + 1).min(channel.order() + 1));
            self.score = f64::INFINITY;
            for rounded in [
                channel.with_lag(1.0),
                channel.with_lag(channel.lag.round()),
                with_zero.with_lag(1.0),
                with_zero.with_lag(channel.lag.floor()),
            ] {
                let structure = base.with_channel(input, rounded).with_updated_skipped_rows();
                let fit = self.regression.minimise(structure, input..input + 1, Lags::Fixed);
                self.accept_if_better(fit);
            }
        }
    }
}
