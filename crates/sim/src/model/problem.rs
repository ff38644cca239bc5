//! A validated plant and task, with their trim and their integration step.

use trimtab_graph::{Function, create_constants, jacobian};
use trimtab_linear::Error as LinearError;

use super::plant::find_quaternion_offsets;
use crate::{Interval, Plant, Point, Task, Tolerances, Trim};

/// Start ranges are widened by this many standard deviations of the measurement noise.
const NOISE_MARGIN_SIGMA: f64 = 3.0;

/// Why a [`Problem`] is invalid, or why it has no trim. States and inputs are indexed from 0.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[expect(missing_docs, reason = "the messages name the fields")]
pub enum ProblemError {
    #[error("no equilibrium was found: the rate of state {state} stays at {rate}")]
    NoTrim { state: usize, rate: f64 },
    #[error(
        "the only equilibrium that was found needs input {input} at {needed}, outside its limits"
    )]
    TrimOutsideLimits { input: usize, needed: f64 },
    #[error("the equation of state {state} has no finite derivative at the equilibrium")]
    NotSmooth { state: usize },
    #[error("state {state} is not stabilisable at the equilibrium")]
    NotStabilisable { state: usize },
    #[error("at this period, the inputs cannot damp an oscillation with a cycle of {cycle} s")]
    Aliased { cycle: f64 },
    #[error("the period is too long for an unstable mode of time constant {time_constant} s")]
    PeriodTooLong { time_constant: f64 },
    #[error("no regulator could be computed at the equilibrium: {0}")]
    Riccati(LinearError),
    #[error("state {state} is not finite one period after the start")]
    NotFinite { state: usize },
    #[error("`state_from_measurements` does not reconstruct state {state}")]
    WrongStateReconstruction { state: usize },
}

/// A plant and a task, with the quantities that designs and simulators derive from them.
#[derive(Clone)]
pub struct Problem {
    /// The controlled system.
    pub plant: Plant,
    /// The control objective.
    pub task: Task,
    /// The stabilisable equilibrium, if the problem [has one](Self::has_trim).
    ///
    /// Otherwise it is an operating point, which centres and scales the signals but is no basis for a
    /// linear design: the first equilibrium that the search rejected or, without one, each state at its
    /// prescribed trim or mean start and each input at its prescribed trim or in mid-range.
    pub trim: Trim,
    /// Why no stabilisable equilibrium was found; `None` if `trim` is one.
    pub trim_error: Option<ProblemError>,
    /// The number of Runge–Kutta steps in a period, for training and tuning.
    pub coarse_substeps: u32,
    /// The number of Runge–Kutta steps in a period, for reported results.
    pub fine_substeps: u32,
    /// The error estimates above which a simulator takes more steps.
    pub tolerances: Tolerances,
}

impl Problem {
    /// Searches for a stabilisable equilibrium, and chooses the integration steps. A plant without such
    /// an equilibrium is valid: see [`has_trim`](Self::has_trim).
    ///
    /// # Errors
    /// - [`ProblemError::TrimOutsideLimits`]: an input's prescribed trim is outside its limits.
    /// - [`ProblemError::NotFinite`], or [`ProblemError::PeriodTooLong`] if that is the cause: the state
    ///   is not finite one period after some start.
    /// - [`ProblemError::WrongStateReconstruction`]: `state_from_measurements` does not invert the sensors.
    pub fn new(mut plant: Plant, task: Task) -> Result<Self, ProblemError> {
        plant.separate_discontinuities(&task);
        let (trim, trim_error) = Trim::find_for_task(&plant, &task)?;
        let mut problem = Self {
            plant,
            task,
            trim,
            trim_error,
            coarse_substeps: 1,
            fine_substeps: 1,
            tolerances: Tolerances::default(),
        };
        if let Err(error) = problem.choose_substeps() {
            let is_cause = |cause: &_| matches!(cause, ProblemError::PeriodTooLong { .. });
            return Err(problem.trim_error.filter(is_cause).unwrap_or(error));
        }
        problem.check_state_reconstruction()?;
        Ok(problem)
    }

    /// Whether [`trim`](Self::trim) is an equilibrium at which the plant can be stabilised. Every design
    /// that uses the linearisation requires that.
    pub fn has_trim(&self) -> bool {
        self.trim_error.is_none()
    }

    /// The interval in which each state starts.
    pub fn get_start_ranges(&self) -> Vec<Interval> {
        self.task.get_start_ranges(&self.plant, &self.trim)
    }

