//! BFGS with a weak Wolfe line search, which also minimises nonsmooth costs (Lewis and Overton, 2013).

use faer::linalg::matmul::matmul;
use faer::{Accum, Par};

use crate::dense::inner_product;
use crate::error::check_interrupted;
use crate::{Error, InterruptCheck, Matrix};

const MAX_ITERATIONS: usize = 5000;
const MAX_LINE_SEARCH_TRIALS: usize = 60;
/// Progress is measured over this many iterations, because a kink can stall several of them.
const STALL_WINDOW: usize = 20;

/// Maps a point to the value and the gradient there. The point and the gradient are columns.
type Objective<'a> = &'a dyn Fn(&Matrix) -> (f64, Matrix);

/// A step that meets the Wolfe conditions, with the value and the gradient after it.
struct AcceptedStep {
    step: Matrix,
    value: f64,
    gradient: Matrix,
}

/// Minimises `objective` from zero, to the relative `tolerance`. Returns the minimiser and its value.
pub(super) fn minimise(
    dimension: usize,
    objective: Objective,
    tolerance: f64,
    interrupted: InterruptCheck,
) -> Result<(Matrix, f64), Error> {
    let mut point = Matrix::zeros(dimension, 1);
    let mut inverse_hessian = Matrix::identity(dimension, dimension) * 0.5;
    let (mut value, mut gradient) = objective(&point);
    let mut history = vec![value];
    for iteration in 0..MAX_ITERATIONS {
        check_interrupted(interrupted)?;
        let direction = -(&inverse_hessian * &gradient);
        let slope = inner_product(&gradient, &direction);
        let min_decrease = tolerance * value.abs().max(history[0] - value);
        let has_stalled =
            iteration >= STALL_WINDOW && history[iteration - STALL_WINDOW] - value <= min_decrease;
        if has_stalled || (iteration > 0 && -slope <= 1e-4 * min_decrease) || slope == 0.0 {
            break;
        }
        let Some(accepted) = search_line(objective, &point, value, &direction, slope)? else {
            break;
        };
        let gradient_change = &accepted.gradient - &gradient;
        if iteration == 0 {
            let curvature = inner_product(&accepted.step, &gradient_change);
            let scale = curvature / inner_product(&gradient_change, &gradient_change);
            inverse_hessian = Matrix::identity(dimension, dimension) * scale;
        }
        update_inverse_hessian(&mut inverse_hessian, &accepted.step, &gradient_change);
        point += accepted.step;
        value = accepted.value;
        gradient = accepted.gradient;
        history.push(value);
    }
    Ok((point, value))
}

/// `H ← H + s·aᵀ + a·sᵀ` with `a = ((1 + yᵀHy/sᵀy)·s/2 − Hy)/sᵀy`, for the step `s` and the gradient change `y`.
fn update_inverse_hessian(h: &mut Matrix, s: &Matrix, y: &Matrix) {
    let curvature = inner_product(s, y);
    let hy = &*h * y;
    let a = (s * (0.5 + 0.5 * inner_product(y, &hy) / curvature) - hy) / curvature;
    for (left, right) in [(s, &a), (&a, s)] {
        matmul(h.as_mut(), Accum::Add, left.as_ref(), right.transpose(), 1.0, Par::Seq);
    }
}

/// Brackets and bisects the step length along `direction`, on which the objective has this `slope` at `point`.
fn search_line(
    objective: Objective,
    point: &Matrix,
    initial_value: f64,
    direction: &Matrix,
    slope: f64,
) -> Result<Option<AcceptedStep>, Error> {
    let mut bracket = 0.0..f64::INFINITY;
    let mut length = 1.0;
    for _ in 0..MAX_LINE_SEARCH_TRIALS {
        let step = direction * length;
        let (value, gradient) = objective(&(point + &step));
        if value.is_nan() || value >= initial_value + 1e-4 * length * slope {
            bracket.end = length;
        } else if inner_product(&gradient, direction) < 0.9 * slope {
            bracket.start = length;
        } else {
            return Ok(Some(AcceptedStep { step, value, gradient }));
        }
        length = if bracket.end.is_finite() {
            0.5 * (bracket.start + bracket.end)
        } else {
            4.0 * bracket.start
        };
    }
    if bracket.end.is_finite() {
        Ok(None)
    } else {
        Err(Error::Property { name: "the cost", property: "bounded below" })
    }
}
