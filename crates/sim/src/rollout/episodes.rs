//! The episodes that a simulator is running, one in each lane.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};
use trimtab_graph::{Batch, BatchEvaluator};

use crate::model::plant::canonicalise_values;
use crate::{Command, Controller, Gust, Outcome, PlantSample, Purpose, Seed, Simulator, Stream};

/// All that the future of the episodes depends on. The `serde` names are those of checkpoint version 1.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct EpisodeState {
    /// The state of the simulator's programs: the plant's state first, then the step count.
    #[serde(rename = "state")]
    pub(crate) variables: Batch,
    /// The entries of each lane's [`PlantSample`].
    #[serde(rename = "draws")]
    plant_samples: Batch,
    /// The commands, followed by the gusts.
    #[serde(rename = "weather")]
    exogenous: Batch,
    /// `None` for a lane with perfect sensors.
    sensors: Vec<Option<SensorNoise>>,
    /// If there are exogenous signals: the stream of the commands, that of the gusts, and the index of the conditions.
    #[serde(rename = "climates")]
    exogenous_sources: Vec<Option<(Stream, Stream, usize)>>,
}

/// The white noise and the dropout of one episode's sensors.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SensorNoise {
    stream: Stream,
    #[serde(rename = "noise")]
    standard_deviations: Vec<f32>,
    /// The probability that a reading is lost.
    dropout: f32,
}

impl SensorNoise {
    /// For the first `sensor_count` measurements of `plant`; `None` if its sensors are perfect.
    pub(super) fn new(
        plant: &PlantSample,
        sensor_count: usize,
        seed: Seed,
        episode: u64,
    ) -> Option<Self> {
        let is_imperfect = plant.dropout > 0.0 || plant.noise.iter().any(|sigma| *sigma > 0.0);
        is_imperfect.then(|| Self {
            stream: seed.create_stream(Purpose::Noise, episode),
            standard_deviations: plant.noise[..sensor_count].iter().map(|s| *s as f32).collect(),
            dropout: plant.dropout as f32,
        })
    }

    /// Adds noise to the measurements of `lane`, and sets lost ones to NaN.
    pub(super) fn apply(&mut self, y: &mut Batch, lane: usize) {
        for (row, sigma) in self.standard_deviations.iter().enumerate() {
            if *sigma > 0.0 {
                y[(row, lane)] += sigma * self.stream.sample::<f32, _>(StandardNormal);
            }
            if self.dropout > 0.0 && self.stream.random::<f32>() < self.dropout {
                y[(row, lane)] = f32::NAN;
            }
        }
    }
}

pub(crate) struct Episodes {
    pub(crate) simulator: Simulator,
    pub(crate) state: EpisodeState,
    /// The result of the last [`measure`](Self::measure).
    pub(crate) y: Batch,
    /// The results of the simulator's scoring function for the last period.
    pub(crate) scores: Batch,
    next_variables: Batch,
    /// The integration error estimate of the last period, if the simulator has one.
    errors: Batch,
    /// Whether each lane's episode is in progress. Only such lanes are refined.
    is_active: Vec<bool>,
    refined_step_evaluators: Vec<BatchEvaluator>,
    step_evaluator: BatchEvaluator,
    sensor_evaluator: BatchEvaluator,
}

impl Episodes {
    /// `y` holds the first `y_row_count` results of the simulator's sensor program.
    pub(crate) fn new(simulator: &Simulator, lane_count: usize, y_row_count: usize) -> Self {
        let create_batch = |row_count: usize| Batch::zeros(row_count, lane_count);
        let variable_count = simulator.states.len() + simulator.initial_auxiliary_state.len();
        let exogenous_count = simulator.commands.len() + simulator.gust_states.len();
        let sample_count =
            simulator.sensor_program.input_count() - variable_count - exogenous_count;
        let error_count = usize::from(simulator.refinement.is_some());
        let result_count = simulator.step_program.output_registers().len();
        Self {
            simulator: simulator.clone(),
            state: EpisodeState {
                variables: create_batch(variable_count),
                plant_samples: create_batch(sample_count),
                exogenous: create_batch(exogenous_count),
                sensors: vec![None; lane_count],
                exogenous_sources: vec![None; lane_count],
            },
            y: create_batch(y_row_count),
            scores: create_batch(result_count - variable_count - error_count),
            next_variables: create_batch(variable_count),
            errors: create_batch(error_count),
            is_active: vec![false; lane_count],
            refined_step_evaluators: Vec::new(),
            step_evaluator: BatchEvaluator::new(&simulator.step_program),
            sensor_evaluator: BatchEvaluator::new(&simulator.sensor_program),
        }
    }

