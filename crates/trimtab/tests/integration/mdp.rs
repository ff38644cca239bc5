//! Finite processes: input formats, methods and exploration.

use std::fs;

use serde_json::{Value, json};
use trimtab::explore::{self, AxisSettings, Goal, Objective};
use trimtab::mdp::{Arrays, Entry, Method, Process, Settings, Solution};
use trimtab::{Interval, Result, Scenario, Silent, Table};

/// The forest-management problem, as `P[action][state][next]` and `R[state][action]`.
const FOREST_P: [[[f64; 3]; 3]; 2] =
    [[[0.1, 0.9, 0.0], [0.1, 0.0, 0.9], [0.1, 0.0, 0.9]], [[1.0, 0.0, 0.0]; 3]];
const FOREST_R: [[f64; 2]; 3] = [[0.0, 0.0], [0.0, 1.0], [4.0, 2.0]];
/// The solution of `V = r + 0.9·PV` for action 0, which is optimal in every state.
const FOREST_VALUES: [f64; 3] = [26.244, 29.484, 33.484];

const MACHINE_CSV: &str = "state,action,next_state,probability,reward
new,run,new,0.9,10
new,run,worn,0.1,10
worn,run,worn,0.7,8
worn,run,broken,0.3,8
worn,service,new,1,-5
broken,wait,broken,1,0
broken,replace,new,1,-40
";

/// Opens a file with this `content` at a discount of 0.9. `overrides` are text entries.
fn open_file(name: &str, content: &str, overrides: &[(&str, &str)]) -> Result<Process> {
    let directory = tempfile::tempdir().unwrap();
    fs::write(directory.path().join(name), content).unwrap();
    let mut arrays = Arrays::new("the options");
    arrays.set("discount", Entry::Matrix(trimtab_linear::Matrix::full(1, 1, 0.9)));
    overrides.iter().for_each(|(name, text)| arrays.set(name, Entry::Text((*text).to_owned())));
    Process::open(directory.path().join(name), &arrays)
}

fn open_json(content: &Value) -> Result<Process> {
    open_file("process.json", &content.to_string(), &[])
}

fn solve(process: &Process, method: Option<Method>, samples: Option<u64>) -> Solution {
    process.solve(&Settings { method, samples, ..Settings::default() }, &Silent).unwrap()
}

#[track_caller]
fn assert_close(actual: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    assert!(
        actual.iter().zip(expected).all(|(a, b)| (a - b).abs() <= tolerance),
        "{actual:?} is not {expected:?}"
    );
}

#[track_caller]
fn assert_error<T>(result: Result<T>, fragment: &str) {
    let message = result.err().expect("the input is rejected").to_string();
    assert!(message.contains(fragment), "{message}");
}

#[test]
fn planners_give_forest_values_within_their_error_bound() {
    let process = open_json(&json!({"P": FOREST_P, "R": FOREST_R})).unwrap();
    for method in [None, Some(Method::ValueIteration), Some(Method::PolicyIteration)] {
        let solution = solve(&process, method, None);
        assert_eq!(solution.policy, [0, 0, 0]);
        assert!(solution.error_bound.unwrap() < 1e-8);
        assert_close(&solution.values, &FOREST_VALUES, solution.error_bound.unwrap());
    }
}

#[test]
fn every_input_format_gives_the_same_values() {
    let by_state = [0, 1, 2].map(|state| [FOREST_P[0][state], FOREST_P[1][state]]);
    let transposed_rewards = [0, 1].map(|action| FOREST_R.map(|row| row[action]));
    let transition_rewards = transposed_rewards.map(|row| row.map(|reward| [reward; 3]));
    let mut rows = Vec::new();
    let mut toy_text = json!({});
    let mut csv = "State;Action;Next state;Probability;Reward\n".to_owned();
    for (state, action) in (0..6).map(|pair| (pair / 2, pair % 2)) {
        let reward = FOREST_R[state][action];
        let outcomes = by_state[state][action].into_iter().enumerate();
        toy_text[state.to_string()][action.to_string()] =
            outcomes.clone().map(|(next, p)| json!([p, next, reward, false])).collect();
        for (next, p) in outcomes {
            rows.push(json!([state, action, next, p, reward]));
            csv += &format!("{state};{action};{next};{p};{reward}\n").replace('.', ",");
        }
    }
    let documents = [
        json!({"P": by_state, "R": transposed_rewards}),
        json!({"Q": by_state, "R": FOREST_R}),
        json!({"P": FOREST_P, "R": transition_rewards}),
        json!({"P": by_state.concat(), "R": FOREST_R.concat()}),
        json!({"transitions": rows}),
        json!({"P": toy_text}),
        toy_text,
    ];
    for process in documents.iter().map(open_json).chain([open_file("forest.csv", &csv, &[])]) {
        assert_close(&solve(&process.unwrap(), None, None).values, &FOREST_VALUES, 1e-8);
    }
}

