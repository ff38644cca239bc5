//! A simulator whose results are validated, and which restarts its lanes in every autoreset mode.

use trimtab_sim::PlantInterface;
use trimtab_support::validate::{check_count, check_count_range};

use super::{Autoreset, MAX_LANES, Simulation, Spaces, Step};
use crate::controller::limits::check_limits;
use crate::deploy::import::compute_working_range;
use crate::{Error, Interval, Result};

const MAX_SIGNALS: u64 = 1 << 14;
/// The number of steps that identify a simulator's dynamics in a job's fingerprint.
const FINGERPRINT_STEPS: usize = 8;

pub(crate) struct CheckedSimulation<'a> {
    pub(crate) inner: &'a mut dyn Simulation,
    pub(crate) spaces: Spaces,
    /// The observations that the next actions respond to, in lane-major order.
    pub(crate) observations: Vec<f32>,
}

impl<'a> CheckedSimulation<'a> {
    pub(crate) fn new(inner: &'a mut dyn Simulation) -> Result<Self> {
        let mut spaces = inner.spaces().clone();
        spaces.actions.iter_mut().for_each(|limits| *limits = limits.to_single_precision());
        check_count_range("environments", spaces.lanes as u64, MAX_LANES)?;
        check_count_range("observations", spaces.observations as u64, MAX_SIGNALS)?;
        check_count_range("actions", spaces.actions.len() as u64, MAX_SIGNALS)?;
        check_limits(&spaces.actions)?;
        Ok(Self { inner, spaces, observations: Vec::new() })
    }

    pub(crate) fn get_interface(&self) -> PlantInterface {
        PlantInterface {
            name: self.spaces.name.clone(),
            measurement_count: self.spaces.observations,
            input_limits: self.spaces.actions.clone(),
            period: self.inner.get_period(),
        }
    }

    /// Reduces `seed` so that it fits in 32 bits even after the lane's index is added.
    pub(crate) fn reset(&mut self, seed: u64) -> Result<()> {
        let observations = self.inner.reset(seed % (1 << 30))?;
        self.observations = self.check_observations(observations)?;
        Ok(())
    }

    /// The observations of the returned step are those that `actions` led to, before any restart.
    pub(crate) fn step(&mut self, actions: &[f32]) -> Result<Step> {
        let mut step = self.inner.step(actions)?;
        let lane_count = self.spaces.lanes;
        for count in
            [step.rewards.len(), step.terminated.len(), step.truncated.len(), step.successes.len()]
        {
            check_count("rewards or endings from the simulator", count, lane_count)?;
        }
        if let Some(reward) = step.rewards.iter().find(|reward| !(**reward as f32).is_finite()) {
            return Err(self.build_fault_error(&format!("gave the reward {reward}")));
        }
        self.observations = self.check_observations(step.observations.clone())?;
        let has_ended: Vec<_> = (0..lane_count).map(|lane| step.has_ended(lane)).collect();
        match (self.spaces.autoreset, step.final_observations.take()) {
            _ if !has_ended.contains(&true) => {}
            (Autoreset::NextStep, None) => {}
            (Autoreset::SameStep, Some(last)) => {
                step.observations = self.check_observations(last)?
            }
            (Autoreset::Disabled, None) => {
                let observations = self.inner.restart(&has_ended)?;
                self.observations = self.check_observations(observations)?;
            }
            (mode, _) => {
                return Err(self
                    .build_fault_error(&format!("does not keep to its autoreset mode, {mode:?}")));
            }
        }
        Ok(step)
    }

    /// A few steps under a fixed seed and input. A job does not resume on a simulator that changes them.
    pub(crate) fn record_fingerprint_steps(&mut self) -> Result<Vec<Step>> {
        let choose_action = |limits: &Interval| {
            self.spaces.round_action(compute_working_range(*limits).interpolate(0.7)) as f32
        };
        let actions: Vec<_> = self.spaces.actions.iter().map(choose_action).collect();
        let actions = actions.repeat(self.spaces.lanes);
        self.reset(0)?;
        (0..FINGERPRINT_STEPS).map(|_| self.step(&actions)).collect()
    }

    fn check_observations(&self, observations: Vec<f32>) -> Result<Vec<f32>> {
        let expected = self.spaces.lanes * self.spaces.observations;
        check_count("observations from the simulator", observations.len(), expected)?;
        Ok(observations)
    }

    /// The error for a simulator that breaks its contract. `fault` completes the sentence "the simulator …".
    pub(crate) fn build_fault_error(&self, fault: &str) -> Error {
        Error::Failed {
            message: format!("the simulator `{:.60}` {fault}", self.spaces.name),
            help: "Gymnasium's `check_env` may show why".to_owned(),
        }
    }
}
