//! Results as text for the terminal. The Python package prints the same text.

use std::path::Path;

use comfy_table::{CellAlignment, Table};
use trimtab::{
    Cell, Check, Description, Results, Scenario, Signal, SweepResults, SweepRun, Trained,
    format_percent, format_significant, format_significant_or_dash, replace_control_characters,
};

/// A line under the header, and no other borders.
const TABLE_STYLE: &str = "     ──            ";
/// In every table, these leading columns hold text. They are aligned left, and the others right.
const LABEL_COLUMN_COUNT: usize = 2;
const SUCCESS_HEADER: [&str; 4] = ["case", "controller", "success %", "95% interval"];
/// A smaller trim value is rounding error from Newton's method, and is shown as zero.
const TRIM_ZERO_THRESHOLD: f64 = 1e-12;

type Row = Vec<String>;

fn format_table(header: &[&str], rows: Vec<Row>) -> String {
    let mut table = Table::new();
    table.load_preset(TABLE_STYLE).set_header(header);
    for row in rows {
        table.add_row(row.iter().map(|cell| replace_control_characters(cell)));
    }
    for column in table.column_iter_mut().skip(LABEL_COLUMN_COUNT) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}

/// A row for each cell. Only the first row of a case has the case's name.
fn format_cells(cells: &[Cell]) -> String {
    let has_rewards = cells.iter().any(|cell| cell.reward.is_some());
    let build_row = |cell: &Cell| {
        let [success, low, high] = cell.format_percentages();
        let is_first_of_case = cell.controller == cells[0].controller;
        let case = if is_first_of_case { cell.case.clone() } else { String::new() };
        let interval = if cell.success.is_nan() { low } else { format!("{low}–{high}") };
        let means = match has_rewards {
            true => [cell.reward, cell.reward_margin, cell.steps],
            false => [cell.time, cell.cost, cell.regret],
        };
        let labels = [case, cell.controller.clone(), success, interval];
        labels.into_iter().chain(means.map(format_significant_or_dash)).collect()
    };
    let mean_header =
        if has_rewards { ["reward", "±", "steps"] } else { ["time s", "cost", "regret"] };
    format_table(
        &[&SUCCESS_HEADER[..], &mean_header].concat(),
        cells.iter().map(build_row).collect(),
    )
}

/// The table of a run or a study, its verdict, and the path of its report if it has one.
pub fn format_results(results: &Results) -> String {
    let table = format_cells(&results.cells);
    let verdict = replace_control_characters(&results.verdict());
    if results.output_directory.as_os_str().is_empty() {
        return format!("{table}\n\n{verdict}\n");
    }
    format!("{table}\n\n{verdict}\n\nReport: {}\n", results.report_path().display())
}

/// The settings and the table of each run of a sweep.
pub fn format_sweep(sweep: &SweepResults) -> String {
    let format_run = |run: &SweepRun| {
        let settings: String =
            run.settings.iter().map(|(key, value)| format!("{key} = {value}, ")).collect();
        let directory = sweep.output_directory.join(&run.directory);
        let body = match &run.error {
            Some(error) => format!("Failed: {error}"),
            None => format_cells(&run.cells),
        };
        format!("{settings}seed {}: {}\n{body}\n", run.seed, directory.display())
    };
    replace_control_characters(&sweep.runs.iter().map(format_run).collect::<Vec<_>>().join("\n"))
}

/// The dimensions of the controller at `path`, and the `largest_error` of its verification.
pub(crate) fn format_controller(
    description: &Description,
    path: &Path,
    largest_error: Option<f64>,
) -> String {
    let verification = largest_error
        .map(|error| format!(" It matches the recorded actions to {}.", format_significant(error)));
    format!(
        "`{}`: {} measurements in, {} out.{}\nController: {}\n",
        description.name,
        description.measurements.len(),
        description.inputs.len(),
        verification.unwrap_or_default(),
        path.display()
    )
}

/// The steps, the duration and the final success rate of a training.
pub(crate) fn format_training(trained: &Trained, seconds: f64) -> String {
    let success = trained.training.curve.last().map(|point| {
        format!(" The last episodes succeeded {}% of the time.", format_percent(point.success))
    });
    format!(
        "Trained for {} steps in {seconds:.1} s.{}\nController: {}\n",
        trained.training.steps,
        success.unwrap_or_default(),
        trained.controller.display()
    )
}

/// The trim of a scenario, and the findings of its check.
pub fn format_check(scenario: &Scenario, check: &Check) -> String {
    let text = format!(
        "{}\n\n{}\n\n{}\n\n{}\n",
        scenario.title,
        format_state_trims(check),
        format_input_trims(check),
        list_findings(check).join("\n")
    );
    replace_control_characters(&text)
}

fn build_trim_row((signal, &trim): (&Signal, &f64)) -> Row {
    let trim = if trim.abs() < TRIM_ZERO_THRESHOLD { 0.0 } else { trim };
    vec![signal.name.clone(), signal.unit.clone(), format_significant(trim)]
}

fn format_state_trims(check: &Check) -> String {
    let rows = check.states.iter().zip(&check.trim_state).map(build_trim_row);
    format_table(&["state", "unit", "trim"], rows.collect())
}

fn format_input_trims(check: &Check) -> String {
    let mut rows: Vec<_> = check.inputs.iter().zip(&check.trim_input).map(build_trim_row).collect();
    for (row, limits) in rows.iter_mut().zip(&check.reference_limits) {
        let [min, max] = [limits.min, limits.max].map(format_significant);
        row.push(format!("{min} to {max}"));
    }
    format_table(&["input", "unit", "trim", "limits for ac-rl's policy"], rows)
}

fn list_findings(check: &Check) -> Vec<String> {
    let measurements: Vec<_> =
        check.measurements.iter().map(|signal| signal.name.as_str()).collect();
    let mut lines = vec![
        format!("Measured every {} s: {}.", check.period, measurements.join(", ")),
        format!(
            "The plant is stabilisable at its trim, and {} of its {} state dimensions are controllable.",
            check.controllable_states,
            check.states.len()
        ),
    ];
    if let Some(fraction) = check.unmatched {
        let percent = 100.0 * fraction;
        lines.push(format!("No input can cancel {percent:.1}% of the declared uncertainty."));
    }
    for fault_check in &check.faults {
        if let Some(headroom) = fault_check.headroom {
            lines.push(format!(
                "With {}, the trim leaves a headroom of {:.0}% of an actuator's range.",
                fault_check.fault,
                100.0 * headroom
            ));
        }
    }
    if let Some(margin) = check.delay_margin {
        lines.push(format!(
            "Before tuning, the sampled feedback loop has a delay margin of {} s, beyond any declared lag and delay.",
            format_significant(margin)
        ));
    }
    if check.continuous {
        let [training, study] = check.substeps;
        lines.push(format!(
            "Runge–Kutta steps per period: {training} in training, {study} in the study."
        ));
    }
    lines.extend(check.warnings.iter().map(|warning| format!("Warning: {warning}.")));
    lines
}

/// The name and the title of each built-in scenario.
pub(crate) fn format_builtins(scenarios: &[Scenario]) -> String {
    let rows = scenarios.iter().map(|scenario| vec![scenario.name.clone(), scenario.title.clone()]);
    format_table(&["name", "scenario"], rows.collect())
        + "\n\nTo edit one: trimtab new NAME > mine.toml\n"
}
