//! The runs of a sweep, in a form that can be sent to a cluster.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::controller::layout::list_existing_run_paths;
use crate::job::cluster::{Bytes, encode};
use crate::{Controller, Error, Monitor, Options, Result, Scenario, Silent, run};

/// The relative path and the content of each file of a run, or the message of its error.
pub(crate) type RunFiles = Result<Vec<(PathBuf, Bytes)>, String>;

#[derive(Serialize, Deserialize)]
pub(crate) struct SweepJob {
    shared: SharedOptions,
    /// The scenario's text and the seed of each run.
    pub(super) runs: Vec<(String, u64)>,
    /// The largest number of controllers in a run, for progress estimates.
    pub(super) max_controller_count: usize,
}

/// What all runs have in common. The names of the runs' directories depend on its encoding.
#[derive(Serialize, Deserialize)]
pub(super) struct SharedOptions {
    name: String,
    steps: Option<u64>,
    episodes: Option<u64>,
    controllers: Option<Vec<String>>,
    /// The files of the given policy and reference; empty where there is none.
    given: [Bytes; 2],
}

impl SharedOptions {
    pub(super) fn new(scenario_name: &str, options: &Options) -> Self {
        Self {
            name: scenario_name.to_owned(),
            steps: options.steps,
            episodes: options.episodes,
            controllers: options.controllers.clone(),
            given: options.encode_given_controllers().map(Bytes),
        }
    }
}

impl SweepJob {
    pub(super) fn new(shared: SharedOptions) -> Self {
        Self { shared, runs: Vec::new(), max_controller_count: 0 }
    }

    /// A hash of all that the results for `scenario_text` depend on, except the seed.
    pub(super) fn compute_fingerprint(&self, scenario_text: &str) -> String {
        let digest =
            Sha256::digest(encode(&(env!("CARGO_PKG_VERSION"), &self.shared, scenario_text)));
        digest[..8].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Does the run with this `index` in `directory`. Returns the error message if its computation fails.
    pub(super) fn run(
        &self,
        index: usize,
        directory: &Path,
        thread_count: usize,
        monitor: &dyn Monitor,
    ) -> Result<Option<String>> {
        let SharedOptions { name, steps, episodes, controllers, given } = &self.shared;
        let (text, seed) = &self.runs[index];
        let [policy, reference] = given.each_ref().map(|Bytes(bytes)| {
            (!bytes.is_empty()).then(|| Controller::from_bytes(bytes)).transpose()
        });
        let options = Options {
            seed: *seed,
            threads: Some(thread_count as u64),
            steps: *steps,
            episodes: *episodes,
            controllers: controllers.clone(),
            policy: policy?,
            reference: reference?,
            ..Options::new(directory)
        };
        match run(&Scenario::parse_named(Some(name), text)?, &options, monitor) {
            Err(Error::Failed { message, .. }) => Ok(Some(message)),
            other => other.map(|_| None),
        }
    }

    /// Does one run in a temporary directory, and returns its files.
    pub(crate) fn run_shard(&self, index: usize) -> Result<RunFiles> {
        let temporary =
            tempfile::tempdir().map_err(Error::map_write_error(&std::env::temp_dir()))?;
        let directory = temporary.path();
        if let Some(message) = self.run(index, directory, 1, &Silent)? {
            return Ok(Err(message));
        }
        let read_file =
            |path: PathBuf| fs::read(directory.join(&path)).map(|bytes| (path, Bytes(bytes)));
        let files = list_existing_run_paths(directory).into_iter().map(read_file);
        files.collect::<Result<_, _>>().map(Ok).map_err(Error::map_write_error(directory))
    }
}
