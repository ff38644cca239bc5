//! Model-free descent, with zeroth-order gradients from rollouts (section 4.2).

use super::gradient_estimator::{GradientEstimate, RolloutFunction, Sampler, mean};
use super::stepper::{CostChange, MAX_TRIALS, Stepper};
use super::{Estimator, IterationRecord, RolloutBatch, Rollouts};
use crate::dense::{compute_cholesky_factor, positive_or_one};
use crate::error::{CallbackError, check_interrupted, check_matrix};
use crate::{Error, InterruptCheck, Matrix, inverse};

/// The search has converged once this many iterations together save less than `TOLERANCE` of the cost.
const CONVERGENCE_WINDOW: usize = 30;
const TOLERANCE: f64 = 1e-4;
/// The maximum target for the relative cost increase that the perturbations cause.
const MAX_EXCESS_COST: f64 = 0.08;
/// The maximum number of entries in all gains of one batch.
const MAX_BATCH_ENTRIES: usize = 1 << 23;

/// The settings of [`search_by_rollouts`].
#[derive(Clone, Copy, Debug)]
pub struct ZerothOrderSettings {
    /// The gradient estimator.
    pub estimator: Estimator,
    /// Whether the gradient is multiplied by the inverse of the state covariance.
    pub natural: bool,
    /// The maximum number of rollouts; by default 10⁷ for one point, and 2·10⁶ for two.
    pub rollouts: Option<u64>,
    /// The seed of the perturbations, and of the rollouts' seeds.
    pub seed: u64,
}

/// The result of [`search_by_rollouts`].
#[derive(Clone, Debug)]
pub struct ZerothOrderResult {
    /// The final gain.
    pub k: Matrix,
    /// The number of rollouts, including those of the line search.
    pub rollouts: u64,
    /// One record for each iteration, indexed by rollouts. The cost is the batch's mean, and the error
    /// is the square root of the step's relative cost decrease.
    pub history: Vec<IterationRecord>,
    /// The gain of each record in `history`.
    pub gains: Vec<Matrix>,
}

/// Descends from the stabilising gain `start`.
///
/// The perturbation radius, the batch size and the step size all adapt to the rollouts. The radius is
/// kept where it adds a small fraction to the cost. The batch grows when noise dominates the gradient.
/// A step is rejected if it significantly increases the cost for the same seeds.
///
/// # Errors
/// An error of `plant`; or if the rollouts under `start` diverge, or upon interruption.
pub fn search_by_rollouts<E: From<Error>>(
    plant: &mut dyn Rollouts<E>,
    start: &Matrix,
    settings: &ZerothOrderSettings,
    interrupted: InterruptCheck,
) -> Result<ZerothOrderResult, E> {
    let mut callback_error = CallbackError::new();
    let mut run_rollouts =
        |gains: &[f64], seeds: &[u64]| callback_error.capture(plant.run(gains, seeds));
    let result = ZerothOrderSearch::new(&mut run_rollouts, start, *settings).run(interrupted);
    callback_error.restore(result)
}

struct ZerothOrderSearch<'a> {
    settings: ZerothOrderSettings,
    sampler: Sampler<'a>,
    stepper: Stepper,
    k: Matrix,
    rollout_budget: u64,
    batch_size: usize,
    /// The norm of the perturbations.
    radius: f64,
    /// The target for the relative cost increase that the perturbations cause.
    excess_cost: f64,
    history: Vec<IterationRecord>,
    gains: Vec<Matrix>,
}

impl<'a> ZerothOrderSearch<'a> {
    fn new(
        run_rollouts: &'a mut RolloutFunction<'a>,
        start: &Matrix,
        settings: ZerothOrderSettings,
    ) -> Self {
        let entry_count = start.nrows() * start.ncols();
        let (default_budget, excess_cost, batch_size) = match settings.estimator {
            Estimator::OnePoint => (10_000_000, MAX_EXCESS_COST, 256 + 32 * entry_count),
            Estimator::TwoPoint => (2_000_000, 0.005, 32 + 4 * entry_count),
        };
        let radius = 0.05 * positive_or_one(start.norm_l2());
        Self {
            settings,
            sampler: Sampler::new(run_rollouts, settings.seed),
            stepper: Stepper::new(radius),
            k: start.clone(),
            rollout_budget: settings.rollouts.unwrap_or(default_budget),
            batch_size,
            radius,
            excess_cost,
            history: Vec::new(),
            gains: Vec::new(),
        }
    }

    fn run(mut self, interrupted: InterruptCheck) -> Result<ZerothOrderResult, Error> {
        check_matrix("K0", &self.k, self.k.shape())?;
        while !self.has_converged() && (self.history.is_empty() || self.can_afford_iteration()) {
            check_interrupted(interrupted)?;
            self.iterate()?;
        }
        if self.history.len() == 1 {
            let budget = self.rollout_budget;
            return Err(Error::Unsupported(format!(
                "{budget} rollouts are too few to make a step and check it"
            )));
        }
        // The last step has not been validated on new seeds, so the gain before it is returned.
        Ok(ZerothOrderResult {
            k: self.gains.last().cloned().unwrap_or(self.k),
            rollouts: self.sampler.rollout_count,
            history: self.history,
            gains: self.gains,
        })
    }

    /// The one-point estimator is too noisy to distinguish slow progress from none.
    fn has_converged(&self) -> bool {
        let recent = self.history.iter().rev().take(CONVERGENCE_WINDOW);
        self.settings.estimator == Estimator::TwoPoint
            && self.history.len() > CONVERGENCE_WINDOW
            && recent.map(|record| record.error.powi(2)).sum::<f64>() < TOLERANCE
    }

