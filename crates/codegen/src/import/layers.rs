//! A network from a sequence of layers.

use serde::Deserialize;
use trimtab_graph::{Expr, Function, Unary, apply_dense, create_symbols};

use super::activation::{leaky_relu, standardise};
use super::{Activation, MAX_WEIGHT_COUNT, Network};
use trimtab_support::validate::check_count_range;
use trimtab_support::{Error, Result};

/// One layer of a multilayer perceptron.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[expect(missing_docs, reason = "the formulas name the fields")]
pub enum Layer {
    /// `weights·x + bias`, with a row of weights for each output.
    Dense { weights: Vec<Vec<f64>>, bias: Vec<f64> },
    /// An elementwise function.
    Activation(Activation),
    /// `slopes·x` below zero, with a slope for each value or one for all.
    Prelu { slopes: Vec<f64> },
    /// `scale·(x − mean x)/√(variance x + epsilon) + shift`, over the values of the layer.
    LayerNorm { scale: Vec<f64>, shift: Vec<f64>, epsilon: f64 },
    /// The formula of `LayerNorm`, with a stored `mean` and `variance` for each value.
    BatchNorm { mean: Vec<f64>, variance: Vec<f64>, scale: Vec<f64>, shift: Vec<f64>, epsilon: f64 },
}

impl Network {
    /// The composition of `layers`, from the observations to the actions.
    ///
    /// # Errors
    /// If the sizes of consecutive layers differ, a parameter is not finite, or no layer is dense.
    pub fn from_layers(layers: &[Layer]) -> Result<Self> {
        let input_count = layers.iter().find_map(|layer| match layer {
            Layer::Dense { weights, .. } => weights.first().map(Vec::len),
            _ => None,
        });
        let input_count = input_count.ok_or_else(|| {
            Error::input("the network has no dense layer", "give it at least one")
        })?;
        check_parameters(layers)?;
        let observations = create_symbols(input_count);
        let mut x = observations.clone();
        for (number, layer) in (1..).zip(layers) {
            x = layer.apply(&x).filter(|outputs| !outputs.is_empty()).ok_or_else(|| {
                let message =
                    format!("layer {number} does not fit the {} values that it is given", x.len());
                Error::input(message, "check the sizes of its weights")
            })?;
        }
        Ok(Self(Function::new(observations, x)))
    }
}

fn check_parameters(layers: &[Layer]) -> Result<()> {
    let parameters = || layers.iter().flat_map(Layer::list_parameter_vectors).flatten();
    check_count_range("weights", parameters().count() as u64, MAX_WEIGHT_COUNT as u64)?;
    if parameters().all(|value| (*value as f32).is_finite()) {
        return Ok(());
    }
    Err(Error::input(
        "the network has a weight that is not finite",
        "its training may have diverged",
    ))
}

/// `scale·x + shift`, elementwise.
fn scale_and_shift(x: Vec<Expr>, scale: &[f64], shift: &[f64]) -> Vec<Expr> {
    x.into_iter().enumerate().map(|(i, x)| x * scale[i] + shift[i]).collect()
}

impl Layer {
    fn list_parameter_vectors(&self) -> Vec<&[f64]> {
        match self {
            Self::Dense { weights, bias } => {
                weights.iter().chain([bias]).map(Vec::as_slice).collect()
            }
            Self::Activation(_) => Vec::new(),
            Self::Prelu { slopes } => vec![slopes],
            Self::LayerNorm { scale, shift, .. } => vec![scale, shift],
            Self::BatchNorm { mean, variance, scale, shift, .. } => {
                vec![mean, variance, scale, shift]
            }
        }
    }

    /// The layer's outputs, or `None` if its parameters do not match the length of `x`.
    fn apply(&self, x: &[Expr]) -> Option<Vec<Expr>> {
        let sizes_match =
            self.list_parameter_vectors().iter().all(|vector| vector.len() == x.len());
        match self {
            Self::Dense { weights, bias } => {
                let is_valid =
                    weights.len() == bias.len() && weights.iter().all(|row| row.len() == x.len());
                is_valid.then(|| apply_dense(x, |o, i| weights[o][i], bias, Unary::Copy))
            }
            Self::Activation(activation) => Some(activation.apply(x)),
            Self::Prelu { slopes } => (sizes_match || slopes.len() == 1).then(|| {
                let pairs = x.iter().zip(slopes.iter().cycle());
                pairs.map(|(x, slope)| leaky_relu(x, &(*slope).into())).collect()
            }),
            Self::LayerNorm { scale, shift, epsilon } => {
                sizes_match.then(|| scale_and_shift(standardise(x, *epsilon), scale, shift))
            }
            Self::BatchNorm { mean, variance, scale, shift, epsilon } => sizes_match.then(|| {
                let standardised =
                    (0..x.len()).map(|i| (&x[i] - mean[i]) / (variance[i] + epsilon).sqrt());
                scale_and_shift(standardised.collect(), scale, shift)
            }),
        }
    }
}
