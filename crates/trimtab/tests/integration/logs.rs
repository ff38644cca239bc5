//! Instruments' logs through `identify` and `replay`, and `fit` against plants that are simulated here.

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rand::RngExt;
use trimtab::identify::{
    FittedParameters, Identification, Settings, Source, Timing, fit, identify,
};
use trimtab::linear::algebra::Matrix;
use trimtab::linear::{Arrays, Entry};
use trimtab::replay::ReplayColumns;
use trimtab::{Controller, Error, Monitor, Result, Scenario, Silent};
use trimtab_sim::{Purpose, Seed};

fn get_data_path(name: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/data/logs").join(name)
}

fn identify_file(
    name: &str,
    [input, output]: [&str; 2],
    order: u64,
    period: Option<f64>,
) -> Result<Identification> {
    let settings = Settings {
        inputs: vec![input.to_owned()],
        outputs: vec![output.to_owned()],
        timing: Timing { period, ..Timing::default() },
        order: Some(order),
        ..Settings::default()
    };
    identify(&Source::File(get_data_path(name)), &settings, &Silent)
}

#[test]
fn instrument_logs_give_the_gain_and_time_constant_of_their_generators() {
    for (name, columns, order, period, gain, time_constant) in [
        ("motor.csv", ["pwm", "rpm"], 1, None, 2.8, 0.25),
        ("rig.lvm", ["drive", "left"], 1, None, 2.0, 0.01),
        ("capture.mat", ["u", "w"], 1, None, 240.0, 0.03),
        ("rates.csv", ["roll_cmd", "roll_rate"], 1, Some(0.01), 3.0, 0.08),
        ("repeated_time.csv", ["u", "y"], 2, None, 0.7, 140.0),
        ("scope.csv", ["CH1", "CH2"], 1, None, 1.8, 1.7e-3),
    ] {
        let model = identify_file(name, columns, order, period).unwrap();
        let steady = crate::identification::compute_gain(&model);
        let radius = model.poles.iter().map(|pole| pole.norm()).fold(0.0, f64::max);
        let slowest = -model.period.unwrap() / radius.ln();
        assert!((steady / gain - 1.0).abs() < 0.03, "{name}: gain {steady:?}");
        assert!((slowest / time_constant - 1.0).abs() < 0.05, "{name}: time constant {slowest}");
    }
}

#[test]
fn time_headers_give_the_period() {
    for (name, period) in
        [("TimeUS.csv", 0.004), ("time_slash_ms.csv", 2.0), ("excel_dates.csv", 2.0)]
    {
        assert_eq!(
            identify_file(name, ["heater", "air"], 1, None).unwrap().period,
            Some(period),
            "{name}"
        );
    }
    let error = identify_file("rates.csv", ["roll_cmd", "roll_rate"], 1, None).unwrap_err();
    assert!(matches!(error, Error::Input { help, .. } if help.contains("--period")));
}

/// The true plant: a mass of 1 on a spring of 4, with a damper of 0.5.
#[derive(Clone, Copy)]
struct Rig {
    lag: f64,
    delay: f64,
    coulomb: f64,
    /// The spring's other end follows a stepping command of this size.
    anchor: f64,
    period: f64,
    /// The fraction by which each step may differ from the period.
    jitter: f64,
    noise: f64,
    row_count: usize,
}

const RIG: Rig = Rig {
    lag: 0.0,
    delay: 0.0,
    coulomb: 0.0,
    anchor: 0.0,
    period: 0.05,
    jitter: 0.0,
    noise: 0.0,
    row_count: 200,
};
const TRUTH: [f64; 3] = [1.0, 4.0, 0.5];
const SPRING: &str = r#"
[plant]
parameters = { m = 1.4, k = 3.0, c = 0.3 }
inputs.force = { min = -6, max = 6 }
states.x = { rate = "v", start = [-1, 1] }
states.v = { rate = "(force - k*x - c*v)/m" }
[task]
period = 0.05
duration = 4
cost = "x^2"
"#;

