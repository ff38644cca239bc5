//! The linearisation with the slowest declared actuators, and its stability under state feedback.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use trimtab_linear::{DiscreteSystem, Error, InterruptCheck, Matrix, diagonal, hstack};
use trimtab_sim::{Conditions, Interval, Problem, Time};

use super::check_interrupted;
use crate::compute_bryson_weights;
use crate::model_reference::compute_initial_state_weights;

/// The delay margin is searched for up to this number of periods.
const MAX_MARGIN_PERIODS: f64 = 16.0;
/// A closed loop with more states than this is scanned in steps that grow with the delay.
const FINE_SCAN_STATES: usize = 128;
/// The logarithms of the factors on the LQR's input weight that [`ActuatedPlant::design_feedback`] tries.
const LOG_INPUT_WEIGHTS: [f64; 12] =
    [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 8.0, 10.0, 12.0, 16.0, 20.0];
/// The factor on the feedback gain at which a design should remain stable.
const GAIN_MARGIN: f64 = 1.5;

/// A state feedback that allows for the plant's lags and delay.
pub struct InitialFeedback {
    /// `K` in `u = −Kx`, in the plant's units.
    pub gain: Matrix,
    /// The logarithm of the factor on the input weight of Bryson's rule.
    pub log_input_weight: f64,
}

/// The linearisation at the trim, with the longest lags and the longest delay of a set of conditions.
pub struct ActuatedPlant<'a> {
    problem: &'a Problem,
    /// The nominal conditions with the longest lags and no delay.
    conditions: Conditions,
    /// The linearisation for `conditions`. Its state is the plant's, then any actuator positions.
    pub(super) undelayed: DiscreteSystem,
    /// The delay, in periods.
    pub delay_periods: f64,
    /// The longest lag, in periods.
    pub lag_periods: f64,
    /// The cache of [`get_delayed_input_matrix`](Self::get_delayed_input_matrix), keyed by the bits of the fraction.
    delayed_input_matrices: HashMap<u64, Matrix>,
}

impl<'a> ActuatedPlant<'a> {
    /// The plant with the upper bound of each lag and of the delay in `uncertainty`.
    pub fn new(problem: &'a Problem, uncertainty: &Conditions) -> Self {
        let period = problem.plant.period;
        let mut conditions = Conditions::nominal(&problem.plant);
        conditions.ranges.lag =
            uncertainty.ranges.lag.iter().map(|lag| Interval::point(lag.max)).collect();
        let undelayed = problem.linearise(&conditions);
        Self {
            problem,
            delay_periods: uncertainty.ranges.delay.max / period,
            lag_periods: uncertainty
                .ranges
                .lag
                .iter()
                .map(|lag| lag.max / period)
                .fold(0.0, f64::max),
            delayed_input_matrices: HashMap::from([(0.0_f64.to_bits(), undelayed.b.clone())]),
            conditions,
            undelayed,
        }
    }

    /// The part of `B` through which a command acts in the period of its arrival, if it is delayed by `fraction`
    /// of a period.
    pub(super) fn get_delayed_input_matrix(&mut self, fraction: f64) -> Matrix {
        let Problem { plant, trim, .. } = self.problem;
        let entry = match self.delayed_input_matrices.entry(fraction.to_bits()) {
            Entry::Occupied(entry) => return entry.get().clone(),
            Entry::Vacant(entry) => entry,
        };
        let input_matrix = if self.lag_periods == 0.0 && plant.time == Time::Continuous {
            trim.rates.discretise((1.0 - fraction) * plant.period).b
        } else {
            let mut conditions = self.conditions.clone();
            conditions.ranges.delay = Interval::point(fraction * plant.period);
            self.problem.linearise(&conditions).b.subrows(0, self.undelayed.b.nrows()).to_owned()
        };
        entry.insert(input_matrix).clone()
    }

    fn is_stable(
        &mut self,
        gain: &Matrix,
        delay_periods: f64,
        is_interrupted: InterruptCheck,
    ) -> Result<bool, Error> {
        check_interrupted(is_interrupted)?;
        let position_count = self.undelayed.a.nrows() - gain.ncols();
        let gain = hstack(&[gain.clone(), Matrix::zeros(gain.nrows(), position_count)]);
        let delayed_b = self.get_delayed_input_matrix(delay_periods.fract());
        Ok(self.undelayed.is_stable_with_delay(&gain, delay_periods as usize, &delayed_b))
    }

    /// The additional delay of every input, in seconds, up to which `u = −Kx` keeps the loop stable. It is 0 for an
    /// unstable loop, and at most 16 periods.
    ///
    /// # Errors
    /// [`Error::Interrupted`].
    pub fn compute_delay_margin(
        &mut self,
        gain: &Matrix,
        is_interrupted: InterruptCheck,
    ) -> Result<f64, Error> {
        let declared_delay = self.delay_periods;
        let period = self.problem.plant.period;
        if !self.is_stable(gain, declared_delay, is_interrupted)? {
            return Ok(0.0);
        }
        // Delays are in periods, and the loop is stable at `low`. The scan uses quarter periods, which hit the cache.
        let mut low = declared_delay;
        let limit = declared_delay + MAX_MARGIN_PERIODS;
        let mut high = loop {
            let is_large = gain.ncols() + gain.nrows() * low as usize > FINE_SCAN_STATES;
            let step = if is_large { (low / 2.0).max(0.25) } else { 0.25 };
            let next = ((4.0 * (low + step)).floor() / 4.0).min(limit);
            if !self.is_stable(gain, next, is_interrupted)? {
                break next;
            }
            if next == limit {
                return Ok(MAX_MARGIN_PERIODS * period);
            }
            low = next;
        };
        while high - low > 5e-4 * (high - declared_delay).max(0.1) {
            let midpoint = low.midpoint(high);
            if self.is_stable(gain, midpoint, is_interrupted)? {
                low = midpoint;
            } else {
                high = midpoint;
            }
        }
        Ok((low - declared_delay) * period)
    }

    /// The LQR gain for Bryson's weights, with the input weight raised until the loop is stable with a gain margin;
    /// failing that, until it is stable; failing that, not raised.
    ///
    /// # Errors
    /// [`Error::Interrupted`], or if the Riccati equation cannot be solved.
    pub fn design_feedback(
        &mut self,
        is_interrupted: InterruptCheck,
    ) -> Result<InitialFeedback, Error> {
        let problem = self.problem;
        let q = diagonal(&compute_initial_state_weights(problem));
        let r = compute_bryson_weights(&problem.plant.input_scales());
        let design_for_weight = |log_input_weight: f64| {
            let solution = problem.trim.sampled.solve_lqr(&q, &(&r * log_input_weight.exp()));
            solution.map(|solution| InitialFeedback { gain: solution.k, log_input_weight })
        };
        let delay = self.delay_periods;
        let mut first_stable = None;
        if delay > 0.0 || self.lag_periods > 0.0 {
            for candidate in
                LOG_INPUT_WEIGHTS.into_iter().map_while(|weight| design_for_weight(weight).ok())
            {
                if self.is_stable(&candidate.gain, delay, is_interrupted)? {
                    if self.is_stable(&(&candidate.gain * GAIN_MARGIN), delay, is_interrupted)? {
                        return Ok(candidate);
                    }
                    first_stable.get_or_insert(candidate);
                }
            }
        }
        first_stable.map_or_else(|| design_for_weight(0.0), Ok)
    }
}
