//! A linear gain as a controller.

use trimtab_control::{add, to_expr_matrix};
use trimtab_graph::{Expr, create_constants};
use trimtab_linear::{Matrix, flatten_rows, to_nested_rows};
use trimtab_sim::{ActuatorModel, ControllerBuilder, Point, Problem};

use super::{Model, Regulator, noise};
use crate::deploy::import::{ImportOptions, Layer, Network};
use crate::{Controller, Description, Interval, Result, Scenario};
use trimtab_support::validate::check_count;

/// A law under construction, and the steady state that it regulates to.
struct Regulation<'a> {
    builder: ControllerBuilder,
    description: Description,
    /// The target of the plant's state, less the trim.
    state_offset: Vec<Expr>,
    input_target: Vec<Expr>,
    /// What the sensors read at the target, then the commands.
    reading_target: Vec<Expr>,
    /// What stands in for a lost first reading.
    first_readings: Vec<f64>,
    actuators: Option<ActuatorModel<'a>>,
    actuator_state: Vec<Expr>,
}

fn subtract(a: &[Expr], b: &[Expr]) -> Vec<Expr> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

fn multiply(matrix: &Matrix, vector: &[Expr]) -> Vec<Expr> {
    to_expr_matrix(matrix).multiply_vector(vector)
}

impl Model {
    /// The regulator's gain as a controller. For a scenario it regulates to the steady state of the
    /// commands, within the limits, and models the lags and the delay. Where the state is not measured, as
    /// in an identified model, it acts on a Kalman filter's estimate.
    ///
    /// # Errors
    /// If there is no such filter, or no steady state is found for the commands.
    pub fn controller(&self, regulator: &Regulator) -> Result<Controller> {
        let gain = regulator.f.as_ref().unwrap_or(&regulator.k);
        let mut controller = self.build_controller(gain, regulator.f.is_some())?;
        controller.input_paths.clone_from(&self.source_paths);
        Ok(controller)
    }

    /// Whether state feedback needs an estimate of the state.
    pub(super) fn needs_filter(&self) -> bool {
        self.scenario.as_ref().map_or(noise::is_identified(&self.arrays), |scenario| {
            scenario.problem.plant.state_from_measurements.is_none()
        })
    }

    pub(super) fn build_controller(
        &self,
        gain: &Matrix,
        output_feedback: bool,
    ) -> Result<Controller> {
        let has_filter = !output_feedback && self.needs_filter();
        let mut regulation = match &self.scenario {
            Some(scenario) => self.regulate_scenario(scenario)?,
            None if self.needs_filter() => self.regulate_identified()?,
            None => return self.build_bare_gain(gain, output_feedback),
        };
        let u = match &self.scenario {
            _ if has_filter => self.add_estimate_feedback(&mut regulation, gain)?,
            Some(scenario) if !output_feedback => {
                regulation.add_state_feedback(&scenario.problem, gain)
            }
            _ => regulation.add_output_feedback(gain),
        };
        Ok(Controller::new(regulation.description, regulation.builder.finish(&u))
            .with_name(if has_filter { "lqg" } else { "lqr" }))
    }

    /// A description with the model's period, and the names under the keys `measured` and `inputs`.
    pub(crate) fn describe_controller(
        &self,
        name: &str,
        (measured, measurement_count): (&str, usize),
        limits: &[Interval],
    ) -> Result<Description> {
        let mut description = Description::with_numbered_signals(name, measurement_count, limits);
        description.period = self.period;
        if let Some(signals) = self.arrays.get_signals(measured) {
            check_count(&format!("names in `{measured}`"), signals.len(), measurement_count)?;
            description.measurements = signals.to_vec();
        }
        if let Some(signals) = self.arrays.get_signals("inputs") {
            check_count("names in `inputs`", signals.len(), limits.len())?;
            for (input, signal) in description.inputs.iter_mut().zip(signals) {
                (input.name, input.unit) = (signal.name.clone(), signal.unit.clone());
            }
        }
        Ok(description)
    }

    /// `u = −gain·y`, without limits.
    fn build_bare_gain(&self, gain: &Matrix, output_feedback: bool) -> Result<Controller> {
        let layer = Layer::Dense { weights: to_nested_rows(&-gain), bias: vec![0.0; gain.nrows()] };
        let limits =
            vec![Interval { min: -f64::from(f32::MAX), max: f32::MAX.into() }; gain.nrows()];
        let measured = (if output_feedback { "outputs" } else { "states" }, gain.ncols());
        let description = self.describe_controller("lqr", measured, &limits)?;
        let import = ImportOptions { limits: Some(limits), ..ImportOptions::default() };
        let imported = Controller::import(&Network::from_layers(&[layer])?, &import)?;
        Ok(Controller::new(description, imported.program))
    }

