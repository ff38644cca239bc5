//! The choice of the integration step.

use trimtab_graph::{Compiled, Expr};
use trimtab_linear::Matrix;

use crate::{Interval, Problem, ProblemError, Purpose, SETTLING_PERIODS, Seed, Time};

/// The largest number of Runge–Kutta steps in a period that step doubling tries.
const MAX_SUBSTEPS: u32 = 1024;
/// The error of one period, relative to the state's increment, that is accepted for training.
const COARSE_ERROR: f64 = 1e-3;
/// The relative error of one period that is accepted for reported results.
const FINE_ERROR: f64 = 1e-6;
/// The largest number of steps that stiffness away from the initial states can impose on a controller's model.
const MAX_STIFF_SUBSTEPS: u32 = 256;
/// Sticking or a velocity reversal under dry friction leaves an error of second order in the step.
const MIN_FRICTION_SUBSTEPS: u32 = 4;
const STIFFNESS_SAMPLE_COUNT: usize = 64;
/// The number of stiffest samples that are ignored, since they may lie near a singularity.
const STIFFNESS_OUTLIER_COUNT: usize = 3;

/// The error estimate above which a period is integrated again with shorter steps.
///
/// The estimate is about `(hλ)²/4` for a mode `λ` and a step `h`. `None` fixes the step.
#[derive(Clone, Copy, Debug)]
pub struct Tolerances {
    /// The tolerance of simulators with [`Problem::coarse_substeps`].
    pub coarse: Option<f64>,
    /// The tolerance of simulators with [`Problem::fine_substeps`].
    pub fine: Option<f64>,
}

impl Default for Tolerances {
    fn default() -> Self {
        Self { coarse: Some(0.1), fine: Some(0.01) }
    }
}

/// The numbers of substeps at which step doubling met [`COARSE_ERROR`] and [`FINE_ERROR`], or stopped.
struct ConvergedSubsteps {
    coarse: u32,
    fine: u32,
}

impl Problem {
    /// The tolerance of a simulator with `substeps` steps in a period, or `None` if its step is fixed.
    pub(crate) fn get_tolerance(&self, substeps: u32) -> Option<f64> {
        let Tolerances { coarse, fine } = self.tolerances;
        let fine = fine.filter(|_| substeps == self.fine_substeps);
        fine.or(coarse.filter(|_| substeps == self.coarse_substeps))
    }

    /// The index of each state with a nonlinear rate, and its typical increment over a period. A step that
    /// is accurate for a linear rate at the initial states is accurate everywhere.
    pub(crate) fn find_monitored_states(&self) -> Vec<(usize, f64)> {
        let plant = self.plant.with_sliding_friction();
        let point = plant.create_symbolic_point();
        let variables = [&point.x[..], std::slice::from_ref(&point.t)].concat();
        let is_affine = Expr::are_affine(&plant.evaluate_exact_dynamics(&point, &[]), &variables);
        if plant.time == Time::Discrete || !is_affine.contains(&false) {
            return Vec::new();
        }
        let increments = self.estimate_max_increments().into_iter().enumerate();
        increments.filter(|(state, _)| !is_affine[*state]).collect()
    }

    /// The largest change of each state in one period. It is positive.
    pub fn estimate_max_increments(&self) -> Vec<f64> {
        let increments = self.sample_state_increments(self.coarse_substeps);
        let scales = self.compute_state_scales().into_iter().enumerate();
        scales
            .map(|(i, scale)| increments.row(i).norm_max().max(scale / SETTLING_PERIODS as f64))
            .collect()
    }

    /// The change of each state (a row) in one period of `substeps` steps, from each sampled initial state (a column).
    pub fn sample_state_increments(&self, substeps: u32) -> Matrix {
        self.sample_formulas(32, |point| {
            self.plant.subtract_states(&self.plant.advance(point, substeps), &point.x)
        })
    }

    /// Sets `coarse_substeps` and `fine_substeps` for accuracy at the initial states, and for stability elsewhere.
    pub(crate) fn choose_substeps(&mut self) -> Result<(), ProblemError> {
        let converged = self.double_substeps_until_converged()?;
        let stable_substeps = self.count_stable_substeps();
        let min_substeps = if self.plant.has_friction() { MIN_FRICTION_SUBSTEPS } else { 1 };
        self.coarse_substeps = converged.coarse.max(stable_substeps);
        // The factor 2 allows for later states that change faster than the initial states.
        self.fine_substeps = (2 * converged.fine).max(stable_substeps).max(min_substeps);
        Ok(())
    }

