//! Running normalisation of observations and returns.

use serde::{Deserialize, Serialize};

use crate::nn::network::Network;
use crate::nn::scaling::{Moments, Scaling};

/// The factors by which the weight of old samples decays in each iteration.
const RETURN_DECAY: f64 = 0.9;
const OBSERVATION_DECAY: f64 = 0.95;

/// The scalings of the networks' inputs and of the critics' outputs.
///
/// Old samples decay, or the large excursions of early training would hide the detail of later
/// episodes. As in PopArt, each update rescales the networks so that their functions are unchanged.
/// The first update does not, because the initial weights assume normalised data.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Normaliser {
    observations: Vec<Moments>,
    returns: Moments,
}

impl Normaliser {
    pub(crate) fn new(observation_count: usize) -> Self {
        Self {
            observations: vec![Moments::default(); observation_count],
            returns: Moments::default(),
        }
    }

    pub(crate) fn get_observation_scalings(&self) -> Vec<Scaling> {
        self.observations.iter().copied().map(Moments::to_scaling).collect()
    }

    pub(crate) fn get_return_scaling(&self) -> Scaling {
        self.returns.to_scaling()
    }

    /// Decays the return moments, adds `batches`, and rescales the outputs of `critics`.
    pub(crate) fn update_returns<'a>(
        &mut self,
        batches: impl IntoIterator<Item = Moments>,
        critics: impl IntoIterator<Item = &'a mut Network>,
    ) {
        let old = self.get_return_scaling();
        let is_first_update = self.returns.is_empty();
        self.returns.decay(RETURN_DECAY);
        batches.into_iter().for_each(|batch| self.returns.merge(batch));
        if !is_first_update {
            critics
                .into_iter()
                .for_each(|critic| critic.rescale_outputs(old, self.get_return_scaling()));
        }
    }

    /// Adds `batch` to the observation moments, without decay and without rescaling any network.
    pub(crate) fn add_observations(&mut self, batch: &[Moments]) {
        self.observations.iter_mut().zip(batch).for_each(|(total, moments)| total.merge(*moments));
    }

    /// Decays the observation moments, adds `batches`, and rescales the inputs of `networks`.
    pub(crate) fn update_observations<'a, 'b>(
        &mut self,
        batches: impl IntoIterator<Item = &'b [Moments]>,
        networks: impl IntoIterator<Item = &'a mut Network>,
    ) {
        let old = self.get_observation_scalings();
        let is_first_update = self.observations.iter().all(Moments::is_empty);
        self.observations.iter_mut().for_each(|moments| moments.decay(OBSERVATION_DECAY));
        batches.into_iter().for_each(|batch| self.add_observations(batch));
        if !is_first_update {
            let new = self.get_observation_scalings();
            networks.into_iter().for_each(|network| network.rescale_inputs(&old, &new));
        }
    }
}
