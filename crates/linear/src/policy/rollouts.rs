//! Rollouts under given gains: the only access that a model-free search has to the plant.

use faer::MatRef;
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use crate::dense::{compute_cholesky_factor, inner_product, sample_gaussian};
use crate::kernels::{invert, scale_and_shift};
use crate::smith::compute_cayley_shift;
use crate::{Error, Lqr, Matrix, Time};

/// Rollouts in one parallel task. It is fixed, so that sums do not depend on the number of threads.
const CHUNK_SIZE: usize = 256;
/// A rollout ends when the squared norm of its state has fallen to this fraction of the initial one.
const DECAY_THRESHOLD: f64 = 1e-6;
/// A rollout that has not ended after this many steps counts as divergent.
const MAX_STEPS: usize = 20_000;

/// The results of a batch of rollouts.
#[derive(Clone, Debug)]
pub struct RolloutBatch {
    /// The total cost of each rollout; not finite for one that diverged.
    pub costs: Vec<f64>,
    /// `Σ xxᵀ`, or `∫ xxᵀ dt`, summed over the rollouts. Only the natural gradient needs it.
    pub state_covariance: Option<Matrix>,
}

/// A plant that is accessible only through simulation or experiment.
pub trait Rollouts<E = Error> {
    /// Runs one rollout under `u = −Kx` for each seed. `gains` has each `K` in turn, in row-major order.
    ///
    /// Equal seeds should give equal initial states and disturbances; otherwise the search needs more rollouts.
    ///
    /// # Errors
    /// Defined by the implementation.
    fn run(&mut self, gains: &[f64], seeds: &[u64]) -> Result<RolloutBatch, E>;
}

type ChunkRunner<'a> = &'a (dyn Fn(&[f64], &[u64]) -> RolloutBatch + Sync);

/// Splits the rollouts into chunks, and calls `run_chunk` for each on the current thread pool.
pub fn run_in_chunks(gains: &[f64], seeds: &[u64], run_chunk: ChunkRunner) -> RolloutBatch {
    let chunks =
        gains.par_chunks(CHUNK_SIZE * gains.len() / seeds.len()).zip(seeds.par_chunks(CHUNK_SIZE));
    let batches: Vec<_> = chunks.map(|(gains, seeds)| run_chunk(gains, seeds)).collect();
    let costs = batches.iter().flat_map(|batch| batch.costs.iter().copied()).collect();
    let covariances = batches.into_iter().filter_map(|batch| batch.state_covariance);
    RolloutBatch { costs, state_covariance: covariances.reduce(|sum, covariance| sum + covariance) }
}

/// Computes the feedback and sums the quadratic cost, for rollouts that the caller simulates in lockstep.
pub struct RolloutAccumulator<'a> {
    lqr: &'a Lqr,
    gains: &'a [f64],
    inputs: Matrix,
    costs: Vec<f64>,
    state_covariance: Matrix,
}

impl<'a> RolloutAccumulator<'a> {
    /// An accumulator with the weights of `lqr`, for `gains` as in [`Rollouts::run`].
    pub fn new(lqr: &'a Lqr, gains: &'a [f64]) -> Self {
        let (n, m) = lqr.b.shape();
        let rollout_count = gains.len() / (m * n);
        Self {
            lqr,
            gains,
            inputs: Matrix::zeros(m, rollout_count),
            costs: vec![0.0; rollout_count],
            state_covariance: Matrix::zeros(n, n),
        }
    }

    /// Adds the cost of one step at `states`, and returns the inputs `u = −Kx`. Each rollout is one column.
    pub fn add_step(&mut self, states: &Matrix) -> &Matrix {
        let Lqr { b, q, r, s, .. } = self.lqr;
        let (n, m) = b.shape();
        for (index, gain) in self.gains.chunks(m * n).enumerate() {
            for (input, row) in self.inputs.col_as_slice_mut(index).iter_mut().zip(gain.chunks(n)) {
                *input =
                    -row.iter().zip(states.col_as_slice(index)).map(|(k, x)| k * x).sum::<f64>();
            }
        }
        let weighted_states = match s {
            Some(s) => q * states + s * &self.inputs * 2.0,
            None => q * states,
        };
        let weighted_inputs = r * &self.inputs;
        for (index, cost) in self.costs.iter_mut().enumerate() {
            *cost += states.col(index).transpose() * weighted_states.col(index)
                + self.inputs.col(index).transpose() * weighted_inputs.col(index);
        }
        self.state_covariance += states * states.transpose();
        &self.inputs
    }

