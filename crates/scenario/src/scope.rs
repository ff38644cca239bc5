//! The names that a scenario declares, and their values in formulas.

use std::collections::{HashMap, HashSet};

use toml::Spanned;
use trimtab_graph::{Expr, Formula, is_identifier, is_reserved};
use trimtab_sim::Point;
use trimtab_support::Result;

use crate::schema::{self, Item, NamedTable};
use crate::source::Source;

/// The largest number of states of a plant.
pub const MAX_STATES: usize = 128;
const MAX_INPUTS: usize = 32;
const MAX_NAMES: usize = 16_384;
pub(crate) const TIME_NAME: &str = "t";

/// The symbol table of a scenario.
pub(crate) struct Scope {
    /// The symbols that formulas are written in.
    pub(crate) point: Point,
    /// Every name, with its value in those symbols.
    pub(crate) names: Vec<(String, Formula)>,
    /// The parameters at their nominal values, and the named values that depend only on parameters.
    pub(crate) constants: Vec<(String, Formula)>,
    pub(crate) nominal_parameters: Vec<f64>,
}

impl Scope {
    pub(crate) fn new(source: &Source, plant: &schema::Plant) -> Result<Self> {
        let schema::Plant { parameters, commands, values, .. } = plant;
        let states = plant.states.get_ref();
        let inputs = plant.inputs.get_ref();
        source.check_count(plant.states.span(), "states", states.len(), 1..=MAX_STATES)?;
        source.check_count(plant.inputs.span(), "inputs", inputs.len(), 1..=MAX_INPUTS)?;
        let symbol_keys =
            states.keys().chain(inputs.keys()).chain(parameters.keys()).chain(commands.keys());
        check_names(source, symbol_keys.clone().chain(values.keys()))?;

        let point =
            Point::create_symbolic([states.len(), inputs.len(), parameters.len(), commands.len()]);
        let symbol_names =
            symbol_keys.map(|key| key.get_ref().clone()).chain([TIME_NAME.to_owned()]);
        let names = symbol_names.zip(point.flatten().into_iter().map(Formula::from)).collect();
        let nominal_parameters = parameters.values().map(|item| read_nominal_value(source, item));
        let nominal_parameters = nominal_parameters.collect::<Result<Vec<_>>>()?;
        let constants = parameters
            .keys()
            .zip(&nominal_parameters)
            .map(|(key, value)| (key.get_ref().clone(), Expr::from(*value).into()))
            .collect();
        let mut scope = Self { point, names, constants, nominal_parameters };
        scope.define_values(source, values)?;
        Ok(scope)
    }

    /// Adds `values` to `names`, and those that depend only on constants to `constants` too.
    fn define_values(&mut self, source: &Source, values: &NamedTable<Item>) -> Result<()> {
        let mut name_index: HashMap<_, _> = self.names.iter().cloned().collect();
        let mut constant_index: HashMap<_, _> = self.constants.iter().cloned().collect();
        for (key, item) in sort_topologically(source, values)? {
            let name = key.get_ref();
            let value = match parse_indexed(item, &name_index) {
                Some(formula) => source.count_operations(item, formula)?,
                // The full scope reads a number, or gives an error that suggests a similar name.
                None => source.read_vector(item, &self.names)?,
            };
            let constant = if item.get_ref().is_str() {
                parse_indexed(item, &constant_index)
            } else {
                Some(value.clone())
            };
            if let Some(constant) = constant {
                constant_index.insert(name.clone(), constant.clone());
                self.constants.push((name.clone(), constant));
            }
            name_index.insert(name.clone(), value.clone());
            self.names.push((name.clone(), value));
        }
        Ok(())
    }

    /// Reads a formula that must not depend on an input, since it is evaluated before the input is chosen.
    pub(crate) fn read_input_free(&self, source: &Source, item: &Item) -> Result<Expr> {
        let value = source.read_scalar(item, &self.names)?;
        self.check_input_free(source, item, std::slice::from_ref(&value))?;
        Ok(value)
    }

