//! A simulator and a policy wrapper as an environment for a trainer.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use trimtab_graph::{Batch, BatchEvaluator, Compiled};

use super::curriculum::Curriculum;
use super::reward::compute_training_scores;
use crate::rollout::episodes::{EpisodeState, Episodes};
use crate::{
    Conditions, Environment, EpisodeEnd, Goal, Interval, PolicyWrapper, Problem, Purpose, Seed,
    Simulator, Transition,
};

/// The number of lanes in each environment. It is fixed, so that results do not depend on the number of threads.
const LANES_PER_ENVIRONMENT: usize = 64;
/// Increment this when the programs of controllers change, because a snapshot holds their intermediate values.
const PROGRAM_VERSION: u32 = 1;

/// What a policy is trained on.
pub struct TrainingTask<'a> {
    /// The plant and the task.
    pub problem: &'a Problem,
    /// Each episode samples one of these, most often those whose outcome is least certain.
    pub conditions: &'a [Conditions],
    /// The controller around the network.
    pub wrapper: &'a PolicyWrapper,
    /// What the policy should do with the goal set.
    pub goal: Goal,
}

impl TrainingTask<'_> {
    /// Environments with `lane_count` lanes in total, whose rewards are scaled for this `discount`.
    pub fn create_environments(
        &self,
        discount: f64,
        lane_count: usize,
        seed: Seed,
    ) -> Vec<TaskEnvironment> {
        let Self { problem, conditions, wrapper, goal } = *self;
        let is_lossless = conditions.iter().all(|conditions| conditions.dropout.max == 0.0);
        let wrapper =
            wrapper.lossless_variant.as_deref().filter(|_| is_lossless).unwrap_or(wrapper);
        let simulator = Simulator::with_scores(
            problem,
            conditions,
            problem.coarse_substeps,
            move |problem, period| compute_training_scores(problem, period, goal, discount),
        );
        let programs = wrapper.split_at_policy();
        let create_environment = |first_lane: usize| {
            let seed = seed.derive(Purpose::Training, first_lane as u64);
            let lane_count = LANES_PER_ENVIRONMENT.min(lane_count - first_lane);
            TaskEnvironment::new(&simulator, wrapper, &programs, lane_count, seed)
        };
        (0..lane_count).step_by(LANES_PER_ENVIRONMENT).map(create_environment).collect()
    }
}

/// Parallel episodes of a [`TrainingTask`].
pub struct TaskEnvironment {
    episodes: Episodes,
    seed: Seed,
    observe_evaluator: BatchEvaluator,
    act_evaluator: BatchEvaluator,
    initial_controller_state: Vec<f32>,
    action_ranges: Vec<Interval>,
    u: Batch,
    state: TrainingState,
    transition: Transition,
}

/// The state apart from the plant's. The `serde` names here and below are those of checkpoint version 1.
#[derive(Clone, Serialize, Deserialize)]
struct TrainingState {
    /// The number of episodes that have begun.
    #[serde(rename = "begun")]
    episode_count: u64,
    curriculum: Curriculum,
    /// For each lane, the index of its conditions.
    #[serde(rename = "variants")]
    conditions_indices: Vec<usize>,
    #[serde(rename = "memory")]
    controller_state: Batch,
    /// The values that the controller has computed before the network is evaluated.
    #[serde(rename = "early")]
    intermediates: Batch,
    observations: Batch,
}

/// The state of a [`TaskEnvironment`].
#[derive(Serialize, Deserialize)]
pub struct TaskSnapshot {
    #[serde(rename = "progress")]
    episodes: EpisodeState,
    #[serde(rename = "own")]
    training: TrainingState,
    /// The [`PROGRAM_VERSION`] that computed it. The earliest checkpoints have none.
    #[serde(default)]
    program_version: u32,
}

