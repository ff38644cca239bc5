//! Interval arithmetic over a graph.

use trimtab_runtime::{Binary, Unary};

use crate::Expr;
use crate::block::Block;
use crate::expr::{Op, fold_graph};

/// `(lower, upper)`.
type Bounds = (f64, f64);

const UNBOUNDED: Bounds = (f64::NEG_INFINITY, f64::INFINITY);

impl Expr {
    /// A lower and an upper bound of each output, for any values of the symbols. They need not be tight.
    pub fn compute_bounds(outputs: &[Self]) -> Vec<(f64, f64)> {
        // A block has bounds for each of its results, and any other node for its one value.
        let bounds = fold_graph(outputs, |node, arguments: &[std::rc::Rc<[Bounds]>]| {
            let argument = |index: usize| arguments[index][0];
            let scalar = match node.op() {
                Op::Constant(value) => (*value, *value),
                Op::Symbol => UNBOUNDED,
                Op::Unary(op) => bound_unary(*op, argument(0)),
                Op::Binary(op) => bound_binary(*op, argument(0), argument(1)),
                Op::Compensated(_) => bound_binary(Binary::Add, argument(0), argument(1)),
                Op::Select => compute_hull(argument(1), argument(2)),
                Op::Element(index) => arguments[0][*index],
                Op::Block(block) => {
                    let inputs: Vec<_> = (0..arguments.len()).map(argument).collect();
                    return bound_block(block, &inputs).into();
                }
            };
            [scalar].into()
        });
        bounds.iter().map(|bounds| bounds[0]).collect()
    }
}

fn compute_hull(a: Bounds, b: Bounds) -> Bounds {
    (a.0.min(b.0), a.1.max(b.1))
}

fn bound_block(block: &Block, inputs: &[Bounds]) -> Vec<Bounds> {
    match block {
        Block::Map { op, .. } => inputs.iter().map(|input| bound_unary(*op, *input)).collect(),
        // Bounded inputs would bound the sum too, but that bound depends on the trained weights.
        Block::Dense { outputs, activation, .. } => {
            vec![bound_unary(*activation, UNBOUNDED); *outputs]
        }
        _ => vec![UNBOUNDED; block.result_count()],
    }
}

fn bound_unary(op: Unary, (low, high): Bounds) -> Bounds {
    let bound_increasing = |low: f64| (op.apply([low])[0], op.apply([high])[0]);
    match op {
        Unary::Neg => (-high, -low),
        Unary::Abs => (low.max(-high).max(0.0), high.max(-low)),
        Unary::Sin | Unary::Cos => (-1.0, 1.0),
        Unary::Sqrt | Unary::Ln if high < 0.0 => UNBOUNDED,
        Unary::Sqrt | Unary::Ln => bound_increasing(low.max(0.0)),
        Unary::Copy
        | Unary::Floor
        | Unary::Exp
        | Unary::Tanh
        | Unary::Relu
        | Unary::Elu
        | Unary::Sigmoid => bound_increasing(low),
    }
}

fn bound_binary(op: Binary, a: Bounds, b: Bounds) -> Bounds {
    match op {
        Binary::Add => (a.0 + b.0, a.1 + b.1),
        Binary::Sub => (a.0 - b.1, a.1 - b.0),
        Binary::Mul => {
            // 0·∞ stands for the product of zero and a finite number.
            let corners = [a.0 * b.0, a.0 * b.1, a.1 * b.0, a.1 * b.1]
                .map(|product| if product.is_nan() { (0.0, 0.0) } else { (product, product) });
            corners.into_iter().fold(corners[0], compute_hull)
        }
        Binary::Div if b.0 > 0.0 || b.1 < 0.0 => {
            bound_binary(Binary::Mul, a, (b.1.recip(), b.0.recip()))
        }
        Binary::Min => (a.0.min(b.0), a.1.min(b.1)),
        Binary::Max => (a.0.max(b.0), a.1.max(b.1)),
        Binary::Less | Binary::AtMost => (0.0, 1.0),
        Binary::Atan2 => (-std::f64::consts::PI, std::f64::consts::PI),
        Binary::Div | Binary::Pow => UNBOUNDED,
    }
}
