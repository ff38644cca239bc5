//! Numbers held as an unevaluated sum `high + low`, which gives single precision twice its digits.
//!
//! A compensated number is an ordinary [`Expr`]. The operations below keep its low part, and any other
//! operation reads the rounded sum. So a formula needs no change to run on one.

use std::f64::consts::TAU;

use trimtab_runtime::{Binary, Unary};

use crate::Expr;
use crate::expr::Op;

/// Multiplying by `2¹² + 1` splits a 24-bit significand into halves whose products are exact.
const SPLITTER: f32 = 4097.0;
/// `k·x` is computed as `x + (k − 1)·x` if `k` is this close to 1, as in a slow discrete-time pole.
const NEAR_ONE: f64 = 0.25;
/// The relative error of a clock, by which `floor` is biased so that an integer never rounds down.
const CLOCK_ERROR: f64 = 1e-13;

/// Which operations keep the low part.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Precision {
    /// Sums, differences, selections, and products with a factor near 1.
    State,
    /// Also all other products, `floor`, and the argument reduction of `sin` and `cos`.
    Clock,
}

impl Expr {
    /// `high + low`, for a state whose increments are far smaller than its value.
    pub fn compensated(high: impl Into<Self>, low: impl Into<Self>) -> Self {
        Self::join_parts(Precision::State, high.into(), low.into())
    }

    /// `high + low`, for a time that grows without bound. Periodic functions of it keep their phase.
    pub fn clock(high: impl Into<Self>, low: impl Into<Self>) -> Self {
        Self::join_parts(Precision::Clock, high.into(), low.into())
    }

    /// Whether this expression has a low part.
    pub fn is_compensated(&self) -> bool {
        self.get_precision().is_some()
    }

    /// The high part and the low part. A constant is split at single precision.
    pub fn get_parts(&self) -> (Self, Self) {
        match *self.op() {
            Op::Compensated(_) => (self.arguments()[0].clone(), self.arguments()[1].clone()),
            Op::Constant(value) if (value as f32).is_finite() => {
                let high = f64::from(value as f32);
                (high.into(), (value - high).into())
            }
            _ => (self.clone(), 0.0.into()),
        }
    }

    /// The rounded value and its rounding error: the parts to store from one step to the next.
    pub fn normalise_parts(&self) -> (Self, Self) {
        let (high, low) = self.get_parts();
        if !self.is_compensated() {
            return (high, low);
        }
        let sum = &high + &low;
        (sum.clone(), low - (sum - high))
    }

    /// The rounded sum `high + low`, which has no low part.
    #[must_use]
    pub fn round_to_single(&self) -> Self {
        if self.is_compensated() {
            &self.arguments()[0] + &self.arguments()[1]
        } else {
            self.clone()
        }
    }

    /// `self + increment`. A compensated number adds `increment` to its low part, in one operation.
    #[must_use]
    pub fn add_increment(&self, increment: Self) -> Self {
        match self.get_precision() {
            Some(precision) => {
                let (high, low) = self.get_parts();
                Self::join_parts(precision, high, low + increment.round_to_single())
            }
            None => self + increment,
        }
    }

    fn get_precision(&self) -> Option<Precision> {
        if let Op::Compensated(precision) = self.op() { Some(*precision) } else { None }
    }

    pub(crate) fn join_parts(precision: Precision, high: Self, low: Self) -> Self {
        match high.as_constant().zip(low.as_constant()) {
            Some((high, low)) => (high + low).into(),
            None => Self::node(Op::Compensated(precision), vec![high, low]),
        }
    }
}

/// `op(a)`, if `a` is compensated and `op` uses its low part.
pub(crate) fn apply_unary(op: Unary, a: &Expr) -> Option<Expr> {
    let precision = a.get_precision()?;
    let (high, low) = a.get_parts();
    match (op, precision) {
        (Unary::Neg, _) => Some(Expr::join_parts(precision, -high, -low)),
        (Unary::Floor, Precision::Clock) => {
            let integer_part = high.floor();
            let correction = ((&high - &integer_part) + (low + CLOCK_ERROR * high.abs())).floor();
            // A compensated sum, since the correction can be −1 while `integer_part` is still small.
            Some(add(precision, Binary::Add, &integer_part, &correction))
        }
        (Unary::Sin | Unary::Cos, Precision::Clock) => {
            let (turns, error) = (a / TAU).get_parts();
            Some((TAU * ((&turns - turns.floor()) + error)).unary(op))
        }
        _ => None,
    }
}

