//! Regulator design by the Riccati equation or by direct search.

use std::path::Path;

use serde::{Deserialize, Serialize};
use trimtab_linear::policy::{
    self, DescentResult, Direction, Estimator, IterationRecord, LinearRollouts, LqrObjective,
    Rollouts, StepRule, StoppingRule, Structure, StructuredSettings, ZerothOrderSettings,
};
use trimtab_linear::{Complex, InterruptCheck, Lqr, Matrix, RiccatiSolution, Time, poles};

use super::noise::FILTER_KEYS;
use super::rollouts::{MonitoredRollouts, ScenarioRollouts};
use super::{Model, as_pairs, build_accuracy_warning, by_rows, serialize_optional_matrix};
use crate::{Error, Monitor, Options, Result};
use trimtab_support::check_interrupted;
use trimtab_support::validate::check_count_range;

/// A history is thinned to about this many records.
const MAX_HISTORY_LENGTH: usize = 500;

/// How the gain is found.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "`docs/theory/policy-optimisation.md` has a table of them")]
pub enum Method {
    Riccati,
    Gradient,
    Natural,
    QuasiNewton,
    GradientFlow,
    NaturalFlow,
    QuasiNewtonFlow,
    OnePoint,
    OnePointNatural,
    TwoPoint,
    TwoPointNatural,
}

/// How to design a regulator.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// By default the Riccati equation, or for a structure `quasi-newton`.
    pub method: Option<Method>,
    /// For `gradient`, `natural` and `quasi-newton`.
    pub step: Option<StepRule>,
    /// Whether the gain acts on `y = Cx`.
    pub output_feedback: bool,
    /// The number of starts for a structure; see [`StructuredSettings`].
    pub starts: Option<u64>,
    /// Whether a structured design perturbs each stationary gain, in case it is a saddle point.
    pub escape: bool,
    /// The maximum number of iterations. If it is set, the last iterate is returned even if it has not converged.
    pub iterations: Option<u64>,
    /// The relative error to stop at; see [`StoppingRule`].
    pub tolerance: Option<f64>,
    /// The maximum number of rollouts of a model-free method.
    pub rollouts: Option<u64>,
    /// The seed of all random numbers.
    pub seed: u64,
    /// Changes the speed, never the result. By default there is one for each core.
    pub threads: Option<u64>,
}

/// A gain, with its cost, its residual and the history of its search.
#[derive(Clone, Debug, Serialize)]
pub struct Regulator {
    /// The time domain.
    pub time: Time,
    /// How it was found.
    pub method: Method,
    /// The cost of a start `x` is `xᵀXx`.
    #[serde(rename = "X", serialize_with = "by_rows")]
    pub x: Matrix,
    /// The gain in `u = −Kx`.
    #[serde(rename = "K", serialize_with = "by_rows")]
    pub k: Matrix,
    /// For output feedback, the gain in `u = −Fy`, so that `K = FC`.
    #[serde(rename = "F", serialize_with = "serialize_optional_matrix")]
    pub f: Option<Matrix>,
    /// `tr XΣ`.
    pub cost: f64,
    /// The least cost of any gain on the whole state.
    pub centralised_cost: f64,
    /// The relative residual of the Riccati equation; for a structure, how far the gain is from stationary.
    pub residual: f64,
    /// Doublings, descent steps or integration steps.
    pub iterations: usize,
    /// Whether the tolerance was met; `None` for a model-free method, which cannot tell.
    pub converged: Option<bool>,
    /// The eigenvalues of the closed loop.
    #[serde(serialize_with = "as_pairs")]
    pub poles: Vec<Complex>,
    /// The number of rollouts of a model-free method.
    pub rollouts: Option<u64>,
    /// For a structure, the cost that each start ended with, if it was stabilised.
    pub starts: Vec<Option<f64>>,
    /// The search, thinned if it was long.
    pub history: Vec<IterationRecord>,
    /// The assumptions that were made.
    pub notes: Vec<String>,
    /// The reasons to distrust the result.
    pub warnings: Vec<String>,
}

enum Family {
    Riccati,
    Descent(Direction),
    Flow(Direction),
    Sampled(Estimator, bool),
}

