//! Checkpoints, from which an interrupted job resumes.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Error, Result};
use trimtab_support::files::write_atomically;

/// Starts each file, and holds the format version.
const MAGIC: &[u8] = b"trimtab checkpoint 1\n";

/// The checkpoints of one job. Their names carry a fingerprint of all that the job depends on, so
/// another job neither resumes from them nor overwrites them.
pub(crate) struct Checkpoints {
    directory: PathBuf,
    suffix: String,
}

impl Checkpoints {
    pub(crate) fn new(output_directory: &Path, identity: &[&[u8]]) -> Self {
        let mut hasher = crc32fast::Hasher::new();
        identity.iter().for_each(|part| hasher.update(part));
        Self {
            directory: output_directory.join("checkpoints"),
            suffix: format!("-{:08x}.checkpoint", hasher.finalize()),
        }
    }

    fn get_path(&self, stage: &str) -> PathBuf {
        self.directory.join(format!("{stage}{}", self.suffix))
    }

    /// Writes the magic line, the state in CBOR, and a CRC-32 of both.
    pub(crate) fn save(&self, stage: &str, state: &impl Serialize) -> Result<()> {
        let mut bytes = [MAGIC, &crate::job::cluster::encode(state)].concat();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        write_atomically(&self.get_path(stage), &bytes)
    }

    pub(crate) fn load<T: DeserializeOwned>(&self, stage: &str) -> Result<Option<T>> {
        let path = self.get_path(stage);
        let build_error = |cause: &dyn std::fmt::Display| {
            Error::input(
                format!("cannot resume from {}: {cause}", path.display()),
                "delete it to repeat this stage",
            )
        };
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            other => other.map_err(|error| build_error(&error))?,
        };
        let verified = bytes
            .split_last_chunk()
            .filter(|(body, sum)| crc32fast::hash(body).to_le_bytes() == **sum);
        let (body, _) = verified.ok_or_else(|| build_error(&"it is damaged"))?;
        let state =
            body.strip_prefix(MAGIC).ok_or_else(|| build_error(&"a later Trimtab wrote it"))?;
        ciborium::from_reader(state).map(Some).map_err(|error| build_error(&error))
    }

    /// Deletes the checkpoints once the job is done. Errors are ignored, since a leftover checkpoint does no harm.
    pub(crate) fn discard(&self) {
        for entry in fs::read_dir(&self.directory).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().ends_with(&self.suffix) {
                fs::remove_file(entry.path()).ok();
            }
        }
        fs::remove_dir(&self.directory).ok();
    }
}
