//! Minibatch gradient descent of one network on one loss.

use fearless_simd::dispatch;
use fearless_simd::prelude::*;
use rand::seq::SliceRandom;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use trimtab_graph::detect_simd_level;
use trimtab_sim::Stream;

use crate::nn::adam::Adam;
use crate::nn::buffer::{Buffer, TILE};
use crate::nn::network::{Network, Workspace};
use crate::nn::transpose::records_to_tile;

/// The default number of samples in each parallel chunk of a minibatch.
pub(crate) const DEFAULT_CHUNK_SIZE: usize = 512;

/// One tile of a minibatch, after the forward pass.
pub(crate) struct Tile<'a> {
    /// One row per field of the records.
    pub(crate) fields: &'a [f32],
    /// The weight of each sample in the mean loss, and 0 in unused columns.
    pub(crate) weights: &'a [f32],
    pub(crate) sample_count: usize,
    pub(crate) free_parameters: &'a [f32],
}

/// Means over a set of records.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct LossMetrics {
    pub(crate) loss: f32,
    /// For a policy loss, the KL divergence from the policy that collected the records.
    pub(crate) kl_divergence: f32,
}

impl LossMetrics {
    fn add_weighted(self, weight: f32, other: Self) -> Self {
        Self {
            loss: self.loss + weight * other.loss,
            kl_divergence: self.kl_divergence + weight * other.kl_divergence,
        }
    }
}

/// A mean loss over records whose leading fields are the network's input.
pub(crate) trait Loss: Sync {
    /// Per-thread working memory.
    type Scratch: Send;

    fn create_scratch(&self) -> Self::Scratch;

    /// The number of leading fields of a record that the loss reads.
    fn field_count(&self) -> usize;

    /// Overwrites `output` with ∂loss/∂output, and adds to `free_gradient`, the gradient of the
    /// free parameters. Returns the tile's contribution to the metrics.
    fn differentiate<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        output: &mut [f32],
        free_gradient: &mut [f32],
        scratch: &mut Self::Scratch,
    ) -> LossMetrics;
}

/// The settings of [`TrainableNetwork::fit`].
#[derive(Clone, Copy)]
pub(crate) struct Schedule {
    pub(crate) epochs: usize,
    pub(crate) minibatch_size: usize,
    pub(crate) learning_rate: f32,
}

/// A network with its optimiser state.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct TrainableNetwork {
    pub(crate) network: Network,
    adam: Adam,
}

impl TrainableNetwork {
    pub(crate) fn new(network: Network) -> Self {
        Self { adam: Adam::new(network.parameters.len()), network }
    }

    /// Runs epochs of shuffled minibatches. Returns the last epoch's metrics, or `None` as
    /// [`step`](Self::step) does.
    pub(crate) fn fit(
        &mut self,
        mut records: Vec<&[f32]>,
        loss: &impl Loss,
        schedule: Schedule,
        stream: &mut Stream,
    ) -> Option<LossMetrics> {
        let mut workspace = GradientWorkspace::new(DEFAULT_CHUNK_SIZE);
        let mut metrics = LossMetrics::default();
        for _ in 0..schedule.epochs {
            records.shuffle(stream);
            metrics = LossMetrics::default();
            for minibatch in records.chunks(schedule.minibatch_size) {
                let batch_metrics =
                    self.step(minibatch, loss, &mut workspace, schedule.learning_rate)?;
                metrics = metrics
                    .add_weighted(minibatch.len() as f32 / records.len() as f32, batch_metrics);
            }
        }
        Some(metrics)
    }

    /// Takes one Adam step. Returns the metrics before it, or `None` if the loss or its gradient is
    /// not finite.
    pub(crate) fn step<L: Loss>(
        &mut self,
        minibatch: &[&[f32]],
        loss: &L,
        workspace: &mut GradientWorkspace<L::Scratch>,
        learning_rate: f32,
    ) -> Option<LossMetrics> {
        let (metrics, gradient) = workspace.accumulate_gradient(&self.network, minibatch, loss);
        let parameters = &mut self.network.parameters;
        if !metrics.loss.is_finite() {
            return None;
        }
        let has_stepped = dispatch!(detect_simd_level(), simd => {
            self.adam.step(simd, parameters, gradient, learning_rate)
        });
        has_stepped.then_some(metrics)
    }
}

