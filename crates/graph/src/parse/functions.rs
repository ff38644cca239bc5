//! The built-in scalar functions and constants of formulas.

use std::f64::consts::PI;
use std::ops::{Range, RangeInclusive};

use super::tokens::KEYWORDS;
use super::{FormulaError, find_closest_name};
use crate::{Expr, dot};

/// The name, the allowed numbers of arguments, and the definition.
type Definition = (&'static str, RangeInclusive<usize>, fn(&[Expr]) -> Expr);

const FUNCTIONS: [Definition; 22] = [
    ("abs", 1..=1, |x| x[0].abs()),
    ("sign", 1..=1, |x| x[0].sign()),
    ("floor", 1..=1, |x| x[0].floor()),
    ("sqrt", 1..=1, |x| x[0].sqrt()),
    ("exp", 1..=1, |x| x[0].exp()),
    ("ln", 1..=1, |x| x[0].ln()),
    ("log", 1..=1, |x| x[0].ln()),
    ("sin", 1..=1, |x| x[0].sin()),
    ("cos", 1..=1, |x| x[0].cos()),
    ("tan", 1..=1, |x| x[0].sin() / x[0].cos()),
    ("asin", 1..=1, |x| x[0].atan2(sqrt_one_minus_square(&x[0]))),
    ("acos", 1..=1, |x| sqrt_one_minus_square(&x[0]).atan2(&x[0])),
    ("atan", 1..=1, |x| x[0].atan2(1.0)),
    ("atan2", 2..=2, |x| x[0].atan2(&x[1])),
    ("tanh", 1..=1, |x| x[0].tanh()),
    ("radians", 1..=1, |x| &x[0] * (PI / 180.0)),
    ("wrap", 1..=1, |x| x[0].wrap_angle()),
    ("hypot", 2..=usize::MAX, |x| dot(x, x).sqrt()),
    ("min", 2..=usize::MAX, |x| x[1..].iter().fold(x[0].clone(), |minimum, x| minimum.min(x))),
    ("max", 2..=usize::MAX, |x| x[1..].iter().fold(x[0].clone(), |maximum, x| maximum.max(x))),
    ("clamp", 3..=3, |x| x[0].clamp(&x[1], &x[2])),
    ("select", 3..=3, |x| x[0].select(&x[1], &x[2])),
];

/// `√(1 − x²)`, without the cancellation near 1.
fn sqrt_one_minus_square(x: &Expr) -> Expr {
    ((1.0 - x) * (1.0 + x)).sqrt()
}

/// Whether `name` is a keyword or a built-in constant.
pub fn is_reserved(name: &str) -> bool {
    KEYWORDS.contains(&name) || get_constant(name).is_some()
}

pub(super) fn get_constant(name: &str) -> Option<f64> {
    matches!(name, "pi" | "π").then_some(PI)
}

pub(super) fn call_function(
    name: &str,
    values: &[Expr],
    span: &Range<usize>,
) -> Result<Expr, FormulaError> {
    let Some((_, arity, function)) = FUNCTIONS.iter().find(|(known, ..)| *known == name) else {
        let names = [
            &FUNCTIONS.map(|(name, ..)| name)[..],
            &super::vectors::FUNCTIONS.map(|(name, ..)| name),
        ]
        .concat();
        let help = match find_closest_name(name, names.iter().copied()) {
            Some(suggestion) => format!("did you mean `{suggestion}`?"),
            None => format!("write products with `*`; the functions are {}", names.join(", ")),
        };
        return Err(FormulaError::new(
            span.clone(),
            format!("unknown function `{name:.40}`"),
            help,
        ));
    };
    if !arity.contains(&values.len()) {
        let message = format!("`{name}` has the wrong number of arguments: {}", values.len());
        let or_more = if arity.start() == arity.end() { "" } else { " or more" };
        let help = format!("give it {}{or_more}", arity.start());
        return Err(FormulaError::new(span.clone(), message, help));
    }
    Ok(function(values))
}
