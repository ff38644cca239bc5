//! The equilibrium of a nonlinear plant at which it meets its commands.
//!
//! A set point is met when no other value of it would lower the cost: `argmin_c cost(x, u, c) = c`. For
//! `(x − c)² + u²` or `|x − c|` that is `x = c`, whatever input it takes. Any freedom that remains keeps
//! the weighted states, and then all states and inputs, nearest to the trim.

use trimtab_graph::{Compiled, Expr, jacobian};
use trimtab_linear::Matrix;
use trimtab_linear::hierarchical::{LeastSquaresTask, compute_normalised_root, solve_by_priority};
use trimtab_sim::{Point, Problem};

use super::matrices::pad_with_zeros;
use super::weights::CostWeights;
use crate::Interval;

const MAX_ITERATIONS: usize = 30;
/// Later iterations only solve the equations, and no longer move towards the trim.
const NEAREST_POINT_ITERATIONS: usize = 15;
/// How often a step in the commands is halved when Newton's method fails.
const MAX_HALVINGS: u32 = 5;
/// The tolerance of Newton's step, relative to the scaled offsets.
const TOLERANCE: f64 = 1e-8;
/// The step of central differences, relative to each variable's typical size.
const DIFFERENCE_STEP: f64 = 1e-4;

/// A steady state.
#[derive(Clone)]
pub(super) struct Equilibrium {
    pub(super) commands: Vec<f64>,
    /// `[x, u]` less the trim.
    pub(super) offsets: Vec<f64>,
}

pub(super) struct SteadyStateSolver {
    /// The typical size of each of `[x, u]`.
    pub(super) scales: Vec<f64>,
    trim: Vec<f64>,
    nominal_commands: Vec<f64>,
    command_widths: Vec<f64>,
    /// `(x, u, c) →` the rates, then their Jacobian in `[x, u]` by rows.
    rates: Compiled,
    /// `(x, u, c) → ∂objective/∂c`.
    command_gradient: Compiled,
    /// The variables that this gradient depends on.
    tracked: Vec<usize>,
    /// A square root of the states' weight, in scaled variables.
    weight_root: Matrix,
}

impl SteadyStateSolver {
    pub(super) fn new(problem: &Problem, command_ranges: &[Interval]) -> Self {
        let Problem { plant, trim, .. } = problem;
        let Point { x, u, c, .. } = plant.create_symbolic_point();
        let at = Point { c: c.clone(), ..plant.create_nominal_point(&x, &u, 0.0) };
        let variables = [x, u].concat();
        let rates = plant.compute_rates(&at);
        let arguments = [&variables[..], &c].concat();
        let objective = build_objective(problem, &at.with_state_after(&at.x, problem.duration()));
        let gradient = jacobian(std::slice::from_ref(&objective), &c).entries().to_vec();
        let is_tracked = |index: &usize| {
            gradient.iter().any(|entry| entry.depends_on(&variables[*index..=*index]))
        };
        let scales = [problem.compute_state_scales(), plant.input_scales()].concat();
        let nominal = problem.get_trim_point().c.into_iter();
        Self {
            trim: [&trim.x[..], &trim.u].concat(),
            nominal_commands: nominal
                .map(|value| value.as_constant().expect("constants fold"))
                .collect(),
            command_widths: command_ranges.iter().map(|range| range.width()).collect(),
            rates: Compiled::new(
                &arguments,
                &[&rates[..], jacobian(&rates, &variables).entries()].concat(),
            ),
            command_gradient: Compiled::new(&arguments, &gradient),
            tracked: (0..variables.len()).filter(is_tracked).collect(),
            weight_root: compute_weight_root(problem, &objective, &at.x, &scales),
            scales,
        }
    }

    /// The equilibrium for the nominal commands, by continuation from those that the trim meets.
    pub(super) fn solve_nominal(&self) -> Option<Equilibrium> {
        let offsets = vec![0.0; self.trim.len()];
        let trim = Equilibrium { commands: self.nominal_commands.clone(), offsets };
        self.run_newton(&trim, &self.nominal_commands).or_else(|| {
            let commands = self.find_met_commands(&trim.offsets, &trim.commands, &trim.commands);
            self.continue_to(&Equilibrium { commands, ..trim }, &self.nominal_commands)
        })
    }

    /// The equilibrium for `commands` on the branch of `start`.
    pub(super) fn continue_to(&self, start: &Equilibrium, commands: &[f64]) -> Option<Equilibrium> {
        self.continue_by_halves(start, commands, MAX_HALVINGS)
    }

    fn continue_by_halves(
        &self,
        start: &Equilibrium,
        commands: &[f64],
        halvings: u32,
    ) -> Option<Equilibrium> {
        self.run_newton(start, commands).or_else(|| {
            let halvings = halvings.checked_sub(1)?;
            let middle: Vec<_> =
                start.commands.iter().zip(commands).map(|(a, b)| 0.5 * (a + b)).collect();
            self.continue_by_halves(
                &self.continue_by_halves(start, &middle, halvings)?,
                commands,
                halvings,
            )
        })
    }

