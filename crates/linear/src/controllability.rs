//! The controllable subspace and the uncontrollable modes. Observability is the dual, for `(Aᵀ, Cᵀ)`.

use crate::balancing::{balance, compute_balancing_scales, invert_scales};
use crate::complex::{multiply_complex, to_complex};
use crate::dense::{check_finite, scale_both_sides};
use crate::error::{Mode, check_matrix, check_square};
use crate::{Complex, Error, Matrix, Time};

/// A vector is independent of a basis if its orthogonal component exceeds this fraction of its norm.
const INDEPENDENCE_TOLERANCE: f64 = 1e-10;

/// An orthonormal basis of the state space, and the number of its leading columns that span `B`, `AB`, `A²B`, ….
fn compute_staircase_basis(a: &Matrix, b: &Matrix) -> (Matrix, usize) {
    let n = a.nrows();
    // A shift keeps the Krylov space, and avoids cancellation where fast sampling makes A ≈ I.
    let shifted = a - Matrix::identity(n, n) * (a.diagonal().column_vector().sum() / n as f64);
    let mut queue: Vec<_> =
        b.col_iter().map(|column| (column.to_owned(), column.norm_l2())).collect();
    let mut basis = Matrix::zeros(n, n);
    let mut rank = 0;
    while !queue.is_empty() && rank < n {
        let (mut vector, scale) = queue.remove(0);
        // Gram–Schmidt, with one reorthogonalisation.
        for _ in 0..2 {
            vector -= basis.subcols(0, rank) * (basis.subcols(0, rank).transpose() * &vector);
        }
        if vector.norm_l2() > INDEPENDENCE_TOLERANCE * scale {
            basis.col_mut(rank).copy_from(&vector / vector.norm_l2());
            let next = &shifted * basis.col(rank);
            let next_scale = next.norm_l2().max(1e-3 * shifted.norm_l2());
            queue.push((next, next_scale));
            rank += 1;
        }
    }
    let completed =
        if rank == 0 { Matrix::identity(n, n) } else { basis.subcols(0, rank).qr().compute_Q() };
    (completed, rank)
}

/// `A` and `B` in the units that balance `A`.
fn balance_system(a: &Matrix, b: &Matrix) -> Result<(Matrix, Matrix), Error> {
    check_square("A", a)?;
    check_matrix("B", b, (a.nrows(), b.ncols()))?;
    let inverses = invert_scales(&compute_balancing_scales(a));
    Ok((balance(a), scale_both_sides(&inverses, b, &vec![1.0; b.ncols()])))
}

/// The dimension of the controllable subspace; for `(Aᵀ, Cᵀ)`, the number of observable states.
///
/// # Errors
/// If the shapes of `a` and `b` do not match, or one is not finite.
pub fn compute_controllable_dimension(a: &Matrix, b: &Matrix) -> Result<usize, Error> {
    balance_system(a, b).map(|(a, b)| compute_staircase_basis(&a, &b).1)
}

/// The uncontrollable modes; for `(Aᵀ, Cᵀ)`, the unobservable modes.
///
/// The plant is stabilisable, or detectable, if they [are stable](Time::are_modes_stable).
///
/// # Errors
/// If the shapes of `a` and `b` do not match, or one is not finite.
pub fn find_uncontrollable_modes(a: &Matrix, b: &Matrix) -> Result<Vec<Complex>, Error> {
    Ok(locate_uncontrollable_modes(a, b)?.into_iter().map(|(mode, _)| mode).collect())
}

/// Each uncontrollable mode, with the index of the largest entry of its left eigenvector.
fn locate_uncontrollable_modes(a: &Matrix, b: &Matrix) -> Result<Vec<(Complex, usize)>, Error> {
    let (a, b) = balance_system(a, b)?;
    let (basis, rank) = compute_staircase_basis(&a, &b);
    if rank == a.nrows() {
        return Ok(Vec::new());
    }
    let complement = basis.get(.., rank..).to_owned();
    let eigen = check_finite(&(complement.transpose() * a.transpose() * &complement))?
        .eigen()
        .map_err(|_| Error::Eigenvalues)?;
    let vectors = multiply_complex(&to_complex(&complement), &eigen.U().to_owned());
    let find_largest_entry = |j: usize| {
        (0..a.nrows()).max_by(|p, q| vectors[(*p, j)].norm().total_cmp(&vectors[(*q, j)].norm()))
    };
    Ok((0..complement.ncols())
        .map(|j| (eigen.S()[j], find_largest_entry(j).unwrap_or(0)))
        .collect())
}

/// Rejects a plant with an uncontrollable mode that is not stable.
pub(crate) fn check_stabilisable(time: Time, a: &Matrix, b: &Matrix) -> Result<(), Error> {
    let dominant = locate_uncontrollable_modes(a, b)?
        .into_iter()
        .max_by(|a, b| time.compute_growth(a.0).total_cmp(&time.compute_growth(b.0)));
    match dominant {
        Some((mode, state)) if !time.are_modes_stable(&[mode], a) => {
            Err(Error::NotStabilisable { mode: Mode(mode), state })
        }
        _ => Ok(()),
    }
}
