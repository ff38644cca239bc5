//! Parameter learning (4.3.7): the estimates of `ac-rl` after an episode, and how well they were excited.

use serde::Serialize;
use trimtab_linear::{Matrix, inverse};
use trimtab_sim::{Diagnostic, ProgramController, Trace, Variation};

use super::Gains;
use super::inner_loop::Regime;
use super::matched::{MatchedModel, to_inverse_form};

/// A gain is trusted only if this fraction of its regressor's energy is independent of the other regressors.
const MIN_EXCITATION: f64 = 0.1;
/// A gain is trusted only if that independent part has driven it for this many time constants.
const MIN_TIME_CONSTANTS: f64 = 3.0;

/// One entry of `Θ̂` at the end of an episode.
#[derive(Clone, Debug, Serialize)]
pub struct LearnedGain {
    /// The names of the entry's input and regressor.
    pub name: String,
    /// The final estimate.
    pub value: f64,
    /// The true value for the episode's plant.
    pub truth: f64,
    /// The fraction of the regressor's energy in `∫ΦΦᵀdt` (4.12) that the other regressors do not explain.
    pub excitation: f64,
    /// Whether the excitation was sufficient for the estimate to converge.
    pub trusted: bool,
}

/// The entries of `Θ̂` at the end of `trace` that projection does not fix. Empty if `controller` does not
/// output its regressors.
pub(super) fn extract_learned_gains(
    Regime { problem, model }: &Regime,
    gains: &Gains,
    controller: &ProgramController,
    trace: &Trace,
) -> Vec<LearnedGain> {
    let input_names: Vec<_> = problem.plant.inputs.iter().map(|input| &input.signal.name).collect();
    let requests = input_names.iter().map(|name| format!("requested {name}"));
    let regressor_names: Vec<_> = requests.chain(model.basis_names.iter().cloned()).collect();
    let count = regressor_names.len();
    let get_series = |diagnostic| controller.get_diagnostic_series(diagnostic, &trace.samples);
    let columns = (0..count).map(|j| get_series(Diagnostic::Regressor(j)));
    let Some(columns) = columns.collect::<Option<Vec<_>>>() else { return Vec::new() };
    let phi = Matrix::from_fn(trace.samples.len(), count, |k, j| columns[j][k]);
    let gram = phi.transpose() * &phi;
    let gram_inverse =
        inverse(&(&gram + Matrix::identity(count, count) * (1e-12 * gram.norm_max())));
    let rates = compute_convergence_rates(model, gains);
    let final_plant = get_final_plant(trace, problem.plant.period);
    let truth = to_inverse_form(model.parameter_fit.compute_direct_form(&final_plant));

    let create_gain = |(i, j): (usize, usize)| {
        let independent_energy = gram_inverse[(j, j)].recip();
        let excitation = (gram_inverse[(j, j)] * gram[(j, j)]).recip().min(1.0);
        Some(LearnedGain {
            name: format!("{} per {}", input_names[i], regressor_names[j]),
            value: *get_series(Diagnostic::Gain(i, j))?.last()?,
            truth: truth[(i, j)],
            excitation,
            trusted: excitation >= MIN_EXCITATION
                && rates[(i, i)] * independent_energy >= MIN_TIME_CONSTANTS,
        })
    };
    let bounds = &model.inverse_bounds;
    (0..input_names.len())
        .flat_map(|i| (0..count).map(move |j| (i, j)))
        .filter(|index| bounds.low[*index] < bounds.high[*index])
        .filter_map(create_gain)
        .collect()
}

/// `γBᵀP(I − A_K)⁻¹B`. While `e ≈ (I − A_K)⁻¹BΘ̃Φ`, each period shrinks `Θ̃` by this matrix times `Φ²`.
fn compute_convergence_rates(model: &MatchedModel, gains: &Gains) -> Matrix {
    let b = &model.sampled.b;
    let identity = Matrix::identity(b.nrows(), b.nrows());
    let steady_state_gain = inverse(&(identity - model.sampled.closed_loop(&gains.feedback)));
    b.transpose() * &gains.p * steady_state_gain * b * gains.gamma
}

/// The plant at the last instant of `trace`, without the faults that had not begun.
fn get_final_plant(trace: &Trace, period: f64) -> Variation<f64> {
    let mut plant = trace.draw.variation.clone();
    let end_time = (trace.samples.len() - 1) as f64 * period;
    for (effectiveness, fault_time) in plant.effectiveness.iter_mut().zip(&trace.draw.fault_time) {
        if *fault_time > end_time {
            *effectiveness = 1.0;
        }
    }
    plant
}
