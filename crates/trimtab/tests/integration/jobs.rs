//! Whole runs on small budgets: determinism, resumption, settings and files.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tempfile::{TempDir, tempdir};
use trimtab::{
    Cluster, Controller, Error, Grid, Monitor, Options, Outcome, Results, Scenario, ShardResult,
    Silent, Status,
};

/// A mass on a hardening spring, which must come to rest at the origin against a steady push.
const SPRING: &str = r#"
title = "A <script>spring</script>"
[plant]
parameters = { stiffness = 1.0 }
inputs.force = { min = -6, max = 6, unit = "<b>N</b>" }
states.x = { rate = "v", start = [-1, 1] }
states.v = { rate = "force - 1 - stiffness*x^3" }
[task]
period = 0.1
duration = 4
cost = "x^2 + 0.1*v^2"
success = { when = "abs(x) < 0.05", hold = 1, at_end = true }
[uncertainty]
effectiveness.force = [0.5, 1]
parameters.stiffness = "±50%"
noise.x = 0.01
[[case]]
name = "nominal"
[[case]]
name = "half & <i>noisy</i>"
effectiveness.force = 0.5
noise.x = 0.01
[study]
episodes = 200
[training]
steps = 300_000
robust_steps = 900_000
environments = 100
rollout = 16
learning_rate = 0.002
hidden = [24, 9]
"#;

fn parse_spring(extra_text: &str) -> Scenario {
    Scenario::parse("spring", &format!("{SPRING}{extra_text}")).unwrap()
}

fn run_in_temporary_directory(scenario: &Scenario) -> (TempDir, Results) {
    let directory = tempdir().unwrap();
    let results = trimtab::run(scenario, &Options::new(directory.path()), &Silent).unwrap();
    (directory, results)
}

/// The bytes of `results.json` and of each controller, by file name.
fn read_outputs(directory: &Path) -> BTreeMap<String, Vec<u8>> {
    let controllers =
        fs::read_dir(directory.join("controllers")).unwrap().map(|entry| entry.unwrap().path());
    let paths = controllers.chain([directory.join("results.json")]);
    paths
        .map(|path| (path.file_name().unwrap().to_str().unwrap().into(), fs::read(path).unwrap()))
        .collect()
}

fn load_controller(directory: &TempDir, name: &str) -> Controller {
    Controller::load(directory.path().join(format!("controllers/{name}.safetensors"))).unwrap()
}

fn get_success_rate(results: &Results, case: usize, name: &str) -> f64 {
    results.rows().nth(case).unwrap().iter().find(|cell| cell.controller == name).unwrap().success
}

/// Interrupts after this many polls.
struct InterruptAt(AtomicUsize);

impl Monitor for InterruptAt {
    fn interrupted(&self) -> bool {
        self.0
            .fetch_update(Ordering::Relaxed, Ordering::Relaxed, |remaining| {
                remaining.checked_sub(1)
            })
            .is_err()
    }
}

/// Interrupts the stage of this name after this many reports of progress.
struct InterruptStage {
    name: &'static str,
    report_limit: usize,
    /// The name of each stage so far, and its number of reports.
    stages: Mutex<Vec<(String, usize)>>,
}

impl InterruptStage {
    fn new(name: &'static str, report_limit: usize) -> Self {
        Self { name, report_limit, stages: Mutex::default() }
    }
}

impl Monitor for InterruptStage {
    fn begin(&self, stage: &str, _total: u64) {
        self.stages.lock().unwrap().push((stage.to_owned(), 0));
    }

    fn advance(&self, _units: u64) {
        self.stages.lock().unwrap().last_mut().unwrap().1 += 1;
    }

    fn interrupted(&self) -> bool {
        let stages = self.stages.lock().unwrap();
        stages.last().is_some_and(|(name, count)| name == self.name && *count >= self.report_limit)
    }
}

#[test]
fn run_shows_that_only_adaptive_controllers_survive_the_fault() {
    let (directory, results) = run_in_temporary_directory(&parse_spring(""));
    assert!(results.controllers.iter().all(|kind| get_success_rate(&results, 0, kind) > 0.98));
    assert!(
        get_success_rate(&results, 1, "ac-rl") > 0.98
            && get_success_rate(&results, 1, "fixed-gain") < 0.1
    );
    assert!(get_success_rate(&results, 1, "adaptive") > 0.98);
    let [stiffness, effectiveness] = &results.learned.parameters[..] else {
        panic!("{:?}", results.learned)
    };
    assert!(
        effectiveness.trusted && (effectiveness.value - 0.5).abs() < 0.01 && stiffness.truth == 1.0
    );
    let regret = |column: usize| results.rows().nth(1).unwrap()[column].regret;
    assert!(regret(2) < regret(1));

    let page = fs::read_to_string(directory.path().join("report.html")).unwrap();
    assert!(
        !["<script", "<b>N", "<i>", "src=", "href="].iter().any(|markup| page.contains(markup))
    );
    assert!(page.find("adaptive succeeds").unwrap() < page.find("<svg").unwrap());
}

