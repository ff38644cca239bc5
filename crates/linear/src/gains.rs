//! The gains that stabilise a loop with one input and one output (section 4.3).
//!
//! Under `u = −ky`, a pole lies at `s` when `1 + kG(s) = 0`. So a pole crosses the stability boundary only
//! where `G` is real: at the zeros of `G(s) − G(−s)`, or of `G(z) − G(1/z)`. Between the gains of those
//! crossings, the number of unstable poles is constant.

use serde::Serialize;

use crate::balancing::balance;
use crate::complex::{ComplexLu, ComplexMatrix};
use crate::dense::{assemble_blocks, positive_or_one};
use crate::error::{check_interrupted, check_matrix, check_square};
use crate::modes::compute_pencil_eigenvalues;
use crate::{Complex, Error, InterruptCheck, Matrix, Time, diagonal, inverse, poles};

/// Beyond this multiple of the typical gain, `A` is lost in the rounding error of the closed loop.
const MAX_GAIN_RATIO: f64 = 1e13;
const MAX_NEWTON_ITERATIONS: usize = 30;

/// The dynamics `Ax + Bu` with the output `y = Cx + Du`, where `u` and `y` are scalars.
#[derive(Clone, Debug)]
pub struct SisoLoop {
    /// The time domain.
    pub time: Time,
    /// The state matrix, n×n.
    pub a: Matrix,
    /// The input matrix, n×1.
    pub b: Matrix,
    /// The output matrix, 1×n.
    pub c: Matrix,
    /// The feedthrough.
    pub d: f64,
}

/// An open interval of gains. An infinite bound is serialised as `null`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct GainInterval {
    /// The lower bound.
    pub low: f64,
    /// The upper bound.
    pub high: f64,
    /// The number of poles that are not stable, for any gain in the interval.
    pub unstable: usize,
}

/// The frequencies at which poles may cross the stability boundary.
struct CrossingCandidates {
    frequencies: Vec<f64>,
    /// Whether `G` is real on the whole boundary, as it is without damping.
    is_always_real: bool,
}

impl SisoLoop {
    /// Partitions the real line into intervals with a constant number of unstable poles, in ascending order.
    ///
    /// # Errors
    /// If a matrix has the wrong shape or is not finite, or upon interruption.
    pub fn find_gain_intervals(
        &self,
        interrupted: InterruptCheck,
    ) -> Result<Vec<GainInterval>, Error> {
        let n = self.a.nrows();
        check_square("A", &self.a)?;
        check_matrix("B", &self.b, (n, 1))?;
        check_matrix("C", &self.c, (1, n))?;
        check_matrix("D", &diagonal(&[self.d]), (1, 1))?;
        let balanced = self.to_balanced();
        let mut crossings = balanced.find_crossing_gains(interrupted)?;
        crossings.sort_by(f64::total_cmp);
        crossings.dedup_by(|later, earlier| *later - *earlier <= 1e-11 * later.abs());

        let bounds = [&[f64::NEG_INFINITY], &crossings[..], &[f64::INFINITY]].concat();
        let mut intervals: Vec<GainInterval> = Vec::new();
        for (&low, &high) in bounds.iter().zip(&bounds[1..]) {
            check_interrupted(interrupted)?;
            let unstable = balanced.count_unstable_poles(balanced.select_test_gain(low, high))?;
            // Two stable intervals stay separate if a pole touches the boundary between them.
            let can_merge = || unstable > 0 || balanced.count_unstable_poles(low) == Ok(0);
            match intervals.last_mut() {
                Some(last) if last.unstable == unstable && can_merge() => last.high = high,
                _ => intervals.push(GainInterval { low, high, unstable }),
            }
        }
        Ok(intervals)
    }

    /// The state matrix under `u = −ky`.
    pub fn closed_loop(&self, k: f64) -> Matrix {
        &self.a - &self.b * &self.c * (k / (1.0 + k * self.d))
    }

    /// The state matrix of pure integrators: zero, or in discrete time the identity.
    fn build_integrator_matrix(&self) -> Matrix {
        Matrix::identity(self.a.nrows(), self.a.nrows()) * f64::from(self.time == Time::Discrete)
    }

