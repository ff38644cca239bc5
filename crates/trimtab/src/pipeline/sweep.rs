//! `sweep`: a run for each seed and each combination of settings.

mod job;
mod progress;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use indexmap::IndexMap;
pub(super) use job::SweepJob;
use job::{RunFiles, SharedOptions};
use progress::{RUN_UNITS, SweepProgress};
use serde::{Deserialize, Serialize};
use toml::Value;
use trimtab_support::check_interrupted;
use trimtab_support::files::{
    reject_controller_overwrite, reject_input_overwrite, write_atomically,
};
use trimtab_support::validate::check_count_range;

use crate::controller::layout::{RESULTS, list_run_paths};
use crate::job::cluster::{JobKind, decode, distribute, encode};
use crate::job::output::{EarlierFiles, OutputDirectory};
use crate::synthesis::Registry;
use crate::synthesis::selection::select_kinds;
use crate::{Cell, Cluster, Error, Monitor, Options, Result, Scenario};

const MAX_RUNS: u64 = 10_000;
const SUMMARY: &str = "sweep.json";

/// What a sweep varies.
#[derive(Clone, Debug, Default)]
pub struct Grid {
    /// The seeds of the runs. By default the seed of the options is the only one.
    pub seeds: Option<Vec<u64>>,
    /// Values for keys of the scenario, such as `training.learning_rate`. Every combination is run.
    pub vary: IndexMap<String, Vec<Value>>,
}

/// The results of a sweep: the content of `sweep.json`.
#[derive(Clone, Debug, Serialize)]
pub struct SweepResults {
    /// For each combination of settings, with the last key changing fastest, a run for each seed.
    pub runs: Vec<SweepRun>,
    /// The sweep's output directory.
    #[serde(skip)]
    pub output_directory: PathBuf,
}

impl SweepResults {
    /// The text of `sweep.json`.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("results are plain data") + "\n"
    }
}

/// One run of a sweep.
#[derive(Clone, Debug, Serialize)]
pub struct SweepRun {
    /// The run's seed.
    pub seed: u64,
    /// The run's value of each key that is varied.
    pub settings: IndexMap<String, Value>,
    /// The run's output directory, relative to the sweep's.
    #[serde(rename = "folder")]
    pub directory: String,
    /// See [`Results::cells`](crate::Results::cells). It is empty if the run failed.
    pub cells: Vec<Cell>,
    /// The error message, if the run failed.
    pub error: Option<String>,
}

