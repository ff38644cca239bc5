//! Seeded controllers that use every instruction. Each result is stored in the state, where a test can read it.

use std::collections::HashSet;
use std::mem::discriminant;

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use trimtab_codegen::{
    ControllerSpec, GeneratedCode, InputMetadata, Metadata, SelfTestReadings, Target, generate_code,
};
use trimtab_graph::{
    Compiled, Expr, ExprMatrix, apply_dense, apply_elementwise, create_symbols, repeat,
    step_vectorised,
};
use trimtab_runtime::{Binary, Controller, Instruction, Layout, Unary};
use trimtab_support::Signal;

pub const MEASUREMENT_COUNT: usize = 3;
const INPUT_COUNT: usize = 2;
/// The number of leading states that the next step reads.
const FEEDBACK_COUNT: usize = 4;
const SPECIAL_VALUES: [f32; 8] =
    [f32::NAN, f32::INFINITY, f32::NEG_INFINITY, 0.0, -0.0, 1e-42, 3e38, -1e20];

#[derive(Clone, Copy)]
enum Operation {
    Unary(Unary),
    Binary(Binary),
    MulAdd,
    Select,
    Elementwise,
    Dense { output_count: usize },
    Product(Layout),
    Solve,
    Repeat,
}

/// Applies operations to random earlier results.
struct ExprGenerator {
    rng: ChaCha8Rng,
    pool: Vec<Expr>,
    unary_operations: Vec<Unary>,
}

impl ExprGenerator {
    fn choose_arguments(&mut self, count: usize) -> Vec<Expr> {
        (0..count).map(|_| self.pool.choose(&mut self.rng).unwrap().clone()).collect()
    }

    fn choose_matrix(&mut self, rows: usize, columns: usize) -> ExprMatrix {
        ExprMatrix::new(rows, columns, self.choose_arguments(rows * columns))
    }

    fn draw_constants(&mut self, count: usize) -> Vec<f64> {
        (0..count).map(|_| self.rng.random_range(-1.0..1.0)).collect()
    }

    fn apply_operation(&mut self, operation: Operation) -> Vec<Expr> {
        let x: Vec<_> = self.pool.sample(&mut self.rng, 5).cloned().collect();
        match operation {
            Operation::Unary(op) => vec![x[0].unary(op)],
            Operation::Binary(op) => {
                let constant = self.draw_constants(1)[0];
                // Equal operands distinguish `<` from `≤`.
                vec![x[0].binary(op, &x[1]), x[2].binary(op, constant), x[3].binary(op, &x[3])]
            }
            Operation::MulAdd => vec![&x[0] * &x[1] + &x[2]],
            Operation::Select => {
                vec![x[0].select(&x[1], &x[2]), x[3].less(&x[4]).select(0.5, &x[0])]
            }
            Operation::Elementwise => {
                let op = *self.unary_operations.choose(&mut self.rng).unwrap();
                apply_elementwise(op, &self.choose_arguments(20))
            }
            Operation::Dense { output_count } => {
                let weights = self.draw_constants(output_count * x.len());
                let bias = self.draw_constants(output_count);
                apply_dense(&x, |o, i| weights[o * x.len() + i], &bias, Unary::Tanh)
            }
            Operation::Product(layout) => self.apply_product(layout),
            Operation::Solve => self.apply_solve(),
            Operation::Repeat => repeat(3, &x[..2], |outer| {
                let inner = repeat(2, &outer[..1], |inner| vec![inner[0].sin() + &x[2]]);
                vec![outer[1].clone(), &inner[0] * &x[3]]
            }),
        }
    }

    /// `a·b`, with or without an added matrix, where `a` has this `layout`.
    fn apply_product(&mut self, layout: Layout) -> Vec<Expr> {
        let [rows, inner, columns] = [7, 5, 20].map(|end| self.rng.random_range(2..end));
        // The results of one block are contiguous, so the compiler reads them without a copy.
        let entries = apply_elementwise(Unary::Neg, &self.choose_arguments(rows * inner));
        let [row_stride, column_stride] =
            layout.strides(rows as u32, inner as u32).map(|stride| stride as usize);
        let a =
            ExprMatrix::from_fn(rows, inner, |i, j| &entries[i * row_stride + j * column_stride]);
        let b = self.choose_matrix(inner, columns);
        let c = self.rng.random_bool(0.5).then(|| self.choose_matrix(rows, columns));
        a.multiply_add(&b, c.as_ref()).entries().to_vec()
    }

    /// Solves with the positive definite matrix `I + FFᵀ`.
    fn apply_solve(&mut self) -> Vec<Expr> {
        let size = self.rng.random_range(2..5);
        let column_count = self.rng.random_range(1..20);
        let factor = self.choose_matrix(size, 2);
        let identity = ExprMatrix::from_fn(size, size, |i, j| f64::from(i == j));
        let matrix = factor.multiply_add(&factor.transpose(), Some(&identity));
        matrix.solve_cholesky(&self.choose_matrix(size, column_count)).entries().to_vec()
    }
}

/// What a controller returns and stores at one step.
pub struct StepResult {
    pub u: Vec<f32>,
    pub status: u32,
    pub state: Vec<f32>,
}

pub struct RandomController {
    pub initial_state: Vec<f32>,
    step: Compiled,
}

impl RandomController {
    /// A controller with every operation.
    pub fn new(seed: u64) -> Self {
        Self::with_operations(seed, Unary::ALL, Binary::ALL)
    }

