//! `export`, `replay` and `serve`: running a controller outside Trimtab.

use std::io;
use std::path::PathBuf;

use clap::Args;
use trimtab::export::{Settings, Target};
use trimtab::replay::{ReplayColumns, Source};
use trimtab::{Controller, Error, Result, parse_enum};

use crate::arguments::LogArguments;
use crate::output::{OutputFormat, report_result_as, write_stdout};
use crate::progress::Progress;

#[derive(Args)]
pub(super) struct ExportCommand {
    /// A controller file
    controller: PathBuf,
    /// The target: c, rust or onnx
    #[arg(long, value_name = "TARGET", value_parser = parse_enum::<Target>)]
    to: Target,
    /// The output directory
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// The name of the files and of the crate, and the prefix of the C symbols [default: controller]
    #[arg(long, value_name = "NAME")]
    prefix: Option<String>,
    /// Take the self-test's measurements from this log [default: generated measurements]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

impl ExportCommand {
    pub(super) fn execute(self, format: OutputFormat) -> Result<String> {
        let controller = Controller::load(self.controller)?;
        let settings = Settings { prefix: self.prefix, log: self.log.map(Source::File) };
        let report =
            Progress::run_stage("exporting", || controller.export(self.to, &self.out, &settings))?;
        Ok(report_result_as(format, &report, &report.summary()))
    }
}

#[derive(Args)]
pub(super) struct ReplayCommand {
    /// A controller file
    controller: PathBuf,
    #[command(flatten)]
    log: LogArguments,
    /// The columns of y, by name or by number from 1 [default: the controller's measurement names]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    measurements: Vec<String>,
    /// The columns of u, by name or by number from 1 [default: the controller's input names]
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    inputs: Vec<String>,
    /// The largest accepted difference, as a fraction of half an input's range [default: 0.0001]
    #[arg(long, value_name = "FRACTION")]
    tolerance: Option<f64>,
    /// Write an HTML report with the commands, the estimates and the status
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl ReplayCommand {
    pub(super) fn execute(self, format: OutputFormat) -> Result<String> {
        let (log, timing) = self.log.into_source(None);
        let columns =
            ReplayColumns { measurements: self.measurements, inputs: self.inputs, timing };
        let replay = Progress::run_stage("replaying", || {
            let controller = Controller::load(self.controller)?;
            controller.run_replay(&log, &columns, self.tolerance, self.report.as_deref())
        })?;
        let text = report_result_as(format, &replay, &replay.summary());
        if replay.first_difference.is_none() {
            return Ok(text);
        }
        write_stdout(&text).ok();
        Err(Error::Failed {
            message: "the logged commands differ from the controller's".to_owned(),
            help: "check that the log starts at a reset, has every step, and has the measurements at full precision, like the output of `trimtab fly --readings`".to_owned(),
        })
    }
}

#[derive(Args)]
pub(super) struct ServeCommand {
    /// A controller file
    controller: PathBuf,
}

impl ServeCommand {
    pub(super) fn execute(self) -> Result<String> {
        let mut controller = Controller::load(self.controller)?;
        controller.serve(&mut io::stdin().lock(), &mut io::stdout().lock())?;
        Ok(String::new())
    }
}
