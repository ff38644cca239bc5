//! Compiled programs against direct arithmetic, and the back ends against each other.

use std::sync::Arc;

use fearless_simd::{Level, Simd};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trimtab_graph::{
    Batch, BatchEvaluator, Binary, Compiled, Expr, ExprMatrix, Unary, apply_dense,
    apply_elementwise, create_symbols, repeat,
};
use trimtab_runtime::Instruction;

/// An expression with its expected value.
type Evaluated = (Expr, f64);

fn unzip_pairs(pairs: &[Evaluated]) -> (Vec<Expr>, Vec<f64>) {
    pairs.iter().cloned().unzip()
}

/// Applies a random operation, of any kind, to the expressions and separately to their values.
fn apply_random_operation(pool: &[Evaluated], rng: &mut ChaCha8Rng) -> Vec<Evaluated> {
    let arguments: Vec<Evaluated> = (0..12).map(|_| pool.choose(rng).unwrap().clone()).collect();
    let (e, v) = unzip_pairs(&arguments);
    let (expressions, values) = match rng.random_range(0..10) {
        0 | 1 => {
            let op = *Unary::ALL.choose(rng).unwrap();
            (vec![e[0].unary(op)], op.apply([v[0]]).to_vec())
        }
        2 | 3 => {
            let op = *Binary::ALL.choose(rng).unwrap();
            (vec![e[0].binary(op, &e[1])], op.apply([v[0]], [v[1]]).to_vec())
        }
        4 => {
            let chosen = if v[0] > 0.0 { v[1] * v[2] + v[3] } else { 0.25 };
            (vec![e[0].select(&e[1] * &e[2] + &e[3], 0.25)], vec![chosen])
        }
        5 => {
            let weight = |o: usize, i: usize| ((o * 7 + i * 3) % 5) as f64 / 4.0 - 0.5;
            let bias = vec![0.125; rng.random_range(1..40)];
            let unit = |o| (0..5).fold(0.125, |sum, i| sum + weight(o, i) * v[i]).tanh();
            (apply_dense(&e[..5], weight, &bias, Unary::Tanh), (0..bias.len()).map(unit).collect())
        }
        6 => {
            let a = ExprMatrix::new(2, 3, e[..6].to_vec());
            let gram =
                a.multiply_add(&a.transpose(), Some(&ExprMatrix::new(2, 2, e[6..10].to_vec())));
            let entry =
                |k: usize| (0..3).fold(v[6 + k], |s, j| s + v[k / 2 * 3 + j] * v[k % 2 * 3 + j]);
            (gram.entries().to_vec(), (0..4).map(entry).collect())
        }
        7 => {
            let off_diagonal = e[0].sin();
            let c = v[0].sin();
            let matrix = ExprMatrix::new(
                2,
                2,
                vec![2.0.into(), off_diagonal.clone(), off_diagonal, 3.0.into()],
            );
            let solution = matrix.solve_cholesky(&ExprMatrix::new(2, 1, e[1..3].to_vec()));
            let cramer = [3.0 * v[1] - c * v[2], 2.0 * v[2] - c * v[1]].map(|n| n / (6.0 - c * c));
            (solution.entries().to_vec(), cramer.to_vec())
        }
        8 => {
            let op = *Unary::ALL.choose(rng).unwrap();
            let len = rng.random_range(1..40);
            let expected = v.iter().cycle().take(len).map(|value| op.apply([*value])[0]);
            (
                apply_elementwise(op, &Vec::from_iter(e.into_iter().cycle().take(len))),
                expected.collect(),
            )
        }
        _ => {
            // A swap, an invariant and an inner loop.
            let looped = repeat(3, &e[..2], |s| {
                let inner = repeat(2, &s[..1], |t| vec![t[0].sin() + e[2].cos()]);
                vec![s[1].clone(), &inner[0] + &e[0]]
            });
            let inner = |t: f64| t.sin() + v[2].cos();
            (looped, (0..3).fold(vec![v[0], v[1]], |s, _| vec![s[1], inner(inner(s[0])) + v[0]]))
        }
    };
    expressions.into_iter().zip(values).collect()
}

/// A program, arguments for it, and the expected results.
fn generate_program(seed: u64) -> (Arc<Compiled>, Vec<f64>, Vec<f64>) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut pool: Vec<Evaluated> =
        (0..4).map(|_| (Expr::symbol(), rng.random_range(-2.0..2.0))).collect();
    let (inputs, arguments) = unzip_pairs(&pool);
    pool.push((0.75.into(), 0.75));
    for _ in 0..60 {
        let results = apply_random_operation(&pool, &mut rng).into_iter().rev().take(4);
        pool.extend(results.filter(|(_, value)| value.abs() < 20.0));
    }
    let outputs: Vec<Evaluated> = pool.iter().filter(|_| rng.random_bool(0.3)).cloned().collect();
    let (outputs, expected) = unzip_pairs(&outputs);
    (Arc::new(Compiled::new(&inputs, &outputs)), arguments, expected)
}

