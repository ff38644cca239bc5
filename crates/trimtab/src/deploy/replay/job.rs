//! A replay with its report file, as `trimtab replay` runs it.

use std::path::Path;

use trimtab_support::{Result, reject_input_overwrite};

use super::{ReplayColumns, ReplayResult, Source};
use crate::controller::Controller;

impl Controller {
    /// Calls [`replay`](Self::replay), and writes the HTML report to `report_path`, if one is given.
    ///
    /// # Errors
    /// Before any computation, if `report_path` is the controller's file or the log. Otherwise as
    /// [`replay`](Self::replay), or if the report cannot be written.
    pub fn run_replay(
        &self,
        log: &Source,
        columns: &ReplayColumns,
        tolerance: Option<f64>,
        report_path: Option<&Path>,
    ) -> Result<ReplayResult> {
        let log_path = log.get_path();
        let input_paths = self.source_path().into_iter().chain(log_path.as_deref());
        reject_input_overwrite(report_path, input_paths)?;
        let replay = self.replay(log, columns, tolerance)?;
        if let Some(path) = report_path {
            replay.write_report(path)?;
        }
        Ok(replay)
    }
}
