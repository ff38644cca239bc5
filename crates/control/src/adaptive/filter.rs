//! The extended Kalman filter, with an innovation gate and a test for parameter jumps.

use trimtab_graph::{Expr, ExprMatrix, Status};
use trimtab_sim::{ControllerBuilder, Diagnostic};

use super::model::AugmentedModel;
use crate::{add, select_vector};

/// The least standard deviation of the process and measurement noise, as a fraction of the largest
/// increment in one period.
const MODEL_ERROR_FRACTION: f64 = 0.01;
/// Each update adds this fraction to each prior variance, so that rounding cannot make one negative.
const VARIANCE_INFLATION: f64 = 1e-5;
/// Innovation gate: reject when `|innovation| > GATE_SIGMA·σ + GATE_PERIODS·max_increment`.
const GATE_SIGMA: f64 = 8.0;
const GATE_PERIODS: f64 = 4.0;
/// The factor on the variance of a rejected or lost reading, which removes its weight.
const REJECTED_VARIANCE_FACTOR: f64 = 1e12;
/// After this many consecutive steps with a rejected reading, the controller falls back and resets.
const MAX_CONSECUTIVE_OUTLIERS: f64 = 3.0;
/// A correction of a parameter by more than this many of its standard deviations counts as a jump.
const JUMP_THRESHOLD_SIGMA: f64 = 3.5;
/// The standard deviation that a jump adds to a parameter, as a fraction of its range.
const JUMP_DEVIATION: f64 = 0.25;

/// The estimate of the augmented state `z` after the measurement update.
pub(super) struct Posterior {
    pub(super) mean: Vec<Expr>,
    covariance: ExprMatrix,
    /// Whether each parameter has jumped at this step.
    has_jumped: Vec<Expr>,
}

/// The filter's part of the controller state: the prior for the current instant.
pub(super) struct KalmanFilter<'a> {
    model: &'a AugmentedModel<'a>,
    mean: Vec<Expr>,
    /// The lower triangle of the covariance, by rows.
    packed_covariance: Vec<Expr>,
    /// The largest change of each dynamic entry of `z` in one period.
    max_increments: Vec<f64>,
}

/// The innovations after gating, and the diagonal of their covariance.
struct Innovations {
    values: Vec<Expr>,
    variances: Vec<Expr>,
}

fn unpack_symmetric(size: usize, packed: &[Expr]) -> ExprMatrix {
    ExprMatrix::from_fn(size, size, |i, j| &packed[i.max(j) * (i.max(j) + 1) / 2 + i.min(j)])
}

fn pack_lower_triangle<T>(size: usize, get_entry: impl Fn(usize, usize) -> T) -> Vec<T> {
    (0..size).flat_map(|i| (0..=i).map(move |j| (i, j))).map(|(i, j)| get_entry(i, j)).collect()
}

impl<'a> KalmanFilter<'a> {
    /// Adds the filter's state to `builder`.
    pub(super) fn new(builder: &mut ControllerBuilder, model: &'a AugmentedModel) -> Self {
        let problem = model.problem;
        let scales = problem.compute_state_scales();
        let mut max_increments =
            [problem.estimate_max_increments(), problem.plant.input_scales()].concat();
        max_increments.truncate(model.dynamic_count());

        let states = scales.iter().map(|scale| scale * scale);
        let positions = max_increments[scales.len()..].iter().map(|scale| (0.1 * scale).powi(2));
        let parameters = model.parameters.list.iter().map(|parameter| parameter.initial_variance);
        let variances: Vec<_> = states.chain(positions).chain(parameters).collect();
        let initial_covariance =
            pack_lower_triangle(variances.len(), |i, j| if i == j { variances[i] } else { 0.0 });
        let packed_covariance = builder.add_state(&initial_covariance);

        let substeps = problem.coarse_substeps;
        let is_compensated = [
            problem.find_compensated_states(substeps),
            problem.find_compensated_positions(std::slice::from_ref(model.uncertainty), substeps),
        ];
        let mean =
            builder.add_compensated_state(&model.get_initial_mean(), &is_compensated.concat());
        Self { model, mean, packed_covariance, max_increments }
    }