#[test]
fn terminating_transition_ignores_rewards_of_its_next_state() {
    let csv = "state,action,next,reward,done\nA,go,B,1,true\nB,go,B,5,false\n";
    let solution = solve(&open_file("ends.csv", csv, &[]).unwrap(), None, None);
    assert_close(&solution.values, &[1.0, 50.0], 1e-8);
}

#[test]
fn table_keeps_names_of_states_and_actions() {
    let solution =
        solve(&open_file("machine.csv", MACHINE_CSV, &[("start", "Broken")]).unwrap(), None, None);
    let actions: Vec<_> = solution.table.iter().map(|row| &row.action).collect();
    assert_eq!(actions, ["run", "service", "replace"]);
    assert_close(&[solution.value], &[-40.0 + 0.9 * solution.table[0].value], 1e-7);
}

#[test]
fn learners_approach_the_optimum_and_bound_their_error() {
    use Method::{Conservative, Gradient, LogLinear, Natural, Neural, QLearning, Regularised};
    let process = open_json(&json!({"P": FOREST_P, "R": FOREST_R})).unwrap();
    let exact = [Gradient, Regularised, Natural].map(|method| (method, None));
    let sampled =
        [QLearning, LogLinear, Neural, Conservative].map(|method| (method, Some(500_000)));
    for (method, samples) in exact.into_iter().chain(sampled) {
        let solution = solve(&process, Some(method), samples);
        assert_eq!(solution.policy, [0, 0, 0], "{method}");
        assert!(solution.error_bound.unwrap() < 0.1 && solution.warnings.is_empty(), "{method}");
        assert_close(&solution.values, &FOREST_VALUES, solution.error_bound.unwrap());
    }
}

#[test]
fn given_policy_is_evaluated_or_reported_as_unused() {
    // Action 1 always leads to state 0, where it earns nothing.
    let process = open_json(&json!({"P": FOREST_P, "R": FOREST_R, "policy": [1, 1, 1]})).unwrap();
    assert_close(&solve(&process, None, None).values, &[0.0, 1.0, 2.0], 1e-12);
    assert_close(
        &solve(&process, Some(Method::MonteCarlo), Some(1000)).values,
        &[0.0, 1.0, 2.0],
        1e-12,
    );
    assert_eq!(
        solve(&process, Some(Method::ValueIteration), None).notes,
        ["`value-iteration` does not use `policy`"]
    );
}

#[test]
fn invalid_input_is_rejected_with_its_location() {
    let open_machine = |old, new| open_file("machine.csv", &MACHINE_CSV.replace(old, new), &[]);
    assert_error(
        open_machine("0.3", "0.2"),
        "state `worn` and action `run`, the probabilities sum to 0.9",
    );
    assert_error(open_machine("-40", "a lot"), "line 8: `a lot` under `reward`");
    assert_error(
        open_file("machine.csv", MACHINE_CSV, &[("start", "old")]),
        "`old`, which is not a state",
    );
    assert_error(
        open_json(&json!({"P": FOREST_P, "R": FOREST_R[..2]})),
        "2×2, for 3 states and 2 actions",
    );
    assert_error(open_json(&json!({"transitions": [[0, 0, 0, 1, 0]], "R": [1]})), "rewards twice");
    assert_error(
        open_json(&json!({"P": FOREST_P, "R": FOREST_R, "policy": [0, 2, 0]})),
        "takes action 2",
    );
    let settings = Settings { samples: Some(5), ..Settings::default() };
    assert_error(
        open_file("machine.csv", MACHINE_CSV, &[]).unwrap().solve(&settings, &Silent),
        "no use for `samples`",
    );
}

