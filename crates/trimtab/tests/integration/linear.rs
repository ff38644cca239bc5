//! The linear tools on scenarios with lags, delays and commands, and on files with stray variables.

use std::path::{Path, PathBuf};

mod online;

use serde_json::{Value, json};
use tempfile::{TempDir, tempdir};
use trimtab::linear::algebra::{ContinuousSystem, Matrix};
use trimtab::linear::{Arrays, Entry, Method, Model, Overrides, Regulator, Settings};
use trimtab::regret::{self, Disturbance, Rival, Source};
use trimtab::{Controller, Episode, Outcome, Result, Scenario, Silent, fly};

const SPRING: &str = "inputs.u = { min = -10, max = 10 }\nstates.x = { rate = \"v\", start = [-0.1, 0.1] }\n\
    states.v = { rate = \"u - 4*x - 2*x^3 - v\" }\n";
const SET_POINT: &str = "commands.r = { range = [-1, 1], every = 30 }\n";

fn build_arguments(entries: &[(&str, &[f64])]) -> Overrides {
    let mut arrays = Arrays::new("the arguments");
    for (name, list) in entries {
        arrays.set(name, Entry::Matrix(Matrix::from_fn(list.len(), 1, |i, _| list[i])));
    }
    Overrides::from_arrays(&arrays).unwrap()
}

fn parse_scenario(plant: &str, task: &str) -> Scenario {
    let text = format!("[plant]\n{plant}\n[task]\nperiod = 0.05\nduration = 20\n{task}");
    Scenario::parse("test", &text).unwrap()
}

/// A double integrator with a fast loop, whose input has these further keys, under these conditions.
fn build_double_integrator(input_keys: &str, conditions: &str, measurements: &str) -> Scenario {
    let plant = format!(
        "inputs.u = {{ min = -1000, max = 1000{input_keys} }}\nstates.x = {{ rate = \"v\", start = 0.01 }}\n\
        states.v = {{ rate = \"u\" }}\n{measurements}"
    );
    let task = format!(
        "cost = \"x^2 + 1e-4*u^2\"\n[uncertainty]\n{conditions}\n[[case]]\nname = \"declared\"\n{conditions}"
    );
    parse_scenario(&plant, &task)
}

fn linearise(scenario: &Scenario) -> Model {
    Model::from_scenario(scenario, &build_arguments(&[])).unwrap()
}

fn design_lqr(model: &Model) -> Result<Regulator> {
    model.lqr(&Settings::default(), &Silent)
}

fn design_controller(scenario: &Scenario) -> Controller {
    let model = linearise(scenario);
    model.controller(&design_lqr(&model).unwrap()).unwrap()
}

fn get_column(episode: &Episode, name: &str) -> Vec<f64> {
    let index = episode.columns.iter().position(|column| column == name).unwrap();
    episode.rows.iter().map(|row| f64::from(row[index])).collect()
}

fn get_last(episode: &Episode, name: &str) -> f64 {
    *get_column(episode, name).last().unwrap()
}

fn write_json(directory: &TempDir, entries: &Value) -> PathBuf {
    let path = directory.path().join("plant.json");
    std::fs::write(&path, entries.to_string()).unwrap();
    path
}

fn open_json(entries: &Value, arguments: &[(&str, &[f64])]) -> Result<Model> {
    Model::open(write_json(&tempdir().unwrap(), entries), &build_arguments(arguments))
}

fn merge(base: &Value, more: &Value) -> Value {
    let mut merged = base.clone();
    merged.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    merged
}

fn build_unstable_plant() -> Value {
    json!({"time": "continuous", "A": [[0, 1], [2, -1]], "B": [0, 1], "C": [1, 0]})
}

#[track_caller]
fn assert_error<T>(result: Result<T>, expected: &str) {
    let message = result.err().expect("an error").to_string();
    assert!(message.contains(expected), "{message}");
}

#[test]
fn linearisation_matches_exact_discretisation_with_lag_and_fractional_delay() {
    let analysis =
        linearise(&build_double_integrator(", lag = 0.3", "delay = 0.07", "")).analyse().unwrap();
    let rows = [[0.0, 1.0, 0.0, 0.0], [0.0, 0.0, 1.0, 0.0], [0.0, 0.0, -1.0 / 0.3, 1.0 / 0.3]];
    let plant = ContinuousSystem {
        a: Matrix::from_fn(3, 3, |i, j| rows[i][j]),
        b: Matrix::from_fn(3, 1, |i, _| rows[i][3]),
    };
    // The older command acts for 0.02 s, and the newer one for the remaining 0.03 s.
    let early = plant.discretise(0.02);
    let late = plant.discretise(0.03);
    let mut expected = Matrix::zeros(5, 5);
    expected.get_mut(..3, ..3).copy_from(&late.a * &early.a);
    expected.get_mut(..3, 3..4).copy_from(&late.b);
    expected.get_mut(..3, 4..).copy_from(&late.a * &early.b);
    expected[(4, 3)] = 1.0;
    assert!((&analysis.a - expected).norm_max() < 1e-7, "{:?}", analysis.a);
    assert_eq!(analysis.b, Matrix::from_fn(5, 1, |i, _| f64::from(i == 3)));
}