    /// Episodes whose `y` includes the true plant if `controller` is privileged.
    pub(super) fn for_controller(
        simulator: &Simulator,
        controller: &dyn Controller,
        lane_count: usize,
    ) -> Self {
        let y_row_count = match controller.is_privileged() {
            true => simulator.sensor_program.output_registers().len(),
            false => simulator.measurement_count,
        };
        Self::new(simulator, lane_count, y_row_count)
    }

    /// [`begin`](Self::begin), with consecutive episodes rotating through the simulator's conditions.
    pub(super) fn begin_in_rotation(
        &mut self,
        lane: usize,
        seed: Seed,
        episode: u64,
    ) -> PlantSample {
        self.begin(lane, episode as usize % self.simulator.conditions.len(), seed, episode)
    }

    /// Begins an episode in `lane`, under the simulator's conditions with the index `conditions_index`.
    /// All that is random in it depends on `seed` and `episode` alone.
    pub(crate) fn begin(
        &mut self,
        lane: usize,
        conditions_index: usize,
        seed: Seed,
        episode: u64,
    ) -> PlantSample {
        let stream = seed.create_stream(Purpose::Start, episode);
        self.sample_initial_state(lane, conditions_index, stream);
        self.is_active[lane] = true;

        let plant = self.simulator.conditions[conditions_index].sample_plant(seed, episode);
        let entries = plant.variation.entries().chain(&plant.fault_time);
        self.state.plant_samples.set_lane(lane, entries.map(|value| *value as f32));
        let sensor_count = self.simulator.measurement_count - self.simulator.commands.len();
        self.state.sensors[lane] = SensorNoise::new(&plant, sensor_count, seed, episode);
        if self.state.exogenous.row_count() > 0 {
            self.state.exogenous_sources[lane] = Some((
                seed.create_stream(Purpose::Commands, episode),
                seed.create_stream(Purpose::Gusts, episode),
                conditions_index,
            ));
            self.update_exogenous(lane);
        }
        plant
    }

    fn sample_initial_state(&mut self, lane: usize, conditions_index: usize, mut stream: Stream) {
        let simulator = &self.simulator;
        let scale = simulator.conditions[conditions_index].start_scale;
        let ranges = simulator.start_ranges.iter().zip(&simulator.trim_state);
        let mut x: Vec<_> = ranges
            .map(|(range, trim)| range.scaled_about(*trim, scale).sample(&mut stream))
            .collect();
        canonicalise_values(&simulator.states, &mut x);
        let values = x.iter().chain(&simulator.initial_auxiliary_state);
        self.state.variables.set_lane(lane, values.map(|value| *value as f32));
        for (x, low_row) in x.iter().zip(&simulator.low_rows) {
            if let Some(row) = low_row {
                self.state.variables[(*row, lane)] = (x - f64::from(*x as f32)) as f32;
            }
        }
    }

    /// Marks `lane` as idle: its results are not read until it begins another episode.
    pub(crate) fn stop(&mut self, lane: usize) {
        self.is_active[lane] = false;
    }

    /// Returns to a stored `state`. One of checkpoint version 1 may lack the low parts, which are then zero.
    pub(crate) fn restore(&mut self, state: EpisodeState) {
        let stored = &state.variables;
        let mut variables = Batch::zeros(self.next_variables.row_count(), stored.lane_count());
        for row in 0..variables.row_count().min(stored.row_count()) {
            variables.row_mut(row).copy_from_slice(stored.row(row));
        }
        self.state = EpisodeState { variables, ..state };
        self.is_active.fill(true);
    }

    /// The plant's state in `lane`, including its low parts.
    pub(crate) fn get_state(&self, lane: usize) -> impl Iterator<Item = f64> {
        let variables = &self.state.variables;
        self.simulator.low_rows.iter().enumerate().map(move |(row, low_row)| {
            let low = low_row.map_or(0.0, |low_row| variables[(low_row, lane)]);
            f64::from(variables[(row, lane)]) + f64::from(low)
        })
    }

