//! A multilayer perceptron, with forward- and reverse-mode derivatives.

use std::ops::Range;

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};
use trimtab_graph::{Expr, Real, Unary, apply_dense, detect_simd_level};
use trimtab_sim::Stream;

use crate::nn::buffer::{Buffer, LINE, TILE, pad_to_line};
use crate::nn::kernel::{Epilogue, Product, list_column_offsets, load, splat, store};
use crate::nn::scaling::Scaling;
use crate::nn::transpose::tile_to_records;

/// The nonlinearity of hidden layers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Activation {
    /// `tanh x`.
    Tanh,
    /// `max(x, 0)`.
    Relu,
}

/// A layer's index ranges in the parameter buffer: one padded row of weights per output, then the
/// biases.
#[derive(Clone, Serialize, Deserialize)]
struct Layer {
    #[serde(rename = "inputs")]
    input_count: usize,
    #[serde(rename = "outputs")]
    output_count: usize,
    weights: Range<usize>,
    biases: Range<usize>,
}

impl Layer {
    /// The product `biases + W·layer_input` for one tile, with the weights and biases from
    /// `parameters`.
    #[inline(always)]
    fn build_product<'a>(
        &self,
        parameters: &'a [f32],
        layer_input: &'a [f32],
        sample_count: usize,
    ) -> Product<'a, false> {
        Product {
            a: &parameters[self.weights.clone()],
            a_first_row: 0,
            a_stride: pad_to_line(self.input_count),
            b: layer_input,
            biases: &parameters[self.biases.clone()],
            b_stride: TILE,
            c_stride: TILE,
            row_count: self.output_count,
            depth: self.input_count,
            column_count: pad_to_line(sample_count),
        }
    }

    /// The product `Wᵀ·gradients`, for the inputs from `first_input` on.
    #[inline(always)]
    fn build_transposed_product<'a>(
        &self,
        parameters: &'a [f32],
        first_input: usize,
        gradients: &'a [f32],
        sample_count: usize,
    ) -> Product<'a, true> {
        Product {
            a: &parameters[self.weights.clone()],
            a_first_row: first_input,
            a_stride: pad_to_line(self.input_count),
            b: gradients,
            biases: &[],
            b_stride: TILE,
            c_stride: TILE,
            row_count: self.input_count - first_input,
            depth: self.output_count,
            column_count: pad_to_line(sample_count),
        }
    }
}

/// Dense layers, the last of them linear, and *free parameters* that only the loss reads, such as
/// log standard deviations.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Network {
    layers: Vec<Layer>,
    pub(crate) activation: Activation,
    #[serde(rename = "free")]
    pub(crate) free_parameters: Range<usize>,
    pub(crate) parameters: Buffer,
}

/// Each layer's activations for one tile. The backward pass overwrites them with gradients.
pub(crate) struct Workspace {
    tiles: Vec<Buffer>,
    records: Buffer,
}

impl Workspace {
    pub(crate) fn output_mut(&mut self) -> &mut [f32] {
        self.tiles.last_mut().expect("a network has a layer")
    }
}

impl Network {
    /// Draws Gaussian weights of variance 1/fan-in, scaled by `output_gain` in the last layer.
    pub(crate) fn new(
        widths: &[usize],
        activation: Activation,
        output_gain: f32,
        free_parameters: &[f32],
        stream: &mut Stream,
    ) -> Self {
        let mut end = 0;
        let mut allocate = |count: usize| {
            let start = end;
            end += pad_to_line(count);
            start..start + count
        };
        let build_layer = |pair: &[usize]| {
            let input_count = pair[0];
            let output_count = pair[1];
            Layer {
                input_count,
                output_count,
                weights: allocate(pad_to_line(input_count) * output_count),
                biases: allocate(output_count),
            }
        };
        let layers: Vec<_> = widths.windows(2).map(build_layer).collect();
        let free_range = allocate(free_parameters.len());
        let mut parameters = Buffer::zeros(end);
        parameters[free_range.clone()].copy_from_slice(free_parameters);
        for (index, layer) in layers.iter().enumerate() {
            let gain = if index + 1 == layers.len() { output_gain } else { 1.0 };
            let deviation = gain / (layer.input_count as f32).sqrt();
            for row in parameters[layer.weights.clone()].chunks_mut(pad_to_line(layer.input_count))
            {
                row[..layer.input_count]
                    .fill_with(|| deviation * stream.sample::<f32, _>(StandardNormal));
            }
        }
        Self { layers, activation, free_parameters: free_range, parameters }
    }

