//! Transition probabilities or rewards as dense arrays.

use faer::Mat;

use crate::CsrMatrix;

/// The order of the first two axes of a [`TransitionTensor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AxisOrder {
    /// `[action][state][next]`.
    ActionFirst,
    /// `[state][action][next]`.
    StateFirst,
}

/// A view of a three-axis array with one entry per state, action and next state.
pub struct TransitionTensor<'a> {
    slices: &'a [Mat<f64>],
    /// The order of the first two axes.
    pub order: AxisOrder,
    /// The number of states.
    pub state_count: usize,
    /// The number of actions.
    pub action_count: usize,
}

impl<'a> TransitionTensor<'a> {
    /// Infers the axis order from the shape of `slices`, which run along the first axis. If both
    /// orders fit, it takes `default_order`. Returns `None` if neither fits.
    pub fn new(slices: &'a [Mat<f64>], default_order: AxisOrder) -> Option<Self> {
        let (row_count, state_count) = slices.first()?.shape();
        if slices.iter().any(|slice| slice.shape() != (row_count, state_count)) {
            return None;
        }
        let order = match (row_count == state_count, slices.len() == state_count) {
            (true, true) => default_order,
            (true, false) => AxisOrder::ActionFirst,
            (false, true) => AxisOrder::StateFirst,
            (false, false) => return None,
        };
        let action_count = if order == AxisOrder::ActionFirst { slices.len() } else { row_count };
        Some(Self { slices, order, state_count, action_count })
    }

    fn get_entry(&self, pair: usize, next_state: usize) -> f64 {
        let state = pair / self.action_count;
        let action = pair % self.action_count;
        match self.order {
            AxisOrder::ActionFirst => self.slices[action][(state, next_state)],
            AxisOrder::StateFirst => self.slices[state][(action, next_state)],
        }
    }

    /// The entries with one row per pair.
    pub fn to_csr(&self) -> CsrMatrix {
        let mut matrix = CsrMatrix::with_capacity(self.state_count, 0);
        for pair in 0..self.state_count * self.action_count {
            matrix.push_row((0..self.state_count).map(|next| (next, self.get_entry(pair, next))));
        }
        matrix
    }
}

impl CsrMatrix {
    /// `r(s, a) = Σ P(s′|s, a) R(s, a, s′)` for each pair, where `self` is `P`.
    pub fn average_reward_tensor(&self, rewards: &TransitionTensor) -> Vec<f64> {
        self.average_rewards(|pair, next_state| rewards.get_entry(pair, next_state))
    }

    /// As [`average_reward_tensor`](Self::average_reward_tensor), for `rewards` with one row per
    /// pair.
    pub fn average_reward_matrix(&self, rewards: &Mat<f64>) -> Vec<f64> {
        self.average_rewards(|pair, next_state| rewards[(pair, next_state)])
    }

    /// Skips transitions of probability 0, whose reward may be infinite or NaN.
    fn average_rewards(&self, get_reward: impl Fn(usize, usize) -> f64) -> Vec<f64> {
        let average = |pair| {
            let possible = self.row(pair).filter(|(_, p)| *p > 0.0);
            possible.map(|(next_state, p)| p * get_reward(pair, next_state)).sum()
        };
        (0..self.row_count()).map(average).collect()
    }
}
