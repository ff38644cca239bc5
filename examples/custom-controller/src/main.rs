//! Adds a controller kind to Trimtab, studies it against faults, and exports it as C. Run it with `cargo run --release`.

mod pi;

use std::path::Path;

use trimtab::export::{Settings, Target};
use trimtab::synthesis::Registry;
use trimtab::{Controller, Options, Result, Results, Scenario, Silent};

fn main() -> Result<()> {
    let results = study_and_export(Path::new("out"))?;
    println!("{}\nReport: {}", results.verdict(), results.report_path().display());
    Ok(())
}

/// Writes the run, and the firmware's sources under `firmware`, to `directory`.
pub fn study_and_export(directory: &Path) -> Result<Results> {
    let mut registry = Registry::default();
    registry.register(pi::ProportionalIntegral { kp: 8.0, ki: 0.8 })?;

    let scenario = Scenario::parse("heater", include_str!("../heater.toml"))?;
    let results =
        trimtab::run_with_registry(&registry, &scenario, &Options::new(directory), &Silent)?;
    let controller = Controller::load(results.controller_path("pi"))?;
    controller.export(Target::C, &directory.join("firmware"), &Settings::default())?;
    Ok(results)
}
