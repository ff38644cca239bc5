//! The results of a study or a run: the content of `results.json`.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::Serialize;
use trimtab_control::model_reference::LearnedGain;
use trimtab_learn::IterationStats;
use trimtab_sim::Interval;

use crate::controller::layout::{REPORT, get_controller_path};
use crate::{Cell, NamedController};

const FORMAT_VERSION: u32 = 1;
const MAX_CURVE_POINTS: usize = 100;
/// The colours of controllers that have none of their own, from the last controller to the first.
const PALETTE: [&str; 6] = ["#c2185b", "#00838f", "#6a1b9a", "#8d6e00", "#2e7d32", "#37474f"];

/// The results of a study or a run. They hold no timings, so one seed always gives the same results.
#[derive(Clone, Debug, Serialize)]
pub struct Results {
    /// The format version of `results.json`.
    pub format_version: u32,
    /// The name of the scenario, or the names of the external plants.
    pub scenario: String,
    /// The seed in the options.
    pub seed: u64,
    /// The number of episodes in each of the `cells`.
    pub episodes: u64,
    /// The names of the controllers.
    pub controllers: Vec<String>,
    /// For each case, a cell for each controller.
    pub cells: Vec<Cell>,
    /// Success against the size of the fault; empty if that was not measured.
    pub sweep: FaultSweep,
    /// A learning curve for each policy that was trained.
    pub training: Vec<Training>,
    /// The gains of `ac-rl`, if they were tuned.
    pub design: Option<Design>,
    /// What the adaptive controllers estimated in the episode that the report shows.
    pub learned: Learned,
    /// See [`Check::warnings`](crate::Check::warnings). A study adds the cases that it omits.
    pub warnings: Vec<String>,
    /// The output directory; empty if nothing was written.
    #[serde(skip)]
    pub output_directory: PathBuf,
    /// An entry for each of the `controllers`.
    #[serde(skip)]
    pub(super) legend: Vec<LegendEntry>,
    /// False if an episode succeeds merely by lasting until the time limit.
    #[serde(skip)]
    pub(super) has_success_condition: bool,
    /// Whether the task defines a cost.
    #[serde(skip)]
    pub(super) has_cost: bool,
}

/// How the report presents a controller.
#[derive(Clone, Debug)]
pub(super) struct LegendEntry {
    pub(super) name: String,
    pub(super) summary: String,
    pub(super) colour: String,
    pub(super) is_privileged: bool,
}

impl Results {
    pub(super) fn new(
        plant_name: &str,
        controllers: &[NamedController],
        cells: Vec<Cell>,
        seed: u64,
        episode_count: u64,
    ) -> Self {
        let build_entry = |(index, controller): (usize, &NamedController)| LegendEntry {
            name: controller.name.clone(),
            summary: controller.summary.clone(),
            colour: (controller.colour.clone())
                .unwrap_or(PALETTE[(controllers.len() - 1 - index) % PALETTE.len()].to_owned()),
            is_privileged: controller.as_controller().is_privileged(),
        };
        Self {
            format_version: FORMAT_VERSION,
            scenario: plant_name.to_owned(),
            seed,
            episodes: episode_count,
            controllers: controllers.iter().map(|controller| controller.name.clone()).collect(),
            cells,
            sweep: FaultSweep::default(),
            training: Vec::new(),
            design: None,
            learned: Learned::default(),
            warnings: Vec::new(),
            output_directory: PathBuf::new(),
            legend: controllers.iter().enumerate().map(build_entry).collect(),
            has_success_condition: true,
            has_cost: false,
        }
    }

    /// The name of the controller that the verdict is about: the last that is not given the true plant.
    pub fn lead(&self) -> &str {
        &self.controllers[self.find_lead_index()]
    }

    pub(super) fn find_lead_index(&self) -> usize {
        self.legend.iter().rposition(|entry| !entry.is_privileged).unwrap_or(0)
    }

    /// The path of the file that a run wrote for the controller `name`.
    pub fn controller_path(&self, name: &str) -> PathBuf {
        self.output_directory.join(get_controller_path(name))
    }

    /// The path of the report.
    pub fn report_path(&self) -> PathBuf {
        self.output_directory.join(REPORT)
    }

    /// The cells of each case.
    pub fn rows(&self) -> impl Iterator<Item = &[Cell]> {
        self.cells.chunks(self.controllers.len())
    }