    /// The totals over all steps.
    pub fn into_batch(self) -> RolloutBatch {
        RolloutBatch { costs: self.costs, state_covariance: Some(self.state_covariance) }
    }
}

/// A linear plant, simulated from random initial states of covariance Σ until the state has decayed.
///
/// Continuous time uses the implicit midpoint rule, under which the total cost is exact for any step size.
pub struct LinearRollouts {
    lqr: Lqr,
    /// `L` in `Σ = LLᵀ`.
    covariance_factor: Matrix,
}

impl LinearRollouts {
    /// The rollouts of the plant and the cost of `lqr`.
    ///
    /// # Errors
    /// If the shapes do not match, or `Σ` is not positive definite.
    pub fn new(lqr: &Lqr) -> Result<Self, Error> {
        let lqr = lqr.validate()?.into_owned();
        let covariance_factor = compute_cholesky_factor("Sigma", &lqr.get_initial_covariance())?;
        Ok(Self { lqr, covariance_factor })
    }

    fn run_batch(&self, gains: &[f64], seeds: &[u64]) -> RolloutBatch {
        let (n, m) = self.lqr.b.shape();
        run_in_chunks(gains, seeds, &|gains, seeds| {
            let mut sum = Matrix::zeros(n, n);
            let compute_cost = |(gain, seed): (&[f64], &u64)| {
                let k = MatRef::from_row_major_slice(gain, m, n).to_owned();
                let Some((cost, covariance)) = self.run_rollout(&k, *seed) else {
                    return f64::INFINITY;
                };
                sum += &covariance;
                cost
            };
            let costs = gains.chunks(m * n).zip(seeds).map(compute_cost).collect();
            RolloutBatch { costs, state_covariance: Some(sum) }
        })
    }

    /// The cost of one rollout and its `Σ xxᵀ`, or `None` if it diverges.
    fn run_rollout(&self, k: &Matrix, seed: u64) -> Option<(f64, Matrix)> {
        let Lqr { time, q, r, s, .. } = &self.lqr;
        let n = k.ncols();
        // Initial states on a sphere have the covariance of Gaussian ones, and costs of lower variance.
        let direction = sample_gaussian(n, 1, &mut ChaCha8Rng::seed_from_u64(seed));
        let mut x =
            &self.covariance_factor * &direction * ((n as f64).sqrt() / direction.norm_l2());
        let mut transition = self.lqr.closed_loop(k);
        if *time == Time::Continuous {
            // The midpoints, times the square root of the step size 2/γ, follow the recursion of the states.
            let gamma = compute_cayley_shift(&transition);
            scale_and_shift(&mut transition, -1.0, gamma);
            invert(&mut transition);
            x = &transition * x * (2.0 * gamma).sqrt();
            scale_and_shift(&mut transition, 2.0 * gamma, -1.0);
        }
        let trajectory = simulate_until_decayed(&transition, x.col_as_slice(0))?;
        let states = MatRef::from_column_major_slice(&trajectory, n, trajectory.len() / n);
        let covariance = states * states.transpose();
        let k_covariance = k * &covariance;
        let cross_term =
            s.as_ref().map_or(0.0, |s| inner_product(&k_covariance, &s.transpose().to_owned()));
        let cost = inner_product(q, &covariance) + inner_product(&(r * k), &k_covariance)
            - 2.0 * cross_term;
        Some((cost, covariance))
    }
}

impl<E> Rollouts<E> for LinearRollouts {
    fn run(&mut self, gains: &[f64], seeds: &[u64]) -> Result<RolloutBatch, E> {
        Ok(self.run_batch(gains, seeds))
    }
}

/// The states of `x⁺ = transition·x` in sequence, or `None` if they do not decay.
fn simulate_until_decayed(transition: &Matrix, initial_state: &[f64]) -> Option<Vec<f64>> {
    let n = initial_state.len();
    let squared_norm = |x: &[f64]| x.iter().map(|x| x * x).sum::<f64>();
    let initial_squared_norm = squared_norm(initial_state);
    let mut trajectory = initial_state.to_vec();
    for step in 0..MAX_STEPS {
        trajectory.resize(trajectory.len() + n, 0.0);
        let (x, next) = trajectory[step * n..].split_at_mut(n);
        for (j, x) in x.iter().enumerate() {
            next.iter_mut()
                .zip(transition.col_as_slice(j))
                .for_each(|(next, entry)| *next += entry * x);
        }
        match squared_norm(next) / initial_squared_norm {
            ..DECAY_THRESHOLD => return Some(trajectory),
            ..1e16 => {}
            _ => break,
        }
    }
    None
}
