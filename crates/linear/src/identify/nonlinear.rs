//! Fits the parameters of nonlinear equations to a log, by multiple shooting.
//!
//! The log is divided into windows. Each window is simulated from an initial state that is fitted
//! too, so an unstable plant or a poor initial guess cannot diverge far from the measurements.

mod confidence;
mod model;
mod normal_equations;
mod shooting;
mod simulation;
mod stages;
mod steps;

use std::ops::Range;

pub use model::{Function, Model, Segment, Unknown};
use shooting::Shooting;
use simulation::Simulator;
use trimtab_support::{Monitor, Result};

/// A range of rows of one [`Segment`].
#[derive(Clone)]
pub struct Span {
    /// The index of the segment.
    pub segment: usize,
    /// The rows within that segment.
    pub rows: Range<usize>,
}

impl Span {
    /// Divides the span into spans of `length` rows. The last one absorbs a remainder below half of that.
    pub fn split(&self, length: usize) -> Vec<Self> {
        let count = ((self.rows.len() + length / 2) / length).max(1);
        let build_part = |index: usize| {
            let start = self.rows.start + index * length;
            let end = if index + 1 == count { self.rows.end } else { start + length };
            Self { segment: self.segment, rows: start..end }
        };
        (0..count).map(build_part).collect()
    }
}

/// A model, and the part of a log to which its unknowns are fitted.
pub struct FitProblem<'a> {
    /// The equations, at the default integration step.
    pub model: &'a Model,
    /// The log.
    pub segments: &'a [Segment],
    /// The rows to use, in ascending order.
    pub spans: &'a [Span],
    /// Receives progress, and can interrupt the fit.
    pub monitor: &'a dyn Monitor,
}

/// The result of [`FitProblem::solve`].
pub struct FitResult {
    /// The estimate of each of the model's unknowns.
    pub values: Vec<f64>,
    /// The half-width of each estimate's 95% confidence interval, or `None` if the log does not determine it.
    pub half_widths: Vec<Option<f64>>,
    /// The RMS residual of each output.
    pub residual_rms: Vec<f64>,
    /// The number of rows that were used.
    pub row_count: usize,
}

impl FitProblem<'_> {
    /// The number of measured values, minus the numbers of unknowns and of fitted initial states.
    pub fn count_degrees_of_freedom(&self) -> f64 {
        let shooting = self.create_shooting();
        shooting.count_degrees_of_freedom(&stages::create_default_solution(&shooting, self.spans))
    }

    /// Estimates the unknowns. `build_refined_model(factor)` must return the model with an
    /// integration step that is `factor` times shorter.
    ///
    /// # Errors
    /// If the simulation is not finite, `build_refined_model` fails, or the monitor interrupts.
    pub fn solve(&self, build_refined_model: &dyn Fn(u32) -> Result<Model>) -> Result<FitResult> {
        self.monitor.begin("fitting the parameters", stages::PROGRESS_TOTAL);
        let mut shooting = self.create_shooting();
        let mut solution = stages::search_unknowns(&mut shooting, self.spans)?;
        let refined_model =
            stages::refine_integration(&mut shooting, &mut solution, build_refined_model)?;
        shooting.simulator.model = refined_model.as_ref().unwrap_or(self.model);
        Ok(FitResult {
            half_widths: confidence::compute_half_widths(&shooting, &solution)?,
            residual_rms: shooting.weights.iter().map(|weight| weight.recip()).collect(),
            row_count: solution.count_rows(),
            values: solution.unknowns,
        })
    }

    fn create_shooting(&self) -> Shooting<'_> {
        Shooting {
            simulator: Simulator {
                model: self.model,
                segments: self.segments,
                monitor: self.monitor,
            },
            weights: self.model.output_scales.iter().map(|scale| scale.recip()).collect(),
        }
    }
}
