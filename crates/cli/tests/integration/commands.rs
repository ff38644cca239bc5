//! Exit codes, and the content of standard output and standard error.

use std::fs;

use serde_json::Value;

use crate::workspace::Workspace;

const SERVE: &str = "serve controllers/policy.safetensors";

fn parse_json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[test]
fn check_accepts_scenario_that_new_prints() {
    let workspace = Workspace::new();
    assert!(workspace.run_successfully("new").stdout.contains("landing"));
    workspace.write_file("mine.toml", &workspace.run_successfully("new crane").stdout);
    let check = parse_json(&workspace.run_successfully("check mine.toml --json").stdout);
    assert_eq!(check["states"][1]["name"], "swing");
}

#[test]
fn bad_input_exits_with_2_before_any_output_is_written() {
    let workspace = Workspace::new();
    let crane = workspace.run_successfully("new crane").stdout;
    workspace.write_file("typo.toml", &crane.replace("friction*v", "frction*v"));
    let typo_line = 1 + crane.lines().position(|line| line.contains("friction*v")).unwrap();
    for (arguments, expected_message) in [
        ("run typo.toml", format!("typo.toml:{typo_line}:").as_str()),
        ("run typo.toml", "did you mean `friction`?"),
        ("run missing.toml", "missing.toml"),
        ("new missing", "missing"),
        ("serve typo.toml", "typo.toml"),
        ("train crane --steps 0", "steps"),
        ("train crane --out typo.toml", "typo.toml"),
        ("sweep crane --vary title=a --vary title=b", "`title` is varied twice"),
        ("gains cart-pole --window 0:1", "2 ranges, not 1"),
        ("explore crane --discount 0.9", "--discount"),
    ] {
        let output = workspace.run(arguments);
        assert_eq!(output.exit_code, 2, "{arguments}");
        assert_eq!(output.stdout, "", "{arguments}");
        assert!(output.stderr.contains(expected_message), "{arguments}: {}", output.stderr);
    }
    assert!(!workspace.get_path("out").exists());
}

#[test]
fn lqr_options_override_file_and_notes_go_to_stderr() {
    let workspace = Workspace::new();
    workspace.write_file("plant.json", r#"{"A": [[0]], "B": [[1]], "Q": 1, "extra": 0}"#);
    let output = workspace.run_successfully("lqr plant.json --time continuous --q 36 --r 4");
    // For an integrator, K = √(Q/R).
    let gain = parse_json(&output.stdout)["K"][0][0].as_f64().unwrap();
    assert!((gain - 3.0).abs() < 1e-10, "{gain}");
    let has_note = |line: &str| line.starts_with("note: ") && line.contains("extra");
    assert!(output.stderr.lines().any(has_note), "{}", output.stderr);
}

#[test]
fn serve_responds_to_every_line_and_invalid_lines_leave_state_unchanged() {
    let workspace = Workspace::new();
    let training = workspace.run_successfully("train tanks --steps 8192 --out . --json");
    let training = parse_json(&training.stdout);
    assert_eq!(training["steps"], 8192);
    assert!(training["seconds"].is_f64());

    let requests = "{\"y\":[5,6]}\r\n\n{\"y\":[null,6]}\n{\"reset\":true}\n{\"y\":[null,6]}";
    let valid = workspace.run_with_input(SERVE, requests);
    assert_eq!(valid.exit_code, 0);
    let responses: Vec<_> = valid.stdout.lines().map(parse_json).collect();
    let statuses: Vec<_> = responses.iter().map(|response| &response["status"]).collect();
    assert_eq!(statuses, ["ok", "lost-reading", "ok", "lost-reading"]);
    assert_ne!(responses[1]["u"], responses[3]["u"], "a reset clears the held reading");

    let requests = "{\"y\":[5,6]}\n{\"y\":[1]}\nnonsense\n{}\n{\"y\":[null,6]}\n";
    let mixed = workspace.run_with_input(SERVE, requests);
    assert_eq!(mixed.exit_code, 2);
    assert_eq!(mixed.stdout.matches(r#""status":"error""#).count(), 3);
    assert_eq!(mixed.stdout.matches("`y` is [pressure_a, pressure_b]").count(), 3);
    assert_eq!(mixed.stdout.lines().last(), valid.stdout.lines().nth(1));
    let expected_message = "line 2: the controller takes 2 measurements";
    assert!(mixed.stderr.contains(expected_message), "{}", mixed.stderr);
}

#[test]
fn fly_command_in_report_reproduces_worst_episode() {
    let workspace = Workspace::new();
    let run = "run tanks --controllers policy --steps 1 --seed 4 --out . --json";
    let results = parse_json(&workspace.run_successfully(run).stdout);
    let report = fs::read_to_string(workspace.get_path("report.html")).unwrap();
    let (_, rest) = report.split_once("<code>trimtab ").unwrap();
    let (arguments, _) = rest.split_once("</code>").unwrap();
    let episode = workspace.run_successfully(arguments);

    // An untrained policy never completes the task, so the episode has all 101 time steps.
    let is_reported_episode = |cell: &Value| {
        cell["worst"]["outcome"] == "timeout"
            && format!("{arguments} ").contains(&format!("--episode {} ", cell["worst"]["episode"]))
    };
    assert!(results["cells"].as_array().unwrap().iter().any(is_reported_episode), "{arguments}");
    assert!(episode.stderr.contains("outcome: timeout"), "{}", episode.stderr);
    assert!(episode.stdout.starts_with("t,a,b,pump_a,pump_b,status\n0,"), "{}", episode.stdout);
    assert_eq!(episode.stdout.lines().count(), 102);
}
