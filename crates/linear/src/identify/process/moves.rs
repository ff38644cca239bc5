//! The moves of the structure search. Each tries some neighbours of the best structure.

use std::f64::consts::TAU;

use super::channel::{Channel, Poles, compute_real_pole};
use super::lag_scan::iter_geometric;
use super::search::Search;
use super::structure::Structure;
use crate::Complex;
use crate::identify::InitialState;
use crate::identify::algebra::dot;
use crate::identify::criterion::NoiseModel;

/// A noise model is tried if it predicts this fraction of the residual's variance.
const MIN_PREDICTED_FRACTION: f64 = 0.1;

/// Variants of `channel` with `term_count` numerator terms: each of `pole_sets` at the present lag
/// and at shorter lags.
fn list_variants(channel: &Channel, pole_sets: &[Poles], term_count: usize) -> Vec<Channel> {
    let reductions = [0.0].into_iter().chain(iter_geometric(1.0, 3.0, channel.lag));
    let mut lags: Vec<_> =
        reductions.map(|reduction| (channel.lag.round() - reduction).max(1.0)).collect();
    lags.push(1.0);
    lags.dedup();
    let channel = channel.with_term_count(term_count);
    pole_sets
        .iter()
        .flat_map(|poles| lags.iter().map(|lag| channel.with_poles(poles).with_lag(*lag)))
        .collect()
}

/// `poles` plus one damped complex pair, for each oscillation period of a grid up to `duration`.
fn list_with_extra_pair(poles: &Poles, duration: f64) -> Vec<Poles> {
    let add_pair = |period: f64| {
        let mut poles = poles.clone();
        poles.pairs.push((Complex::new(-0.25, 1.0) * TAU / period).exp());
        poles
    };
    iter_geometric(3.0, 2.0, duration).map(add_pair).collect()
}