/// Working memory for the minibatch gradients of one network.
pub(crate) struct GradientWorkspace<T> {
    /// The number of samples in each chunk.
    chunk_size: usize,
    chunks: Vec<ChunkWorkspace<T>>,
}

/// Working memory for one chunk of a minibatch.
struct ChunkWorkspace<T> {
    gradient: Buffer,
    fields: Buffer,
    workspace: Workspace,
    scratch: T,
}

impl<T: Send> GradientWorkspace<T> {
    pub(crate) fn new(chunk_size: usize) -> Self {
        Self { chunk_size, chunks: Vec::new() }
    }

    /// Computes the metrics and the gradient. The caller must zero the gradient before the next
    /// call.
    pub(crate) fn accumulate_gradient(
        &mut self,
        network: &Network,
        records: &[&[f32]],
        loss: &impl Loss<Scratch = T>,
    ) -> (LossMetrics, &mut Buffer) {
        let weight = (records.len() as f32).recip();
        let chunk_count = records.len().div_ceil(self.chunk_size).max(1);
        while self.chunks.len() < chunk_count {
            let gradient = Buffer::zeros(network.parameters.len());
            let fields = Buffer::zero_tile(loss.field_count());
            self.chunks.push(ChunkWorkspace {
                gradient,
                fields,
                workspace: network.create_workspace(),
                scratch: loss.create_scratch(),
            });
        }
        let process_chunk = |chunk: &mut ChunkWorkspace<T>, records: &[&[f32]]| {
            dispatch!(detect_simd_level(), simd => {
                chunk.accumulate(simd, network, records, loss, weight)
            })
        };
        if chunk_count == 1 {
            return (process_chunk(&mut self.chunks[0], records), &mut self.chunks[0].gradient);
        }
        let jobs = self.chunks.par_iter_mut().zip(records.par_chunks(self.chunk_size));
        let metrics: Vec<_> = jobs.map(|(chunk, records)| process_chunk(chunk, records)).collect();
        let (first, others) = self.chunks[..chunk_count].split_at_mut(1);
        dispatch!(detect_simd_level(), _ => {
            for other in others {
                for (sum, term) in first[0].gradient.iter_mut().zip(other.gradient.iter_mut()) {
                    *sum += std::mem::take(term);
                }
            }
        });
        (
            metrics.into_iter().fold(LossMetrics::default(), |sum, batch_metrics| {
                sum.add_weighted(1.0, batch_metrics)
            }),
            &mut first[0].gradient,
        )
    }

    /// Computes the metrics, and the gradient in a new buffer.
    pub(crate) fn compute_gradient(
        &mut self,
        network: &Network,
        records: &[&[f32]],
        loss: &impl Loss<Scratch = T>,
    ) -> (LossMetrics, Buffer) {
        let (metrics, gradient) = self.accumulate_gradient(network, records, loss);
        (metrics, std::mem::replace(gradient, Buffer::zeros(network.parameters.len())))
    }
}

impl<T> ChunkWorkspace<T> {
    #[inline(always)]
    fn accumulate<S: Simd>(
        &mut self,
        simd: S,
        network: &Network,
        records: &[&[f32]],
        loss: &impl Loss<Scratch = T>,
        weight: f32,
    ) -> LossMetrics {
        let mut metrics = LossMetrics::default();
        for records in records.chunks(TILE) {
            let sample_count = records.len();
            let mut weights = [weight; TILE];
            weights[sample_count..].fill(0.0);
            records_to_tile(simd, records, &mut self.fields);
            let fields = &self.fields[..];
            let free_parameters = network.free_parameters();
            let output = network.forward(simd, fields, sample_count, &mut self.workspace);
            let tile = Tile { fields, weights: &weights, sample_count, free_parameters };
            let free_gradient = &mut self.gradient[network.free_parameters.clone()];
            metrics = metrics.add_weighted(
                1.0,
                loss.differentiate(simd, &tile, output, free_gradient, &mut self.scratch),
            );
            network.backward(simd, fields, sample_count, &mut self.workspace, &mut self.gradient);
        }
        metrics
    }
}
