//! The name and unit of a signal.

use serde::{Deserialize, Serialize};

/// The label of a quantity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signal {
    /// Its name in formulas.
    pub name: String,
    /// For display only; may be empty.
    pub unit: String,
    /// Whether values 2π apart are the same.
    pub angle: bool,
}
