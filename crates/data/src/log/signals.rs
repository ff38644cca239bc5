//! A scenario's signals in a log.

use super::{Log, Sampling, SegmentedLog};
use trimtab_support::{Error, Result, Signal};

/// Words that instruments write for units, and their symbols.
const UNIT_SYMBOLS: [(&str, &str); 10] = [
    ("volt", "V"),
    ("amp", "A"),
    ("ampere", "A"),
    ("newton", "N"),
    ("meter", "m"),
    ("metre", "m"),
    ("radian", "rad"),
    ("degree", "deg"),
    ("second", "s"),
    ("rpm", "rpm"),
];

impl Log<'_> {
    /// Reads the columns of `inputs` and of `outputs` as two groups, with angles unwrapped.
    /// `quaternions` holds the index of each quaternion's first component among the outputs.
    ///
    /// # Errors
    /// If [`read_segments`](Self::read_segments) or [`check_units`](Self::check_units) would fail.
    pub fn read_signals(
        &self,
        inputs: &[&Signal],
        outputs: &[&Signal],
        quaternions: &[usize],
        sampling: Sampling,
    ) -> Result<SegmentedLog> {
        let names =
            [inputs, outputs].map(|group| group.iter().map(|signal| signal.name.clone()).collect());
        let signals = [inputs, outputs].concat();
        let sampling = Sampling {
            angles: (inputs.len()..signals.len()).filter(|index| signals[*index].angle).collect(),
            quaternions: quaternions.iter().map(|first| inputs.len() + first).collect(),
            ..sampling
        };
        let segments = self.read_with_sampling(&names, &sampling)?;
        trimtab_support::validate::check_count(
            "columns under the scenario's names",
            segments.groups.concat().len(),
            signals.len(),
        )?;
        self.check_units(signals.into_iter(), &segments).map(|()| segments)
    }

    /// Checks the units of the columns of `segments` against those of `signals`.
    ///
    /// # Errors
    /// If a column and its signal both have a unit, and the units differ.
    pub fn check_units<'s>(
        &self,
        signals: impl Iterator<Item = &'s Signal>,
        segments: &SegmentedLog,
    ) -> Result<()> {
        for (expected, logged) in signals.zip(segments.groups.concat()) {
            let [expected_unit, logged_unit] =
                [&expected.unit, &logged.unit].map(|unit| normalise_unit(unit));
            if !expected_unit.is_empty() && !logged_unit.is_empty() && expected_unit != logged_unit
            {
                let message = format!(
                    "{} has `{}` in {:.20}, and the scenario has it in {}",
                    self.origin(),
                    expected.name,
                    logged.unit,
                    expected.unit
                );
                return Err(Error::input(
                    message,
                    "convert it; or, if the units are the same, spell them alike",
                ));
            }
        }
        Ok(())
    }
}

fn normalise_unit(unit: &str) -> String {
    let word = unit.to_lowercase();
    match UNIT_SYMBOLS.iter().find(|(name, _)| *name == word.trim_end_matches('s')) {
        Some((_, symbol)) => (*symbol).to_owned(),
        None => unit
            .replace([' ', '*', '·', '^'], "")
            .replace('²', "2")
            .replace("sec", "s")
            .replace('°', "deg"),
    }
}
