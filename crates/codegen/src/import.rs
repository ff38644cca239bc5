//! Networks that were trained by other libraries.

mod activation;
mod layers;
#[cfg(feature = "onnx")]
mod onnx;

pub use activation::Activation;
pub use layers::Layer;
#[cfg(feature = "onnx")]
pub use onnx::list_onnx_source_paths;
use trimtab_graph::Function;

/// The maximum number of weights in an imported network.
pub const MAX_WEIGHT_COUNT: usize = 1 << 23;

/// A stateless function from observations to actions.
#[derive(Clone)]
pub struct Network(Function);

impl Network {
    /// The actions as a symbolic function of the observations.
    pub fn as_function(&self) -> &Function {
        &self.0
    }
}
