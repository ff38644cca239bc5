//! Episodes as environments for trainers.

mod curriculum;
pub(crate) mod environment;
pub(crate) mod open_loop;
pub(crate) mod reward;
pub(crate) mod training;
