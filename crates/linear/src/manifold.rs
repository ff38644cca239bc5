//! Perturbed gradient descent on a manifold, which escapes from saddle points (section 3.1).

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;
use serde::Deserialize;

use crate::dense::{inner_product, sample_gaussian, symmetrise};
use crate::error::{CallbackError, check_matrix};
use crate::{Error, Matrix};

/// The set of feasible points.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Manifold {
    /// All matrices.
    #[default]
    Euclidean,
    /// The matrices with a Frobenius norm of 1.
    Sphere,
    /// The matrices with orthonormal columns.
    Stiefel,
}

/// The perturbations and the stopping rule of [`minimise`].
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct EscapeSettings {
    /// A point is stationary if a step saves less than this fraction of the value, or of the total decrease.
    pub tolerance: f64,
    /// The norm of a perturbation, relative to `max(‖point‖, 1)`. With 0 the method is plain descent.
    pub radius: f64,
    /// The number of steps within which a perturbed point must fall below the stationary point.
    #[serde(rename = "patience")]
    pub max_escape_steps: usize,
    /// The maximum total number of steps.
    pub iterations: usize,
    /// The seed of the perturbations.
    pub seed: u64,
}

impl Default for EscapeSettings {
    fn default() -> Self {
        Self { tolerance: 1e-14, radius: 1e-3, max_escape_steps: 500, iterations: 100_000, seed: 0 }
    }
}

/// The result of [`minimise`].
#[derive(Clone, Debug)]
pub struct Minimum {
    /// The final point.
    pub point: Matrix,
    /// The objective at `point`.
    pub value: f64,
    /// The norm of the Riemannian gradient at `point`.
    pub gradient_norm: f64,
    /// The number of steps.
    pub iterations: usize,
    /// The number of stationary points that a perturbation escaped from.
    pub escapes: usize,
    /// Whether `point` is stationary, and a perturbation did not lead to a lower value.
    pub converged: bool,
}

impl Manifold {
    /// The projection of `vector` onto the tangent space at `point`.
    fn project_to_tangent(self, point: &Matrix, vector: Matrix) -> Matrix {
        match self {
            Self::Euclidean => vector,
            Self::Sphere => &vector - point * inner_product(point, &vector),
            Self::Stiefel => &vector - point * symmetrise(&(point.transpose() * &vector)),
        }
    }

    /// The point of the manifold that is nearest to `point`.
    fn project(self, point: Matrix) -> Option<Matrix> {
        let nearest = match self {
            Self::Euclidean => point,
            Self::Sphere => &point / point.norm_l2(),
            Self::Stiefel => point.thin_svd().ok().map(|svd| svd.U() * svd.V().transpose())?,
        };
        nearest.is_all_finite().then_some(nearest)
    }
}

/// Descends from the projection of `start` onto the `manifold`. Each stationary point is perturbed in a
/// random direction, and the descent stops only if that does not lead to a lower value.
///
/// The `objective` returns the value and the Euclidean gradient, or `None` outside its domain.
///
/// # Errors
/// An error of `objective`; or if `start` is outside its domain, or has the wrong shape for the manifold.
pub fn minimise<E: From<Error>>(
    manifold: Manifold,
    mut objective: impl FnMut(&Matrix) -> Result<Option<(f64, Matrix)>, E>,
    start: &Matrix,
    settings: &EscapeSettings,
) -> Result<Minimum, E> {
    let mut callback_error = CallbackError::new();
    let mut objective = |point: &Matrix| callback_error.capture(objective(point));
    let result = PerturbedDescent { manifold, objective: &mut objective, settings }.run(start);
    callback_error.restore(result)
}

/// A point of the manifold, with the objective and its Riemannian gradient there.
struct Iterate {
    point: Matrix,
    value: f64,
    gradient: Matrix,
}

impl Iterate {
    /// The length that steps and perturbations are relative to.
    fn compute_scale(&self) -> f64 {
        self.point.norm_l2().max(1.0)
    }
}

type Objective<'a> = dyn FnMut(&Matrix) -> Result<Option<(f64, Matrix)>, Error> + 'a;

struct PerturbedDescent<'a> {
    manifold: Manifold,
    objective: &'a mut Objective<'a>,
    settings: &'a EscapeSettings,
}

