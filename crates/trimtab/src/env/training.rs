//! An external simulator as an environment for a trainer.

use trimtab_graph::{Batch, Expr, Function};
use trimtab_learn::Policy;
use trimtab_sim::{
    ControllerBuilder, Environment, EpisodeEnd, Interval, Purpose, Seed, Transition,
};

use super::{Autoreset, CheckedSimulation, Spaces};
use crate::deploy::import::{
    Wrappers, clamp_limits_to_f32, compute_working_range, hold_lost_readings,
};
use crate::{Controller, Description, Error, Result};

/// Computes each lane's reward from the observations after a step. With it, no episode is terminated: the end of an
/// episode only leads to the start of the next.
pub(crate) type RewardFunction = Box<dyn Fn(&[f32]) -> Vec<f64> + Send>;

/// After an error, steps have no effect until the error is taken.
pub(crate) struct ExternalEnvironment<'a> {
    pub(crate) simulation: CheckedSimulation<'a>,
    /// Replaces the simulator's rewards.
    pub(crate) reward_override: Option<RewardFunction>,
    /// For each input, the range that the actions from −1 to 1 map to.
    input_ranges: Vec<Interval>,
    /// For each input, the actions that reach its limits.
    action_ranges: Vec<Interval>,
    observations: Batch,
    transition: Transition,
    error: Option<Error>,
}

impl<'a> ExternalEnvironment<'a> {
    pub(crate) fn new(simulation: CheckedSimulation<'a>, seed: Seed) -> Result<Self> {
        let spaces = &simulation.spaces;
        let input_ranges: Vec<_> =
            spaces.actions.iter().copied().map(compute_working_range).collect();
        let to_action_range = |(limits, range): (&Interval, &Interval)| {
            let [min, max] = [limits.min, limits.max]
                .map(|limit| (limit - range.interpolate(0.5)) * 2.0 / range.width());
            Interval { min, max }
        };
        let limits = clamp_limits_to_f32(&spaces.actions);
        let observations = Batch::zeros(spaces.observations, spaces.lanes);
        let mut environment = Self {
            action_ranges: limits.iter().zip(&input_ranges).map(to_action_range).collect(),
            input_ranges,
            transition: Transition {
                rewards: vec![0.0; spaces.lanes],
                episode_ends: vec![None; spaces.lanes],
                last_observations: observations.clone(),
                idle_lanes: Vec::new(),
            },
            observations,
            error: None,
            reward_override: None,
            simulation,
        };
        environment.restart(seed)?;
        environment.transition.last_observations.clone_from(&environment.observations);
        Ok(environment)
    }

    /// Begins a new episode in every lane.
    pub(crate) fn restart(&mut self, seed: Seed) -> Result<()> {
        self.simulation.reset(seed.derive(Purpose::External, 0).0)?;
        self.transition.episode_ends.fill(None);
        store_observations(&mut self.observations, &self.simulation.observations, &self.simulation)
    }

    /// Runs `action` unless there is an error, and stores its error. Returns whether there is no error.
    pub(crate) fn run_unless_failed(
        &mut self,
        action: impl FnOnce(&mut Self) -> Result<()>,
    ) -> bool {
        if self.error.is_none() {
            self.error = action(self).err();
        }
        self.error.is_none()
    }

    /// Returns and clears the stored error.
    pub(crate) fn take_error(&mut self) -> Result<()> {
        self.error.take().map_or(Ok(()), Err)
    }

    /// A function from a policy to a controller `name` for this simulator's observations and actions.
    pub(crate) fn get_unwrapped_controller_builder(
        &self,
        name: &str,
    ) -> impl Fn(&Policy) -> Controller + use<> {
        let build_controller = self.get_controller_builder(name);
        move |policy| build_controller(policy, None).expect("only wrappers can be invalid")
    }

    /// A function from a policy and the simulator's wrappers to a controller `name` for the plant inside them.
    pub(crate) fn get_controller_builder(
        &self,
        name: &str,
    ) -> impl Fn(&Policy, Option<&Wrappers>) -> Result<Controller> + use<> {
        let name = name.to_owned();
        let spaces = self.simulation.spaces.clone();
        let input_ranges = self.input_ranges.clone();
        let first_observation: Vec<_> = self.observations.lane(0).map(f64::from).collect();
        move |policy, wrappers| {
            let network = trace_policy(policy, &spaces, &input_ranges);
            let initial_readings =
                wrappers.map_or(first_observation.clone(), Wrappers::get_initial_readings);
            let no_wrappers = Wrappers::new(spaces.observations);
            wrap_network(
                &name,
                &network,
                wrappers.unwrap_or(&no_wrappers),
                &spaces,
                &initial_readings,
            )
        }
    }

