//! The list of commands. Each submodule has the arguments and the implementation of one group.

mod deploy;
mod explore;
mod identify;
mod import;
mod linear;
mod mdp;
mod plan;
mod regret;
mod scenario;
mod study;

use std::path::Path;

use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;
use trimtab::{Result, Scenario};

use crate::ClusterConnector;
use crate::output::OutputFormat;
use crate::progress::Progress;

/// Train a policy, add an adaptive inner loop, and evaluate the controller under faults.
#[derive(Parser)]
#[command(
    name = "trimtab",
    version,
    after_help = "Start with:\n  trimtab run landing\n  trimtab new crane > mine.toml"
)]
pub(crate) struct CommandLine {
    #[command(subcommand)]
    command: Command,
    /// Print the result as JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Train, design and evaluate every controller; write a report and the controller files
    #[command(after_help = "Example:\n  trimtab run crane --controllers policy,adaptive --seed 1")]
    Run(study::RunCommand),
    /// Repeat `run` for each seed and each combination of settings
    #[command(
        after_help = "Example:\n  trimtab sweep crane --seeds 1,2,3 --vary training.learning_rate=1e-3,3e-3"
    )]
    Sweep(study::SweepCommand),
    /// Convert a policy in an ONNX file to a controller file
    #[command(
        after_help = "Example:\n  trimtab import sac.onnx --scenario pendulum --actions scaled --out policy.safetensors"
    )]
    Import(import::ImportCommand),
    /// Add the inner loop of `adaptive` to a policy, without training or evaluation
    #[command(
        after_help = "Example:\n  trimtab adapt pendulum policy.safetensors --out adaptive.safetensors"
    )]
    Adapt(import::AdaptCommand),
    /// Train a policy without an inner loop
    #[command(after_help = "Example:\n  trimtab train pendulum --algorithm sac --steps 1e5")]
    Train(study::TrainCommand),
    /// Report a scenario's errors and infeasible requirements, without training
    #[command(after_help = "Example:\n  trimtab check mine.toml")]
    Check(scenario::CheckCommand),
    /// Simulate one episode of a run again, and print it as CSV
    #[command(
        after_help = "Example:\n  trimtab fly crane out/crane/controllers/adaptive.safetensors --case 2 --episode 7"
    )]
    Fly(study::FlyCommand),
    /// Write a controller as C, as a Rust crate or as an ONNX model
    #[command(
        after_help = "Example:\n  trimtab export out/landing/controllers/adaptive.safetensors --to c --out firmware"
    )]
    Export(deploy::ExportCommand),
    /// Run a controller on a log's measurements, and compare its commands with the logged ones
    #[command(
        after_help = "The exit code is 1 if they differ.\n\nExample:\n  trimtab replay adaptive.safetensors flight.csv --report flight.html"
    )]
    Replay(deploy::ReplayCommand),
    /// Identify a low-order linear model from a log
    #[command(
        after_help = "Example:\n  trimtab identify oven.csv --inputs heater --outputs 3 --report oven.html --scenario oven.toml > oven.json"
    )]
    Identify(identify::IdentifyCommand),
    /// Fit the parameters of a scenario's equations to a log
    #[command(
        after_help = "Example:\n  trimtab fit crane.toml swing.csv --parameters length,friction --out fitted.toml"
    )]
    Fit(identify::FitCommand),
    /// Design a linear quadratic regulator, u = −Kx
    #[command(
        after_help = "Examples:\n  trimtab lqr cart-pole --save lqr.safetensors\n  trimtab lqr plant.mat --q 10,1,1 --r 0.1 --method natural\n  trimtab lqr plant.json --output-feedback --report lqr.html"
    )]
    Lqr(linear::LqrCommand),
    /// Find every stabilising value of one gain, or of two, in u = −ky
    #[command(after_help = "Example:\n  trimtab gains plant.json --report gains.html")]
    Gains(linear::GainsCommand),
    /// Design a steady-state Kalman filter
    #[command(after_help = "Example:\n  trimtab kalman plant.json --w 0.1 --v 1,2")]
    Kalman(linear::KalmanCommand),
    /// Solve AX + XAᵀ + Q = 0, or AXAᵀ − X + Q = 0
    #[command(after_help = "Example:\n  trimtab lyapunov plant.mat --time discrete")]
    Lyapunov(linear::LyapunovCommand),
    /// Compute a linear plant's poles, and test whether it is stabilisable and detectable
    #[command(
        alias = "analyze",
        after_help = "Example:\n  trimtab analyse plant.mat --sample 0.01"
    )]
    Analyse(linear::AnalyseCommand),
    /// Run the gradient perturbation controller (gpc) on a linear plant, and compute its regret against baselines
    #[command(
        after_help = "Examples:\n  trimtab regret plant.toml --report regret.html\n  trimtab regret plant.toml --log wind.csv --cost 'abs(x1) + 0.1*u1^2' --save gpc.safetensors"
    )]
    Regret(Box<regret::RegretCommand>),
    /// Solve a finite Markov decision process, or learn a policy for it
    #[command(
        after_help = "Examples:\n  trimtab mdp forest.json\n  trimtab mdp table.csv --discount 0.95 --method natural"
    )]
    Mdp(mdp::MdpCommand),
    /// Find a mixture of policies that maximises the entropy of the visited states
    #[command(
        after_help = "Examples:\n  trimtab explore pendulum --grid theta --grid speed=-8:8\n  trimtab explore table.csv --discount 0.95 --start 0"
    )]
    Explore(explore::ExploreCommand),
    /// Run sampling-based model-predictive control, on the equations or on a learned model
    #[command(
        after_help = "Examples:\n  trimtab plan pendulum\n  trimtab plan pendulum --samples 5000 --save model.safetensors\n  trimtab plan pendulum --log flight.csv"
    )]
    Plan(plan::PlanCommand),
    /// List the built-in scenarios, or print one to edit
    #[command(after_help = "Example:\n  trimtab new crane > mine.toml")]
    New(scenario::NewCommand),
    /// Print the JSON Schema of scenario files, for an editor
    #[command(after_help = "Example:\n  trimtab schema > scenario.schema.json")]
    Schema,
    /// Print the completion script for a shell
    #[command(after_help = "Example:\n  source <(trimtab completions bash)")]
    Completions {
        /// The shell
        shell: Shell,
    },
    /// Run a controller over standard input and output, with one JSON line for each step
    #[command(
        after_help = "Example:\n  trimtab serve adaptive.safetensors\n\n{\"y\":[0.1,null]} returns {\"u\":[…],\"status\":\"…\"}; null is a lost reading.\n{\"reset\":true} resets the controller's state."
    )]
    Serve(deploy::ServeCommand),
}

