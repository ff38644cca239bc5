//! Online control of a linear plant, and its regret against the best policies in hindsight.
//!
//! ```
//! use trimtab::Silent;
//! use trimtab::linear::{Model, Overrides};
//! use trimtab::regret::{Disturbance, Rival, Settings};
//!
//! let model = Model::open("../../examples/linear/drifting-mass.toml", &Overrides::default())?;
//! let settings = Settings { disturbances: vec![Disturbance::Sinusoid], ..Settings::default() };
//! let study = &model.regret(&settings, None, &Silent)?.studies[0];
//! assert!(study.cost < study.rivals[&Rival::Lqr].cost / 3.0);
//! # Ok::<(), trimtab::Error>(())
//! ```

mod online;
mod recorded;
mod report;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use online::GpcProblem;
pub(crate) use online::for_scenario;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use trimtab_control::online::DisturbanceGenerator;
pub use trimtab_control::online::{Disturbance, GpcDesign, GpcSettings as Constants};
use trimtab_linear::Matrix;
use trimtab_linear::hindsight::{DisturbanceActionPolicy, HindsightProblem};
use trimtab_sim::Seed;

use crate::tools::linear::{Model, by_rows};
use crate::{Controller, Error, Interval, Monitor, Options, Result, Silent};
pub use trimtab_data::log::Source;
use trimtab_support::validate::check_count_range;

/// The maximum of steps × (states + inputs).
const MAX_VALUES: usize = 100_000_000;
const CURVE_POINTS: usize = 250;

/// What `gpc` is compared with, on the same disturbances.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, strum::Display,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
pub enum Rival {
    /// The regulator that it builds on.
    Lqr,
    /// The gain against the worst disturbance, for the same weights.
    HInfinity,
    /// The best stabilising gain in hindsight.
    BestGain,
    /// The best fixed response to past disturbances in hindsight.
    BestResponse,
}

/// What to study. `docs/guides/online.md` gives the defaults.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// A formula in `x1`, …, `u1`, … and `t`, in place of the quadratic cost.
    pub cost: Option<String>,
    /// The limits of each input, or one interval for all.
    pub limits: Option<Vec<Interval>>,
    /// The constants of the law.
    #[serde(flatten)]
    pub constants: Constants,
    /// A study is made for each.
    pub disturbances: Vec<Disturbance>,
    /// The disturbance's size in each state, or one for all.
    pub size: Vec<f64>,
    /// In radians a step.
    pub frequency: Option<f64>,
    /// The log's column for each state.
    pub columns: Vec<String>,
    /// The length of a study.
    pub steps: Option<u64>,
    /// The rivals to simulate; by default all.
    pub rivals: Option<Vec<Rival>>,
    /// The seed of all random numbers.
    pub seed: u64,
    /// Changes the speed, never the result.
    pub threads: Option<u64>,
}

/// The result of one rival.
#[derive(Clone, Debug, Serialize)]
pub struct Score {
    /// Its total cost.
    pub cost: f64,
    /// The total cost of `gpc`, minus the rival's.
    pub regret: f64,
    /// Its gain.
    #[serde(rename = "K", serialize_with = "by_rows")]
    pub k: Matrix,
    /// Its cost up to each of the [`times`](Regret::times).
    pub curve: Vec<f64>,
}

/// One kind of disturbance.
#[derive(Clone, Debug, Serialize)]
pub struct Study {
    /// The kind of disturbance.
    pub disturbance: Disturbance,
    /// The total cost of `gpc`.
    pub cost: f64,
    /// Its cost up to each of the [`times`](Regret::times).
    pub curve: Vec<f64>,
    /// The result of each rival.
    pub rivals: BTreeMap<Rival, Score>,
}

