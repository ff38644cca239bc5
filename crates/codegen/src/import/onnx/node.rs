//! Evaluation of one node, and access to its inputs and attributes.

use std::collections::HashSet;
use std::path::Path;

use super::{ImportError, Tensor, is_standard_domain};
use crate::onnx_proto::{Attribute, INT32, INT64, Node};

/// A node with the values of its inputs.
pub(super) struct NodeCall<'a> {
    pub(super) node: &'a Node,
    /// `None` for an optional input that is omitted.
    pub(super) inputs: Vec<Option<&'a Tensor>>,
    /// The directory of the model, which holds its side files.
    pub(super) directory: &'a Path,
    /// Whether the outputs have an integer type.
    pub(super) has_integer_outputs: bool,
}

pub(super) fn is_integer(data_type: i64) -> bool {
    matches!(i32::try_from(data_type), Ok(INT32 | INT64))
}

/// Whether the outputs of `node` have an integer type, given the names of the values that have one.
pub(super) fn has_integer_outputs(node: &Node, integer_names: &HashSet<&str>) -> bool {
    let is_integer_input =
        |index: usize| node.input.get(index).is_some_and(|name| integer_names.contains(&name[..]));
    let declares_integer = |attribute: &Attribute| match &attribute.name[..] {
        "to" => is_integer(attribute.i),
        "value" => attribute.t.as_ref().is_some_and(|tensor| is_integer(tensor.data_type.into())),
        name => name.starts_with("value_int"),
    };
    match &node.op_type[..] {
        "Shape" => true,
        "Cast" | "Constant" | "ConstantOfShape" => node.attribute.iter().any(declares_integer),
        "Where" => is_integer_input(1),
        _ => is_integer_input(0),
    }
}

impl NodeCall<'_> {
    /// The outputs of the node.
    pub(super) fn evaluate(&self) -> Result<Vec<Tensor>, ImportError> {
        let Node { name, op_type, .. } = self.node;
        let outputs =
            self.evaluate_if_supported().map_err(|ImportError { cause, help }| ImportError {
                cause: format!("its {op_type:.40} node `{name:.60}` fails: {cause}"),
                help,
            })?;
        let help = if op_type.starts_with("Random") {
            "export the deterministic policy, as with `deterministic=True`"
        } else {
            "a policy may have dense layers, the usual activations and normalisations, arithmetic and reshaping"
        };
        outputs.ok_or_else(|| ImportError {
            cause: format!("the operator {op_type:.40} (node `{name:.60}`) is not supported"),
            help,
        })
    }

    fn evaluate_if_supported(&self) -> Result<Option<Vec<Tensor>>, ImportError> {
        let mut inputs = self.node.input.iter().zip(&self.inputs);
        if inputs.any(|(name, value)| !name.is_empty() && value.is_none()) {
            return Err("no earlier node computes one of its inputs".into());
        }
        if !is_standard_domain(&self.node.domain) {
            return Ok(None);
        }
        match self.evaluate_arithmetic()? {
            Some(output) => Ok(Some(vec![output])),
            None => self.evaluate_shape_operator(),
        }
    }

    pub(super) fn get_optional_input(&self, index: usize) -> Option<&Tensor> {
        self.inputs.get(index).copied().flatten()
    }

    pub(super) fn get_input(&self, index: usize) -> Result<&Tensor, ImportError> {
        Ok(self.get_optional_input(index).ok_or("an input is missing")?)
    }

    pub(super) fn get_attribute(&self, name: &str) -> Option<&Attribute> {
        self.node.attribute.iter().find(|attribute| attribute.name == name)
    }

    pub(super) fn get_float(&self, name: &str, default: f64) -> f64 {
        self.get_attribute(name).map_or(default, |attribute| attribute.f.into())
    }

    pub(super) fn get_int(&self, name: &str, default: i64) -> i64 {
        self.get_attribute(name).map_or(default, |attribute| attribute.i)
    }

    /// A list of integers: the attribute `name` in early operator sets, and input `index` in later ones.
    pub(super) fn get_ints(
        &self,
        name: &str,
        index: usize,
    ) -> Result<Option<Vec<i64>>, ImportError> {
        let Some(tensor) = self.get_optional_input(index) else {
            return Ok(self.get_attribute(name).map(|attribute| attribute.ints.clone()));
        };
        let integers = tensor.iter().map(|value| {
            value.as_constant().filter(|value| value.fract() == 0.0).map(|value| value as i64)
        });
        Ok(Some(
            integers
                .collect::<Option<_>>()
                .ok_or(format!("its `{name}` are not constant integers"))?,
        ))
    }

    pub(super) fn get_required_ints(
        &self,
        name: &str,
        index: usize,
    ) -> Result<Vec<i64>, ImportError> {
        Ok(self.get_ints(name, index)?.ok_or(format!("it has no `{name}`"))?)
    }
}

/// `index` as a position in `0..count`. A negative `index` counts from the end.
pub(super) fn resolve_index(index: i64, count: usize) -> Result<usize, ImportError> {
    let from_start = if index < 0 { index.saturating_add(count as i64) } else { index };
    Ok(usize::try_from(from_start)
        .ok()
        .filter(|position| *position < count)
        .ok_or(format!("{index} is out of range"))?)
}