    fn regulate_scenario<'a>(&self, scenario: &'a Scenario) -> Result<Regulation<'a>> {
        let problem @ Problem { plant, trim, .. } = &scenario.problem;
        let mut builder = ControllerBuilder::new(problem);
        let c = builder.add_held_commands(problem);
        let offsets = self.get_target(problem)?.call(&[&c]);
        let (state_offset, input_offset) = offsets.split_at(trim.x.len());
        let x = add(&create_constants(&trim.x), state_offset);
        let u = add(&create_constants(&trim.u), input_offset);
        let actuators = ActuatorModel::new(problem, &scenario.uncertainty);
        Ok(Regulation {
            description: Description::for_plant("", plant, false),
            state_offset: state_offset.to_vec(),
            reading_target: Point { c, ..plant.create_nominal_point(&x, &u, 0.0) }
                .evaluate(&plant.sensors),
            input_target: u,
            first_readings: problem.compute_typical_measurements(),
            actuator_state: builder.add_state(&actuators.get_steady_state(&trim.u)),
            actuators: Some(actuators),
            builder,
        })
    }

    /// About the log's offsets, within the logged range of the inputs.
    fn regulate_identified(&self) -> Result<Regulation<'static>> {
        let (n, m) = self.get_input_matrix()?.shape();
        let p = self.get_output_matrix()?.nrows();
        let require = |key: &'static str, shape| {
            self.get_shaped(key, shape)?.map_or(self.arrays.require_matrix(key), Ok)
        };
        let ranges = require("input_ranges", (m, 2))?;
        let u0 = flatten_rows(&require("input_offsets", (m, 1))?);
        let y0 = flatten_rows(&require("output_offsets", (p, 1))?);
        let limits: Vec<_> = (0..m)
            .map(|i| Interval::point(ranges[(i, 0)]).including(ranges[(i, 1)]).including(u0[i]))
            .collect();
        Ok(Regulation {
            description: self.describe_controller("", ("outputs", p), &limits)?,
            state_offset: create_constants(&vec![0.0; n]),
            input_target: create_constants(&u0),
            reading_target: create_constants(&y0),
            first_readings: y0,
            actuators: None,
            actuator_state: Vec::new(),
            builder: ControllerBuilder::without_model(p, limits, u0),
        })
    }

    /// `u = u* − Ke`, where `e` is the estimate less its target, and `e⁺ = Ae + B(u − u*) + L(y − ŷ)`
    /// with `ŷ = y* + Ce + D(u − u*)`.
    fn add_estimate_feedback(&self, regulation: &mut Regulation, k: &Matrix) -> Result<Vec<Expr>> {
        let b = self.get_input_matrix()?;
        let c = self.get_output_matrix()?;
        let l = self.solve_filter(&mut Vec::new())?.l;
        let n = self.plant_state_count;
        let p = c.nrows();
        let m = b.ncols();
        let d = self.get_feedthrough((p, m))?.unwrap_or(Matrix::zeros(p, m));

        let estimate = regulation.builder.add_state(&vec![0.0; n]);
        let mut error = subtract(&estimate, &regulation.state_offset);
        let states = self.scenario.iter().flat_map(|scenario| &scenario.problem.plant.states);
        for (error, state) in error.iter_mut().zip(states) {
            *error = error.compute_difference(0.0, state.signal.angle);
        }
        error.extend(regulation.get_actuator_error());
        let u = regulation.saturate_feedback(k, &error);
        let input_error = subtract(&u, &regulation.input_target);

        let output_error = add(&multiply(&c, &error), &multiply(&d, &input_error));
        let mut predicted = regulation.reading_target.clone();
        predicted.splice(..p, add(&regulation.reading_target, &output_error));
        let readings = regulation.builder.substitute_readings(&predicted);
        let correction = multiply(&l, &regulation.subtract_readings(&readings[..p], &predicted));
        let next = add(&add(&multiply(&self.a, &error), &multiply(&b, &input_error)), &correction);
        regulation.builder.set_next_state(&estimate, &add(&regulation.state_offset, &next));
        regulation.advance_actuators(&u, Some(&correction[n..]));
        Ok(u)
    }
}

impl Regulation<'_> {
    /// `u = u* − K[x − x*, actuator state − u*]`, where the measurements give `x`.
    fn add_state_feedback(&mut self, problem: &Problem, k: &Matrix) -> Vec<Expr> {
        let Problem { plant, trim, .. } = problem;
        let recover = plant.state_from_measurements.as_ref().expect("no filter is needed");
        let x = recover.call(&[&self.hold_readings()]);
        let state_error =
            plant.subtract_states(&x, &add(&create_constants(&trim.x), &self.state_offset));
        let u = self.saturate_feedback(k, &[state_error, self.get_actuator_error()].concat());
        self.advance_actuators(&u, None);
        u
    }

    /// `u = u* − F(y − y*)`.
    fn add_output_feedback(&mut self, f: &Matrix) -> Vec<Expr> {
        let readings = self.hold_readings();
        let error = self.subtract_readings(&readings[..f.ncols()], &self.reading_target);
        self.saturate_feedback(f, &error)
    }

    /// The measurements. A lost one keeps its last value.
    fn hold_readings(&mut self) -> Vec<Expr> {
        let last = self.builder.add_state(&self.first_readings);
        let readings = self.builder.substitute_readings(&last);
        self.builder.set_next_state(&last, &readings);
        readings
    }

    fn subtract_readings(&self, readings: &[Expr], expected: &[Expr]) -> Vec<Expr> {
        let triples = readings.iter().zip(expected).zip(&self.description.measurements);
        triples
            .map(|((y, expected), signal)| y.compute_difference(expected, signal.angle))
            .collect()
    }

    fn get_actuator_error(&self) -> Vec<Expr> {
        let target =
            self.actuators.as_ref().map(|model| model.get_steady_state(&self.input_target));
        subtract(&self.actuator_state, &target.unwrap_or_default())
    }

    fn saturate_feedback(&mut self, gain: &Matrix, error: &[Expr]) -> Vec<Expr> {
        self.builder.saturate(&subtract(&self.input_target, &multiply(gain, error)))
    }

    fn advance_actuators(&mut self, u: &[Expr], correction: Option<&[Expr]>) {
        if let Some(model) = &self.actuators {
            let (_, next) = model.advance(&self.actuator_state, u);
            let next = correction.map_or(next.clone(), |correction| add(&next, correction));
            self.builder.set_next_state(&self.actuator_state, &next);
        }
    }
}
