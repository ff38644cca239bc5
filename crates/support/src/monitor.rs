//! Progress reporting and interruption.

use crate::{Error, Result};

/// Receives the progress of a long job, and can interrupt it. Any thread may call it.
pub trait Monitor: Sync {
    /// A `stage` with `total` units of work begins, and the previous one ends. A `total` of 0 is unknown.
    fn begin(&self, _stage: &str, _total: u64) {}
    /// This many more `units` of the stage are done.
    fn advance(&self, _units: u64) {}
    /// A `message` for the user.
    fn note(&self, _message: &str) {}
    /// Whether the job should save its work and stop.
    fn interrupted(&self) -> bool {
        false
    }
    /// A checkpoint write begins, or ends. A caller that abandons an interrupted job should wait for the end.
    fn set_saving(&self, _is_saving: bool) {}
}

/// Returns [`Error::Interrupted`] if the monitor asks to stop.
pub fn check_interrupted(monitor: &dyn Monitor) -> Result<()> {
    if monitor.interrupted() { Err(Error::Interrupted) } else { Ok(()) }
}

/// A monitor that shows nothing and never interrupts.
pub struct Silent;

impl Monitor for Silent {}
