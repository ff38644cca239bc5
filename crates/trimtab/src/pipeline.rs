//! Whole jobs: check, train, run and sweep.

pub(crate) mod check;
pub(crate) mod external_training;
pub(crate) mod json;
mod overwrite;
pub(crate) mod run;
pub(crate) mod sweep;
pub(crate) mod train;
pub(crate) mod worker;
