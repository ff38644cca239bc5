//! Maximum-entropy exploration.

use std::cell::Cell;

use trimtab_mdp::entropy::{
    Entropy, ExactOracles, Mixture, Objective, Oracles, RelativeEntropy, SampledOracles,
    compute_entropy,
};
use trimtab_mdp::{CsrMatrix, Error, Mdp, Policy, Simulator};

use crate::fixtures::*;

const ENTROPY: Entropy = Entropy { smoothing: 1e-9 };

/// Five states in a line, with the actions "stay" and "advance". Each state keeps at least 1 − γ of
/// the probability that reaches it, so at γ = 0.9 the uniform density is attainable.
fn build_line() -> Mdp {
    let mut transitions = CsrMatrix::with_capacity(5, 0);
    for state in 0..5 {
        transitions.push_row([(state, 1.0)]);
        transitions.push_row([((state + 1).min(4), 1.0)]);
    }
    Mdp::new(transitions, vec![0.0; 10], 0.9).unwrap()
}

fn create_uniform_mixture(
    mdp: &Mdp,
    oracles: &mut dyn Oracles<Policy = Policy, Error = Error>,
) -> Mixture<Policy> {
    let policy = Policy::uniform(mdp);
    let density = oracles.estimate_density(&policy).unwrap();
    Mixture::new(policy, density)
}

#[test]
fn exact_exploration_reaches_attainable_target() {
    let mdp = build_line();
    let start = build_first_state_start(&mdp);
    let target = vec![0.4, 0.1, 0.1, 0.1, 0.3];
    let divergence = RelativeEntropy { target: target.clone(), smoothing: 1e-9 };
    for (objective, expected) in
        [(&ENTROPY as &dyn Objective<Error>, vec![0.2; 5]), (&divergence, target)]
    {
        let mut oracles =
            ExactOracles { mdp: mdp.clone(), start: &start, interrupted: UNINTERRUPTED };
        let mut mixture = create_uniform_mixture(&mdp, &mut oracles);
        let gaps: Vec<_> =
            (0..30).map(|_| mixture.run_epoch(&mut oracles, objective).unwrap()).collect();
        assert!(gaps[29] < 1e-4, "{gaps:?}");
        assert!(compute_distance(&mixture.compute_density(), &expected) < 1e-4);
        let occupancy = oracles.estimate_density(&mixture.to_stationary_policy()).unwrap();
        assert!(compute_distance(&occupancy, &expected) < 1e-4);
    }
}

#[test]
fn sampled_exploration_finds_end_of_chain() {
    let mdp = build_chain(25, 0.0, 0.98);
    let start = build_first_state_start(&mdp);
    let mut oracles = SampledOracles::new(Simulator::new(&mdp, &start, 0), 50_000, UNINTERRUPTED);
    let mut mixture = create_uniform_mixture(&mdp, &mut oracles);
    // The uniform policy stays near the start.
    assert!(compute_entropy(&mixture.compute_density()) < 2.7);
    for _ in 0..40 {
        mixture.run_epoch(&mut oracles, &ENTROPY).unwrap();
    }
    let occupancy =
        mdp.compute_occupancy(&mixture.to_stationary_policy(), &start, UNINTERRUPTED).unwrap();
    let entropy = compute_entropy(&occupancy);
    assert!(entropy > 25_f64.ln() - 0.03, "{entropy}");
}

/// The entropy, whose gradient fails from the third call on.
struct FailingObjective {
    call_count: Cell<u32>,
}

impl Objective<Error> for FailingObjective {
    fn value(&self, density: &[f64]) -> Result<f64, Error> {
        ENTROPY.value(density)
    }

    fn gradient(&self, density: &[f64]) -> Result<Vec<f64>, Error> {
        self.call_count.set(self.call_count.get() + 1);
        if self.call_count.get() >= 3 { Err(Error::Interrupted) } else { ENTROPY.gradient(density) }
    }
}

#[test]
fn run_epoch_stops_at_objective_error_in_line_search() {
    let mdp = build_line();
    let start = build_first_state_start(&mdp);
    let mut oracles = ExactOracles { mdp: mdp.clone(), start: &start, interrupted: UNINTERRUPTED };
    let objective = FailingObjective { call_count: Cell::new(0) };
    let result = create_uniform_mixture(&mdp, &mut oracles).run_epoch(&mut oracles, &objective);
    assert_eq!(result, Err(Error::Interrupted));
    assert_eq!(objective.call_count.get(), 3);
}