    /// Adjusts the first layer so that the function is unchanged when input scalings go from `old`
    /// to `new`.
    pub(crate) fn rescale_inputs(&mut self, old: &[Scaling], new: &[Scaling]) {
        let Layer { input_count, ref weights, ref biases, .. } = self.layers[0];
        let (row_count, biases) =
            self.parameters[weights.start..biases.end].split_at_mut(weights.len());
        for (row, bias) in row_count.chunks_mut(pad_to_line(input_count)).zip(biases) {
            for ((weight, old), new) in row.iter_mut().zip(old).zip(new) {
                *bias += *weight * old.gain * (new.mean - old.mean);
                *weight *= old.gain / new.gain;
            }
        }
    }

    /// Adjusts the last layer so that the function is unchanged when the output scaling goes from
    /// `old` to `new`.
    pub(crate) fn rescale_outputs(&mut self, old: Scaling, new: Scaling) {
        let last = self.layers.last().expect("a network has a layer");
        self.parameters[last.weights.clone()]
            .iter_mut()
            .for_each(|weight| *weight *= new.gain / old.gain);
        self.parameters[last.biases.clone()]
            .iter_mut()
            .for_each(|bias| *bias = (old.unscale(*bias) - new.mean) * new.gain);
    }

    /// Polyak averaging: `θ ← θ + τ(θ_source − θ)`.
    pub(crate) fn soft_update(&mut self, source: &Self, tau: f32) {
        dispatch!(detect_simd_level(), _ => {
            for (target, source) in self.parameters.iter_mut().zip(source.parameters.iter()) {
                *target += tau * (source - *target);
            }
        });
    }

    pub(crate) fn input_count(&self) -> usize {
        self.layers[0].input_count
    }

    /// The input count, padded weight rows and biases of each layer.
    pub(crate) fn layers(&self) -> impl Iterator<Item = (usize, &[f32], &[f32])> {
        self.layers.iter().map(|layer| {
            (
                layer.input_count,
                &self.parameters[layer.weights.clone()],
                &self.parameters[layer.biases.clone()],
            )
        })
    }

    pub(crate) fn output_biases_mut(&mut self) -> &mut [f32] {
        &mut self.parameters[self.layers.last().expect("a network has a layer").biases.clone()]
    }

    pub(crate) fn free_parameters(&self) -> &[f32] {
        &self.parameters[self.free_parameters.clone()]
    }

    pub(crate) fn create_workspace(&self) -> Workspace {
        let max_width = self
            .layers
            .iter()
            .map(|layer| pad_to_line(layer.input_count.max(layer.output_count)))
            .max()
            .unwrap_or(0);
        let tiles = self.layers.iter().map(|layer| Buffer::zero_tile(layer.output_count)).collect();
        Workspace { tiles, records: Buffer::zeros((TILE + LINE) * max_width) }
    }

