//! Discrete-time state-space models and their simulation.

use std::ops::Range;

use faer::Mat;

use super::incremental_qr::IncrementalQr;
use super::{InitialState, Record};
use crate::dense::check_finite;
use crate::{Complex, Error, Matrix, inverse, poles};

/// The free response is truncated where it has decayed to this fraction of its initial size.
const FREE_RESPONSE_CUTOFF: f64 = 1e-14;
/// The largest magnitude of a pole after [`System::stabilise`] has moved it.
const MAX_STABILISED_RADIUS: f64 = 1.0 - 1e-5;

/// `x⁺ = Ax + Bu`, `y = Cx + Du`, with `n` states, `m` inputs and `p` outputs.
#[derive(Clone, Debug)]
pub struct System {
    /// The n×n state matrix.
    pub a: Matrix,
    /// The n×m input matrix.
    pub b: Matrix,
    /// The p×n output matrix.
    pub c: Matrix,
    /// The p×m feedthrough matrix.
    pub d: Matrix,
}

impl System {
    /// The numbers of states, inputs and outputs.
    pub fn shape(&self) -> [usize; 3] {
        [self.a.nrows(), self.b.ncols(), self.c.nrows()]
    }

    /// The entries of `[A B; C D]` in row-major order.
    pub(super) fn to_entries(&self) -> Vec<f64> {
        let state_rows = self.a.row_iter().zip(self.b.row_iter());
        let output_rows = self.c.row_iter().zip(self.d.row_iter());
        let rows = state_rows.chain(output_rows);
        rows.flat_map(|(left, right)| left.iter().chain(right.iter()).copied()).collect()
    }

    /// The inverse of [`to_entries`](Self::to_entries).
    pub(super) fn from_entries([n, m, p]: [usize; 3], entries: &[f64]) -> Self {
        let copy_block = |rows: Range<usize>, columns: Range<usize>| {
            Matrix::from_fn(rows.len(), columns.len(), |i, j| {
                entries[(rows.start + i) * (n + m) + columns.start + j]
            })
        };
        Self {
            a: copy_block(0..n, 0..n),
            b: copy_block(0..n, n..n + m),
            c: copy_block(n..n + p, 0..n),
            d: copy_block(n..n + p, n..n + m),
        }
    }

    /// Simulates from the state `x0`, and calls `visit(t, [x; u], y)` for each row `t` of `u`.
    /// Inputs beyond the columns of `u` are constant at 1.
    #[inline(always)]
    pub(super) fn visit_steps(
        &self,
        x0: &[f64],
        u: &Matrix,
        mut visit: impl FnMut(usize, &[f64], &[f64]),
    ) {
        let [n, m, p] = self.shape();
        let entries = self.to_entries();
        let mut state_and_input = [x0, &vec![1.0; m]].concat();
        let mut next_state_and_output = vec![0.0; n + p];
        for (t, u) in u.row_iter().enumerate() {
            state_and_input[n..].iter_mut().zip(u.iter()).for_each(|(entry, u)| *entry = *u);
            for (entry, row) in next_state_and_output.iter_mut().zip(entries.chunks_exact(n + m)) {
                *entry = row.iter().zip(&state_and_input).map(|(a, b)| a * b).sum();
            }
            visit(t, &state_and_input, &next_state_and_output[n..]);
            state_and_input[..n].copy_from_slice(&next_state_and_output[..n]);
        }
    }

    /// The outputs for the inputs `u`, from the initial state `x0`.
    pub fn simulate(&self, x0: &[f64], u: &Matrix) -> Matrix {
        let mut outputs = Matrix::zeros(u.nrows(), self.c.nrows());
        self.visit_steps(x0, u, |t, _, y| {
            outputs.row_mut(t).iter_mut().zip(y).for_each(|(entry, y)| *entry = *y)
        });
        outputs
    }

