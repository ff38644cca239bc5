//! `mdp`: finite Markov decision processes. It prints JSON, and a summary on standard error.

use std::path::PathBuf;

use clap::Args;
use trimtab::mdp::{Method, Process, Settings};
use trimtab::{ProcessOverrides, Result, parse_enum};

use crate::arguments::{ExecutionArguments, ProcessArguments, parse_count};
use crate::output::report_result;
use crate::progress::Progress;

#[derive(Args)]
pub(super) struct MdpCommand {
    /// A JSON, TOML or .npz file of arrays, or a CSV table of transitions
    file: PathBuf,
    #[command(flatten)]
    process: ProcessArguments,
    /// The initial state of the learners' episodes, or `uniform` [default: the file's, or --start]
    #[arg(long, value_name = "STATE", allow_hyphen_values = true)]
    mu: Option<String>,
    /// value-iteration, policy-iteration, modified-policy-iteration; evaluate, monte-carlo, q-learning; gradient, regularised, natural; log-linear, neural, conservative
    #[arg(long, value_parser = parse_enum::<Method>)]
    method: Option<Method>,
    /// The error at which to stop, as a fraction of the largest value [default: 1e-10, or 1e-6 for a gradient method]
    #[arg(long)]
    tolerance: Option<f64>,
    /// The iteration limit; the last iterate is returned even if it has not converged
    #[arg(long, value_name = "N", value_parser = parse_count)]
    iterations: Option<u64>,
    /// Simulated steps for a model-free method [default: 1e7 to 1e8, depending on the discount]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    samples: Option<u64>,
    /// A fixed step size [default: adaptive]
    #[arg(long)]
    step: Option<f64>,
    /// A fixed weight of the regulariser [default: decreasing]
    #[arg(long, alias = "regularizer", value_name = "LAMBDA")]
    regulariser: Option<f64>,
    #[command(flatten)]
    execution: ExecutionArguments,
}

impl MdpCommand {
    pub(super) fn execute(self) -> Result<String> {
        let overrides = ProcessOverrides { mu: self.mu, ..self.process.into_overrides() };
        let settings = Settings {
            method: self.method,
            tolerance: self.tolerance,
            iterations: self.iterations,
            samples: self.samples,
            step: self.step,
            regulariser: self.regulariser,
            seed: self.execution.seed,
            threads: self.execution.threads,
        };
        let process = Process::open(self.file, &overrides.to_arrays())?;
        let solution = process.solve(&settings, &Progress::without_checkpoints())?;
        Ok(report_result(&solution, Some(&solution.summary())))
    }
}
