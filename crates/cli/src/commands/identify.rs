//! `identify` and `fit`: models from logs. Each prints JSON, and a summary on standard error.

use std::path::PathBuf;

use clap::Args;
use trimtab::identify::{FitJob, IdentificationJob, Method, Settings};
use trimtab::{Result, Scenario, parse_enum};

use crate::arguments::{LogArguments, parse_count};
use crate::output::report_result;
use crate::progress::Progress;

#[derive(Args)]
pub(super) struct IdentifyCommand {
    #[command(flatten)]
    log: LogArguments,
    /// The input columns, by name or by number from 1
    #[arg(long, value_name = "A,B", value_delimiter = ',', required = true)]
    inputs: Vec<String>,
    /// The output columns, by name or by number from 1
    #[arg(long, value_name = "A,B", value_delimiter = ',', required = true)]
    outputs: Vec<String>,
    /// Seconds between rows; also determines the unit of a time column that has none [default: from the log]
    #[arg(long, value_name = "SECONDS")]
    period: Option<f64>,
    /// The number of states, excluding those of the dead time [default: selected from the log]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    order: Option<u64>,
    /// process, nuclear, least-squares or subspace; the last three are not refined by default [default: the one with the lowest error]
    #[arg(long, value_parser = parse_enum::<Method>)]
    method: Option<Method>,
    /// Refine the model of --method by minimising its simulation error
    #[arg(long, requires = "method")]
    refine: bool,
    /// Assume a zero initial state in each experiment
    #[arg(long)]
    from_rest: bool,
    /// Write an HTML report with the singular values, the simulated outputs and the residuals
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Write the model as a scenario file
    #[arg(long, value_name = "FILE")]
    scenario: Option<PathBuf>,
    /// The number of threads; the result does not depend on it [default: one for each core]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    threads: Option<u64>,
}

impl IdentifyCommand {
    pub(super) fn execute(self) -> Result<String> {
        let (log, timing) = self.log.into_source(self.period);
        let settings = Settings {
            inputs: self.inputs,
            outputs: self.outputs,
            timing,
            order: self.order,
            method: self.method,
            refine: self.refine.then_some(true),
            from_rest: self.from_rest,
            threads: self.threads,
        };
        let job = IdentificationJob {
            log: &log,
            settings: &settings,
            report_path: self.report.as_deref(),
            scenario_path: self.scenario.as_deref(),
        };
        let model = job.run(&Progress::without_checkpoints())?;
        Ok(report_result(&model, Some(&model.summary())))
    }
}

#[derive(Args)]
pub(super) struct FitCommand {
    /// A scenario file, or the name of a built-in scenario
    scenario: PathBuf,
    #[command(flatten)]
    log: LogArguments,
    /// The parameters to fit [default: all]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    parameters: Vec<String>,
    /// Seconds between rows [default: from the log, or else the scenario's period]
    #[arg(long, value_name = "SECONDS")]
    period: Option<f64>,
    /// Write the scenario with the fitted values, and with ranges that cover their confidence intervals
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Replace the declared ranges by the confidence intervals
    #[arg(long, requires = "out")]
    narrow: bool,
}

impl FitCommand {
    pub(super) fn execute(self) -> Result<String> {
        let scenario = Scenario::load(self.scenario)?;
        let (log, timing) = self.log.into_source(self.period);
        let job = FitJob {
            scenario: &scenario,
            log: &log,
            parameter_names: &self.parameters,
            timing: &timing,
            output_path: self.out.as_deref(),
            narrow: self.narrow,
        };
        let fitted = job.run(&Progress::without_checkpoints())?;
        Ok(report_result(&fitted, Some(&fitted.summary())))
    }
}
