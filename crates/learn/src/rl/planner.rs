//! Model-predictive control by sampling (2.17): the cross-entropy method, warm-started from the
//! last plan.
//!
//! No open-loop sequence stabilises an unstable plant for long, so every second candidate switches
//! to a feedback law, each at a different step. A constant input offset, which is optimised too,
//! shifts the equilibrium of that feedback.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::StandardNormal;
use trimtab_graph::{Batch, BatchEvaluator, Compiled};
use trimtab_sim::{Interval, Purpose, Seed, Stream};

/// The best `1/ELITE_DIVISOR` of the candidates set the mean of the next round.
const ELITE_DIVISOR: usize = 10;
/// The largest and smallest standard deviations of the first round, relative to half an input's
/// range.
const SPREADS: [f32; 2] = [1.0, 0.01];
/// The autocorrelation of a perturbation over one step. A plant would filter out white noise.
const CORRELATION: f32 = 0.85;

/// The computational budget of each plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PlannerSettings {
    /// The prediction horizon, in steps.
    pub horizon: usize,
    /// The number of input sequences in each round.
    pub candidates: usize,
    /// The number of cross-entropy rounds at each control step.
    pub rounds: usize,
}

/// A controller that chooses each input by simulating candidate sequences on a model.
pub struct Planner {
    settings: PlannerSettings,
    /// `(state, u, feedback flag) → (next state, cost, applied input)`.
    model: BatchEvaluator,
    limits: Vec<Interval>,
    rest_input: Vec<f32>,
    /// The best sequence so far: every input of the first step, then of the second, and so on.
    plan: Vec<f32>,
    /// For each step, the inputs of every candidate.
    candidates: Vec<Batch>,
    /// For each step, 1 for the candidates that use the feedback law, else 0.
    feedback_flags: Vec<Batch>,
    /// The best feedback offset so far.
    offset: Vec<f32>,
    /// The feedback offset of each candidate.
    offsets: Batch,
    applied: Batch,
    states: [Batch; 2],
    cost: Batch,
    stream: Stream,
}

/// The feedback flag of each candidate at `step`.
fn build_feedback_flags(step: usize, settings: PlannerSettings) -> Batch {
    let mut flags = Batch::zeros(1, settings.candidates);
    for (lane, flag) in flags.row_mut(0).iter_mut().enumerate().skip(2).step_by(2) {
        // A golden-ratio sequence spreads the switching steps evenly over all perturbation sizes.
        let fraction = (0.618_034 * (lane / 2 - 1) as f32).fract();
        *flag = f32::from(step >= (fraction * fraction * settings.horizon as f32) as usize);
    }
    flags
}

impl Planner {
    /// `model` maps a state, an input and a flag (1 to add its feedback law to the input) to the
    /// next state, the stage cost and the applied input. Plans are initialised and extended with
    /// `rest_input`.
    pub fn new(
        model: &Arc<Compiled>,
        limits: &[Interval],
        rest_input: &[f64],
        settings: PlannerSettings,
        seed: Seed,
    ) -> Self {
        let rest_input: Vec<_> = rest_input.iter().map(|u| *u as f32).collect();
        let lane_count = settings.candidates;
        let state = Batch::zeros(model.input_count() - limits.len() - 1, lane_count);

        Self {
            settings,
            model: BatchEvaluator::new(model),
            limits: limits.iter().map(|limits| limits.to_single_precision()).collect(),
            plan: rest_input.repeat(settings.horizon),
            candidates: vec![Batch::zeros(limits.len(), lane_count); settings.horizon],
            feedback_flags: (0..settings.horizon)
                .map(|step| build_feedback_flags(step, settings))
                .collect(),
            offset: vec![0.0; limits.len()],
            offsets: Batch::zeros(limits.len(), lane_count),
            applied: Batch::zeros(limits.len(), lane_count),
            states: [state.clone(), state],
            cost: Batch::zeros(1, lane_count),
            stream: seed.create_stream(Purpose::Exploration, 0),
            rest_input,
        }
    }

