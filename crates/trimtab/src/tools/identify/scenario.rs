//! Converts an identified model to a scenario.

use serde_json::{Map, Value, json};
use trimtab_graph::{is_identifier, is_reserved};
use trimtab_linear::identify::{System, Tap};
use trimtab_linear::{hstack, to_nested_rows};

use super::Identification;
use crate::{Error, Result, Scenario, Signal};
use trimtab_scenario::MAX_STATES;

/// An episode lasts this many of the slowest time constants, within the limits below, plus the dead time.
const EPISODE_TIME_CONSTANTS: f64 = 3.0;
const MIN_EPISODE_STEPS: f64 = 50.0;
const MAX_EPISODE_STEPS: f64 = 500.0;
/// An episode succeeds if it ends within this fraction of each output's deviation, or within its noise.
const SUCCESS_TOLERANCE: f64 = 0.25;
/// A trim needs this fraction of its input's range on each side.
const MIN_TRIM_MARGIN: f64 = 0.1;

/// A distinct identifier for each of `signals`, which is neither reserved nor a state's name.
fn create_identifiers<'a>(signals: impl Iterator<Item = &'a Signal>) -> Vec<String> {
    let mut names: Vec<String> = Vec::new();
    for signal in signals {
        let mut name = signal.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        if !is_identifier(&name) || name.starts_with("state") {
            name.insert_str(0, "signal_");
        }
        while is_reserved(&name)
            || names.contains(&name)
            || ["t", "pi", "any", "all"].contains(&name.as_str())
        {
            name.push('_');
        }
        names.push(name);
    }
    names
}

/// The formula `Σ factor·term`.
fn format_sum(factors: &[f64], terms: &[String]) -> String {
    let parts = factors
        .iter()
        .zip(terms)
        .filter(|(factor, _)| **factor != 0.0)
        .map(|(factor, term)| format!(" + {factor:?}*{term}"));
    format!("0.0{}", parts.collect::<String>())
        .replace("+ -", "- ")
        .trim_start_matches("0.0 + ")
        .to_owned()
}

impl Identification {
    /// The smallest multiple of the log's period at which the dead time fits into `MAX_STATES`.
    fn choose_period_factor(&self) -> usize {
        let delays = self.model.compute_max_delays();
        let count_states = |factor: usize| {
            self.chosen.order
                + delays.iter().map(|delay| delay.div_ceil(factor).max(1)).sum::<usize>()
        };
        (1..)
            .find(|factor| count_states(*factor) <= MAX_STATES)
            .expect("one state for each input fits")
    }

    /// The inputs and outputs of the equilibrium to regulate: the offsets, unless an input is near one limit of its
    /// range, as after a step test. That input is then in the middle of its range.
    fn choose_operating_point(&self) -> [Vec<f64>; 2] {
        let mut inputs = self.input_offsets.clone();
        let mut outputs = self.output_offsets.clone();
        if self.stable {
            let gains = self.model.core.compute_steady_gain();
            for (k, Tap { input, .. }) in self.model.taps.iter().enumerate() {
                let [min, max] = self.input_ranges[*input];
                let offset = self.input_offsets[*input];
                if (offset - min).min(max - offset) < MIN_TRIM_MARGIN * (max - min) {
                    inputs[*input] = min.midpoint(max);
                    (0..outputs.len())
                        .for_each(|i| outputs[i] += gains[(i, k)] * (inputs[*input] - offset));
                }
            }
        }
        [inputs, outputs]
    }

    /// A scenario to edit: bring the outputs back to an equilibrium, within the range of the logged inputs.
    ///
    /// A measurement cannot depend on the present input, so `D` acts on the one before. The period is a multiple of the
    /// log's if the dead time would otherwise need too many states.
    ///
    /// # Errors
    /// If the model cannot be stabilised.
    pub fn scenario(&self) -> Result<Scenario> {
        let table = toml::Table::try_from(ScenarioBuilder::new(self).build_sections()).map_err(
            |error| Error::input(format!("the model is not finite: {error}"), "check the log"),
        )?;
        let scenario = Scenario::from_table(None, &table)?;
        scenario.require_trim()?;
        Ok(scenario)
    }
}

/// The values that the sections of a model's scenario share.
struct ScenarioBuilder<'a> {
    model: &'a Identification,
    /// The model at `period`, with its delays as states and without feedthrough.
    system: System,
    period: f64,
    episode_steps: f64,
    input_names: Vec<String>,
    output_names: Vec<String>,
    trims: Vec<f64>,
    set_points: Vec<f64>,
}

