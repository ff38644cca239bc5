//! The loop of SAC, DDPG and TD3: each step is stored in a replay buffer, and followed by updates.
//!
//! The networks use normalised actions: −1 and 1 are the ends of each action range.

pub(crate) mod critics;
pub(crate) mod ddpg;
pub(crate) mod replay;
pub(crate) mod sac;
pub(crate) mod sampler;
mod td3;

use critics::{Critics, MinQ};
use fearless_simd::dispatch;
use rand::RngExt;
use rand_distr::StandardNormal;
use replay::{Minibatch, RecordLayout, ReplayBuffer};
use sampler::Sampler;
use serde::{Deserialize, Serialize};
use trimtab_graph::{Batch, detect_simd_level};
use trimtab_sim::{Interval, Purpose, Stream};

use crate::nn::buffer::{Buffer, TILE};
use crate::nn::network::{Network, Workspace};
use crate::nn::optimiser::{GradientWorkspace, TrainableNetwork};
use crate::nn::scaling::{MomentAccumulator, Moments, Scaling, normalise};
use crate::rl::environment::MonitoredEnvironment;
use crate::rl::iteration::{IterationContext, IterationError};
use crate::rl::normaliser::Normaliser;
use crate::rl::policy::ActionHead;
use crate::{Algorithm, Policy, Settings};

/// The number of samples in each parallel chunk of a minibatch.
const CHUNK_SIZE: usize = 2 * TILE;

/// The number of steps of each lane in one iteration. The scalings are updated once per iteration.
pub(crate) fn get_steps_per_iteration(lane_count: usize) -> usize {
    200_usize.div_ceil(lane_count).max(25)
}

/// The networks and statistics, which are rolled back if an iteration fails.
#[derive(Clone, Serialize, Deserialize)]
struct Agent {
    actor: TrainableNetwork,
    /// The Polyak average of the actor. SAC does not use it.
    target_actor: Network,
    critics: Critics,
    #[serde(rename = "scalings")]
    normaliser: Normaliser,
    rewards: Moments,
    #[serde(rename = "updates")]
    update_count: u64,
}

/// The checkpointed state of an off-policy algorithm.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct OffPolicyState {
    agent: Agent,
    replay: ReplayBuffer,
}

pub(crate) struct OffPolicy {
    pub(crate) state: OffPolicyState,
    ranges: Vec<Interval>,
    workspace: UpdateWorkspace,
    input: Buffer,
    actions: Buffer,
    actor_workspace: Workspace,
}

/// Working memory for one update.
struct UpdateWorkspace {
    minibatch: Minibatch,
    targets: Vec<critics::TdTargets>,
    critics: [GradientWorkspace<()>; 2],
    actor: GradientWorkspace<MinQ>,
}

fn create_actor(
    settings: &Settings,
    layout: RecordLayout,
    ranges: &[Interval],
    stream: &mut Stream,
) -> Network {
    let is_sac = settings.algorithm == Algorithm::Sac;
    // SAC's actor also outputs log σ, and has log α as a free parameter.
    let output_count = if is_sac { 2 * layout.action_count } else { layout.action_count };
    let log_temperature = is_sac.then(|| settings.temperature.ln() as f32);
    let widths = settings.list_widths(layout.observation_count, output_count);
    let mut actor =
        Network::new(&widths, settings.activation, 0.01, log_temperature.as_slice(), stream);
    // The initial policy is centred on the action 0, which is the trim.
    for (bias, range) in actor.output_biases_mut().iter_mut().zip(ranges) {
        *bias = (-2.0 * range.interpolate(0.5) / range.width()).clamp(-0.9, 0.9).atanh() as f32;
    }
    actor
}

impl OffPolicy {
    pub(crate) fn new(
        settings: &Settings,
        environments: &[MonitoredEnvironment],
        stream: &mut Stream,
    ) -> Self {
        // Actions are scaled so that 1 is large, so ±2 suffices for an unbounded range.
        let bound_range =
            |range: &Interval| Interval { min: range.min.max(-2.0), max: range.max.min(2.0) };
        let ranges: Vec<_> = environments[0].action_ranges().iter().map(bound_range).collect();
        let layout = RecordLayout {
            observation_count: environments[0].observations().row_count(),
            action_count: ranges.len(),
        };
        let actor = create_actor(settings, layout, &ranges, stream);
        let agent = Agent {
            critics: Critics::new(settings, layout, stream),
            normaliser: Normaliser::new(layout.observation_count),
            rewards: Moments::default(),
            update_count: 0,
            target_actor: actor.clone(),
            actor: TrainableNetwork::new(actor),
        };
        let workspace = UpdateWorkspace {
            minibatch: Minibatch::new(layout, settings.minibatch),
            targets: (0..settings.minibatch.div_ceil(CHUNK_SIZE))
                .map(|_| critics::TdTargets::new(&agent, layout))
                .collect(),
            critics: [
                GradientWorkspace::new(2 * CHUNK_SIZE),
                GradientWorkspace::new(2 * CHUNK_SIZE),
            ],
            actor: GradientWorkspace::new(CHUNK_SIZE),
        };
        Self {
            input: Buffer::zero_tile(layout.observation_count),
            actions: Buffer::zero_tile(layout.action_count),
            actor_workspace: agent.actor.network.create_workspace(),
            state: OffPolicyState {
                agent,
                replay: ReplayBuffer::new(
                    layout,
                    settings,
                    environments.iter().map(MonitoredEnvironment::lane_count).sum(),
                ),
            },
            ranges,
            workspace,
        }
    }

