//! Signals during training: the exit code, the checkpoint, and the resumed result.

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::thread;
use std::time::Duration;

use crate::workspace::Workspace;

const TRAINING_STEPS: u64 = 1_000_000;
/// Each training iteration has 64 steps, so a checkpoint is never far away.
const SCENARIO: &str = r#"
[plant]
inputs.u = { min = -1, max = 1 }
states.x = { rate = "u - x", start = [-1, 1] }

[task]
period = 0.1
duration = 2
cost = "x^2"

[training]
hidden = [4]
environments = 16
rollout = 4
epochs = 1
"#;
const MAX_INTERRUPT_ATTEMPTS: usize = 10;
const POLL_INTERVAL: Duration = Duration::from_millis(1);
const SIGKILL: i32 = 9;

fn format_train_command(output_directory: &str) -> String {
    format!("train lag.toml --steps {TRAINING_STEPS} --threads 1 --out {output_directory}")
}

fn send_sigint(child: &Child) {
    let status = Command::new("kill").args(["-INT", &child.id().to_string()]).status().unwrap();
    assert!(status.success());
}

/// Reads the standard error of `child` up to the first line that satisfies `predicate`.
fn wait_for_line(child: &mut Child, predicate: impl Fn(&str) -> bool) -> String {
    let lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    lines.map(Result::unwrap).find(|line| predicate(line)).expect("the process ended first")
}

/// The step in a note such as "resuming the training of `policy` at step 8192".
fn parse_resumed_step(stderr: &str) -> u64 {
    let note = stderr.lines().find(|line| line.contains("resuming")).expect(stderr);
    note.rsplit(' ').next().unwrap().parse().expect(note)
}

/// Starts a training, and sends it SIGINT. Repeats if it saved no checkpoint within
/// `CHECKPOINT_TIMEOUT`, which can happen on a loaded machine.
fn interrupt_until_checkpoint(workspace: &Workspace, output_directory: &str) {
    let directory = workspace.get_path(output_directory);
    for _ in 0..MAX_INTERRUPT_ATTEMPTS {
        let mut child = workspace.spawn(&format_train_command(output_directory));
        // The signal handler is installed before the output directory is created.
        while !directory.exists() {
            assert!(child.try_wait().unwrap().is_none(), "the process ended before training");
            thread::sleep(POLL_INTERVAL);
        }
        send_sigint(&child);
        assert_eq!(child.wait_with_output().unwrap().status.code(), Some(130));
        if fs::read_dir(directory.join("checkpoints")).is_ok_and(|files| files.count() > 0) {
            return;
        }
        fs::remove_dir_all(&directory).unwrap();
    }
    panic!("no checkpoint after {MAX_INTERRUPT_ATTEMPTS} interruptions");
}

#[test]
fn training_resumes_to_identical_bytes_after_sigint_and_sigkill() {
    let workspace = Workspace::new();
    let command = format_train_command("resumed");
    let policy_path = workspace.get_path("resumed/controllers/policy.safetensors");

    workspace.write_file("lag.toml", SCENARIO);
    interrupt_until_checkpoint(&workspace, "resumed");
    assert!(!policy_path.exists(), "the training ended before SIGINT");

    // The second process has restored the checkpoint and holds the directory's lock when it is killed.
    let mut child = workspace.spawn(&command);
    let checkpoint_step =
        parse_resumed_step(&wait_for_line(&mut child, |line| line.contains("resuming")));
    assert!((1..TRAINING_STEPS).contains(&checkpoint_step), "{checkpoint_step}");
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().signal(), Some(SIGKILL));
    assert!(!policy_path.exists(), "the training ended before SIGKILL");

    let resumed = workspace.run_successfully(&command);
    assert_eq!(parse_resumed_step(&resumed.stderr), checkpoint_step);
    assert!(!workspace.get_path("resumed/checkpoints").exists());

    let uninterrupted = workspace.run_successfully(&format_train_command("uninterrupted"));
    assert!(!uninterrupted.stderr.contains("resuming"));
    let expected_path = workspace.get_path("uninterrupted/controllers/policy.safetensors");
    assert!(fs::read(policy_path).unwrap() == fs::read(expected_path).unwrap());
}

#[test]
fn sigint_ends_iteration_that_does_not_poll() {
    let workspace = Workspace::new();
    // One iteration of this training takes hours.
    let training =
        "[training]\nhidden = [2048, 2048]\nepochs = 1000\nenvironments = 1024\nrollout = 256";
    workspace.write_file("slow.toml", &(workspace.run_successfully("new crane").stdout + training));
    let mut child = workspace.spawn("train slow.toml --threads 1");
    // In a pipe, progress is printed as lines.
    wait_for_line(&mut child, |line| line.starts_with("training policy") && line.ends_with(" 0%"));
    send_sigint(&child);
    assert_eq!(child.wait().unwrap().code(), Some(130));
}
