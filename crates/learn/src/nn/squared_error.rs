//! The squared-error loss.

use fearless_simd::prelude::*;
use trimtab_graph::Real;

use crate::nn::buffer::TILE;
use crate::nn::kernel::{list_column_offsets, load, splat, store};
use crate::nn::optimiser::{Loss, LossMetrics, Tile};
use crate::nn::scaling::Scaling;

/// `½‖f − y‖²`, where `y` is the record's fields from `first_target` on, normalised by `scalings`.
pub(crate) struct SquaredError<'a> {
    pub(crate) first_target: usize,
    pub(crate) scalings: &'a [Scaling],
}

impl Loss for SquaredError<'_> {
    type Scratch = ();

    fn create_scratch(&self) {}

    fn field_count(&self) -> usize {
        self.first_target + self.scalings.len()
    }

    #[inline(always)]
    fn differentiate<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        outputs: &mut [f32],
        _: &mut [f32],
        (): &mut (),
    ) -> LossMetrics {
        let mut sum_of_squares = splat(simd, 0.0);
        for (row, scaling) in self.scalings.iter().enumerate() {
            let mean = splat(simd, scaling.mean);
            let gain = splat(simd, scaling.gain);
            for offset in list_column_offsets::<S>(tile.sample_count) {
                let target = (load(simd, tile.fields, (self.first_target + row) * TILE + offset)
                    - mean)
                    * gain;
                let error = load(simd, outputs, row * TILE + offset) - target;
                let gradient = load(simd, tile.weights, offset) * error;
                sum_of_squares = gradient.mul_add(error, sum_of_squares);
                store(gradient, outputs, row * TILE + offset);
            }
        }
        LossMetrics { loss: 0.5 * sum_of_squares.0.reduce_sum(), kl_divergence: 0.0 }
    }
}
