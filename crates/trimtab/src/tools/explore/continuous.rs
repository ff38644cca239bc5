//! Exploration of a continuous plant: a trainer is the planning oracle, and a histogram over a grid
//! estimates the densities.

use rand::RngExt;
use rayon::ThreadPool;
use serde_bytes::ByteBuf;
use trimtab_learn::{Algorithm, Policy, Settings as TrainingSettings, StateDiscretiser, Trainer};
use trimtab_mdp::entropy::{Objective, Oracles};
use trimtab_sim::{Purpose, Seed, Stream};

use super::goal::CheckedObjective;
use super::grid::GridBuilder;
use super::search::{Search, SearchOracles};
use super::{
    Exploration, Goal, LOG_FILE, MAX_SAMPLES, MixtureMember, Settings, get_explorer_path,
    reject_exploration_overwrite, reject_unused_settings,
};
use crate::deploy::import::compute_working_range;
use crate::env::trajectories::{Trajectory, encode_log};
use crate::env::{Autoreset, CheckedSimulation, ExternalEnvironment, Simulation, Spaces};
use crate::job::output::OutputFile;
use crate::job::stages::{Stages, build_divergence_error};
use crate::{Controller, Description, Environments, Error, Monitor, Options, Result, Scenario};
use trimtab_scenario::training::read_external_settings;
use trimtab_support::validate::check_count_range;

const NAME: &str = "explorer";
const DEFAULT_EPOCHS: u64 = 25;
const DEFAULT_SAMPLES: u64 = 25_000;
const DEFAULT_HORIZON: u64 = 200;
const LANE_COUNT: usize = 128;
/// The probability of a random action. It keeps the log persistently exciting, and keeps a policy
/// from resting in one cell.
const RANDOM_ACTION_PROBABILITY: f64 = 0.1;

/// A serialised controller, or `None` for the random policy.
type Explorer = Option<ByteBuf>;

/// Maximises `goal` over the occupancy of a scenario's nominal plant on a grid, and writes the
/// results. An episode that ends is restarted. The default horizon is the scenario's duration.
///
/// # Errors
/// If `settings` or `goal` is invalid, the output directory cannot be written, training diverges,
/// or on interruption.
pub fn explore(
    scenario: &Scenario,
    goal: &Goal,
    settings: &Settings,
    monitor: &dyn Monitor,
) -> Result<Exploration> {
    let simulation = &mut Environments::new(scenario, None, LANE_COUNT, Autoreset::SameStep)?;
    let settings = &Settings {
        horizon: settings.horizon.or(Some(scenario.problem.task.steps.into())),
        ..settings.clone()
    };
    let get_defaults = |algorithm: Algorithm, environments| {
        let steps = if algorithm.is_off_policy() { 50_000 } else { 200_000 };
        TrainingSettings {
            steps,
            environments,
            updates: 8,
            ..TrainingSettings::for_short_budget(algorithm)
        }
    };
    run_exploration(simulation, Some(scenario), get_defaults, goal, settings, monitor)
}

/// As [`explore`], for an external simulator. The default horizon is 200 steps.
///
/// # Errors
/// As [`explore`], or an error of the simulator.
pub fn explore_outside(
    simulation: &mut dyn Simulation,
    goal: &Goal,
    settings: &Settings,
    monitor: &dyn Monitor,
) -> Result<Exploration> {
    let get_defaults = |algorithm, lanes| {
        let defaults = TrainingSettings::for_external_simulator(algorithm, lanes);
        TrainingSettings { steps: defaults.steps / 10, ..defaults }
    };
    run_exploration(simulation, None, get_defaults, goal, settings, monitor)
}

