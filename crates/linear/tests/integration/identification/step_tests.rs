//! Random step tests of plants with known gains, for the tests and the benchmark.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rand_distr::StandardNormal;
use rayon::prelude::*;
use trimtab_linear::identify::{
    IdentificationSettings, Identified, IdentifyError, InitialState, Record, identify,
};
use trimtab_linear::{Matrix, expm};
use trimtab_support::Silent;

pub const DEFAULTS: IdentificationSettings = IdentificationSettings {
    order: None,
    method: None,
    refine: true,
    initial_state: InitialState::Unknown,
};
/// Dead times are multiples of a period divided by this.
pub const SUBSTEPS: usize = 4;

pub struct Random(ChaCha8Rng);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn uniform(&mut self, min: f64, max: f64) -> f64 {
        self.0.random_range(min..max)
    }

    pub fn log_uniform(&mut self, min: f64, max: f64) -> f64 {
        self.uniform(min.ln(), max.ln()).exp()
    }

    pub fn sign(&mut self) -> f64 {
        self.uniform(-1.0, 1.0).signum()
    }

    pub fn normal(&mut self) -> f64 {
        self.0.sample(StandardNormal)
    }

    pub fn add_noise(&mut self, values: &[f64], deviation: f64) -> Vec<f64> {
        values.iter().map(|value| value + deviation * self.normal()).collect()
    }
}

/// `gain·(1 + zero·s)·exp(−dead_time·s) / Σ denominator[k]·sᵏ`, with time in periods.
#[derive(Clone, Debug)]
pub struct Plant {
    pub gain: f64,
    pub zero: f64,
    pub dead_time: f64,
    pub denominator: Vec<f64>,
}

impl Plant {
    pub fn new(gain: f64, time_constants: &[f64], dead_time: f64) -> Self {
        let plant = Self { gain, zero: 0.0, dead_time, denominator: vec![1.0] };
        time_constants.iter().fold(plant, |plant, tau| plant.with_factor(&[1.0, *tau]))
    }

    pub fn with_factor(self, factor: &[f64]) -> Self {
        let mut denominator = vec![0.0; self.denominator.len() + factor.len() - 1];
        for (i, a) in self.denominator.iter().enumerate() {
            factor.iter().enumerate().for_each(|(j, b)| denominator[i + j] += a * b);
        }
        Self { denominator, ..self }
    }

    /// The exact response from rest to an input that is held for each period.
    pub fn simulate(&self, u: &[f64]) -> Vec<f64> {
        let n = self.denominator.len() - 1;
        // The states are the output's derivatives, and then the input.
        let rates = Matrix::from_fn(n + 1, n + 1, |i, j| match (i + 1 == n, j == n) {
            (true, true) => self.denominator[n].recip(),
            (true, false) => -self.denominator[j] / self.denominator[n],
            _ => f64::from(j == i + 1),
        });
        let step = expm(&(rates / SUBSTEPS as f64));
        let delay = (self.dead_time * SUBSTEPS as f64) as usize;
        let mut x = vec![0.0; n + 1];
        let mut y = Vec::new();
        for k in 0..u.len() * SUBSTEPS {
            if k % SUBSTEPS == 0 {
                y.push(self.gain * (x[0] + self.zero * x[1]));
            }
            x[n] = k.checked_sub(delay).map_or(0.0, |k| u[k / SUBSTEPS]);
            x = (0..=n).map(|i| (0..=n).map(|j| step[(i, j)] * x[j]).sum()).collect();
        }
        y
    }
}

/// A signal that holds each `(level, row_count)` in turn.
pub fn build_steps(levels: &[(f64, usize)]) -> Vec<f64> {
    levels.iter().flat_map(|(level, rows)| vec![*level; *rows]).collect()
}

pub fn build_record(inputs: &[&[f64]], outputs: &[&[f64]]) -> Record {
    let stack =
        |columns: &[&[f64]]| Matrix::from_fn(columns[0].len(), columns.len(), |t, j| columns[j][t]);
    Record { u: stack(inputs), y: stack(outputs) }
}

pub fn try_identify(
    record: Record,
    settings: IdentificationSettings,
) -> Result<Identified, IdentifyError> {
    identify(&[record], settings, &Silent)
}