    /// A realisation of the same transfer function with a balanced system matrix.
    fn to_balanced(&self) -> Self {
        let n = self.a.nrows();
        let integrators = self.build_integrator_matrix();
        let shifted = &self.a - &integrators;
        let blocks = [[Some(&shifted), Some(&self.b)], [Some(&self.c), None]];
        let system = balance(&assemble_blocks([n, 1], blocks));
        Self {
            a: system.get(..n, ..n) + integrators,
            b: system.get(..n, n..).to_owned(),
            c: system.get(n.., ..n).to_owned(),
            ..*self
        }
    }

    /// The norm of `A`, or in discrete time of `A − I`; 1 if that is zero.
    fn compute_dynamics_norm(&self) -> f64 {
        positive_or_one((&self.a - self.build_integrator_matrix()).norm_l2())
    }

    /// The gain at which the feedback `kBC` is as large as the open-loop dynamics.
    fn compute_typical_gain(&self) -> f64 {
        (self.compute_dynamics_norm() / (self.b.norm_l2() * self.c.norm_l2())).min(1e100)
    }

    /// A gain of moderate magnitude, well inside an interval that does not contain zero.
    fn select_test_gain(&self, low: f64, high: f64) -> f64 {
        let select = |near: f64, far: f64| {
            near.midpoint(far).min(near + 0.618 * near.max(self.compute_typical_gain()))
        };
        if low >= 0.0 { select(low, high) } else { -select(-high, -low) }
    }

    fn count_unstable_poles(&self, k: f64) -> Result<usize, Error> {
        let closed_loop = self.closed_loop(k);
        let rounding_error = 4.0 * f64::EPSILON * balance(&closed_loop).norm_l2();
        let is_unstable = |pole: &Complex| self.time.compute_growth(*pole) >= -rounding_error;
        Ok(poles(&closed_loop)?.into_iter().filter(is_unstable).count())
    }

    /// `G(s) − D = C(sI − A)⁻¹B`, and its derivative in `s`.
    fn evaluate_response(&self, s: Complex) -> (Complex, Complex) {
        let n = self.a.nrows();
        let shifted = ComplexMatrix::from_fn(n, n, |i, j| s * f64::from(i == j) - self.a[(i, j)]);
        let lu = ComplexLu::new(shifted.as_ref());
        let compute_output =
            |x: &[Complex]| self.c.row(0).iter().zip(x).map(|(c, x)| c * x).sum::<Complex>();
        let state = lu.solve(self.b.col_as_slice(0).iter().map(Complex::from).collect());
        (compute_output(&state), -compute_output(&lu.solve(state)))
    }

    /// The point of the stability boundary at `frequency`, and its derivative in `frequency`.
    fn compute_boundary_point(&self, frequency: f64) -> (Complex, Complex) {
        match self.time {
            Time::Continuous => (Complex::new(0.0, frequency), Complex::I),
            Time::Discrete => (Complex::cis(frequency), Complex::I * Complex::cis(frequency)),
        }
    }

    /// `G − D` on the stability boundary.
    fn evaluate_frequency_response(&self, frequency: f64) -> Complex {
        self.evaluate_response(self.compute_boundary_point(frequency).0).0
    }

    /// The continuous loop with the transfer function `G((1 + s)/(1 − s))`, up to a factor and a constant.
    fn apply_bilinear_transform(&self) -> Self {
        let identity = self.build_integrator_matrix();
        let resolvent = inverse(&(&self.a + &identity));
        let continuous = Self {
            time: Time::Continuous,
            a: (&self.a - identity) * &resolvent,
            b: &resolvent * &self.b,
            c: &self.c * &resolvent,
            d: 0.0,
        };
        continuous.to_balanced()
    }

