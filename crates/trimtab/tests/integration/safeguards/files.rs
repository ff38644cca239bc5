//! No input and no trained controller is lost, and no option is ignored.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::tempdir;
use trimtab::explore::{Goal, Settings, explore};
use trimtab::{Algorithm, Controller, Grid, Options, Scenario, Silent, adapt, run, sweep, train};

use super::{MASS, NoteRecorder, make_options, parse_scenario};

const POLICY: &str = "controllers/policy.safetensors";
const ADAPTIVE: &str = "controllers/adaptive.safetensors";
const RUN_FILES: [&str; 5] = [POLICY, ADAPTIVE, "results.json", "report.html", "as-run.toml"];

fn read_files(directory: &Path, paths: &[&str]) -> Vec<Vec<u8>> {
    paths.iter().map(|path| fs::read(directory.join(path)).unwrap()).collect()
}

fn count_archives(directory: &Path) -> usize {
    fs::read_dir(directory.join("superseded")).map_or(0, Iterator::count)
}

fn run_policy_and_adaptive(directory: &Path) -> Vec<Vec<u8>> {
    let options = make_options(directory, &["policy", "adaptive"]);
    run(&parse_scenario(MASS), &options, &Silent).unwrap();
    read_files(directory, &RUN_FILES)
}

fn train_policy(directory: &Path, seed: u64) -> PathBuf {
    let mut options = Options::new(directory);
    options.steps = Some(1);
    options.seed = seed;
    train(&parse_scenario(MASS), &options, &Silent).unwrap().controller
}

#[test]
fn run_with_fewer_controllers_keeps_the_others_and_their_results() {
    let directory = tempdir().unwrap();
    let out = directory.path();
    let notes = NoteRecorder::default();
    let first_files = run_policy_and_adaptive(out);
    run_policy_and_adaptive(out);
    assert_eq!(count_archives(out), 0, "an identical run supersedes nothing");

    for _ in 0..2 {
        run(&parse_scenario(MASS), &make_options(out, &["policy"]), &notes).unwrap();
    }
    assert!(fs::read(out.join(ADAPTIVE)).unwrap() == first_files[1]);
    assert!(read_files(&out.join("superseded/1"), &RUN_FILES) == first_files);
    assert_eq!(count_archives(out), 1);
    assert!(notes.0.lock().unwrap().contains("kept the earlier `adaptive` in"));
}

#[test]
fn run_with_another_seed_budget_or_scenario_archives_the_earlier_run() {
    let heavier = MASS.replace("force + 2*x", "0.5*force + 2*x");
    for (seed, steps, text) in [(1, 1, MASS), (0, 500, MASS), (0, 1, &heavier)] {
        let directory = tempdir().unwrap();
        let out = directory.path();
        let first_files = run_policy_and_adaptive(directory.path());
        let mut options = make_options(out, &["policy"]);
        options.seed = seed;
        options.steps = Some(steps);
        run(&parse_scenario(text), &options, &Silent).unwrap();
        assert!(read_files(&out.join("superseded/1"), &RUN_FILES) == first_files);
        assert!(fs::read(out.join(POLICY)).unwrap() != first_files[0]);
        assert_eq!(
            out.join(ADAPTIVE).exists(),
            text == MASS,
            "one for another scenario must not stay"
        );
    }
}

#[test]
fn train_archives_each_earlier_policy_with_its_scenario() {
    let directory = tempdir().unwrap();
    let policies = [0, 1, 2].map(|seed| fs::read(train_policy(directory.path(), seed)).unwrap());
    for (archive, policy) in ["superseded/1", "superseded/2"].into_iter().zip(policies) {
        let expected = [policy, MASS.into()];
        assert!(read_files(&directory.path().join(archive), &[POLICY, "as-run.toml"]) == expected);
    }
}

#[test]
fn explore_archives_the_earlier_mixture() {
    let directory = tempdir().unwrap();
    let explore_with = |seed: u64| {
        let training = [("steps".to_owned(), 2000.into())].into_iter().collect();
        let out = Some(directory.path().to_owned());
        let epochs = Some(3);
        let samples = Some(2000);
        let settings = Settings { out, epochs, samples, training, seed, ..Settings::default() };
        explore(&parse_scenario(MASS), &Goal::default(), &settings, &Silent).unwrap()
    };
    let mixture = explore_with(0).mixture;
    let mut paths: Vec<_> =
        mixture.iter().filter_map(|member| member.controller.as_ref()?.to_str()).collect();
    assert!(!paths.is_empty());
    paths.extend(["exploration.json", "visited.csv"]);
    let first_files = read_files(directory.path(), &paths);
    explore_with(1);
    assert!(read_files(&directory.path().join("superseded/1"), &paths) == first_files);
}

