//! Runs a program on many lanes at once, with the best SIMD that the processor has.

use std::sync::Arc;

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use trimtab_runtime::{Controller, Program, Status};

use crate::{Batch, Compiled, SimdVector};

/// SIMD vectors per register: enough to amortise instruction decoding, few enough to stay in cache.
const VECTORS_PER_REGISTER: usize = 4;

/// The best instruction set of this processor: AVX-512, AVX2, NEON, or a portable one.
pub fn detect_simd_level() -> Level {
    Level::new()
}

/// [`Controller::step`], compiled for this processor's SIMD instruction set. The result is identical.
pub fn step_vectorised(
    controller: &Controller,
    memory: &mut [f32],
    y: &[f32],
    u: &mut [f32],
) -> Status {
    // Every instantiation of the interpreter takes seconds to compile, so only the levels with wider
    // vectors than the baseline get one.
    #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
    {
        let level = detect_simd_level();
        if let Some(avx512) = level.as_avx512() {
            return avx512.vectorize(
                #[inline(always)]
                || controller.step(memory, y, u),
            );
        }
        if let Some(avx2) = level.as_avx2() {
            return avx2.vectorize(
                #[inline(always)]
                || controller.step(memory, y, u),
            );
        }
    }
    controller.load_measurements(memory, y);
    run_one_lane(&controller.step, memory);
    controller.finish_step(memory, u)
}

/// [`Program::run`] behind a non-generic function, so that callers do not compile the interpreter again.
#[inline(never)]
pub fn run_one_lane(program: &Program, registers: &mut [f32]) {
    program.run(registers);
}

/// A program with its working memory. Each lane gets the one-lane evaluator's result, bit for bit.
pub struct BatchEvaluator {
    program: Arc<Compiled>,
    /// The first has one SIMD vector per register, for small batches; the second has `VECTORS_PER_REGISTER`.
    interpreters: [Box<dyn DynInterpreter>; 2],
}

impl BatchEvaluator {
    /// Prepares `program` for this processor.
    pub fn new(program: &Arc<Compiled>) -> Self {
        Self::with_level(program, detect_simd_level())
    }

    /// Prepares `program` for a given instruction set.
    pub fn with_level(program: &Arc<Compiled>, level: Level) -> Self {
        let register_count = program.as_f32().register_count as usize;
        let interpreters = dispatch!(level, simd => [
            Interpreter::<_, 1>::new_boxed(simd, register_count),
            Interpreter::<_, VECTORS_PER_REGISTER>::new_boxed(simd, register_count),
        ]);
        Self { program: Arc::clone(program), interpreters }
    }

    /// Takes the arguments from the rows of `inputs`, and fills the rows of `outputs` with the
    /// leading results.
    ///
    /// # Panics
    /// If the numbers of rows do not fit the program, or the numbers of lanes differ.
    pub fn run(&mut self, inputs: &[&Batch], outputs: &mut [&mut Batch]) {
        let row_count: usize = inputs.iter().map(|batch| batch.row_count()).sum();
        assert_eq!(row_count, self.program.input_count(), "wrong number of arguments");
        let lane_count = outputs[0].lane_count();
        assert!(
            inputs.iter().all(|batch| batch.lane_count() == lane_count),
            "wrong number of lanes"
        );
        let is_wide = lane_count > self.interpreters[0].width();
        self.interpreters[usize::from(is_wide)].run(&self.program, inputs, outputs);
    }
}

/// An [`Interpreter`] with its instruction set and width erased.
trait DynInterpreter: Send + Sync {
    /// The number of lanes in a block.
    fn width(&self) -> usize;
    fn run(&mut self, program: &Compiled, inputs: &[&Batch], outputs: &mut [&mut Batch]);
}

type Register<S, const N: usize> = [SimdVector<S>; N];

/// The registers for one block of lanes, each register being `N` SIMD vectors.
struct Interpreter<S: Simd, const N: usize> {
    simd: S,
    registers: Vec<Register<S, N>>,
}

impl<S: Simd, const N: usize> DynInterpreter for Interpreter<S, N> {
    fn width(&self) -> usize {
        Self::WIDTH
    }

    fn run(&mut self, program: &Compiled, inputs: &[&Batch], outputs: &mut [&mut Batch]) {
        self.simd.vectorize(
            #[inline(always)]
            || {
                for first_lane in (0..outputs[0].lane_count()).step_by(Self::WIDTH) {
                    self.run_block(program, inputs, outputs, first_lane);
                }
            },
        );
    }
}

impl<S: Simd, const N: usize> Interpreter<S, N> {
    const WIDTH: usize = N * S::f32s::LEN;

    fn new_boxed(simd: S, register_count: usize) -> Box<dyn DynInterpreter> {
        let zero = SimdVector(S::f32s::splat(simd, 0.0));
        Box::new(Self { simd, registers: vec![[zero; N]; register_count] })
    }

    #[inline(always)]
    fn run_block(
        &mut self,
        program: &Compiled,
        inputs: &[&Batch],
        outputs: &mut [&mut Batch],
        first_lane: usize,
    ) {
        let program = program.as_f32();
        let zero = SimdVector(S::f32s::splat(self.simd, 0.0));
        let mut arguments = self.registers.iter_mut();
        for batch in inputs {
            for (values, register) in batch.padded_rows(first_lane).zip(&mut arguments) {
                for (vector, values) in register.iter_mut().zip(values.chunks_exact(S::f32s::LEN)) {
                    vector.0.as_mut_slice().copy_from_slice(values);
                }
            }
        }
        // Only AVX-512 has the vector registers for four sums of `VECTORS_PER_REGISTER` vectors each.
        if const { S::f32s::LEN >= 16 } {
            program.run_wide::<_, N, 4>(zero, &mut self.registers);
        } else {
            program.run_wide::<_, N, 2>(zero, &mut self.registers);
        }
        let mut results = program.output_registers.iter();
        for batch in outputs {
            for row in 0..batch.row_count() {
                let register = results.next().expect("no more rows than results");
                let values = batch.padded_row_mut(row, first_lane).chunks_exact_mut(S::f32s::LEN);
                for (vector, values) in self.registers[*register as usize].iter().zip(values) {
                    vector.0.store_slice(values);
                }
            }
        }
    }
}
