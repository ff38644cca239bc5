//! Proximal policy optimisation (3.4): several epochs on a surrogate that keeps the policy near the
//! old one.

use super::surrogate::PolicyLoss;
use super::{OnPolicyState, UpdateContext};
use crate::rl::iteration::IterationError;
use crate::{Settings, Surrogate};

pub(super) fn update(
    OnPolicyState { actor, critic, beta, .. }: &mut OnPolicyState,
    update: &UpdateContext,
) -> Result<(), IterationError> {
    let Settings { surrogate, clip, kl_target, .. } = update.context.settings;
    let schedule = update.get_minibatch_schedule();
    let loss = match surrogate {
        Surrogate::Clipped => PolicyLoss { clip: *clip as f32, ..update.surrogate },
        Surrogate::KlPenalty => PolicyLoss { beta: *beta, ..update.surrogate },
    };
    let metrics = update
        .fit_critic_alongside(critic, schedule, || update.fit_actor(actor, &loss, schedule))?;

    if metrics.kl_divergence > 1.5 * *kl_target as f32 {
        *beta = (*beta * 2.0).min(1e4);
    } else if metrics.kl_divergence < *kl_target as f32 / 1.5 {
        *beta = (*beta / 2.0).max(1e-4);
    }
    Ok(())
}
