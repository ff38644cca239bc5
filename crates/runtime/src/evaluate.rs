//! The interpreter.
//!
//! All arithmetic is inlined, and none is in a closure, so that the caller's SIMD target features apply to
//! every operation. Conditions on const generics are `const` blocks, so that the compiler does not
//! instantiate the branches that an instantiation never takes.

mod product;

use product::Product;

use crate::program::MAX_NESTING;
use crate::{Binary, Instruction, Operand, Program, Real, Unary};

/// The number of consecutive registers that the one-lane evaluator processes together.
pub(crate) const CHUNK_LEN: usize = 16;

impl<C: Copy> Program<'_, C> {
    /// Runs the program on one lane. Put the arguments in the first registers beforehand.
    ///
    /// # Panics
    /// If there are too few registers, or the program would not pass [`validate`](Self::validate).
    #[inline(always)]
    pub fn run(&self, registers: &mut [C])
    where
        C: Real<Scalar = C> + From<f32>,
    {
        self.run_wide::<C, 1, 64>(C::from(0.0), registers.as_chunks_mut().0);
    }

    /// Runs the program on registers of `N` values each, with the same result in every lane as
    /// [`run`](Self::run). A dense layer accumulates `TILE` outputs at a time, which affects only speed.
    /// A `TILE` above 16 requires one scalar lane, and runs each layer as a matrix product.
    ///
    /// # Panics
    /// As [`run`](Self::run).
    #[inline(always)]
    pub fn run_wide<R: Real<Scalar = C>, const N: usize, const TILE: usize>(
        &self,
        zero: R,
        registers: &mut [[R; N]],
    ) {
        let mut memory = Memory { registers, constants: self.constants, zero };
        // A stack of code ranges, each with its number of remaining executions.
        let mut pending = [(self.instructions, 1_u32); 2 * MAX_NESTING + 1];
        let mut depth = 1;
        while depth > 0 {
            let (code, remaining) = &mut pending[depth - 1];
            let mut code = code.iter();
            *remaining -= 1;
            depth -= usize::from(*remaining == 0);
            loop {
                if const { TILE > CHUNK_LEN }
                    && !matches!(code.as_slice(), [Instruction::Product { .. }, ..])
                {
                    code = memory.execute_scalar_prefix(code.as_slice()).iter();
                }
                let Some(instruction) = code.next() else { break };
                if let Instruction::Repeat { count, len } = *instruction {
                    let (body, rest) = code.as_slice().split_at(len as usize);
                    pending[depth..depth + 2].copy_from_slice(&[(rest, 1), (body, count)]);
                    depth += 2;
                    break;
                }
                if const { TILE > CHUNK_LEN } || !memory.try_execute_frequent(instruction) {
                    memory.execute::<TILE>(instruction);
                }
            }
        }
    }
}

/// The registers and constants of a running program.
struct Memory<'a, R: Real, const N: usize> {
    registers: &'a mut [[R; N]],
    constants: &'a [R::Scalar],
    zero: R,
}

#[inline(always)]
fn mul_add<R: Real, const N: usize>(a: [R; N], b: [R; N], mut c: [R; N]) -> [R; N] {
    for part in 0..N {
        c[part] = a[part].mul_add(b[part], c[part]);
    }
    c
}

