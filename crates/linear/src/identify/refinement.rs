//! Minimises the simulation error over the entries of `[A B; C D]`, by Levenberg–Marquardt.
//!
//! Each record's initial state is eliminated from the normal equations, so their size does not
//! depend on the number of records.

use faer::linalg::matmul::matmul;
use faer::{Accum, MatRef, Par};
use fearless_simd::{Level, dispatch};
use rayon::prelude::*;
use trimtab_support::Monitor;

use super::algebra::{compute_schur_complement, solve_normal_equations};
use super::record::count_rows;
use super::{InitialState, Record, System};
use crate::least_squares::{self, DampingSchedule, LeastSquaresSettings, Problem, StoppingRule};
use crate::{Error, Matrix};

/// The number of Jacobian rows in one update of the normal equations.
const BATCH_ROWS: usize = 128;
/// The maximum number of chunks into which the records are divided for the threads.
const MAX_CHUNKS: usize = 16;
/// The budget of a final refinement beyond two iterations, in residuals times parameters squared.
const OPERATION_BUDGET: f64 = 4e9;
pub(super) const MAX_ITERATIONS: usize = 50;
const STOPPING_RULE: StoppingRule = StoppingRule::SmallDecrease(1e-5);
const DAMPING: DampingSchedule = DampingSchedule {
    initial: 1e-3,
    decrease: 5.0,
    min_after_acceptance: 1e-13,
    increase: 5.0,
    min_after_rejection: 0.0,
    max: 1e6,
};

/// Evaluates and minimises the simulation error of state-space models on `records`.
#[derive(Clone, Copy)]
pub(super) struct Refiner<'a> {
    pub(super) records: &'a [Record],
    pub(super) initial_state: InitialState,
    pub(super) monitor: &'a dyn Monitor,
}

impl Refiner<'_> {
    /// Applies `compute` to chunks of the records in parallel. The chunks do not depend on the thread count.
    fn map_chunks<T: Send>(&self, compute: &(dyn Fn(&[Record]) -> T + Sync)) -> Vec<T> {
        self.records.par_chunks(self.records.len().div_ceil(MAX_CHUNKS)).map(compute).collect()
    }

    /// The sum of the squared simulation errors.
    pub(super) fn compute_cost(&self, system: &System) -> f64 {
        let compute = |chunk: &[Record]| system.compute_squared_errors(chunk, self.initial_state);
        self.map_chunks(&compute).concat().iter().sum()
    }

    pub(super) fn check_interrupted(&self) -> Result<(), Error> {
        if self.monitor.interrupted() { Err(Error::Interrupted) } else { Ok(()) }
    }

    /// The iteration limit that keeps a final refinement of `system` within [`OPERATION_BUDGET`].
    pub(super) fn compute_iteration_limit(&self, system: &System) -> usize {
        let parameter_count = system.to_entries().len();
        let operations = count_rows(self.records) * parameter_count.pow(2) * system.c.nrows();
        (2 + (OPERATION_BUDGET / operations as f64) as usize).min(MAX_ITERATIONS)
    }

    /// The first of `systems` with the lowest cost. `systems` must not be empty.
    pub(super) fn select_best(&self, systems: Vec<System>) -> System {
        let costed = systems.into_iter().map(|system| (self.compute_cost(&system), system));
        costed.min_by(|a, b| a.0.total_cmp(&b.0)).expect("systems is not empty").1
    }

    /// Replaces `B` and `D` by their least-squares values for the `A` and `C` of `system`.
    pub(super) fn fit_input_matrices(&self, system: &System) -> Option<System> {
        let [n, m, p] = system.shape();
        let free: Vec<_> = (0..(n + p) * (n + m)).filter(|index| index % (n + m) >= n).collect();
        let gram = self.build_normal_equations(system, &free);
        self.check_interrupted().ok()?;
        apply_damped_step(system, &gram, &free, 1e-13)
    }

    /// Minimises the cost from `system`. A stable system remains stable.
    pub(super) fn refine(&self, system: System, max_iterations: usize) -> Result<System, Error> {
        let cost = self.compute_cost(&system);
        let mut problem = RefinementProblem {
            refiner: self,
            free: (0..system.to_entries().len()).collect(),
            requires_stability: system.is_stable(),
            system,
            gram: Matrix::new(),
            trial: None,
        };
        let settings =
            LeastSquaresSettings { max_iterations, damping: DAMPING, stopping_rule: STOPPING_RULE };
        least_squares::minimise(&mut problem, cost, &settings);
        self.check_interrupted()?;
        Ok(problem.system)
    }

    /// `[J e]ᵀ[J e]`, for the errors `e` and the Jacobian `J` of the outputs with respect to the
    /// entries of `[A B; C D]` at the indices `free`.
    fn build_normal_equations(&self, system: &System, free: &[usize]) -> Matrix {
        let n = system.a.nrows();
        let build_for_record = |record: &Record| {
            let x0 = system.estimate_initial_state(record, self.initial_state);
            let gram = dispatch!(Level::new(), _ => accumulate_gram(system, free, record, &x0, self.monitor));
            let ridge = |i: usize| 1e-12 * gram[(i, i)] + f64::MIN_POSITIVE;
            let reduced = match self.initial_state {
                InitialState::Unknown => compute_schur_complement(&gram, n, &ridge),
                InitialState::Rest => None,
            };
            reduced.unwrap_or_else(|| gram.get(n.., n..).to_owned())
        };
        let zeros = Matrix::zeros(free.len() + 1, free.len() + 1);
        let chunk_sums = self.map_chunks(&|chunk| {
            chunk.iter().map(build_for_record).fold(zeros.clone(), |sum, gram| sum + gram)
        });
        chunk_sums.into_iter().fold(zeros, |sum, gram| sum + gram)
    }
}

