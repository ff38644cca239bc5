//! Expressions as formulas that read back as the same graph.

use rustc_hash::FxHashMap;
use trimtab_runtime::{Binary, Unary};

use crate::expr::{NodeId, Op, fold_graph};
use crate::parse::{COMPARISON_PRECEDENCE, SIGN_PRECEDENCE, get_precedence};
use crate::{Expr, Formula};

/// A subexpression longer than this many bytes gets a name, which also keeps the nesting within the parser's limit.
const MAX_INLINE_LEN: usize = 100;
/// A subexpression of at most this many bytes is repeated inline, even if it has several uses.
const MAX_REPEATED_LEN: usize = 12;
/// The precedence of a name, a number or a call.
const ATOM_PRECEDENCE: u8 = u8::MAX;

/// Formulas as text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PrintedFormulas {
    /// Named subexpressions as `(name, formula)`, each after those that it uses.
    pub definitions: Vec<(String, String)>,
    /// The formulas, in terms of the symbols and the `definitions`.
    pub formulas: Vec<String>,
}

/// The text of a subexpression, with the precedence `level` of its root operator.
#[derive(Clone)]
struct Fragment {
    text: String,
    level: u8,
    is_condition: bool,
}

impl PrintedFormulas {
    /// Prints `formulas` in the named `symbols`. Definitions are named `prefix` plus a number.
    ///
    /// Returns `None` if a formula contains another symbol, a block operation or a network activation.
    pub fn new(formulas: &[Formula], symbols: &[(String, Expr)], prefix: &str) -> Option<Self> {
        let roots: Vec<_> = formulas.iter().map(|formula| formula.value.clone()).collect();
        let mut use_counts: FxHashMap<NodeId, usize> = FxHashMap::default();
        let mut count_use = |node: &Expr| *use_counts.entry(node.id()).or_default() += 1;
        fold_graph(&roots, |node, _: &[()]| node.arguments().iter().for_each(&mut count_use));
        roots.iter().for_each(count_use);

        let names: FxHashMap<_, _> = symbols.iter().map(|(name, x)| (x.id(), name)).collect();
        let mut definitions = Vec::new();
        let texts = fold_graph(&roots, |node, arguments: &[Option<Fragment>]| {
            let arguments: Vec<_> = arguments.iter().cloned().collect::<Option<_>>()?;
            let fragment = match node.op() {
                Op::Symbol => return Some(Fragment::atom(names.get(&node.id())?.as_str())),
                Op::Constant(value) => return Some(Fragment::number(*value)),
                op => Fragment::from_operation(op, &arguments)?,
            };
            let max_len =
                if use_counts[&node.id()] > 1 { MAX_REPEATED_LEN } else { MAX_INLINE_LEN };
            if fragment.text.len() <= max_len {
                return Some(fragment);
            }
            let name = format!("{prefix}{}", definitions.len() + 1);
            definitions.push((name.clone(), fragment.text));
            Some(Fragment { is_condition: fragment.is_condition, ..Fragment::atom(name) })
        });
        let finish = |(text, formula): (Option<Fragment>, &Formula)| {
            Some(if formula.is_condition { text?.format_condition() } else { text?.text })
        };
        let formulas = texts.into_iter().zip(formulas).map(finish).collect::<Option<_>>()?;
        Some(Self { definitions, formulas })
    }
}

impl Fragment {
    fn atom(text: impl Into<String>) -> Self {
        Self { text: text.into(), level: ATOM_PRECEDENCE, is_condition: false }
    }

    fn number(value: f64) -> Self {
        let text = format!("{value:?}").trim_end_matches(".0").to_owned();
        Self {
            level: if value.is_sign_negative() { SIGN_PRECEDENCE } else { ATOM_PRECEDENCE },
            ..Self::atom(text)
        }
    }

    fn from_operation(op: &Op, x: &[Self]) -> Option<Self> {
        let call = |name: &str| {
            let arguments: Vec<_> = x.iter().map(|argument| argument.text.as_str()).collect();
            Self::atom(format!("{name}({})", arguments.join(", ")))
        };
        Some(match op {
            Op::Unary(Unary::Neg) => Self {
                level: SIGN_PRECEDENCE,
                ..Self::atom(format!("-{}", x[0].parenthesise(SIGN_PRECEDENCE + 1)))
            },
            Op::Unary(Unary::Relu | Unary::Elu | Unary::Sigmoid) => return None,
            Op::Binary(Binary::Add) => Self::infix(x, "+"),
            Op::Binary(Binary::Sub) => Self::infix(x, "-"),
            Op::Binary(Binary::Mul) => Self::infix(x, "*"),
            Op::Binary(Binary::Div) => Self::infix(x, "/"),
            Op::Binary(Binary::Less) => Self::infix(x, "<"),
            Op::Binary(Binary::AtMost) => Self::infix(x, "<="),
            Op::Binary(Binary::Pow) => {
                let [base, power] =
                    [&x[0], &x[1]].map(|operand| operand.parenthesise(ATOM_PRECEDENCE));
                Self { level: SIGN_PRECEDENCE, ..Self::atom(format!("{base}^{power}")) }
            }
            Op::Unary(op) => call(&format!("{op:?}").to_lowercase()),
            Op::Binary(op) => call(&format!("{op:?}").to_lowercase()),
            Op::Select => Self::atom(format!(
                "select({}, {}, {})",
                x[0].format_condition(),
                x[1].text,
                x[2].text
            )),
            _ => return None,
        })
    }

    fn infix(x: &[Self], operator: &str) -> Self {
        let level = get_precedence(operator).expect("an operator of the parser");
        let is_condition = level == COMPARISON_PRECEDENCE;
        // Conditions cannot be compared until arithmetic has made numbers of them.
        let format_operand = |operand: &Self, level: u8| match is_condition && operand.is_condition
        {
            true => format!("1*{}", operand.parenthesise(ATOM_PRECEDENCE)),
            false => operand.parenthesise(level),
        };
        let space = if matches!(operator, "*" | "/") { "" } else { " " };
        let text = format!(
            "{}{space}{operator}{space}{}",
            format_operand(&x[0], level),
            format_operand(&x[1], level + 1)
        );
        Self { text, level, is_condition }
    }

    /// The text, in parentheses if its precedence is below `level`.
    fn parenthesise(&self, level: u8) -> String {
        if self.level < level { format!("({})", self.text) } else { self.text.clone() }
    }

    fn format_condition(&self) -> String {
        if self.is_condition { self.text.clone() } else { format!("0 < {}", self.text) }
    }
}
