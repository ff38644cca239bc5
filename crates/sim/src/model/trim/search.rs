//! The multi-start search for a trim: its initial guesses, and its choice among equilibria.

use trimtab_linear::Matrix;

use super::check_input_limits;
use super::equations::{Residual, TrimEquations};
use super::objective::TrimObjective;
use crate::model::plant::canonicalise_values;
use crate::{Interval, Plant, ProblemError, Purpose, Seed, Task, Trim};

/// The number of random guesses, which are tried only if the fixed ones give no trim at the goal.
const RANDOM_GUESS_COUNT: usize = 24;
/// The factor by which the spread of the states grows from one random guess to the next.
const SPREAD_GROWTH: f64 = 1.3;
/// To replace the best equilibrium, another must lower the cost by this fraction of its difference from
/// the cost at the mean start.
const MIN_COST_REDUCTION: f64 = 0.01;

/// Returns an error for a trim that the caller cannot use.
type Validator<'a> = &'a dyn Fn(&Trim) -> Result<(), ProblemError>;

/// An initial `z`, and the indices of its entries that the solver may change.
struct Guess {
    z: Vec<f64>,
    free: Vec<usize>,
}

/// An equilibrium that passed validation.
#[derive(Clone)]
struct Candidate {
    z: Vec<f64>,
    trim: Trim,
}

/// An equilibrium that failed validation.
struct Rejection {
    z: Vec<f64>,
    reason: ProblemError,
}

/// A search over the variables `z = [x, u]`.
pub(super) struct TrimSearch<'a> {
    plant: &'a Plant,
    validator: Validator<'a>,
    equations: TrimEquations,
    objective: TrimObjective,
    has_goal: bool,
    /// The prescribed value of each variable, if any.
    prescribed: Vec<Option<f64>>,
    /// The expected range of each variable: a state's start, or an input's limits.
    ranges: Vec<Interval>,
    first_rejection: Option<Rejection>,
    least_residual: Option<Residual>,
}

impl<'a> TrimSearch<'a> {
    pub(super) fn new(plant: &'a Plant, task: &Task, validator: Validator<'a>) -> Self {
        let state_ranges = task.get_expected_ranges(plant);
        let state_scales = state_ranges.iter().map(|range| range.compute_scale()).collect();
        let state_trims = plant.states.iter().map(|state| state.trim);
        Self {
            plant,
            validator,
            equations: TrimEquations::new(plant, state_scales),
            objective: TrimObjective::new(plant, task),
            has_goal: task.success.is_some(),
            prescribed: state_trims.chain(plant.inputs.iter().map(|input| input.trim)).collect(),
            ranges: [state_ranges, plant.input_limits()].concat(),
            first_rejection: None,
            least_residual: None,
        }
    }

    pub(super) fn equations(&self) -> &TrimEquations {
        &self.equations
    }

    /// `z` at the first equilibrium that failed validation, if there was one.
    pub(super) fn get_rejected_equilibrium(&self) -> Option<&[f64]> {
        self.first_rejection.as_ref().map(|rejection| &rejection.z[..])
    }

    /// Returns the best trim, or the reason why there is none.
    pub(super) fn run(&mut self) -> Result<Trim, ProblemError> {
        let indices = 0..self.prescribed.len();
        let free: Vec<_> = indices.clone().filter(|j| self.prescribed[*j].is_none()).collect();
        if let Some(trim) = self.find_trim(&free) {
            return Ok(trim);
        }
        // An input's prescribed trim is only an initial guess if no equilibrium has exactly that value.
        let relaxed: Vec<_> =
            indices.filter(|j| self.prescribed[*j].is_none() || !self.is_state(*j)).collect();
        if relaxed != free
            && let Some(trim) = self.find_trim(&relaxed)
        {
            return Ok(trim);
        }
        if let Some(rejection) = &self.first_rejection {
            return Err(rejection.reason.clone());
        }
        self.check_unbounded_equilibria(&relaxed)?;
        let Residual { state, rate, .. } = self.least_residual.expect("a solve has failed");
        Err(ProblemError::NoTrim { state, rate })
    }

