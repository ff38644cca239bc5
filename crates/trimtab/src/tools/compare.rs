//! Compares a model with a simulator one period at a time, so that errors cannot accumulate.

use std::fmt;

use indexmap::IndexMap;
use serde::Serialize;
use trimtab_graph::{Compiled, Expr, create_symbols};
use trimtab_sim::{Conditions, Plant, Point, Problem, Purpose, Seed, Stream, Variation};
use trimtab_support::check_interrupted;

use crate::deploy::import::compute_working_range;
use crate::env::interface::{check_controller_fits, check_scenario_fits};
use crate::env::{CheckedSimulation, Simulation};
use crate::{Controller, Error, Monitor, Result, Scenario, format_significant};
use trimtab_support::validate::{check_count, check_count_range, check_tolerance};

const MAX_STEPS: u64 = 1_000_000;
/// Observations have single precision: an error under this fraction of a signal's magnitude is rounding.
const ROUNDING_TOLERANCE: f64 = 2e-6;

/// How to compare a model with a simulator.
#[derive(Clone, Copy, Default)]
pub struct ComparisonOptions<'a> {
    /// The number of periods to compare; 1,000 by default.
    pub steps: Option<u64>,
    /// The allowed error, as a fraction of the 99th percentile of the signal's change in a
    /// period; 0.001 by default.
    pub tolerance: Option<f64>,
    /// Determines the simulator's seeds, and the inputs.
    pub seed: u64,
    /// Gives the inputs. Without it they are drawn anew for each period, from the simulator's limits.
    pub controller: Option<&'a Controller>,
}

/// Where a model and a simulator agree, and where they differ. `Display` gives a summary.
#[derive(Clone, Debug, Serialize)]
pub struct Comparison {
    /// The number of periods that were compared.
    pub steps: u64,
    /// The errors of each measurement.
    pub signals: Vec<SignalError>,
    /// The first error that is not allowed.
    #[serde(rename = "parting")]
    pub first_mismatch: Option<Mismatch>,
}

/// The errors of one measurement's prediction over a period.
#[derive(Clone, Debug, Serialize)]
pub struct SignalError {
    /// The measurement's name.
    pub signal: String,
    /// The largest error.
    pub largest_error: f64,
    /// The root mean square of the errors.
    pub rms_error: f64,
    /// The largest error that is allowed.
    pub allowed: f64,
    /// The number of periods with a larger error.
    pub misses: u64,
}

/// A period whose end the model did not predict.
#[derive(Clone, Debug, Serialize)]
pub struct Mismatch {
    /// The episode's index.
    pub episode: u64,
    /// The period's index in the episode.
    pub step: u64,
    /// The measurement that was furthest beyond what is allowed.
    pub signal: String,
    /// The model's value of that measurement.
    pub model: f64,
    /// The simulator's value.
    pub simulator: f64,
    /// The state and the input at the start of the period.
    pub from: IndexMap<String, f64>,
}

/// One period that both the model and the simulator have computed.
struct Sample {
    episode: u64,
    step: u64,
    /// The state and the input at the start of the period.
    start: Vec<f64>,
    sensors: Vec<SensorSample>,
}

/// One sensor at the end of a period.
#[derive(Clone, Copy)]
struct SensorSample {
    predicted: f64,
    measured: f64,
    /// The distance between `predicted` and `measured`.
    error: f64,
    /// The distance between `measured` and the reading one period earlier.
    change: f64,
}

/// From each state that the simulator's first lane reaches, the nominal model predicts the next observation.
///
/// The state is the simulator's if it provides one, and otherwise comes from the observations. An input with a lag
/// begins each episode at the trim.
///
/// # Errors
/// If the signals do not fit, the state cannot be determined, the simulator fails, or upon interruption.
pub fn compare(
    scenario: &Scenario,
    simulation: &mut dyn Simulation,
    options: &ComparisonOptions,
    monitor: &dyn Monitor,
) -> Result<Comparison> {
    let step_count = options.steps.unwrap_or(1000);
    let tolerance = options.tolerance.unwrap_or(1e-3);
    check_count_range("steps", step_count, MAX_STEPS)?;
    check_tolerance(tolerance)?;
    let simulation = CheckedSimulation::new(simulation)?;
    check_scenario_fits(&simulation.get_interface(), scenario)?;
    if let Some(controller) = options.controller {
        check_controller_fits(&simulation.get_interface(), "given", controller.description())?;
    }
    let mut sampler = Sampler::new(&scenario.problem, simulation, options);
    monitor.begin("comparing", step_count);
    let mut samples = Vec::new();
    for _ in 0..step_count {
        samples.extend(sampler.take_step()?);
        monitor.advance(1);
        check_interrupted(monitor)?;
    }
    if samples.is_empty() {
        return Err(sampler
            .simulation
            .build_fault_error("gave no step in which every number was finite"));
    }
    Ok(Comparison::new(&scenario.problem.plant, &samples, tolerance))
}

