//! Arithmetic operators, elementary functions and Boolean logic on expressions.

use std::f64::consts::TAU;
use std::iter::Sum;
use std::ops::{Add, Div, Mul, Neg, Sub};

use trimtab_runtime::{Binary, Unary};

use crate::Expr;

macro_rules! impl_arithmetic {
    ($($op:ident $method:ident),*) => {$(
        impl_arithmetic!(@ $op $method: Expr, Expr; Expr, &Expr; &Expr, Expr; &Expr, &Expr);
        impl_arithmetic!(@ $op $method: Expr, f64; &Expr, f64; f64, Expr; f64, &Expr);
    )*};
    (@ $op:ident $method:ident: $($left:ty, $right:ty);*) => {$(
        impl $op<$right> for $left {
            type Output = Expr;
            fn $method(self, other: $right) -> Expr {
                Expr::from(self).binary(Binary::$op, other)
            }
        }
    )*};
}

impl_arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl Neg for &Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        self.unary(Unary::Neg)
    }
}

impl Neg for Expr {
    type Output = Expr;
    fn neg(self) -> Expr {
        -&self
    }
}

impl Sum for Expr {
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        terms.fold(0.0.into(), |sum, term| sum + term)
    }
}

macro_rules! define_functions {
    ($($name:ident $op:ident),*; $($name2:ident $op2:ident),*) => {
        $(#[doc = concat!("Applies [`Unary::", stringify!($op), "`].")]
        pub fn $name(&self) -> Self {
            self.unary(Unary::$op)
        })*
        $(#[doc = concat!("Applies [`Binary::", stringify!($op2), "`].")]
        pub fn $name2(&self, other: impl Into<Self>) -> Self {
            self.binary(Binary::$op2, other)
        })*
    };
}

impl Expr {
    define_functions!(
        abs Abs, sqrt Sqrt, floor Floor, sin Sin, cos Cos, exp Exp, ln Ln, tanh Tanh;
        min Min, max Max, less Less, at_most AtMost, atan2 Atan2, pow Pow
    );

    /// The nearest value in `[low, high]`; `low` for NaN.
    pub fn clamp(&self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    /// −1, 0 or 1.
    pub fn sign(&self) -> Self {
        Self::from(0.0).less(self) - self.less(0.0)
    }

    /// This angle, wrapped to [−π, π].
    pub fn wrap_angle(&self) -> Self {
        self - TAU * (self / TAU + 0.5).floor()
    }

    /// `self − other`, wrapped to [−π, π] if `is_angle`.
    pub fn compute_difference(&self, other: impl Into<Self>, is_angle: bool) -> Self {
        let difference = self - other.into();
        if is_angle { difference.wrap_angle() } else { difference }
    }

    /// Whether both conditions hold.
    pub fn and(&self, other: impl Into<Self>) -> Self {
        self * other.into()
    }

    /// Whether either condition holds.
    pub fn or(&self, other: impl Into<Self>) -> Self {
        match self.as_constant() {
            Some(0.0) => other.into(),
            _ => self.max(other),
        }
    }

    /// The negation of this condition.
    pub fn not(&self) -> Self {
        1.0 - self
    }

    /// Whether this is a number that single precision can hold: neither NaN nor infinite.
    pub fn is_finite(&self) -> Self {
        self.abs().at_most(f64::from(f32::MAX))
    }

    /// Whether the sum of the absolute `values` is finite.
    pub fn all_finite<'a>(values: impl IntoIterator<Item = &'a Self>) -> Self {
        values.into_iter().map(Self::abs).sum::<Self>().is_finite()
    }

    /// Whether every condition holds.
    pub fn all(conditions: impl IntoIterator<Item = Self>) -> Self {
        conditions.into_iter().fold(1.0.into(), |all, condition| all.and(condition))
    }

    /// Whether some condition holds.
    pub fn any(conditions: impl IntoIterator<Item = Self>) -> Self {
        conditions.into_iter().fold(0.0.into(), |any, condition| any.or(condition))
    }
}
