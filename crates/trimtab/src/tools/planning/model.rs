//! A learned forward model: a network for the change of the state over one period.

use std::path::Path;
use std::sync::Arc;

use rand::RngExt;
use serde::Serialize;
use trimtab_graph::{Compiled, Expr, create_symbols};
use trimtab_learn::Regression;
use trimtab_sim::{Plant, ProgramController, Purpose, Seed, State, Stream};
use trimtab_support::validate::check_count_range;

use super::transitions::{self, Transition};
use super::{Planner, Settings};
use crate::env::interface::check_scenario_fits;
use crate::env::trajectories::Trajectory;
use crate::env::{Autoreset, CheckedSimulation, Simulation};
use crate::job::stages::build_divergence_error;
use crate::{
    Actuator, Controller, Description, Environments, Error, Monitor, Result, Scenario, Signal,
};

const NAME: &str = "forward-model";
const DEFAULT_SAMPLES: u64 = 5000;
const MIN_SAMPLES: usize = 50;
const MAX_SAMPLES: u64 = 10_000_000;
/// One transition in this many is held out of the fit, for validation.
const VALIDATION_STRIDE: usize = 20;
/// A prediction error above this fraction of a state's change gets a warning.
const MAX_RELATIVE_ERROR: f64 = 0.5;
/// The fraction of the samples in each round: first under random inputs, then under plans on the model so far.
const ROUND_FRACTIONS: [f64; 3] = [0.4, 0.3, 0.3];
/// The probability that a random input replaces a planned one.
const EXPLORATION_PROBABILITY: f64 = 0.2;
/// The probability that a random input is held for another step.
const HOLD_PROBABILITY: f64 = 0.7;

/// The next state, as a function of a state and an input. It is stored as a controller file.
#[derive(Clone, Debug)]
pub struct Model(Controller);

/// How well a model predicts the transitions that were held out of its fit.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Fit {
    /// The total number of transitions.
    pub samples: usize,
    /// The error of each state.
    pub errors: Vec<StateError>,
    /// What is questionable about the data or the model.
    pub warnings: Vec<String>,
}

/// The prediction error of one state over one period.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct StateError {
    /// The state's name.
    pub state: String,
    /// The root mean square of the prediction error.
    pub error: f64,
    /// The root mean square of the state's change.
    pub change: f64,
}

impl Model {
    /// Learns from `samples` steps of a `case`, by default 5,000 of the first: random steps, then planned ones.
    ///
    /// # Errors
    /// If there is no such case, or as [`from_simulation`](Self::from_simulation).
    pub fn from_rollouts(
        scenario: &Scenario,
        case: Option<&str>,
        samples: Option<u64>,
        settings: &Settings,
        monitor: &dyn Monitor,
    ) -> Result<(Self, Fit)> {
        let simulation =
            &mut Environments::new(scenario, case.or(Some("1")), 1, Autoreset::SameStep)?;
        Self::from_simulation(scenario, simulation, samples, settings, monitor)
    }

    /// Learns from `samples` steps of any simulator with the scenario's measurements and inputs. The scenario's
    /// equations give only the trim and the scales.
    ///
    /// # Errors
    /// If the simulator does not fit or fails, the samples are too few, as [`Planner::new`], or upon interruption.
    pub fn from_simulation(
        scenario: &Scenario,
        simulation: &mut dyn Simulation,
        samples: Option<u64>,
        settings: &Settings,
        monitor: &dyn Monitor,
    ) -> Result<(Self, Fit)> {
        let plant = &scenario.problem.plant;
        let mut simulation = CheckedSimulation::new(simulation)?;
        let sample_count = samples.unwrap_or(DEFAULT_SAMPLES);
        check_count_range("samples", sample_count, MAX_SAMPLES)?;
        check_scenario_fits(&simulation.get_interface(), scenario)?;
        // Invalid settings must fail before any sampling.
        Planner::new(scenario, None, settings)?;

        let seed = Seed(settings.seed);
        let mut stream = seed.create_stream(Purpose::Noise, 0);
        let mut collected = Vec::new();
        let mut learned: Option<(Self, Fit)> = None;
        monitor.begin("learning a model", ROUND_FRACTIONS.len() as u64);
        for fraction in ROUND_FRACTIONS {
            let planner = learned
                .map(|(model, _)| Planner::new(scenario, Some(&model), settings))
                .transpose()?;
            let step_count =
                (fraction * sample_count as f64) as u64 / simulation.spaces.lanes as u64;
            let trajectories = explore(
                &mut simulation,
                plant,
                planner.as_ref(),
                step_count,
                &mut stream,
                monitor,
            )?;
            collected.extend(transitions::extract_from_trajectories(scenario, &trajectories)?);
            learned = Some(Self::fit(plant, &collected, seed)?);
            monitor.advance(1);
        }
        Ok(learned.expect("there is at least one round"))
    }

