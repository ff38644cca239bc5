//! Long work reports progress, keeps to its budget, and polls for interruption inside episodes.

use std::sync::Mutex;

use tempfile::tempdir;
use trimtab::{Error, Grid, Monitor, check_monitored, run, sweep};

use super::{MASS, make_options, parse_scenario};

#[derive(Default)]
struct Stage {
    name: String,
    total: u64,
    units: u64,
    advance_count: u64,
    poll_count: u64,
}

/// Records each stage. With `interrupt_at`, it interrupts that stage after that many polls.
#[derive(Default)]
struct StageRecorder {
    stages: Mutex<Vec<Stage>>,
    interrupt_at: Option<(&'static str, u64)>,
}

impl StageRecorder {
    fn take_stage(self, name: &str) -> Stage {
        self.stages.into_inner().unwrap().into_iter().find(|stage| stage.name == name).unwrap()
    }
}

impl Monitor for StageRecorder {
    fn begin(&self, name: &str, total: u64) {
        self.stages.lock().unwrap().push(Stage {
            name: name.to_owned(),
            total,
            ..Stage::default()
        });
    }

    fn advance(&self, units: u64) {
        let mut stages = self.stages.lock().unwrap();
        let stage = stages.last_mut().unwrap();
        stage.units += units;
        stage.advance_count += u64::from(units > 0);
    }

    fn interrupted(&self) -> bool {
        let mut stages = self.stages.lock().unwrap();
        let stage = stages.last_mut().unwrap();
        stage.poll_count += 1;
        self.interrupt_at
            .is_some_and(|(name, count)| stage.name == name && stage.poll_count > count)
    }
}

#[test]
fn budget_options_cut_tuning() {
    let directory = tempdir().unwrap();
    let recorder = StageRecorder::default();
    let text = MASS.replace("[training]", "[training]\nsteps = 10_000");
    let mut options = make_options(directory.path(), &["ac-rl"]);
    options.steps = Some(20);
    options.episodes = Some(1);
    run(&parse_scenario(&text), &options, &recorder).unwrap();
    // ⌈40·√(20/10000)⌉ = 2 generations of 32 candidates. Their episodes fit one batch of 20 periods.
    let tuning = recorder.take_stage("tuning ac-rl");
    assert_eq!((tuning.total, tuning.units), (64, 64));
    assert!((64..=64 * 22).contains(&tuning.poll_count), "{}", tuning.poll_count);
}

#[test]
fn tuning_and_the_study_stop_inside_an_episode() {
    let text = MASS.replace("duration = 1", "duration = 100")
        + "[ac-rl]\nouter = { force = \"-5*x - 3*v\" }";
    for (kind, name) in [("ac-rl", "tuning ac-rl"), ("policy", "evaluating")] {
        let recorder =
            StageRecorder { interrupt_at: Some((name, 100)), ..StageRecorder::default() };
        let result = run(
            &parse_scenario(&text),
            &make_options(tempdir().unwrap().path(), &[kind]),
            &recorder,
        );
        assert!(matches!(result, Err(Error::Interrupted)));
        // An episode has 2,000 periods, and none has ended.
        let stage = recorder.take_stage(name);
        assert!(stage.units == 0 && stage.poll_count < 200, "{name}: {}", stage.poll_count);
    }
}

#[test]
fn check_stops_at_any_poll() {
    let scenario =
        parse_scenario(&format!("{MASS}[uncertainty]\neffectiveness.force = 0.5\ndelay = 0.07"));
    let recorder = StageRecorder::default();
    check_monitored(&scenario, &recorder).unwrap();
    let poll_count = recorder.take_stage("checking").poll_count;
    assert!(poll_count > 40);
    for count in (0..poll_count).step_by(5) {
        let recorder =
            StageRecorder { interrupt_at: Some(("checking", count)), ..StageRecorder::default() };
        assert!(matches!(check_monitored(&scenario, &recorder), Err(Error::Interrupted)));
        assert_eq!(recorder.take_stage("checking").poll_count, count + 1);
    }
}

#[test]
fn sweep_reports_progress_within_a_run() {
    let directory = tempdir().unwrap();
    let recorder = StageRecorder::default();
    let options = make_options(directory.path(), &["policy"]);
    sweep(&parse_scenario(MASS), &Grid::default(), &options, &recorder).unwrap();
    let stage = recorder.take_stage("sweeping");
    assert!(stage.units == stage.total && stage.advance_count > 10);
}
