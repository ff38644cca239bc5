//! Projected online gradient descent with memory, as part of a controller's program.

use trimtab_graph::{Expr, ExprMatrix, Status, Unary, apply_dense, dot};
use trimtab_linear::{Matrix, diagonal, hstack, inverse};
use trimtab_sim::ControllerBuilder;

use super::GpcDesign;
use crate::{add, multiply, subtract, to_expr_matrix};

/// No product overflows while the squared norms of the disturbance and of the gradient are below this.
const MAX_SQUARED_NORM: f64 = 1e24;
/// The term that keeps a denominator from being zero.
const EPSILON: f64 = 1e-35;
/// The learning rate of the oldest lag, relative to the newest.
const OLDEST_LAG_RATE: f64 = 0.01;
/// The forgetting factor of the sums that estimate the disturbance's smoothness.
const FORGETTING_FACTOR: f64 = 0.9999;
const MAX_SMOOTHNESS: f64 = 1000.0;

impl GpcDesign {
    /// Adds the law to `builder`, and returns the input for the state `x` and the last disturbance `w`.
    /// `compute_cost_gradient` gives the stage cost's gradient at `[x, u − u_target]`.
    pub(super) fn add_learner(
        &self,
        builder: &mut ControllerBuilder,
        x: &[Expr],
        w: &[Expr],
        u_target: &[Expr],
        compute_cost_gradient: &dyn Fn(&[Expr]) -> Vec<Expr>,
    ) -> Vec<Expr> {
        let (n, m) = self.plant.b.shape();
        let horizon = self.horizon;
        let age_count = self.memory + 1;
        // A fallback resets `has_started` to zero, and each unguarded state is cleared by multiplying with it.
        let has_started = builder.add_state(&[0.0]);
        let squared_gradient_sum = builder.add_state(&[0.0]);
        builder.set_next_state(&has_started, &[1.0.into()]);
        let w = guard_magnitude(builder, &multiply_compact(&self.disturbance_scale, w));
        let windows = self.add_disturbance_windows(builder, &w, &has_started[0]);

        let stored_weights = builder.add_unguarded_state(n * m * horizon);
        let norm = compute_inner_product(&stored_weights, &stored_weights).sqrt();
        let projection_factor = (self.radius / norm).min(1.0);
        let weights = scale_and_add(&(projection_factor * &has_started[0]), &stored_weights, None);

        // For each age, what the current `M` would have added to the input, minus what was added.
        let negated_history = builder.add_unguarded_state(m * age_count);
        let negated_additions =
            ExprMatrix::new(m, age_count, scale_and_add(&has_started[0], &negated_history, None));
        let blocks = weights.chunks(m * horizon).zip(&windows);
        let counterfactual = blocks.fold(negated_additions.clone(), |sum, (block, window)| {
            ExprMatrix::new(m, horizon, block.to_vec()).multiply_add(window, Some(&sum))
        });
        let response: Vec<_> = (0..m).map(|i| counterfactual[(i, 0)].clone()).collect();
        let feedback = multiply_compact(&-&self.k, x);
        let regulator_input = add(u_target, &feedback);
        let u = builder
            .saturate(&add(&regulator_input, &multiply_compact(&self.input_scale, &response)));
        let newest = multiply_compact(&inverse(&self.input_scale), &subtract(&regulator_input, &u));
        let newest = guard_magnitude(builder, &newest);
        builder.set_next_state(&negated_history, &shift_history(&negated_additions, newest));

        let gradient = self.compute_weight_gradient(&windows, &counterfactual, |offset| {
            guard_magnitude(builder, &compute_cost_gradient(&add(&[x, &feedback].concat(), offset)))
        });
        // The preconditioned AdaGrad-norm step.
        let direction = gradient.multiply_add(&self.add_preconditioner(builder, &w), None);
        let squared_norm = compute_inner_product(gradient.entries(), direction.entries()).abs();
        let sum = &squared_gradient_sum[0] + squared_norm;
        builder.set_next_state(&squared_gradient_sum, std::slice::from_ref(&sum));
        let rate = -self.step / (sum + EPSILON).sqrt();
        let next_weights = scale_and_add(&rate, direction.entries(), Some(&weights));
        builder.set_next_state(&stored_weights, &next_weights);
        u
    }