    /// The mean about which the sensors are linearised: the prediction, or at the first step the measured state.
    fn build_prior_mean(&self, builder: &mut ControllerBuilder) -> Vec<Expr> {
        let plant = &self.model.problem.plant;
        let Some(reconstruct) = &plant.state_from_measurements else { return self.mean.clone() };
        let has_started = builder.add_state(&[0.0]);
        builder.set_next_state(&has_started, &[1.0.into()]);
        let (x, remainder) = self.mean.split_at(self.model.state_count());
        let predicted_y = self.model.base_point.with_state_after(x, 0.0).evaluate(&plant.sensors);
        let measured_x = reconstruct.call(&[&builder.substitute_readings(&predicted_y)]);
        [&select_vector(&has_started[0], x, &measured_x)[..], remainder].concat()
    }

    /// The measurement update: `K = PHᵀS⁻¹`, `z⁺ = z + K(y − ŷ)` and `P⁺ = P − KHP`, with `S = HPHᵀ + R`.
    pub(super) fn correct(&self, builder: &mut ControllerBuilder) -> Posterior {
        let size = self.mean.len();
        let prior = self.build_prior_mean(builder);
        let p = unpack_symmetric(size, &self.packed_covariance);
        let (predicted_y, h) = self.model.linearise_sensors(&prior);
        let k = predicted_y.len();
        let hp =
            ExprMatrix::new(k, size, (0..k).flat_map(|i| p.multiply_vector(h.row(i))).collect());
        let hph =
            ExprMatrix::new(k, k, (0..k).flat_map(|i| h.multiply_vector(hp.row(i))).collect());
        let Innovations { values, variances } = self.gate_innovations(builder, &predicted_y, &hph);

        let s = ExprMatrix::from_fn(k, k, |i, j| if i == j { &variances[i] } else { &hph[(i, j)] });
        let gain = s.solve_cholesky(&hp).transpose();
        let correction = gain.multiply_add(&ExprMatrix::new(k, 1, values), None);
        let khp = gain.multiply_add(&hp, None);

        let mut mean = add(&prior, correction.entries());
        let mut has_jumped = Vec::new();
        for (parameter, i) in self.model.parameters.list.iter().zip(self.model.dynamic_count()..) {
            // `KHP` is also the covariance of the correction.
            let threshold = JUMP_THRESHOLD_SIGMA.powi(2) * &khp[(i, i)] + 1e-6;
            has_jumped.push(threshold.less(correction[(i, 0)].pow(2.0)));
            let clamped = parameter.bounds.clamp(&mean[i]);
            let is_clamped = Expr::from(0.0).less((&clamped - &mean[i]).abs());
            builder.add_status_flag(Status::AT_BOUND, &is_clamped);
            mean[i] = clamped;
        }
        let packed = pack_lower_triangle(size, |i, j| {
            let inflation = if i == j { 1.0 + VARIANCE_INFLATION } else { 1.0 };
            inflation * &p[(i, j)] - &khp[(i, j)]
        });
        let posterior = Posterior { mean, covariance: unpack_symmetric(size, &packed), has_jumped };
        self.add_diagnostics(builder, &posterior);
        posterior
    }

