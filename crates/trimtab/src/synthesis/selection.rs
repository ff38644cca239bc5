//! Selects the controller kinds of a run, and checks them against the scenario and the options.

use trimtab_support::STATE_NOT_MEASURED_HELP;

use super::{ControllerFactory, OptionUsage, Registry};
use crate::{Error, Monitor, Options, Result, Scenario};

/// The kinds that the options list, or else those of the scenario, or else the defaults that its measurements allow.
///
/// # Errors
/// If a kind is unknown or its requirements are not met, or a given controller is unused or does not fit.
pub(crate) fn select_kinds<'a>(
    registry: &'a Registry,
    scenario: &Scenario,
    options: &Options,
) -> Result<Vec<&'a dyn ControllerFactory>> {
    let find_feasible = |names: &[String]| {
        let kinds = registry.find_kinds(names)?;
        kinds.iter().try_for_each(|kind| check_state_is_measured(*kind, scenario))?;
        Ok(kinds)
    };
    let kinds = match (&options.controllers, &scenario.settings.controllers) {
        (Some(names), _) => find_feasible(names)?,
        (None, Some(list)) => find_feasible(&list.names).map_err(|error| match error {
            Error::Input { message, help } => list.location.clone().into_error(message, help),
            other => other,
        })?,
        (None, None) => registry
            .iter()
            .filter(|kind| kind.is_default() && check_state_is_measured(*kind, scenario).is_ok())
            .collect(),
    };
    if kinds.iter().any(|kind| kind.requirements().trim) {
        scenario.require_trim()?;
    }
    for given in options.policy.iter().chain(&options.reference) {
        given.get_program_for_plant(&scenario.problem.plant, false)?;
    }
    let mut unused = list_unused_options(&kinds, scenario, options).into_iter();
    if let Some(name) = unused.find(|name| ["policy", "reference"].contains(name)) {
        let help = "request a controller that uses it, or omit it";
        return Err(Error::input(describe_unused_option(name, &kinds), help));
    }
    Ok(kinds)
}

fn check_state_is_measured(kind: &dyn ControllerFactory, scenario: &Scenario) -> Result<()> {
    if kind.requirements().full_state && scenario.problem.plant.state_from_measurements.is_none() {
        let message =
            format!("`{}` needs the state, and the measurements do not determine it", kind.name());
        return Err(Error::input(message, STATE_NOT_MEASURED_HELP));
    }
    Ok(())
}

/// Notes each training option that none of the `kinds` uses. It is no error, since the results are still as requested.
pub(crate) fn note_unused_options(
    kinds: &[&dyn ControllerFactory],
    scenario: &Scenario,
    options: &Options,
    monitor: &dyn Monitor,
) {
    for name in list_unused_options(kinds, scenario, options) {
        monitor.note(&describe_unused_option(name, kinds));
    }
}

fn describe_unused_option(name: &str, kinds: &[&dyn ControllerFactory]) -> String {
    let names: Vec<_> = kinds.iter().map(|kind| kind.name()).collect();
    format!("none of the controllers ({}) uses the option `{name}`", names.join(", "))
}

fn list_unused_options(
    kinds: &[&dyn ControllerFactory],
    scenario: &Scenario,
    options: &Options,
) -> Vec<&'static str> {
    let usages = kinds.iter().map(|kind| kind.get_option_usage(scenario, options));
    let usage = usages.fold(OptionUsage::default(), |all, usage| all | usage);
    let findings = [
        ("policy", options.policy.is_some() && !usage.policy),
        ("reference", options.reference.is_some() && !usage.reference),
        ("steps", options.steps.is_some() && !usage.steps),
        ("algorithm", options.algorithm.is_some() && !usage.algorithm),
    ];
    findings.into_iter().filter(|(_, is_unused)| *is_unused).map(|(name, _)| name).collect()
}