impl Search<'_> {
    /// Tries first-order channels for `input`: without dead time, and at the lags of a grid search.
    pub(super) fn restart_channel(&mut self, input: usize) {
        let base = self.best.structure.clone();
        let channels = self.regression.scan_lags(&base, input);
        let undelayed = channels.iter().map(|channel| channel.with_lag(1.0)).collect();
        self.try_channels(&base, input, undelayed, 1);
        self.try_channels(&base, input, channels, 2);
    }

    /// Tries adding a real pole, replacing a real pole by a complex pair, and adding a complex pair.
    pub(super) fn add_pole(&mut self, input: usize) {
        let base = self.best.structure.clone();
        let channel = &base.channels[input];
        let poles = channel.compute_poles();
        let duration = self.regression.duration();
        let add_real_pole = |time_constant: f64| {
            let mut poles = poles.clone();
            poles.real.push(compute_real_pole(time_constant));
            poles
        };
        let mut one_more: Vec<_> =
            iter_geometric(0.5, 3.0, duration / 2.0).map(add_real_pole).collect();
        if let Some((_, slower)) = poles.real.split_first() {
            one_more.extend(list_with_extra_pair(
                &Poles { real: slower.to_vec(), ..poles.clone() },
                duration,
            ));
        }
        let two_more = list_with_extra_pair(&poles, duration);
        self.try_channels(&base, input, list_variants(channel, &one_more, channel.term_count), 1);
        self.try_channels(&base, input, list_variants(channel, &one_more, channel.order() + 1), 2);
        self.try_channels(&base, input, list_variants(channel, &two_more, channel.order() + 2), 1);
    }

    /// Tries removing a real pole, whose time constant may be added to the dead time, and replacing
    /// a complex pair by a real pole.
    pub(super) fn remove_pole(&mut self, input: usize) {
        let base = self.best.structure.clone();
        let channel = &base.channels[input];
        let poles = channel.compute_poles();
        let mut channels = Vec::new();
        for index in 0..poles.real.len() + poles.pairs.len() {
            let mut remaining = poles.clone();
            let removed_radius = match index.checked_sub(poles.real.len()) {
                None => remaining.real.remove(index).max(0.0),
                Some(pair_index) => {
                    remaining.real.push(remaining.pairs.remove(pair_index).norm());
                    0.0
                }
            };
            let mut reduced = channel.with_poles(&remaining);
            reduced.term_count = reduced.term_count.min(reduced.order()).max(1);
            let lag = (channel.lag + removed_radius / (1.0 - removed_radius))
                .min(self.regression.max_lag);
            channels.extend([reduced.with_lag(lag), reduced]);
        }
        self.try_channels(&base, input, channels, 1);
    }

    /// Tries one more zero, and each smaller number of zeros.
    pub(super) fn vary_zeros(&mut self, input: usize) {
        let base = self.best.structure.clone();
        let channel = &base.channels[input];
        let extra_lags =
            [self.regression.min_lag, (channel.lag.ceil() + 1.0).min(self.regression.max_lag)];
        let term_counts = 1..=(channel.term_count + 1).min(channel.order() + 1);
        for term_count in term_counts.filter(|count| *count != channel.term_count) {
            let mut channels = list_variants(channel, &[channel.compute_poles()], term_count);
            channels
                .extend(extra_lags.map(|lag| channel.with_term_count(term_count).with_lag(lag)));
            self.try_channels(&base, input, channels, 1);
        }
    }

    /// Tries removing the integrator, or substituting one for a drift or for a pole slower than the log.
    pub(super) fn toggle_integrator(&mut self, input: usize) {
        let base = self.best.structure.clone();
        let channel = &base.channels[input];
        let duration = self.regression.duration();
        let mut poles = channel.compute_poles();
        poles.real.sort_by(f64::total_cmp);
        let has_slow_pole = poles.real.pop_if(|pole| (1.0 - *pole) * duration < 1.0).is_some();
        if !channel.is_connected()
            || !(channel.has_integrator || has_slow_pole || base.drift_degree > 0)
        {
            return;
        }
        let toggled = Channel { has_integrator: !channel.has_integrator, ..channel.clone() }
            .with_poles(&poles);
        let mut channels = vec![toggled.clone()];
        if channel.has_integrator {
            channels.push(toggled.with_term_count((channel.term_count - 1).max(1)));
            poles.real.push(1.0 - 3.0 / duration);
            channels.push(toggled.with_term_count(channel.term_count).with_poles(&poles));
        }
        let allows_drift =
            toggled.has_integrator && self.regression.initial_state == InitialState::Unknown;
        for drift_degree in 0..=usize::from(allows_drift) {
            self.try_channels(
                &Structure { drift_degree, ..base.clone() },
                input,
                channels.clone(),
                3,
            );
        }
    }

    /// Tries toggling the free initial state and the drift, or for records from rest the offset.
    pub(super) fn vary_nuisance_terms(&mut self) {
        let base = self.best.structure.clone();
        if self.regression.initial_state == InitialState::Rest {
            return self
                .try_structure(Structure { has_offset: !base.has_offset, ..base }, self.inputs());
        }
        if self.regression.allows_free_initial_state {
            let free_initial_state = base.free_initial_state.xor(Some(0));
            self.try_structure(Structure { free_initial_state, ..base.clone() }, self.inputs());
        }
        // Under feedback, prewhitening removes a drift.
        if !self.regression.has_feedback {
            let drift_degree =
                if base.drift_degree == 0 { 1 } else { base.drift_degree.saturating_sub(2) };
            self.try_structure(
                Structure { drift_degree, ..self.best.structure.clone() },
                self.inputs(),
            );
        }
    }

    /// Tries no noise model, and the noise model of the residual. With the latter, a pole that only
    /// fitted the disturbance becomes removable.
    pub(super) fn vary_noise_model(&mut self) {
        let base = self.best.structure.clone();
        let errors = self.regression.compute_errors(&self.best);
        let (noise, explained) =
            NoiseModel::fit(&errors.iter().map(Vec::as_slice).collect::<Vec<_>>());
        let squared_error: f64 = errors.iter().map(|values| dot(values, values)).sum();
        if base.noise.is_some() {
            self.try_structure(Structure { noise: None, ..base.clone() }, self.inputs());
        }
        if !self.regression.has_feedback && explained > MIN_PREDICTED_FRACTION * squared_error {
            self.try_structure(Structure { noise: Some(noise), ..base }, self.inputs());
        }
    }

    /// Tries removing the channel of each input, unless it is the only input of an open loop.
    pub(super) fn disconnect_ineffective_inputs(&mut self) {
        if self.inputs().len() <= 1 && !self.regression.has_feedback {
            return;
        }
        for input in self.inputs() {
            if !self.get_channel(input).is_connected() {
                continue;
            }
            let structure = self.best.structure.with_channel(input, Channel::default());
            // Without this bound, a noise model could replace an input that has a large effect.
            if self.regression.solve(structure.clone()).squared_error
                < 2.0 * self.best.squared_error
            {
                self.try_structure(structure, self.select_refitted_inputs(input));
            }
        }
    }
}