#[test]
fn train_learns_with_kl_penalty_and_relu() {
    let scenario = Scenario::parse(
        "spring",
        &format!("{SPRING}surrogate = \"kl-penalty\"\nactivation = \"relu\""),
    )
    .unwrap();
    let trained =
        trimtab::train(&scenario, &Options::new(tempdir().unwrap().path()), &Silent).unwrap();
    let curve = trained.training.curve;
    assert!(curve[0].success < 0.2 && curve.last().unwrap().success > 0.9);
}

#[test]
fn run_output_depends_on_the_seed_and_not_on_threads() {
    // This minibatch is shared among threads, and leaves a last one of a single sample.
    let scenario = parse_spring("minibatch = 1599\n[ac-rl]\ngenerations = 2");
    let run_with = |threads: u64, seed: u64| {
        let directory = tempdir().unwrap();
        let mut options = Options::new(directory.path());
        options.seed = seed;
        options.steps = Some(50_000);
        options.controllers =
            Some(["policy", "meta", "ac-rl", "adaptive"].map(String::from).into());
        options.threads = Some(threads);
        trimtab::run(&scenario, &options, &Silent).unwrap();
        read_outputs(directory.path())
    };
    let single = run_with(1, 7);
    assert!(single == run_with(2, 7) && single == run_with(5, 7));
    assert!(single.iter().zip(run_with(2, 8)).all(|(a, b)| *a.1 != b.1));
}

#[test]
fn run_interrupted_in_every_stage_equals_an_uninterrupted_run() {
    let scenario = parse_spring("");
    let (uninterrupted, _) = run_in_temporary_directory(&scenario);
    let directory = tempdir().unwrap();
    let mut earlier = Options::new(directory.path());
    (earlier.seed, earlier.steps) = (1, Some(1));
    trimtab::run(&scenario, &earlier, &Silent).unwrap();
    let before = read_outputs(directory.path());

    let interruptions = [
        ("checking", 0),
        ("training policy", 100),
        ("training reference", 50),
        ("designing the inner loops", 0),
        ("tuning ac-rl", 80),
        ("training adaptive", 300),
        ("evaluating", 10),
        ("writing the report", 0),
    ];
    for (stage, report_limit) in interruptions {
        let monitor = InterruptStage::new(stage, report_limit);
        let stopped = trimtab::run(&scenario, &Options::new(directory.path()), &monitor);
        assert!(matches!(stopped, Err(Error::Interrupted)), "{stage}");
        assert!(read_outputs(directory.path()) == before);
    }
    let monitor = InterruptStage::new("", 0);
    trimtab::run(&scenario, &Options::new(directory.path()), &monitor).unwrap();
    // Only the study is left. Any other stage reports once, where it resumes.
    let stages = monitor.stages.into_inner().unwrap();
    assert!(stages.iter().all(|(name, count)| *count <= 1 || name == "evaluating"), "{stages:?}");
    assert!(read_outputs(directory.path()) == read_outputs(uninterrupted.path()));
    assert!(!directory.path().join("checkpoints").exists());
}

#[test]
fn train_rejects_a_damaged_checkpoint() {
    let scenario = parse_spring("");
    let directory = tempdir().unwrap();
    let options = Options::new(directory.path());
    trimtab::train(&scenario, &options, &InterruptAt(1.into())).unwrap_err();
    let path =
        fs::read_dir(directory.path().join("checkpoints")).unwrap().next().unwrap().unwrap().path();
    let mut bytes = fs::read(&path).unwrap();
    bytes[500] ^= 1;
    fs::write(path, bytes).unwrap();
    assert!(
        trimtab::train(&scenario, &options, &Silent).unwrap_err().to_string().contains("damaged")
    );
}

