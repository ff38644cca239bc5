//! Linear interpolation between the equilibria of one command, where no polynomial fits them: across
//! dry friction, or up to the edge of the plant's reach.

use trimtab_graph::{Expr, Function};

use super::steady_state::{Equilibrium, SteadyStateSolver};
use crate::Interval;

/// This many segments are split whatever their error, which a symmetric curve hides at its middle.
const MIN_SEGMENTS: usize = 8;
const MAX_SEGMENTS: usize = 96;
/// No segment under this fraction of the range is split: single precision could not resolve it.
const MIN_WIDTH: f64 = 1e-5;

struct Segment {
    start: Equilibrium,
    end: Equilibrium,
    /// `None` if it was not found.
    middle: Option<Equilibrium>,
}

impl Segment {
    fn new(solver: &SteadyStateSolver, start: Equilibrium, end: Equilibrium) -> Self {
        let command = [0.5 * (start.commands[0] + end.commands[0])];
        let middle = [&start, &end].into_iter().find_map(|from| solver.continue_to(from, &command));
        Self { start, end, middle }
    }

    fn get_width(&self) -> f64 {
        self.end.commands[0] - self.start.commands[0]
    }

    /// The error at the middle, relative to `scales`. The root of the width weighs it, so that a jump
    /// does not take all the segments.
    fn compute_priority(&self, scales: &[f64]) -> f64 {
        let Some(middle) = &self.middle else { return 0.0 };
        let compute_error = |(i, scale): (usize, &f64)| {
            (0.5 * (self.start.offsets[i] + self.end.offsets[i]) - middle.offsets[i]).abs() / scale
        };
        scales.iter().enumerate().map(compute_error).fold(0.0, f64::max) * self.get_width().sqrt()
    }
}

/// `command → offsets` across the range of `samples`, and along the outer segments beyond it.
/// `None` if that range is a single point.
pub(super) fn build_lookup_table(
    solver: &SteadyStateSolver,
    samples: &[Equilibrium],
) -> Option<Function> {
    let compare = |a: &&Equilibrium, b: &&Equilibrium| a.commands[0].total_cmp(&b.commands[0]);
    let first = samples.iter().min_by(compare)?;
    let last = samples.iter().max_by(compare)?;
    if first.commands == last.commands {
        return None;
    }
    let mut segments = vec![Segment::new(solver, first.clone(), last.clone())];
    let min_width = MIN_WIDTH * segments[0].get_width();
    while segments.len() < MAX_SEGMENTS {
        let get_priority = |index: &usize| match segments.len() {
            ..MIN_SEGMENTS => segments[*index].get_width(),
            _ => segments[*index].compute_priority(&solver.scales),
        };
        let splittable = (0..segments.len()).filter(|index| {
            segments[*index].middle.is_some() && segments[*index].get_width() > min_width
        });
        let Some(index) = splittable.max_by(|a, b| get_priority(a).total_cmp(&get_priority(b)))
        else {
            break;
        };
        let Segment { start, end, middle } = segments.remove(index);
        let middle = middle?;
        let halves =
            [Segment::new(solver, start, middle.clone()), Segment::new(solver, middle, end)];
        segments.splice(index..index, halves);
    }
    Some(Function::trace(1, |command| interpolate(&segments, &command[0])))
}

/// The first knot's offsets, plus each segment's rise times the fraction of it that `command` has passed.
fn interpolate(segments: &[Segment], command: &Expr) -> Vec<Expr> {
    let compute_fraction = |(index, segment): (usize, &Segment)| {
        let min = if index == 0 { -f64::from(f32::MAX) } else { 0.0 };
        let max = if index + 1 == segments.len() { f32::MAX.into() } else { 1.0 };
        Interval { min, max }.clamp(&((command - segment.start.commands[0]) / segment.get_width()))
    };
    let fractions: Vec<_> = segments.iter().enumerate().map(compute_fraction).collect();
    let compute_offset = |(i, first): (usize, &f64)| {
        let rises =
            segments.iter().map(|segment| segment.end.offsets[i] - segment.start.offsets[i]);
        rises.zip(&fractions).map(|(rise, fraction)| rise * fraction).sum::<Expr>() + *first
    };
    segments[0].start.offsets.iter().enumerate().map(compute_offset).collect()
}
