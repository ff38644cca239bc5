//! Levenberg–Marquardt steps on one window's local variables, and on all variables together.

use rayon::prelude::*;
use trimtab_support::{Result, check_interrupted};

use super::normal_equations::{ReducedEquations, compute_gram};
use super::shooting::{DIFFERENCE_STEP, Shooting, Solution, WindowPoint, sum_squares};
use crate::least_squares::{self, DampingSchedule, LeastSquaresSettings, Problem, StoppingRule};
use crate::{Matrix, diagonal, inverse};

/// The iteration limit of [`Shooting::minimise_jointly`], and the units of progress that it reports.
pub(super) const MAX_ITERATIONS: u64 = 40;
const JOINT_SETTINGS: LeastSquaresSettings = LeastSquaresSettings {
    max_iterations: MAX_ITERATIONS as usize,
    damping: DampingSchedule {
        initial: 1e-3,
        decrease: 10.0,
        min_after_acceptance: 0.0,
        increase: 10.0,
        min_after_rejection: 1e-4,
        max: 1e4,
    },
    stopping_rule: StoppingRule::SmallChange(1e-6),
};
/// Every iteration on the local variables tries the dampings 10⁻⁶, 10⁻³, 0.1 and 10, in that order.
const LOCAL_SETTINGS: LeastSquaresSettings = LeastSquaresSettings {
    max_iterations: 10,
    damping: DampingSchedule {
        initial: 1e-6,
        decrease: f64::INFINITY,
        min_after_acceptance: 1e-6,
        increase: 100.0,
        min_after_rejection: 1e-3,
        max: 100.0,
    },
    stopping_rule: StoppingRule::SmallDecrease(0.01),
};
/// A scaled finite-difference step that spans a dead zone, such as static friction at the guessed speed.
const WIDE_DIFFERENCE_STEP: f64 = 0.1;

impl Shooting<'_> {
    /// Minimises each window's cost over its local variables, at fixed unknowns.
    pub(super) fn minimise_locals(&self, solution: &mut Solution) -> Result<()> {
        let locals = self.map_windows(solution, &|_, point| LocalProblem::solve(self, point));
        solution.windows.iter_mut().zip(locals).for_each(|(window, locals)| window.locals = locals);
        check_interrupted(self.simulator.monitor)
    }

    /// Minimises the cost over the unknowns and all local variables, and returns it.
    pub(super) fn minimise_jointly(&self, solution: &mut Solution) -> Result<f64> {
        let mut cost = self.compute_cost(solution);
        let mut remaining_iterations = MAX_ITERATIONS;
        if cost.is_finite() {
            let noise_floor = self.estimate_noise_floor();
            let mut problem = JointProblem {
                shooting: self,
                solution,
                noise_floor,
                grams: Vec::new(),
                trial: None,
            };
            let summary = least_squares::minimise(&mut problem, cost, &JOINT_SETTINGS);
            cost = summary.cost;
            remaining_iterations -= summary.iterations as u64;
        }
        check_interrupted(self.simulator.monitor)?;
        self.simulator.monitor.advance(remaining_iterations);
        Ok(cost)
    }

    /// `locals` plus the scaled step that goes with `unknown_step`.
    fn apply_local_step(
        &self,
        locals: &[f64],
        equations: &ReducedEquations,
        unknown_step: &Matrix,
    ) -> Vec<f64> {
        let step = equations.solve_local_step(unknown_step);
        let scaled = locals.iter().zip(self.iter_local_scales()).enumerate();
        scaled.map(|(i, (value, scale))| value + scale * step[(i, 0)]).collect()
    }
}

/// The minimisation over one window's local variables.
struct LocalProblem<'a> {
    shooting: &'a Shooting<'a>,
    /// The fixed arguments. Its local variables are the initial ones.
    point: WindowPoint<'a>,
    difference_step: f64,
    locals: Vec<f64>,
    residuals: Vec<f64>,
    gram: Matrix,
    trial_locals: Vec<f64>,
    trial_residuals: Vec<f64>,
}

