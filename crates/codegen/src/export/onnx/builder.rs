//! Construction of an ONNX graph, with equal nodes and equal initializers merged.

use std::collections::HashMap;
use std::f32::consts::LOG2_E;

use indexmap::IndexSet;
use trimtab_graph::Primitive;

use crate::onnx_proto::{Attribute, FLOAT, Graph, INT64, Node, TensorProto, ValueInfo};

/// An index into the builder's tensor names.
type TensorId = usize;

/// The name and the value of an integer attribute.
type IntAttribute = (&'static str, i64);

/// The symbolic content of a register.
#[derive(Clone, Copy)]
pub(super) enum Scalar {
    Constant(f32),
    /// Column `index` of a tensor of shape `(batch, row_len)`.
    Entry {
        tensor: TensorId,
        index: usize,
        row_len: usize,
    },
}

/// The columns of a `tensor` of shape `(batch, row_len)`.
pub(super) fn list_entries(tensor: TensorId, row_len: usize) -> Vec<Scalar> {
    (0..row_len).map(|index| Scalar::Entry { tensor, index, row_len }).collect()
}

#[derive(PartialEq, Eq, Hash)]
struct Operation {
    op_type: &'static str,
    arguments: Vec<TensorId>,
    attribute: Option<IntAttribute>,
}

pub(super) struct GraphBuilder {
    pub(super) graph: Graph,
    tensor_names: Vec<String>,
    node_cache: HashMap<Operation, TensorId>,
    /// By data type, shape and bytes.
    initializer_cache: HashMap<(i32, Vec<usize>, Vec<u8>), TensorId>,
    /// Zeros of shape `(batch, 1)`, which broadcast constants to the batch.
    batch_zeros: TensorId,
}

impl GraphBuilder {
    /// An empty graph, whose batch size is that of the input named `batch_input`.
    pub(super) fn new(batch_input: &str) -> Self {
        let mut builder = Self {
            graph: Graph::default(),
            tensor_names: Vec::new(),
            node_cache: HashMap::new(),
            initializer_cache: HashMap::new(),
            batch_zeros: 0,
        };
        let input = builder.register_name(batch_input.to_owned());
        let column = builder.add_gather(input, &[0], &[1], 1);
        let shape = builder.add_node("Shape", &[column], None);
        builder.batch_zeros = builder.add_node("ConstantOfShape", &[shape], None);
        builder
    }

    pub(super) fn add_input(&mut self, name: &str, row_len: usize) -> Vec<Scalar> {
        list_entries(self.register_name(name.to_owned()), row_len)
    }

    pub(super) fn add_output(&mut self, name: &str, values: &[Scalar], data_type: i32) {
        let arguments = vec![self.pack_tensor(values, &[values.len()], true)];
        let cast =
            Operation { op_type: "Cast", arguments, attribute: Some(("to", data_type.into())) };
        self.push_node(name.to_owned(), &cast);
        self.graph.output.push(ValueInfo::batch(name, data_type, values.len()));
    }

    fn register_name(&mut self, name: String) -> TensorId {
        self.tensor_names.push(name);
        self.tensor_names.len() - 1
    }

    fn push_node(&mut self, output_name: String, operation: &Operation) -> TensorId {
        let attribute = operation.attribute.map(|(name, value)| Attribute::integer(name, value));
        self.graph.node.push(Node {
            input: operation.arguments.iter().map(|id| self.tensor_names[*id].clone()).collect(),
            output: vec![output_name.clone()],
            op_type: operation.op_type.to_owned(),
            attribute: attribute.into_iter().collect(),
            ..Node::default()
        });
        self.register_name(output_name)
    }

    fn add_node(
        &mut self,
        op_type: &'static str,
        arguments: &[TensorId],
        attribute: Option<IntAttribute>,
    ) -> TensorId {
        let operation = Operation { op_type, arguments: arguments.to_vec(), attribute };
        if let Some(id) = self.node_cache.get(&operation) {
            return *id;
        }
        let id = self.push_node(format!("t{}", self.tensor_names.len()), &operation);
        self.node_cache.insert(operation, id);
        id
    }

    fn add_initializer(&mut self, data_type: i32, shape: &[usize], bytes: Vec<u8>) -> TensorId {
        let key = (data_type, shape.to_vec(), bytes);
        if let Some(id) = self.initializer_cache.get(&key) {
            return *id;
        }
        let name = format!("k{}", self.tensor_names.len());
        self.graph.initializer.push(TensorProto {
            dims: shape.iter().map(|len| *len as i64).collect(),
            data_type,
            name: name.clone(),
            raw_data: key.2.clone(),
            ..TensorProto::default()
        });
        let id = self.register_name(name);
        self.initializer_cache.insert(key, id);
        id
    }

    /// A constant of shape `(1, shape…)`.
    fn add_floats(&mut self, values: &[f32], shape: &[usize]) -> TensorId {
        let bytes = values.iter().flat_map(|value| value.to_le_bytes()).collect();
        self.add_initializer(FLOAT, &[&[1], shape].concat(), bytes)
    }

    fn add_indices(&mut self, indices: &[usize], shape: &[usize]) -> TensorId {
        let bytes = indices.iter().flat_map(|index| (*index as i64).to_le_bytes()).collect();
        self.add_initializer(INT64, shape, bytes)
    }

    fn add_gather(
        &mut self,
        data: TensorId,
        indices: &[usize],
        shape: &[usize],
        axis: i64,
    ) -> TensorId {
        let indices = self.add_indices(indices, shape);
        self.add_node("Gather", &[data, indices], Some(("axis", axis)))
    }

    /// `values` as a tensor of shape `(batch, shape…)`. If all are constants, its first axis has length 1
    /// unless `needs_batch_axis`.
    pub(super) fn pack_tensor(
        &mut self,
        values: &[Scalar],
        shape: &[usize],
        needs_batch_axis: bool,
    ) -> TensorId {
        let mut constants = Vec::new();
        let mut sources = IndexSet::new();
        for value in values {
            match *value {
                Scalar::Constant(constant) => constants.push(constant),
                Scalar::Entry { tensor, row_len, .. } => drop(sources.insert((tensor, row_len))),
            }
        }
        if sources.is_empty() && !needs_batch_axis {
            return self.add_floats(&constants, shape);
        }
        let mut parts = Vec::new();
        if !constants.is_empty() {
            // Subtraction preserves −0, which addition would not.
            let row = self.add_floats(&constants, &[constants.len()]);
            parts.push(self.add_node("Sub", &[row, self.batch_zeros], None));
        }
        let mut offsets = HashMap::new();
        let mut total_len = constants.len();
        for (tensor, row_len) in sources {
            parts.push(tensor);
            offsets.insert(tensor, total_len);
            total_len += row_len;
        }
        let concatenated = match parts[..] {
            [single] => single,
            _ => self.add_node("Concat", &parts, Some(("axis", 1))),
        };
        let mut constant_indices = 0..;
        let get_index = |value: &Scalar| match value {
            Scalar::Constant(_) => constant_indices.next().unwrap_or_default(),
            Scalar::Entry { tensor, index, .. } => offsets[tensor] + index,
        };
        let indices: Vec<_> = values.iter().map(get_index).collect();
        let is_identity = shape == [total_len] && indices.iter().copied().eq(0..total_len);
        if is_identity { concatenated } else { self.add_gather(concatenated, &indices, shape, 1) }
    }

    /// `c + a·b` for row-major matrices. `CumSum` keeps the order of summation, which `MatMul` would not.
    pub(super) fn add_product(
        &mut self,
        a: &[Scalar],
        b: &[Scalar],
        c: Option<Vec<Scalar>>,
        [rows, inner, columns]: [usize; 3],
    ) -> Vec<Scalar> {
        let c = c.unwrap_or(vec![Scalar::Constant(0.0); rows * columns]);
        if inner == 0 || c.is_empty() {
            return c;
        }
        let is_b_constant = b.iter().all(|entry| matches!(entry, Scalar::Constant(_)));
        let a = self.pack_tensor(a, &[rows, inner, 1], is_b_constant);
        let b = self.pack_tensor(b, &[1, inner, columns], false);
        let c = self.pack_tensor(&c, &[rows, 1, columns], true);
        let products = self.add_node("Mul", &[a, b], None);
        let terms = self.add_node("Concat", &[c, products], Some(("axis", 2)));
        let axis = self.add_indices(&[2], &[]);
        let partial_sums = self.add_node("CumSum", &[terms, axis], None);
        let sums = self.add_gather(partial_sums, &[inner], &[], 2);
        list_entries(self.add_node("Flatten", &[sums], Some(("axis", 1))), rows * columns)
    }

    pub(super) fn add_primitive(&mut self, op: Primitive, arguments: &[TensorId]) -> TensorId {
        let op_type = match op {
            Primitive::Literal(value) => return self.add_floats(&[value], &[1]),
            Primitive::IfLess | Primitive::IfAtMost => {
                let comparison = if op == Primitive::IfLess { "Less" } else { "LessOrEqual" };
                let condition = self.add_node(comparison, &arguments[..2], None);
                return self.add_node("Where", &[condition, arguments[2], arguments[3]], None);
            }
            Primitive::PowerOfTwo => {
                let two = self.add_floats(&[2.0], &[1]);
                return self.add_node("Pow", &[two, arguments[0]], None);
            }
            // Next to a power of two this may be off by one, which only changes how a logarithm rounds.
            Primitive::Exponent => {
                let ln = self.add_node("Log", arguments, None);
                let scale = self.add_floats(&[LOG2_E], &[1]);
                let log2 = self.add_node("Mul", &[ln, scale], None);
                return self.add_node("Floor", &[log2], None);
            }
            Primitive::Add => "Add",
            Primitive::Sub => "Sub",
            Primitive::Mul => "Mul",
            Primitive::Div => "Div",
            Primitive::Neg => "Neg",
            Primitive::Abs => "Abs",
            Primitive::Sqrt => "Sqrt",
            Primitive::Floor => "Floor",
        };
        self.add_node(op_type, arguments, None)
    }
}
