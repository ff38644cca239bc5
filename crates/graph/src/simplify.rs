//! Constructors that fold constants, zeros and ones as the graph is built.

use trimtab_runtime::{Binary, Unary};

use crate::expr::Op;
use crate::{Expr, compensated};

/// Integer exponents up to this magnitude become products, which are also valid for negative bases.
const MAX_INTEGER_POWER: f64 = 1024.0;

impl Expr {
    /// `op(self)`.
    pub fn unary(&self, op: Unary) -> Self {
        if let Some(result) = compensated::apply_unary(op, self) {
            return result;
        }
        match (op, self.op()) {
            (_, Op::Constant(value)) => op.apply([*value])[0].into(),
            (Unary::Copy, _) => self.clone(),
            (Unary::Neg, Op::Unary(Unary::Neg)) => self.arguments()[0].clone(),
            (Unary::Floor, _) => Self::node(Op::Unary(op), vec![self.restore_division()]),
            _ => Self::node(Op::Unary(op), vec![self.clone()]),
        }
    }

    /// `op(self, other)`.
    pub fn binary(&self, op: Binary, other: impl Into<Self>) -> Self {
        self.simplify_binary(op, other.into())
    }

    /// The body of [`binary`](Self::binary). It is not generic, so it is compiled once.
    fn simplify_binary(&self, op: Binary, other: Self) -> Self {
        use Binary::{Add, Div, Max, Min, Mul, Pow, Sub};
        match (op, self.as_constant(), other.as_constant()) {
            (Pow, _, Some(power)) if power.fract() == 0.0 && power.abs() <= MAX_INTEGER_POWER => {
                self.integer_power(power as i32)
            }
            (Pow, _, Some(0.5)) => self.sqrt(),
            (_, Some(a), Some(b)) => op.apply([a], [b])[0].into(),
            (Add | Sub, _, Some(0.0)) | (Mul | Div, _, Some(1.0)) => self.clone(),
            (Min, _, Some(f64::INFINITY)) | (Max, _, Some(f64::NEG_INFINITY)) => self.clone(),
            (Add, Some(0.0), _) | (Mul, Some(1.0), _) => other,
            (Mul | Div, Some(0.0), _) | (Mul, _, Some(0.0)) => 0.0.into(),
            (Sub, Some(0.0), _) | (Mul, Some(-1.0), _) => -other,
            (Mul | Div, _, Some(-1.0)) => -self,
            (Div, _, Some(divisor)) if divisor != 0.0 => self * (1.0 / divisor),
            (Sub, ..) if self.is_same_node(&other) => 0.0.into(),
            (Binary::Less | Binary::AtMost, ..) => {
                Self::node(Op::Binary(op), vec![self.restore_division(), other.restore_division()])
            }
            _ => compensated::apply_binary(op, self, &other)
                .unwrap_or_else(|| Self::node(Op::Binary(op), vec![self.clone(), other])),
        }
    }

    /// A correctly rounded quotient, where `/` would multiply by the reciprocal of a constant.
    pub fn divide_exactly(&self, divisor: impl Into<Self>) -> Self {
        self.simplify_quotient(divisor.into())
    }

    fn simplify_quotient(&self, divisor: Self) -> Self {
        match (self.as_constant(), divisor.as_constant()) {
            (None, Some(value)) if value.abs().log2().fract() != 0.0 => {
                Self::node(Op::Binary(Binary::Div), vec![self.clone(), divisor])
            }
            _ => self / divisor,
        }
    }

    /// Turns `a·(1/n)` back into `a/n` for an integer `n`: `41·(1/41)` rounds to less than 1, and a
    /// floor or a comparison would amplify that last bit to an error of 1.
    fn restore_division(&self) -> Self {
        let Op::Binary(op) = self.op() else { return self.clone() };
        let [a, b] = [0, 1].map(|index| &self.arguments()[index]);
        match (op, b.as_constant()) {
            (Binary::Mul, Some(factor)) if factor == factor.recip().round().recip() => {
                a.divide_exactly(factor.recip().round())
            }
            (Binary::Add | Binary::Sub, Some(_)) if matches!(a.op(), Op::Binary(Binary::Mul)) => {
                self.with_arguments(&[a.restore_division(), b.clone()])
            }
            _ => self.clone(),
        }
    }

    /// `if_true` where this condition holds, `if_false` elsewhere. Both are always computed.
    pub fn select(&self, if_true: impl Into<Self>, if_false: impl Into<Self>) -> Self {
        self.simplify_select(if_true.into(), if_false.into())
    }

    fn simplify_select(&self, if_true: Self, if_false: Self) -> Self {
        let is_same_constant =
            if_true.as_constant().is_some() && if_true.as_constant() == if_false.as_constant();
        match self.as_constant() {
            Some(condition) if condition > 0.0 => if_true,
            Some(_) => if_false,
            None if is_same_constant || if_true.is_same_node(&if_false) => if_true,
            None => compensated::apply_select(self, &if_true, &if_false)
                .unwrap_or_else(|| Self::node(Op::Select, vec![self.clone(), if_true, if_false])),
        }
    }

    /// The root operation of this expression, applied to `arguments`.
    #[must_use]
    pub fn with_arguments(&self, arguments: &[Self]) -> Self {
        if self.arguments().iter().zip(arguments).all(|(old, new)| old.is_same_node(new)) {
            return self.clone();
        }
        match self.op() {
            Op::Unary(op) => arguments[0].unary(*op),
            Op::Binary(Binary::Div) if self.arguments()[1].as_constant().is_some() => {
                arguments[0].divide_exactly(&arguments[1])
            }
            Op::Binary(op) => arguments[0].binary(*op, &arguments[1]),
            Op::Select => arguments[0].select(&arguments[1], &arguments[2]),
            Op::Compensated(precision) => {
                Self::join_parts(*precision, arguments[0].clone(), arguments[1].clone())
            }
            op => Self::node(op.clone(), arguments.to_vec()),
        }
    }

    fn integer_power(&self, power: i32) -> Self {
        match power {
            ..0 => 1.0 / self.integer_power(-power),
            0 => 1.0.into(),
            _ => {
                let half = self.integer_power(power / 2);
                if power % 2 == 0 { &half * &half } else { &half * &half * self }
            }
        }
    }
}
