//! Forward passes through a network with fixed weights, optimised for small batches.

use fearless_simd::prelude::*;
use trimtab_graph::Real;

use crate::Activation;
use crate::nn::buffer::{Buffer, LINE, TILE, pad_to_line};
use crate::nn::kernel::{Product, list_column_offsets, load, splat};
use crate::nn::network::{Network, Relu, Tanh, Workspace};

/// Up to this batch size, SIMD vectors run across a layer's outputs instead of across samples.
const MAX_SMALL_BATCH: usize = 8;

/// A network with buffers for repeated forward passes.
pub(crate) struct InferenceNetwork<'a> {
    network: &'a Network,
    workspace: Workspace,
    /// For each hidden layer: its biases, then one row of weights per input.
    transposed_layers: Vec<Buffer>,
    /// For each layer and sample: a constant 1 for the biases, then the line-aligned inputs. It is
    /// empty for large batches.
    inputs: Vec<Buffer>,
}

fn compute_stride(width: usize) -> usize {
    LINE + pad_to_line(width)
}

impl<'a> InferenceNetwork<'a> {
    /// Prepares `network` for batches of at most `sample_count` samples.
    pub(crate) fn new(network: &'a Network, sample_count: usize) -> Self {
        let mut transposed_layers = Vec::new();
        let mut inputs = Vec::new();
        for (width, weights, biases) in network.layers().filter(|_| sample_count <= MAX_SMALL_BATCH)
        {
            let outputs = pad_to_line(biases.len());
            let mut layer_input = Buffer::zeros(MAX_SMALL_BATCH * compute_stride(width));
            let mut matrix = Buffer::zeros((1 + width) * outputs);
            matrix[..biases.len()].copy_from_slice(biases);
            for (output, row) in weights.chunks(pad_to_line(width)).enumerate() {
                (0..width).for_each(|input| matrix[(1 + input) * outputs + output] = row[input]);
            }
            layer_input.chunks_mut(compute_stride(width)).for_each(|sample| sample[LINE - 1] = 1.0);
            transposed_layers.push(matrix);
            inputs.push(layer_input);
        }
        transposed_layers.pop();
        Self { network, workspace: network.create_workspace(), transposed_layers, inputs }
    }

    /// As [`Network::forward`].
    #[inline(always)]
    pub(crate) fn forward<S: Simd>(
        &mut self,
        simd: S,
        input: &[f32],
        sample_count: usize,
    ) -> &mut [f32] {
        let Some(first_layer_input) = self.inputs.first_mut() else {
            return self.network.forward(simd, input, sample_count, &mut self.workspace);
        };
        for row in 0..self.network.input_count() {
            for sample in 0..sample_count {
                first_layer_input
                    [sample * compute_stride(self.network.input_count()) + LINE + row] =
                    input[row * TILE + sample];
            }
        }
        let mut layers = self.network.layers();
        for (index, (matrix, (width, _, biases))) in
            self.transposed_layers.iter().zip(&mut layers).enumerate()
        {
            let (lower, upper) = self.inputs.split_at_mut(index + 1);
            let product = Product::<false> {
                a: &lower[index][LINE - 1..],
                a_stride: compute_stride(width),
                a_first_row: 0,
                b: matrix,
                biases: &[],
                b_stride: pad_to_line(biases.len()),
                c_stride: compute_stride(biases.len()),
                row_count: sample_count,
                depth: 1 + width,
                column_count: pad_to_line(biases.len()),
            };
            match self.network.activation {
                Activation::Tanh => product.write(simd, &mut upper[0][LINE..], Tanh),
                Activation::Relu => product.write(simd, &mut upper[0][LINE..], Relu),
            }
        }

        let (width, weights, biases) = layers.next().expect("a network has a last layer");
        let last_layer_input = &self.inputs[self.transposed_layers.len()];
        let output = self.workspace.output_mut();
        for (row, bias) in biases.iter().enumerate() {
            for sample in 0..sample_count {
                let weights = &weights[row * pad_to_line(width)..];
                let layer_input = &last_layer_input[sample * compute_stride(width) + LINE..];
                let mut sum = splat(simd, 0.0);
                for offset in list_column_offsets::<S>(width) {
                    sum = load(simd, weights, offset).mul_add(load(simd, layer_input, offset), sum);
                }
                output[row * TILE + sample] = bias + sum.0.reduce_sum();
            }
        }
        output
    }
}
