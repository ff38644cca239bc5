//! The declared lags and delay, in a planner's model.

use trimtab_graph::{Compiled, Expr, create_symbols};
use trimtab_sim::{Conditions, Point, Problem, Variation};

/// The actuators' model. Its state is the position of each actuator, if they have any, and then the pending commands.
pub(super) struct Actuators<'a> {
    problem: &'a Problem,
    variation: Variation<Expr>,
    position_count: usize,
    /// The state at the trim.
    pub(super) initial_state: Vec<f64>,
}

impl<'a> Actuators<'a> {
    /// The actuators at the lower end of each range of `conditions`.
    pub(super) fn new(problem: &'a Problem, conditions: &Conditions) -> Self {
        let position_rows = usize::from(conditions.has_actuator_state());
        let rows = position_rows + conditions.count_pending_commands(problem.plant.period);
        Self {
            problem,
            variation: conditions.ranges.map(|_, range| range.min.into()),
            position_count: position_rows * problem.trim.u.len(),
            initial_state: problem.trim.u.repeat(rows),
        }
    }

    /// The plant's state and the actuators' state, one period after `at`.
    pub(super) fn advance(&self, at: &Point, state: &[Expr]) -> (Vec<Expr>, Vec<Expr>) {
        let Problem { plant, coarse_substeps, .. } = self.problem;
        let (positions, pending) = state.split_at(self.position_count);
        let commands = [&at.u[..], pending].concat();
        let by_age: Vec<_> = commands.chunks(at.u.len()).map(<[Expr]>::to_vec).collect();
        let fault_times = vec![0.0.into(); at.u.len()];
        let (x, positions) =
            self.variation.advance(plant, at, &by_age, positions, &fault_times, *coarse_substeps);
        (x, [&positions[..], &commands[..pending.len()]].concat())
    }

    /// Compiles `(state, u) → state`.
    pub(super) fn compile_update(&self) -> Compiled {
        let state = create_symbols(self.initial_state.len());
        let u = create_symbols(self.problem.trim.u.len());
        let (_, next) =
            self.advance(&Point { u: u.clone(), ..self.problem.get_trim_point() }, &state);
        Compiled::new(&[state, u].concat(), &next)
    }
}
