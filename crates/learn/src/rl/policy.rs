//! A trained policy.

use trimtab_graph::Expr;
use trimtab_sim::Interval;

use crate::nn::network::Network;
use crate::nn::scaling::Scaling;

/// The mapping from a network's outputs to actions.
#[derive(Clone)]
pub(crate) enum ActionHead {
    /// The outputs are the means of the actions, which saturate outside these ranges.
    Gaussian(Vec<Interval>),
    /// `tanh` maps the leading outputs into these ranges.
    Squashed(Vec<Interval>),
    /// The outputs are logits: one per listed value of the first action entry, then of the second,
    /// and so on.
    Categorical(Vec<Vec<f64>>),
}

/// A deterministic policy: observation normalisation, then the network's most likely action.
#[derive(Clone)]
pub struct Policy {
    pub(crate) scalings: Vec<Scaling>,
    pub(crate) network: Network,
    pub(crate) head: ActionHead,
}

impl Policy {
    /// The action as symbolic expressions of `observations`.
    pub fn build_expressions(&self, observations: &[Expr]) -> Vec<Expr> {
        let pairs = self.scalings.iter().zip(observations);
        let outputs = self.network.build_expressions(
            &pairs
                .map(|(scaling, value)| scaling.build_clipped_expression(value))
                .collect::<Vec<_>>(),
        );
        match &self.head {
            ActionHead::Gaussian(_) => outputs,
            ActionHead::Squashed(ranges) => {
                let squash = |(range, output): (&Interval, &Expr)| {
                    range.interpolate(0.5) + range.width() / 2.0 * output.tanh()
                };
                ranges.iter().zip(&outputs).map(squash).collect()
            }
            ActionHead::Categorical(entries) => {
                let mut logits = outputs.into_iter();
                let keep_better =
                    |(value, max_logit): (Expr, Expr), (candidate, logit): (Expr, Expr)| {
                        (max_logit.less(&logit).select(candidate, value), max_logit.max(logit))
                    };
                let select_most_likely = |values: &Vec<f64>| {
                    values.iter().copied().map(Expr::from).zip(&mut logits).reduce(keep_better)
                };
                entries.iter().filter_map(select_most_likely).map(|(value, _)| value).collect()
            }
        }
    }
}
