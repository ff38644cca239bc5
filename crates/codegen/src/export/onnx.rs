//! The ONNX target: a model `(y, state) → (u, next_state, status)`, each with a leading batch axis.
//!
//! The graph has the program's operations in their order, since a filter would amplify any other rounding.

mod builder;
mod translator;

use builder::GraphBuilder;
use prost::Message;
use serde::Serialize;
use translator::translate_program;
use trimtab_support::Result;

use super::self_test::SelfTest;
use super::{
    ControllerSpec, ExportContext, GENERATED_MARKER, GeneratedCode, GeneratedFile, Metadata,
};
use crate::onnx_proto::{FLOAT, Graph, INT32, KeyValue, Model, OperatorSet, ValueInfo};

const IR_VERSION: i64 = 8;
const OPSET_VERSION: i64 = 17;

/// The content of `NAME.json`. The model's metadata holds the same, without `self_test`.
#[derive(Serialize)]
struct Sidecar<'a> {
    comment: &'a str,
    #[serde(flatten)]
    metadata: &'a Metadata,
    initial_state: &'a [f32],
    #[serde(skip_serializing_if = "Option::is_none")]
    self_test: Option<&'a SelfTest>,
}

pub(super) fn generate(context: &ExportContext) -> Result<GeneratedCode> {
    let ExportContext { controller, prefix, self_test } = context;
    // A `Value` widens each `f32`, so that a reader in double precision gets the exact number.
    let create_sidecar = |self_test| {
        serde_json::json!(Sidecar {
            comment: GENERATED_MARKER,
            metadata: &controller.metadata,
            initial_state: controller.program.initial_state,
            self_test,
        })
    };
    let model = Model {
        ir_version: IR_VERSION,
        producer_name: GENERATED_MARKER.to_owned(),
        graph: Some(build_graph(controller, prefix)?),
        opset_import: vec![OperatorSet { domain: String::new(), version: OPSET_VERSION }],
        metadata_props: vec![KeyValue {
            key: "trimtab".to_owned(),
            value: create_sidecar(None).to_string(),
        }],
    };
    let sidecar = format!("{:#}\n", create_sidecar(Some(self_test)));
    let files = vec![
        GeneratedFile::new(format!("{prefix}.onnx"), model.encode_to_vec()),
        GeneratedFile::new(format!("{prefix}.json"), sidecar),
    ];
    Ok(GeneratedCode { files, footprint: None })
}

fn build_graph(controller: &ControllerSpec, name: &str) -> Result<Graph> {
    let state_count = controller.state_count();
    let measurement_count = controller.metadata.measurements.len();
    let mut builder = GraphBuilder::new("y");
    let state = builder.add_input("state", state_count);
    let y = builder.add_input("y", measurement_count);
    let outputs = translate_program(&mut builder, controller.program.step, [state, y].concat())?;
    let outputs = controller.split_outputs(&outputs);
    builder.add_output("u", outputs.u, FLOAT);
    builder.add_output("next_state", outputs.next_state, FLOAT);
    builder.add_output("status", &[outputs.status], INT32);
    let input = vec![
        ValueInfo::batch("y", FLOAT, measurement_count),
        ValueInfo::batch("state", FLOAT, state_count),
    ];
    Ok(Graph { name: name.to_owned(), input, ..builder.graph })
}
