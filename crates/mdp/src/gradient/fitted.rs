//! The model-free natural policy gradient and conservative policy iteration. Both fit the
//! advantages of sampled states by [regression](super::regression).

use rand::RngExt;

use super::regression::AdvantageRegression;
use super::{IterationRecord, LearnedPolicy, PolicyClass};
use crate::error::check_interrupted;
use crate::vector::{argmax, dot};
use crate::{Error, InterruptCheck, Mdp, Policy, Simulator};

/// The mixing weights α that conservative policy iteration compares.
const MIXING_WEIGHTS: [f64; 5] = [1.0, 0.5, 0.2, 0.05, 0.01];
/// The decay, per iteration, of the accumulated mean squares in the adaptive step size.
const MEAN_SQUARE_DECAY: f64 = 0.7;

/// The settings of a sampled method. Episodes start in the simulator's start distribution.
#[derive(Clone, Copy, Debug)]
pub struct FittedSettings<'a> {
    /// The total number of transitions, divided evenly among the iterations.
    pub sample_budget: u64,
    /// The number of policy updates.
    pub iterations: usize,
    /// A fixed step size η or mixing weight α, or `None` for an adaptive one.
    pub step: Option<f64>,
    /// The start distribution of the values in the history.
    pub rho: &'a [f64],
}

/// The outcome of one policy update.
struct PolicyUpdate {
    policy: Policy,
    /// The fitted advantage of each sampled pair.
    fitted_advantages: Vec<f64>,
}

