//! The Levenberg–Marquardt damping loop for nonlinear least squares.
//!
//! A [`Problem`] owns its variables and its linear algebra, so it can exploit structure such as
//! eliminated initial states. [`minimise`] selects the damping and decides when to stop.

/// A cost function with a current point and a trial point.
pub trait Problem {
    /// Builds the normal equations at the current point. Returns `false` if that fails.
    fn linearise(&mut self) -> bool;

    /// Solves the normal equations with `damping`, stores the result as the trial point, and
    /// returns the cost there. The cost is infinite if there is no admissible step.
    fn try_step(&mut self, damping: f64) -> f64;

    /// Makes the trial point the current point.
    fn accept_step(&mut self);

    /// Whether [`minimise`] must return now. It is polled before each evaluation.
    fn is_interrupted(&self) -> bool;

    /// Called after each complete iteration, to report progress.
    fn finish_iteration(&self) {}
}

/// The damping factor's initial value, updates and limits.
#[derive(Clone, Copy)]
pub struct DampingSchedule {
    /// The damping of the first trial.
    pub initial: f64,
    /// The divisor after an accepted step.
    pub decrease: f64,
    /// The lower limit after an accepted step.
    pub min_after_acceptance: f64,
    /// The multiplier after a rejected step.
    pub increase: f64,
    /// The lower limit after a rejected step, which skips trials that would barely differ.
    pub min_after_rejection: f64,
    /// The minimisation ends when the damping reaches this value.
    pub max: f64,
}

/// The convergence test, with its relative tolerance.
#[derive(Clone, Copy)]
pub enum StoppingRule {
    /// Stop after a step that lowers the cost by at most this fraction.
    SmallDecrease(f64),
    /// Stop after a step that changes the cost, in either direction, by at most this fraction
    /// divided by `max(1, 100·damping)`: a heavily damped step is short even far from the optimum.
    SmallChange(f64),
}

/// The settings of [`minimise`].
#[derive(Clone, Copy)]
pub struct LeastSquaresSettings {
    /// The maximum number of linearisations.
    pub max_iterations: usize,
    /// How the damping adapts.
    pub damping: DampingSchedule,
    /// When the minimisation has converged.
    pub stopping_rule: StoppingRule,
}

/// The result of [`minimise`]. The minimiser is the problem's current point.
pub struct LeastSquaresSummary {
    /// The cost at the current point.
    pub cost: f64,
    /// The number of complete iterations.
    pub iterations: usize,
}

enum StepDecision {
    Reject,
    AcceptAndContinue,
    AcceptAndStop,
}

impl StoppingRule {
    fn decide_step(self, cost: f64, trial_cost: f64, damping: f64) -> StepDecision {
        let is_converged = match self {
            Self::SmallDecrease(tolerance) => {
                (cost * (1.0 - tolerance)..cost).contains(&trial_cost)
            }
            Self::SmallChange(tolerance) => {
                (trial_cost - cost).abs() <= cost * tolerance / (100.0 * damping).max(1.0)
            }
        };
        if is_converged {
            StepDecision::AcceptAndStop
        } else if trial_cost < cost {
            StepDecision::AcceptAndContinue
        } else {
            StepDecision::Reject
        }
    }
}

/// Moves `problem` from its current point, whose cost is `initial_cost`, to a local minimum.
///
/// If [`Problem::is_interrupted`] holds, it returns early and leaves the last accepted point.
pub fn minimise(
    problem: &mut dyn Problem,
    initial_cost: f64,
    settings: &LeastSquaresSettings,
) -> LeastSquaresSummary {
    let schedule = &settings.damping;
    let mut summary = LeastSquaresSummary { cost: initial_cost, iterations: 0 };
    let mut damping = schedule.initial;
    while summary.iterations < settings.max_iterations
        && !problem.is_interrupted()
        && problem.linearise()
    {
        let mut decision = StepDecision::Reject;
        while matches!(decision, StepDecision::Reject) && damping < schedule.max {
            if problem.is_interrupted() {
                return summary;
            }
            let trial_cost = problem.try_step(damping);
            decision = settings.stopping_rule.decide_step(summary.cost, trial_cost, damping);
            if matches!(decision, StepDecision::Reject) {
                damping = (damping * schedule.increase).max(schedule.min_after_rejection);
            } else {
                problem.accept_step();
                summary.cost = trial_cost;
                damping = (damping / schedule.decrease).max(schedule.min_after_acceptance);
            }
        }
        summary.iterations += 1;
        problem.finish_iteration();
        if !matches!(decision, StepDecision::AcceptAndContinue) {
            break;
        }
    }
    summary
}