    /// Computes the output for the first `sample_count` columns of the tile `input`.
    pub(crate) fn forward<'w, S: Simd>(
        &self,
        simd: S,
        input: &[f32],
        sample_count: usize,
        workspace: &'w mut Workspace,
    ) -> &'w mut [f32] {
        let mut layer_input = input;
        for (index, (layer, tile)) in self.layers.iter().zip(&mut workspace.tiles).enumerate() {
            let product = layer.build_product(&self.parameters, layer_input, sample_count);
            match self.activation {
                _ if index + 1 == self.layers.len() => product.write(simd, tile, Linear),
                Activation::Tanh => product.write(simd, tile, Tanh),
                Activation::Relu => product.write(simd, tile, Relu),
            }
            layer_input = tile;
        }
        workspace.output_mut()
    }

    /// The Jacobian–vector product: the derivative of the output along the parameter `direction`.
    #[inline(always)]
    pub(crate) fn jvp<'w, S: Simd>(
        &self,
        simd: S,
        input: &[f32],
        sample_count: usize,
        direction: &[f32],
        [values, tangents]: &'w mut [Workspace; 2],
    ) -> &'w [f32] {
        self.forward(simd, input, sample_count, values);
        for (index, layer) in self.layers.iter().enumerate() {
            let (lower, upper) = tangents.tiles.split_at_mut(index);
            let tangent = &mut upper[0];
            let layer_input =
                index.checked_sub(1).map_or(input, |layer_input| &values.tiles[layer_input]);
            layer.build_product(direction, layer_input, sample_count).write(simd, tangent, Linear);
            if let Some(input_tangent) = lower.last() {
                Product {
                    biases: &[],
                    ..layer.build_product(&self.parameters, input_tangent, sample_count)
                }
                .write(simd, tangent, Accumulate);
            }
            for row in (0..layer.output_count).filter(|_| index + 1 < self.layers.len()) {
                for offset in
                    list_column_offsets::<S>(sample_count).map(|offset| row * TILE + offset)
                {
                    let derivative = load(simd, tangent, offset);
                    let value = load(simd, &values.tiles[index], offset);
                    let scaled = match self.activation {
                        Activation::Tanh => TanhBackward::apply(derivative, value),
                        Activation::Relu => ReluBackward::apply(derivative, value),
                    };
                    store(scaled, tangent, offset);
                }
            }
        }
        tangents.output_mut()
    }

    /// Adds the parameter gradient to `gradient`. The output tile of [`forward`](Self::forward)
    /// must hold ∂loss/∂output, with zeros from `sample_count` to the next whole line.
    #[inline(always)]
    pub(crate) fn backward<S: Simd>(
        &self,
        simd: S,
        input: &[f32],
        sample_count: usize,
        workspace: &mut Workspace,
        gradient: &mut [f32],
    ) {
        for (index, layer) in self.layers.iter().enumerate().rev() {
            let (lower, upper) = workspace.tiles.split_at_mut(index);
            let gradients = &upper[0][..];
            let stride = pad_to_line(layer.input_count);
            let layer_input = &lower.last().map_or(input, |tile| tile)[..layer.input_count * TILE];

            for (bias, row) in gradient[layer.biases.clone()].iter_mut().zip(gradients.chunks(TILE))
            {
                let mut sum = splat(simd, 0.0);
                for offset in (0..sample_count).step_by(S::f32s::LEN) {
                    sum = sum + load(simd, row, offset);
                }
                *bias += sum.0.reduce_sum();
            }
            let weights = &mut gradient[layer.weights.clone()];
            let records = &mut workspace.records[..];
            if 2 * layer.input_count <= LINE.min(layer.output_count) {
                add_narrow_gradient(
                    simd,
                    layer,
                    gradients,
                    layer_input,
                    sample_count,
                    records,
                    weights,
                );
            } else {
                tile_to_records(simd, layer_input, sample_count, records, stride);
                build_sample_product(gradients, layer.output_count, records, stride, sample_count)
                    .write(simd, weights, Accumulate);
            }
            if let Some(layer_input) = lower.last_mut() {
                self.backpropagate_layer(simd, layer, gradients, sample_count, layer_input);
            }
        }
    }

    /// As [`backward`](Self::backward), but adds ∂loss/∂input, from `first_input` on, to the tile
    /// `gradients`.
    #[inline(always)]
    pub(crate) fn backward_to_inputs<S: Simd>(
        &self,
        simd: S,
        first_input: usize,
        sample_count: usize,
        workspace: &mut Workspace,
        gradients: &mut [f32],
    ) {
        for (index, layer) in self.layers.iter().enumerate().skip(1).rev() {
            let (lower, upper) = workspace.tiles.split_at_mut(index);
            self.backpropagate_layer(simd, layer, &upper[0], sample_count, &mut lower[index - 1]);
        }
        self.layers[0]
            .build_transposed_product(
                &self.parameters,
                first_input,
                &workspace.tiles[0],
                sample_count,
            )
            .write(simd, gradients, Accumulate);
    }

    /// Overwrites `layer_input` with the gradient with respect to its pre-activations.
    #[inline(always)]
    fn backpropagate_layer<S: Simd>(
        &self,
        simd: S,
        layer: &Layer,
        gradients: &[f32],
        sample_count: usize,
        layer_input: &mut [f32],
    ) {
        let product = layer.build_transposed_product(&self.parameters, 0, gradients, sample_count);
        match self.activation {
            Activation::Tanh => product.write(simd, layer_input, TanhBackward),
            Activation::Relu => product.write(simd, layer_input, ReluBackward),
        }
    }

    /// The network's outputs as symbolic expressions of `input`.
    pub(crate) fn build_expressions(&self, input: &[Expr]) -> Vec<Expr> {
        self.layers.iter().enumerate().fold(input.to_vec(), |layer_input, (index, layer)| {
            let weights = &self.parameters[layer.weights.clone()];
            let biases = self.parameters[layer.biases.clone()].iter().copied().map(f64::from);
            let activation = match self.activation {
                _ if index + 1 == self.layers.len() => Unary::Copy,
                Activation::Tanh => Unary::Tanh,
                Activation::Relu => Unary::Relu,
            };
            let weight =
                |o: usize, i: usize| weights[o * pad_to_line(layer.input_count) + i].into();
            apply_dense(&layer_input, weight, &biases.collect::<Vec<_>>(), activation)
        })
    }
}

