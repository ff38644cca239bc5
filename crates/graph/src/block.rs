//! Block operations: those with several results, which compile to loops.

use std::sync::Arc;

use trimtab_runtime::Unary;

use crate::expr::Op;
use crate::{Compiled, Expr, Function, create_compensated_symbols, split_for_storage};

#[derive(Clone)]
pub(crate) enum Block {
    /// The arguments are the inputs; the weights are stored as `Instruction::Dense` reads them.
    Dense { weights: Arc<[f64]>, outputs: usize, activation: Unary },
    /// `op` of each of `len` arguments.
    Map { op: Unary, len: usize },
    /// The arguments are the entries of `a`, `b` and optionally `c`, in row-major order.
    Product { shape: [usize; 3] },
    /// The arguments are the entries of the right-hand side, then of the matrix.
    Solve { size: usize, columns: usize },
    /// Runs `body` `count` times, with its results as the leading arguments of the next iteration.
    Call { body: Arc<Compiled>, count: u32 },
}

impl Block {
    pub(crate) fn result_count(&self) -> usize {
        match self {
            Self::Dense { outputs: len, .. } | Self::Map { len, .. } => *len,
            Self::Product { shape: [rows, _, columns] } => rows * columns,
            Self::Solve { size, columns } => size * columns,
            Self::Call { body, .. } => body.output_registers().len(),
        }
    }

    /// Splits `arguments` into the operands that must each be contiguous in memory.
    pub(crate) fn split_operands<'a, T>(&self, arguments: &'a [T]) -> Vec<&'a [T]> {
        match *self {
            Self::Dense { .. } | Self::Map { .. } => vec![arguments],
            Self::Product { shape: [rows, inner, columns] } => {
                let (a, rest) = arguments.split_at(rows * inner);
                let (b, c) = rest.split_at(inner * columns);
                vec![a, b, c]
            }
            Self::Solve { .. } | Self::Call { .. } => Vec::new(),
        }
    }

    /// Creates the block's node, and returns an element node for each result.
    pub(crate) fn apply(self, arguments: Vec<Expr>) -> Vec<Expr> {
        let result_count = self.result_count();
        let block = Expr::node(Op::Block(self), arguments);
        (0..result_count).map(|index| Expr::node(Op::Element(index), vec![block.clone()])).collect()
    }
}

/// A network layer: `activation(bias[o] + Σᵢ weight(o, i)·x[i])`.
pub fn apply_dense(
    x: &[Expr],
    weight: impl Fn(usize, usize) -> f64,
    bias: &[f64],
    activation: Unary,
) -> Vec<Expr> {
    let outputs = bias.len();
    let input_major = (0..x.len() * outputs).map(|index| weight(index % outputs, index / outputs));
    let weights = input_major.chain(bias.iter().copied()).collect();
    Block::Dense { weights, outputs, activation }.apply(x.to_vec())
}

/// `op` of each value, as a single instruction unless they are all constant.
pub fn apply_elementwise(op: Unary, x: &[Expr]) -> Vec<Expr> {
    if x.iter().all(|value| value.as_constant().is_some()) {
        return x.iter().map(|value| value.unary(op)).collect();
    }
    Block::Map { op, len: x.len() }.apply(x.to_vec())
}

/// Applies `step` to `start` and then to its own result, `count` times in all.
///
/// Loop-invariant subexpressions of `step` are computed once, before the loop. A value that
/// is compensated in `start` stays compensated.
///
/// # Panics
/// If `step` changes the number of values.
pub fn repeat(count: u32, start: &[Expr], step: impl FnOnce(&[Expr]) -> Vec<Expr>) -> Vec<Expr> {
    match count {
        0 => return start.to_vec(),
        1 => return step(start),
        _ => {}
    }
    let is_compensated: Vec<_> = start.iter().map(Expr::is_compensated).collect();
    let carried = create_compensated_symbols(&is_compensated);
    let next = step(&carried);
    assert_eq!(next.len(), start.len(), "a repeated step must keep the number of values");

    let flatten = |values: &[Expr]| {
        let (highs, lows) = split_for_storage(&carried, values, Expr::get_parts);
        [highs, lows].concat()
    };
    let (invariants, body) = Function::hoist_invariants(&flatten(&carried), &flatten(&next));
    let body = Arc::new(Compiled::new(body.inputs(), body.outputs()));
    let mut highs = Block::Call { body, count }.apply([flatten(start), invariants].concat());
    let lows = highs.split_off(start.len());
    let compensated = highs.iter_mut().zip(is_compensated).filter(|(_, flag)| *flag);
    for ((high, _), low) in compensated.zip(lows) {
        *high = Expr::compensated(&*high, low);
    }
    highs
}
