//! From a model and its settings to the controller `gpc`.

use std::ops::Range;

use trimtab_control::online::{GpcDesign, GpcDesignError, GpcSettings as Constants, StageCost};
use trimtab_graph::{Expr, Formula, create_symbols};
use trimtab_linear::{Lqr, Time};
use trimtab_sim::{ActuatorModel, Problem, ProgramController, SETTLING_PERIODS};

use super::Settings;
use crate::deploy::import::clamp_limits_to_f32;
use crate::tools::linear::{Model, Overrides};
use crate::{Controller, Error, Interval, Monitor, Result, Scenario, Silent};

const UNLIMITED: Interval = Interval { min: -f32::MAX as f64, max: f32::MAX as f64 };

/// The linear problem, in deviations from the trim.
pub(super) struct GpcProblem {
    pub(super) lqr: Lqr,
    pub(super) design: GpcDesign,
    pub(super) cost: StageCost,
    pub(super) limits: Vec<Interval>,
    /// The names of the plant's states, then of the inputs.
    pub(super) names: Vec<String>,
    /// A step, in the cost's `t`.
    pub(super) period: f64,
    /// The default amplitude of the disturbance of each plant state.
    pub(super) sizes: Vec<f64>,
    pub(super) notes: Vec<String>,
}

/// The controller of a scenario's study. It lowers the task's cost, if there is one.
pub(crate) fn for_scenario(scenario: &Scenario) -> Result<ProgramController> {
    let model = Model::from_scenario(scenario, &Overrides::default())?;
    let online = GpcProblem::new(&model, &Settings::default(), &Silent)?;
    online.build_program(&model, scenario, scenario.problem.task.cost.is_none())
}

/// The `given` constants, and those of a scenario's section `[gpc]` for the rest.
fn merge_constants(given: Constants, model: &Model) -> Constants {
    let section = model.scenario.as_ref().map(|scenario| scenario.settings.gpc).unwrap_or_default();
    Constants {
        horizon: given.horizon.or(section.horizon),
        memory: given.memory.or(section.memory),
        step: given.step.or(section.step),
        radius: given.radius.or(section.radius),
    }
}

/// A value for each of `count` items, from `count` values or from one for all.
pub(super) fn broadcast<T: Copy>(label: &str, given: &[T], count: usize) -> Result<Option<Vec<T>>> {
    match given.len() {
        0 => Ok(None),
        1 => Ok(Some(given.repeat(count))),
        len if len == count => Ok(Some(given.to_vec())),
        len => Err(Error::input(
            format!("there are {len} {label}"),
            format!("give {count}, or one for all"),
        )),
    }
}

impl GpcProblem {
    pub(super) fn new(model: &Model, settings: &Settings, monitor: &dyn Monitor) -> Result<Self> {
        if model.time != Time::Discrete {
            return Err(Error::input(
                "online control is for a discrete plant",
                "give a period to `sample` it at",
            ));
        }
        let mut notes = model.check_usage("`gpc`", "B Q R S N")?;
        notes.extend(model.note_unused("`gpc`", &["pattern", "edges", "K0"]));
        let lqr = model.build_problem(&mut notes, monitor)?;
        let design =
            GpcDesign::new(&lqr, &merge_constants(settings.constants, model)).map_err(|error| {
                match error {
                    GpcDesignError::Linear(error) => error.into(),
                    GpcDesignError::Settings(message) => {
                        Error::input(message, "change that setting of `gpc`, or leave it out")
                    }
                }
            })?;
        let (n, m) = lqr.b.shape();
        let given = broadcast("limits", settings.limits.as_deref().unwrap_or_default(), m)?;
        let numbered = || (1..=n).map(|i| format!("x{i}")).chain((1..=m).map(|i| format!("u{i}")));
        let (names, limits, period, sizes): (Vec<_>, Vec<_>, _, _) = match &model.scenario {
            None => (numbered().collect(), given.unwrap_or(vec![UNLIMITED; m]), 1.0, vec![1.0; n]),
            Some(_) if given.is_some() => {
                return Err(Error::input(
                    "a scenario has limits of its limit",
                    "change them there",
                ));
            }
            Some(Scenario { problem: problem @ Problem { plant, trim, .. }, .. }) => {
                notes.push(
                    "the plant is linearised: states, inputs and limits count from the trim"
                        .to_owned(),
                );
                let signals = plant
                    .states
                    .iter()
                    .map(|state| &state.signal)
                    .chain(plant.inputs.iter().map(|input| &input.signal));
                let subtract_trim = |(limit, trim): (Interval, &f64)| Interval {
                    min: limit.min - trim,
                    max: limit.max - trim,
                };
                let to_amplitude = |scale: f64| 0.01 * scale / SETTLING_PERIODS as f64;
                (
                    signals.map(|signal| signal.name.clone()).collect(),
                    plant.input_limits().into_iter().zip(&trim.u).map(subtract_trim).collect(),
                    plant.period,
                    problem.compute_state_scales().into_iter().map(to_amplitude).collect(),
                )
            }
        };
        if !limits.iter().all(|limit| limit.min <= 0.0 && 0.0 <= limit.max && limit.min < limit.max)
        {
            return Err(Error::input(
                "an input's limits do not enclose 0",
                "count broadcast input from its value at rest",
            ));
        }
        let limits = clamp_limits_to_f32(&limits);
        let cost = settings.cost.as_ref().map_or_else(
            || Ok(StageCost::quadratic(&lqr)),
            |text| parse_cost(text, &names, model.plant_state_count..n),
        )?;
        Ok(Self { lqr, design, cost, limits, names, period, sizes, notes })
    }

    pub(super) fn build_controller(&self, model: &Model) -> Result<Controller> {
        Ok(match &model.scenario {
            Some(scenario) => Controller::for_plant(
                "gpc",
                &scenario.problem.plant,
                self.build_program(model, scenario, true)?,
            ),
            None => Controller::new(
                model.describe_controller("gpc", ("states", model.a.nrows()), &self.limits)?,
                self.design.build_controller(&self.cost, &self.limits, self.period),
            ),
        })
    }

    fn build_program(
        &self,
        model: &Model,
        scenario: &Scenario,
        uses_stage_cost: bool,
    ) -> Result<ProgramController> {
        let Scenario { problem, uncertainty, .. } = scenario;
        let actuators = ActuatorModel::new(problem, uncertainty);
        let target = model.get_target(problem)?;
        self.design
            .build_tracking_controller(
                problem,
                &actuators,
                target,
                uses_stage_cost.then_some(&self.cost),
            )
            .ok_or_else(|| {
                Error::input(
                    "`gpc` needs the state, and the measurements do not determine it",
                    trimtab_support::STATE_NOT_MEASURED_HELP,
                )
            })
    }
}

/// A formula in `names` and `t`. The entries `actuator_states` of `[x, u]` have no names.
fn parse_cost(text: &str, names: &[String], actuator_states: Range<usize>) -> Result<StageCost> {
    let z = create_symbols(names.len() + actuator_states.len());
    let t = Expr::symbol();
    let visible = [&z[..actuator_states.start], &z[actuator_states.end..]].concat();
    let named = names.iter().cloned().zip(visible).chain([("t".to_owned(), t.clone())]);
    let scope: Vec<_> = named.map(|(name, symbol)| (name, symbol.into())).collect();
    let formula = Formula::parse(text, &scope).map_err(|error| {
        let help = format!("{}; the names are {:.200} and t", error.help, names.join(", "));
        Error::input(format!("in the cost: {}", error.message), help)
    })?;
    Ok(StageCost::new(&z, t, formula.value))
}