/// Alternates sampling and `update_policy`, from `policy`. Sampling takes `regression_fraction` of
/// each iteration's budget, and `update_policy` may use the simulator up to the given sample count.
/// The model is used only for the history.
fn run_iterations(
    simulator: &mut Simulator,
    settings: &FittedSettings,
    mut policy: Policy,
    regression_fraction: f64,
    interrupted: InterruptCheck,
    update_policy: &mut dyn FnMut(&mut Simulator<'_>, &AdvantageRegression, u64) -> PolicyUpdate,
) -> Result<LearnedPolicy, Error> {
    let mdp = simulator.mdp;
    mdp.require_discount("a fitted method")?;
    let get_sample_limit = |iterations: f64| {
        (settings.sample_budget as f64 * iterations / settings.iterations as f64) as u64
    };
    let mut history = Vec::new();
    let mut values = mdp.evaluate(&policy, interrupted)?;
    for iteration in 0..settings.iterations {
        let regression_limit = get_sample_limit(iteration as f64 + regression_fraction);
        let regression =
            AdvantageRegression::sample(simulator, &policy, regression_limit, interrupted)?;
        let update =
            update_policy(simulator, &regression, get_sample_limit(iteration as f64 + 1.0));
        check_interrupted(interrupted)?;
        let fit =
            regression.compute_errors(&update.fitted_advantages, &values, simulator.sample_count);
        history.push(IterationRecord {
            iteration,
            value: dot(settings.rho, &values),
            fit: Some(fit),
        });
        policy = update.policy;
        values = mdp.evaluate(&policy, interrupted)?;
    }
    let value = dot(settings.rho, &values);
    history.push(IterationRecord { iteration: settings.iterations, value, fit: None });
    Ok(LearnedPolicy { policy, values, history, converged: false })
}

/// Repeats `θ ← θ + ηw`, where `w·∇log π` is the least-squares fit of the advantages.
///
/// By default `η = 1/√(Σ ms)`, for the mean squares `ms` of the fitted advantages so far, as in
/// adaptive mirror ascent. Old terms decay, because the large advantages of a poor initial policy
/// would otherwise keep every later step small.
///
/// # Errors
/// As [`Mdp::evaluate`], or if γ = 1.
pub fn run_fitted_natural_gradient(
    simulator: &mut Simulator,
    class: &mut dyn PolicyClass,
    settings: &FittedSettings,
    interrupted: InterruptCheck,
) -> Result<LearnedPolicy, Error> {
    let mdp = simulator.mdp;
    let states: Vec<_> = (0..mdp.state_count()).collect();
    let initial_policy = Policy::softmax(mdp, class.compute_logits(&states));
    let mut mean_square_sum = f64::MIN_POSITIVE;
    run_iterations(
        simulator,
        settings,
        initial_policy,
        1.0,
        interrupted,
        &mut |_, regression, _| {
            let w = regression.solve(class);
            let fitted_advantages = regression.predict(class, &w);
            let mean_square =
                dot(&fitted_advantages, &fitted_advantages) / fitted_advantages.len() as f64;
            mean_square_sum = MEAN_SQUARE_DECAY * mean_square_sum + mean_square;
            class.update_parameters(settings.step.unwrap_or(mean_square_sum.sqrt().recip()), &w);
            PolicyUpdate {
                policy: Policy::softmax(mdp, class.compute_logits(&states)),
                fitted_advantages,
            }
        },
    )
}

/// Repeats `π ← (1 − α)π + απ′`, where `π′` is greedy for the fitted advantages.
///
/// The α with a theoretical guarantee is tiny, so by default half of the samples are used to
/// compare several values by rollouts.
///
/// # Errors
/// As [`Mdp::evaluate`], or if γ = 1.
pub fn run_conservative_policy_iteration(
    simulator: &mut Simulator,
    class: &dyn PolicyClass,
    settings: &FittedSettings,
    interrupted: InterruptCheck,
) -> Result<LearnedPolicy, Error> {
    let mdp = simulator.mdp;
    let states: Vec<_> = (0..mdp.state_count()).collect();
    let regression_fraction = if settings.step.is_some() { 1.0 } else { 0.5 };
    let mut update_policy =
        |simulator: &mut Simulator, regression: &AdvantageRegression, sample_limit| {
            let w = regression.solve(class);
            let q_values = class.jvp(&states, &w);
            let mix = |alpha| mix_with_greedy(mdp, regression.policy, &q_values, alpha);
            let policy = match settings.step {
                Some(alpha) => mix(alpha),
                None => {
                    let candidates =
                        MIXING_WEIGHTS.into_iter().map(mix).chain([regression.policy.clone()]);
                    select_by_rollouts(simulator, candidates.collect(), sample_limit, interrupted)
                }
            };
            PolicyUpdate { policy, fitted_advantages: regression.predict(class, &w) }
        };
    run_iterations(
        simulator,
        settings,
        Policy::uniform(mdp),
        regression_fraction,
        interrupted,
        &mut update_policy,
    )
}

/// `(1 − α)·policy + α·π′`, where `π′` is greedy for `q_values`. A state whose Q-values are all
/// equal, such as one that was never sampled, keeps its distribution.
fn mix_with_greedy(mdp: &Mdp, policy: &Policy, q_values: &[f64], alpha: f64) -> Policy {
    // The softmax excludes the forbidden actions.
    let preferences = Policy::softmax(mdp, q_values.to_vec());
    let mut mixed = policy.clone();
    for (state, row) in mixed.probabilities.chunks_mut(mdp.action_count).enumerate() {
        let state_q = &q_values[mdp.get_pairs(state)];
        if state_q.iter().any(|q| *q != state_q[0]) {
            row.iter_mut().for_each(|probability| *probability *= 1.0 - alpha);
            row[argmax(preferences.row(state))] += alpha;
        }
    }
    mixed
}

/// The candidate with the highest total return, under common start states and random numbers.
fn select_by_rollouts(
    simulator: &mut Simulator,
    mut candidates: Vec<Policy>,
    sample_limit: u64,
    interrupted: InterruptCheck,
) -> Policy {
    let mut totals = vec![0.0; candidates.len()];
    while simulator.sample_count < sample_limit && !interrupted() {
        let state = simulator.sample_start();
        let rollout_seed = simulator.rng.random();
        let common_rng = simulator.rng.clone();
        for (total, policy) in totals.iter_mut().zip(&candidates) {
            simulator.rng = common_rng.clone();
            let action = simulator.sample_action(policy, state);
            *total += simulator.estimate_q_value(policy, state, action, rollout_seed);
        }
    }
    candidates.swap_remove(argmax(&totals))
}
