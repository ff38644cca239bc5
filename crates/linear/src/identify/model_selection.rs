//! Selects the method, λ and the order of a state-space model by the error on held-out rows.

use rayon::prelude::*;

use super::initial_model::{
    Estimator, NonparametricModel, fit_default_subspace, list_horizons, solve_regularised,
};
use super::record::{count_longest_rows, count_rows};
use super::refinement::{MAX_ITERATIONS, Refiner};
use super::subspace::Subspace;
use super::{
    Candidate, IdentificationSettings, InitialState, MarkovParameters, Method, Record, System,
};
use crate::{Error, Matrix, hstack};

/// The highest order that is tried if the settings give none.
pub(super) const MAX_SEARCH_ORDER: usize = 10;
/// The maximum number of rows on which models are compared.
pub(super) const MAX_SELECTION_ROWS: usize = 16_384;
/// The maximum geometric mean of the numbers of rows and columns of a Hankel matrix.
pub(super) const MAX_HANKEL_SIZE: f64 = 50.0;
/// Normalised errors that differ by less than this are equal but for rounding.
pub(super) const ERROR_RESOLUTION: f64 = 1e-7;
/// A higher order must lower the held-out error by this fraction.
const MIN_IMPROVEMENT: f64 = 0.03;
/// The search stops this many orders above the best one.
const MAX_ORDERS_WITHOUT_IMPROVEMENT: usize = 4;
/// The factor on the held-out error of an unstable model.
const INSTABILITY_PENALTY: f64 = 1.25;
/// The selected model is refined unless refinement multiplied its held-out error by more than this.
const MAX_REFINEMENT_ERROR_RATIO: f64 = 1.25;
/// The relative nuclear-norm weights that are tried.
const LAMBDA_GRID: [f64; 7] = [1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 1e-4, 1e-5];

/// A candidate with its model, and what is needed to fit it again to other rows.
#[derive(Clone)]
pub(super) struct CandidateModel {
    candidate: Candidate,
    estimator: Estimator,
    /// The index into the result of [`NonparametricModel::realise_variants`].
    variant: usize,
    system: System,
}

impl CandidateModel {
    /// The value by which models are ranked; lower is better.
    fn compute_score(&self) -> f64 {
        let penalty = if self.system.is_stable() { 1.0 } else { INSTABILITY_PENALTY };
        (self.candidate.error + ERROR_RESOLUTION) * penalty
    }
}

/// The model with the lowest score, optionally among those of one `method`.
fn find_best(models: &[CandidateModel], method: Option<Method>) -> Option<&CandidateModel> {
    let is_eligible = |model: &&CandidateModel| {
        model.candidate.error.is_finite() && method.is_none_or(|m| m == model.candidate.method)
    };
    models.iter().filter(is_eligible).min_by(|a, b| a.compute_score().total_cmp(&b.compute_score()))
}

/// `system` with a further input, which has no effect yet. Simulations hold that input at 1.
fn append_constant_input(system: &System) -> System {
    let append_zeros =
        |matrix: &Matrix| hstack(&[matrix.clone(), Matrix::zeros(matrix.nrows(), 1)]);
    System { b: append_zeros(&system.b), d: append_zeros(&system.d), ..system.clone() }
}

/// The data and the settings of one comparison.
pub(super) struct ModelSelection<'a> {
    pub(super) training: Refiner<'a>,
    pub(super) validation: &'a [Record],
    /// If false, `validation` repeats the training rows, and errors include Schwarz's penalty.
    pub(super) is_held_out: bool,
    /// The decomposition of the differenced training signals, which offsets do not bias.
    pub(super) differenced_subspace: Option<Subspace>,
    pub(super) settings: IdentificationSettings,
}

