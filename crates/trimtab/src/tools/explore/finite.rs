//! Exploration of a finite process.

use std::path::Path;

use trimtab_data::table::format_csv;
use trimtab_mdp::entropy::{ExactOracles, Oracles, SampledOracles};
use trimtab_mdp::{Error as MdpError, InterruptCheck, Policy, Simulator};

use super::search::{Search, SearchOracles};
use super::{
    Exploration, Goal, LOG_FILE, MixtureMember, Settings, reject_exploration_overwrite,
    reject_unused_settings,
};
use crate::job::output::OutputDirectory;
use crate::tools::mdp::Process;
use crate::{Error, Monitor, Options, Result};

const DEFAULT_SAMPLES: u64 = 100_000;
/// With exact oracles, the search stops at this Frank–Wolfe gap.
const GAP_TOLERANCE: f64 = 1e-4;

/// Exact or sampled oracles, with exact evaluation.
struct FiniteOracles<'a> {
    inner: Box<dyn Oracles<Policy = Policy, Error = MdpError> + 'a>,
    process: &'a Process,
    interrupted: InterruptCheck<'a>,
}

impl<'a> FiniteOracles<'a> {
    fn new(process: &'a Process, settings: &Settings, interrupted: InterruptCheck<'a>) -> Self {
        let Process { mdp, start, .. } = process;
        let inner: Box<dyn Oracles<Policy = Policy, Error = MdpError>> = if settings.sampled {
            let simulator = Simulator::new(mdp, start, settings.seed);
            Box::new(SampledOracles::new(
                simulator,
                settings.samples.unwrap_or(DEFAULT_SAMPLES),
                interrupted,
            ))
        } else {
            Box::new(ExactOracles { mdp: mdp.clone(), start, interrupted })
        };
        Self { inner, process, interrupted }
    }
}

impl Oracles for FiniteOracles<'_> {
    type Policy = Policy;
    type Error = Error;

    fn plan(&mut self, state_rewards: &[f64]) -> Result<Policy> {
        Ok(self.inner.plan(state_rewards)?)
    }

    fn estimate_density(&mut self, policy: &Policy) -> Result<Vec<f64>> {
        Ok(self.inner.estimate_density(policy)?)
    }
}

impl SearchOracles<Policy> for FiniteOracles<'_> {
    fn evaluate_density(&mut self, policy: &Policy) -> Result<Vec<f64>> {
        Ok(self.process.mdp.compute_occupancy(policy, &self.process.start, self.interrupted)?)
    }
}

impl Process {
    /// Maximises `goal` over the discounted occupancy from the start distribution, and writes the
    /// results. The rewards of the process are ignored.
    ///
    /// # Errors
    /// If `settings` or `goal` is invalid, the output directory cannot be written, or on
    /// interruption.
    pub fn explore(
        &self,
        goal: &Goal,
        settings: &Settings,
        monitor: &dyn Monitor,
    ) -> Result<Exploration> {
        let plant_settings = [
            ("grid", !settings.grid.is_empty()),
            ("horizon", settings.horizon.is_some()),
            ("training", !settings.training.is_empty()),
        ];
        reject_unused_settings("a finite process", &plant_settings)?;
        let name = Path::new(&self.origin).file_stem().unwrap_or_default().to_string_lossy();
        let directory = settings.resolve_output_directory(&name.replace(' ', "-"))?;
        reject_exploration_overwrite(&directory, &[self.origin.clone().into()])?;
        let output = OutputDirectory::open(&directory)?;
        let (exploration, policy) =
            Options::run_on_threads(settings.threads, || self.run_search(goal, settings, monitor))?;
        let log =
            self.sample_log(&policy, settings.samples.unwrap_or(DEFAULT_SAMPLES), settings.seed);
        exploration.write(&name, &output, vec![(LOG_FILE.into(), log)], monitor)
    }

    /// Returns the result, and the stationary policy that is equivalent to its mixture.
    fn run_search(
        &self,
        goal: &Goal,
        settings: &Settings,
        monitor: &dyn Monitor,
    ) -> Result<(Exploration, Policy)> {
        let epoch_count = settings.epochs.unwrap_or(if settings.sampled { 100 } else { 1000 });
        let smoothing = match settings.sampled {
            true => (settings.samples.unwrap_or(DEFAULT_SAMPLES) as f64).recip(),
            false => 1e-7 / self.state_count as f64,
        };
        let objective = goal.build_objective(self.state_count, smoothing)?;
        let interrupted = || monitor.interrupted();
        let mut oracles = FiniteOracles::new(self, settings, &interrupted);
        let random_policy = Policy::uniform(&self.mdp);
        let mut search = Search::new(random_policy.clone(), &mut oracles, &objective)?;
        let mut gap = None;
        monitor.begin("exploring", epoch_count);
        for _ in 0..epoch_count {
            let epoch_gap = search.run_epoch(&mut oracles, &objective)?;
            gap = (!settings.sampled).then_some(epoch_gap.max(0.0));
            monitor.advance(1);
            if gap.is_some_and(|gap| gap <= GAP_TOLERANCE) {
                break;
            }
        }

        let mut exploration = search.build_result(&mut |_, policy| MixtureMember {
            actions: (*policy != random_policy)
                .then(|| policy.find_most_likely_actions()[..self.state_count].to_vec()),
            ..MixtureMember::default()
        });
        exploration.occupancy.truncate(self.state_count);
        exploration.random_occupancy.truncate(self.state_count);
        let stationary_policy = search.mixture.to_stationary_policy();
        let policy =
            Some(stationary_policy.rows().take(self.state_count).map(<[f64]>::to_vec).collect());
        Ok((Exploration { gap, policy, ..exploration }, stationary_policy))
    }

    /// Samples at least `sample_count` transitions of `policy`, and formats them as CSV.
    fn sample_log(&self, policy: &Policy, sample_count: u64, seed: u64) -> Vec<u8> {
        // The complement of the seed makes the log independent of the search.
        let mut simulator = Simulator::new(&self.mdp, &self.start, !seed);
        let episodes = std::iter::from_fn(|| {
            (simulator.sample_count < sample_count)
                .then(|| simulator.sample_episode(policy, sample_count))
        });
        let rows = episodes.enumerate().flat_map(|(episode, steps)| {
            let steps =
                steps.into_iter().enumerate().filter(|(_, [state, ..])| *state < self.state_count);
            steps.map(move |(t, [state, action, next_state])| {
                [
                    episode.to_string(),
                    t.to_string(),
                    self.get_state_name(state),
                    self.get_action_name(action),
                    self.get_state_name(next_state),
                ]
            })
        });
        format_csv(&["episode", "t", "state", "action", "next_state"].map(str::to_owned), rows)
    }
}