/// What [`Model::regret`] found.
#[derive(Clone, Debug, Serialize)]
pub struct Regret {
    /// The constants of the law.
    #[serde(flatten)]
    pub design: GpcDesign,
    /// The length of each study.
    pub steps: usize,
    /// The numbers of steps that the curves stand for.
    pub times: Vec<usize>,
    /// One for each kind of disturbance.
    pub studies: Vec<Study>,
    /// The assumptions that were made.
    pub notes: Vec<String>,
    /// What makes the figures doubtful.
    pub warnings: Vec<String>,
    /// The files of the model and of the log.
    #[serde(skip)]
    pub(crate) source_paths: Vec<PathBuf>,
}

impl Settings {
    /// The amplitude of each state's disturbance, and the frequency, with their defaults filled in.
    fn resolve_waveform(&self, default_amplitudes: &[f64]) -> Result<(Vec<f64>, f64)> {
        let frequency = self.frequency.unwrap_or(0.02);
        let amplitudes = online::broadcast("sizes", &self.size, default_amplitudes.len())?
            .unwrap_or_else(|| default_amplitudes.to_vec());
        let is_valid = frequency > 0.0 && frequency <= std::f64::consts::PI;
        if !(is_valid && amplitudes.iter().all(|amplitude| amplitude.abs() <= 1e9)) {
            return Err(Error::input(
                "the frequency or a size is out of range",
                "give a frequency above 0 and up to π radians a step, and sizes up to 1e9",
            ));
        }
        Ok((amplitudes, frequency))
    }

    /// The kinds of disturbance to study. Refuses a setting that none of them would use.
    fn select_disturbances(
        &self,
        has_log: bool,
        notes: &mut Vec<String>,
    ) -> Result<&[Disturbance]> {
        use Disturbance::{Adversary, Constant, Gaussian, Log, Sinusoid, Switching, Walk};
        let kinds = match (&self.disturbances[..], has_log) {
            ([], false) => &[Gaussian, Constant, Sinusoid, Switching, Walk, Adversary][..],
            ([], true) => &[Log],
            (kinds, _) if kinds.contains(&Log) == has_log => kinds,
            _ => {
                let message = "the disturbance `log` and the option `log` require each other";
                return Err(Error::input(message, "give both, or neither"));
            }
        };
        let has_any = |users: &[Disturbance]| kinds.iter().any(|kind| users.contains(kind));
        let unused = [
            (
                "size",
                !self.size.is_empty() && kinds.iter().all(|kind| *kind == Log),
                "every disturbance but `log`",
            ),
            (
                "frequency",
                self.frequency.is_some() && !has_any(&[Sinusoid, Switching, Walk]),
                "`sinusoid`, `switching` and `walk`",
            ),
            ("columns", !self.columns.is_empty() && !has_log, "a `log`"),
        ];
        if let Some((name, _, users)) = unused.into_iter().find(|(_, is_unused, _)| *is_unused) {
            let help = format!("leave it out; it is for {users}");
            return Err(Error::input(format!("these disturbances do not use `{name}`"), help));
        }
        if self.seed != 0 && !has_any(&[Gaussian, Switching, Walk, Adversary]) {
            notes.push("these disturbances are not random, so `seed` has no effect".to_owned());
        }
        Ok(kinds)
    }
}

/// Appends zeros to each row of `width` values, up to `padded_width`.
fn pad_rows(values: Vec<f64>, width: usize, padded_width: usize) -> Vec<f64> {
    if width == padded_width {
        return values;
    }
    let zeros = || std::iter::repeat_n(0.0, padded_width - width);
    values.chunks(width).flat_map(|row| row.iter().copied().chain(zeros())).collect()
}

impl Model {
    /// The controller `gpc`. For a scenario it takes the scenario's measurements, and follows its commands.
    ///
    /// # Errors
    /// If the plant is continuous or has no regulator, a setting is bad, or a scenario's state is not measured.
    pub fn gpc(&self, settings: &Settings) -> Result<Controller> {
        let (mut controller, _) = self.design_gpc(settings, &Silent)?;
        controller.input_paths.clone_from(&self.source_paths);
        Ok(controller)
    }

