//! `run`, `sweep`, `train` and `fly`: training and evaluation on a scenario.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use serde_json::json;
use trimtab::{
    Algorithm, Controller, Error, FormatJson, Grid, JsonLayout, Options, Result, Scenario, Value,
    parse_enum,
};

use super::load_scenario;
use crate::arguments::{ExecutionArguments, parse_count};
use crate::output::{OutputFormat, print_diagnostic};
use crate::progress::Progress;
use crate::{ClusterConnector, tables};

#[derive(Args)]
pub(super) struct TrainCommand {
    /// A scenario file, or the name of a built-in scenario
    scenario: PathBuf,
    /// The output directory [default: out/NAME for run, out/NAME-policy for train, out/NAME-sweep for sweep]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The training algorithm: ppo, trpo, a2c, reinforce, sac, ddpg or td3 [default: the scenario's, or ppo]
    #[arg(long, value_parser = parse_enum::<Algorithm>)]
    algorithm: Option<Algorithm>,
    /// Training steps for each policy; a smaller number also shortens tuning [default: the scenario's]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    steps: Option<u64>,
    #[command(flatten)]
    execution: ExecutionArguments,
}

impl TrainCommand {
    fn load_inputs(self) -> Result<(Scenario, Options)> {
        let mut options = Options::default();
        options.out = self.out;
        options.algorithm = self.algorithm;
        options.steps = self.steps;
        options.seed = self.execution.seed;
        options.threads = self.execution.threads;
        Ok((load_scenario(&self.scenario)?, options))
    }

    pub(super) fn execute(self, format: OutputFormat) -> Result<String> {
        let start_time = Instant::now();
        let (scenario, options) = self.load_inputs()?;
        let trained = trimtab::train(&scenario, &options, &Progress::with_checkpoints())?;
        let seconds = start_time.elapsed().as_secs_f64();
        Ok(match format {
            OutputFormat::Text => tables::format_training(&trained, seconds),
            OutputFormat::Json => {
                let result = json!({
                    "controller": trained.controller.to_string_lossy(),
                    "steps": trained.training.steps,
                    "seconds": seconds,
                    "curve": trained.training.curve,
                });
                format!("{result:#}\n")
            }
        })
    }
}

#[derive(Args)]
pub(super) struct RunCommand {
    #[command(flatten)]
    training: TrainCommand,
    /// Episodes for each case, and the maximum for each candidate in tuning [default: the scenario's]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    episodes: Option<u64>,
    /// The controllers to compare, or `all` [default: the scenario's]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    controllers: Option<Vec<String>>,
    /// Use this controller file as `policy`, and as the outer loop of the adaptive controllers, instead of training
    #[arg(long, value_name = "CONTROLLER")]
    policy: Option<PathBuf>,
    /// Use this controller file as the outer loop of the adaptive controllers, instead of --policy
    #[arg(long, value_name = "CONTROLLER")]
    reference: Option<PathBuf>,
    /// Distribute the work on the Ray cluster at this address, or `auto`
    #[arg(long, value_name = "ADDRESS")]
    cluster: Option<String>,
}

impl RunCommand {
    fn load_inputs(self, connect: ClusterConnector) -> Result<(Scenario, Options)> {
        let (scenario, mut options) = self.training.load_inputs()?;
        options.policy = self.policy.map(Controller::load).transpose()?;
        options.reference = self.reference.map(Controller::load).transpose()?;
        options.episodes = self.episodes;
        options.controllers.clone_from(&self.controllers);
        options.cluster = self.cluster.as_deref().map(connect).transpose()?;
        Ok((scenario, options))
    }

    pub(super) fn execute(self, format: OutputFormat, connect: ClusterConnector) -> Result<String> {
        let (scenario, options) = self.load_inputs(connect)?;
        let results = trimtab::run(&scenario, &options, &Progress::with_checkpoints())?;
        Ok(match format {
            OutputFormat::Text => tables::format_results(&results),
            OutputFormat::Json => results.to_json(),
        })
    }
}

#[derive(Args)]
pub(super) struct SweepCommand {
    #[command(flatten)]
    run: RunCommand,
    /// The seeds [default: the value of --seed]
    #[arg(long, value_name = "N,N", value_delimiter = ',', conflicts_with = "seed")]
    seeds: Option<Vec<u64>>,
    /// A key of the scenario, and its values. Repeat the option to vary several keys
    #[arg(long, value_name = "KEY=A,B", value_parser = parse_variation)]
    vary: Vec<(String, Vec<Value>)>,
}

impl SweepCommand {
    pub(super) fn execute(self, format: OutputFormat, connect: ClusterConnector) -> Result<String> {
        let mut grid = Grid { seeds: self.seeds, ..Grid::default() };
        for (key, values) in self.vary {
            if grid.vary.insert(key.clone(), values).is_some() {
                return Err(Error::input(
                    format!("the key `{key}` is varied twice"),
                    "list all its values in one option, as in --vary KEY=1,2",
                ));
            }
        }
        let (scenario, options) = self.run.load_inputs(connect)?;
        let results = trimtab::sweep(&scenario, &grid, &options, &Progress::with_checkpoints())?;
        Ok(match format {
            OutputFormat::Text => tables::format_sweep(&results),
            OutputFormat::Json => results.to_json(),
        })
    }
}

/// Parses `KEY=A,B`. The values are TOML, or else unquoted strings.
fn parse_variation(text: &str) -> Result<(String, Vec<Value>), &'static str> {
    let (key, values) = text.split_once('=').ok_or("expected KEY=A,B")?;
    let values = match format!("[{values}]").parse() {
        Ok(Value::Array(values)) => values,
        _ => values.split(',').map(|value| value.trim().into()).collect(),
    };
    Ok((key.trim().to_owned(), values))
}

#[derive(Args)]
pub(super) struct FlyCommand {
    /// A scenario file, or the name of a built-in scenario
    scenario: PathBuf,
    /// A controller file
    controller: PathBuf,
    /// The case's name, or its number from 1 [default: 1]
    #[arg(long)]
    case: Option<String>,
    /// The episode's index, from 0
    #[arg(long, value_name = "N", default_value_t = 0)]
    episode: u64,
    /// Print the controller's measurements instead of the true states, as a log for `replay`
    #[arg(long)]
    readings: bool,
    /// The run's seed
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

impl FlyCommand {
    pub(super) fn execute(self, format: OutputFormat) -> Result<String> {
        let scenario = load_scenario(&self.scenario)?;
        let controller = Controller::load(self.controller)?;
        let episode = Progress::run_stage("simulating", || {
            trimtab::fly(&scenario, &controller, self.case.as_deref(), self.episode, self.seed)
        })?;
        let episode = if self.readings { episode.as_logged() } else { episode };
        let outcome = json!(episode.outcome);
        print_diagnostic(&format!("outcome: {}", outcome.as_str().unwrap_or_default()));
        Ok(match format {
            OutputFormat::Text => episode.to_csv(),
            OutputFormat::Json => episode.format_json(JsonLayout::Compact).text,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_variation_reads_toml_values_or_unquoted_strings() {
        let (key, values) = parse_variation("training.hidden = [8,8],[16]").unwrap();
        assert_eq!(key, "training.hidden");
        assert_eq!(values, [Value::from(vec![8, 8]), Value::from(vec![16])]);
        let (_, values) = parse_variation("training.algorithm=ppo, sac").unwrap();
        assert_eq!(values, [Value::from("ppo"), Value::from("sac")]);
        assert!(parse_variation("training.steps").is_err());
    }
}
