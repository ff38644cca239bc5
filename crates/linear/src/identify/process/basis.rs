//! Gram–Schmidt orthogonalisation.

use crate::identify::algebra::{add_scaled, dot};

/// Orthonormal vectors, which may omit trailing zeros.
#[derive(Default)]
pub(super) struct OrthonormalBasis {
    vectors: Vec<Vec<f64>>,
}

impl OrthonormalBasis {
    /// Extends the span by `vector`, which must be at least as long as the earlier ones.
    pub(super) fn insert(&mut self, vector: &[f64]) {
        let mut remainder = vector.to_vec();
        let squared_norm = dot(&remainder, &remainder);
        self.project_out(&mut remainder);
        let squared_remainder = dot(&remainder, &remainder);
        if squared_remainder > 1e-14 * squared_norm {
            remainder.iter_mut().for_each(|value| *value /= squared_remainder.sqrt());
            self.vectors.push(remainder);
        }
    }

    /// Subtracts from `values` their projection on the span.
    pub(super) fn project_out(&self, values: &mut [f64]) {
        for vector in &self.vectors {
            add_scaled(values, -dot(vector, &values[..vector.len()]), vector);
        }
    }

    /// The squared norm of the projection of `values` on the span.
    pub(super) fn compute_squared_projection(&self, values: &[f64]) -> f64 {
        self.vectors.iter().map(|vector| dot(vector, &values[..vector.len()]).powi(2)).sum()
    }
}
