//! Determines a log's sampling period from the settings, the file and the time column.

use trimtab_support::{Error, Result};

use super::clock::agrees_with_period;
use super::columns::Column;
use super::spacing::Spacing;
use super::{Log, Sampling};

impl Log<'_> {
    /// The period of a log that has no time column.
    pub(super) fn get_stated_period(
        &self,
        columns: &[Column],
        sampling: &Sampling,
        notes: &mut Vec<String>,
    ) -> Option<f64> {
        let in_file = columns
            .first()
            .and_then(|column| self.source.find_period(column.entry))
            .map(|(name, period)| (name, round_to_digits(period, 12)));
        let period =
            self.timing.period.or(in_file.map(|(_, period)| period)).or(sampling.model_period);
        let source = match in_file {
            Some((name, stated)) if Some(stated) == period => format!(", as `{name}` says"),
            Some((name, stated)) => format!(", although `{name}` says {stated} s"),
            None => String::new(),
        };
        let step = period.map_or("one step".to_owned(), |period| format!("{period} s"));
        notes.push(format!(
            "no column is the time, so the rows are taken to be {step} apart{source}"
        ));
        period
    }

    /// The stated period or the model's if the time column agrees with it, and otherwise the measured one.
    pub(super) fn resolve_period(
        &self,
        spacing: &Spacing,
        unit_seconds: f64,
        sampling: &Sampling,
    ) -> Result<Option<f64>> {
        let measured =
            round_to_digits(spacing.period * unit_seconds, if spacing.is_regular { 7 } else { 3 });
        let is_consistent = |period: &f64| agrees_with_period(spacing, unit_seconds, *period);
        match self.timing.period {
            stated if measured.is_nan() => Ok(stated.or(sampling.model_period)),
            Some(stated) if !is_consistent(&stated) => Err(Error::input(
                format!(
                    "by its time column, the rows of {} are {} apart, and the period is {stated} s",
                    self.origin(),
                    measured as f32
                ),
                "give the time in seconds, or name its unit as in `time (ms)`; and use the log's own period",
            )),
            Some(stated) => Ok(Some(stated)),
            // A regular log's rate is exact, and a fit would turn any other into an error of its parameters.
            None => {
                let is_equal =
                    |period: &f64| !spacing.is_regular || (measured / period - 1.0).abs() < 1e-4;
                Ok(sampling.model_period.filter(is_consistent).filter(is_equal).or(Some(measured)))
            }
        }
    }
}

/// Rounds `value` to `digits` significant digits, which removes the rounding errors of logged times.
pub(super) fn round_to_digits(value: f64, digits: usize) -> f64 {
    format!("{value:.*e}", digits - 1).parse().unwrap_or(f64::NAN)
}
