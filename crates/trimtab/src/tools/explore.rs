//! Maximum-entropy exploration: a mixture of policies that visits the reachable states as uniformly
//! as possible.
//!
//! ```no_run
//! use trimtab::explore::{Goal, Settings, explore};
//! use trimtab::{Scenario, Silent};
//!
//! let exploration = explore(&Scenario::load("pendulum")?, &Goal::default(), &Settings::default(), &Silent)?;
//! println!("{}", exploration.summary());
//! # Ok::<(), trimtab::Error>(())
//! ```

mod continuous;
mod finite;
mod goal;
mod grid;
mod options;
mod report;
mod search;

use std::fs;
use std::path::{Path, PathBuf};

pub use continuous::{explore, explore_outside};
pub use goal::{Goal, Objective};
pub use grid::{Axis, AxisSettings};
use serde::{Deserialize, Serialize};

use crate::job::output::{EarlierFiles, OutputDirectory, OutputFile};
use crate::{Error, Monitor, Options, Result, Table, format_significant};
use trimtab_support::files::reject_input_overwrite;
use trimtab_support::validate::check_count_range;

const RESULTS_FILE: &str = "exploration.json";
const REPORT_FILE: &str = "exploration.html";
const LOG_FILE: &str = "visited.csv";
/// A state counts as visited if its occupancy exceeds this value.
const VISITED_THRESHOLD: f64 = 1e-12;
const MAX_SAMPLES: u64 = 10_000_000;

fn get_explorer_path(number: usize) -> PathBuf {
    crate::controller::layout::get_controller_path(&format!("explorer-{number}"))
}

/// The output files of an earlier exploration in `directory`, as relative paths.
fn list_earlier_paths(directory: &Path) -> Vec<PathBuf> {
    let results = fs::read(directory.join(RESULTS_FILE)).unwrap_or_default();
    let results: serde_json::Value = serde_json::from_slice(&results).unwrap_or_default();
    let explorers = (1..=results["mixture"].as_array().map_or(0, Vec::len)).map(get_explorer_path);
    explorers.chain([LOG_FILE, REPORT_FILE, RESULTS_FILE].map(PathBuf::from)).collect()
}

/// Checks that an exploration into `directory` replaces none of its `inputs`.
fn reject_exploration_overwrite(directory: &Path, inputs: &[PathBuf]) -> Result<()> {
    reject_input_overwrite(
        list_earlier_paths(directory).iter().map(|path| directory.join(path)),
        inputs,
    )
}

/// The settings of an exploration. `None` selects the default for the kind of task.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// The output directory, by default `out/NAME-exploration`.
    pub out: Option<PathBuf>,
    /// Additional files that no output may replace, such as the file of the target.
    pub input_paths: Vec<PathBuf>,
    /// The number of epochs. Each adds one policy to the mixture.
    pub epochs: Option<u64>,
    /// The number of steps in each density estimate, and in the log.
    pub samples: Option<u64>,
    /// For a finite process: use only sampled transitions, not the model.
    pub sampled: bool,
    /// For a plant: the axes of the grid of states.
    pub grid: Vec<AxisSettings>,
    /// For a plant: the number of steps for which one policy of the mixture is followed.
    pub horizon: Option<u64>,
    /// For a plant: the keys of `[training]`, for each epoch.
    pub training: Table,
    /// The seed of all random numbers.
    pub seed: u64,
    /// The number of threads, which does not affect the result.
    pub threads: Option<u64>,
}

impl Settings {
    /// Validates the counts and the output paths, and returns the output directory.
    fn resolve_output_directory(&self, name: &str) -> Result<PathBuf> {
        check_count_range("epochs", self.epochs.unwrap_or(1), 100_000)?;
        check_count_range("samples", self.samples.unwrap_or(1), MAX_SAMPLES)?;
        check_count_range("steps in a horizon", self.horizon.unwrap_or(1), 1_000_000)?;
        let directory = Options { out: self.out.clone(), ..Options::default() }
            .get_output_directory(&format!("{name}-exploration"));
        reject_exploration_overwrite(&directory, &self.input_paths).map(|()| directory)
    }
}

