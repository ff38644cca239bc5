//! The `trimtab` executable as a child process. The landing benchmark also uses this file.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

pub fn create_command() -> Command {
    Command::new(env!("CARGO_BIN_EXE_trimtab"))
}

/// Runs `command` with `--json`, asserts that it succeeds, and parses its standard output.
pub fn run_for_json(command: &mut Command) -> Value {
    let output = command.arg("--json").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// A `trimtab serve` process for a quadrotor's controller.
pub struct Server {
    child: Child,
    responses: BufReader<ChildStdout>,
}

impl Server {
    /// Serves the controller `name` of the run in `output_directory`.
    pub fn start(output_directory: &Path, name: &str) -> Self {
        let mut child = create_command()
            .arg("serve")
            .arg(output_directory.join(format!("controllers/{name}.safetensors")))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        Self { responses: BufReader::new(child.stdout.take().unwrap()), child }
    }

    fn send_request(&mut self, request: &Value) -> Value {
        self.child.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
        let mut line = String::new();
        self.responses.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }

    pub fn reset(&mut self) {
        assert_eq!(self.send_request(&json!({"reset": true})), json!({"status": "ok"}));
    }

    pub fn step(&mut self, y: [f64; 12]) -> [f64; 4] {
        serde_json::from_value(self.send_request(&json!({"y": y}))["u"].take()).unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // `wait` closes standard input first, which ends the server.
        self.child.wait().unwrap();
    }
}