    /// The outputs for the inputs of `record`, from its estimated initial state.
    pub(super) fn simulate_record(&self, record: &Record, initial_state: InitialState) -> Matrix {
        self.simulate(&self.estimate_initial_state(record, initial_state), &record.u)
    }

    /// The least-squares initial state of `record`. It is NaN if the simulation overflows.
    pub fn estimate_initial_state(&self, record: &Record, initial_state: InitialState) -> Vec<f64> {
        let [n, _, p] = self.shape();
        let cutoff = FREE_RESPONSE_CUTOFF * self.c.norm_max();
        if initial_state == InitialState::Rest
            || record.row_count() == 0
            || self.c.norm_max() == 0.0
        {
            return vec![0.0; n];
        }
        // The rows of the observability matrix [C; CA; CA²; …].
        let mut observability = Vec::new();
        let mut block = self.c.clone();
        while observability.len() < record.row_count() * p * n && block.norm_max() > cutoff {
            observability.extend(block.row_iter().flat_map(|row| row.iter().copied()));
            block =
                Matrix::from_fn(p, n, |i, j| (0..n).map(|k| block[(i, k)] * self.a[(k, j)]).sum());
        }
        let row_count = observability.len() / (p * n);
        let forced = self.simulate(&vec![0.0; n], &record.u.subrows(0, row_count).to_owned());
        let mut regression = IncrementalQr::new(row_count * p, n + 1);
        for (index, row) in observability.chunks(n).enumerate() {
            let sample = (index / p, index % p);
            regression.push_row(row.iter().copied().chain([record.y[sample] - forced[sample]]));
        }
        regression.solve(n).map_or(vec![f64::NAN; n], |x0| x0.col_as_slice(0).to_vec())
    }

    /// For each output, the sum of its squared simulation errors. It is infinite after an overflow.
    pub(super) fn compute_squared_errors(
        &self,
        records: &[Record],
        initial_state: InitialState,
    ) -> Vec<f64> {
        let mut sums = vec![0.0; self.c.nrows()];
        for record in records {
            let x0 = self.estimate_initial_state(record, initial_state);
            self.visit_steps(&x0, &record.u, |t, _, y| {
                for (i, (sum, y)) in sums.iter_mut().zip(y).enumerate() {
                    *sum += (record.y[(t, i)] - y).powi(2);
                }
            });
        }
        sums.into_iter().map(|sum: f64| if sum.is_nan() { f64::INFINITY } else { sum }).collect()
    }

    /// The steady-state gain `C(I − A)⁻¹B + D`. It is not finite if `A` has a pole at 1.
    pub fn compute_steady_gain(&self) -> Matrix {
        let n = self.a.nrows();
        &self.c * inverse(&(Matrix::identity(n, n) - &self.a)) * &self.b + &self.d
    }

    /// The largest magnitude of a pole. It is infinite if the poles cannot be computed.
    pub fn spectral_radius(&self) -> f64 {
        poles(&self.a).map_or(f64::INFINITY, |poles| {
            poles.iter().fold(0.0, |radius, pole| pole.norm().max(radius))
        })
    }

    /// Whether all poles are inside the unit circle.
    pub(super) fn is_stable(&self) -> bool {
        self.spectral_radius() < 1.0
    }

    /// Reflects each unstable pole into the unit circle, which keeps the shape of the magnitude response.
    pub(super) fn stabilise(self) -> Result<Self, Error> {
        if self.is_stable() {
            return Ok(self);
        }
        let modes = check_finite(&self.a)?.eigen().map_err(|_| Error::Eigenvalues)?;
        let reflect = |pole: Complex| {
            let radius = pole.norm();
            pole * (radius.min(radius.recip()).min(MAX_STABILISED_RADIUS) / radius.max(1e-300))
        };
        let n = self.a.nrows();
        let scaled = Mat::from_fn(n, n, |i, j| modes.U()[(i, j)] * reflect(modes.S()[j]));
        Ok(Self { a: crate::complex::divide_right(scaled.as_ref(), modes.U()), ..self })
    }
}