    fn is_state(&self, variable_index: usize) -> bool {
        variable_index < self.plant.states.len()
    }

    fn has_free_state(&self, free: &[usize]) -> bool {
        free.first().is_some_and(|j| self.is_state(*j))
    }

    /// Solves without the input limits, and returns an error if that gives an input outside them.
    fn check_unbounded_equilibria(&self, free: &[usize]) -> Result<(), ProblemError> {
        let unbounded = self.equations.without_bounds();
        for guess in self.list_fixed_guesses(free) {
            let Ok(z) = unbounded.solve(guess.z, &guess.free) else { continue };
            for (input, value) in z[self.plant.states.len()..].iter().enumerate() {
                check_input_limits(self.plant, input, *value)?;
            }
        }
        Ok(())
    }

    /// The best trim from the fixed guesses. Random guesses follow if there is none, or it misses the goal.
    fn find_trim(&mut self, free: &[usize]) -> Option<Trim> {
        let can_improve = self.has_goal && self.has_free_state(free);
        let mut best = self.select_candidate(self.list_fixed_guesses(free), free, true);
        for guess in self.list_random_guesses(free) {
            let is_final = |best: &Candidate| !can_improve || self.objective.is_at_goal(&best.z);
            if best.as_ref().is_some_and(is_final) {
                break;
            }
            // Once a trim is known, moving states to zero would only lead back to it.
            let found = self.select_candidate(vec![guess], free, best.is_none());
            best = found
                .filter(|found| best.is_none() || self.objective.is_at_goal(&found.z))
                .or(best);
        }
        best.map(|best| best.trim)
    }

    /// Solves from each of `guesses`. Returns the first valid equilibrium at the goal, or else the one of
    /// least cost.
    fn select_candidate(
        &mut self,
        guesses: Vec<Guess>,
        free: &[usize],
        prefers_zero_states: bool,
    ) -> Option<Candidate> {
        let mut candidates: Vec<Candidate> = Vec::new();
        for guess in guesses {
            let z = match self.equations.solve(guess.z, &guess.free) {
                Ok(z) if prefers_zero_states => self.move_states_to_zero(z, guess.free),
                Ok(z) => z,
                Err(residual) => {
                    let residuals = self.least_residual.into_iter().chain([residual]);
                    self.least_residual =
                        residuals.min_by(|a, b| a.relative_rate.total_cmp(&b.relative_rate));
                    continue;
                }
            };
            if candidates.iter().any(|known| known.z == z) {
                continue;
            }
            match self.validate(z) {
                Some(candidate) if self.objective.is_at_goal(&candidate.z) => {
                    return Some(candidate);
                }
                Some(candidate) => candidates.push(candidate),
                None => {}
            }
        }
        self.minimise_cost(candidates, free)
    }

    /// Minimises the cost from each of `candidates`. The first stays the best unless a minimum is at the
    /// goal or has a clearly lower cost.
    fn minimise_cost(&mut self, candidates: Vec<Candidate>, free: &[usize]) -> Option<Candidate> {
        let mut best = candidates.first()?.clone();
        let start_cost = self.objective.evaluate_cost(&self.create_guess_vector(None));
        for Candidate { mut z, .. } in candidates {
            if self.has_free_state(free) {
                z = self.objective.minimise(&self.equations, z.clone(), free).unwrap_or(z);
            }
            let cost = self.objective.evaluate_cost(&z);
            let margin = MIN_COST_REDUCTION * (start_cost - cost).abs();
            let is_cheaper =
                cost + margin + 1e-9 * cost.abs() < self.objective.evaluate_cost(&best.z);
            let is_at_goal = self.objective.is_at_goal(&z);
            if (is_at_goal || is_cheaper)
                && let Some(candidate) = self.validate(z)
            {
                best = candidate;
                if is_at_goal {
                    break;
                }
            }
        }
        Some(best)
    }