impl ModelSelection<'_> {
    /// The value of [`Candidate::error`].
    fn compute_validation_error(&self, system: &System) -> f64 {
        let [n, m, p] = system.shape();
        let row_count = count_rows(self.validation);
        let squares = system.compute_squared_errors(self.validation, self.training.initial_state);
        let rms_values = squares.iter().map(|sum| (sum / row_count as f64).sqrt());
        let error = rms_values.sum::<f64>() / p as f64;
        let sample_count = (row_count * p) as f64;
        let parameter_count = if self.is_held_out { 0 } else { n * (m + p + 1) + m * p };
        error * sample_count.powf(parameter_count as f64 / (2.0 * sample_count))
    }

    /// Applies each estimator that the settings and the length of the records allow.
    pub(super) fn fit_estimators(&self) -> Result<Vec<(Estimator, NonparametricModel)>, Error> {
        let method = self.settings.method;
        let order = self.settings.order.unwrap_or(1);
        let horizons = list_horizons(self.training.records, order).into_iter();
        let mut estimators: Vec<_> =
            horizons.map(|horizon| Estimator::Subspace { horizon }).collect();
        let lag_count = self.select_lag_count(order);
        if lag_count > 0 && method != Some(Method::Subspace) {
            estimators.push(Estimator::Markov { lag_count, lambda: None });
            if method != Some(Method::LeastSquares) {
                let lambda = Some(self.select_lambda(lag_count)?);
                estimators.push(Estimator::Markov { lag_count, lambda });
            }
        }
        estimators.retain(|estimator| method.is_none_or(|method| method == estimator.to_method()));
        let fit = |estimator: Estimator| Ok((estimator, estimator.fit(&self.training)?));
        estimators.into_par_iter().map(fit).collect()
    }

    /// The number of Markov parameters: enough for `order`, but a fraction of a record's length.
    fn select_lag_count(&self, order: usize) -> usize {
        let Refiner { records, initial_state, .. } = self.training;
        let m = records[0].input_count();
        let p = records[0].output_count();
        let row_count = count_longest_rows(records).min(count_longest_rows(self.validation));
        let max_blocks = row_count / if initial_state == InitialState::Rest { 2 } else { 4 };
        let min_blocks = (order.div_ceil(p) + 1).max(order.div_ceil(m));
        2 * ((MAX_HANKEL_SIZE / ((m * p) as f64).sqrt()) as usize).max(min_blocks).min(max_blocks)
    }

    /// The relative nuclear-norm weight whose impulse response predicts the validation rows best.
    fn select_lambda(&self, lag_count: usize) -> Result<f64, Error> {
        let [training, validation] = [self.training.records, self.validation].map(|records| {
            MarkovParameters::build_regression(records, lag_count, self.training.initial_state)
        });
        let evaluate = |lambda: f64| {
            self.training.check_interrupted()?;
            let markov = solve_regularised(&training, lambda, &self.training)?;
            Ok((validation.compute_squared_error(&markov), lambda))
        };
        let errors: Vec<_> =
            LAMBDA_GRID.into_par_iter().map(evaluate).collect::<Result<_, Error>>()?;
        Ok(errors.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("the grid is not empty").1)
    }

    /// The best unrefined model of this `order` for each method.
    fn realise_initial_models(
        &self,
        order: usize,
        estimates: &[(Estimator, NonparametricModel)],
    ) -> Result<Vec<CandidateModel>, Error> {
        let mut models = Vec::new();
        for &(estimator, ref estimate) in estimates {
            self.training.check_interrupted()?;
            let variants = estimate.realise_variants(order, &self.training);
            for (variant, system) in variants.into_iter().enumerate() {
                let Some(system) = system else { continue };
                let error = self.compute_validation_error(&system);
                let candidate =
                    Candidate { order, method: estimator.to_method(), refined: false, error };
                models.push(CandidateModel { candidate, estimator, variant, system });
            }
        }
        let methods = [Method::Subspace, Method::Nuclear, Method::LeastSquares];
        Ok(methods
            .into_iter()
            .filter_map(|method| find_best(&models, Some(method)).cloned())
            .collect())
    }

    /// `model`, with its system replaced by the refinement of `initial`.
    fn refine_candidate(
        &self,
        model: &CandidateModel,
        initial: System,
    ) -> Result<CandidateModel, Error> {
        let system = self.training.refine(initial, MAX_ITERATIONS / 2)?;
        let error = self.compute_validation_error(&system);
        let candidate = Candidate { refined: true, error, ..model.candidate };
        Ok(CandidateModel { candidate, system, ..*model })
    }

    /// Refits `model` with a constant input, and returns it if it is clearly better.
    ///
    /// The means of the signals are no equilibrium if the log contains a transient. A constant input
    /// models that offset, which would otherwise need a further state.
    fn try_constant_input(&self, model: &CandidateModel) -> Result<Option<CandidateModel>, Error> {
        let input_count = self.validation[0].input_count();
        let mut initial_models: Vec<_> = self
            .differenced_subspace
            .iter()
            .flat_map(|subspace| {
                subspace.solve_shift_invariance(model.candidate.order, input_count)
            })
            .filter_map(|system| self.training.fit_input_matrices(&append_constant_input(&system?)))
            .collect();
        initial_models.push(append_constant_input(&model.system));
        let extended = self.refine_candidate(model, self.training.select_best(initial_models))?;
        let max_ratio = if self.settings.order.is_some() { 0.5 } else { 1.0 - MIN_IMPROVEMENT };
        Ok((extended.compute_score() < max_ratio * model.compute_score()).then_some(extended))
    }

    /// The initial models of this `order`, followed by their refinements.
    fn build_candidates(
        &self,
        order: usize,
        estimates: &[(Estimator, NonparametricModel)],
    ) -> Result<Vec<CandidateModel>, Error> {
        let initial = self.realise_initial_models(order, estimates)?;
        if !self.settings.refine {
            return Ok(initial);
        }
        let refine = |model: &CandidateModel| self.refine_candidate(model, model.system.clone());
        let mut refined: Vec<_> = initial.par_iter().map(refine).collect::<Result<_, Error>>()?;
        if self.training.initial_state == InitialState::Unknown
            && let Some(best) = find_best(&refined, None)
        {
            refined.extend(self.try_constant_input(best)?);
        }
        Ok([initial, refined].concat())
    }

    /// Returns the best model and all candidates. Orders are tried in parallel, two at a time.
    pub(super) fn select_order(
        &self,
        estimates: &[(Estimator, NonparametricModel)],
    ) -> Result<(CandidateModel, Vec<Candidate>), Error> {
        let orders: Vec<_> =
            self.settings.order.map_or(1..=MAX_SEARCH_ORDER, |order| order..=order).collect();
        let mut best: Option<CandidateModel> = None;
        let mut candidates = Vec::new();
        self.training.monitor.begin("comparing orders", orders.len() as u64);
        for pair in orders.chunks(2) {
            let best_order = best.as_ref().map(|model| model.candidate.order);
            if best_order.is_some_and(|order| order + MAX_ORDERS_WITHOUT_IMPROVEMENT <= pair[0]) {
                break;
            }
            let results = pair.par_iter().map(|order| self.build_candidates(*order, estimates));
            for models in results.collect::<Result<Vec<_>, _>>()? {
                let max_score =
                    best.as_ref().map(|best| (1.0 - MIN_IMPROVEMENT) * best.compute_score());
                let is_better = |model: &&CandidateModel| {
                    max_score.is_none_or(|max| model.compute_score() < max)
                };
                best = find_best(&models, None).filter(is_better).cloned().or(best);
                self.training.monitor.advance(1);
                candidates.extend(models.iter().map(|model| model.candidate));
            }
        }
        let message = "the records are too short for this method and order";
        Ok((best.ok_or_else(|| Error::Unsupported(message.to_owned()))?, candidates))
    }

    /// Fits the `selected` model again to `all_rows`. `selection_rows` are the training and the
    /// validation rows together.
    pub(super) fn refit_selected(
        &self,
        selected: &CandidateModel,
        candidates: &[Candidate],
        all_rows: &Refiner,
        selection_rows: &Refiner,
    ) -> Result<(System, Candidate), Error> {
        let CandidateModel { candidate, estimator, variant, system } = selected;
        let max_iterations = all_rows.compute_iteration_limit(system);
        let has_constant_input = system.b.ncols() > all_rows.records[0].input_count();
        let reestimated = estimator
            .fit(selection_rows)?
            .realise_variants(candidate.order, selection_rows)
            .swap_remove(*variant)
            .filter(|new| !has_constant_input && (new.is_stable() || !system.is_stable()));
        let mut fitted =
            selection_rows.select_best(reestimated.into_iter().chain([system.clone()]).collect());
        let refined = candidates.iter().any(|other| {
            other.refined
                && (other.order, other.method) == (candidate.order, candidate.method)
                && other.error <= MAX_REFINEMENT_ERROR_RATIO * candidate.error + ERROR_RESOLUTION
        });
        if refined {
            fitted = all_rows.refine(fitted, max_iterations)?;
        }
        let candidate = Candidate { refined, ..*candidate };
        // Averaging gains little on a long log.
        let is_long = count_rows(all_rows.records) > MAX_SELECTION_ROWS;
        if self.settings.method.is_some() || !self.settings.refine || is_long || has_constant_input
        {
            return Ok((fitted, candidate));
        }
        let state_regression = fit_default_subspace(all_rows.records, candidate.order)?
            .and_then(|subspace| subspace.regress_on_states(candidate.order, all_rows.records));
        match state_regression {
            Some(system) if self.is_held_out && all_rows.is_overfitted(&fitted, &system) => {
                Ok((system, Candidate { method: Method::Subspace, refined: false, ..candidate }))
            }
            system if refined => {
                Ok((all_rows.average_models(fitted, system, max_iterations)?, candidate))
            }
            _ => Ok((fitted, candidate)),
        }
    }
}
