//! Studies: every controller on the same episodes of every case, with one result type and one report.

pub(crate) mod cell;
mod envelope;
pub(crate) mod episode;
pub(crate) mod example_episode;
mod external;
pub(crate) mod named_controller;
pub(crate) mod report;
pub(crate) mod results;
pub(crate) mod simulated;
mod verdict;

use std::path::{Path, PathBuf};

use example_episode::ExampleEpisode;
use simulated::SimulatedStudy;
use trimtab_scenario::MAX_EPISODES;
use trimtab_sim::{BatchPlant, Conditions, Problem, Purpose, Seed, Simulator};
use trimtab_support::files::reject_input_overwrite;
use trimtab_support::validate::check_count_range;

use crate::controller::layout::{REPORT, RESULTS, list_controller_files};
use crate::job::output::{EarlierFiles, OutputDirectory};
use crate::{Error, Monitor, NamedController, Options, Result, Results, Scenario};

const DEFAULT_EPISODES: u64 = 100;
const MAX_CONTROLLERS: u64 = 1024;

/// What a [`study`] evaluates controllers on. It need not be the model that they were designed on.
pub enum EvaluationPlant<'a> {
    /// The equations of a scenario, under each of its cases.
    Scenario(&'a Scenario),
    /// Plants without equations, such as a [`SimulationPlant`](crate::outside::SimulationPlant).
    External {
        /// Each plant with its name. They are called only on the caller's thread.
        plants: Vec<(String, Box<dyn BatchPlant + 'a>)>,
        /// Each plant is evaluated under each case of this scenario that changes only actuators and sensors.
        faults: Option<&'a Scenario>,
    },
}

/// The options of a [`study`].
#[derive(Clone, Debug, Default)]
pub struct StudyOptions {
    /// The number of episodes for each controller in each case; 100 by default.
    pub episodes: Option<u64>,
    /// Determines every random number. A scenario's episodes are those of a run with the same seed.
    pub seed: u64,
    /// The number of threads for a scenario's equations. It does not change the results.
    pub threads: Option<u64>,
    /// Evaluates only this case of the scenario, by name or by number from 1.
    pub case: Option<String>,
    /// The directory for `results.json` and `report.html`. By default nothing is written.
    pub out: Option<PathBuf>,
}

/// Evaluates each of the `controllers` on the same episodes of `plant`.
///
/// # Errors
/// If an option is invalid, a controller does not fit the plant, the output directory holds a run, an external plant
/// fails, or the study is interrupted.
pub fn study(
    plant: EvaluationPlant,
    controllers: &[NamedController],
    options: &StudyOptions,
    monitor: &dyn Monitor,
) -> Result<Results> {
    let episode_count = options.episodes.unwrap_or(DEFAULT_EPISODES);
    check_count_range("episodes", episode_count, MAX_EPISODES)?;
    check_names(controllers)?;
    let output =
        options.out.as_ref().map(|path| open_output_directory(path, &plant)).transpose()?;
    let (mut results, page) = match plant {
        EvaluationPlant::Scenario(scenario) => Options::run_on_threads(options.threads, || {
            let mut study =
                SimulatedStudy::new(scenario, controllers, options.seed, episode_count)?;
            if let Some(case) = &options.case {
                study.cases = vec![scenario.find_case(case)?.clone()];
            }
            // Only the report shows the sweep over the fault's size.
            study.has_sweep = options.out.is_some() && options.case.is_none();
            let results = study.evaluate(None, monitor)?;
            let render =
                || report::render_study(&results, Some(&ExampleEpisode::new(&study, &results)));
            let page = options.out.is_some().then(render);
            Ok((results, page))
        })?,
        EvaluationPlant::External { mut plants, faults } => {
            let results = external::evaluate(
                &mut plants,
                faults,
                controllers,
                episode_count,
                options,
                monitor,
            )?;
            let page = options.out.is_some().then(|| report::render_study(&results, None));
            (results, page)
        }
    };
    if let Some((output, page)) = output.zip(page) {
        results.output_directory.clone_from(&output.path);
        let files =
            [(REPORT.into(), page.into_bytes()), (RESULTS.into(), results.to_json().into_bytes())];
        output.replace(&files, &EarlierFiles::new(Vec::new()), monitor)?;
    }
    Ok(results)
}

fn check_names(controllers: &[NamedController]) -> Result<()> {
    check_count_range("controllers", controllers.len() as u64, MAX_CONTROLLERS)?;
    for (index, controller) in controllers.iter().enumerate() {
        if controllers[..index].iter().any(|earlier| earlier.name == controller.name) {
            let message = format!("two controllers are named `{:.60}`", controller.name);
            return Err(Error::input(message, "give each a different name"));
        }
    }
    Ok(())
}

/// Locks `directory` before any work, unless an input or the results of a run would be lost.
fn open_output_directory(directory: &Path, plant: &EvaluationPlant) -> Result<OutputDirectory> {
    if !list_controller_files(directory).is_empty() {
        let message = format!("{} holds a run or a trained policy", directory.display());
        return Err(Error::input(message, "choose another output directory"));
    }
    if let EvaluationPlant::Scenario(scenario)
    | EvaluationPlant::External { faults: Some(scenario), .. } = plant
    {
        reject_input_overwrite(
            [REPORT, RESULTS].map(|name| directory.join(name)),
            &scenario.source_paths,
        )?;
    }
    OutputDirectory::open(directory)
}

/// The seed of reported episodes. Neither training nor tuning uses its streams.
pub(crate) fn derive_study_seed(seed: u64) -> Seed {
    Seed(seed).derive(Purpose::Study, 0)
}

/// A simulator with the integration step of reported results.
pub(crate) fn create_simulator(problem: &Problem, conditions: &Conditions) -> Simulator {
    Simulator::new(problem, std::slice::from_ref(conditions), problem.fine_substeps)
}