/// The state of one call of [`Refiner::refine`].
struct RefinementProblem<'a> {
    refiner: &'a Refiner<'a>,
    free: Vec<usize>,
    requires_stability: bool,
    system: System,
    gram: Matrix,
    trial: Option<System>,
}

impl Problem for RefinementProblem<'_> {
    fn linearise(&mut self) -> bool {
        self.gram = self.refiner.build_normal_equations(&self.system, &self.free);
        true
    }

    fn try_step(&mut self, damping: f64) -> f64 {
        self.trial = apply_damped_step(&self.system, &self.gram, &self.free, damping)
            .filter(|trial| !self.requires_stability || trial.is_stable());
        self.trial.as_ref().map_or(f64::INFINITY, |trial| self.refiner.compute_cost(trial))
    }

    fn accept_step(&mut self) {
        self.system = self.trial.take().expect("an accepted step has a trial point");
    }

    fn is_interrupted(&self) -> bool {
        self.refiner.monitor.interrupted()
    }
}

/// Adds the solution of the damped normal equations `gram` to the entries at the indices `free`.
fn apply_damped_step(
    system: &System,
    gram: &Matrix,
    free: &[usize],
    damping: f64,
) -> Option<System> {
    let count = free.len();
    let mean_diagonal = gram.get(..count, ..count).diagonal().column_vector().sum() / count as f64;
    let step = solve_normal_equations(gram, &|i| damping * (gram[(i, i)] + 1e-6 * mean_diagonal))?;
    let mut entries = system.to_entries();
    free.iter().zip(step).for_each(|(index, change)| entries[*index] += change);
    Some(System::from_entries(system.shape(), &entries))
}

/// `[J₀ J e]ᵀ[J₀ J e]` for one record, where `J₀` is the Jacobian with respect to `x0`. The result
/// is incomplete after an interruption.
///
/// The state's sensitivity obeys `S⁺ = AS + ∂[A B]·[x; u]`, and the output's is `CS + ∂[C D]·[x; u]`.
#[inline(always)]
fn accumulate_gram(
    system: &System,
    free: &[usize],
    record: &Record,
    x0: &[f64],
    monitor: &dyn Monitor,
) -> Matrix {
    let [n, m, p] = system.shape();
    let entries = system.to_entries();
    let width = n + free.len() + 1;
    // The state does not depend on C or D, so the later columns of S are zero.
    let state_width = n + free.partition_point(|index| *index < n * (n + m));
    // For each free entry: its index in the sensitivity matrix, and that of its factor in [x; u].
    let locate = |(index, column)| (index / (n + m) * width + column, index % (n + m));
    let direct_terms: Vec<(usize, usize)> = free.iter().copied().zip(n..).map(locate).collect();
    let mut sensitivity = vec![0.0; (n + p) * width];
    let mut next = sensitivity.clone();
    (0..n).for_each(|i| sensitivity[i * width + i] = 1.0);
    let mut batch = Vec::new();
    let mut gram = Matrix::zeros(width, width);
    let mut is_interrupted = monitor.interrupted();
    system.visit_steps(
        x0,
        &record.u,
        #[inline(always)]
        |t, state_and_input, y| {
            if is_interrupted {
                return;
            }
            for (next_row, row) in next.chunks_exact_mut(width).zip(entries.chunks_exact(n + m)) {
                next_row.fill(0.0);
                for (factor, state_row) in row[..n].iter().zip(sensitivity.chunks_exact(width)) {
                    let terms = next_row.iter_mut().zip(&state_row[..state_width]);
                    terms.for_each(|(sum, derivative)| *sum += factor * derivative);
                }
            }
            direct_terms
                .iter()
                .for_each(|(index, signal)| next[*index] += state_and_input[*signal]);
            (0..p).for_each(|i| next[(n + i + 1) * width - 1] = record.y[(t, i)] - y[i]);
            std::mem::swap(&mut sensitivity, &mut next);
            batch.extend_from_slice(&sensitivity[n * width..]);
            if batch.len() >= BATCH_ROWS * width || t + 1 == record.row_count() {
                let columns = MatRef::from_column_major_slice(&batch, width, batch.len() / width);
                matmul(&mut gram, Accum::Add, columns, columns.transpose(), 1.0, Par::Seq);
                batch.clear();
                is_interrupted = monitor.interrupted();
                // Derivatives with respect to x0 decay, and would become slow subnormal numbers.
                sensitivity.iter_mut().filter(|s| s.abs() < 1e-100).for_each(|s| *s = 0.0);
            }
        },
    );
    gram
}
