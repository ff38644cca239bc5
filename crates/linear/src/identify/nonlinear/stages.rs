//! The stages of a fit: short windows, reweighting, longer windows, and a finer integration step.
//!
//! Short windows come first, since they keep a poor guess or an unstable plant near the log.

use trimtab_support::{Error, Result, check_interrupted};

use super::shooting::{Shooting, Solution};
use super::simulation::{Simulator, Window};
use super::steps::MAX_ITERATIONS;
use super::{Model, Span};

const SHORT_WINDOW_ROWS: usize = 8;
const DEFAULT_WINDOW_ROWS: usize = 32;
/// Longer windows average more noise.
const LONG_WINDOW_ROWS: [usize; 3] = [128, 512, 2048];
/// Longer windows are rejected if they multiply the residual variance by more than this.
const MAX_VARIANCE_GROWTH: f64 = 1.1;
/// Over four times the rows, a triple integrator's squared sensitivity to its initial state grows by
/// 4⁴. More is exponential divergence, which invalidates the search and the linearised intervals.
const MAX_SENSITIVITY_GROWTH: f64 = 300.0;
const REWEIGHTING_COUNT: usize = 3;
/// The maximum number of times that the integration step is halved.
const MAX_HALVINGS: u32 = 3;
/// The lower limit of an output's error deviation, as a fraction of its scale.
const MIN_RELATIVE_DEVIATION: f64 = 1e-7;
/// The units of progress that [`search_unknowns`] and [`refine_integration`] report together.
pub(super) const PROGRESS_TOTAL: u64 =
    (3 + REWEIGHTING_COUNT + LONG_WINDOW_ROWS.len() + MAX_HALVINGS as usize) as u64
        * MAX_ITERATIONS;

/// Fits the unknowns to `spans`, and sets the weights from the residuals.
pub(super) fn search_unknowns(shooting: &mut Shooting, spans: &[Span]) -> Result<Solution> {
    let mut best = fit_default_windows(shooting, spans)?;
    for _ in 0..REWEIGHTING_COUNT {
        let previous_weights = shooting.weights.clone();
        update_weights(shooting, &best)?;
        let mut ratios = shooting.weights.iter().zip(previous_weights).map(|(new, old)| new / old);
        if ratios.all(|ratio| (ratio - 1.0).abs() < 0.05) {
            skip_stages(shooting, 1);
        } else {
            refine_solution(shooting, &mut best)?;
        }
    }
    for (stage, length) in LONG_WINDOW_ROWS.into_iter().enumerate() {
        let Some(longer) = lengthen_windows(shooting, spans, length, &best)? else {
            skip_stages(shooting, LONG_WINDOW_ROWS.len() - stage - 1);
            break;
        };
        best = longer;
    }
    update_weights(shooting, &best)?;
    Ok(best)
}

/// Halves the integration step and fits again, until that no longer changes the simulation: the log
/// and the fitted parameters can have faster dynamics than the default step was chosen for. Returns
/// the last accepted model, if there is one.
pub(super) fn refine_integration(
    shooting: &mut Shooting,
    solution: &mut Solution,
    build_refined_model: &dyn Fn(u32) -> Result<Model>,
) -> Result<Option<Model>> {
    let mut errors = shooting.compute_errors(solution);
    let mut accepted_model = None;
    for halving in 1..=MAX_HALVINGS {
        let model = build_refined_model(1 << halving)?;
        let simulator = Simulator { model: &model, ..shooting.simulator };
        let mut refined = Shooting { simulator, weights: shooting.weights.clone() };
        let scales = refined.weights.iter().zip(&model.output_scales);
        let tolerances = scales.map(|(weight, scale)| (0.1 / weight).max(1e-5 * scale));
        let changes =
            refined.compute_errors(solution).into_iter().zip(&errors).map(|(new, old)| new - old);
        let squared_change: f64 = changes
            .zip(tolerances.cycle())
            .map(|(change, tolerance)| (change / tolerance).powi(2))
            .sum();
        if squared_change <= errors.len() as f64 {
            skip_stages(shooting, (MAX_HALVINGS + 1 - halving) as usize);
            break;
        }
        refine_solution(&refined, solution)?;
        update_weights(&mut refined, solution)?;
        errors = refined.compute_errors(solution);
        shooting.weights = refined.weights;
        accepted_model = Some(model);
    }
    Ok(accepted_model)
}

/// The initial guess of all variables, with windows of the default length.
pub(super) fn create_default_solution(shooting: &Shooting, spans: &[Span]) -> Solution {
    let windows = create_windows(shooting, spans, DEFAULT_WINDOW_ROWS, &[]);
    Solution { windows, unknowns: list_initial_unknowns(shooting) }
}

