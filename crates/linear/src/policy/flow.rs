//! The three directions as differential equations `K̇ = −D(K)` (section 4.1).

use std::f64::consts::SQRT_2;

use faer::linalg::solvers::Solve;

use super::descent::iterate;
use super::{DescentResult, Direction, GainEvaluation, LqrObjective, StoppingRule};
use crate::{Error, InterruptCheck, Matrix, hstack, inverse};

/// The maximum number of free entries of the gain, which the dense Jacobian limits.
const MAX_FREE_ENTRIES: usize = 1024;
/// The local error, relative to the distance from the optimum, so that the decay rate stays accurate.
const LOCAL_TOLERANCE: f64 = 1e-4;
const MAX_REJECTIONS: usize = 60;

/// Integrates the flow from the stabilising gain `start`. The history is indexed by the flow's time.
///
/// The gradient flow is as stiff as the Hessian is ill-conditioned, and a trial step may leave the
/// stabilising set. So this is Shampine and Reichelt's L-stable Rosenbrock pair, which rejects such a step.
///
/// # Errors
/// If `start` is not stabilising, `direction` does not apply to the structure, the gain has over 1,024 free
/// entries, or upon interruption.
pub fn integrate_flow(
    objective: &LqrObjective,
    start: &Matrix,
    direction: Direction,
    stop: StoppingRule,
    interrupted: InterruptCheck,
) -> Result<DescentResult, Error> {
    direction.check_structure(objective)?;
    let count = objective.free_entries.len();
    if count > MAX_FREE_ENTRIES {
        return Err(Error::Unsupported(format!(
            "a flow takes gains of up to {MAX_FREE_ENTRIES} entries, not {count}"
        )));
    }
    let mut integrator = FlowIntegrator { objective, direction, step_size: None, times: vec![0.0] };
    let start = objective.evaluate_start(start)?;
    let mut result =
        iterate(objective, start, stop, interrupted, &mut |point| integrator.take_step(point))?;
    result.history.iter_mut().zip(integrator.times).for_each(|(record, time)| record.at = time);
    Ok(result)
}

struct FlowIntegrator<'a> {
    objective: &'a LqrObjective,
    direction: Direction,
    /// The proposed size of the next step.
    step_size: Option<f64>,
    /// The time of each accepted point.
    times: Vec<f64>,
}

impl FlowIntegrator<'_> {
    /// One accepted Rosenbrock step from `point`, or `None` after `MAX_REJECTIONS`.
    fn take_step(&mut self, point: &GainEvaluation) -> Option<GainEvaluation> {
        let Self { objective, direction, .. } = *self;
        let compute_rate =
            |point: &GainEvaluation| -objective.gather_entries(&direction.evaluate(point));
        let evaluate_after = |rate: &Matrix, time: f64| {
            objective.evaluate(&point.gain + objective.scatter_entries(rate) * time)
        };
        let jacobian = self.compute_jacobian(point);
        let f0 = compute_rate(point);
        let distance = objective.compute_gauss_newton_step(point).norm_l2();
        let max_error = LOCAL_TOLERANCE * distance + 1e-12 * point.gain.norm_l2();
        let step_size = self.step_size.get_or_insert(0.01 / jacobian.norm_l2());
        (0..MAX_REJECTIONS).find_map(|_| {
            let h = *step_size;
            // This size remains if a stage leaves the stabilising set.
            *step_size = h / 4.0;
            let identity = Matrix::identity(jacobian.nrows(), jacobian.nrows());
            let w = (identity + &jacobian * (h / (2.0 + SQRT_2))).partial_piv_lu();
            let k1 = w.solve(&f0);
            let f1 = compute_rate(&evaluate_after(&k1, h / 2.0)?);
            let k2 = w.solve(&(&f1 - &k1)) + &k1;
            let next = evaluate_after(&k2, h)?;
            let k3 =
                w.solve(&(compute_rate(&next) - (&k2 - f1) * (6.0 + SQRT_2) - (&k1 - &f0) * 2.0));
            let error = (k1 - k2 * 2.0 + k3).norm_l2() * h / 6.0;
            *step_size = h * (0.8 * (max_error / error).cbrt()).clamp(0.2, 5.0);
            (error <= max_error).then(|| {
                self.times.push(self.times[self.times.len() - 1] + h);
                next
            })
        })
    }

    /// The Jacobian of `D` in the free entries of the gain.
    fn compute_jacobian(&self, point: &GainEvaluation) -> Matrix {
        let count = self.objective.free_entries.len();
        let compute_column = |index: usize| {
            let unit = Matrix::from_fn(count, 1, |i, _| f64::from(i == index));
            let derivative =
                self.differentiate_direction(point, &self.objective.scatter_entries(&unit));
            self.objective.gather_entries(&derivative)
        };
        hstack(&(0..count).map(compute_column).collect::<Vec<_>>())
    }

    /// The directional derivative of `D` along `change`.
    fn differentiate_direction(&self, point: &GainEvaluation, change: &Matrix) -> Matrix {
        match self.direction {
            Direction::Gradient => self.objective.apply_hessian(point, change),
            Direction::Natural => self.objective.differentiate_e_and_m(point, change).0 * 2.0,
            Direction::QuasiNewton => {
                let (de, dm) = self.objective.differentiate_e_and_m(point, change);
                let m_inverse = inverse(&point.m);
                &m_inverse * (de - dm * &m_inverse * &point.e) * 2.0
            }
        }
    }
}
