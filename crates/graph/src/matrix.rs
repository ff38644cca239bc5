//! Matrices of expressions.

use std::ops::Index;

use crate::Expr;
use crate::block::Block;

/// A matrix of expressions.
#[derive(Clone)]
pub struct ExprMatrix {
    rows: usize,
    columns: usize,
    entries: Vec<Expr>,
}

/// `Σ aᵢbᵢ`.
///
/// # Panics
/// If the lengths differ.
pub fn dot(a: &[Expr], b: &[Expr]) -> Expr {
    assert_eq!(a.len(), b.len(), "vectors of different lengths");
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl ExprMatrix {
    /// The matrix with these entries, in row-major order.
    ///
    /// # Panics
    /// If `entries.len()` is not `rows * columns`.
    pub fn new(rows: usize, columns: usize, entries: Vec<Expr>) -> Self {
        assert_eq!(entries.len(), rows * columns, "wrong number of entries");
        Self { rows, columns, entries }
    }

    /// The matrix whose entry in row `i` and column `j` is `entry(i, j)`.
    pub fn from_fn<E: Into<Expr>>(
        rows: usize,
        columns: usize,
        mut entry: impl FnMut(usize, usize) -> E,
    ) -> Self {
        let entries = (0..rows * columns).map(|k| entry(k / columns, k % columns).into());
        Self::new(rows, columns, entries.collect())
    }

    /// The numbers of rows and columns.
    pub fn shape(&self) -> (usize, usize) {
        (self.rows, self.columns)
    }

    /// The entries, in row-major order.
    pub fn entries(&self) -> &[Expr] {
        &self.entries
    }

    /// Row `i`.
    pub fn row(&self, i: usize) -> &[Expr] {
        &self.entries[i * self.columns..][..self.columns]
    }

    /// The transpose, which a product reads without a copy.
    #[must_use]
    pub fn transpose(&self) -> Self {
        Self::from_fn(self.columns, self.rows, |i, j| &self[(j, i)])
    }

    /// The product with a vector, expanded into scalar operations so that zeros fold away.
    pub fn multiply_vector(&self, vector: &[Expr]) -> Vec<Expr> {
        (0..self.rows).map(|i| dot(self.row(i), vector)).collect()
    }

    /// `self·other`, plus `term` if there is one, as a single instruction.
    ///
    /// # Panics
    /// If the shapes are incompatible.
    #[must_use]
    pub fn multiply_add(&self, other: &Self, term: Option<&Self>) -> Self {
        let rows = self.rows;
        let columns = other.columns;
        assert_eq!(self.columns, other.rows, "factors of the wrong shape");
        assert!(term.is_none_or(|term| term.shape() == (rows, columns)), "term of the wrong shape");
        let arguments = [self.entries(), other.entries(), term.map_or(&[], Self::entries)].concat();
        let block = Block::Product { shape: [rows, self.columns, columns] };
        Self::new(rows, columns, block.apply(arguments))
    }

    /// `self⁻¹·right` for a symmetric positive definite matrix, as a single instruction.
    ///
    /// # Panics
    /// If the shapes are incompatible.
    #[must_use]
    pub fn solve_cholesky(&self, right: &Self) -> Self {
        let (size, columns) = right.shape();
        assert_eq!(self.shape(), (size, size), "matrix of the wrong shape");
        let arguments = [right.entries(), self.entries()].concat();
        Self::new(size, columns, Block::Solve { size, columns }.apply(arguments))
    }

    /// `self⁻¹·right` for any nonsingular matrix, expanded into scalar operations so that it can be differentiated.
    ///
    /// This is Gauss–Jordan elimination, with partial pivoting by `select`.
    ///
    /// # Panics
    /// If the shapes are incompatible.
    #[must_use]
    pub fn solve_gauss_jordan(&self, right: &Self) -> Self {
        let (size, columns) = right.shape();
        assert_eq!(self.shape(), (size, size), "matrix of the wrong shape");
        let mut rows: Vec<_> = (0..size).map(|i| [self.row(i), right.row(i)].concat()).collect();
        for k in 0..size {
            for i in k + 1..size {
                if rows[i][k].as_constant() != Some(0.0) {
                    let should_swap = rows[k][k].abs().less(rows[i][k].abs());
                    let swap = |(a, b): (&Expr, &Expr)| {
                        (should_swap.select(b, a), should_swap.select(a, b))
                    };
                    (rows[k], rows[i]) = rows[k].iter().zip(&rows[i]).map(swap).unzip();
                }
            }
            let pivot: Vec<_> = rows[k].iter().map(|entry| entry / &rows[k][k]).collect();
            for row in &mut rows {
                *row =
                    row.iter().zip(&pivot).map(|(entry, pivot)| entry - &row[k] * pivot).collect();
            }
            rows[k] = pivot;
        }
        Self::from_fn(size, columns, |i, j| &rows[i][size + j])
    }
}

impl Index<(usize, usize)> for ExprMatrix {
    type Output = Expr;

    fn index(&self, (i, j): (usize, usize)) -> &Expr {
        &self.row(i)[j]
    }
}
