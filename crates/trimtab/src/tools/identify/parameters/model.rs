//! Compiles a scenario's plant, actuators and commands to functions of the unknowns of a fit.

use trimtab_graph::{Compiled, Expr, create_symbols, repeat};
use trimtab_linear::Time;
use trimtab_linear::identify::nonlinear::{Function, Model, Unknown};
use trimtab_sim::{Interval, Plant, Point, Problem, State, UNLIMITED, Variation};
use trimtab_support::validate::check_count_range;

use super::data::FitData;
use crate::{Result, Scenario};

/// The minimum number of substeps per period if the input changes within it, since each substep uses its mean input.
const MIN_ACTUATOR_SUBSTEPS: u32 = 8;
/// The effect of a lag's initial position decays to 10⁻⁶ in this many time constants.
const MEMORY_TIME_CONSTANTS: f64 = 14.0;
const MAX_DELAY_STEPS: u64 = 4096;

/// Builds the model of a fit at any integration step.
pub(super) struct ModelBuilder<'a> {
    scenario: &'a Scenario,
    data: &'a FitData,
    parameter_count: usize,
    /// Each unknown, with its index among the entries of a [`Variation`].
    unknowns: Vec<(usize, Unknown)>,
}

impl<'a> ModelBuilder<'a> {
    /// The unknowns are the parameters at `indices`, and each lag, rate limit or delay that is declared as a range.
    pub(super) fn new(scenario: &'a Scenario, data: &'a FitData, indices: &[usize]) -> Self {
        let unknowns =
            list_unknowns(&scenario.problem.plant, &scenario.uncertainty.ranges, indices);
        Self { scenario, data, parameter_count: indices.len(), unknowns }
    }

    /// The key of each unknown in a scenario's `[uncertainty]`.
    pub(super) fn list_unknown_names(&self) -> Vec<String> {
        let labels = Variation::create_labels(&self.scenario.problem.plant);
        let names: Vec<_> = labels.entries().map(|label| &label.name).collect();
        self.unknowns.iter().map(|(entry, _)| names[*entry].clone()).collect()
    }

    /// The model with `refinement` times the default number of substeps.
    pub(super) fn build(&self, refinement: u32) -> Result<Model> {
        let problem = &self.scenario.problem;
        let uncertainty = &self.scenario.uncertainty;
        let is_discrete = problem.plant.time == Time::Discrete;
        let period = if is_discrete { problem.plant.period } else { self.data.period };
        let plant = Plant { period, ..problem.plant.clone() };
        let delay_steps = uncertainty.count_pending_commands(period);
        check_count_range("rows of delay", delay_steps.max(1) as u64, MAX_DELAY_STEPS)?;
        let substeps =
            if is_discrete { 1 } else { refinement * self.count_substeps(period, delay_steps) };
        let symbols = self.create_arguments(delay_steps);
        let state_scales = problem.compute_state_scales();
        let output_scales = problem.compute_measurement_changes(&state_scales);
        let memory_steps = (compute_actuator_memory(&plant, &uncertainty.ranges) / period)
            .min(1e9)
            .ceil() as usize;
        Ok(Model {
            unknowns: self.unknowns.iter().map(|(_, unknown)| *unknown).collect(),
            plant_parameter_count: self.parameter_count,
            step: to_function(symbols.compile_step(&plant, self.data, substeps)),
            advance_actuators: to_function(symbols.compile_actuators(&plant, substeps)),
            guess_state: to_function(compile_guess(problem, &self.data.sensors)),
            period,
            steps_per_row: (self.data.period / period).round() as usize,
            delay_steps,
            has_actuator_state: uncertainty.has_actuator_state(),
            memory_steps: delay_steps + memory_steps,
            trim_inputs: problem.trim.u.clone(),
            state_scales,
            input_scales: plant.input_scales(),
            output_scales: self.data.sensors.iter().map(|index| output_scales[*index]).collect(),
        })
    }

    /// The default number of integration substeps in `period`.
    fn count_substeps(&self, period: f64, delay_steps: usize) -> u32 {
        let problem = &self.scenario.problem;
        let ratio = period / problem.plant.period;
        let mut min_count = 1;
        if self.scenario.uncertainty.has_actuator_state() || delay_steps > 0 {
            min_count = (f64::from(MIN_ACTUATOR_SUBSTEPS) * ratio.min(1.0)).ceil() as u32;
        }
        min_count.max((f64::from(problem.fine_substeps) * ratio).ceil() as u32)
    }

    fn create_arguments(&self, delay_steps: usize) -> Arguments {
        let uncertainty = &self.scenario.uncertainty;
        let known = uncertainty.to_best_case(&self.scenario.problem).ranges;
        let unknowns = create_symbols(self.unknowns.len());
        let variation = known.map(|entry, range| {
            let index = self.unknowns.iter().position(|(other, _)| *other == entry);
            index.map_or(range.min.into(), |index| unknowns[index].clone())
        });
        let input_count = self.scenario.problem.plant.inputs.len();
        Arguments {
            positions: create_symbols(input_count * usize::from(uncertainty.has_actuator_state())),
            history: (0..=delay_steps).map(|_| create_symbols(input_count)).collect(),
            unknowns,
            variation,
        }
    }
}

