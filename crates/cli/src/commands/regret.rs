//! `regret`: online control with the gradient perturbation controller (`gpc`).

use std::path::PathBuf;

use clap::Args;
use trimtab::linear::Overrides;
use trimtab::regret::{Constants, Disturbance, Rival, Settings, Source};
use trimtab::{Interval, Result, parse_enum};

use crate::arguments::{
    ExecutionArguments, PlantArguments, parse_count, parse_interval, to_column,
};
use crate::output::{OutputFormat, report_result_as};
use crate::progress::Progress;

#[derive(Args)]
pub(super) struct RegretCommand {
    #[command(flatten)]
    plant: PlantArguments,
    /// The diagonal of the state weight Q, or one number for all of it [default: the file's, or 1]
    #[arg(long, value_name = "Q,…", value_delimiter = ',')]
    q: Vec<f64>,
    /// The diagonal of the input weight R, or one number for all of it [default: the file's, or 1]
    #[arg(long, value_name = "R,…", value_delimiter = ',')]
    r: Vec<f64>,
    /// A convex cost formula in x1, …, u1, … and t, or in a scenario's signal names [default: the quadratic cost]
    #[arg(long, value_name = "FORMULA", allow_hyphen_values = true)]
    cost: Option<String>,
    /// The limits of each input, or one pair for all
    #[arg(long, value_name = "LOW:HIGH,…", value_delimiter = ',', allow_hyphen_values = true, value_parser = parse_interval)]
    limits: Option<Vec<Interval>>,
    /// gaussian, constant, sinusoid, switching, walk, adversary or log [default: log if --log is given, or else all others]
    #[arg(long, value_name = "KINDS", value_delimiter = ',', value_parser = parse_enum::<Disturbance>)]
    disturbance: Vec<Disturbance>,
    /// The disturbance's amplitude in each state, or one for all [default: 1, or a small amplitude for a scenario]
    #[arg(long, value_name = "SIZE,…", value_delimiter = ',', allow_hyphen_values = true)]
    size: Vec<f64>,
    /// The disturbance's frequency, in radians per step [default: 0.02]
    #[arg(long)]
    frequency: Option<f64>,
    /// A log of disturbances
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// The log's column for each state [default: w1, w2, …]
    #[arg(long, value_name = "A,B", value_delimiter = ',', requires = "log")]
    columns: Vec<String>,
    /// The number of steps for each disturbance [default: the log's rows, or 10000]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    steps: Option<u64>,
    /// The baselines: lqr, h-infinity, best-gain or best-response; none if no name follows [default: all]
    #[arg(long, value_name = "NAMES", num_args = 0..=1, value_delimiter = ',', value_parser = parse_enum::<Rival>)]
    rivals: Option<Vec<Rival>>,
    /// The number of past disturbances that the input depends on [default: from the slowest pole]
    #[arg(long, value_name = "N")]
    horizon: Option<usize>,
    /// The number of past steps that the gradient is propagated through [default: from the slowest pole]
    #[arg(long, value_name = "N")]
    memory: Option<usize>,
    /// The constant D in the learning rate D/√(Σ‖∇‖²) [default: 0.2]
    #[arg(long)]
    step: Option<f64>,
    /// The bound on the norm of the disturbance response [default: from the slowest pole]
    #[arg(long)]
    radius: Option<f64>,
    /// Save the gradient perturbation controller (gpc) as a controller file
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Write an HTML report with the costs and the regrets over time
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    #[command(flatten)]
    execution: ExecutionArguments,
}

impl RegretCommand {
    pub(super) fn execute(self, format: OutputFormat) -> Result<String> {
        let weights =
            Overrides { q: to_column(&self.q), r: to_column(&self.r), ..Overrides::default() };
        let model = self.plant.open_model(weights)?;
        let settings = Settings {
            cost: self.cost,
            limits: self.limits,
            constants: Constants {
                horizon: self.horizon,
                memory: self.memory,
                step: self.step,
                radius: self.radius,
            },
            disturbances: self.disturbance,
            size: self.size,
            frequency: self.frequency,
            columns: self.columns,
            steps: self.steps,
            rivals: self.rivals,
            seed: self.execution.seed,
            threads: self.execution.threads,
        };
        let regret = model.run_regret(
            &settings,
            self.log.map(Source::File).as_ref(),
            [self.save.as_deref(), self.report.as_deref()],
            &Progress::without_checkpoints(),
        )?;
        Ok(report_result_as(format, &regret, &regret.summary()))
    }
}
