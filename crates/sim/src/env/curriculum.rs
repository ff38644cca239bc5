//! A curriculum: training samples most often the conditions whose outcome is least certain.

use rand::distr::Distribution;
use rand::distr::weighted::WeightedIndex;
use serde::{Deserialize, Serialize};

use crate::Stream;

/// The weight of each new episode in the moving average of a success rate.
const SMOOTHING_FACTOR: f32 = 0.02;
/// The sampling weight of conditions that always succeed or always fail.
const MIN_WEIGHT: f32 = 0.03;

/// The recent success rate `p` under each of several conditions, which are sampled with weight `p(1 − p)`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Curriculum {
    rates: Vec<f32>,
}

impl Curriculum {
    pub(super) fn new(conditions_count: usize) -> Self {
        Self { rates: vec![0.5; conditions_count] }
    }

    pub(super) fn record_episode(&mut self, conditions_index: usize, is_success: bool) {
        let rate = &mut self.rates[conditions_index];
        *rate += SMOOTHING_FACTOR * (f32::from(is_success) - *rate);
    }

    /// Samples the index of the next episode's conditions. `create_stream` is called only if there is a choice.
    pub(super) fn sample_index(&self, create_stream: impl FnOnce() -> Stream) -> usize {
        if self.rates.len() == 1 {
            return 0;
        }
        let weights = WeightedIndex::new(self.rates.iter().map(|p| MIN_WEIGHT + p * (1.0 - p)));
        weights.expect("the weights are positive").sample(&mut create_stream())
    }
}
