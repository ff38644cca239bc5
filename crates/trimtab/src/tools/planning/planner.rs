//! A sampling planner on a scenario's measurements.

use std::sync::Arc;

use serde::Serialize;
use trimtab_graph::{Batch, Compiled, Expr};
use trimtab_learn::PlannerSettings;
use trimtab_sim::{BatchController, Conditions, Controller, Interval, Point, Seed};
use trimtab_support::validate::check_count;

use super::actuators::Actuators;
use super::{Model, Settings, cost, get_state_reconstruction};
use crate::{
    Cell, Description, EvaluationPlant, Monitor, NamedController, Result, Results, Scenario,
    StudyOptions, format_percent, format_significant, study,
};

const NAME: &str = "planner";
const DEFAULT_EPISODES: u64 = 20;

/// Model-predictive control: raw measurements in, inputs in actuator units out. It searches at every step, and so has
/// no controller file.
pub struct Planner {
    definition: Arc<PlannerDefinition>,
    search: trimtab_learn::Planner,
    /// The last reading of each measurement that was not lost.
    readings: Vec<f64>,
    /// The actuators' state, as it follows from the inputs so far.
    actuator_state: Vec<f64>,
    step_count: u64,
}

/// The immutable part of a planner, which its copies share.
struct PlannerDefinition {
    signals: Description,
    step: Arc<Compiled>,
    /// `y → (x, commands)`.
    reconstruct_state: Compiled,
    /// `(actuator state, u) → actuator state`.
    update_actuators: Compiled,
    initial_actuator_state: Vec<f64>,
    input_limits: Vec<Interval>,
    trim_input: Vec<f64>,
    initial_readings: Vec<f64>,
    period: f64,
    settings: PlannerSettings,
    seed: u64,
    threads: Option<u64>,
}

/// The result of a planner in one case.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Trial {
    /// The case's name.
    pub case: String,
    /// The number of episodes. They are the first episodes of a run with the same seed.
    pub episodes: u64,
    /// The fraction of successes.
    pub success: f64,
    /// The lower end of the 95% Wilson interval of `success`.
    pub success_low: f64,
    /// The upper end of that interval.
    pub success_high: f64,
    /// The mean cost of an episode; NaN if any diverged.
    pub cost: f64,
}

impl From<&Cell> for Trial {
    fn from(cell: &Cell) -> Self {
        let Cell { episodes, success, success_low, success_high, .. } = *cell;
        let cost = cell.cost.unwrap_or(f64::NAN);
        Self { case: cell.case.clone(), episodes, success, success_low, success_high, cost }
    }
}

impl Trial {
    /// The result in a sentence.
    pub fn summary(&self) -> String {
        let [rate, low, high] =
            [self.success, self.success_low, self.success_high].map(format_percent);
        format!(
            "{}: {rate}% of {} episodes succeed ({low} to {high}), at a mean cost of {}.",
            self.case,
            self.episodes,
            format_significant(self.cost)
        )
    }
}

impl Planner {
    /// A planner on `model`, or else on the nominal equations of `scenario`.
    ///
    /// # Errors
    /// If the measurements do not determine the state, the model is of another plant, or a count is out of range.
    pub fn new(scenario: &Scenario, model: Option<&Model>, settings: &Settings) -> Result<Self> {
        let problem = &scenario.problem;
        let plant = &problem.plant;
        let reconstruction = get_state_reconstruction(scenario)?;
        let learned = model.map(|model| model.get_program_for_plant(plant)).transpose()?;
        // A learned model maps commands to states, and so includes the actuators.
        let mut conditions = scenario.uncertainty.to_best_case(problem);
        if learned.is_some() {
            conditions = Conditions::nominal(plant);
            conditions.ranges.lag.fill(Interval::point(0.0));
        }
        let actuators = Actuators::new(problem, &conditions);
        let dynamics = |at: &Point, actuator_state: &[Expr]| match &learned {
            Some(learned) => (learned.call(&[&at.x, &at.u])[..at.x.len()].to_vec(), Vec::new()),
            None => actuators.advance(at, actuator_state),
        };
        let step = cost::compile_step(problem, &dynamics, actuators.initial_state.len());
        let y = reconstruction.inputs();
        let x = plant.canonicalise_state(reconstruction.outputs());
        Ok(Self::from_definition(Arc::new(PlannerDefinition {
            signals: Description::for_plant(NAME, plant, false),
            step: Arc::new(step),
            reconstruct_state: Compiled::new(y, &[&x[..], &y[plant.sensor_count()..]].concat()),
            update_actuators: actuators.compile_update(),
            initial_actuator_state: actuators.initial_state.clone(),
            input_limits: plant.input_limits(),
            trim_input: problem.trim.u.clone(),
            initial_readings: problem.compute_typical_measurements(),
            period: plant.period,
            settings: settings.to_planner_settings()?,
            seed: settings.seed,
            threads: settings.threads,
        })))
    }

