//! SIMD vectors as numbers that a program can run on.

use std::ops::{Add, Div, Mul, Neg, Sub};

use fearless_simd::prelude::*;
use trimtab_runtime::Real;

/// The processor's widest vector of `f32`.
///
/// With `FUSED`, a multiply and an add round once. That is faster, but it no longer matches the
/// other back ends bit for bit, so it is for training alone.
#[derive(Clone, Copy)]
pub struct SimdVector<S: Simd, const FUSED: bool = false>(pub S::f32s);

macro_rules! impl_arithmetic {
    ($($op:ident $method:ident),*) => {$(
        impl<S: Simd, const FUSED: bool> $op for SimdVector<S, FUSED> {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )*};
}

impl_arithmetic!(Add add, Sub sub, Mul mul, Div div);

impl<S: Simd, const FUSED: bool> Neg for SimdVector<S, FUSED> {
    type Output = Self;
    #[inline(always)]
    fn neg(self) -> Self {
        Self(-self.0)
    }
}

const MANTISSA_BITS: u32 = f32::MANTISSA_DIGITS - 1;
/// The low bits of this number plus an integer are that integer's biased exponent field.
const BIASED_SHIFT: f32 = (1 << MANTISSA_BITS) as f32 + 127.0;

impl<S: Simd, const FUSED: bool> Real for SimdVector<S, FUSED> {
    type Scalar = f32;

    #[inline(always)]
    fn splat(self, value: f32) -> Self {
        Self(S::f32s::splat(self.0.token(), value))
    }
    #[inline(always)]
    fn if_less(self, other: Self, if_true: Self, if_false: Self) -> Self {
        Self(self.0.simd_lt(other.0).select(if_true.0, if_false.0))
    }
    #[inline(always)]
    fn if_at_most(self, other: Self, if_true: Self, if_false: Self) -> Self {
        Self(self.0.simd_le(other.0).select(if_true.0, if_false.0))
    }
    // Only x86 has such wide vectors, and its minimum and maximum instructions treat NaN as `Real` does.
    #[inline(always)]
    fn min(self, other: Self) -> Self {
        if S::f32s::LEN >= 8 { Self(self.0.min(other.0)) } else { self.if_less(other, self, other) }
    }
    #[inline(always)]
    fn max(self, other: Self) -> Self {
        if S::f32s::LEN >= 8 { Self(self.0.max(other.0)) } else { other.if_less(self, self, other) }
    }
    #[inline(always)]
    fn abs(self) -> Self {
        Self(self.0.abs())
    }
    #[inline(always)]
    fn sqrt(self) -> Self {
        Self(self.0.sqrt())
    }
    #[inline(always)]
    fn floor(self) -> Self {
        Self(self.0.floor())
    }
    #[inline(always)]
    fn power_of_two(self) -> Self {
        Self(S::f32s::from_bits((self.0 + BIASED_SHIFT).to_bits() << MANTISSA_BITS))
    }
    #[inline(always)]
    fn exponent(self) -> Self {
        let shift = self.splat(BIASED_SHIFT - 127.0).0.to_bits();
        Self(S::f32s::from_bits(self.0.to_bits() >> MANTISSA_BITS | shift) - BIASED_SHIFT)
    }
    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        if FUSED { Self(self.0.mul_add(factor.0, term.0)) } else { self * factor + term }
    }
}
