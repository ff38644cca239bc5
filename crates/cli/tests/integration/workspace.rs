//! A temporary working directory in which tests run `trimtab` commands.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use tempfile::TempDir;

use crate::process::create_command;

pub struct Workspace(TempDir);

pub struct CommandOutput {
    pub exit_code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Workspace {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn get_path(&self, relative_path: &str) -> PathBuf {
        self.0.path().join(relative_path)
    }

    pub fn write_file(&self, relative_path: &str, text: &str) {
        fs::write(self.get_path(relative_path), text).unwrap();
    }

    /// Starts `trimtab` with the space-separated `arguments`, and with all three streams piped.
    pub fn spawn(&self, arguments: &str) -> Child {
        create_command()
            .args(arguments.split(' '))
            .current_dir(self.0.path())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    pub fn run(&self, arguments: &str) -> CommandOutput {
        self.run_with_input(arguments, "")
    }

    pub fn run_with_input(&self, arguments: &str, input: &str) -> CommandOutput {
        let mut child = self.spawn(arguments);
        child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = child.wait_with_output().unwrap();
        CommandOutput {
            exit_code: output.status.code().unwrap(),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Like [`run`](Self::run), and asserts that the exit code is 0.
    pub fn run_successfully(&self, arguments: &str) -> CommandOutput {
        let output = self.run(arguments);
        assert_eq!(output.exit_code, 0, "{arguments}: {}", output.stderr);
        output
    }
}