    fn from_definition(definition: Arc<PlannerDefinition>) -> Self {
        let PlannerDefinition { step, input_limits, trim_input, settings, seed, .. } = &*definition;
        Self {
            search: trimtab_learn::Planner::new(
                step,
                input_limits,
                trim_input,
                *settings,
                Seed(*seed),
            ),
            readings: definition.initial_readings.clone(),
            actuator_state: definition.initial_actuator_state.clone(),
            step_count: 0,
            definition,
        }
    }

    /// Discards the plan, the time and the readings.
    pub fn reset(&mut self) {
        *self = self.clone_reset();
    }

    /// A copy in the initial state.
    #[must_use]
    pub fn clone_reset(&self) -> Self {
        Self::from_definition(Arc::clone(&self.definition))
    }

    /// Computes the inputs for the measurements `y`. A NaN is a lost reading, which holds its last value.
    ///
    /// # Errors
    /// If `y` has the wrong length.
    pub fn step(&mut self, y: &[f32]) -> Result<Vec<f32>> {
        check_count("measurements", y.len(), self.readings.len())?;
        for (reading, y) in self.readings.iter_mut().zip(y).filter(|(_, y)| y.is_finite()) {
            *reading = f64::from(*y);
        }
        let definition = &*self.definition;
        let time = self.step_count as f64 * definition.period;
        let time_parts = vec![time, time - f64::from(time as f32)];
        let x_and_commands = definition.reconstruct_state.evaluate(&self.readings);
        let state = [x_and_commands, self.actuator_state.clone(), time_parts].concat();
        let mut state: Vec<_> = state.into_iter().map(|value| value as f32).collect();
        // The terminal cost and the low parts of `x` start at zero.
        state.resize(definition.step.input_count() - definition.input_limits.len() - 1, 0.0);
        let u = self.search.step(&state);
        self.actuator_state.extend(u.iter().copied().map(f64::from));
        self.actuator_state = definition.update_actuators.evaluate(&self.actuator_state);
        self.step_count += 1;
        Ok(u)
    }

    /// This planner as the controller `name` of a [`study`](fn@study).
    pub fn to_named_controller(&self, name: &str) -> NamedController {
        let controller = Arc::new(PlannerFactory(Arc::clone(&self.definition)));
        NamedController::from_custom(name, self.definition.signals.clone(), controller)
            .with_legend("Model-predictive control by the cross-entropy method.", None)
    }

    /// Studies this planner alone on `scenario`, with its own seed and threads, and 20 `episodes` by default.
    /// With `out`, it writes `results.json` and `report.html` there.
    ///
    /// # Errors
    /// As [`study`](fn@study).
    pub fn study(
        &self,
        scenario: &Scenario,
        case: Option<&str>,
        episodes: Option<u64>,
        out: Option<&std::path::Path>,
        monitor: &dyn Monitor,
    ) -> Result<Results> {
        let options = StudyOptions {
            episodes: episodes.or(Some(DEFAULT_EPISODES)),
            seed: self.definition.seed,
            threads: self.definition.threads,
            case: case.map(str::to_owned),
            out: out.map(Into::into),
        };
        study(
            EvaluationPlant::Scenario(scenario),
            &[self.to_named_controller(NAME)],
            &options,
            monitor,
        )
    }

    /// [`study`](Self::study) in one `case`, by default the first.
    ///
    /// # Errors
    /// If there is no such case, or upon interruption.
    pub fn trial(
        &self,
        scenario: &Scenario,
        case: Option<&str>,
        episodes: Option<u64>,
        monitor: &dyn Monitor,
    ) -> Result<Trial> {
        let results = self.study(scenario, case.or(Some("1")), episodes, None, monitor)?;
        Ok(Trial::from(&results.cells[0]))
    }
}

/// Creates a planner for each lane of a study.
struct PlannerFactory(Arc<PlannerDefinition>);

impl Controller for PlannerFactory {
    fn start_batch(&self, lane_count: usize) -> Box<dyn BatchController + '_> {
        let planners = (0..lane_count).map(|_| Planner::from_definition(Arc::clone(&self.0)));
        Box::new(PlannerBatch(planners.collect()))
    }
}

struct PlannerBatch(Vec<Planner>);

impl BatchController for PlannerBatch {
    fn reset(&mut self, lane: usize) {
        self.0[lane].reset();
    }

    fn step(&mut self, y: &Batch, u: &mut Batch) {
        for (lane, planner) in self.0.iter_mut().enumerate() {
            let y: Vec<_> = y.lane(lane).collect();
            u.set_lane(lane, planner.step(&y).expect("the study has checked the signals"));
        }
    }
}
