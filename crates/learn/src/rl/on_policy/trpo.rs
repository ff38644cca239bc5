//! Trust region policy optimisation (3.3): a natural gradient step, limited to a KL divergence of
//! δ.

use fearless_simd::prelude::*;
use trimtab_graph::Real;
use trimtab_mdp::conjugate_gradient::{SymmetricSystem, solve_conjugate_gradient};

use super::surrogate::{list_logit_rows, log_softmax};
use super::{OnPolicyState, UpdateContext};
use crate::nn::buffer::{Buffer, TILE, dot};
use crate::nn::kernel::{list_column_offsets, load, splat, store};
use crate::nn::network::{Network, Workspace};
use crate::nn::optimiser::{DEFAULT_CHUNK_SIZE, GradientWorkspace, Loss, LossMetrics, Tile};
use crate::rl::iteration::{ACTOR_DIVERGED, IterationError};
use crate::rl::policy::ActionHead;

const CONJUGATE_GRADIENT_ITERATIONS: usize = 10;
const DAMPING: f32 = 0.05;
/// The Fisher matrix is estimated from every `FISHER_STRIDE`th record.
const FISHER_STRIDE: usize = 5;
const MAX_BACKTRACKS: i32 = 10;
const BACKTRACK_FACTOR: f32 = 0.7;

pub(super) fn update(
    OnPolicyState { actor, critic, .. }: &mut OnPolicyState,
    update: &UpdateContext,
) -> Result<(), IterationError> {
    update.fit_critic_alongside(critic, update.get_minibatch_schedule(), || {
        update_actor(&mut actor.network, update)
    })
}

fn update_actor(
    actor: &mut Network,
    UpdateContext { context, records, surrogate, .. }: &UpdateContext,
) -> Result<(), IterationError> {
    let mut workspace = GradientWorkspace::new(DEFAULT_CHUNK_SIZE);
    let max_kl_divergence = (context.settings.kl_target * context.remaining_fraction) as f32;
    let (before, gradient) = workspace.compute_gradient(actor, records, surrogate);
    if !(before.loss + dot(&gradient, &gradient)).is_finite() {
        return Err(ACTOR_DIVERGED);
    }

    let mut system = FisherSystem {
        actor,
        head: surrogate.head,
        records: records.iter().copied().step_by(FISHER_STRIDE).collect(),
        workspace: GradientWorkspace::new(DEFAULT_CHUNK_SIZE),
        product: Buffer::zeros(0),
        residual: gradient.clone(),
    };
    let direction = solve_conjugate_gradient(&mut system, CONJUGATE_GRADIENT_ITERATIONS);

    // This step length gives the divergence δ, to second order.
    let max_step = (2.0 * max_kl_divergence / dot(&direction, &gradient)).sqrt();
    for backtrack_count in 0..MAX_BACKTRACKS {
        let mut candidate = actor.clone();
        candidate
            .parameters
            .add_scaled(-max_step * BACKTRACK_FACTOR.powi(backtrack_count), &direction);
        let after = workspace.compute_gradient(&candidate, records, surrogate).0;
        if after.loss < before.loss && after.kl_divergence <= max_kl_divergence {
            *actor = candidate;
            break;
        }
    }
    Ok(())
}

/// `(F + DAMPING·I)x = g`, for the Fisher matrix `F` and the policy gradient `g`.
struct FisherSystem<'a> {
    actor: &'a Network,
    head: &'a ActionHead,
    records: Vec<&'a [f32]>,
    workspace: GradientWorkspace<[Workspace; 2]>,
    /// The damped matrix times the last search direction.
    product: Buffer,
    residual: Buffer,
}

impl SymmetricSystem for FisherSystem<'_> {
    type Scalar = f32;

    fn compute_residual(&self) -> Vec<f32> {
        self.residual.to_vec()
    }

    fn compute_squared_norm(residual: &[f32]) -> f32 {
        dot(residual, residual)
    }

    fn compute_curvature(&mut self, direction: &[f32]) -> f32 {
        let loss = FisherProduct { network: self.actor, head: self.head, direction };
        self.product = self.workspace.compute_gradient(self.actor, &self.records, &loss).1;
        self.product.add_scaled(DAMPING, direction);
        dot(direction, &self.product)
    }

    fn should_stop(&mut self, step: f32, _: f32) -> bool {
        !step.is_normal()
    }

    fn update_residual(&mut self, step: f32) {
        self.residual.add_scaled(-step, &self.product);
    }
}

/// A pseudo-loss whose gradient is `Fv = JᵀMJv`, for the `direction` `v`, the network's Jacobian
/// `J` and the Fisher matrix `M` of its outputs.
pub(crate) struct FisherProduct<'a> {
    pub(crate) network: &'a Network,
    pub(crate) head: &'a ActionHead,
    pub(crate) direction: &'a [f32],
}

impl Loss for FisherProduct<'_> {
    type Scratch = [Workspace; 2];

    fn create_scratch(&self) -> Self::Scratch {
        [self.network.create_workspace(), self.network.create_workspace()]
    }

    fn field_count(&self) -> usize {
        self.network.input_count()
    }

    #[inline(always)]
    fn differentiate<S: Simd>(
        &self,
        simd: S,
        tile: &Tile,
        outputs: &mut [f32],
        free_gradient: &mut [f32],
        scratch: &mut Self::Scratch,
    ) -> LossMetrics {
        let tangents =
            self.network.jvp(simd, tile.fields, tile.sample_count, self.direction, scratch);
        let total_weight: f32 = tile.weights.iter().sum();
        // For a Gaussian, M is 1/σ² for a mean and 2 for log σ.
        for (j, (log_std, component)) in tile
            .free_parameters
            .iter()
            .zip(&self.direction[self.network.free_parameters.clone()])
            .enumerate()
        {
            let precision = splat(simd, -2.0 * log_std).exp();
            for offset in list_column_offsets::<S>(tile.sample_count) {
                store(
                    load(simd, tile.weights, offset)
                        * precision
                        * load(simd, tangents, j * TILE + offset),
                    outputs,
                    j * TILE + offset,
                );
            }
            free_gradient[j] += 2.0 * total_weight * component;
        }
        // For logits, M is diag p − ppᵀ.
        for rows in list_logit_rows(self.head) {
            for offset in list_column_offsets::<S>(tile.sample_count) {
                log_softmax(simd, outputs, rows.clone(), offset);
                let mut mean = splat(simd, 0.0);
                for index in rows.clone().map(|row| row * TILE + offset) {
                    mean =
                        load(simd, outputs, index).exp().mul_add(load(simd, tangents, index), mean);
                }
                for index in rows.clone().map(|row| row * TILE + offset) {
                    let weight =
                        load(simd, tile.weights, offset) * load(simd, outputs, index).exp();
                    store(weight * (load(simd, tangents, index) - mean), outputs, index);
                }
            }
        }
        LossMetrics::default()
    }
}
