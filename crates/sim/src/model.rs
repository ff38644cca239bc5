//! The design model: a plant as equations, its task, and the quantities derived from them.

pub(crate) mod discontinuities;
pub(crate) mod integrate;
pub(crate) mod interval;
pub(crate) mod plant;
pub(crate) mod problem;
pub(crate) mod random;
pub(crate) mod scales;
pub(crate) mod substeps;
pub(crate) mod task;
pub(crate) mod trim;
