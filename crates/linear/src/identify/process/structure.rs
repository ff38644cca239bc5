//! The model of one output: a channel from each input, plus an offset, a drift and a noise model.

use faer::Col;

use super::MAX_DEAD_TIME;
use super::basis::OrthonormalBasis;
use super::channel::{Channel, InputLevels, Poles};
use crate::identify::criterion::NoiseModel;

/// The structure and the nonlinear parameters of one output's model.
#[derive(Clone)]
pub(super) struct Structure {
    /// A channel for each input.
    pub(super) channels: Vec<Channel>,
    pub(super) has_offset: bool,
    /// The degree of a polynomial in time that is added to the output.
    pub(super) drift_degree: usize,
    /// `Some(skipped_rows)` if each record has an unknown initial state; its first `skipped_rows`
    /// depend on earlier inputs, and are ignored. `None` if each record begins in equilibrium.
    pub(super) free_initial_state: Option<usize>,
    /// Whitens the errors, so that a low-frequency disturbance does not bias the dynamics.
    pub(super) noise: Option<NoiseModel>,
}

impl Structure {
    pub(super) fn with_channel(&self, input: usize, channel: Channel) -> Self {
        let mut structure = self.clone();
        structure.channels[input] = channel;
        structure
    }

    /// Sets the number of skipped rows to what the lags require, if the initial state is free.
    pub(super) fn with_updated_skipped_rows(mut self) -> Self {
        let max_lag = self.channels.iter().map(|channel| channel.lag).fold(0.0, f64::max);
        self.free_initial_state =
            self.free_initial_state.map(|_| (max_lag.round() as usize).saturating_sub(1));
        self
    }

    /// The number of ignored rows at the beginning of each record.
    pub(super) fn get_skipped_rows(&self) -> usize {
        self.free_initial_state.unwrap_or(0)
    }

    /// Converts the poles and the lags to a period that is shorter by `factor`.
    pub(super) fn upsample(mut self, factor: usize) -> Self {
        self.noise = None;
        let exponent = (factor as f64).recip();
        for channel in self.channels.iter_mut().filter(|channel| channel.is_connected()) {
            let Poles { real, pairs } = channel.compute_poles();
            let poles = Poles {
                real: real.iter().map(|pole| pole.max(1e-3).powf(exponent)).collect(),
                pairs: pairs.iter().map(|pole| pole.powf(exponent)).collect(),
            };
            *channel = channel.with_poles(&poles);
            channel.lag = ((channel.lag - 0.5) * factor as f64).clamp(1.0, MAX_DEAD_TIME as f64);
        }
        self
    }

    /// Applies the noise model's whitening filter, if there is one.
    pub(super) fn whiten(&self, values: &mut [f64]) {
        if let Some(noise) = self.noise {
            noise.whiten(values);
        }
    }

    pub(super) fn is_integrating(&self) -> bool {
        self.channels.iter().any(|channel| channel.has_integrator)
    }

    /// The index of the first regressor of `input`.
    pub(super) fn locate_channel_column(&self, input: usize) -> usize {
        self.channels[..input].iter().map(|channel| channel.term_count).sum()
    }

    /// The index of the first regressor after the channels': the offset, and then the drift.
    pub(super) fn locate_offset_column(&self) -> usize {
        self.locate_channel_column(self.channels.len())
    }

    /// A basis of the whitened responses to an initial state, over at most `row_count` rows.
    pub(super) fn build_free_response_basis(&self, row_count: usize) -> OrthonormalBasis {
        let count_response_rows = |channel: &Channel| {
            if channel.has_integrator || self.noise.is_some() {
                return row_count;
            }
            let Poles { real, pairs } = channel.compute_poles();
            let radii =
                real.iter().map(|pole| pole.abs()).chain(pairs.iter().map(|pole| pole.norm()));
            // After 35 time constants, the response is below the rounding error.
            let decay_rows = 10.0 - 35.0 / radii.fold(1e-9, f64::max).ln().min(-1e-12);
            row_count.min(decay_rows as usize)
        };
        let mut impulse =
            vec![0.0; self.channels.iter().map(count_response_rows).max().unwrap_or(0)];
        let mut basis = OrthonormalBasis::default();
        let Some(first) = impulse.first_mut() else { return basis };
        *first = 1.0;
        self.whiten(&mut impulse);
        for channel in &self.channels {
            let levels = InputLevels { prior: 0.0, reference: 0.0 };
            let mut insert = |_, response: &[f64]| basis.insert(response);
            channel.with_lag(0.0).visit_regressors(&impulse, levels, channel.order(), &mut insert);
        }
        basis
    }
}

/// A structure with its least-squares linear parameters.
#[derive(Clone)]
pub(super) struct Fit {
    pub(super) structure: Structure,
    /// The numerator of each channel, then the offset, then the drift polynomial.
    pub(super) coefficients: Vec<f64>,
    /// The residuals of all records, concatenated and whitened by the noise model.
    pub(super) residual: Col<f64>,
    pub(super) squared_error: f64,
}

impl Fit {
    /// The coefficients `βₖ` of the channel of `input`.
    pub(super) fn get_numerator(&self, input: usize) -> &[f64] {
        let first = self.structure.locate_channel_column(input);
        &self.coefficients[first..first + self.structure.channels[input].term_count]
    }

    pub(super) fn get_offset(&self) -> f64 {
        if self.structure.has_offset {
            self.coefficients[self.structure.locate_offset_column()]
        } else {
            0.0
        }
    }

    /// The linear drift over the longest record.
    pub(super) fn get_drift(&self) -> f64 {
        let index = self.structure.locate_offset_column() + usize::from(self.structure.has_offset);
        if self.structure.drift_degree > 0 { self.coefficients[index] } else { 0.0 }
    }
}
