//! Compiles a graph: eliminates common subexpressions, then emits instructions in topological order.

mod groups;
mod registers;

use std::mem::{Discriminant, discriminant};

use groups::OperandGroups;
use rustc_hash::FxHashMap;
use trimtab_runtime::{Binary, Instruction, Layout, Operand, Unary};

use crate::block::Block;
use crate::expr::{Op, fold_graph};
use crate::{Compiled, Expr};
use registers::RegisterAllocator;

/// Extra registers at the end, which let a narrow matrix product run on whole SIMD vectors.
const PADDING_REGISTER_COUNT: u32 = 16;

/// A distinct node. `arguments` are the indices of earlier values.
struct Value {
    op: Op,
    arguments: Vec<usize>,
    use_count: usize,
    /// For a block: the values that are its elements.
    elements: Vec<usize>,
}

pub(crate) fn compile(inputs: &[Expr], outputs: &[Expr]) -> Compiled {
    let (mut values, results) = deduplicate_nodes(inputs, outputs);
    fuse_products(&mut values);
    let mut emitter = Emitter {
        instructions: Vec::new(),
        constants: Vec::new(),
        registers: RegisterAllocator::new(inputs.len()),
        temporaries: Vec::new(),
        groups: OperandGroups::new(&values),
        locations: (0..values.len() as u32).map(Operand::register).collect(),
        values: &values,
    };
    for index in (inputs.len()..values.len()).filter(|index| values[*index].use_count > 0) {
        emitter.emit(index);
    }
    let outputs = results.iter().map(|result| emitter.emit_output(*result, inputs.len())).collect();
    let Emitter { instructions, constants, registers, .. } = emitter;
    let has_product =
        instructions.iter().any(|instruction| matches!(instruction, Instruction::Product { .. }));
    let registers = registers.count() + if has_product { PADDING_REGISTER_COUNT } else { 0 };
    Compiled::assemble(instructions, constants, inputs.len() as u32, outputs, registers)
}

/// Returns the distinct nodes (the inputs first, then in topological order) and the index of each output.
fn deduplicate_nodes(inputs: &[Expr], outputs: &[Expr]) -> (Vec<Value>, Vec<usize>) {
    let mut values: Vec<Value> = Vec::new();
    let mut indices: FxHashMap<(Discriminant<Op>, u64, Vec<usize>), usize> = FxHashMap::default();
    let mut results = fold_graph(&[inputs, outputs].concat(), |node, arguments: &[usize]| {
        let op = match node.op() {
            Op::Compensated(_) => &Op::Binary(Binary::Add),
            op => op,
        };
        let detail = match op {
            Op::Constant(value) => value.to_bits(),
            Op::Unary(op) => *op as u64,
            Op::Binary(op) => *op as u64,
            Op::Select | Op::Compensated(_) => 0,
            Op::Element(index) => *index as u64,
            Op::Symbol | Op::Block(_) => node.id() as u64,
        };
        let index = values.len();
        let is_symbol = matches!(node.op(), Op::Symbol);
        assert_eq!(is_symbol, index < inputs.len(), "inputs must be the symbols, once each");
        *indices.entry((discriminant(op), detail, arguments.to_vec())).or_insert_with(|| {
            arguments.iter().for_each(|argument| values[*argument].use_count += 1);
            if let Op::Element(_) = node.op() {
                values[arguments[0]].elements.push(index);
            }
            values.push(Value {
                op: op.clone(),
                arguments: arguments.to_vec(),
                use_count: 0,
                elements: Vec::new(),
            });
            index
        })
    });
    let results = results.split_off(inputs.len());
    results.iter().for_each(|result| values[*result].use_count += 1);
    (values, results)
}

/// Gives `a·b + c` the three arguments of one `MulAdd`, when nothing else reads the product.
fn fuse_products(values: &mut [Value]) {
    for index in 0..values.len() {
        let (Op::Binary(Binary::Add), &[left, right]) =
            (&values[index].op, values[index].arguments.as_slice())
        else {
            continue;
        };
        let is_fusable = |(product, _): &(usize, usize)| {
            matches!(values[*product], Value { op: Op::Binary(Binary::Mul), use_count: 1, .. })
        };
        if let Some((product, term)) = [(right, left), (left, right)].into_iter().find(is_fusable) {
            values[product].use_count = 0;
            values[index].arguments = [&values[product].arguments[..], &[term]].concat();
        }
    }
}

