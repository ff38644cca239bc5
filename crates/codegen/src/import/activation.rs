//! The nonlinearities of imported networks.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use serde::Deserialize;
use trimtab_graph::{Expr, Unary, apply_elementwise};

pub(super) const SELU_ALPHA: f64 = 1.673_263_242_354_377;
pub(super) const SELU_SCALE: f64 = 1.050_700_987_355_48;

/// An elementwise function.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(tag = "function", rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the formulas name the fields")]
pub enum Activation {
    /// `tanh x`.
    Tanh,
    /// `max(x, 0)`.
    Relu,
    /// `slope·x` below zero.
    LeakyRelu { slope: f64 },
    /// `alpha·(e^(x/width) − 1)` below zero: ELU, or with `width` = `alpha` CELU.
    Elu { alpha: f64, width: f64 },
    /// The scaled ELU of self-normalising networks.
    Selu,
    /// `1/(1 + e⁻ˣ)`.
    Sigmoid,
    /// `x·sigmoid x`.
    Silu,
    /// `x·Φ(x)`.
    Gelu,
    /// The `tanh` approximation of GELU.
    GeluTanh,
    /// `ln(1 + e^(beta·x))/beta`, but `x` where `beta·x` is above `threshold`.
    Softplus { beta: f64, threshold: f64 },
    /// `x/(1 + |x|)`.
    Softsign,
    /// `x·tanh softplus x`.
    Mish,
    /// `clamp(x, min, max)`.
    Clamp { min: f64, max: f64 },
    /// `clamp(alpha·x + beta, 0, 1)`.
    HardSigmoid { alpha: f64, beta: f64 },
    /// `x·clamp(x/6 + ½, 0, 1)`.
    HardSwish,
}

impl Activation {
    pub(super) fn apply(self, x: &[Expr]) -> Vec<Expr> {
        let map_values =
            |function: &dyn Fn(&Expr) -> Expr| x.iter().map(function).collect::<Vec<_>>();
        match self {
            Self::Tanh => apply_elementwise(Unary::Tanh, x),
            Self::Relu => apply_elementwise(Unary::Relu, x),
            Self::LeakyRelu { slope } => map_values(&|x| leaky_relu(x, &slope.into())),
            Self::Elu { alpha, width } => elu(x, 1.0, alpha, width),
            Self::Selu => elu(x, SELU_SCALE, SELU_ALPHA, 1.0),
            Self::Sigmoid => apply_elementwise(Unary::Sigmoid, x),
            Self::Silu => apply_sigmoid_gate(x, x),
            Self::Gelu => map_values(&|x| 0.5 * x * (1.0 + erf(&(x * FRAC_1_SQRT_2)))),
            Self::GeluTanh => apply_sigmoid_gate(
                x,
                &map_values(&|x| 2.0 * FRAC_2_PI.sqrt() * (x + 0.044_715 * x.pow(3.0))),
            ),
            Self::Softplus { beta, threshold } => map_values(&|x| {
                Expr::from(threshold).less(beta * x).select(x, softplus(&(beta * x)) / beta)
            }),
            // The clamp changes no value, but exposes the bounds to interval arithmetic.
            Self::Softsign => map_values(&|x| (x / (1.0 + x.abs())).clamp(-1.0, 1.0)),
            Self::Mish => map_values(&|x| x * softplus(x).tanh()),
            Self::Clamp { min, max } => map_values(&|x| x.clamp(min, max)),
            Self::HardSigmoid { alpha, beta } => {
                map_values(&|x| (alpha * x + beta).clamp(0.0, 1.0))
            }
            Self::HardSwish => map_values(&|x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0)),
        }
    }
}

/// `x` above zero, and `slope·x` below.
pub(super) fn leaky_relu(x: &Expr, slope: &Expr) -> Expr {
    x.less(0.0).select(slope * x, x)
}

/// `scale·x` above zero, and `scale·alpha·(e^(x/width) − 1)` below.
pub(super) fn elu(x: &[Expr], scale: f64, alpha: f64, width: f64) -> Vec<Expr> {
    if width < 0.0 {
        let map_values =
            |x: &Expr| scale * x.less(0.0).select(alpha * ((x / width).exp() - 1.0), x);
        return x.iter().map(map_values).collect();
    }
    let unit_elu = apply_elementwise(Unary::Elu, &x.iter().map(|x| x / width).collect::<Vec<_>>());
    let select_gain = |x: &Expr| x.less(0.0).select(scale * alpha, scale * width);
    x.iter().zip(unit_elu).map(|(x, unit_elu)| select_gain(x) * unit_elu).collect()
}

/// `x·sigmoid gate`.
fn apply_sigmoid_gate(x: &[Expr], gate: &[Expr]) -> Vec<Expr> {
    x.iter().zip(apply_elementwise(Unary::Sigmoid, gate)).map(|(x, sigmoid)| x * sigmoid).collect()
}

/// `ln(1 + eˣ)`, in a form that cannot overflow.
pub(super) fn softplus(x: &Expr) -> Expr {
    x.max(0.0) + (1.0 + (-x.abs()).exp()).ln()
}

/// Abramowitz and Stegun's 7.1.26, whose error is under 1.5·10⁻⁷.
pub(super) fn erf(x: &Expr) -> Expr {
    let t = 1.0 / (1.0 + 0.327_591_1 * x.abs());
    let coefficients =
        [1.061_405_429, -1.453_152_027, 1.421_413_741, -0.284_496_736, 0.254_829_592];
    let erfc =
        coefficients.into_iter().fold(Expr::from(0.0), |sum, coefficient| (sum + coefficient) * &t)
            * (-(x * x)).exp();
    x.less(0.0).select(&erfc - 1.0, 1.0 - &erfc)
}

/// `(x − mean x)/√(variance x + epsilon)`.
pub(super) fn standardise(x: &[Expr], epsilon: f64) -> Vec<Expr> {
    let mean = x.iter().cloned().sum::<Expr>() / x.len() as f64;
    let centred: Vec<_> = x.iter().map(|x| x - &mean).collect();
    let inverse_deviation =
        1.0 / (trimtab_graph::dot(&centred, &centred) / x.len() as f64 + epsilon).sqrt();
    centred.iter().map(|x| x * &inverse_deviation).collect()
}
