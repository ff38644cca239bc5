//! Compensated numbers in single precision, against double precision.

use std::f64::consts::TAU;

use trimtab_graph::{Compiled, Expr, create_symbols, repeat};

fn evaluate_single(inputs: &[Expr], output: Expr, arguments: &[f32]) -> f64 {
    let compiled = Compiled::new(inputs, &[output]);
    let program = compiled.as_f32();
    let mut registers = vec![0.0; program.register_count as usize];
    registers[..arguments.len()].copy_from_slice(arguments);
    program.run(&mut registers);
    registers[program.output_registers[0] as usize].into()
}

#[test]
fn clock_keeps_phase_after_ten_years_at_one_kilohertz() {
    let parts = create_symbols(2);
    let t = Expr::clock(&parts[0], &parts[1]) * 0.001;
    for steps in [0_u64, 7, 10_000, (1 << 24) + 1, 20_000_003, 315_576_000_123] {
        let high = steps as f32;
        let arguments = [high, (steps as f64 - f64::from(high)) as f32];
        let seconds = steps as f64 / 1000.0;
        for (formula, expected) in [
            ((TAU * &t + 0.3).sin(), (TAU * seconds + 0.3).sin()),
            ((&t * 2.0).cos(), (2.0 * seconds).cos()),
            (&t - 10.0 * (&t / 10.0).floor(), (steps % 10_000) as f64 / 1000.0),
        ] {
            let actual = evaluate_single(&parts, formula, &arguments);
            assert!((actual - expected).abs() < 5e-5, "{steps}: {actual} is not {expected}");
        }
    }
}

#[test]
fn repeat_accumulates_increments_below_one_ulp() {
    let x = create_symbols(1);
    let end = repeat(1000, &[Expr::compensated(&x[0], 0.0)], |x| vec![&x[0] + 1e-4]);
    let total_increment = evaluate_single(&x, &end[0] - 101_325.0, &[101_325.0]);
    assert!((total_increment - 0.1).abs() < 1e-5, "{total_increment}");
}

#[test]
fn floor_and_comparison_are_exact_for_integer_quotients() {
    let x = create_symbols(1);
    for divisor in 1..200_u8 {
        let quotient = &x[0] / f64::from(divisor);
        for formula in [quotient.floor(), Expr::from(1.0).at_most(&quotient)] {
            assert_eq!(evaluate_single(&x, formula, &[divisor.into()]), 1.0);
        }
    }
}

#[test]
fn compute_bounds_propagates_clamp_tanh_and_abs() {
    let x = Expr::symbol();
    let outputs = [x.clamp(-3.0, 3.0) / 4.0, 2.0 * x.tanh() + 1.0, x.abs()];
    assert_eq!(Expr::compute_bounds(&outputs), [(-0.75, 0.75), (-1.0, 3.0), (0.0, f64::INFINITY)]);
}
