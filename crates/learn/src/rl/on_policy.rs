//! The loop of PPO, TRPO, A2C and REINFORCE: a rollout of the current policy, then one update from
//! it.

mod a2c;
mod ppo;
mod reinforce;
pub(crate) mod rollout;
pub(crate) mod surrogate;
pub(crate) mod trpo;

use fearless_simd::dispatch;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use surrogate::PolicyLoss;
use trimtab_graph::detect_simd_level;
use trimtab_sim::{Interval, Purpose, Stream};

use crate::nn::network::Network;
use crate::nn::optimiser::{Loss, LossMetrics, Schedule, TrainableNetwork};
use crate::nn::scaling::Moments;
use crate::nn::squared_error::SquaredError;
use crate::rl::environment::MonitoredEnvironment;
use crate::rl::iteration::{ACTOR_DIVERGED, CRITIC_DIVERGED, IterationContext, IterationError};
use crate::rl::normaliser::Normaliser;
use crate::rl::on_policy::rollout::{
    RecordLayout, RolloutCollector, RolloutContext, RolloutMoments,
};
use crate::rl::policy::ActionHead;
use crate::{Algorithm, Policy, Settings};

/// The checkpointed state of an on-policy algorithm.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OnPolicyState {
    actor: TrainableNetwork,
    critic: TrainableNetwork,
    #[serde(rename = "scalings")]
    normaliser: Normaliser,
    /// The weight β of PPO's KL penalty.
    beta: f32,
}

pub(crate) struct OnPolicy {
    pub(crate) state: OnPolicyState,
    layout: RecordLayout,
    head: ActionHead,
    collectors: Vec<RolloutCollector>,
}

/// The records and losses of one update.
struct UpdateContext<'a> {
    context: &'a IterationContext<'a>,
    records: Vec<&'a [f32]>,
    /// `−rA`, without a clip or a penalty.
    surrogate: PolicyLoss<'a>,
    value_loss: SquaredError<'a>,
}

impl UpdateContext<'_> {
    /// The configured epochs of minibatches.
    fn get_minibatch_schedule(&self) -> Schedule {
        let Settings { epochs, minibatch: minibatch_size, .. } = *self.context.settings;
        Schedule { epochs, minibatch_size, learning_rate: self.context.get_learning_rate() }
    }

    /// One gradient step on the whole rollout.
    fn get_full_batch_schedule(&self) -> Schedule {
        Schedule {
            epochs: 1,
            minibatch_size: usize::MAX,
            learning_rate: self.context.get_learning_rate(),
        }
    }

    /// Fits `network` to `loss`. `stream_index` selects the random stream that shuffles the
    /// records.
    fn fit(
        &self,
        network: &mut TrainableNetwork,
        loss: &impl Loss,
        schedule: Schedule,
        stream_index: u64,
    ) -> Option<LossMetrics> {
        let mut stream = self.context.seed.create_stream(Purpose::Minibatches, stream_index);
        network.fit(self.records.clone(), loss, schedule, &mut stream)
    }

    fn fit_actor(
        &self,
        actor: &mut TrainableNetwork,
        loss: &PolicyLoss,
        schedule: Schedule,
    ) -> Result<LossMetrics, IterationError> {
        self.fit(actor, loss, schedule, 0).ok_or(ACTOR_DIVERGED)
    }

    /// Fits `critic` to the returns, in parallel with `update_actor`.
    fn fit_critic_alongside<T: Send>(
        &self,
        critic: &mut TrainableNetwork,
        schedule: Schedule,
        update_actor: impl FnOnce() -> Result<T, IterationError> + Send,
    ) -> Result<T, IterationError> {
        let (actor_result, critic_metrics) =
            rayon::join(update_actor, || self.fit(critic, &self.value_loss, schedule, 1));
        critic_metrics.ok_or(CRITIC_DIVERGED).and(actor_result)
    }
}

/// A Gaussian head, or a categorical one if `settings.levels` is given, with its record layout.
fn create_head(
    settings: &Settings,
    ranges: &[Interval],
    observation_count: usize,
) -> (ActionHead, RecordLayout) {
    if settings.levels.is_empty() {
        return (
            ActionHead::Gaussian(ranges.to_vec()),
            RecordLayout { observation_count, output_count: ranges.len() },
        );
    }
    let list_values = |(range, level_count): (&Interval, &usize)| {
        let interval_count = (*level_count as f64 - 1.0).max(1.0);
        (0..*level_count).map(|level| range.interpolate(level as f64 / interval_count)).collect()
    };
    let head =
        ActionHead::Categorical(ranges.iter().zip(&settings.levels).map(list_values).collect());
    (head, RecordLayout { observation_count, output_count: settings.levels.iter().sum() })
}

