//! How a real plant may differ from its model.

pub(crate) mod conditions;
pub(crate) mod declared;
pub(crate) mod linearisation;
pub(crate) mod precision;
mod substeps;
pub(crate) mod variation;
