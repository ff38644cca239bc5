//! The outcome of an episode, decided from its measurements alone.

use std::sync::Arc;

use trimtab_graph::{Compiled, Expr, create_symbols};

use super::simulator::Period;
use crate::{Outcome, Point, Problem};

/// Applies a task's success and failure conditions to one episode of an external plant.
#[derive(Clone)]
pub struct SuccessEvaluator {
    /// `(y, u, step count, streak) → (streak, outcome code)`.
    program: Arc<Compiled>,
    step_count: f64,
    /// The number of consecutive instants in the goal set.
    streak: f64,
    outcome: Option<Outcome>,
}

impl SuccessEvaluator {
    /// An evaluator at the start of an episode; `None` unless the measurements determine the state.
    pub fn new(problem: &Problem) -> Option<Self> {
        let Problem { plant, task, .. } = problem;
        let y = create_symbols(plant.measurements.len());
        let u = create_symbols(plant.inputs.len());
        let [step_count, streak] = [(); 2].map(|()| Expr::symbol());
        let x = plant.canonicalise_state(&plant.state_from_measurements.as_ref()?.call(&[&y]));
        let c = y[plant.sensor_count()..].to_vec();
        let at = Point { c, ..plant.create_nominal_point(&x, &u, &step_count * plant.period) };

        let period = Period {
            streak: task.advance_streak(&streak, &at),
            is_out_of_time: Expr::from(f64::from(task.steps)).at_most(&step_count),
            is_finite: 1.0.into(),
            before: at.clone(),
            after: at,
        };
        let results = [period.streak.clone(), period.select_outcome(task, &period.is_finite)];
        let program = Compiled::new(&[y, u, vec![step_count, streak]].concat(), &results);
        Some(Self { program: program.into(), step_count: 0.0, streak: 0.0, outcome: None })
    }

    /// Takes the measurements `y` that followed the input `u`. Returns the outcome, once it is decided.
    pub fn observe(&mut self, y: &[f32], u: &[f32]) -> Option<Outcome> {
        self.step_count += 1.0;
        let signals = y.iter().chain(u).copied().map(f64::from);
        let arguments: Vec<_> = signals.chain([self.step_count, self.streak]).collect();
        let results = self.program.evaluate(&arguments);
        self.streak = results[0];
        self.outcome = self.outcome.or(Outcome::from_code(results[1] as f32));
        self.outcome
    }
}
