//! The algorithms and their settings.

use serde::{Deserialize, Serialize};

use crate::Activation;

/// A reinforcement learning algorithm.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Algorithm {
    /// Proximal policy optimisation.
    #[default]
    Ppo,
    /// Trust region policy optimisation.
    Trpo,
    /// Advantage actor–critic.
    A2c,
    /// Williams's policy gradient, with a baseline.
    Reinforce,
    /// Soft actor–critic.
    Sac,
    /// Deep deterministic policy gradient.
    Ddpg,
    /// Twin delayed DDPG: two critics, target policy smoothing and delayed actor updates.
    Td3,
}

impl Algorithm {
    /// Whether the algorithm learns from a replay buffer.
    pub fn is_off_policy(self) -> bool {
        matches!(self, Self::Sac | Self::Ddpg | Self::Td3)
    }
}

/// How PPO keeps the updated policy near the one that collected the data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Surrogate {
    /// The probability ratio is clipped to `1 ± clip`.
    Clipped,
    /// A penalty `β·KL` (3.4), with `β` adjusted so that the divergence stays near `kl_target`.
    KlPenalty,
}

/// The settings of a training run. Counts must be positive.
///
/// The `Debug` form is part of some checkpoint fingerprints: renaming a field invalidates them.
#[derive(Clone, Debug, PartialEq)]
pub struct Settings {
    /// The algorithm, which determines the other settings that apply.
    pub algorithm: Algorithm,
    /// The total number of environment steps, rounded up to whole iterations.
    pub steps: u64,
    /// The hidden layer widths of the actor and of each critic.
    pub hidden: Vec<usize>,
    /// The activation function of the hidden layers.
    pub activation: Activation,
    /// The number of episodes simulated in parallel.
    pub environments: usize,
    /// The number of samples in each gradient.
    pub minibatch: usize,
    /// Adam's initial step size, which decays linearly to zero.
    pub learning_rate: f64,
    /// The discount factor γ per step.
    pub discount: f64,
    /// The initial standard deviation of actions. On-policy algorithms learn it, above a floor that
    /// decays to zero.
    pub exploration: f64,

    /// On-policy: the number of steps of each environment between updates.
    pub rollout: usize,
    /// The number of passes over each rollout.
    pub epochs: usize,
    /// λ of the generalised advantage estimate.
    pub gae_lambda: f64,
    /// For discrete actions, the number of evenly spaced values of each entry; otherwise empty.
    pub levels: Vec<usize>,
    /// PPO's objective.
    pub surrogate: Surrogate,
    /// The clip range of [`Surrogate::Clipped`].
    pub clip: f64,
    /// The target KL divergence of [`Surrogate::KlPenalty`], and TRPO's δ.
    pub kl_target: f64,

    /// Off-policy: the capacity of the replay buffer, in transitions.
    pub replay: usize,
    /// The number of steps with random actions before the first update.
    pub warmup: usize,
    /// The number of gradient steps after each step of all the environments.
    pub updates: usize,
    /// The `n` of the n-step targets.
    pub lookahead: usize,
    /// The Polyak averaging rate τ of the target networks.
    pub tau: f64,
    /// SAC's initial α, relative to the standard deviation of the rewards.
    pub temperature: f64,
}

impl Settings {
    /// The defaults for one nominal plant in the built-in simulator.
    pub fn new(algorithm: Algorithm) -> Self {
        let on_policy = Self {
            algorithm,
            steps: 6_000_000,
            hidden: vec![64, 64],
            activation: Activation::Tanh,
            environments: 256,
            minibatch: 256,
            learning_rate: 1e-3,
            discount: 0.99,
            exploration: 0.3,
            rollout: 32,
            epochs: 3,
            gae_lambda: 0.95,
            levels: Vec::new(),
            surrogate: Surrogate::Clipped,
            clip: 0.2,
            kl_target: 0.01,
            replay: 1_000_000,
            warmup: 2000,
            updates: 1,
            lookahead: 3,
            tau: 0.02,
            temperature: 1.0,
        };
        match algorithm {
            Algorithm::Ppo => on_policy,
            Algorithm::Trpo => Self { kl_target: 0.02, ..on_policy },
            Algorithm::A2c => Self {
                environments: 64,
                rollout: 16,
                learning_rate: 2e-3,
                gae_lambda: 1.0,
                ..on_policy
            },
            Algorithm::Reinforce => Self {
                environments: 64,
                rollout: 256,
                epochs: 1,
                learning_rate: 3e-3,
                gae_lambda: 1.0,
                ..on_policy
            },
            Algorithm::Sac | Algorithm::Ddpg | Algorithm::Td3 => Self {
                steps: 1_000_000,
                activation: Activation::Relu,
                environments: 16,
                learning_rate: 2e-3,
                ..on_policy
            },
        }
    }

    /// The defaults for a [short budget](Self::is_short_budget): more updates, with larger steps.
    pub fn for_short_budget(algorithm: Algorithm) -> Self {
        let defaults = Self::new(algorithm);
        match algorithm {
            Algorithm::Ppo | Algorithm::Trpo => Self {
                environments: 128,
                rollout: 16,
                learning_rate: 3e-3,
                exploration: 0.7,
                ..defaults
            },
            Algorithm::A2c | Algorithm::Reinforce => defaults,
            Algorithm::Sac | Algorithm::Ddpg | Algorithm::Td3 => {
                Self { learning_rate: 4e-3, ..defaults }
            }
        }
    }

    /// Whether `steps` is at most a tenth of the algorithm's default budget.
    pub fn is_short_budget(algorithm: Algorithm, steps: u64) -> bool {
        steps <= Self::new(algorithm).steps / 10
    }

    /// PPO's defaults for domain randomisation, where each gradient must average over more
    /// episodes.
    pub fn for_randomization() -> Self {
        Self {
            steps: 80_000_000,
            rollout: 128,
            minibatch: 2048,
            learning_rate: 2e-3,
            gae_lambda: 0.97,
            ..Self::new(Algorithm::Ppo)
        }
    }

    /// The defaults for an external simulator with `environments` lanes. Its samples are expensive,
    /// so each is used more often.
    pub fn for_external_simulator(algorithm: Algorithm, environments: usize) -> Self {
        let defaults = Self { environments, ..Self::new(algorithm) };
        let rollout = 2048_usize.div_ceil(environments).max(32);
        let minibatch = (rollout * environments / 32).min(2048);
        let on_policy = Self { steps: 1_000_000, exploration: 0.5, ..defaults.clone() };
        match algorithm {
            Algorithm::Ppo => {
                Self { rollout, epochs: 10, minibatch, learning_rate: 5e-4, ..on_policy }
            }
            Algorithm::Trpo => Self { rollout, epochs: 10, minibatch, ..on_policy },
            Algorithm::A2c => {
                Self { rollout: 1024_usize.div_ceil(environments).max(64), ..on_policy }
            }
            Algorithm::Reinforce => Self { rollout: rollout.max(256), ..on_policy },
            _ => Self {
                steps: 200_000,
                updates: environments.div_ceil(2),
                learning_rate: 1e-3,
                tau: 0.01,
                ..defaults
            },
        }
    }

    /// The widths of all layers of a network, from the inputs to the outputs.
    pub(crate) fn list_widths(&self, input_count: usize, output_count: usize) -> Vec<usize> {
        [&[input_count], &self.hidden[..], &[output_count]].concat()
    }
}
