//! The expression graph.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use trimtab_runtime::{Binary, Unary};

use crate::block::Block;
use crate::compensated::Precision;

/// A symbolic number. Cloning is cheap, since a clone refers to the same graph node.
///
/// Arithmetic uses the ordinary operators. A condition is a number too: 1 for true, 0 for false.
#[derive(Clone)]
pub struct Expr(Arc<Node>);

struct Node {
    op: Op,
    arguments: Vec<Expr>,
}

#[derive(Clone)]
pub(crate) enum Op {
    Constant(f64),
    Symbol,
    Unary(Unary),
    Binary(Binary),
    Select,
    /// The sum of a high and a low part, which some operations read separately.
    Compensated(Precision),
    /// Has several results, which only `Element` nodes read.
    Block(Block),
    Element(usize),
}

/// Identifies a node for as long as it lives.
pub(crate) type NodeId = usize;

impl Expr {
    pub(crate) fn node(op: Op, arguments: Vec<Self>) -> Self {
        Self(Arc::new(Node { op, arguments }))
    }

    /// A new symbol, distinct from every other.
    pub fn symbol() -> Self {
        Self::node(Op::Symbol, Vec::new())
    }

    /// The value, if this expression is a constant.
    pub fn as_constant(&self) -> Option<f64> {
        match self.op() {
            Op::Constant(value) => Some(*value),
            _ => None,
        }
    }

    /// Whether `self` and `other` are one graph node. Equal formulas that were built separately are not.
    pub fn is_same_node(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// Whether any of `symbols` occurs in this expression.
    pub fn depends_on(&self, symbols: &[Self]) -> bool {
        let found = fold_graph(std::slice::from_ref(self), |node, arguments: &[bool]| {
            arguments.contains(&true) || symbols.iter().any(|symbol| symbol.is_same_node(node))
        });
        found[0]
    }

    /// Whether each expression is a constant plus a linear function of `symbols`, by its form.
    pub fn are_affine(expressions: &[Self], symbols: &[Self]) -> Vec<bool> {
        // The degree of a polynomial, where 2 also stands for any other dependence.
        let degrees = fold_graph(expressions, |node, degrees: &[u8]| match (node.op(), degrees) {
            (Op::Symbol, _) => u8::from(symbols.iter().any(|symbol| symbol.is_same_node(node))),
            (Op::Unary(Unary::Neg), &[a]) | (Op::Binary(Binary::Div), &[a, 0]) => a,
            (Op::Binary(Binary::Add | Binary::Sub), &[a, b]) | (Op::Select, &[0, a, b]) => a.max(b),
            (Op::Binary(Binary::Mul), &[a, b]) => (a + b).min(2),
            _ => 2 * u8::from(degrees.iter().any(|degree| *degree > 0)),
        });
        degrees.into_iter().map(|degree| degree < 2).collect()
    }

    /// Both sides of every comparison in this expression.
    pub fn collect_comparison_operands(&self) -> Vec<Self> {
        let mut operands = Vec::new();
        fold_graph(std::slice::from_ref(self), |node, _: &[()]| {
            if let Op::Binary(Binary::Less | Binary::AtMost) = node.op() {
                operands.extend_from_slice(node.arguments());
            }
        });
        operands
    }

    pub(crate) fn op(&self) -> &Op {
        &self.0.op
    }

    /// The root operation, if it is unary.
    pub fn as_unary(&self) -> Option<Unary> {
        if let Op::Unary(op) = self.op() { Some(*op) } else { None }
    }

    /// The root operation, if it is binary.
    pub fn as_binary(&self) -> Option<Binary> {
        if let Op::Binary(op) = self.op() { Some(*op) } else { None }
    }

    /// Whether the root operation is [`select`](Self::select).
    pub fn is_select(&self) -> bool {
        matches!(self.op(), Op::Select)
    }

    /// The arguments of the root operation.
    pub fn arguments(&self) -> &[Self] {
        &self.0.arguments
    }

    pub(crate) fn id(&self) -> NodeId {
        Arc::as_ptr(&self.0) as NodeId
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Self::node(Op::Constant(value), Vec::new())
    }
}

impl From<&Expr> for Expr {
    fn from(value: &Expr) -> Self {
        value.clone()
    }
}

/// Unlinks nodes in a loop, because recursion would overflow the stack on a long chain.
impl Drop for Node {
    fn drop(&mut self) {
        while let Some(argument) = self.arguments.pop() {
            if let Some(mut orphan) = Arc::into_inner(argument.0) {
                self.arguments.append(&mut orphan.arguments);
            }
        }
    }
}

/// `count` new symbols.
pub fn create_symbols(count: usize) -> Vec<Expr> {
    (0..count).map(|_| Expr::symbol()).collect()
}

/// A constant expression for each of `values`.
pub fn create_constants(values: &[f64]) -> Vec<Expr> {
    values.iter().map(|value| Expr::from(*value)).collect()
}

/// Visits each node under `roots` once, after its arguments, and returns the result of `visit` for each root.
pub fn fold_graph<T: Clone>(roots: &[Expr], mut visit: impl FnMut(&Expr, &[T]) -> T) -> Vec<T> {
    let mut results: FxHashMap<NodeId, T> = FxHashMap::default();
    let mut stack: Vec<(&Expr, bool)> = roots.iter().rev().map(|root| (root, false)).collect();
    let mut arguments = Vec::new();
    while let Some((node, expanded)) = stack.pop() {
        if expanded {
            arguments.clear();
            arguments
                .extend(node.arguments().iter().map(|argument| results[&argument.id()].clone()));
            results.insert(node.id(), visit(node, &arguments));
        } else if !results.contains_key(&node.id()) {
            stack.push((node, true));
            stack.extend(node.arguments().iter().rev().map(|argument| (argument, false)));
        }
    }
    roots.iter().map(|root| results[&root.id()].clone()).collect()
}
