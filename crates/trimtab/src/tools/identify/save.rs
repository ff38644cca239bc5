//! Writes an identified model's scenario without replacing the log or a user's edits.

use std::path::Path;

use super::Identification;
use crate::{Error, Result, reject_input_overwrite};
use trimtab_support::files::{read_limited, write_atomically};

/// Larger than any scenario, so a file that exceeds it was not generated here.
const MAX_BYTES: u64 = 1 << 21;

/// Prepends a comment with the checksum of `body`.
fn add_checksum(body: &str) -> String {
    let checksum = crc32fast::hash(body.as_bytes());
    format!(
        "# From `trimtab identify`, which overwrites it only if unedited: {checksum:08x}\n{body}"
    )
}

/// Whether `text` is empty or matches its checksum. Converted line endings do not count as an edit.
fn is_unedited(text: &str) -> bool {
    let text = text.replace("\r\n", "\n");
    text.is_empty() || text.split_once('\n').is_some_and(|(_, body)| add_checksum(body) == text)
}

impl Identification {
    /// Checks that `path` is a new file or unedited output of [`save_scenario`](Self::save_scenario), so that a caller
    /// can fail before the identification starts.
    ///
    /// # Errors
    /// [`Error::Input`] if the file has any other content.
    pub fn check_scenario_path(path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let is_replaceable = !path.is_file()
            || read_limited(path, MAX_BYTES)
                .is_ok_and(|bytes| is_unedited(&String::from_utf8_lossy(&bytes)));
        if is_replaceable {
            return Ok(());
        }
        Err(Error::input(
            format!("{} exists, and is not unedited output of `identify`", path.display()),
            "write the scenario to another file, or delete this one first",
        ))
    }

    /// Writes [`scenario`](Self::scenario) to `path`, atomically.
    ///
    /// # Errors
    /// If `path` is the log, fails [`check_scenario_path`](Self::check_scenario_path) or cannot be written, or if the
    /// model gives no scenario.
    pub fn save_scenario(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        reject_input_overwrite([path], &self.log_path)?;
        Self::check_scenario_path(path)?;
        write_atomically(path, add_checksum(&self.scenario()?.text).as_bytes())
    }
}
