//! The steady state that a scenario's commands ask for, as a function of those commands.

use std::f64::consts::PI;

use trimtab_graph::{Function, create_constants};
use trimtab_sim::{Command, Problem};

use super::Model;
use super::chebyshev::{MAX_TERMS, count_terms, fit_polynomial};
use super::lookup_table::build_lookup_table;
use super::steady_state::{Equilibrium, SteadyStateSolver};
use crate::{Error, Interval, Result};

/// The polynomial's degree rises through these until it fits.
const DEGREES: [usize; 6] = [1, 2, 4, 7, 11, 16];
const SAMPLES_PER_TERM: usize = 4;
/// The instants at which a schedule's range is sampled.
const SCHEDULE_SAMPLES: usize = 1024;

impl Model {
    /// `commands → [x* − x_trim, u* − u_trim]`, for the model's `problem`.
    pub(crate) fn get_target(&self, problem: &Problem) -> Result<&Function> {
        if let Some(target) = self.target.get() {
            return Ok(target);
        }
        let target = compute_target(problem)?;
        Ok(self.target.get_or_init(|| target))
    }
}

/// Solves for equilibria across the commands' ranges, and interpolates them.
fn compute_target(problem: &Problem) -> Result<Function> {
    let ranges = compute_command_ranges(problem);
    if ranges.is_empty() {
        let zeros = vec![0.0; problem.trim.x.len() + problem.trim.u.len()];
        return Ok(Function::new(Vec::new(), create_constants(&zeros)));
    }
    let solver = SteadyStateSolver::new(problem, &ranges);
    let not_found = || Error::Failed {
        message: "no steady state was found for most values of the commands".to_owned(),
        help: "put the `trim` at the goal for the middle of their range, or narrow that range"
            .to_owned(),
    };
    let mut solved = vec![solver.solve_nominal().ok_or_else(not_found)?];
    let mut attempt_count = 0;
    let is_affordable =
        |degree: &usize| *degree == 1 || count_terms(ranges.len(), *degree) <= MAX_TERMS;
    let mut target = None;
    for degree in DEGREES.into_iter().filter(is_affordable) {
        while attempt_count < SAMPLES_PER_TERM * count_terms(ranges.len(), degree) {
            let commands = sample_commands(&ranges, attempt_count);
            let nearest = find_nearest(&solved, &commands, &ranges);
            solved.extend(solver.continue_to(nearest, &commands));
            attempt_count += 1;
        }
        // Commands that the plant cannot meet have no sample.
        if solved.len() < count_terms(ranges.len(), degree) * SAMPLES_PER_TERM / 2 {
            continue;
        }
        let (polynomial, is_accurate) = fit_polynomial(&solved, &solver.scales, degree)?;
        if is_accurate {
            return Ok(polynomial);
        }
        target = Some(polynomial);
    }
    if ranges.len() == 1 {
        target = build_lookup_table(&solver, &solved);
    }
    target.ok_or_else(not_found)
}

/// The range of each command over an episode. None is a single point.
fn compute_command_ranges(problem: &Problem) -> Vec<Interval> {
    let values = problem.sample_formulas(SCHEDULE_SAMPLES, |at| at.c.clone());
    let compute_range = |(index, command): (usize, &Command)| {
        let range = match command {
            Command::Steps { range, .. } => *range,
            Command::Schedule(_) => (values.row(index).iter().copied())
                .fold(Interval::point(values[(index, 0)]), Interval::including),
        };
        let margin = if range.is_point() { 1e-3 * range.min.abs().max(1.0) } else { 0.0 };
        Interval { min: range.min - margin, max: range.max + margin }
    };
    problem.plant.commands.iter().enumerate().map(compute_range).collect()
}

/// A point of a Kronecker sequence, with the density of Chebyshev nodes. The first two are opposite corners.
fn sample_commands(ranges: &[Interval], index: usize) -> Vec<f64> {
    let sample = |(axis, range): (usize, &Interval)| {
        let step = ((axis + 1) as f64 / (ranges.len() + 1) as f64).exp2();
        let phase = if index < 2 { index as f64 } else { (index as f64 * step).fract() };
        range.interpolate(0.5 + 0.5 * (PI * phase).cos())
    };
    ranges.iter().enumerate().map(sample).collect()
}

fn find_nearest<'a>(
    solved: &'a [Equilibrium],
    commands: &[f64],
    ranges: &[Interval],
) -> &'a Equilibrium {
    let distance = |equilibrium: &Equilibrium| {
        let parts = equilibrium.commands.iter().zip(commands).zip(ranges);
        parts.map(|((a, b), range)| (a - b) / range.width()).fold(0.0, f64::hypot)
    };
    solved
        .iter()
        .min_by(|a, b| distance(a).total_cmp(&distance(b)))
        .expect("the nominal one is solved")
}