#[test]
fn jobs_reject_outputs_that_are_inputs() {
    let directory = tempdir().unwrap();
    let out = directory.path();
    let first_files = run_policy_and_adaptive(directory.path());
    let assert_rejected =
        |error: trimtab::Error| assert!(error.to_string().contains("is an input"), "{error}");
    let scenario = parse_scenario(MASS);
    let policy = Controller::load(out.join(POLICY)).unwrap();

    let mut options = make_options(out, &["policy", "adaptive"]);
    options.reference = Some(policy.clone());
    options.seed = 1;
    assert_rejected(run(&scenario, &options, &Silent).unwrap_err());
    assert_rejected(adapt(&scenario, &policy).unwrap().save(out.join(POLICY)).unwrap_err());

    fs::write(out.join("main.toml"), "include = \"as-run.toml\"\ntitle = \"changed\"").unwrap();
    let including = Scenario::load(out.join("main.toml")).unwrap();
    let mut options = make_options(out, &["policy"]);
    options.algorithm = Some(Algorithm::A2c);
    assert_rejected(run(&including, &options, &Silent).unwrap_err());
    assert_rejected(train(&including, &Options::new(out), &Silent).unwrap_err());
    assert_rejected(adapt(&including, &policy).unwrap().save(out.join("as-run.toml")).unwrap_err());

    fs::write(out.join("sweep.json"), MASS).unwrap();
    let misnamed = Scenario::load(out.join("sweep.json")).unwrap();
    assert_rejected(sweep(&misnamed, &Grid::default(), &options, &Silent).unwrap_err());
    assert!(read_files(out, &RUN_FILES) == first_files);
}

#[test]
fn run_accepts_inputs_that_it_leaves_unchanged() {
    let directory = tempdir().unwrap();
    let out = directory.path();
    let first_files = run_policy_and_adaptive(directory.path());
    let mut options = make_options(out, &["policy"]);
    options.policy = Some(Controller::load(out.join(POLICY)).unwrap());
    options.steps = None;
    run(&Scenario::load(out.join("as-run.toml")).unwrap(), &options, &Silent).unwrap();
    assert!(read_files(out, &[POLICY, "as-run.toml"]) == [&first_files[0][..], MASS.as_bytes()]);
}

#[test]
fn save_archives_a_different_controller_and_no_other_file_type_replaces_one() {
    let directory = tempdir().unwrap();
    let out = directory.path();
    let first_files = run_policy_and_adaptive(directory.path());
    let scenario = parse_scenario(MASS);
    let policy = Controller::load(out.join(POLICY)).unwrap();
    policy.save(out.join(POLICY)).unwrap();
    assert_eq!(count_archives(out), 0);

    let adapted = adapt(&scenario, &policy).unwrap();
    (0..2).for_each(|_| adapted.save(out.join(ADAPTIVE)).unwrap());
    assert!(read_files(&out.join("superseded/1"), &RUN_FILES) == first_files);
    assert_eq!(count_archives(out), 1);

    let error = policy.save(out.join("as-run.toml")).unwrap_err();
    assert!(error.to_string().contains("is not a controller file"), "{error}");

    let path = out.join("elsewhere/mine");
    policy.save(&path).and_then(|()| adapted.save(&path)).unwrap();
    assert!(fs::read(out.join("elsewhere/superseded/1/mine")).unwrap() == first_files[0]);
    assert!(scenario.save(&path).unwrap_err().to_string().contains("is a controller file"));
    assert!(fs::read(&path).unwrap() == adapted.to_bytes());
}

#[test]
fn run_rejects_options_that_no_controller_uses() {
    let directory = tempdir().unwrap();
    let policy =
        Some(Controller::load(train_policy(&directory.path().join("trained"), 0)).unwrap());
    let with_outer = format!("{MASS}[ac-rl]\nouter = {{ force = \"-5*x - 3*v\" }}");
    let cases = [("reference", "policy", MASS), ("policy", "ac-rl", &with_outer)];
    for (name, kind, text) in cases {
        let mut options = make_options(&directory.path().join("out"), &[kind]);
        match name {
            "reference" => options.reference.clone_from(&policy),
            _ => options.policy.clone_from(&policy),
        }
        let error = run(&parse_scenario(text), &options, &Silent).unwrap_err();
        assert!(error.to_string().ends_with(&format!("uses the option `{name}`")), "{error}");
    }
    assert!(!directory.path().join("out").exists());
}

#[test]
fn run_notes_a_budget_that_no_controller_uses() {
    let directory = tempdir().unwrap();
    let notes = NoteRecorder::default();
    let mut options = make_options(directory.path(), &["gpc"]);
    options.algorithm = Some(Algorithm::A2c);
    run(&parse_scenario(MASS), &options, &notes).unwrap();
    let notes = notes.0.into_inner().unwrap();
    assert!(notes.contains("option `steps`") && notes.contains("option `algorithm`"), "{notes}");
}