#[cfg(test)]
mod tests {
    use super::*;

    const SETTINGS: LeastSquaresSettings = LeastSquaresSettings {
        max_iterations: 100,
        damping: DampingSchedule {
            initial: 1e-3,
            decrease: 10.0,
            min_after_acceptance: 1e-12,
            increase: 10.0,
            min_after_rejection: 1e-5,
            max: 1e4,
        },
        stopping_rule: StoppingRule::SmallDecrease(1e-9),
    };

    /// Minimises `atan(x)² + floor`. The undamped Gauss–Newton iteration diverges from |x| > 1.4.
    #[derive(Default)]
    struct Arctangent {
        x: f64,
        trial: f64,
        floor: f64,
        trial_count: usize,
        interrupt_after_trials: Option<usize>,
    }

    impl Arctangent {
        fn minimise(&mut self, settings: &LeastSquaresSettings) -> LeastSquaresSummary {
            let cost = self.x.atan().powi(2) + self.floor;
            minimise(self, cost, settings)
        }
    }

    impl Problem for Arctangent {
        fn linearise(&mut self) -> bool {
            self.x.is_finite()
        }

        fn try_step(&mut self, damping: f64) -> f64 {
            self.trial = self.x - self.x.atan() * (1.0 + self.x * self.x) / (1.0 + damping);
            self.trial_count += 1;
            self.trial.atan().powi(2) + self.floor
        }

        fn accept_step(&mut self) {
            self.x = self.trial;
        }

        fn is_interrupted(&self) -> bool {
            self.interrupt_after_trials == Some(self.trial_count)
        }
    }

    #[test]
    fn minimise_converges_where_gauss_newton_diverges() {
        for stopping_rule in [StoppingRule::SmallDecrease(1e-9), StoppingRule::SmallChange(1e-9)] {
            let mut problem = Arctangent { x: 10.0, floor: 1.0, ..Arctangent::default() };
            let summary = problem.minimise(&LeastSquaresSettings { stopping_rule, ..SETTINGS });
            assert!(problem.x.abs() < 1e-6 && summary.cost - 1.0 < 1e-12, "{}", problem.x);
            assert!(summary.iterations < 20 && problem.trial_count > summary.iterations);
        }
    }

    #[test]
    fn minimise_stops_at_max_iterations() {
        let mut problem = Arctangent { x: 10.0, ..Arctangent::default() };
        let summary = problem.minimise(&LeastSquaresSettings { max_iterations: 1, ..SETTINGS });
        assert_eq!((summary.iterations, summary.cost), (1, problem.x.atan().powi(2)));
        assert!((0.1..10.0).contains(&problem.x.abs()));
    }

    #[test]
    fn minimise_keeps_initial_point_if_no_step_is_accepted() {
        // A descent from x = 10 needs a damping above 6.
        let damping = DampingSchedule { max: 5.0, ..SETTINGS.damping };
        let mut problem = Arctangent { x: 10.0, ..Arctangent::default() };
        let summary = problem.minimise(&LeastSquaresSettings { damping, ..SETTINGS });
        assert_eq!((problem.x, problem.trial_count, summary.iterations), (10.0, 4, 1));
    }

    #[test]
    fn minimise_returns_before_next_trial_when_interrupted() {
        let mut problem =
            Arctangent { x: 10.0, interrupt_after_trials: Some(2), ..Arctangent::default() };
        let summary = problem.minimise(&SETTINGS);
        assert_eq!((problem.x, problem.trial_count, summary.iterations), (10.0, 2, 0));
    }
}
