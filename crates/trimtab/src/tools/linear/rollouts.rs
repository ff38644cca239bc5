//! Rollouts of a scenario, for the search without a model.

use std::f64::consts::TAU;

use trimtab_graph::{Batch as Lanes, Compiled, create_symbols};
use trimtab_linear::policy::{RolloutAccumulator, RolloutBatch, Rollouts, run_in_chunks};
use trimtab_linear::{Lqr, Matrix};
use trimtab_sim::{ActuatorModel, OpenLoopEpisodes, Problem, Seed};

use crate::{Error, Monitor, Result, Scenario};

/// The scenario's nominal plant, with its limits, lags and delay, from its starts and for its duration, under the regulator's weights.
pub(super) struct ScenarioRollouts<'a> {
    problem: &'a Problem,
    lqr: &'a Lqr,
    episodes: OpenLoopEpisodes,
    initial_actuator_state: Vec<f64>,
    /// `(actuator state, command) →` the next actuator state.
    advance_actuators: Compiled,
}

impl<'a> ScenarioRollouts<'a> {
    pub(super) fn new(scenario: &'a Scenario, lqr: &'a Lqr) -> Self {
        let Scenario { problem, uncertainty, .. } = scenario;
        let actuators = ActuatorModel::new(problem, uncertainty);
        let initial_actuator_state = actuators.get_steady_state(&problem.trim.u);
        let state = create_symbols(initial_actuator_state.len());
        let u = create_symbols(problem.trim.u.len());
        let clamped: Vec<_> = problem
            .plant
            .input_limits()
            .iter()
            .zip(&u)
            .map(|(limits, u)| limits.clamp(u))
            .collect();
        let (_, next) = actuators.advance(&state, &clamped);
        Self {
            problem,
            lqr,
            episodes: OpenLoopEpisodes::new(problem, &uncertainty.to_best_case(problem), 1),
            initial_actuator_state,
            advance_actuators: Compiled::new(&[state, u].concat(), &next),
        }
    }

    /// Advances the actuators' part of one lane's state `error`, under the command `trim + input_error`.
    fn advance_actuator_error(&self, error: &mut [f64], input_error: &[f64]) {
        let initial = &self.initial_actuator_state;
        let trim = &self.problem.trim;
        let error = &mut error[trim.x.len()..];
        if error.is_empty() {
            return;
        }
        let pairs = error.iter().zip(initial).chain(input_error.iter().zip(&trim.u));
        let arguments: Vec<_> = pairs.map(|(error, trim)| error + trim).collect();
        let next = self.advance_actuators.evaluate(&arguments);
        (0..error.len()).for_each(|i| error[i] = next[i] - initial[i]);
    }

    fn run_chunk(&self, gains: &[f64], seeds: &[u64]) -> RolloutBatch {
        let Problem { plant, task, trim, .. } = self.problem;
        let (n, m) = self.lqr.b.shape();
        let lane_count = seeds.len();
        let mut episodes = self.episodes.with_lanes(lane_count);
        seeds
            .iter()
            .enumerate()
            .for_each(|(lane, seed)| episodes.begin_episode(lane, Seed(*seed), 0));
        let mut state_errors = Matrix::zeros(n, lane_count);
        let mut u = Lanes::zeros(m, lane_count);
        let mut accumulator = RolloutAccumulator::new(self.lqr, gains);
        for _ in 0..task.steps {
            for lane in 0..lane_count {
                for (i, x) in episodes.get_state(lane).enumerate() {
                    let error = f64::from(x) - trim.x[i];
                    state_errors[(i, lane)] = if plant.states[i].signal.angle {
                        error - TAU * (error / TAU).round()
                    } else {
                        error
                    };
                }
            }
            let input_errors = accumulator.add_step(&state_errors);
            for lane in 0..lane_count {
                let input_error = input_errors.col_as_slice(lane);
                for (i, error) in input_error.iter().enumerate() {
                    u[(i, lane)] = (trim.u[i] + error) as f32;
                }
                self.advance_actuator_error(state_errors.col_as_slice_mut(lane), input_error);
            }
            episodes.advance(&u);
        }
        accumulator.into_batch()
    }
}

impl Rollouts<Error> for ScenarioRollouts<'_> {
    fn run(&mut self, gains: &[f64], seeds: &[u64]) -> Result<RolloutBatch> {
        Ok(run_in_chunks(gains, seeds, &|gains, seeds| self.run_chunk(gains, seeds)))
    }
}

/// Rollouts that count as the progress of a monitor's stage.
pub(super) struct MonitoredRollouts<'a> {
    pub(super) plant: Box<dyn Rollouts<Error> + 'a>,
    pub(super) monitor: &'a dyn Monitor,
}

impl Rollouts<Error> for MonitoredRollouts<'_> {
    fn run(&mut self, gains: &[f64], seeds: &[u64]) -> Result<RolloutBatch> {
        self.plant.run(gains, seeds).inspect(|_| self.monitor.advance(seeds.len() as u64))
    }
}
