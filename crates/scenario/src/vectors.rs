//! Expands vectors and quaternions into scalar components. Each vector's name becomes a value that lists them.

use indexmap::IndexMap;
use toml::{Spanned, Table, Value};
use trimtab_support::Result;

use crate::schema::{
    self, Conditions, File, Item, NamedTable, ValueOrTable, read_optional, split_entry,
};
use crate::source::Source;

const MAX_VECTOR_SIZE: usize = 128;
/// The key of the table that encodes a [`Component`].
const COMPONENT_KEY: &str = "component of a vector";

/// The component names of each vector.
type Vectors = IndexMap<Spanned<String>, Vec<String>>;
type MeasurementEntry = Spanned<ValueOrTable<schema::Measurement>>;

/// A reference to one entry of a vector formula, which is encoded as a TOML value until formulas are parsed.
pub(crate) struct Component<'a> {
    pub(crate) vector: &'a Value,
    pub(crate) index: usize,
    /// The number of entries that `vector` must have.
    pub(crate) size: usize,
}

impl<'a> Component<'a> {
    /// The item that refers to the entry `index` of `vector`.
    fn encode(vector: &Item, index: usize, size: usize) -> Item {
        let fields =
            vec![list_to_formula(vector.get_ref()), (index as i64).into(), (size as i64).into()];
        Spanned::new(
            vector.span(),
            Table::from_iter([(COMPONENT_KEY.to_owned(), fields.into())]).into(),
        )
    }

    /// The component that `value` encodes, if it is one.
    pub(crate) fn decode(value: &'a Value) -> Option<Self> {
        let [vector, index, size] = &value.get(COMPONENT_KEY)?.as_array()?[..] else { return None };
        Some(Self {
            vector,
            index: index.as_integer()? as usize,
            size: size.as_integer()? as usize,
        })
    }
}

/// Converts a TOML list to the formula `"[a, b, …]"`. Any other `value` is unchanged.
pub(crate) fn list_to_formula(value: &Value) -> Value {
    let Value::Array(list) = value else { return value.clone() };
    let entries: Vec<_> = list.iter().map(|entry| format_value(&list_to_formula(entry))).collect();
    format!("[{}]", entries.join(", ")).into()
}