impl<'a> ScenarioBuilder<'a> {
    fn new(model: &'a Identification) -> Self {
        let factor = model.choose_period_factor();
        let [trims, set_points] = model.choose_operating_point();
        let resampled = model.model.resample(factor).delay_feedthrough();
        let dead_time = resampled.compute_max_delays().into_iter().max().unwrap_or(1) - 1;
        let settling_steps = (EPISODE_TIME_CONSTANTS * model.compute_slowest_time_constant()
            / factor as f64)
            .clamp(MIN_EPISODE_STEPS, MAX_EPISODE_STEPS);
        let mut input_names = create_identifiers(model.inputs.iter().chain(&model.outputs));
        let output_names = input_names.split_off(model.inputs.len());
        Self {
            model,
            system: resampled.augment(&model.input_deviations),
            period: factor as f64 * model.period.unwrap_or(1.0),
            episode_steps: settling_steps.round() + dead_time as f64,
            input_names,
            output_names,
            trims,
            set_points,
        }
    }

    fn build_sections(&self) -> Value {
        let deviations = self.model.noise.iter().map(|deviation| json!(*deviation as f32));
        let noise: Map<_, _> = self.output_names.iter().cloned().zip(deviations).collect();
        let file_name = std::path::Path::new(&self.model.origin).file_name().unwrap_or_default();
        json!({
            "title": format!("A model of {}", file_name.display()),
            "plant": self.build_plant(),
            "task": self.build_task(),
            "uncertainty": {"delay": [0.0, 2.0 * self.period], "noise": noise},
            "case": [
                {"name": "as logged", "noise": noise},
                {"name": "two periods late", "noise": noise, "delay": 2.0 * self.period},
            ],
        })
    }

    /// The formula `(input - trim)` for each input.
    fn format_input_errors(&self) -> Vec<String> {
        let inputs = self.input_names.iter().zip(&self.trims);
        inputs.map(|(name, trim)| format!("({name} - {trim:?})").replace("- -", "+ ")).collect()
    }

    fn build_plant(&self) -> Value {
        let System { a, b, c, .. } = &self.system;
        let state_names: Vec<_> = (1..=a.nrows()).map(|i| format!("state{i}")).collect();
        let terms = [state_names.clone(), self.format_input_errors()].concat();
        let [mut inputs, mut values, mut states, mut measurements] =
            std::array::from_fn(|_| Map::new());
        for (i, name) in self.input_names.iter().enumerate() {
            // Only a plant without a steady gain can have its trim outside the logged range.
            let [min, max] = self.model.input_ranges[i];
            let trim = self.trims[i];
            let unit = &self.model.inputs[i].unit;
            inputs.insert(
                name.clone(),
                json!({"min": min.min(trim), "max": max.max(trim), "trim": trim, "unit": unit}),
            );
        }
        for (i, row) in to_nested_rows(&hstack(&[a.clone(), b.clone()])).iter().enumerate() {
            let start = if i < self.model.chosen.order { json!([-1, 1]) } else { json!(0) };
            states.insert(
                state_names[i].clone(),
                json!({"next": format_sum(row, &terms), "start": start}),
            );
        }
        for (i, (name, row)) in self.output_names.iter().zip(to_nested_rows(c)).enumerate() {
            values.insert(format!("{name}_error"), json!(format_sum(&row, &state_names)));
            let value = format!("{:?} + {name}_error", self.set_points[i]);
            measurements
                .insert(name.clone(), json!({"value": value, "unit": self.model.outputs[i].unit}));
        }
        json!({"inputs": inputs, "values": values, "states": states, "measurements": measurements})
    }

    fn build_task(&self) -> Value {
        let mut cost_terms = Vec::new();
        let mut conditions = Vec::new();
        for (i, name) in self.output_names.iter().enumerate() {
            let deviation = self.model.output_deviations[i];
            let tolerance = (SUCCESS_TOLERANCE * deviation).max(self.model.noise[i]);
            cost_terms.push(format!("({name}_error/{deviation:.3e})^2"));
            conditions.push(format!("abs({name}_error) < {tolerance:.3e}"));
        }
        for (error, deviation) in
            self.format_input_errors().iter().zip(&self.model.input_deviations)
        {
            cost_terms.push(format!("0.1*({error}/{deviation:.3e})^2"));
        }
        json!({
            "period": self.period,
            "duration": self.period * self.episode_steps,
            "cost": cost_terms.join(" + "),
            "success": {"when": conditions.join(" and "), "hold": 5.0 * self.period, "at_end": true},
        })
    }
}
