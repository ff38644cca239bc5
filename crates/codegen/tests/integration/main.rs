//! Exports against the interpreter, and imports against closed forms. They share one binary, so that it is linked once.

mod c_export;
mod layers;
#[cfg(feature = "onnx")]
mod onnx_export;
mod random_controller;
mod rust_export;

use std::fs;
use std::path::Path;

use proptest::test_runner::{Config, RngSeed};
use trimtab_codegen::GeneratedCode;

fn configure_proptest(case_count: u32) -> Config {
    Config {
        cases: case_count,
        rng_seed: RngSeed::Fixed(0),
        failure_persistence: None,
        // A smaller seed does not give a simpler program.
        max_shrink_iters: 0,
        ..Config::default()
    }
}

fn write_files(code: &GeneratedCode, directory: &Path) {
    for file in &code.files {
        let path = directory.join(&file.path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, &file.bytes).unwrap();
    }
}
