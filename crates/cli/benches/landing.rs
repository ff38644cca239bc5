//! Success rates of a landing scenario over several seeds, by Trimtab and by the independent simulator.
//!
//! `cargo bench --bench landing -- [landing-field] [SEED…] [CONTROLLERS]` prints a Markdown table. It
//! fails if the last controller misses a target.

#[path = "../tests/integration/process.rs"]
mod process;
#[path = "../tests/integration/quadrotor.rs"]
mod quadrotor;

use process::{Server, create_command, run_for_json};
use quadrotor::{
    Case, CaseTarget, MAX_LANDING_TIME, evaluate_controller, list_cases, list_held_out_cases,
};
use rayon::prelude::*;
use serde_json::Value;
use tempfile::TempDir;

const EPISODE_COUNT: u64 = 2000;
const DEFAULT_SEEDS: [u64; 3] = [101, 102, 103];

struct Arguments {
    scenario_name: String,
    seeds: Vec<u64>,
    /// The value of `--controllers`.
    controllers: String,
}

fn parse_arguments() -> Arguments {
    let mut arguments = Arguments {
        scenario_name: "landing".to_owned(),
        seeds: Vec::new(),
        controllers: "adaptive".to_owned(),
    };
    for argument in std::env::args().skip(1).filter(|argument| argument != "--bench") {
        match argument.parse() {
            Ok(seed) => arguments.seeds.push(seed),
            Err(_) if argument.starts_with("landing") => arguments.scenario_name = argument,
            Err(_) => arguments.controllers = argument,
        }
    }
    if arguments.seeds.is_empty() {
        arguments.seeds = DEFAULT_SEEDS.into();
    }
    arguments
}

/// The output of `trimtab run` for one seed.
struct Run {
    output_directory: TempDir,
    results: Value,
}

impl Run {
    fn execute(arguments: &Arguments, seed: u64) -> Self {
        let output_directory = tempfile::tempdir().unwrap();
        let results = run_for_json(
            create_command()
                .args(["run", &arguments.scenario_name, "--seed", &seed.to_string()])
                .args(["--controllers", &arguments.controllers, "--out"])
                .arg(output_directory.path()),
        );
        Self { output_directory, results }
    }
}

/// The range of `fractions`, in percent, rounded down to one decimal.
fn format_range(fractions: &[f64]) -> String {
    let bounds = [f64::min, f64::max].map(|pick| fractions.iter().copied().reduce(pick).unwrap());
    let [low, high] = bounds.map(|bound| format!("{:.1}", (1000.0 * bound + 1e-6).floor() / 10.0));
    if low == high { low } else { format!("{low}–{high}") }
}

/// The success rate and the mean landing time of the controller `name` of each run.
fn evaluate_independently(runs: &[Run], name: &str, case: Case) -> (Vec<f64>, Vec<f64>) {
    let evaluate = |run: &Run| {
        let mut server = Server::start(run.output_directory.path(), name);
        let evaluation = evaluate_controller(&mut server, case, EPISODE_COUNT);
        (evaluation.success_rate, evaluation.mean_landing_time)
    };
    runs.par_iter().map(evaluate).unzip()
}

/// Prints the row of one case. Returns whether the last of the controllers `names` meets its target.
fn report_case(runs: &[Run], names: &[&str], case_index: usize, target: &CaseTarget) -> bool {
    let first_cell = names.len() * case_index;
    let collect_values = |controller_index: usize, key: &str| -> Vec<f64> {
        let cell_index = first_cell + controller_index;
        runs.iter().filter_map(|run| run.results["cells"][cell_index][key].as_f64()).collect()
    };
    let last = names.len() - 1;
    let (rates, times) = evaluate_independently(runs, names[last], target.case);
    let longest_time =
        times.into_iter().chain(collect_values(last, "time")).fold(f64::NAN, f64::max);

    let mut columns: Vec<_> =
        (0..=last).map(|index| format_range(&collect_values(index, "success"))).collect();
    columns.push(format_range(&rates));
    columns.push(if longest_time.is_nan() {
        "–".to_owned()
    } else {
        format!("{longest_time:.2}")
    });
    let case_name = runs[0].results["cells"][first_cell]["case"].as_str().unwrap();
    println!("| {case_name} | {} |", columns.join(" | "));

    target.get_min_success(names[last]).is_none_or(|min_success| {
        collect_values(last, "success").iter().chain(&rates).all(|rate| *rate >= min_success)
            && longest_time <= MAX_LANDING_TIME
    })
}

fn main() {
    let arguments = parse_arguments();
    let runs: Vec<_> = arguments.seeds.iter().map(|&seed| Run::execute(&arguments, seed)).collect();
    let names = runs[0].results["controllers"].as_array().unwrap();
    let names: Vec<_> = names.iter().map(|name| name.as_str().unwrap()).collect();

    println!("| Case | `{}` | Independent | Longest mean time, s |", names.join("` | `"));
    println!("|---|{}", "--:|".repeat(names.len() + 2));
    let mut meets_targets = true;
    for (case_index, target) in list_cases(&arguments.scenario_name).iter().enumerate() {
        meets_targets &= report_case(&runs, &names, case_index, target);
    }
    if arguments.scenario_name == "landing" {
        for (case_name, case) in list_held_out_cases() {
            let (rates, _) = evaluate_independently(&runs, names[names.len() - 1], case);
            println!("| {case_name} |{} {} | |", " |".repeat(names.len()), format_range(&rates));
        }
    }
    assert!(meets_targets, "a target was missed");
}
