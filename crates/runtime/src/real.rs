//! The numeric types that a program can run on.

use core::ops::{Add, Div, Mul, Neg, Sub};

use crate::elementary;

/// A floating-point number, or a vector of independent ones.
///
/// The required methods are exact or correctly rounded, and the provided ones are built from them
/// alone. That is why all `f32` back ends agree. Constructors take `self` because a SIMD vector
/// carries the proof that its instruction set is present.
pub trait Real:
    Copy
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// The type of a program's constants.
    type Scalar: Copy + From<f32>;

    /// `value` in every lane.
    fn splat(self, value: Self::Scalar) -> Self;
    /// `if self < other { if_true } else { if_false }`.
    fn if_less(self, other: Self, if_true: Self, if_false: Self) -> Self;
    /// `if self <= other { if_true } else { if_false }`.
    fn if_at_most(self, other: Self, if_true: Self, if_false: Self) -> Self;
    /// The absolute value.
    fn abs(self) -> Self;
    /// The square root.
    fn sqrt(self) -> Self;
    /// The largest integer not above `self`.
    fn floor(self) -> Self;
    /// `2^self`, for an integer from −126 to 127.
    fn power_of_two(self) -> Self;
    /// `⌊log₂ self⌋`, for a positive normal number.
    fn exponent(self) -> Self;

    /// `values` unchanged for a scalar type, and an empty slice for a vector type.
    #[inline(always)]
    fn from_scalar_slice(_values: &[Self::Scalar]) -> &[Self] {
        &[]
    }
    /// The single-precision constant `value` in every lane.
    #[inline(always)]
    fn literal(self, value: f32) -> Self {
        self.splat(value.into())
    }
    /// `self·factor + term`, rounded twice.
    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        self * factor + term
    }
    /// The minimum; `other` if either is NaN.
    #[inline(always)]
    fn min(self, other: Self) -> Self {
        self.if_less(other, self, other)
    }
    /// The maximum; `other` if either is NaN.
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        other.if_less(self, self, other)
    }
    /// The sine.
    #[inline(always)]
    fn sin(self) -> Self {
        elementary::sin(self)
    }
    /// The cosine.
    #[inline(always)]
    fn cos(self) -> Self {
        elementary::cos(self)
    }
    /// The exponential.
    #[inline(always)]
    fn exp(self) -> Self {
        elementary::exp(self)
    }
    /// The natural logarithm.
    #[inline(always)]
    fn ln(self) -> Self {
        elementary::ln(self)
    }
    /// The hyperbolic tangent.
    #[inline(always)]
    fn tanh(self) -> Self {
        elementary::tanh(self)
    }
    /// The angle of the point `(x, self)`.
    #[inline(always)]
    fn atan2(self, x: Self) -> Self {
        elementary::atan2(self, x)
    }
}

macro_rules! scalar_primitives {
    ($float:ty) => {
        type Scalar = $float;

        #[inline(always)]
        fn from_scalar_slice(values: &[Self]) -> &[Self] {
            values
        }

        #[inline(always)]
        fn splat(self, value: Self) -> Self {
            value
        }
        #[inline(always)]
        fn if_less(self, other: Self, if_true: Self, if_false: Self) -> Self {
            if self < other { if_true } else { if_false }
        }
        #[inline(always)]
        fn if_at_most(self, other: Self, if_true: Self, if_false: Self) -> Self {
            if self <= other { if_true } else { if_false }
        }
        #[inline(always)]
        fn abs(self) -> Self {
            <$float>::abs(self)
        }
        #[inline]
        fn sqrt(self) -> Self {
            libm::Libm::<$float>::sqrt(self)
        }
        #[inline]
        fn floor(self) -> Self {
            libm::Libm::<$float>::floor(self)
        }
        #[inline(always)]
        fn power_of_two(self) -> Self {
            // The low bits of this sum are the biased exponent field. Unlike `scalbn`, that vectorises.
            let bits = <$float>::MANTISSA_DIGITS - 1;
            let shift = (1_u64 << bits) as $float + (<$float>::MAX_EXP - 1) as $float;
            <$float>::from_bits((self + shift).to_bits() << bits)
        }
        #[inline]
        fn exponent(self) -> Self {
            libm::Libm::<$float>::ilogb(self) as $float
        }
    };
}

impl Real for f32 {
    scalar_primitives!(f32);
}

/// Double precision is for analysis, so it takes the elementary functions at full accuracy.
impl Real for f64 {
    scalar_primitives!(f64);

    fn sin(self) -> Self {
        libm::sin(self)
    }
    fn cos(self) -> Self {
        libm::cos(self)
    }
    fn exp(self) -> Self {
        libm::exp(self)
    }
    fn ln(self) -> Self {
        libm::log(self)
    }
    fn tanh(self) -> Self {
        libm::tanh(self)
    }
    fn atan2(self, x: Self) -> Self {
        libm::atan2(self, x)
    }
}
