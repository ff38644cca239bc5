//! A least-squares polynomial through equilibria, which continues linearly beyond them.

use trimtab_control::to_expr_matrix;
use trimtab_graph::{Compiled, Expr, Function, create_symbols};
use trimtab_linear::{Matrix, multiply, pseudo_inverse};

use super::steady_state::Equilibrium;
use crate::{Interval, Result};

/// Bounds the size of the controller's program.
pub(super) const MAX_TERMS: usize = 130;
/// The tolerance of the fit, relative to each variable's range over the samples.
const TOLERANCE: f64 = 1e-6;
/// Below this fraction of a variable's typical size, a value is the solver's rounding.
const NEGLIGIBLE: f64 = 1e-7;

/// The number of monomials up to this total degree.
pub(super) fn count_terms(variable_count: usize, degree: usize) -> usize {
    (1..=degree).fold(1, |count: usize, k| count.saturating_mul(variable_count + k) / k)
}

/// `commands → offsets` of this total degree, and whether it meets the tolerance at every sample.
pub(super) fn fit_polynomial(
    samples: &[Equilibrium],
    scales: &[f64],
    degree: usize,
) -> Result<(Function, bool)> {
    let commands = create_symbols(samples[0].commands.len());
    let basis = build_basis(&commands, samples, degree);
    let program = Compiled::new(&commands, &basis);
    let rows: Vec<_> = samples.iter().map(|sample| program.evaluate(&sample.commands)).collect();
    let design = Matrix::from_fn(samples.len(), basis.len(), |i, j| rows[i][j]);
    let values = Matrix::from_fn(samples.len(), scales.len(), |i, j| samples[i].offsets[j]);
    let solution = multiply(pseudo_inverse(&design)?.as_ref(), values.as_ref());
    let errors = multiply(design.as_ref(), solution.as_ref()) - &values;
    let is_accurate = scales.iter().enumerate().all(|(j, scale)| {
        errors.col(j).norm_max() <= TOLERANCE * values.col(j).norm_max() + NEGLIGIBLE * scale
    });
    let coefficients = Matrix::from_fn(scales.len(), basis.len(), |i, j| {
        if solution[(j, i)].abs() > NEGLIGIBLE * scales[i] { solution[(j, i)] } else { 0.0 }
    });
    Ok((
        Function::new(commands, to_expr_matrix(&coefficients).multiply_vector(&basis)),
        is_accurate,
    ))
}

/// The products of Chebyshev polynomials over the samples' range of each command, up to this total degree.
fn build_basis(commands: &[Expr], samples: &[Equilibrium], degree: usize) -> Vec<Expr> {
    let mut terms = vec![(0, Expr::from(1.0))];
    for (axis, command) in commands.iter().enumerate() {
        let first = Interval::point(samples[0].commands[axis]);
        let range =
            samples.iter().map(|sample| sample.commands[axis]).fold(first, Interval::including);
        let factors =
            build_chebyshev(&((command - range.interpolate(0.5)) * (2.0 / range.width())), degree);
        let extend = |(used, term): &(usize, Expr)| -> Vec<_> {
            (0..=degree - used).map(|order| (used + order, term * &factors[order])).collect()
        };
        terms = terms.iter().flat_map(extend).collect();
    }
    terms.into_iter().map(|(_, term)| term).collect()
}

/// `T₀(z)` to `T_degree(z)` on [−1, 1], and their tangents beyond, where `Tⱼ′(±1) = ±j²·Tⱼ(±1)`.
fn build_chebyshev(z: &Expr, degree: usize) -> Vec<Expr> {
    let inside = z.clamp(-1.0, 1.0);
    let excess = &inside * (z - &inside);
    let mut values = vec![Expr::from(1.0), inside.clone()];
    for order in 2..=degree {
        values.push(2.0 * &inside * &values[order - 1] - &values[order - 2]);
    }
    let extrapolate = |(order, value): (usize, Expr)| match order {
        0 => value,
        1 => z.clone(),
        _ => value * (1.0 + (order * order) as f64 * &excess),
    };
    values.into_iter().enumerate().map(extrapolate).collect()
}
