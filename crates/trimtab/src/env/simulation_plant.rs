//! An external simulator as an evaluation plant.

use trimtab_graph::Batch;
use trimtab_sim::{BatchPlant, EpisodeResult, Outcome, PlantInterface, Seed, SuccessEvaluator};
use trimtab_support::STATE_NOT_MEASURED_HELP;

use super::interface::check_scenario_fits;
use super::{CheckedSimulation, Simulation, Step};
use crate::{Error, Result, Scenario};

const MAX_EPISODE_STEPS: u64 = 1_000_000;

/// A [`Simulation`] as a plant for a [`study`](fn@crate::study).
///
/// All lanes begin their episodes together, each from its own seed. So the number of lanes does not change the results
/// of a simulator that seeds its lanes one by one.
pub struct SimulationPlant<'a> {
    simulation: CheckedSimulation<'a>,
    /// The evaluator at the start of an episode, if a scenario's task decides success.
    initial_evaluator: Option<SuccessEvaluator>,
    /// The episode of each lane; `None` while the lane is idle.
    episodes: Vec<Option<RunningEpisode>>,
    y: Batch,
    /// The simulator's period, or else that of the scenario that decides success.
    period: Option<f64>,
}

struct RunningEpisode {
    evaluator: Option<SuccessEvaluator>,
    reward: f64,
    step_count: u64,
    /// The outcome and whether it was judged, once the episode has ended.
    ending: Option<(Outcome, bool)>,
}

impl<'a> SimulationPlant<'a> {
    /// The task of `judge`, applied to the observations, decides success. Without it the simulator decides.
    ///
    /// # Errors
    /// If the simulator's spaces are invalid, or `judge` does not fit them or does not measure its state.
    pub fn new(simulation: &'a mut dyn Simulation, judge: Option<&Scenario>) -> Result<Self> {
        let simulation = CheckedSimulation::new(simulation)?;
        let interface = simulation.get_interface();
        let create_evaluator = |scenario: &Scenario| {
            let message = "the scenario cannot judge success, because its measurements do not determine the state";
            let evaluator = SuccessEvaluator::new(&scenario.problem)
                .ok_or_else(|| Error::input(message, STATE_NOT_MEASURED_HELP))?;
            check_scenario_fits(&interface, scenario).map(|()| evaluator)
        };
        Ok(Self {
            initial_evaluator: judge.map(create_evaluator).transpose()?,
            episodes: (0..simulation.spaces.lanes).map(|_| None).collect(),
            y: Batch::zeros(simulation.spaces.observations, simulation.spaces.lanes),
            period: interface.period.or(judge.map(|scenario| scenario.problem.plant.period)),
            simulation,
        })
    }

    /// Adds `step`, which followed the `actions` of all lanes, to the episode in `lane`.
    fn record_step(&mut self, lane: usize, step: &Step, actions: &[f32]) -> Result<()> {
        let Some(episode) = &mut self.episodes[lane] else { return Ok(()) };
        let spaces = &self.simulation.spaces;
        episode.reward += step.rewards[lane];
        episode.step_count += 1;
        let y = &step.observations[lane * spaces.observations..][..spaces.observations];
        let u = &actions[lane * spaces.actions.len()..][..spaces.actions.len()];
        let unsuccessful = if step.terminated[lane] { Outcome::Failure } else { Outcome::Timeout };
        let ending = match episode.evaluator.as_mut().map(|evaluator| evaluator.observe(y, u)) {
            Some(Some(outcome)) => (outcome, true),
            Some(None) if step.truncated[lane] && !step.terminated[lane] => {
                return Err(Error::input(
                    format!(
                        "`{:.60}` cuts an episode short after {} steps, before the task is decided",
                        spaces.name, episode.step_count
                    ),
                    "give it a longer time limit, or the scenario a shorter `duration`",
                ));
            }
            Some(None) => (unsuccessful, true),
            None if step.successes[lane] == Some(true) => (Outcome::Success, true),
            None => (unsuccessful, step.successes[lane].is_some()),
        };
        if step.has_ended(lane) {
            episode.ending = Some(ending);
        } else if episode.step_count >= MAX_EPISODE_STEPS {
            return Err(Error::input(
                format!(
                    "an episode of `{:.60}` has not ended after {MAX_EPISODE_STEPS} steps",
                    spaces.name
                ),
                "give it a time limit, such as Gymnasium's `TimeLimit`",
            ));
        }
        Ok(())
    }
}

impl BatchPlant for SimulationPlant<'_> {
    fn get_interface(&self) -> PlantInterface {
        PlantInterface { period: self.period, ..self.simulation.get_interface() }
    }

    fn lane_count(&self) -> usize {
        self.episodes.len()
    }

    /// Counting the episodes that end first would favour short ones.
    fn restarts_lanes_together(&self) -> bool {
        true
    }

    fn begin_episode(&mut self, lane: usize, seed: Seed, episode: u64) -> Result<()> {
        if lane == 0 {
            // The simulator adds each lane's index to the seed.
            self.simulation.reset(seed.0 % (1 << 29) + episode)?;
        }
        let evaluator = self.initial_evaluator.clone();
        self.episodes[lane] =
            Some(RunningEpisode { evaluator, reward: 0.0, step_count: 0, ending: None });
        Ok(())
    }

    fn measure(&mut self) -> Result<&Batch> {
        self.y.set_lane_major(&self.simulation.observations);
        Ok(&self.y)
    }

    fn advance(&mut self, u: &Batch) -> Result<()> {
        let spaces = &self.simulation.spaces;
        let mut actions = u.to_lane_major();
        for (action, limits) in actions.iter_mut().zip(spaces.actions.iter().cycle()) {
            *action = spaces.round_action(f64::from(*action).clamp(limits.min, limits.max)) as f32;
        }
        let step = self.simulation.step(&actions)?;
        (0..self.episodes.len()).try_for_each(|lane| self.record_step(lane, &step, &actions))
    }

    fn take_result(&mut self, lane: usize) -> Option<EpisodeResult> {
        let episode = self.episodes[lane].take_if(|episode| episode.ending.is_some())?;
        let (outcome, has_success_criterion) = episode.ending?;
        Some(EpisodeResult {
            outcome,
            has_success_criterion,
            step_count: episode.step_count,
            time: episode.step_count as f64 * self.period.unwrap_or(f64::NAN),
            reward: Some(episode.reward),
            ..EpisodeResult::default()
        })
    }
}
