//! Scenarios that a program builds or changes. Each is converted to text, and then parsed like a file.

use indexmap::IndexMap;
use toml::{Table, Value};
use toml_edit::{DocumentMut, Item, Key};
use trimtab_learn::Algorithm;
use trimtab_support::{Error, Result};

use crate::Scenario;

impl Scenario {
    /// The scenario with the sections in `table`. `name` is as in [`parse_named`](Self::parse_named).
    ///
    /// # Errors
    /// As [`parse`](Self::parse). Messages quote the [`text`](Self::text) that `table` was converted to.
    pub fn from_table(name: Option<&str>, table: &Table) -> Result<Self> {
        Self::parse_named(name, &format_table(table))
    }

    /// A copy with the values in `overrides`, whose keys are dotted paths such as `training.learning_rate` or
    /// `case.2.delay`. The entries of a list are numbered from 1.
    ///
    /// # Errors
    /// If a path does not exist, or as [`parse`](Self::parse).
    pub fn with_overrides(&self, overrides: &IndexMap<String, Value>) -> Result<Self> {
        if overrides.is_empty() {
            return Ok(self.clone());
        }
        let mut document: DocumentMut = self.text.parse().expect("the text was parsed before");
        for (key, value) in overrides {
            *find_item(&mut document, key)? = Item::Value(to_inline_value(value));
        }
        let mut scenario = Self::parse_named(Some(&self.name), &document.to_string())?;
        scenario.source_paths.clone_from(&self.source_paths);
        Ok(scenario)
    }

    /// A copy whose nominal policies are trained by `algorithm`.
    ///
    /// # Errors
    /// If `[training]` has a key that `algorithm` does not use.
    pub fn trained_by(&self, algorithm: Algorithm) -> Result<Self> {
        if algorithm == self.settings.training.nominal.algorithm {
            return Ok(self.clone());
        }
        self.with_overrides(
            &[("training.algorithm".to_owned(), algorithm.to_string().into())].into(),
        )
    }
}

/// The item at the dotted path `key`. Missing tables along the path are created.
fn find_item<'a>(document: &'a mut DocumentMut, key: &str) -> Result<&'a mut Item> {
    let create_path_error = || {
        Error::input(
            format!("`{key:.60}` is not a path in the scenario"),
            "give a key such as training.learning_rate, or case.2.delay for the second case",
        )
    };
    let path = Key::parse(key).map_err(|_| create_path_error())?;
    let path = resolve_vector_component(document, &path).unwrap_or(path);
    // A new parameter or value would be accepted, but would change nothing.
    if let [section, table, name] = &path[..]
        && section.get() == "plant"
        && ["parameters", "values"].contains(&table.get())
        && document["plant"].get(table.get()).and_then(|table| table.get(name.get())).is_none()
    {
        let help = "only declared parameters and values can be changed";
        return Err(Error::input(format!("the scenario has no `{key:.60}`"), help));
    }
    path.iter().try_fold(document.as_item_mut(), get_child).ok_or_else(create_path_error)
}

/// Converts the path of a vector's component, such as `plant.parameters.inertia2`, to that of its list entry.
fn resolve_vector_component(document: &DocumentMut, path: &[Key]) -> Option<Vec<Key>> {
    let [section, table, name] = path else { return None };
    let entries = document.get(section.get())?.get(table.get())?.as_table_like()?;
    if section.get() != "plant" || entries.contains_key(name.get()) {
        return None;
    }
    entries.iter().find_map(|(vector, item)| {
        let number = name.get().strip_prefix(vector)?;
        let is_component = item.is_array() && number.parse::<usize>().is_ok();
        is_component
            .then(|| vec![section.clone(), table.clone(), Key::new(vector), Key::new(number)])
    })
}

/// The entry `key` of a table, which is created if it is missing; or the entry of a list with that number.
fn get_child<'a>(item: &'a mut Item, key: &Key) -> Option<&'a mut Item> {
    if item.is_array() || item.is_array_of_tables() {
        return item.get_mut(key.get().parse::<usize>().ok()?.checked_sub(1)?);
    }
    item.get_mut(key.get())
}

/// `table` as TOML text. Signals are written inline, which keeps their order.
pub(crate) fn format_table(table: &Table) -> String {
    DocumentMut::from(to_section(table, 0)).to_string()
}

/// Converts `table`, which is nested `depth` deep. Only the first two levels get headers.
fn to_section(table: &Table, depth: usize) -> toml_edit::Table {
    let to_item = |value: &Value| match value {
        Value::Table(inner) if depth < 2 => Item::Table(to_section(inner, depth + 1)),
        Value::Array(list)
            if depth == 0 && !list.is_empty() && list.iter().all(Value::is_table) =>
        {
            let tables = list.iter().filter_map(Value::as_table);
            Item::ArrayOfTables(tables.map(|table| to_section(table, 2)).collect())
        }
        _ => Item::Value(to_inline_value(value)),
    };
    table.iter().map(|(key, value)| (key, to_item(value))).collect()
}

fn to_inline_value(value: &Value) -> toml_edit::Value {
    match value {
        Value::String(text) => text.into(),
        Value::Integer(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::Boolean(flag) => (*flag).into(),
        Value::Datetime(datetime) => (*datetime).into(),
        Value::Array(list) => list.iter().map(to_inline_value).collect(),
        Value::Table(table) => {
            table.iter().map(|(key, value)| (key, to_inline_value(value))).collect()
        }
    }
}