impl Method {
    fn get_family(self) -> Family {
        match self {
            Self::Riccati => Family::Riccati,
            Self::Gradient => Family::Descent(Direction::Gradient),
            Self::Natural => Family::Descent(Direction::Natural),
            Self::QuasiNewton => Family::Descent(Direction::QuasiNewton),
            Self::GradientFlow => Family::Flow(Direction::Gradient),
            Self::NaturalFlow => Family::Flow(Direction::Natural),
            Self::QuasiNewtonFlow => Family::Flow(Direction::QuasiNewton),
            Self::OnePoint => Family::Sampled(Estimator::OnePoint, false),
            Self::OnePointNatural => Family::Sampled(Estimator::OnePoint, true),
            Self::TwoPoint => Family::Sampled(Estimator::TwoPoint, false),
            Self::TwoPointNatural => Family::Sampled(Estimator::TwoPoint, true),
        }
    }
}

impl Settings {
    /// How a model-free method samples; by default `two-point`.
    ///
    /// # Errors
    /// If the method is not model-free, or a setting does not suit it.
    pub fn to_zeroth_order_settings(&self) -> Result<ZerothOrderSettings> {
        let method = self.method.unwrap_or(Method::TwoPoint);
        let Family::Sampled(estimator, natural) = method.get_family() else {
            return Err(Error::input(
                format!("`{method}` needs a model"),
                "use one-point or two-point, or their -natural forms",
            ));
        };
        self.check(method, false)?;
        Ok(ZerothOrderSettings { estimator, natural, rollouts: self.rollouts, seed: self.seed })
    }

    /// Refuses a setting that would do nothing, or is out of range.
    fn check(&self, method: Method, is_structured: bool) -> Result<()> {
        let family = method.get_family();
        let is_descent = matches!(family, Family::Descent(_));
        let is_iterative = matches!(family, Family::Descent(_) | Family::Flow(_));
        let unused = [
            (
                "a structure",
                is_structured
                    && !matches!(
                        method,
                        Method::Gradient | Method::QuasiNewton | Method::GradientFlow
                    ),
            ),
            (
                "`step`",
                self.step.is_some()
                    && (!is_descent || (is_structured && method != Method::Gradient)),
            ),
            (
                "`starts` or `escape`, which are for a structure",
                (self.starts.is_some() || self.escape) && !(is_structured && is_descent),
            ),
            (
                "`iterations` or `tolerance`",
                (self.iterations.is_some() || self.tolerance.is_some()) && !is_iterative,
            ),
            ("`rollouts`", self.rollouts.is_some() && !matches!(family, Family::Sampled(..))),
        ];
        if let Some((what, _)) = unused.iter().find(|(_, unused)| *unused) {
            return Err(Error::input(
                format!("here the method `{method}` does not take {what}"),
                "leave it out, or choose another method",
            ));
        }
        check_count_range("starts", self.starts.unwrap_or(1), 10_000)?;
        check_count_range("iterations", self.iterations.unwrap_or(1), 10_000_000)?;
        check_count_range("rollouts", self.rollouts.unwrap_or(1), 1 << 40)?;
        self.tolerance.map_or(Ok(()), trimtab_support::validate::check_tolerance)
    }

    fn build_stopping_rule(&self, default: StoppingRule) -> StoppingRule {
        let max_iterations = self.iterations.map_or(default.max_iterations, |count| count as usize);
        StoppingRule { tolerance: self.tolerance.unwrap_or(default.tolerance), max_iterations }
    }
}

impl Model {
    /// Designs a regulator for the model's weights, and within its `pattern` or `edges` if it has any.
    ///
    /// # Errors
    /// If a matrix or a setting is invalid, there is no stabilising solution, a search fails, or upon interruption.
    pub fn lqr(&self, settings: &Settings, monitor: &dyn Monitor) -> Result<Regulator> {
        let structure = self.get_structure(settings.output_feedback)?;
        let default = if structure.is_full() { Method::Riccati } else { Method::QuasiNewton };
        let method = settings.method.unwrap_or(default);
        settings.check(method, !structure.is_full())?;
        let notes = self.check_lqr_usage(method, &structure, settings)?;
        Options::run_on_threads(settings.threads, || {
            self.design(method, structure, settings, notes, monitor)
        })
    }