    /// The innovations `y − predicted_y`, where a lost reading or an outlier has no weight. `hph` is `HPHᵀ`.
    fn gate_innovations(
        &self,
        builder: &mut ControllerBuilder,
        predicted_y: &[Expr],
        hph: &ExprMatrix,
    ) -> Innovations {
        let AugmentedModel { problem, uncertainty, base_point, .. } = self.model;
        let y = builder.substitute_readings(&[predicted_y, &base_point.c].concat());
        let max_increments =
            problem.compute_measurement_changes(&self.max_increments[..self.model.state_count()]);
        let was_seen = builder.add_seen_flags();
        let quantisation = problem.estimate_quantisation_noise();
        let mut innovations = Innovations { values: Vec::new(), variances: Vec::new() };
        let mut is_outlier = Vec::new();
        for (i, predicted) in predicted_y.iter().enumerate() {
            let innovation =
                y[i].compute_difference(predicted, problem.plant.measurements[i].angle);
            let noise = uncertainty.noise[i].max.hypot(quantisation[i]);
            let variance =
                &hph[(i, i)] + noise.hypot(MODEL_ERROR_FRACTION * max_increments[i]).powi(2);
            let gate = GATE_SIGMA * variance.sqrt() + GATE_PERIODS * max_increments[i];
            // Before a sensor's first reading, the prediction is only the initial guess and rejects nothing.
            let is_inlier = innovation.abs().at_most(gate).or(was_seen[i].not());
            let factor = builder.get_validity_flags()[i]
                .and(&is_inlier)
                .select(1.0, REJECTED_VARIANCE_FACTOR);
            innovations.variances.push(factor * variance);
            innovations.values.push(is_inlier.select(innovation, 0.0));
            is_outlier.push(is_inlier.not());
        }
        add_outlier_counter(builder, &Expr::any(is_outlier));
        innovations
    }

    fn add_diagnostics(&self, builder: &mut ControllerBuilder, posterior: &Posterior) {
        let variation = self.model.to_variation(&posterior.mean);
        let estimates: Vec<_> = variation.entries().collect();
        for (parameter, i) in self.model.parameters.list.iter().zip(self.model.dynamic_count()..) {
            let index = parameter.entries[0].index;
            let variance_ratio = &posterior.covariance[(i, i)] / parameter.initial_variance;
            builder.add_diagnostic(Diagnostic::Estimate(index), estimates[index].clone());
            builder.add_diagnostic(Diagnostic::VarianceRatio(index), variance_ratio);
        }
    }

    /// The time update under `commands`: `P⁺ = FPFᵀ + Q`, where the parameters' rows of `F` are those of `I`.
    pub(super) fn predict(
        &self,
        builder: &mut ControllerBuilder,
        posterior: &Posterior,
        commands: &[Vec<Expr>],
    ) {
        let Posterior { mean, covariance: p, has_jumped } = posterior;
        let dynamic_count = self.model.dynamic_count();
        let next = self.model.advance(mean, commands);
        let f = self.model.compute_transition_jacobian(mean, &next, commands);
        let fp = f.multiply_add(p, None);
        let fpf = fp.multiply_add(&f.transpose(), None);
        let compute_entry = |i: usize, j: usize| match (i < dynamic_count, j < dynamic_count) {
            (true, _) if i == j => {
                &fpf[(i, i)] + (MODEL_ERROR_FRACTION * self.max_increments[i]).powi(2)
            }
            (true, _) => fpf[(i, j)].clone(),
            (false, true) => fp[(j, i)].clone(),
            (false, false) if i == j => {
                // The cap at the initial variance prevents covariance wind-up without excitation.
                let parameter = &self.model.parameters.list[i - dynamic_count];
                let growth = parameter.drift_variance
                    + JUMP_DEVIATION.powi(2) * &has_jumped[i - dynamic_count];
                (&p[(i, i)] + growth).min(p[(i, i)].max(parameter.initial_variance))
            }
            (false, false) => p[(i, j)].clone(),
        };
        let next_covariance = pack_lower_triangle(mean.len(), compute_entry);
        builder.set_next_state(&self.packed_covariance, &next_covariance);
        builder.set_next_state(&self.mean, &[&next[..], &mean[dynamic_count..]].concat());
    }
}

/// Flags a lost reading when `has_outlier`, and the fallback after [`MAX_CONSECUTIVE_OUTLIERS`] such steps.
fn add_outlier_counter(builder: &mut ControllerBuilder, has_outlier: &Expr) {
    let count = builder.add_state(&[0.0]);
    let next_count = has_outlier * (&count[0] + 1.0);
    let has_diverged = Expr::from(MAX_CONSECUTIVE_OUTLIERS).at_most(&next_count);
    builder.add_status_flag(Status::LOST_READING, has_outlier);
    builder.add_status_flag(Status::FALLBACK, &has_diverged);
    builder.set_next_state(&count, &[next_count]);
}
