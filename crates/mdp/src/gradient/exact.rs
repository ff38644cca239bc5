//! Gradient ascent on the softmax policy `π(a|s) ∝ exp θ(s, a)`, with exact gradients from the
//! model.

use super::{IterationRecord, LearnedPolicy};
use crate::error::check_interrupted;
use crate::vector::{add_scaled, argmax, dot, find_max, find_min_max};
use crate::{Error, InterruptCheck, Mdp, Policy, Stop};

/// The largest change of any θ in a line search. A longer step could end on a plateau.
const MAX_PARAMETER_CHANGE: f64 = 2.0;
const MAX_BACKTRACKS: usize = 40;
/// The fraction of the predicted increase that a line search requires.
const ARMIJO_FRACTION: f64 = 0.3;
/// The factor by which the adaptive natural step grows in each iteration.
const NATURAL_STEP_GROWTH: f64 = 1.5;

/// The ascent direction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum GradientKind {
    /// `∂V(μ)/∂θ(s, a) = d_μ(s) π(a|s) A(s, a)/(1 − γ)`.
    Plain,
    /// The gradient of `V(μ) + λ·mean log π(a|s)`, with a fixed λ. With `None`, λ is halved
    /// whenever the gradient is small.
    Regularised(Option<f64>),
    /// `F⁺∇V = A/(1 − γ)`, which does not depend on μ.
    Natural,
}

/// The settings of [`run_gradient_ascent`].
#[derive(Clone, Copy, Debug)]
pub struct AscentSettings<'a> {
    /// The ascent direction.
    pub kind: GradientKind,
    /// A fixed step size η, or `None` for an adaptive one.
    pub step: Option<f64>,
    /// The start distribution of the objective.
    pub mu: &'a [f64],
    /// The start distribution of the values in the history.
    pub rho: &'a [f64],
    /// The tolerance applies to [`Mdp::bound_suboptimality`].
    pub stop: Stop,
}

/// Softmax parameters θ, with their policy and its values.
pub struct SoftmaxPoint<'a> {
    mdp: &'a Mdp,
    theta: Vec<f64>,
    policy: Policy,
    values: Vec<f64>,
}

impl<'a> SoftmaxPoint<'a> {
    /// Evaluates the policy with the parameters `theta`, one per pair.
    ///
    /// # Errors
    /// As [`Mdp::evaluate`].
    pub fn new(mdp: &'a Mdp, theta: Vec<f64>, interrupted: InterruptCheck) -> Result<Self, Error> {
        let policy = Policy::softmax(mdp, theta.clone());
        Ok(Self { mdp, theta, values: mdp.evaluate(&policy, interrupted)?, policy })
    }

    /// `V(μ) + λ/(|S||A|) Σ log π(a|s)`.
    pub fn compute_objective(&self, mu: &[f64], lambda: f64) -> f64 {
        let allowed_pairs = (0..self.theta.len()).filter(|pair| self.mdp.is_allowed(*pair));
        let log_probabilities =
            allowed_pairs.map(|pair| self.policy.probabilities[pair].max(f64::MIN_POSITIVE).ln());
        dot(mu, &self.values) + lambda * log_probabilities.sum::<f64>() / self.theta.len() as f64
    }

    /// The gradient of [`compute_objective`](Self::compute_objective) with respect to θ.
    ///
    /// # Errors
    /// As [`Mdp::compute_occupancy`].
    pub fn compute_gradient(
        &self,
        mu: &[f64],
        lambda: f64,
        interrupted: InterruptCheck,
    ) -> Result<Vec<f64>, Error> {
        let mdp = self.mdp;
        let barrier_weight = lambda / self.theta.len() as f64;
        let occupancy = mdp.compute_occupancy(&self.policy, mu, interrupted)?;
        // Each advantage is replaced with the entry of the gradient.
        let mut gradient = mdp.compute_advantages(&self.values);
        for (state, occupancy) in occupancy.iter().enumerate() {
            let allowed_pairs = mdp.get_pairs(state).filter(|pair| mdp.is_allowed(*pair));
            let allowed_count = allowed_pairs.clone().count() as f64;
            for pair in allowed_pairs {
                let probability = self.policy.probabilities[pair];
                gradient[pair] = occupancy * probability * gradient[pair] / (1.0 - mdp.discount)
                    + barrier_weight * (1.0 - allowed_count * probability);
            }
        }
        Ok(gradient)
    }

