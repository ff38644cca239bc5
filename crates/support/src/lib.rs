//! What all of Trimtab's crates share: the error type, progress monitoring, atomic file writes and argument checks.

mod error;
pub mod files;
mod format;
mod monitor;
mod signal;
pub mod terminal;
pub mod testing;
pub mod validate;

pub use error::{Error, Located, Location, Result, STATE_NOT_MEASURED_HELP};
pub use files::reject_input_overwrite;
pub use format::{format_percent, format_significant, format_significant_or_dash};
pub use monitor::{Monitor, Silent, check_interrupted};
pub use signal::Signal;
pub use validate::parse_enum;
