//! An evolution strategy for the minimum of a noisy function.

use rand::RngExt;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use trimtab_sim::{Purpose, Seed};

/// The number of best candidates that update the distribution.
const ELITE_COUNT: usize = 8;
/// The fraction of each variance that one generation replaces.
const VARIANCE_LEARNING_RATE: f64 = 0.15;

/// Evaluates a candidate's cost on the episodes of a seed. Lower is better, and `None` means an interruption.
type CostFunction<'a> = &'a (dyn Fn(&[f64], Seed) -> Option<f64> + Sync);

/// A diagonal Gaussian over candidates, which each generation moves towards its best samples.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GainSearch {
    /// The mean of the distribution, which is the current estimate of the minimiser.
    pub mean: Vec<f64>,
    deviations: Vec<f64>,
    /// The number of completed generations.
    pub generation: u64,
}

impl GainSearch {
    /// The number of candidates in a generation.
    pub const POPULATION: usize = 32;

    /// A search about `mean`, with standard deviations of 1.
    pub fn new(mean: Vec<f64>) -> Self {
        Self { deviations: vec![1.0; mean.len()], mean, generation: 0 }
    }

    /// Runs one generation. All its candidates are scored with the same new seed (common random numbers).
    /// An interruption leaves the search unchanged.
    pub(super) fn advance(&mut self, seed: Seed, compute_cost: CostFunction) {
        let episode_seed = seed.derive(Purpose::Tuning, self.generation);
        let scored = self.sample_steps(seed).into_par_iter().with_max_len(1).map(|step| {
            let candidate: Vec<_> =
                self.mean.iter().zip(&step).map(|(mean, step)| mean + step).collect();
            Some((compute_cost(&candidate, episode_seed)?, step))
        });
        let Some(mut ranked): Option<Vec<_>> = scored.collect() else { return };
        ranked.sort_by(|(a, _), (b, _)| a.total_cmp(b));

        let weights: Vec<_> =
            (1..=ELITE_COUNT).map(|rank| ((ELITE_COUNT as f64 + 0.5) / rank as f64).ln()).collect();
        let weight_sum: f64 = weights.iter().sum();
        for (i, (mean, deviation)) in self.mean.iter_mut().zip(&mut self.deviations).enumerate() {
            let compute_moment = |power: i32| {
                let terms =
                    weights.iter().zip(&ranked).map(|(w, (_, step))| w * step[i].powi(power));
                terms.sum::<f64>() / weight_sum
            };
            *mean += compute_moment(1);
            let retained_variance = (1.0 - VARIANCE_LEARNING_RATE) * deviation.powi(2);
            *deviation = (retained_variance + VARIANCE_LEARNING_RATE * compute_moment(2)).sqrt();
        }
        self.generation += 1;
    }

    /// The offsets of this generation's candidates from the mean, in antithetic pairs.
    fn sample_steps(&self, seed: Seed) -> Vec<Vec<f64>> {
        let mut stream = seed.create_stream(Purpose::Design, self.generation);
        let mut steps: Vec<Vec<f64>> = Vec::new();
        while steps.len() < Self::POPULATION {
            let step = self.deviations.iter().map(|d| d * stream.sample::<f64, _>(StandardNormal));
            let step: Vec<_> = step.collect();
            steps.push(step.iter().map(|value| -value).collect());
            steps.push(step);
        }
        steps
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn advance_converges_on_a_quadratic_and_ignores_an_interrupted_generation() {
        let mut search = GainSearch::new(vec![0.0; 2]);
        search.advance(Seed(0), &|_, _| None);
        assert!(search.generation == 0 && search.mean == [0.0; 2]);
        for _ in 0..100 {
            search
                .advance(Seed(0), &|z, _| Some((z[0] - 3.0).powi(2) + 10.0 * (z[1] + 1.0).powi(2)));
        }
        assert!((search.mean[0] - 3.0).hypot(search.mean[1] + 1.0) < 0.02, "{search:?}");
    }
}
