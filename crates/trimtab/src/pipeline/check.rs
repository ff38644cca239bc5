//! `check`: what can be said about a scenario before any training.

mod warnings;

use serde::Serialize;
use trimtab_control::evidence::{
    ActuatedPlant, compute_trim_headroom, compute_unmatched_fraction, count_controllable_states,
};
use trimtab_control::model_reference::Authority;
use trimtab_linear::{Error as LinearError, InterruptCheck, to_nested_rows};
use trimtab_sim::{Fault, FaultTarget, Interval, Plant, Problem, Time};
use trimtab_support::check_interrupted;

use crate::synthesis::selection::select_kinds;
use crate::synthesis::{ControllerFactory, Registry};
use crate::{Error, Monitor, Options, Result, Scenario, Signal, Silent};

/// The findings on a scenario that has no errors.
#[derive(Clone, Debug, Serialize)]
pub struct Check {
    /// The signals of `x`, in order.
    pub states: Vec<Signal>,
    /// The signals of `u`, in order.
    pub inputs: Vec<Signal>,
    /// The signals of `y`, in order.
    pub measurements: Vec<Signal>,
    /// The control period, in seconds.
    pub period: f64,
    /// The state at the trim. Without a trim, this and the linearisation are of the operating point that replaces it.
    pub trim_state: Vec<f64>,
    /// The input at the trim.
    pub trim_input: Vec<f64>,
    /// Whether `a` and `b` give the rate of the state, and not its next value.
    pub continuous: bool,
    /// The rows of the state matrix of the linearisation at the trim.
    pub a: Vec<Vec<f64>>,
    /// The rows of its input matrix.
    pub b: Vec<Vec<f64>>,
    /// The Runge–Kutta steps in a period, in training and in the study.
    pub substeps: [u32; 2],
    /// The input limits that the reference policy will first be trained within.
    pub reference_limits: Vec<Interval>,
    /// The dimension of the controllable subspace.
    pub controllable_states: usize,
    /// The fraction of the declared uncertainty that no input can cancel: (4.29) in Guha (2022).
    pub unmatched: Option<f64>,
    /// Each declared fault, at its worst.
    pub faults: Vec<FaultCheck>,
    /// The further delay in seconds that the sampled linear loop tolerates, beyond the longest declared lags and
    /// delay; 0 if it is unstable, and at most 16 periods. The feedback is the given one, or else the one that
    /// tuning starts from.
    pub delay_margin: Option<f64>,
    /// What is questionable or infeasible, although it does not stop a run.
    pub warnings: Vec<String>,
}

/// Whether the trim can be held under a fault.
#[derive(Clone, Debug, Serialize)]
pub struct FaultCheck {
    /// The fault, in words.
    pub fault: String,
    /// The smallest distance of an actuator from its limits, as a fraction of its range; `None` if there is no trim.
    pub headroom: Option<f64>,
}

/// Examines a scenario for a run with the built-in controller kinds.
///
/// # Errors
/// If it lists an unknown controller, or lacks what one of its controllers needs, such as a trim.
pub fn check(scenario: &Scenario) -> Result<Check> {
    check_monitored(scenario, &Silent)
}

/// [`check`], with progress and interruption.
///
/// # Errors
/// As [`check`], or [`Error::Interrupted`].
pub fn check_monitored(scenario: &Scenario, monitor: &dyn Monitor) -> Result<Check> {
    check_with_registry(&Registry::default(), scenario, monitor)
}

/// [`check_monitored`], with the controller kinds of `registry`.
///
/// # Errors
/// As [`check_monitored`].
pub fn check_with_registry(
    registry: &Registry,
    scenario: &Scenario,
    monitor: &dyn Monitor,
) -> Result<Check> {
    examine_scenario(scenario, &select_kinds(registry, scenario, &Options::default())?, monitor)
}