#[test]
fn simulated_cost_matches_riccati_solution_with_lags_and_delays() {
    for (input_keys, conditions) in [
        (", lag = 0.3", ""),
        ("", "lag.u = 0.3"),
        ("", "delay = 0.15"),
        (", lag = 0.1", "delay = 0.12"),
    ] {
        let scenario = build_double_integrator(input_keys, conditions, "");
        let predicted = design_lqr(&linearise(&scenario)).unwrap().x[(0, 0)] * 1e-4;
        let episode = fly(&scenario, &design_controller(&scenario), None, 0, 0).unwrap();
        let steps = get_column(&episode, "x").into_iter().zip(get_column(&episode, "u"));
        let cost: f64 = steps.map(|(x, u)| x * x + 1e-4 * u * u).sum();
        // The simulator holds each substep's mean input, which the tolerance allows for.
        assert!(
            (cost / predicted - 1.0).abs() < 0.01,
            "{input_keys} {conditions}: {cost}, {predicted}"
        );
        assert!(get_last(&episode, "x").abs() < 1e-7);
    }
}

#[test]
fn lqg_stabilises_plant_with_lag_and_delay() {
    let scenario = build_double_integrator(", lag = 0.3", "delay = 0.12", "measurements.y = \"x\"");
    let controller = design_controller(&scenario);
    assert_eq!(
        (&controller.description().name[..], controller.description().period),
        ("lqg", Some(0.05))
    );
    assert!(get_last(&fly(&scenario, &controller, None, 0, 0).unwrap(), "x").abs() < 1e-6);
}

#[test]
fn plant_sized_weights_are_zero_on_actuator_states() {
    let scenario = build_double_integrator(", lag = 0.3", "", "");
    let [short, scalar, whole] = [&[2.0, 2.0][..], &[2.0], &[2.0, 2.0, 0.0]].map(|q| {
        design_lqr(&Model::from_scenario(&scenario, &build_arguments(&[("Q", q)])).unwrap())
            .unwrap()
            .k
    });
    assert_eq!((&short, &scalar), (&whole, &whole));
}

#[test]
fn stabilising_gains_shrink_with_delay() {
    // x⁺ = x + Tu is stable for 0 < k < 2/T, and with one period of delay for 0 < k < 1/T.
    for (delay, limit) in [(0.0, 40.0), (0.05, 20.0)] {
        let plant = "inputs.u = { min = -1, max = 1 }\nstates.x = { rate = \"u\" }";
        let scenario =
            parse_scenario(plant, &format!("cost = \"x^2\"\n[uncertainty]\ndelay = {delay}"));
        let stable = linearise(&scenario).gains(None, &Silent).unwrap().stable.unwrap();
        assert!(
            stable.len() == 1 && stable[0][0].abs() < 1e-6 && (stable[0][1] - limit).abs() < 1e-6,
            "{stable:?}"
        );
    }
}

#[test]
fn scenario_rollouts_include_the_lag() {
    let plant = "inputs.u = { min = -100, max = 100, lag = 0.5 }\nstates.x = { rate = \"u - x\", start = [-1, 1] }";
    let model = linearise(&parse_scenario(plant, "cost = \"x^2 + 0.1*u^2\""));
    let settings = Settings {
        method: Some(Method::TwoPointNatural),
        rollouts: Some(20_000),
        threads: Some(1),
        ..Settings::default()
    };
    let searched = model.lqr(&settings, &Silent).unwrap();
    let optimal = design_lqr(&model).unwrap();
    // Every rollout starts with the actuator at its trim, so it is the cost of `x` that they minimise.
    assert!(searched.x[(0, 0)] < 1.01 * optimal.x[(0, 0)], "{:?} {:?}", searched.k, optimal.k);
}