    /// The number of seeds on which the costs before and after a step are compared.
    fn count_validation_seeds(&self) -> usize {
        self.batch_size.min(256 + self.batch_size / 8)
    }

    fn can_afford_iteration(&self) -> bool {
        let max_rollouts = 2 * self.batch_size + (1 + MAX_TRIALS) * self.count_validation_seeds();
        self.sampler.rollout_count + max_rollouts as u64 <= self.rollout_budget
    }

    fn iterate(&mut self) -> Result<(), Error> {
        let seeds = self.sampler.draw_seeds(self.batch_size);
        let validation_seeds = &seeds[..self.count_validation_seeds()];
        let baseline = self.sampler.run_unperturbed(&self.k, validation_seeds)?;
        let cost = mean(&baseline.costs);
        let at = self.sampler.rollout_count as f64;
        if !cost.is_finite() {
            return self.revert_step();
        }
        self.gains.push(self.k.clone());

        let preconditioner = self.build_preconditioner(&baseline)?;
        let radius = self.radius;
        let scaling = &preconditioner * radius;
        let estimate =
            self.sampler.estimate_gradient(self.settings.estimator, &self.k, &scaling, &seeds)?;
        let is_local = self.adapt_radius(&estimate, &baseline.costs);
        let gradient_norm = estimate.gradient.norm_l2();
        let mut error = 1.0;
        if is_local && gradient_norm > 0.0 {
            let mut measure_change = |trial: &Matrix| {
                let costs = self.sampler.run_unperturbed(trial, validation_seeds)?.costs;
                let (mean, deviation) = compare_costs(&costs, &baseline.costs);
                Ok(CostChange { mean, standard_error: deviation / (costs.len() as f64).sqrt() })
            };
            let direction = &estimate.gradient * preconditioner / gradient_norm;
            let change = self.stepper.take_step(
                &mut self.k,
                direction,
                gradient_norm / radius,
                &mut measure_change,
            )?;
            let decrease = change.map_or(0.0, |change| (-change.mean).max(change.standard_error));
            error = (decrease / cost.abs()).sqrt();
            if estimate.gradient.squared_norm_l2() - estimate.variance < estimate.variance {
                self.grow_batch();
            } else if !change.is_some_and(CostChange::is_significant_decrease)
                && self.excess_cost > TOLERANCE
            {
                // An accurate gradient that gives no decrease is biased by too large a radius.
                self.excess_cost *= if change.is_some() { 0.93 } else { 0.6 };
                error = error.max(0.01);
            }
        }
        self.history.push(IterationRecord { at, cost, error });
        Ok(())
    }

    /// Returns to the previous gain, after a step that passed its validation but diverges on new seeds.
    fn revert_step(&mut self) -> Result<(), Error> {
        let property = "stabilising, but its rollouts diverge";
        self.k = self.gains.last().cloned().ok_or(Error::Property { name: "K0", property })?;
        self.stepper = Stepper::new(self.stepper.length / 4.0);
        Ok(())
    }

    /// The identity; or for the natural gradient, `W` with `WᵀW` proportional to the inverse state covariance.
    ///
    /// Perturbing along `UW` gives the natural gradient directly. Multiplying the plain estimate by that
    /// inverse would amplify its noise by the covariance's condition number.
    fn build_preconditioner(&self, baseline: &RolloutBatch) -> Result<Matrix, Error> {
        let identity = Matrix::identity(self.k.ncols(), self.k.ncols());
        if !self.settings.natural {
            return Ok(identity);
        }
        let covariance = baseline.state_covariance.as_ref().ok_or_else(|| {
            Error::Unsupported("the natural gradient needs the states of the rollouts".into())
        })?;
        let regularised = covariance / covariance.norm_max() + identity * 1e-9;
        let whitening = inverse(&compute_cholesky_factor("the states' covariance", &regularised)?);
        Ok(&whitening / whitening.norm_max())
    }

    /// Moves the radius towards its target. Returns whether it was small enough for `estimate` to be used.
    fn adapt_radius(&mut self, estimate: &GradientEstimate, baseline_costs: &[f64]) -> bool {
        let cost = mean(baseline_costs);
        let (increase, deviation) = compare_costs(&estimate.costs, baseline_costs);
        let excess = increase / cost.abs();
        // If equal seeds give unequal costs, the effect of the perturbations must exceed that noise.
        let target = (0.1 * deviation / cost.abs()).min(MAX_EXCESS_COST).max(self.excess_cost);
        let is_local = excess < 4.0 * target && mean(&estimate.costs) - cost < cost.abs();
        self.radius *=
            if is_local { (target / excess.max(1e-9)).powf(0.25).clamp(0.7, 1.5) } else { 0.5 };
        is_local
    }

    fn grow_batch(&mut self) {
        let entry_count = self.k.nrows() * self.k.ncols();
        let max_size = (MAX_BATCH_ENTRIES / entry_count).min(self.rollout_budget as usize / 100);
        self.batch_size = (self.batch_size * 3 / 2).min(max_size).max(self.batch_size);
    }
}

/// The mean and the standard deviation of `after − before`, over the length of the shorter slice.
fn compare_costs(after: &[f64], before: &[f64]) -> (f64, f64) {
    let changes: Vec<_> = after.iter().zip(before).map(|(after, before)| after - before).collect();
    let mean_change = mean(&changes);
    let sum_of_squares: f64 = changes.iter().map(|change| (change - mean_change).powi(2)).sum();
    (mean_change, (sum_of_squares / changes.len() as f64).sqrt())
}
