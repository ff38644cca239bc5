//! One episode of a study, reproduced in full.

use serde::Serialize;
use trimtab_data::table::format_csv;
use trimtab_sim::{Outcome, Sample};

use super::{create_simulator, derive_study_seed};
use crate::{Controller, Description, Result, Scenario, Status};

/// An episode, instant by instant.
#[derive(Clone, Debug, Serialize)]
pub struct Episode {
    /// The case's name.
    pub case: String,
    /// How the episode ended.
    pub outcome: Outcome,
    /// The names of the time, the true states, the commands and the inputs.
    pub columns: Vec<String>,
    /// The values of the `columns` at each instant.
    pub rows: Vec<Vec<f32>>,
    /// The controller's status at each instant.
    pub statuses: Vec<String>,
    #[serde(skip)]
    measurement_names: Vec<String>,
    /// The measurements that the controller received at each instant.
    #[serde(skip)]
    measurements: Vec<Vec<f32>>,
    #[serde(skip)]
    input_count: usize,
}

impl Episode {
    /// The rows as CSV, with the status in the last column.
    pub fn to_csv(&self) -> String {
        let header = [&self.columns[..], &["status".to_owned()]].concat();
        let rows = self.rows.iter().zip(&self.statuses);
        let rows = rows.map(|(row, status)| row.iter().map(f32::to_string).chain([status.clone()]));
        String::from_utf8(format_csv(&header, rows)).expect("every cell is text")
    }

    /// Replaces the true states and the commands by the measurements, which gives a log to [`replay`](Controller::replay).
    #[must_use]
    pub fn as_logged(self) -> Self {
        let first_input = self.columns.len() - self.input_count;
        let columns =
            [&self.columns[..1], &self.measurement_names, &self.columns[first_input..]].concat();
        let rows = self.rows.iter().zip(&self.measurements);
        let rows = rows.map(|(row, y)| [&row[..1], y, &row[first_input..]].concat()).collect();
        Self { columns, rows, ..self }
    }
}

/// Simulates an `episode` exactly as the run with this `seed` did. `case` is a name, or a number from 1; by
/// default the first.
///
/// # Errors
/// If there is no such case, or the controller does not fit the scenario.
pub fn fly(
    scenario: &Scenario,
    controller: &Controller,
    case: Option<&str>,
    episode: u64,
    seed: u64,
) -> Result<Episode> {
    let plant = &scenario.problem.plant;
    let program = controller.get_program_for_plant(plant, true)?;
    let case = scenario.find_case(case.unwrap_or("1"))?;
    let simulator = create_simulator(&scenario.problem, &case.conditions);
    let trace = simulator.trace_episode(&program, derive_study_seed(seed), episode);

    let states = plant.states.iter().map(|state| &state.signal);
    let commands = &plant.measurements[plant.sensor_count()..];
    let inputs = plant.inputs.iter().map(|input| &input.signal);
    let names = states.chain(commands).chain(inputs).map(|signal| signal.name.clone());
    let build_row = |(step, sample): (usize, &Sample)| {
        [&[(step as f64 * plant.period) as f32], &sample.x[..], &sample.c, &sample.u].concat()
    };
    let format_status = |sample: &Sample| Status(sample.diagnostics[0] as u32).to_string();
    let measured = Description::for_plant("", plant, program.is_privileged).measurements;
    Ok(Episode {
        case: case.name.clone(),
        outcome: trace.outcome,
        columns: ["t".to_owned()].into_iter().chain(names).collect(),
        rows: trace.samples.iter().enumerate().map(build_row).collect(),
        statuses: trace.samples.iter().map(format_status).collect(),
        measurement_names: measured.into_iter().map(|signal| signal.name).collect(),
        measurements: trace.samples.iter().map(|sample| sample.y.clone()).collect(),
        input_count: plant.inputs.len(),
    })
}