/// `op(a, b)`, if either is compensated and `op` uses its low part.
pub(crate) fn apply_binary(op: Binary, a: &Expr, b: &Expr) -> Option<Expr> {
    let precision = a.get_precision().max(b.get_precision())?;
    match op {
        Binary::Add | Binary::Sub => Some(add(precision, op, a, b)),
        Binary::Mul if precision == Precision::Clock => Some(multiply_exactly(a, b)),
        Binary::Mul => {
            let (value, factor) = if a.is_compensated() { (a, b) } else { (b, a) };
            Some(value + subtract_one(factor)? * value.round_to_single())
        }
        Binary::Min => apply_select(&a.less(b), a, b),
        Binary::Max => apply_select(&b.less(a), a, b),
        _ => None,
    }
}

/// The selection of both parts, if either arm is compensated.
pub(crate) fn apply_select(condition: &Expr, if_true: &Expr, if_false: &Expr) -> Option<Expr> {
    let precision = if_true.get_precision().max(if_false.get_precision())?;
    let (true_high, true_low) = if_true.get_parts();
    let (false_high, false_low) = if_false.get_parts();
    let high = condition.select(true_high, false_high);
    let low = condition.select(true_low, false_low);
    Some(Expr::join_parts(precision, high, low))
}

/// `a ± b`, with the rounding error of the high parts' sum added to the low part.
fn add(precision: Precision, op: Binary, a: &Expr, b: &Expr) -> Expr {
    let (a_high, a_low) = a.get_parts();
    let (b_high, b_low) = b.get_parts();
    let sum = a_high.binary(op, &b_high);
    // Knuth's two-sum, which is exact for operands of any size.
    let b_rounded = &sum - &a_high;
    let b_error = if op == Binary::Add { b_high - &b_rounded } else { -(b_high + &b_rounded) };
    let error = (a_high - (&sum - b_rounded)) + b_error;
    Expr::join_parts(precision, sum, a_low.binary(op, b_low) + error)
}

/// Dekker's product, which needs no fused multiply-add.
fn multiply_exactly(a: &Expr, b: &Expr) -> Expr {
    let (a_high, a_low) = a.get_parts();
    let (b_high, b_low) = b.get_parts();
    let (a1, a2) = split_significand(&a_high);
    let (b1, b2) = split_significand(&b_high);
    let product = &a_high * &b_high;
    let error = (&a1 * &b1 - &product) + &a1 * &b2 + &a2 * &b1 + &a2 * &b2;
    Expr::clock(product, error + (a_high * b_low + a_low * b_high))
}

/// Veltkamp's split of `value` into two parts of 12 significant bits each.
fn split_significand(value: &Expr) -> (Expr, Expr) {
    let upper = match value.as_constant() {
        Some(value) => f64::from(f32::from_bits((value as f32).to_bits() & !0xfff)).into(),
        None => {
            let scaled = f64::from(SPLITTER) * value;
            &scaled - (&scaled - value)
        }
    };
    let lower = value - &upper;
    (upper, lower)
}

/// `factor − 1` without cancellation, for a constant near 1 or a formula `1 ± z`.
fn subtract_one(factor: &Expr) -> Option<Expr> {
    let is_one = |term: &Expr| term.as_constant() == Some(1.0);
    match (factor.op(), factor.arguments()) {
        (Op::Constant(value), _) if (value - 1.0).abs() < NEAR_ONE => Some((value - 1.0).into()),
        (Op::Binary(Binary::Add), [a, b]) if is_one(b) => Some(a.clone()),
        (Op::Binary(op @ (Binary::Add | Binary::Sub)), [a, b]) if is_one(a) => {
            Some(Expr::from(0.0).binary(*op, b))
        }
        _ => None,
    }
}

/// A new symbol for each entry of `compensated`, with a low part where that entry is true.
pub fn create_compensated_symbols(compensated: &[bool]) -> Vec<Expr> {
    let create = |flag: &bool| match flag {
        true => Expr::compensated(Expr::symbol(), Expr::symbol()),
        false => Expr::symbol(),
    };
    compensated.iter().map(create).collect()
}

/// Splits `values` for storage in `variables`: a high part for each, and a low part for each compensated
/// variable. `split` is [`Expr::get_parts`] or [`Expr::normalise_parts`].
pub fn split_for_storage(
    variables: &[Expr],
    values: &[Expr],
    split: fn(&Expr) -> (Expr, Expr),
) -> (Vec<Expr>, Vec<Expr>) {
    let mut highs = Vec::new();
    let mut lows = Vec::new();
    for (variable, value) in variables.iter().zip(values) {
        if variable.is_compensated() {
            let (high, low) = split(value);
            highs.push(high);
            lows.push(low);
        } else {
            highs.push(value.round_to_single());
        }
    }
    (highs, lows)
}
