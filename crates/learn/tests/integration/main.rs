//! Tests of every algorithm on a task with a known optimal policy, and of regression.

use std::collections::BTreeSet;

use trimtab_graph::{Batch, Compiled, create_symbols};
use trimtab_learn::{Algorithm, Regression, Settings, Trainer};
use trimtab_sim::{Environment, EpisodeEnd, Interval, Seed, Transition};

use Algorithm::{A2c, Ddpg, Ppo, Reinforce, Sac, Td3, Trpo};

const ALGORITHMS: [Algorithm; 7] = [Ppo, Trpo, A2c, Reinforce, Sac, Ddpg, Td3];

/// Episodes of two steps. The action `a` for the observation `x` earns `−0.1 − (a − x/2)²` one step
/// later. From step `first_nan_step` on, every reward is NaN.
struct DelayedRewardTask {
    steps: u32,
    pending_rewards: Vec<f32>,
    first_nan_step: u32,
    observations: Batch,
    transition: Transition,
}

impl DelayedRewardTask {
    fn new(lane_count: usize, first_nan_step: u32) -> Self {
        let observations = Batch::zeros(2, lane_count);
        let transition = Transition {
            rewards: vec![0.0; lane_count],
            episode_ends: vec![None; lane_count],
            last_observations: observations.clone(),
            idle_lanes: Vec::new(),
        };
        Self {
            steps: 0,
            pending_rewards: vec![0.0; lane_count],
            first_nan_step,
            observations,
            transition,
        }
    }

    fn update_observations(&mut self) {
        for (lane, pending_rewards) in self.pending_rewards.iter().enumerate() {
            let x = (f64::from(self.steps / 2) * 0.618 + lane as f64 * 0.377).fract() as f32;
            self.observations.set_lane(lane, [2.0 * x - 1.0, *pending_rewards]);
        }
    }
}

impl Environment for DelayedRewardTask {
    type Snapshot = (u32, Vec<f32>);

    fn action_ranges(&self) -> &[Interval] {
        &[Interval { min: -1.0, max: 1.0 }]
    }
    fn observations(&self) -> &Batch {
        &self.observations
    }
    fn step(&mut self, actions: &Batch) {
        let is_last_step = self.steps % 2 == 1;
        for (lane, pending_rewards) in self.pending_rewards.iter_mut().enumerate() {
            self.transition.rewards[lane] =
                if self.steps < self.first_nan_step { *pending_rewards } else { f32::NAN };
            self.transition.episode_ends[lane] =
                is_last_step.then_some(EpisodeEnd { truncated: false, success: true });
            let error = actions[(0, lane)].clamp(-1.0, 1.0) - self.observations[(0, lane)] / 2.0;
            *pending_rewards = if is_last_step { 0.0 } else { -0.1 - error * error };
        }
        self.steps += 1;
        self.update_observations();
    }
    fn transition(&self) -> &Transition {
        &self.transition
    }
    fn snapshot(&self) -> Self::Snapshot {
        (self.steps, self.pending_rewards.clone())
    }
    fn restore(&mut self, snapshot: Self::Snapshot) {
        (self.steps, self.pending_rewards) = snapshot;
        self.update_observations();
    }
}

fn create_trainer(settings: &Settings, first_nan_step: u32) -> Trainer<DelayedRewardTask> {
    Trainer::new(
        settings.clone(),
        vec![DelayedRewardTask::new(settings.environments, first_nan_step)],
        Seed(3),
    )
}

fn train_to_end(trainer: &mut Trainer<DelayedRewardTask>) {
    while trainer.steps() < trainer.total_steps() {
        trainer.iterate(None).unwrap();
    }
}

/// The policy's actions for x = −0.9, 0 and 0.9.
fn compute_actions(trainer: &Trainer<DelayedRewardTask>) -> [f64; 3] {
    let y = create_symbols(2);
    let policy = Compiled::new(&y, &trainer.extract_policy().build_expressions(&y));
    [-0.9, 0.0, 0.9].map(|x| policy.evaluate(&[x, 0.0])[0])
}

#[test]
fn each_algorithm_finds_optimal_policy() {
    let cases = ALGORITHMS
        .map(|value| (value, 0))
        .into_iter()
        .chain([Ppo, Trpo, A2c, Reinforce].map(|value| (value, 5)));
    for (algorithm, levels) in cases {
        let settings = Settings {
            steps: if algorithm.is_off_policy() { 40_000 } else { 600_000 },
            rollout: 16,
            levels: Vec::from_iter((levels > 0).then_some(levels)),
            ..Settings::for_short_budget(algorithm)
        };
        let mut trainer = create_trainer(&settings, u32::MAX);
        train_to_end(&mut trainer);
        let actions = compute_actions(&trainer);
        let best = if levels > 0 { 0.5 } else { 0.45 };
        let is_right =
            actions.iter().zip([-best, 0.0, best]).all(|(value, best)| (value - best).abs() < 0.08);
        assert!(is_right, "{algorithm}, {levels} levels: {actions:?}");
    }
}