impl<R: Real, const N: usize> Memory<'_, R, N> {
    #[inline(always)]
    fn read(&self, operand: Operand) -> [R; N] {
        if operand.is_constant() {
            [self.zero.splat(self.constants[operand.index() as usize]); N]
        } else {
            self.registers[operand.0 as usize]
        }
    }

    #[inline(always)]
    fn write(&mut self, dst: u32, value: [R; N]) {
        self.registers[dst as usize] = value;
    }

    /// Runs the leading scalar instructions of `code`, and returns the rest. It is compiled separately from the
    /// block operations, so that its loop keeps all its variables in processor registers.
    #[inline(never)]
    fn execute_scalar_prefix<'c>(&mut self, mut code: &'c [Instruction]) -> &'c [Instruction] {
        use Binary::{Atan2, Pow};
        use Unary::{Abs, Copy, Neg};
        let mut memory = Memory { registers: &mut *self.registers, ..*self };
        while let [instruction, rest @ ..] = code {
            match *instruction {
                Instruction::Binary { op: Atan2 | Pow, .. } => break,
                Instruction::Binary { op, dst, a, b } => {
                    memory.write(dst, op.apply(memory.read(a), memory.read(b)))
                }
                Instruction::Unary { op: op @ (Copy | Neg | Abs), dst, a, len: 1 } => {
                    memory.write(dst, op.apply(memory.read(a)))
                }
                Instruction::MulAdd { dst, a, b, c } => {
                    memory.write(dst, mul_add(memory.read(a), memory.read(b), memory.read(c)))
                }
                Instruction::Select { dst, condition, a, b } => {
                    memory.write(dst, memory.select(condition, a, b))
                }
                _ => break,
            }
            code = rest;
        }
        code
    }

    /// Runs `instruction` and returns true if it is a frequent scalar operation. Matching the operation
    /// before reading its operands keeps the vectors in processor registers.
    #[inline(always)]
    fn try_execute_frequent(&mut self, instruction: &Instruction) -> bool {
        macro_rules! match_operations {
            ($($unary:ident),*; $($binary:ident),*) => {
                match *instruction {
                    $(Instruction::Unary { op: Unary::$unary, dst, a, len: 1 } => {
                        self.write(dst, Unary::$unary.apply(self.read(a)))
                    })*
                    $(Instruction::Binary { op: Binary::$binary, dst, a, b } => {
                        self.write(dst, Binary::$binary.apply(self.read(a), self.read(b)))
                    })*
                    _ => return false,
                }
            };
        }
        match_operations!(Copy, Neg, Abs, Sin, Cos; Add, Sub, Mul, Div, Min, Max, Less, AtMost);
        true
    }

    #[inline(always)]
    fn select(&self, condition: Operand, a: Operand, b: Operand) -> [R; N] {
        let mut value = self.read(condition);
        let a = self.read(a);
        let b = self.read(b);
        for part in 0..N {
            value[part] = self.zero.if_less(value[part], a[part], b[part]);
        }
        value
    }

    #[inline(always)]
    fn execute<const TILE: usize>(&mut self, instruction: &Instruction) {
        match if const { TILE > CHUNK_LEN } { instruction.as_product() } else { *instruction } {
            Instruction::Unary { op, dst, a, len } => {
                let done = if const { N == 1 } && len >= CHUNK_LEN as u32 {
                    self.apply_in_chunks(op, dst, a, len)
                } else {
                    0
                };
                for i in done..len {
                    self.write(dst + i, op.apply(self.read(a.offset(i))));
                }
            }
            Instruction::Binary { op, dst, a, b } => {
                self.write(dst, op.apply(self.read(a), self.read(b)));
            }
            Instruction::MulAdd { dst, a, b, c } => {
                self.write(dst, mul_add(self.read(a), self.read(b), self.read(c)));
            }
            Instruction::Select { dst, condition, a, b } => {
                self.write(dst, self.select(condition, a, b))
            }
            Instruction::Dense { dst, x, weights, inputs, outputs } => {
                // With a larger `TILE`, `as_product` has already converted the layer.
                if const { TILE <= CHUNK_LEN } {
                    let layer = DenseLayer { dst, x, weights, inputs, outputs };
                    let done = self.execute_dense_tiles::<TILE>(&layer, 0);
                    self.execute_dense_tiles::<1>(&layer, done);
                }
            }
            Instruction::Product { dst, a, b, c, shape, layouts } => {
                self.execute_product::<TILE>(&Product::new(dst, [a, b], c, shape, layouts));
            }
            Instruction::Solve { dst, matrix, size, columns } => {
                self.factor_cholesky(matrix, size);
                self.substitute(dst, matrix, size, columns);
            }
            Instruction::Repeat { .. } => {}
        }
    }

    /// Applies `op` to whole chunks of registers, which vectorises. Returns the number of registers done.
    #[inline(always)]
    fn apply_in_chunks(&mut self, op: Unary, dst: u32, a: Operand, len: u32) -> u32 {
        let dst = dst as usize;
        let src = a.index() as usize;
        let len = len as usize;
        // A chunk must not read a register that the same chunk writes first.
        if a.is_constant() || (src < dst && dst < src + CHUNK_LEN) {
            return 0;
        }
        let values = self.registers.as_flattened_mut();
        if op == Unary::Copy && (dst <= src || dst >= src + len) {
            values.copy_within(src..src + len, dst);
            return len as u32;
        }
        let len = len / CHUNK_LEN * CHUNK_LEN;
        for first in (0..len).step_by(CHUNK_LEN) {
            let mut chunk = [self.zero; CHUNK_LEN];
            chunk.copy_from_slice(&values[src + first..][..CHUNK_LEN]);
            values[dst + first..][..CHUNK_LEN].copy_from_slice(&op.apply(chunk));
        }
        len as u32
    }

    /// Computes whole tiles of outputs from `first` on, and returns the index of the first remaining output.
    #[inline(always)]
    fn execute_dense_tiles<const TILE: usize>(
        &mut self,
        layer: &DenseLayer,
        mut first: usize,
    ) -> usize {
        let inputs = layer.inputs as usize;
        let outputs = layer.outputs as usize;
        let weights = &self.constants[layer.weights as usize..];
        while first + TILE <= outputs {
            let mut sums = [[self.zero; N]; TILE];
            for (sum, bias) in sums.iter_mut().zip(&weights[inputs * outputs + first..][..TILE]) {
                *sum = [self.zero.splat(*bias); N];
            }
            for i in 0..inputs {
                let x = self.read(layer.x.offset(i as u32));
                for (sum, weight) in sums.iter_mut().zip(&weights[i * outputs + first..][..TILE]) {
                    *sum = mul_add([self.zero.splat(*weight); N], x, *sum);
                }
            }
            self.registers[layer.dst as usize + first..][..TILE].copy_from_slice(&sums);
            first += TILE;
        }
        first
    }

    /// `target ← (target − Σₖ a[k]·b[k]) / divisor`, or the square root when there is no divisor.
    #[inline(always)]
    fn eliminate(
        &mut self,
        target: u32,
        pairs: impl Iterator<Item = (u32, u32)>,
        divisor: Option<u32>,
    ) {
        let mut sum = [self.zero; N];
        for (a, b) in pairs {
            sum = mul_add(self.registers[a as usize], self.registers[b as usize], sum);
        }
        for (part, sum) in sum.into_iter().enumerate() {
            let residual = self.registers[target as usize][part] - sum;
            self.registers[target as usize][part] = match divisor {
                Some(divisor) => residual / self.registers[divisor as usize][part],
                None => residual.sqrt(),
            };
        }
    }

    /// Overwrites the lower triangle with `L`, where `matrix = LLᵀ`.
    #[inline(always)]
    fn factor_cholesky(&mut self, matrix: u32, size: u32) {
        let l = |i: u32, j: u32| matrix + i * size + j;
        for i in 0..size {
            for j in 0..=i {
                let pairs = (0..j).map(|k| (l(i, k), l(j, k)));
                self.eliminate(l(i, j), pairs, (j < i).then_some(l(j, j)));
            }
        }
    }

    /// Forward substitution with `L`, then back substitution with `Lᵀ`, in place at `dst`.
    #[inline(always)]
    fn substitute(&mut self, dst: u32, factor: u32, size: u32, columns: u32) {
        let l = |i: u32, j: u32| factor + i * size + j;
        for column in 0..columns {
            let x = |i: u32| dst + i * columns + column;
            for i in 0..size {
                self.eliminate(x(i), (0..i).map(|k| (l(i, k), x(k))), Some(l(i, i)));
            }
            for i in (0..size).rev() {
                self.eliminate(x(i), (i + 1..size).map(|k| (l(k, i), x(k))), Some(l(i, i)));
            }
        }
    }
}

/// The fields of [`Instruction::Dense`].
struct DenseLayer {
    dst: u32,
    x: Operand,
    weights: u32,
    inputs: u32,
    outputs: u32,
}
