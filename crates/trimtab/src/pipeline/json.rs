//! Results as the JSON that the `trimtab` command prints.

use serde_json::Value;

use super::check::Check;
use crate::deploy::export::ExportReport;
use crate::deploy::replay::ReplayResult;
use crate::study::episode::Episode;
use crate::tools::explore::Exploration;
use crate::tools::identify::{FittedParameters, Identification};
use crate::tools::linear::{Analysis, Filter, Gramian, Regulator, StableGains};
use crate::tools::mdp::Solution;
use crate::tools::regret::Regret;

/// The line breaks of a JSON text.
#[derive(Clone, Copy, Debug)]
pub enum JsonLayout {
    /// One line.
    Compact,
    /// A line for each value.
    Indented,
    /// A line for each top-level key, and for each row of a matrix or a table.
    Rows,
}

/// A serialised result.
#[derive(Clone, Debug)]
pub struct JsonOutput {
    /// The JSON, with a final line feed.
    pub text: String,
    /// The result's `notes` and `warnings`, each with the prefix `note: ` or `warning: `.
    pub diagnostics: Vec<String>,
}

/// A result that a command prints as JSON.
///
/// Unlike a call of `Serialize`, the method is not generic, so it is compiled once, with this crate.
pub trait FormatJson {
    /// Serialises the result.
    fn format_json(&self, layout: JsonLayout) -> JsonOutput;
}

macro_rules! impl_format_json {
    ($($result:ty),* $(,)?) => {$(
        impl FormatJson for $result {
            fn format_json(&self, layout: JsonLayout) -> JsonOutput {
                format_value(&serde_json::json!(self), layout)
            }
        }
    )*};
}

impl_format_json!(
    Analysis,
    Check,
    Episode,
    Exploration,
    ExportReport,
    Filter,
    FittedParameters,
    Gramian,
    Identification,
    Regret,
    Regulator,
    ReplayResult,
    Solution,
    StableGains,
);

fn format_value(result: &Value, layout: JsonLayout) -> JsonOutput {
    let text = match layout {
        JsonLayout::Compact => format!("{result}\n"),
        JsonLayout::Indented => format!("{result:#}\n"),
        JsonLayout::Rows => {
            let entries = result.as_object().into_iter().flatten();
            let entries: Vec<_> = entries.map(|(key, value)| format_entry(key, value)).collect();
            format!("{{\n{}\n}}\n", entries.join(",\n"))
        }
    };
    JsonOutput { text, diagnostics: list_diagnostics(result) }
}

fn format_entry(key: &str, value: &Value) -> String {
    match value.as_array() {
        Some(rows) if rows.iter().any(|row| row.is_array() || row.is_object()) => {
            let rows: Vec<_> = rows.iter().map(|row| format!("    {row}")).collect();
            format!("  \"{key}\": [\n{}\n  ]", rows.join(",\n"))
        }
        _ => format!("  \"{key}\": {value}"),
    }
}

fn list_diagnostics(result: &Value) -> Vec<String> {
    let mut diagnostics = Vec::new();
    for (key, prefix) in [("notes", "note"), ("warnings", "warning")] {
        let messages = result[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        diagnostics.extend(messages.map(|message| format!("{prefix}: {message}")));
    }
    diagnostics
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn rows_layout_has_a_line_for_each_key_and_matrix_row() {
        let result = json!({"K": [[1, 2], [3, 4]], "warnings": ["w"], "notes": ["n"]});
        let output = format_value(&result, JsonLayout::Rows);
        let expected = r#"{
  "K": [
    [1,2],
    [3,4]
  ],
  "warnings": ["w"],
  "notes": ["n"]
}
"#;
        assert_eq!(output.text, expected);
        assert_eq!(output.diagnostics, ["note: n", "warning: w"]);
    }
}
