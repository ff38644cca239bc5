//! The typical magnitudes of a problem's signals, from its linearisation and from samples of its equations.

use std::f64::consts::FRAC_PI_2;

use trimtab_graph::{Compiled, Expr, jacobian};
use trimtab_linear::{DiscreteSystem, Matrix, diagonal};

use crate::{Command, Interval, Plant, Point, Problem, Purpose, Seed, Signal, Trim};

/// The settling time, in periods, that initial designs aim for.
pub const SETTLING_PERIODS: usize = 10;

impl Problem {
    /// The network observations for `signals` with the given `values`: their deviations from the trim.
    /// `evaluate_signals` gives the signals at any point.
    ///
    /// An angle that can start far from the trim would jump at ±π, so it becomes a cosine and a sine.
    pub fn build_observations(
        &self,
        signals: &[Signal],
        values: &[Expr],
        evaluate_signals: impl Fn(&Point) -> Vec<Expr>,
    ) -> Vec<Expr> {
        let trim_values = evaluate_signals(&self.get_trim_point());
        let subtract_trim = |values: &[Expr]| -> Vec<Expr> {
            let operands = signals.iter().zip(values).zip(&trim_values);
            operands
                .map(|((signal, value), trim)| value.compute_difference(trim, signal.angle))
                .collect()
        };
        let at_starts = self.sample_formulas(256, |point| subtract_trim(&evaluate_signals(point)));
        let mut observations = Vec::new();
        for (i, deviation) in subtract_trim(values).into_iter().enumerate() {
            if signals[i].angle && at_starts.row(i).norm_max() > FRAC_PI_2 {
                observations.extend([deviation.cos(), deviation.sin()]);
            } else {
                observations.push(deviation);
            }
        }
        observations
    }

    /// Evaluates `formulas` at `count` random points of the nominal plant: a start, an input within its
    /// limits and a command, at times spread over an episode.
    ///
    /// Returns a row for each formula and a column for each point.
    pub fn sample_formulas(
        &self,
        count: usize,
        formulas: impl FnOnce(&Point) -> Vec<Expr>,
    ) -> Matrix {
        let sampler = PointSampler::new(self);
        sampler.evaluate(&formulas(&sampler.point), count)
    }

    /// How far the inputs can move each state from the trim in `periods` periods: the square root of the
    /// diagonal of the controllability Gramian, for inputs of half their range.
    pub fn compute_reachable_distances(&self, periods: usize) -> Vec<f64> {
        self.trim.compute_reachable_distances(&self.plant, periods)
    }

    /// A typical magnitude of each state's deviation from the trim. It is positive.
    pub fn compute_state_scales(&self) -> Vec<f64> {
        self.trim.compute_state_scales(&self.plant, &self.get_start_ranges())
    }

    /// The cost of an episode that stays at the most expensive sampled point near the starts and the
    /// trim, or 0 if that is negative. `None` if the task has no cost.
    pub fn estimate_cost_bound(&self) -> Option<f64> {
        let cost = self.task.cost.as_ref()?;
        let rates = self.with_widened_start().sample_formulas(256, |point| point.evaluate(cost));
        let max_rate =
            rates.row(0).iter().copied().filter(|rate| rate.is_finite()).fold(0.0, f64::max);
        Some(max_rate * self.duration())
    }

    /// The largest change of each measurement when the states change by `state_changes`, to first order.
    /// It is 1 for a measurement that does not change.
    pub fn compute_measurement_changes(&self, state_changes: &[f64]) -> Vec<f64> {
        let jacobians = self.sample_formulas(32, |point| {
            jacobian(&point.evaluate(&self.plant.sensors), &point.x).entries().to_vec()
        });
        let n = state_changes.len();
        let compute_change = |i: usize| {
            let terms = (0..n).map(|j| jacobians.row(i * n + j).norm_max() * state_changes[j]);
            let change = terms.filter(|term| term.is_finite()).fold(0.0, f64::hypot);
            if change > 0.0 { change } else { 1.0 }
        };
        (0..self.plant.measurements.len()).map(compute_change).collect()
    }
}

/// The random points of [`Problem::sample_formulas`].
struct PointSampler {
    /// A point of the nominal plant, in terms of `symbols`.
    point: Point,
    /// One symbol for each of `ranges`, then the time.
    symbols: Vec<Expr>,
    ranges: Vec<Interval>,
    duration: f64,
}

impl PointSampler {
    fn new(problem: &Problem) -> Self {
        let plant = &problem.plant;
        let Point { x, u, c, t, .. } = plant.create_symbolic_point();
        let mut point = plant.create_nominal_point(&plant.canonicalise_state(&x), &u, &t);
        point.c = plant.evaluate_commands(&t, &c);
        let mut ranges = [problem.get_start_ranges(), plant.input_limits()].concat();
        let mut symbols = [x, u].concat();
        for (command, symbol) in plant.commands.iter().zip(c) {
            if let Command::Steps { range, .. } = command {
                symbols.push(symbol);
                ranges.push(*range);
            }
        }
        symbols.push(t);
        Self { point, symbols, ranges, duration: problem.duration() }
    }

    fn evaluate(&self, formulas: &[Expr], count: usize) -> Matrix {
        let program = Compiled::new(&self.symbols, formulas);
        let mut stream = Seed(0).create_stream(Purpose::Design, 0);
        let evaluate_sample = |index: usize| {
            let time = self.duration * index as f64 / count as f64;
            let samples = self.ranges.iter().map(|range| range.sample(&mut stream));
            program.evaluate(&samples.chain([time]).collect::<Vec<_>>())
        };
        let columns: Vec<_> = (0..count).map(evaluate_sample).collect();
        Matrix::from_fn(formulas.len(), count, |i, j| columns[j][i])
    }
}

impl Trim {
    fn compute_reachable_distances(&self, plant: &Plant, periods: usize) -> Vec<f64> {
        let DiscreteSystem { a, b } = &self.sampled;
        let scaled_b = b * diagonal(&plant.input_scales());
        let impulse_responses: Vec<_> =
            std::iter::successors(Some(scaled_b), |response| Some(a * response))
                .take(periods)
                .collect();
        let compute_distance = |i: usize| {
            impulse_responses.iter().map(|response| response.row(i).norm_l2()).fold(0.0, f64::hypot)
        };
        (0..a.nrows()).map(compute_distance).collect()
    }

    /// Half the hull of each state's `start` and trim, plus its reachable distance and its drift.
    pub(crate) fn compute_state_scales(&self, plant: &Plant, start: &[Interval]) -> Vec<f64> {
        let n = self.x.len();
        let distances = self.compute_reachable_distances(plant, SETTLING_PERIODS.max(n));
        let compute_scale = |i: usize| {
            let scale = start[i].including(self.x[i]).width() / 2.0 + distances[i] + self.drift[i];
            if scale > 1e-12 { scale } else { 1.0 }
        };
        (0..n).map(compute_scale).collect()
    }
}
