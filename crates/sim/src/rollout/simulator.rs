//! One control period of a problem, compiled.

mod programs;

use std::sync::Arc;

use programs::EpisodeSymbols;
use serde::{Deserialize, Serialize};
use trimtab_graph::{Compiled, Expr};

use crate::model::integrate::IntegrationSettings;
use crate::rollout::refinement::Refinement;
use crate::{Command, Conditions, Interval, Point, Problem, State, Task};

/// An episode is diverging once a state is this many times its typical magnitude from its trim.
const DIVERGING_DISTANCE: f64 = 1e4;

/// How an episode ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    /// The success condition was met.
    Success = 1,
    /// The state entered the failure set.
    Failure = 2,
    /// The time limit was reached.
    Timeout = 3,
    /// The state or the cost stopped being finite.
    Diverged = 4,
}

impl Outcome {
    pub(crate) fn from_code(code: f32) -> Option<Self> {
        let all = [Self::Success, Self::Failure, Self::Timeout, Self::Diverged];
        all.get((code as usize).checked_sub(1)?).copied()
    }
}

/// One period of an episode, as expressions for a scoring function.
pub(crate) struct Period {
    pub(crate) before: Point,
    pub(crate) after: Point,
    /// The number of consecutive instants in the goal set, up to `after`.
    pub(crate) streak: Expr,
    pub(crate) is_out_of_time: Expr,
    /// Whether the input and the next state are finite.
    pub(crate) is_finite: Expr,
}

impl Period {
    /// The code of the [`Outcome`], or 0 if the episode continues. It has diverged unless `is_finite` holds.
    pub(crate) fn select_outcome(&self, task: &Task, is_finite: &Expr) -> Expr {
        let has_failed = task.has_failed(&self.after);
        let has_succeeded = task.has_succeeded(&self.streak, &has_failed, &self.is_out_of_time);
        let by_rising_priority = [
            (self.is_out_of_time.clone(), Outcome::Timeout),
            (has_failed, Outcome::Failure),
            (has_succeeded, Outcome::Success),
            (is_finite.not(), Outcome::Diverged),
        ];
        by_rising_priority.into_iter().fold(Expr::from(0.0), |code, (condition, outcome)| {
            condition.select(f64::from(outcome as u8), code)
        })
    }

    /// The scores of a study: the outcome's code, and the task's cost over this period.
    pub(crate) fn compute_outcome_and_cost(&self, problem: &Problem) -> Vec<Expr> {
        let cost = self.before.evaluate_scalar(problem.task.cost.as_ref()) * problem.plant.period;
        let is_finite = self.is_finite.and(cost.is_finite());
        vec![self.select_outcome(&problem.task, &is_finite), is_finite.select(cost, 0.0)]
    }
}

/// A problem under some conditions, compiled to a step program and a sensor program.
///
/// Both programs take an episode's variables, its sampled plant, and its exogenous signals (commands and gusts).
/// The variables are the plant's state, the step count, the streak, the actuators' positions, the delayed commands,
/// and the low parts of the compensated states and positions. The step program also takes the input.
#[derive(Clone)]
pub struct Simulator {
    pub(crate) states: Vec<State>,
    pub(crate) start_ranges: Vec<Interval>,
    pub(crate) trim_state: Vec<f64>,
    /// The initial values of the variables that follow the plant's state.
    pub(crate) initial_auxiliary_state: Vec<f64>,
    /// For each state of the plant, the row of its low part, if it has one.
    pub(crate) low_rows: Vec<Option<usize>>,
    pub(crate) conditions: Arc<[Conditions]>,
    pub(crate) commands: Vec<Command>,
    /// The indices of the states that gusts act on.
    pub(crate) gust_states: Vec<usize>,
    pub(crate) input_limits: Vec<Interval>,
    pub(crate) input_scales: Vec<f64>,
    pub(crate) measurement_count: usize,
    pub(crate) period: f64,
    pub(crate) step_limit: u32,
    /// An upper estimate of the cost of an episode that does not fail; `None` if the task has no cost.
    pub(crate) cost_bound: Option<f64>,
    /// Computes the next variables, the scores and, with a `refinement`, the error estimate.
    pub(crate) step_program: Arc<Compiled>,
    pub(super) refinement: Option<Arc<Refinement>>,
    /// Computes the measurements before noise, then the present true value of each entry of a `Variation`.
    pub(crate) sensor_program: Arc<Compiled>,
}

impl Simulator {
    /// Consecutive episodes rotate through `conditions`, and a period takes `substeps` integration steps. If that
    /// is one of the problem's automatic counts, a period takes more steps where its error estimate requires them.
    ///
    /// # Panics
    /// If `conditions` is empty.
    pub fn new(problem: &Problem, conditions: &[Conditions], substeps: u32) -> Self {
        Self::with_scores(problem, conditions, substeps, |problem, period| {
            period.compute_outcome_and_cost(problem)
        })
    }

    /// A simulator whose step program also evaluates `compute_scores`.
    pub(crate) fn with_scores(
        problem: &Problem,
        conditions: &[Conditions],
        substeps: u32,
        compute_scores: impl Fn(&Problem, &Period) -> Vec<Expr> + Send + Sync + 'static,
    ) -> Self {
        let Problem { plant, task, trim, .. } = problem;
        let symbols = EpisodeSymbols::new(problem, conditions, substeps);
        let tolerance = problem.get_tolerance(substeps);
        let monitored = tolerance.map_or(Vec::new(), |_| problem.find_monitored_states());
        let tolerance = tolerance.filter(|_| !monitored.is_empty());
        let sensor_program = Arc::new(symbols.compile_sensors(problem));
        let low_rows = symbols.find_low_rows();
        let initial_auxiliary_state = symbols.build_initial_auxiliary_state(problem);
        let gust_states = symbols.plant.gust_states.clone();

        let owned_problem = problem.clone();
        let compile_step = move |substeps: u32| {
            let integration = IntegrationSettings { substeps, monitored: &monitored };
            symbols.compile_step(&owned_problem, integration, &compute_scores)
        };
        let step_program = Arc::new(compile_step(substeps));
        let refinement = tolerance.map(|tolerance| {
            let ranges = compute_non_diverging_ranges(problem);
            Arc::new(Refinement::new(substeps, tolerance, ranges, compile_step))
        });
        Self {
            states: plant.states.clone(),
            start_ranges: problem.get_start_ranges(),
            trim_state: trim.x.clone(),
            initial_auxiliary_state,
            low_rows,
            conditions: conditions.into(),
            commands: plant.commands.clone(),
            gust_states,
            input_limits: plant.input_limits(),
            input_scales: plant.input_scales(),
            measurement_count: plant.measurements.len(),
            period: plant.period,
            step_limit: task.steps,
            cost_bound: problem.estimate_cost_bound(),
            step_program,
            refinement,
            sensor_program,
        }
    }
}

fn compute_non_diverging_ranges(problem: &Problem) -> Vec<Interval> {
    let compute_range = |(trim, scale): (&f64, f64)| {
        Interval { min: trim - scale, max: trim + scale }.scaled_about(*trim, DIVERGING_DISTANCE)
    };
    problem.trim.x.iter().zip(problem.compute_state_scales()).map(compute_range).collect()
}
