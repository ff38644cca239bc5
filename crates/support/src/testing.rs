//! Support for tests that need outside data or tools.

/// Reports that a test is skipped for this `reason`.
///
/// # Panics
/// If the environment variable `CI` is `true`, since continuous integration must run every test.
pub fn skip_test(reason: &str) {
    let is_ci = std::env::var("CI").is_ok_and(|value| value == "true");
    assert!(!is_ci, "a test cannot be skipped under CI=true: {reason}");
    eprintln!("skipped: {reason}");
}