pub fn identify_siso(u: &[f64], y: &[f64], order: Option<usize>) -> Identified {
    try_identify(build_record(&[u], &[y]), IdentificationSettings { order, ..DEFAULTS }).unwrap()
}

/// `C(I − A)⁻¹B + D`, summed over the taps of each input.
pub fn compute_gains(model: &Identified) -> Matrix {
    let taps = &model.model.taps;
    let wiring = Matrix::from_fn(taps.len(), model.input_offsets.len(), |k, j| {
        f64::from(taps[k].input == j)
    });
    model.model.core.compute_steady_gain() * wiring
}

/// A stable plant of order 1 to 3, and its order. It may oscillate, and may have a zero on either side.
pub fn draw_plant(random: &mut Random) -> (Plant, usize) {
    let order = random.0.random_range(1..=3);
    let tau = random.log_uniform(3.0, 120.0);
    let dead_time = (tau * random.uniform(-0.5, 2.0)).max(0.0);
    let mut plant = Plant::new(random.sign() * random.log_uniform(0.01, 100.0), &[], dead_time);
    if order > 1 && random.0.random_bool(0.35) {
        let damping = random.uniform(0.15, 0.9);
        let inverse_frequency = (tau * damping * random.uniform(0.3, 1.0)).max(1.0);
        plant = plant.with_factor(&[
            1.0,
            2.0 * damping * inverse_frequency,
            inverse_frequency * inverse_frequency,
        ]);
    }
    let mut time_constant = tau;
    while plant.denominator.len() <= order {
        plant = plant.with_factor(&[1.0, time_constant]);
        time_constant = tau * random.log_uniform(0.05, 1.0);
    }
    if order > 1 && random.0.random_bool(0.35) {
        plant.zero = plant.denominator[1] * random.uniform(-0.7, 0.7);
    }
    (plant, order)
}

/// The input and the noisy, quantised output of one to six steps. Each step lasts 1 to 6 times the
/// sum of the time constants, or 3 to 6 times if it is the only one.
pub fn draw_step_test(random: &mut Random, plant: &Plant) -> [Vec<f64>; 2] {
    let step_count = random.0.random_range(1..=6);
    let scale = plant.denominator[1].max(10.0);
    let lead_in = (random.log_uniform(1.0, 60.0) as usize).max(1);
    let mut levels = vec![(0.0, lead_in)];
    let mut level = 0.0;
    for _ in 0..step_count {
        level += random.sign() * random.uniform(0.3, 1.0);
        levels.push((
            level,
            (scale * random.uniform(if step_count == 1 { 3.0 } else { 1.0 }, 6.0)) as usize,
        ));
    }
    levels.push((level, plant.dead_time as usize));
    let u = build_steps(&levels);
    let y = plant.simulate(&u);
    let range = y.iter().copied().fold(0.0, f64::max) - y.iter().copied().fold(0.0, f64::min);
    let noise = range * random.log_uniform(0.001, 0.03);
    let quantum = range * random.log_uniform(0.001, 0.03);
    let u0 = random.uniform(-50.0, 50.0);
    let y0 = range * random.uniform(-100.0, 100.0);
    let y = random.add_noise(&y, noise).into_iter().map(|y| ((y + y0) / quantum).round() * quantum);
    [u.iter().map(|u| u + u0).collect(), y.collect()]
}

/// Every fourth plant is identified at its true order, and the others with automatic order selection.
/// Returns the seed and the ratio to the true gain of each miss.
pub fn check_random_step_tests(seeds: std::ops::Range<u64>) -> Vec<(u64, f64)> {
    let compute_ratio = |seed: u64| {
        let random = &mut Random::new(seed);
        let (plant, order) = draw_plant(random);
        let [u, y] = draw_step_test(random, &plant);
        (
            seed,
            compute_gains(&identify_siso(&u, &y, seed.is_multiple_of(4).then_some(order)))[(0, 0)]
                / plant.gain,
        )
    };
    let count = seeds.clone().count();
    let misses: Vec<_> = seeds
        .into_par_iter()
        .map(compute_ratio)
        .filter(|(_, ratio)| !(0.95..=1.05).contains(ratio))
        .collect();
    println!(
        "{} of {count} gains are off by more than 5%; seeds and ratios: {misses:.3?}",
        misses.len()
    );

    assert!(50 * misses.len() <= count);
    misses
}
