//! Identifiers and comments for the generated source. User-supplied text reaches that source only through here.

use std::collections::HashSet;

use trimtab_support::format_significant;

use super::Metadata;

const MAX_COMMENT_LEN: usize = 80;
const MAX_IDENTIFIER_LEN: usize = 40;

/// A controller's metadata, escaped for C and Rust.
pub(super) struct Labels {
    pub(super) prefix: String,
    pub(super) title: String,
    period: Option<f64>,
    pub(super) measurements: Vec<SignalLabel>,
    pub(super) inputs: Vec<SignalLabel>,
}

pub(super) struct SignalLabel {
    /// Upper-case letters, digits and `_`; unique within its list.
    pub(super) identifier: String,
    pub(super) comment: String,
}

impl Labels {
    pub(super) fn new(metadata: &Metadata, prefix: &str) -> Self {
        let measurements = metadata.measurements.iter().map(|y| {
            let angle_note = if y.angle { ", an angle, taken modulo 2 pi" } else { "" };
            (y.name.as_str(), format_unit(&y.unit) + angle_note)
        });
        let inputs = metadata.inputs.iter().map(|u| {
            let limits = format!(", from {:?} to {:?}", u.min as f32, u.max as f32);
            (u.name.as_str(), format_unit(&u.unit) + &limits)
        });
        Self {
            prefix: prefix.to_owned(),
            title: escape_comment(&metadata.name),
            period: metadata.period.filter(|period| (*period as f32).is_normal()),
            measurements: label_signals(measurements),
            inputs: label_signals(inputs),
        }
    }

    pub(super) fn format_period_literal(&self) -> Option<String> {
        self.period.map(|period| format!("{:?}", period as f32))
    }

    /// A phrase that says how often to call the step function.
    pub(super) fn describe_rate(&self) -> String {
        self.period.map_or("at the rate that it was designed for".to_owned(), |period| {
            format!("every {period} s ({} Hz)", format_significant(period.recip()))
        })
    }
}

/// Replaces any character that could end a comment, continue a line, form a trigraph or change the text direction.
fn escape_comment(text: &str) -> String {
    let escape = |c: char| match c {
        '*' => '·',
        _ if c.is_alphanumeric() || " _-+.,:;()%^=/·°".contains(c) => c,
        _ => '_',
    };
    text.chars().take(MAX_COMMENT_LEN).map(escape).collect()
}

fn format_unit(unit: &str) -> String {
    if unit.is_empty() { String::new() } else { format!(", in {}", escape_comment(unit)) }
}

/// Labels each `(name, details)`. A repeated identifier gets the suffix `_2`, `_3` and so on.
fn label_signals<'a>(signals: impl Iterator<Item = (&'a str, String)>) -> Vec<SignalLabel> {
    let mut used_identifiers = HashSet::from(["COUNT".to_owned()]);
    let escape = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { '_' };
    let mut labels = Vec::new();
    for (name, details) in signals {
        let stem: String = name.chars().take(MAX_IDENTIFIER_LEN).map(escape).collect();
        let mut identifier = stem.clone();
        let mut suffix = 1;
        while !used_identifiers.insert(identifier.clone()) {
            suffix += 1;
            identifier = format!("{stem}_{suffix}");
        }
        labels.push(SignalLabel { identifier, comment: escape_comment(name) + &details });
    }
    labels
}
