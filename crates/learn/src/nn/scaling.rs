//! Running means and variances, and the affine scalings derived from them.

use serde::{Deserialize, Serialize};
use trimtab_graph::{Batch, Expr};

use crate::nn::buffer::TILE;

/// The bound on a normalised value, which limits the effect of an outlier on a network.
const CLIP: f32 = 10.0;

/// The count, mean and sum of squared deviations of a sample.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Moments {
    count: f64,
    mean: f64,
    #[serde(rename = "squares")]
    sum_of_squares: f64,
}

impl Moments {
    /// Always inlined, so that it is vectorised for the caller's instruction set.
    #[inline(always)]
    pub(crate) fn from_values(values: &[f32]) -> Self {
        #[inline(always)]
        fn sum(values: &[f32], term: impl Fn(f64) -> f64) -> f64 {
            let (chunks, tail) = values.as_chunks::<8>();
            let mut sums = [0.0; 8];
            for chunk in chunks {
                for (sum, value) in sums.iter_mut().zip(chunk) {
                    *sum += term(f64::from(*value));
                }
            }
            sums.into_iter().chain(tail.iter().map(|value| term(f64::from(*value)))).sum::<f64>()
        }
        let count = values.len() as f64;
        let mean = sum(values, |value| value) / count;
        Self { count, mean, sum_of_squares: sum(values, |value| (value - mean) * (value - mean)) }
    }

    /// Adds the sample `other`, by Chan's parallel formula.
    pub(crate) fn merge(&mut self, other: Self) {
        if other.count == 0.0 {
            return;
        }
        let shift = other.mean - self.mean;
        let weight = other.count / (self.count + other.count);
        self.sum_of_squares += other.sum_of_squares + shift * shift * self.count * weight;
        self.mean += shift * weight;
        self.count += other.count;
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.count == 0.0
    }

    /// Multiplies the weight of the values so far by `factor`.
    pub(crate) fn decay(&mut self, factor: f64) {
        self.count *= factor;
        self.sum_of_squares *= factor;
    }

    /// The scaling to zero mean and unit variance, or the identity for an empty sample.
    pub(crate) fn to_scaling(self) -> Scaling {
        let variance = if self.count > 0.0 { self.sum_of_squares / self.count } else { 1.0 };
        // A signal that was constant in training must not be amplified when it changes later.
        let deviation = if variance > 1e-20 { variance.sqrt() } else { 1.0 };
        Scaling { mean: self.mean as f32, gain: deviation.recip() as f32 }
    }
}

/// The affine map `(value − mean)·gain`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scaling {
    pub(crate) mean: f32,
    pub(crate) gain: f32,
}

impl Scaling {
    #[inline(always)]
    pub(crate) fn apply_clipped(self, value: f32) -> f32 {
        ((value - self.mean) * self.gain).clamp(-CLIP, CLIP)
    }

    pub(crate) fn build_clipped_expression(self, value: &Expr) -> Expr {
        let clip = f64::from(CLIP);
        ((value - f64::from(self.mean)) * f64::from(self.gain)).clamp(-clip, clip)
    }

    #[inline(always)]
    pub(crate) fn unscale(self, scaled: f32) -> f32 {
        scaled / self.gain + self.mean
    }
}

/// Fills the leading rows of `tile` with the normalised observations of the lanes from `first_lane`
/// on.
#[inline(always)]
pub(crate) fn normalise(
    observations: &Batch,
    first_lane: usize,
    scalings: &[Scaling],
    tile: &mut [f32],
) {
    for (row, (destination, scaling)) in tile.chunks_mut(TILE).zip(scalings).enumerate() {
        for (destination, value) in destination.iter_mut().zip(&observations.row(row)[first_lane..])
        {
            *destination = scaling.apply_clipped(*value);
        }
    }
}

/// Accumulates the moments of each row of a sequence of batches. Small batches are buffered, since
/// each merge takes divisions.
pub(crate) struct MomentAccumulator(Vec<(Moments, Vec<f32>)>);

impl MomentAccumulator {
    pub(crate) fn new(row_count: usize) -> Self {
        Self(vec![Default::default(); row_count])
    }

    #[inline(always)]
    pub(crate) fn add_batch(&mut self, batch: &Batch) {
        for (row, (moments, pending)) in self.0.iter_mut().enumerate() {
            pending.extend_from_slice(batch.row(row));
            if pending.len() >= TILE {
                moments.merge(Moments::from_values(pending));
                pending.clear();
            }
        }
    }

    /// Returns the moments since the last call, and resets them.
    pub(crate) fn take(&mut self) -> Vec<Moments> {
        let flush = |(mut moments, pending): (Moments, Vec<f32>)| {
            moments.merge(Moments::from_values(&pending));
            moments
        };
        self.0.iter_mut().map(std::mem::take).map(flush).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn merged_moments_match_closed_form() {
        let values: Vec<f32> = (0..101).map(|i| 1000.0 + i as f32).collect();
        let mut moments = Moments::default();
        values.chunks(19).for_each(|part| moments.merge(Moments::from_values(part)));
        // The variance of 0..=100 is (101² − 1)/12.
        assert!((moments.mean - 1050.0).abs() < 1e-9);
        assert!((moments.sum_of_squares / moments.count - 850.0).abs() < 1e-9);
    }
}
