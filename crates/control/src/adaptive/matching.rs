//! Control allocation: the input that gives the estimated plant the rates of the nominal plant.

use trimtab_graph::{Expr, ExprMatrix, dot};
use trimtab_linear::{Error, Matrix, diagonal};
use trimtab_sim::{Interval, Point, Problem, Variation};

use crate::model_reference::compute_initial_state_weights;
use crate::{
    MIN_EFFECTIVENESS, add, compute_bryson_weights, compute_jacobian_at, multiply, subtract,
};

/// The penalty on changing an input, as a fraction of that input's effect at the trim.
const REGULARISATION: f64 = 1e-3;
/// The factor on the penalty of a saturated input. It holds that input at its limit, so others compensate.
const SATURATION_PENALTY_FACTOR: f64 = 1e7;
/// The number of times that the allocation is solved again after inputs saturate.
const REALLOCATION_COUNT: usize = 2;

/// The weights of the allocation problem.
pub(super) struct InputMatcher<'a> {
    problem: &'a Problem,
    /// `X`: a rate error `e` over one period adds `eᵀXe` to the LQR cost-to-go.
    rate_weight: Matrix,
    input_weights: Vec<f64>,
}

/// The term `weight·(Δu − target)²` on the change `Δu` of one input.
struct Penalty {
    weight: Expr,
    target: Expr,
}

impl<'a> InputMatcher<'a> {
    pub(super) fn new(problem: &'a Problem) -> Result<Self, Error> {
        let Problem { plant, trim, .. } = problem;
        let q = diagonal(&compute_initial_state_weights(problem));
        let r = compute_bryson_weights(&plant.input_scales());
        let rate_weight = trim.sampled.solve_lqr(&q, &r)?.x * plant.period.powi(2);
        let effects = trim.rates.b.transpose() * &rate_weight * &trim.rates.b;
        // The second term regularises an input that has no effect at the trim.
        let compute_weight =
            |i: usize| REGULARISATION * (effects[(i, i)] + REGULARISATION * r[(i, i)]);
        Ok(Self {
            problem,
            input_weights: (0..r.nrows()).map(compute_weight).collect(),
            rate_weight,
        })
    }

    /// What the actuators should deliver: one Gauss–Newton step from `nominal.u` on
    /// `‖f̂(x, u) − f(x, nominal.u)‖²_X`, within the limits that the `estimate` of the plant leaves.
    pub(super) fn compute_input(&self, nominal: &Point, estimate: &Variation<Expr>) -> Vec<Expr> {
        let plant = &self.problem.plant;
        let m = nominal.u.len();
        let compute_estimated_rates = |u: &[Expr]| {
            let point = Point { u: u.to_vec(), p: estimate.parameters.clone(), ..nominal.clone() };
            add(&plant.compute_rates(&point), &estimate.disturbance)
        };
        let residual =
            subtract(&plant.compute_rates(nominal), &compute_estimated_rates(&nominal.u));
        let b_transposed = compute_jacobian_at(&nominal.u, &compute_estimated_rates).transpose();
        let weighted: Vec<_> =
            (0..m).map(|i| multiply(&self.rate_weight, b_transposed.row(i))).collect();
        let hessian = ExprMatrix::from_fn(m, m, |i, j| dot(&weighted[i], b_transposed.row(j)));
        let descent: Vec<_> = weighted.iter().map(|row| dot(row, &residual)).collect();

        let solve_allocation = |penalties: &[Penalty]| {
            let matrix = ExprMatrix::from_fn(m, m, |i, j| {
                &hessian[(i, j)] + f64::from(i == j) * &penalties[i].weight
            });
            let right_side = ExprMatrix::from_fn(m, 1, |i, _| {
                &descent[i] + &penalties[i].weight * &penalties[i].target
            });
            add(&nominal.u, matrix.solve_cholesky(&right_side).entries())
        };
        let create_penalty =
            |weight: &f64| Penalty { weight: (*weight).into(), target: 0.0.into() };
        let mut penalties: Vec<_> = self.input_weights.iter().map(create_penalty).collect();
        let mut u = solve_allocation(&penalties);
        for _ in 0..REALLOCATION_COUNT.min(m - 1) {
            for (i, Interval { min, max }) in plant.input_limits().into_iter().enumerate() {
                let effectiveness = estimate.effectiveness[i].max(MIN_EFFECTIVENESS);
                let feasible = u[i].clamp(min * &effectiveness, max * &effectiveness);
                let is_saturated = Expr::from(0.0).less((&feasible - &u[i]).abs());
                let saturated_weight = SATURATION_PENALTY_FACTOR * self.input_weights[i];
                penalties[i] = Penalty {
                    weight: is_saturated.select(saturated_weight, &penalties[i].weight),
                    target: is_saturated.select(feasible - &nominal.u[i], &penalties[i].target),
                };
            }
            u = solve_allocation(&penalties);
        }
        u
    }
}