    /// Learns from the log at `path`, whose columns have the scenario's names.
    ///
    /// # Errors
    /// If it cannot be read, misses a column, has a longer period, or has too few steps.
    pub fn from_log(scenario: &Scenario, path: impl AsRef<Path>, seed: u64) -> Result<(Self, Fit)> {
        let (collected, warnings) = transitions::read_from_log(scenario, path.as_ref())?;
        let (model, mut fit) = Self::fit(&scenario.problem.plant, &collected, Seed(seed))?;
        fit.warnings.splice(..0, warnings);
        Ok((model, fit))
    }

    fn fit(plant: &Plant, transitions: &[Transition], seed: Seed) -> Result<(Self, Fit)> {
        check_excitation(plant, transitions)?;
        let x = create_symbols(plant.states.len());
        let u = create_symbols(plant.inputs.len());
        let next_x = create_symbols(plant.states.len());
        let encode_state = |(state, x): (&State, &Expr)| {
            if state.signal.angle { vec![x.cos(), x.sin()] } else { vec![x.clone()] }
        };
        let features: Vec<_> =
            plant.states.iter().zip(&x).flat_map(encode_state).chain(u.clone()).collect();
        let arguments = [&x[..], &u, &next_x].concat();
        let changes = plant.subtract_states(&next_x, &x);
        let to_row = Compiled::new(&arguments, &[&features[..], &changes].concat());
        let rows: Vec<_> = (transitions.iter().enumerate())
            .filter(|(index, _)| index % VALIDATION_STRIDE != 0)
            .map(|(_, transition)| {
                to_row.evaluate(transition).into_iter().map(|value| value as f32).collect()
            })
            .collect();
        let regression = Regression::fit(&rows, features.len(), seed)
            .map_err(|cause| build_divergence_error(NAME, cause, ""))?;

        let predicted =
            x.iter().zip(regression.build_expressions(&features)).map(|(x, change)| x + change);
        let predicted = plant.canonicalise_state(&predicted.collect::<Vec<_>>());
        let residuals = Compiled::new(
            &arguments,
            &[plant.subtract_states(&predicted, &next_x), changes].concat(),
        );
        let fit = validate(plant, &residuals, transitions);

        // The last result is a status, as in any controller.
        let step = Compiled::new(&[&x[..], &u].concat(), &[predicted, vec![0.0.into()]].concat());
        let program = ProgramController {
            initial_state: Vec::new(),
            step: Arc::new(step),
            input_count: x.len(),
            is_privileged: false,
            diagnostics: Vec::new(),
        };
        Ok((Self(Controller::new(describe_signals(plant), program)), fit))
    }

    /// The model that a controller `file` holds.
    ///
    /// # Errors
    /// If the file holds a controller.
    pub fn new(file: Controller) -> Result<Self> {
        match file.description().name.as_str() {
            NAME if file.program.initial_state.is_empty() => Ok(Self(file)),
            name => Err(Error::input(
                format!("`{name:.60}` is a controller, not a forward model"),
                "give a file that `trimtab plan --save` wrote",
            )),
        }
    }

    /// The model as a controller file. A step takes a state and an input, and gives the next state.
    pub fn file(&self) -> &Controller {
        &self.0
    }

    /// The model's program, if it has the signals and the period of `plant`.
    pub(super) fn get_program_for_plant(&self, plant: &Plant) -> Result<&Arc<Compiled>> {
        let format_signature = |description: &Description| {
            let format_label =
                |signal: &Signal| format!("{} {}", signal.name, signal.unit).trim_end().to_owned();
            let labels: Vec<_> = description.measurements.iter().map(format_label).collect();
            let period = description.period.unwrap_or(f64::NAN);
            format!(
                "{} states of ({}) every {period} s",
                description.inputs.len(),
                labels.join(", ")
            )
        };
        let [actual, expected] =
            [self.0.description(), &describe_signals(plant)].map(format_signature);
        if actual != expected {
            return Err(Error::input(
                format!("the model predicts {actual:.300}"),
                format!("the scenario needs {expected:.300}"),
            ));
        }
        Ok(&self.0.program.step)
    }
}

