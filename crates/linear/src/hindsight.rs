//! The best fixed policies for a recorded sequence of disturbances: the comparators of regret (section 4.5).
//!
//! The plant is `x⁺ = Ax + Bu + w`, from `x = 0`. The adjoint recursion gives the gradient of the total cost.

mod bfgs;

use faer::{MatMut, MatRef};

use crate::{DiscreteSystem, Error, InterruptCheck, Matrix, Time, compute_whitening};

/// The relative regularisation of whitening, which limits the scaling of unexcited directions.
const RIDGE: f64 = 1e-10;
/// A search ends once it improves by less than this fraction of `cost/√T`, which is the scale of regret.
const TOLERANCE: f64 = 1e-3;

/// Takes `[x, u]` for each step in sequence, overwrites each with its cost's gradient, and returns the costs.
pub type StageCosts<'a> = &'a (dyn Fn(&mut [f64]) -> Vec<f64> + Sync);

/// `u = −Kx + M·[w(t − H), …, w(t − 1)]`, clamped to the input limits.
#[derive(Clone, Debug)]
pub struct DisturbanceActionPolicy {
    /// The feedback gain, m×n.
    pub k: Matrix,
    /// The disturbance response, m×nH, where `H` may be 0.
    pub m: Matrix,
}

impl DisturbanceActionPolicy {
    /// The state feedback `u = −Kx`.
    pub fn from_gain(k: &Matrix) -> Self {
        Self { k: k.clone(), m: Matrix::zeros(k.nrows(), 0) }
    }
}

/// A plant, a recorded sequence of disturbances, and a cost.
pub struct HindsightProblem<'a> {
    /// The plant.
    pub plant: &'a DiscreteSystem,
    /// The minimum and the maximum of each input.
    pub limits: &'a [[f64; 2]],
    /// The disturbance vectors, in time order.
    pub w: &'a [f64],
    /// The cost of each step.
    pub costs: StageCosts<'a>,
    /// The preconditioner of the inputs, which should whiten `R + BᵀXB`.
    pub input_scale: &'a Matrix,
    /// Polled at each iteration.
    pub interrupted: InterruptCheck<'a>,
}

/// The total cost of a policy, with one column for each step in both matrices.
struct PolicyEvaluation {
    cost: f64,
    /// The gradient of `cost` in an offset to the inputs.
    input_gradients: Matrix,
    states: Matrix,
}

#[inline(always)]
fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

