//! Runs any method on a process, and converts its result to a [`Solution`].

use trimtab_learn::NeuralClass;
use trimtab_mdp::gradient::{
    AscentSettings, FittedSettings, GradientKind, LearnedPolicy, LogLinearClass, PolicyClass,
    run_conservative_policy_iteration, run_fitted_natural_gradient, run_gradient_ascent,
};
use trimtab_mdp::{
    CsrMatrix, Error as MdpError, InterruptCheck, Plan, Planner, Policy, Simulator, Stop,
    UNBOUNDED_HELP, evaluate_by_monte_carlo, run_q_learning,
};
use trimtab_sim::Seed;
use trimtab_support::validate::check_count_range;

use super::progress::DelayedStage;
use super::{Method, Process, Settings, Solution, SolutionRow};
use crate::{Error, Monitor, Options, Result, format_significant};

/// The default sample budget per step of the horizon `1/(1 − γ)`, which is clamped to [10, 100].
const SAMPLES_PER_HORIZON_STEP: f64 = 1e6;
const DEFAULT_FITTED_ITERATIONS: u64 = 50;
/// A learner warns if it closes less than this fraction of the gap from the uniform policy to the
/// optimum.
const MIN_IMPROVEMENT_FRACTION: f64 = 0.95;
const HIDDEN_WIDTH: usize = 32;
/// The network's input is dense, so its cost grows with the feature count.
const MAX_NEURAL_FEATURES: u64 = 4096;

impl Process {
    /// Plans, evaluates or learns, as `settings.method` selects.
    ///
    /// # Errors
    /// If a setting is invalid for the method, or on interruption.
    pub fn solve(&self, settings: &Settings, monitor: &dyn Monitor) -> Result<Solution> {
        let method =
            settings.method.or(self.policy.as_ref().map(|_| Method::Evaluate)).unwrap_or_default();
        settings.check(method)?;
        let horizon = (1.0 - self.mdp.discount()).recip().round().clamp(10.0, 100.0);
        let sample_budget = settings.samples.unwrap_or((SAMPLES_PER_HORIZON_STEP * horizon) as u64);
        let stage = DelayedStage::new(
            monitor,
            method.to_string(),
            if method.is_sampled() { sample_budget } else { 1 },
        );
        let solver = Solver {
            process: self,
            method,
            settings,
            sample_budget,
            interrupted: &|| stage.poll(),
            report_progress: &|count| stage.advance(count),
        };
        let solution = Options::run_on_threads(settings.threads, || solver.run())?;
        stage.finish();
        Ok(self.complete_solution(method, solution))
    }

    /// Adds the fields that all methods share, and removes the additional absorbing state.
    fn complete_solution(&self, method: Method, mut solution: Solution) -> Solution {
        solution.error_bound = solution.error_bound.filter(|bound| bound.is_finite());
        solution.value = self.compute_start_value(&solution.values);
        solution.values.truncate(self.state_count);
        solution.policy.truncate(self.state_count);
        solution.standard_errors.iter_mut().for_each(|errors| errors.truncate(self.state_count));
        solution
            .probabilities
            .iter_mut()
            .chain(&mut solution.q)
            .for_each(|rows| rows.truncate(self.state_count));
        if solution.converged == Some(false) {
            solution.warnings.push(format!(
                "it stopped after {} iterations, before reaching `tolerance`",
                solution.iterations
            ));
        }
        let build_row = |state: usize| SolutionRow {
            state: self.get_state_name(state),
            action: self.get_action_name(solution.policy[state]),
            value: solution.values[state],
        };
        let table = self.names.iter().flat_map(|_| 0..self.state_count).map(build_row).collect();
        let notes = self.notes.iter().cloned().chain(self.describe_unused(method)).collect();
        Solution { method, table, names: self.names.clone(), notes, ..solution }
    }

    /// A note for each entry of the process that only other methods read.
    fn describe_unused(&self, method: Method) -> impl Iterator<Item = String> {
        let evaluates = matches!(method, Method::Evaluate | Method::MonteCarlo);
        let learns = method.is_fitted() || method.is_ascent() || method == Method::QLearning;
        let entries = [
            ("policy", self.policy.is_some() && !evaluates),
            ("features", self.features.is_some() && !method.is_fitted()),
            ("mu", self.mu != self.start && !learns),
        ];
        let unused = entries.into_iter().filter(|(_, is_unused)| *is_unused);
        unused.map(move |(name, _)| format!("`{method}` does not use `{name}`"))
    }

    /// `V(ρ)`.
    fn compute_start_value(&self, values: &[f64]) -> f64 {
        values.iter().zip(&self.start).map(|(value, probability)| value * probability).sum()
    }
}

