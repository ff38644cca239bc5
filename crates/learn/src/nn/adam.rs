//! The Adam optimiser, with gradient norm clipping.

use fearless_simd::prelude::*;
use serde::{Deserialize, Serialize};
use trimtab_graph::Real;

use crate::nn::buffer::Buffer;
use crate::nn::kernel::{load, splat, store};

const BETA_1: f32 = 0.9;
const BETA_2: f32 = 0.999;
const EPSILON: f32 = 1e-6;
const MAX_GRADIENT_NORM: f32 = 1.0;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Adam {
    #[serde(rename = "mean")]
    first_moment: Buffer,
    #[serde(rename = "square")]
    second_moment: Buffer,
    /// `[β₁ᵗ, β₂ᵗ]` after `t` steps.
    #[serde(rename = "decayed")]
    beta_powers: [f64; 2],
}

impl Adam {
    pub(crate) fn new(parameter_count: usize) -> Self {
        let zeros = Buffer::zeros(parameter_count);
        Self { first_moment: zeros.clone(), second_moment: zeros, beta_powers: [1.0; 2] }
    }

    /// Updates `parameters` and zeroes `gradient`. Returns false, without a change, if `gradient`
    /// is not finite.
    #[inline(always)]
    pub(crate) fn step<S: Simd>(
        &mut self,
        simd: S,
        parameters: &mut [f32],
        gradient: &mut [f32],
        learning_rate: f32,
    ) -> bool {
        let len = S::f32s::LEN;
        let zero = splat(simd, 0.0);
        let mut squared_norm = zero;
        for gradient in gradient.chunks_exact(len) {
            let g = load(simd, gradient, 0);
            squared_norm = g.mul_add(g, squared_norm);
        }
        let norm = squared_norm.0.reduce_sum().sqrt();
        if !norm.is_finite() {
            return false;
        }
        self.beta_powers[0] *= f64::from(BETA_1);
        self.beta_powers[1] *= f64::from(BETA_2);
        let bias_correction =
            ((1.0 - self.beta_powers[1]).sqrt() / (1.0 - self.beta_powers[0])) as f32;
        let clip = zero.splat(MAX_GRADIENT_NORM / norm.max(MAX_GRADIENT_NORM));
        let step = zero.splat(-learning_rate * bias_correction);

        let moments =
            self.first_moment.chunks_exact_mut(len).zip(self.second_moment.chunks_exact_mut(len));
        let values = parameters.chunks_exact_mut(len).zip(gradient.chunks_exact_mut(len));
        for ((first_moment, second_moment), (parameters, gradient)) in moments.zip(values) {
            let g = clip * load(simd, gradient, 0);
            let m = (load(simd, first_moment, 0) - g).mul_add(zero.splat(BETA_1), g);
            let v = (load(simd, second_moment, 0) - g * g).mul_add(zero.splat(BETA_2), g * g);
            let direction = m / (v.sqrt() + zero.splat(EPSILON));
            store(step.mul_add(direction, load(simd, parameters, 0)), parameters, 0);
            store(m, first_moment, 0);
            store(v, second_moment, 0);
            store(zero, gradient, 0);
        }
        true
    }
}