fn run_exploration(
    simulation: &mut dyn Simulation,
    scenario: Option<&Scenario>,
    get_defaults: fn(Algorithm, usize) -> TrainingSettings,
    goal: &Goal,
    settings: &Settings,
    monitor: &dyn Monitor,
) -> Result<Exploration> {
    reject_unused_settings("a plant", &[("sampled", settings.sampled)])?;
    let mut simulation = CheckedSimulation::new(simulation)?;
    let seed = Seed(settings.seed);
    let spaces = simulation.spaces.clone();
    let directory = settings.resolve_output_directory(&spaces.get_directory_name())?;
    reject_exploration_overwrite(
        &directory,
        scenario.map_or(&[], |scenario| &scenario.source_paths),
    )?;
    let training_settings = read_external_settings(
        &settings.training,
        &spaces.actions,
        spaces.discrete,
        spaces.lanes,
        get_defaults,
    )?;
    let plant = scenario.map(|scenario| &scenario.problem.plant);
    let description = match plant {
        Some(plant) => Description::for_plant(NAME, plant, false),
        None => Description::with_numbered_signals(NAME, spaces.observations, &spaces.actions),
    };
    let grid_builder = GridBuilder::new(&settings.grid, &description.measurements, plant)?;
    let sampler = TrajectorySampler::new(settings, spaces.lanes, monitor)?;

    monitor.begin("sampling the random policy", 0);
    let observations = concatenate_observations(&sampler.sample(
        &mut simulation,
        &vec![&None; sampler.episode_count],
        seed,
    )?);
    let (axes, discretiser) = grid_builder.build(&observations);
    let objective =
        goal.build_objective(discretiser.cell_count, 0.03 / discretiser.cell_count as f64)?;

    // The gradient at one density identifies the objective, which may be a callback.
    let gradient = objective.gradient(&discretiser.compute_density(&observations))?;
    let fingerprint = format!(
        "{spaces:?} {training_settings:?} {seed:?} {} {} {axes:?} {gradient:?} {:?}",
        sampler.horizon,
        sampler.episode_count / spaces.lanes,
        simulation.record_fingerprint_steps()?
    );
    let stages = Stages::open(&directory, &[fingerprint.as_bytes()], monitor)?;
    let environment = ExternalEnvironment::new(simulation, seed)?;
    let build_unnamed = environment.get_unwrapped_controller_builder(NAME);
    let mut oracles = TrainingOracles {
        build_controller: &|policy| match plant {
            Some(_) => Controller::new(description.clone(), build_unnamed(policy).program),
            None => build_unnamed(policy),
        },
        trainer: Trainer::new(training_settings, vec![environment], seed),
        pool: Options { threads: settings.threads, ..Options::default() }.create_thread_pool()?,
        discretiser,
        sampler,
        seed,
    };
    let search =
        oracles.run_search(&stages, &objective, settings.epochs.unwrap_or(DEFAULT_EPOCHS))?;
    let (exploration, files) = oracles.build_outputs(search, &description)?;
    Exploration { axes, ..exploration }
        .write(&spaces.name, &stages.output, files, monitor)
        .inspect(|_| stages.checkpoints.discard())
}

fn concatenate_observations(trajectories: &[Trajectory]) -> Vec<f32> {
    trajectories.iter().map(|trajectory| &trajectory.observations[..]).collect::<Vec<_>>().concat()
}

/// Samples uniformly from the working range of each action.
fn sample_random_action(spaces: &Spaces, stream: &mut Stream) -> Vec<f32> {
    // The margin makes the outermost discrete values as likely as the others.
    let margin = if spaces.discrete { 0.5 } else { 0.0 };
    let ranges = spaces.actions.iter().copied().map(compute_working_range);
    ranges
        .map(|range| {
            let action = stream.random_range(range.min - margin..=range.max + margin);
            spaces.round_action(action).clamp(range.min, range.max) as f32
        })
        .collect()
}

/// Samples trajectories of policies.
struct TrajectorySampler<'a> {
    horizon: u64,
    /// The number of episodes in each density estimate: a multiple of the lane count.
    episode_count: usize,
    monitor: &'a dyn Monitor,
}

impl<'a> TrajectorySampler<'a> {
    fn new(settings: &Settings, lane_count: usize, monitor: &'a dyn Monitor) -> Result<Self> {
        let horizon = settings.horizon.unwrap_or(DEFAULT_HORIZON);
        let steps_per_batch = horizon * lane_count as u64;
        check_count_range("steps in a horizon of all the lanes", steps_per_batch, MAX_SAMPLES)?;
        let batch_count =
            settings.samples.unwrap_or(DEFAULT_SAMPLES).div_ceil(steps_per_batch) as usize;
        Ok(Self { horizon, episode_count: batch_count * lane_count, monitor })
    }

    /// Follows each of `explorers` for one horizon.
    fn sample(
        &self,
        simulation: &mut CheckedSimulation,
        explorers: &[&Explorer],
        seed: Seed,
    ) -> Result<Vec<Trajectory>> {
        let spaces = simulation.spaces.clone();
        let mut stream = seed.create_stream(Purpose::Noise, 0);
        let mut trajectories = Vec::new();
        for batch in explorers.chunks(spaces.lanes) {
            let decode = |explorer: &&Explorer| {
                explorer.as_ref().map(|bytes| Controller::from_bytes(bytes)).transpose()
            };
            let mut controllers = batch.iter().map(decode).collect::<Result<Vec<_>>>()?;
            let reset_seed = stream.random();
            let choose_action = |lane: usize, y: &[f32], _| match controllers[lane]
                .as_mut()
                .filter(|_| !stream.random_bool(RANDOM_ACTION_PROBABILITY))
            {
                Some(controller) => Ok(controller.step(y)?.0.to_vec()),
                None => Ok(sample_random_action(&spaces, &mut stream)),
            };
            trajectories.extend(simulation.collect_trajectories(
                self.horizon,
                reset_seed,
                self.monitor,
                choose_action,
            )?);
        }
        Ok(trajectories)
    }
}

