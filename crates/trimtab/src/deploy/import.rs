//! Controllers from policies that other libraries trained.

mod job;
mod layer_job;
mod normaliser;
mod scaling;
mod verify;
mod wrappers;

pub use job::ImportJob;
pub use normaliser::Normaliser;
pub use scaling::ActionScaling;
use scaling::scale_actions;
pub use trimtab_codegen::{Activation, Layer, Network};
use trimtab_sim::{ControllerBuilder, Plant};
use trimtab_support::validate::check_count;
pub use verify::RecordedPairs;
pub(super) use verify::resolve_tolerance;
pub(crate) use wrappers::hold_lost_readings;
pub use wrappers::{Transform, Wrappers};

use crate::controller::POLICY_NAME;
use crate::controller::limits::check_limits;
use crate::{Controller, Description, Error, Interval, Result, Scenario};

/// An interval wider than this counts as unbounded.
pub(crate) const UNBOUNDED_THRESHOLD: f64 = 1e30;

/// The properties of a policy that its network does not store.
#[derive(Clone, Default)]
pub struct ImportOptions<'a> {
    /// Supplies the signals' names, the period, the fallback input and the default limits.
    pub scenario: Option<&'a Scenario>,
    /// The limits of each action, or one interval for all actions.
    pub limits: Option<Vec<Interval>>,
    /// Required only if an output is bounded, as by `tanh`, and its bounds differ from its limits.
    pub actions: Option<ActionScaling>,
    /// The normalisation of the observations in training.
    pub normaliser: Option<Normaliser>,
}

impl Controller {
    /// A bare policy around `network`. It accepts every finite reading, and holds the last value of a lost one.
    ///
    /// # Errors
    /// If the sizes do not fit, there are no limits, or the scaling of the outputs is ambiguous.
    pub fn import(network: &Network, options: &ImportOptions) -> Result<Self> {
        Self::import_wrapped(network, options, &Wrappers::new(network.as_function().inputs().len()))
    }

    /// Imports a `network` that was trained under `wrappers`. The normaliser and the limits in `options`
    /// apply directly at the network, inside the wrappers.
    ///
    /// # Errors
    /// As [`import`](Self::import).
    pub fn import_wrapped(
        network: &Network,
        options: &ImportOptions,
        wrappers: &Wrappers,
    ) -> Result<Self> {
        let network = network.as_function();
        let problem = options.scenario.map(|scenario| &scenario.problem);
        let plant = problem.map(|problem| &problem.plant);
        let action_count = network.outputs().len();
        if let Some(plant) = plant {
            let has_action_wrappers = !wrappers.actions.is_empty();
            let input_count =
                if has_action_wrappers { wrappers.input_limits.len() } else { action_count };
            check_sizes(plant, wrappers.measurement_count, input_count)?;
        }
        let action_limits = options.get_action_limits(action_count)?;
        let network = scale_actions(network, &action_limits, options.actions)?;
        let mut wrappers = wrappers.clone();
        wrappers.observations.extend(options.normaliser.clone().map(Transform::Normalise));

        let limits = wrappers.get_limits(&action_limits);
        check_limits(limits)?;
        let fallback_input = match problem {
            Some(problem) => problem.trim.u.clone(),
            None => limits
                .iter()
                .map(|limits| compute_working_range(*limits).interpolate(0.5))
                .collect(),
        };
        let initial_readings = match problem {
            Some(problem) => problem.compute_typical_measurements(),
            None => wrappers.get_initial_readings(),
        };
        let limits = clamp_limits_to_f32(limits);
        let description = describe_policy(plant, &wrappers, &limits);
        let mut builder =
            ControllerBuilder::without_model(initial_readings.len(), limits, fallback_input);
        let y = hold_lost_readings(&mut builder, &initial_readings, plant);
        let u = wrappers.apply(&mut builder, y, &network, &action_limits)?;
        Ok(Self::new(description, builder.finish(&u)))
    }
}

/// The description of an imported policy: the signals of `plant`, or else numbered ones, with these `limits`.
fn describe_policy(plant: Option<&Plant>, wrappers: &Wrappers, limits: &[Interval]) -> Description {
    let name = wrappers.extend_name(POLICY_NAME);
    let Some(plant) = plant else {
        return Description::with_numbered_signals(&name, wrappers.measurement_count, limits);
    };
    let mut description = Description::for_plant(&name, plant, false);
    for (input, limits) in description.inputs.iter_mut().zip(limits) {
        input.min = limits.min;
        input.max = limits.max;
    }
    description
}

impl ImportOptions<'_> {
    fn get_action_limits(&self, action_count: usize) -> Result<Vec<Interval>> {
        let declared = self.scenario.map(|scenario| scenario.problem.plant.input_limits());
        let limits = self.limits.clone().or(declared).ok_or_else(|| {
            let help = "give the limits, or a scenario that has them";
            Error::input("a network does not hold the limits of its actions", help)
        })?;
        let limits = if limits.len() == 1 { limits.repeat(action_count) } else { limits };
        check_count("limits", limits.len(), action_count)?;
        check_limits(&limits).map(|()| limits)
    }
}

fn check_sizes(plant: &Plant, observation_count: usize, action_count: usize) -> Result<()> {
    let measurement_count = plant.measurements.len();
    let input_count = plant.inputs.len();
    if measurement_count == observation_count && input_count == action_count {
        return Ok(());
    }
    Err(Error::input(
        format!(
            "the network takes {observation_count} observations and gives {action_count} actions"
        ),
        format!("the scenario has {measurement_count} measurements and {input_count} inputs"),
    ))
}

/// `limits` clamped to the finite range of `f32`, which a controller file can store.
pub(crate) fn clamp_limits_to_f32(limits: &[Interval]) -> Vec<Interval> {
    let max_value = f64::from(f32::MAX);
    limits
        .iter()
        .map(|limits| Interval { min: limits.min.max(-max_value), max: limits.max.min(max_value) })
        .collect()
}

/// `limits` if they are bounded; otherwise the interval of width 2 inside them that is closest to zero.
pub(crate) fn compute_working_range(limits: Interval) -> Interval {
    if limits.width() <= UNBOUNDED_THRESHOLD {
        return limits;
    }
    let centre = (limits.min + 1.0).max(0.0).min(limits.max - 1.0);
    Interval { min: centre - 1.0, max: centre + 1.0 }
}