    fn try_step(&mut self, actions: &Batch) -> Result<()> {
        let mut u = actions.to_lane_major();
        if u.iter().any(|action| action.is_nan()) {
            // The trainer reports the divergence at its next update.
            return Ok(());
        }
        let spaces = &self.simulation.spaces;
        let ranges = self.input_ranges.iter().zip(&spaces.actions).cycle();
        for (u, (range, limits)) in u.iter_mut().zip(ranges) {
            let input = range.interpolate(0.5 + 0.5 * f64::from(*u));
            *u = spaces.round_action(input).clamp(limits.min, limits.max) as f32;
        }
        let Transition { rewards, episode_ends, last_observations, idle_lanes } =
            &mut self.transition;
        let restarts_late = spaces.autoreset == Autoreset::NextStep;
        *idle_lanes = (0..spaces.lanes)
            .filter(|lane| restarts_late && episode_ends[*lane].is_some())
            .collect();

        let mut step = self.simulation.step(&u)?;
        if let Some(compute_rewards) = &self.reward_override {
            step.rewards = compute_rewards(&step.observations);
            step.terminated.fill(false);
        }
        for (lane, (reward, end)) in rewards.iter_mut().zip(episode_ends).enumerate() {
            *reward = step.rewards[lane] as f32;
            let success = step.successes[lane] == Some(true);
            *end = step
                .has_ended(lane)
                .then_some(EpisodeEnd { truncated: !step.terminated[lane], success });
        }
        store_observations(
            &mut self.observations,
            &self.simulation.observations,
            &self.simulation,
        )?;
        if step.truncated.contains(&true) {
            store_observations(last_observations, &step.observations, &self.simulation)?;
        }
        Ok(())
    }
}

/// The function from the simulator's observations to its actions.
fn trace_policy(policy: &Policy, spaces: &Spaces, input_ranges: &[Interval]) -> Function {
    let to_input = |(action, range): (Expr, &Interval)| match spaces.discrete {
        true => (range.interpolate(0.5) + 0.5 + range.width() / 2.0 * action).floor(),
        false => range.interpolate(0.5) + range.width() / 2.0 * action,
    };
    Function::trace(spaces.observations, |y| {
        policy.build_expressions(y).into_iter().zip(input_ranges).map(to_input).collect()
    })
}

/// The controller of `network` inside `wrappers`. A lost first reading is replaced by its `initial_readings` entry.
fn wrap_network(
    name: &str,
    network: &Function,
    wrappers: &Wrappers,
    spaces: &Spaces,
    initial_readings: &[f64],
) -> Result<Controller> {
    let limits = wrappers.get_limits(&spaces.actions);
    let get_midpoint =
        |limits: &Interval| spaces.round_action(compute_working_range(*limits).interpolate(0.5));
    let fallback_input = limits.iter().map(get_midpoint).collect();
    let limits = clamp_limits_to_f32(limits);
    let description = Description::with_numbered_signals(
        &wrappers.extend_name(name),
        initial_readings.len(),
        &limits,
    );
    let mut builder =
        ControllerBuilder::without_model(initial_readings.len(), limits, fallback_input);
    let y = hold_lost_readings(&mut builder, initial_readings, None);
    let u = wrappers.apply(&mut builder, y, network, &spaces.actions)?;
    Ok(Controller::new(description, builder.finish(&u)))
}

/// Copies the lane-major `observations` of `simulation` into `batch`, if all are finite.
fn store_observations(
    batch: &mut Batch,
    observations: &[f32],
    simulation: &CheckedSimulation,
) -> Result<()> {
    if let Some(index) = observations.iter().position(|value| !value.is_finite()) {
        let row = index % batch.row_count();
        let fault = format!("gave {} as entry {row} of an observation", observations[index]);
        return Err(simulation.build_fault_error(&fault));
    }
    batch.set_lane_major(observations);
    Ok(())
}

impl Environment for ExternalEnvironment<'_> {
    /// The state of an external simulator cannot be saved.
    type Snapshot = ();

    fn action_ranges(&self) -> &[Interval] {
        &self.action_ranges
    }

    fn observations(&self) -> &Batch {
        &self.observations
    }

    fn step(&mut self, actions: &Batch) {
        self.run_unless_failed(|environment| environment.try_step(actions));
    }

    fn transition(&self) -> &Transition {
        &self.transition
    }

    fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    fn snapshot(&self) {}

    fn restore(&mut self, (): ()) {}
}
