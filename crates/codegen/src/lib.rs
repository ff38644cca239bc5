//! Programs to C, Rust and ONNX, and networks from ONNX or from a list of layers.
//!
//! [`generate_code`] turns a [`ControllerSpec`] into the files of a [`Target`], in memory. Each export
//! carries a self-test: a sequence of readings with the results that the interpreter computes for them.
//! A [`Network`] is an imported function from observations to actions.
//!
//! The default feature `onnx` adds the ONNX writer and reader.

mod export;
mod import;
#[cfg(feature = "onnx")]
mod onnx_proto;

pub use export::{
    ControllerSpec, GENERATED_MARKER, GeneratedCode, GeneratedFile, InputMetadata, MemoryFootprint,
    Metadata, SelfTestReadings, Target, generate_code,
};
#[cfg(feature = "onnx")]
pub use import::list_onnx_source_paths;
pub use import::{Activation, Layer, MAX_WEIGHT_COUNT, Network};
