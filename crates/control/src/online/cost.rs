//! The cost of one step, as a function of `z = [x, u]` and the time.

use rand::RngExt;
use trimtab_graph::{Compiled, Expr, Function, create_symbols, dot, jacobian};
use trimtab_linear::{Lqr, Matrix};
use trimtab_sim::{Purpose, Seed};

use crate::multiply;

/// The number of steps that are evaluated in one SIMD block.
const LANE_COUNT: usize = 32;
const CONVEXITY_TRIAL_COUNT: i32 = 600;

/// A stage cost with its gradient in `z`.
pub struct StageCost {
    gradient: Function,
    /// `(z, t) → (gradient, cost)`.
    program: Compiled,
}

impl StageCost {
    /// The cost `value`, an expression in the symbols `z` and `t`.
    pub fn new(z: &[Expr], t: Expr, value: Expr) -> Self {
        let gradient = jacobian(std::slice::from_ref(&value), z).entries().to_vec();
        Self::with_gradient([z, &[t]].concat(), gradient, value)
    }

    /// The cost `xᵀQx + uᵀRu + 2xᵀSu` of an LQR problem.
    pub fn quadratic(Lqr { b, q, r, s, .. }: &Lqr) -> Self {
        let (n, m) = b.shape();
        let weight = Matrix::from_fn(n + m, n + m, |i, j| match (i.min(j), i.max(j)) {
            (i, j) if j < n => q[(i, j)],
            (i, j) if i >= n => r[(i - n, j - n)],
            (i, j) => s.as_ref().map_or(0.0, |s| s[(i, j - n)]),
        });
        let arguments = create_symbols(n + m + 1);
        let z = &arguments[..n + m];
        let gradient = multiply(&(weight * 2.0), z);
        let value = 0.5 * dot(&gradient, z);
        Self::with_gradient(arguments, gradient, value)
    }

    fn with_gradient(arguments: Vec<Expr>, gradient: Vec<Expr>, value: Expr) -> Self {
        let program = Compiled::new(&arguments, &[&gradient[..], &[value]].concat());
        Self { gradient: Function::new(arguments, gradient), program }
    }

    pub(super) fn compute_gradient(&self, z: &[Expr], t: &Expr) -> Vec<Expr> {
        self.gradient.call(&[z, std::slice::from_ref(t)])
    }

    /// Returns the cost of each `z` in `trajectory`, and overwrites that `z` with its gradient. The time of
    /// the k-th `z` is `(first_step + k)·period`.
    pub fn evaluate_trajectory(
        &self,
        trajectory: &mut [f64],
        first_step: usize,
        period: f64,
    ) -> Vec<f64> {
        let program = self.program.as_f64();
        let width = self.program.input_count() - 1;
        let mut registers = vec![[0.0; LANE_COUNT]; program.register_count as usize];
        let mut costs = Vec::with_capacity(trajectory.len() / width);
        for block in trajectory.chunks_mut(LANE_COUNT * width) {
            for (lane, z) in block.chunks_exact(width).enumerate() {
                registers.iter_mut().zip(z).for_each(|(register, value)| register[lane] = *value);
                registers[width][lane] = (first_step + costs.len() + lane) as f64 * period;
            }
            program.run_wide::<f64, LANE_COUNT, 1>(0.0, &mut registers);
            for (lane, z) in block.chunks_exact_mut(width).enumerate() {
                let get_output = |i: usize| registers[program.output_registers[i] as usize][lane];
                z.iter_mut().enumerate().for_each(|(i, derivative)| *derivative = get_output(i));
                costs.push(get_output(width));
            }
        }
        costs
    }

    /// Whether the cost is midpoint-convex on random segments, with magnitudes from 0.001 to 1,000 and times up
    /// to `duration`.
    pub fn passes_convexity_test(&self, duration: f64) -> bool {
        let mut stream = Seed(0).create_stream(Purpose::Design, 0);
        let width = self.program.input_count() - 1;
        (0..CONVEXITY_TRIAL_COUNT).all(|trial| {
            let magnitude = 10.0_f64.powi(trial % 7 - 3);
            let t = stream.random_range(0.0..=duration);
            let mut sample_point = || -> Vec<f64> {
                (0..width).map(|_| stream.random_range(-magnitude..magnitude)).collect()
            };
            let a = sample_point();
            let b = sample_point();
            let midpoint = a.iter().zip(&b).map(|(a, b)| 0.5 * (a + b)).collect();
            let [cost_a, cost_b, cost_midpoint] =
                [a, b, midpoint].map(|z| self.program.evaluate(&[z, vec![t]].concat())[width]);
            2.0 * cost_midpoint <= cost_a + cost_b + 1e-9 * (cost_a.abs() + cost_b.abs())
        })
    }
}