fn list_initial_unknowns(shooting: &Shooting) -> Vec<f64> {
    shooting.simulator.model.unknowns.iter().map(|unknown| unknown.initial).collect()
}

/// Reports the progress of `count` minimisations that are not needed.
fn skip_stages(shooting: &Shooting, count: usize) {
    shooting.simulator.monitor.advance(count as u64 * MAX_ITERATIONS);
}

/// The better of two fits with the default windows: one starts from a fit with short windows, and
/// one from the initial guess, since short windows can bias the unknowns if states are not logged.
fn fit_default_windows(shooting: &Shooting, spans: &[Span]) -> Result<Solution> {
    let windows = create_windows(shooting, spans, SHORT_WINDOW_ROWS, &[]);
    let mut warm_started = Solution { windows, unknowns: list_initial_unknowns(shooting) };
    shooting.minimise_jointly(&mut warm_started)?;
    warm_started.windows =
        create_windows(shooting, spans, DEFAULT_WINDOW_ROWS, &warm_started.windows);
    let mut direct = create_default_solution(shooting, spans);
    let direct_cost = refine_solution(shooting, &mut direct)?;
    let warm_cost = refine_solution(shooting, &mut warm_started)?;
    let max_direct_cost = 1.01 * warm_cost + 1e-12 * direct.windows.len() as f64;
    Ok(if direct_cost <= max_direct_cost { direct } else { warm_started })
}

/// Minimises over the local variables, and then over all variables. Returns the cost.
fn refine_solution(shooting: &Shooting, solution: &mut Solution) -> Result<f64> {
    shooting.minimise_locals(solution)?;
    shooting.minimise_jointly(solution)
}

/// Windows of `length` rows. Each copies the local variables of the one in `previous` that starts
/// at the same row, if there is one.
fn create_windows(
    shooting: &Shooting,
    spans: &[Span],
    length: usize,
    previous: &[Window],
) -> Vec<Window> {
    let get_start = |span: &Span| (span.segment, span.rows.start);
    let create = |span: Span| match previous
        .binary_search_by_key(&get_start(&span), |w| get_start(&w.span))
    {
        Ok(index) => Window { span, locals: previous[index].locals.clone() },
        Err(_) => shooting.simulator.create_window(span),
    };
    spans.iter().flat_map(|span| span.split(length)).map(create).collect()
}

/// The fit with windows of `length` rows, or `None` if the model cannot track the log for that long.
fn lengthen_windows(
    shooting: &Shooting,
    spans: &[Span],
    length: usize,
    best: &Solution,
) -> Result<Option<Solution>> {
    let windows = create_windows(shooting, spans, length, &best.windows);
    if windows.len() == best.windows.len() {
        skip_stages(shooting, 1);
        return Ok(None);
    }
    // With short windows, noise can move a slow plant's parameters further from the truth than the initial guess.
    let mut continued = Solution { windows: windows.clone(), unknowns: best.unknowns.clone() };
    let mut restarted = Solution { windows, unknowns: list_initial_unknowns(shooting) };
    shooting.minimise_locals(&mut continued)?;
    shooting.minimise_locals(&mut restarted)?;
    let is_restart_better = shooting.compute_cost(&restarted) < shooting.compute_cost(&continued);
    let mut longer = if is_restart_better { restarted } else { continued };
    if shooting.compute_sensitivity(&longer)
        > MAX_SENSITIVITY_GROWTH * shooting.compute_sensitivity(best)
    {
        skip_stages(shooting, 1);
        return Ok(None);
    }
    let variance =
        shooting.minimise_jointly(&mut longer)? / shooting.count_degrees_of_freedom(&longer);
    let max_variance =
        MAX_VARIANCE_GROWTH * shooting.compute_cost(best) / shooting.count_degrees_of_freedom(best);
    Ok((variance <= max_variance).then_some(longer))
}

/// Sets each output's weight to the reciprocal of its RMS error.
fn update_weights(shooting: &mut Shooting, solution: &Solution) -> Result<()> {
    let errors = shooting.compute_errors(solution);
    check_interrupted(shooting.simulator.monitor)?;
    let output_scales = &shooting.simulator.model.output_scales;
    for (index, scale) in output_scales.iter().enumerate() {
        let squares =
            errors.iter().skip(index).step_by(output_scales.len()).map(|error| error * error);
        let rms = (squares.sum::<f64>() / solution.count_rows() as f64).sqrt();
        if !rms.is_finite() {
            return Err(Error::Failed {
                message: "the equations do not stay finite along the log".to_owned(),
                help: "check the units, and give more accurate initial parameter values".to_owned(),
            });
        }
        shooting.weights[index] = rms.max(MIN_RELATIVE_DEVIATION * scale).recip();
    }
    Ok(())
}