#[test]
fn regret_study_includes_the_lag_and_the_gpc_section() {
    let mut text = build_double_integrator(", lag = 0.3", "", "").text;
    text += "\n[gpc]\nhorizon = 3\n";
    let model = linearise(&Scenario::parse("test", &text).unwrap());
    let settings = regret::Settings {
        cost: Some("x^2 + 1e-4*u^2".to_owned()),
        disturbances: vec![Disturbance::Gaussian],
        size: vec![0.0, 0.01],
        steps: Some(20_000),
        rivals: Some(vec![Rival::Lqr]),
        ..regret::Settings::default()
    };
    let result = model.regret(&settings, None, &Silent).unwrap();
    // Under white noise a step costs tr XW, to within the sampling error.
    let expected = design_lqr(&model).unwrap().x[(1, 1)] * 1e-4;
    let mean_cost = result.studies[0].rivals[&Rival::Lqr].cost / 20_000.0;
    assert!((mean_cost / expected - 1.0).abs() < 0.1, "{mean_cost}, {expected}");
    assert_eq!(result.design.horizon, 3);
}

#[test]
fn saved_gpc_follows_a_set_point_through_lag_and_delay() {
    let plant = format!("{}{SET_POINT}", SPRING.replace("max = 10", "max = 10, lag = 0.3"));
    let task = "cost = \"(x - r)^2 + 1e-4*u^2\"\n[uncertainty]\ndelay = 0.12\n[[case]]\nname = \"late\"\ndelay = 0.12";
    let scenario = parse_scenario(&plant, task);
    let controller = linearise(&scenario).gpc(&regret::Settings::default()).unwrap();
    let episode = fly(&scenario, &controller, None, 0, 0).unwrap();
    assert!((get_last(&episode, "x") - get_last(&episode, "r")).abs() < 1e-3);
}

#[test]
fn default_lqr_of_each_multirotor_hovers() {
    let without_lag =
        Scenario::parse("ideal", "include = \"hummingbird\"\n[plant.values]\nmotor_lag = 0")
            .unwrap();
    let airframes =
        ["hummingbird", "crazyflie", "hexarotor"].map(|name| Scenario::load(name).unwrap());
    for scenario in airframes.iter().chain([&without_lag]) {
        let controller = design_controller(scenario);
        for episode in 0..5 {
            let outcome = fly(scenario, &controller, None, episode, 1).unwrap().outcome;
            assert_eq!(outcome, Outcome::Success, "{}, episode {episode}", scenario.name);
        }
    }
}

#[test]
fn saved_lqr_settles_on_the_set_point() {
    let quadratic = "cost = \"(x - r)^2 + 0.1*u^2\"";
    let delayed = format!(
        "{quadratic}\n[uncertainty]\ndelay = 0.12\n[[case]]\nname = \"late\"\ndelay = 0.12"
    );
    let first_order = |rate: &str| {
        format!(
            "inputs.u = {{ min = -5, max = 5 }}\nstates.x = {{ rate = \"{rate}\" }}\n{SET_POINT}"
        )
    };
    let spring = format!("{SPRING}{SET_POINT}");
    for (plant, task) in [
        (spring.clone(), quadratic),
        (spring.clone(), "cost = \"min(abs(x - r), 0.1)\""),
        (spring.clone(), "success = { when = \"abs(x - r) < 0.01\", at_end = true }"),
        (format!("{spring}measurements.y = \"x\""), &delayed),
        (format!("{SPRING}commands.r = {{ range = [0.5, 1.2], every = 30 }}"), quadratic),
        (format!("{SPRING}commands.r = {{ value = \"select(t < 5, 0, 0.8)\" }}"), quadratic),
        (
            format!("{spring}commands.load = {{ range = [-2, 2], every = 30 }}")
                .replace("- v\"", "- v + load*(1 + x)\""),
            quadratic,
        ),
        (first_order("u - x - tanh(x/0.02)"), "cost = \"(x - r)^2 + 0.001*u^2\""),
    ] {
        let scenario = parse_scenario(&plant, task);
        let controller = design_controller(&scenario);
        for index in 0..3 {
            let episode = fly(&scenario, &controller, None, index, 0).unwrap();
            let error = get_last(&episode, "x") - get_last(&episode, "r");
            assert!(error.abs() < 1e-4, "{plant}\n{task}\nepisode {index}: {error}");
        }
    }
}

