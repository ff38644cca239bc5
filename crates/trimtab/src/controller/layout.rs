//! The names of the files in a job's output directory.

use std::path::{Path, PathBuf};

pub(crate) const RESULTS: &str = "results.json";
pub(crate) const REPORT: &str = "report.html";
pub(crate) const SCENARIO: &str = "as-run.toml";
pub(crate) const CONTROLLERS: &str = "controllers";
/// The directory of the lock and of staged files.
pub(crate) const WORK: &str = ".trimtab";
/// The name of the policy that model-reference controllers follow.
pub(crate) const REFERENCE_NAME: &str = "reference";

/// Whether `name` can be the stem of a controller's file on any file system.
pub(crate) fn is_valid_controller_name(name: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    (1..=60).contains(&name.len()) && name.bytes().all(is_allowed)
}

/// The path of the controller `name`, relative to the output directory.
pub(crate) fn get_controller_path(name: &str) -> PathBuf {
    Path::new(CONTROLLERS).join(format!("{name}.safetensors"))
}

/// The relative paths of all files that a run of the controllers with these `names` may write.
pub(crate) fn list_run_paths<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<PathBuf> {
    let mut paths: Vec<_> = Vec::new();
    for path in names.into_iter().chain([REFERENCE_NAME]).map(get_controller_path) {
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths.extend([SCENARIO, REPORT, RESULTS].map(PathBuf::from));
    paths
}

/// The relative paths of the `.safetensors` entries in the `controllers` subdirectory of `directory`.
pub(crate) fn list_controller_files(directory: &Path) -> Vec<PathBuf> {
    let entries = std::fs::read_dir(directory.join(CONTROLLERS)).into_iter().flatten().flatten();
    let paths = entries.map(|entry| Path::new(CONTROLLERS).join(entry.file_name()));
    paths
        .filter(|path| path.extension().is_some_and(|extension| extension == "safetensors"))
        .collect()
}

/// The relative paths of the controllers in `directory`, and of the files that describe them.
pub(crate) fn list_existing_run_paths(directory: &Path) -> Vec<PathBuf> {
    [list_controller_files(directory), [SCENARIO, REPORT, RESULTS].map(PathBuf::from).into()]
        .concat()
}