/// Three states, with one action that leads to each. Every occupancy with at least 0.1 in the start
/// state is attainable.
fn open_complete_graph() -> Process {
    let rows: Vec<_> = (0..9).map(|pair| [pair / 3, pair % 3, pair % 3, 1, 0]).collect();
    open_json(&json!({"transitions": rows, "start": 0})).unwrap()
}

#[test]
fn finite_exploration_reaches_the_maximiser_of_each_objective() {
    let directory = tempfile::tempdir().unwrap();
    let target = vec![5.0, 3.0, 2.0];
    for (objective, target, sampled, expected) in [
        (Objective::Entropy, None, false, [1.0 / 3.0; 3]),
        (Objective::Entropy, None, true, [1.0 / 3.0; 3]),
        (Objective::Entropy, Some(target.clone()), false, [0.5, 0.3, 0.2]),
        (Objective::Formula("sqrt(d*q)".to_owned()), Some(target), false, [0.5, 0.3, 0.2]),
    ] {
        let out = Some(directory.path().to_owned());
        let settings = explore::Settings {
            out,
            sampled,
            epochs: Some(20),
            samples: Some(20_000),
            ..Default::default()
        };
        let exploration =
            open_complete_graph().explore(&Goal { objective, target }, &settings, &Silent).unwrap();
        assert_close(&exploration.occupancy, &expected, if sampled { 0.02 } else { 1e-3 });

        let log = fs::read_to_string(exploration.log_path()).unwrap();
        let states: Vec<_> =
            log.lines().skip(1).map(|line| line.split(',').nth(2).unwrap()).collect();
        let frequencies = ["0", "1", "2"].map(|name| {
            states.iter().filter(|state| **state == name).count() as f64 / states.len() as f64
        });
        assert_close(&frequencies, &exploration.occupancy, 0.03);
    }
}

#[test]
fn finite_exploration_rejects_invalid_goals() {
    let directory = tempfile::tempdir().unwrap();
    let settings =
        explore::Settings { out: Some(directory.path().to_owned()), ..Default::default() };
    for (formula, target, fragment) in [
        ("d*log(d)", None, "not concave"),
        ("sqrt(d)", Some(vec![1.0; 3]), "does not use `target`"),
        ("sqrt(d*q)", Some(vec![1.0; 2]), "the target has 2 weights"),
    ] {
        let goal = Goal { objective: Objective::Formula(formula.to_owned()), target };
        assert_error(open_complete_graph().explore(&goal, &settings, &Silent), fragment);
    }
}

#[test]
fn plant_exploration_raises_entropy_and_writes_its_controllers() {
    let directory = tempfile::tempdir().unwrap();
    let axis = |signal: &str, range, bins| AxisSettings { signal: signal.to_owned(), range, bins };
    let settings = explore::Settings {
        out: Some(directory.path().to_owned()),
        grid: vec![
            axis("theta", None, None),
            axis("speed", Some(Interval { min: -8.0, max: 8.0 }), Some(10)),
        ],
        epochs: Some(2),
        training: Table::from_iter([("steps".to_owned(), 40_000.into())]),
        ..Default::default()
    };
    let exploration = explore::explore(
        &Scenario::load("pendulum").unwrap(),
        &Goal::default(),
        &settings,
        &Silent,
    )
    .unwrap();
    assert_eq!(exploration.occupancy.len(), 12 * 10);
    assert_close(
        &[exploration.axes[0].max - exploration.axes[0].min],
        &[std::f64::consts::TAU],
        1e-12,
    );
    let last = exploration.epochs[2];
    assert!(last.entropy > last.random_entropy + 0.05, "{last:?}");
    let paths: Vec<_> =
        exploration.mixture.iter().filter_map(|member| member.controller.as_ref()).collect();
    assert!(!paths.is_empty() && paths.iter().all(|path| directory.path().join(path).is_file()));
    assert!(!directory.path().join("checkpoints").exists());
}