#[test]
fn target_input_is_right_across_dry_friction_and_up_to_the_edge_of_reach() {
    let friction = |r: f32| r + 0.5 * r.signum();
    for (rate, compute_input) in
        [("u - x - 0.5*sign(x)", friction as fn(f32) -> f32), ("tanh(u) - x", f32::atanh)]
    {
        let plant = format!(
            "inputs.u = {{ min = -5, max = 5 }}\nstates.x = {{ rate = \"{rate}\" }}\ncommands.r = {{ range = [-1.5, 1.5], every = 30 }}"
        );
        let mut controller =
            design_controller(&parse_scenario(&plant, "cost = \"(x - r)^2 + 0.1*u^2\""));
        for r in [-0.9, -0.001, 0.2, 0.7] {
            let u = controller.step(&[r, r]).unwrap().0[0];
            assert!((u - compute_input(r)).abs() < 2e-3, "{rate}, r = {r}: {u}");
        }
    }
}

#[test]
fn scenario_with_only_an_include_is_linearised() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("study.toml");
    std::fs::write(&path, "include = \"crane\"\n[study]\nepisodes = 50\n").unwrap();
    let [included, builtin] = [&path, Path::new("crane")]
        .map(|path| design_lqr(&Model::open(path, &build_arguments(&[])).unwrap()).unwrap().k);
    assert_eq!(included, builtin);
}

#[test]
fn controller_of_sampled_model_has_period_and_signal_names() {
    let names = json!({"states": ["angle", "rate"], "inputs": [{"name": "torque", "unit": "N m"}], "outputs": ["encoder"]});
    let named = merge(&build_unstable_plant(), &names);
    let identified = merge(
        &named,
        &json!({
            "time": "discrete", "Ts": 0.5, "A": [[0.5, 1], [0, 0.2]], "input_offsets": [3], "output_offsets": [20],
            "input_ranges": [[0, 10]], "input_deviations": [1], "output_deviations": [1], "noise": [0.1],
        }),
    );
    for (model, period, measurements) in [
        (open_json(&named, &[("sample", &[0.1])]), Some(0.1), &["angle", "rate"][..]),
        (open_json(&merge(&named, &json!({"dt": 0.01})), &[]), None, &["angle", "rate"]),
        (open_json(&identified, &[]), Some(0.5), &["encoder"]),
    ] {
        let model = model.unwrap();
        let description =
            model.controller(&design_lqr(&model).unwrap()).unwrap().description().clone();
        assert_eq!(description.period, period);
        assert_eq!(
            description.measurements.iter().map(|y| &y.name).collect::<Vec<_>>(),
            measurements
        );
        assert_eq!(
            (&description.inputs[0].name[..], &description.inputs[0].unit[..]),
            ("torque", "N m")
        );
    }

    // Output feedback acts about the log's offsets too.
    let model = open_json(&identified, &[]).unwrap();
    let regulator =
        model.lqr(&Settings { output_feedback: true, ..Settings::default() }, &Silent).unwrap();
    assert_eq!(model.controller(&regulator).unwrap().step(&[20.0]).unwrap().0, [3.0]);
}

#[test]
fn stray_lower_case_variables_never_change_a_result() {
    let clean = build_unstable_plant();
    let get_gains = |entries: &Value| Ok(open_json(entries, &[])?.gains(None, &Silent)?.stable);
    let get_cost = |entries: &Value| Ok(design_lqr(&open_json(entries, &[])?)?.cost);
    assert_error(get_gains(&merge(&clean, &json!({"d": 0.3}))), "`d` is in lower case");
    assert_error(get_cost(&merge(&clean, &json!({"r": 0.05}))), "`r` is in lower case");
    assert_error(get_cost(&merge(&clean, &json!({"sigma": 3}))), "`sigma` is in lower case");
    let with_strays =
        merge(&clean, &json!({"d": 0.3, "R": 1, "r": 0.05, "N": 100, "E": [-1, -2], "w": 7}));
    assert_eq!(get_cost(&with_strays).unwrap(), get_cost(&clean).unwrap());

    let lower_case =
        json!({"time": "continuous", "a": [[0, 1], [2, -1]], "b": [0, 1], "q": [3, 1], "r": 0.5});
    assert_eq!(
        get_cost(&lower_case).unwrap(),
        get_cost(&merge(&clean, &json!({"Q": [3, 1], "R": 0.5}))).unwrap()
    );
}

