//! The output directory, in which a job replaces an earlier one as a whole, and archives its controllers.
//!
//! New files are written to a staging directory. Renaming that directory commits them, and only then are
//! they moved to their paths. A process that is killed among those moves leaves the rest of them for the
//! next one that opens the directory.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use trimtab_support::files::{is_controller_file, write_atomically};

use crate::controller::archive::archive_controllers;
use crate::controller::layout::{CONTROLLERS, RESULTS, WORK, list_existing_run_paths};
use crate::{Error, Monitor, Result};

/// A path relative to the output directory, and the file's content.
pub(crate) type OutputFile = (PathBuf, Vec<u8>);

/// The files that an earlier job may have left in an output directory.
pub(crate) struct EarlierFiles {
    /// Their relative paths. Those without a successor are removed, once they are archived.
    pub(crate) paths: Vec<PathBuf>,
    /// The paths that stay although they have no successor.
    pub(crate) retained: Vec<PathBuf>,
}

impl EarlierFiles {
    pub(crate) fn new(paths: Vec<PathBuf>) -> Self {
        Self { paths, retained: Vec::new() }
    }
}

/// A directory that this process alone is writing to.
pub(crate) struct OutputDirectory {
    pub(crate) path: PathBuf,
    _lock: File,
}

impl OutputDirectory {
    /// Creates and locks `directory`, so that a job fails before any work if its results cannot be written.
    pub(crate) fn open(directory: &Path) -> Result<Self> {
        let build_error = |cause: &dyn std::fmt::Display| {
            Error::input(
                format!("cannot write to {}: {cause}", directory.display()),
                "choose another output directory",
            )
        };
        let lock = fs::create_dir_all(directory.join(WORK))
            .and_then(|()| fs::create_dir_all(directory.join(CONTROLLERS)))
            .and_then(|()| File::create(directory.join(WORK).join("lock")))
            .map_err(|error| build_error(&error))?;
        // Some network file systems have no locks; that is no reason to refuse them.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(build_error(&"another run is using it"));
        }
        if let Some(path) =
            list_existing_run_paths(directory).iter().find(|path| directory.join(path).is_dir())
        {
            return Err(build_error(&format!("{} is a directory", path.display())));
        }
        let output = Self { path: directory.to_owned(), _lock: lock };
        output.finish_commit().map_err(Error::map_write_error(directory))?;
        Ok(output)
    }

    /// Replaces the `earlier` files by `files`. If any earlier controller has no identical successor, the
    /// earlier files are archived first.
    pub(crate) fn replace(
        &self,
        files: &[OutputFile],
        earlier: &EarlierFiles,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        self.commit(files, earlier, monitor)?;
        self.finish_commit().map_err(Error::map_write_error(&self.path))
    }

    fn commit(
        &self,
        files: &[OutputFile],
        earlier: &EarlierFiles,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let work = self.path.join(WORK);
        let to_write_error = Error::map_write_error(&self.path);
        let staging = tempfile::tempdir_in(&work).map_err(&to_write_error)?;
        for (path, bytes) in files {
            write_atomically(&staging.path().join(path), bytes)?;
        }
        let superseded = self.find_superseded(files, earlier);
        if !superseded.is_empty() {
            archive_controllers(&self.path, &superseded, &earlier.paths, monitor)?;
            for path in earlier.paths.iter().filter(|path| !earlier.retained.contains(path)) {
                if self.path.join(path).is_file() && !staging.path().join(path).exists() {
                    // An empty file stands for a removal.
                    write_atomically(&staging.path().join(path), &[])?;
                }
            }
        }
        fs::rename(staging.path(), work.join("committed")).map_err(to_write_error)
    }

    /// The earlier controllers that would be replaced or removed, or would lose the results that describe them.
    fn find_superseded(&self, files: &[OutputFile], earlier: &EarlierFiles) -> Vec<PathBuf> {
        let is_superseded = |path: &&PathBuf| match files.iter().find(|file| file.0 == **path) {
            Some((_, bytes)) => !has_content(&self.path.join(path), bytes),
            None => !earlier.retained.contains(path) || self.path.join(RESULTS).exists(),
        };
        let controllers = earlier.paths.iter().filter(|path| {
            let file = self.path.join(path);
            (path.starts_with(CONTROLLERS) && file.is_file()) || is_controller_file(&file)
        });
        controllers.filter(is_superseded).cloned().collect()
    }

    fn finish_commit(&self) -> io::Result<()> {
        let committed = self.path.join(WORK).join("committed");
        if !committed.exists() {
            return Ok(());
        }
        let mut paths = Vec::new();
        for directory in [CONTROLLERS, ""].into_iter().filter(|name| committed.join(name).is_dir())
        {
            for entry in fs::read_dir(committed.join(directory))? {
                paths.push(Path::new(directory).join(entry?.file_name()));
            }
        }
        // A sweep takes `results.json` as the sign that a run is complete.
        paths.sort_by_key(|path| path == Path::new(RESULTS));
        for path in paths.iter().filter(|path| committed.join(path).is_file()) {
            let from = committed.join(path);
            let to = self.path.join(path);
            match fs::metadata(&from)?.len() {
                0 if to.exists() => fs::remove_file(to)?,
                0 => {}
                _ => fs::rename(from, to)?,
            }
        }
        fs::remove_dir_all(committed)
    }
}

/// Whether `path` is a regular file with exactly these `bytes`.
pub(crate) fn has_content(path: &Path, bytes: &[u8]) -> bool {
    path.is_file() && fs::read(path).is_ok_and(|content| content == bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Silent;
    use crate::controller::layout::{get_controller_path, list_run_paths};

    #[test]
    fn open_finishes_an_interrupted_commit_and_keeps_other_files() {
        let directory = tempfile::tempdir().unwrap();
        let make_files = |paths: &[PathBuf], text: &str| {
            paths.iter().map(|path| (path.clone(), text.into())).collect::<Vec<_>>()
        };
        let read = |path: &Path| fs::read_to_string(directory.path().join(path)).ok();
        let [policy, stale, other] = ["policy", "ac-rl", "mine"].map(get_controller_path);
        let earlier = EarlierFiles::new(list_run_paths(["policy", "ac-rl"]));

        let output = OutputDirectory::open(directory.path()).unwrap();
        assert!(
            OutputDirectory::open(directory.path())
                .is_err_and(|error| error.to_string().contains("another run"))
        );
        let old_files = make_files(&[policy.clone(), stale.clone(), RESULTS.into()], "old");
        output.replace(&old_files, &earlier, &Silent).unwrap();
        fs::write(directory.path().join(&other), "kept").unwrap();
        output
            .commit(&make_files(&[policy.clone(), RESULTS.into()], "new"), &earlier, &Silent)
            .unwrap();
        assert_eq!(read(&policy).unwrap(), "old");
        drop(output);

        OutputDirectory::open(directory.path()).unwrap();
        assert_eq!([read(&policy).unwrap(), read(RESULTS.as_ref()).unwrap()], ["new", "new"]);
        assert_eq!((read(&stale), read(&other).unwrap()), (None, "kept".to_owned()));
        assert_eq!(read(&Path::new("superseded/1").join(stale)).unwrap(), "old");
    }
}
