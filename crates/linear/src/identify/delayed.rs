//! State-space models with dead time on their inputs.

use super::{InitialState, Record, System};
use crate::{Matrix, hstack};

/// An input, delayed by a whole number of periods.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tap {
    /// The index of the input.
    pub input: usize,
    /// The delay in periods.
    pub delay: usize,
}

/// A system that is driven by delayed inputs.
#[derive(Clone, Debug)]
pub struct DelayedSystem {
    /// The delay-free dynamics, with an input for each tap.
    pub core: System,
    /// The delayed inputs. Each input has at least one tap.
    pub taps: Vec<Tap>,
}

/// `record` with an input column for each tap. From rest, the inputs before the record are zero;
/// otherwise the rows that depend on them are dropped.
pub(super) fn apply_taps(taps: &[Tap], record: &Record, initial_state: InitialState) -> Record {
    let max_delay = taps.iter().map(|tap| tap.delay).max().unwrap_or(0);
    let first_row =
        if initial_state == InitialState::Rest { 0 } else { max_delay.min(record.row_count()) };
    let u = Matrix::from_fn(record.row_count() - first_row, taps.len(), |t, k| {
        (first_row + t).checked_sub(taps[k].delay).map_or(0.0, |t| record.u[(t, taps[k].input)])
    });
    Record { u, y: record.y.get(first_row.., ..).to_owned() }
}

impl DelayedSystem {
    /// For each input, the longest delay among its taps.
    pub fn compute_max_delays(&self) -> Vec<usize> {
        let mut delays = vec![0; self.taps.iter().map(|tap| tap.input + 1).max().unwrap_or(0)];
        self.taps.iter().for_each(|tap| delays[tap.input] = delays[tap.input].max(tap.delay));
        delays
    }

    /// Simulates `record` from its estimated initial state. With [`InitialState::Unknown`], the
    /// result omits the first rows, which depend on inputs before the record.
    pub fn simulate(&self, record: &Record, initial_state: InitialState) -> Matrix {
        self.core.simulate_record(&apply_taps(&self.taps, record, initial_state), initial_state)
    }

    /// The measured minus the simulated outputs, for the rows that [`simulate`](Self::simulate) returns.
    pub(super) fn compute_residual(&self, record: &Record, initial_state: InitialState) -> Matrix {
        let simulated = self.simulate(record, initial_state);
        record.y.get(record.row_count() - simulated.nrows().., ..) - simulated
    }

    /// The equivalent system with the delays as states. After the core's states come the past
    /// values of each input, latest first, divided by that input's entry of `input_scales`.
    pub fn augment(&self, input_scales: &[f64]) -> System {
        let [n, _, p] = self.core.shape();
        let delays = self.compute_max_delays();
        let m = delays.len();
        let locate_delay_line = |input: usize| n + delays[..input].iter().sum::<usize>();
        let state_count = locate_delay_line(m);
        let mut system = System {
            a: Matrix::zeros(state_count, state_count),
            b: Matrix::zeros(state_count, m),
            c: Matrix::zeros(p, state_count),
            d: Matrix::zeros(p, m),
        };
        system.a.get_mut(..n, ..n).copy_from(&self.core.a);
        system.c.get_mut(.., ..n).copy_from(&self.core.c);
        for input in (0..m).filter(|input| delays[*input] > 0) {
            let first_state = locate_delay_line(input);
            system.b[(first_state, input)] = input_scales[input].recip();
            (first_state + 1..first_state + delays[input]).for_each(|i| system.a[(i, i - 1)] = 1.0);
        }
        for (k, &Tap { input, delay }) in self.taps.iter().enumerate() {
            let (to_state, to_output, column, scale) = match delay {
                0 => (&mut system.b, &mut system.d, input, 1.0),
                _ => (
                    &mut system.a,
                    &mut system.c,
                    locate_delay_line(input) + delay - 1,
                    input_scales[input],
                ),
            };
            (0..n).for_each(|i| to_state[(i, column)] += scale * self.core.b[(i, k)]);
            (0..p).for_each(|i| to_output[(i, column)] += scale * self.core.d[(i, k)]);
        }
        system
    }

    /// The exact model at `factor` times the period, for inputs that are held over that period.
    pub fn resample(&self, factor: usize) -> Self {
        let [n, _, p] = self.core.shape();
        let System { a, b, c, d } = &self.core;
        // Within one long period, a delayed input takes at most two values.
        let split_tap = |tap: &Tap| {
            [tap.delay.div_ceil(factor), tap.delay / factor].map(|delay| Tap { delay, ..*tap })
        };
        let taps: Vec<_> = self.taps.iter().flat_map(split_tap).collect();
        let mut new_a = Matrix::identity(n, n);
        let mut new_b = Matrix::zeros(n, taps.len());
        for step in 0..factor {
            new_a = a * new_a;
            new_b = a * new_b;
            for (k, tap) in self.taps.iter().enumerate() {
                let mut column = new_b.col_mut(2 * k + usize::from(step >= tap.delay % factor));
                column += b.col(k);
            }
        }
        let d = Matrix::from_fn(p, taps.len(), |i, k| if k % 2 == 0 { d[(i, k / 2)] } else { 0.0 });
        Self { core: System { a: new_a, b: new_b, c: c.clone(), d }, taps }
    }

    /// The model in which `D` acts with a delay of at least one period, so that no output depends
    /// on the present input.
    pub fn delay_feedthrough(&self) -> Self {
        let System { b, d, .. } = &self.core;
        let core = System {
            b: hstack(&[b.clone(), Matrix::zeros(b.nrows(), self.taps.len())]),
            d: hstack(&[Matrix::zeros(d.nrows(), self.taps.len()), d.clone()]),
            ..self.core.clone()
        };
        let feedthrough_taps = self.taps.iter().map(|tap| Tap { delay: tap.delay.max(1), ..*tap });
        Self { core, taps: self.taps.iter().copied().chain(feedthrough_taps).collect() }
    }
}