    /// The controller of [`gpc`](Self::gpc), and the notes on its design.
    ///
    /// # Errors
    /// As [`gpc`](Self::gpc), or upon interruption.
    pub fn design_gpc(
        &self,
        settings: &Settings,
        monitor: &dyn Monitor,
    ) -> Result<(Controller, Vec<String>)> {
        let online = GpcProblem::new(self, settings, monitor)?;
        Ok((online.build_controller(self)?, online.notes))
    }

    /// [`regret`](Self::regret), which also writes the controller to `save` and a page to `report`.
    ///
    /// # Errors
    /// As [`regret`](Self::regret); or, before any work, if an output is one of the inputs.
    pub fn run_regret(
        &self,
        settings: &Settings,
        log: Option<&Source>,
        [save, report]: [Option<&Path>; 2],
        monitor: &dyn Monitor,
    ) -> Result<Regret> {
        let outputs: Vec<_> = save.into_iter().chain(report).collect();
        self.check_outputs(&outputs, get_log_path(log).as_slice())?;
        let controller = save.map(|_| self.gpc(settings)).transpose()?;
        let regret = self.regret(settings, log, monitor)?;
        controller
            .zip(save)
            .map(|(controller, path)| controller.save_monitored(path, monitor))
            .transpose()?;
        report.map(|path| regret.report(path)).transpose()?;
        Ok(regret)
    }

    /// Simulates `gpc` from rest under each kind of disturbance, and then its rivals under the same sequence.
    ///
    /// # Errors
    /// As [`gpc`](Self::gpc), or if the log is invalid, the simulation overflows, or it is interrupted.
    pub fn regret(
        &self,
        settings: &Settings,
        log: Option<&Source>,
        monitor: &dyn Monitor,
    ) -> Result<Regret> {
        let online = GpcProblem::new(self, settings, monitor)?;
        let (n, m) = online.lqr.b.shape();
        let mut notes = online.notes.clone();
        let kinds = settings.select_disturbances(log.is_some(), &mut notes)?;
        // The states of a scenario's actuators are not disturbed.
        let disturbed_count = self.plant_state_count;
        let recorded = log.map(|log| {
            recorded::read_disturbances(
                log,
                &online.names[..disturbed_count],
                &settings.columns,
                self.period,
                &mut notes,
            )
        });
        let recorded = pad_rows(recorded.transpose()?.unwrap_or_default(), disturbed_count, n);
        let rows = log.map(|_| (recorded.len() / n) as u64);
        let steps = settings.steps.or(rows).unwrap_or(10_000);
        check_count_range(
            "steps",
            steps,
            rows.unwrap_or(u64::MAX).min((MAX_VALUES / (n + m)) as u64),
        )?;
        let steps = steps as usize;
        let (amplitudes, frequency) = settings.resolve_waveform(&online.sizes)?;
        let amplitudes = pad_rows(amplitudes, disturbed_count, n);

        let rivals = settings.rivals.as_deref();
        let rivals =
            rivals.unwrap_or(&[Rival::Lqr, Rival::HInfinity, Rival::BestGain, Rival::BestResponse]);
        let is_robust = |rival: &Rival| matches!(rival, Rival::HInfinity | Rival::BestGain);
        let h_infinity =
            rivals.iter().any(is_robust).then(|| online.lqr.solve_h_infinity()).transpose()?;
        let points = steps.min(CURVE_POINTS);
        let comparison = Comparison {
            online: &online,
            rivals,
            h_infinity: h_infinity.as_ref().map_or(&online.design.k, |solution| &solution.k),
            times: (1..=points).map(|point| point * steps / points).collect(),
            monitor,
        };
        let study = |kind: &Disturbance| {
            let seed = Seed(settings.seed);
            comparison.run_study(&DisturbanceGenerator {
                kind: *kind,
                amplitudes: &amplitudes,
                frequency,
                recorded: &recorded,
                steps,
                seed,
            })
        };
        monitor.begin("studies", kinds.len() as u64);
        let studies: Vec<_> =
            Options::run_on_threads(settings.threads, || kinds.par_iter().map(study).collect())?;
        let mut warnings: Vec<_> = studies.iter().filter_map(Study::warn_of_divergence).collect();
        if settings.cost.is_some()
            && !online.cost.passes_convexity_test(steps as f64 * online.period)
        {
            warnings.push("the cost is not convex, so regret has no bound, and the best response is only a local one".to_owned());
        }
        let log_path = get_log_path(log).map(Path::to_owned);
        Ok(Regret {
            design: online.design.clone(),
            steps,
            times: comparison.times,
            studies,
            notes,
            warnings,
            source_paths: self.source_paths.iter().cloned().chain(log_path).collect(),
        })
    }
}

