//! Advantage actor–critic (2.14)–(2.15): after a short rollout, each network takes one gradient
//! step.
//!
//! At the policy that collected the data, the surrogate's gradient is `−A·∇log π`.

use super::{OnPolicyState, UpdateContext};
use crate::rl::iteration::IterationError;

pub(super) fn update(
    OnPolicyState { actor, critic, .. }: &mut OnPolicyState,
    update: &UpdateContext,
) -> Result<(), IterationError> {
    let schedule = update.get_full_batch_schedule();
    update.fit_critic_alongside(critic, schedule, || {
        update.fit_actor(actor, &update.surrogate, schedule).map(drop)
    })
}
