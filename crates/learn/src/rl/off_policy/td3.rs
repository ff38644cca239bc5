//! Twin delayed DDPG: the minimum of two critics, target policy smoothing, and delayed actor
//! updates.

use super::critics::TargetPolicy;
use super::sampler::Sampler;
use super::{Agent, UpdateWorkspace, ddpg};
use crate::rl::iteration::{IterationContext, IterationError};

const SMOOTHING: Sampler = Sampler::Noisy { deviation: 0.2, clip: 0.5 };
const ACTOR_UPDATE_INTERVAL: u64 = 2;

pub(super) fn update(
    agent: &mut Agent,
    workspace: &mut UpdateWorkspace,
    context: &IterationContext,
) -> Result<(), IterationError> {
    let target_policy =
        TargetPolicy { actor: &agent.target_actor, sampler: SMOOTHING, temperature: 0.0 };
    agent.critics.fit(
        workspace,
        &target_policy,
        agent.normaliser.get_return_scaling(),
        context.get_learning_rate(),
    )?;
    if agent.update_count.is_multiple_of(ACTOR_UPDATE_INTERVAL) {
        ddpg::update_actor(agent, workspace, context)?;
    }
    Ok(())
}
