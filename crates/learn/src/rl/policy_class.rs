//! A network as the policy class of a finite process.

use fearless_simd::dispatch;
use trimtab_graph::detect_simd_level;
use trimtab_mdp::CsrMatrix;
use trimtab_mdp::gradient::PolicyClass;
use trimtab_sim::{Purpose, Seed};

use crate::Activation;
use crate::nn::buffer::{Buffer, TILE};
use crate::nn::network::Network;

/// A policy class whose logits are the outputs of a tanh network on the state's features.
pub struct NeuralClass {
    features: CsrMatrix,
    network: Network,
    action_count: usize,
}

impl NeuralClass {
    /// A nearly uniform policy. `features` has a row for each state.
    pub fn new(
        features: CsrMatrix,
        hidden_widths: &[usize],
        action_count: usize,
        seed: Seed,
    ) -> Self {
        let widths = [&[features.column_count()], hidden_widths, &[action_count]].concat();
        let network = Network::new(
            &widths,
            Activation::Tanh,
            0.3,
            &[],
            &mut seed.create_stream(Purpose::Weights, 0),
        );
        // The initial weights assume inputs with a mean square of 1.
        let sum_of_squares: f64 = (0..features.row_count())
            .flat_map(|state| features.row(state))
            .map(|(_, value)| value * value)
            .sum();
        let gain = ((features.row_count() * features.column_count()) as f64
            / sum_of_squares.max(1e-30))
        .sqrt();
        let mut scaled = CsrMatrix::with_capacity(features.column_count(), features.entry_count());
        (0..features.row_count()).for_each(|state| {
            scaled.push_row(features.row(state).map(|(column, value)| (column, gain * value)))
        });
        Self { features: scaled, network, action_count }
    }

    /// Calls `visit` with the input tile and the sample count of each chunk of `states`.
    fn for_each_tile(&self, states: &[usize], mut visit: impl FnMut(&[f32], usize)) {
        let mut input = Buffer::zero_tile(self.features.column_count());
        for states in states.chunks(TILE) {
            input.fill(0.0);
            for (sample, state) in states.iter().enumerate() {
                self.features
                    .row(*state)
                    .for_each(|(row, value)| input[row * TILE + sample] += value as f32);
            }
            visit(&input, states.len());
        }
    }

    /// The index in an output tile of entry `offset` of a list that is ordered sample by sample.
    fn get_tile_index(&self, offset: usize) -> usize {
        offset % self.action_count * TILE + offset / self.action_count
    }

    /// The entries of an output `tile`, sample by sample.
    fn list_by_sample(&self, tile: &[f32], sample_count: usize) -> impl Iterator<Item = f64> {
        (0..sample_count * self.action_count)
            .map(move |offset| tile[self.get_tile_index(offset)].into())
    }
}

impl PolicyClass for NeuralClass {
    fn compute_logits(&self, states: &[usize]) -> Vec<f64> {
        let mut logits = Vec::new();
        let mut workspace = self.network.create_workspace();
        self.for_each_tile(states, |input, sample_count| {
            let outputs = dispatch!(detect_simd_level(), simd => {
                self.network.forward(simd, input, sample_count, &mut workspace)
            });
            logits.extend(self.list_by_sample(outputs, sample_count));
        });
        logits
    }

    fn jvp(&self, states: &[usize], direction: &[f64]) -> Vec<f64> {
        let mut derivatives = Vec::new();
        let mut workspaces = [self.network.create_workspace(), self.network.create_workspace()];
        let direction: Vec<_> = direction.iter().map(|entry| *entry as f32).collect();
        self.for_each_tile(states, |input, sample_count| {
            let outputs = dispatch!(detect_simd_level(), simd => {
                self.network.jvp(simd, input, sample_count, &direction, &mut workspaces)
            });
            derivatives.extend(self.list_by_sample(outputs, sample_count));
        });
        derivatives
    }

    fn vjp(&self, states: &[usize], weights: &[f64]) -> Vec<f64> {
        let mut gradient = Buffer::zeros(self.network.parameters.len());
        let mut workspace = self.network.create_workspace();
        let mut weights = weights.iter();
        self.for_each_tile(states, |input, sample_count| {
            dispatch!(detect_simd_level(), simd => {
                let gradients = self.network.forward(simd, input, sample_count, &mut workspace);
                gradients.fill(0.0);
                for (offset, weight) in (0..sample_count * self.action_count).zip(&mut weights) {
                    gradients[self.get_tile_index(offset)] = *weight as f32;
                }
                self.network.backward(simd, input, sample_count, &mut workspace, &mut gradient);
            });
        });
        gradient.iter().copied().map(f64::from).collect()
    }

    fn update_parameters(&mut self, step: f64, direction: &[f64]) {
        self.network
            .parameters
            .iter_mut()
            .zip(direction)
            .for_each(|(parameter, change)| *parameter += (step * change) as f32);
    }
}