    /// The point at `θ + step·direction`.
    fn take_step(
        &self,
        step: f64,
        direction: &[f64],
        interrupted: InterruptCheck,
    ) -> Result<Self, Error> {
        let mut theta = self.theta.clone();
        add_scaled(&mut theta, step, direction);
        // Only differences within a state matter, and `exp` underflows long before this floor.
        for row in theta.chunks_mut(self.mdp.action_count) {
            let max_logit = row[argmax(row)];
            row.iter_mut().for_each(|logit| *logit = (*logit - max_logit).max(-1e100));
        }
        Self::new(self.mdp, theta, interrupted)
    }

    fn is_optimal(&self, tolerance: f64) -> bool {
        let (min, max) = find_min_max(self.values.iter().copied());
        self.mdp.bound_suboptimality(&self.values) <= tolerance * max.max(-min)
    }
}

/// The state of [`run_gradient_ascent`] between iterations.
struct Ascent<'a> {
    settings: &'a AscentSettings<'a>,
    point: SoftmaxPoint<'a>,
    reward_range: f64,
    lambda: f64,
    last_step: f64,
    interrupted: InterruptCheck<'a>,
}

impl Ascent<'_> {
    /// Runs one iteration. Returns false if the line search finds no improvement.
    fn iterate(&mut self) -> Result<bool, Error> {
        let AscentSettings { kind, step, mu, .. } = *self.settings;
        if kind == GradientKind::Natural {
            self.take_natural_step()?;
            return Ok(true);
        }
        let gradient = self.point.compute_gradient(mu, self.lambda, self.interrupted)?;
        let max_norm = find_max(gradient.iter().map(|entry| entry.abs()));
        if kind == GradientKind::Regularised(None)
            && max_norm <= self.lambda / (2 * gradient.len()) as f64
        {
            // The suboptimality is now at most 2λ/(1 − γ) times the mismatch coefficient.
            self.lambda /= 2.0;
        } else if let Some(step) = step {
            self.point = self.point.take_step(step, &gradient, self.interrupted)?;
        } else {
            self.last_step = (2.0 * self.last_step).min(MAX_PARAMETER_CHANGE / max_norm);
            return self.search_line(&gradient);
        }
        Ok(true)
    }

    /// Every step size improves the policy, and growing ones converge linearly.
    fn take_natural_step(&mut self) -> Result<(), Error> {
        let mdp = self.point.mdp;
        let adaptive_step = (NATURAL_STEP_GROWTH * self.last_step).min(1e12 / self.reward_range);
        self.last_step = self.settings.step.unwrap_or(adaptive_step);
        let advantages = mdp.compute_advantages(&self.point.values);
        self.point = self.point.take_step(
            self.last_step / (1.0 - mdp.discount),
            &advantages,
            self.interrupted,
        )?;
        Ok(())
    }

    /// Armijo backtracking along `gradient`, from `last_step`. Returns whether a step was accepted.
    fn search_line(&mut self, gradient: &[f64]) -> Result<bool, Error> {
        let objective = self.point.compute_objective(self.settings.mu, self.lambda);
        let squared_norm = dot(gradient, gradient);
        for _ in 0..MAX_BACKTRACKS {
            let candidate = self.point.take_step(self.last_step, gradient, self.interrupted)?;
            let threshold = objective + ARMIJO_FRACTION * self.last_step * squared_norm;
            if candidate.compute_objective(self.settings.mu, self.lambda) > threshold {
                self.point = candidate;
                return Ok(true);
            }
            self.last_step /= 2.0;
        }
        Ok(false)
    }
}

/// Repeats `θ ← θ + η·direction`, from the uniform policy.
///
/// # Errors
/// As [`Mdp::compute_occupancy`].
pub fn run_gradient_ascent(
    mdp: &Mdp,
    settings: &AscentSettings,
    interrupted: InterruptCheck,
) -> Result<LearnedPolicy, Error> {
    mdp.require_discount("a policy gradient")?;
    let reward_range = mdp.compute_reward_range();
    let mut ascent = Ascent {
        settings,
        point: SoftmaxPoint::new(mdp, vec![0.0; mdp.pair_count()], interrupted)?,
        reward_range,
        lambda: match settings.kind {
            GradientKind::Regularised(lambda) => lambda.unwrap_or(reward_range),
            _ => 0.0,
        },
        last_step: (1.0 - mdp.discount) / reward_range,
        interrupted,
    };
    let mut history = Vec::new();
    loop {
        check_interrupted(interrupted)?;
        let value = dot(settings.rho, &ascent.point.values);
        history.push(IterationRecord { iteration: history.len(), value, fit: None });
        let converged = ascent.point.is_optimal(settings.stop.tolerance);
        if converged || history.len() > settings.stop.max_iterations || !ascent.iterate()? {
            let SoftmaxPoint { policy, values, .. } = ascent.point;
            return Ok(LearnedPolicy { policy, values, history, converged });
        }
    }
}
