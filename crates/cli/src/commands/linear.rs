//! `lqr`, `gains`, `kalman`, `lyapunov` and `analyse`: design and analysis of a linear plant.
//!
//! Each prints JSON. The solvers have no checkpoints, so Ctrl-C ends the process immediately.

use std::path::PathBuf;

use clap::Args;
use trimtab::linear::algebra::policy::StepRule;
use trimtab::linear::{Method, Model, Overrides, Settings};
use trimtab::{Error, FormatJson, Interval, Result, parse_enum};

use crate::arguments::{
    ExecutionArguments, PlantArguments, parse_count, parse_interval, to_column,
};
use crate::output::report_result;
use crate::progress::Progress;

#[derive(Args)]
pub(super) struct LqrCommand {
    #[command(flatten)]
    plant: PlantArguments,
    /// The diagonal of the state weight Q, or one number for all of it [default: the file's, or 1]
    #[arg(long, value_name = "Q,…", value_delimiter = ',', allow_hyphen_values = true)]
    q: Vec<f64>,
    /// The diagonal of the input weight R, or one number for all of it [default: the file's, or 1]
    #[arg(long, value_name = "R,…", value_delimiter = ',', allow_hyphen_values = true)]
    r: Vec<f64>,
    /// riccati; gradient, natural or quasi-newton, each also with the suffix -flow; one-point or two-point, each also with the suffix -natural
    #[arg(long, value_parser = parse_enum::<Method>)]
    method: Option<Method>,
    /// The step-size rule: line-search, bound or polyak [default: line-search]
    #[arg(long, value_parser = parse_enum::<StepRule>)]
    step: Option<StepRule>,
    /// Design a static gain on the output y = Cx
    #[arg(long)]
    output_feedback: bool,
    /// The number of initial gains for a structured design [default: 8]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    starts: Option<u64>,
    /// Perturb each stationary gain of a structured design, to escape saddle points
    #[arg(long)]
    escape: bool,
    /// The iteration limit; the last iterate is returned even if it has not converged
    #[arg(long, value_name = "N", value_parser = parse_count)]
    iterations: Option<u64>,
    /// The relative error at which to stop [default: 1e-10, or 1e-8 for a structured design]
    #[arg(long)]
    tolerance: Option<f64>,
    /// The rollout limit of a model-free method [default: 1e7 for one-point, 2e6 for two-point]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    rollouts: Option<u64>,
    #[command(flatten)]
    execution: ExecutionArguments,
    /// Save the gain as a controller file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Write an HTML report with the convergence, the poles and the gain's sparsity pattern
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl LqrCommand {
    pub(super) fn execute(self) -> Result<String> {
        let progress = Progress::without_checkpoints();
        let settings = Settings {
            method: self.method,
            step: self.step,
            output_feedback: self.output_feedback,
            starts: self.starts,
            escape: self.escape,
            iterations: self.iterations,
            tolerance: self.tolerance,
            rollouts: self.rollouts,
            seed: self.execution.seed,
            threads: self.execution.threads,
        };
        let weights =
            Overrides { q: to_column(&self.q), r: to_column(&self.r), ..Overrides::default() };
        let model = self.plant.open_model(weights)?;
        let output_paths = [self.save.as_deref(), self.report.as_deref()];
        let regulator = model.run_lqr(&settings, output_paths, &progress)?;
        drop(progress);
        Ok(report_result(&regulator, Some(&regulator.summary())))
    }
}

#[derive(Args)]
pub(super) struct GainsCommand {
    #[command(flatten)]
    plant: PlantArguments,
    /// For two gains, the range of each to search
    #[arg(long, value_name = "LOW:HIGH,LOW:HIGH", value_delimiter = ',', allow_hyphen_values = true, value_parser = parse_interval)]
    window: Option<Vec<Interval>>,
    /// Write an HTML report with a plot of the stabilising gains
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl GainsCommand {
    pub(super) fn execute(self) -> Result<String> {
        let progress = Progress::without_checkpoints();
        let window = self.window.map(<[Interval; 2]>::try_from).transpose().map_err(|ranges| {
            let message = format!("--window takes 2 ranges, not {}", ranges.len());
            Error::input(message, "write it as LOW:HIGH,LOW:HIGH")
        })?;
        let model = self.plant.open_model(Overrides::default())?;
        let gains = model.run_gains(window, self.report.as_deref(), &progress)?;
        drop(progress);
        Ok(report_result(&gains, Some(&gains.summary())))
    }
}

#[derive(Args)]
pub(super) struct KalmanCommand {
    #[command(flatten)]
    plant: PlantArguments,
    /// The variances of the process noise, or one for all [default: the file's W, or 1]
    #[arg(long, value_name = "W,…", value_delimiter = ',')]
    w: Vec<f64>,
    /// The variances of the measurement noise, or one for all [default: the file's V, or 1]
    #[arg(long, value_name = "V,…", value_delimiter = ',')]
    v: Vec<f64>,
}

impl KalmanCommand {
    pub(super) fn execute(self) -> Result<String> {
        let noise =
            Overrides { w: to_column(&self.w), v: to_column(&self.v), ..Overrides::default() };
        run_solver(self.plant, noise, "Kalman filter", Model::kalman)
    }
}

#[derive(Args)]
pub(super) struct LyapunovCommand {
    #[command(flatten)]
    plant: PlantArguments,
}

impl LyapunovCommand {
    pub(super) fn execute(self) -> Result<String> {
        run_solver(self.plant, Overrides::default(), "Lyapunov equation", Model::lyapunov)
    }
}

#[derive(Args)]
pub(super) struct AnalyseCommand {
    #[command(flatten)]
    plant: PlantArguments,
}

impl AnalyseCommand {
    pub(super) fn execute(self) -> Result<String> {
        run_solver(self.plant, Overrides::default(), "modes", Model::analyse)
    }
}

/// Opens the model, and calls `solve` on it as the progress stage `stage_name`.
fn run_solver<T: FormatJson>(
    plant: PlantArguments,
    overrides: Overrides,
    stage_name: &str,
    solve: fn(&Model) -> Result<T>,
) -> Result<String> {
    let progress = Progress::without_checkpoints();
    let model = plant.open_model(overrides)?;
    let result = model.run_stage(stage_name, &progress, || solve(&model))?;
    drop(progress);
    Ok(report_result(&result, None))
}
