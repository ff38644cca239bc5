//! Reading and writing whole files.

use std::fs::File;
use std::io::{self, Read, Write};
use std::path::Path;

use crate::{Error, Result};

/// The only metadata key of a controller file. Several keys would be serialised in a nondeterministic order.
pub const CONTROLLER_METADATA_KEY: &str = "trimtab";
/// The limit of the safetensors format.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// Reads a file, unless it has more than `limit` bytes.
pub fn read_limited(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::other(format!(
            "it is larger than the limit of {} MiB",
            limit >> 20
        )));
    }
    Ok(bytes)
}

/// Checks that none of a job's `outputs` is one of its `inputs`, including through a link.
///
/// # Errors
/// [`Error::Input`] with the first output that is also an input.
pub fn reject_input_overwrite(
    outputs: impl IntoIterator<Item = impl AsRef<Path>>,
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
) -> Result<()> {
    // Only regular files are compared: opening a pipe could block, or consume its data.
    let inputs: Vec<_> = inputs.into_iter().filter(|input| input.as_ref().is_file()).collect();
    for output in outputs.into_iter().filter(|output| output.as_ref().is_file()) {
        if inputs.iter().any(|input| same_file::is_same_file(input, &output).unwrap_or(false)) {
            let message = format!("{} is an input of this command", output.as_ref().display());
            return Err(Error::input(message, "write to another file"));
        }
    }
    Ok(())
}

/// Whether `path` is a regular file with the header of a controller file.
pub fn is_controller_file(path: &Path) -> bool {
    path.is_file() && File::open(path).is_ok_and(has_controller_header)
}

/// Checks that no controller file is at `path`, where a file of another type will be written.
pub fn reject_controller_overwrite(path: &Path) -> Result<()> {
    if is_controller_file(path) {
        let message = format!("{} is a controller file", path.display());
        return Err(Error::input(message, "write to another file"));
    }
    Ok(())
}

/// Writes a file, and its directory, so that it is either complete or unchanged. Only a controller may
/// replace a controller.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    write_together([(path, bytes)])
}

/// Writes several files atomically. No file is replaced until all are written and synced.
pub fn write_together<'a>(files: impl IntoIterator<Item = (&'a Path, &'a [u8])>) -> Result<()> {
    let stage_file = |path: &Path, bytes: &[u8]| {
        let directory = path.parent().unwrap_or(Path::new(""));
        std::fs::create_dir_all(directory)?;
        // `File::create_new` applies the umask, whereas `tempfile` would use mode 0600.
        let mut file =
            tempfile::Builder::new().make_in(directory, |path| File::create_new(path))?;
        file.write_all(bytes)?;
        file.as_file().sync_all().map(|()| file)
    };
    let staged = files.into_iter().map(|(path, bytes)| {
        if !has_controller_header(bytes) {
            reject_controller_overwrite(path)?;
        }
        Ok((path, stage_file(path, bytes).map_err(Error::map_write_error(path))?))
    });
    for (path, file) in staged.collect::<Result<Vec<_>>>()? {
        file.persist(path).map_err(io::Error::from).map_err(Error::map_write_error(path))?;
    }
    Ok(())
}

/// Whether a file starts as a controller of any format version does: a length, then JSON with `CONTROLLER_METADATA_KEY`.
fn has_controller_header(mut file: impl Read) -> bool {
    let mut length = [0; 8];
    let mut header = Vec::new();
    file.read_exact(&mut length).is_ok()
        && u64::from_le_bytes(length) <= MAX_HEADER_BYTES
        && file.take(u64::from_le_bytes(length)).read_to_end(&mut header).is_ok()
        && serde_json::from_slice::<serde_json::Value>(&header)
            .is_ok_and(|header| header["__metadata__"][CONTROLLER_METADATA_KEY].is_string())
}
