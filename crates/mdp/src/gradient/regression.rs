//! Compatible function approximation: `min Σ (w·∇log π(a|s) − Â(s, a))²` over `w`, for sampled
//! states and all their actions.

use rand::RngExt;

use super::{FitErrors, PolicyClass};
use crate::conjugate_gradient::{SymmetricSystem, solve_conjugate_gradient};
use crate::error::check_interrupted;
use crate::vector::{add_scaled, dot};
use crate::{Error, InterruptCheck, Mdp, Policy, Simulator};

/// The iteration limit of the conjugate gradient method. Early stopping also regularises `w`.
const MAX_ITERATIONS: usize = 20;
/// The method stops when the squared residual norm has fallen by this factor.
const RELATIVE_TOLERANCE: f64 = 1e-10;

/// Advantages estimated from rollouts, at states sampled from the occupancy of `policy`.
pub(super) struct AdvantageRegression<'a> {
    mdp: &'a Mdp,
    pub(super) policy: &'a Policy,
    states: Vec<usize>,
    /// One entry per action of each of `states`.
    advantages: Vec<f64>,
}

impl<'a> AdvantageRegression<'a> {
    /// Samples at least one state, and continues until the simulator reaches `sample_limit`.
    pub(super) fn sample<'m: 'a>(
        simulator: &mut Simulator<'m>,
        policy: &'a Policy,
        sample_limit: u64,
        interrupted: InterruptCheck,
    ) -> Result<Self, Error> {
        let mdp = simulator.mdp;
        let mut states = Vec::new();
        let mut q_values = Vec::new();
        while states.is_empty() || simulator.sample_count < sample_limit {
            check_interrupted(interrupted)?;
            let Some(state) = simulator.sample_occupancy(policy) else { continue };
            let rollout_seed = simulator.rng.random();
            states.push(state);
            q_values.extend(mdp.get_pairs(state).enumerate().map(|(action, pair)| {
                match mdp.is_allowed(pair) {
                    true => simulator.estimate_q_value(policy, state, action, rollout_seed),
                    false => 0.0,
                }
            }));
        }
        let regression = Self { mdp, policy, states, advantages: Vec::new() };
        Ok(Self { advantages: regression.subtract_policy_mean(q_values), ..regression })
    }

    /// Centres the entries of each sampled state, as in `∇log π = ∇f − E∇f`.
    fn subtract_policy_mean(&self, mut entries: Vec<f64>) -> Vec<f64> {
        for (row, state) in entries.chunks_mut(self.mdp.action_count).zip(&self.states) {
            let mean = dot(row, self.policy.row(*state));
            for (pair, entry) in self.mdp.get_pairs(*state).zip(row) {
                *entry = if self.mdp.is_allowed(pair) { *entry - mean } else { 0.0 };
            }
        }
        entries
    }

    /// `Xw`, where the design matrix `X` has the row `∇log π` for each sampled pair.
    pub(super) fn predict(&self, class: &dyn PolicyClass, w: &[f64]) -> Vec<f64> {
        self.subtract_policy_mean(class.jvp(&self.states, w))
    }

    /// `Xᵀ·errors`.
    fn multiply_transposed(&self, class: &dyn PolicyClass, mut errors: Vec<f64>) -> Vec<f64> {
        for (row, state) in errors.chunks_mut(self.mdp.action_count).zip(&self.states) {
            let sum: f64 = row.iter().sum();
            add_scaled(row, -sum, self.policy.row(*state));
        }
        class.vjp(&self.states, &errors)
    }

    /// Computes the least-squares `w`, without forming the Fisher matrix `XᵀX`.
    pub(super) fn solve(&self, class: &dyn PolicyClass) -> Vec<f64> {
        let mut system = NormalEquations {
            regression: self,
            class,
            errors: self.advantages.clone(),
            prediction_change: Vec::new(),
            initial_squared_norm: None,
        };
        solve_conjugate_gradient(&mut system, MAX_ITERATIONS)
    }

    /// Compares `fitted_advantages` with the sampled ones, and with those of the exact `values`.
    pub(super) fn compute_errors(
        &self,
        fitted_advantages: &[f64],
        values: &[f64],
        sample_count: u64,
    ) -> FitErrors {
        let all_advantages = self.mdp.compute_advantages(values);
        let pairs = self.states.iter().flat_map(|state| self.mdp.get_pairs(*state));
        let exact_advantages: Vec<_> = pairs.map(|pair| all_advantages[pair]).collect();
        FitErrors {
            samples: sample_count,
            regression_error: compute_rms_error(&self.advantages, fitted_advantages),
            approximation_error: compute_rms_error(&exact_advantages, fitted_advantages),
        }
    }
}

fn compute_rms_error(targets: &[f64], predictions: &[f64]) -> f64 {
    let squares =
        targets.iter().zip(predictions).map(|(target, prediction)| (target - prediction).powi(2));
    (squares.sum::<f64>() / predictions.len() as f64).sqrt()
}

/// `XᵀXw = XᵀÂ`. Tracking the errors `Â − Xw` instead of the residual (CGLS) is more accurate.
struct NormalEquations<'a> {
    regression: &'a AdvantageRegression<'a>,
    class: &'a dyn PolicyClass,
    errors: Vec<f64>,
    /// `Xd` for the last search direction `d`.
    prediction_change: Vec<f64>,
    initial_squared_norm: Option<f64>,
}

impl SymmetricSystem for NormalEquations<'_> {
    type Scalar = f64;

    fn compute_residual(&self) -> Vec<f64> {
        self.regression.multiply_transposed(self.class, self.errors.clone())
    }

    fn compute_squared_norm(residual: &[f64]) -> f64 {
        dot(residual, residual)
    }

    fn compute_curvature(&mut self, direction: &[f64]) -> f64 {
        self.prediction_change = self.regression.predict(self.class, direction);
        dot(&self.prediction_change, &self.prediction_change)
    }

    fn should_stop(&mut self, step: f64, squared_norm: f64) -> bool {
        let initial_squared_norm = *self.initial_squared_norm.get_or_insert(squared_norm);
        !step.is_finite() || squared_norm <= RELATIVE_TOLERANCE * initial_squared_norm
    }

    fn update_residual(&mut self, step: f64) {
        add_scaled(&mut self.errors, -step, &self.prediction_change);
    }
}