impl LocalProblem<'_> {
    /// Takes one step with a wide difference in each direction, and then iterates with narrow ones.
    fn solve(shooting: &Shooting, point: WindowPoint) -> Vec<f64> {
        let mut problem = LocalProblem {
            shooting,
            point,
            difference_step: DIFFERENCE_STEP,
            locals: point.locals.to_vec(),
            residuals: shooting.compute_residuals(point),
            gram: Matrix::new(),
            trial_locals: Vec::new(),
            trial_residuals: Vec::new(),
        };
        for (difference_step, max_iterations) in [
            (WIDE_DIFFERENCE_STEP, 1),
            (-WIDE_DIFFERENCE_STEP, 1),
            (DIFFERENCE_STEP, LOCAL_SETTINGS.max_iterations),
        ] {
            problem.difference_step = difference_step;
            let cost = sum_squares(&problem.residuals);
            least_squares::minimise(
                &mut problem,
                cost,
                &LeastSquaresSettings { max_iterations, ..LOCAL_SETTINGS },
            );
        }
        problem.locals
    }
}

impl Problem for LocalProblem<'_> {
    fn linearise(&mut self) -> bool {
        let point = WindowPoint { locals: &self.locals, ..self.point };
        let mut columns =
            self.shooting.differentiate_locals(point, &self.residuals, self.difference_step);
        columns.push(self.residuals.clone());
        self.gram = compute_gram(&columns);
        true
    }

    fn try_step(&mut self, damping: f64) -> f64 {
        let equations = ReducedEquations::new(&self.gram, self.locals.len(), damping);
        self.trial_locals =
            self.shooting.apply_local_step(&self.locals, &equations, &Matrix::zeros(0, 1));
        self.trial_residuals = self
            .shooting
            .compute_residuals(WindowPoint { locals: &self.trial_locals, ..self.point });
        sum_squares(&self.trial_residuals)
    }

    fn accept_step(&mut self) {
        self.locals = std::mem::take(&mut self.trial_locals);
        self.residuals = std::mem::take(&mut self.trial_residuals);
    }

    fn is_interrupted(&self) -> bool {
        self.shooting.simulator.monitor.interrupted()
    }
}

/// The minimisation over the unknowns and the local variables of all windows.
struct JointProblem<'a> {
    shooting: &'a Shooting<'a>,
    solution: &'a mut Solution,
    noise_floor: f64,
    /// `[J e]ᵀ[J e]` of each window.
    grams: Vec<Matrix>,
    trial: Option<Solution>,
}

impl JointProblem<'_> {
    /// The scaled step of the unknowns. An unknown stays at a bound that the gradient points beyond.
    fn solve_unknown_step(&self, windows: &[ReducedEquations], damping: f64) -> Matrix {
        let values = &self.solution.unknowns;
        let mut normal = Matrix::zeros(values.len(), values.len());
        let mut gradient = Matrix::zeros(values.len(), 1);
        for equations in windows {
            normal += &equations.normal;
            gradient += &equations.gradient;
        }
        let compute_ridge = |i: usize| {
            let unknown = &self.shooting.simulator.model.unknowns[i];
            let bound = if gradient[(i, 0)] > 0.0 { unknown.max } else { unknown.min };
            let factor = if values[i] == bound { 1e12 } else { damping + 1e-10 };
            factor * normal[(i, i)] + 1e4 * self.noise_floor
        };
        let ridge = diagonal(&(0..values.len()).map(compute_ridge).collect::<Vec<_>>());
        inverse(&(&normal + ridge)) * gradient
    }
}

impl Problem for JointProblem<'_> {
    fn linearise(&mut self) -> bool {
        self.grams = self.shooting.linearise(self.solution);
        !self.is_interrupted()
    }

    fn try_step(&mut self, damping: f64) -> f64 {
        let mut trial = self.solution.clone();
        let reduce = |index: usize| {
            ReducedEquations::new(&self.grams[index], trial.windows[index].locals.len(), damping)
        };
        let equations: Vec<_> = (0..self.grams.len()).into_par_iter().map(reduce).collect();
        let mut step = self.solve_unknown_step(&equations, damping);
        let unknowns = trial.unknowns.iter_mut().zip(&self.shooting.simulator.model.unknowns);
        for (i, (value, unknown)) in unknowns.enumerate() {
            let bounded = (*value + unknown.scale * step[(i, 0)]).clamp(unknown.min, unknown.max);
            step[(i, 0)] = (bounded - *value) / unknown.scale;
            *value = bounded;
        }
        for (window, equations) in trial.windows.iter_mut().zip(&equations) {
            window.locals = self.shooting.apply_local_step(&window.locals, equations, &step);
        }
        self.shooting.compute_cost(self.trial.insert(trial))
    }

    fn accept_step(&mut self) {
        *self.solution = self.trial.take().expect("an accepted step has a trial point");
    }

    fn is_interrupted(&self) -> bool {
        self.shooting.simulator.monitor.interrupted()
    }

    fn finish_iteration(&self) {
        self.shooting.simulator.monitor.advance(1);
    }
}