/// The findings for a run of these `kinds`, whose requirements the scenario meets.
pub(super) fn examine_scenario(
    scenario: &Scenario,
    kinds: &[&dyn ControllerFactory],
    monitor: &dyn Monitor,
) -> Result<Check> {
    monitor.begin("checking", 0);
    let Scenario { problem, uncertainty, settings, .. } = scenario;
    let Problem { plant, trim, .. } = problem;
    let continuous = plant.time == Time::Continuous;
    let (a, b) = if continuous {
        (&trim.rates.a, &trim.rates.b)
    } else {
        (&trim.sampled.a, &trim.sampled.b)
    };
    let mut check = Check {
        states: plant.states.iter().map(|state| state.signal.clone()).collect(),
        inputs: plant.inputs.iter().map(|input| input.signal.clone()).collect(),
        measurements: plant.measurements.clone(),
        period: plant.period,
        trim_state: trim.x.clone(),
        trim_input: trim.u.clone(),
        continuous,
        a: to_nested_rows(a),
        b: to_nested_rows(b),
        substeps: [problem.coarse_substeps, problem.fine_substeps],
        reference_limits: Authority::new(problem, uncertainty, settings.headroom).limits,
        controllable_states: count_controllable_states(problem),
        unmatched: None,
        faults: Vec::new(),
        delay_margin: None,
        warnings: warnings::list_task_warnings(problem),
    };
    match scenario.require_trim() {
        Ok(()) => add_trim_findings(&mut check, scenario, monitor)?,
        Err(cause) => {
            check.warnings.push(format!("only controllers without a trim can be built: {cause}"))
        }
    }
    check.warnings.extend(warnings::list_case_warnings(scenario));
    if check.delay_margin == Some(0.0)
        && kinds.iter().any(|kind| kind.requirements().reference_policy)
    {
        let warning = "with the declared lag and delay, the feedback of ac-rl has no delay margin, and may oscillate";
        check.warnings.push(warning.to_owned());
    }
    Ok(check)
}

/// Adds what the linearisation at the trim shows.
fn add_trim_findings(check: &mut Check, scenario: &Scenario, monitor: &dyn Monitor) -> Result<()> {
    let Scenario { problem, uncertainty, .. } = scenario;
    let is_interrupted = &|| monitor.interrupted();
    let mut actuated = ActuatedPlant::new(problem, uncertainty);
    check_interrupted(monitor)?;
    check.warnings.extend(warnings::list_linearisation_warnings(scenario, &mut actuated));
    if problem.plant.state_from_measurements.is_none() {
        let warning = "ac-rl is left out, because it needs every state: measure each, or give it a `from` formula";
        check.warnings.push(warning.to_owned());
    }
    for faults in uncertainty.list_fault_alternatives() {
        let fault = describe_faults(&problem.plant, &faults);
        let headroom =
            omit_if_failed(compute_trim_headroom(problem, &faults, is_interrupted))?.flatten();
        if headroom.is_none() {
            check.warnings.push(format!(
                "with {fault}, the trim cannot be held: a controller must give something up"
            ));
        }
        check.faults.push(FaultCheck { fault, headroom });
    }
    check.delay_margin =
        omit_if_failed(compute_delay_margin(scenario, &mut actuated, is_interrupted))?;
    check.unmatched =
        omit_if_failed(compute_unmatched_fraction(problem, uncertainty, is_interrupted))?;
    Ok(())
}

/// A finding that cannot be computed is omitted, but an interruption ends the check.
fn omit_if_failed<T>(result: Result<T, LinearError>) -> Result<Option<T>> {
    match result {
        Err(LinearError::Interrupted) => Err(Error::Interrupted),
        result => Ok(result.ok()),
    }
}

fn compute_delay_margin(
    scenario: &Scenario,
    plant: &mut ActuatedPlant,
    is_interrupted: InterruptCheck,
) -> Result<f64, LinearError> {
    let gain = match &scenario.settings.model_reference.gains.feedback {
        Some(gain) => gain.clone(),
        None => plant.design_feedback(is_interrupted)?.gain,
    };
    plant.compute_delay_margin(&gain, is_interrupted)
}

fn describe_faults(plant: &Plant, faults: &[Fault]) -> String {
    let describe_fault = |fault: &Fault| {
        let target = match fault.target {
            FaultTarget::Input(input) => plant.inputs[input].signal.name.clone(),
            FaultTarget::Any(1) => "any one input".to_owned(),
            FaultTarget::Any(count) => format!("any {count} inputs"),
        };
        format!("{target} at {:.0}%", 100.0 * fault.effectiveness.min)
    };
    faults.iter().map(describe_fault).collect::<Vec<_>>().join(" and ")
}
