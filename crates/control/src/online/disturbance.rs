//! Disturbance sequences, and the simulation of the online controller under them.

use rand::RngExt;
use rand_distr::StandardNormal;
use serde::{Deserialize, Serialize};
use trimtab_linear::{Error, InterruptCheck, Matrix};
use trimtab_sim::{Interval, Purpose, Seed, Stream};

use super::{GpcDesign, StageCost};

/// Gaussian samples are clipped at this many standard deviations, since the theory needs a bound.
const CLIP_SIGMA: f64 = 4.0;
/// The number of steps whose costs are evaluated together.
const COST_BLOCK_LENGTH: usize = 256;
/// The number of steps between checks for an interruption.
const INTERRUPT_CHECK_INTERVAL: usize = 4096;

/// A kind of disturbance. Each state has a separate amplitude.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Disturbance {
    /// White noise, with the amplitude as its standard deviation.
    Gaussian,
    /// A constant equal to the amplitude.
    Constant,
    /// `amplitude·sin(frequency·t)`.
    #[serde(alias = "sinusoidal", alias = "sine")]
    Sinusoid,
    /// A level within ±amplitude, sampled every `π/frequency` steps.
    Switching,
    /// A random walk with steps of `frequency·amplitude`, clipped at ±amplitude.
    #[serde(alias = "random-walk")]
    Walk,
    /// ±amplitude, with the signs that most increase the controller's `xᵀXx` over the regulator's.
    #[serde(alias = "adversarial")]
    Adversary,
    /// A recorded sequence.
    Log,
}

/// The disturbance sequence of one simulation.
pub struct DisturbanceGenerator<'a> {
    /// The kind of sequence.
    pub kind: Disturbance,
    /// The amplitude for each state.
    pub amplitudes: &'a [f64],
    /// The frequency, in radians per step.
    pub frequency: f64,
    /// The sequence for [`Disturbance::Log`], in step-major order.
    pub recorded: &'a [f64],
    /// The number of steps to simulate.
    pub steps: usize,
    /// The seed of the random kinds.
    pub seed: Seed,
}

/// `output = matrix·vector`.
#[inline(always)]
fn multiply_into(output: &mut [f64], matrix: &Matrix, vector: &[f64]) {
    output.fill(0.0);
    for (j, factor) in vector.iter().enumerate() {
        let column = matrix.col_as_slice(j);
        output.iter_mut().zip(column).for_each(|(sum, entry)| *sum += entry * factor);
    }
}

/// The regulator's closed loop under the same disturbances, which the adversary compares the controller with.
struct RegulatorComparison {
    /// The regulator's `[x, u]`.
    z: Vec<f64>,
    /// The regulator's next state, before the disturbance.
    next_x: Vec<f64>,
    /// `X` times the difference of the two next states: half the gradient in `w` of the excess `xᵀXx`.
    excess_gradient: Vec<f64>,
}

impl RegulatorComparison {
    /// Advances the regulator with `ab = [A, B]`, and compares it with the controller's next state `controller_x`.
    fn advance(
        &mut self,
        design: &GpcDesign,
        ab: &Matrix,
        limits: &[Interval],
        controller_x: &[f64],
    ) {
        let n = controller_x.len();
        let (x, u) = self.z.split_at_mut(n);
        multiply_into(u, &design.k, x);
        u.iter_mut().zip(limits).for_each(|(u, limits)| *u = (-*u).clamp(limits.min, limits.max));
        multiply_into(&mut self.next_x, ab, &self.z);
        // `z` holds the difference until the next state is stored in it.
        (0..n).for_each(|i| self.z[i] = controller_x[i] - self.next_x[i]);
        multiply_into(&mut self.excess_gradient, &design.x, &self.z[..n]);
    }
}

