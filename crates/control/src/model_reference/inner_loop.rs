//! The assembly of a controller: an inner loop for each equilibrium, and the switching among them (Algorithm 1).

use trimtab_graph::{Expr, create_constants, dot};
use trimtab_sim::{ControllerBuilder, Problem, ProgramController};

use super::matched::MatchedModel;
use super::reference::{Reference, ReferenceDynamics};
use super::{DesignError, Gains, ModelReferenceSettings, baselines, direct};
use crate::{add, multiply, select_vector, subtract};

/// A law that makes the plant track the reference. Each includes the feedback `−Ke`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InnerLoop {
    /// The feedback alone.
    FixedGain,
    /// The feedback and its integral.
    Integrator,
    /// L1 adaptive control, with the piecewise-constant law.
    L1,
    /// Classical model-reference adaptive control, (2.27)–(2.36).
    Mrac,
    /// The algebraic estimator, and the inverse of the estimated plant.
    Indirect,
    /// The thesis's law, (4.36)–(4.41).
    AcRl,
}

/// An equilibrium with its design model.
pub(super) struct Regime<'a> {
    pub(super) problem: &'a Problem,
    pub(super) model: MatchedModel,
}

/// The inputs of one regime's inner loop. Commands are in half input ranges.
pub(super) struct LoopContext<'a> {
    pub(super) problem: &'a Problem,
    pub(super) model: &'a MatchedModel,
    pub(super) gains: &'a Gains,
    pub(super) settings: &'a ModelReferenceSettings,
    pub(super) reference: &'a Reference,
    /// Whether the values stored at the previous step are invalid, after a restart or a switch.
    pub(super) is_reset: Expr,
    /// Whether the loop outputs its estimates as diagnostics.
    pub(super) has_diagnostics: bool,
}

impl LoopContext<'_> {
    /// The reference input `uᵣ`.
    pub(super) fn compute_u_r(&self) -> Vec<Expr> {
        let inputs = self.reference.point.u.iter().zip(self.problem.plant.input_scales());
        inputs.map(|(u, scale)| u / scale).collect()
    }

    /// `Ke`.
    pub(super) fn compute_feedback(&self) -> Vec<Expr> {
        multiply(&self.gains.feedback, &self.reference.e)
    }

    /// `Φᵣ = uᵣ + g(xᵣ) + Θₗ,ᵣe` (4.22).
    pub(super) fn compute_phi_r(&self) -> Vec<Expr> {
        let g_r =
            self.model.compute_nonlinearity(&self.reference.point.evaluate(&self.model.basis));
        subtract(&add(&self.compute_u_r(), &g_r), &self.compute_feedback())
    }

    /// `Φₙ(x)`.
    pub(super) fn compute_phi_n(&self) -> Vec<Expr> {
        self.reference.measured_point.evaluate(&self.model.basis)
    }

    /// `Φᵣ − g(x)`, the exact command for the nominal plant.
    pub(super) fn compute_nominal_command(&self) -> Vec<Expr> {
        subtract(&self.compute_phi_r(), &self.model.compute_nonlinearity(&self.compute_phi_n()))
    }
}

/// Converts `command` from half input ranges to the plant's units.
pub(super) fn to_plant_units(problem: &Problem, command: &[Expr]) -> Vec<Expr> {
    command.iter().zip(problem.plant.input_scales()).map(|(u, scale)| u * scale).collect()
}

/// The controller that runs `inner_loop` under `policy`, with an entry of `gains` for each of `regimes`.
pub(super) fn build_controller(
    inner_loop: InnerLoop,
    regimes: &[Regime],
    gains: &[Gains],
    settings: &ModelReferenceSettings,
    policy: &ProgramController,
) -> Result<ProgramController, DesignError> {
    let problem = regimes[0].problem;
    let mut builder = ControllerBuilder::new(problem);
    let dynamics = match inner_loop {
        InnerLoop::Mrac => ReferenceDynamics::Linear,
        _ => ReferenceDynamics::Nonlinear,
    };
    let reference = Reference::new(&mut builder, problem, policy, dynamics, settings.probing)?;
    let (active_index, has_switched) = add_switching(&mut builder, regimes, settings, &reference);

    let mut command = Vec::new();
    for (index, (Regime { problem, model }, gains)) in regimes.iter().zip(gains).enumerate() {
        let context = LoopContext {
            problem,
            model,
            gains,
            settings,
            reference: &reference,
            is_reset: reference.is_restarted.or(&has_switched),
            has_diagnostics: regimes.len() == 1,
        };
        let is_active = (&active_index - index as f64).abs().less(0.5);
        let regime_command = builder.only_when(&is_active, |builder| match inner_loop {
            InnerLoop::FixedGain => context.compute_nominal_command(),
            InnerLoop::Integrator => baselines::add_integrator(builder, &context),
            InnerLoop::L1 => baselines::add_l1(builder, &context),
            InnerLoop::Indirect => baselines::add_indirect(builder, &context),
            InnerLoop::Mrac => direct::add_mrac(builder, &context),
            InnerLoop::AcRl => direct::add_ac_rl(builder, &context),
        });
        command = match index {
            0 => regime_command,
            _ => select_vector(&is_active, &regime_command, &command),
        };
    }
    let u = builder.saturate(&to_plant_units(problem, &command));
    Ok(builder.finish(&u))
}

/// Returns the index of the active regime, and whether it has changed at this step. The regime nearest to the
/// measured state becomes active once the dwell time has passed.
fn add_switching(
    builder: &mut ControllerBuilder,
    regimes: &[Regime],
    settings: &ModelReferenceSettings,
    reference: &Reference,
) -> (Expr, Expr) {
    if regimes.len() == 1 {
        return (0.0.into(), 0.0.into());
    }
    let nearest_index = find_nearest_regime(regimes, settings, &reference.measured_point.x);
    let previous_index = builder.add_state(&[0.0]);
    let dwell_steps = builder.add_state(&[0.0]);
    let has_dwelt = Expr::from(f64::from(settings.dwell_steps)).at_most(&dwell_steps[0]);
    let index = has_dwelt.or(&reference.is_restarted).select(nearest_index, &previous_index[0]);
    let has_switched = Expr::from(0.5).less((&index - &previous_index[0]).abs());
    builder.set_next_state(&previous_index, std::slice::from_ref(&index));
    builder.set_next_state(&dwell_steps, &[has_switched.select(0.0, &dwell_steps[0]) + 1.0]);
    (index, has_switched)
}

/// The index of the regime whose trim is nearest to `x`, in the scaled states that the equilibria name.
fn find_nearest_regime(regimes: &[Regime], settings: &ModelReferenceSettings, x: &[Expr]) -> Expr {
    let scales = regimes[0].problem.compute_state_scales();
    let is_named = |state: &usize| {
        settings.equilibria.iter().any(|equilibrium| equilibrium.named_states.contains(state))
    };
    let compute_squared_distance = |Regime { problem, .. }: &Regime| {
        let offset = problem.plant.subtract_states(x, &create_constants(&problem.trim.x));
        let scaled: Vec<_> =
            (0..x.len()).filter(is_named).map(|i| &offset[i] / scales[i]).collect();
        dot(&scaled, &scaled)
    };
    let mut nearest_index = Expr::from(0.0);
    let mut min_distance = compute_squared_distance(&regimes[0]);
    for (index, regime) in regimes.iter().enumerate().skip(1) {
        let distance = compute_squared_distance(regime);
        nearest_index = distance.less(&min_distance).select(index as f64, nearest_index);
        min_distance = distance.min(min_distance);
    }
    nearest_index
}
