//! What protects a user's work: kept files, self-tests that can fail, interruption, and `check`.

mod evidence;
mod files;
mod interruption;
mod self_test;

use std::path::Path;
use std::sync::Mutex;

use trimtab::{Monitor, Options, Scenario};

/// An unstable mass.
const MASS: &str = r#"
[plant]
inputs.force = { min = -10, max = 10 }
states.x = { rate = "v", start = [-1, 1] }
states.v = { rate = "force + 2*x - 0.2*v" }
[training]
hidden = [8]
environments = 16
rollout = 8
[task]
period = 0.05
duration = 1
cost = "x^2 + 0.1*v^2"
"#;

fn parse_scenario(text: &str) -> Scenario {
    Scenario::parse("scenario", text).unwrap()
}

/// The smallest budget for a run of these controllers.
fn make_options(directory: &Path, kinds: &[&str]) -> Options {
    let mut options = Options::new(directory);
    options.steps = Some(1);
    options.episodes = Some(1);
    options.threads = Some(1);
    options.controllers = Some(kinds.iter().map(ToString::to_string).collect());
    options
}

#[derive(Default)]
struct NoteRecorder(Mutex<String>);

impl Monitor for NoteRecorder {
    fn note(&self, message: &str) {
        self.0.lock().unwrap().push_str(message);
    }
}
