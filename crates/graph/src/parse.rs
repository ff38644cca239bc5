//! The formula language of scenario files.

mod functions;
mod parser;
mod tokens;
mod vectors;

use std::ops::Range;

pub use functions::is_reserved;
pub(crate) use parser::{COMPARISON_PRECEDENCE, SIGN_PRECEDENCE, get_precedence};
use tokens::Token;
pub use tokens::is_identifier;

use crate::Expr;

/// An error in a formula, with its location.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct FormulaError {
    /// The cause.
    pub message: String,
    /// A suggested remedy.
    pub help: String,
    /// The offending bytes of the formula.
    pub span: Range<usize>,
}

impl FormulaError {
    fn new(span: Range<usize>, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { message: message.into(), help: help.into(), span }
    }
}

/// A number, a condition, or a vector of either. Conditions are typed, so that `a < b < c` is an error.
#[derive(Clone)]
pub struct Formula {
    /// The value; 1 or 0 for a condition.
    pub value: Expr,
    /// Whether the formula is a condition rather than a number.
    pub is_condition: bool,
    /// The entries of a vector after the first, which is `value`.
    tail: Vec<Expr>,
    /// The number of vector entries computed while parsing. A short formula can expand to many operations.
    pub operation_count: usize,
}

impl From<Expr> for Formula {
    fn from(value: Expr) -> Self {
        Self { value, is_condition: false, tail: Vec::new(), operation_count: 0 }
    }
}

impl Formula {
    /// Parses the scalar formula `text`, in which the names of `scope` may occur.
    ///
    /// # Errors
    /// On bad syntax, an unknown name, a constant part that is not finite, deep nesting, or a vector.
    pub fn parse(text: &str, scope: &[(String, Self)]) -> Result<Self, FormulaError> {
        let formula = Self::parse_vector(text, scope)?;
        if !formula.tail.is_empty() {
            let message =
                format!("this is a vector of {}, where one value is needed", formula.len());
            return Err(FormulaError::new(
                0..text.len(),
                message,
                "take an entry as in `v[1]`, use `sum` or `norm`, or give the signal a `size`",
            ));
        }
        Ok(formula)
    }

    /// Parses `text` like [`parse`](Self::parse), but also accepts a vector.
    ///
    /// # Errors
    /// As [`parse`](Self::parse).
    pub fn parse_vector(text: &str, scope: &[(String, Self)]) -> Result<Self, FormulaError> {
        parser::parse_formula(text, scope)
    }

    /// The identifiers in `text`; none if `text` has an invalid token.
    pub fn list_identifiers(text: &str) -> impl Iterator<Item = &str> {
        tokens::tokenise(text).into_iter().flatten().filter_map(|(token, _)| match token {
            Token::Identifier(name) => Some(name),
            _ => None,
        })
    }

    /// A condition with this value.
    pub fn condition(value: Expr) -> Self {
        Self { is_condition: true, ..value.into() }
    }

    /// The entries of the vector. A scalar has one.
    pub fn entries(&self) -> Vec<Expr> {
        [std::slice::from_ref(&self.value), &self.tail].concat()
    }

    fn len(&self) -> usize {
        1 + self.tail.len()
    }

    fn from_entries(mut entries: Vec<Expr>, is_condition: bool) -> Self {
        Self { value: entries.remove(0), is_condition, tail: entries, operation_count: 0 }
    }
}

/// The entry of `known` that `name` most likely misspells, by edit distance.
pub fn find_closest_name<'a>(
    name: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    let tolerance = name.chars().count() / 3 + 1;
    let name = name.to_lowercase();
    let scored = known.into_iter().map(|k| (strsim::osa_distance(&name, &k.to_lowercase()), k));
    let close = scored.filter(|(distance, _)| *distance <= tolerance && *distance < name.len());
    close.min_by_key(|(distance, _)| *distance).map(|(_, known)| known)
}