#[test]
fn riccati_solution_named_s_is_no_cross_term() {
    // For ẋ = x + u and the cost 3x² + u² + 2Sxu, K = 1 + √(4 − 2S), and X = 3 where S = 0.
    let scalar = json!({"time": "continuous", "A": 1, "B": 1, "Q": 3, "R": 1});
    let get_gain = |more: Value, arguments: &[(&str, &[f64])]| {
        Ok(design_lqr(&open_json(&merge(&scalar, &more), arguments)?)?.k[(0, 0)])
    };
    for (more, arguments, expected) in [
        (json!({"S": 3, "K": 3}), &[][..], 3.0),
        (json!({"S": 1.5}), &[], 2.0),
        (json!({"S": 3}), &[("N", &[1.5][..])], 2.0),
    ] {
        assert!((get_gain(more, arguments).unwrap() - expected).abs() < 1e-12);
    }
    assert_error(get_gain(json!({"S": 1.5, "K": 1.5}), &[]), "`S` may be a cross term");
    assert_error(get_gain(json!({"N": 100}), &[]), "cross term or a count");

    let plant = build_unstable_plant();
    let clean = design_lqr(&open_json(&plant, &[]).unwrap()).unwrap();
    let workspace =
        merge(&plant, &json!({"S": trimtab::linear::algebra::to_nested_rows(&clean.x)}));
    assert_eq!(design_lqr(&open_json(&workspace, &[]).unwrap()).unwrap().k, clean.k);
}

#[test]
fn process_noise_enters_through_g_or_b() {
    // For ẋ = gw and y = x + v, L = g√(W/V).
    let plant = json!({"time": "continuous", "A": 0, "B": 5, "C": 1});
    for (arguments, expected) in [
        (&[("W", &[4.0][..])][..], 2.0),
        (&[("W", &[4.0]), ("G", &[3.0])], 6.0),
        (&[("QN", &[4.0]), ("RN", &[0.25])], 20.0),
    ] {
        let gain = open_json(&plant, arguments).unwrap().kalman().unwrap().l[(0, 0)];
        assert!((gain - expected).abs() < 1e-10, "{gain}");
    }
    assert_error(
        open_json(&merge(&plant, &json!({"Q": 4})), &[]).unwrap().kalman(),
        "regulator's weight",
    );
}

#[test]
fn unused_arguments_are_errors() {
    let open = |key: &str| {
        let value = if key == "nodes" { &[2.0][..] } else { &[1.0, 1.0] };
        open_json(&build_unstable_plant(), &[("sample", &[0.1]), (key, value)]).unwrap()
    };
    for key in ["K0", "W", "V", "G", "C", "D", "nodes", "QN"] {
        assert_error(design_lqr(&open(key)), &format!("does not use `{key}`"));
    }
    for key in ["Q", "R", "S", "N", "NN", "K0", "Sigma", "pattern", "B"] {
        assert_error(open(key).kalman(), &format!("`{key}`"));
    }
    assert_error(open("Q").analyse(), "does not use `Q`");
    assert_error(open("R").lyapunov(), "does not use `R`");
    assert_error(open("K0").gains(None, &Silent), "does not use `K0`");
    assert_error(open("pattern").gpc(&regret::Settings::default()), "does not use `pattern`");
    assert_error(open_json(&build_unstable_plant(), &[("dt", &[0.1])]), "`dt` does not agree");
    let settings = regret::Settings {
        disturbances: vec![Disturbance::Constant],
        frequency: Some(0.1),
        ..regret::Settings::default()
    };
    assert_error(open("Q").regret(&settings, None, &Silent), "do not use `frequency`");
}

#[test]
fn outputs_never_replace_inputs() {
    let directory = tempdir().unwrap();
    let [base, study, log] =
        ["base.toml", "study.toml", "log.csv"].map(|name| directory.path().join(name));
    let contents = [
        &build_double_integrator("", "", "measurements.y = \"x\"").text,
        "include = \"base.toml\"",
        "w1,w2\n1,2\n3,4\n",
    ];
    let files = || [&base, &study, &log].into_iter().zip(contents);
    files().for_each(|(path, text)| std::fs::write(path, text).unwrap());

    let model = Model::open(&study, &build_arguments(&[])).unwrap();
    let source = Source::File(log.clone());
    let settings = regret::Settings { rivals: Some(Vec::new()), ..regret::Settings::default() };
    let regret = model.regret(&settings, Some(&source), &Silent).unwrap();
    for path in [&base, &study] {
        assert_error(
            model.controller(&design_lqr(&model).unwrap()).unwrap().save(path),
            "is an input",
        );
        assert_error(
            model.run_lqr(&Settings::default(), [Some(path), None], &Silent),
            "is an input",
        );
        assert_error(design_lqr(&model).unwrap().report(&model, path), "is an input");
        assert_error(model.gains(None, &Silent).unwrap().report(&model, path), "is an input");
    }
    for (path, text) in files() {
        assert_error(
            model.run_regret(&settings, Some(&source), [Some(path), None], &Silent),
            "is an input",
        );
        assert_error(regret.report(path), "is an input");
        assert_eq!(std::fs::read_to_string(path).unwrap(), text);
    }
}