    /// How the episode in `lane` ended in the last period, if it did. The first score must be an outcome's code.
    pub(crate) fn get_outcome(&self, lane: usize) -> Option<Outcome> {
        Outcome::from_code(self.scores[(0, lane)])
    }

    /// Measures every lane into `y`.
    pub(crate) fn measure(&mut self) {
        self.measure_lanes(|_| true);
    }

    /// Measures the lanes for which `is_selected` holds. The others draw no noise, and their `y` is meaningless.
    pub(crate) fn measure_lanes(&mut self, is_selected: impl Fn(usize) -> bool) {
        let EpisodeState { variables, plant_samples, exogenous, sensors, .. } = &mut self.state;
        self.sensor_evaluator.run(&[variables, plant_samples, exogenous], &mut [&mut self.y]);
        for (lane, noise) in sensors.iter_mut().enumerate().filter(|(lane, _)| is_selected(*lane)) {
            if let Some(noise) = noise {
                noise.apply(&mut self.y, lane);
            }
        }
    }

    /// The measurements of `lane` without noise, followed by the true entries of its variation.
    pub(super) fn measure_exactly(&mut self, lane: usize) -> Vec<f32> {
        let EpisodeState { variables, plant_samples, exogenous, .. } = &self.state;
        let row_count = self.simulator.sensor_program.output_registers().len();
        let mut results = Batch::zeros(row_count, variables.lane_count());
        self.sensor_evaluator.run(&[variables, plant_samples, exogenous], &mut [&mut results]);
        results.lane(lane).collect()
    }

    /// Holds the inputs `u` for one period.
    pub(crate) fn advance(&mut self, u: &Batch) {
        let EpisodeState { variables, plant_samples, exogenous, .. } = &mut self.state;
        let inputs = [&*variables, plant_samples, exogenous, u];
        let mut outputs = [&mut self.next_variables, &mut self.scores, &mut self.errors];
        self.step_evaluator.run(&inputs, &mut outputs);
        if let Some(refinement) = &self.simulator.refinement {
            refinement.refine(&mut self.refined_step_evaluators, &self.is_active, inputs, outputs);
        }
        std::mem::swap(variables, &mut self.next_variables);
        if exogenous.row_count() > 0 {
            (0..u.lane_count()).for_each(|lane| self.update_exogenous(lane));
        }
    }

    /// Draws the step commands that are due in `lane`, and advances its gusts.
    fn update_exogenous(&mut self, lane: usize) {
        let step = self.get_step_count(lane);
        let Simulator { commands, gust_states, conditions, period, .. } = &self.simulator;
        let EpisodeState { exogenous, exogenous_sources, .. } = &mut self.state;
        let Some((command_stream, gust_stream, conditions_index)) = &mut exogenous_sources[lane]
        else {
            return;
        };
        for (row, command) in commands.iter().enumerate() {
            if let Command::Steps { range, hold_steps } = command
                && step.is_multiple_of(*hold_steps)
            {
                exogenous[(row, lane)] = range.sample(command_stream) as f32;
            }
        }
        // A stationary Gauss–Markov process: w⁺ = ρw + σ√(1 − ρ²)·N(0, 1), with ρ = exp(−period/τ).
        for (row, state) in (commands.len()..).zip(gust_states) {
            let Gust { standard_deviation, correlation_time } =
                conditions[*conditions_index].gusts[*state];
            let rho = if step == 0 { 0.0 } else { (-period / correlation_time).exp() };
            let normal: f64 = gust_stream.sample(StandardNormal);
            let innovation = standard_deviation * (1.0 - rho * rho).sqrt() * normal;
            exogenous[(row, lane)] = (rho * f64::from(exogenous[(row, lane)]) + innovation) as f32;
        }
    }

    /// Sets the number of periods that the episode in `lane` has lasted.
    pub(crate) fn set_step_count(&mut self, lane: usize, step_count: u32) {
        self.state.variables[(self.simulator.states.len(), lane)] = step_count as f32;
    }

    /// The number of periods that the episode in `lane` has lasted.
    pub(crate) fn get_step_count(&self, lane: usize) -> u32 {
        self.state.variables[(self.simulator.states.len(), lane)] as u32
    }
}
