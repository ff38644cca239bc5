//! Symbolic execution of a program, which adds ONNX nodes for each instruction. Repeats are unrolled.

use std::cell::RefCell;

use trimtab_graph::{Primitive, Real, Traced};
use trimtab_runtime::{Instruction, Layout, Operand, Program, Unary};
use trimtab_support::{Error, Result};

use super::builder::{GraphBuilder, Scalar, list_entries};

const MAX_NODE_COUNT: usize = 200_000;
const MAX_COST: u64 = 1 << 26;

/// Adds the nodes of `program` to `builder`, and returns its outputs for these `arguments`.
pub(super) fn translate_program(
    builder: &mut GraphBuilder,
    program: Program,
    arguments: Vec<Scalar>,
) -> Result<Vec<Scalar>> {
    let mut registers = arguments;
    registers.resize(program.register_count as usize, Scalar::Constant(0.0));
    let mut translator = Translator { builder, registers, constants: program.constants, cost: 0 };
    translator.translate_code(program.instructions)?;
    let outputs = program.output_registers.iter();
    Ok(outputs.map(|register| translator.registers[*register as usize]).collect())
}

struct Translator<'a> {
    builder: &'a mut GraphBuilder,
    registers: Vec<Scalar>,
    constants: &'a [f32],
    /// The number of instructions translated so far, plus the entries of their matrix factors.
    cost: u64,
}

