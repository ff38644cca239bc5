//! From logs to models, scenarios and reports.

use std::fs;
use std::path::{Path, PathBuf};

use trimtab::identify::{Identification, Settings, Source, identify};
use trimtab::linear::algebra::{Matrix, inverse};
use trimtab::linear::{Model, Overrides};
use trimtab::{Result, Scenario, Silent, Table};

fn locate_log(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data/identify").join(name)
}

/// Each log has the time, one input and one output.
fn identify_log(path: &Path, settings: Settings) -> Result<Identification> {
    let settings = Settings { inputs: vec!["2".into()], outputs: vec!["3".into()], ..settings };
    identify(&Source::File(path.to_owned()), &settings, &Silent)
}

pub(crate) fn compute_gain(model: &Identification) -> f64 {
    let identity = Matrix::identity(model.a.nrows(), model.a.nrows());
    (&model.c * inverse(&(identity - &model.a)) * &model.b + &model.d)[(0, 0)]
}

fn assert_within(actual: f64, expected: f64, fraction: f64) {
    assert!(
        (actual / expected - 1.0).abs() < fraction,
        "{actual} is not within {fraction} of {expected}"
    );
}

/// `CAᵏB` for the first `count` values of k.
fn compute_impulse_response(a: &Matrix, b: &Matrix, c: &Matrix, count: usize) -> Vec<f64> {
    std::iter::successors(Some(b.clone()), |x| Some(a * x))
        .take(count)
        .map(|x| (c * x)[(0, 0)])
        .collect()
}

#[test]
fn thermal_logs_give_their_steady_gains() {
    for (name, gain) in [("heater.csv", 0.36), ("step.csv", 0.7)] {
        for order in [None, Some(2), Some(5)] {
            let model =
                identify_log(&locate_log(name), Settings { order, ..Settings::default() }).unwrap();
            assert_within(compute_gain(&model), gain, 0.01);
            assert_eq!(model.warnings, [""; 0]);
        }
    }
}

#[test]
fn constant_input_is_a_step_only_from_rest() {
    let path = locate_log("spin.csv");
    let model = identify_log(&path, Settings { from_rest: true, ..Settings::default() }).unwrap();
    assert_within(compute_gain(&model), 2.78, 0.01);
    assert_within(-0.02 / model.poles[0].re.ln(), 0.21, 0.05);
    assert_eq!(model.input_ranges, [[0.0, 255.0]]);
    model.scenario().unwrap();
    assert!(
        identify_log(&path, Settings::default()).unwrap_err().to_string().contains("never changes")
    );
}

#[test]
fn feedback_without_excitation_is_rejected_with_input_name() {
    for name in ["closed_loop.csv", "closed_loop_rounded.csv"] {
        let error = identify_log(&locate_log(name), Settings::default()).unwrap_err();
        assert!(error.to_string().contains("feedback without excitation: `u`"), "{error}");
    }
}

#[test]
fn step_test_gives_logged_limits_and_claims_no_held_out_error() {
    let model = identify_log(&locate_log("heater_step.csv"), Settings::default()).unwrap();
    assert!(!model.held_out && !model.summary().contains("held-out"));
    let table: Table = model.scenario().unwrap().text.parse().unwrap();
    let heater = ["min", "trim", "max"]
        .map(|key| table["plant"]["inputs"]["heater"][key].as_float().unwrap());
    assert_eq!(heater, [0.0, 25.0, 50.0]);
    // The temperature rises from 23.0 to about 52.7, so the trim holds it half way.
    let measurement = table["plant"]["measurements"]["temp"]["value"].as_str().unwrap();
    assert_within(measurement.split(' ').next().unwrap().parse().unwrap(), 37.85, 0.01);
}

