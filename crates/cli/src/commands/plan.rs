//! `plan`: sampling-based model-predictive control.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use trimtab::planning::{Fit, Model, Planner, Settings, TransitionSource, Trial, learn_model};
use trimtab::{Controller, Monitor, Result, Scenario};

use crate::arguments::{ExecutionArguments, parse_count};
use crate::output::{OutputFormat, sanitise_lines};
use crate::progress::Progress;
use crate::tables::format_results;

#[derive(Args)]
pub(super) struct PlanCommand {
    /// A scenario file, or the name of a built-in scenario
    scenario: PathBuf,
    /// Learn a forward model from this number of simulated steps of the case
    #[arg(long, value_name = "N", value_parser = parse_count, groups = ["source", "learned"])]
    samples: Option<u64>,
    /// Learn a forward model from this CSV file, whose columns have the scenario's signal names
    #[arg(long, value_name = "FILE", groups = ["source", "learned"])]
    log: Option<PathBuf>,
    /// Plan on this saved forward model [default: the nominal equations]
    #[arg(long, value_name = "FILE", group = "source")]
    model: Option<PathBuf>,
    /// Save the learned forward model
    #[arg(long, value_name = "FILE", requires = "learned")]
    save: Option<PathBuf>,
    /// The case to simulate: its name, or its number from 1 [default: 1, or every case with --out]
    #[arg(long)]
    case: Option<String>,
    /// Write results.json and report.html to this directory
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// The number of episodes to simulate [default: 20]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    episodes: Option<u64>,
    /// The prediction horizon, in steps [default: 50]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    horizon: Option<u64>,
    /// Input sequences to sample in each round [default: 128]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    candidates: Option<u64>,
    /// Sampling rounds at each step [default: 3]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    rounds: Option<u64>,
    #[command(flatten)]
    execution: ExecutionArguments,
}

impl PlanCommand {
    pub(super) fn execute(self, format: OutputFormat) -> Result<String> {
        let scenario = Scenario::load(&self.scenario)?;
        let progress = Progress::without_checkpoints();
        let settings = Settings {
            horizon: self.horizon,
            candidates: self.candidates,
            rounds: self.rounds,
            seed: self.execution.seed,
            threads: self.execution.threads,
        };
        let (model, fit) = self.learn_or_load_model(&scenario, &settings, &progress)?;
        let planner = Planner::new(&scenario, model.as_ref(), &settings)?;
        let out = self.out.as_deref();
        let case = self.case.as_deref().or(out.is_none().then_some("1"));
        let results = planner.study(&scenario, case, self.episodes, out, &progress)?;
        let trial = Trial::from(&results.cells[0]);
        Ok(match format {
            OutputFormat::Json => format!("{:#}\n", json!({"trial": trial, "fit": fit})),
            OutputFormat::Text => {
                let fit_summary = fit.as_ref().map(Fit::format_summary).unwrap_or_default();
                let summary =
                    out.map_or(sanitise_lines(&trial.summary()), |_| format_results(&results));
                sanitise_lines(&fit_summary) + &summary
            }
        })
    }

    /// The forward model that the options select, if any, and its fit if it is learned.
    fn learn_or_load_model(
        &self,
        scenario: &Scenario,
        settings: &Settings,
        monitor: &dyn Monitor,
    ) -> Result<(Option<Model>, Option<Fit>)> {
        let source = if let Some(path) = &self.log {
            TransitionSource::Log(path)
        } else if self.samples.is_some() {
            TransitionSource::Rollouts { case: self.case.as_deref(), samples: self.samples }
        } else {
            let model = self.model.as_ref().map(|path| Model::new(Controller::load(path)?));
            return Ok((model.transpose()?, None));
        };
        let learned = learn_model(scenario, source, settings, self.save.as_deref(), monitor)?;
        Ok((Some(learned.model), Some(learned.fit)))
    }
}
