//! Tests of the adaptive laws. They share one binary, so that it is linked once.

mod estimator;
mod theorems;
