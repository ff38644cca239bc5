//! Replay of logs through the controller `u = 2·y1 − y2`.

use std::fs;
use std::path::Path;

use tempfile::tempdir;
use trimtab::export::{Settings, Target};
use trimtab::import::{ImportOptions, Layer, Network};
use trimtab::replay::{ReplayColumns, ReplayResult, Source};
use trimtab::{Controller, Interval, Result};

/// The third row has a lost reading, which the controller holds at its last value.
const MATCHING_LOG: &str = "y1,y2,u1\n1,0.5,1.5\n2,1,3\nNaN,3,1\n0.25,0,0.5\n";

fn build_controller() -> Controller {
    let layer = Layer::Dense { weights: vec![vec![2.0, -1.0]], bias: vec![0.0] };
    let limits = Some(vec![Interval { min: -10.0, max: 10.0 }]);
    let options = ImportOptions { limits, ..ImportOptions::default() };
    Controller::import(&Network::from_layers(&[layer]).unwrap(), &options).unwrap()
}

fn write_log(directory: &Path, text: &str) -> Source {
    let path = directory.join("log.csv");
    fs::write(&path, text).unwrap();
    Source::File(path)
}

fn replay_text(
    text: &str,
    columns: &ReplayColumns,
    tolerance: Option<f64>,
) -> Result<ReplayResult> {
    let directory = tempdir().unwrap();
    build_controller().replay(&write_log(directory.path(), text), columns, tolerance)
}

fn replay_with_defaults(text: &str) -> ReplayResult {
    replay_text(text, &ReplayColumns::default(), None).unwrap()
}

#[test]
fn replay_matches_a_correct_log_with_a_lost_reading() {
    let result = replay_with_defaults(MATCHING_LOG);
    assert_eq!((result.steps, result.differing, result.largest_error), (4, 0, Some(0.0)));
    assert_eq!(result.series.u, [[1.5, 3.0, 1.0, 0.5]]);
    assert_eq!(result.series.status, [0, 0, 1, 0]);
    assert!(result.summary().ends_with("lost-reading 1; ok 3."), "{}", result.summary());
}

#[test]
fn replay_locates_the_first_difference_beyond_the_tolerance() {
    let log = "y1,y2,u1\n1,0.5,1.5\n2,1,3.25\n0,3,-3\n0.25,0,1\n";
    let result = replay_with_defaults(log);
    assert_eq!((result.differing, result.largest_error), (2, Some(0.5)));
    let first = result.first_difference.unwrap();
    assert_eq!((first.step, first.location.as_str()), (1, "line 3"));
    assert_eq!((first.logged, first.computed), (3.25, 3.0));
    // The tolerance is a fraction of half the range, so this allows an error of 0.3.
    assert_eq!(replay_text(log, &ReplayColumns::default(), Some(0.03)).unwrap().differing, 1);
}

#[test]
fn replay_counts_a_missing_command_as_a_difference() {
    let result = replay_with_defaults("y1,y2,u1\n1,0.5,1.5\n2,1,NaN\n0,3,-3\n");
    assert_eq!((result.differing, result.first_difference.unwrap().step), (1, 1));
}

#[test]
fn replay_skips_a_command_that_the_end_of_the_file_truncates() {
    let result = replay_with_defaults("y1,y2,u1\n2,1,3\n1,0.125,1.8");
    assert_eq!(result.differing, 0);
    assert!(
        result.notes.iter().any(|note| note.contains("line 3 is cut off")),
        "{:?}",
        result.notes
    );
}

#[test]
fn replay_selects_columns_by_name_or_number() {
    let log = "b,a,force\n0.5,1,1.5\n1,2,3\n";
    assert!(
        replay_text(log, &ReplayColumns::default(), None).unwrap_err().to_string().contains("`y1`")
    );
    let measurements = vec!["a".to_owned(), "1".to_owned()];
    let mut columns = ReplayColumns { measurements, ..ReplayColumns::default() };
    let without_commands = replay_text(log, &columns, None).unwrap();
    assert_eq!(without_commands.largest_error, None);
    assert_eq!(without_commands.series.u, [[1.5, 3.0]]);
    columns.inputs = vec!["force".to_owned()];
    assert_eq!(replay_text(log, &columns, None).unwrap().largest_error, Some(0.0));
}

#[test]
fn replay_report_plots_raised_flags_and_never_replaces_the_log() {
    let directory = tempdir().unwrap();
    let log = write_log(directory.path(), MATCHING_LOG);
    let result = build_controller().replay(&log, &ReplayColumns::default(), None).unwrap();
    let report_path = directory.path().join("replay.html");
    result.write_report(&report_path).unwrap();
    let page = fs::read_to_string(report_path).unwrap();
    assert!(page.contains("Status: lost-reading") && !page.contains("Status: fallback"));

    let log_path = log.get_path().unwrap();
    assert!(result.write_report(&log_path).unwrap_err().to_string().contains("is an input"));
    assert_eq!(fs::read_to_string(log_path).unwrap(), MATCHING_LOG);
}

#[test]
fn export_takes_its_self_test_from_a_log() {
    let directory = tempdir().unwrap();
    let log = Some(write_log(directory.path(), MATCHING_LOG));
    let settings = Settings { log, ..Settings::default() };
    let report = build_controller().export(Target::Onnx, directory.path(), &settings).unwrap();
    let sidecar: serde_json::Value =
        serde_json::from_slice(&fs::read(&report.files[1]).unwrap()).unwrap();
    assert_eq!(sidecar["self_test"]["u"], serde_json::json!([[1.5], [3.0], [1.0], [0.5]]));
}
