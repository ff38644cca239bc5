//! Partial evaluation of a policy, as a correction in single precision.
//!
//! The sweeps are memory-bound, so half the bytes take about half the time. Their rounding error
//! is harmless: each Bellman step recomputes the residual in double precision.

use rayon::prelude::*;

use crate::Mdp;
use crate::vector::find_min_max;

/// The number of transitions in one parallel chunk of a sweep.
pub(crate) const CHUNK_TRANSITIONS: usize = 1 << 16;
const MAX_SWEEPS: usize = 30;
/// The smallest factor by which single precision can reduce a residual.
const MIN_RELATIVE_SPAN: f64 = 1e-5;

/// The matrix `γP` of a deterministic policy, with the buffers for its sweeps.
#[derive(Default)]
pub(crate) struct PartialEvaluator {
    row_lengths: Vec<u32>,
    /// `(next state, γ·probability)`, row after row.
    entries: Vec<(u32, f32)>,
    /// The index of the first entry of each chunk.
    chunk_starts: Vec<usize>,
    states_per_chunk: usize,
    residual: Vec<f32>,
    correction: Vec<f32>,
    next_correction: Vec<f32>,
}

impl PartialEvaluator {
    /// Loads the transitions of the policy that takes these `pairs`, one for each state.
    pub(crate) fn set_policy(&mut self, mdp: &Mdp, pairs: impl Iterator<Item = usize>) {
        let entry_count = mdp.transitions.entry_count();
        self.states_per_chunk = (CHUNK_TRANSITIONS * mdp.pair_count()).div_ceil(entry_count);
        self.row_lengths.clear();
        self.chunk_starts.clear();
        self.entries.clear();
        self.entries.reserve(entry_count / mdp.action_count);
        for (state, pair) in pairs.enumerate() {
            let start = self.entries.len();
            if state == self.chunk_starts.len() * self.states_per_chunk {
                self.chunk_starts.push(start);
            }
            let row = mdp.transitions.row(pair);
            self.entries.extend(row.map(|(next, p)| (next as u32, (mdp.discount * p) as f32)));
            self.row_lengths.push((self.entries.len() - start) as u32);
        }
    }

    /// Repeats `V ← r + γPV` on `values`, up to a constant, until the span of the change is at most
    /// `target_span`. `values` must be one such step from `previous_values`. Returns whether the
    /// target was reached within [`MAX_SWEEPS`].
    pub(crate) fn evaluate(
        &mut self,
        target_span: f64,
        previous_values: &[f64],
        values: &mut [f64],
    ) -> bool {
        let changes = values.iter().zip(previous_values).map(|(value, previous)| value - previous);
        let (min, max) = find_min_max(changes.clone());
        let span = max - min;
        self.residual.clear();
        self.residual.extend(changes.map(|change| ((change - min.midpoint(max)) / span) as f32));
        self.correction.clone_from(&self.residual);
        self.next_correction.clone_from(&self.residual);

        let relative_target = MIN_RELATIVE_SPAN.max(target_span / span);
        let has_converged = (0..MAX_SWEEPS).any(|_| f64::from(self.sweep()) <= relative_target);
        for ((value, previous), correction) in
            values.iter_mut().zip(previous_values).zip(&self.correction)
        {
            *value = previous + span * f64::from(*correction);
        }
        has_converged
    }

    /// `δ ← residual + γPδ` for the correction `δ`. Returns the span of the change.
    fn sweep(&mut self) -> f32 {
        let Self {
            row_lengths,
            entries,
            chunk_starts,
            states_per_chunk,
            residual,
            correction,
            next_correction,
        } = self;
        let sweep_chunk = |(index, chunk): (usize, &mut [f32])| {
            let first = index * *states_per_chunk;
            let old = &correction[..];
            let mut remaining = &entries[chunk_starts[index]..];
            for ((new, length), residual) in
                chunk.iter_mut().zip(&row_lengths[first..]).zip(&residual[first..])
            {
                let row;
                (row, remaining) = remaining.split_at(*length as usize);
                *new = row.iter().fold(*residual, |sum, (next, p)| sum + p * old[*next as usize]);
            }
            find_min_max(chunk.iter().zip(&old[first..]).map(|(new, old)| f64::from(new - old)))
        };
        let (min, max) = match chunk_starts.len() {
            1 => sweep_chunk((0, next_correction)),
            _ => next_correction
                .par_chunks_mut(*states_per_chunk)
                .enumerate()
                .map(sweep_chunk)
                .reduce(|| find_min_max([]), |a, b| (a.0.min(b.0), a.1.max(b.1))),
        };
        std::mem::swap(correction, next_correction);
        (max - min) as f32
    }
}