struct Emitter<'a> {
    values: &'a [Value],
    /// The register or constant that holds each value, once it is emitted.
    locations: Vec<Operand>,
    instructions: Vec<Instruction>,
    constants: Vec<f64>,
    registers: RegisterAllocator,
    /// Register ranges `(start, len)` that are released once the current block operation is emitted.
    temporaries: Vec<(u32, usize)>,
    groups: OperandGroups,
}

impl Emitter<'_> {
    fn emit(&mut self, index: usize) {
        let value = &self.values[index];
        match &value.op {
            Op::Constant(number) => self.locations[index] = self.store_constants(&[*number]),
            Op::Block(block) => self.emit_block(block, value),
            Op::Symbol | Op::Element(_) => {}
            op => {
                // A scalar instruction reads before it writes, so it may reuse an argument's register.
                self.release(&value.arguments);
                let dst = self.groups.allocate(Some(index), 1, &mut self.registers);
                self.registers.retain(dst, value.use_count - 1);
                self.instructions.push(match (op, &self.get_operands(&value.arguments)[..]) {
                    (&Op::Unary(op), &[a]) => Instruction::Unary { op, dst, a, len: 1 },
                    (&Op::Binary(op), &[a, b]) => Instruction::Binary { op, dst, a, b },
                    (Op::Binary(_), &[a, b, c]) => Instruction::MulAdd { dst, a, b, c },
                    (_, &[condition, a, b]) => Instruction::Select { dst, condition, a, b },
                    _ => unreachable!("constructors fix the number of arguments"),
                });
                self.locations[index] = Operand::register(dst);
            }
        }
    }

    fn emit_block(&mut self, block: &Block, value: &Value) {
        let arguments = &value.arguments[..];
        let results: Vec<u32> = if let Block::Call { body, count } = block {
            self.emit_call(body, *count, arguments)
        } else {
            let first = value
                .elements
                .iter()
                .find(|element| matches!(self.values[**element].op, Op::Element(0)));
            let dst =
                self.groups.allocate(first.copied(), block.result_count(), &mut self.registers);
            self.temporaries.push((dst, block.result_count()));
            self.emit_array_operation(block, dst, arguments);
            (dst..).take(block.result_count()).collect()
        };
        for element in &value.elements {
            if let Value { op: Op::Element(position), use_count, .. } = self.values[*element] {
                self.registers.retain(results[position], use_count);
                self.locations[*element] = Operand::register(results[position]);
            }
        }
        self.release(arguments);
        for (start, len) in self.temporaries.drain(..) {
            self.registers.release(Operand::register(start), len);
        }
    }

    fn emit_array_operation(&mut self, block: &Block, dst: u32, arguments: &[usize]) {
        match *block {
            Block::Dense { ref weights, outputs, activation: op } => {
                let x = self.make_contiguous(arguments);
                let weights = self.store_constants(weights).index();
                let inputs = arguments.len() as u32;
                let outputs = outputs as u32;
                self.instructions.push(Instruction::Dense { dst, x, weights, inputs, outputs });
                if op != Unary::Copy {
                    let a = Operand::register(dst);
                    self.instructions.push(Instruction::Unary { op, dst, a, len: outputs });
                }
            }
            Block::Map { op, len } => {
                let a = self.make_contiguous(arguments);
                self.instructions.push(Instruction::Unary { op, dst, a, len: len as u32 });
            }
            Block::Product { shape: shape @ [rows, inner, _] } => {
                let [a, b, c] = block.split_operands(arguments)[..] else {
                    unreachable!("a product has three operands")
                };
                let (a, a_layout) = self.locate_matrix(a, rows);
                let (b, b_layout) = self.locate_matrix(b, inner);
                let c = (!c.is_empty()).then(|| self.make_contiguous(c));
                let shape = shape.map(|n| n as u32);
                let layouts = [a_layout, b_layout];
                self.instructions.push(Instruction::Product { dst, a, b, c, shape, layouts });
            }
            Block::Solve { size, columns } => {
                let (right, entries) = arguments.split_at(size * columns);
                let matrix = self.allocate_temporary(entries.len());
                self.emit_copy(dst, &self.get_operands(right));
                self.emit_copy(matrix, &self.get_operands(entries));
                let [size, columns] = [size, columns].map(|n| n as u32);
                self.instructions.push(Instruction::Solve { dst, matrix, size, columns });
            }
            Block::Call { .. } => unreachable!("`emit_call` emits calls"),
        }
    }

    /// Inlines `body` in a separate register frame, and returns the registers of its results.
    fn emit_call(&mut self, body: &Compiled, count: u32, arguments: &[usize]) -> Vec<u32> {
        let body = body.as_f64();
        let frame = self.allocate_temporary(body.register_count as usize);
        self.emit_copy(frame, &self.get_operands(arguments));
        let constants = self.store_constants(body.constants).index();
        let start = self.instructions.len();
        self.instructions.extend(body.instructions.iter().map(|i| i.relocate(frame, constants)));
        let results: Vec<u32> =
            body.output_registers.iter().map(|register| frame + register).collect();
        if count > 1 {
            self.emit_copy(
                frame,
                &results.iter().copied().map(Operand::register).collect::<Vec<_>>(),
            );
            let len = (self.instructions.len() - start) as u32;
            self.instructions.insert(start, Instruction::Repeat { count, len });
        }
        results
    }

    /// The register of the output `value`. A constant or an argument is first copied to a new register.
    fn emit_output(&mut self, value: usize, input_count: usize) -> u32 {
        let location = self.locations[value];
        if !location.is_constant() && value >= input_count {
            return location.index();
        }
        let dst = self.registers.allocate(1);
        self.emit_copy(dst, &[location]);
        dst
    }

    /// The first operand and the layout of the matrix with these row-major `entries`.
    fn locate_matrix(&mut self, entries: &[usize], rows: usize) -> (Operand, Layout) {
        let columns = entries.len() / rows.max(1);
        let column_major: Vec<_> =
            (0..entries.len()).map(|k| entries[k % rows * columns + k / rows]).collect();
        if let Some(start) = self.find_contiguous(&column_major) {
            return (start, if rows == 1 || columns == 1 { Layout::Rows } else { Layout::Columns });
        }
        let is_hankel = (columns..entries.len())
            .all(|k| k % columns == columns - 1 || entries[k] == entries[k + 1 - columns]);
        if is_hankel && rows > 1 && columns > 1 {
            let sequence =
                [&column_major[..rows - 1], &entries[entries.len() - columns..]].concat();
            return (self.make_contiguous(&sequence), Layout::Sliding);
        }
        (self.make_contiguous(entries), Layout::Rows)
    }

    /// The start of a contiguous range that holds `values`. Emits copies unless they are contiguous already.
    fn make_contiguous(&mut self, values: &[usize]) -> Operand {
        if let Some(start) = self.find_contiguous(values) {
            return start;
        }
        let operands = self.get_operands(values);
        if operands.iter().all(|operand| operand.is_constant()) {
            let numbers = operands.iter().map(|operand| self.constants[operand.index() as usize]);
            return self.store_constants(&numbers.collect::<Vec<_>>());
        }
        let start = self.allocate_temporary(values.len());
        self.emit_copy(start, &operands);
        Operand::register(start)
    }

    fn find_contiguous(&self, values: &[usize]) -> Option<Operand> {
        let start = self.locations[*values.first()?];
        values.iter().zip(0..).all(|(v, i)| self.locations[*v] == start.offset(i)).then_some(start)
    }

    fn emit_copy(&mut self, mut dst: u32, sources: &[Operand]) {
        for run in sources.chunk_by(|a, b| a.offset(1) == *b) {
            let len = run.len() as u32;
            self.instructions.push(Instruction::Unary { op: Unary::Copy, dst, a: run[0], len });
            dst += len;
        }
    }

    fn store_constants(&mut self, numbers: &[f64]) -> Operand {
        let start = Operand::constant(self.constants.len() as u32);
        self.constants.extend(numbers);
        start
    }

    fn allocate_temporary(&mut self, len: usize) -> u32 {
        let start = self.registers.allocate(len);
        self.temporaries.push((start, len));
        start
    }

    fn release(&mut self, values: &[usize]) {
        values.iter().for_each(|value| self.registers.release(self.locations[*value], 1));
    }

    fn get_operands(&self, values: &[usize]) -> Vec<Operand> {
        values.iter().map(|value| self.locations[*value]).collect()
    }
}
