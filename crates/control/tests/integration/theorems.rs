//! The Lyapunov functions of Theorems 3 and 4, along trajectories of the compiled law, in double precision.

use rand::RngExt;
use trimtab_control::model_reference::{
    Bounds, Estimate, GainSettings, Gains, TrackingLaw, TrackingState, Tuner,
};
use trimtab_graph::{Compiled, ExprMatrix, create_symbols};
use trimtab_linear::{ContinuousSystem, Matrix, flatten_rows, hstack, inverse};
use trimtab_sim::{Interval, Purpose, Seed};

const PERIOD: f64 = 1e-4;
const STEP_COUNT: usize = 30_000;
/// The length of Φₙ.
const L: usize = 3;

/// `ẋ = Ax + B[Λu + Θₙ′Φₙ(x)]`, with a reference that has `Λ = I` and `Θₙ,ᵣ`.
struct MatchedPlant {
    linear: ContinuousSystem,
    lambda: Matrix,
    theta_n: Matrix,
    theta_nr: Matrix,
    x: Matrix,
}

fn compute_phi_n(x: &Matrix) -> Matrix {
    to_column(&[1.0, x[(0, 0)].sin(), (x[(0, 0)] * x[(1, 0)]).tanh()])
}

fn to_column(values: &[f64]) -> Matrix {
    Matrix::from_fn(values.len(), 1, |i, _| values[i])
}

impl MatchedPlant {
    fn sample(seed: u64) -> Self {
        let mut stream = Seed(seed).create_stream(Purpose::Design, 0);
        let n = stream.random_range(3..6);
        let m = stream.random_range(1..4);
        let mut sample_matrix =
            |rows, columns| Matrix::from_fn(rows, columns, |_, _| stream.random_range(-1.0..1.0));
        let root = sample_matrix(m, m);
        // Symmetric, positive definite and of norm at most 1: Assumption 5.
        let lambda = &root * root.transpose() + Matrix::identity(m, m);
        Self {
            linear: ContinuousSystem {
                a: sample_matrix(n, n) - Matrix::identity(n, n) * 0.5,
                b: sample_matrix(n, m),
            },
            lambda: &lambda * (0.9 / lambda.norm_l2()),
            theta_n: sample_matrix(m, L),
            theta_nr: sample_matrix(m, L),
            x: sample_matrix(n, 1),
        }
    }

    /// One Runge–Kutta step, with the input held.
    fn advance(&self, x: &Matrix, delivered_input: &Matrix, theta_n: &Matrix) -> Matrix {
        let compute_rate = |x: Matrix| {
            &self.linear.a * &x + &self.linear.b * (delivered_input + theta_n * compute_phi_n(&x))
        };
        let k1 = compute_rate(x.clone());
        let k2 = compute_rate(x + &k1 * (PERIOD / 2.0));
        let k3 = compute_rate(x + &k2 * (PERIOD / 2.0));
        let k4 = compute_rate(x + &k3 * PERIOD);
        x + (k1 + k2 * 2.0 + k3 * 2.0 + k4) * (PERIOD / 6.0)
    }

    /// `[Λ⁻¹, −Λ⁻¹Θₙ′, −Λ]`, the true value of `Θ̄`.
    fn compute_true_parameters(&self) -> Matrix {
        hstack(&[inverse(&self.lambda), -inverse(&self.lambda) * &self.theta_n, -&self.lambda])
    }

    /// The Lyapunov function (A.1), (A.2), for the flattened `state` of the law and the tracking error `e`.
    fn evaluate_lyapunov(&self, gains: &Gains, state: &[f64], e: &Matrix) -> f64 {
        let (n, m) = self.linear.b.shape();
        let width = 2 * m + L;
        let [theta, xi] = [0, m * width]
            .map(|offset| Matrix::from_fn(m, width, |i, j| state[offset + i * width + j]));
        let e_u = e - to_column(&state[2 * m * width..][..n]);
        // The error of Kₐ is not weighted by Λ.
        let compute_weighted_norm = |error: Matrix| {
            let (theta, k_a) = error.split_at_col(m + L);
            let trace = (theta.transpose() * &self.lambda * theta).diagonal().column_vector().sum();
            (trace + k_a.squared_norm_l2()) / gains.gamma
        };
        compute_weighted_norm(&xi - self.compute_true_parameters())
            + compute_weighted_norm(theta - xi)
            + (e_u.transpose() * &gains.p * e_u)[(0, 0)]
    }

