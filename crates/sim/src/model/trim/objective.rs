//! The task's cost at an equilibrium, and its minimisation over a manifold of equilibria.

use trimtab_graph::{Compiled, Expr, jacobian};
use trimtab_linear::{Matrix, hstack, pseudo_inverse};

use super::equations::TrimEquations;
use crate::{Plant, Task};

const MAX_ITERATIONS: usize = 50;
/// The step of the finite differences that give the Hessian, in scaled variables.
const DIFFERENCE_STEP: f64 = 1e-4;
/// The minimisation has converged once the gradient's norm is this fraction of its initial value.
const GRADIENT_REDUCTION: f64 = 1e-7;

/// The goal condition and the cost of the nominal plant, as functions of `z = [x, u]`.
pub(super) struct TrimObjective {
    success: Compiled,
    /// Outputs the cost, then its gradient.
    cost: Compiled,
}

impl TrimObjective {
    /// Uses the task's cost, or else its negated potential, or else the distance from its goal.
    pub(super) fn new(plant: &Plant, task: &Task) -> Self {
        let symbols = plant.create_symbolic_point();
        let z = [&symbols.x[..], &symbols.u].concat();
        let point = plant.create_nominal_point(&symbols.x, &symbols.u, 0.0);
        // The goal condition may depend on the time, so it is evaluated at the time limit.
        let success =
            task.is_at_goal(&point.with_state_after(&point.x, task.compute_duration(plant)));
        let cost = match (&task.cost, &task.potential) {
            (Some(cost), _) => point.evaluate_scalar(Some(cost)),
            (None, Some(potential)) => -point.evaluate_scalar(Some(potential)),
            (None, None) => sum_squared_distances(&success),
        };
        let gradient = jacobian(std::slice::from_ref(&cost), &z);
        Self {
            success: Compiled::new(&z, &[success]),
            cost: Compiled::new(&z, &[&[cost], gradient.entries()].concat()),
        }
    }

    pub(super) fn is_at_goal(&self, z: &[f64]) -> bool {
        self.success.evaluate(z)[0] > 0.0
    }

    pub(super) fn evaluate_cost(&self, z: &[f64]) -> f64 {
        self.cost.evaluate(z)[0]
    }

    /// The equilibrium of least cost on the manifold through `z`, by a damped Newton method in the
    /// `free` variables.
    ///
    /// `None` if `z` is isolated, or if the cost has no interior minimum and the goal is not reached.
    pub(super) fn minimise(
        &self,
        equations: &TrimEquations,
        mut z: Vec<f64>,
        free: &[usize],
    ) -> Option<Vec<f64>> {
        let compute_gradient = |z: &[f64]| {
            let values = self.cost.evaluate(z);
            Matrix::from_fn(free.len(), 1, |i, _| values[1 + free[i]] * equations.scales[free[i]])
        };
        let initial_cost = self.evaluate_cost(&z);
        let mut initial_norm = None;
        for _ in 0..MAX_ITERATIONS {
            // The trace of the projection is the dimension of the manifold.
            let tangent = equations
                .compute_tangent_projection(&z, free)
                .filter(|tangent| tangent.diagonal().column_vector().sum() > 0.5)?;
            let full_gradient = compute_gradient(&z);
            let gradient = &tangent * &full_gradient;
            let norm = gradient.norm_l2();
            if norm <= GRADIENT_REDUCTION * *initial_norm.get_or_insert(norm) {
                return Some(z);
            }
            let columns = tangent.col_iter().map(|direction| {
                let step = direction.as_mat() * DIFFERENCE_STEP;
                let perturbed = compute_gradient(&equations.apply_step(&z, free, &step));
                &tangent * (perturbed - &full_gradient) / DIFFERENCE_STEP
            });
            let hessian = hstack(&columns.collect::<Vec<_>>());
            let cost = self.evaluate_cost(&z);
            let next = (-6..12).find_map(|exponent| {
                let damping = norm * 10.0_f64.powi(exponent);
                let damped = &hessian + Matrix::identity(free.len(), free.len()) * damping;
                let step = -(&tangent * pseudo_inverse(&damped).ok()? * &gradient);
                let candidate =
                    equations.solve(equations.apply_step(&z, free, &step), free).ok()?;
                (self.evaluate_cost(&candidate) < cost).then_some(candidate)
            });
            let Some(next) = next else { break };
            z = next;
        }
        // At a non-smooth minimum, as of `abs`, the gradient does not vanish but the cost does.
        let has_cost_vanished = self.evaluate_cost(&z).abs() <= GRADIENT_REDUCTION * initial_cost;
        (has_cost_vanished || self.is_at_goal(&z)).then_some(z)
    }
}

/// `Σ (d/limit)²` over the comparisons `d < limit` in `condition` whose `d` cannot be negative.
fn sum_squared_distances(condition: &Expr) -> Expr {
    let operands = condition.collect_comparison_operands();
    let bounds = Expr::compute_bounds(&operands);
    let comparisons = operands.chunks(2).zip(bounds.chunks(2));
    comparisons
        .filter(|(_, bounds)| bounds[0].0 >= 0.0)
        .filter_map(|(operands, _)| {
            let limit = operands[1].as_constant().filter(|limit| *limit > 0.0)?;
            Some((&operands[0] / limit).pow(2.0))
        })
        .sum()
}
