//! The plant that a controller is evaluated on, and the closed loop around it.

use std::ops::Range;

use trimtab_graph::Batch;
use trimtab_support::{Error, Result};

use crate::{Controller, Interval, Outcome, Seed};

/// The signals of a plant, as a controller sees them.
#[derive(Clone, Debug, PartialEq)]
pub struct PlantInterface {
    /// The plant's name, for messages.
    pub name: String,
    /// The length of `y`.
    pub measurement_count: usize,
    /// The limits of each input, which may be infinite.
    pub input_limits: Vec<Interval>,
    /// The control period in seconds, if the plant declares one.
    pub period: Option<f64>,
}

/// The result of one episode.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct EpisodeResult {
    /// How the episode ended.
    pub outcome: Outcome,
    /// Whether the plant can tell a success from any other ending.
    pub has_success_criterion: bool,
    /// The number of control periods.
    pub step_count: u64,
    /// The duration in seconds; NaN if the plant declares no period.
    pub time: f64,
    /// The task's cost.
    pub cost: f64,
    /// What a failure adds to `cost`, so that it costs more than a success however early it occurs.
    pub penalty: f64,
    /// The total reward, if the plant gives rewards.
    pub reward: Option<f64>,
    /// `∫ eᵀe dt` (equation 4.11 of Guha, 2022), where `e` is the state's distance from the baseline trajectory; 0 without a baseline.
    /// A failure holds its last `e` until the time limit.
    pub regret: f64,
    /// The mean square of the inputs' change from step to step, in units of half their range.
    pub roughness: f64,
}

impl Default for EpisodeResult {
    fn default() -> Self {
        Self {
            outcome: Outcome::Timeout,
            has_success_criterion: true,
            step_count: 0,
            time: 0.0,
            cost: 0.0,
            penalty: 0.0,
            reward: None,
            regret: 0.0,
            roughness: 0.0,
        }
    }
}

/// An evaluation plant that runs one episode in each lane. It need not match the model that the controller was
/// designed on. A [`Simulator`](crate::Simulator) provides one implementation, and an external simulator another.
///
/// Each period, [`run_closed_loop`] calls `measure`, `advance`, and `take_result` for each running lane.
pub trait BatchPlant {
    /// The plant's signals.
    fn get_interface(&self) -> PlantInterface;
    /// The number of parallel episodes.
    fn lane_count(&self) -> usize;
    /// Whether episodes can begin only when all lanes are idle. They then begin in order, from lane 0.
    fn restarts_lanes_together(&self) -> bool {
        false
    }
    /// Begins an episode in `lane`. All that is random in it should depend on `seed` and `episode` alone.
    fn begin_episode(&mut self, lane: usize, seed: Seed, episode: u64) -> Result<()>;
    /// The measurements of all lanes. A lost reading is NaN.
    fn measure(&mut self) -> Result<&Batch>;
    /// Holds the inputs `u` for one period. Idle lanes get inputs too.
    fn advance(&mut self, u: &Batch) -> Result<()>;
    /// The result of the episode in `lane` if it has just ended. The lane is then idle.
    fn take_result(&mut self, lane: usize) -> Option<EpisodeResult>;
}

/// Runs the `episodes` with these indices, and returns their results in order.
///
/// # Errors
/// The plant's, or [`Error::Interrupted`] once `is_interrupted` returns true. It is polled each period.
pub fn run_closed_loop(
    plant: &mut dyn BatchPlant,
    controller: &dyn Controller,
    seed: Seed,
    episodes: Range<u64>,
    is_interrupted: &dyn Fn() -> bool,
) -> Result<Vec<EpisodeResult>> {
    let lane_count = plant.lane_count();
    let mut controller = controller.start_batch(lane_count);
    (0..lane_count).for_each(|lane| controller.reset(lane));
    let mut u = Batch::zeros(plant.get_interface().input_limits.len(), lane_count);
    let mut results = vec![EpisodeResult::default(); (episodes.end - episodes.start) as usize];
    let mut pending = episodes.enumerate();
    // For each lane, the index in `results` of the episode that it is running.
    let mut running: Vec<Option<usize>> = vec![None; lane_count];
    loop {
        if !plant.restarts_lanes_together() || running.iter().all(Option::is_none) {
            let idle_lanes = running.iter_mut().enumerate().filter(|(_, slot)| slot.is_none());
            for ((lane, slot), (index, episode)) in idle_lanes.zip(&mut pending) {
                *slot = Some(index);
                controller.reset(lane);
                plant.begin_episode(lane, seed, episode)?;
            }
        }
        if running.iter().all(Option::is_none) {
            return Ok(results);
        }
        if is_interrupted() {
            return Err(Error::Interrupted);
        }
        controller.step(plant.measure()?, &mut u);
        plant.advance(&u)?;
        for (lane, slot) in running.iter_mut().enumerate() {
            if let Some(index) = *slot
                && let Some(result) = plant.take_result(lane)
            {
                results[index] = result;
                *slot = None;
            }
        }
    }
}
