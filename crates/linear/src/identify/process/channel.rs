//! The transfer function from one input to one output: `q⁻ᴸ · Σₖ βₖΔᵏ / A(q)`, with `Δ = 1 − q⁻¹`.
//!
//! `1/A` is a cascade of sections with unit steady gain. Each is parametrised so that any real parameters give a
//! stable filter, and so that slow poles lose no precision.

use crate::identify::System;
use crate::identify::criterion::SUBNORMAL_GUARD;
use crate::{Complex, Matrix};

/// Parameters are clamped to this magnitude, which keeps every pole inside the unit circle.
const MAX_PARAMETER: f64 = 30.0;

/// The discrete-time pole of a first-order lag with `time_constant` periods.
pub(super) fn compute_real_pole(time_constant: f64) -> f64 {
    (-time_constant.recip()).exp()
}

fn logistic(parameter: f64) -> f64 {
    1.0 / (1.0 + (-parameter.clamp(-MAX_PARAMETER, MAX_PARAMETER)).exp())
}

fn logit(fraction: f64) -> f64 {
    (fraction / (1.0 - fraction)).ln().clamp(-MAX_PARAMETER, MAX_PARAMETER)
}

/// A filter from `v` to `x`: `w = (1 − damping)·w₋₁ + stiffness·(v − x₋₁)` and `x = x₋₁ + w`.
/// A damping of 1 gives first order.
#[derive(Clone, Copy)]
struct Section {
    order: usize,
    damping: f64,
    stiffness: f64,
}

impl Section {
    /// The stability region is `0 < damping < 2` and `0 < stiffness < 4 − 2·damping`.
    fn new(parameters: &[f64]) -> Self {
        let damping = parameters.get(1).map_or(1.0, |parameter| 2.0 * logistic(*parameter));
        let stiffness = (4.0 - 2.0 * damping) * logistic(parameters[0]);
        Self { order: parameters.len(), damping, stiffness }
    }

    /// Filters `signal` in place, from the equilibrium at `initial`.
    fn filter(self, signal: &mut [f64], initial: f64) {
        let mut x = initial;
        let mut w = 0.0;
        for value in signal {
            w = (1.0 - self.damping) * w + self.stiffness * (*value + SUBNORMAL_GUARD - x);
            x += w;
            *value = x;
        }
    }
}

/// The poles of `1/A`, with one entry for each conjugate pair.
#[derive(Clone, Default)]
pub(super) struct Poles {
    pub(super) real: Vec<f64>,
    pub(super) pairs: Vec<Complex>,
}

impl Poles {
    fn to_parameters(&self) -> Vec<f64> {
        let encode_section = |a: Complex, b: Complex| {
            let damping = 1.0 - (a * b).re;
            let stiffness = ((1.0 - a) * (1.0 - b)).re;
            [logit(stiffness / (4.0 - 2.0 * damping)), logit(damping / 2.0)]
        };
        let mut parameters: Vec<_> =
            self.pairs.iter().flat_map(|pole| encode_section(*pole, pole.conj())).collect();
        for poles in self.real.chunks(2) {
            match *poles {
                [a, b] => parameters.extend(encode_section(a.into(), b.into())),
                _ => parameters.push(logit((1.0 - poles[0]) / 2.0)),
            }
        }
        parameters
    }
}

/// The constant input values that a simulation assumes.
#[derive(Clone, Copy)]
pub(super) struct InputLevels {
    /// The input before the first row.
    pub(super) prior: f64,
    /// The input at which an integrator is at rest.
    pub(super) reference: f64,
}

/// The nonlinear parameters of the transfer function. A linear regression gives the `βₖ`.
#[derive(Clone, Default)]
pub(super) struct Channel {
    /// The pole parameters: two for each second-order section, and one for a final first-order section.
    pub(super) parameters: Vec<f64>,
    /// Whether `A` has the further factor `Δ`.
    pub(super) has_integrator: bool,
    /// `L`, in periods: 0 is feedthrough, and 1 is no dead time. A fraction interpolates the input.
    pub(super) lag: f64,
    /// The number of `βₖ`: 0 for an input without effect, and at most the order plus 1.
    pub(super) term_count: usize,
}

impl Channel {
    /// A first-order lag. Both arguments are in periods.
    pub(super) fn first_order(time_constant: f64, lag: f64) -> Self {
        let poles = Poles { real: vec![compute_real_pole(time_constant)], pairs: Vec::new() };
        Self { lag, term_count: 1, ..Self::default() }.with_poles(&poles)
    }

    /// Whether the input has an effect on the output.
    pub(super) fn is_connected(&self) -> bool {
        self.term_count > 0
    }

    /// The degree of `A`.
    pub(super) fn order(&self) -> usize {
        self.parameters.len() + usize::from(self.has_integrator)
    }

    fn iter_sections(&self) -> impl Iterator<Item = Section> {
        self.parameters.chunks(2).map(Section::new)
    }

