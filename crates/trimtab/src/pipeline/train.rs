//! `train`: the bare policy alone.

use std::cell::OnceCell;
use std::path::PathBuf;

use serde::Serialize;

use super::overwrite::reject_changed_inputs;
use crate::controller::POLICY_NAME;
use crate::controller::layout::{RESULTS, SCENARIO, get_controller_path};
use crate::job::output::{EarlierFiles, OutputFile};
use crate::job::stages::Stages;
use crate::synthesis::DesignContext;
use crate::{Controller, Error, Monitor, Options, Result, Scenario, Training};

/// The result of [`train`].
#[derive(Clone, Debug, Serialize)]
pub struct Trained {
    /// The path of the controller file.
    pub controller: PathBuf,
    /// The step count and the learning curve.
    #[serde(flatten)]
    pub training: Training,
}

/// Trains the bare policy, and writes `controllers/policy.safetensors` and `as-run.toml` to the output directory.
/// A different policy that is already there moves to `superseded/N/`.
///
/// An interrupted job resumes from its checkpoint, and gives the same result as an uninterrupted one.
///
/// # Errors
/// If the options are invalid, the directory holds a whole run, an output would replace an input, training diverges,
/// or the job is interrupted.
pub fn train(scenario: &Scenario, options: &Options, monitor: &dyn Monitor) -> Result<Trained> {
    options.reject_study_options()?;
    let pool = options.create_thread_pool()?;
    let directory = options.get_output_directory(&format!("{}-policy", scenario.name));
    let inputs = options.list_input_paths(scenario);
    let scenario = &*options.apply_algorithm(scenario)?;
    let files = vec![encode_scenario(scenario)];
    reject_changed_inputs(&directory, list_training_paths(), &files, &inputs)?;
    pool.install(|| {
        let reference_policy = OnceCell::new();
        let context =
            DesignContext::open(scenario, options, &directory, &reference_policy, monitor)?;
        reject_run_directory(&context.stages)?;
        let program = context.get_bare_policy()?.clone();
        let policy = Controller::for_plant(POLICY_NAME, &scenario.problem.plant, program);
        save_policy(&context.stages, &policy, context.trainings.take().remove(0), files)
    })
}

pub(super) fn encode_scenario(scenario: &Scenario) -> OutputFile {
    (SCENARIO.into(), scenario.text.clone().into_bytes())
}

fn list_training_paths() -> Vec<PathBuf> {
    vec![get_controller_path(POLICY_NAME), SCENARIO.into()]
}

/// Checks that the output directory does not hold the results of a run.
pub(super) fn reject_run_directory(stages: &Stages) -> Result<()> {
    let directory = &stages.output.path;
    if directory.join(RESULTS).exists() {
        return Err(Error::input(
            format!(
                "{} holds a run, whose report would not describe a new policy",
                directory.display()
            ),
            "choose another output directory",
        ));
    }
    Ok(())
}

/// Writes `policy` and the other `files` to the output directory, and deletes the job's checkpoints.
pub(super) fn save_policy(
    stages: &Stages,
    policy: &Controller,
    training: Training,
    mut files: Vec<OutputFile>,
) -> Result<Trained> {
    let path = get_controller_path(POLICY_NAME);
    files.push((path.clone(), policy.to_bytes()));
    stages.output.replace(&files, &EarlierFiles::new(list_training_paths()), stages.monitor)?;
    stages.checkpoints.discard();
    Ok(Trained { controller: stages.output.path.join(path), training })
}
