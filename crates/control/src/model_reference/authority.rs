//! The part of each actuator's range that the reference policy may use.

use trimtab_sim::{Conditions, Interval, Problem};

/// A design covers a fault only while it leaves this fraction of the range from the trim to each limit.
const MIN_RANGE_FRACTION: f64 = 0.25;
/// The fraction of the remaining range that the reference may use. The rest is left for feedback.
const REFERENCE_FRACTION: f64 = 0.8;

/// Input limits for the reference policy, within which a plant with a fault can still track the reference.
#[derive(Clone, Debug, PartialEq)]
pub struct Authority {
    /// For each input, the lowest declared effectiveness at which the trim can be held with a margin.
    pub min_effectiveness: Vec<f64>,
    /// The input limits of the reference policy.
    pub limits: Vec<Interval>,
}

impl Authority {
    /// Derives the limits from the faults in `uncertainty`. A given `headroom` overrides that: it is the
    /// fraction of the range from the trim to each limit that the reference may not use.
    pub fn new(problem: &Problem, uncertainty: &Conditions, headroom: Option<f64>) -> Self {
        let compute_for_input = |(input, (limits, trim)): (usize, (Interval, &f64))| {
            // λ·limit must extend past the trim. Only a limit on the far side from zero shrinks with λ.
            let required = limits.scaled_about(*trim, MIN_RANGE_FRACTION);
            let lambda = [(required.min, limits.min), (required.max, limits.max)]
                .into_iter()
                .filter(|(required, limit)| limit.abs() > required.abs())
                .map(|(required, limit)| required / limit)
                .fold(uncertainty.get_min_effectiveness(input), f64::max);
            let remaining = Interval {
                min: limits.min.max(lambda * limits.min),
                max: limits.max.min(lambda * limits.max),
            };
            match headroom {
                Some(headroom) => (lambda, limits.scaled_about(*trim, 1.0 - headroom)),
                None => (lambda, remaining.scaled_about(*trim, REFERENCE_FRACTION)),
            }
        };
        let inputs = problem.plant.input_limits().into_iter().zip(&problem.trim.u).enumerate();
        let (min_effectiveness, limits) = inputs.map(compute_for_input).unzip();
        Self { min_effectiveness, limits }
    }

    /// A copy with limits halfway to the plant's, for a task that is infeasible within the current ones.
    #[must_use]
    pub fn widened(&self, problem: &Problem) -> Self {
        let compute_midpoint = |(current, full): (&Interval, Interval)| Interval {
            min: current.min.midpoint(full.min),
            max: current.max.midpoint(full.max),
        };
        let limits = self.limits.iter().zip(problem.plant.input_limits()).map(compute_midpoint);
        Self { min_effectiveness: self.min_effectiveness.clone(), limits: limits.collect() }
    }
}
