//! A simulator's compiled programs as an evaluation plant.

use std::ops::Range;

use trimtab_graph::Batch;
use trimtab_support::Result;

use super::episodes::Episodes;
use crate::model::plant::compute_squared_distance;
use crate::{
    BatchController, BatchPlant, Controller, EpisodeResult, Outcome, PlantInterface, Seed,
    Simulator, run_closed_loop,
};

/// The number of parallel episodes. A lane begins the next episode as soon as its present one ends.
const LANE_COUNT: usize = 64;

impl Simulator {
    /// Runs the `episodes` with these indices, and returns their results in order.
    ///
    /// To measure regret, the controller also runs from each start in the `baseline` simulator.
    pub fn run_episodes(
        &self,
        controller: &dyn Controller,
        seed: Seed,
        episodes: Range<u64>,
        baseline: Option<&Self>,
    ) -> Vec<EpisodeResult> {
        self.run_episodes_until(controller, seed, episodes, baseline, &|| false)
            .expect("nothing interrupts it")
    }

    /// [`run_episodes`](Self::run_episodes), or `None` once `is_interrupted` returns true. It is polled each period.
    pub fn run_episodes_until(
        &self,
        controller: &dyn Controller,
        seed: Seed,
        episodes: Range<u64>,
        baseline: Option<&Self>,
        is_interrupted: &dyn Fn() -> bool,
    ) -> Option<Vec<EpisodeResult>> {
        let lane_count = LANE_COUNT.min((episodes.end - episodes.start) as usize);
        let mut plant = SimulatedPlant {
            episodes: Episodes::for_controller(self, controller, lane_count),
            baseline: baseline.map(|simulator| Baseline::new(simulator, controller, lane_count)),
            results: vec![EpisodeResult::default(); lane_count],
            u: Batch::zeros(self.input_scales.len(), lane_count),
            previous_u: Batch::zeros(self.input_scales.len(), lane_count),
        };
        run_closed_loop(&mut plant, controller, seed, episodes, is_interrupted).ok()
    }

    /// Completes the sums in `result`. `squared_error` is the last `eᵀe` of the regret.
    fn finish_result(&self, result: &mut EpisodeResult, step_count: u32, squared_error: f64) {
        result.step_count = step_count.into();
        result.time = f64::from(step_count) * self.period;
        result.roughness /= f64::from(step_count) * self.input_scales.len() as f64;
        match (self.cost_bound, result.outcome) {
            (None, Outcome::Success) => result.cost = -1.0,
            (None, _) => result.cost = 1.0,
            (Some(bound), Outcome::Failure) => result.penalty = bound - result.cost.min(0.0),
            (Some(_), _) => {}
        }
        if result.outcome == Outcome::Failure {
            result.regret += f64::from(self.step_limit - step_count) * self.period * squared_error;
        }
    }
}

struct SimulatedPlant<'a> {
    episodes: Episodes,
    baseline: Option<Baseline<'a>>,
    /// The running sums of each lane's episode.
    results: Vec<EpisodeResult>,
    u: Batch,
    previous_u: Batch,
}

impl BatchPlant for SimulatedPlant<'_> {
    fn get_interface(&self) -> PlantInterface {
        let simulator = &self.episodes.simulator;
        PlantInterface {
            name: "the scenario".to_owned(),
            measurement_count: simulator.measurement_count,
            input_limits: simulator.input_limits.clone(),
            period: Some(simulator.period),
        }
    }

    fn lane_count(&self) -> usize {
        self.results.len()
    }

    fn begin_episode(&mut self, lane: usize, seed: Seed, episode: u64) -> Result<()> {
        self.results[lane] = EpisodeResult::default();
        self.episodes.begin_in_rotation(lane, seed, episode);
        if let Some(baseline) = &mut self.baseline {
            baseline.begin_episode(lane, seed, episode);
        }
        Ok(())
    }

    fn measure(&mut self) -> Result<&Batch> {
        self.episodes.measure();
        Ok(&self.episodes.y)
    }

    fn advance(&mut self, u: &Batch) -> Result<()> {
        std::mem::swap(&mut self.u, &mut self.previous_u);
        self.u.clone_from(u);
        self.episodes.advance(u);
        self.baseline.iter_mut().for_each(Baseline::advance);
        Ok(())
    }

    fn take_result(&mut self, lane: usize) -> Option<EpisodeResult> {
        let Self { episodes, baseline, results, u, previous_u } = self;
        let result = &mut results[lane];
        let simulator = &episodes.simulator;
        let step_count = episodes.get_step_count(lane);
        result.cost += f64::from(episodes.scores[(1, lane)]);
        if step_count > 1 {
            let changes = u.lane(lane).zip(previous_u.lane(lane)).zip(&simulator.input_scales);
            result.roughness += changes
                .map(|((u, previous), scale)| (f64::from(u - previous) / scale).powi(2))
                .sum::<f64>();
        }
        let squared_error = baseline
            .as_mut()
            .map_or(0.0, |baseline| baseline.compute_squared_error(episodes, lane));
        result.regret += simulator.period * squared_error;

        result.outcome = episodes.get_outcome(lane)?;
        simulator.finish_result(result, step_count, squared_error);
        episodes.stop(lane);
        Some(*result)
    }
}

/// The closed loops that regret is measured from. Each holds its last state once its episode has ended.
struct Baseline<'a> {
    episodes: Episodes,
    controller: Box<dyn BatchController + 'a>,
    u: Batch,
    states: Vec<Vec<f64>>,
    has_ended: Vec<bool>,
    /// Working memory for the state that is compared with the baseline.
    compared_state: Vec<f64>,
}

impl<'a> Baseline<'a> {
    fn new(simulator: &Simulator, controller: &'a dyn Controller, lane_count: usize) -> Self {
        Self {
            episodes: Episodes::for_controller(simulator, controller, lane_count),
            controller: controller.start_batch(lane_count),
            u: Batch::zeros(simulator.input_scales.len(), lane_count),
            states: vec![vec![0.0; simulator.states.len()]; lane_count],
            has_ended: vec![false; lane_count],
            compared_state: Vec::new(),
        }
    }

    fn begin_episode(&mut self, lane: usize, seed: Seed, episode: u64) {
        self.controller.reset(lane);
        self.episodes.begin_in_rotation(lane, seed, episode);
        self.has_ended[lane] = false;
    }

    fn advance(&mut self) {
        self.episodes.measure();
        self.controller.step(&self.episodes.y, &mut self.u);
        self.episodes.advance(&self.u);
        for (lane, has_ended) in self.has_ended.iter_mut().enumerate().filter(|(_, flag)| !**flag) {
            let state = self.states[lane].iter_mut();
            state.zip(self.episodes.get_state(lane)).for_each(|(stored, x)| *stored = x);
            *has_ended = self.episodes.get_outcome(lane).is_some();
            if *has_ended {
                self.episodes.stop(lane);
            }
        }
    }

    /// The squared distance between the state of `lane` in `episodes` and in the baseline; 0 if it is not finite.
    fn compute_squared_error(&mut self, episodes: &Episodes, lane: usize) -> f64 {
        self.compared_state.clear();
        self.compared_state.extend(episodes.get_state(lane));
        let states = &episodes.simulator.states;
        let distance = compute_squared_distance(states, &self.compared_state, &self.states[lane]);
        if distance.is_finite() { distance } else { 0.0 }
    }
}
