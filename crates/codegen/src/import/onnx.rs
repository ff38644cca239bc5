//! A network from an ONNX file. Its graph is evaluated once, on symbols, with a batch size of one.

mod arithmetic;
mod node;
mod shapes;
mod tensor_data;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use ndarray::ArrayD;
use node::{NodeCall, has_integer_outputs, is_integer};
use prost::Message;
use trimtab_graph::{Expr, Function, create_symbols};
use trimtab_support::Error;
use trimtab_support::files::read_limited;

use super::{MAX_WEIGHT_COUNT, Network};
use crate::onnx_proto::{Graph, Model, Node, ValueInfo};

const MAX_FILE_BYTES: u64 = 1 << 28;
/// Earlier operator sets have other broadcasting rules.
const MIN_OPSET_VERSION: i64 = 7;

type Tensor = ArrayD<Expr>;

/// The reason why a file cannot be imported.
struct ImportError {
    cause: String,
    help: &'static str,
}

impl<T: std::fmt::Display> From<T> for ImportError {
    fn from(cause: T) -> Self {
        Self {
            cause: cause.to_string(),
            help: "export the policy again, with inputs of shape (batch, observations)",
        }
    }
}

impl Network {
    /// Reads the ONNX file at `path`, and any side files that it names.
    ///
    /// The actions are the graph output named `output`, by default the first. The observations are the
    /// graph inputs that it depends on, flattened and in order. Nodes that it does not depend on are ignored.
    ///
    /// # Errors
    /// If a file cannot be read, or the graph needs an unsupported operator, which the message names.
    pub fn from_onnx(path: impl AsRef<Path>, output: Option<&str>) -> Result<Self, Error> {
        let path = path.as_ref();
        read_function(path, output).map(Self).map_err(|ImportError { cause, help }| {
            Error::input(format!("cannot import {}: {cause:.300}", path.display()), help)
        })
    }
}

/// The paths of the side files that the ONNX file at `path` names, followed by `path`.
pub fn list_onnx_source_paths(path: &Path) -> Vec<PathBuf> {
    let bytes = read_limited(path, MAX_FILE_BYTES).unwrap_or_default();
    let graph = Model::decode(&bytes[..]).ok().and_then(|model| model.graph).unwrap_or_default();
    let attributes = graph.node.iter().flat_map(|node| &node.attribute);
    let tensors = graph.initializer.iter().chain(attributes.flat_map(|attribute| &attribute.t));
    let properties = tensors.flat_map(|tensor| &tensor.external_data);
    let locations = properties.filter(|property| property.key == "location");
    let side_files = locations.map(|location| get_directory(path).join(&location.value));
    side_files.chain([path.to_owned()]).collect()
}

fn get_directory(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new(""))
}

fn is_standard_domain(domain: &str) -> bool {
    matches!(domain, "" | "ai.onnx")
}

fn read_function(path: &Path, requested_output: Option<&str>) -> Result<Function, ImportError> {
    let graph = read_graph(path)?;
    let output_name = find_output(&graph, requested_output)?;
    let (observations, actions) = evaluate_graph(&graph, output_name, get_directory(path))?;
    if actions.is_empty() {
        return Err("its output is empty".into());
    }
    Ok(Function::new(observations, actions.into_iter().collect()))
}

fn read_graph(path: &Path) -> Result<Graph, ImportError> {
    let bytes = read_limited(path, MAX_FILE_BYTES).map_err(|error| ImportError {
        cause: error.to_string(),
        help: "give the path of an ONNX file",
    })?;
    let Ok(Model { graph: Some(graph), opset_import, .. }) = Model::decode(&bytes[..]) else {
        return Err(ImportError {
            cause: "it is damaged, or not an ONNX file".to_owned(),
            help: "files of torch and Stable-Baselines3 hold pickles, which Trimtab never reads; export them to ONNX, or use `Controller.from_sb3` in Python",
        });
    };
    let mut opsets = opset_import.iter();
    if !opsets.any(|opset| is_standard_domain(&opset.domain) && opset.version >= MIN_OPSET_VERSION)
    {
        return Err(format!("it does not use operator set {MIN_OPSET_VERSION} or later").into());
    }
    Ok(graph)
}

/// The name of the `requested` output, or of the first.
fn find_output<'a>(graph: &'a Graph, requested: Option<&str>) -> Result<&'a str, ImportError> {
    let names: Vec<_> = graph.output.iter().map(|output| output.name.as_str()).collect();
    let found = names.iter().find(|name| requested.is_none_or(|requested| requested == **name));
    found.copied().ok_or_else(|| ImportError {
        cause: format!("it has no output `{:.60}`, only {names:?}", requested.unwrap_or_default()),
        help: "name the one that holds the actions",
    })
}

