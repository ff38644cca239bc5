//! Symbolic differentiation, in forward mode.

use trimtab_runtime::{Binary, Unary};

use crate::expr::{Op, fold_graph};
use crate::{Expr, ExprMatrix};

/// The derivative of each expression with respect to `symbol`.
///
/// At a kink of `min`, `max` or `select` it is that of the arm that is chosen, and `|x|′ = 0` at 0.
///
/// # Panics
/// If `symbol` passes through a block operation: a dense layer, matrix product, solve or repeat.
pub fn derivatives(expressions: &[Expr], symbol: &Expr) -> Vec<Expr> {
    fold_graph(expressions, |node, tangents: &[Expr]| {
        if tangents.iter().all(|derivative| derivative.as_constant() == Some(0.0)) {
            return f64::from(node.is_same_node(symbol)).into();
        }
        let arguments = node.arguments();
        match node.op() {
            Op::Unary(op) => differentiate_unary(*op, node, &arguments[0], &tangents[0]),
            Op::Binary(op) => differentiate_binary(*op, node, arguments, tangents),
            Op::Compensated(_) => &tangents[0] + &tangents[1],
            Op::Select => arguments[0].select(&tangents[1], &tangents[2]),
            _ => panic!("block operations cannot be differentiated"),
        }
    })
}

/// The matrix of `∂expressions[i]/∂symbols[j]`.
///
/// # Panics
/// As [`derivatives`].
pub fn jacobian(expressions: &[Expr], symbols: &[Expr]) -> ExprMatrix {
    let columns: Vec<_> = symbols.iter().map(|symbol| derivatives(expressions, symbol)).collect();
    ExprMatrix::from_fn(expressions.len(), symbols.len(), |i, j| columns[j][i].clone())
}

fn differentiate_unary(op: Unary, value: &Expr, a: &Expr, da: &Expr) -> Expr {
    match op {
        Unary::Copy => da.clone(),
        Unary::Neg => -da,
        Unary::Abs => a.sign() * da,
        Unary::Sqrt => guard_zero_tangent(da, 0.5 * da / value),
        Unary::Floor => 0.0.into(),
        Unary::Sin => a.cos() * da,
        Unary::Cos => -(a.sin() * da),
        Unary::Exp => value * da,
        Unary::Ln => da / a,
        Unary::Tanh => (1.0 - value * value) * da,
        Unary::Relu => a.select(da, 0.0),
        Unary::Elu => a.select(1.0, value + 1.0) * da,
        Unary::Sigmoid => value * (1.0 - value) * da,
    }
}

fn differentiate_binary(op: Binary, value: &Expr, arguments: &[Expr], tangents: &[Expr]) -> Expr {
    let a = &arguments[0];
    let da = &tangents[0];
    let b = &arguments[1];
    let db = &tangents[1];
    match op {
        Binary::Add => da + db,
        Binary::Sub => da - db,
        Binary::Mul => da * b + a * db,
        Binary::Div => (da - value * db) / b,
        Binary::Min => a.less(b).select(da, db),
        Binary::Max => b.less(a).select(da, db),
        Binary::Less | Binary::AtMost => 0.0.into(),
        Binary::Atan2 => (b * da - a * db) / (a * a + b * b),
        Binary::Pow => guard_zero_tangent(da, b * a.pow(b - 1.0) * da) + value * a.ln() * db,
    }
}

/// `derivative`, or 0 where `inner_derivative` is 0. This avoids `0·∞` in terms such as the drag
/// `v·√(v² + w²)`, which is differentiable at the origin.
fn guard_zero_tangent(inner_derivative: &Expr, derivative: Expr) -> Expr {
    inner_derivative.abs().at_most(0.0).select(0.0, derivative)
}
