//! Parametric policy classes.

use crate::vector::add_scaled;
use crate::{CsrMatrix, Error, Mdp};

/// Policies `π(a|s) ∝ exp f(s, a)`, whose logits `f` depend on parameters θ, with `J = ∂f/∂θ`.
///
/// A list of logits holds every action of the first of `states`, then of the second, and so on.
/// Each method takes time linear in the number of parameters.
pub trait PolicyClass {
    /// The logits `f`.
    fn compute_logits(&self, states: &[usize]) -> Vec<f64>;
    /// The Jacobian–vector product `J·direction`.
    fn jvp(&self, states: &[usize], direction: &[f64]) -> Vec<f64>;
    /// The vector–Jacobian product `Jᵀ·weights`.
    fn vjp(&self, states: &[usize], weights: &[f64]) -> Vec<f64>;
    /// `θ ← θ + step·direction`.
    fn update_parameters(&mut self, step: f64, direction: &[f64]);
}

/// The logits `f(s, a) = θ·φ(s, a)`, for features φ.
#[derive(Clone, Debug)]
pub struct LogLinearClass {
    /// One row per pair.
    features: CsrMatrix,
    action_count: usize,
    /// The parameters θ.
    pub parameters: Vec<f64>,
}

impl LogLinearClass {
    /// The uniform policy. `features` has one row per pair, or one per state, which gives each
    /// action separate parameters. Without `features`, the class is the tabular softmax.
    ///
    /// # Errors
    /// If `features` has any other number of rows.
    pub fn new(mdp: &Mdp, features: Option<&CsrMatrix>) -> Result<Self, Error> {
        let features = match features {
            None => CsrMatrix::identity(mdp.pair_count()),
            Some(features) if features.row_count() == mdp.pair_count() => features.clone(),
            Some(features) if features.row_count() == mdp.state_count() => {
                expand_state_features(features, mdp.action_count)
            }
            Some(features) => {
                return Err(Error::InvalidInput(format!(
                    "`features` has {} rows, and must have one for each state or for each state and action",
                    features.row_count()
                )));
            }
        };
        Ok(Self {
            parameters: vec![0.0; features.column_count()],
            features,
            action_count: mdp.action_count,
        })
    }

    fn list_pairs(&self, states: &[usize]) -> impl Iterator<Item = usize> {
        states.iter().flat_map(|state| state * self.action_count..(state + 1) * self.action_count)
    }
}

/// `φ(s, a) = e_a ⊗ φ(s)`: one block of columns per action.
fn expand_state_features(state_features: &CsrMatrix, action_count: usize) -> CsrMatrix {
    let block_width = state_features.column_count();
    let mut features = CsrMatrix::with_capacity(action_count * block_width, 0);
    for state in 0..state_features.row_count() {
        for action in 0..action_count {
            let row = state_features.row(state);
            features.push_row(row.map(|(column, value)| (action * block_width + column, value)));
        }
    }
    features
}

impl PolicyClass for LogLinearClass {
    fn compute_logits(&self, states: &[usize]) -> Vec<f64> {
        self.jvp(states, &self.parameters)
    }

    fn jvp(&self, states: &[usize], direction: &[f64]) -> Vec<f64> {
        self.list_pairs(states).map(|pair| self.features.dot_row(pair, direction)).collect()
    }

    fn vjp(&self, states: &[usize], weights: &[f64]) -> Vec<f64> {
        let mut gradient = vec![0.0; self.parameters.len()];
        for (pair, weight) in self.list_pairs(states).zip(weights) {
            self.features.row(pair).for_each(|(column, value)| gradient[column] += weight * value);
        }
        gradient
    }

    fn update_parameters(&mut self, step: f64, direction: &[f64]) {
        add_scaled(&mut self.parameters, step, direction);
    }
}
