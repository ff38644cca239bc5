//! Which files a job replaces, and the check that none of them is an input.

use std::path::{Path, PathBuf};

use trimtab_support::files::reject_input_overwrite;

use crate::controller::layout::{RESULTS, SCENARIO, is_valid_controller_name, list_run_paths};
use crate::job::output::{EarlierFiles, OutputFile, has_content};
use crate::synthesis::Registry;
use crate::{Options, Result, Scenario};

/// Checks that none of the `outputs` in `directory` is one of the `inputs`. An output is exempt if it is among the
/// `known_files` and already has that content.
pub(super) fn reject_changed_inputs(
    directory: &Path,
    outputs: Vec<PathBuf>,
    known_files: &[OutputFile],
    inputs: &[&Path],
) -> Result<()> {
    let is_unchanged = |path: &PathBuf| {
        let mut known_files = known_files.iter();
        known_files.any(|(known, bytes)| known == path && has_content(&directory.join(path), bytes))
    };
    let changed = outputs.into_iter().filter(|path| !is_unchanged(path));
    reject_input_overwrite(changed.map(|path| directory.join(path)), inputs)
}

/// The files of an earlier run in `directory`. An earlier controller without a successor stays if the options give it
/// to this run, or the scenario has not changed.
pub(super) fn find_earlier_files(
    directory: &Path,
    registry: &Registry,
    scenario: &Scenario,
    options: &Options,
) -> EarlierFiles {
    // The earlier run may have had a registry with other kinds.
    let earlier_names = read_controller_names(directory).unwrap_or_default();
    let names = registry.list_names().chain(earlier_names.iter().map(String::as_str));
    let paths = list_run_paths(names.filter(|name| is_valid_controller_name(name)));

    let scenario_path = directory.join(SCENARIO);
    let is_same_scenario =
        !scenario_path.exists() || has_content(&scenario_path, scenario.text.as_bytes());
    let given = options.encode_given_controllers();
    let is_retained = |path: &&PathBuf| {
        is_same_scenario || given.iter().any(|bytes| has_content(&directory.join(path), bytes))
    };
    EarlierFiles { retained: paths.iter().filter(is_retained).cloned().collect(), paths }
}

fn read_controller_names(directory: &Path) -> Option<Vec<String>> {
    let bytes = std::fs::read(directory.join(RESULTS)).ok()?;
    let mut results: serde_json::Value = serde_json::from_slice(&bytes).ok()?;
    serde_json::from_value(results.get_mut("controllers")?.take()).ok()
}