fn to_function(program: Compiled) -> Function {
    Box::new(move |arguments| program.evaluate(arguments))
}

fn list_unknowns(
    plant: &Plant,
    declared: &Variation<Interval>,
    indices: &[usize],
) -> Vec<(usize, Unknown)> {
    let mut unknowns = Vec::new();
    for &index in indices {
        let initial = plant.parameters[index].nominal;
        let sizes = [initial.abs(), declared.parameters[index].width()];
        let scale = sizes.into_iter().find(|size| *size > 0.0).unwrap_or(1.0);
        unknowns
            .push((index, Unknown { initial, scale, min: f64::NEG_INFINITY, max: f64::INFINITY }));
    }
    let mut add_actuator = |(entry, range): (usize, Interval), min: f64| {
        if !range.is_point() {
            unknowns.push((
                entry,
                Unknown { initial: range.interpolate(0.5), scale: range.max, min, max: range.max },
            ));
        }
    };
    let indexed = declared.map(|entry, range| (entry, *range));
    // A range is often declared as a margin, so a lag or a delay may be shorter than its lower end.
    indexed.lag.iter().for_each(|lag| add_actuator(*lag, 1e-4 * lag.1.max));
    indexed.rate_limit.iter().for_each(|limit| add_actuator(*limit, limit.1.min));
    add_actuator(indexed.delay, 0.0);
    unknowns
}

/// The longest time, in seconds, for which an actuator's position depends on its initial position.
fn compute_actuator_memory(plant: &Plant, declared: &Variation<Interval>) -> f64 {
    let compute = |(index, limits): (usize, Interval)| {
        let rate = declared.rate_limit[index].min;
        MEMORY_TIME_CONSTANTS * declared.lag[index].max
            + if rate < UNLIMITED { limits.width() / rate } else { 0.0 }
    };
    plant.input_limits().into_iter().enumerate().map(compute).fold(0.0, f64::max)
}

/// The symbolic arguments that the step program and the actuator program share.
struct Arguments {
    positions: Vec<Expr>,
    unknowns: Vec<Expr>,
    history: Vec<Vec<Expr>>,
    /// The plant's uncertain values, as expressions in `unknowns`.
    variation: Variation<Expr>,
}

impl Arguments {
    fn flatten(&self) -> Vec<Expr> {
        [&self.positions[..], &self.unknowns, &self.history.concat()].concat()
    }

    fn compile_step(&self, plant: &Plant, data: &FitData, substeps: u32) -> Compiled {
        let Point { x, t, .. } = plant.create_symbolic_point();
        let commands = create_symbols(data.commands.len());
        let y = create_symbols(data.sensors.len());
        let mut point = plant.create_nominal_point(&x, &self.history[0], &t);
        point.c = substitute(plant.evaluate_commands(&t, &point.c), &data.commands, &commands);

        let predicted = self.variation.compute_measurements(plant, &point);
        let measured =
            plant.align_measurements(&substitute(predicted.clone(), &data.sensors, &y), &predicted);
        let errors = data
            .sensors
            .iter()
            .map(|i| measured[*i].compute_difference(&predicted[*i], plant.measurements[*i].angle));
        let fault_time = vec![0.0.into(); plant.inputs.len()];
        let (next, positions) = self.variation.advance(
            plant,
            &point,
            &self.history,
            &self.positions,
            &fault_time,
            substeps,
        );
        Compiled::new(
            &[x, self.flatten(), vec![t], commands, y].concat(),
            &[next, positions, errors.collect()].concat(),
        )
    }

    fn compile_actuators(&self, plant: &Plant, substeps: u32) -> Compiled {
        let h = plant.period / f64::from(substeps);
        let end = repeat(substeps, &[&[0.0.into()], &self.positions[..]].concat(), |carried| {
            let (_, positions) = self.variation.advance_actuators(
                plant,
                &self.history,
                &carried[1..],
                &(&carried[0] * h),
                h,
            );
            [vec![&carried[0] + 1.0], positions].concat()
        });
        Compiled::new(&self.flatten(), &end[1..])
    }
}

/// `values`, with `replacements` at `indices`.
fn substitute(mut values: Vec<Expr>, indices: &[usize], replacements: &[Expr]) -> Vec<Expr> {
    indices.iter().zip(replacements).for_each(|(index, value)| values[*index] = value.clone());
    values
}

/// Compiles a guess of the state from the logged `sensors`. Unmeasured states take their trim values.
fn compile_guess(problem: &Problem, sensors: &[usize]) -> Compiled {
    let plant = &problem.plant;
    let y = create_symbols(sensors.len());
    let readings = substitute(problem.get_trim_point().evaluate(&plant.sensors), sensors, &y);
    let guess_state = |(state, trim): (&State, &f64)| {
        let index = plant.measurements.iter().position(|signal| signal.name == state.signal.name);
        index.map_or((*trim).into(), |index| readings[index].clone())
    };
    let guess = match &plant.state_from_measurements {
        Some(recover) => recover.call(&[&readings]),
        None => plant.states.iter().zip(&problem.trim.x).map(guess_state).collect(),
    };
    Compiled::new(&y, &guess)
}
