//! Long computations: options, checkpoints, output directories and clusters.

pub(crate) mod checkpoint;
pub(crate) mod cluster;
pub(crate) mod options;
pub(crate) mod output;
pub(crate) mod stages;