    /// Plans from `state`, and returns the first input of the best sequence.
    pub fn step(&mut self, state: &[f32]) -> Vec<f32> {
        let input_count = self.limits.len();
        let mut mean = self.plan.clone();
        for round in 0..self.settings.rounds {
            self.sample_candidates(&mean, 0.5_f32.powi(round as i32));
            let costs = self.compute_costs(state);
            let mut ranked = Vec::from_iter(0..self.settings.candidates);
            ranked.sort_by(|a, b| costs[*a].total_cmp(&costs[*b]));
            let final_flags = self.feedback_flags[self.settings.horizon - 1].row(0);
            if let Some(best) = ranked.iter().find(|lane| final_flags[**lane] > 0.0) {
                self.offset = self.offsets.lane(*best).collect();
            }
            let elite = &ranked[..ranked.len().div_ceil(ELITE_DIVISOR)];
            for (index, (mean, best)) in mean.iter_mut().zip(&mut self.plan).enumerate() {
                let row = self.candidates[index / input_count].row(index % input_count);
                *mean = elite.iter().map(|lane| row[*lane]).sum::<f32>() / elite.len() as f32;
                *best = row[elite[0]];
            }
        }
        let first_input = self.plan.drain(..input_count).collect();
        self.plan.extend(&self.rest_input);
        first_input
    }

    /// Samples the candidates. The first two are the best plan so far and `mean`. The others
    /// perturb `mean`, at scales from global search down to fine regulation, all multiplied by
    /// `spread_scale`.
    fn sample_candidates(&mut self, mean: &[f32], spread_scale: f32) {
        let lane_count = self.settings.candidates;
        let [max_spread, min_spread] = SPREADS;
        let spread = |lane: usize| {
            spread_scale
                * max_spread
                * (min_spread / max_spread).powf((lane as f32 / lane_count as f32).powi(2))
        };
        let spreads: Vec<_> = (0..lane_count).map(spread).collect();
        for (input, limits) in self.limits.iter().enumerate() {
            let mut noise = vec![0.0; lane_count];
            let half_range = limits.width() as f32 / 2.0;
            let offsets = self.offsets.row_mut(input);
            for (offset, spread) in offsets.iter_mut().zip(&spreads) {
                *offset = self.offset[input]
                    + half_range * spread * self.stream.sample::<f32, _>(StandardNormal);
            }
            for (step, candidates) in self.candidates.iter_mut().enumerate() {
                let correlation = if step == 0 { 0.0 } else { CORRELATION };
                let index = step * self.limits.len() + input;
                let row = candidates.row_mut(input);
                let innovation_gain = (1.0 - correlation * correlation).sqrt();
                for ((u, noise), spread) in row.iter_mut().zip(&mut noise).zip(&spreads) {
                    *noise = correlation * *noise
                        + innovation_gain * self.stream.sample::<f32, _>(StandardNormal);
                    *u = (mean[index] + half_range * spread * *noise)
                        .clamp(limits.min as f32, limits.max as f32);
                }
                for ((u, offset), flag) in
                    row.iter_mut().zip(&*offsets).zip(self.feedback_flags[step].row(0))
                {
                    *u = if *flag > 0.0 { *offset } else { *u };
                }
                row.iter_mut()
                    .zip([self.plan[index], mean[index]])
                    .for_each(|(u, value)| *u = value.clamp(limits.min as f32, limits.max as f32));
            }
        }
    }

    /// Simulates each candidate from `start`, and replaces its inputs with the applied ones.
    fn compute_costs(&mut self, start: &[f32]) -> Vec<f32> {
        let [state, next] = &mut self.states;
        let mut totals = vec![0.0; self.settings.candidates];
        start.iter().enumerate().for_each(|(row, value)| state.row_mut(row).fill(*value));
        for (inputs, feedback_flags) in self.candidates.iter_mut().zip(&self.feedback_flags) {
            self.model.run(
                &[state, inputs, feedback_flags],
                &mut [next, &mut self.cost, &mut self.applied],
            );
            std::mem::swap(inputs, &mut self.applied);
            std::mem::swap(state, next);
            totals.iter_mut().zip(self.cost.row(0)).for_each(|(total, cost)| *total += cost);
        }
        totals
            .into_iter()
            .map(|total| if total.is_finite() { total } else { f32::INFINITY })
            .collect()
    }
}
