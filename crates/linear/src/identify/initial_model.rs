//! The non-iterative estimators whose models are the starting points of a refinement.

use super::refinement::Refiner;
use super::subspace::Subspace;
use super::{HankelRegression, MarkovParameters, Method, Record, System};
use crate::Error;

/// A method with its hyperparameters.
#[derive(Clone, Copy)]
pub(super) enum Estimator {
    /// `lambda` is the relative weight of the nuclear norm; `None` is ordinary least squares.
    Markov {
        lag_count: usize,
        lambda: Option<f64>,
    },
    Subspace {
        horizon: usize,
    },
}

/// The result of an [`Estimator`], from which a model of any order can be realised.
pub(super) enum NonparametricModel {
    Markov(MarkovParameters),
    Subspace(Subspace),
}

impl Estimator {
    pub(super) fn to_method(self) -> Method {
        match self {
            Self::Markov { lambda: Some(_), .. } => Method::Nuclear,
            Self::Markov { lambda: None, .. } => Method::LeastSquares,
            Self::Subspace { .. } => Method::Subspace,
        }
    }

    /// Applies the estimator to the records of `data`.
    pub(super) fn fit(self, data: &Refiner) -> Result<NonparametricModel, Error> {
        data.check_interrupted()?;
        Ok(match self {
            Self::Subspace { horizon } => {
                NonparametricModel::Subspace(Subspace::new(data.records, horizon)?)
            }
            Self::Markov { lag_count, lambda } => {
                let regression =
                    MarkovParameters::build_regression(data.records, lag_count, data.initial_state);
                NonparametricModel::Markov(match lambda {
                    Some(lambda) => solve_regularised(&regression, lambda, data)?,
                    None => regression.solve_least_squares()?,
                })
            }
        })
    }
}

/// Solves `regression` to the low accuracy that an initial model needs. `relative_lambda` is a
/// fraction of the weight that removes all dynamics.
pub(super) fn solve_regularised(
    regression: &HankelRegression,
    relative_lambda: f64,
    data: &Refiner,
) -> Result<MarkovParameters, Error> {
    let lambda = (relative_lambda * regression.compute_max_lambda()?).max(f64::MIN_POSITIVE);
    let tolerance = (0.1 * relative_lambda).min(1e-3);
    Ok(regression.solve(lambda, tolerance, 100, &|| data.monitor.interrupted())?.markov)
}

impl NonparametricModel {
    /// The models of this `order`, in a fixed sequence with `None` for each that does not exist.
    ///
    /// Each estimate of `A` and `C` gives a stable model, and also the original if that is unstable;
    /// both get the least-squares `B` and `D`. The last model is N4SID's regression on the states.
    pub(super) fn realise_variants(&self, order: usize, data: &Refiner) -> Vec<Option<System>> {
        let dynamics = match self {
            Self::Markov(markov) => vec![markov.realise(order).ok()],
            Self::Subspace(subspace) => {
                subspace.solve_shift_invariance(order, data.records[0].input_count()).into()
            }
        };
        let mut variants = Vec::new();
        for system in dynamics {
            let stable = system.clone().and_then(|system| system.stabilise().ok());
            let unstable = system.filter(|system| !system.is_stable());
            variants.extend([stable, unstable].map(|system| data.fit_input_matrices(&system?)));
        }
        variants.push(match self {
            Self::Markov(_) => None,
            Self::Subspace(subspace) => subspace.regress_on_states(order, data.records),
        });
        variants
    }
}

/// The subspace decomposition at the longest horizon up to 20, if the records allow one.
pub(super) fn fit_default_subspace(
    records: &[Record],
    order: usize,
) -> Result<Option<Subspace>, Error> {
    let horizon = list_horizons(records, order).into_iter().take_while(|h| *h <= 20).last();
    horizon.map(|horizon| Subspace::new(records, horizon)).transpose()
}

/// The subspace horizons that are long enough for `order`, and for which `records` have enough rows.
pub(super) fn list_horizons(records: &[Record], order: usize) -> Vec<usize> {
    let signal_count = records[0].input_count() + records[0].output_count();
    let min_horizon = order.div_ceil(records[0].output_count()) + 1;
    let count_windows = |length: usize| {
        records.iter().map(|record| (record.row_count() + 1).saturating_sub(length)).sum::<usize>()
    };
    let mut horizons: Vec<_> = [0, 5, 10, 20, 40].map(|horizon| min_horizon.max(horizon)).into();
    horizons.dedup();
    horizons.retain(|&horizon| {
        count_windows(2 * horizon) >= 3 * horizon * signal_count
            && (horizon == min_horizon || horizon * signal_count <= 200)
    });
    horizons
}