/// The product `tile·records`, which sums over samples, for the first `row_count` rows of `tile`.
#[inline(always)]
fn build_sample_product<'a>(
    tile: &'a [f32],
    row_count: usize,
    records: &'a [f32],
    stride: usize,
    sample_count: usize,
) -> Product<'a, false> {
    Product {
        a: tile,
        a_first_row: 0,
        a_stride: TILE,
        b: records,
        biases: &[],
        b_stride: stride,
        c_stride: stride,
        row_count,
        depth: sample_count,
        column_count: stride,
    }
}

/// Adds the weight gradient of a layer with few inputs. Vectors run across the outputs, to stay
/// full.
#[inline(always)]
fn add_narrow_gradient<S: Simd>(
    simd: S,
    layer: &Layer,
    gradients: &[f32],
    layer_input: &[f32],
    sample_count: usize,
    scratch: &mut [f32],
    gradient: &mut [f32],
) {
    let stride = pad_to_line(layer.output_count);
    let (records, transposed) = scratch.split_at_mut(TILE * stride);
    tile_to_records(simd, gradients, sample_count, records, stride);
    build_sample_product(layer_input, layer.input_count, records, stride, sample_count)
        .write(simd, transposed, Linear);
    for (input, terms) in transposed.chunks(stride).take(layer.input_count).enumerate() {
        for (row, term) in gradient.chunks_exact_mut(LINE).zip(terms) {
            row[input] += term;
        }
    }
}

/// Declares [`Epilogue`] types, each as a function of the product's entry and the old value.
macro_rules! epilogues {
    ($($name:ident: |$sum:ident, $old:pat_param| $value:expr;)*) => {$(
        pub(crate) struct $name;
        impl Epilogue for $name {
            #[inline(always)]
            fn apply<R: Real>($sum: R, $old: R) -> R {
                $value
            }
        }
    )*};
}

epilogues! {
    Linear: |sum, _| sum;
    Tanh: |sum, _| sum.tanh();
    Relu: |sum, _| sum.max(sum.literal(0.0));
    Accumulate: |sum, old| sum + old;
    TanhBackward: |gradient, y| gradient * (-y).mul_add(y, y.literal(1.0));
    ReluBackward: |gradient, y| y.literal(0.0).if_less(y, gradient, y.literal(0.0));
}
