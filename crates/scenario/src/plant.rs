//! The `[plant]` section.

use toml::Spanned;
use trimtab_graph::{Expr, ExprMatrix, Formula, Function, create_symbols};
use trimtab_sim::{
    Command, Discontinuities, Input, Interval, Parameter, Plant, Point, Signal, State, Time,
};
use trimtab_support::Result;

use crate::schema::{self, Item, Rows, read_optional, split_entry};
use crate::scope::{Scope, TIME_NAME, check_names};
use crate::source::Source;
use crate::task::count_steps;

const MAX_MEASUREMENTS: usize = 1024;

struct PlantReader<'a> {
    source: &'a Source<'a>,
    section: &'a schema::Plant,
    scope: &'a Scope,
}

/// Returns the plant, and the names that its section declares.
pub(crate) fn build_plant(
    source: &Source,
    section: &schema::Plant,
    period: f64,
) -> Result<(Plant, Scope)> {
    let scope = Scope::new(source, section)?;
    let plant = PlantReader { source, section, scope: &scope }.read_plant(period)?;
    Ok((plant, scope))
}

pub(crate) fn list_state_names(plant: &Plant) -> Vec<&str> {
    plant.states.iter().map(|state| state.signal.name.as_str()).collect()
}

pub(crate) fn list_input_names(plant: &Plant) -> Vec<&str> {
    plant.inputs.iter().map(|input| input.signal.name.as_str()).collect()
}

fn create_signal(key: &Spanned<String>, unit: &str, angle: bool) -> Signal {
    Signal { name: key.to_string(), unit: unit.to_owned(), angle }
}

