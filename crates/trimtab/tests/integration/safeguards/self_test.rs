//! An export's self-test exercises the unsaturated controller, and fails if the code computes anything else.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::Value;
use tempfile::tempdir;
use trimtab::export::{Settings, Target};
use trimtab::import::{ImportOptions, Layer, Network};
use trimtab::{Controller, Interval, Options, Scenario, Silent, train};
use trimtab_support::testing::skip_test;

const MAIN: &str = "#include \"controller.h\"\ncontroller_state state;\n\
    int main(void) { return controller_self_test(&state); }";

static REACTOR_POLICY: LazyLock<Controller> = LazyLock::new(train_reactor_policy);

fn has_compiler(name: &str) -> bool {
    Command::new(name).arg("--version").output().is_ok()
}

fn load_stored_controller(name: &str) -> Controller {
    let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/../../python/tests/stored/1");
    Controller::load(format!("{directory}/{name}.safetensors")).unwrap()
}

/// The policy is loaded from its file, which holds no typical readings.
fn train_reactor_policy() -> Controller {
    let directory = tempdir().unwrap();
    let mut options = Options::new(directory.path());
    options.steps = Some(100_000);
    options.threads = Some(1);
    Controller::load(
        train(&Scenario::load("reactor").unwrap(), &options, &Silent).unwrap().controller,
    )
    .unwrap()
}

/// `u = (p − 101325)/10 + (T − 300)` within ±1, with the offsets folded into a bias.
fn import_absolute_policy() -> Controller {
    let layer = Layer::Dense { weights: vec![vec![0.1, 1.0]], bias: vec![-10_432.5] };
    let limits = Some(vec![Interval { min: -1.0, max: 1.0 }]);
    Controller::import(
        &Network::from_layers(&[layer]).unwrap(),
        &ImportOptions { limits, ..ImportOptions::default() },
    )
    .unwrap()
}

fn export_c(controller: &Controller, directory: &Path) -> String {
    fs::read_to_string(
        &controller.export(Target::C, directory, &Settings::default()).unwrap().files[1],
    )
    .unwrap()
}

/// The exit code of the self-test of `source`.
fn run_self_test(directory: &Path, source: &str, compiler: &str) -> i32 {
    fs::write(directory.join("test.c"), source).unwrap();
    fs::write(directory.join("main.c"), MAIN).unwrap();
    let arguments: Vec<_> = compiler.split(' ').chain(["test.c", "main.c", "-o", "test"]).collect();
    assert!(
        Command::new(arguments[0])
            .args(&arguments[1..])
            .current_dir(directory)
            .status()
            .unwrap()
            .success()
    );
    Command::new(directory.join("test")).status().unwrap().code().unwrap()
}

/// The source with each entry of one table tripled, if it has that table.
fn triple_table(source: &str, index: usize) -> Option<String> {
    let start = source.find(&format!("static const float TABLE_{index}["))?;
    let start = start + source[start..].find('{')?;
    let end = start + source[start..].find('}')?;
    Some([&source[..start], &source[start..end].replace("f,", "f * 3,"), &source[end..]].concat())
}

#[test]
fn self_test_vectors_are_unsaturated_in_absolute_units() {
    for mut controller in
        [REACTOR_POLICY.clone(), import_absolute_policy(), load_stored_controller("adaptive")]
    {
        let directory = tempdir().unwrap();
        let report =
            controller.export(Target::Onnx, directory.path(), &Settings::default()).unwrap();
        let sidecar: Value = serde_json::from_slice(&fs::read(&report.files[1]).unwrap()).unwrap();
        let test = &sidecar["self_test"];
        let input = controller.description().inputs[0].clone();
        let mut interior_commands = Vec::new();
        for (y, expected_u) in parse_rows(&test["y"]).iter().zip(parse_rows(&test["u"])) {
            let u = controller.step(y).unwrap().0[0];
            assert_eq!(u, expected_u[0]);
            interior_commands
                .extend((input.min < u.into() && f64::from(u) < input.max).then_some(u));
        }
        interior_commands.dedup();
        assert!(interior_commands.len() >= 12, "{test}");
    }
}

/// A JSON matrix, in which `null` is a NaN.
fn parse_rows(rows: &Value) -> Vec<Vec<f32>> {
    let parse_number = |value: &Value| value.as_f64().unwrap_or(f64::NAN) as f32;
    let parse_row = |row: &Value| row.as_array().unwrap().iter().map(parse_number).collect();
    rows.as_array().unwrap().iter().map(parse_row).collect()
}

#[cfg(unix)]
#[test]
fn c_self_test_passes_for_stored_controllers() {
    if !has_compiler("cc") {
        return skip_test("there is no `cc` on the PATH");
    }
    for name in ["adaptive", "gpc"] {
        let directory = tempdir().unwrap();
        let source = export_c(&load_stored_controller(name), directory.path());
        let compiler = "cc -std=c99 -O2 -Wall -Wextra -Werror";
        assert_eq!(run_self_test(directory.path(), &source, compiler), 0, "{name}");
    }
}

#[test]
fn export_replaces_generated_files_but_no_others() {
    let directory = tempdir().unwrap();
    let controller = import_absolute_policy();
    let export = |target| controller.export(target, directory.path(), &Settings::default());
    for target in [Target::C, Target::Rust, Target::Onnx] {
        export(target).unwrap();
        let path = &export(target).unwrap().files[1];
        fs::write(path, "user's file").unwrap();
        assert!(export(target).unwrap_err().to_string().contains("is not from an export"));
        assert_eq!(fs::read_to_string(path).unwrap(), "user's file");
    }
}

#[cfg(unix)]
#[test]
fn c_self_test_fails_with_any_table_tripled() {
    if !has_compiler("cc") {
        return skip_test("there is no `cc` on the PATH");
    }
    let directory = tempdir().unwrap();
    let source = export_c(&REACTOR_POLICY, directory.path());
    assert!(!source.contains("/ 0.0f"));
    assert_eq!(run_self_test(directory.path(), &source, "cc -std=c99 -Wall -Werror"), 0);
    let mutants: Vec<_> = (0..).map_while(|index| triple_table(&source, index)).collect();
    assert_eq!(mutants.len(), 6, "weights and biases of three layers");
    for mutant in mutants {
        assert_eq!(run_self_test(directory.path(), &mutant, "cc"), 1);
    }
}

#[cfg(all(unix, target_arch = "x86_64"))]
#[test]
fn c_self_test_fails_under_contraction() {
    if !is_x86_feature_detected!("fma") || !has_compiler("cc") {
        return skip_test("this needs `cc` and a processor with fused multiply-add");
    }
    let directory = tempdir().unwrap();
    let source = export_c(&import_absolute_policy(), directory.path());
    let run_with = |source: &str, compiler: &str| {
        run_self_test(directory.path(), source, &format!("{compiler} -O2 -mfma -ffp-contract=fast"))
    };
    let without_pragmas: Vec<_> =
        source.lines().filter(|line| !line.starts_with("#pragma")).collect();
    assert_eq!(run_with(&without_pragmas.join("\n"), "cc"), 255);
    // Clang's `-ffp-contract=fast` overrides the pragmas. It is an optional second compiler.
    if has_compiler("clang") {
        assert_eq!(run_with(&source, "clang"), 255);
    }
}
