//! The reference system (4.15)–(4.16): a model of the nominal plant under the outer policy.

use std::f64::consts::TAU;

use trimtab_graph::{Expr, create_constants};
use trimtab_sim::{ControllerBuilder, Point, Problem, ProgramController};

use super::DesignError;
use crate::{add, clamp_vector, multiply, select_vector, subtract};

/// The number of sinusoids in the probing signal of each input. Each excites two regressors.
const SINUSOID_COUNT: usize = 4;

/// The model that the reference system simulates.
#[derive(Clone, Copy)]
pub(super) enum ReferenceDynamics {
    Nonlinear,
    /// The linearisation at the trim, as in (2.28).
    Linear,
}

/// The signals of the reference system at one instant.
pub(super) struct Reference {
    /// The reference's state `xᵣ` and input `uᵣ`.
    pub(super) point: Point,
    /// The plant's measured state `x`, with the input `uᵣ`.
    pub(super) measured_point: Point,
    /// The tracking error `x − xᵣ`.
    pub(super) e: Vec<Expr>,
    /// Whether `xᵣ` has been set to `x` at this instant.
    pub(super) is_restarted: Expr,
}

impl Reference {
    /// Adds the reference system to `builder`. It starts at the measured state, continues after it has
    /// reached the goal, and restarts at the measured state if it fails.
    ///
    /// `probing` is the amplitude of the probing signal, in half input ranges.
    pub(super) fn new(
        builder: &mut ControllerBuilder,
        problem: &Problem,
        policy: &ProgramController,
        dynamics: ReferenceDynamics,
        probing: f64,
    ) -> Result<Self, DesignError> {
        let Problem { plant, task, trim, .. } = problem;
        let reconstruct =
            plant.state_from_measurements.as_ref().ok_or(DesignError::StateNotMeasured)?;
        let is_compensated = problem.find_compensated_states(problem.coarse_substeps);
        let predicted =
            builder.add_compensated_state(&problem.get_mean_start_point().x, &is_compensated);
        let previous_e = builder.add_state(&vec![0.0; trim.x.len()]);
        let was_seen = builder.add_seen_flags();
        let c = builder.add_held_commands(problem);
        let t = builder.add_clock();
        let base =
            Point { t, ..builder.build_point(plant, &predicted, &create_constants(&trim.u), &c) };
        let compute_measurements =
            |x: &[Expr]| base.with_state_after(x, 0.0).evaluate(&plant.sensors);

        // A lost reading is replaced by its value for an unchanged tracking error.
        let y = builder.substitute_readings(&compute_measurements(&add(&predicted, &previous_e)));
        let x = reconstruct.call(&[&y]);
        let is_viable = task.has_failed(&base).not().or(task.is_at_goal(&base));
        let is_restarted = Expr::all(was_seen).and(is_viable).not();
        let x_r = select_vector(&is_restarted, &x, &predicted);

        let policy_input = builder.embed(policy, &compute_measurements(&x_r));
        let requested = add(&policy_input, &build_probing_signal(problem, &base.t, probing));
        let e = plant.subtract_states(&x, &x_r);
        let point = Point { x: x_r, u: clamp_vector(&plant.input_limits(), &requested), ..base };
        let next = match dynamics {
            ReferenceDynamics::Nonlinear => plant.advance(&point, problem.coarse_substeps),
            ReferenceDynamics::Linear => advance_linearisation(problem, &point),
        };
        builder.set_next_state(&predicted, &next);
        builder.set_next_state(&previous_e, &e);
        Ok(Self { measured_point: point.with_state_after(&x, 0.0), point, e, is_restarted })
    }
}

/// `x₀ + A(x − x₀) + B(u − u₀)` at `point`, for the sampled linearisation about the trim `(x₀, u₀)`.
fn advance_linearisation(problem: &Problem, point: &Point) -> Vec<Expr> {
    let Problem { plant, trim, .. } = problem;
    let deviation = plant.subtract_states(&point.x, &create_constants(&trim.x));
    let deviation: Vec<_> = deviation.iter().map(Expr::round_to_single).collect();
    let free = multiply(&trim.sampled.a, &deviation);
    let forced = multiply(&trim.sampled.b, &subtract(&point.u, &create_constants(&trim.u)));
    add(&create_constants(&trim.x), &problem.compensate(&add(&free, &forced)))
}

/// A sum of sinusoids for each input. All frequencies differ, with cycles from 100 control periods down to 10.
fn build_probing_signal(problem: &Problem, t: &Expr, amplitude: f64) -> Vec<Expr> {
    let scales = problem.plant.input_scales();
    let m = scales.len();
    let build_sinusoid = |input: usize, index: usize| {
        let decades = (index * m + input) as f64 / (SINUSOID_COUNT * m - 1) as f64;
        (t * (TAU / (100.0 * problem.plant.period) * 10.0_f64.powf(decades))).sin()
    };
    let build_signal = |(input, scale): (usize, &f64)| {
        let sum: Expr = (0..SINUSOID_COUNT).map(|index| build_sinusoid(input, index)).sum();
        amplitude * scale / SINUSOID_COUNT as f64 * sum
    };
    scales.iter().enumerate().map(build_signal).collect()
}
