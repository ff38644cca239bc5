//! Matrices as lists of rows, in JSON or TOML.

use indexmap::IndexMap;
use serde::Deserialize;
use trimtab_linear::Matrix;

use super::{Entries, Entry, SignalLists};
use trimtab_support::Signal;

#[derive(Deserialize)]
#[serde(untagged)]
enum Value {
    Number(f64),
    List(Vec<Value>),
    Bool(bool),
    Text(String),
    Null(()),
    Object(IndexMap<String, Value>),
}

/// Parses JSON5, which includes the `NaN` and `Infinity` that Python writes.
pub(super) fn read_json(bytes: &[u8], signals: &mut SignalLists) -> Result<Entries, String> {
    json5::from_str(&encoding_rs::UTF_8.decode(bytes).0)
        .map(|object| convert_entries(object, signals))
        .map_err(|error| error.to_string())
}

pub(super) fn read_toml(bytes: &[u8], signals: &mut SignalLists) -> Result<Entries, String> {
    toml::from_str(&encoding_rs::UTF_8.decode(bytes).0)
        .map(|object| convert_entries(object, signals))
        .map_err(|error| error.to_string())
}

impl Value {
    /// The items of a list, or any other value as a list of one.
    fn as_items(&self) -> &[Self] {
        if let Self::List(items) = self { items } else { std::slice::from_ref(self) }
    }

    fn count_dimensions(&self) -> usize {
        if let Self::List(items) = self {
            1 + items.first().map_or(0, Self::count_dimensions)
        } else {
            0
        }
    }

    /// Converts a string, or an object with a `name` and optionally a `unit` and `angle`.
    fn to_signal(&self) -> Option<Signal> {
        let get_field =
            |key: &str| if let Self::Object(fields) = self { fields.get(key) } else { None };
        let get_text =
            |value: &Self| if let Self::Text(text) = value { Some(text.clone()) } else { None };
        Some(Signal {
            name: get_text(get_field("name").unwrap_or(self))?,
            unit: get_field("unit").and_then(get_text).unwrap_or_default(),
            angle: matches!(get_field("angle"), Some(Self::Bool(true))),
        })
    }

    /// JavaScript and MATLAB write NaN as `null`. The error describes a value that is not a number.
    fn to_number(&self) -> Result<f64, String> {
        match self {
            Self::Number(number) => Ok(*number),
            Self::Bool(value) => Ok(f64::from(*value)),
            Self::Null(()) => Ok(f64::NAN),
            Self::Text(text) => Err(format!("{text:.40?}")),
            Self::List(_) => Err("a list".to_owned()),
            Self::Object(_) => Err("an object".to_owned()),
        }
    }
}

fn convert_entries(object: IndexMap<String, Value>, signals: &mut SignalLists) -> Entries {
    for (name, value) in &object {
        let list: Option<Vec<_>> = value.as_items().iter().map(Value::to_signal).collect();
        signals.extend(list.filter(|list| !list.is_empty()).map(|list| (name.clone(), list)));
    }
    let to_entry = |value: Value| match value {
        Value::Text(text) => Ok(Entry::Text(text)),
        Value::Null(()) => Ok(Entry::Matrix(Matrix::zeros(0, 0))),
        _ if value.count_dimensions() == 3 => {
            value.as_items().iter().map(parse_matrix).collect::<Result<_, _>>().map(Entry::Stack)
        }
        _ => parse_matrix(&value).map(Entry::Matrix),
    };
    object.into_iter().map(|(name, value)| (name, to_entry(value))).collect()
}

fn parse_matrix(value: &Value) -> Result<Matrix, String> {
    let rows: Vec<_> = value.as_items().iter().map(Value::as_items).collect();
    let column_count = rows.first().map_or(0, |row| row.len());
    let mut numbers = Vec::new();
    for (i, row) in (1..).zip(&rows) {
        if row.len() != column_count {
            return Err(format!(
                "has {} entries in row {i}, and {column_count} in row 1",
                row.len()
            ));
        }
        for entry in *row {
            numbers.push(entry.to_number().map_err(|description| {
                format!("has {description} in row {i}, which is not a number")
            })?);
        }
    }
    Ok(Matrix::from_fn(rows.len(), column_count, |i, j| numbers[i * column_count + j]))
}
