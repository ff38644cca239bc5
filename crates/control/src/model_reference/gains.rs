//! The gains of the adaptive law, from weights on the states and inputs.

use trimtab_linear::{DiscreteSystem, Error, Matrix, Time, solve_lyapunov, symmetric_eigenvalues};
use trimtab_sim::{Problem, SETTLING_PERIODS};

/// Bryson's rule: the weight `1/d²` for each state, where `d` is its reachable distance in the settling time.
pub fn compute_initial_state_weights(problem: &Problem) -> Vec<f64> {
    let distances = problem.compute_reachable_distances(SETTLING_PERIODS.max(problem.trim.x.len()));
    distances
        .into_iter()
        .map(|distance| if distance > 1e-10 { distance.powi(-2) } else { 1.0 })
        .collect()
}

/// Gains that the user has fixed. The others are designed.
#[derive(Clone, Debug, Default)]
pub struct GainSettings {
    /// `K` in `u = −Ke`, in the plant's units.
    pub feedback: Option<Matrix>,
    /// `Q` in (4.9): symmetric and positive definite.
    pub lyapunov_weight: Option<Matrix>,
    /// γ in (4.24).
    pub gamma: Option<f64>,
    /// β in (4.25).
    pub beta: Option<f64>,
    /// μ in (4.26).
    pub mu: Option<f64>,
}

/// Why the adaptive loop cannot be designed.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum DesignError {
    /// The tracking error needs the full state.
    #[error("the measurements do not determine the state")]
    StateNotMeasured,
    /// See [`GainSettings::feedback`].
    #[error("this feedback gain does not stabilise the sampled plant")]
    UnstableFeedback,
    /// See [`GainSettings::lyapunov_weight`].
    #[error("the Lyapunov weight is not symmetric and positive definite")]
    IndefiniteWeight,
    /// A matrix equation failed.
    #[error(transparent)]
    Linear(#[from] Error),
}

/// The constants of (4.22)–(4.27), in the units of the model that they were made for.
#[derive(Clone, Debug)]
pub struct Gains {
    /// `K = −Θₗ,ᵣ`.
    pub feedback: Matrix,
    /// `Q` in (4.9).
    pub lyapunov_weight: Matrix,
    /// The solution of `P = A_KᵀPA_K + period·Q`, which is (4.9) as the period shrinks.
    pub p: Matrix,
    /// γ, the adaptation rate.
    pub gamma: f64,
    /// β, the rate at which the estimates approach the gradient's integral.
    pub beta: f64,
    /// μ, the weight of the regressor in the normalisation.
    pub mu: f64,
    /// The bandwidth of the adaptation or the integral action, in rad/s. It determines γ unless that is fixed.
    pub frequency: f64,
    /// Whether `Q ≥ 2I` and μ meets (4.27), as Theorems 3 and 4 assume.
    pub meets_theorem: bool,
}

impl GainSettings {
    /// Checks the fixed gains against `plant`, which must be in the same units.
    ///
    /// # Errors
    /// [`DesignError::UnstableFeedback`] or [`DesignError::IndefiniteWeight`].
    pub fn validate(&self, plant: &DiscreteSystem) -> Result<(), DesignError> {
        if self.feedback.as_ref().is_some_and(|k| !Time::Discrete.is_stable(&plant.closed_loop(k)))
        {
            return Err(DesignError::UnstableFeedback);
        }
        match &self.lyapunov_weight {
            Some(q) if *q != q.transpose() || symmetric_eigenvalues(q)?[0] <= 0.0 => {
                Err(DesignError::IndefiniteWeight)
            }
            _ => Ok(()),
        }
    }

    /// Designs the gains that are not fixed.
    ///
    /// The feedback is the LQR gain for `q` and `r`, and `Q` is the closed-loop weight `q + KᵀRK`,
    /// scaled until `Q ≥ 2I`. For a regressor of unit norm, the fastest estimate oscillates at
    /// `frequency`, in rad/s.
    ///
    /// # Errors
    /// If the loop is not stable.
    pub fn design_gains(
        &self,
        plant: &DiscreteSystem,
        period: f64,
        q: &Matrix,
        r: &Matrix,
        frequency: f64,
    ) -> Result<Gains, DesignError> {
        let feedback = self
            .feedback
            .clone()
            .map_or_else(|| plant.solve_lqr(q, r).map(|solution| solution.k), Ok)?;
        let lyapunov_weight = match &self.lyapunov_weight {
            Some(weight) => weight.clone(),
            None => {
                let weight = q + feedback.transpose() * r * &feedback;
                let weight = &weight + weight.transpose();
                &weight * (2.0 / symmetric_eigenvalues(&weight)?[0])
            }
        };
        let p = solve_lyapunov(
            Time::Discrete,
            &plant.closed_loop(&feedback).transpose().to_owned(),
            &(&lyapunov_weight * period),
        )?
        .x;
        let b = &plant.b / period;
        let max_eigenvalue =
            symmetric_eigenvalues(&(b.transpose() * &p * &b))?.into_iter().fold(0.0, f64::max);
        let gamma =
            self.gamma.unwrap_or(frequency * frequency / max_eigenvalue.max(f64::MIN_POSITIVE));
        let beta = self.beta.unwrap_or(period.recip());
        let min_mu = 2.0 * gamma / beta * (&p * b).squared_norm_l2();
        let mu = self.mu.unwrap_or(min_mu);
        let meets_theorem =
            mu >= min_mu && symmetric_eigenvalues(&lyapunov_weight)?[0] >= 2.0 - 1e-3;
        Ok(Gains { feedback, lyapunov_weight, p, gamma, beta, mu, frequency, meets_theorem })
    }
}
