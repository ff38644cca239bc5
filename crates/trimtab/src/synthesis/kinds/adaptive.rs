//! `adaptive`, a policy on the estimates of a Kalman filter, and `oracle`, a policy on their true values.

use std::path::Path;

use trimtab_control::adaptive::{self, ParameterSource};
use trimtab_control::evidence::design_initial_feedback;
use trimtab_learn::IterationStats;
use trimtab_scenario::training::TrainingProfile;
use trimtab_sim::{Diagnostic, Goal, ProgramController, Trace, TrainingTask, Variation};

use super::policy::Randomization;
use crate::synthesis::model_reference::convert_design_error;
use crate::synthesis::{ControllerFactory, DesignContext, OptionUsage, Requirements};
use crate::{Controller, LearnedParameter, Options, Result, Results, Scenario, Signal};

/// A policy whose success rate is below `MIN_SUCCESS_RATE` after `TRIAL_STEPS` steps is in a local optimum.
const MIN_SUCCESS_RATE: f64 = 0.05;
const TRIAL_STEPS: u64 = 6_000_000;
/// An estimate is trusted once its standard deviation is under this fraction of the initial one.
const MAX_TRUSTED_DEVIATION_RATIO: f64 = 0.5;

pub(crate) struct Adaptive;

impl ControllerFactory for Adaptive {
    fn name(&self) -> &str {
        "adaptive"
    }

    fn description(&self) -> &str {
        "A Kalman filter estimates the state and the faults, for a policy that was trained to use them."
    }

    fn requirements(&self) -> Requirements {
        Requirements { trim: true, ..Requirements::default() }
    }

    fn build(&self, context: &DesignContext) -> Result<ProgramController> {
        match context.options.reference.as_ref().or(context.options.policy.as_ref()) {
            Some(given) => Ok(adapt(context.scenario, given)?.program),
            None => train(context, self.name(), ParameterSource::Estimated),
        }
    }

    fn colour(&self) -> Option<&str> {
        Some("#0060c0")
    }

    fn is_default(&self) -> bool {
        true
    }

    fn get_option_usage(&self, _: &Scenario, options: &Options) -> OptionUsage {
        if options.policy.is_none() && options.reference.is_none() {
            return OptionUsage::for_robust_training(options);
        }
        OptionUsage {
            policy: options.reference.is_none(),
            reference: true,
            ..OptionUsage::default()
        }
    }

    fn add_findings(
        &self,
        context: &DesignContext,
        controller: &ProgramController,
        trace: &Trace,
        results: &mut Results,
    ) {
        let get_last =
            |diagnostic| controller.get_diagnostic_series(diagnostic, &trace.samples)?.pop();
        let describe_estimate = |(index, label): (usize, &Signal)| {
            let deviation_ratio = get_last(Diagnostic::VarianceRatio(index))?.max(0.0).sqrt();
            Some(LearnedParameter {
                name: label.name.clone(),
                value: get_last(Diagnostic::Estimate(index))?,
                truth: trace.samples.last()?.truth[index].into(),
                deviation_ratio,
                trusted: deviation_ratio < MAX_TRUSTED_DEVIATION_RATIO,
            })
        };
        let labels = Variation::create_labels(&context.scenario.problem.plant);
        results.learned.parameters =
            labels.entries().enumerate().filter_map(describe_estimate).collect();
    }
}

pub(crate) struct Oracle;

impl ControllerFactory for Oracle {
    fn name(&self) -> &str {
        "oracle"
    }

    fn description(&self) -> &str {
        "Like adaptive, but given the true plant: an upper bound, not a competitor."
    }

    fn requirements(&self) -> Requirements {
        Adaptive.requirements()
    }

    fn build(&self, context: &DesignContext) -> Result<ProgramController> {
        train(context, self.name(), ParameterSource::GroundTruth)
    }

    fn colour(&self) -> Option<&str> {
        Some("#000000")
    }

    fn get_option_usage(&self, _: &Scenario, options: &Options) -> OptionUsage {
        OptionUsage::for_robust_training(options)
    }
}

/// Puts `adaptive` under a `policy` for the scenario's nominal plant. Nothing is trained.
/// The result cannot be saved over the files of the scenario or of the policy.
///
/// # Errors
/// If the scenario has no trim, or the policy does not fit the scenario.
pub fn adapt(scenario: &Scenario, policy: &Controller) -> Result<Controller> {
    scenario.require_trim()?;
    let Scenario { problem, uncertainty, .. } = scenario;
    let policy_program = policy.get_program_for_plant(&problem.plant, false)?;
    let program = adaptive::wrap_nominal_policy(problem, uncertainty, &policy_program)
        .map_err(convert_design_error)?;
    let mut controller = Controller::for_plant(Adaptive.name(), &problem.plant, program);
    controller.input_paths.clone_from(&scenario.source_paths);
    controller.input_paths.extend(policy.source_path().map(Path::to_owned));
    Ok(controller)
}

/// Trains from scratch. If that stalls, trains again as a correction to a stabilising feedback.
fn train(
    context: &DesignContext,
    name: &str,
    source: ParameterSource,
) -> Result<ProgramController> {
    let Scenario { problem, uncertainty, .. } = context.scenario;
    let conditions = &Randomization::AllRanges.build_conditions(context.scenario);
    let feedback = design_initial_feedback(problem).ok();
    let train_attempt = |attempt: u64, base_feedback, can_restart: bool| {
        let wrapper = &adaptive::build_policy_wrapper(problem, uncertainty, source, base_feedback);
        let task = TrainingTask { problem, conditions, wrapper, goal: Goal::Reach };
        let should_stop = |curve: &[IterationStats]| can_restart && has_stalled(curve);
        context.train_attempt(name, attempt, &task, TrainingProfile::Robust, &should_stop)
    };
    let (mut controller, mut training) = train_attempt(0, None, feedback.is_some())?;
    if training.steps < context.get_step_budget(TrainingProfile::Robust) {
        context.monitor.note(&format!(
            "`{name}` is not finding the goal; starting again from a stabilising feedback"
        ));
        (controller, training) = train_attempt(1, feedback.as_ref(), false)?;
    }
    context.trainings.borrow_mut().push(training);
    Ok(controller)
}

/// Whether the trial period has just ended, with too few successes in its second half.
fn has_stalled(curve: &[IterationStats]) -> bool {
    let trial_length = curve.partition_point(|iteration| iteration.steps < TRIAL_STEPS) + 1;
    let sum = |get_count: fn(&IterationStats) -> u32| {
        curve[trial_length / 2..]
            .iter()
            .map(|iteration| f64::from(get_count(iteration)))
            .sum::<f64>()
    };
    curve.len() == trial_length
        && sum(|iteration| iteration.successes)
            < MIN_SUCCESS_RATE * sum(|iteration| iteration.episodes)
}
