//! Networks, their SIMD kernels and the optimiser. This layer does not depend on `rl`.

mod adam;
pub(crate) mod buffer;
pub(crate) mod inference;
pub(crate) mod kernel;
pub(crate) mod network;
pub(crate) mod optimiser;
pub(crate) mod regression;
pub(crate) mod scaling;
pub(crate) mod squared_error;
pub(crate) mod transpose;