#[test]
fn compiled_programs_compute_their_expressions() {
    for seed in 0..200 {
        let (program, arguments, expected) = generate_program(seed);
        program.as_f32().validate().unwrap();
        let inputs = create_symbols(4);
        let embedded = Compiled::new(&inputs, &program.call(&[&inputs]));
        assert_eq!(embedded.evaluate(&arguments), program.evaluate(&arguments));
        for (actual, expected) in program.evaluate(&arguments).iter().zip(&expected) {
            assert!((actual - expected).abs() < 1e-9, "seed {seed}: {actual} and {expected}");
        }
        for instruction in program.as_f32().instructions {
            assert_eq!(Instruction::decode(instruction.encode()), Some(*instruction));
        }
    }
}

fn list_simd_levels() -> Vec<Level> {
    let mut levels = vec![Level::new(), Level::baseline()];
    #[cfg(target_arch = "x86_64")]
    levels.extend(Level::new().as_avx2().map(Simd::level));
    levels
}

#[test]
fn batch_evaluator_matches_one_lane_bit_for_bit_at_every_simd_level() {
    let special_values =
        [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, -0.0, 1e-42, 3e38, -1e20, 88.5];
    let bits = |value: f32| if value.is_nan() { u32::MAX } else { value.to_bits() };
    for seed in 0..60 {
        let (program, ..) = generate_program(seed);
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let lanes = rng.random_range(1..200);
        let mut inputs = Batch::zeros(4, lanes);
        for lane in 0..lanes {
            let draw = |_| match rng.random_bool(0.1) {
                true => *special_values.choose(&mut rng).unwrap(),
                false => rng.random_range(-10.0..10.0),
            };
            inputs.set_lane(lane, (0..4).map(draw));
        }
        for level in list_simd_levels() {
            let mut outputs = Batch::zeros(program.output_registers().len(), lanes);
            BatchEvaluator::with_level(&program, level).run(&[&inputs], &mut [&mut outputs]);
            for lane in 0..lanes {
                let mut registers: Vec<f32> = inputs.lane(lane).collect();
                registers.resize(program.as_f32().register_count as usize, 0.0);
                program.as_f32().run(&mut registers);
                let expected =
                    program.output_registers().iter().map(|r| bits(registers[*r as usize]));
                assert!(expected.eq(outputs.lane(lane).map(bits)), "seed {seed}, {level:?}");
            }
        }
    }
}

#[test]
fn compiler_reuses_registers_and_keeps_repeats_as_loops() {
    let x = create_symbols(1);
    let chain = (0..1000).fold(x[0].clone(), |value, _| value.sin() + value.cos());
    assert_eq!(Compiled::new(&x, &[chain]).as_f32().register_count, 3);
    let looped = Compiled::new(&x, &repeat(1000, &x, |s| vec![&s[0] + x[0].sqrt()]));
    assert!(looped.as_f32().instructions.len() < 8);
    assert_eq!(looped.evaluate(&[4.0]), [2004.0]);
}

#[test]
fn product_keeps_summation_order_for_every_shape_and_layout() {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    for _ in 0..400 {
        let [rows, inner, columns] = [10, 6, 70].map(|max| rng.random_range(1..max));
        let x = create_symbols(800);
        let values: Vec<f32> = x.iter().map(|_| rng.random_range(-1.0..1.0)).collect();
        // Each matrix is a strided range of the arguments, or the same values as constants.
        let mut matrix = |rows: usize, columns: usize| {
            let [row_stride, column_stride] =
                *[[columns, 1], [1, rows], [1, 1]].choose(&mut rng).unwrap();
            let first = rng.random_range(0..100);
            let is_constant = rng.random_bool(0.2);
            let get_index = move |i: usize, j: usize| first + i * row_stride + j * column_stride;
            let entry =
                |k: usize| if is_constant { f64::from(values[k]).into() } else { x[k].clone() };
            (ExprMatrix::from_fn(rows, columns, |i, j| entry(get_index(i, j))), get_index)
        };
        let (a, a_index) = matrix(rows, inner);
        let (b, b_index) = matrix(inner, columns);
        let (c, c_index) = matrix(rows, columns);
        // The first and last outputs are in adjacent registers, which the product must not overwrite.
        let outputs = [&[x[0].abs()], a.multiply_add(&b, Some(&c)).entries(), &[-&x[1]]].concat();
        let program = Compiled::new(&x, &outputs);
        let mut registers = values.clone();
        registers.resize(program.as_f32().register_count as usize, 7.0);
        program.as_f32().run(&mut registers);
        let sum = |i, j| {
            (0..inner).fold(values[c_index(i, j)], |sum, k| {
                sum + values[a_index(i, k)] * values[b_index(k, j)]
            })
        };
        let sums = (0..rows * columns).map(|k| sum(k / columns, k % columns));
        let expected = [values[0].abs()].into_iter().chain(sums).chain([-values[1]]);
        assert!(
            program
                .output_registers()
                .iter()
                .map(|register| registers[*register as usize])
                .eq(expected),
            "{rows}×{inner}×{columns}"
        );
    }
}