    /// [`lqr`](Self::lqr), which also writes the [controller](Self::controller) to `save` and a page to `report`.
    ///
    /// # Errors
    /// As those; or, before any work, if an output is one of the model's files.
    pub fn run_lqr(
        &self,
        settings: &Settings,
        [save, report]: [Option<&Path>; 2],
        monitor: &dyn Monitor,
    ) -> Result<Regulator> {
        self.check_outputs(&Vec::from_iter(save.into_iter().chain(report)), &[])?;
        let regulator = self.lqr(settings, monitor)?;
        let controller = save.map(|_| self.controller(&regulator)).transpose()?;
        check_interrupted(monitor)?;
        controller
            .zip(save)
            .map(|(controller, path)| controller.save_monitored(path, monitor))
            .transpose()?;
        report.map(|path| regulator.report(self, path)).transpose()?;
        Ok(regulator)
    }

    /// Refuses the arguments that `method` would not use, and returns the notes on the model.
    fn check_lqr_usage(
        &self,
        method: Method,
        structure: &Structure,
        settings: &Settings,
    ) -> Result<Vec<String>> {
        let consumer = format!("`lqr` by the method `{method}`");
        let is_search = method != Method::Riccati;
        let has_filter = !settings.output_feedback && self.needs_filter();
        let used = [
            ("B Q R S N Sigma", true),
            (self.list_structure_keys(), true),
            ("K0", is_search),
            ("C", settings.output_feedback),
            (FILTER_KEYS, has_filter),
            ("D", settings.output_feedback || has_filter),
        ];
        let used: Vec<_> =
            used.into_iter().filter_map(|(keys, is_used)| is_used.then_some(keys)).collect();
        let mut notes = self.check_usage(&consumer, &used.join(" "))?;
        if !is_search {
            notes.extend(self.note_unused(&consumer, &["K0"]));
        }
        let is_random = match method.get_family() {
            Family::Descent(_) => !structure.is_full(),
            family => matches!(family, Family::Sampled(..)),
        };
        if settings.seed != 0 && !is_random {
            notes.push(format!("{consumer} draws no random numbers, so `seed` has no effect"));
        }
        if settings.output_feedback
            && self.arrays.get_matrix("D")?.is_some_and(|d| d.norm_max() != 0.0)
        {
            return Err(Error::input(
                "output feedback needs `D` to be zero",
                "design for y − Du, and leave `D` out",
            ));
        }
        Ok(notes)
    }

    fn design(
        &self,
        method: Method,
        structure: Structure,
        settings: &Settings,
        mut notes: Vec<String>,
        monitor: &dyn Monitor,
    ) -> Result<Regulator> {
        let lqr = self.build_problem(&mut notes, monitor)?;
        let RiccatiSolution { x, k, residual, iterations, is_stabilising, .. } =
            self.run_stage("Riccati equation", monitor, || lqr.solve())?;
        let cost = lqr.compute_cost(&x);
        let mut regulator = Regulator {
            time: self.time,
            method,
            x,
            k,
            f: None,
            cost,
            centralised_cost: cost,
            residual,
            iterations,
            converged: Some(true),
            poles: Vec::new(),
            rollouts: None,
            starts: Vec::new(),
            history: Vec::new(),
            notes,
            warnings: Vec::new(),
        };
        if method == Method::Riccati {
            regulator.warnings.extend(build_accuracy_warning(residual, is_stabilising));
        } else {
            self.run_stage(&method.to_string(), monitor, || {
                self.search(&lqr, structure, settings, &mut regulator, monitor)
            })?;
        }
        regulator.poles =
            self.run_stage("poles", monitor, || poles(&lqr.closed_loop(&regulator.k)))?;
        Ok(regulator)
    }

