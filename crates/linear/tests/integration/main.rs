//! Tests of the public interface. They share one binary, so that it is linked once.

mod equations;
mod gains;
mod identification;
mod policy;
mod support;
