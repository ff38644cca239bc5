//! Symbolic functions: expressions whose symbols can be substituted.

use rustc_hash::FxHashMap;

use crate::expr::fold_graph;
use crate::{Expr, create_symbols};

/// Expressions in some symbols, which can be replaced by other expressions.
#[derive(Clone)]
pub struct Function {
    inputs: Vec<Expr>,
    outputs: Vec<Expr>,
}

impl Function {
    /// `outputs` as a function of the symbols `inputs`.
    pub fn new(inputs: Vec<Expr>, outputs: Vec<Expr>) -> Self {
        Self { inputs, outputs }
    }

    /// The function that `body` computes from `count` symbolic arguments.
    pub fn trace(count: usize, body: impl FnOnce(&[Expr]) -> Vec<Expr>) -> Self {
        let inputs = create_symbols(count);
        Self { outputs: body(&inputs), inputs }
    }

    /// Extracts the largest subexpressions of `outputs` that do not depend on the symbols `variables`.
    /// Returns those invariants, and `outputs` as a function of `variables` followed by the invariants.
    pub fn hoist_invariants(variables: &[Expr], outputs: &[Expr]) -> (Vec<Expr>, Self) {
        let mut invariants = Vec::new();
        let mut inputs = variables.to_vec();
        let mut placeholders = FxHashMap::default();
        let mut hoist = |value: &Expr| {
            if value.as_constant().is_some() {
                return value.clone();
            }
            let declare = || {
                invariants.push(value.clone());
                inputs.push(Expr::symbol());
                inputs[inputs.len() - 1].clone()
            };
            placeholders.entry(value.id()).or_insert_with(declare).clone()
        };
        // An entry of `rewritten` is `None` where the original is invariant.
        let mut substitute = |originals: &[Expr], rewritten: &[Option<Expr>]| -> Vec<Expr> {
            let pairs = originals.iter().zip(rewritten);
            pairs.map(|(original, new)| new.clone().unwrap_or_else(|| hoist(original))).collect()
        };
        let dependent = fold_graph(outputs, |node, arguments: &[Option<Expr>]| {
            if arguments.iter().any(Option::is_some) {
                Some(node.with_arguments(&substitute(node.arguments(), arguments)))
            } else {
                variables.iter().find(|symbol| symbol.is_same_node(node)).cloned()
            }
        });
        let outputs = substitute(outputs, &dependent);
        (invariants, Self { inputs, outputs })
    }

    /// The symbols that stand for the arguments.
    pub fn inputs(&self) -> &[Expr] {
        &self.inputs
    }

    /// The results, in terms of [`inputs`](Self::inputs).
    pub fn outputs(&self) -> &[Expr] {
        &self.outputs
    }

    /// Substitutes the concatenated `arguments` for the inputs, and simplifies the results.
    ///
    /// # Panics
    /// If the number of arguments is wrong.
    pub fn call(&self, arguments: &[&[Expr]]) -> Vec<Expr> {
        let arguments = arguments.concat();
        assert_eq!(arguments.len(), self.inputs.len(), "wrong number of arguments");
        let substitutions: FxHashMap<_, _> =
            self.inputs.iter().map(Expr::id).zip(arguments).collect();
        fold_graph(&self.outputs, |node, arguments| {
            substitutions.get(&node.id()).cloned().unwrap_or_else(|| node.with_arguments(arguments))
        })
    }
}
