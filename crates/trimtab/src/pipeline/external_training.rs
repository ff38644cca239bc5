//! `train` on an external simulator.

use std::cell::RefCell;

use rayon::ThreadPool;
use toml::Table;
use trimtab_learn::{Policy, Settings, Trainer};
use trimtab_scenario::training::read_external_settings;
use trimtab_sim::{Purpose, Seed};

use super::train::{reject_run_directory, save_policy};
use crate::controller::POLICY_NAME;
use crate::env::{CheckedSimulation, ExternalEnvironment, Simulation, Spaces};
use crate::import::Wrappers;
use crate::job::stages::Stages;
use crate::{Controller, Monitor, Options, Result, Trained, Training};

/// Trains a bare policy, and writes it to `controllers/policy.safetensors` in the output directory.
///
/// `training` takes the keys of a scenario's `[training]`. An interrupted job resumes, with new episodes.
/// The controller includes the simulator's [wrappers](Simulation::get_wrappers).
///
/// # Errors
/// As [`train`](crate::train), or the simulator's. What has been learned is then in a checkpoint.
pub fn train(
    simulation: &mut dyn Simulation,
    training: &Table,
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<Trained> {
    options.reject_study_options()?;
    let pool = options.create_thread_pool()?;
    let mut simulation = CheckedSimulation::new(simulation)?;
    let wrappers = simulation.inner.get_wrappers()?;
    let spaces = simulation.spaces.clone();
    let seed = Seed(options.seed).derive(Purpose::Training, 0);
    let settings = read_settings(training, &spaces, options)?;
    let directory =
        options.get_output_directory(&format!("{}-policy", spaces.get_directory_name()));
    let identity =
        format!("{spaces:?} {settings:?} {seed:?} {:?}", simulation.record_fingerprint_steps()?);
    let stages = Stages::open(&directory, &[identity.as_bytes()], monitor)?;
    reject_run_directory(&stages)?;

    let environment = ExternalEnvironment::new(simulation, seed)?;
    let (policy, training) = run_trainer(environment, wrappers, settings, seed, &stages, &pool)?;
    save_policy(&stages, &policy, training, Vec::new())
}

fn read_settings(training: &Table, spaces: &Spaces, options: &Options) -> Result<Settings> {
    let mut training = training.clone();
    if let Some(algorithm) = options.algorithm {
        training.insert("algorithm".to_owned(), algorithm.to_string().into());
    }
    let Spaces { actions, discrete, lanes, .. } = spaces;
    let get_defaults = Settings::for_external_simulator;
    let settings = read_external_settings(&training, actions, *discrete, *lanes, get_defaults)?;
    Ok(Settings { steps: options.steps.unwrap_or(settings.steps), ..settings })
}

fn run_trainer(
    environment: ExternalEnvironment,
    wrappers: Option<Wrappers>,
    settings: Settings,
    seed: Seed,
    stages: &Stages,
    pool: &ThreadPool,
) -> Result<(Controller, Training)> {
    let wrappers = RefCell::new(wrappers);
    let build_wrapped = environment.get_controller_builder(POLICY_NAME);
    let build_controller = |policy: &Policy| build_wrapped(policy, wrappers.borrow().as_ref());
    let mut trainer = Trainer::new(settings, vec![environment], seed);
    // Wrappers that do not fit must fail before the training.
    let untrained = build_controller(&trainer.extract_policy())?;
    // A normaliser's statistics change with every step.
    let refresh_wrappers = |environment: &mut ExternalEnvironment| {
        if wrappers.borrow().is_some() {
            wrappers.replace(environment.simulation.inner.get_wrappers()?);
        }
        Ok(())
    };
    stages.train(
        (POLICY_NAME, 0),
        &mut trainer,
        Some(pool),
        |trainer| trainer.environments_mut().all(|env| env.run_unless_failed(refresh_wrappers)),
        |policy| build_controller(policy).unwrap_or_else(|_| untrained.clone()),
    )?;
    for environment in trainer.environments_mut() {
        environment.run_unless_failed(refresh_wrappers);
        environment.take_error()?;
    }
    Ok((build_controller(&trainer.extract_policy())?, Training::new(POLICY_NAME, trainer.curve())))
}
