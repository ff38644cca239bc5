//! The ONNX export, read back by the ONNX reader, against the interpreter.

use proptest::prelude::*;
use tempfile::tempdir;
use trimtab_codegen::{Network, Target};
use trimtab_graph::{Binary, Compiled, Unary, run_one_lane};

use crate::random_controller::{RandomController, generate_readings};
use crate::{configure_proptest, write_files};

/// The reader computes `2ⁿ` as `exp(n·ln 2)`, so exponentials differ in their last bits. Later
/// operations amplify that.
const TOLERANCE: f32 = 1e-4;

fn evaluate_f32(compiled: &Compiled, arguments: &[f32]) -> Vec<f32> {
    let program = compiled.as_f32();
    let mut registers = arguments.to_vec();
    registers.resize(program.register_count as usize, 0.0);
    run_one_lane(&program, &mut registers);
    program.output_registers.iter().map(|register| registers[*register as usize]).collect()
}

fn is_close(actual: f32, expected: f32) -> bool {
    actual == expected
        || (actual.is_nan() && expected.is_nan())
        || (actual - expected).abs() <= TOLERANCE * expected.abs().max(1.0)
}

proptest! {
    #![proptest_config(configure_proptest(8))]

    #[test]
    fn onnx_round_trip_matches_interpreter_on_random_programs(seed: u64) {
        // The logarithm has a NaN constant, which the reader rejects as a diverged weight.
        let unary: Vec<_> = Unary::ALL.iter().copied().filter(|op| *op != Unary::Ln).collect();
        let binary: Vec<_> = Binary::ALL.iter().copied().filter(|op| *op != Binary::Pow).collect();
        let controller = RandomController::with_operations(seed, &unary, &binary);
        let readings = generate_readings(seed, 10, 0.0);
        let directory = tempdir().unwrap();
        write_files(&controller.export(Target::Onnx, &readings), directory.path());

        let network = Network::from_onnx(directory.path().join("controller.onnx"), Some("next_state")).unwrap();
        let function = network.as_function();
        let next_state = Compiled::new(function.inputs(), function.outputs());
        let mut state = controller.initial_state.clone();
        for (y, result) in readings.iter().zip(controller.interpret(&readings)) {
            let actual = evaluate_f32(&next_state, &[&y[..], &state].concat());
            prop_assert_eq!(actual.len(), result.state.len());
            for (index, (actual, expected)) in actual.iter().zip(&result.state).enumerate() {
                prop_assert!(is_close(*actual, *expected), "state {index}: {actual}, not {expected}");
            }
            state = result.state;
        }
    }
}
