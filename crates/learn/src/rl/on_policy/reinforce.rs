//! REINFORCE (2.13): one step along `(G − b)·∇log π`, for the Monte Carlo returns `G` of a long
//! rollout.
//!
//! With λ = 1 the critic only provides the baseline `b`, and bootstraps truncated episodes.

use super::{OnPolicyState, UpdateContext};
use crate::rl::iteration::IterationError;

pub(super) fn update(
    OnPolicyState { actor, critic: baseline, .. }: &mut OnPolicyState,
    update: &UpdateContext,
) -> Result<(), IterationError> {
    update.fit_critic_alongside(baseline, update.get_minibatch_schedule(), || {
        update.fit_actor(actor, &update.surrogate, update.get_full_batch_schedule()).map(drop)
    })
}
