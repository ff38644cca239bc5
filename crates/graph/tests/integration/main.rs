//! Tests of the expression graph. They share one binary, so that it is linked once.

mod compensated;
mod formulas;
mod programs;
