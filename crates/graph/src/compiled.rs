//! Programs that own their memory.

use std::sync::Arc;

use trimtab_runtime::{Instruction, InvalidProgram, Program};

use crate::Expr;
use crate::block::Block;

/// A program, with its constants in both precisions.
#[derive(Clone, Debug, PartialEq)]
pub struct Compiled {
    instructions: Vec<Instruction>,
    constants_f64: Vec<f64>,
    constants_f32: Vec<f32>,
    input_count: u32,
    output_registers: Vec<u32>,
    register_count: u32,
}

impl Compiled {
    /// Compiles `outputs` as a function of `inputs`.
    ///
    /// # Panics
    /// Unless `inputs` are distinct symbols, and the only ones in `outputs`.
    pub fn new(inputs: &[Expr], outputs: &[Expr]) -> Self {
        crate::compile::compile(inputs, outputs)
    }

    /// Copies a borrowed `program`, such as one decoded from a file.
    ///
    /// # Errors
    /// If `program` does not pass [`Program::validate`].
    pub fn from_program(program: &Program) -> Result<Self, InvalidProgram> {
        program.validate()?;
        let constants = program.constants.iter().map(|value| f64::from(*value)).collect();
        let instructions = program.instructions.to_vec();
        let output_registers = program.output_registers.to_vec();
        Ok(Self::assemble(
            instructions,
            constants,
            program.input_count,
            output_registers,
            program.register_count,
        ))
    }

    pub(crate) fn assemble(
        instructions: Vec<Instruction>,
        constants_f64: Vec<f64>,
        input_count: u32,
        output_registers: Vec<u32>,
        register_count: u32,
    ) -> Self {
        let constants_f32 = constants_f64.iter().map(|value| *value as f32).collect();
        Self {
            instructions,
            constants_f64,
            constants_f32,
            input_count,
            output_registers,
            register_count,
        }
    }

    /// The number of arguments.
    pub fn input_count(&self) -> usize {
        self.input_count as usize
    }

    /// The register of each result.
    pub fn output_registers(&self) -> &[u32] {
        &self.output_registers
    }

    /// The program in single precision, as it is simulated and deployed.
    pub fn as_f32(&self) -> Program<'_> {
        self.with_constants(&self.constants_f32)
    }

    /// The program in double precision.
    pub fn as_f64(&self) -> Program<'_, f64> {
        self.with_constants(&self.constants_f64)
    }

    fn with_constants<'a, C>(&'a self, constants: &'a [C]) -> Program<'a, C> {
        let Self { instructions, input_count, output_registers, register_count, .. } = self;
        Program {
            instructions,
            constants,
            input_count: *input_count,
            output_registers,
            register_count: *register_count,
        }
    }

    /// Evaluates the program at `arguments`, in double precision.
    ///
    /// # Panics
    /// If the number of arguments is wrong.
    pub fn evaluate(&self, arguments: &[f64]) -> Vec<f64> {
        let mut registers = vec![0.0; self.register_count as usize];
        registers[..self.input_count()].copy_from_slice(arguments);
        self.as_f64().run(&mut registers);
        self.output_registers.iter().map(|register| registers[*register as usize]).collect()
    }

    /// The results as expressions, so that this program can be part of another.
    ///
    /// # Panics
    /// If the number of arguments is wrong.
    pub fn call(self: &Arc<Self>, arguments: &[&[Expr]]) -> Vec<Expr> {
        let arguments = arguments.concat();
        assert_eq!(arguments.len(), self.input_count(), "wrong number of arguments");
        Block::Call { body: Arc::clone(self), count: 1 }.apply(arguments)
    }
}