impl PlantReader<'_> {
    fn read_plant(&self, period: f64) -> Result<Plant> {
        let Self { section, scope, .. } = *self;
        let states =
            section.states.get_ref().iter().map(|(key, state)| self.read_state(key, state));
        let states = states.collect::<Result<Vec<_>>>()?;
        let inputs =
            section.inputs.get_ref().iter().map(|(key, input)| self.read_input(key, input));
        let inputs = inputs.collect::<Result<_>>()?;
        let parameters = section.parameters.keys().zip(&scope.nominal_parameters);
        let parameters =
            parameters.map(|(key, nominal)| Parameter { name: key.to_string(), nominal: *nominal });

        let (time, equations) = self.read_dynamics()?;
        let (mut measurements, mut y): (Vec<_>, Vec<_>) =
            self.read_sensors(&states)?.into_iter().unzip();
        for ((key, command), symbol) in section.commands.iter().zip(&scope.point.c) {
            measurements.push(create_signal(key, &command.unit, command.angle));
            y.push(symbol.clone());
        }
        let commands =
            section.commands.iter().map(|(key, command)| self.read_command(key, command, period));
        Ok(Plant {
            state_from_measurements: self.read_state_reconstruction(&measurements, &y)?,
            dynamics: scope.point.define_function(equations),
            sensors: scope.point.define_function(y),
            states,
            inputs,
            parameters: parameters.collect(),
            commands: commands.collect::<Result<_>>()?,
            measurements,
            time,
            period,
            discontinuities: Discontinuities::default(),
        })
    }

    fn read_constant(&self, item: &Item) -> Result<f64> {
        self.source.read_constant(item, &self.scope.constants)
    }

    fn read_state(&self, key: &Spanned<String>, state: &schema::State) -> Result<State> {
        Ok(State {
            signal: create_signal(key, &state.unit, state.angle),
            trim: read_optional(&state.trim, |item| self.read_constant(item))?,
            begins_quaternion: state.quaternion,
        })
    }

    fn read_input(&self, key: &Spanned<String>, input: &schema::Input) -> Result<Input> {
        let limits =
            Interval { min: self.read_constant(&input.min)?, max: self.read_constant(&input.max)? };
        if limits.min >= limits.max {
            let message = format!("the range of input `{key}` is empty");
            return Err(self.source.create_error(
                input.max.span(),
                message,
                "make `max` greater than `min`",
            ));
        }
        let lag = read_optional(&input.lag, |item| self.read_constant(item))?.unwrap_or(0.0);
        if lag < 0.0 || (input.squared && limits.min < 0.0) {
            let help = "`lag` must be 0 or more, and so must `min` if the input is `squared`";
            return Err(self.source.create_error(
                key.span(),
                format!("the actuator `{key}` is invalid"),
                help,
            ));
        }
        Ok(Input {
            signal: create_signal(key, &input.unit, false),
            limits,
            trim: read_optional(&input.trim, |item| self.read_constant(item))?,
            lag,
            is_squared: input.squared,
        })
    }

    fn read_command(
        &self,
        key: &Spanned<String>,
        command: &schema::Command,
        period: f64,
    ) -> Result<Command> {
        let Self { source, scope, .. } = *self;
        match (&command.range, &command.every, &command.value) {
            (Some(range), every, None) => Ok(Command::Steps {
                range: source.read_interval(range, &scope.constants)?,
                hold_steps: read_optional(every, |item| source.read_positive(item))?
                    .map_or(u32::MAX, |time| count_steps(time, period) as u32),
            }),
            (None, None, Some(value)) => {
                let t = &scope.point.t;
                let names =
                    [&scope.constants[..], &[(TIME_NAME.to_owned(), t.clone().into())]].concat();
                Ok(Command::Schedule(Function::new(
                    vec![t.clone()],
                    vec![source.read_scalar(value, &names)?],
                )))
            }
            _ => {
                let help = "give it a `range` and optionally `every`, or else a `value` that is a formula in `t`";
                Err(source.create_error(
                    key.span(),
                    format!("command `{key}` is not well defined"),
                    help,
                ))
            }
        }
    }

    /// The time domain, and the equation of each state.
    fn read_dynamics(&self) -> Result<(Time, Vec<Expr>)> {
        let Self { source, section, scope } = *self;
        if let Some(matrix) = section.a.as_ref().or(section.b.as_ref()) {
            let time = if section.discrete { Time::Discrete } else { Time::Continuous };
            return Ok((time, self.read_linear_dynamics(matrix)?));
        }
        let states = section.states.get_ref();
        let time = if states[0].rate.is_some() && !section.discrete {
            Time::Continuous
        } else {
            Time::Discrete
        };
        let read_equation = |(key, state): (&Spanned<String>, &schema::State)| {
            let reason = match (time, &state.rate, &state.next) {
                (Time::Continuous, Some(item), None) | (Time::Discrete, None, Some(item)) => {
                    return source.read_scalar(item, &scope.names);
                }
                (_, None, None) => "has no equation",
                _ => "mixes `rate` with `next`",
            };
            let help =
                "give every state a `rate`, or for a discrete plant give every state a `next`";
            Err(source.create_error(key.span(), format!("state `{key}` {reason}"), help))
        };
        Ok((time, states.iter().map(read_equation).collect::<Result<_>>()?))
    }

    /// `Ax + Bu`, whose entries may be formulas. An error about the combination of keys points to `first_matrix`.
    fn read_linear_dynamics(&self, first_matrix: &Rows) -> Result<Vec<Expr>> {
        let Self { source, section, scope } = *self;
        let Point { x, u, .. } = &scope.point;
        let has_equations = section
            .states
            .get_ref()
            .values()
            .any(|state| state.rate.is_some() || state.next.is_some());
        let (Some(a), Some(b), false) = (&section.a, &section.b, has_equations) else {
            let help = "give both `A` and `B`, and no state a `rate` or a `next`";
            return Err(source.create_error(
                first_matrix.span(),
                "the matrices do not define the plant",
                help,
            ));
        };
        let read_product = |rows: &Rows, column_kind: &str, vector: &[Expr]| -> Result<Vec<Expr>> {
            let shape = [("state", x.len()), (column_kind, vector.len())];
            let entries =
                source.read_matrix(rows, shape, |item| source.read_scalar(item, &scope.names))?;
            Ok(ExprMatrix::new(x.len(), vector.len(), entries).multiply_vector(vector))
        };
        Ok(trimtab_control::add(&read_product(a, "state", x)?, &read_product(b, "input", u)?))
    }

    /// The signal and the formula of each sensor. By default, each of `states` is measured.
    fn read_sensors(&self, states: &[State]) -> Result<Vec<(Signal, Expr)>> {
        let Self { source, section, scope } = *self;
        let Some(table) = &section.measurements else {
            let signals = states.iter().map(|state| state.signal.clone());
            return Ok(signals.zip(scope.point.x.clone()).collect());
        };
        source.check_count(
            table.span(),
            "measurements",
            table.get_ref().len(),
            1..=MAX_MEASUREMENTS,
        )?;
        check_names(source, table.get_ref().keys().chain(section.commands.keys()))?;
        let read_sensor = |(key, entry)| {
            let (item, options) =
                split_entry(entry, |options: &schema::Measurement| &options.value);
            let value = scope.read_input_free(source, &item)?;
            // A direct measurement of a state inherits that state's unit and angle flag.
            let state_index = scope.point.x.iter().position(|x| x.is_same_node(&value));
            let state = state_index.map(|index| &states[index].signal);
            let unit = options.map(|options| &options.unit).filter(|unit| !unit.is_empty());
            let unit = unit.or(state.map(|state| &state.unit)).map_or("", String::as_str);
            let angle = options.is_some_and(|options| options.angle)
                || state.is_some_and(|state| state.angle);
            Ok((create_signal(key, unit, angle), value))
        };
        table.get_ref().iter().map(read_sensor).collect()
    }

    /// `x` as a function of the `measurements`, whose formulas are `y`. `None` unless every state is measured
    /// directly or has a `from` formula.
    fn read_state_reconstruction(
        &self,
        measurements: &[Signal],
        y: &[Expr],
    ) -> Result<Option<Function>> {
        let Self { source, section, scope } = *self;
        let symbols = create_symbols(y.len());
        let readings = measurements.iter().zip(&symbols);
        let readings =
            readings.map(|(signal, symbol)| (signal.name.clone(), Formula::from(symbol.clone())));
        let names: Vec<_> = readings.chain(scope.constants.iter().cloned()).collect();
        let mut states = Vec::new();
        for (state, x) in section.states.get_ref().values().zip(&scope.point.x) {
            states.push(match &state.from {
                Some(item) => Some(source.read_scalar(item, &names)?),
                None => {
                    y.iter().position(|y| y.is_same_node(x)).map(|index| symbols[index].clone())
                }
            });
        }
        Ok(states.into_iter().collect::<Option<_>>().map(|x| Function::new(symbols, x)))
    }
}