/// Steps the simulator, and predicts each step with the model.
struct Sampler<'a, 'b> {
    plant: &'a Plant,
    simulation: CheckedSimulation<'b>,
    controller: Option<Controller>,
    /// `y → x`, if the measurements determine the state.
    reconstruct_state: Option<Compiled>,
    predict: Compiled,
    /// The positions of the actuators if any has a lag, and their values at the start of an episode.
    positions: Vec<f64>,
    initial_positions: Vec<f64>,
    seed: Seed,
    input_stream: Stream,
    episode: u64,
    step: u64,
}

impl<'a, 'b> Sampler<'a, 'b> {
    fn new(
        problem: &'a Problem,
        simulation: CheckedSimulation<'b>,
        options: &ComparisonOptions,
    ) -> Self {
        let plant = &problem.plant;
        let has_lag = Conditions::nominal(plant).has_actuator_state();
        let initial_positions = if has_lag { problem.trim.u.clone() } else { Vec::new() };
        let reconstruction = plant.state_from_measurements.as_ref();
        let seed = Seed(options.seed);
        Self {
            plant,
            simulation,
            controller: options.controller.cloned(),
            reconstruct_state: reconstruction.map(|x| Compiled::new(x.inputs(), x.outputs())),
            predict: compile_prediction(problem, initial_positions.len()),
            positions: Vec::new(),
            initial_positions,
            seed,
            input_stream: seed.create_stream(Purpose::Exploration, 0),
            episode: 0,
            step: 0,
        }
    }

    /// Returns `None` for a step that says nothing about the model.
    fn take_step(&mut self) -> Result<Option<Sample>> {
        let Self { episode, step, .. } = *self;
        if step == 0 {
            self.simulation.reset(self.seed.derive(Purpose::External, episode).0)?;
            self.controller.iter_mut().for_each(Controller::reset);
            self.positions.clone_from(&self.initial_positions);
        }
        let y = self.get_first_lane(&self.simulation.observations);
        let x = self.read_state(&y)?;
        let u = self.choose_input()?;
        let result = self.simulation.step(&u.repeat(self.simulation.spaces.lanes))?;
        (self.episode, self.step) =
            if result.has_ended(0) { (episode + 1, 0) } else { (episode, step + 1) };

        let start: Vec<_> = x.into_iter().chain(u.into_iter().map(f64::from)).collect();
        let next_y = self.get_first_lane(&result.observations);
        let arguments = [&start[..], &[step as f64], &y, &next_y, &self.positions].concat();
        let mut values = self.predict.evaluate(&arguments);
        self.positions = values.split_off(4 * self.plant.sensor_count());
        let to_sensor = |&[predicted, measured, error, change]: &[f64; 4]| SensorSample {
            predicted,
            measured,
            error,
            change,
        };
        let sensors = values.as_chunks().0.iter().map(to_sensor).collect();
        // A lost reading says nothing about the model, and the step into a crash may amplify any rounding.
        let is_usable =
            (step == 0 || !result.terminated[0]) && arguments.iter().all(|value| value.is_finite());
        Ok(is_usable.then_some(Sample { episode, step, start, sensors }))
    }

    fn get_first_lane(&self, observations: &[f32]) -> Vec<f64> {
        observations[..self.plant.measurements.len()].iter().copied().map(f64::from).collect()
    }

    fn read_state(&mut self, y: &[f64]) -> Result<Vec<f64>> {
        let x = self
            .simulation
            .inner
            .state()?
            .or_else(|| Some(self.reconstruct_state.as_ref()?.evaluate(y)));
        let x = x.ok_or_else(|| {
            let help = "say how to read the simulator's state, or give the states `from` formulas";
            Error::input("the measurements do not determine the state", help)
        })?;
        check_count("numbers in the simulator's state", x.len(), self.plant.states.len())?;
        Ok(x)
    }

    fn choose_input(&mut self) -> Result<Vec<f32>> {
        let spaces = &self.simulation.spaces;
        let requested: Vec<_> = match &mut self.controller {
            Some(controller) => {
                controller.step(&self.simulation.observations[..spaces.observations])?.0.to_vec()
            }
            None => (spaces.actions.iter())
                .map(|limits| compute_working_range(*limits).sample(&mut self.input_stream) as f32)
                .collect(),
        };
        Ok(requested.iter().map(|u| spaces.round_action(f64::from(*u)) as f32).collect())
    }
}

