//! Actuator and sensor faults around a plant whose equations are not available.

use trimtab_graph::{Batch, Compiled, Expr, create_symbols};
use trimtab_support::Result;

use super::episodes::SensorNoise;
use crate::uncertainty::variation::is_fault_active;
use crate::{
    BatchPlant, Conditions, EpisodeResult, Interval, PlantInterface, PlantSample, Problem, Seed,
    Variation,
};

/// Applies the delay, lag, rate limit, loss of effectiveness, bias, noise and dropout of some [`Conditions`] to
/// another plant. That plant receives the mean of each actuator's output over the period.
pub struct FaultInjector<'a> {
    plant: &'a mut dyn BatchPlant,
    problem: &'a Problem,
    conditions: &'a Conditions,
    /// `(variation, fault times, t, u, actuator state) → (delivered input, actuator state)`.
    actuator_program: Compiled,
    initial_actuator_state: Vec<f64>,
    input_limits: Vec<Interval>,
    lanes: Vec<Option<LaneFaults>>,
    y: Batch,
}

struct LaneFaults {
    sample: PlantSample,
    noise: Option<SensorNoise>,
    /// The actuators' positions, followed by the delayed commands from the newest to the oldest.
    actuator_state: Vec<f64>,
    step_count: u64,
}

impl<'a> FaultInjector<'a> {
    /// Whether `conditions` differ from the nominal plant of `problem` only in actuators and sensors.
    /// Parameters, disturbances and gusts act inside a plant, and cannot be injected.
    pub fn can_inject(problem: &Problem, conditions: &Conditions) -> bool {
        let nominal = Conditions::nominal(&problem.plant);
        conditions.ranges.parameters == nominal.ranges.parameters
            && conditions.ranges.disturbance == nominal.ranges.disturbance
            && conditions.gusts.iter().all(|gust| gust.standard_deviation == 0.0)
    }

    /// Wraps `plant`, which must have the measurements, inputs and period of `problem`.
    pub fn new(
        plant: &'a mut dyn BatchPlant,
        problem: &'a Problem,
        conditions: &'a Conditions,
    ) -> Self {
        let delay_count = conditions.count_pending_commands(problem.plant.period);
        Self {
            actuator_program: compile_actuators(problem, delay_count),
            initial_actuator_state: problem.trim.u.repeat(1 + delay_count),
            input_limits: plant.get_interface().input_limits,
            lanes: (0..plant.lane_count()).map(|_| None).collect(),
            y: Batch::zeros(problem.plant.measurements.len(), plant.lane_count()),
            plant,
            problem,
            conditions,
        }
    }
}

fn compile_actuators(problem: &Problem, delay_count: usize) -> Compiled {
    let plant = &problem.plant;
    let input_count = plant.inputs.len();
    let variation = Variation::nominal(plant).map(|_, _| Expr::symbol());
    let t = Expr::symbol();
    let [fault_times, u, positions] = [(); 3].map(|()| create_symbols(input_count));
    let delayed: Vec<_> = (0..delay_count).map(|_| create_symbols(input_count)).collect();

    let commands = [std::slice::from_ref(&u), &delayed[..]].concat();
    let (means, next_positions) =
        variation.advance_actuators(plant, &commands, &positions, &0.0.into(), plant.period);
    let delivered = (0..input_count).map(|i| {
        is_fault_active(&fault_times[i], &t).select(&variation.effectiveness[i], 1.0) * &means[i]
    });
    let results = [delivered.collect(), next_positions, commands[..delay_count].concat()];
    let entries = variation.entries().cloned().collect();
    let arguments = [entries, fault_times, vec![t], u, positions, delayed.concat()];
    Compiled::new(&arguments.concat(), &results.concat())
}

impl BatchPlant for FaultInjector<'_> {
    fn get_interface(&self) -> PlantInterface {
        self.plant.get_interface()
    }

    fn lane_count(&self) -> usize {
        self.plant.lane_count()
    }

    fn restarts_lanes_together(&self) -> bool {
        self.plant.restarts_lanes_together()
    }

    fn begin_episode(&mut self, lane: usize, seed: Seed, episode: u64) -> Result<()> {
        let model = &self.problem.plant;
        let mut sample = self.conditions.sample_plant(seed, episode);
        // An input's nominal lag is part of the plant, so only the excess is injected.
        for (lag, input) in sample.variation.lag.iter_mut().zip(&model.inputs) {
            *lag = (*lag - input.lag).max(0.0);
        }
        self.lanes[lane] = Some(LaneFaults {
            noise: SensorNoise::new(&sample, model.sensor_count(), seed, episode),
            sample,
            actuator_state: self.initial_actuator_state.clone(),
            step_count: 0,
        });
        self.plant.begin_episode(lane, seed, episode)
    }

    fn measure(&mut self) -> Result<&Batch> {
        self.y.clone_from(self.plant.measure()?);
        for (lane, faults) in self.lanes.iter_mut().enumerate() {
            let Some(LaneFaults { sample, noise, .. }) = faults else { continue };
            for (row, bias) in sample.variation.bias.iter().enumerate() {
                self.y[(row, lane)] += *bias as f32;
            }
            if let Some(noise) = noise {
                noise.apply(&mut self.y, lane);
            }
        }
        Ok(&self.y)
    }

    fn advance(&mut self, u: &Batch) -> Result<()> {
        let mut delivered = u.clone();
        for (lane, faults) in self.lanes.iter_mut().enumerate() {
            let Some(LaneFaults { sample, actuator_state, step_count, .. }) = faults else {
                continue;
            };
            let mut arguments: Vec<_> =
                sample.variation.entries().chain(&sample.fault_time).copied().collect();
            arguments.push(*step_count as f64 * self.problem.plant.period);
            let inputs = u.lane(lane).zip(&self.input_limits);
            arguments.extend(inputs.map(|(u, limits)| f64::from(u).clamp(limits.min, limits.max)));
            arguments.append(actuator_state);
            let mut results = self.actuator_program.evaluate(&arguments);
            *actuator_state = results.split_off(u.row_count());
            *step_count += 1;
            delivered.set_lane(lane, results.into_iter().map(|value| value as f32));
        }
        self.plant.advance(&delivered)
    }

    fn take_result(&mut self, lane: usize) -> Option<EpisodeResult> {
        self.plant.take_result(lane)
    }
}