impl Study {
    /// A warning if the search for the best response ended far above the cost of `gpc`.
    fn warn_of_divergence(&self) -> Option<String> {
        let cost = self.rivals.get(&Rival::BestResponse)?.cost;
        (cost.is_nan() || cost > 10.0 * self.cost.abs()).then(|| {
            format!(
                "no fixed response was found that holds the plant under {} disturbances",
                self.disturbance
            )
        })
    }
}

fn get_log_path(log: Option<&Source>) -> Option<&Path> {
    if let Source::File(path) = log? { Some(path) } else { None }
}

/// Compares `gpc` with its rivals, one disturbance at a time.
struct Comparison<'a> {
    online: &'a GpcProblem,
    rivals: &'a [Rival],
    h_infinity: &'a Matrix,
    times: Vec<usize>,
    monitor: &'a dyn Monitor,
}

impl Comparison<'_> {
    fn run_study(&self, generator: &DisturbanceGenerator) -> Result<Study> {
        let GpcProblem { design, cost, limits, period, .. } = self.online;
        let interrupted = || self.monitor.interrupted();
        let costs = |z: &mut [f64]| cost.evaluate_trajectory(z, 0, *period);
        let [stage_costs, w] = generator.simulate(design, cost, limits, *period, &interrupted)?;
        let (cost, curve) = self.accumulate_costs(&stage_costs);
        if !cost.is_finite() {
            return Err(Error::Failed {
                message: format!(
                    "the cost of `gpc` is not finite under {} disturbances",
                    generator.kind
                ),
                help:
                    "the inputs' limits may be too tight for this size, or the cost undefined there"
                        .to_owned(),
            });
        }

        let hindsight = HindsightProblem {
            plant: &design.plant,
            limits: &limits.iter().map(|limit| [limit.min, limit.max]).collect::<Vec<_>>(),
            w: &w,
            costs: &costs,
            input_scale: &design.input_scale,
            interrupted: &interrupted,
        };
        let score = |rival: &Rival| {
            let policy = match rival {
                Rival::Lqr => DisturbanceActionPolicy::from_gain(&design.k),
                Rival::HInfinity => DisturbanceActionPolicy::from_gain(self.h_infinity),
                Rival::BestGain => hindsight.find_best_gain(&[&design.k, self.h_infinity])?,
                Rival::BestResponse => hindsight.find_best_response(&design.k, design.horizon)?,
            };
            let (rival_cost, curve) = self.accumulate_costs(&hindsight.compute_costs(&policy));
            Ok((*rival, Score { cost: rival_cost, regret: cost - rival_cost, k: policy.k, curve }))
        };
        let rivals = self.rivals.iter().map(score).collect::<Result<_>>()?;
        self.monitor.advance(1);
        Ok(Study { disturbance: generator.kind, cost, curve, rivals })
    }

    /// The sum of the costs, and their sums up to each time.
    fn accumulate_costs(&self, costs: &[f64]) -> (f64, Vec<f64>) {
        let mut total = 0.0;
        let mut start = 0;
        let add_up = |end: &usize| {
            total += costs[start..*end].iter().sum::<f64>();
            start = *end;
            total
        };
        let curve = self.times.iter().map(add_up).collect();
        (total, curve)
    }
}
