//! MATLAB's structs as a flat list of entries, under dotted names such as `rec.motor.speed`.

use indexmap::IndexMap;
use trimtab_linear::Matrix;

use crate::arrays::{Entries, Entry};

pub(super) type Fields = IndexMap<String, Value>;

pub(super) enum Value {
    Leaf(Result<Entry, String>),
    /// The elements of a struct array.
    Struct(Vec<Fields>),
}

impl Value {
    fn as_matrix(&self) -> Option<&Matrix> {
        if let Self::Leaf(Ok(Entry::Matrix(matrix))) = self { Some(matrix) } else { None }
    }

    fn as_scalar(&self) -> Option<f64> {
        self.as_matrix().filter(|matrix| matrix.shape() == (1, 1)).map(|matrix| matrix[(0, 0)])
    }

    /// Whether the value is a single struct with the fields `A` and `B`, or with a square `A` or `a`.
    fn is_plant(&self) -> bool {
        let Self::Struct(elements) = self else { return false };
        let [fields] = &elements[..] else { return false };
        let is_square = |a: &Matrix| a.nrows() == a.ncols();
        fields.contains_key("A") && fields.contains_key("B")
            || ["A", "a"].iter().filter_map(|name| fields.get(*name)?.as_matrix()).any(is_square)
    }
}

/// Flattens `variables`. The fields of a struct that holds the plant become top-level entries.
pub(super) fn flatten_variables(mut variables: Fields) -> Result<Entries, String> {
    let plants =
        variables.iter().filter(|(_, value)| value.is_plant() && !variables.contains_key("A"));
    let plant = match &plants.map(|(name, _)| name.clone()).collect::<Vec<_>>()[..] {
        [] => None,
        [name] => variables.shift_remove(name),
        [first, second, ..] => return Err(format!("both `{first}` and `{second}` hold a plant")),
    };
    if let Some(Value::Struct(mut elements)) = plant {
        let fields = elements.remove(0);
        // A `Ts` in the plant's struct belongs to the plant, whereas one in the workspace may not.
        if fields.get("Ts").and_then(Value::as_matrix).is_some_and(|ts| ts.norm_max() != 0.0) {
            variables
                .insert("time".to_owned(), Value::Leaf(Ok(Entry::Text("discrete".to_owned()))));
        }
        variables.extend(fields);
    }
    let mut entries = Entries::new();
    variables.into_iter().for_each(|(name, value)| flatten_value(name, value, &mut entries));
    Ok(entries)
}

fn flatten_value(path: String, value: Value, entries: &mut Entries) {
    let mut elements = match value {
        Value::Leaf(entry) => return drop(entries.insert(path, entry)),
        Value::Struct(elements) => elements,
    };
    if let Some(columns) = gather_columns(&elements) {
        elements = vec![columns];
    }
    let is_single = elements.len() == 1;
    for (number, mut fields) in (1..).zip(elements) {
        let numbered_path = if is_single { path.clone() } else { format!("{path}.{number}") };
        if let Some((name, data)) = take_channel(&mut fields, &path, &numbered_path, entries) {
            flatten_value(name, data, entries);
            continue;
        }
        for (field, value) in fields {
            flatten_value(format!("{numbered_path}.{field:.63}"), value, entries);
        }
    }
}

/// The scalar fields of a struct array with an element for each sample, as columns.
fn gather_columns(elements: &[Fields]) -> Option<Fields> {
    let gather = |name: &String| {
        let values: Option<Vec<_>> =
            elements.iter().map(|fields| fields.get(name)?.as_scalar()).collect();
        let column = values.map(|values| Matrix::from_fn(values.len(), 1, |i, _| values[i]))?;
        Some((name.clone(), Value::Leaf(Ok(Entry::Matrix(column)))))
    };
    let first = elements.first().filter(|_| elements.len() > 1)?;
    let has_vector =
        first.values().any(|value| value.as_matrix().is_some() && value.as_scalar().is_none());
    let columns: Fields = first.keys().filter_map(gather).collect();
    (!has_vector && !columns.is_empty()).then_some(columns)
}

/// The name and the data of one recorded channel: an element of Simulink's `signals`, with `label` and `values`, or of
/// dSPACE's `X` and `Y`, with `Name` and `Data`.
fn take_channel(
    fields: &mut Fields,
    path: &str,
    numbered_path: &str,
    entries: &Entries,
) -> Option<(String, Value)> {
    let get_text = |keys: &[&str]| {
        keys.iter()
            .find_map(|key| match fields.get(*key)? {
                Value::Leaf(Ok(Entry::Text(text))) => Some(text.trim_matches(['<', '>', ' '])),
                _ => None,
            })
            .filter(|text| !text.is_empty())
    };
    let data_key = ["values", "Data"].into_iter().find(|key| fields.contains_key(*key))?;
    // A struct with a time field is a whole record, and keeps its fields.
    if fields.contains_key("time") || fields.contains_key("Time") {
        return None;
    }
    let name = match (get_text(&["label", "Name", "name"]), path.rsplit_once('.')) {
        (Some(label), _) => format!("{path}.{label:.200}"),
        (None, Some((_, "X"))) => format!("{numbered_path}.time"),
        (None, Some((variable, "signals"))) if path == numbered_path => variable.to_owned(),
        (None, Some((_, "signals"))) => numbered_path.to_owned(),
        (None, _) => return None,
    };
    let unit = get_text(&["Unit", "unit"]).map(|unit| format!(" ({unit:.20})"));
    let name = Some(name + &unit.unwrap_or_default()).filter(|name| !entries.contains_key(name));
    Some((name.unwrap_or_else(|| numbered_path.to_owned()), fields.shift_remove(data_key)?))
}
