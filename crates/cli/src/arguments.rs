//! The argument groups and value parsers that several commands share.

use std::path::PathBuf;

use clap::Args;
use trimtab::identify::{Source, Timing};
use trimtab::linear::algebra::{Matrix, Time};
use trimtab::linear::{Model, Overrides};
use trimtab::{Interval, ProcessOverrides, Result};

#[derive(Args)]
pub(crate) struct ExecutionArguments {
    /// The seed of all random numbers
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub(crate) seed: u64,
    /// The number of threads; the result does not depend on it [default: one for each core]
    #[arg(long, value_name = "N", value_parser = parse_count)]
    pub(crate) threads: Option<u64>,
}

#[derive(Args)]
pub(crate) struct PlantArguments {
    /// A JSON, TOML, .npz or .mat file of matrices; or a scenario, which is linearised
    file: PathBuf,
    /// The time domain [default: the file's]
    #[arg(long, value_parser = ["continuous", "discrete"], ignore_case = true)]
    time: Option<String>,
    /// Discretise a continuous plant first, with a zero-order hold of this period
    #[arg(long, value_name = "SECONDS")]
    sample: Option<f64>,
}

impl PlantArguments {
    /// Reads the model, with `--time`, `--sample` and the command's other `overrides` applied.
    pub(crate) fn open_model(self, overrides: Overrides) -> Result<Model> {
        let time = self
            .time
            .as_deref()
            .map(|time| time.parse::<Time>().expect("clap has validated `--time`"));
        Model::open(&self.file, &Overrides { time, sample: self.sample, ..overrides })
    }
}

/// The `values` of a list option as a column, or `None` if the option is not given.
pub(crate) fn to_column(values: &[f64]) -> Option<Matrix> {
    (!values.is_empty()).then(|| Matrix::from_fn(values.len(), 1, |row, _| values[row]))
}

#[derive(Args)]
pub(crate) struct ProcessArguments {
    /// The discount factor γ of a finite process, from 0 to 1 [default: the file's]
    #[arg(long, alias = "gamma", allow_hyphen_values = true)]
    discount: Option<f64>,
    /// The initial state of a finite process, or `uniform` [default: the file's, or uniform]
    #[arg(long, value_name = "STATE", allow_hyphen_values = true)]
    start: Option<String>,
}

impl ProcessArguments {
    pub(crate) fn into_overrides(self) -> ProcessOverrides {
        ProcessOverrides { discount: self.discount, start: self.start, mu: None }
    }
}

#[derive(Args)]
pub(crate) struct LogArguments {
    /// A delimited text file such as CSV, or an .npz or .mat file
    log: PathBuf,
    /// The time column [default: one with a common name, such as t, time or TimeUS]
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,
    /// A column whose value changes at the start of each experiment [default: one with a common name, such as episode or run]
    #[arg(long, value_name = "COLUMN")]
    episode: Option<String>,
}

impl LogArguments {
    /// The log, and its timing with `period` seconds between rows.
    pub(crate) fn into_source(self, period: Option<f64>) -> (Source, Timing) {
        (Source::File(self.log), Timing { time: self.time, episode: self.episode, period })
    }
}

/// Parses a non-negative integer, which may have underscores or an exponent.
pub(crate) fn parse_count(text: &str) -> Result<u64, &'static str> {
    match text.replace('_', "").parse::<f64>() {
        Ok(number) if number.fract() == 0.0 && number >= 0.0 => Ok(number as u64),
        _ => Err("expected a whole number, such as 3000000 or 3e6"),
    }
}

/// Parses `LOW:HIGH`.
pub(crate) fn parse_interval(text: &str) -> Result<Interval, &'static str> {
    const EXPECTED: &str = "expected LOW:HIGH, such as -2:2";
    let parse_bound = |bound: &str| bound.trim().parse().map_err(|_| EXPECTED);
    let (min, max) = text.split_once(':').ok_or(EXPECTED)?;
    Ok(Interval { min: parse_bound(min)?, max: parse_bound(max)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parse_count_accepts_only_non_negative_integers() {
        for text in ["3000000", "3e6", "3_000_000"] {
            assert_eq!(parse_count(text), Ok(3_000_000), "{text}");
        }
        for text in ["-1", "1.5", "inf", "nan", "many", ""] {
            assert!(parse_count(text).is_err(), "{text}");
        }
    }

    #[test]
    fn parse_interval_requires_two_bounds() {
        let Interval { min, max } = parse_interval("-2: 3e1").unwrap();
        assert_eq!([min, max], [-2.0, 30.0]);
        for text in ["2", "2:", ":2", "1:2:3"] {
            assert!(parse_interval(text).is_err(), "{text}");
        }
    }
}