impl OnPolicy {
    pub(crate) fn new(
        settings: &Settings,
        environments: &[MonitoredEnvironment],
        stream: &mut Stream,
    ) -> Self {
        let observation_count = environments[0].observations().row_count();
        let (head, layout) =
            create_head(settings, environments[0].action_ranges(), observation_count);
        let log_deviations = match head {
            ActionHead::Categorical(_) => Vec::new(),
            _ => vec![settings.exploration.ln() as f32; layout.output_count],
        };
        let mut create_network =
            |output_count: usize, output_gain: f32, free_parameters: &[f32]| {
                let widths = settings.list_widths(observation_count, output_count);
                TrainableNetwork::new(Network::new(
                    &widths,
                    settings.activation,
                    output_gain,
                    free_parameters,
                    stream,
                ))
            };
        let actor = create_network(layout.output_count, 0.01, &log_deviations);
        let critic = create_network(1, 0.3, &[]);
        let sample_counts =
            environments.iter().map(|environment| settings.rollout * environment.lane_count());
        Self {
            state: OnPolicyState {
                actor,
                critic,
                normaliser: Normaliser::new(observation_count),
                beta: 1.0,
            },
            collectors: sample_counts.map(|count| RolloutCollector::new(layout, count)).collect(),
            layout,
            head,
        }
    }

    pub(crate) fn iterate(
        &mut self,
        environments: &mut [MonitoredEnvironment],
        context: &IterationContext,
    ) -> Result<(), IterationError> {
        let rollout_moments = self.collect(environments, context);
        if environments.iter().any(|environment| environment.has_failed()) {
            return Err(IterationError::EnvironmentFailed);
        }
        self.state =
            context.run_on_workers(|| self.compute_next_state(&rollout_moments, context))?;
        Ok(())
    }

    fn collect(
        &mut self,
        environments: &mut [MonitoredEnvironment],
        context: &IterationContext,
    ) -> Vec<RolloutMoments> {
        let OnPolicyState { actor, critic, normaliser, .. } = &self.state;
        let rollout_context = RolloutContext {
            actor: &actor.network,
            head: &self.head,
            critic: &critic.network,
            observation_scalings: &normaliser.get_observation_scalings(),
            value_scaling: normaliser.get_return_scaling(),
            discount: context.settings.discount as f32,
            gae_lambda: context.settings.gae_lambda as f32,
        };
        let collect = |(index, (collector, environment)): (
            usize,
            (&mut RolloutCollector, &mut MonitoredEnvironment),
        )| {
            let mut stream = context.seed.create_stream(Purpose::Exploration, index as u64);
            dispatch!(detect_simd_level(), simd => {
                collector.collect(simd, environment, &rollout_context, &mut stream)
            })
        };
        match (&mut self.collectors[..], environments) {
            ([collector], [environment]) => vec![collect((0, (collector, environment)))],
            (collectors, environments) => {
                collectors.par_iter_mut().zip(environments).enumerate().map(collect).collect()
            }
        }
    }

    fn compute_next_state(
        &self,
        rollout_moments: &[RolloutMoments],
        context: &IterationContext,
    ) -> Result<OnPolicyState, IterationError> {
        let mut state = self.state.clone();
        let mut advantages = Moments::default();
        rollout_moments.iter().for_each(|moments| advantages.merge(moments.advantages));
        state.normaliser.update_returns(
            rollout_moments.iter().map(|moments| moments.returns),
            [&mut state.critic.network],
        );
        let update = UpdateContext {
            context,
            records: self.collectors.iter().flat_map(RolloutCollector::records).collect(),
            surrogate: PolicyLoss {
                layout: self.layout,
                head: &self.head,
                advantage_scaling: advantages.to_scaling(),
                old_log_deviations: self.state.actor.network.free_parameters(),
                clip: f32::INFINITY,
                beta: 0.0,
            },
            value_loss: SquaredError {
                first_target: self.layout.target(),
                scalings: &[state.normaliser.get_return_scaling()],
            },
        };
        match context.settings.algorithm {
            Algorithm::Trpo => trpo::update(&mut state, &update),
            Algorithm::A2c => a2c::update(&mut state, &update),
            Algorithm::Reinforce => reinforce::update(&mut state, &update),
            _ => ppo::update(&mut state, &update),
        }?;

        // The noise has a floor: reducing it gains reward quickly near a goal, but stops further
        // learning.
        let OnPolicyState { actor, critic, normaliser, .. } = &mut state;
        let min_log_deviation =
            (context.settings.exploration * context.remaining_fraction).ln() as f32;
        let network = &mut actor.network;
        network.parameters[network.free_parameters.clone()]
            .iter_mut()
            .for_each(|log_deviation| *log_deviation = log_deviation.max(min_log_deviation));
        normaliser.update_observations(
            rollout_moments.iter().map(|moments| &moments.observations[..]),
            [network, &mut critic.network],
        );
        Ok(state)
    }

    pub(crate) fn extract_policy(&self) -> Policy {
        let OnPolicyState { actor, normaliser, .. } = &self.state;
        Policy {
            scalings: normaliser.get_observation_scalings(),
            network: actor.network.clone(),
            head: self.head.clone(),
        }
    }
}