    /// Simulates the law with inputs in ±`limit`. A `gradient_sign` of −1 reverses the adaptation.
    fn simulate(&self, limit: f64, gradient_sign: f64) -> Trajectory {
        let (n, m) = self.linear.b.shape();
        let plant = self.linear.discretise(PERIOD);
        let identity = Matrix::identity(m, m);
        let slow_filter = GainSettings { beta: Some(2.0), ..GainSettings::default() };
        let gains = slow_filter
            .design_gains(&plant, PERIOD, &Matrix::identity(n, n), &identity, 3.0)
            .unwrap();
        assert!(gains.meets_theorem);
        let nominal = hstack(&[identity.clone(), -&self.theta_nr, -&identity]);
        let mut state = [flatten_rows(&nominal), flatten_rows(&nominal), vec![0.0; n + m]].concat();
        let high = Matrix::full(m, 2 * m + L, 1e9);
        let program = compile_law(&TrackingLaw {
            plant: &plant,
            period: PERIOD,
            tuner: Tuner::default(),
            gains: &Gains { gamma: gradient_sign * gains.gamma, ..gains.clone() },
            bounds: &Bounds { nominal, low: -&high, high },
            limits: &vec![Interval { min: -limit, max: limit }; m],
        });

        let mut x = self.x.clone();
        let mut x_r = Matrix::zeros(n, 1);
        let mut trajectory = Trajectory { lyapunov_values: Vec::new(), saturated_count: 0 };
        for step in 0..STEP_COUNT {
            let e = &x - &x_r;
            trajectory.lyapunov_values.push(self.evaluate_lyapunov(&gains, &state, &e));
            let excitation =
                Matrix::from_fn(m, 1, |i, _| (step as f64 * PERIOD * (2 + i) as f64).sin());
            let u_r = excitation - &gains.feedback * &x_r;
            let phi_r = &u_r + &self.theta_nr * compute_phi_n(&x_r) - &gains.feedback * &e;
            let signals = [&e, &phi_r, &compute_phi_n(&x)].map(flatten_rows).concat();
            state = program.evaluate(&[state, signals].concat());
            let u_c = state.split_off(state.len() - m);
            trajectory.saturated_count += usize::from(u_c.iter().any(|u| u.abs() > limit));
            let u = Matrix::from_fn(m, 1, |i, _| u_c[i].clamp(-limit, limit));
            x = self.advance(&x, &(&self.lambda * u), &self.theta_n);
            x_r = self.advance(&x_r, &u_r, &self.theta_nr);
        }
        trajectory
    }
}

struct Trajectory {
    lyapunov_values: Vec<f64>,
    /// The number of steps at which an input saturated.
    saturated_count: usize,
}

impl Trajectory {
    /// Whether the Lyapunov function never increases, and ends below its initial value.
    fn is_lyapunov_decreasing(&self) -> bool {
        let values = &self.lyapunov_values;
        values.windows(2).all(|pair| pair[1] <= pair[0]) && values[STEP_COUNT - 1] < values[0]
    }
}

/// Compiles `(state, e, Φ) → (state, u_c)`.
fn compile_law(law: &TrackingLaw) -> Compiled {
    let (n, m) = law.plant.b.shape();
    let width = law.bounds.nominal.ncols();
    let create_matrix = || ExprMatrix::new(m, width, create_symbols(m * width));
    let flatten_state = |TrackingState { estimate, e_a, delta_u }: &TrackingState| {
        [estimate.theta.entries(), estimate.xi.entries(), e_a, delta_u].concat()
    };
    let state = TrackingState {
        estimate: Estimate { theta: create_matrix(), xi: create_matrix() },
        e_a: create_symbols(n),
        delta_u: create_symbols(m),
    };
    let e = create_symbols(n);
    let phi = create_symbols(m + L);
    let (u_c, next) = law.step(&state, &e, &phi);
    Compiled::new(&[flatten_state(&state), e, phi].concat(), &[flatten_state(&next), u_c].concat())
}

#[test]
fn theorem_3_lyapunov_function_decreases() {
    for seed in 0..8 {
        assert!(
            MatchedPlant::sample(seed).simulate(f64::INFINITY, 1.0).is_lyapunov_decreasing(),
            "seed {seed}"
        );
    }
}

#[test]
fn theorem_4_lyapunov_function_decreases_under_saturation() {
    for seed in 0..8 {
        // Case (i) needs a stable plant: an unstable one would diverge under saturation.
        let mut plant = MatchedPlant::sample(seed);
        let n = plant.x.nrows();
        plant.linear.a -= Matrix::identity(n, n) * (n as f64).sqrt();
        let trajectory = plant.simulate(0.7, 1.0);
        assert!(trajectory.saturated_count > STEP_COUNT / 5, "seed {seed}");
        assert!(trajectory.is_lyapunov_decreasing(), "seed {seed}");
    }
}

#[test]
fn lyapunov_function_increases_under_a_reversed_gradient() {
    assert!(!MatchedPlant::sample(0).simulate(f64::INFINITY, -1.0).is_lyapunov_decreasing());
}
