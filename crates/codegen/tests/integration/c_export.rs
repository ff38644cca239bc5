//! The generated C, compiled with `cc`, against the interpreter.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use proptest::prelude::*;
use tempfile::tempdir;
use trimtab_codegen::{SelfTestReadings, Target, generate_code};
use trimtab_support::testing::skip_test;

use crate::random_controller::{RandomController, generate_readings};
use crate::{configure_proptest, write_files};

/// Writes the result of the self-test as one byte. Then, for each row of `readings.bin`, writes `u`, the
/// status and the state as `float`s.
const DRIVER: &str = r#"
#include <stdio.h>
#include "controller.h"
static controller_state state;
int main(void) {
    float y[CONTROLLER_Y_COUNT], record[CONTROLLER_U_COUNT + 1];
    FILE *readings = fopen("readings.bin", "rb");
    putchar(controller_self_test(&state));
    while (fread(y, sizeof y, 1, readings) == 1) {
        record[CONTROLLER_U_COUNT] = (float)controller_step(&state, y, record);
        fwrite(record, sizeof record, 1, stdout);
        fwrite(state.memory, sizeof(float), STATE_COUNT, stdout);
    }
    return 0;
}
"#;

const STRICT_FLAGS: &str = "-std=c99 -Wall -Wextra -Werror";

fn has_c_compiler() -> bool {
    let is_present = Command::new("cc").arg("--version").output().is_ok();
    if !is_present {
        skip_test("there is no `cc` on the PATH");
    }
    is_present
}

/// Compiles the export in `directory` with the driver, and returns what the driver writes for `readings`.
fn compile_and_run(
    directory: &Path,
    flags: &str,
    state_count: usize,
    readings: &[Vec<f32>],
) -> Vec<u8> {
    let bytes: Vec<_> = readings.iter().flatten().flat_map(|y| y.to_ne_bytes()).collect();
    fs::write(directory.join("readings.bin"), bytes).unwrap();
    fs::write(directory.join("driver.c"), DRIVER).unwrap();
    let run = |command: &mut Command| {
        let Output { status, stdout, stderr } = command.current_dir(directory).output().unwrap();
        assert!(status.success(), "{command:?}: {}", String::from_utf8_lossy(&stderr));
        stdout
    };
    // Linking is separate, since `-ffast-math` there would make the process flush subnormal numbers to zero.
    let flags = STRICT_FLAGS.split(' ').chain(flags.split(' '));
    run(Command::new("cc").args(flags).args(["-c", "controller.c"]));
    let define = format!("-DSTATE_COUNT={state_count}");
    run(Command::new("cc").args([&define, "driver.c", "controller.o", "-o", "driver"]));
    run(&mut Command::new(directory.join("driver")))
}

/// The bits of `value`, with all NaNs made equal, since processors differ in their payloads.
fn to_canonical_bits(value: f32) -> u32 {
    if value.is_nan() { u32::MAX } else { value.to_bits() }
}

fn assert_c_matches_interpreter(seed: u64, flags: &str) {
    let controller = RandomController::new(seed);
    let readings = generate_readings(seed, 200, 0.05);
    let directory = tempdir().unwrap();
    write_files(&controller.export(Target::C, &readings[..20]), directory.path());
    let output =
        compile_and_run(directory.path(), flags, controller.initial_state.len(), &readings);

    let mut actual = output[1..].as_chunks().0.iter().map(|bytes| f32::from_ne_bytes(*bytes));
    for (step, result) in controller.interpret(&readings).into_iter().enumerate() {
        let record = [result.u, vec![result.status as f32], result.state].concat();
        for (index, expected) in record.into_iter().enumerate() {
            let actual = actual.next().unwrap();
            assert!(
                to_canonical_bits(actual) == to_canonical_bits(expected),
                "`{flags}`, step {step}, value {index}: C gives {actual:?}, the interpreter {expected:?}"
            );
        }
    }
    assert_eq!(output[0], 0, "the result of the self-test");
}

proptest! {
    #![proptest_config(configure_proptest(6))]

    #[test]
    fn c_matches_interpreter_bit_for_bit_on_random_programs(seed: u64) {
        if has_c_compiler() {
            assert_c_matches_interpreter(seed, "-O1");
        }
    }
}

#[test]
fn c_matches_interpreter_under_other_compiler_flags() {
    if !has_c_compiler() {
        return;
    }
    // Without `__SSE__`, x86 takes the portable square root.
    for flags in ["-O0", "-O2", "-O1 -U__SSE__ -pedantic"] {
        assert_c_matches_interpreter(0, flags);
    }
}

#[test]
fn c_self_test_fails_at_the_first_step_after_a_wrong_operator() {
    if !has_c_compiler() {
        return;
    }
    let controller = RandomController::new(0);
    let mut code = controller.export(Target::C, &generate_readings(0, 5, 0.0));
    let source = String::from_utf8(code.files[1].bytes.clone()).unwrap();
    code.files[1].bytes = source.replacen("sum0[j] +=", "sum0[j] -=", 1).into_bytes();
    let directory = tempdir().unwrap();
    write_files(&code, directory.path());
    assert_eq!(compile_and_run(directory.path(), "-O0", 0, &[]), [1]);
}

#[test]
fn signal_names_and_units_cannot_break_the_c_syntax() {
    let controller = RandomController::new(0);
    let mut spec = controller.to_spec();
    for (signal, name) in spec.metadata.measurements.iter_mut().zip(["θ", "φ", "count"]) {
        signal.name = name.to_owned();
        signal.unit = "m */ #error \"escaped\" /* ??/\n\\".to_owned();
    }
    let readings = SelfTestReadings::Recorded(generate_readings(0, 2, 0.0));
    let code = generate_code(&spec, Target::C, "controller", readings).unwrap();
    let header = String::from_utf8_lossy(&code.files[0].bytes);
    assert!(header.contains("CONTROLLER_Y___2 = 1") && header.contains("CONTROLLER_Y_COUNT_2 = 2"));
    if has_c_compiler() {
        let directory = tempdir().unwrap();
        write_files(&code, directory.path());
        assert_eq!(compile_and_run(directory.path(), "-O0", 0, &[]), [0]);
    }
}

#[test]
fn generate_code_rejects_invalid_prefixes_and_readings() {
    let controller = RandomController::new(0);
    let get_message = |prefix: &str, y: &[f32]| {
        let readings = SelfTestReadings::Recorded(vec![y.to_vec()]);
        generate_code(&controller.to_spec(), Target::C, prefix, readings).err().unwrap().to_string()
    };
    for prefix in ["", "a();", "1st", "stdint", &"a".repeat(41)] {
        assert!(get_message(prefix, &[0.0; 3]).contains("cannot be a prefix"), "{prefix}");
    }
    assert!(get_message("controller", &[0.0; 2]).contains("readings in a step"));
}
