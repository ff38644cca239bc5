//! The options of a long job.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::ThreadPool;
use trimtab_scenario::{MAX_EPISODES, MAX_TRAINING_STEPS};

use crate::{Algorithm, Cluster, Controller, Error, Result, Scenario};
use trimtab_support::validate::check_count_range;

const MAX_THREADS: u64 = 1024;

/// The options of a job on a scenario. By default the scenario's settings hold, with seed 0.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// The directory for the results, and for checkpoints until then. By default it is under `out`.
    pub out: Option<PathBuf>,
    /// Determines every random number.
    pub seed: u64,
    /// The number of threads; by default one for each core. It does not change the results.
    pub threads: Option<u64>,
    /// The algorithm for the nominal policies, instead of the scenario's.
    pub algorithm: Option<Algorithm>,
    /// Training steps for each policy, instead of the scenario's. Fewer also shorten tuning.
    pub steps: Option<u64>,
    /// Episodes for each case, instead of the scenario's. It also caps those of each candidate in tuning.
    pub episodes: Option<u64>,
    /// The names of the controllers to compare, or `all`, instead of the scenario's.
    pub controllers: Option<Vec<String>>,
    /// A controller that is evaluated as `policy`, and is the outer loop of the adaptive controllers. None of them is then trained.
    pub policy: Option<Controller>,
    /// Another outer loop for `adaptive`, `ac-rl` and the others that follow a reference system.
    pub reference: Option<Controller>,
    /// Computes the episodes of a run, or the runs of a sweep.
    pub cluster: Option<Arc<dyn Cluster>>,
}

impl Options {
    /// The defaults, except for the output directory `out`.
    pub fn new(out: impl Into<PathBuf>) -> Self {
        Self { out: Some(out.into()), ..Self::default() }
    }

    pub(crate) fn get_output_directory(&self, default_name: &str) -> PathBuf {
        self.out.clone().unwrap_or_else(|| Path::new("out").join(default_name))
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let counts = [
            ("steps", self.steps, MAX_TRAINING_STEPS),
            ("episodes", self.episodes, MAX_EPISODES),
            ("threads", self.threads, MAX_THREADS),
        ];
        counts
            .into_iter()
            .try_for_each(|(name, count, max)| check_count_range(name, count.unwrap_or(1), max))
    }

    pub(crate) fn create_thread_pool(&self) -> Result<ThreadPool> {
        self.validate()?;
        let threads =
            rayon::ThreadPoolBuilder::new().num_threads(self.threads.unwrap_or(0) as usize);
        threads.build().map_err(|error| Error::Failed {
            message: format!("cannot start the threads: {error}"),
            help: "request fewer `threads`".to_owned(),
        })
    }

    /// Does `work` on this many `threads`, or else on the process's own pool, which takes no time to start.
    pub(crate) fn run_on_threads<T: Send>(
        threads: Option<u64>,
        work: impl FnOnce() -> Result<T> + Send,
    ) -> Result<T> {
        match threads {
            Some(_) => Self { threads, ..Self::default() }.create_thread_pool()?.install(work),
            None => work(),
        }
    }

    /// The scenario with the `algorithm` of these options.
    pub(crate) fn apply_algorithm<'a>(&self, scenario: &'a Scenario) -> Result<Cow<'a, Scenario>> {
        let Some(algorithm) = self.algorithm else { return Ok(Cow::Borrowed(scenario)) };
        scenario.trained_by(algorithm).map(Cow::Owned)
    }

    /// The files that a job on `scenario` has read.
    pub(crate) fn list_input_paths<'a>(&'a self, scenario: &'a Scenario) -> Vec<&'a Path> {
        let given = self.policy.iter().chain(&self.reference).filter_map(Controller::source_path);
        scenario.source_paths.iter().map(PathBuf::as_path).chain(given).collect()
    }

    /// Rejects the options that only a study uses.
    pub(crate) fn reject_study_options(&self) -> Result<()> {
        let options = [
            ("episodes", self.episodes.is_some()),
            ("controllers", self.controllers.is_some()),
            ("policy", self.policy.is_some()),
            ("reference", self.reference.is_some()),
            ("cluster", self.cluster.is_some()),
        ];
        options.iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(name, _)| {
            Err(Error::input(
                format!("`train` does not use the option `{name}`"),
                "omit it, or use `run`",
            ))
        })
    }

    /// The files of the given policy and reference; empty where there is none.
    pub(crate) fn encode_given_controllers(&self) -> [Vec<u8>; 2] {
        [&self.policy, &self.reference]
            .map(|given| given.as_ref().map(Controller::to_bytes).unwrap_or_default())
    }
}
