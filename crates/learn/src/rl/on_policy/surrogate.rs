//! The on-policy actor's loss, for Gaussian and for discrete actions.

use std::ops::Range;

use fearless_simd::prelude::*;
use trimtab_graph::Real;
use trimtab_sim::Interval;

use crate::nn::buffer::TILE;
use crate::nn::kernel::{Fused, list_column_offsets, load, splat, store};
use crate::nn::optimiser::{Loss, LossMetrics, Tile};
use crate::nn::scaling::Scaling;
use crate::rl::on_policy::rollout::RecordLayout;
use crate::rl::policy::ActionHead;

/// The weight of the penalty on a mean outside the action range.
pub(crate) const BOUND_PENALTY: f32 = 0.03;

/// `−min(rA, clip(r)A) + β·KL(old ‖ new)`, with the probability ratio `r`. The reported loss is the
/// first term.
///
/// A Gaussian policy adds `½·BOUND_PENALTY·d²`, where `d` is the distance of the mean outside the
/// action range. All samples saturate there, so the surrogate alone has no restoring gradient.
#[derive(Clone, Copy)]
pub(crate) struct PolicyLoss<'a> {
    pub(crate) layout: RecordLayout,
    pub(crate) head: &'a ActionHead,
    pub(crate) advantage_scaling: Scaling,
    pub(crate) old_log_deviations: &'a [f32],
    /// Infinite for no clipping.
    pub(crate) clip: f32,
    pub(crate) beta: f32,
}

impl Loss for PolicyLoss<'_> {
    type Scratch = ();

    fn create_scratch(&self) {}

    fn field_count(&self) -> usize {
        self.layout.field_count()
    }

    #[inline(always)]
    fn differentiate<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        outputs: &mut [f32],
        free_gradient: &mut [f32],
        (): &mut (),
    ) -> LossMetrics {
        let zero = splat(simd, 0.0);
        let one = splat(simd, 1.0);
        let log_ratios = match self.head {
            ActionHead::Categorical(_) => self.compute_categorical_log_ratios(simd, tile, outputs),
            _ => self.compute_gaussian_log_ratios(simd, tile, outputs),
        };

        // The surrogate's derivative with respect to log π is rA, or 0 where the clip is active.
        let mut score_weights = [0.0; TILE];
        let mut loss = zero;
        let clip = zero.splat(self.clip);
        let Scaling { mean, gain } = self.advantage_scaling;
        for offset in list_column_offsets::<S>(tile.sample_count) {
            let ratio = load(simd, &log_ratios, offset).min(zero.splat(20.0)).exp();
            let raw_advantage = load(simd, tile.fields, self.layout.advantage() * TILE + offset);
            let advantage = (raw_advantage - zero.splat(mean)) * zero.splat(gain);
            let improvement = zero.if_less(advantage, ratio - one, one - ratio);
            store(clip.if_less(improvement, zero, ratio * advantage), &mut score_weights, offset);
            loss = loss
                - load(simd, tile.weights, offset)
                    * advantage.abs().mul_add(improvement.min(clip), advantage);
        }

        let kl_divergence = match self.head {
            ActionHead::Gaussian(ranges) => self.differentiate_gaussian(
                simd,
                tile,
                &score_weights,
                ranges,
                outputs,
                free_gradient,
            ),
            _ => self.differentiate_categorical(simd, tile, &score_weights, outputs),
        };
        LossMetrics { loss: loss.0.reduce_sum(), kl_divergence: kl_divergence.0.reduce_sum() }
    }
}