/// `value` as text, without quotes if it is a string.
pub(crate) fn format_value(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// Leaves only scalar parameters, inputs, states and measurements in `file`.
pub(crate) fn expand_vectors(source: &Source, file: &mut File) -> Result<()> {
    let schema::Plant { parameters, values, inputs, states, measurements, .. } = &mut file.plant;
    let declared = [
        expand_parameters(source, parameters)?,
        expand_inputs(source, inputs.get_mut())?,
        expand_table(
            source,
            states.get_mut(),
            |key, state| list_state_components(source, key, state),
            extract_state,
        )?,
    ];
    values.values_mut().for_each(|item| *item.get_mut() = list_to_formula(item.get_ref()));
    let mut vectors = Vectors::new();
    for (key, names) in declared.into_iter().flatten() {
        let list = Spanned::new(key.span(), format!("[{}]", names.join(", ")).into());
        insert_unique(source, values, key.clone(), list)?;
        vectors.insert(key, names);
    }
    let measured_vectors = match measurements {
        Some(table) => expand_measurements(source, table.get_mut(), &vectors)?,
        None => vectors.clone(),
    };
    for section in file.cases.iter_mut().map(Spanned::get_mut).chain([&mut file.uncertainty]) {
        expand_conditions(source, section, &vectors, &measured_vectors)?;
    }
    Ok(())
}

/// The component names of the signal `key`, from its `size` and `parts`. Empty for a scalar.
fn list_components(
    source: &Source,
    key: &Spanned<String>,
    size: &Option<Item>,
    parts: &Option<Vec<String>>,
) -> Result<Vec<String>> {
    let size = read_optional(size, |item| {
        Ok(source.read_count(item, 1..=MAX_VECTOR_SIZE as u64)? as usize)
    })?;
    let Some(parts) = parts else {
        return Ok((1..=size.unwrap_or(0)).map(|number| format!("{key}{number}")).collect());
    };
    source.check_count(
        key.span(),
        "parts",
        parts.len(),
        size.map_or(1..=MAX_VECTOR_SIZE, |size| size..=size),
    )?;
    Ok(parts.clone())
}

fn list_state_components(
    source: &Source,
    key: &Spanned<String>,
    state: &schema::State,
) -> Result<Vec<String>> {
    let names = list_components(source, key, &state.size, &state.parts)?;
    match (state.quaternion, names.len()) {
        (true, 0) => Ok(["x", "y", "z", "w"].map(|axis| format!("{key}_{axis}")).to_vec()),
        (true, count) => source.check_count(key.span(), "parts", count, 4..=4).map(|()| names),
        (false, _) => Ok(names),
    }
}

/// Replaces each vector in `table` by its components, and returns those vectors. `extract_component` takes the
/// vector's name and entry, the component's index, and the number of components.
fn expand_table<T>(
    source: &Source,
    table: &mut NamedTable<T>,
    list_names: impl Fn(&Spanned<String>, &T) -> Result<Vec<String>>,
    extract_component: impl Fn(&str, &T, usize, usize) -> T,
) -> Result<Vectors> {
    let mut vectors = Vectors::new();
    for (key, entry) in std::mem::take(table) {
        let names = list_names(&key, &entry)?;
        if names.is_empty() {
            insert_unique(source, table, key, entry)?;
            continue;
        }
        for (index, name) in names.iter().enumerate() {
            let component = extract_component(key.get_ref(), &entry, index, names.len());
            insert_unique(source, table, Spanned::new(key.span(), name.clone()), component)?;
        }
        vectors.insert(key, names);
    }
    Ok(vectors)
}

fn insert_unique<T>(
    source: &Source,
    table: &mut NamedTable<T>,
    key: Spanned<String>,
    entry: T,
) -> Result<()> {
    if table.contains_key(&key) {
        let help = "a vector and each of its parts need unique names";
        return Err(source.create_error(
            key.span(),
            format!("`{key:.40}` is declared twice"),
            help,
        ));
    }
    table.insert(key, entry);
    Ok(())
}

fn expand_parameters(source: &Source, table: &mut NamedTable<Item>) -> Result<Vectors> {
    let list_names = |key: &Spanned<String>, item: &Item| {
        let size = item
            .get_ref()
            .as_array()
            .map(|list| Spanned::new(item.span(), (list.len() as i64).into()));
        list_components(source, key, &size, &None)
    };
    expand_table(source, table, list_names, |_, item, index, _| {
        Spanned::new(item.span(), item.get_ref()[index].clone())
    })
}

fn expand_inputs(source: &Source, table: &mut NamedTable<schema::Input>) -> Result<Vectors> {
    let list_names = |key: &Spanned<String>, input: &schema::Input| {
        list_components(source, key, &input.size, &input.parts)
    };
    expand_table(source, table, list_names, |_, input, index, size| {
        let select_entry = |item: &Item| Component::encode(item, index, size);
        schema::Input {
            min: select_entry(&input.min),
            max: select_entry(&input.max),
            trim: input.trim.as_ref().map(select_entry),
            lag: input.lag.as_ref().map(select_entry),
            ..input.clone()
        }
    })
}

/// The component `index` of the vector `state`, which is called `name`.
fn extract_state(name: &str, state: &schema::State, index: usize, size: usize) -> schema::State {
    let select_entry =
        |item: &Option<Item>| item.as_ref().map(|item| Component::encode(item, index, size));
    let mut component = schema::State {
        rate: select_entry(&state.rate),
        next: select_entry(&state.next),
        trim: select_entry(&state.trim),
        from: select_entry(&state.from),
        ..state.clone()
    };
    if state.quaternion {
        // q̇ = ½ q ⊗ ω. The last term is zero at unit norm, and makes the norm a stable mode of the linearisation.
        let build_kinematics = |rate: &Item| {
            let omega = format_value(&list_to_formula(rate.get_ref()));
            let formula = format!(
                "compose({name}, [[0, 0, 0] + ({omega}), 0])/2 + (1 - dot({name}, {name}))*{name}"
            );
            Spanned::new(rate.span(), formula.into())
        };
        let span = state.rate.as_ref().or(state.next.as_ref()).map_or(0..0, Item::span);
        let identity_entry = Spanned::new(span, i64::from(index == 3).into());
        component.rate = select_entry(&state.rate.as_ref().map(build_kinematics));
        component.trim = component.trim.or(Some(identity_entry));
        component.quaternion = index == 0;
    }
    component
}

fn expand_measurements(
    source: &Source,
    table: &mut NamedTable<MeasurementEntry>,
    vectors: &Vectors,
) -> Result<Vectors> {
    // A direct measurement of one of `vectors` keeps that vector's component names by default.
    let list_names = |key: &Spanned<String>, entry: &MeasurementEntry| {
        let (item, options) = split_entry(entry, |options| &options.value);
        let names = options.map_or(Ok(Vec::new()), |options| {
            list_components(source, key, &options.size, &options.parts)
        })?;
        let inherited = item.get_ref().as_str().and_then(|name| vectors.get(name.trim()));
        Ok(inherited.filter(|_| names.is_empty()).cloned().unwrap_or(names))
    };
    expand_table(source, table, list_names, |_, entry, index, size| {
        let (item, options) = split_entry(entry, |options| &options.value);
        let value = Component::encode(&item, index, size);
        let component = match options {
            Some(options) => ValueOrTable::Table(schema::Measurement { value, ..options.clone() }),
            None => ValueOrTable::Value(value.into_inner()),
        };
        Spanned::new(entry.span(), component)
    })
}

fn expand_conditions(
    source: &Source,
    section: &mut Conditions,
    vectors: &Vectors,
    measured_vectors: &Vectors,
) -> Result<()> {
    distribute_lists(source, &mut section.parameters, vectors)?;
    broadcast_entries(&mut section.parameters, vectors);
    broadcast_entries(&mut section.effectiveness, vectors);
    broadcast_entries(&mut section.lag, vectors);
    broadcast_entries(&mut section.rate_limit, vectors);
    broadcast_entries(&mut section.disturbance, vectors);
    broadcast_entries(&mut section.gust, vectors);
    broadcast_entries(&mut section.noise, measured_vectors);
    broadcast_entries(&mut section.bias, measured_vectors);
    Ok(())
}

/// Replaces each list in `table` that has the length of its vector by one entry for each component.
fn distribute_lists(
    source: &Source,
    table: &mut NamedTable<Item>,
    vectors: &Vectors,
) -> Result<()> {
    for (vector, names) in vectors {
        let Some((key, item)) = table.get_key_value(vector) else { continue };
        let Some(list) = item.get_ref().as_array().filter(|list| list.len() == names.len()) else {
            continue;
        };
        if list.len() == 2 && !list.iter().any(Value::is_array) {
            let help = format!("give `{}` and `{}` separate entries", names[0], names[1]);
            return Err(source.create_error(
                item.span(),
                "this may be one range, or a value for each part",
                &help,
            ));
        }
        let create_entry = |(name, value): (&String, &Value)| {
            (Spanned::new(key.span(), name.clone()), Spanned::new(item.span(), value.clone()))
        };
        let entries: Vec<_> = names.iter().zip(list).map(create_entry).collect();
        table.shift_remove(vector);
        for (key, item) in entries {
            table.entry(key).or_insert(item);
        }
    }
    Ok(())
}

/// Copies each vector's entry in `table` to those of its components that have no entry.
fn broadcast_entries<T: Clone>(table: &mut NamedTable<T>, vectors: &Vectors) {
    for (vector, names) in vectors {
        let Some((key, entry)) = table.shift_remove_entry(vector) else { continue };
        for name in names {
            table.entry(Spanned::new(key.span(), name.clone())).or_insert_with(|| entry.clone());
        }
    }
}
