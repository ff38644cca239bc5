//! The state of the exploration loop, with an evaluation that is independent of the optimisation.

use serde::{Deserialize, Serialize};
use trimtab_mdp::entropy::{Mixture, Objective, Oracles, compute_entropy};

use super::goal::CheckedObjective;
use super::{EpochRecord, Exploration, MixtureMember};
use crate::{Error, Result};

/// A policy of zero weight may regain weight, so it is kept until the mixture exceeds this size.
const MAX_UNPRUNED_POLICIES: usize = 64;

/// Oracles that can also evaluate a policy for the report.
pub(super) trait SearchOracles<P>: Oracles<Policy = P, Error = Error> {
    /// The exact density of `policy`, or an estimate from new samples.
    fn evaluate_density(&mut self, policy: &P) -> Result<Vec<f64>>;
}

/// A mixture of policies of type `P`, with its history. Checkpoints contain it.
#[derive(Serialize, Deserialize)]
pub(super) struct Search<P> {
    pub(super) mixture: Mixture<P>,
    /// The result of [`SearchOracles::evaluate_density`] for each policy.
    #[serde(rename = "judged")]
    evaluated_densities: Vec<Vec<f64>>,
    #[serde(rename = "random")]
    random_policy: P,
    /// The mean over the epochs of the random policy's evaluated density.
    random_density: Vec<f64>,
    pub(super) epochs: Vec<EpochRecord>,
}

impl<P: Clone> Search<P> {
    pub(super) fn new(
        random_policy: P,
        oracles: &mut dyn SearchOracles<P>,
        objective: &CheckedObjective,
    ) -> Result<Self> {
        let mixture =
            Mixture::new(random_policy.clone(), oracles.estimate_density(&random_policy)?);
        let random_density = oracles.evaluate_density(&random_policy)?;
        let evaluated_densities = vec![random_density.clone()];
        let mut search = Self {
            mixture,
            evaluated_densities,
            random_policy,
            random_density,
            epochs: Vec::new(),
        };
        search.record_epoch(objective)?;
        Ok(search)
    }

    /// Adds one policy. Returns the Frank–Wolfe gap before it.
    pub(super) fn run_epoch(
        &mut self,
        oracles: &mut dyn SearchOracles<P>,
        objective: &CheckedObjective,
    ) -> Result<f64> {
        if self.evaluated_densities.len() > MAX_UNPRUNED_POLICIES {
            self.prune();
        }
        let gap = self.mixture.run_epoch(oracles, objective)?;
        let new_policy = self.mixture.policies.last().expect("the epoch added a policy");
        self.evaluated_densities.push(oracles.evaluate_density(new_policy)?);

        let weight = ((self.epochs.len() + 1) as f64).recip();
        for (mean, sample) in
            self.random_density.iter_mut().zip(oracles.evaluate_density(&self.random_policy)?)
        {
            *mean += weight * (sample - *mean);
        }
        self.record_epoch(objective).map(|()| gap)
    }

    fn prune(&mut self) {
        let mut weights = self.mixture.weights.iter();
        self.evaluated_densities.retain(|_| weights.next() != Some(&0.0));
        self.mixture.prune();
    }

    fn record_epoch(&mut self, objective: &CheckedObjective) -> Result<()> {
        let density = self.mixture.compute_average(&self.evaluated_densities);
        self.epochs.push(EpochRecord {
            epoch: self.epochs.len(),
            entropy: compute_entropy(&density[..objective.cell_count]),
            random_entropy: compute_entropy(&self.random_density[..objective.cell_count]),
            objective: objective.value(&density)?,
            random_objective: objective.value(&self.random_density)?,
        });
        Ok(())
    }

    /// Prunes the mixture and builds the result. `describe` is given each policy and its number,
    /// from 1.
    pub(super) fn build_result(
        &mut self,
        describe: &mut dyn FnMut(usize, &P) -> MixtureMember,
    ) -> Exploration {
        self.prune();
        let members = (1..).zip(&self.mixture.policies).zip(&self.mixture.weights);
        Exploration {
            epochs: self.epochs.clone(),
            mixture: members
                .map(|((number, policy), &weight)| MixtureMember {
                    weight,
                    ..describe(number, policy)
                })
                .collect(),
            occupancy: self.mixture.compute_average(&self.evaluated_densities),
            random_occupancy: self.random_density.clone(),
            ..Exploration::default()
        }
    }
}