impl Rig {
    /// Rows of time, force, anchor, x and v, by the leapfrog method in 200 steps a row. The log begins in mid-motion.
    fn simulate(self, seed: u64) -> Vec<[f64; 5]> {
        let mut stream = Seed(seed).create_stream(Purpose::Design, 0);
        let mut draw = || stream.random_range(-1.0..1.0);
        let mut rows = Vec::<[f64; 5]>::new();
        let [mut time, mut force, mut anchor, mut position, mut x, mut v] = [0.0; 6];
        for row in 0..self.row_count + 23 {
            force = if row % 5 == 0 { 5.0 * draw() } else { force };
            anchor = if row % 30 == 0 { self.anchor * draw() } else { anchor };
            rows.push([time, force, anchor, x + self.noise * draw(), v + self.noise * draw()]);
            let h = self.period * (1.0 + self.jitter * draw()) / 200.0;
            for _ in 0..200 {
                let sent = rows.iter().rfind(|row| row[0] <= time + h / 2.0 - self.delay);
                let command = sent.map_or(0.0, |row| row[1]);
                let decay = (-h / 2.0 / self.lag).exp();
                position = command + (position - command) * decay;
                x += h / 2.0 * v;
                v += h * (position - TRUTH[1] * (x - anchor) - TRUTH[2] * v)
                    / (TRUTH[0] + h * TRUTH[2] / 2.0);
                v -= v.clamp(-h * self.coulomb, h * self.coulomb);
                x += h / 2.0 * v;
                position = command + (position - command) * decay;
                time += h;
            }
        }
        rows.split_off(23)
    }
}

/// Leaves out the columns without a name.
fn build_log<const N: usize>(names: [&str; N], rows: &[[f64; N]]) -> Source {
    let mut arrays = Arrays::new("the log");
    for (column, name) in names.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
        arrays.insert(
            name,
            Entry::Matrix(Matrix::from_fn(rows.len(), 1, |row, _| rows[row][column])),
        );
    }
    Source::Arrays(arrays)
}

fn fit_text(text: &str, log: &Source) -> Result<FittedParameters> {
    fit(&Scenario::parse("rig", text)?, log, &[], &Timing::default(), &Silent)
}

fn fit_rig(text: &str, rig: Rig) -> FittedParameters {
    fit_text(text, &build_log(["t", "force", "anchor", "x", "v"], &rig.simulate(0))).unwrap()
}

#[track_caller]
fn assert_values(fitted: &FittedParameters, expected: &[f64], tolerance: f64) {
    let is_near = |(estimate, expected): (&trimtab::identify::ParameterEstimate, &f64)| {
        (estimate.value / expected - 1.0).abs() < tolerance && estimate.interval.is_some()
    };
    assert!(
        fitted.parameters.len() == expected.len()
            && fitted.parameters.iter().zip(expected).all(is_near),
        "{fitted:#?}"
    );
}

#[test]
fn fit_uses_the_declared_lag_and_delay() {
    let lagged = SPRING.replace("max = 6", "max = 6, lag = 0.1");
    assert_values(&fit_rig(&lagged, Rig { lag: 0.1, ..RIG }), &TRUTH, 1e-3);
    let delayed = format!("{SPRING}[uncertainty]\ndelay = 0.12");
    assert_values(&fit_rig(&delayed, Rig { delay: 0.12, ..RIG }), &TRUTH, 1e-3);
}

#[test]
fn fit_estimates_a_lag_and_a_delay_within_their_ranges() {
    let text = format!("{SPRING}[uncertainty]\ndelay = [0, 0.2]\nlag.force = [0, 0.3]");
    let fitted = fit_rig(&text, Rig { lag: 0.1, delay: 0.03, ..RIG });
    assert_values(&fitted, &TRUTH, 1e-3);
    assert!(
        (fitted.actuators["delay"] - 0.03).abs() < 1e-3
            && (fitted.actuators["lag.force"] - 0.1).abs() < 1e-3
    );
    assert_values(&fit_rig(&text, RIG), &TRUTH, 1e-3);
}