/// The nodes that the value `output_name` depends on, in topological order, and the names of the values
/// that it depends on.
fn find_dependencies<'a>(
    graph: &'a Graph,
    output_name: &'a str,
) -> (Vec<&'a Node>, HashSet<&'a str>) {
    let mut required_names = HashSet::from([output_name]);
    let mut nodes = Vec::new();
    // ONNX stores the nodes in topological order.
    for node in graph.node.iter().rev() {
        if node.output.iter().any(|name| !name.is_empty() && required_names.contains(name.as_str()))
        {
            required_names.extend(node.input.iter().map(String::as_str));
            nodes.push(node);
        }
    }
    nodes.reverse();
    (nodes, required_names)
}

/// The tensors computed so far, by name, with a limit on their total size.
struct ValueTable<'a> {
    tensors: HashMap<&'a str, Tensor>,
    remaining_entries: usize,
}

impl<'a> ValueTable<'a> {
    fn insert(&mut self, name: &'a str, tensor: Tensor) -> Result<(), ImportError> {
        self.remaining_entries =
            self.remaining_entries.checked_sub(tensor.len()).ok_or_else(report_too_large)?;
        self.tensors.insert(name, tensor);
        Ok(())
    }

    /// Inserts a tensor of new symbols for each of `inputs`, and returns all those symbols in order.
    fn insert_inputs(&mut self, inputs: &[&'a ValueInfo]) -> Result<Vec<Expr>, ImportError> {
        let mut all_symbols = Vec::new();
        for input in inputs {
            let shape = infer_input_shape(input, inputs.len() > 1)?;
            let symbols = create_symbols(count_entries(&shape)?);
            all_symbols.extend_from_slice(&symbols);
            self.insert(&input.name, Tensor::from_shape_vec(shape, symbols)?)?;
        }
        Ok(all_symbols)
    }
}

/// The symbols of the graph's inputs, and the value `output_name` in terms of them.
fn evaluate_graph(
    graph: &Graph,
    output_name: &str,
    directory: &Path,
) -> Result<(Vec<Expr>, Tensor), ImportError> {
    let (nodes, required_names) = find_dependencies(graph, output_name);
    let mut values =
        ValueTable { tensors: HashMap::new(), remaining_entries: 2 * MAX_WEIGHT_COUNT };
    let mut integer_names = HashSet::new();
    for initializer in &graph.initializer {
        let name = initializer.name.as_str();
        if required_names.contains(name) {
            values.insert(name, initializer.decode_tensor(directory)?)?;
        }
        if is_integer(initializer.data_type.into()) {
            integer_names.insert(name);
        }
    }
    let is_unbound =
        |name: &str| required_names.contains(name) && !values.tensors.contains_key(name);
    let inputs: Vec<_> = graph.input.iter().filter(|input| is_unbound(&input.name)).collect();
    let observations = values.insert_inputs(&inputs)?;
    if observations.is_empty() {
        return Err("its actions depend on no input".into());
    }

    for node in nodes {
        let has_integer_outputs = has_integer_outputs(node, &integer_names);
        if has_integer_outputs {
            integer_names.extend(node.output.iter().map(String::as_str));
        }
        let inputs = node.input.iter().map(|name| values.tensors.get(name.as_str())).collect();
        let outputs = NodeCall { node, inputs, directory, has_integer_outputs }.evaluate()?;
        for (name, output) in node.output.iter().zip(outputs).filter(|(name, _)| !name.is_empty()) {
            values.insert(name, output)?;
        }
    }
    Ok((observations, values.tensors.remove(output_name).ok_or("no node computes its output")?))
}

/// The shape of `input` for a batch size of one. The first of several axes is the batch axis. So is a
/// single symbolic axis, if the graph has other inputs.
fn infer_input_shape(input: &ValueInfo, has_other_inputs: bool) -> Result<Vec<usize>, ImportError> {
    let declared = input.get_shape().ok_or("its input has no shape")?;
    let infer_length = |(axis, length): (usize, &Option<i64>)| match length {
        Some(length @ 2..) if axis == 0 && declared.len() > 1 => {
            Err(format!("its input is a fixed batch of {length}"))
        }
        Some(length @ 1..) => Ok(*length as usize),
        _ if axis == 0 && (declared.len() > 1 || has_other_inputs) => Ok(1),
        _ => Err("the number of its observations is not fixed".to_owned()),
    };
    Ok(declared.iter().enumerate().map(infer_length).collect::<Result<_, _>>()?)
}

/// The number of entries in a tensor of this `shape`, or an error if it is too large to allocate.
fn count_entries(shape: &[usize]) -> Result<usize, ImportError> {
    let bound = shape.iter().fold(1_usize, |count, length| count.saturating_mul(*length.max(&1)));
    if bound <= MAX_WEIGHT_COUNT { Ok(shape.iter().product()) } else { Err(report_too_large()) }
}

fn report_too_large() -> ImportError {
    ImportError {
        cause: format!("it is larger than the limit of {MAX_WEIGHT_COUNT} numbers"),
        help: "distil it into a smaller network",
    }
}
