//! A controller with a slot for a policy network: observe → network → act.

use std::sync::Arc;

use trimtab_graph::{Compiled, Expr, Function};

use crate::{Diagnostic, Interval, ProgramController};

/// All of a learned controller except its network. Training and the final controller both use it.
#[derive(Clone)]
pub struct PolicyWrapper {
    /// `(state, y) → observations`.
    pub(crate) observe: Function,
    /// `actions → (state, u, status, diagnostics)`. The results also depend on the inputs of `observe`.
    pub(crate) act: Function,
    /// For each action, the range that maps to the input range allowed to the policy.
    pub(crate) action_ranges: Vec<Interval>,
    pub(crate) initial_state: Vec<f32>,
    pub(crate) input_count: usize,
    pub(crate) is_privileged: bool,
    pub(crate) diagnostics: Vec<Diagnostic>,
    /// A cheaper wrapper that is equivalent while no reading is lost. Training uses it where there is no dropout.
    pub lossless_variant: Option<Box<Self>>,
}

impl PolicyWrapper {
    /// Compiles the controller, with `network` mapping the observations to the actions.
    pub fn build_controller(
        &self,
        network: impl FnOnce(&[Expr]) -> Vec<Expr>,
    ) -> ProgramController {
        let results = self.act.call(&[&network(self.observe.outputs())]);
        ProgramController {
            initial_state: self.initial_state.clone(),
            step: Arc::new(Compiled::new(self.observe.inputs(), &results)),
            input_count: self.input_count,
            is_privileged: self.is_privileged,
            diagnostics: self.diagnostics.clone(),
        }
    }

    /// The programs `(state, y) → (observations, intermediates)` and `(actions, intermediates) → (state, u)`.
    /// The intermediates are the values that the second needs and that do not depend on the actions.
    pub(crate) fn split_at_policy(&self) -> (Arc<Compiled>, Arc<Compiled>) {
        let results = &self.act.outputs()[..self.initial_state.len() + self.input_count];
        let (intermediates, act) = Function::hoist_invariants(self.act.inputs(), results);
        let observed = [self.observe.outputs(), &intermediates].concat();
        let observe = Compiled::new(self.observe.inputs(), &observed);
        (Arc::new(observe), Arc::new(Compiled::new(act.inputs(), act.outputs())))
    }
}