    /// A controller with these scalar operations, and every other instruction, in random order.
    pub fn with_operations(seed: u64, unary: &[Unary], binary: &[Binary]) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let mut operations = vec![
            Operation::MulAdd,
            Operation::Select,
            Operation::Elementwise,
            Operation::Solve,
            Operation::Repeat,
        ];
        operations.extend(unary.iter().copied().map(Operation::Unary));
        operations.extend(binary.iter().copied().map(Operation::Binary));
        // A multiple of 64 outputs takes a separate code path.
        operations.extend(
            [64, rng.random_range(1..40)].map(|output_count| Operation::Dense { output_count }),
        );
        operations.extend([Layout::Rows, Layout::Columns, Layout::Sliding].map(Operation::Product));
        operations.shuffle(&mut rng);

        let feedback = create_symbols(FEEDBACK_COUNT);
        let y = create_symbols(MEASUREMENT_COUNT);
        let pool = [&feedback[..], &y].concat();
        let mut generator = ExprGenerator { rng, pool, unary_operations: unary.to_vec() };
        let mut results = Vec::new();
        for operation in operations {
            let new_results = generator.apply_operation(operation);
            // The clamp keeps later arguments finite, so that a NaN does not hide their results.
            generator.pool.push(new_results[0].clamp(-3.0, 3.0));
            results.extend(new_results);
        }
        let next_feedback = generator.choose_arguments(FEEDBACK_COUNT);
        let u = generator.choose_arguments(INPUT_COUNT);
        let clamped: Vec<_> = next_feedback.iter().chain(&u).map(|x| x.clamp(-2.0, 2.0)).collect();
        let (next_feedback, u) = clamped.split_at(FEEDBACK_COUNT);
        let status = y[0].is_finite().not();

        let inputs = [feedback, create_symbols(results.len()), y].concat();
        let outputs = [next_feedback, &results, u, &[status]].concat();
        let initial_state = generator.draw_constants(FEEDBACK_COUNT + results.len());
        let initial_state = initial_state.into_iter().map(|value| value as f32).collect();
        Self { initial_state, step: Compiled::new(&inputs, &outputs) }
    }

    fn to_runtime(&self) -> Controller<'_> {
        Controller { initial_state: &self.initial_state, step: self.step.as_f32() }
    }

    pub fn to_spec(&self) -> ControllerSpec<'_> {
        let create_measurement =
            |index| Signal { name: format!("y{index}"), unit: "m".to_owned(), angle: false };
        let create_input = |index| InputMetadata {
            name: format!("u{index}"),
            unit: String::new(),
            min: -2.0,
            max: 2.0,
        };
        let metadata = Metadata {
            name: "random".to_owned(),
            period: Some(0.01),
            measurements: (0..MEASUREMENT_COUNT).map(create_measurement).collect(),
            inputs: (0..INPUT_COUNT).map(create_input).collect(),
        };
        ControllerSpec { program: self.to_runtime(), metadata }
    }

    /// Generates the code for `target`, with a self-test on `readings`.
    pub fn export(&self, target: Target, readings: &[Vec<f32>]) -> GeneratedCode {
        let readings = SelfTestReadings::Recorded(readings.to_vec());
        generate_code(&self.to_spec(), target, "controller", readings).unwrap()
    }

    /// The interpreter's results for consecutive `readings`, from a reset.
    pub fn interpret(&self, readings: &[Vec<f32>]) -> Vec<StepResult> {
        let controller = self.to_runtime();
        let mut memory = vec![0.0; controller.step.register_count as usize];
        controller.reset(&mut memory);
        let run_step = |y: &Vec<f32>| {
            let mut u = vec![0.0; INPUT_COUNT];
            let status = step_vectorised(&controller, &mut memory, y, &mut u).0;
            StepResult { u, status, state: memory[..self.initial_state.len()].to_vec() }
        };
        readings.iter().map(run_step).collect()
    }
}

/// `step_count` rows of readings. Each is a special value with probability `special_fraction`.
pub fn generate_readings(seed: u64, step_count: usize, special_fraction: f64) -> Vec<Vec<f32>> {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let mut draw_reading = || {
        if rng.random_bool(special_fraction) {
            *SPECIAL_VALUES.choose(&mut rng).unwrap()
        } else {
            rng.random_range(-3.0..3.0)
        }
    };
    (0..step_count).map(|_| (0..MEASUREMENT_COUNT).map(|_| draw_reading()).collect()).collect()
}

#[test]
fn random_controller_uses_every_instruction_operation_and_layout() {
    let controller = RandomController::new(0);
    let instructions = controller.step.as_f32().instructions;
    assert_eq!(instructions.iter().map(discriminant).collect::<HashSet<_>>().len(), 8);
    for expected in Unary::ALL {
        let is_used =
            |i: &Instruction| matches!(i, Instruction::Unary { op, .. } if op == expected);
        assert!(instructions.iter().any(is_used), "{expected:?}");
    }
    for expected in Binary::ALL {
        let is_used =
            |i: &Instruction| matches!(i, Instruction::Binary { op, .. } if op == expected);
        assert!(instructions.iter().any(is_used), "{expected:?}");
    }
    for expected in [Layout::Rows, Layout::Columns, Layout::Sliding] {
        let is_used = |i: &Instruction| matches!(i, Instruction::Product { layouts, .. } if layouts[0] == expected);
        assert!(instructions.iter().any(is_used), "{expected:?}");
    }
}