/// `(x, u, step, y, next y, positions) →` the fields of a [`SensorSample`] for each sensor, then the next positions.
fn compile_prediction(problem: &Problem, position_count: usize) -> Compiled {
    let plant = &problem.plant;
    let Point { x, u, t: step, .. } = plant.create_symbolic_point();
    let [y, next_y] = [(); 2].map(|()| create_symbols(plant.measurements.len()));
    let positions = create_symbols(position_count);
    let get_commands = |y: &[Expr]| y[plant.sensor_count()..].to_vec();
    let clamped: Vec<_> =
        plant.input_limits().iter().zip(&u).map(|(limits, u)| limits.clamp(u)).collect();
    let at = Point {
        c: get_commands(&y),
        ..plant.create_nominal_point(&x, &clamped, &step * plant.period)
    };
    let nominal = Variation::nominal(plant).map(|_, value| Expr::from(*value));
    let fault_times = vec![Expr::from(0.0); u.len()];
    let (next_x, next_positions) =
        nominal.advance(plant, &at, &[clamped], &positions, &fault_times, problem.fine_substeps);
    let after = Point { c: get_commands(&next_y), ..at.with_state_after(&next_x, plant.period) };
    let predicted = after.evaluate(&plant.sensors);
    let build_sensor_sample = |i: usize| {
        let compute_distance =
            |other: &Expr| next_y[i].compute_difference(other, plant.measurements[i].angle).abs();
        // The cap keeps the sum of the squared errors finite.
        let error = compute_distance(&predicted[i]).min(f64::MAX.sqrt() * 1e-6);
        [predicted[i].clone(), next_y[i].clone(), error, compute_distance(&y[i])]
    };
    let results: Vec<_> =
        (0..plant.sensor_count()).flat_map(build_sensor_sample).chain(next_positions).collect();
    Compiled::new(&[x, u, vec![step], y, next_y, positions].concat(), &results)
}

impl SignalError {
    fn new(name: &str, samples: &[SensorSample], tolerance: f64) -> Self {
        let compute_99th_percentile = |get_value: fn(&SensorSample) -> f64| {
            let mut values: Vec<_> = samples.iter().map(|sample| get_value(sample).abs()).collect();
            values.sort_by(f64::total_cmp);
            values[samples.len() * 99 / 100]
        };
        let allowed = tolerance * compute_99th_percentile(|sample| sample.change)
            + ROUNDING_TOLERANCE * compute_99th_percentile(|sample| sample.measured)
            + 1e-12;
        let errors = || samples.iter().map(|sample| sample.error);
        Self {
            signal: name.to_owned(),
            largest_error: errors().fold(0.0, f64::max),
            rms_error: (errors().map(|error| error * error).sum::<f64>() / samples.len() as f64)
                .sqrt(),
            allowed,
            misses: errors().filter(|error| *error > allowed).count() as u64,
        }
    }
}

impl Comparison {
    fn new(plant: &Plant, samples: &[Sample], tolerance: f64) -> Self {
        let summarise_sensor = |i: usize| {
            let column: Vec<_> = samples.iter().map(|sample| sample.sensors[i]).collect();
            SignalError::new(&plant.measurements[i].name, &column, tolerance)
        };
        let signals: Vec<_> = (0..plant.sensor_count()).map(summarise_sensor).collect();
        let first_mismatch = samples.iter().find_map(|sample| {
            let get_ratio = |i: &usize| sample.sensors[*i].error / signals[*i].allowed;
            let exceeding = (0..signals.len()).filter(|i| get_ratio(i) > 1.0);
            let worst = exceeding.max_by(|a, b| get_ratio(a).total_cmp(&get_ratio(b)))?;
            let states = plant.states.iter().map(|state| state.signal.name.clone());
            let names = states.chain(plant.inputs.iter().map(|input| input.signal.name.clone()));
            Some(Mismatch {
                episode: sample.episode,
                step: sample.step,
                signal: signals[worst].signal.clone(),
                model: sample.sensors[worst].predicted,
                simulator: sample.sensors[worst].measured,
                from: names.zip(sample.start.iter().copied()).collect(),
            })
        });
        Self { steps: samples.len() as u64, signals, first_mismatch }
    }
}

impl fmt::Display for Comparison {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(Mismatch { episode, step, signal, model, simulator, from }) = &self.first_mismatch
        else {
            return write!(
                formatter,
                "The model and the simulator agree over {} steps.",
                self.steps
            );
        };
        let from: Vec<_> = from
            .iter()
            .map(|(name, value)| format!("{name} = {}", format_significant(*value)))
            .collect();
        let misses = self.signals.iter().filter(|signal| signal.misses > 0).map(|signal| {
            format!(
                "`{}` in {} (by up to {})",
                signal.signal,
                signal.misses,
                format_significant(signal.largest_error)
            )
        });
        write!(
            formatter,
            "They first part at step {step} of episode {episode}: from {}, the model gives {signal} = {}, and the simulator {}.\nOf {} steps, the model misses {}.",
            from.join(", "),
            *model as f32,
            *simulator as f32,
            self.steps,
            misses.collect::<Vec<_>>().join(", "),
        )
    }
}
