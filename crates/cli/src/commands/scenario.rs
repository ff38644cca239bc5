//! `check` and `new`: inspecting scenarios.

use std::path::PathBuf;

use clap::Args;
use serde_json::json;
use trimtab::{BUILTINS, Builtin, FormatJson, JsonLayout, Result, Scenario};

use super::load_scenario;
use crate::output::OutputFormat;
use crate::progress::Progress;
use crate::tables;

#[derive(Args)]
pub(super) struct CheckCommand {
    /// A scenario file, or the name of a built-in scenario
    scenario: PathBuf,
}

impl CheckCommand {
    pub(super) fn execute(self, format: OutputFormat) -> Result<String> {
        let scenario = load_scenario(&self.scenario)?;
        let check = trimtab::check_monitored(&scenario, &Progress::without_checkpoints())?;
        Ok(match format {
            OutputFormat::Text => tables::format_check(&scenario, &check),
            OutputFormat::Json => check.format_json(JsonLayout::Indented).text,
        })
    }
}

#[derive(Args)]
pub(super) struct NewCommand {
    /// The built-in scenario to print
    name: Option<String>,
}

impl NewCommand {
    pub(super) fn execute(self, format: OutputFormat) -> Result<String> {
        let Some(name) = self.name else { return list_builtins(format) };
        let Builtin { name, text } = Builtin::find(&name)?;
        Ok(match format {
            OutputFormat::Text => text.to_owned(),
            OutputFormat::Json => format!("{:#}\n", json!({"name": name, "text": text})),
        })
    }
}

fn list_builtins(format: OutputFormat) -> Result<String> {
    let scenarios = BUILTINS.iter().map(|builtin| Scenario::parse(builtin.name, builtin.text));
    let scenarios = scenarios.collect::<Result<Vec<_>>>()?;
    Ok(match format {
        OutputFormat::Text => tables::format_builtins(&scenarios),
        OutputFormat::Json => {
            let to_record =
                |scenario: &Scenario| json!({"name": scenario.name, "title": scenario.title});
            format!("{:#}\n", scenarios.iter().map(to_record).collect::<serde_json::Value>())
        }
    })
}
