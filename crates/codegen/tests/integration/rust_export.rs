//! The generated crate, built by Cargo with its copy of the runtime.

use std::fs;
use std::process::Command;

use tempfile::tempdir;
use trimtab_codegen::Target;

use crate::random_controller::{RandomController, generate_readings};
use crate::write_files;

const MAIN: &str = "fn main() { print!(\"{:?}\", controller::Controller::new().self_test()); }";

/// The self-test compares `u`, the status and a checksum of the state, which holds every result.
#[test]
fn rust_crate_builds_without_warnings_and_passes_its_self_test() {
    let directory = tempdir().unwrap();
    let code = RandomController::new(0).export(Target::Rust, &generate_readings(0, 100, 0.05));
    write_files(&code, directory.path());
    fs::write(directory.path().join("src/main.rs"), MAIN).unwrap();
    // `libm` is in Cargo's cache, as a dependency of this workspace.
    let output = Command::new(env!("CARGO"))
        .args(["run", "--offline", "--quiet", "--target-dir", "target"])
        .env("RUSTFLAGS", "-D warnings")
        .current_dir(directory.path())
        .output()
        .unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(String::from_utf8_lossy(&output.stdout), "Ok(())", "{stderr}");
}