impl PerturbedDescent<'_> {
    fn run(&mut self, start: &Matrix) -> Result<Minimum, Error> {
        let mut current = self.evaluate_start(start)?;
        let initial_value = current.value;
        let mut rng = ChaCha8Rng::seed_from_u64(self.settings.seed);
        // The stationary point that was perturbed last, and the remaining steps to get below it.
        let mut escape: Option<(Iterate, usize)> = None;
        let mut step_size = None;
        let mut escapes = 0;
        let mut iterations = 0;
        let mut converged = false;
        while iterations < self.settings.iterations && !converged {
            iterations += 1;
            let min_decrease =
                self.settings.tolerance * current.value.abs().max(initial_value - current.value);
            let has_moved = self.take_step(&mut current, &mut step_size, min_decrease)?;
            match escape.take() {
                Some((saddle, _)) if current.value < saddle.value - 1e4 * min_decrease => {
                    escapes += 1
                }
                Some((saddle, steps)) if has_moved && steps > 0 => {
                    escape = Some((saddle, steps - 1))
                }
                Some((minimum, _)) => {
                    current = minimum;
                    converged = true;
                }
                None if has_moved => {}
                None => match self.perturb(&current, &mut rng)? {
                    Some(perturbed) => {
                        let stationary = std::mem::replace(&mut current, perturbed);
                        escape = Some((stationary, self.settings.max_escape_steps));
                        step_size = None;
                    }
                    None => converged = true,
                },
            }
        }
        let Iterate { point, value, gradient } =
            escape.map_or(current, |(stationary, _)| stationary);
        Ok(Minimum {
            point,
            value,
            gradient_norm: gradient.norm_l2(),
            iterations,
            escapes,
            converged,
        })
    }

    fn evaluate_start(&mut self, start: &Matrix) -> Result<Iterate, Error> {
        let name = "the start";
        check_matrix(name, start, start.shape())?;
        if self.manifold == Manifold::Stiefel && start.ncols() > start.nrows() {
            return Err(Error::Property { name, property: "no wider than it is tall" });
        }
        let property = "a point where the objective is finite";
        self.evaluate(start.clone())?.ok_or(Error::Property { name, property })
    }

    /// The iterate at the projection of `point`, or `None` if the objective is not finite there.
    fn evaluate(&mut self, point: Matrix) -> Result<Option<Iterate>, Error> {
        let Some(point) = self.manifold.project(point) else { return Ok(None) };
        let evaluation = (self.objective)(&point)?.filter(|(value, _)| value.is_finite());
        let Some((value, gradient)) = evaluation else { return Ok(None) };
        check_matrix("the gradient", &gradient, point.shape())?;
        Ok(Some(Iterate {
            gradient: self.manifold.project_to_tangent(&point, gradient),
            point,
            value,
        }))
    }

    /// Backtracks from `step_size` to a step that meets the Armijo condition. Returns whether there was one.
    fn take_step(
        &mut self,
        current: &mut Iterate,
        step_size: &mut Option<f64>,
        min_decrease: f64,
    ) -> Result<bool, Error> {
        let slope = current.gradient.squared_norm_l2();
        let scale = current.compute_scale();
        let mut step = step_size.unwrap_or(0.1 * scale / slope.sqrt());
        while step * slope > min_decrease && step * slope.sqrt() > f64::EPSILON * scale {
            let next = self.evaluate(&current.point - &current.gradient * step)?;
            if let Some(next) = next.filter(|next| next.value <= current.value - 0.3 * step * slope)
            {
                *current = next;
                *step_size = Some(1.5 * step);
                return Ok(true);
            }
            step /= 2.0;
        }
        Ok(false)
    }

    fn perturb(
        &mut self,
        current: &Iterate,
        rng: &mut ChaCha8Rng,
    ) -> Result<Option<Iterate>, Error> {
        let noise = sample_gaussian(current.point.nrows(), current.point.ncols(), rng);
        let direction = self.manifold.project_to_tangent(&current.point, noise);
        let factor = self.settings.radius * current.compute_scale() / direction.norm_l2();
        self.evaluate(&current.point + &direction * factor)
    }
}
