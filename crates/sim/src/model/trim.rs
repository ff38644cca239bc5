//! The equilibrium that designs are made about, and the linearisation there.

mod equations;
mod objective;
mod operating_point;
mod search;

use std::f64::consts::{PI, TAU};

use search::TrimSearch;
use trimtab_linear::{
    Complex, ContinuousSystem, DiscreteSystem, Error as LinearError, Matrix, diagonal, poles,
};

use crate::{Interval, Plant, ProblemError, Task, Time};

/// An equilibrium of the nominal plant, or the operating point of a [`Problem`](crate::Problem) without one.
#[derive(Clone, Debug)]
pub struct Trim {
    /// The state.
    pub x: Vec<f64>,
    /// The input.
    pub u: Vec<f64>,
    /// The Jacobians of [`Plant::compute_rates`].
    pub rates: ContinuousSystem,
    /// The linearisation from one control instant to the next.
    pub sampled: DiscreteSystem,
    /// How far each state moves from `x` in an episode under the input `u`. It is zero at an equilibrium.
    pub(super) drift: Vec<f64>,
}

impl Trim {
    /// Finds a smooth equilibrium within the input limits. States keep their prescribed values, and the
    /// others are zero where an equilibrium allows that.
    ///
    /// # Errors
    /// If no equilibrium is found.
    pub fn find(plant: &Plant) -> Result<Self, ProblemError> {
        check_prescribed_inputs(plant)?;
        let task = Task { start: vec![None; plant.states.len()], ..Task::default() };
        TrimSearch::new(plant, &task, &|_| Ok(())).run()
    }

    /// Finds a stabilisable equilibrium. One in the task's goal set is preferred, and then one of clearly
    /// lower cost. If there is none, returns an operating point and the reason.
    ///
    /// # Errors
    /// If an input's prescribed trim is outside its limits.
    pub(super) fn find_for_task(
        plant: &Plant,
        task: &Task,
    ) -> Result<(Self, Option<ProblemError>), ProblemError> {
        check_prescribed_inputs(plant)?;
        let validate = |trim: &Self| trim.check_stabilisable(plant, task);
        let mut search = TrimSearch::new(plant, task, &validate);
        Ok(match search.run() {
            Ok(trim) => (trim, None),
            Err(reason) => {
                let equilibrium = search.get_rejected_equilibrium();
                let trim = operating_point::build(plant, task, search.equations(), equilibrium);
                (trim, Some(reason))
            }
        })
    }

    /// The trim at `z = [x, u]`, where the rates have this `jacobian`.
    fn new(plant: &Plant, z: &[f64], jacobian: &Matrix) -> Self {
        let n = plant.states.len();
        let rates = ContinuousSystem {
            a: jacobian.get(.., ..n).to_owned(),
            b: jacobian.get(.., n..).to_owned(),
        };
        let sampled = sample_rates(plant, &rates);
        Self { x: z[..n].to_vec(), u: z[n..].to_vec(), rates, sampled, drift: vec![0.0; n] }
    }

    fn check_stabilisable(&self, plant: &Plant, task: &Task) -> Result<(), ProblemError> {
        let (n, m) = self.sampled.b.shape();
        let solve_lqr = |scales: &[f64]| {
            let inverse = diagonal(&scales.iter().map(|scale| scale.recip()).collect::<Vec<_>>());
            let a = &inverse * &self.sampled.a * diagonal(scales);
            let b = &inverse * &self.sampled.b * diagonal(&plant.input_scales());
            DiscreteSystem { a, b }.solve_lqr(&Matrix::identity(n, n), &Matrix::identity(m, m))
        };
        // Scaling makes the result independent of the units, but the scales can overflow.
        let scales = self.compute_state_scales(plant, &task.get_start_ranges(plant, self));
        let Err(scaled_error) = solve_lqr(&scales) else { return Ok(()) };
        let Err(unscaled_error) = solve_lqr(&vec![1.0; n]) else { return Ok(()) };
        if plant.time == Time::Continuous {
            self.check_period(plant.period)?;
        }
        Err(match (scaled_error, unscaled_error) {
            (LinearError::NotStabilisable { state, .. }, _)
            | (_, LinearError::NotStabilisable { state, .. }) => {
                ProblemError::NotStabilisable { state }
            }
            (_, error) => ProblemError::Riccati(error),
        })
    }

    /// Checks that sampling with `period` neither amplifies a continuous mode too much nor aliases it.
    fn check_period(&self, period: f64) -> Result<(), ProblemError> {
        let modes = poles(&self.rates.a).unwrap_or_default();
        // Beyond this growth in one period, rounding hides every other mode.
        let growth_rate = modes.iter().map(|mode| mode.re).fold(0.0, f64::max);
        if growth_rate * period > -f64::EPSILON.ln() / 4.0 {
            return Err(ProblemError::PeriodTooLong { time_constant: growth_rate.recip() });
        }
        // An undamped oscillation is uncontrollable if the period is a whole number of half cycles.
        let is_aliased = |mode: &&Complex| {
            let half_cycles = mode.im * period / PI;
            half_cycles > 0.5
                && (half_cycles - half_cycles.round()).abs() < 1e-3
                && mode.re > -1e-6 * mode.im
        };
        match modes.iter().find(is_aliased) {
            Some(mode) => Err(ProblemError::Aliased { cycle: TAU / mode.im }),
            None => Ok(()),
        }
    }
}

/// The map over one period of a linear model of [`Plant::compute_rates`].
fn sample_rates(plant: &Plant, rates: &ContinuousSystem) -> DiscreteSystem {
    let n = plant.states.len();
    match plant.time {
        Time::Continuous => rates.discretise(plant.period),
        Time::Discrete => DiscreteSystem {
            a: Matrix::identity(n, n) + &rates.a * plant.period,
            b: &rates.b * plant.period,
        },
    }
}

fn check_prescribed_inputs(plant: &Plant) -> Result<(), ProblemError> {
    for (index, input) in plant.inputs.iter().enumerate() {
        if let Some(trim) = input.trim {
            check_input_limits(plant, index, trim)?;
        }
    }
    Ok(())
}

/// Checks that `value` is within the limits of the input with the index `input`.
fn check_input_limits(plant: &Plant, input: usize, value: f64) -> Result<(), ProblemError> {
    let Interval { min, max } = plant.inputs[input].limits;
    if (min..=max).contains(&value) {
        Ok(())
    } else {
        Err(ProblemError::TrimOutsideLimits { input, needed: value })
    }
}