    pub(crate) fn iterate(
        &mut self,
        environments: &mut [MonitoredEnvironment],
        context: &IterationContext,
    ) -> Result<(), IterationError> {
        let last_good_agent = self.state.agent.clone();
        self.try_iterate(environments, context).inspect_err(|_| self.state.agent = last_good_agent)
    }

    fn try_iterate(
        &mut self,
        environments: &mut [MonitoredEnvironment],
        context: &IterationContext,
    ) -> Result<(), IterationError> {
        let lane_count = environments.iter().map(MonitoredEnvironment::lane_count).sum();
        let stream = &mut context.seed.create_stream(Purpose::Exploration, 0);
        let mut observation_moments = MomentAccumulator::new(self.input.len() / TILE);
        let mut scalings = self.state.agent.normaliser.get_observation_scalings();
        for step in 0..get_steps_per_iteration(lane_count) {
            let agent = &mut self.state.agent;
            let is_warm = agent.update_count > 0
                || context.steps as usize + step * lane_count >= context.settings.warmup;
            if is_warm && agent.update_count == 0 {
                agent.normaliser.add_observations(&observation_moments.take());
                agent.normaliser.update_returns([agent.rewards], []);
                scalings = agent.normaliser.get_observation_scalings();
            }
            let mut first_lane = 0;
            for environment in environments.iter_mut() {
                let observations = environment.observations().clone();
                let normalised_actions =
                    self.select_actions(environment, is_warm.then_some(&scalings), context, stream);
                observation_moments.add_batch(&observations);
                self.state.agent.rewards.merge(Moments::from_values(&environment.step().rewards));
                if environment.has_failed() {
                    return Err(IterationError::EnvironmentFailed);
                }
                self.state.replay.record_step(
                    first_lane,
                    &observations,
                    &normalised_actions,
                    environment.observations(),
                    environment.transition(),
                );
                first_lane += environment.lane_count();
            }
            if is_warm {
                let update = |_| self.update(&scalings, context, stream);
                context.run_on_workers(|| (0..context.settings.updates).try_for_each(update))?;
            }
        }

        // The replay buffer keeps old observations, so their moments do not decay.
        let Agent { critics, normaliser, update_count, .. } = &mut self.state.agent;
        normaliser.add_observations(&observation_moments.take());
        if *update_count > 0 {
            normaliser.update_returns(
                [self.workspace.minibatch.compute_target_moments()],
                critics.networks_mut(),
            );
        }
        Ok(())
    }

    /// Sets the actions of `environment`, uniformly at random without `scalings`. Returns the
    /// normalised actions.
    fn select_actions(
        &mut self,
        environment: &mut MonitoredEnvironment,
        scalings: Option<&Vec<Scaling>>,
        context: &IterationContext,
        stream: &mut Stream,
    ) -> Batch {
        let mut normalised_actions = environment.actions.clone();
        let lane_count = environment.lane_count();
        let sampler = match context.settings.algorithm {
            Algorithm::Sac => Sampler::Squashed,
            _ => Sampler::Noisy {
                deviation: context.settings.exploration as f32,
                clip: f32::INFINITY,
            },
        };
        for first_lane in (0..lane_count).step_by(TILE) {
            let sample_count = TILE.min(lane_count - first_lane);
            for row in self.actions.chunks_mut(TILE) {
                row[..sample_count].fill_with(|| {
                    if scalings.is_some() {
                        stream.sample(StandardNormal)
                    } else {
                        stream.random_range(-1.0..1.0)
                    }
                });
            }
            if let Some(scalings) = scalings {
                normalise(environment.observations(), first_lane, scalings, &mut self.input);
                let actor = &self.state.agent.actor.network;
                let workspace = &mut self.actor_workspace;
                dispatch!(detect_simd_level(), simd => {
                    let outputs = actor.forward(simd, &self.input, sample_count, workspace);
                    sampler.sample_actions(simd, outputs, sample_count, &mut self.actions);
                });
            }
            for (row, (sampled, range)) in self.actions.chunks(TILE).zip(&self.ranges).enumerate() {
                for (lane, sampled) in (first_lane..).zip(&sampled[..sample_count]) {
                    normalised_actions[(row, lane)] = *sampled;
                    environment.actions[(row, lane)] =
                        range.interpolate(0.5 + 0.5 * f64::from(*sampled)) as f32;
                }
            }
        }
        normalised_actions
    }

    fn update(
        &mut self,
        scalings: &[Scaling],
        context: &IterationContext,
        stream: &mut Stream,
    ) -> Result<(), IterationError> {
        let OffPolicyState { agent, replay } = &mut self.state;
        replay.sample(&mut self.workspace.minibatch, scalings, stream);
        agent.update_count += 1;
        match context.settings.algorithm {
            Algorithm::Sac => sac::update(agent, &mut self.workspace, context),
            Algorithm::Td3 => td3::update(agent, &mut self.workspace, context),
            _ => ddpg::update(agent, &mut self.workspace, context),
        }
    }

    pub(crate) fn clear_replay(&mut self) {
        self.state.replay.clear();
    }

    pub(crate) fn extract_policy(&self) -> Policy {
        let Agent { actor, normaliser, .. } = &self.state.agent;
        Policy {
            scalings: normaliser.get_observation_scalings(),
            network: actor.network.clone(),
            head: ActionHead::Squashed(self.ranges.clone()),
        }
    }
}
