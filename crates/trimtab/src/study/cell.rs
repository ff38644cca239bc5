//! Statistics over the episodes of one controller in one case.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};
use trimtab_sim::{EpisodeResult, Outcome};
use trimtab_support::format_percent;

/// The normal quantile `z` of a two-sided 95% interval.
pub(crate) const NORMAL_QUANTILE_95: f64 = 1.959_963_984_540_054;

/// The result of one controller in one case.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    /// The case's name.
    pub case: String,
    /// The controller's name.
    pub controller: String,
    /// The number of episodes: the sum of the next four counts.
    pub episodes: u64,
    /// Episodes that met the success condition.
    pub successes: u64,
    /// Episodes that met the failure condition, or that an external simulator terminated without a success.
    pub failures: u64,
    /// Episodes that reached the time limit without a success.
    pub timeouts: u64,
    /// Episodes whose state stopped being finite.
    pub diverged: u64,
    /// The fraction of successes. It is NaN, and `null` in JSON, if an external simulator defines no success.
    pub success: f64,
    /// The lower end of the 95% Wilson interval of `success`.
    pub success_low: f64,
    /// The upper end of that interval.
    pub success_high: f64,
    /// The mean time to success in seconds, if there was any success.
    pub time: Option<f64>,
    /// The mean cost of an episode, including failure penalties. `None` if any diverged, or the plant gives rewards.
    pub cost: Option<f64>,
    /// The mean regret (4.11) against the same controller on the healthy plant. `None` if any episode diverged, the
    /// controller is not a program, or the plant is external.
    pub regret: Option<f64>,
    /// The episode to inspect first.
    pub worst: WorstEpisode,
    /// The mean total reward of an episode, if the plant gives rewards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reward: Option<f64>,
    /// The half-width of the 95% normal interval of `reward`, if there are several episodes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reward_margin: Option<f64>,
    /// The mean number of steps in an episode, if the plant gives rewards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub steps: Option<f64>,
}

impl Cell {
    /// The success rate and the ends of its interval, in percent.
    pub fn format_percentages(&self) -> [String; 3] {
        [self.success, self.success_low, self.success_high].map(format_percent)
    }
}

/// The episode with the highest regret among those that did not succeed, or among all if all succeeded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorstEpisode {
    /// The episode's index, for [`fly`](crate::fly).
    pub episode: u64,
    /// How the episode ended.
    pub outcome: Outcome,
    /// The episode's regret; 0 where none is measured.
    pub regret: f64,
}

impl WorstEpisode {
    /// Orders episodes from the best to the worst.
    pub(super) fn compare_severity(&self, other: &Self) -> Ordering {
        let has_failed = |episode: &Self| episode.outcome != Outcome::Success;
        has_failed(self).cmp(&has_failed(other)).then(self.regret.total_cmp(&other.regret))
    }
}

/// Sums over episodes.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct EpisodeStatistics {
    /// The count of each [`Outcome`], by its code minus 1.
    outcome_counts: [u64; 4],
    has_success_criterion: bool,
    success_time: f64,
    cost: f64,
    /// The highest cost of a successful episode, or 0.
    pub(super) max_success_cost: f64,
    regret: f64,
    step_count: u64,
    reward: Option<Moments>,
    worst: Option<WorstEpisode>,
}

/// A sample's size, its mean, and the sum of its squared deviations from the mean.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Moments {
    count: f64,
    mean: f64,
    squared_deviations: f64,
}

impl Moments {
    /// The moments of the union of two samples, without cancellation.
    fn merge(self, other: Self) -> Self {
        let count = self.count + other.count;
        let difference = other.mean - self.mean;
        let between_samples = difference * difference * self.count * other.count / count;
        Self {
            count,
            mean: self.mean + difference * other.count / count,
            squared_deviations: self.squared_deviations
                + other.squared_deviations
                + between_samples,
        }
    }

    /// `z·s/√n`, if `n > 1`.
    fn compute_margin(self) -> Option<f64> {
        let variance_of_mean = self.squared_deviations / (self.count - 1.0) / self.count;
        (self.count > 1.0).then(|| NORMAL_QUANTILE_95 * variance_of_mean.sqrt())
    }
}

impl EpisodeStatistics {
    pub(super) fn sum(all_statistics: &[Self]) -> Self {
        all_statistics.iter().copied().fold(Self::default(), Self::merge)
    }

    /// Adds the `results` of consecutive episodes, the first of which has the index `first_episode`.
    pub(super) fn with_episodes(self, results: &[EpisodeResult], first_episode: u64) -> Self {
        results.iter().zip(first_episode..).map(Self::from_episode).fold(self, Self::merge)
    }