    /// Doubles the number of substeps until a further doubling no longer changes the state increments.
    fn double_substeps_until_converged(&self) -> Result<ConvergedSubsteps, ProblemError> {
        let smooth = Self { plant: self.plant.with_sliding_friction(), ..self.clone() };
        // Rounding in double precision is not an error of the step.
        let ranges = self.get_start_ranges().into_iter().zip(self.compute_state_scales());
        let rounding: Vec<_> =
            ranges.map(|(start, scale)| 1e-13 * (start.interpolate(0.5).abs() + scale)).collect();
        let mut increments = smooth.sample_state_increments(1);
        let mut coarse = None;
        let mut substeps = 1;
        while self.plant.time == Time::Continuous && substeps < MAX_SUBSTEPS {
            let finer = smooth.sample_state_increments(2 * substeps);
            let meets_tolerance = |tolerance: f64| {
                let is_accurate = |i: usize| {
                    let error = (increments.row(i) - finer.row(i)).norm_l2();
                    error <= tolerance * increments.row(i).norm_l2() + rounding[i]
                };
                find_diverged_state(&increments).is_none() && (0..rounding.len()).all(is_accurate)
            };
            coarse = coarse.or(meets_tolerance(COARSE_ERROR).then_some(substeps));
            // Across a discontinuity the error falls slowly, so the refinement is capped.
            if meets_tolerance(FINE_ERROR) || coarse.is_some_and(|coarse| substeps >= 16 * coarse) {
                break;
            }
            increments = finer;
            substeps *= 2;
        }
        match find_diverged_state(&increments) {
            Some(state) => Err(ProblemError::NotFinite { state }),
            None => Ok(ConvergedSubsteps { coarse: coarse.unwrap_or(substeps), fine: substeps }),
        }
    }

    /// The number of substeps that keeps `|hλ| ≤ 2` for the modes `λ` at the states that episodes can reach
    /// without failing, such as against an end stop. A controller's model needs it, because its step is fixed.
    fn count_stable_substeps(&self) -> u32 {
        if self.plant.time == Time::Discrete {
            return 1;
        }
        let point = self.plant.create_symbolic_point();
        let rates = point.evaluate(&self.plant.dynamics);
        if !Expr::are_affine(&rates, &point.x).contains(&false) {
            return 1;
        }
        let program = Compiled::new(&point.flatten(), &rates);
        let scales = self.compute_state_scales();
        let samples = self.with_widened_start().sample_formulas(STIFFNESS_SAMPLE_COUNT, |point| {
            [point.flatten(), vec![self.task.has_failed(point)]].concat()
        });
        let mut radii: Vec<_> = samples
            .col_iter()
            .filter_map(|column| {
                let mut sample: Vec<_> = column.iter().copied().collect();
                let has_failed = sample.pop()? > 0.0;
                (!has_failed).then(|| estimate_spectral_radius(&program, &sample, &scales))
            })
            .filter(|radius| radius.is_finite())
            .collect();
        radii.sort_by(|a, b| b.total_cmp(a));
        let radius = radii.get(STIFFNESS_OUTLIER_COUNT).copied().unwrap_or(0.0);
        let substeps = (radius * self.plant.period / 2.0).ceil().min(MAX_STIFF_SUBSTEPS.into());
        (substeps as u32).next_power_of_two()
    }
}

/// The first row of `increments` with an entry that is NaN, or 1e30 or more in magnitude.
fn find_diverged_state(increments: &Matrix) -> Option<usize> {
    increments.row_iter().position(|row| !row.iter().all(|increment| increment.abs() < 1e30))
}

/// The spectral radius of `∂rates/∂x` at a flattened `point`, by power iteration on finite differences.
fn estimate_spectral_radius(rates: &Compiled, point: &[f64], scales: &[f64]) -> f64 {
    const STEP: f64 = 1e-7;
    // An even count averages over both phases of an oscillation.
    const ITERATION_COUNT: usize = 8;
    let base_rates = rates.evaluate(point);
    let mut stream = Seed(0).create_stream(Purpose::Design, 1);
    let unit_interval = Interval { min: -1.0, max: 1.0 };
    let mut direction: Vec<_> = scales.iter().map(|_| unit_interval.sample(&mut stream)).collect();
    let mut log_growths = Vec::new();
    for _ in 0..2 * ITERATION_COUNT {
        let mut perturbed = point.to_vec();
        (0..scales.len()).for_each(|i| perturbed[i] += STEP * scales[i] * direction[i]);
        let perturbed_rates = rates.evaluate(&perturbed);
        direction = (0..scales.len())
            .map(|i| (perturbed_rates[i] - base_rates[i]) / (STEP * scales[i]))
            .collect();
        let growth = direction.iter().copied().fold(0.0, f64::hypot);
        if growth == 0.0 {
            return 0.0;
        }
        direction.iter_mut().for_each(|entry| *entry /= growth);
        log_growths.push(growth.ln());
    }
    (log_growths[ITERATION_COUNT..].iter().sum::<f64>() / ITERATION_COUNT as f64).exp()
}
