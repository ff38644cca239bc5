//! A program as C or Rust statements on the register array `m`. Block operations become loops.

mod loops;

use std::ops::Range;

use indexmap::{IndexMap, IndexSet};
use trimtab_runtime::{Binary, Instruction, Operand, Program, Unary};

use super::self_test::get_layer_registers;
use super::syntax::Language;
use super::{ControllerSpec, MemoryFootprint};

/// Compilers are slow on longer functions, and spill more registers.
const MAX_INSTRUCTIONS_PER_FUNCTION: usize = 200;

// Typical sizes of Thumb-2 code, for the estimate of flash memory.
const STATEMENT_BYTES: usize = 12;
const LOOP_BYTES: usize = 36;
const TILE_BYTES: usize = 300;
const HELPER_BYTES: usize = 170;

/// An operation that the generated code calls as a function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Helper {
    Unary(Unary),
    Binary(Binary),
}

impl Helper {
    /// The name of the operation's variant in the runtime.
    pub(super) fn get_variant_name(self) -> String {
        match self {
            Self::Unary(op) => format!("{op:?}"),
            Self::Binary(op) => format!("{op:?}"),
        }
    }

    pub(super) fn get_function_name(self) -> String {
        self.get_variant_name().to_lowercase() + "_of"
    }
}

/// The source of a controller's step, and the register layout that the templates need.
pub(super) struct Listing {
    /// Each helper that `code` calls, and whether it is called in a loop.
    pub(super) helpers: IndexMap<Helper, bool>,
    /// The tables of constants, `INITIAL`, and the functions up to `advance`, which runs one step.
    pub(super) code: String,
    pub(super) register_count: usize,
    pub(super) state_count: usize,
    pub(super) u_registers: Vec<u32>,
    pub(super) status_register: u32,
    pub(super) footprint: MemoryFootprint,
}

impl Listing {
    pub(super) fn new(controller: &ControllerSpec, language: Language) -> Self {
        let program = controller.program.step;
        let outputs = controller.split_outputs(program.output_registers);
        let instructions = [program.instructions, &copy_next_state(outputs.next_state)].concat();
        let mut writer = Writer::new(language, program);
        let calls = writer.emit_functions(&instructions, false);

        let mut items = writer.format_tables();
        items.push(language.format_float_table("INITIAL", controller.program.initial_state));
        items.append(&mut writer.functions);
        items.push(format_function(language.open_advance(), &calls));

        let register_count = program.register_count as usize;
        let state_count = controller.state_count();
        let footprint = MemoryFootprint {
            flash_bytes: writer.estimate_flash_bytes() + size_of::<f32>() * state_count,
            ram_bytes: size_of::<f32>() * register_count,
        };
        Self {
            helpers: writer.helpers,
            code: items.join("\n\n"),
            register_count,
            state_count,
            u_registers: outputs.u.to_vec(),
            status_register: outputs.status,
            footprint,
        }
    }
}

/// The instructions that copy the registers `next_state` to the first registers, which hold the state.
fn copy_next_state(next_state: &[u32]) -> Vec<Instruction> {
    let mut instructions = Vec::new();
    let mut dst = 0;
    for contiguous in next_state.chunk_by(|a, b| a + 1 == *b) {
        let a = Operand::register(contiguous[0]);
        let len = contiguous.len() as u32;
        instructions.push(Instruction::Unary { op: Unary::Copy, dst, a, len });
        dst += len;
    }
    instructions
}

/// A function with the `body` lines indented by their braces.
fn format_function(opening: &str, body: &[String]) -> String {
    let mut text = format!("{opening}\n");
    let mut depth = 1;
    for line in body {
        depth -= usize::from(line == "}");
        text += &format!("{}{line}\n", "    ".repeat(depth));
        depth += usize::from(line.ends_with('{'));
    }
    text + "}"
}

/// Whether `instruction` is short enough to share a function with others.
fn is_elementwise(instruction: &Instruction) -> bool {
    use Instruction::{Binary, MulAdd, Select, Unary};
    matches!(instruction, Unary { .. } | Binary { .. } | MulAdd { .. } | Select { .. })
}

fn get_infix_operator(op: Binary) -> Option<char> {
    match op {
        Binary::Add => Some('+'),
        Binary::Sub => Some('-'),
        Binary::Mul => Some('*'),
        Binary::Div => Some('/'),
        _ => None,
    }
}