#[test]
fn fit_reads_a_stepping_command_from_the_log() {
    let text = SPRING
        .replace("k*x", "k*(x - anchor)")
        .replace("states.x", "commands.anchor = { range = [-1, 1], every = 1.5 }\nstates.x");
    let rig = Rig { anchor: 1.0, ..RIG };
    assert_values(&fit_rig(&text, rig), &TRUTH, 1e-3);
    let error =
        fit_text(&text, &build_log(["t", "force", "", "x", "v"], &rig.simulate(0))).unwrap_err();
    assert!(error.to_string().contains("no column `anchor`"), "{error}");
}

#[test]
fn fit_uses_the_period_of_the_log() {
    let text = SPRING.replace("max = 6", "max = 6, lag = 0.1") + "[uncertainty]\ndelay = 0.05";
    for period in [0.01, 0.2] {
        assert_values(&fit_rig(&text, Rig { lag: 0.1, delay: 0.05, period, ..RIG }), &TRUTH, 1e-3);
    }
    assert_values(&fit_rig(SPRING, Rig { jitter: 0.4, ..RIG }), &TRUTH, 0.01);
}

#[test]
fn fit_resamples_the_log_for_a_discrete_plant() {
    let text = "[plant]\nparameters = { a = 0.7, b = 1.0 }\ninputs.u = { min = -2, max = 2 }\nstates.x = { next = 'a*x + b*u', start = [-1, 1] }\n[task]\nperiod = 0.1\nduration = 4\ncost = 'x^2'";
    let mut x = 0.0;
    let advance = |step: i32| {
        let row = [0.1 * f64::from(step), f64::from((step / 6).pow(2)).sin(), x];
        x = 0.9 * x + 0.4 * row[1];
        row
    };
    let rows: Vec<_> = (0..300).map(advance).collect();
    let slower: Vec<_> = rows.iter().step_by(3).copied().collect();
    let repeat_row =
        |[t, u, x]: &[f64; 3]| [0.0, 0.025, 0.05, 0.075].map(|offset| [t + offset, *u, *x]);
    let faster: Vec<_> = rows.iter().flat_map(repeat_row).skip(1).collect();
    for rows in [slower, faster] {
        assert_values(
            &fit_text(text, &build_log(["t", "u", "x"], &rows)).unwrap(),
            &[0.9, 0.4],
            1e-5,
        );
    }
}

#[test]
fn fit_finds_dry_friction_from_the_position_alone() {
    let text =
        SPRING.replace("c*v", "c*v - coulomb*sign(v)").replace("c = 0.3", "c = 0.3, coulomb = 0.5");
    let rows = Rig { coulomb: 1.2, noise: 1e-4, ..RIG }.simulate(0);
    for speed in ["v", ""] {
        let fitted = fit_text(&text, &build_log(["t", "force", "", "x", speed], &rows)).unwrap();
        assert_values(&fitted, &[1.0, 4.0, 0.5, 1.2], 0.02);
    }
}

#[test]
fn fit_handles_a_quantised_measurement() {
    let text = SPRING.replace("[task]", "measurements.encoder = '0.05*floor(x/0.05)'\n[task]");
    let mut rows = Rig { row_count: 1000, ..RIG }.simulate(0);
    rows.iter_mut().for_each(|row| row[3] = 0.05 * (row[3] / 0.05).floor());
    assert_values(
        &fit_text(&text, &build_log(["t", "force", "", "encoder", ""], &rows)).unwrap(),
        &TRUTH,
        0.01,
    );
}

#[test]
fn fit_works_in_absolute_units() {
    let text = std::fs::read_to_string(get_data_path("pressure.toml")).unwrap();
    let text = text
        .replace("(101325 - p)", "(ambient - p)")
        .replace("gain = 200.0", "gain = 200.0, ambient = 101325.0");
    let mut pressure = 101340.0;
    let advance = |step: i32| {
        let row = [0.01 * f64::from(step), f64::from((step / 100).pow(2)).sin(), pressure];
        let steady = 101300.0 + 260.0 * row[1];
        pressure = steady + (pressure - steady) * (-0.01_f64 / 15.0).exp();
        row
    };
    let fitted = fit_text(
        &text,
        &build_log(["t", "valve", "p"], &(0..1000).map(advance).collect::<Vec<_>>()),
    )
    .unwrap();
    assert_values(&fitted, &[15.0, 260.0, 101300.0], 1e-5);
}