    /// Adds a delay line for each entry of `w`. Returns a Hankel matrix for each, whose entry (i, j) is the
    /// disturbance `i + j + 1` steps ago.
    fn add_disturbance_windows(
        &self,
        builder: &mut ControllerBuilder,
        w: &[Expr],
        has_started: &Expr,
    ) -> Vec<ExprMatrix> {
        let length = self.horizon + self.memory;
        let state = builder.add_unguarded_state(w.len() * length);
        let shift_line = |(line, newest): (&[Expr], &Expr)| {
            [std::slice::from_ref(newest), &line[..length - 1]].concat()
        };
        let shifted: Vec<_> = state.chunks(length).zip(w).flat_map(shift_line).collect();
        let lines = scale_and_add(has_started, &shifted, None);
        builder.set_next_state(&state, &lines);
        let to_hankel =
            |line: &[Expr]| ExprMatrix::from_fn(self.horizon, self.memory + 1, |i, j| &line[i + j]);
        lines.chunks(length).map(to_hankel).collect()
    }

    /// The gradient of the counterfactual cost in `M`, with a column for each lag. `compute_cost_gradient` takes
    /// the change of `[x, u]` that the `counterfactual` input changes cause.
    fn compute_weight_gradient(
        &self,
        windows: &[ExprMatrix],
        counterfactual: &ExprMatrix,
        compute_cost_gradient: impl FnOnce(&[Expr]) -> Vec<Expr>,
    ) -> ExprMatrix {
        let (m, age_count) = counterfactual.shape();
        let response = self.compute_impulse_response();
        let cost_gradient =
            compute_cost_gradient(&multiply_compact(&response, counterfactual.entries()));
        let input_gradient = multiply_compact(&response.transpose().to_owned(), &cost_gradient);
        let input_gradient = ExprMatrix::new(m, age_count, input_gradient);
        let entries = windows.iter().flat_map(|window| {
            input_gradient.multiply_add(&window.transpose(), None).entries().to_vec()
        });
        ExprMatrix::new(windows.len() * m, self.horizon, entries.collect())
    }

    /// Returns the H×H preconditioner over the lags, `S + κΔᵀSΔ`, and adds the state that estimates `κ`.
    ///
    /// `S` is diagonal and decays with the lag, and `Δ` takes first differences. Consecutive values of a smooth
    /// disturbance are almost collinear, which makes the gradient ill-conditioned; `κ ≈ Σw²/Σ(Δw)²` corrects that.
    fn add_preconditioner(&self, builder: &mut ControllerBuilder, w: &[Expr]) -> ExprMatrix {
        let previous_w = builder.add_unguarded_state(w.len());
        let sums = builder.add_state(&[0.0; 2]);
        let change = scale_and_add(&(-1.0).into(), &previous_w, Some(w));
        let energy = FORGETTING_FACTOR * &sums[0] + compute_inner_product(w, w);
        let change_energy = FORGETTING_FACTOR * &sums[1] + compute_inner_product(&change, &change);
        let kappa = (&energy / (&change_energy + EPSILON) - 0.5).clamp(0.0, MAX_SMOOTHNESS);
        builder.set_next_state(&previous_w, w);
        builder.set_next_state(&sums, &[energy, change_energy]);

        let size = self.horizon;
        let rates: Vec<_> =
            (0..size).map(|lag| OLDEST_LAG_RATE.powf(lag as f64 / size as f64)).collect();
        let s = diagonal(&rates);
        let delta = Matrix::from_fn(size, size, |i, j| {
            f64::from(i + 1 < size) * (f64::from(j == i + 1) - f64::from(j == i))
        });
        let difference_term = to_expr_matrix(&(delta.transpose() * &s * &delta));
        let entries =
            scale_and_add(&kappa, difference_term.entries(), Some(to_expr_matrix(&s).entries()));
        ExprMatrix::new(size, size, entries)
    }