    /// A copy whose start ranges cover the states that episodes visit: the hull of each state's start and
    /// trim, widened by its scale on both sides. Quaternions keep their ranges.
    pub(crate) fn with_widened_start(&self) -> Self {
        let mut widened = self.clone();
        let scales = self.compute_state_scales();
        for (i, range) in self.get_start_ranges().into_iter().enumerate() {
            let Interval { min, max } = range.including(self.trim.x[i]);
            widened.task.start[i] = Some(Interval { min: min - scales[i], max: max + scales[i] });
        }
        for offset in find_quaternion_offsets(&self.plant.states) {
            let components = offset..offset + 4;
            widened.task.start[components.clone()].copy_from_slice(&self.task.start[components]);
        }
        widened
    }

    /// A copy whose start ranges also cover the state that is reconstructed from a first measurement
    /// with the standard deviations `noise`.
    #[must_use]
    pub fn with_measurement_noise_in_start(&self, noise: &[Interval]) -> Self {
        let mut widened = self.clone();
        let Some(reconstruct) = &self.plant.state_from_measurements else { return widened };
        let entries = jacobian(reconstruct.outputs(), reconstruct.inputs()).entries().to_vec();
        let jacobian_at_trim = Function::new(reconstruct.inputs().to_vec(), entries)
            .call(&[&self.get_trim_point().evaluate(&self.plant.sensors)]);
        let rows = self.get_start_ranges().into_iter().zip(jacobian_at_trim.chunks(noise.len()));
        for (start, (range, gradient)) in widened.task.start.iter_mut().zip(rows) {
            let deviation = gradient
                .iter()
                .zip(noise)
                .filter_map(|(derivative, noise)| Some(derivative.as_constant()? * noise.max))
                .filter(|term| term.is_finite())
                .fold(0.0, f64::hypot);
            let margin = NOISE_MARGIN_SIGMA * deviation;
            *start = Some(Interval { min: range.min - margin, max: range.max + margin });
        }
        widened
    }

    /// The time limit, in seconds.
    pub fn duration(&self) -> f64 {
        self.task.compute_duration(&self.plant)
    }

    /// The point of the nominal plant at its trim, at `t = 0`.
    pub fn get_trim_point(&self) -> Point {
        let Trim { x, u, .. } = &self.trim;
        self.plant.create_nominal_point(&create_constants(x), &create_constants(u), 0.0)
    }

    /// The point of the nominal plant at the midpoint of its start ranges, with the trim input.
    pub fn get_mean_start_point(&self) -> Point {
        let x: Vec<_> =
            self.get_start_ranges().iter().map(|range| range.interpolate(0.5)).collect();
        self.get_trim_point().with_state_after(&create_constants(&x), 0.0)
    }

    /// `y` at the [mean start](Self::get_mean_start_point), which ends with the nominal commands.
    pub fn compute_typical_measurements(&self) -> Vec<f64> {
        let y = self.get_mean_start_point().evaluate(&self.plant.sensors);
        y.iter().map(|y| y.as_constant().expect("constant expressions are folded")).collect()
    }

    /// Checks at sampled points that `state_from_measurements` inverts the sensors.
    fn check_state_reconstruction(&self) -> Result<(), ProblemError> {
        let plant = &self.plant;
        let Some(reconstruct) = &plant.state_from_measurements else { return Ok(()) };
        // The rows are each state's error beyond rounding, then each state's quantisation error.
        let samples = self.sample_formulas(32, |point| {
            let [smoothed, exact] = [&plant.sensors, plant.get_exact_sensors()]
                .map(|sensors| reconstruct.call(&[&point.evaluate(sensors)]));
            let errors = plant.subtract_states(&smoothed, &point.x).into_iter().zip(&point.x);
            let errors = errors.map(|(error, x)| error.abs() - 1e-6 * (1.0 + x.abs()));
            errors.chain(plant.subtract_states(&exact, &smoothed)).collect()
        });
        let n = plant.states.len();
        let is_wrong = |i: &usize| {
            // A quantised state is known to within one step: twice the largest quantisation error.
            let tolerance = 2.0 * samples.row(n + i).norm_max();
            !samples.row(*i).iter().all(|error| *error <= tolerance)
        };
        match (0..n).find(is_wrong) {
            Some(state) => Err(ProblemError::WrongStateReconstruction { state }),
            None => Ok(()),
        }
    }
}