impl PolicyLoss<'_> {
    #[inline(always)]
    fn compute_gaussian_log_ratios<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        means: &[f32],
    ) -> [f32; TILE] {
        let half = splat(simd, 0.5);
        let layout = self.layout;
        let mut log_ratios = [0.0; TILE];
        for (j, (new, old)) in tile.free_parameters.iter().zip(self.old_log_deviations).enumerate()
        {
            let inverse_deviation = half.splat(-new).exp();
            let old_inverse_deviation = half.splat(-old).exp();
            for offset in list_column_offsets::<S>(tile.sample_count) {
                let action = load(simd, tile.fields, layout.action(j) * TILE + offset);
                let z = (action - load(simd, means, j * TILE + offset)) * inverse_deviation;
                let z_old = (action - load(simd, tile.fields, layout.output(j) * TILE + offset))
                    * old_inverse_deviation;
                let term = half * (z_old * z_old - z * z) + half.splat(old - new);
                store(load(simd, &log_ratios, offset) + term, &mut log_ratios, offset);
            }
        }
        log_ratios
    }

    /// Overwrites `means` with their gradients. Returns the KL divergence.
    #[inline(always)]
    fn differentiate_gaussian<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        score_weights: &[f32],
        ranges: &[Interval],
        means: &mut [f32],
        free_gradient: &mut [f32],
    ) -> Fused<S> {
        let zero = splat(simd, 0.0);
        let one = splat(simd, 1.0);
        let half = splat(simd, 0.5);
        let layout = self.layout;
        let beta = zero.splat(self.beta);
        let mut kl_divergence = zero;
        for (j, (new, old)) in tile.free_parameters.iter().zip(self.old_log_deviations).enumerate()
        {
            let inverse_deviation = zero.splat(-new).exp();
            let variance_ratio = zero.splat(2.0 * (old - new)).exp();
            let low = zero.splat(ranges[j].min as f32);
            let high = zero.splat(ranges[j].max as f32);
            let mut log_deviation_gradient = zero;
            for offset in list_column_offsets::<S>(tile.sample_count) {
                let weight = load(simd, tile.weights, offset);
                let score_weight = load(simd, score_weights, offset);
                let mean = load(simd, means, j * TILE + offset);
                let z = (load(simd, tile.fields, layout.action(j) * TILE + offset) - mean)
                    * inverse_deviation;
                let mean_shift = (mean - load(simd, tile.fields, layout.output(j) * TILE + offset))
                    * inverse_deviation;
                let second_moment_excess = mean_shift.mul_add(mean_shift, variance_ratio) - one;
                let excess = zero.splat(BOUND_PENALTY) * (mean - mean.max(low).min(high));
                store(
                    weight
                        * inverse_deviation.mul_add(beta * mean_shift - score_weight * z, excess),
                    means,
                    j * TILE + offset,
                );
                log_deviation_gradient = log_deviation_gradient
                    - weight * (score_weight * (z * z - one) + beta * second_moment_excess);
                kl_divergence = kl_divergence
                    + weight * half.mul_add(second_moment_excess, zero.splat(new - old));
            }
            free_gradient[j] += log_deviation_gradient.0.reduce_sum();
        }
        kl_divergence
    }

    /// `log(π/π_old)` of each sample. It also converts `logits` to log-probabilities.
    #[inline(always)]
    fn compute_categorical_log_ratios<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        logits: &mut [f32],
    ) -> [f32; TILE] {
        let mut log_ratios = [0.0; TILE];
        for offset in list_column_offsets::<S>(tile.sample_count) {
            for rows in list_logit_rows(self.head) {
                log_softmax(simd, logits, rows, offset);
            }
            let mut sum = splat(simd, 0.0);
            for j in 0..self.layout.output_count {
                let change = load(simd, logits, j * TILE + offset)
                    - load(simd, tile.fields, self.layout.output(j) * TILE + offset);
                sum = load(simd, tile.fields, self.layout.action(j) * TILE + offset)
                    .mul_add(change, sum);
            }
            store(sum, &mut log_ratios, offset);
        }
        log_ratios
    }

    /// Overwrites `log_probabilities` with the gradients of the logits. Returns the KL divergence.
    #[inline(always)]
    fn differentiate_categorical<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        score_weights: &[f32],
        log_probabilities: &mut [f32],
    ) -> Fused<S> {
        let beta = splat(simd, self.beta);
        let mut kl_divergence = splat(simd, 0.0);
        for j in 0..self.layout.output_count {
            for offset in list_column_offsets::<S>(tile.sample_count) {
                let weight = load(simd, tile.weights, offset);
                let score_weight = load(simd, score_weights, offset);
                let log_p = load(simd, log_probabilities, j * TILE + offset);
                let old_log_p = load(simd, tile.fields, self.layout.output(j) * TILE + offset);
                let p = log_p.exp();
                let old_p = old_log_p.exp();
                let one_hot = load(simd, tile.fields, self.layout.action(j) * TILE + offset);
                store(
                    weight * (score_weight * (p - one_hot) + beta * (p - old_p)),
                    log_probabilities,
                    j * TILE + offset,
                );
                kl_divergence = kl_divergence + weight * old_p * (old_log_p - log_p);
            }
        }
        kl_divergence
    }
}

/// The logit rows of each entry of a discrete action. The list is empty for continuous actions.
pub(super) fn list_logit_rows(head: &ActionHead) -> impl Iterator<Item = Range<usize>> {
    let entries = if let ActionHead::Categorical(entries) = head { &entries[..] } else { &[] };
    entries.iter().scan(0, |end, values| {
        *end += values.len();
        Some(*end - values.len()..*end)
    })
}

/// Converts the logits in `rows` to log-probabilities, for the SIMD vector at `offset`.
#[inline(always)]
pub(super) fn log_softmax<S: Simd>(simd: S, logits: &mut [f32], rows: Range<usize>, offset: usize) {
    let indices = rows.map(|row| row * TILE + offset);
    let mut max_logit = splat(simd, f32::MIN);
    let mut total = splat(simd, 0.0);
    for index in indices.clone() {
        max_logit = max_logit.max(load(simd, logits, index));
    }
    for index in indices.clone() {
        total = total + (load(simd, logits, index) - max_logit).exp();
    }
    let log_total = max_logit + total.ln();
    for index in indices {
        store(load(simd, logits, index) - log_total, logits, index);
    }
}