    /// The response of the current `[x, u]` to an addition to each input at each age: `[A_Kⁱ⁻¹B, −KA_Kⁱ⁻¹B]` for
    /// the age `i ≥ 1`. The columns are ordered by input, then by age.
    fn compute_impulse_response(&self) -> Matrix {
        let (n, m) = self.plant.b.shape();
        let age_count = self.memory + 1;
        let closed_loop = self.plant.closed_loop(&self.k);
        let responses = std::iter::successors(Some(&self.plant.b * &self.input_scale), |x| {
            Some(&closed_loop * x)
        });
        let blocks: Vec<_> =
            [Matrix::zeros(n, m)].into_iter().chain(responses).take(age_count).collect();
        let x = hstack(&blocks);
        let mut u = -&self.k * &x;
        u.subcols_mut(0, m).copy_from(&self.input_scale);
        Matrix::from_fn(n + m, m * age_count, |row, column| {
            let column = column % age_count * m + column / age_count;
            if row < n { x[(row, column)] } else { u[(row - n, column)] }
        })
    }
}

/// Ages each row of `history` by one step, with its entry of `newest` at age 1. Age 0 stays zero.
fn shift_history(history: &ExprMatrix, newest: Vec<Expr>) -> Vec<Expr> {
    let (_, age_count) = history.shape();
    let rows = history.entries().chunks(age_count).zip(newest);
    rows.flat_map(|(row, newest)| [&[row[0].clone(), newest], &row[1..age_count - 1]].concat())
        .collect()
}

/// `values`, or zeros and the fallback flag if their squared norm is NaN or above [`MAX_SQUARED_NORM`].
fn guard_magnitude(builder: &mut ControllerBuilder, values: &[Expr]) -> Vec<Expr> {
    let is_bounded = compute_inner_product(values, values).at_most(MAX_SQUARED_NORM);
    builder.add_status_flag(Status::FALLBACK, &is_bounded.not());
    values.iter().map(|value| is_bounded.select(value, 0.0)).collect()
}

/// `addend + factor·values`, as one instruction.
fn scale_and_add(factor: &Expr, values: &[Expr], addend: Option<&[Expr]>) -> Vec<Expr> {
    let to_row = |entries: &[Expr]| ExprMatrix::new(1, entries.len(), entries.to_vec());
    let factor = to_row(std::slice::from_ref(factor));
    factor.multiply_add(&to_row(values), addend.map(to_row).as_ref()).entries().to_vec()
}

/// `Σ aᵢbᵢ`, as the trace of a small matrix product, whose partial sums have no dependency on each other.
fn compute_inner_product(a: &[Expr], b: &[Expr]) -> Expr {
    if a.len() <= 2 {
        return dot(a, b);
    }
    let width = (1..=4).rfind(|width| a.len() > 32 && a.len().is_multiple_of(*width)).unwrap_or(1);
    let reshape = |values: &[Expr]| ExprMatrix::new(a.len() / width, width, values.to_vec());
    let product = reshape(a).transpose().multiply_add(&reshape(b), None);
    (0..width).map(|i| product[(i, i)].clone()).sum()
}

/// `matrix·vector` as one instruction, unless `matrix` is small or sparse enough for scalar operations.
pub(super) fn multiply_compact(matrix: &Matrix, vector: &[Expr]) -> Vec<Expr> {
    let entries = matrix.col_iter().flat_map(|column| column.iter());
    if entries.filter(|entry| **entry != 0.0).count() <= matrix.nrows().max(8) {
        return multiply(matrix, vector);
    }
    apply_dense(vector, |i, j| matrix[(i, j)], &vec![0.0; matrix.nrows()], Unary::Copy)
}
