//! Trajectories of a simulator under any policies, and their log.

use trimtab_data::table::format_csv;
use trimtab_support::check_interrupted;

use super::{Autoreset, CheckedSimulation};
use crate::{Description, Monitor, Result};

/// Consecutive steps of one episode, in row-major order.
#[derive(Clone, Default)]
pub(crate) struct Trajectory {
    /// A row before each step, and one after the last.
    pub(crate) observations: Vec<f32>,
    /// A row for each step.
    pub(crate) inputs: Vec<f32>,
}

impl CheckedSimulation<'_> {
    /// Resets, and takes `step_count` steps in each lane. `choose_input` takes a lane, its observation, and whether
    /// that is the first of an episode.
    pub(crate) fn collect_trajectories(
        &mut self,
        step_count: u64,
        seed: u64,
        monitor: &dyn Monitor,
        mut choose_input: impl FnMut(usize, &[f32], bool) -> Result<Vec<f32>>,
    ) -> Result<Vec<Trajectory>> {
        self.reset(seed)?;
        let observation_count = self.spaces.observations;
        let input_count = self.spaces.actions.len();
        let mut running = vec![Trajectory::default(); self.spaces.lanes];
        let mut is_idle = vec![false; self.spaces.lanes];
        let mut finished = Vec::new();
        for _ in 0..step_count {
            check_interrupted(monitor)?;
            let mut inputs = Vec::with_capacity(running.len() * input_count);
            let lanes = self.observations.chunks(observation_count).zip(&mut running);
            for (lane, (y, trajectory)) in lanes.enumerate() {
                let is_first = trajectory.inputs.is_empty();
                if is_first {
                    trajectory.observations = y.to_vec();
                }
                inputs.extend(choose_input(lane, y, is_first)?);
            }
            let step = self.step(&inputs)?;
            for (lane, trajectory) in running.iter_mut().enumerate() {
                if !std::mem::take(&mut is_idle[lane]) {
                    trajectory.inputs.extend(&inputs[lane * input_count..][..input_count]);
                    let y = &step.observations[lane * observation_count..][..observation_count];
                    trajectory.observations.extend(y);
                }
                if step.has_ended(lane) {
                    finished.push(std::mem::take(trajectory));
                    is_idle[lane] = self.spaces.autoreset == Autoreset::NextStep;
                }
            }
        }
        finished.append(&mut running);
        finished.retain(|trajectory| !trajectory.inputs.is_empty());
        Ok(finished)
    }
}

/// CSV with a row for each step: the episode, the time, the measurements, and the inputs that followed them.
pub(crate) fn encode_log(trajectories: &[Trajectory], signals: &Description) -> Vec<u8> {
    let mut header = vec!["episode".to_owned(), "t".to_owned()];
    header.extend(signals.measurements.iter().map(|y| y.name.clone()));
    header.extend(signals.inputs.iter().map(|u| u.name.clone()));
    let rows = trajectories.iter().enumerate().flat_map(|(episode, trajectory)| {
        let observations = trajectory.observations.chunks(signals.measurements.len());
        let steps = observations.zip(trajectory.inputs.chunks(signals.inputs.len()));
        steps.enumerate().map(move |(step, (y, u))| {
            let t = (step as f64 * signals.period.unwrap_or(1.0)) as f32;
            [episode.to_string(), t.to_string()]
                .into_iter()
                .chain(y.iter().chain(u).map(f32::to_string))
        })
    });
    format_csv(&header, rows)
}
