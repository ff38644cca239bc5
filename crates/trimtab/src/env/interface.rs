//! Checks that a controller or a scenario has the signals of an external plant.

use trimtab_sim::PlantInterface;

use crate::deploy::import::UNBOUNDED_THRESHOLD;
use crate::{Description, Error, Result, Scenario};

/// Checks that `scenario` has as many measurements and inputs as `plant`, and the same period.
pub(crate) fn check_scenario_fits(plant: &PlantInterface, scenario: &Scenario) -> Result<()> {
    let model = &scenario.problem.plant;
    check_counts(plant, "the scenario", model.measurements.len(), model.inputs.len())?;
    check_period(plant, "the scenario", model.period)
}

/// Checks that the controller `name`, which has these `signals`, can control `plant`.
pub(crate) fn check_controller_fits(
    plant: &PlantInterface,
    name: &str,
    signals: &Description,
) -> Result<()> {
    let subject = format!("the controller `{name:.60}`");
    check_counts(plant, &subject, signals.measurements.len(), signals.inputs.len())?;
    signals.period.map_or(Ok(()), |period| check_period(plant, &subject, period))?;
    for (actuator, limits) in signals.inputs.iter().zip(&plant.input_limits) {
        // Wider limits indicate other units. Unbounded ones indicate nothing.
        let allowed = limits.scaled_about(limits.interpolate(0.5), 1.001);
        let is_wider = actuator.min < allowed.min || actuator.max > allowed.max;
        if is_wider && actuator.max - actuator.min < UNBOUNDED_THRESHOLD {
            return Err(Error::input(
                format!(
                    "{subject} drives `{}` from {} to {}",
                    actuator.name, actuator.min as f32, actuator.max as f32
                ),
                format!(
                    "`{:.60}` takes {} to {}; its actions must be in the controller's units",
                    plant.name, limits.min as f32, limits.max as f32
                ),
            ));
        }
    }
    Ok(())
}

fn check_counts(
    plant: &PlantInterface,
    subject: &str,
    measurement_count: usize,
    input_count: usize,
) -> Result<()> {
    if measurement_count == plant.measurement_count && input_count == plant.input_limits.len() {
        return Ok(());
    }
    Err(Error::input(
        format!(
            "{subject} has {measurement_count} measurements and {input_count} inputs, but `{:.60}` has {} and {}",
            plant.name,
            plant.measurement_count,
            plant.input_limits.len()
        ),
        "its observations must be the measurements, in their order; a wrapper can convert them",
    ))
}

fn check_period(plant: &PlantInterface, subject: &str, period: f64) -> Result<()> {
    match plant.period {
        Some(declared) if (declared - period).abs() > 1e-4 * period => Err(Error::input(
            format!(
                "{subject} has a period of {period} s, but `{:.60}` has {} s",
                plant.name, declared as f32
            ),
            "use the simulator's period; if its `dt` is not the time of one step, give that to `trimtab.gym.mark_as_plant`",
        )),
        _ => Ok(()),
    }
}