impl HindsightProblem<'_> {
    fn step_count(&self) -> usize {
        self.w.len() / self.plant.a.nrows()
    }

    /// The cost of each step under `policy`.
    pub fn compute_costs(&self, policy: &DisturbanceActionPolicy) -> Vec<f64> {
        (self.costs)(&mut self.simulate(policy, &self.pad_disturbances(policy.m.ncols())))
    }

    /// The best unconstrained response `M` to the last `horizon` disturbances, in addition to the gain `k`.
    /// With a convex cost and no saturation, the problem is convex.
    ///
    /// # Errors
    /// If the disturbances overflow, or upon interruption.
    pub fn find_best_response(
        &self,
        k: &Matrix,
        horizon: usize,
    ) -> Result<DisturbanceActionPolicy, Error> {
        let window_length = k.ncols() * horizon;
        let padded = self.pad_disturbances(window_length);
        let windows = self.view_windows(&padded, window_length);
        // For the regulator's quadratic cost, the Hessian is nearly `(R + BᵀXB) ⊗ Σ WWᵀ`.
        let whitening = compute_whitening(&compute_gram_matrix(windows, k.ncols()), RIDGE)?;
        let to_policy = |m: Matrix| DisturbanceActionPolicy { k: k.clone(), m };
        let descend = |problem: &HindsightProblem, start: Matrix| {
            let (change, cost) = problem.minimise(&whitening, &|change| {
                let evaluation = problem.evaluate(&to_policy(&start + change), &padded);
                (evaluation.cost, evaluation.input_gradients * windows.transpose())
            })?;
            Ok::<_, Error>((cost, start + change))
        };
        let zero = Matrix::zeros(k.nrows(), window_length);
        let (cost, m) = descend(self, zero.clone())?;
        // With saturation the loop may diverge at M = 0, so the optimum without limits is a second start.
        if self.limits.iter().flatten().any(|limit| limit.abs() < 1e30) {
            let limits = vec![[f64::MIN, f64::MAX]; k.nrows()];
            let unlimited = HindsightProblem { limits: &limits, ..*self };
            match descend(&unlimited, zero).and_then(|(_, start)| descend(self, start)) {
                Ok((other_cost, other_m)) if other_cost < cost || cost.is_nan() => {
                    return Ok(to_policy(other_m));
                }
                Err(Error::Interrupted) => return Err(Error::Interrupted),
                _ => {}
            }
        }
        Ok(to_policy(m))
    }

    /// The best stabilising gain that a descent finds from any of the `starts`. The problem is not convex.
    ///
    /// # Errors
    /// As [`find_best_response`](Self::find_best_response).
    ///
    /// # Panics
    /// If `starts` is empty.
    pub fn find_best_gain(&self, starts: &[&Matrix]) -> Result<DisturbanceActionPolicy, Error> {
        let results = starts.iter().map(|start| self.optimise_gain(start));
        let results = results.collect::<Result<Vec<_>, Error>>()?;
        let (_, k) =
            results.iter().min_by(|a, b| a.0.total_cmp(&b.0)).expect("`starts` is not empty");
        Ok(DisturbanceActionPolicy::from_gain(k))
    }

    /// The cost and the gain at the local minimum from `start`. The cost is infinite if `start` diverges.
    fn optimise_gain(&self, start: &Matrix) -> Result<(f64, Matrix), Error> {
        let evaluate = |k: &Matrix| self.evaluate(&DisturbanceActionPolicy::from_gain(k), self.w);
        let PolicyEvaluation { cost, states, .. } = evaluate(start);
        if !cost.is_finite() || states.norm_max() > 1e100 {
            return Ok((f64::INFINITY, start.clone()));
        }
        let whitening = compute_whitening(&(&states * states.transpose()), RIDGE)?;
        let (change, cost) = self.minimise(&whitening, &|change| {
            let k = start - &change;
            if !Time::Discrete.is_stable(&self.plant.closed_loop(&k)) {
                return (f64::INFINITY, change);
            }
            let PolicyEvaluation { cost, input_gradients, states } = evaluate(&k);
            (cost, input_gradients * states.transpose())
        })?;
        Ok((cost, start - change))
    }

    /// Minimises `objective`, from zero, over a matrix that maps signals to inputs. `whitening`
    /// preconditions the signals. Returns the minimiser and its value.
    fn minimise(
        &self,
        whitening: &Matrix,
        objective: &dyn Fn(Matrix) -> (f64, Matrix),
    ) -> Result<(Matrix, f64), Error> {
        let m = self.input_scale.nrows();
        let signal_count = whitening.nrows();
        let unscale = |point: &Matrix| {
            self.input_scale
                * MatRef::from_column_major_slice(point.col_as_slice(0), m, signal_count)
                * whitening.transpose()
        };
        let scaled_objective = |point: &Matrix| {
            let (cost, gradient) = objective(unscale(point));
            let gradient = self.input_scale.transpose() * gradient * whitening;
            (cost, Matrix::from_fn(m * signal_count, 1, |i, _| gradient[(i % m, i / m)]))
        };
        let tolerance = TOLERANCE / (self.step_count() as f64).sqrt();
        let (point, cost) =
            bfgs::minimise(m * signal_count, &scaled_objective, tolerance, self.interrupted)?;
        Ok((unscale(&point), cost))
    }

    /// The disturbances, preceded by `zero_count` zeros.
    fn pad_disturbances(&self, zero_count: usize) -> Vec<f64> {
        [&vec![0.0; zero_count], self.w].concat()
    }

    /// The view of the `padded` disturbances whose column `t` is `[w(t − H), …, w(t − 1)]`.
    fn view_windows<'w>(&self, padded: &'w [f64], window_length: usize) -> MatRef<'w, f64> {
        let stride = self.plant.a.nrows();
        MatRef::from_column_major_slice_with_stride(
            padded,
            window_length,
            self.step_count(),
            stride,
        )
    }

    /// `[x, u]` for each step in sequence.
    fn simulate(&self, policy: &DisturbanceActionPolicy, padded: &[f64]) -> Vec<f64> {
        let (n, m) = self.plant.b.shape();
        let step_count = self.step_count();
        let mut trajectory = vec![0.0; (n + m) * (step_count + 1)];
        MatMut::from_column_major_slice_mut(
            &mut trajectory[..(n + m) * step_count],
            n + m,
            step_count,
        )
        .subrows_mut(n, m)
        .copy_from(&policy.m * self.view_windows(padded, policy.m.ncols()));
        let k_t = policy.k.transpose().to_owned();
        let dynamics_t = self.plant.stack_transposed();
        for (t, w) in self.w.chunks_exact(n).enumerate() {
            let (current, next) = trajectory[t * (n + m)..].split_at_mut(n + m);
            for (i, [min, max]) in self.limits.iter().enumerate() {
                current[n + i] =
                    (current[n + i] - dot(k_t.col_as_slice(i), current)).clamp(*min, *max);
            }
            for (i, w) in w.iter().enumerate() {
                next[i] = dot(dynamics_t.col_as_slice(i), current) + w;
            }
        }
        trajectory.truncate((n + m) * step_count);
        trajectory
    }

    /// Simulates `policy`, and runs the adjoint recursion. A saturated input has a gradient of zero.
    fn evaluate(&self, policy: &DisturbanceActionPolicy, padded: &[f64]) -> PolicyEvaluation {
        let DiscreteSystem { a, b } = self.plant;
        let (n, m) = b.shape();
        let trajectory = self.simulate(policy, padded);
        let mut gradients = trajectory.clone();
        let cost = (self.costs)(&mut gradients).iter().sum();
        let mut next_adjoint = vec![0.0; n];
        for (gradient, z) in
            gradients.chunks_exact_mut(n + m).zip(trajectory.chunks_exact(n + m)).rev()
        {
            let (adjoint, input_gradient) = gradient.split_at_mut(n);
            for (i, [min, max]) in self.limits.iter().enumerate() {
                let is_unsaturated = *min < z[n + i] && z[n + i] < *max;
                input_gradient[i] = if is_unsaturated {
                    input_gradient[i] + dot(b.col_as_slice(i), &next_adjoint)
                } else {
                    0.0
                };
            }
            for (j, entry) in adjoint.iter_mut().enumerate() {
                *entry += dot(a.col_as_slice(j), &next_adjoint)
                    - dot(policy.k.col_as_slice(j), input_gradient);
            }
            next_adjoint.copy_from_slice(adjoint);
        }
        let copy_rows = |values: &[f64], first: usize, count: usize| {
            MatRef::from_column_major_slice(values, n + m, self.step_count())
                .subrows(first, count)
                .to_owned()
        };
        PolicyEvaluation {
            cost,
            input_gradients: copy_rows(&gradients, n, m),
            states: copy_rows(&trajectory, 0, n),
        }
    }
}

/// `Σ WWᵀ` over the `windows`. Only its last `n` rows need a product: each block up a diagonal is the
/// same sum without the last window's term.
fn compute_gram_matrix(windows: MatRef<f64>, n: usize) -> Matrix {
    let size = windows.nrows();
    let last_window = windows.col(windows.ncols() - 1);
    let last_rows = windows.subrows(size - n, n) * windows.transpose();
    let mut gram = Matrix::zeros(size, size);
    for i in (0..size).rev() {
        for j in 0..=i {
            gram[(i, j)] = match (i + n).checked_sub(size) {
                Some(row) => last_rows[(row, j)],
                None => gram[(i + n, j + n)] - last_window[i + n] * last_window[j + n],
            };
            gram[(j, i)] = gram[(i, j)];
        }
    }
    gram
}