/// Rejects the first of `settings`, as `(name, is_given)`, that is given.
fn reject_unused_settings(task_kind: &str, settings: &[(&str, bool)]) -> Result<()> {
    settings.iter().find(|(_, is_given)| *is_given).map_or(Ok(()), |(name, _)| {
        Err(Error::input(format!("`{name}` has no meaning for {task_kind}"), "remove it"))
    })
}

/// The mixture after an epoch, compared with the random policy. The figures come from samples that
/// are independent of those that chose the weights.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct EpochRecord {
    /// The epoch number. At 0 the mixture is the random policy.
    pub epoch: usize,
    /// The entropy of the mixture's occupancy, in nats.
    pub entropy: f64,
    /// The entropy of the random policy's occupancy, from as many samples.
    pub random_entropy: f64,
    /// The mixture's value of the objective.
    pub objective: f64,
    /// The random policy's value of the objective.
    pub random_objective: f64,
}

/// One policy of the mixture. With neither `controller` nor `actions`, it is the random policy.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct MixtureMember {
    /// The probability that an episode follows this policy.
    pub weight: f64,
    /// The controller file, relative to the output directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub controller: Option<PathBuf>,
    /// The action in each state of a finite process.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub actions: Option<Vec<usize>>,
}

/// The content of `exploration.json`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Exploration {
    /// The name of the plant or process.
    pub name: String,
    /// The output directory.
    #[serde(skip)]
    pub output_directory: PathBuf,
    /// One record per epoch, from the random policy to the final mixture.
    pub epochs: Vec<EpochRecord>,
    /// With exact oracles: a bound on the remaining increase of the objective.
    pub gap: Option<f64>,
    /// The policies of non-zero weight.
    pub mixture: Vec<MixtureMember>,
    /// The probability that a controller's action is replaced with a random one.
    pub random_share: f64,
    /// For a finite process: the one stationary policy with the same occupancy, by state and
    /// action.
    pub policy: Option<Vec<Vec<f64>>>,
    /// For a plant: the grid.
    pub axes: Vec<Axis>,
    /// The fraction of time in each state, or in each grid cell in row-major order.
    pub occupancy: Vec<f64>,
    /// The random policy's occupancy.
    pub random_occupancy: Vec<f64>,
}

impl Exploration {
    /// The result in a sentence or two.
    pub fn summary(&self) -> String {
        let last = self.epochs.last().expect("there is an epoch 0");
        let count_visited = |occupancy: &[f64]| {
            occupancy.iter().filter(|fraction| **fraction > VISITED_THRESHOLD).count()
        };
        let mut text = format!(
            "After {} epochs, a mixture of {} policies has an entropy of {} nats and visits {} of {} {}. The random policy has {} and visits {}.",
            last.epoch,
            self.mixture.len(),
            format_significant(last.entropy),
            count_visited(&self.occupancy),
            self.occupancy.len(),
            if self.axes.is_empty() { "states" } else { "cells" },
            format_significant(last.random_entropy),
            count_visited(&self.random_occupancy),
        );
        text.extend(
            self.gap.map(|gap| format!(" The objective is within {gap:.1e} of its maximum.")),
        );
        text
    }

    /// The path of the HTML report, with the entropy by epoch and the occupancy maps.
    pub fn report_path(&self) -> PathBuf {
        self.output_directory.join(REPORT_FILE)
    }

    /// The path of the CSV log of some episodes of the mixture.
    pub fn log_path(&self) -> PathBuf {
        self.output_directory.join(LOG_FILE)
    }

    /// Replaces an earlier exploration with this one, whose controllers and log are in `files`.
    fn write(
        self,
        name: &str,
        output: &OutputDirectory,
        mut files: Vec<OutputFile>,
        monitor: &dyn Monitor,
    ) -> Result<Self> {
        let exploration =
            Self { name: name.to_owned(), output_directory: output.path.clone(), ..self };
        files.push((REPORT_FILE.into(), exploration.build_page().to_bytes()));
        files.push((
            RESULTS_FILE.into(),
            format!("{}\n", serde_json::json!(exploration)).into_bytes(),
        ));
        let mut paths = list_earlier_paths(&output.path);
        paths.extend(files.iter().map(|(path, _)| path.clone()));
        paths.sort();
        paths.dedup();
        output.replace(&files, &EarlierFiles::new(paths), monitor)?;
        Ok(exploration)
    }
}