#[test]
fn dead_time_is_part_of_the_matrices_and_of_the_scenario() {
    let directory = tempfile::tempdir().unwrap();
    // The longer dead time exceeds a scenario's states, so its period is three of the log's.
    for (delay, factor) in [(20, 1), (260, 3)] {
        let input = |t: i32| f64::from((10..400).contains(&t)) + 0.5 * f64::from(t >= 700);
        let mut text = "time,u,y\n".to_owned();
        let mut y = 0.0;
        for t in 0..1300 {
            text += &format!("{},{},{:.4}\n", f64::from(t) / 2.0, input(t), 20.0 + y);
            y = 0.95 * y + 0.1 * input(t - delay);
        }
        let path = directory.path().join("log.csv");
        fs::write(&path, text).unwrap();
        let model =
            identify_log(&path, Settings { order: Some(1), ..Settings::default() }).unwrap();
        assert_eq!(model.dead_times, [[f64::from(delay) / 2.0]]);

        let expected =
            |k: usize| if k < delay as usize { 0.0 } else { 0.1 * 0.95_f64.powi(k as i32 - delay) };
        for (k, actual) in
            compute_impulse_response(&model.a, &model.b, &model.c, 400).into_iter().enumerate()
        {
            assert!((actual - expected(k)).abs() < 1e-4, "{k}: {actual}");
        }
        let sampled = Model::from_scenario(&model.scenario().unwrap(), &Overrides::default())
            .unwrap()
            .analyse()
            .unwrap();
        for (k, actual) in
            compute_impulse_response(&sampled.a, &sampled.b, &sampled.c.unwrap(), 120)
                .into_iter()
                .enumerate()
        {
            assert!(
                (actual - (k * factor..(k + 1) * factor).map(expected).sum::<f64>()).abs() < 1e-3,
                "{k}: {actual}"
            );
        }
    }
}

#[test]
fn outputs_replace_neither_the_log_nor_an_edited_scenario() {
    let directory = tempfile::tempdir().unwrap();
    let [log, scenario] = ["log.csv", "plant.toml"].map(|name| directory.path().join(name));
    fs::copy(locate_log("heater.csv"), &log).unwrap();
    let [first, second] = [2, 3].map(|order| {
        identify_log(&log, Settings { order: Some(order), ..Settings::default() }).unwrap()
    });
    assert!(first.report(&log).is_err() && first.save_scenario(&log).is_err());
    assert_eq!(fs::read(&log).unwrap(), fs::read(locate_log("heater.csv")).unwrap());

    first.save_scenario(&scenario).unwrap();
    second.save_scenario(&scenario).unwrap();
    assert!(Scenario::load(&scenario).unwrap().text.contains("state4"));
    let edited = fs::read_to_string(&scenario).unwrap().replace("A model of", "My model of");
    fs::write(&scenario, &edited).unwrap();
    assert!(second.save_scenario(&scenario).is_err());
    assert_eq!(fs::read_to_string(&scenario).unwrap(), edited);
}

/// Identifies `x⁺ = pole·x + u₁`, `y = x`, from a log that also has the input `u₂ = 2u₁`.
fn identify_first_order(pole: f64, inputs: &[&str], threads: Option<u64>) -> Identification {
    let mut text = "u1,u2,y\n".to_owned();
    let mut x = 0.0;
    for t in 0..300 {
        let u = f64::from(t * t).sin();
        text += &format!("{u},{},{x}\n", 2.0 * u);
        x = pole * x + u;
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let inputs = inputs.iter().map(|name| (*name).to_owned()).collect();
    let settings = Settings { inputs, outputs: vec!["y".into()], threads, ..Settings::default() };
    identify(&Source::File(file.path().into()), &settings, &Silent).unwrap()
}

#[test]
fn unstable_model_gives_a_warning() {
    let model = identify_first_order(1.02, &["u1"], None);
    assert_within(model.poles[0].re, 1.02, 1e-6);
    assert!(!model.stable && model.warnings.concat().contains("unstable"), "{:?}", model.warnings);
}

#[test]
fn collinear_inputs_give_a_warning() {
    assert_eq!(identify_first_order(0.8, &["u1"], None).warnings, [""; 0]);
    assert!(identify_first_order(0.8, &["u1", "u2"], None).warnings.concat().contains("collinear"));
}

#[test]
fn model_does_not_depend_on_thread_count() {
    let [serial, parallel] =
        [1, 3].map(|threads| identify_first_order(0.8, &["u1"], Some(threads)));
    assert_eq!(serde_json::json!(serial), serde_json::json!(parallel));
}