#[test]
fn run_uses_given_policies_and_gains_unchanged() {
    let (first, results) = run_in_temporary_directory(&parse_spring(""));
    let design = results.design.as_ref().unwrap();
    let fixed = format!(
        "[ac-rl]\nfeedback = {:?}\nlyapunov_weight = {:?}\ngamma = {:?}\nbeta = {:?}\nmu = {:?}",
        design.feedback, design.lyapunov_weight, design.gamma, design.beta, design.mu
    );
    let directory = tempdir().unwrap();
    let mut options = Options::new(directory.path());
    options.policy = Some(load_controller(&first, "policy"));
    options.reference = Some(load_controller(&first, "reference"));
    let again = trimtab::run(&parse_spring(&fixed), &options, &Silent).unwrap();
    assert!(again.training.is_empty());
    for (again, first) in again.cells.iter().zip(&results.cells) {
        // `adaptive` is now under the reference policy, where it had a network of its own.
        assert!(
            if again.controller == "adaptive" { again.success > 0.9 } else { again == first },
            "{again:?}"
        );
    }

    let error = trimtab::run(&Scenario::load("crane").unwrap(), &options, &Silent).unwrap_err();
    assert!(error.is_bad_input() && error.to_string().contains("does not fit"));
    let weaker = Scenario::parse("spring", &SPRING.replace("max = 6", "max = 3")).unwrap();
    assert!(
        trimtab::run(&weaker, &options, &Silent).unwrap_err().to_string().contains("from -6 to 6")
    );
    assert!(
        trimtab::train(&parse_spring(""), &Options::new(directory.path()), &Silent)
            .unwrap_err()
            .to_string()
            .contains("holds a run")
    );
}

#[test]
fn controller_rejects_damaged_files_and_bounds_its_inputs_on_lost_readings() {
    let (directory, _) = run_in_temporary_directory(&parse_spring("[ac-rl]\ngenerations = 2"));
    let path = directory.path().join("controllers/ac-rl.safetensors");
    let copy = directory.path().join("copy");
    let bytes = fs::read(&path).unwrap();
    Controller::load(&path).unwrap().save(&copy).unwrap();
    assert!(fs::read(&copy).unwrap() == bytes);
    for index in (0..bytes.len()).step_by(13) {
        let mut flipped = bytes.clone();
        flipped[index] ^= 1 << (index % 8);
        for damaged in [&flipped, &bytes[..index]] {
            fs::write(&copy, damaged).unwrap();
            assert!(
                Controller::load(&copy).is_err_and(|error| error.is_bad_input()),
                "byte {index}"
            );
        }
    }

    for name in ["policy", "fixed-gain", "ac-rl", "adaptive"] {
        let mut controller = load_controller(&directory, name);
        let description = controller.description().clone();
        assert_eq!(
            (description.name.as_str(), description.period, description.inputs[0].max),
            (name, Some(0.1), 6.0)
        );
        let first = controller.step(&[0.5, 0.0]).unwrap().0[0];
        for y in [
            [f32::NAN, 0.0],
            [f32::INFINITY, f32::NAN],
            [3e38, -3e38],
            [-3e38, 1e20],
            [0.1, 0.0],
            [0.1, 0.0],
        ] {
            let (u, status) = controller.step(&y).unwrap();
            assert!(u[0].abs() <= 6.0, "{name} at {y:?}");
            assert!(status.0 & Status::LOST_READING.0 != 0 || y[0] == 0.1);
        }
        assert!(controller.step(&[0.0]).is_err());
        controller.reset();
        assert_eq!(controller.step(&[0.5, 0.0]).unwrap(), (&[first][..], Status::OK));
    }
}

#[test]
fn run_builds_every_kind_and_each_worst_episode_reproduces() {
    let scenario = parse_spring("[ac-rl]\ngenerations = 8");
    let directory = tempdir().unwrap();
    let mut options = Options::new(directory.path());
    options.controllers = Some(vec!["all".to_owned()]);
    options.seed = 3;
    let results = trimtab::run(&scenario, &options, &Silent).unwrap();
    assert_eq!(results.lead(), "adaptive");
    for kind in ["integrator", "l1", "indirect", "meta", "oracle"] {
        assert!(
            get_success_rate(&results, 1, kind) > 0.9,
            "{kind}: {}",
            get_success_rate(&results, 1, kind)
        );
    }
    assert!(
        results.sweep.envelopes["ac-rl"] >= Some(50.0)
            && results.sweep.envelopes["fixed-gain"] < Some(50.0)
    );
    for cell in &results.cells {
        let controller = load_controller(&directory, &cell.controller);
        let episode =
            trimtab::fly(&scenario, &controller, Some(&cell.case), cell.worst.episode, 3).unwrap();
        assert_eq!(episode.outcome, cell.worst.outcome);
        assert_eq!(episode.outcome == Outcome::Success, cell.successes == cell.episodes);
    }
}

