//! The two direct adaptive laws, which differ only in their regressor.

use trimtab_graph::{Expr, ExprMatrix, Status, create_constants, dot};
use trimtab_linear::{Matrix, diagonal};
use trimtab_sim::{ControllerBuilder, Diagnostic, Variation};

use super::inner_loop::LoopContext;
use super::{Bounds, Estimate, TrackingLaw, TrackingState};
use crate::{add, multiply, select_vector, zeros};

/// Adds `u = Θ̂Φ` with `Φ = [Φᵣ, Φₙ(x)]` (4.21), and returns the command.
pub(super) fn add_ac_rl(builder: &mut ControllerBuilder, context: &LoopContext) -> Vec<Expr> {
    let phi = [context.compute_phi_r(), context.compute_phi_n()].concat();
    let (command, theta) = add_tracking_law(builder, context, &phi, &context.model.inverse_bounds);
    if context.has_diagnostics {
        add_diagnostics(builder, context, &theta, &phi);
    }
    command
}

/// Adds `u = kr + θᵀx` (2.32), where `r = uᵣ + Kxₘ` drives `ẋₘ = (A − BK)xₘ + Br`, and returns the command.
pub(super) fn add_mrac(builder: &mut ControllerBuilder, context: &LoopContext) -> Vec<Expr> {
    let LoopContext { problem, model, gains, reference, .. } = context;
    let x_m = problem.plant.subtract_states(&reference.point.x, &create_constants(&problem.trim.x));
    let r = add(&context.compute_u_r(), &multiply(&gains.feedback, &x_m));
    // With each state divided by its scale, Γ is a multiple of the identity.
    let scales = problem.compute_state_scales();
    let x = add(&x_m, &reference.e).into_iter().zip(&scales).map(|(x, scale)| x / *scale);
    let nominal = -&gains.feedback * diagonal(&scales);
    let margin =
        Matrix::from_fn(nominal.nrows(), nominal.ncols(), |i, j| 2.0 + 3.0 * nominal[(i, j)].abs());
    let state_gains = Bounds { low: &nominal - &margin, high: &nominal + margin, nominal };
    let bounds = model.inverse_bounds.with_middle_columns(&state_gains);
    let phi: Vec<_> = r.into_iter().chain(x).collect();
    add_tracking_law(builder, context, &phi, &bounds).0
}

/// Adds the [`TrackingLaw`] for the regressor `phi`. Returns the command and `Θ̄`.
fn add_tracking_law(
    builder: &mut ControllerBuilder,
    context: &LoopContext,
    phi: &[Expr],
    bounds: &Bounds,
) -> (Vec<Expr>, ExprMatrix) {
    let LoopContext { problem, model, gains, settings, reference, is_reset, .. } = context;
    let (n, m) = model.sampled.b.shape();
    let estimate = Estimate::add_state(builder, bounds);
    let e_a = builder.add_state(&vec![0.0; n]);
    let delta_u = builder.add_state(&vec![0.0; m]);
    let state = TrackingState {
        estimate,
        e_a: select_vector(is_reset, &zeros(n), &e_a),
        delta_u: select_vector(is_reset, &zeros(m), &delta_u),
    };
    let law = TrackingLaw {
        plant: &model.sampled,
        period: problem.plant.period,
        tuner: settings.tuner,
        gains,
        bounds,
        limits: &model.limits,
    };
    let (command, next) = law.step(&state, &reference.e, phi);
    state.estimate.set_next_state(builder, &next.estimate);
    builder.set_next_state(&e_a, &next.e_a);
    builder.set_next_state(&delta_u, &next.delta_u);
    // Only the upper bounds of the input gains are flagged: normal operation reaches the other bounds.
    let is_at_bound =
        (0..m).map(|i| Expr::from(bounds.high[(i, i)]).at_most(&next.estimate.xi[(i, i)]));
    builder.add_status_flag(Status::AT_BOUND, &Expr::any(is_at_bound));
    (command, next.estimate.theta)
}

/// Outputs `Θ̂`, `Φ` and the effectiveness that they imply: each trim input divided by the command that the law
/// would give for it or, for a trim near zero, the reciprocal of the input's gain.
fn add_diagnostics(
    builder: &mut ControllerBuilder,
    context: &LoopContext,
    theta: &ExprMatrix,
    phi: &[Expr],
) {
    let LoopContext { problem, model, .. } = context;
    let inputs = problem.trim.u.iter().zip(problem.plant.input_scales());
    let trim_inputs: Vec<_> = inputs.map(|(u, scale)| u / scale).collect();
    let trim_phi =
        [create_constants(&trim_inputs), problem.get_trim_point().evaluate(&model.basis)].concat();
    let entry_indices = Variation::nominal(&problem.plant).map(|index, _| index).effectiveness;
    for (i, u) in trim_inputs.into_iter().enumerate() {
        let row = &theta.row(i)[..phi.len()];
        let effectiveness = if u.abs() > 0.1 { u / dot(row, &trim_phi) } else { 1.0 / &row[i] };
        builder.add_diagnostic(Diagnostic::Estimate(entry_indices[i]), effectiveness);
        for (j, gain) in row.iter().enumerate() {
            builder.add_diagnostic(Diagnostic::Gain(i, j), gain.clone());
        }
    }
    for (j, value) in phi.iter().enumerate() {
        builder.add_diagnostic(Diagnostic::Regressor(j), value.clone());
    }
}
