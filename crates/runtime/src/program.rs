//! Programs and their validation.

use core::fmt;

use crate::Instruction;

/// How deeply [`Instruction::Repeat`] may nest.
pub(crate) const MAX_NESTING: usize = 4;
const MAX_REGISTERS: u32 = 1 << 22;
const MAX_OPERATIONS: u64 = 1 << 32;

/// A function from its first `input_count` registers, which it does not write, to its `output_registers`.
#[derive(Clone, Copy, Debug)]
pub struct Program<'a, C = f32> {
    /// The instructions, in execution order.
    pub instructions: &'a [Instruction],
    /// Read-only numbers, which may stay in flash.
    pub constants: &'a [C],
    /// The number of arguments.
    pub input_count: u32,
    /// The register that holds each result. No argument register is among them.
    pub output_registers: &'a [u32],
    /// The number of registers, the arguments included.
    pub register_count: u32,
}

/// Why a program must not be run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InvalidProgram {
    /// An instruction refers to a register or constant that does not exist.
    OutOfRange,
    /// A repeat is empty, is nested too deeply, or extends past the enclosing code.
    BadRepeat,
    /// The program needs more than 2²² registers or 2³² operations.
    TooLarge,
}

impl fmt::Display for InvalidProgram {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::OutOfRange => "the program uses a register or constant that does not exist",
            Self::BadRepeat => "the program has a malformed loop",
            Self::TooLarge => "the program needs more than 2^22 registers or 2^32 operations",
        })
    }
}

impl core::error::Error for InvalidProgram {}

impl<C> Program<'_, C> {
    /// Checks that running the program stays in bounds and ends in reasonable time.
    ///
    /// # Errors
    /// The first defect found.
    pub fn validate(&self) -> Result<(), InvalidProgram> {
        let result_range = self.input_count..self.register_count;
        if self.input_count > self.register_count
            || !self.output_registers.iter().all(|r| result_range.contains(r))
        {
            return Err(InvalidProgram::OutOfRange);
        }
        if self.register_count > MAX_REGISTERS
            || self.check_code(self.instructions, 0)? > MAX_OPERATIONS
        {
            return Err(InvalidProgram::TooLarge);
        }
        Ok(())
    }

    /// The approximate number of arithmetic operations in a run. An elementary function or a copy counts as one.
    pub fn count_operations(&self) -> u64 {
        self.check_code(self.instructions, 0).unwrap_or(u64::MAX)
    }

    /// Validates `code`, which is inside `depth` repeats, and returns its operation count.
    fn check_code(&self, mut code: &[Instruction], depth: usize) -> Result<u64, InvalidProgram> {
        let mut total = 0_u64;
        while let Some((instruction, rest)) = code.split_first() {
            code = rest;
            self.check_operands(*instruction)?;
            total = total.saturating_add(instruction.count_operations());
            if let Instruction::Repeat { count, len } = *instruction {
                let body = code
                    .split_off(..len as usize)
                    .filter(|_| count > 0 && len > 0 && depth < MAX_NESTING)
                    .ok_or(InvalidProgram::BadRepeat)?;
                let body_operations = self.check_code(body, depth + 1)?;
                total = total.saturating_add(body_operations.saturating_mul(count.into()));
            }
        }
        Ok(total)
    }

    fn check_operands(&self, mut instruction: Instruction) -> Result<(), InvalidProgram> {
        let mut in_range = true;
        instruction.visit_operands(|operand, len| {
            let available = if operand.is_constant() {
                self.constants.len()
            } else {
                self.register_count as usize
            };
            in_range &= len.saturating_add(operand.index().into()) <= available as u64;
        });
        if in_range { Ok(()) } else { Err(InvalidProgram::OutOfRange) }
    }
}