    /// Puts the result of a direct search in place of the Riccati equation's.
    fn search(
        &self,
        lqr: &Lqr,
        structure: Structure,
        settings: &Settings,
        regulator: &mut Regulator,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let interrupted: InterruptCheck = &|| monitor.interrupted();
        let shape = structure.get_gain_shape(&lqr.b);
        let is_structured = !structure.is_full();
        let initial_gain = self.get_gain("K0", shape, settings.output_feedback)?;
        let objective = LqrObjective::new(lqr, structure)?;
        let start = || match &initial_gain {
            Some(gain) => objective.evaluate_start(gain).map(|point| point.gain),
            None => policy::find_stabilising_gain(
                &objective,
                Matrix::zeros(shape.0, shape.1),
                interrupted,
            ),
        };
        let step = settings.step.unwrap_or_default();
        let default_stop = if is_structured {
            StructuredSettings::default().stop
        } else {
            StoppingRule::default()
        };
        let stop = settings.build_stopping_rule(default_stop);
        let descent = match regulator.method.get_family() {
            Family::Descent(direction) if is_structured => {
                let start_count = settings
                    .starts
                    .map_or(StructuredSettings::default().start_count, |count| count as usize);
                let gradient_only = (direction == Direction::Gradient).then_some(step);
                let search = StructuredSettings {
                    start_count,
                    initial_gain: initial_gain.clone(),
                    gradient_only,
                    escape: settings.escape,
                    seed: settings.seed,
                    stop,
                };
                let structured = policy::design_structured(&objective, &search, interrupted)?;
                regulator.starts = structured.costs;
                structured.best
            }
            Family::Descent(direction) => {
                policy::descend(&objective, &start()?, direction, step, stop, interrupted)?
            }
            Family::Flow(direction) => {
                policy::integrate_flow(&objective, &start()?, direction, stop, interrupted)?
            }
            _ => {
                return self.search_model_free(
                    lqr,
                    &objective,
                    &start()?,
                    settings,
                    regulator,
                    monitor,
                );
            }
        };
        regulator.adopt_descent(descent, lqr, is_structured, settings)
    }

    fn search_model_free(
        &self,
        lqr: &Lqr,
        objective: &LqrObjective,
        start: &Matrix,
        settings: &Settings,
        regulator: &mut Regulator,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let plant: Box<dyn Rollouts<Error>> = match &self.scenario {
            Some(scenario) => Box::new(ScenarioRollouts::new(scenario, lqr)),
            None => Box::new(LinearRollouts::new(lqr)?),
        };
        let sampling = settings.to_zeroth_order_settings()?;
        monitor.begin("rollouts", sampling.rollouts.unwrap_or(0));
        let mut plant = MonitoredRollouts { plant, monitor };
        let sampled =
            policy::search_by_rollouts(&mut plant, start, &sampling, &|| monitor.interrupted())?;
        let point = objective.evaluate(sampled.k).ok_or_else(|| Error::Failed {
            message: "the gain from the rollouts does not stabilise the linear plant".to_owned(),
            help: "let the rollouts last longer, or start them nearer to the trim".to_owned(),
        })?;
        regulator.residual = lqr.compute_residual(&point.x);
        regulator.rollouts = Some(sampled.rollouts);
        regulator.converged = None;
        regulator.adopt_gain(point.k, point.x, point.cost, &sampled.history);
        Ok(())
    }
}

impl Regulator {
    /// Takes over the result of `descent`. Fails if it has not converged, unless `settings` limit the iterations.
    fn adopt_descent(
        &mut self,
        descent: DescentResult,
        lqr: &Lqr,
        is_structured: bool,
        settings: &Settings,
    ) -> Result<()> {
        let last = descent.last_record();
        let DescentResult { gain, k, x, history, converged } = descent;
        if !converged {
            let message = format!(
                "`{}` has not converged: after {} iterations its error is {:.1e}",
                self.method,
                history.len() - 1,
                last.error
            );
            if settings.iterations.is_none() {
                let help =
                    "try quasi-newton; or set `iterations`, to get the last iterate".to_owned();
                return Err(Error::Failed { message, help });
            }
            self.warnings.push(message);
        }
        self.residual = if is_structured { last.error } else { lqr.compute_residual(&x) };
        self.f = settings.output_feedback.then_some(gain);
        self.converged = Some(converged);
        self.adopt_gain(k, x, last.cost, &history);
        Ok(())
    }

    fn adopt_gain(&mut self, k: Matrix, x: Matrix, cost: f64, history: &[IterationRecord]) {
        self.k = k;
        self.x = x;
        self.cost = cost;
        self.iterations = history.len() - 1;
        let is_kept = |i: &usize| {
            i.is_multiple_of(history.len().div_ceil(MAX_HISTORY_LENGTH)) || *i == self.iterations
        };
        self.history = (0..history.len()).filter(is_kept).map(|i| history[i]).collect();
    }
}
