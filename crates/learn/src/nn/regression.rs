//! Least-squares regression with a network, for forward models (2.16).

use trimtab_graph::Expr;
use trimtab_sim::{Purpose, Seed};

use super::buffer::pad_to_line;
use super::network::{Activation, Network};
use super::optimiser::{Schedule, TrainableNetwork};
use super::scaling::{Moments, Scaling};
use super::squared_error::SquaredError;
use crate::DivergenceError;

const HIDDEN_WIDTHS: [usize; 2] = [64, 64];
const MINIBATCH_SIZE: usize = 128;
const INITIAL_LEARNING_RATE: f32 = 4e-3;
/// The number of stages of a fit. Each has a lower learning rate than the one before.
const STAGE_COUNT: usize = 20;
const STEPS_PER_STAGE: usize = 1000;

/// A network fitted to examples, with the scalings of its inputs and outputs.
#[derive(Clone)]
pub struct Regression {
    input_scalings: Vec<Scaling>,
    network: Network,
    output_scalings: Vec<Scaling>,
}

impl Regression {
    /// Fits a network to `examples`. Each holds `input_count` inputs, then the outputs.
    ///
    /// # Errors
    /// If the loss is not finite.
    ///
    /// # Panics
    /// If `examples` is empty.
    pub fn fit(
        examples: &[Vec<f32>],
        input_count: usize,
        seed: Seed,
    ) -> Result<Self, DivergenceError> {
        let width = examples[0].len();
        let extract_column =
            |field: usize| examples.iter().map(|example| example[field]).collect::<Vec<_>>();
        let scalings: Vec<_> = (0..width)
            .map(|field| Moments::from_values(&extract_column(field)).to_scaling())
            .collect();
        let mut records = vec![0.0; examples.len() * pad_to_line(width)];
        for (record, example) in records.chunks_mut(pad_to_line(width)).zip(examples) {
            record[..width].copy_from_slice(example);
            record
                .iter_mut()
                .zip(&scalings[..input_count])
                .for_each(|(value, scaling)| *value = scaling.apply_clipped(*value));
        }

        let widths = [&[input_count], &HIDDEN_WIDTHS[..], &[width - input_count]].concat();
        let stream = &mut seed.create_stream(Purpose::Weights, 0);
        let mut trainable =
            TrainableNetwork::new(Network::new(&widths, Activation::Tanh, 0.3, &[], stream));
        let loss = SquaredError { first_target: input_count, scalings: &scalings[input_count..] };
        for stage in 0..STAGE_COUNT {
            let epochs = STEPS_PER_STAGE.div_ceil(examples.len().div_ceil(MINIBATCH_SIZE));
            let learning_rate =
                INITIAL_LEARNING_RATE * (1.0 - stage as f32 / STAGE_COUNT as f32).powi(2);
            trainable
                .fit(
                    records.chunks(pad_to_line(width)).collect(),
                    &loss,
                    Schedule { epochs, minibatch_size: MINIBATCH_SIZE, learning_rate },
                    stream,
                )
                .ok_or(DivergenceError { network: "model", steps: examples.len() as u64 })?;
        }
        Ok(Self {
            input_scalings: scalings[..input_count].to_vec(),
            network: trainable.network,
            output_scalings: scalings[input_count..].to_vec(),
        })
    }

    /// The predictions as symbolic expressions of `inputs`.
    pub fn build_expressions(&self, inputs: &[Expr]) -> Vec<Expr> {
        let scaled: Vec<_> = self
            .input_scalings
            .iter()
            .zip(inputs)
            .map(|(scaling, input)| scaling.build_clipped_expression(input))
            .collect();
        let unscale = |(output, scaling): (Expr, &Scaling)| {
            output / f64::from(scaling.gain) + f64::from(scaling.mean)
        };
        self.network
            .build_expressions(&scaled)
            .into_iter()
            .zip(&self.output_scalings)
            .map(unscale)
            .collect()
    }
}
