//! Copies of controllers that are about to be replaced, in numbered directories under `superseded/`.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::layout::{CONTROLLERS, WORK, list_existing_run_paths};
use crate::{Error, Monitor, Result};
use trimtab_support::files::write_together;

const SUPERSEDED: &str = "superseded";

/// Archives the controller at `path`: with its run if it is in an output directory, or else alone.
pub(super) fn archive_controller_file(path: &Path, monitor: &dyn Monitor) -> Result<()> {
    let parent = path.parent().unwrap_or(Path::new(""));
    let name = PathBuf::from(path.file_name().unwrap_or_default());
    match parent.parent().filter(|run| parent.ends_with(CONTROLLERS) && run.join(WORK).is_dir()) {
        Some(run) => archive_controllers(
            run,
            &[Path::new(CONTROLLERS).join(name)],
            &list_existing_run_paths(run),
            monitor,
        ),
        None => archive_controllers(parent, &[name], &[], monitor),
    }
}

/// Copies `controllers` to an archive, with those of the `related` files that exist, and notes where.
/// All paths are relative to `directory`. An archive that already has all the `controllers` is reused.
pub(crate) fn archive_controllers(
    directory: &Path,
    controllers: &[PathBuf],
    related: &[PathBuf],
    monitor: &dyn Monitor,
) -> Result<()> {
    let root = directory.join(SUPERSEDED);
    let related = related.iter().filter(|path| !controllers.contains(path));
    let related = read_files(directory, related.filter(|path| directory.join(path).is_file()))?;
    let contents = read_files(directory, controllers.iter())?;
    let numbers = list_archive_numbers(&root);
    let has_controllers = |archive: &PathBuf| {
        let has_file = |(path, bytes): &(&PathBuf, Vec<u8>)| {
            fs::read(archive.join(path)).is_ok_and(|archived| archived == *bytes)
        };
        contents.iter().all(has_file)
    };
    let archives = numbers.iter().map(|number| root.join(number.to_string()));
    let archive = match archives.into_iter().find(has_controllers) {
        Some(archive) => archive,
        None => {
            let next_number = numbers.last().map_or(1, |last| u64::from(*last) + 1);
            let archive =
                create_archive(&root, next_number).map_err(Error::map_write_error(&root))?;
            // Controllers go last, so that an archive that has them is complete.
            let files = related.iter().chain(&contents);
            let files: Vec<_> = files.map(|(path, bytes)| (archive.join(path), bytes)).collect();
            write_together(files.iter().map(|(path, bytes)| (path.as_path(), &bytes[..])))?;
            archive
        }
    };
    let names = controllers.iter().filter_map(|path| path.file_stem()?.to_str());
    let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
    monitor.note(&format!("kept the earlier {} in {}", names.join(", "), archive.display()));
    Ok(())
}

fn read_files<'a>(
    directory: &Path,
    paths: impl Iterator<Item = &'a PathBuf>,
) -> Result<Vec<(&'a PathBuf, Vec<u8>)>> {
    let read_file = |path: &'a PathBuf| {
        let source = directory.join(path);
        Ok((path, fs::read(&source).map_err(Error::map_write_error(&source))?))
    };
    paths.map(read_file).collect()
}

/// In ascending order.
fn list_archive_numbers(root: &Path) -> Vec<u32> {
    let entries = fs::read_dir(root).into_iter().flatten().flatten();
    let mut numbers: Vec<_> =
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    numbers.sort_unstable();
    numbers
}

/// Creates the first directory from `number` on that no other process has created.
fn create_archive(root: &Path, mut number: u64) -> io::Result<PathBuf> {
    fs::create_dir_all(root)?;
    loop {
        let archive = root.join(number.to_string());
        match fs::create_dir(&archive) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => number += 1,
            result => return result.map(|()| archive),
        }
    }
}
