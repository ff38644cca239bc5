//! The objective of the gain search: a score over episodes that are sampled from the declared ranges only.

use trimtab_linear::InterruptCheck;
use trimtab_sim::{
    Conditions, Controller, EpisodeResult, Fault, FaultTarget, Interval, Outcome, Problem, Seed,
    Simulator,
};

use super::Authority;

/// The weight of the baseline's time, and of its cost, where a failure has the weight 1.
const EFFICIENCY_WEIGHT: f64 = 0.2;
/// The weight of input roughness, which penalises a loop that succeeds but chatters.
const ROUGHNESS_WEIGHT: f64 = 1.0;
/// Times and costs are clipped at this multiple of the baseline's, so that no single episode dominates.
const MAX_BASELINE_RATIO: f64 = 4.0;

/// Scores candidate controllers against a baseline: the reference policy on the nominal plant.
pub(super) struct TuningObjective {
    simulator: Simulator,
    /// The number of episodes for each candidate; at least one for each set of conditions.
    episode_count: u64,
    /// The baseline's mean episode time.
    baseline_time: f64,
    /// The baseline's mean absolute cost, if the task has a cost.
    baseline_cost: Option<f64>,
}

impl TuningObjective {
    pub(super) fn new(
        problem: &Problem,
        uncertainty: &Conditions,
        authority: &Authority,
        baseline: &[EpisodeResult],
        episode_count: u64,
    ) -> Self {
        let compute_mean = |get_value: fn(&EpisodeResult) -> f64| {
            baseline.iter().map(get_value).sum::<f64>() / baseline.len() as f64
        };
        let baseline_time = compute_mean(|episode| episode.time);
        let baseline_cost = Some(compute_mean(|episode| episode.cost.abs()))
            .filter(|cost| cost.is_normal() && problem.task.cost.is_some());
        let conditions = list_conditions(problem, uncertainty, authority, baseline_time);
        Self {
            simulator: Simulator::new(problem, &conditions, problem.coarse_substeps),
            episode_count: episode_count.max(conditions.len() as u64),
            baseline_time,
            baseline_cost,
        }
    }

    /// The failure rate of `controller`, plus terms for time, cost and roughness. `None` if interrupted.
    pub(super) fn evaluate(
        &self,
        controller: &dyn Controller,
        seed: Seed,
        is_interrupted: InterruptCheck,
    ) -> Option<f64> {
        let episodes = 0..self.episode_count;
        let results =
            self.simulator.run_episodes_until(controller, seed, episodes, None, is_interrupted)?;
        let total: f64 = results.iter().map(|episode| self.score_episode(episode)).sum();
        Some(total / self.episode_count as f64)
    }

    fn score_episode(&self, episode: &EpisodeResult) -> f64 {
        let cost_ratio = self.baseline_cost.map_or(0.0, |baseline_cost| {
            (episode.cost / baseline_cost).clamp(-MAX_BASELINE_RATIO, MAX_BASELINE_RATIO)
        });
        let time_ratio = (episode.time / self.baseline_time).min(MAX_BASELINE_RATIO);
        let outcome_score = match episode.outcome {
            Outcome::Success => EFFICIENCY_WEIGHT * (time_ratio + cost_ratio),
            // An early failure must not save time or cost.
            _ => 1.0 + EFFICIENCY_WEIGHT * (MAX_BASELINE_RATIO + cost_ratio.max(1.0)),
        };
        ROUGHNESS_WEIGHT * episode.roughness + outcome_score
    }
}

/// The best-case plant, the declared ranges, and each set of faults at its worst and over its range. Each is
/// listed with and without sensor noise.
fn list_conditions(
    problem: &Problem,
    uncertainty: &Conditions,
    authority: &Authority,
    baseline_time: f64,
) -> Vec<Conditions> {
    let best_case = uncertainty.to_best_case(problem);
    let Conditions { ranges, gusts, .. } = uncertainty.clone();
    let mut plants = vec![best_case.clone(), Conditions { ranges, gusts, ..best_case.clone() }];
    for faults in uncertainty.list_fault_alternatives() {
        let ranged: Vec<_> =
            faults.iter().map(|fault| restrict_fault(fault, authority, baseline_time)).collect();
        let to_worst = |fault: &Fault| Fault {
            effectiveness: Interval::point(fault.effectiveness.min),
            ..*fault
        };
        let to_earliest = |fault: &Fault| Fault { time: Interval::point(fault.time.min), ..*fault };
        let worst: Vec<_> = ranged.iter().map(to_worst).collect();
        let worst_and_earliest = worst.iter().map(to_earliest).collect();
        for faults in [worst_and_earliest, worst, ranged] {
            plants.push(Conditions { faults, ..best_case.clone() });
        }
    }
    let noise: Vec<_> = uncertainty.noise.iter().map(|range| Interval::point(range.max)).collect();
    let add_noise = |plant: &Conditions| Conditions {
        noise: noise.clone(),
        dropout: uncertainty.dropout,
        ..plant.clone()
    };
    plants.into_iter().flat_map(|plant| [add_noise(&plant), plant]).collect()
}

/// Restricts `fault` to what gains can affect: an effectiveness at which the trim can be held, and an onset in
/// the first half of a baseline episode.
fn restrict_fault(fault: &Fault, authority: &Authority, baseline_time: f64) -> Fault {
    let Fault { target, effectiveness, time } = *fault;
    let min_effectiveness = match target {
        FaultTarget::Input(input) => authority.min_effectiveness[input],
        FaultTarget::Any(_) => authority.min_effectiveness.iter().copied().fold(0.0, f64::max),
    };
    Fault {
        target,
        effectiveness: Interval {
            min: effectiveness.min.max(min_effectiveness),
            max: effectiveness.max.max(min_effectiveness),
        },
        time: Interval { max: (baseline_time / 2.0).clamp(time.min, time.max), ..time },
    }
}
