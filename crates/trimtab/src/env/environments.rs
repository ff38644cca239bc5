//! A scenario as a simulator for external trainers.

use trimtab_graph::Batch;
use trimtab_sim::{Conditions, OpenLoopEpisodes, Outcome, Purpose, Seed};

use crate::env::{Autoreset, MAX_LANES, Simulation, Spaces, Step};
use crate::job::cluster::encode;
use crate::{Error, Result, Scenario};
use trimtab_support::validate::{check_count, check_count_range};

/// Parallel episodes of a scenario. Observations are raw measurements, and actions are in the
/// actuators' units.
///
/// Lane `i` under the seed `s` runs the episodes of a single lane under the seed `s + i`.
pub struct Environments {
    spaces: Spaces,
    episodes: OpenLoopEpisodes,
    /// For each lane: its seed, and how many episodes it has begun under it.
    sequences: Vec<(Seed, u64)>,
    /// Whether each lane restarts at the next step.
    needs_restart: Vec<bool>,
    u: Batch,
    period: f64,
}

impl Environments {
    /// Lanes under a `case`, by name or by number from 1, or else on the nominal plant. They start as
    /// after a reset with the seed 0.
    ///
    /// # Errors
    /// If there is no such case, or the number of lanes is out of range.
    pub fn new(
        scenario: &Scenario,
        case: Option<&str>,
        lanes: usize,
        autoreset: Autoreset,
    ) -> Result<Self> {
        check_count_range("environments", lanes as u64, MAX_LANES)?;
        let problem = &scenario.problem;
        let plant = &problem.plant;
        let conditions = match case {
            Some(case) => scenario.find_case(case)?.conditions.clone(),
            None => Conditions::nominal(plant),
        };
        let name = scenario.name.clone();
        let observations = plant.measurements.len();
        let mut environments = Self {
            spaces: Spaces {
                name,
                lanes,
                observations,
                actions: plant.input_limits(),
                discrete: false,
                autoreset,
            },
            episodes: OpenLoopEpisodes::new(problem, &conditions, lanes),
            sequences: vec![(Seed(0), 0); lanes],
            needs_restart: vec![false; lanes],
            u: Batch::zeros(plant.inputs.len(), lanes),
            period: plant.period,
        };
        environments.reset(0)?;
        Ok(environments)
    }

    /// [`restart`](Simulation::restart), with a new seed for each of those lanes that is given one.
    ///
    /// # Errors
    /// Unless both lists have an entry for each lane.
    pub fn restart_seeded(&mut self, lanes: &[bool], seeds: &[Option<u64>]) -> Result<Vec<f32>> {
        check_count("seeds", seeds.len(), self.spaces.lanes)?;
        for ((sequence, seed), _) in
            self.sequences.iter_mut().zip(seeds).zip(lanes).filter(|(_, is_selected)| **is_selected)
        {
            *sequence = seed.map_or(*sequence, |seed| (Seed(seed).derive(Purpose::External, 0), 0));
        }
        self.restart(lanes)
    }

    /// The true states, in lane-major order.
    pub fn states(&self) -> Vec<f32> {
        (0..self.spaces.lanes).flat_map(|lane| self.episodes.get_state(lane)).collect()
    }

    /// Which of the last observations were lost, and so kept their earlier value.
    pub fn lost(&self) -> &[bool] {
        self.episodes.is_lost()
    }

    /// The whole state, for [`restore`](Self::restore).
    pub fn snapshot(&self) -> Vec<u8> {
        encode(&(self.episodes.snapshot(), &self.sequences, &self.needs_restart))
    }

    /// Returns to a snapshot of environments that were constructed with the same arguments.
    ///
    /// # Errors
    /// If the bytes are no such snapshot.
    pub fn restore(&mut self, snapshot: &[u8]) -> Result<()> {
        let (episodes, sequences, ended) = ciborium::from_reader(snapshot).map_err(|error| {
            Error::input(
                format!("cannot restore the environments: {error}"),
                "use the version of Trimtab that stored them",
            )
        })?;
        self.sequences = sequences;
        self.needs_restart = ended;
        self.episodes.restore(episodes);
        Ok(())
    }

    fn begin_episodes(&mut self, lanes: &[bool]) {
        for (lane, (seed, episode_count)) in
            self.sequences.iter_mut().enumerate().filter(|(lane, _)| lanes[*lane])
        {
            self.episodes.begin_episode(lane, *seed, *episode_count);
            self.needs_restart[lane] = false;
            *episode_count += 1;
        }
    }
}

impl Simulation for Environments {
    fn get_period(&self) -> Option<f64> {
        Some(self.period)
    }

    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    fn reset(&mut self, seed: u64) -> Result<Vec<f32>> {
        let seeds: Vec<_> =
            (0..self.spaces.lanes as u64).map(|lane| Some(seed.wrapping_add(lane))).collect();
        self.restart_seeded(&vec![true; seeds.len()], &seeds)
    }

    fn restart(&mut self, lanes: &[bool]) -> Result<Vec<f32>> {
        check_count("entries in the mask", lanes.len(), self.spaces.lanes)?;
        self.begin_episodes(lanes);
        self.episodes.measure_lanes(lanes);
        Ok(self.episodes.readings().to_lane_major())
    }

    fn step(&mut self, actions: &[f32]) -> Result<Step> {
        let Spaces { lanes, autoreset, .. } = self.spaces;
        check_count("numbers in the actions", actions.len(), lanes * self.u.row_count())?;
        if let Some(index) = actions.iter().position(|action| action.is_nan()) {
            let message =
                format!("the action of environment {} is NaN", index / self.u.row_count());
            return Err(Error::input(message, "check whether the policy has diverged"));
        }
        for (lane, action) in actions.chunks(self.u.row_count()).enumerate() {
            self.u.set_lane(lane, action.iter().map(|value| value.clamp(f32::MIN, f32::MAX)));
        }
        self.episodes.advance(&self.u);

        let is_idle = self.needs_restart.clone();
        let mut step = Step::zeros(lanes);
        let mut ended = vec![false; lanes];
        for lane in (0..lanes).filter(|lane| !is_idle[*lane]) {
            let score = self.episodes.get_score(lane);
            ended[lane] = score.outcome.is_some();
            step.rewards[lane] = score.reward.into();
            step.terminated[lane] = ended[lane] && !score.truncated;
            step.truncated[lane] = score.truncated;
            step.successes[lane] = score.outcome.map(|outcome| outcome == Outcome::Success);
        }
        self.begin_episodes(&is_idle);
        self.episodes.measure_lanes(&vec![true; lanes]);
        step.observations = self.episodes.readings().to_lane_major();
        match autoreset {
            Autoreset::NextStep => self.needs_restart = ended,
            Autoreset::SameStep if ended.contains(&true) => {
                step.final_observations =
                    Some(std::mem::replace(&mut step.observations, self.restart(&ended)?));
            }
            _ => {}
        }
        Ok(step)
    }

    fn state(&mut self) -> Result<Option<Vec<f64>>> {
        Ok(Some(self.episodes.get_state(0).map(f64::from).collect()))
    }
}