    /// `None` if a step exceeds both the first one and the typical sizes, so that the result lies on the branch of `start`.
    fn run_newton(&self, start: &Equilibrium, commands: &[f64]) -> Option<Equilibrium> {
        let mut offsets = start.offsets.clone();
        let mut first_size = None;
        let size = offsets.len();
        for iteration in 0..MAX_ITERATIONS {
            let scaled = Matrix::from_fn(size, 1, |i, _| offsets[i] / self.scales[i]);
            let search_start = if iteration == 0 { &start.commands } else { commands };
            let mut tasks = vec![
                self.linearise_rates(&offsets, commands),
                self.linearise_tracking(&offsets, search_start, commands),
            ];
            let imbalance = tasks[0].max_residual();
            if iteration < NEAREST_POINT_ITERATIONS {
                let roots = [self.weight_root.clone(), Matrix::identity(size, size)];
                tasks.extend(roots.map(|root| LeastSquaresTask::for_minimum_norm(&root, &scaled)));
            }
            let step = solve_by_priority(&tasks)?;
            offsets
                .iter_mut()
                .enumerate()
                .for_each(|(i, offset)| *offset += step[(i, 0)] * self.scales[i]);
            let tolerance = TOLERANCE * (1.0 + scaled.norm_max());
            if step.norm_max() <= tolerance {
                let equilibrium = Equilibrium { commands: commands.to_vec(), offsets };
                return (imbalance <= 1e3 * tolerance).then_some(equilibrium);
            }
            if step.norm_max() > first_size.get_or_insert(step.norm_max()).max(1.0) {
                return None;
            }
        }
        None
    }

    fn build_arguments(&self, offsets: &[f64], commands: &[f64]) -> Vec<f64> {
        let variables = self.trim.iter().zip(offsets).map(|(trim, offset)| trim + offset);
        variables.chain(commands.iter().copied()).collect()
    }

    fn linearise_rates(&self, offsets: &[f64], commands: &[f64]) -> LeastSquaresTask {
        let values = self.rates.evaluate(&self.build_arguments(offsets, commands));
        let size = offsets.len();
        let (rates, entries) = values.split_at(values.len() / (size + 1));
        LeastSquaresTask::with_unit_rows(
            rates,
            &Matrix::from_fn(rates.len(), size, |i, j| entries[i * size + j] * self.scales[j]),
        )
    }

    fn linearise_tracking(
        &self,
        offsets: &[f64],
        search_start: &[f64],
        commands: &[f64],
    ) -> LeastSquaresTask {
        let mut jacobian = Matrix::zeros(commands.len(), offsets.len());
        for &j in &self.tracked {
            let [above, below] = [1.0, -1.0].map(|sign| {
                let mut moved = offsets.to_vec();
                moved[j] += sign * DIFFERENCE_STEP * self.scales[j];
                self.find_met_commands(&moved, search_start, commands)
            });
            (0..commands.len())
                .for_each(|i| jacobian[(i, j)] = (above[i] - below[i]) / (2.0 * DIFFERENCE_STEP));
        }
        let met = self.find_met_commands(offsets, search_start, commands);
        LeastSquaresTask::with_unit_rows(
            &met.iter().zip(commands).map(|(met, c)| met - c).collect::<Vec<_>>(),
            &jacobian,
        )
    }

    /// For each command, the value near `search_start` that minimises the objective. One without a
    /// minimum is no set point, and has its value in `commands`.
    fn find_met_commands(
        &self,
        offsets: &[f64],
        search_start: &[f64],
        commands: &[f64],
    ) -> Vec<f64> {
        let find_minimum = |i: usize| {
            let mut arguments = self.build_arguments(offsets, search_start);
            let mut gradient = |value: f64| {
                arguments[offsets.len() + i] = value;
                self.command_gradient.evaluate(&arguments)[i]
            };
            // The two differ across a dead band, whose middle is taken.
            let start = search_start[i];
            let step = 1e-3 * self.command_widths[i];
            let low = find_transition(start, step, |value| gradient(value) >= 0.0)?;
            let high = find_transition(start, step, |value| gradient(value) > 0.0)?;
            Some(0.5 * (low + high))
        };
        (0..commands.len()).map(|i| find_minimum(i).unwrap_or(commands[i])).collect()
    }
}

/// The task's cost. If that has no commands, a convex penalty on the inequalities of the goal set is added.
fn build_objective(problem: &Problem, at: &Point) -> Expr {
    let cost = at.evaluate_scalar(problem.task.cost.as_ref());
    if cost.depends_on(&at.c) {
        return cost;
    }
    let penalise = |sides: &[Expr]| {
        let violation = &sides[0] - &sides[1];
        (&violation * &violation + 1.0).sqrt() + violation
    };
    cost + problem
        .task
        .is_at_goal(at)
        .collect_comparison_operands()
        .chunks(2)
        .map(penalise)
        .sum::<Expr>()
}

/// A root of the cost's `Q`, or else of a unit weight on each state in the objective. Its norm is at most 1.
fn compute_weight_root(problem: &Problem, objective: &Expr, x: &[Expr], scales: &[f64]) -> Matrix {
    let n = x.len();
    let weight = match CostWeights::new(problem).q {
        Some(q) => Matrix::from_fn(n, n, |i, j| scales[i] * q[(i, j)] * scales[j]),
        None => Matrix::from_fn(n, n, |i, j| f64::from(i == j && objective.depends_on(&x[i..=i]))),
    };
    pad_with_zeros(&compute_normalised_root(&weight), (n, scales.len()))
}

/// The point near `start` at which `is_beyond` turns from false to true, by doubling `step` and then bisection.
fn find_transition(start: f64, step: f64, mut is_beyond: impl FnMut(f64) -> bool) -> Option<f64> {
    let at_start = is_beyond(start);
    let step = if at_start { -step } else { step };
    let mut probes = (0..40).map(|doublings| start + step * f64::from(doublings).exp2());
    let mut near = start;
    let mut far = probes.find(|value| is_beyond(*value) != at_start)?;
    for _ in 0..52 {
        let middle = 0.5 * (near + far);
        *(if is_beyond(middle) == at_start { &mut near } else { &mut far }) = middle;
    }
    Some(0.5 * (near + far))
}