/// Translates instructions, and collects the functions, tables and helpers that they need.
struct Writer<'a> {
    language: Language,
    program: Program<'a>,
    helpers: IndexMap<Helper, bool>,
    /// The ranges of constants that loops read. Scalar instructions have their constants as literals.
    tables: IndexSet<Range<usize>>,
    functions: Vec<String>,
    /// The estimated size of the machine code of `functions`.
    code_bytes: usize,
}

impl<'a> Writer<'a> {
    fn new(language: Language, program: Program<'a>) -> Self {
        Self {
            language,
            program,
            helpers: IndexMap::new(),
            tables: IndexSet::new(),
            functions: Vec::new(),
            code_bytes: 0,
        }
    }

    fn format_tables(&self) -> Vec<String> {
        let format_table = |(index, range): (usize, &Range<usize>)| {
            let values = &self.program.constants[range.clone()];
            self.language.format_float_table(&format!("TABLE_{index}"), values)
        };
        self.tables.iter().enumerate().map(format_table).collect()
    }

    fn estimate_flash_bytes(&self) -> usize {
        let constant_count: usize = self.tables.iter().map(Range::len).sum();
        self.code_bytes + size_of::<f32>() * constant_count + HELPER_BYTES * self.helpers.len()
    }

    /// Divides `code` into functions, and returns the statements that call them.
    fn emit_functions(&mut self, mut code: &[Instruction], is_loop_body: bool) -> Vec<String> {
        let mut calls = Vec::new();
        while let Some(first) = code.first() {
            if let Instruction::Repeat { count, len } = *first {
                let (body, rest) = code[1..].split_at(len as usize);
                calls.push(self.language.open_loop("_round", "0", &count.to_string()));
                calls.extend(self.emit_functions(body, true));
                calls.push("}".to_owned());
                code = rest;
                continue;
            }
            let candidates = code.iter().take(MAX_INSTRUCTIONS_PER_FUNCTION);
            let elementwise_count = candidates.take_while(|next| is_elementwise(next)).count();
            let (chunk, rest) = code.split_at(elementwise_count.max(1));
            let body: Vec<_> = chunk.iter().flat_map(|next| self.emit_instruction(next)).collect();
            let name = format!("part_{}", self.functions.len());
            self.functions.push(format_function(&self.language.open_function(&name), &body));
            calls.push(format!("{name}(m);"));
            let layer = get_layer_registers(first).filter(|_| !is_loop_body);
            calls.extend(layer.map(|registers| self.language.format_checksum_update(registers)));
            code = rest;
        }
        calls
    }

    fn format_operand(&self, operand: Operand) -> String {
        if operand.is_constant() {
            self.language.format_float(self.program.constants[operand.index() as usize])
        } else {
            format!("m[{}]", operand.index())
        }
    }

    fn emit_call(&mut self, helper: Helper, arguments: &[&str], in_loop: bool) -> String {
        *self.helpers.entry(helper).or_default() |= in_loop;
        format!("{}({})", helper.get_function_name(), arguments.join(", "))
    }

    fn emit_unary(&mut self, op: Unary, a: &str, in_loop: bool) -> String {
        match op {
            Unary::Copy => a.to_owned(),
            Unary::Neg => format!("-({a})"),
            _ => self.emit_call(Helper::Unary(op), &[a], in_loop),
        }
    }

    fn emit_instruction(&mut self, instruction: &Instruction) -> Vec<String> {
        let (dst, expression) = match *instruction {
            Instruction::Unary { op, dst, a, len: 1 } => {
                (dst, self.emit_unary(op, &self.format_operand(a), false))
            }
            Instruction::Binary { op, dst, a, b } => {
                let [a, b] = [a, b].map(|operand| self.format_operand(operand));
                match get_infix_operator(op) {
                    Some(operator) => (dst, format!("{a} {operator} {b}")),
                    None => (dst, self.emit_call(Helper::Binary(op), &[&a, &b], false)),
                }
            }
            Instruction::MulAdd { dst, a, b, c } => {
                self.code_bytes += STATEMENT_BYTES / 2;
                let [a, b, c] = [a, b, c].map(|operand| self.format_operand(operand));
                (dst, format!("{a} * {b} + {c}"))
            }
            Instruction::Select { dst, condition, a, b } => {
                self.code_bytes += STATEMENT_BYTES / 2;
                let [condition, a, b] =
                    [condition, a, b].map(|operand| self.format_operand(operand));
                let is_positive = format!("{condition} > {}", self.language.format_float(0.0));
                (dst, self.language.format_conditional(&is_positive, &a, &b))
            }
            _ => return self.emit_block(instruction),
        };
        self.code_bytes += STATEMENT_BYTES;
        vec![format!("m[{dst}] = {expression};")]
    }
}
