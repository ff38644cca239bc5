//! The built-in controller kinds, one file for each family. `registry.rs` lists them.

pub(crate) mod adaptive;
pub(super) mod gpc;
pub(super) mod inner_loop;
pub(super) mod meta;
pub(super) mod policy;