    fn estimate_crossing_frequencies(&self) -> Result<CrossingCandidates, Error> {
        // Fast sampling clusters the poles at 1, where the discrete pencil cannot resolve its eigenvalues.
        if self.time == Time::Discrete && poles(&self.a)?.iter().all(|z| (z + 1.0).norm() > 0.3) {
            let mut candidates = self.apply_bilinear_transform().estimate_crossing_frequencies()?;
            candidates.frequencies.iter_mut().for_each(|warped| *warped = 2.0 * warped.atan());
            return Ok(candidates);
        }
        let to_frequency = |zero: Complex| match self.time {
            Time::Continuous => (zero.im > 20.0 * zero.re.abs()).then_some(zero.im),
            Time::Discrete => (zero.arg() > 20.0 * zero.norm().ln().abs()).then_some(zero.arg()),
        };
        let typical_frequency = match self.time {
            Time::Continuous => self.compute_dynamics_norm() / (self.a.nrows() as f64).sqrt(),
            Time::Discrete => 1.0,
        };
        // The factors of the shifts avoid round numbers, which are likely to be eigenvalues.
        let sigma = 0.377 * typical_frequency;
        let response = self.evaluate_frequency_response(sigma);
        let is_always_real = response.im.abs() <= 1e-13 * response.norm();
        let (m, n) = self.build_crossing_pencil(is_always_real);
        let mut shifts = [sigma, -1.31 * sigma].into_iter();
        let zeros = shifts.find_map(|sigma| compute_pencil_eigenvalues(&m, &n, sigma));
        let frequencies = zeros.into_iter().flatten().filter_map(to_frequency).collect();
        Ok(CrossingCandidates { frequencies, is_always_real })
    }

    /// A superset of the gains at which a pole is on the stability boundary. It always contains zero.
    fn find_crossing_gains(&self, interrupted: InterruptCheck) -> Result<Vec<f64>, Error> {
        let candidates = self.estimate_crossing_frequencies()?;
        let real_points = if self.time == Time::Continuous { &[0.0][..] } else { &[1.0, -1.0] };
        let mut responses: Vec<_> =
            real_points.iter().map(|point| self.evaluate_response(point.into()).0).collect();
        for frequency in candidates.frequencies {
            check_interrupted(interrupted)?;
            if candidates.is_always_real {
                responses.push(self.evaluate_frequency_response(frequency));
            } else {
                responses.extend(self.refine_crossing(frequency));
            }
        }
        // At k = −1/D a pole passes through infinity.
        responses.push(Complex::ZERO);
        let typical_gain = self.compute_typical_gain();
        let resolvable = typical_gain / MAX_GAIN_RATIO / 10.0..typical_gain * MAX_GAIN_RATIO;
        let gains = responses.into_iter().map(|response| -1.0 / (response.re + self.d));
        Ok(gains.filter(|k| resolvable.contains(&k.abs())).chain([0.0]).collect())
    }

    /// The pencil `M − λN` whose eigenvalues are the zeros of `G(s) − G(−s)`, or of `G(z) − G(1/z)`.
    ///
    /// If `G` is always real, poles leave the boundary where they coincide. The eigenvalues are then the zeros of `G′`.
    fn build_crossing_pencil(&self, is_always_real: bool) -> (Matrix, Matrix) {
        let n = self.a.nrows();
        let identity = Matrix::identity(n, n);
        let [minus_a, minus_c] = [-&self.a, -&self.c];
        let [one, a, b, c] = [&identity, &self.a, &self.b, &self.c].map(Some);
        let standard = [[one, None, None], [None, one, None], [None; 3]];
        let (left, right) = match self.time {
            _ if is_always_real => ([[a, one, None], [None, a, b], [c, None, None]], standard),
            Time::Continuous => ([[a, None, b], [None, Some(&minus_a), b], [c, c, None]], standard),
            Time::Discrete => (
                [[a, None, b], [None, one, None], [c, Some(&minus_c), None]],
                [[one, None, None], [None, a, b], [None; 3]],
            ),
        };
        (assemble_blocks([n, n, 1], left), assemble_blocks([n, n, 1], right))
    }

    /// `G − D` at the crossing near the frequency `estimate`, if there is one.
    ///
    /// This is Newton's method on `Im 1/(G − D)`, which is also smooth at the poles of `G`.
    fn refine_crossing(&self, estimate: f64) -> Option<Complex> {
        let mut frequency = estimate;
        for _ in 0..MAX_NEWTON_ITERATIONS {
            let (point, tangent) = self.compute_boundary_point(frequency);
            let (response, derivative) = self.evaluate_response(point);
            let step = response.inv().im / (-derivative * tangent / (response * response)).im;
            frequency -= step;
            if step.abs() <= 1e-9 * frequency {
                return Some(self.evaluate_frequency_response(frequency));
            }
            if !(0.8 * estimate..1.25 * estimate).contains(&frequency) {
                break;
            }
        }
        None
    }
}