/// A bound on `V* − values`, over all states.
fn compute_optimality_gap(optimum: &Plan, values: &[f64]) -> f64 {
    let gaps = optimum.values.iter().zip(values).map(|(optimal, value)| optimal - value);
    gaps.fold(0.0, f64::max) + optimum.error_bound
}

/// One run of a method.
struct Solver<'a> {
    process: &'a Process,
    method: Method,
    settings: &'a Settings,
    sample_budget: u64,
    interrupted: InterruptCheck<'a>,
    report_progress: &'a (dyn Fn(u64) + Sync),
}

impl Solver<'_> {
    fn run(&self) -> Result<Solution> {
        match self.method {
            Method::ValueIteration => self.run_planner(Planner::ValueIteration),
            Method::PolicyIteration => self.run_planner(Planner::PolicyIteration),
            Method::ModifiedPolicyIteration => self.run_planner(Planner::ModifiedPolicyIteration),
            Method::Gradient => self.run_ascent(GradientKind::Plain),
            Method::Regularised => {
                self.run_ascent(GradientKind::Regularised(self.settings.regulariser))
            }
            Method::Natural => self.run_ascent(GradientKind::Natural),
            Method::Evaluate => self.evaluate_exactly(),
            Method::MonteCarlo => self.evaluate_by_rollouts(),
            Method::QLearning => self.learn_q_values(),
            Method::LogLinear | Method::Neural | Method::Conservative => self.run_fitted_method(),
        }
    }

    fn run_planner(&self, planner: Planner) -> Result<Solution> {
        let stop = self.settings.get_stopping_rule(Stop::default());
        let plan = self
            .process
            .mdp
            .plan(planner, stop, self.interrupted)
            .map_err(|error| self.convert_error(error))?;
        Ok(Solution {
            values: plan.values,
            policy: plan.policy,
            error_bound: Some(plan.error_bound),
            iterations: plan.iterations,
            converged: Some(plan.converged),
            ..Solution::default()
        })
    }

    fn run_ascent(&self, kind: GradientKind) -> Result<Solution> {
        let Process { mdp, mu, start, .. } = self.process;
        let stop =
            self.settings.get_stopping_rule(Stop { tolerance: 1e-6, max_iterations: 10_000 });
        let settings = AscentSettings { kind, step: self.settings.step, mu, rho: start, stop };
        let learned = run_gradient_ascent(mdp, &settings, self.interrupted)?;
        Ok(Solution { converged: Some(learned.converged), ..self.compare_with_optimum(learned)? })
    }

    fn evaluate_exactly(&self) -> Result<Solution> {
        let mdp = &self.process.mdp;
        let policy = self.get_policy_to_evaluate();
        let values =
            mdp.evaluate(&policy, self.interrupted).map_err(|error| self.convert_error(error))?;
        let mut solution = self.describe_policy(&policy, values);
        if mdp.is_undiscounted() {
            // The policy's values can exist even if the optimal ones do not.
            solution.error_bound =
                match mdp.plan(Planner::PolicyIteration, Stop::default(), self.interrupted) {
                    Err(MdpError::Unbounded { .. }) => None,
                    optimum => Some(compute_optimality_gap(&optimum?, &solution.values)),
                };
        }
        Ok(solution)
    }

    fn evaluate_by_rollouts(&self) -> Result<Solution> {
        let policy = self.get_policy_to_evaluate();
        let mut simulator = self.create_simulator();
        let estimate =
            evaluate_by_monte_carlo(&mut simulator, &policy, self.sample_budget, self.interrupted)
                .map_err(|error| self.convert_error(error))?;
        Ok(Solution {
            standard_errors: Some(estimate.standard_errors),
            samples: Some(simulator.sample_count),
            error_bound: None,
            ..self.describe_policy(&policy, estimate.values)
        })
    }

    fn learn_q_values(&self) -> Result<Solution> {
        let mdp = &self.process.mdp;
        let q = run_q_learning(&mut self.create_simulator(), self.sample_budget, self.interrupted)
            .map_err(|error| self.convert_error(error))?;
        let greedy_actions = Policy::softmax(mdp, q.clone()).find_most_likely_actions();
        let policy = Policy::deterministic(mdp.action_count(), &greedy_actions);
        let values = mdp.evaluate(&policy, self.interrupted).map_err(|error| match error {
            MdpError::Unbounded { state, .. } => Error::Failed {
                message: format!(
                    "Q-learning's policy never ends the episode from state `{:.60}`",
                    self.process.get_state_name(state)
                ),
                help: "give more `samples`, `mu` = uniform, or a discount under 1".to_owned(),
            },
            other => other.into(),
        })?;
        let learned = LearnedPolicy { policy, values, history: Vec::new(), converged: false };
        Ok(Solution {
            q: Some(q.chunks(mdp.action_count()).map(<[f64]>::to_vec).collect()),
            samples: Some(self.sample_budget),
            mismatch: None,
            ..self.compare_with_optimum(learned)?
        })
    }

    fn run_fitted_method(&self) -> Result<Solution> {
        let mut simulator = self.create_simulator();
        let mut class = self.create_policy_class()?;
        let settings = FittedSettings {
            sample_budget: self.sample_budget,
            iterations: self.settings.iterations.unwrap_or(DEFAULT_FITTED_ITERATIONS) as usize,
            step: self.settings.step,
            rho: &self.process.start,
        };
        let learned = if self.method == Method::Conservative {
            run_conservative_policy_iteration(&mut simulator, &*class, &settings, self.interrupted)
        } else {
            run_fitted_natural_gradient(&mut simulator, &mut *class, &settings, self.interrupted)
        };
        Ok(Solution {
            samples: Some(simulator.sample_count),
            ..self.compare_with_optimum(learned?)?
        })
    }

    /// The default features are a one-hot encoding of the state.
    fn create_policy_class(&self) -> Result<Box<dyn PolicyClass>> {
        let Process { mdp, features, .. } = self.process;
        if self.method != Method::Neural {
            return Ok(Box::new(LogLinearClass::new(mdp, features.as_ref())?));
        }
        let features = features.clone().unwrap_or_else(|| CsrMatrix::identity(mdp.state_count()));
        check_count_range(
            "features for a network",
            features.column_count() as u64,
            MAX_NEURAL_FEATURES,
        )?;
        if features.row_count() != mdp.state_count() {
            return Err(Error::input(
                "`neural` requires `features` of the state alone",
                "give a row for each state",
            ));
        }
        Ok(Box::new(NeuralClass::new(
            features,
            &[HIDDEN_WIDTH],
            mdp.action_count(),
            Seed(self.settings.seed),
        )))
    }

    fn create_simulator(&self) -> Simulator<'_> {
        Simulator::new(&self.process.mdp, &self.process.mu, self.settings.seed)
            .with_progress(self.report_progress)
    }

    fn get_policy_to_evaluate(&self) -> Policy {
        self.process.policy.clone().unwrap_or_else(|| Policy::uniform(&self.process.mdp))
    }

    /// Replaces the state index of an unbounded value with the state's name.
    fn convert_error(&self, error: MdpError) -> Error {
        let MdpError::Unbounded { state, .. } = error else { return error.into() };
        let named = format!("state `{:.60}`,", self.process.get_state_name(state));
        Error::input(error.to_string().replace(&format!("state {state},"), &named), UNBOUNDED_HELP)
    }

    /// The solution for `policy` and its `values`, with the error bound from their advantages.
    fn describe_policy(&self, policy: &Policy, values: Vec<f64>) -> Solution {
        let mdp = &self.process.mdp;
        let rounding_error =
            values.iter().map(|value| 4.0 * f64::EPSILON * value.abs()).fold(0.0, f64::max);
        let is_stochastic = policy.rows().any(|row| !row.contains(&1.0));
        Solution {
            policy: policy.find_most_likely_actions(),
            probabilities: is_stochastic.then(|| policy.rows().map(<[f64]>::to_vec).collect()),
            error_bound: Some(
                mdp.bound_suboptimality(&values) + rounding_error / (1.0 - mdp.discount()),
            ),
            values,
            ..Solution::default()
        }
    }

    /// The solution for a `learned` policy, with its distance from the optimum, which is planned
    /// here.
    fn compare_with_optimum(&self, learned: LearnedPolicy) -> Result<Solution> {
        let LearnedPolicy { policy, values, history, .. } = learned;
        let Process { mdp, start, mu, .. } = self.process;
        let optimum =
            mdp.plan(Planner::ModifiedPolicyIteration, Stop::default(), self.interrupted)?;
        let optimal_policy = Policy::deterministic(mdp.action_count(), &optimum.policy);
        let uniform_values = mdp.evaluate(&Policy::uniform(mdp), self.interrupted)?;
        let mismatch = (!mdp.is_undiscounted())
            .then(|| mdp.compute_mismatch(&optimal_policy, start, mu, self.interrupted));

        let optimal_value = self.process.compute_start_value(&optimum.values);
        let uniform_value = self.process.compute_start_value(&uniform_values);
        let improvement = self.process.compute_start_value(&values) - uniform_value;
        let mut warnings = Vec::new();
        if improvement + optimum.error_bound
            < MIN_IMPROVEMENT_FRACTION * (optimal_value - uniform_value)
        {
            warnings.push(format!(
                "the optimal value of the start is {}; more samples, more iterations or a wider `mu` may come closer",
                format_significant(optimal_value)
            ));
        }
        Ok(Solution {
            mismatch: mismatch.transpose()?,
            error_bound: Some(compute_optimality_gap(&optimum, &values)),
            iterations: history.len().saturating_sub(1),
            warnings,
            history,
            ..self.describe_policy(&policy, values)
        })
    }
}
