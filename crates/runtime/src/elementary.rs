//! Single-precision elementary functions, defined once for every back end.
//!
//! The coefficients are minimax fits, lowest power first. Errors stay under 5e-7: absolute for `sin`
//! and `cos` (up to |x| = 1000), relative for the others. A NaN argument gives NaN.

use core::f32::consts::{FRAC_PI_2, LOG2_E, PI, SQRT_2, TAU};

use crate::Real;

/// 2π and ln 2 as `[high, low]` (Cody–Waite). `high` has few bits, so its integer multiples are exact.
const TAU_PARTS: [f32; 2] = [201.0 / 32.0, 1.935_307_2e-3];
const LN_2_PARTS: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];

/// Horner's rule.
#[inline(always)]
fn evaluate_polynomial<R: Real, const N: usize>(x: R, coefficients: [f32; N]) -> R {
    let mut sum = x.literal(coefficients[N - 1]);
    for power in (0..N - 1).rev() {
        sum = sum.mul_add(x, x.literal(coefficients[power]));
    }
    sum
}

/// The nearest integer: adding 1.5·2²³ leaves no bits for a fraction.
#[inline(always)]
fn round<R: Real>(x: R) -> R {
    let shift = x.literal(12_582_912.0);
    (x + shift) - shift
}

/// `x − count·(high + low)`.
#[inline(always)]
fn subtract_multiple<R: Real>(x: R, count: R, [high, low]: [f32; 2]) -> R {
    count.mul_add(x.literal(-low), count.mul_add(x.literal(-high), x))
}

/// The angle `x`, reduced to [−π, π].
#[inline(always)]
fn reduce_angle<R: Real>(x: R) -> R {
    subtract_multiple(x, round(x * x.literal(1.0 / TAU)), TAU_PARTS)
}

#[inline(always)]
pub(crate) fn sin<R: Real>(x: R) -> R {
    let (angle, pi) = (reduce_angle(x), x.literal(PI));
    let r = angle.min(pi - angle).max(-pi - angle);
    r * evaluate_polynomial(
        r * r,
        [1.0, -0.166_666_6, 8.333_066_5e-3, -1.980_960_1e-4, 2.605_777_4e-6],
    )
}

#[inline(always)]
pub(crate) fn cos<R: Real>(x: R) -> R {
    let angle = reduce_angle(x).abs();
    let r = angle.min(x.literal(PI) - angle);
    let coefficients = [1.0, -0.5, 4.166_664e-2, -1.388_840_4e-3, 2.476_188_5e-5, -2.607_708e-7];
    let magnitude = evaluate_polynomial(r * r, coefficients);
    r.if_less(angle, -magnitude, magnitude)
}

#[inline(always)]
pub(crate) fn exp<R: Real>(x: R) -> R {
    let x = x.literal(89.0).min(x.literal(-104.0).max(x));
    let n = round(x * x.literal(LOG2_E));
    let r = subtract_multiple(x, n, LN_2_PARTS);
    let coefficients =
        [1.0, 1.0, 0.499_999_94, 0.166_665_21, 4.166_839e-2, 8.368_738e-3, 1.381_456_7e-3];
    // 2ⁿ is split into two factors, so that overflow and gradual underflow are correct.
    let half = round(n * x.literal(0.5));
    evaluate_polynomial(r, coefficients) * half.power_of_two() * (n - half).power_of_two()
}

#[inline(always)]
pub(crate) fn ln<R: Real>(x: R) -> R {
    let (zero, one) = (x.literal(0.0), x.literal(1.0));
    // Scaling by 2^±24 keeps subnormal and huge numbers inside the range of `power_of_two`.
    let shift = x.if_less(one, x.literal(24.0), x.literal(-24.0));
    let scaled = x * shift.power_of_two();
    let exponent = (scaled * x.literal(SQRT_2)).exponent();
    let mantissa = scaled * (-exponent).power_of_two();
    // ln m = 2 artanh s, with |s| < 0.18.
    let s = (mantissa - one) / (mantissa + one);
    let series = s * evaluate_polynomial(s * s, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
    let positive = subtract_multiple(series, shift - exponent, LN_2_PARTS);
    let not_positive = zero.if_at_most(x, x.literal(f32::NEG_INFINITY), x.literal(f32::NAN));
    zero.if_less(x, x.if_at_most(x.literal(f32::MAX), positive, x), not_positive)
}

#[inline(always)]
pub(crate) fn tanh<R: Real>(x: R) -> R {
    let x = x.literal(8.0).min(x.literal(-8.0).max(x));
    let square = x * x;
    x * evaluate_polynomial(square, [1.0, 0.129_303_53, 2.955_805_5e-3, 1.147_508_7e-5])
        / evaluate_polynomial(
            square,
            [1.0, 0.462_636_08, 2.383_577_6e-2, 2.393_146e-4, 2.473_224_2e-7],
        )
}

#[inline(always)]
pub(crate) fn atan2<R: Real>(y: R, x: R) -> R {
    let (zero, abs_y, abs_x) = (x.literal(0.0), y.abs(), x.abs());
    let ratio = abs_x.if_less(abs_y, abs_x, abs_y) / abs_x.if_less(abs_y, abs_y, abs_x);
    let ratio = (abs_y + abs_x).if_at_most(zero, zero, ratio);
    let coefficients = [
        1.0,
        -0.333_331_53,
        0.199_937_73,
        -0.142_110_53,
        0.106_659_96,
        -7.552_192e-2,
        4.321_157_6e-2,
        -1.636_773_5e-2,
        2.920_640_2e-3,
    ];
    let octant = ratio * evaluate_polynomial(ratio * ratio, coefficients);
    let quadrant = abs_x.if_less(abs_y, x.literal(FRAC_PI_2) - octant, octant);
    let half = x.if_less(zero, x.literal(PI) - quadrant, quadrant);
    y.if_less(zero, -half, half)
}
