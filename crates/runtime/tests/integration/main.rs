//! Elementary functions against double precision, program validation, and the list of source files.

use std::path::Path;

use trimtab_runtime::{
    Instruction, InvalidProgram, Operand, Program, Real, SOURCE_FILES, Status, Unary,
};

fn create_grid(low: f64, high: f64) -> impl Iterator<Item = f32> {
    (0..=200_000).map(move |i| (low + (high - low) * f64::from(i) / 200_000.0) as f32)
}

fn assert_close(name: &str, x: f32, actual: f32, exact: f64, scale: f64) {
    assert!(
        (f64::from(actual) - exact).abs() <= 5e-7 * scale.abs(),
        "{name}({x}) = {actual}, not {exact}"
    );
}

#[test]
fn elementary_functions_match_double_precision() {
    for x in create_grid(-7.0, 7.0).chain(create_grid(-1000.0, 1000.0)) {
        let x_f64 = f64::from(x);
        assert_close("sin", x, Real::sin(x), x_f64.sin(), 1.0);
        assert_close("cos", x, Real::cos(x), x_f64.cos(), 1.0);
        assert_close("tanh", x, Real::tanh(x), x_f64.tanh(), x_f64.tanh());
        for abscissa in [-2.5, 0.0, 0.7] {
            let exact = x_f64.atan2(f64::from(abscissa));
            assert_close("atan2", x, Real::atan2(x, abscissa), exact, exact);
        }
    }
    for x in create_grid(-87.0, 88.0) {
        assert_close("exp", x, Real::exp(x), f64::from(x).exp(), f64::from(x).exp());
    }
    for x in create_grid(-102.0, 88.0).map(f32::exp).chain(create_grid(0.5, 2.0)) {
        assert_close("ln", x, Real::ln(x), f64::from(x).ln(), f64::from(x).ln());
    }
}

#[test]
fn elementary_functions_handle_nan_and_infinity() {
    for op in [Unary::Sin, Unary::Cos, Unary::Exp, Unary::Ln, Unary::Tanh] {
        assert!(op.apply([f32::NAN])[0].is_nan(), "{op:?}");
    }
    assert_eq!([Real::sin(0.0_f32), Real::cos(0.0_f32), Real::exp(0.0_f32)], [0.0, 1.0, 1.0]);
    assert_eq!([Real::exp(100.0_f32), Real::exp(-200.0_f32)], [f32::INFINITY, 0.0]);
    assert_eq!([Real::ln(0.0_f32), Real::ln(f32::INFINITY)], [f32::NEG_INFINITY, f32::INFINITY]);
    assert!(Real::ln(-1.0_f32).is_nan());
    assert_eq!([Real::min(f32::NAN, 1.0), Real::max(f32::NAN, 1.0)], [1.0, 1.0]);
}

#[test]
fn validate_rejects_malformed_programs() {
    let check = |instructions: &[Instruction]| {
        Program {
            instructions,
            constants: &[1.0],
            input_count: 1,
            output_registers: &[1],
            register_count: 2,
        }
        .validate()
    };
    let copy = |dst, a, len| Instruction::Unary { op: Unary::Copy, dst, a, len };
    let repeat = |count, len| Instruction::Repeat { count, len };
    let valid = copy(1, Operand::constant(0), 1);
    assert_eq!(check(&[repeat(5, 1), valid]), Ok(()));
    for invalid in [
        copy(2, Operand::register(0), 1),
        copy(1 << 31, Operand::register(0), 1),
        copy(0, Operand::constant(0), 2),
    ] {
        assert_eq!(check(&[invalid]), Err(InvalidProgram::OutOfRange));
    }
    assert_eq!(check(&[repeat(5, 2), valid]), Err(InvalidProgram::BadRepeat));
    assert_eq!(check(&[repeat(0, 1), valid]), Err(InvalidProgram::BadRepeat));
    assert_eq!(
        check(&[repeat(1 << 20, 2), repeat(1 << 20, 1), valid]),
        Err(InvalidProgram::TooLarge)
    );
    assert_eq!(Instruction::decode([99, 0, 0, 0, 0, 0, 0, 0]), None);
}

#[test]
fn status_displays_flag_names() {
    assert_eq!(Status::OK.to_string(), "ok");
    assert_eq!(Status(3).to_string(), "lost-reading,saturated");
}

fn count_files(directory: &Path) -> usize {
    let paths = directory.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| if path.is_dir() { count_files(&path) } else { 1 }).sum()
}

#[test]
fn source_files_lists_every_file_of_the_crate() {
    assert_eq!(SOURCE_FILES.len(), count_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")));
}
