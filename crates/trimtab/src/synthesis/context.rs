//! What a controller kind may use while it builds, and the cached results that several kinds share.

use std::cell::{OnceCell, RefCell};
use std::path::Path;

use trimtab_learn::{IterationStats, Policy, Trainer};
use trimtab_scenario::training::TrainingProfile;
use trimtab_sim::{Conditions, Goal, ProgramController, Purpose, Seed, TrainingTask};

use super::kinds::policy::build_bare_wrapper;
use super::model_reference::{ModelReferenceDesign, ReferencePolicy};
use crate::controller::POLICY_NAME;
use crate::controller::layout::{REFERENCE_NAME, is_valid_controller_name};
use crate::job::stages::Stages;
use crate::{Controller, Error, Monitor, Options, Result, Scenario, Training};

/// The scenario and the options of a run, with resumable training.
pub struct DesignContext<'a> {
    /// A design may use the scenario's `problem` and `uncertainty`. Its `cases` are for evaluation alone.
    pub scenario: &'a Scenario,
    /// The options of the run.
    pub options: &'a Options,
    /// Receives progress, and reports interruption.
    pub monitor: &'a dyn Monitor,
    /// The root of all random streams.
    pub seed: Seed,
    pub(crate) stages: Stages<'a>,
    /// The learning curves for the results.
    pub(crate) trainings: RefCell<Vec<Training>>,
    bare_policy: OnceCell<ProgramController>,
    /// The caller owns this cell, because `model_reference` borrows from it.
    reference_policy: &'a OnceCell<ReferencePolicy>,
    model_reference: OnceCell<ModelReferenceDesign<'a>>,
}

impl<'a> DesignContext<'a> {
    /// Locks the `output_directory`, and finds the checkpoints of this job in it.
    pub(crate) fn open(
        scenario: &'a Scenario,
        options: &'a Options,
        output_directory: &Path,
        reference_policy: &'a OnceCell<ReferencePolicy>,
        monitor: &'a dyn Monitor,
    ) -> Result<Self> {
        let seed_and_steps = [options.seed, options.steps.unwrap_or(0)].map(u64::to_le_bytes);
        let [policy, reference] = options.encode_given_controllers();
        let checkpoint_key =
            [scenario.text.as_bytes(), seed_and_steps.as_flattened(), &policy, b"/", &reference];
        Ok(Self {
            scenario,
            options,
            monitor,
            seed: Seed(options.seed),
            stages: Stages::open(output_directory, &checkpoint_key, monitor)?,
            trainings: RefCell::default(),
            bare_policy: OnceCell::new(),
            reference_policy,
            model_reference: OnceCell::new(),
        })
    }

    /// Trains a policy on `task`, and adds its learning curve to the results. `name` identifies its checkpoints, so
    /// delete the `checkpoints` of an interrupted run after you change the law.
    ///
    /// # Errors
    /// If `name` is reserved, already trained or not a valid controller name, if training diverges, or upon interruption.
    pub fn train(
        &self,
        name: &str,
        task: &TrainingTask,
        profile: TrainingProfile,
    ) -> Result<ProgramController> {
        let is_taken = [POLICY_NAME, REFERENCE_NAME].contains(&name)
            || self.trainings.borrow().iter().any(|training| training.name == name);
        if is_taken || !is_valid_controller_name(name) {
            return Err(Error::input(
                format!("`{name:.60}` cannot name a training"),
                "give each training its own name of lowercase letters, digits and `-`",
            ));
        }
        self.train_and_record(name, task, profile)
    }

    fn train_and_record(
        &self,
        name: &str,
        task: &TrainingTask,
        profile: TrainingProfile,
    ) -> Result<ProgramController> {
        let (controller, training) = self.train_attempt(name, 0, task, profile, &|_| false)?;
        self.trainings.borrow_mut().push(training);
        Ok(controller)
    }

    /// The policy that the options give, or else one trained on the nominal plant. All kinds share it.
    ///
    /// # Errors
    /// As [`train`](Self::train).
    pub fn get_bare_policy(&self) -> Result<&ProgramController> {
        if let Some(given) = &self.options.policy {
            return Ok(&given.program);
        }
        get_or_try_init(&self.bare_policy, || {
            let problem = &self.scenario.problem;
            let conditions = &[Conditions::nominal(&problem.plant)];
            let wrapper = &build_bare_wrapper(problem);
            let task = TrainingTask { problem, conditions, wrapper, goal: Goal::Reach };
            self.train_and_record(POLICY_NAME, &task, TrainingProfile::Nominal)
        })
    }

    /// The outer loop that model-reference controllers follow: the given one, the scenario's formulas, or a trained policy.
    ///
    /// # Errors
    /// As [`train`](Self::train), or if the formulas need a state that is not measured.
    pub fn get_reference_policy(&self) -> Result<&ProgramController> {
        Ok(&self.get_reference()?.program)
    }

    fn get_reference(&self) -> Result<&'a ReferencePolicy> {
        get_or_try_init(self.reference_policy, || ReferencePolicy::new(self))
    }

    /// The reference policy and the designer that all inner loops share.
    pub(crate) fn get_model_reference(&self) -> Result<&ModelReferenceDesign<'a>> {
        let reference = self.get_reference()?;
        get_or_try_init(&self.model_reference, || ModelReferenceDesign::new(self, reference))
    }

    /// The number of environment steps that a training with this `profile` may take.
    pub(crate) fn get_step_budget(&self, profile: TrainingProfile) -> u64 {
        self.scenario.settings.training.get_settings(profile, self.options.steps).steps
    }

    /// Trains until the step limit is reached, or `should_stop` holds for the learning curve. Each `attempt` under one `name`
    /// has its own seed and checkpoint.
    pub(crate) fn train_attempt(
        &self,
        name: &str,
        attempt: u64,
        task: &TrainingTask,
        profile: TrainingProfile,
        should_stop: &dyn Fn(&[IterationStats]) -> bool,
    ) -> Result<(ProgramController, Training)> {
        let seed = self.seed.derive(Purpose::Training, attempt);
        let settings = self.scenario.settings.training.get_settings(profile, self.options.steps);
        let environments = task.create_environments(settings.discount, settings.environments, seed);
        let mut trainer = Trainer::new(settings, environments, seed);
        let build_program = |policy: &Policy| {
            task.wrapper.build_controller(|observations| policy.build_expressions(observations))
        };
        self.stages.train(
            (name, attempt),
            &mut trainer,
            None,
            |trainer| !should_stop(trainer.curve()),
            |policy| Controller::for_plant(name, &task.problem.plant, build_program(policy)),
        )?;
        Ok((build_program(&trainer.extract_policy()), Training::new(name, trainer.curve())))
    }
}

/// `OnceCell::get_or_try_init`, which is not yet stable.
pub(super) fn get_or_try_init<T>(
    cell: &OnceCell<T>,
    init: impl FnOnce() -> Result<T>,
) -> Result<&T> {
    if let Some(value) = cell.get() {
        return Ok(value);
    }
    let value = init()?;
    Ok(cell.get_or_init(|| value))
}