#[test]
fn controllers_predict_through_lost_and_implausible_readings() {
    let scenario = parse_spring("");
    let (directory, _) = run_in_temporary_directory(&parse_spring("[ac-rl]\ngenerations = 2"));
    for name in ["policy", "ac-rl", "adaptive"] {
        let mut controller = load_controller(&directory, name);
        let episode = trimtab::fly(&scenario, &controller, Some("nominal"), 0, 0).unwrap();
        for (k, row) in episode.rows.iter().enumerate() {
            let y = match k {
                4 | 5 => [f32::NAN; 2],
                7 => [1e9, row[2]],
                _ => [row[1], row[2]],
            };
            assert!(
                (controller.step(&y).unwrap().0[0] - row[3]).abs() < 0.05,
                "{name} at step {k}"
            );
        }
    }
}

/// Computes the shards locally in reverse order, and shard 0 twice.
#[derive(Debug)]
struct ReversedCluster;

impl Cluster for ReversedCluster {
    fn perform(
        &self,
        job: &[u8],
        shards: usize,
        report: &mut dyn FnMut(Option<ShardResult>) -> trimtab::Result<()>,
    ) -> trimtab::Result<()> {
        (0..shards)
            .rev()
            .chain((shards > 0).then_some(0))
            .try_for_each(|shard| report(Some((shard, trimtab::work(job, shard)?))))
    }
}

#[test]
fn run_on_a_cluster_equals_a_local_run() {
    // Enough episodes for two shards in a cell.
    let scenario =
        Scenario::parse("spring", &SPRING.replace("duration = 4", "duration = 1.2")).unwrap();
    let run_with = |cluster: Option<Arc<dyn Cluster>>| {
        let directory = tempdir().unwrap();
        let mut options = Options::new(directory.path());
        options.steps = Some(20_000);
        options.episodes = Some(33_000);
        options.cluster = cluster;
        options.controllers = Some(["adaptive", "oracle"].map(String::from).into());
        trimtab::run(&scenario, &options, &Silent).unwrap();
        read_outputs(directory.path())
    };
    assert!(run_with(None) == run_with(Some(Arc::new(ReversedCluster))));
}

#[test]
fn sweep_equals_its_runs_when_interrupted_or_on_a_cluster() {
    let scenario = parse_spring("");
    let vary = [
        ("training.learning_rate".to_owned(), vec![0.001.into(), 1e30.into()]),
        ("case.2.noise.x".to_owned(), vec![0.1.into()]),
    ];
    let grid = Grid { seeds: Some(vec![4, 5]), vary: vary.into() };
    let options = |directory: &TempDir| {
        let mut options = Options::new(directory.path());
        options.steps = Some(20_000);
        options.controllers = Some(vec!["policy".to_owned()]);
        options
    };
    let [local, remote, separate] = [(); 3].map(|()| tempdir().unwrap());
    let attempt = |polls: usize| {
        trimtab::sweep(&scenario, &grid, &options(&local), &InterruptAt(polls.into()))
    };
    assert!(matches!(attempt(30), Err(Error::Interrupted)));
    // An interrupted study restarts from its beginning, so some attempt must last for a whole one on each thread.
    let results = (5..25).find_map(|round| attempt(1 << round).ok()).unwrap();
    assert_eq!(
        results.runs.iter().map(|run| run.error.is_some()).collect::<Vec<_>>(),
        [false, false, true, true]
    );

    let mut on_cluster = options(&remote);
    on_cluster.cluster = Some(Arc::new(ReversedCluster));
    assert_eq!(
        trimtab::sweep(&scenario, &grid, &on_cluster, &Silent).unwrap().to_json(),
        results.to_json()
    );

    let text =
        SPRING.replace("0.002", "0.001").replace("0.5\nnoise.x = 0.01", "0.5\nnoise.x = 0.1");
    let mut single = options(&separate);
    single.seed = 5;
    assert_eq!(
        trimtab::run(&Scenario::parse("spring", &text).unwrap(), &single, &Silent).unwrap().cells,
        results.runs[1].cells
    );
    assert!(
        [&local, &remote]
            .iter()
            .all(|directory| read_outputs(&directory.path().join(&results.runs[1].directory))
                == read_outputs(separate.path()))
    );
}
