//! The `include` key, which merges a scenario over a base file.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};
use trimtab_support::Result;

use crate::document::format_table;
use crate::source::{IncludedFile, Source, read_text};
use crate::{Builtin, schema};

const INCLUDE_KEY: &str = "include";
const MAX_INCLUDE_DEPTH: usize = 8;

/// Reads the chain of files that the scenario `text` includes, from the direct include to the deepest. Their byte spans are consecutive.
pub(crate) fn read_included_files(file_name: &str, text: &str) -> Result<Vec<IncludedFile>> {
    let mut files: Vec<IncludedFile> = Vec::new();
    let mut directory = Path::new(file_name).parent().map(PathBuf::from);
    loop {
        let source = match files.last() {
            Some(file) => Source::new(&file.name, &file.text, &[]),
            None => Source::new(file_name, text, &[]),
        };
        let table =
            DeTable::parse(source.text).map_err(|error| source.convert_toml_error(&error))?;
        let Some(entry) = table.get_ref().get(INCLUDE_KEY) else { return Ok(files) };
        let create_error =
            |message: String, help: &str| source.create_error(entry.span(), message, help);
        let help = "give a path that ends in .toml, or a built-in's name such as \"multirotor\"";
        let Some(name) = entry.get_ref().as_str() else {
            return Err(create_error("`include` must be a string".to_owned(), help));
        };
        if files.len() == MAX_INCLUDE_DEPTH {
            let message = format!("files include each other more than {MAX_INCLUDE_DEPTH} deep");
            return Err(create_error(message, "remove the cyclic `include`"));
        }
        let span_offset = files.last().map_or(0, |file| file.span_offset) + source.text.len() + 1;
        let file = if name.to_lowercase().ends_with(".toml") {
            let path = directory.unwrap_or_default().join(name);
            directory = path.parent().map(PathBuf::from);
            let name = path.display().to_string();
            let text = read_text(&path).map_err(|cause| {
                let help = "the path is relative to the directory of this file";
                create_error(format!("cannot read {name}: {cause}"), help)
            })?;
            IncludedFile { name, text, path: std::path::absolute(path).ok(), span_offset }
        } else {
            let builtin =
                Builtin::find(name).map_err(|error| create_error(error.to_string(), help))?;
            IncludedFile {
                name: name.to_owned(),
                text: builtin.text.to_owned(),
                path: None,
                span_offset,
            }
        };
        files.push(file);
    }
}

/// Merges `source` over its included files. Returns the merged file, and its TOML text without `include`.
pub(crate) fn merge_files(source: &Source) -> Result<(schema::File, String)> {
    // Leading spaces shift each file's spans to its `span_offset`.
    let pad_text = |file: &IncludedFile| {
        " ".repeat(file.span_offset - 1) + "\n" + file.text.trim_start_matches('\u{feff}')
    };
    let padded: Vec<_> = source.included.iter().map(pad_text).collect();
    let convert_error = |error| source.convert_toml_error(&error);
    let mut merged = Spanned::new(0..0, DeTable::new());
    for text in padded.iter().rev().map(String::as_str).chain([source.text]) {
        merge_table(merged.get_mut(), DeTable::parse(text).map_err(convert_error)?.into_inner());
    }
    let file =
        schema::File::deserialize(Deserializer::from(merged.clone())).map_err(convert_error)?;
    if source.included.is_empty() {
        return Ok((file, source.text.to_owned()));
    }
    let mut table = toml::Table::deserialize(Deserializer::from(merged)).map_err(convert_error)?;
    table.remove(INCLUDE_KEY);
    Ok((file, format_table(&table)))
}

/// Merges tables key by key. Any other value of `overlay` replaces the one in `base`, at the same position.
fn merge_table<'i>(base: &mut DeTable<'i>, overlay: DeTable<'i>) {
    for (key, value) in overlay {
        let span = value.span();
        match (base.get_mut(key.get_ref().as_ref()).map(Spanned::get_mut), value.into_inner()) {
            (Some(DeValue::Table(base)), DeValue::Table(overlay)) => merge_table(base, overlay),
            (_, value) => drop(base.insert(key, Spanned::new(span, value))),
        }
    }
}