    fn from_episode((result, episode): (&EpisodeResult, u64)) -> Self {
        let EpisodeResult { outcome, regret, step_count, has_success_criterion, .. } = *result;
        let is_success = outcome == Outcome::Success;
        let cost = result.cost + result.penalty;
        Self {
            outcome_counts: std::array::from_fn(|index| u64::from(index + 1 == outcome as usize)),
            has_success_criterion,
            success_time: if is_success { result.time } else { 0.0 },
            cost,
            max_success_cost: if is_success { cost } else { 0.0 },
            regret,
            step_count,
            reward: result.reward.map(|mean| Moments { count: 1.0, mean, squared_deviations: 0.0 }),
            worst: Some(WorstEpisode { episode, outcome, regret }),
        }
    }

    fn merge(self, other: Self) -> Self {
        Self {
            outcome_counts: std::array::from_fn(|i| {
                self.outcome_counts[i] + other.outcome_counts[i]
            }),
            has_success_criterion: self.has_success_criterion || other.has_success_criterion,
            success_time: self.success_time + other.success_time,
            cost: self.cost + other.cost,
            max_success_cost: self.max_success_cost.max(other.max_success_cost),
            regret: self.regret + other.regret,
            step_count: self.step_count + other.step_count,
            reward: self.reward.into_iter().chain(other.reward).reduce(Moments::merge),
            worst: self.worst.into_iter().chain(other.worst).max_by(WorstEpisode::compare_severity),
        }
    }

    /// Adds `penalty` to the cost of each failure.
    pub(super) fn with_failure_penalty(self, penalty: f64) -> Self {
        let failure_count = self.outcome_counts[Outcome::Failure as usize - 1];
        Self { cost: self.cost + penalty * failure_count as f64, ..self }
    }

    pub(super) fn into_cell(self, case: &str, controller: &str, has_regret: bool) -> Cell {
        let [successes, failures, timeouts, diverged] = self.outcome_counts;
        let episodes = self.outcome_counts.iter().sum();
        let n = episodes as f64;
        let [success, success_low, success_high] = match self.has_success_criterion {
            true => compute_wilson_interval(successes, episodes),
            false => [f64::NAN; 3],
        };
        Cell {
            case: case.to_owned(),
            controller: controller.to_owned(),
            episodes,
            successes,
            failures,
            timeouts,
            diverged,
            success,
            success_low,
            success_high,
            time: Some(self.success_time / successes as f64).filter(|time| time.is_finite()),
            cost: (diverged == 0 && self.reward.is_none()).then(|| self.cost / n),
            regret: (diverged == 0 && has_regret).then(|| self.regret / n),
            worst: self.worst.expect("a cell has at least one episode"),
            reward: self.reward.map(|reward| reward.mean),
            reward_margin: self.reward.and_then(Moments::compute_margin),
            steps: self.reward.map(|_| self.step_count as f64 / n),
        }
    }
}

/// The success rate, and the lower and upper end of its 95% Wilson interval.
fn compute_wilson_interval(successes: u64, episodes: u64) -> [f64; 3] {
    let n = episodes as f64;
    let z = NORMAL_QUANTILE_95;
    // The smaller root p of (k − np)² = z²np(1 − p), in a form that is exact at k = 0.
    let compute_lower_end =
        |k: f64| k * k / n / (k + z * z / 2.0 + z * (k * (n - k) / n + z * z / 4.0).sqrt());
    let k = successes as f64;
    [k / n, compute_lower_end(k), 1.0 - compute_lower_end(n - k)]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wilson_interval_ends_solve_the_score_equation() {
        for (successes, episodes) in [(0, 20), (1, 7), (81, 263), (2000, 2000)] {
            let [rate, low, high] = compute_wilson_interval(successes, episodes);
            let [k, n] = [successes as f64, episodes as f64];
            for p in [low, high] {
                let residual = (k - n * p).powi(2) - NORMAL_QUANTILE_95.powi(2) * n * p * (1.0 - p);
                assert!(residual.abs() < 1e-9);
            }
            assert!(low <= rate && rate <= high && low < high);
        }
    }

    #[test]
    fn reward_margin_matches_the_sample_variance_under_a_large_offset() {
        let results = [1.0, 2.0, 3.0, 4.0, 5.0]
            .map(|reward| EpisodeResult { reward: Some(1e9 + reward), ..EpisodeResult::default() });
        let halves = [(&results[..2], 0), (&results[2..], 2)]
            .map(|(results, first)| EpisodeStatistics::default().with_episodes(results, first));
        let cell = EpisodeStatistics::sum(&halves).into_cell("", "", false);
        assert_eq!(cell.reward, Some(1e9 + 3.0));
        // The sample variance is 2.5, and n is 5.
        assert!((cell.reward_margin.unwrap() - NORMAL_QUANTILE_95 * 0.5_f64.sqrt()).abs() < 1e-9);
    }
}
