//! One step of a controller, an instruction at a time, with a record of its intermediate values.

use std::ops::Range;

use trimtab_graph::run_one_lane;
use trimtab_runtime::{Binary, Instruction, Operand, Program, Status, Unary};

use crate::export::ControllerSpec;

/// Beyond this magnitude of its argument, `tanh` or a sigmoid counts as saturated.
const ACTIVATION_LIMIT: f32 = 2.0;
const NAN_PAYLOAD_MASK: u32 = (1 << 22) - 1;

#[derive(Default)]
pub(super) struct StepRecord {
    pub(super) next_state: Vec<f32>,
    pub(super) u: Vec<f32>,
    pub(super) status: Status,
    pub(super) layer_checksum: u32,
    /// `Σ ln(1 + e)`, where `e` is how far a value lies beyond a constant clamp or [`ACTIVATION_LIMIT`].
    pub(super) excess: f64,
    /// For each reading that is a [`mark_lost_reading`], the prediction that replaced it.
    pub(super) predictions: Vec<Option<f32>>,
}

/// A NaN whose payload identifies reading `index` wherever the program copies it.
pub(super) fn mark_lost_reading(index: usize) -> f32 {
    f32::from_bits(0x7fc0_0000 | (index as u32 + 1))
}

/// The registers that an instruction writes, if it is a layer: a product with constant weights.
pub(in crate::export) fn get_layer_registers(instruction: &Instruction) -> Option<Range<usize>> {
    match instruction.as_product() {
        Instruction::Product { dst, a, b, shape: [rows, _, columns], .. }
            if a.is_constant() || b.is_constant() =>
        {
            Some(dst as usize..(dst + rows * columns) as usize)
        }
        _ => None,
    }
}

/// The checksum that the templates also define. Zeros and NaNs count as 0, since targets differ in the bits of a NaN.
pub(super) fn add_to_checksum(checksum: u32, values: &[f32]) -> u32 {
    values.iter().fold(checksum, |checksum, value| {
        let bits = if value.abs() > 0.0 { value.to_bits() } else { 0 };
        (checksum.rotate_left(5) ^ bits).wrapping_mul(16_777_619)
    })
}

/// Runs one step from `state`. The instructions inside a repeat are not recorded.
pub(super) fn run_instrumented(
    controller: &ControllerSpec,
    state: &[f32],
    y: &[f32],
) -> StepRecord {
    let program = controller.program.step;
    let mut registers = [state, y].concat();
    registers.resize(program.register_count as usize, 0.0);
    let mut record = StepRecord { predictions: vec![None; y.len()], ..StepRecord::default() };
    let mut code = program.instructions;
    while let Some(instruction) = code.first() {
        let body_length =
            if let Instruction::Repeat { len, .. } = instruction { *len as usize } else { 0 };
        let instructions = code.split_off(..=body_length).expect("the program is valid");
        record.observe_operands(instruction, |operand| {
            let values = if operand.is_constant() { program.constants } else { &registers };
            values[operand.index() as usize]
        });
        run_one_lane(&Program { instructions, ..program }, &mut registers);
        if let Some(layer) = get_layer_registers(instruction) {
            record.layer_checksum = add_to_checksum(record.layer_checksum, &registers[layer]);
        }
    }
    let outputs: Vec<_> =
        program.output_registers.iter().map(|register| registers[*register as usize]).collect();
    let outputs = controller.split_outputs(&outputs);
    StepRecord {
        next_state: outputs.next_state.to_vec(),
        u: outputs.u.to_vec(),
        status: Status(outputs.status as u32),
        ..record
    }
}

impl StepRecord {
    fn observe_operands(&mut self, instruction: &Instruction, read: impl Fn(Operand) -> f32) {
        match *instruction {
            Instruction::Binary { op: op @ (Binary::Min | Binary::Max), a, b, .. }
                if a.is_constant() != b.is_constant() =>
            {
                let (value, bound) =
                    if b.is_constant() { (read(a), read(b)) } else { (read(b), read(a)) };
                self.add_excess(if op == Binary::Min { value - bound } else { bound - value });
            }
            Instruction::Unary { op: Unary::Tanh | Unary::Sigmoid, a, len, .. } => {
                (0..len).for_each(|i| self.add_excess(read(a.offset(i)).abs() - ACTIVATION_LIMIT));
            }
            // The guard of each reading is `select(usable, reading, prediction)`.
            Instruction::Select { a, b, .. }
                if read(a).is_nan() && !b.is_constant() && read(b).is_finite() =>
            {
                let index = (read(a).to_bits() & NAN_PAYLOAD_MASK).wrapping_sub(1);
                if let Some(prediction) = self.predictions.get_mut(index as usize) {
                    prediction.get_or_insert(read(b));
                }
            }
            _ => {}
        }
    }

    fn add_excess(&mut self, excess: f32) {
        if excess > 0.0 {
            self.excess += f64::from(excess).ln_1p();
        }
    }
}
