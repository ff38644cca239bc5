//! A program that keeps state between calls.

use core::fmt;

use crate::Program;
use crate::evaluate::CHUNK_LEN;

/// The flags that a controller raised at its last step. No flag is set in normal operation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Status(pub u32);

impl Status {
    /// No flag is set.
    pub const OK: Self = Self(0);
    /// A reading was missing or implausible, and the controller substituted a prediction.
    pub const LOST_READING: Self = Self(1);
    /// The adaptive loop's command exceeded an actuator limit.
    pub const SATURATED: Self = Self(2);
    /// An estimate is held at its bound, so the plant may be outside the declared ranges.
    pub const AT_BOUND: Self = Self(4);
    /// The controller output the trim input and reset its state.
    pub const FALLBACK: Self = Self(8);

    const NAMES: [(Self, &str); 4] = [
        (Self::LOST_READING, "lost-reading"),
        (Self::SATURATED, "saturated"),
        (Self::AT_BOUND, "estimate-at-bound"),
        (Self::FALLBACK, "fallback"),
    ];
}

/// `ok`, or the names of the flags, separated by commas.
impl fmt::Display for Status {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = Self::NAMES.iter().filter(|(flag, _)| self.0 & flag.0 != 0);
        formatter.write_str(names.next().map_or("ok", |(_, name)| name))?;
        names.try_for_each(|(_, name)| write!(formatter, ",{name}"))
    }
}

/// A feedback law. Its coefficients are immutable, and the caller owns its memory.
#[derive(Clone, Copy, Debug)]
pub struct Controller<'a> {
    /// The state after a reset.
    pub initial_state: &'a [f32],
    /// `(state, y) → (state, u, status, …)`. Further outputs are diagnostics.
    pub step: Program<'a>,
}

impl Controller<'_> {
    /// Writes the initial state to `memory`, whose length is `step.register_count`.
    pub fn reset(&self, memory: &mut [f32]) {
        memory[..self.initial_state.len()].copy_from_slice(self.initial_state);
    }

    /// Computes the inputs `u` from the measurements `y`. A lost reading is a NaN.
    ///
    /// # Panics
    /// If `memory`, `y` or `u` does not have the length that the program was compiled for.
    #[inline(always)]
    pub fn step(&self, memory: &mut [f32], y: &[f32], u: &mut [f32]) -> Status {
        self.load_measurements(memory, y);
        self.step.run(memory);
        self.finish_step(memory, u)
    }

    /// The part of [`step`](Self::step) before the program runs: copies `y` to its argument registers.
    #[inline(always)]
    pub fn load_measurements(&self, memory: &mut [f32], y: &[f32]) {
        memory[self.initial_state.len()..self.step.input_count as usize].copy_from_slice(y);
    }

    /// The part of [`step`](Self::step) after the program runs: stores the next state, and reads `u` and the status.
    #[inline(always)]
    pub fn finish_step(&self, memory: &mut [f32], u: &mut [f32]) -> Status {
        let state_count = self.initial_state.len();
        let (next_state, results) = self.step.output_registers.split_at(state_count);
        for (first, registers) in (0..).step_by(CHUNK_LEN).zip(next_state.chunks(CHUNK_LEN)) {
            let source = registers[0];
            let is_contiguous = <&[u32; CHUNK_LEN]>::try_from(registers).is_ok_and(|chunk| {
                (0..CHUNK_LEN).fold(true, |all, i| all & (chunk[i] == source + i as u32))
            });
            if is_contiguous {
                memory.copy_within(source as usize..source as usize + CHUNK_LEN, first);
            } else {
                for (index, register) in (first..).zip(registers) {
                    memory[index] = memory[*register as usize];
                }
            }
        }
        for (value, register) in u.iter_mut().zip(results) {
            *value = memory[*register as usize];
        }
        Status(memory[results[u.len()] as usize] as u32)
    }
}