#[test]
fn intervals_of_short_logs_cover_the_truth() {
    let scenario = Scenario::parse("rig", SPRING).unwrap();
    let mut covered_count = 0;
    for seed in 0..40 {
        let log = build_log(
            ["t", "force", "", "x", "v"],
            &Rig { noise: 0.02, row_count: 60, ..RIG }.simulate(seed),
        );
        let fitted = fit(&scenario, &log, &[], &Timing::default(), &Silent).unwrap();
        for (estimate, truth) in fitted.parameters.iter().zip(TRUTH) {
            let [low, high] = estimate.interval.unwrap();
            assert!(high - low < 0.5 * truth);
            covered_count += usize::from((low..high).contains(&truth));
        }
    }
    // 114 of 120 are expected, with a deviation of 2.4 if they were independent.
    assert!(covered_count >= 106, "{covered_count}");
}

#[test]
fn fit_warns_of_undetermined_parameters_sign_changes_and_clamped_inputs() {
    let rows = RIG.simulate(0);
    let fit_with_force_factor = |text: &str, factor: f64| {
        let rows: Vec<_> =
            rows.iter().map(|[t, force, _, x, v]| [*t, factor * force, *x, *v]).collect();
        fit_text(text, &build_log(["t", "force", "x", "v"], &rows)).unwrap()
    };
    assert_eq!(fit_with_force_factor(SPRING, 1.0).warnings, [""; 0]);
    assert!(fit_with_force_factor(SPRING, 2.0).warnings.concat().contains("beyond its limits"));
    let with_gain =
        SPRING.replace("(force", "(gain*force").replace("c = 0.3", "c = 0.3, gain = 1.0");
    let redundant = fit_with_force_factor(&with_gain, 1.0);
    assert!(redundant.warnings.concat().contains("does not determine m, k, c, gain"));
    assert!(
        redundant.update_scenario(&Scenario::parse("rig", &with_gain).unwrap(), false).is_err()
    );
    let fixed_mass = with_gain.replace("m = 1.4, ", "").replace(")/m", ")");
    assert!(
        fit_with_force_factor(&fixed_mass, -1.0)
            .warnings
            .concat()
            .contains("`gain` has changed its sign")
    );
}

fn fit_120_rows(scenario: &Scenario) -> FittedParameters {
    fit(
        scenario,
        &Source::File(get_data_path("fit_120_rows.csv")),
        &[],
        &Timing::default(),
        &Silent,
    )
    .unwrap()
}

fn get_range(scenario: &Scenario, name: &str) -> [f64; 2] {
    scenario.text.parse::<trimtab::Table>().unwrap()["uncertainty"]["parameters"][name]
        .clone()
        .try_into()
        .unwrap()
}

#[test]
fn fitted_scenario_keeps_the_declared_uncertainty() {
    let text = std::fs::read_to_string(get_data_path("msd.toml")).unwrap();
    let scenario = Scenario::parse("msd", &text).unwrap();
    let fitted = fit_120_rows(&scenario);
    assert_eq!(fitted.rows, 120);
    assert!(fitted.residuals.values().all(|residual| *residual < 0.01), "{fitted:#?}");

    let k = &fitted.parameters[0];
    let updated = fitted.update_scenario(&scenario, false).unwrap();
    let [low, high] = get_range(&updated, "k");
    assert!((low - 0.8 * k.value.min(3.0)).abs() + (high - 1.2 * k.value.max(3.0)).abs() < 1e-12);
    assert_eq!(Some(get_range(&updated, "c")), fitted.parameters[1].interval);
    assert_eq!(Some(get_range(&fitted.update_scenario(&scenario, true).unwrap(), "k")), k.interval);

    let wide = Scenario::parse("msd", &text.replace("\"±20%\"", "[1, 15]")).unwrap();
    assert!(fitted.update_scenario(&wide, false).unwrap().text.contains("[1, 15]"));
    let default_fault =
        Scenario::parse("msd", &text.replace("parameters.k = \"±20%\"", "")).unwrap();
    assert!(
        fitted.update_scenario(&default_fault, false).unwrap().text.contains("any = [0.5, 1.0]")
    );
}