/// 3 × 43 samples leave a last minibatch of one.
fn create_small_settings(algorithm: Algorithm) -> Settings {
    Settings {
        steps: 1500,
        environments: 3,
        rollout: 43,
        minibatch: 64,
        warmup: 250,
        replay: 500,
        ..Settings::new(algorithm)
    }
}

#[test]
fn each_algorithm_resumes_exactly() {
    for algorithm in ALGORITHMS {
        let [mut uninterrupted, mut resumed] =
            [(); 2].map(|()| create_trainer(&create_small_settings(algorithm), u32::MAX));
        (0..3).for_each(|_| uninterrupted.iterate(None).unwrap());
        let before = compute_actions(&uninterrupted);
        let mut stored = Vec::new();
        ciborium::into_writer(&uninterrupted.create_checkpoint(), &mut stored).unwrap();
        resumed.restore(ciborium::from_reader(&stored[..]).unwrap());
        train_to_end(&mut uninterrupted);
        train_to_end(&mut resumed);
        assert_eq!(
            (compute_actions(&uninterrupted), uninterrupted.curve()),
            (compute_actions(&resumed), resumed.curve()),
            "{algorithm}"
        );
        assert!(
            compute_actions(&uninterrupted) != before
                && compute_actions(&uninterrupted)[0].is_finite(),
            "{algorithm}"
        );
    }
}

#[test]
fn non_finite_loss_keeps_last_good_policy() {
    for algorithm in ALGORITHMS {
        let mut trainer = create_trainer(&create_small_settings(algorithm), 300);
        let (last_good_actions, cause) = loop {
            let last_good_actions = compute_actions(&trainer);
            if let Err(cause) = trainer.iterate(None) {
                break (last_good_actions, cause);
            }
            assert!(trainer.steps() < 1500, "{algorithm} did not diverge");
        };
        assert_eq!(
            (compute_actions(&trainer), cause.steps),
            (last_good_actions, trainer.steps()),
            "{algorithm}"
        );
    }
}

#[test]
fn regression_fits_smooth_function_at_any_scale() {
    let expected = |x: f64| [1e3 + 40.0 * (x / 100.0).sin(), 1e-4 * (x / 300.0).powi(2)];
    let example = |x: f64| [x, expected(x)[0], expected(x)[1]].map(|value| value as f32).to_vec();
    let examples: Vec<_> = (-150..150).map(|i| example(2.0 * f64::from(i))).collect();
    let x = create_symbols(1);
    let fitted =
        Compiled::new(&x, &Regression::fit(&examples, 1, Seed(0)).unwrap().build_expressions(&x));
    for x in [-251.0, -3.0, 77.0, 199.0] {
        let value = fitted.evaluate(&[x]);
        let expected = expected(x);
        assert!(
            (value[0] - expected[0]).abs() < 0.2 && (value[1] - expected[1]).abs() < 1e-6,
            "{value:?}"
        );
    }
}

/// Adds the text keys of all maps within `value` to `keys`.
fn collect_keys(value: &ciborium::Value, keys: &mut BTreeSet<String>) {
    for (key, entry) in value.as_map().into_iter().flatten() {
        keys.extend(key.as_text().map(str::to_owned));
        collect_keys(entry, keys);
    }
    value.as_array().into_iter().flatten().for_each(|entry| collect_keys(entry, keys));
}

#[test]
fn checkpoints_keep_the_keys_of_format_version_1() {
    let mut keys = BTreeSet::new();
    for algorithm in [Ppo, Sac] {
        let mut trainer = create_trainer(&create_small_settings(algorithm), u32::MAX);
        trainer.iterate(None).unwrap();
        collect_keys(
            &ciborium::Value::serialized(&trainer.create_checkpoint()).unwrap(),
            &mut keys,
        );
    }
    let expected = "Off On actions activation actor adam agent beta biases capacity count critic \
        critics curve decayed discount end environments episodes free inputs knowledge layers \
        layout learners lookahead mean network observations open outputs parameters records replay \
        returns reward rewards scalings square squares start steps successes target_actor targets \
        updates weights";
    assert_eq!(Vec::from_iter(keys).join(" "), expected);
}
