//! Structural constraints on a gain: output feedback and sparsity.

use crate::error::check_matrix;
use crate::{Error, Matrix};

/// A subspace of gains: `K = FC`, where only some entries of `F` are free.
#[derive(Clone, Debug, Default)]
pub struct Structure {
    /// `C`, for static output feedback; by default the identity.
    pub outputs: Option<Matrix>,
    /// Nonzero at the free entries of `F`; by default all entries are free.
    pub pattern: Option<Matrix>,
}

impl Structure {
    /// The pattern of a network in which each node has an equal block of rows and of columns, and uses
    /// its own and its neighbours' measurements. The `edges` are undirected, with nodes indexed from 0.
    ///
    /// # Errors
    /// If `node_count` does not divide the gain's dimensions, or a node index is out of range.
    pub fn build_network_pattern(
        node_count: usize,
        edges: &[[usize; 2]],
        (row_count, column_count): (usize, usize),
    ) -> Result<Matrix, Error> {
        if node_count == 0
            || !row_count.is_multiple_of(node_count)
            || !column_count.is_multiple_of(node_count)
        {
            return Err(Error::Unsupported(format!(
                "a {row_count}×{column_count} gain cannot be shared equally among {node_count} nodes"
            )));
        }
        let mut adjacency = Matrix::identity(node_count, node_count);
        for &[a, b] in edges {
            if a.max(b) >= node_count {
                return Err(Error::Unsupported(format!(
                    "an edge names a node beyond the {node_count} nodes of the network"
                )));
            }
            adjacency[(a, b)] = 1.0;
            adjacency[(b, a)] = 1.0;
        }
        Ok(Matrix::from_fn(row_count, column_count, |i, j| {
            adjacency[(i / (row_count / node_count), j / (column_count / node_count))]
        }))
    }

    /// Whether every state feedback gain is allowed.
    pub fn is_full(&self) -> bool {
        self.outputs.is_none() && self.pattern.is_none()
    }

    /// The shape of `F`, for a plant with the input matrix `b`.
    pub fn get_gain_shape(&self, b: &Matrix) -> (usize, usize) {
        (b.ncols(), self.outputs.as_ref().map_or(b.nrows(), Matrix::nrows))
    }

    /// The row and column of each free entry of `F`, in row-major order.
    pub fn list_free_entries(&self, b: &Matrix) -> Vec<(usize, usize)> {
        let (row_count, column_count) = self.get_gain_shape(b);
        let entries = (0..row_count).flat_map(|i| (0..column_count).map(move |j| (i, j)));
        entries
            .filter(|entry| self.pattern.as_ref().is_none_or(|pattern| pattern[*entry] != 0.0))
            .collect()
    }

    pub(super) fn validate(&self, b: &Matrix) -> Result<(), Error> {
        if let Some(c) = &self.outputs {
            check_matrix("C", c, (c.nrows(), b.nrows()))?;
        }
        if let Some(pattern) = &self.pattern {
            check_matrix("the pattern", pattern, self.get_gain_shape(b))?;
        }
        if self.list_free_entries(b).is_empty() {
            return Err(Error::Property { name: "the pattern", property: "free in some entry" });
        }
        Ok(())
    }

    /// `K = FC`, where `gain` is `F`.
    pub(super) fn to_state_gain(&self, gain: &Matrix) -> Matrix {
        self.outputs.as_ref().map_or_else(|| gain.clone(), |c| gain * c)
    }

    /// Zeroes the entries of `gain` that are not free.
    pub(super) fn apply_pattern(&self, gain: Matrix) -> Matrix {
        let Some(pattern) = &self.pattern else { return gain };
        Matrix::from_fn(gain.nrows(), gain.ncols(), |i, j| {
            if pattern[(i, j)] == 0.0 { 0.0 } else { gain[(i, j)] }
        })
    }

    /// Converts a `gradient` in `K` to the gradient in the free entries of `F`.
    pub(super) fn project_gradient(&self, gradient: Matrix) -> Matrix {
        self.apply_pattern(match &self.outputs {
            Some(c) => &gradient * c.transpose(),
            None => gradient,
        })
    }
}
