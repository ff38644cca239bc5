//! Small graphs with one input `y` of shape `(batch, 3)`, whose last node gives the output.

use std::fs;
use std::path::Path;

use prost::Message;
use tempfile::tempdir;
use trimtab_graph::Compiled;
use trimtab_support::Result;

use crate::onnx_proto::{
    Attribute, EXTERNAL_LOCATION, FLOAT, Graph, INT64, KeyValue, Model, Node, OperatorSet,
    TensorProto, ValueInfo,
};
use crate::{Network, list_onnx_source_paths};

const Y: [f64; 3] = [1.0, -2.0, 4.0];

fn build_node(op_type: &str, inputs: &[&str], output: &str, attributes: &[(&str, i64)]) -> Node {
    Node {
        op_type: op_type.to_owned(),
        input: inputs.iter().map(|name| (*name).to_owned()).collect(),
        output: vec![output.to_owned()],
        attribute: attributes
            .iter()
            .map(|(name, value)| Attribute::integer(name, *value))
            .collect(),
        ..Node::default()
    }
}

fn build_floats(name: &str, dims: &[i64], values: &[f32]) -> TensorProto {
    TensorProto {
        name: name.to_owned(),
        dims: dims.to_vec(),
        data_type: FLOAT,
        float_data: values.to_vec(),
        ..TensorProto::default()
    }
}

fn build_integers(name: &str, values: &[i64]) -> TensorProto {
    let tensor = build_floats(name, &[values.len() as i64], &[]);
    TensorProto { data_type: INT64, int64_data: values.to_vec(), ..tensor }
}

/// Writes the graph to `path`, imports it, and evaluates it at [`Y`].
fn evaluate_at(path: &Path, node: Vec<Node>, initializer: Vec<TensorProto>) -> Result<Vec<f64>> {
    let graph = Graph {
        input: vec![ValueInfo::batch("y", FLOAT, Y.len())],
        output: vec![ValueInfo::batch(&node.last().unwrap().output[0], FLOAT, 1)],
        node,
        initializer,
        ..Graph::default()
    };
    let opset_import = vec![OperatorSet { domain: String::new(), version: 17 }];
    fs::write(path, Model { graph: Some(graph), opset_import, ..Model::default() }.encode_to_vec())
        .unwrap();
    let function = Network::from_onnx(path, None)?.0;
    Ok(Compiled::new(function.inputs(), function.outputs()).evaluate(&Y))
}

fn evaluate(nodes: Vec<Node>, initializers: Vec<TensorProto>) -> Result<Vec<f64>> {
    evaluate_at(&tempdir().unwrap().path().join("model.onnx"), nodes, initializers)
}

#[test]
fn gemm_transposes_its_weights_and_adds_its_bias() {
    let nodes = vec![
        build_node("Gemm", &["y", "w", "b"], "hidden", &[("transB", 1)]),
        build_node("Relu", &["hidden"], "u", &[]),
    ];
    let weights = build_floats("w", &[2, 3], &[1.0, 2.0, 3.0, 1.0, 1.0, -1.0]);
    let bias = build_floats("b", &[2], &[0.5, 1.0]);
    assert_eq!(evaluate(nodes, vec![weights, bias]).unwrap(), [9.5, 0.0]);
}

#[test]
fn slice_concat_and_cumulative_sum_keep_their_order() {
    let nodes = vec![
        build_node("Slice", &["y", "minus_one", "minimum", "one", "minus_one"], "reversed", &[]),
        build_node("Concat", &["reversed", "y"], "joined", &[("axis", -1)]),
        build_node("CumSum", &["joined", "one"], "u", &[]),
    ];
    let constants = [("minus_one", -1), ("minimum", i64::MIN), ("one", 1)];
    let initializers = constants.map(|(name, value)| build_integers(name, &[value])).into();
    assert_eq!(evaluate(nodes, initializers).unwrap(), [4.0, 2.0, 3.0, 4.0, 2.0, 6.0]);
}

#[test]
fn invalid_graphs_are_rejected_with_their_cause() {
    for (op_type, constant, expected) in [
        ("Softmax", build_floats("k", &[], &[1.0]), "operator Softmax"),
        ("MatMul", build_floats("k", &[2, 1], &[1.0; 2]), "do not fit"),
        ("Expand", build_integers("k", &[1 << 40, 1]), "larger than the limit"),
        ("Mul", build_floats("k", &[], &[f32::NAN]), "NaN"),
        ("Mul", build_floats("k", &[3], &[1.0]), "incomplete"),
        ("Mul", build_floats("other", &[], &[1.0]), "no earlier node computes"),
    ] {
        let error =
            evaluate(vec![build_node(op_type, &["y", "k"], "u", &[])], vec![constant]).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn side_files_are_read_only_from_the_model_directory() {
    let root = tempdir().unwrap();
    let path = root.path().join("models/model.onnx");
    fs::create_dir(root.path().join("models")).unwrap();
    for side_file in ["models/gain.bin", "gain.bin"] {
        fs::write(root.path().join(side_file), 2.0_f32.to_le_bytes()).unwrap();
    }
    let evaluate_with_location = |location: &str| {
        let gain = TensorProto {
            data_location: EXTERNAL_LOCATION,
            external_data: vec![KeyValue {
                key: "location".to_owned(),
                value: location.to_owned(),
            }],
            ..build_floats("gain", &[], &[])
        };
        evaluate_at(&path, vec![build_node("Mul", &["y", "gain"], "u", &[])], vec![gain])
    };
    assert_eq!(evaluate_with_location("gain.bin").unwrap(), [2.0, -4.0, 8.0]);
    assert_eq!(list_onnx_source_paths(&path), [root.path().join("models/gain.bin"), path.clone()]);
    let error = evaluate_with_location("../gain.bin").unwrap_err();
    assert!(error.to_string().contains("outside the model's directory"), "{error}");
}
