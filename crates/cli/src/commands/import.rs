//! `import` and `adapt`: controller files from policies that are already trained.

use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use trimtab::import::{ActionScaling, ImportJob, ImportOptions};
use trimtab::{Controller, Interval, Monitor, Result, parse_enum};

use super::load_scenario;
use crate::arguments::parse_interval;
use crate::output::OutputFormat;
use crate::progress::Progress;
use crate::tables;

#[derive(Args)]
pub(super) struct ImportCommand {
    /// An ONNX file
    model: PathBuf,
    /// The model output that holds the actions [default: the first]
    #[arg(long, value_name = "NAME")]
    output: Option<String>,
    /// Take the signal names, the period and the limits from this scenario
    #[arg(long)]
    scenario: Option<PathBuf>,
    /// The limits of each action, or one pair for all
    #[arg(long, value_name = "LOW:HIGH,…", value_delimiter = ',', allow_hyphen_values = true, value_parser = parse_interval)]
    limits: Option<Vec<Interval>>,
    /// `raw` if the outputs are in actuator units (PPO), `scaled` if ±1 maps to the limits (SAC), `bounded` if the outputs' bounds map to the limits
    #[arg(long, value_name = "SCALING", value_parser = parse_enum::<ActionScaling>)]
    actions: Option<ActionScaling>,
    /// A JSON or .npz file with the `mean`, `var`, `epsilon` and `clip` of the observations
    #[arg(long, value_name = "FILE", alias = "normalizer")]
    normaliser: Option<PathBuf>,
    /// Verify the controller against the `observations` and `actions` in this JSON or .npz file
    #[arg(long, value_name = "PAIRS")]
    verify: Option<PathBuf>,
    /// The largest error that --verify accepts, as a fraction of half an input's range [default: 0.0001]
    #[arg(long, value_name = "FRACTION", requires = "verify")]
    tolerance: Option<f64>,
    /// The controller file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl ImportCommand {
    pub(super) fn execute(self, format: OutputFormat) -> Result<String> {
        let scenario = self.scenario.as_deref().map(load_scenario).transpose()?;
        let job = ImportJob {
            model: &self.model,
            output_name: self.output.as_deref(),
            normaliser: self.normaliser.as_deref(),
            verify: self.verify.as_deref(),
            tolerance: self.tolerance,
            output_path: Some(&self.out),
        };
        let options = ImportOptions {
            scenario: scenario.as_ref(),
            limits: self.limits,
            actions: self.actions,
            ..ImportOptions::default()
        };
        let progress = Progress::without_checkpoints();
        progress.begin("importing", 0);
        let (controller, largest_error) = job.run(&options, &progress)?;
        Ok(describe_controller(&controller, &self.out, largest_error, format))
    }
}

#[derive(Args)]
pub(super) struct AdaptCommand {
    /// A scenario file, or the name of a built-in scenario
    scenario: PathBuf,
    /// A controller file
    policy: PathBuf,
    /// The controller file to write
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
}

impl AdaptCommand {
    pub(super) fn execute(self, format: OutputFormat) -> Result<String> {
        let scenario = load_scenario(&self.scenario)?;
        let policy = Controller::load(self.policy)?;
        let adaptive = Progress::run_stage("designing", || trimtab::adapt(&scenario, &policy))?;
        adaptive.save_monitored(&self.out, &Progress::without_checkpoints())?;
        Ok(describe_controller(&adaptive, &self.out, None, format))
    }
}

/// `largest_error` is the result of a verification, if there was one.
fn describe_controller(
    controller: &Controller,
    path: &Path,
    largest_error: Option<f64>,
    format: OutputFormat,
) -> String {
    let description = controller.description();
    match format {
        OutputFormat::Text => tables::format_controller(description, path, largest_error),
        OutputFormat::Json => {
            let result = json!({
                "controller": path.to_string_lossy(),
                "description": description,
                "largest_error": largest_error,
            });
            format!("{result:#}\n")
        }
    }
}