impl Translator<'_> {
    fn translate_code(&mut self, mut code: &[Instruction]) -> Result<()> {
        while let Some(instruction) = code.split_off_first() {
            let instruction = instruction.as_product();
            self.check_size_limits(&instruction)?;
            if let Instruction::Repeat { count, len } = instruction {
                let body = code.split_off(..len as usize).expect("the program is valid");
                (0..count).try_for_each(|_| self.translate_code(body))?;
            } else {
                let (dst, results) = self.translate_instruction(instruction);
                self.registers[dst as usize..][..results.len()].copy_from_slice(&results);
            }
        }
        Ok(())
    }

    /// Adds `instruction` to the cost, and fails if the graph has become too large.
    fn check_size_limits(&mut self, instruction: &Instruction) -> Result<()> {
        self.cost += 1;
        if let Instruction::Product { shape: [rows, inner, columns], .. } = *instruction {
            self.cost += u64::from(inner) * u64::from(rows + columns);
        }
        if self.builder.graph.node.len() <= MAX_NODE_COUNT && self.cost <= MAX_COST {
            return Ok(());
        }
        Err(Error::input(
            format!("this controller needs more than {MAX_NODE_COUNT} ONNX nodes, or 2²⁶ factors"),
            "export it to C or Rust, which do not unroll its loops",
        ))
    }

    /// Returns the first register that `instruction` writes, and the values that it writes.
    fn translate_instruction(&mut self, instruction: Instruction) -> (u32, Vec<Scalar>) {
        match instruction {
            Instruction::Unary { op, dst, a, len } => {
                let a = self.read_matrix(a, Layout::Rows, [1, len]);
                let is_identity = op == Unary::Copy || len == 0;
                (dst, if is_identity { a } else { self.map_vectors([&a], |a| op.apply(a)[0]) })
            }
            Instruction::Binary { op, dst, a, b } => {
                (dst, self.map_operands([a, b], |[a, b]| op.apply([a], [b])[0]))
            }
            Instruction::MulAdd { dst, a, b, c } => {
                (dst, self.map_operands([a, b, c], |[a, b, c]| a.mul_add(b, c)))
            }
            Instruction::Select { dst, condition, a, b } => {
                let result = self.map_operands([condition, a, b], |[condition, a, b]| {
                    condition.literal(0.0).if_less(condition, a, b)
                });
                (dst, result)
            }
            Instruction::Product {
                dst,
                a,
                b,
                c,
                shape: shape @ [rows, inner, columns],
                layouts,
            } => {
                let a = self.read_matrix(a, layouts[0], [rows, inner]);
                let b = self.read_matrix(b, layouts[1], [inner, columns]);
                let c = c.map(|c| self.read_matrix(c, Layout::Rows, [rows, columns]));
                (dst, self.builder.add_product(&a, &b, c, shape.map(|len| len as usize)))
            }
            Instruction::Solve { dst, matrix, size, columns } => {
                let matrix =
                    self.read_matrix(Operand::register(matrix), Layout::Rows, [size, size]);
                let l = self.factor_cholesky(&matrix, size as usize);
                let right = self.read_matrix(Operand::register(dst), Layout::Rows, [size, columns]);
                (dst, self.substitute(&l, right, columns as usize))
            }
            Instruction::Dense { .. } | Instruction::Repeat { .. } => {
                unreachable!("`translate_code` converts layers and unrolls repeats")
            }
        }
    }

    /// The entries of the matrix at `operand`, in row-major order.
    fn read_matrix(&self, operand: Operand, layout: Layout, shape: [u32; 2]) -> Vec<Scalar> {
        let [rows, columns] = shape;
        let [row_stride, column_stride] = layout.strides(rows, columns);
        let read_entry = |k: u32| {
            let offset = k / columns * row_stride + k % columns * column_stride;
            let index = (operand.index() + offset) as usize;
            if operand.is_constant() {
                Scalar::Constant(self.constants[index])
            } else {
                self.registers[index]
            }
        };
        (0..rows * columns).map(read_entry).collect()
    }

    /// Applies `function` elementwise. Each of the `vectors` has the length of the first, or length 1.
    fn map_vectors<const N: usize>(
        &mut self,
        vectors: [&[Scalar]; N],
        function: impl Fn([Traced; N]) -> Traced,
    ) -> Vec<Scalar> {
        let tensors = std::array::from_fn(|i| {
            self.builder.pack_tensor(vectors[i], &[vectors[i].len()], i == 0)
        });
        let builder = RefCell::new(&mut *self.builder);
        let record =
            |op: Primitive, arguments: &[usize]| builder.borrow_mut().add_primitive(op, arguments);
        let result = function(tensors.map(|id| Traced { record: &record, id }));
        list_entries(result.id, vectors[0].len())
    }

    /// Applies `function` to scalar `operands`.
    fn map_operands<const N: usize>(
        &mut self,
        operands: [Operand; N],
        function: impl Fn([Traced; N]) -> Traced,
    ) -> Vec<Scalar> {
        let vectors = operands.map(|operand| self.read_matrix(operand, Layout::Rows, [1, 1]));
        self.map_vectors(vectors.each_ref().map(Vec::as_slice), function)
    }

    /// The rows of the Cholesky factor `L`, computed column by column.
    fn factor_cholesky(&mut self, matrix: &[Scalar], size: usize) -> Vec<Vec<Scalar>> {
        let mut l = vec![Vec::new(); size];
        for j in 0..size {
            let column: Vec<_> = (j..size).map(|i| matrix[i * size + j]).collect();
            let sums = self.builder.add_product(&l[j..].concat(), &l[j], None, [size - j, j, 1]);
            let residuals = self.map_vectors([&column, &sums], |[entry, sum]| entry - sum);
            let diagonal = self.map_vectors([&residuals[..1]], |[residual]| residual.sqrt());
            let mut column =
                self.map_vectors([&residuals, &diagonal], |[residual, pivot]| residual / pivot);
            column[0] = diagonal[0];
            l[j..].iter_mut().zip(column).for_each(|(row, entry)| row.push(entry));
        }
        l
    }

    /// Forward substitution with `L`, then back substitution with `Lᵀ`, on the row-major matrix `x`.
    fn substitute(&mut self, l: &[Vec<Scalar>], mut x: Vec<Scalar>, columns: usize) -> Vec<Scalar> {
        let forward = (0..l.len()).map(|i| (i, 0..i));
        let backward = (0..l.len()).rev().map(|i| (i, i + 1..l.len()));
        for (i, solved_rows) in forward.chain(backward) {
            let coefficients: Vec<_> = solved_rows.clone().map(|k| l[i.max(k)][i.min(k)]).collect();
            let solved = &x[solved_rows.start * columns..solved_rows.end * columns];
            let shape = [1, coefficients.len(), columns];
            let sums = self.builder.add_product(&coefficients, solved, None, shape);
            let row = &mut x[i * columns..][..columns];
            let solution = self
                .map_vectors([row, &sums, &l[i][i..]], |[entry, sum, pivot]| (entry - sum) / pivot);
            row.copy_from_slice(&solution);
        }
        x
    }
}
