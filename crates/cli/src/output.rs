//! Writing results to standard output, and their diagnostics to standard error.

use std::io::{self, Write};

use trimtab::{Error, FormatJson, JsonLayout, Result, replace_control_characters};

/// The form of a result on standard output.
#[derive(Clone, Copy)]
pub(crate) enum OutputFormat {
    Text,
    Json,
}

pub(crate) fn write_stdout(text: &str) -> Result<()> {
    io::stdout()
        .write_all(text.as_bytes())
        .map_err(|source| Error::Write { path: "to standard output".into(), source })
}

/// Prints a line on standard error. A failed write is ignored, since it could not be reported.
pub(crate) fn print_diagnostic(line: &str) {
    writeln!(io::stderr(), "{}", replace_control_characters(line)).ok();
}

/// Prints the notes and warnings of `result`, and then `summary`, on standard error. Returns its JSON.
pub(crate) fn report_result(result: &dyn FormatJson, summary: Option<&str>) -> String {
    let json = result.format_json(JsonLayout::Rows);
    let summary_lines = summary.unwrap_or_default().lines();
    json.diagnostics.iter().map(String::as_str).chain(summary_lines).for_each(print_diagnostic);
    json.text
}

/// Prints the notes and warnings of `result` on standard error. Returns its JSON, or `summary`.
pub(crate) fn report_result_as(
    format: OutputFormat,
    result: &dyn FormatJson,
    summary: &str,
) -> String {
    let json = report_result(result, None);
    match format {
        OutputFormat::Json => json,
        OutputFormat::Text => sanitise_lines(summary),
    }
}

/// `text` without control characters, and with a line feed after each line.
pub(crate) fn sanitise_lines(text: &str) -> String {
    text.lines().map(|line| replace_control_characters(line) + "\n").collect()
}
