//! Symbolic expressions that compile to programs.
//!
//! Plants and control laws are written once, as [`Expr`]s. They can be differentiated, and they
//! compile to a [`Compiled`] program that runs in `f64`, on one `f32` lane, or on the SIMD lanes of a
//! [`BatchEvaluator`].
//!
//! ```
//! use trimtab_graph::{Compiled, Expr, derivatives};
//!
//! let x = Expr::symbol();
//! let derivative = derivatives(&[x.sin() * &x], &x);
//! let program = Compiled::new(&[x], &derivative);
//! assert_eq!(program.evaluate(&[1.0]), [1.0_f64.cos() + 1.0_f64.sin()]);
//! ```

mod batch;
mod batch_evaluator;
mod block;
mod bounds;
mod compensated;
mod compile;
mod compiled;
mod derivative;
mod expr;
mod function;
mod lane_major;
mod matrix;
mod operators;
mod parse;
mod print;
mod simd_vector;
mod simplify;
mod trace;

pub use batch::Batch;
pub use batch_evaluator::{BatchEvaluator, detect_simd_level, run_one_lane, step_vectorised};
pub use block::{apply_dense, apply_elementwise, repeat};
pub use compensated::{create_compensated_symbols, split_for_storage};
pub use compiled::Compiled;
pub use derivative::{derivatives, jacobian};
pub use expr::{Expr, create_constants, create_symbols, fold_graph};
pub use function::Function;
pub use matrix::{ExprMatrix, dot};
pub use parse::{Formula, FormulaError, find_closest_name, is_identifier, is_reserved};
pub use print::PrintedFormulas;
pub use simd_vector::SimdVector;
pub use trace::{Primitive, Traced};
pub use trimtab_runtime::{Binary, Real, Status, Unary};
