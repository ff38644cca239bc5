//! Limited-memory BFGS on a structure, preconditioned by the Gauss–Newton matrix of each point.

use std::collections::VecDeque;

use super::descent::{backtrack, iterate};
use super::{DescentResult, GainEvaluation, LqrObjective, StoppingRule};
use crate::dense::inner_product;
use crate::{Error, InterruptCheck, Matrix};

const MAX_PAIRS: usize = 20;

/// A step `s` of the gain, the change `y` of the gradient over it, and `sᵀy`.
struct CurvaturePair {
    s: Matrix,
    y: Matrix,
    curvature: f64,
}

pub(super) fn minimise(
    objective: &LqrObjective,
    start: GainEvaluation,
    stop: StoppingRule,
    interrupted: InterruptCheck,
) -> Result<DescentResult, Error> {
    let mut pairs = VecDeque::new();
    iterate(objective, start, stop, interrupted, &mut |point| {
        let search_line = |pairs: &VecDeque<CurvaturePair>| {
            backtrack(objective, point, &compute_direction(objective, point, pairs), 1.0)
        };
        let (next, _) = search_line(&pairs).or_else(|| {
            pairs.clear();
            search_line(&pairs)
        })?;
        let s = &next.gain - &point.gain;
        let y = &next.gradient - &point.gradient;
        let curvature = inner_product(&s, &y);
        if curvature > 0.0 {
            pairs.truncate(MAX_PAIRS - 1);
            pairs.push_front(CurvaturePair { s, y, curvature });
        } else {
            pairs.clear();
        }
        Some(next)
    })
}

/// The two-loop recursion. The newest of the `pairs` is first.
fn compute_direction(
    objective: &LqrObjective,
    point: &GainEvaluation,
    pairs: &VecDeque<CurvaturePair>,
) -> Matrix {
    let preconditioner = objective.build_gauss_newton_matrix(point);
    let mut direction = point.gradient.clone();
    let mut alphas = Vec::new();
    for CurvaturePair { s, y, curvature } in pairs {
        let alpha = inner_product(s, &direction) / curvature;
        direction -= y * alpha;
        alphas.push(alpha);
    }
    let scale = pairs.front().map_or(1.0, |CurvaturePair { y, curvature, .. }| {
        curvature / inner_product(y, &objective.precondition(&preconditioner, y))
    });
    direction = objective.precondition(&preconditioner, &direction) * scale;
    for (CurvaturePair { s, y, curvature }, alpha) in pairs.iter().zip(alphas).rev() {
        direction += s * (alpha - inner_product(y, &direction) / curvature);
    }
    direction
}
