//! JSON and TOML files, and lookups by name.

use trimtab_data::arrays::{Arrays, Entry};

use crate::support::{assert_corruption_is_handled, assert_input_error, get_rows, load_arrays};

const JSON: &str = r#"{"A": [[1, 2], [3, 4]], "B": [5, true], "R": 0.5, "time": "discrete",
    "P": [[[1, 0]], [[0, 1]]], "inputs": ["u", {"name": "v", "unit": "rad", "angle": true}]}"#;
const TOML: &str = "A = [[1, 2], [3, 4]]\nB = [5, true]\nR = 0.5\ntime = 'discrete'
P = [[[1, 0]], [[0, 1]]]\ninputs = ['u', { name = 'v', unit = 'rad', angle = true }]";

#[test]
fn json_and_toml_give_matrices_stacks_text_and_signals() {
    for (extension, text) in [("json", JSON), ("JSON", &format!("\u{feff}{JSON}")), ("toml", TOML)]
    {
        let arrays = load_arrays(extension, text).unwrap();
        assert_eq!(get_rows(&arrays, "A"), [[1.0, 2.0], [3.0, 4.0]]);
        assert_eq!(get_rows(&arrays, "B"), [[5.0], [1.0]]);
        assert_eq!(get_rows(&arrays, "r"), [[0.5]]);
        assert!(
            matches!(arrays.get_entry("time"), Some(Ok(Entry::Text(text))) if text == "discrete")
        );
        assert!(
            matches!(arrays.get_entry("P"), Some(Ok(Entry::Stack(stack))) if stack[1][(0, 1)] == 1.0)
        );
        let signals = arrays.get_signals("inputs").unwrap().iter();
        let signals: Vec<_> = signals.map(|s| (&s.name[..], &s.unit[..], s.angle)).collect();
        assert_eq!(signals, [("u", "", false), ("v", "rad", true)]);
    }
}

#[test]
fn json_accepts_null_nan_and_infinity() {
    let arrays = load_arrays("json", r#"{"x": [null, NaN, -Infinity], "absent": null}"#).unwrap();
    let x = get_rows(&arrays, "x").concat();
    assert!(x[0].is_nan() && x[1].is_nan() && x[2] == f64::NEG_INFINITY);
    assert!(arrays.get_matrix("absent").unwrap().is_none());
}

#[test]
fn invalid_entry_is_an_error_only_when_requested() {
    let arrays = load_arrays("json", r#"{"A": 1, "B": [[0, 1], [1]], "C": [1, "x"]}"#).unwrap();
    assert_eq!(get_rows(&arrays, "A"), [[1.0]]);
    assert_input_error(arrays.get_matrix("B"), "`B` has 1 entries in row 2");
    assert_input_error(arrays.get_matrix("C"), "\"x\" in row 2");
    assert_input_error(arrays.require_matrix("D"), "has no `D`");
}

#[test]
fn lookup_prefers_exact_case_and_merge_replaces_every_case() {
    let mut arrays = load_arrays("json", r#"{"r": 1, "R": 2}"#).unwrap();
    assert_eq!(["r", "R"].map(|name| get_rows(&arrays, name)[0][0]), [1.0, 2.0]);
    arrays.merge_from(&load_arrays("toml", "R = 3").unwrap());
    assert_eq!(arrays.names().collect::<Vec<_>>(), ["R"]);
    assert_eq!(get_rows(&arrays, "r"), [[3.0]]);
}

#[test]
fn load_rejects_pickles_unknown_extensions_and_missing_files() {
    assert_input_error(load_arrays("pkl", JSON), "never reads a pickle");
    assert_input_error(load_arrays("yaml", JSON), "extension is not known");
    assert_input_error(
        Arrays::load(tempfile::tempdir().unwrap().path().join("a.json")),
        "cannot read",
    );
}

#[test]
fn corrupted_json_and_toml_never_panic() {
    assert_corruption_is_handled(JSON.as_bytes(), |bytes| load_arrays("json", bytes));
    assert_corruption_is_handled(TOML.as_bytes(), |bytes| load_arrays("toml", bytes));
}
