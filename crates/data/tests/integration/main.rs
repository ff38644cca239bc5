//! Tests of the readers. They share one binary, so that it is linked once.

mod arrays;
mod logs;
mod matlab;
#[cfg(feature = "npz")]
mod npz;
mod support;
mod tables;