/// The signals of a model's file: the states and the inputs of `plant` in, the next states out.
fn describe_signals(plant: &Plant) -> Description {
    let states = plant.states.iter().map(|state| &state.signal);
    let inputs = plant.inputs.iter().map(|input| &input.signal);
    let to_output = |signal: &Signal| Actuator {
        name: signal.name.clone(),
        unit: signal.unit.clone(),
        min: f32::MIN.into(),
        max: f32::MAX.into(),
    };
    Description {
        name: NAME.to_owned(),
        period: Some(plant.period),
        inputs: states.clone().map(to_output).collect(),
        measurements: states.chain(inputs).cloned().collect(),
    }
}

/// Takes `step_count` steps in each lane, under `planner` if there is one, and otherwise under random inputs.
fn explore(
    simulation: &mut CheckedSimulation,
    plant: &Plant,
    planner: Option<&Planner>,
    step_count: u64,
    stream: &mut Stream,
    monitor: &dyn Monitor,
) -> Result<Vec<Trajectory>> {
    let limits = plant.input_limits();
    let mut lanes: Vec<_> = (0..simulation.spaces.lanes)
        .map(|_| (planner.map(Planner::clone_reset), Vec::new()))
        .collect();
    simulation.collect_trajectories(step_count, stream.random(), monitor, |lane, y, is_first| {
        let (planner, random_input) = &mut lanes[lane];
        planner.iter_mut().filter(|_| is_first).for_each(Planner::reset);
        if is_first || !stream.random_bool(HOLD_PROBABILITY) {
            let samples =
                limits.iter().map(|limits| limits.to_single_precision().sample(stream) as f32);
            *random_input = samples.collect();
        }
        let planned = planner.as_mut().map(|planner| planner.step(y)).transpose()?;
        let planned = planned.filter(|_| !stream.random_bool(EXPLORATION_PROBABILITY));
        Ok(planned.unwrap_or_else(|| random_input.clone()))
    })
}

/// Checks that there are enough `transitions`, and that every input varies in them.
fn check_excitation(plant: &Plant, transitions: &[Transition]) -> Result<()> {
    if transitions.len() < MIN_SAMPLES {
        return Err(Error::input(
            format!("there are {} whole steps to learn from", transitions.len()),
            format!(
                "a model needs at least {MIN_SAMPLES}, and usually some thousands; the first round has 40% of `samples`"
            ),
        ));
    }
    for (input, index) in plant.inputs.iter().zip(plant.states.len()..) {
        if transitions.iter().all(|transition| transition[index] == transitions[0][index]) {
            return Err(Error::input(
                format!("`{}` never changes, so its effect cannot be learned", input.signal.name),
                "vary it, as `trimtab explore` does",
            ));
        }
    }
    Ok(())
}

/// Evaluates `residuals`, which gives each state's prediction error and then its change, on the held-out transitions.
fn validate(plant: &Plant, residuals: &Compiled, transitions: &[Transition]) -> Fit {
    let held_out = transitions.iter().step_by(VALIDATION_STRIDE);
    let rows: Vec<_> = held_out.map(|transition| residuals.evaluate(transition)).collect();
    let compute_rms = |column: usize| {
        (rows.iter().map(|row| row[column] * row[column]).sum::<f64>() / rows.len() as f64).sqrt()
    };
    let build_error = |(index, state): (usize, &State)| StateError {
        state: state.signal.name.clone(),
        error: compute_rms(index),
        change: compute_rms(plant.states.len() + index),
    };
    let errors: Vec<_> = plant.states.iter().enumerate().map(build_error).collect();
    let poor = errors.iter().filter(|state| state.error > MAX_RELATIVE_ERROR * state.change);
    let warnings = poor.map(|StateError { state, .. }| {
        format!("the model predicts little of the change of `{state}`; look for noise, outliers, a lag or a delay")
    });
    Fit { samples: transitions.len(), warnings: warnings.collect(), errors }
}
