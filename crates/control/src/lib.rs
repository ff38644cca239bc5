//! Control laws and their automatic design.
//!
//! Equation numbers refer to Guha (2022), *AC-RL: A Framework for Real-Time Control, Learning & Adaptation*.

pub mod adaptive;
pub mod evidence;
pub mod model_reference;
pub mod online;
pub mod policies;

use trimtab_graph::{Expr, ExprMatrix, Function, create_symbols, jacobian};
use trimtab_linear::{Matrix, diagonal};

/// No command is divided by an effectiveness below this, so none is amplified more than tenfold.
const MIN_EFFECTIVENESS: f64 = 0.1;

/// Bryson's rule: the diagonal weight `1/scale²` for signals with these `scales`.
pub fn compute_bryson_weights(scales: &[f64]) -> Matrix {
    diagonal(&scales.iter().map(|scale| scale.powi(-2)).collect::<Vec<_>>())
}

/// `matrix` as constant expressions.
pub fn to_expr_matrix(matrix: &Matrix) -> ExprMatrix {
    ExprMatrix::from_fn(matrix.nrows(), matrix.ncols(), |i, j| matrix[(i, j)])
}

/// The elementwise sum `a + b`.
pub fn add(a: &[Expr], b: &[Expr]) -> Vec<Expr> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

/// The elementwise difference `a − b`.
pub fn subtract(a: &[Expr], b: &[Expr]) -> Vec<Expr> {
    a.iter().zip(b).map(|(a, b)| a - b).collect()
}

/// The product of a constant `matrix` and `vector`.
fn multiply(matrix: &Matrix, vector: &[Expr]) -> Vec<Expr> {
    to_expr_matrix(matrix).multiply_vector(vector)
}

/// The diagonal matrix of the reciprocals of `scales`.
fn invert_scales(scales: &[f64]) -> Matrix {
    diagonal(&scales.iter().map(|scale| scale.recip()).collect::<Vec<_>>())
}

/// Each of `values`, clamped to its entry of `limits`.
fn clamp_vector(limits: &[trimtab_sim::Interval], values: &[Expr]) -> Vec<Expr> {
    limits.iter().zip(values).map(|(limits, value)| limits.clamp(value)).collect()
}

/// `if_true` where `condition` holds, and `if_false` otherwise.
fn select_vector(condition: &Expr, if_true: &[Expr], if_false: &[Expr]) -> Vec<Expr> {
    if_true.iter().zip(if_false).map(|(a, b)| condition.select(a, b)).collect()
}

fn zeros(count: usize) -> Vec<Expr> {
    vec![0.0.into(); count]
}

/// The Jacobian of `function` at `z`, whose entries may be any expressions.
fn compute_jacobian_at(z: &[Expr], function: &dyn Fn(&[Expr]) -> Vec<Expr>) -> ExprMatrix {
    let symbols = create_symbols(z.len());
    let z: Vec<_> = z.iter().map(Expr::round_to_single).collect();
    let matrix = jacobian(&function(&symbols), &symbols);
    let entries = Function::new(symbols, matrix.entries().to_vec()).call(&[&z]);
    ExprMatrix::new(matrix.shape().0, z.len(), entries)
}