impl DisturbanceGenerator<'_> {
    /// Replaces the previous disturbance `w` by the one of step `t`. The adversary follows `excess_gradient`.
    fn advance(&self, t: usize, w: &mut [f64], excess_gradient: &[f64], stream: &mut Stream) {
        let count_half_cycles = |t: f64| (self.frequency * t / std::f64::consts::PI).floor();
        let sine = if self.kind == Disturbance::Sinusoid {
            (self.frequency * t as f64).sin()
        } else {
            0.0
        };
        let n = w.len();
        for (i, (w, amplitude)) in w.iter_mut().zip(self.amplitudes).enumerate() {
            let mut sample_normal =
                || stream.sample::<f64, _>(StandardNormal).clamp(-CLIP_SIGMA, CLIP_SIGMA);
            *w = match self.kind {
                Disturbance::Gaussian => amplitude * sample_normal(),
                Disturbance::Constant => *amplitude,
                Disturbance::Sinusoid => amplitude * sine,
                Disturbance::Switching
                    if count_half_cycles(t as f64) == count_half_cycles(t as f64 - 1.0) =>
                {
                    *w
                }
                Disturbance::Switching => amplitude * stream.random_range(-1.0..1.0),
                Disturbance::Walk => (*w + self.frequency * amplitude * sample_normal())
                    .clamp(-amplitude.abs(), amplitude.abs()),
                // While the controller and the regulator have the same state, the signs are random.
                Disturbance::Adversary if t < 4 || excess_gradient[i] == 0.0 => {
                    amplitude.copysign(sample_normal())
                }
                Disturbance::Adversary => amplitude.copysign(excess_gradient[i]),
                Disturbance::Log => self.recorded[t * n + i],
            };
        }
    }

    /// Simulates the controller of `design` from `x = 0`. Returns the cost and the disturbance of each step.
    ///
    /// # Errors
    /// [`Error::Interrupted`].
    pub fn simulate(
        &self,
        design: &GpcDesign,
        cost: &StageCost,
        limits: &[Interval],
        period: f64,
        is_interrupted: InterruptCheck,
    ) -> Result<[Vec<f64>; 2], Error> {
        let (n, m) = design.plant.b.shape();
        let ab = design.plant.stack_transposed().transpose().to_owned();
        let controller = design.build_controller(cost, limits, period);
        let mut registers = vec![0.0; controller.step.as_f32().register_count as usize];
        controller.to_runtime().reset(&mut registers);
        let mut stream = self.seed.create_stream(Purpose::Gusts, self.kind as u64);
        let mut y = vec![0.0; n];
        let mut u = vec![0.0; m];
        let mut z = vec![0.0; n + m];
        let mut w = vec![0.0; n];
        let mut next_x = vec![0.0; n];
        let mut regulator = RegulatorComparison {
            z: z.clone(),
            next_x: next_x.clone(),
            excess_gradient: w.clone(),
        };
        let mut costs = Vec::with_capacity(self.steps);
        let mut disturbances = Vec::with_capacity(n * self.steps);
        let mut block = Vec::new();
        for t in 0..self.steps {
            if t % INTERRUPT_CHECK_INTERVAL == 0 && is_interrupted() {
                return Err(Error::Interrupted);
            }
            y.iter_mut().zip(&z).for_each(|(y, x)| *y = *x as f32);
            controller.step_one_lane(&mut registers, &y, &mut u);
            z[n..].iter_mut().zip(&u).for_each(|(z, u)| *z = f64::from(*u));
            multiply_into(&mut next_x, &ab, &z);
            if self.kind == Disturbance::Adversary {
                regulator.advance(design, &ab, limits, &next_x);
            }
            self.advance(t, &mut w, &regulator.excess_gradient, &mut stream);
            disturbances.extend_from_slice(&w);
            block.extend_from_slice(&z);
            if block.len() == COST_BLOCK_LENGTH * (n + m) || t + 1 == self.steps {
                costs.extend(cost.evaluate_trajectory(&mut block, costs.len(), period));
                block.clear();
            }
            for i in 0..n {
                z[i] = next_x[i] + w[i];
                regulator.z[i] = regulator.next_x[i] + w[i];
            }
        }
        Ok([costs, disturbances])
    }
}
