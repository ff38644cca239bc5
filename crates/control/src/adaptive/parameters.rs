//! The uncertain quantities that the filter estimates together with the state.

use trimtab_graph::Expr;
use trimtab_sim::{Conditions, Gust, Interval, Problem, Variation};

/// The loss of effectiveness that is allowed for even if an actuator has no declared fault.
const UNDECLARED_LOSS: f64 = 0.1;
/// An estimate may exceed its declared range by this fraction of the range's width.
const BOUND_MARGIN: f64 = 0.25;
/// The standard deviation of a parameter's random walk in one period, as a fraction of its range.
const PARAMETER_DRIFT: f64 = 0.002;
/// The drift of an effectiveness. It is larger, since a fault at rest appears too slowly for the jump test.
const EFFECTIVENESS_DRIFT: f64 = 0.015;

/// An entry of a [`Variation`] that a parameter changes.
#[derive(Clone)]
pub(super) struct VariationEntry {
    /// The index in [`Variation::entries`].
    pub(super) index: usize,
    /// The width of the entry's range, which is its change for a unit of the parameter.
    width: f64,
}

/// One normalised parameter: it is 0 for the expected plant, and its declared range has width 1.
#[derive(Clone)]
pub(super) struct EstimatedParameter {
    pub(super) entries: Vec<VariationEntry>,
    pub(super) bounds: Interval,
    pub(super) initial_variance: f64,
    /// The variance of the parameter's change over one period.
    pub(super) drift_variance: f64,
}

/// The map between the normalised parameters and a plant.
#[derive(Clone)]
pub(super) struct EstimatedParameters {
    /// The plant for which every parameter is 0.
    expected: Variation<Expr>,
    pub(super) list: Vec<EstimatedParameter>,
}

/// The initial estimate of an entry of a [`Variation`] and its bounds, in the entry's units.
struct Prior {
    value: f64,
    bounds: Interval,
}

impl EstimatedParameters {
    /// One parameter for each range of `uncertainty` that is not a point. All lags use one parameter.
    pub(super) fn new(problem: &Problem, uncertainty: &Conditions) -> Self {
        let ranges = compute_ranges(uncertainty);
        let priors = compute_priors(problem, &ranges);
        let drifts = compute_drift_variances(&ranges, &uncertainty.gusts, problem.plant.period);
        let lag_indices = ranges.map(|index, _| index).lag;

        let mut list: Vec<EstimatedParameter> = Vec::new();
        let entries = ranges.entries().zip(priors.entries()).zip(drifts.entries());
        for (index, ((range, prior), drift_variance)) in entries.enumerate() {
            if range.is_point() {
                continue;
            }
            let entry = VariationEntry { index, width: range.width() };
            if let Some(previous) = list.last_mut()
                && lag_indices.contains(&index)
                && lag_indices.contains(&previous.entries[0].index)
            {
                previous.entries.push(entry);
                continue;
            }
            let normalise = |value: f64| (value - prior.value) / range.width();
            list.push(EstimatedParameter {
                entries: vec![entry],
                bounds: Interval {
                    min: normalise(prior.bounds.min),
                    max: normalise(prior.bounds.max),
                },
                // The mean squared error for a uniform distribution over the range.
                initial_variance: 1.0 / 12.0 + normalise(range.interpolate(0.5)).powi(2),
                drift_variance: *drift_variance,
            });
        }
        Self { expected: priors.map(|_, prior| prior.value.into()), list }
    }

    /// No parameters, for a plant that is `known`.
    pub(super) fn from_known(known: Variation<Expr>) -> Self {
        Self { expected: known, list: Vec::new() }
    }

    /// The plant for these `values` of the parameters.
    pub(super) fn to_variation(&self, values: &[Expr]) -> Variation<Expr> {
        self.expected.map(|index, expected| {
            let offsets = self.list.iter().zip(values).flat_map(|(parameter, value)| {
                let entries = parameter.entries.iter().filter(|entry| entry.index == index);
                entries.map(move |entry| entry.width * value)
            });
            expected + offsets.sum::<Expr>()
        })
    }

    /// The values of the parameters for the plant `variation`.
    pub(super) fn normalise(&self, variation: &Variation<Expr>) -> Vec<Expr> {
        let offsets: Vec<_> =
            variation.entries().zip(self.expected.entries()).map(|(a, b)| a - b).collect();
        let first_entries = self.list.iter().map(|parameter| &parameter.entries[0]);
        first_entries.map(|entry| &offsets[entry.index] / entry.width).collect()
    }
}

/// The range of each entry. A rate limit is fixed at its lower bound, and a gust widens its disturbance by 2σ.
fn compute_ranges(uncertainty: &Conditions) -> Variation<Interval> {
    let mut ranges = uncertainty.ranges.clone();
    ranges.rate_limit.iter_mut().for_each(|range| *range = Interval::point(range.min));
    for (range, gust) in ranges.disturbance.iter_mut().zip(&uncertainty.gusts) {
        let margin = 2.0 * gust.standard_deviation;
        *range = Interval { min: range.min - margin, max: range.max + margin };
    }
    for (input, range) in ranges.effectiveness.iter_mut().enumerate() {
        *range = uncertainty.get_effectiveness_range(input).including(1.0 - UNDECLARED_LOSS);
    }
    ranges
}

fn compute_priors(problem: &Problem, ranges: &Variation<Interval>) -> Variation<Prior> {
    let mut priors =
        ranges.map(|_, range| Prior { value: range.interpolate(0.5), bounds: add_margin(*range) });
    priors.effectiveness.iter_mut().for_each(|prior| prior.value = 1.0);
    let parameters = problem.plant.nominal_parameters().into_iter().zip(&ranges.parameters);
    for (prior, (nominal, range)) in priors.parameters.iter_mut().zip(parameters) {
        prior.value = nominal.clamp(range.min, range.max);
    }
    // At a whole number of periods, the model's derivative in the delay is zero and the estimate would stall.
    let delay = ranges.delay;
    priors.delay = Prior {
        value: delay.interpolate(0.49),
        bounds: delay.scaled_about(delay.interpolate(0.5), 0.99),
    };
    priors
}

/// Widens `range` by [`BOUND_MARGIN`], but never through zero, since the quantity may be a divisor.
fn add_margin(range: Interval) -> Interval {
    let margin = BOUND_MARGIN * range.width();
    let extend_bound = |bound: f64, direction: f64| {
        let is_towards_zero = bound * direction <= 0.0;
        bound + direction * if is_towards_zero { margin.min(bound.abs() / 2.0) } else { margin }
    };
    Interval { min: extend_bound(range.min, -1.0), max: extend_bound(range.max, 1.0) }
}

/// The variance of each entry's change over `period`, in units of its range.
fn compute_drift_variances(
    ranges: &Variation<Interval>,
    gusts: &[Gust],
    period: f64,
) -> Variation<f64> {
    let mut variances = ranges.map(|_, _| PARAMETER_DRIFT.powi(2));
    variances.effectiveness.fill(EFFECTIVENESS_DRIFT.powi(2));
    for (state, gust) in gusts.iter().enumerate().filter(|(_, gust)| gust.standard_deviation > 0.0)
    {
        let deviation = gust.standard_deviation / ranges.disturbance[state].width();
        variances.disturbance[state] +=
            2.0 * deviation.powi(2) * (1.0 - (-period / gust.correlation_time).exp());
    }
    variances
}
