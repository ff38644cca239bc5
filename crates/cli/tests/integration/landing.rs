//! `trimtab run` from end to end, with its results checked in an independent simulator.
//!
//! `adaptive` needs minutes of training to meet its targets, so `benches/landing.rs` checks those.

use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::process::{Server, create_command, run_for_json};
use crate::quadrotor::{
    Case, CaseTarget, MAX_LANDING_TIME, evaluate_controller, list_cases, list_held_out_cases,
    simulate_episode,
};
use crate::workspace::Workspace;

const EPISODE_COUNT: u64 = 200;

/// Runs a landing scenario, and checks each cell of its results. Returns the output directory.
fn run_and_check_cells(workspace: &Workspace, scenario_name: &str, options: &str) -> PathBuf {
    let output = workspace.run_successfully(&format!("run {scenario_name} {options} --json"));
    let results: Value = serde_json::from_str(&output.stdout).unwrap();
    let output_directory = workspace.get_path("out").join(scenario_name);
    assert!(output_directory.join("report.html").is_file());
    assert!(output_directory.join("results.json").is_file());

    let controller_count = results["controllers"].as_array().unwrap().len();
    let rows = results["cells"].as_array().unwrap().chunks(controller_count);
    let targets = list_cases(scenario_name);
    assert_eq!(rows.len(), targets.len());
    for (row, target) in rows.zip(&targets) {
        row.iter().for_each(|cell| check_cell(cell, target, &output_directory));
    }
    output_directory
}

/// Asserts that `cell` agrees with the independent simulator, and meets its target.
fn check_cell(cell: &Value, target: &CaseTarget, output_directory: &Path) {
    let name = cell["controller"].as_str().unwrap();
    let reported_rate = cell["success"].as_f64().unwrap();
    let mut server = Server::start(output_directory, name);
    let independent = evaluate_controller(&mut server, target.case, EPISODE_COUNT);
    // Four standard errors, plus two episodes for rates near 0 or 1.
    let standard_error = (reported_rate * (1.0 - reported_rate) / EPISODE_COUNT as f64).sqrt();
    let tolerance = 4.0 * standard_error + 2.0 / EPISODE_COUNT as f64;
    let rate = independent.success_rate;
    assert!((rate - reported_rate).abs() <= tolerance, "{rate} against {cell}");

    let min_success = match name {
        "ac-rl" => target.get_min_success(name),
        "policy" if cell["case"] == "nominal" => Some(0.99),
        _ => None,
    };
    if let Some(min_success) = min_success {
        assert!(reported_rate >= min_success, "{cell}");
        let reported_time = cell["time"].as_f64().unwrap();
        assert!(reported_time <= MAX_LANDING_TIME, "{cell}");
        let time = independent.mean_landing_time;
        assert!((time - reported_time).abs() < 0.2, "{time} against {cell}");
    }
}

#[test]
fn adaptive_lands_with_lag_delay_wind_and_noise() {
    let workspace = Workspace::new();
    let options = "--controllers adaptive --steps 8e6 --episodes 400";
    let output_directory = run_and_check_cells(&workspace, "landing-field", options);
    let mut server = Server::start(&output_directory, "adaptive");
    let case = list_cases("landing-field")[0].case;
    let success_rate = evaluate_controller(&mut server, case, EPISODE_COUNT).success_rate;
    // The policy without an inner loop lands in under 1% of these episodes.
    assert!(success_rate > 0.5, "{success_rate}");
}

#[test]
fn ac_rl_meets_landing_targets_in_independent_simulator() {
    let workspace = Workspace::new();
    let options = "--controllers policy,ac-rl --episodes 600";
    let output_directory = run_and_check_cells(&workspace, "landing", options);
    let mut ac_rl = Server::start(&output_directory, "ac-rl");
    // A larger loss leaves a rotor less thrust than the reference policy commands.
    for (name, case) in list_held_out_cases().iter().filter(|(_, case)| case.thrust_loss <= 0.5) {
        assert!(
            evaluate_controller(&mut ac_rl, *case, EPISODE_COUNT).success_rate > 0.85,
            "{name}"
        );
    }

    // Without faults or noise, the adaptive loop adds nothing to the reference policy's input.
    let mut reference = Server::start(&output_directory, "reference");
    for seed in 0..20 {
        ac_rl.reset();
        let step_and_compare = |y| {
            let u = ac_rl.step(y);
            let u_reference = reference.step(y);
            let is_close = u.iter().zip(u_reference).all(|(a, b)| (a - b).abs() < 1e-3);
            assert!(is_close, "{u:?} against {u_reference:?}");
            u
        };
        assert!(simulate_episode(Case::default(), seed, step_and_compare).is_some());
    }
}

#[test]
fn ac_rl_controls_plants_from_scenario_files() {
    for name in ["crane", "tanks"] {
        let workspace = Workspace::new();
        let text = workspace.run_successfully(&format!("new {name}")).stdout;
        workspace.write_file("mine.toml", &(text + "[ac-rl]\ngenerations = 6"));
        let results = run_for_json(
            create_command()
                .args("run mine.toml --steps 2e6 --episodes 400 --controllers ac-rl".split(' '))
                .current_dir(workspace.get_path(".")),
        );
        let cells = results["cells"].as_array().unwrap();
        assert!(cells.len() > 1, "{name} has fault cases");
        for cell in cells {
            assert!(cell["success"].as_f64().unwrap() > 0.9, "{cell}");
        }
    }
}
