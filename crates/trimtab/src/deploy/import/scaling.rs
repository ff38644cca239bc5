//! Conversion of a network's outputs to the units of the actuators.

use serde::Deserialize;
use trimtab_graph::{Expr, Function};

use super::UNBOUNDED_THRESHOLD;
use crate::{Error, Interval, Result};

/// The relation between a network's outputs and the actuators' limits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ActionScaling {
    /// The outputs are in the actuators' units, as from PPO, A2C and TRPO.
    Raw,
    /// −1 and 1 map to the limits, as from SAC, TD3 and DDPG.
    Scaled,
    /// The bounds of each output map to the limits, as 0 and 1 do after a sigmoid.
    Bounded,
}

/// The bounds of each output, if its last operations bound it. A constant output has none.
fn compute_output_bounds(network: &Function) -> Vec<Option<Interval>> {
    let to_interval = |(min, max): (f64, f64)| {
        (min < max && max - min < UNBOUNDED_THRESHOLD).then_some(Interval { min, max })
    };
    Expr::compute_bounds(network.outputs()).into_iter().map(to_interval).collect()
}

/// Rejects an output whose bounds differ from its limits, since its scaling is then ambiguous.
fn check_unambiguous(network: &Function, limits: &[Interval]) -> Result<()> {
    for (number, (bounds, limits)) in (1..).zip(compute_output_bounds(network).iter().zip(limits)) {
        let Some(bounds) = bounds else { continue };
        let distance = (bounds.min - limits.min).abs().max((bounds.max - limits.max).abs());
        if distance > 1e-5 * bounds.width() {
            let [bounds, limits] = [bounds, limits].map(|range| match range.min == -range.max {
                true => format!("±{}", range.max as f32),
                false => format!("[{}, {}]", range.min as f32, range.max as f32),
            });
            return Err(Error::input(
                format!(
                    "output {number} of the network lies within {bounds}, but its limits are {limits}"
                ),
                "give `actions`: `scaled` if ±1 stands for the limits, as in SAC, TD3 and DDPG; `bounded` if the output's own bounds do; or `raw` if it is in the actuator's units",
            ));
        }
    }
    Ok(())
}

/// The network, with its outputs in the units of the `limits`.
pub(super) fn scale_actions(
    network: &Function,
    limits: &[Interval],
    actions: Option<ActionScaling>,
) -> Result<Function> {
    let ranges: Option<Vec<_>> = match actions {
        None => return check_unambiguous(network, limits).map(|()| network.clone()),
        Some(ActionScaling::Raw) => return Ok(network.clone()),
        Some(ActionScaling::Scaled) => Some(vec![Interval { min: -1.0, max: 1.0 }; limits.len()]),
        Some(ActionScaling::Bounded) => compute_output_bounds(network).into_iter().collect(),
    };
    let ranges = ranges.ok_or_else(|| {
        let message = "`actions` is `bounded`, but an output of the network has no bounds";
        Error::input(message, "give `raw` or `scaled`")
    })?;
    if limits.iter().any(|limits| limits.width() > UNBOUNDED_THRESHOLD) {
        let help = "give the limits that the policy was trained with";
        return Err(Error::input("scaled actions need finite limits", help));
    }
    let scale = |((action, range), limits): ((&Expr, Interval), &Interval)| {
        limits.interpolate(0.5) + limits.width() / range.width() * (action - range.interpolate(0.5))
    };
    let outputs = network.outputs().iter().zip(ranges).zip(limits).map(scale).collect();
    Ok(Function::new(network.inputs().to_vec(), outputs))
}