impl TaskEnvironment {
    fn new(
        simulator: &Simulator,
        wrapper: &PolicyWrapper,
        (observe, act): &(Arc<Compiled>, Arc<Compiled>),
        lane_count: usize,
        seed: Seed,
    ) -> Self {
        let create_batch = |row_count: usize| Batch::zeros(row_count, lane_count);
        let observation_count = wrapper.observe.outputs().len();
        let state_count = wrapper.initial_state.len();
        let mut environment = Self {
            episodes: Episodes::new(simulator, lane_count, observe.input_count() - state_count),
            seed,
            observe_evaluator: BatchEvaluator::new(observe),
            act_evaluator: BatchEvaluator::new(act),
            initial_controller_state: wrapper.initial_state.clone(),
            action_ranges: wrapper.action_ranges.clone(),
            u: create_batch(wrapper.input_count),
            transition: Transition {
                rewards: vec![0.0; lane_count],
                episode_ends: vec![None; lane_count],
                last_observations: create_batch(observation_count),
                idle_lanes: Vec::new(),
            },
            state: TrainingState {
                episode_count: 0,
                curriculum: Curriculum::new(simulator.conditions.len()),
                conditions_indices: vec![0; lane_count],
                controller_state: create_batch(state_count),
                intermediates: create_batch(observe.output_registers().len() - observation_count),
                observations: create_batch(observation_count),
            },
        };
        for lane in 0..lane_count {
            environment.begin_episode(lane);
            // Stagger the first episodes. Otherwise each rollout would see only one phase of the task.
            let step_count = simulator.step_limit as usize * lane / lane_count;
            environment.episodes.set_step_count(lane, step_count as u32);
        }
        environment.update_observations();
        environment
    }

    fn begin_episode(&mut self, lane: usize) {
        let episode = self.state.episode_count;
        let create_stream = || self.seed.create_stream(Purpose::Training, episode);
        let conditions_index = self.state.curriculum.sample_index(create_stream);
        self.episodes.begin(lane, conditions_index, self.seed, episode);
        self.state.conditions_indices[lane] = conditions_index;
        self.state.controller_state.set_lane(lane, self.initial_controller_state.iter().copied());
        self.state.episode_count += 1;
    }

    fn update_observations(&mut self) {
        self.episodes.measure();
        let TrainingState { controller_state, intermediates, observations, .. } = &mut self.state;
        let outputs = &mut [observations, intermediates];
        self.observe_evaluator.run(&[controller_state, &self.episodes.y], outputs);
    }
}

impl Environment for TaskEnvironment {
    type Snapshot = TaskSnapshot;

    fn action_ranges(&self) -> &[Interval] {
        &self.action_ranges
    }

    fn observations(&self) -> &Batch {
        &self.state.observations
    }

    fn step(&mut self, actions: &Batch) {
        let outputs = &mut [&mut self.state.controller_state, &mut self.u];
        self.act_evaluator.run(&[actions, &self.state.intermediates], outputs);
        self.episodes.advance(&self.u);
        let scores = &self.episodes.scores;
        self.transition.rewards.copy_from_slice(scores.row(0));
        for (lane, end) in self.transition.episode_ends.iter_mut().enumerate() {
            let [terminated, truncated, success] = [1, 2, 3].map(|row| scores[(row, lane)] > 0.0);
            *end =
                (terminated || truncated).then_some(EpisodeEnd { truncated: !terminated, success });
        }
        if self.transition.episode_ends.iter().flatten().any(|end| end.truncated) {
            self.update_observations();
            std::mem::swap(&mut self.state.observations, &mut self.transition.last_observations);
        }
        for lane in 0..self.u.lane_count() {
            if let Some(end) = self.transition.episode_ends[lane] {
                self.state
                    .curriculum
                    .record_episode(self.state.conditions_indices[lane], end.success);
                self.begin_episode(lane);
            }
        }
        self.update_observations();
    }

    fn transition(&self) -> &Transition {
        &self.transition
    }

    fn snapshot(&self) -> TaskSnapshot {
        TaskSnapshot {
            episodes: self.episodes.state.clone(),
            training: self.state.clone(),
            program_version: PROGRAM_VERSION,
        }
    }

    fn restore(&mut self, snapshot: TaskSnapshot) {
        self.episodes.restore(snapshot.episodes);
        let initial = std::mem::replace(&mut self.state, snapshot.training);
        if snapshot.program_version != PROGRAM_VERSION {
            // The episodes continue. A controller whose state has another layout restarts within them.
            if initial.controller_state.row_count() != self.state.controller_state.row_count() {
                self.state.controller_state = initial.controller_state;
            }
            self.state.intermediates = initial.intermediates;
            self.update_observations();
        }
    }
}
