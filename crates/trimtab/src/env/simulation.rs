//! The interface of a vectorised simulator, as in Gymnasium.

use crate::deploy::import::Wrappers;
use crate::{Interval, Result};

pub(crate) const MAX_LANES: u64 = 1 << 16;

/// When a lane whose episode has ended begins the next. These are Gymnasium's three modes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub enum Autoreset {
    /// The next step ignores its action, and gives the new episode's first observation.
    NextStep,
    /// The same step gives that observation, and the old episode's last one separately.
    SameStep,
    /// When [`Simulation::restart`] is called.
    Disabled,
}

/// The observation and action spaces of a simulator.
#[derive(Clone, Debug, PartialEq)]
pub struct Spaces {
    /// The simulator's name, for messages and for the default output directory.
    pub name: String,
    /// The number of parallel episodes.
    pub lanes: usize,
    /// The length of one lane's observation.
    pub observations: usize,
    /// The limits of each entry of an action, which may be infinite.
    pub actions: Vec<Interval>,
    /// Whether each entry is an integer within its limits.
    pub discrete: bool,
    /// How episodes follow each other.
    pub autoreset: Autoreset,
}

impl Spaces {
    /// The name, with only characters that are safe in a directory's name.
    pub(crate) fn get_directory_name(&self) -> String {
        self.name.replace(|c: char| !c.is_alphanumeric() && c != '-', "_")
    }

    /// Rounds `value` if actions are discrete. It does not clamp.
    pub(crate) fn round_action(&self, value: f64) -> f64 {
        if self.discrete { value.round() } else { value }
    }
}

/// The result of one step. Observations are in lane-major order.
#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    /// The observations after the step.
    pub observations: Vec<f32>,
    /// The reward of each lane.
    pub rewards: Vec<f64>,
    /// Whether each lane has reached a terminal state.
    pub terminated: Vec<bool>,
    /// Whether each lane was cut short, as by a time limit.
    pub truncated: Vec<bool>,
    /// Whether each episode that ended succeeded, if the simulator says so.
    pub successes: Vec<Option<bool>>,
    /// Under [`Autoreset::SameStep`], if any episode ended: the observations before the restarts.
    pub final_observations: Option<Vec<f32>>,
}

/// Parallel episodes, as in Gymnasium's `VectorEnv`. It is only called on the thread that passed it in.
pub trait Simulation: Send {
    /// The simulator's spaces, which never change.
    fn spaces(&self) -> &Spaces;
    /// Begins an episode on every lane, lane `i` with the seed `seed + i`. Returns the observations.
    fn reset(&mut self, seed: u64) -> Result<Vec<f32>>;
    /// Begins the next episode on some lanes, and returns the observations of all. Trimtab calls it only
    /// under [`Autoreset::Disabled`].
    fn restart(&mut self, lanes: &[bool]) -> Result<Vec<f32>>;
    /// Takes an action in each lane.
    fn step(&mut self, actions: &[f32]) -> Result<Step>;
    /// The true state of the first lane, for a comparison with a model.
    fn state(&mut self) -> Result<Option<Vec<f64>>> {
        Ok(None)
    }
    /// The time step in seconds, if the simulator declares one.
    fn get_period(&self) -> Option<f64> {
        None
    }
    /// The simulator's transformations of the plant's measurements and inputs, with their present statistics. A controller that
    /// is trained on it includes them.
    fn get_wrappers(&mut self) -> Result<Option<Wrappers>> {
        Ok(None)
    }
}

impl Step {
    pub(crate) fn zeros(lanes: usize) -> Self {
        Self {
            observations: Vec::new(),
            rewards: vec![0.0; lanes],
            terminated: vec![false; lanes],
            truncated: vec![false; lanes],
            successes: vec![None; lanes],
            final_observations: None,
        }
    }

    pub(crate) fn has_ended(&self, lane: usize) -> bool {
        self.terminated[lane] || self.truncated[lane]
    }
}