    /// Returns an error at `item` if any of its `values` depends on an input.
    pub(crate) fn check_input_free(
        &self,
        source: &Source,
        item: &Item,
        values: &[Expr],
    ) -> Result<()> {
        if values.iter().any(|value| value.depends_on(&self.point.u)) {
            let help = "use states, parameters and `t`; to use an input, pass it through a state";
            return Err(source.create_error(item.span(), "this cannot depend on an input", help));
        }
        Ok(())
    }
}

/// Parses `item` with only the entries of `index` that it uses, since a traced function has thousands of values.
/// `None` if `item` is not a string, or not a valid formula in those names.
fn parse_indexed(item: &Item, index: &HashMap<String, Formula>) -> Option<Formula> {
    let text = item.get_ref().as_str()?;
    let used: Vec<_> = Formula::list_identifiers(text)
        .filter_map(|name| Some((name.to_owned(), index.get(name)?.clone())))
        .collect();
    Formula::parse_vector(text, &used).ok()
}

fn read_nominal_value(source: &Source, item: &Item) -> Result<f64> {
    let text = item.get_ref().as_str().unwrap_or_default();
    if Formula::parse(text, &[]).is_err() && Formula::list_identifiers(text).next().is_some() {
        let help = "put a quantity that is derived from others under [plant.values]";
        return Err(source.create_error(item.span(), "a parameter must be a number", help));
    }
    source.read_constant(item, &[])
}

/// Rejects any of `keys` that is not an identifier, is reserved, or is a duplicate.
pub(crate) fn check_names<'a>(
    source: &Source,
    keys: impl Iterator<Item = &'a Spanned<String>>,
) -> Result<()> {
    let mut seen = HashSet::new();
    for key in keys {
        let name = key.get_ref();
        let reject_name = |reason: &str, help: &str| {
            Err(source.create_error(key.span(), format!("`{name:.40}` {reason}"), help))
        };
        if !is_identifier(name) {
            return reject_name(
                "cannot be a name",
                "use letters, digits and `_`, with no digit first",
            );
        }
        if is_reserved(name) || name == TIME_NAME {
            return reject_name("already has a meaning in formulas", "choose another name");
        }
        if !seen.insert(name) {
            let help = "states, inputs, parameters, commands and values all need unique names";
            return reject_name("is declared twice", help);
        }
        source.check_count(key.span(), "names", seen.len(), 0..=MAX_NAMES)?;
    }
    Ok(())
}

/// The entries of `values`, each after those that it depends on.
fn sort_topologically<'a>(
    source: &Source,
    values: &'a NamedTable<Item>,
) -> Result<Vec<(&'a Spanned<String>, &'a Item)>> {
    let find_dependencies = |item: &Item| {
        let names = Formula::list_identifiers(item.get_ref().as_str().unwrap_or_default());
        names.filter_map(|name| values.get_index_of(name)).collect::<HashSet<_>>()
    };
    let dependencies: Vec<_> = values.values().map(find_dependencies).collect();
    let mut is_sorted = vec![false; values.len()];
    let mut order = Vec::new();
    while let Some(first) = is_sorted.iter().position(|is_sorted| !is_sorted) {
        let find_unsorted_dependency = |index: &usize| {
            dependencies[*index].iter().copied().filter(|other| !is_sorted[*other]).min()
        };
        // A chain of unsorted dependencies either ends at a value that is ready, or enters a cycle.
        let chain =
            std::iter::successors(Some(first), find_unsorted_dependency).take(values.len() + 1);
        let last = chain.last().unwrap_or(first);
        let (key, item) = values.get_index(last).expect("the index is from this table");
        if find_unsorted_dependency(&last).is_some() {
            let message = format!("`{key:.40}` is defined in terms of itself");
            let help = "remove the cyclic dependency, or make one of its values a state";
            return Err(source.create_error(key.span(), message, help));
        }
        is_sorted[last] = true;
        order.push((key, item));
    }
    Ok(order)
}