/// Does a [`run`](crate::run) for each point of the `grid`, each in its own directory, and writes `sweep.json`.
///
/// A run that the output directory already holds is not repeated. A run that fails does not stop the others.
///
/// # Errors
/// If any point is bad input, before any work; if an output cannot be written; or upon interruption.
pub fn sweep(
    scenario: &Scenario,
    grid: &Grid,
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<SweepResults> {
    let thread_count = options.create_thread_pool()?.current_num_threads();
    monitor.begin("checking", 0);
    let (mut job, mut runs) =
        plan_runs(&*options.apply_algorithm(scenario)?, grid, options, monitor)?;
    let output_directory = options.get_output_directory(&format!("{}-sweep", scenario.name));
    let directories: Vec<_> =
        runs.iter().map(|run| output_directory.join(&run.directory)).collect();
    // A run writes its `results.json` last. A point may be listed twice.
    let is_pending = |index: &usize| {
        let directory = &directories[*index];
        !directory.join(RESULTS).exists() && !directories[..*index].contains(directory)
    };
    let pending: Vec<_> = (0..runs.len()).filter(is_pending).collect();
    job.runs = pending.iter().map(|index| job.runs[*index].clone()).collect();
    let pending: Vec<_> = pending.iter().map(|index| directories[*index].as_path()).collect();

    let summary_path = output_directory.join(SUMMARY);
    let run_paths = list_builtin_run_paths();
    let outputs = pending.iter().flat_map(|run| run_paths.iter().map(|path| run.join(path)));
    reject_input_overwrite(
        outputs.chain([summary_path.clone()]),
        options.list_input_paths(scenario),
    )?;
    reject_controller_overwrite(&summary_path)?;

    monitor.begin("sweeping", RUN_UNITS * runs.len() as u64);
    monitor.advance(RUN_UNITS * (runs.len() - pending.len()) as u64);
    let errors = match &options.cluster {
        Some(cluster) => run_on_cluster(&job, &pending, cluster.as_ref(), monitor)?,
        None => run_locally(&job, &pending, thread_count, monitor)?,
    };
    for (run, directory) in runs.iter_mut().zip(&directories) {
        let index = pending.iter().position(|pending| pending == directory);
        run.error = index.and_then(|index| errors[index].clone());
        match &run.error {
            Some(error) => monitor.note(&format!("{} failed: {error}", run.directory)),
            None => run.cells = read_cells(&directory.join(RESULTS))?,
        }
    }
    let results = SweepResults { runs, output_directory };
    write_atomically(&summary_path, results.to_json().as_bytes())?;
    Ok(results)
}

fn list_builtin_run_paths() -> Vec<PathBuf> {
    list_run_paths(Registry::default().list_names())
}

/// Checks every point of the `grid`, and names its directory after all that its results depend on.
fn plan_runs(
    scenario: &Scenario,
    grid: &Grid,
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<(SweepJob, Vec<SweepRun>)> {
    check_grid(grid, options)?;
    let seeds = grid.seeds.as_deref().unwrap_or(std::slice::from_ref(&options.seed));
    let run_count =
        grid.vary.values().fold(seeds.len(), |count, values| count.saturating_mul(values.len()));
    check_count_range("runs", run_count as u64, MAX_RUNS)?;

    let registry = Registry::default();
    let mut job = SweepJob::new(SharedOptions::new(&scenario.name, options));
    let mut runs = Vec::new();
    for settings in list_combinations(grid) {
        check_interrupted(monitor)?;
        let varied = scenario.with_overrides(&settings)?;
        let kind_count = select_kinds(&registry, &varied, options)?.len();
        job.max_controller_count = job.max_controller_count.max(kind_count);
        let fingerprint = job.compute_fingerprint(&varied.text);
        for &seed in seeds {
            job.runs.push((varied.text.clone(), seed));
            let directory = format!("{fingerprint}-seed-{seed}");
            runs.push(SweepRun {
                seed,
                settings: settings.clone(),
                directory,
                cells: Vec::new(),
                error: None,
            });
        }
    }
    Ok((job, runs))
}

/// Checks that no option overrides what the `grid` varies.
fn check_grid(grid: &Grid, options: &Options) -> Result<()> {
    if grid.seeds.is_some() && options.seed != 0 {
        return Err(Error::input("both `seed` and `seeds` are given", "omit one of them"));
    }
    let overrides = [
        ("training.algorithm", options.algorithm.is_some()),
        ("training.steps", options.steps.is_some()),
        ("training.robust_steps", options.steps.is_some()),
        ("study.episodes", options.episodes.is_some()),
        ("study.controllers", options.controllers.is_some()),
    ];
    match overrides.iter().find(|(key, is_set)| *is_set && grid.vary.contains_key(*key)) {
        Some((key, _)) => Err(Error::input(
            format!("`{key}` is varied, and an option overrides it"),
            "omit one of them",
        )),
        None => Ok(()),
    }
}

/// The Cartesian product of the varied values, with the last key changing fastest.
fn list_combinations(grid: &Grid) -> Vec<IndexMap<String, Value>> {
    let mut combinations = vec![IndexMap::new()];
    for (key, values) in &grid.vary {
        for settings in std::mem::take(&mut combinations) {
            for value in values {
                let mut extended = settings.clone();
                extended.insert(key.clone(), value.clone());
                combinations.push(extended);
            }
        }
    }
    combinations
}

/// Does the runs of `job` in their `directories`, several at a time. Returns the error message of each that fails.
fn run_locally(
    job: &SweepJob,
    directories: &[&Path],
    thread_count: usize,
    monitor: &dyn Monitor,
) -> Result<Vec<Option<String>>> {
    let progress = SweepProgress::new(monitor, job.max_controller_count);
    let worker_count = thread_count.min(directories.len());
    let queue = Mutex::new(0..directories.len());
    let errors = Mutex::new(vec![None; directories.len()]);
    let pop_index = || queue.lock().expect("no holder panics").next();
    let run_worker = || {
        while let Some(index) = pop_index() {
            let run_progress = progress.begin_run();
            let error =
                job.run(index, directories[index], thread_count / worker_count, &run_progress)?;
            errors.lock().expect("no holder panics")[index] = error;
            run_progress.finish();
        }
        Ok::<(), Error>(())
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..worker_count).map(|_| scope.spawn(run_worker)).collect();
        workers.into_iter().try_for_each(|worker| {
            worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        })
    })?;
    Ok(errors.into_inner().expect("no holder panics"))
}

/// Does the runs of `job` on `cluster`, and writes their files. Returns the error message of each that fails.
fn run_on_cluster(
    job: &SweepJob,
    directories: &[&Path],
    cluster: &dyn Cluster,
    monitor: &dyn Monitor,
) -> Result<Vec<Option<String>>> {
    let mut errors = vec![None; directories.len()];
    distribute(
        cluster,
        JobKind::Sweep,
        encode(job),
        directories.len(),
        monitor,
        &mut |index, result| {
            match decode::<RunFiles>(result)? {
                Ok(files) => {
                    let files: Vec<_> =
                        files.into_iter().map(|(path, bytes)| (path, bytes.0)).collect();
                    let earlier = EarlierFiles::new(list_builtin_run_paths());
                    OutputDirectory::open(directories[index])?
                        .replace(&files, &earlier, monitor)?;
                }
                Err(message) => errors[index] = Some(message),
            }
            monitor.advance(RUN_UNITS);
            Ok(())
        },
    )?;
    Ok(errors)
}

fn read_cells(path: &Path) -> Result<Vec<Cell>> {
    #[derive(Deserialize)]
    struct StoredResults {
        cells: Vec<Cell>,
    }
    let stored =
        fs::read(path).and_then(|bytes| Ok(serde_json::from_slice::<StoredResults>(&bytes)?));
    stored.map(|stored| stored.cells).map_err(|error| {
        Error::input(
            format!("cannot read {}: {error}", path.display()),
            "delete it to repeat that run",
        )
    })
}
