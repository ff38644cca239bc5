//! Tests of the `trimtab` executable. They share one binary, so that it is linked once.

mod commands;
#[cfg(unix)]
mod interruption;
mod landing;
mod process;
mod quadrotor;
mod workspace;
