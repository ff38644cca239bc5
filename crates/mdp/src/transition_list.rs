//! Conversion of a list of transitions to a transition matrix and expected rewards.

use crate::CsrMatrix;

/// One possible outcome of taking an action in a state.
#[derive(Clone, Copy, Debug)]
pub struct Transition {
    /// The state before the step.
    pub state: usize,
    /// The action taken.
    pub action: usize,
    /// The state after the step.
    pub next_state: usize,
    /// `P(next_state | state, action)`.
    pub probability: f64,
    /// The reward of this outcome.
    pub reward: f64,
    /// Whether the episode ends, so that `next_state` contributes no further reward.
    pub terminates: bool,
}

/// The arguments of [`Mdp::new`](crate::Mdp::new), from a list of transitions.
pub struct TransitionTable {
    /// One row per pair. An absorbing state is appended if a terminating transition needs one.
    pub transitions: CsrMatrix,
    /// The expected reward of each pair, or −∞ for an action that is not listed.
    pub rewards: Vec<f64>,
    /// The states without a listed action. They are absorbing, with zero reward.
    pub unlisted_states: Vec<usize>,
}

impl TransitionTable {
    /// The numbers of states and of actions that the indices in `list` imply.
    pub fn infer_shape(list: &[Transition]) -> (usize, usize) {
        list.iter().fold((0, 0), |(state_count, action_count), transition| {
            let last_state = transition.state.max(transition.next_state);
            (
                state_count.max(last_state.saturating_add(1)),
                action_count.max(transition.action.saturating_add(1)),
            )
        })
    }

    /// Groups `list` by pair. Memory grows with the product of the [shape](Self::infer_shape).
    pub fn new(mut list: Vec<Transition>) -> Self {
        let (state_count, action_count) = Self::infer_shape(&list);
        let total_state_count = redirect_terminations(&mut list, state_count);
        let mut is_listed = vec![false; total_state_count];
        list.iter().for_each(|transition| is_listed[transition.state] = true);
        list.sort_by_key(|transition| (transition.state, transition.action));

        let mut transitions = CsrMatrix::with_capacity(total_state_count, list.len());
        let mut rewards = Vec::new();
        let mut remaining = &list[..];
        for (state, is_listed) in is_listed.iter().enumerate() {
            for action in 0..action_count {
                let is_of_pair = |next: &&Transition| next.state == state && next.action == action;
                let outcomes;
                (outcomes, remaining) =
                    remaining.split_at(remaining.iter().take_while(is_of_pair).count());
                let entries =
                    outcomes.iter().map(|outcome| (outcome.next_state, outcome.probability));
                transitions.push_row(entries.chain((!is_listed).then_some((state, 1.0))));
                let is_forbidden = *is_listed && outcomes.is_empty();
                rewards.push(if is_forbidden {
                    f64::NEG_INFINITY
                } else {
                    average_rewards(outcomes)
                });
            }
        }
        let unlisted_states = (0..state_count).filter(|state| !is_listed[*state]).collect();
        Self { transitions, rewards, unlisted_states }
    }
}

/// Redirects each terminating transition whose next state could still yield a reward to a new
/// absorbing state. Returns the state count, with that state if it is used.
fn redirect_terminations(list: &mut [Transition], state_count: usize) -> usize {
    let mut is_non_terminal = vec![false; state_count];
    for Transition { state, next_state, reward, .. } in &*list {
        is_non_terminal[*state] |= next_state != state || *reward != 0.0;
    }
    let mut total_state_count = state_count;
    for transition in list {
        if transition.terminates && is_non_terminal[transition.next_state] {
            transition.next_state = state_count;
            total_state_count = state_count + 1;
        }
    }
    total_state_count
}

fn average_rewards(outcomes: &[Transition]) -> f64 {
    let possible = outcomes.iter().filter(|outcome| outcome.probability != 0.0);
    possible.map(|outcome| outcome.probability * outcome.reward).sum()
}
