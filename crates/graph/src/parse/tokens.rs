//! Splits a formula into numbers, identifiers and operators.

use std::ops::Range;

use super::FormulaError;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Number(f64),
    Identifier(&'a str),
    Operator(&'static str),
    End,
}

pub(super) const KEYWORDS: [&str; 3] = ["and", "or", "not"];

/// Operators and punctuation. Longer ones come before their prefixes.
const OPERATORS: [&str; 16] =
    ["<=", ">=", "==", "!=", "<", ">", "+", "-", "*", "/", "^", "(", ")", "[", "]", ","];

/// Spellings from other languages and from typeset equations.
const ALIASES: [(&str, &str); 9] = [
    ("–", "-"),
    ("**", "^"),
    ("&&", "and"),
    ("||", "or"),
    ("−", "-"),
    ("·", "*"),
    ("×", "*"),
    ("≤", "<="),
    ("≥", ">="),
];

fn is_identifier_start(c: char) -> bool {
    c.is_alphabetic() || c == '_'
}

fn is_identifier_part(c: char) -> bool {
    is_identifier_start(c) || c.is_ascii_digit()
}

/// Whether `text` is an identifier: letters, digits and `_`, with no digit first.
pub fn is_identifier(text: &str) -> bool {
    text.starts_with(is_identifier_start) && text.chars().all(is_identifier_part)
}

/// The tokens with their byte ranges. The last one is `End`.
pub(super) fn tokenise(text: &str) -> Result<Vec<(Token<'_>, Range<usize>)>, FormulaError> {
    let mut tokens = Vec::new();
    let mut rest = text.trim_start();
    while let Some(first) = rest.chars().next() {
        let start = text.len() - rest.len();
        let (token, len) = read_token(rest).ok_or_else(|| {
            let help = "formulas use + - * / ^, comparisons, `and`, `or`, `not` and functions";
            FormulaError::new(
                start..start + first.len_utf8(),
                format!("unexpected {first:?}"),
                help,
            )
        })?;
        tokens.push((token, start..start + len));
        rest = rest[len..].trim_start();
    }
    tokens.push((Token::End, text.len()..text.len()));
    Ok(tokens)
}

fn read_token(text: &str) -> Option<(Token<'_>, usize)> {
    let mut spellings = ALIASES.into_iter().chain(OPERATORS.map(|operator| (operator, operator)));
    if let Some((spelling, operator)) = spellings.find(|(spelling, _)| text.starts_with(spelling)) {
        return Some((Token::Operator(operator), spelling.len()));
    }
    if text.starts_with(is_identifier_start) {
        let name = text.split(|c| !is_identifier_part(c)).next()?;
        let keyword = KEYWORDS.into_iter().find(|keyword| *keyword == name);
        return Some((keyword.map_or(Token::Identifier(name), Token::Operator), name.len()));
    }
    let after_digits = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    let rest = after_digits
        .strip_prefix(['e', 'E'])
        .map(|exponent| exponent.strip_prefix(['+', '-']).unwrap_or(exponent))
        .filter(|digits| digits.starts_with(|c: char| c.is_ascii_digit()))
        .map_or(after_digits, |digits| digits.trim_start_matches(|c: char| c.is_ascii_digit()));
    let len = text.len() - rest.len();
    Some((Token::Number(text[..len].parse().ok()?), len))
}