#[test]
fn fit_never_overwrites_an_input() {
    let directory = tempfile::tempdir().unwrap();
    let [main, included, log, out] =
        ["main.toml", "msd.toml", "log.csv", "out.toml"].map(|name| directory.path().join(name));
    std::fs::write(&main, "include = 'msd.toml'").unwrap();
    std::fs::copy(get_data_path("msd.toml"), &included).unwrap();
    std::fs::copy(get_data_path("fit_120_rows.csv"), &log).unwrap();
    let scenario = Scenario::load(&main).unwrap();
    let source = Source::File(log.clone());
    let fitted = fit(&scenario, &source, &[], &Timing::default(), &Silent).unwrap();
    for path in [main, included, log] {
        let before = std::fs::read(&path).unwrap();
        assert!(FittedParameters::check_output_path(&path, &scenario, &source).is_err());
        assert!(fitted.save_scenario(&path, &scenario, false).is_err());
        assert_eq!(std::fs::read(&path).unwrap(), before);
    }
    fitted.save_scenario(&out, &scenario, false).unwrap();
    assert_eq!(
        Scenario::load(out).unwrap().text,
        fitted.update_scenario(&scenario, false).unwrap().text
    );
}

/// Interrupts once `limit` units are done.
struct CountingMonitor {
    total: AtomicU64,
    done: AtomicU64,
    limit: u64,
}

impl Monitor for CountingMonitor {
    fn begin(&self, _stage: &str, total: u64) {
        self.total.store(total, Relaxed);
    }
    fn advance(&self, units: u64) {
        self.done.fetch_add(units, Relaxed);
    }
    fn interrupted(&self) -> bool {
        self.done.load(Relaxed) >= self.limit
    }
}

#[test]
fn fit_reports_progress_and_stops_when_interrupted() {
    let scenario = Scenario::parse("rig", SPRING).unwrap();
    let log = build_log(["t", "force", "", "x", "v"], &RIG.simulate(0));
    let run_fit = |limit: u64| {
        let monitor = CountingMonitor { total: 0.into(), done: 0.into(), limit };
        let result = fit(&scenario, &log, &[], &Timing::default(), &monitor);
        (result, monitor.done.into_inner(), monitor.total.into_inner())
    };
    assert!(matches!(run_fit(u64::MAX), (Ok(_), done, total) if done == total && total > 0));
    assert!(matches!(run_fit(2), (Err(Error::Interrupted), 2, _)));
}

#[test]
fn replay_keeps_all_rows_and_accepts_a_truncated_last_line() {
    let stored =
        PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../python/tests/stored/1/adaptive");
    let controller = Controller::load(stored.with_extension("safetensors")).unwrap();
    let mut running_controller = controller.clone();
    let mut text = "t,x,v,force".to_owned();
    for step in 0..20 {
        let y = [0.3 * (step as f32).sin(), 0.1];
        // One instant is repeated, and one is early.
        let time = 0.1 * f64::from(step)
            - [0.1, 0.04, 0.0][usize::from(step != 5) + usize::from(step % 4 != 1)];
        text +=
            &format!("\n{time:.2},{},{},{}", y[0], y[1], running_controller.step(&y).unwrap().0[0]);
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    let replay_text = |text: &str| {
        std::fs::write(&file, text).unwrap();
        controller
            .replay(&Source::File(file.path().into()), &ReplayColumns::default(), Some(0.0))
            .unwrap()
    };
    let whole = replay_text(&text);
    assert_eq!((whole.steps, whole.largest_error), (20, Some(0.0)));
    assert!(whole.write_report(file.path()).is_err());
    for length in text.rfind('\n').unwrap() + 2..text.len() {
        let replay = replay_text(&text[..length]);
        assert!(
            replay.differing == 0 && replay.notes.concat().contains("line 21 is cut off"),
            "{}",
            &text[length - 9..length]
        );
    }
    assert_eq!(replay_text(&(text[..text.len() - 3].to_owned() + "\n")).differing, 1);
}
