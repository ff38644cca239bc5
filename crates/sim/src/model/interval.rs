//! Closed intervals of real numbers.

use rand::RngExt;
use serde::{Deserialize, Serialize};
use trimtab_graph::Expr;

use crate::Stream;

/// A closed interval, which may be a single point.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Interval {
    /// The lower bound.
    pub min: f64,
    /// The upper bound.
    pub max: f64,
}

impl Interval {
    /// The interval that contains only `value`.
    pub const fn point(value: f64) -> Self {
        Self { min: value, max: value }
    }

    /// Whether the interval contains a single value.
    pub fn is_point(self) -> bool {
        self.min == self.max
    }

    /// `max − min`.
    pub fn width(self) -> f64 {
        self.max - self.min
    }

    /// A positive scale for values in the interval: its width, or else its magnitude, or else 1.
    pub(crate) fn compute_scale(self) -> f64 {
        [self.width(), self.max.abs()].into_iter().find(|scale| *scale > 0.0).unwrap_or(1.0)
    }

    /// `min + fraction·(max − min)`.
    pub fn interpolate(self, fraction: f64) -> f64 {
        self.min + fraction * self.width()
    }

    /// The interval with each bound at `factor` times its distance from `centre`.
    #[must_use]
    pub fn scaled_about(self, centre: f64, factor: f64) -> Self {
        let scale_bound = |bound: f64| centre + factor * (bound - centre);
        Self { min: scale_bound(self.min), max: scale_bound(self.max) }
    }

    /// The smallest interval that contains this one and `value`.
    #[must_use]
    pub fn including(self, value: f64) -> Self {
        Self { min: self.min.min(value), max: self.max.max(value) }
    }

    /// The widest interval inside this one whose bounds are exact in `f32`.
    #[must_use]
    pub fn to_single_precision(self) -> Self {
        let min = self.min as f32;
        let max = self.max as f32;
        let min = if f64::from(min) < self.min { min.next_up() } else { min };
        let max = if f64::from(max) > self.max { max.next_down() } else { max };
        Self { min: min.into(), max: max.into() }
    }

    /// A uniform sample from `stream`.
    pub fn sample(self, stream: &mut Stream) -> f64 {
        self.interpolate(stream.random())
    }

    /// `value`, clamped to the interval.
    pub fn clamp(self, value: &Expr) -> Expr {
        value.clamp(self.min, self.max)
    }
}
