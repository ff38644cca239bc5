//! `explore`: maximum-entropy exploration of a scenario or of a finite process.

use std::path::{Path, PathBuf};

use clap::Args;
use trimtab::explore::{AxisSettings, Exploration, Goal, Objective, Settings, explore};
use trimtab::mdp::Process;
use trimtab::{
    Algorithm, Error, FormatJson, JsonLayout, ProcessOverrides, Result, Scenario, parse_enum,
};

use crate::arguments::{ExecutionArguments, ProcessArguments, parse_count, parse_interval};
use crate::output::OutputFormat;
use crate::progress::Progress;

#[derive(Args)]
pub(super) struct ExploreCommand {
    /// A scenario; or a finite process in a JSON, .npz or CSV file
    file: PathBuf,
    /// The output directory [default: out/NAME-exploration]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// An axis of a scenario's grid: a signal or a formula. Repeat the option for several axes [default: one for each state]
    #[arg(long, value_name = "SIGNAL[=LOW:HIGH[:BINS]]", value_parser = parse_axis, allow_hyphen_values = true)]
    grid: Vec<AxisSettings>,
    /// Match the distribution `target` in this JSON or .npz file, instead of the uniform one
    #[arg(long, value_name = "FILE")]
    target: Option<PathBuf>,
    /// Maximise the sum of this formula in the occupancy d and the target q, such as sqrt(d*q)
    #[arg(long, value_name = "FORMULA", allow_hyphen_values = true)]
    objective: Option<String>,
    /// The number of epochs; each adds one policy to the mixture [default: 25 for a scenario]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    epochs: Option<u64>,
    /// Steps for each density estimate, and in the output log [default: 25,000 for a scenario]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    samples: Option<u64>,
    /// Steps for which one policy of the mixture is followed [default: the scenario's duration]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    horizon: Option<u64>,
    /// The training algorithm [default: ppo]
    #[arg(long, value_parser = parse_enum::<Algorithm>)]
    algorithm: Option<Algorithm>,
    /// Training steps in each epoch [default: 200,000]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    steps: Option<u64>,
    #[command(flatten)]
    process: ProcessArguments,
    /// Use only samples of a finite process, not its transition probabilities
    #[arg(long)]
    sampled: bool,
    #[command(flatten)]
    execution: ExecutionArguments,
}

impl ExploreCommand {
    pub(super) fn execute(self, format: OutputFormat) -> Result<String> {
        let mut settings = Settings {
            out: self.out,
            epochs: self.epochs,
            samples: self.samples,
            sampled: self.sampled,
            grid: self.grid,
            horizon: self.horizon,
            seed: self.execution.seed,
            threads: self.execution.threads,
            ..Settings::default()
        };
        settings.set_trainer(self.algorithm, self.steps)?;
        let goal = Goal {
            objective: self.objective.map_or(Objective::Entropy, Objective::Formula),
            target: self.target.map(|path| settings.load_target(&path)).transpose()?,
        };
        let overrides = self.process.into_overrides();
        let exploration = explore_file(&self.file, &overrides, &goal, &settings)?;
        Ok(match format {
            OutputFormat::Json => exploration.format_json(JsonLayout::Compact).text,
            OutputFormat::Text => format!(
                "{}\nreport  {}\nlog     {}\n",
                exploration.summary(),
                exploration.report_path().display(),
                exploration.log_path().display()
            ),
        })
    }
}

fn explore_file(
    path: &Path,
    overrides: &ProcessOverrides,
    goal: &Goal,
    settings: &Settings,
) -> Result<Exploration> {
    if Process::is_process_file(path) {
        let process = Process::open(path, &overrides.to_arrays())?;
        return process.explore(goal, settings, &Progress::without_checkpoints());
    }
    if *overrides != ProcessOverrides::default() {
        return Err(Error::input(
            "a scenario takes no --discount or --start",
            "omit these options, or give a finite process in a JSON, .npz or CSV file",
        ));
    }
    explore(&Scenario::load(path)?, goal, settings, &Progress::with_checkpoints())
}

/// Parses `SIGNAL[=LOW:HIGH[:BINS]]`. `SIGNAL` may be a formula with a comparison such as `<=`.
fn parse_axis(text: &str) -> Result<AxisSettings, &'static str> {
    let assignment =
        text.rsplit_once('=').filter(|(signal, _)| !signal.ends_with(['<', '>', '=', '!']));
    let Some((signal, binning)) = assignment else {
        return Ok(AxisSettings { signal: text.trim().to_owned(), ..AxisSettings::default() });
    };
    let (range, bins) = binning.rsplit_once(':').filter(|(range, _)| range.contains(':')).unzip();
    Ok(AxisSettings {
        signal: signal.trim().to_owned(),
        range: Some(parse_interval(range.unwrap_or(binning))?),
        bins: bins.map(parse_count).transpose()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_axis_separates_formula_range_and_bins() {
        for (text, signal, range, bins) in [
            ("theta", "theta", None, None),
            ("speed=-8:8", "speed", Some([-8.0, 8.0]), None),
            ("x<=1", "x<=1", None, None),
            ("x>=1 = 0:1:2", "x>=1", Some([0.0, 1.0]), Some(2)),
        ] {
            let axis = parse_axis(text).unwrap();
            assert_eq!(axis.signal, signal);
            assert_eq!(axis.range.map(|range| [range.min, range.max]), range);
            assert_eq!(axis.bins, bins);
        }
        assert!(parse_axis("speed=8").is_err());
    }
}
