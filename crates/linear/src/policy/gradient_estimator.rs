//! Zeroth-order estimates of the gradient, from the costs of rollouts under perturbed gains.

use faer::MatRef;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;

use super::RolloutBatch;
use crate::{Error, Matrix, flatten_rows};

/// The gradient estimator, for `U` uniform on the unit sphere of the `d` entries of the gain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Estimator {
    /// The mean of `d·f(K + rU)·U/r`, with the batch's mean cost as a baseline. Each rollout has a different seed.
    OnePoint,
    /// The mean of `d·(f(K + rU) − f(K − rU))·U/2r`. Both rollouts of a pair have the same seed.
    TwoPoint,
}

/// [`Rollouts::run`](super::Rollouts::run), without its error type.
pub(super) type RolloutFunction<'a> = dyn FnMut(&[f64], &[u64]) -> Result<RolloutBatch, Error> + 'a;

/// Draws seeds and perturbations, and runs and counts rollouts.
pub(super) struct Sampler<'a> {
    run_rollouts: &'a mut RolloutFunction<'a>,
    rng: ChaCha8Rng,
    pub(super) rollout_count: u64,
}

/// The gradient estimate from one batch.
pub(super) struct GradientEstimate {
    /// The gradient in `U` of the cost of `K + U·scaling`.
    pub(super) gradient: Matrix,
    /// The expected squared error of `gradient`.
    pub(super) variance: f64,
    /// For each seed, the cost under the perturbed gain, or the mean of the pair's costs.
    pub(super) costs: Vec<f64>,
}

impl<'a> Sampler<'a> {
    pub(super) fn new(run_rollouts: &'a mut RolloutFunction<'a>, seed: u64) -> Self {
        Self { run_rollouts, rng: ChaCha8Rng::seed_from_u64(seed), rollout_count: 0 }
    }

    pub(super) fn draw_seeds(&mut self, count: usize) -> Vec<u64> {
        // Every random number generator accepts a seed of 32 bits.
        (0..count).map(|_| self.rng.random::<u32>().into()).collect()
    }

    /// Runs rollouts, and validates the shapes of their results.
    fn run_batch(
        &mut self,
        gains: &[f64],
        seeds: &[u64],
        state_count: usize,
    ) -> Result<RolloutBatch, Error> {
        let batch = (self.run_rollouts)(gains, seeds)?;
        self.rollout_count += seeds.len() as u64;
        if batch.costs.len() != seeds.len() {
            let found = (batch.costs.len(), 1);
            return Err(Error::Shape {
                name: "the batch of costs",
                found,
                expected: (seeds.len(), 1),
            });
        }
        let expected = (state_count, state_count);
        match batch.state_covariance.as_ref().map(Matrix::shape) {
            Some(found) if found != expected => {
                Err(Error::Shape { name: "the states' covariance", found, expected })
            }
            _ => Ok(batch),
        }
    }

    /// Runs one rollout under `k` for each seed.
    pub(super) fn run_unperturbed(
        &mut self,
        k: &Matrix,
        seeds: &[u64],
    ) -> Result<RolloutBatch, Error> {
        self.run_batch(&flatten_rows(k).repeat(seeds.len()), seeds, k.ncols())
    }

    /// `count` uniformly random unit vectors of this `dimension`, in sequence.
    fn draw_directions(&mut self, count: usize, dimension: usize) -> Vec<f64> {
        let mut directions: Vec<f64> =
            (0..count * dimension).map(|_| self.rng.sample(StandardNormal)).collect();
        for direction in directions.chunks_mut(dimension) {
            let length = direction.iter().map(|entry| entry * entry).sum::<f64>().sqrt();
            direction.iter_mut().for_each(|entry| *entry /= length);
        }
        directions
    }

    /// Estimates the gradient at `k` from the gains `K ± U·scaling`, with one direction `U` for each seed.
    pub(super) fn estimate_gradient(
        &mut self,
        estimator: Estimator,
        k: &Matrix,
        scaling: &Matrix,
        seeds: &[u64],
    ) -> Result<GradientEstimate, Error> {
        let centre = flatten_rows(k);
        let count = seeds.len() as f64;
        let directions = self.draw_directions(seeds.len(), centre.len());
        let stacked =
            MatRef::from_row_major_slice(&directions, directions.len() / k.ncols(), k.ncols());
        let perturbations = flatten_rows(&(stacked * scaling));
        let mut compute_costs = |sign: f64| {
            let gains: Vec<_> = perturbations
                .iter()
                .zip(centre.iter().cycle())
                .map(|(u, k)| k + sign * u)
                .collect();
            self.run_batch(&gains, seeds, k.ncols()).map(|batch| batch.costs)
        };
        let mut costs = compute_costs(1.0)?;
        // The one-point baseline contains each cost itself, and the divisor removes that bias.
        let (baselines, divisor) = match estimator {
            Estimator::OnePoint => (vec![mean(&costs); seeds.len()], 1.0 - count.recip()),
            Estimator::TwoPoint => (compute_costs(-1.0)?, 2.0),
        };
        let mut sum = vec![0.0; centre.len()];
        let mut sum_of_squares = 0.0;
        for ((cost, baseline), direction) in
            costs.iter().zip(&baselines).zip(directions.chunks(centre.len()))
        {
            let slope = centre.len() as f64 * (cost - baseline) / divisor;
            sum.iter_mut().zip(direction).for_each(|(sum, entry)| *sum += slope * entry);
            sum_of_squares += slope * slope;
        }
        let gradient = Matrix::from_fn(k.nrows(), k.ncols(), |i, j| sum[i * k.ncols() + j] / count);
        let variance = (sum_of_squares / count - gradient.squared_norm_l2()) / count;
        if estimator == Estimator::TwoPoint {
            costs.iter_mut().zip(baselines).for_each(|(cost, other)| *cost = cost.midpoint(other));
        }
        Ok(GradientEstimate { gradient, variance, costs })
    }
}

pub(super) fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}