    /// `z` with its prescribed values. Other states are `state_value` if that is given, and all remaining
    /// variables are at the midpoints of their ranges.
    fn create_guess_vector(&self, state_value: Option<f64>) -> Vec<f64> {
        let get_value = |j: usize| {
            let value = self.prescribed[j].or(state_value.filter(|_| self.is_state(j)));
            value.unwrap_or(self.ranges[j].interpolate(0.5))
        };
        let mut z: Vec<_> = (0..self.prescribed.len()).map(get_value).collect();
        canonicalise_values(&self.plant.states, &mut z[..self.plant.states.len()]);
        z
    }

    /// Zero states with only the inputs free; then all `free` variables from the midpoints of the ranges,
    /// from states of 0, and from states of 1.
    fn list_fixed_guesses(&self, free: &[usize]) -> Vec<Guess> {
        let free_inputs = free.iter().copied().filter(|j| !self.is_state(*j)).collect();
        let mut guesses = vec![Guess { z: self.create_guess_vector(Some(0.0)), free: free_inputs }];
        for state_value in [None, Some(0.0), Some(1.0)] {
            guesses.push(Guess { z: self.create_guess_vector(state_value), free: free.to_vec() });
        }
        guesses
    }

    /// Inputs anywhere within their limits, and states increasingly far from their ranges. The first guess
    /// is above the midpoint, so that the positive one of two symmetric trims is found.
    fn list_random_guesses(&self, free: &[usize]) -> Vec<Guess> {
        let midpoint = self.create_guess_vector(None);
        let mut stream = Seed(0).create_stream(Purpose::Design, 0);
        let create_guess = |index: usize| {
            let mut z = midpoint.clone();
            let spread = SPREAD_GROWTH.powi(index as i32);
            for &j in free {
                let fraction = Interval { min: 0.0, max: 1.0 }.sample(&mut stream);
                let fraction = if index == 0 { 0.75 } else { fraction };
                z[j] = if self.is_state(j) {
                    z[j] + (fraction - 0.5) * self.equations.scales[j] * spread
                } else {
                    self.ranges[j].interpolate(fraction)
                };
            }
            Guess { z, free: free.to_vec() }
        };
        (0..RANDOM_GUESS_COUNT).map(create_guess).collect()
    }

    /// Sets each free state of `z` to zero, if a smooth equilibrium on the same manifold allows that.
    fn move_states_to_zero(&self, mut z: Vec<f64>, mut free: Vec<usize>) -> Vec<f64> {
        let mut tangent = self.equations.compute_tangent_projection(&z, &free);
        let mut tangent_variables = free.clone();
        for state in free.clone().into_iter().filter(|j| self.is_state(*j)) {
            let column = tangent_variables.binary_search(&state).expect("the state is free");
            let can_move =
                tangent.as_ref().is_some_and(|tangent| tangent[(column, column)] > 1e-12);
            let remaining: Vec<_> = free.iter().copied().filter(|j| *j != state).collect();
            let mut guess = z.clone();
            guess[state] = 0.0;
            // A state that cannot move may still be zero up to rounding.
            let adjustable = if can_move { &remaining[..] } else { &[] };
            if let Ok(equilibrium) = self.equations.solve(guess, adjustable)
                && self.equations.evaluate_jacobian(&equilibrium).is_all_finite()
            {
                z = equilibrium;
                free = remaining;
                if can_move {
                    tangent = self.equations.compute_tangent_projection(&z, &free);
                    tangent_variables.clone_from(&free);
                }
            }
        }
        z
    }

    /// The candidate at the equilibrium `z`, or `None` if it is rejected.
    fn validate(&mut self, z: Vec<f64>) -> Option<Candidate> {
        match self.create_valid_trim(&z, &self.equations.evaluate_jacobian(&z)) {
            Ok(trim) => Some(Candidate { z, trim }),
            Err(reason) => {
                self.first_rejection.get_or_insert(Rejection { z, reason });
                None
            }
        }
    }

    fn create_valid_trim(&self, z: &[f64], jacobian: &Matrix) -> Result<Trim, ProblemError> {
        if let Some(state) = jacobian.row_iter().position(|row| !row.is_all_finite()) {
            return Err(ProblemError::NotSmooth { state });
        }
        let trim = Trim::new(self.plant, z, jacobian);
        (self.validator)(&trim)?;
        Ok(trim)
    }
}