    /// The text of `results.json`.
    pub fn to_json(&self) -> String {
        serde_json::to_string_pretty(self).expect("results are plain data") + "\n"
    }
}

/// Success as one kind of fault grows to its declared worst.
#[derive(Clone, Debug, Default, Serialize)]
pub struct FaultSweep {
    /// The quantity that `sizes` measure.
    pub quantity: String,
    /// The sizes of the fault, in percent.
    pub sizes: Vec<f64>,
    /// For each size, a cell for each controller.
    pub cells: Vec<Cell>,
    /// For each controller, the largest size up to which it succeeds 95% of the time, if there is one.
    pub envelopes: IndexMap<String, Option<f64>>,
}

/// The learning curve of a policy.
#[derive(Clone, Debug, Serialize)]
pub struct Training {
    /// The name of a controller, or `reference`.
    pub name: String,
    /// The total number of environment steps.
    pub steps: u64,
    /// Up to 100 points.
    pub curve: Vec<CurvePoint>,
}

/// The training episodes, exploration noise included, that ended since the previous point.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct CurvePoint {
    /// The number of environment steps so far.
    pub steps: u64,
    /// The fraction of the episodes that succeeded.
    pub success: f64,
    /// The mean total reward of the episodes.
    pub reward: f64,
}

impl Training {
    pub(crate) fn new(name: &str, iterations: &[IterationStats]) -> Self {
        let chunk_size = iterations.len().div_ceil(MAX_CURVE_POINTS).max(1);
        Self {
            name: name.to_owned(),
            steps: iterations.last().map_or(0, |last| last.steps),
            curve: iterations.chunks(chunk_size).filter_map(CurvePoint::average).collect(),
        }
    }
}

impl CurvePoint {
    /// `None` if no episode ended in these `iterations`.
    fn average(iterations: &[IterationStats]) -> Option<Self> {
        let sum =
            |get_value: fn(&IterationStats) -> f64| iterations.iter().map(get_value).sum::<f64>();
        let episode_count =
            Some(sum(|stats| stats.episodes.into())).filter(|count| *count > 0.0)?;
        Some(Self {
            steps: iterations.last()?.steps,
            success: sum(|stats| stats.successes.into()) / episode_count,
            reward: sum(|stats| stats.reward) / episode_count,
        })
    }
}

/// The constants of `ac-rl`, under the names that `[ac-rl]` takes. Equation numbers are those of Guha (2022).
#[derive(Clone, Debug, Serialize)]
pub struct Design {
    /// The rows of `K` in `u = −Ke`.
    pub feedback: Vec<Vec<f64>>,
    /// The rows of the weight `Q` in the Lyapunov equation.
    pub lyapunov_weight: Vec<Vec<f64>>,
    /// The adaptation rate γ.
    pub gamma: f64,
    /// The rate β of the high-order tuner's filter.
    pub beta: f64,
    /// The weight μ of the regressor in the tuner's normalisation.
    pub mu: f64,
    /// Whether `Q ≥ 2I` and μ meets (4.27).
    pub meets_theorem: bool,
    /// The input limits of the reference policy, unless that policy was given.
    pub reference_limits: Option<Vec<Interval>>,
    /// The delay margin of the sampled linear loop under `feedback`, in seconds.
    pub delay_margin: f64,
    /// The bound (4.3.3) on the norm of the tracking error, where the theorem's assumptions hold.
    pub tracking_bound: Option<f64>,
}

/// The estimates at the end of the first episode of one case.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Learned {
    /// The case's name.
    pub case: String,
    /// The estimates of `adaptive`.
    pub parameters: Vec<LearnedParameter>,
    /// The gains of `ac-rl`.
    pub gains: Vec<LearnedGain>,
}

/// One estimate of `adaptive`.
#[derive(Clone, Debug, Serialize)]
pub struct LearnedParameter {
    /// The quantity's key in the scenario.
    pub name: String,
    /// The estimate.
    pub value: f64,
    /// The true value in the episode.
    pub truth: f64,
    /// The filter's standard deviation for the estimate, divided by the initial one.
    #[serde(rename = "doubt")]
    pub deviation_ratio: f64,
    /// Whether the episode had enough excitation for this estimate.
    pub trusted: bool,
}
