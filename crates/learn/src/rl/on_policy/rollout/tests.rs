use fearless_simd::dispatch;
use trimtab_graph::detect_simd_level;
use trimtab_sim::{Environment, EpisodeEnd, Interval, Purpose, Seed, Transition};

use super::*;
use crate::Activation;

/// Observes 1, 2, 3, 4, with a reward of 1 per step. At the second step, lane 0 continues, lane 1
/// terminates, and lane 2 is truncated with the observation 8. Lane 2 is then idle for one step.
pub(crate) struct ScriptedEnvironment {
    observations: Batch,
    transition: Transition,
}

impl ScriptedEnvironment {
    pub(crate) fn new() -> Self {
        let create_batch = |value| {
            let mut batch = Batch::zeros(1, 3);
            batch.row_mut(0).fill(value);
            batch
        };
        let transition = Transition {
            rewards: vec![1.0; 3],
            episode_ends: vec![],
            last_observations: create_batch(8.0),
            idle_lanes: vec![],
        };
        Self { observations: create_batch(1.0), transition }
    }
}

impl Environment for ScriptedEnvironment {
    type Snapshot = ();

    fn action_ranges(&self) -> &[Interval] {
        &[Interval { min: -1.0, max: 1.0 }]
    }
    fn observations(&self) -> &Batch {
        &self.observations
    }
    fn step(&mut self, _: &Batch) {
        let create_end = |truncated| Some(EpisodeEnd { truncated, success: !truncated });
        let is_second_step = self.observations[(0, 0)] == 2.0;
        self.transition.episode_ends = if is_second_step {
            vec![None, create_end(false), create_end(true)]
        } else {
            vec![None; 3]
        };
        self.transition.idle_lanes =
            if self.observations[(0, 0)] == 3.0 { vec![2] } else { vec![] };
        self.observations.row_mut(0).iter_mut().for_each(|value| *value += 1.0);
    }
    fn transition(&self) -> &Transition {
        &self.transition
    }
    fn snapshot(&self) {}
    fn restore(&mut self, (): ()) {}
}

#[test]
fn advantages_distinguish_truncation_from_termination() {
    let mut script = ScriptedEnvironment::new();
    let mut returns = [0.0; 3];
    let mut environment = MonitoredEnvironment::new(&mut script, &mut returns);
    let layout = RecordLayout { observation_count: 1, output_count: 1 };
    let mut collector = RolloutCollector::new(layout, 9);
    let mut stream = Seed(0).create_stream(Purpose::Weights, 0);
    let mut identity = Network::new(&[1, 1], Activation::Tanh, 1.0, &[0.0], &mut stream);
    identity.parameters[0] = 1.0;
    let unscaled = Moments::default().to_scaling();
    let context = RolloutContext {
        actor: &identity,
        head: &ActionHead::Gaussian(Vec::new()),
        critic: &identity,
        observation_scalings: &[unscaled],
        value_scaling: unscaled,
        discount: 0.5,
        gae_lambda: 0.5,
    };
    dispatch!(detect_simd_level(), simd => {
        collector.collect(simd, &mut environment, &context, &mut stream)
    });

    // With V(s) = s: δ₀ = 1 + 1 − 1 and δ₂ = 1 + 2 − 3. δ₁ is 1 + 1.5 − 2 if the episode continues,
    // 1 − 2 if it terminates, and 1 + 4 − 2 if it is truncated. Then A₀ = δ₀ + A₁/4.
    let expected = [1.125, 0.75, 1.75, 0.5, -1.0, 3.0, 0.0, 0.0];
    assert_eq!(collector.records().map(|r| r[layout.advantage()]).collect::<Vec<_>>(), expected);
    assert!(collector.records().all(|r| r[layout.target()] == r[layout.advantage()] + r[0]));
    assert_eq!(
        (environment.stats.episodes, environment.stats.successes, environment.stats.reward),
        (2, 1, 4.0)
    );
}
