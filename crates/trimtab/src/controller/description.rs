//! The signals of a controller, and whether they fit a plant.

use serde::{Deserialize, Serialize};
use trimtab_sim::{Input, Interval, Plant, Signal, Variation};

use crate::{Error, Result};

/// An output of a controller, which is an input of the plant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Actuator {
    /// The input's name in the scenario.
    pub name: String,
    /// The input's unit; may be empty.
    pub unit: String,
    /// The lower limit.
    pub min: f64,
    /// The upper limit.
    pub max: f64,
}

/// The name, the period and the signals of a controller.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// The controller's name, such as `policy` or `ac-rl`.
    pub name: String,
    /// The control period in seconds. A policy that was made without a scenario has none, and its signals are
    /// only numbered.
    pub period: Option<f64>,
    /// The signals of `y`, in order.
    pub measurements: Vec<Signal>,
    /// The signals of `u`, in order.
    pub inputs: Vec<Actuator>,
}

impl Description {
    /// The signals of `plant`. A privileged controller also takes the true plant, as further measurements.
    pub fn for_plant(name: &str, plant: &Plant, is_privileged: bool) -> Self {
        let mut measurements = plant.measurements.clone();
        if is_privileged {
            measurements.extend(Variation::create_labels(plant).entries().cloned());
        }
        let to_actuator = |Input { signal, limits, .. }: &Input| Actuator {
            name: signal.name.clone(),
            unit: signal.unit.clone(),
            min: limits.min,
            max: limits.max,
        };
        let inputs = plant.inputs.iter().map(to_actuator).collect();
        Self { name: name.to_owned(), period: Some(plant.period), measurements, inputs }
    }

    /// Measurements `y1`, `y2`, … and inputs `u1`, `u2`, … with these `limits`.
    pub(crate) fn with_numbered_signals(
        name: &str,
        measurement_count: usize,
        limits: &[Interval],
    ) -> Self {
        let create_signal = |number: usize| Signal {
            name: format!("y{number}"),
            unit: String::new(),
            angle: false,
        };
        let create_actuator = |(&Interval { min, max }, number): (&Interval, usize)| Actuator {
            name: format!("u{number}"),
            unit: String::new(),
            min,
            max,
        };
        Self {
            name: name.to_owned(),
            period: None,
            measurements: (1..=measurement_count).map(create_signal).collect(),
            inputs: limits.iter().zip(1..).map(create_actuator).collect(),
        }
    }

    /// A controller file has no flag for privilege: only measurements beyond those of `plant` show it.
    pub(crate) fn is_privileged_for(&self, plant: &Plant) -> bool {
        self.measurements.len() > plant.measurements.len()
    }

    /// Checks that these are the signals, units and period of `plant`, with limits inside its limits.
    /// Numbered signals need only be as many.
    pub(crate) fn check_fits_plant(&self, plant: &Plant, is_privileged: bool) -> Result<()> {
        let expected = Self::for_plant("", plant, is_privileged);
        let build_error = |cause: String, help: String| {
            Error::input(format!("the given controller does not fit the scenario: {cause}"), help)
        };
        let [actual_signature, expected_signature] = [self, &expected]
            .map(|description| description.format_signature(self.period.is_some()));
        if actual_signature != expected_signature {
            let help = format!("the scenario needs {expected_signature}");
            return Err(build_error(format!("it takes {actual_signature}"), help));
        }
        for (actual, allowed) in self.inputs.iter().zip(&expected.inputs) {
            let [min, max] = [actual.min as f32, actual.max as f32];
            if min < allowed.min as f32 || max > allowed.max as f32 {
                return Err(build_error(
                    format!("it drives `{}` from {min} to {max}", allowed.name),
                    format!(
                        "the scenario allows {} to {}; train it on this scenario",
                        allowed.min, allowed.max
                    ),
                ));
            }
        }
        Ok(())
    }

    /// The signals and the period if `has_names`, or else the counts of the signals.
    fn format_signature(&self, has_names: bool) -> String {
        // A log's `Heater power` is `Heater_power` in a scenario.
        let format_label = |name: &str, unit: &str| {
            let name = name.replace(|letter: char| !letter.is_alphanumeric(), "_");
            format!("{name} {unit}").trim_end().to_owned()
        };
        let y: Vec<_> = self.measurements.iter().map(|y| format_label(&y.name, &y.unit)).collect();
        let u: Vec<_> = self.inputs.iter().map(|u| format_label(&u.name, &u.unit)).collect();
        match self.period.filter(|_| has_names) {
            Some(period) => format!("({}) → ({}) every {period} s", y.join(", "), u.join(", ")),
            None => format!("{} measurements → {} inputs", y.len(), u.len()),
        }
    }
}