    /// The poles, excluding the integrator's.
    pub(super) fn compute_poles(&self) -> Poles {
        let mut poles = Poles::default();
        for Section { order, damping, stiffness } in self.iter_sections() {
            // The distances from 1 solve s² − (damping + stiffness)·s + stiffness = 0.
            let half = (damping + stiffness) / 2.0;
            let root = (half * half - stiffness).abs().sqrt();
            match order {
                1 => poles.real.push(1.0 - stiffness),
                _ if half * half < stiffness => poles.pairs.push(Complex::new(1.0 - half, root)),
                _ => poles.real.extend([1.0 - half - root, 1.0 - stiffness / (half + root)]),
            }
        }
        poles
    }

    pub(super) fn with_poles(&self, poles: &Poles) -> Self {
        let channel = Self { parameters: poles.to_parameters(), ..*self };
        Self { term_count: self.term_count.min(channel.order() + 1), ..channel }
    }

    pub(super) fn with_term_count(&self, term_count: usize) -> Self {
        Self { term_count, ..self.clone() }
    }

    pub(super) fn with_lag(&self, lag: f64) -> Self {
        Self { lag, ..self.clone() }
    }

    /// Filters `signal` by the stable sections, in place, from the equilibrium at `initial`.
    pub(super) fn filter(&self, signal: &mut [f64], initial: f64) {
        self.iter_sections().for_each(|section| section.filter(signal, initial));
    }

    /// Calls `visit` with `k` and `Δᵏ(q⁻ᴸu/A)`, for each `k < count`.
    pub(super) fn visit_regressors(
        &self,
        u: &[f64],
        levels: InputLevels,
        count: usize,
        visit: &mut dyn FnMut(usize, &[f64]),
    ) {
        let mut signal = self.delay_input(u, levels.prior);
        self.filter(&mut signal, levels.prior);
        // The signal and its first difference before the first row. Higher differences are zero.
        let mut prior_differences = [levels.prior, 0.0];
        if self.has_integrator {
            let mut sum = 0.0;
            for value in &mut signal {
                sum += *value - levels.reference;
                *value = sum;
            }
            // The integrator's output was a ramp that ended at zero.
            prior_differences = [0.0, levels.prior - levels.reference];
        }
        for k in 0..count {
            if k > 0 {
                let mut previous = prior_differences.get(k - 1).copied().unwrap_or(0.0);
                signal.iter_mut().for_each(|x| *x -= std::mem::replace(&mut previous, *x));
            }
            visit(k, &signal);
        }
    }

    /// `q⁻ᴸu` by linear interpolation, where `u` equals `prior` before its first row.
    fn delay_input(&self, u: &[f64], prior: f64) -> Vec<f64> {
        let whole_periods = (self.lag as usize).min(u.len());
        let fraction = self.lag.fract();
        let mut signal = [&vec![prior; whole_periods + 1], &u[..u.len() - whole_periods]].concat();
        (0..u.len())
            .for_each(|t| signal[t] = fraction * signal[t] + (1.0 - fraction) * signal[t + 1]);
        signal.pop();
        signal
    }

    /// Returns a state-space realisation with the numerator `beta`, and its input delay in periods.
    ///
    /// The states are `Δᵏx` of the previous period, for `x = v/A`. `lag` must be an integer.
    pub(super) fn realise(&self, beta: &[f64]) -> (System, usize) {
        // A = Σₖ αₖΔᵏ / gain, where the αₖ sum to 1.
        let mut alpha = if self.has_integrator { vec![0.0, 1.0] } else { vec![1.0] };
        let mut gain = 1.0;
        for Section { order, damping, stiffness } in self.iter_sections() {
            let mut product = vec![0.0; alpha.len() + order];
            let factors = [stiffness, damping - stiffness, 1.0 - damping];
            for (i, factor) in factors[..=order].iter().enumerate() {
                alpha.iter().enumerate().for_each(|(k, alpha)| product[i + k] += factor * alpha);
            }
            alpha = product;
            gain *= stiffness;
        }
        let n = self.order();
        // Row k gives Δᵏx of this period.
        let update =
            Matrix::from_fn(n + 1, n, |k, i| f64::from(i >= k) - alpha[..=i].iter().sum::<f64>());
        let weights = Matrix::from_fn(1, n + 1, |_, k| beta.get(k).copied().unwrap_or(0.0));
        let a = update.subrows(0, n).to_owned();
        let b = Matrix::full(n, 1, gain);
        if self.lag >= 1.0 && beta.len() <= n {
            let c = weights.subcols(0, n).to_owned();
            return (System { a, b, c, d: Matrix::zeros(1, 1) }, self.lag as usize - 1);
        }
        let d = Matrix::full(1, 1, gain * weights.sum());
        (System { a, b, c: weights * update, d }, self.lag as usize)
    }
}
