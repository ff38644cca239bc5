//! The program format and its evaluator, without `std` or allocation.
//!
//! A [`Program`] is a flat list of [`Instruction`]s over numbered registers. It has no branches and
//! no loops of unknown length, so every step has the same cost. One interpreter runs it on `f32`,
//! on `f64` and on SIMD vectors: anything that is [`Real`].
//!
//! # Arithmetic
//!
//! Every `f32` back end agrees bit for bit. Sums have a fixed order, a multiply is never fused with
//! an add, and the elementary functions are built from operations that IEEE 754 rounds exactly. A
//! comparison with NaN is false, and `min` and `max` return their second argument if either is NaN.

#![no_std]

mod controller;
mod elementary;
mod encoding;
mod evaluate;
mod instruction;
mod program;
mod real;

pub use controller::{Controller, Status};
pub use encoding::Words;
pub use instruction::{Binary, Instruction, Layout, Operand, Unary};
pub use program::{InvalidProgram, Program};
pub use real::Real;

macro_rules! include_sources {
    ($($path:literal),*) => { &[$(($path, include_str!($path))),*] };
}

/// The path under `src/` and the text of each source file of this crate, for the Rust export to copy.
///
/// A constant that is not used is not linked, so this costs firmware nothing.
pub const SOURCE_FILES: &[(&str, &str)] = include_sources!(
    "lib.rs",
    "controller.rs",
    "elementary.rs",
    "encoding.rs",
    "evaluate.rs",
    "evaluate/product.rs",
    "instruction.rs",
    "program.rs",
    "real.rs"
);