/// Oracles that plan by reinforcement learning, and estimate densities from trajectories.
struct TrainingOracles<'a, 'b> {
    trainer: Trainer<ExternalEnvironment<'a>>,
    pool: ThreadPool,
    build_controller: &'b dyn Fn(&Policy) -> Controller,
    discretiser: StateDiscretiser,
    sampler: TrajectorySampler<'b>,
    /// The last seed used. Each oracle call derives the next one.
    seed: Seed,
}

fn get_environment<'a, 't>(
    trainer: &'t mut Trainer<ExternalEnvironment<'a>>,
) -> &'t mut ExternalEnvironment<'a> {
    trainer.environments_mut().next().expect("the trainer has one environment")
}

impl TrainingOracles<'_, '_> {
    /// Runs up to epoch `epoch_count`, from a checkpoint if there is one.
    fn run_search(
        &mut self,
        stages: &Stages,
        objective: &CheckedObjective,
        epoch_count: u64,
    ) -> Result<Search<Explorer>> {
        let mut search = match stages.checkpoints.load(NAME)? {
            None => Search::new(None, self, objective)?,
            Some((search, seed, checkpoint)) => {
                stages.monitor.note("resuming the exploration");
                self.seed = seed;
                self.trainer.restore(checkpoint);
                search
            }
        };
        stages.monitor.begin("exploring", epoch_count);
        stages.monitor.advance(search.epochs.len() as u64 - 1);
        while search.epochs.len() as u64 <= epoch_count {
            // A policy that received no weight is a poor warm start for the next.
            if search.mixture.weights.last() == Some(&0.0) {
                self.trainer.reinitialize_networks(self.seed);
            }
            search.run_epoch(self, objective)?;
            stages
                .save_checkpoint(NAME, || (&search, self.seed, self.trainer.create_checkpoint()))?;
            stages.monitor.advance(1);
        }
        Ok(search)
    }

    /// The result of `search`, with the files of its log and its controllers.
    fn build_outputs(
        &mut self,
        mut search: Search<Explorer>,
        description: &Description,
    ) -> Result<(Exploration, Vec<OutputFile>)> {
        let trajectories =
            self.sample_trajectories(&search.mixture.assign_episodes(self.sampler.episode_count))?;
        let mut files = vec![(LOG_FILE.into(), encode_log(&trajectories, description))];
        let exploration = search.build_result(&mut |number, explorer| {
            let Some(bytes) = explorer else { return MixtureMember::default() };
            files.push((get_explorer_path(number), bytes.to_vec()));
            MixtureMember {
                controller: Some(get_explorer_path(number)),
                ..MixtureMember::default()
            }
        });
        Ok((Exploration { random_share: RANDOM_ACTION_PROBABILITY, ..exploration }, files))
    }

    fn advance_seed(&mut self) -> Seed {
        self.seed = self.seed.derive(Purpose::Exploration, 0);
        self.seed
    }

    fn sample_trajectories(&mut self, explorers: &[&Explorer]) -> Result<Vec<Trajectory>> {
        let seed = self.advance_seed();
        self.sampler.sample(&mut get_environment(&mut self.trainer).simulation, explorers, seed)
    }
}

impl Oracles for TrainingOracles<'_, '_> {
    type Policy = Explorer;
    type Error = Error;

    /// Trains on the new rewards, warm-started from the previous policy.
    fn plan(&mut self, cell_rewards: &[f64]) -> Result<Explorer> {
        let cell_rewards = cell_rewards.to_vec();
        let discretiser = self.discretiser.clone();
        let seed = self.advance_seed();
        let environment = get_environment(&mut self.trainer);
        environment.reward_override = Some(Box::new(move |observations| {
            discretiser.look_up_rewards(&cell_rewards, observations)
        }));
        environment.restart(seed)?;
        self.trainer.restart_budget(seed);
        while self.trainer.steps() < self.trainer.total_steps() {
            self.trainer
                .iterate(Some(&self.pool))
                .map_err(|cause| build_divergence_error(NAME, cause, ""))?;
            get_environment(&mut self.trainer).take_error()?;
            if self.sampler.monitor.interrupted() {
                return Err(Error::Interrupted);
            }
        }
        Ok(Some((self.build_controller)(&self.trainer.extract_policy()).to_bytes().into()))
    }

    fn estimate_density(&mut self, explorer: &Explorer) -> Result<Vec<f64>> {
        let trajectories = self.sample_trajectories(&vec![explorer; self.sampler.episode_count])?;
        Ok(self.discretiser.compute_density(&concatenate_observations(&trajectories)))
    }
}

impl SearchOracles<Explorer> for TrainingOracles<'_, '_> {
    fn evaluate_density(&mut self, explorer: &Explorer) -> Result<Vec<f64>> {
        self.estimate_density(explorer)
    }
}
