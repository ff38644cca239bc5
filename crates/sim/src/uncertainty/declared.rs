//! Conditions derived from the declared uncertainty, for design and training.

use crate::{Conditions, Fault, FaultTarget, Interval, Problem, Variation};

/// An early fault begins within this fraction of the time limit.
const EARLY_ONSET_FRACTION: f64 = 0.1;
/// Starts at this fraction of their distance from the trim let a learner find a goal that is hard to reach.
const NEAR_START_SCALE: f64 = 0.1;
/// The variants of each fault in training. Each pair is the fraction of the effectiveness range (from its
/// lower bound) and of the time limit (from the earliest onset) that is sampled.
const FAULT_VARIANTS: [(f64, f64); 5] =
    [(0.0, 0.0), (1.0, 0.0), (0.0, EARLY_ONSET_FRACTION), (1.0, EARLY_ONSET_FRACTION), (1.0, 1.0)];
/// The number of variants without a fault, which sets their weight in the mixture.
const FAULT_FREE_VARIANT_COUNT: usize = 2;

impl Conditions {
    /// The sets of faults that can occur together: all faults of named inputs, and each
    /// [`FaultTarget::Any`] on its own.
    pub fn list_fault_alternatives(&self) -> Vec<Vec<Fault>> {
        let (any, named): (Vec<Fault>, Vec<Fault>) =
            self.faults.iter().partition(|fault| matches!(fault.target, FaultTarget::Any(_)));
        let sets = [named].into_iter().chain(any.into_iter().map(|fault| vec![fault]));
        sets.filter(|set| !set.is_empty()).collect()
    }

    /// The nominal plant, with the shortest lags and delay and the highest rate limits of these conditions.
    #[must_use]
    pub fn to_best_case(&self, problem: &Problem) -> Self {
        let Variation { lag, rate_limit, delay, .. } = &self.ranges;
        let mut best_case = Self::nominal(&problem.plant);
        best_case.ranges.lag = lag.iter().map(|lag| Interval::point(lag.min)).collect();
        best_case.ranges.rate_limit =
            rate_limit.iter().map(|rate| Interval::point(rate.max)).collect();
        best_case.ranges.delay = Interval::point(delay.min);
        best_case
    }

    /// The nominal plant, with the parameter ranges of these conditions.
    #[must_use]
    pub fn to_parameters_only(&self, problem: &Problem) -> Self {
        let mut conditions = Self::nominal(&problem.plant);
        conditions.ranges.parameters.clone_from(&self.ranges.parameters);
        conditions
    }

    /// The mixture for domain randomisation. It is the product of four plants (nominal from near the trim,
    /// nominal, sampled, extreme), three sensor models (exact, noisy, noisy with dropout), and the variants
    /// of each fault.
    pub fn build_randomization_mixture(&self, problem: &Problem) -> Vec<Self> {
        let nominal = Self::nominal(&problem.plant);
        let Variation { lag, rate_limit, delay, .. } = self.ranges.clone();
        let actuators_only = Self {
            ranges: Variation { lag, rate_limit, delay, ..nominal.ranges.clone() },
            ..nominal.clone()
        };
        let plants = [
            Self { start_scale: NEAR_START_SCALE, ..actuators_only.clone() },
            actuators_only,
            self.clone(),
            Self { extremes_only: true, ..self.clone() },
        ];
        let max_noise: Vec<_> = self.noise.iter().map(|range| Interval::point(range.max)).collect();
        let sensor_models = [
            (&nominal.noise, nominal.dropout),
            (&max_noise, nominal.dropout),
            (&max_noise, Interval::point(self.dropout.max)),
        ];
        let fault_variants = self.list_fault_variants(problem.duration());

        let mut mixture = Vec::new();
        for plant in &plants {
            for (noise, dropout) in sensor_models {
                mixture.extend(fault_variants.iter().map(|faults| Self {
                    faults: faults.clone(),
                    noise: noise.clone(),
                    dropout,
                    ..plant.clone()
                }));
            }
        }
        mixture
    }

    /// The fault-free variants, then the [`FAULT_VARIANTS`] of each alternative, for episodes of `duration`.
    fn list_fault_variants(&self, duration: f64) -> Vec<Vec<Fault>> {
        let mut variants = vec![Vec::new(); FAULT_FREE_VARIANT_COUNT];
        for faults in self.list_fault_alternatives() {
            for (effectiveness_fraction, time_fraction) in FAULT_VARIANTS {
                let narrow_fault = |&Fault { target, effectiveness, time }: &Fault| Fault {
                    target,
                    effectiveness: effectiveness
                        .scaled_about(effectiveness.min, effectiveness_fraction),
                    time: Interval {
                        max: time.max.min(time.min + time_fraction * duration),
                        ..time
                    },
                };
                variants.push(faults.iter().map(narrow_fault).collect());
            }
        }
        variants
    }
}
