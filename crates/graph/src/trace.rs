//! A tracing scalar, from which exporters derive the runtime's definitions of the elementary functions.

use std::ops::{Add, Div, Mul, Neg, Sub};

use trimtab_runtime::Real;

/// The operations that [`Real`] requires, and that all others are made of.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "they are the methods of `Real`")]
pub enum Primitive {
    Literal(f32),
    Add,
    Sub,
    Mul,
    Div,
    Neg,
    Abs,
    Sqrt,
    Floor,
    PowerOfTwo,
    Exponent,
    IfLess,
    IfAtMost,
}

/// A value whose operations are passed to a callback instead of being computed.
#[derive(Clone, Copy)]
pub struct Traced<'a> {
    /// Takes an operation and the identifiers of its arguments, and returns the identifier of the result.
    pub record: &'a dyn Fn(Primitive, &[usize]) -> usize,
    /// The identifier of this value.
    pub id: usize,
}

impl Traced<'_> {
    fn record_operation(self, op: Primitive, others: &[Self]) -> Self {
        let arguments: Vec<_> = [&self].into_iter().chain(others).map(|value| value.id).collect();
        Self { id: (self.record)(op, &arguments), ..self }
    }
}

macro_rules! impl_arithmetic {
    ($($op:ident $method:ident),*) => {$(
        impl $op for Traced<'_> {
            type Output = Self;
            fn $method(self, other: Self) -> Self {
                self.record_operation(Primitive::$op, &[other])
            }
        }
    )*};
}

impl_arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Traced<'_> {
    type Output = Self;
    fn neg(self) -> Self {
        self.record_operation(Primitive::Neg, &[])
    }
}

impl Real for Traced<'_> {
    type Scalar = f32;

    fn splat(self, value: f32) -> Self {
        Self { id: (self.record)(Primitive::Literal(value), &[]), ..self }
    }
    fn if_less(self, other: Self, if_true: Self, if_false: Self) -> Self {
        self.record_operation(Primitive::IfLess, &[other, if_true, if_false])
    }
    fn if_at_most(self, other: Self, if_true: Self, if_false: Self) -> Self {
        self.record_operation(Primitive::IfAtMost, &[other, if_true, if_false])
    }
    fn abs(self) -> Self {
        self.record_operation(Primitive::Abs, &[])
    }
    fn sqrt(self) -> Self {
        self.record_operation(Primitive::Sqrt, &[])
    }
    fn floor(self) -> Self {
        self.record_operation(Primitive::Floor, &[])
    }
    fn power_of_two(self) -> Self {
        self.record_operation(Primitive::PowerOfTwo, &[])
    }
    fn exponent(self) -> Self {
        self.record_operation(Primitive::Exponent, &[])
    }
}