impl CommandLine {
    /// Executes the command, and returns the text for standard output.
    pub(crate) fn execute(self, connect: ClusterConnector) -> Result<String> {
        let format = if self.json { OutputFormat::Json } else { OutputFormat::Text };
        match self.command {
            Command::Run(command) => command.execute(format, connect),
            Command::Sweep(command) => command.execute(format, connect),
            Command::Import(command) => command.execute(format),
            Command::Adapt(command) => command.execute(format),
            Command::Train(command) => command.execute(format),
            Command::Check(command) => command.execute(format),
            Command::Fly(command) => command.execute(format),
            Command::Export(command) => command.execute(format),
            Command::Replay(command) => command.execute(format),
            Command::Identify(command) => command.execute(),
            Command::Fit(command) => command.execute(),
            Command::Lqr(command) => command.execute(),
            Command::Gains(command) => command.execute(),
            Command::Kalman(command) => command.execute(),
            Command::Lyapunov(command) => command.execute(),
            Command::Analyse(command) => command.execute(),
            Command::Regret(command) => command.execute(format),
            Command::Mdp(command) => command.execute(),
            Command::Explore(command) => command.execute(format),
            Command::Plan(command) => command.execute(format),
            Command::New(command) => command.execute(format),
            Command::Schema => Ok(Scenario::SCHEMA.to_owned()),
            Command::Completions { shell } => Ok(generate_completions(shell)),
            Command::Serve(command) => command.execute(),
        }
    }
}

fn generate_completions(shell: Shell) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut CommandLine::command(), "trimtab", &mut script);
    String::from_utf8_lossy(&script).into_owned()
}

/// Loads a scenario as a progress stage, since the search for its trim may take seconds.
fn load_scenario(path: &Path) -> Result<Scenario> {
    Progress::run_stage("loading", || Scenario::load(path))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn command_definitions_pass_clap_validation() {
        CommandLine::command().debug_assert();
    }
}
