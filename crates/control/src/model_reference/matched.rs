//! The plant in the matched form `ẋ = Ax + B[Λu + Θₙ′Φₙ(x, t)]`, (4.17) and (4.46), derived from its equations.
//!
//! `x` is relative to the trim, and `u` is the absolute input in units of half its range, so that `Λ` alone
//! accounts for the trim effort that a weak actuator loses. Where the plant is not affine in its input,
//! `Φₙ` takes the reference input, which is a function of time (4.44).
//!
//! The parameters have a direct form `[Λ, Θₙ′]`, and an inverse form `Θ̄ = [Λ⁻¹, −Λ⁻¹Θₙ′, −Λ]` that
//! multiplies the regressor `[Φᵣ, Φₙ, Δu]`.

use trimtab_graph::{
    Compiled, Expr, ExprMatrix, Function, create_constants, derivatives, jacobian,
};
use trimtab_linear::{DiscreteSystem, Error, Matrix, diagonal, hstack, inverse, pseudo_inverse};
use trimtab_sim::{Conditions, Interval, Point, Problem, Seed, Variation};

use super::{Bounds, ModelReferenceSettings};
use crate::{MIN_EFFECTIVENESS, add, multiply, subtract};

/// The number of corners of the declared ranges from which the bounds of the estimates are computed.
const CORNER_COUNT: u64 = 256;

/// The design model of the inner loops.
pub(super) struct MatchedModel {
    /// The input limits, in half input ranges.
    pub(super) limits: Vec<Interval>,
    /// The sampled linearisation, with inputs in half input ranges.
    pub(super) sampled: DiscreteSystem,
    /// See [`compute_input_projection`].
    pub(super) projection: Matrix,
    /// `Φₙ` as a function of a point.
    pub(super) basis: Function,
    pub(super) basis_names: Vec<String>,
    pub(super) direct_bounds: Bounds,
    pub(super) inverse_bounds: Bounds,
    pub(super) parameter_fit: ParameterFit,
}

/// A named function that may become an entry of `Φₙ`.
type Regressor = (String, Expr);

/// `B⁺`, which maps rates to the scaled inputs that reproduce them in the least-squares sense. The rows of `B`
/// are normalised, so that the result does not depend on the units of the states.
pub(crate) fn compute_input_projection(problem: &Problem) -> Result<Matrix, Error> {
    let b = &problem.trim.rates.b * diagonal(&problem.plant.input_scales());
    let norms = b.row_iter().map(|row| row.norm_max());
    let weights: Vec<_> = norms.map(|norm| if norm > 0.0 { norm.recip() } else { 0.0 }).collect();
    let weights = diagonal(&weights);
    Ok(pseudo_inverse(&(&weights * &b))? * weights)
}

impl MatchedModel {
    /// Fits the model at `samples`: flattened points that cover the reference's trajectories.
    pub(super) fn new(
        problem: &Problem,
        uncertainty: &Conditions,
        settings: &ModelReferenceSettings,
        samples: &[Vec<f64>],
    ) -> Result<Self, Error> {
        let Problem { plant, trim, .. } = problem;
        let point = plant.create_symbolic_point();
        let scales = plant.input_scales();
        let projection = compute_input_projection(problem)?;
        let mut candidates = vec![("1".to_owned(), 1.0.into())];
        candidates.extend(match &settings.regressors {
            Some((names, formulas)) => {
                names.iter().cloned().zip(point.evaluate(formulas)).collect()
            }
            None => derive_regressors(problem, uncertainty, &point),
        });
        let (regressors, values) = select_independent(&point, candidates, samples);
        let (basis_names, mut basis): (Vec<_>, Vec<_>) = regressors.into_iter().unzip();
        let mut fit = ParameterFit::new(problem, &projection, samples, pseudo_inverse(&values)?);

        let compute_bounds = |fit: &ParameterFit, to_form: fn(Matrix) -> Matrix| {
            let compute_parameters =
                |plant: Variation<f64>| to_form(fit.compute_direct_form(&plant));
            let corners = (0..CORNER_COUNT).map(|index| sample_corner(uncertainty, index));
            let nominal = compute_parameters(Variation::nominal(plant));
            Bounds::from_samples(nominal, corners.map(compute_parameters).collect())
        };
        // Each regressor is scaled until its coefficients are as uncertain as the input gains, so that one
        // adaptation rate γ suits them all.
        let unscaled_bounds = compute_bounds(&fit, to_inverse_form);
        for (j, function) in basis.iter_mut().enumerate() {
            let scale = unscaled_bounds.compute_relative_width(scales.len() + j).max(1e-6);
            *function = &*function * scale;
            fit.basis_inverse.row_mut(j).iter_mut().for_each(|entry| *entry /= scale);
        }
        let limits = plant.input_limits().into_iter().zip(&scales);
        Ok(Self {
            limits: limits.map(|(limits, scale)| limits.scaled_about(0.0, scale.recip())).collect(),
            sampled: DiscreteSystem {
                a: trim.sampled.a.clone(),
                b: &trim.sampled.b * diagonal(&scales),
            },
            projection,
            basis: point.define_function(basis),
            basis_names,
            direct_bounds: compute_bounds(&fit, |direct| direct),
            inverse_bounds: compute_bounds(&fit, to_inverse_form),
            parameter_fit: fit,
        })
    }

    /// The nominal nonlinearity `g = Θₙ,ᵣΦₙ`.
    pub(super) fn compute_nonlinearity(&self, phi_n: &[Expr]) -> Vec<Expr> {
        let theta_n = self.direct_bounds.nominal.subcols(self.limits.len(), phi_n.len());
        multiply(&theta_n.to_owned(), phi_n)
    }
}

/// Converts the parameters from the `direct` form to the inverse form.
pub(super) fn to_inverse_form(direct: Matrix) -> Matrix {
    let (lambda, theta_n) = direct.split_at_col(direct.nrows());
    let inverse = inverse(&lambda.to_owned());
    flush_small_entries(hstack(&[inverse.clone(), -inverse * theta_n, -lambda]))
}

/// Sets entries at rounding level to zero, so that their terms fold out of the program.
fn flush_small_entries(matrix: Matrix) -> Matrix {
    Matrix::from_fn(matrix.nrows(), matrix.ncols(), |i, j| {
        if matrix[(i, j)].abs() < 1e-9 { 0.0 } else { matrix[(i, j)] }
    })
}

/// `f − Ax − B(p)(u − u₀)` at `point`, and `B(p)`: the input Jacobian at the trim, for the parameters of `point`.
fn split_nonlinear_part(problem: &Problem, point: &Point) -> (Vec<Expr>, ExprMatrix) {
    let Problem { plant, trim, .. } = problem;
    let rates = plant.compute_rates(point);
    let input_jacobian = point.define_function(jacobian(&rates, &point.u).entries().to_vec());
    let trim_point = Point { p: point.p.clone(), ..problem.get_trim_point() };
    let b = ExprMatrix::new(point.x.len(), point.u.len(), trim_point.evaluate(&input_jacobian));
    let free =
        multiply(&trim.rates.a, &plant.subtract_states(&point.x, &create_constants(&trim.x)));
    let forced = b.multiply_vector(&subtract(&point.u, &create_constants(&trim.u)));
    (subtract(&rates, &add(&free, &forced)), b)
}

/// For each state equation that an input enters: its nonlinear part, and the derivative of that part with
/// respect to each uncertain parameter.
fn derive_regressors(problem: &Problem, uncertainty: &Conditions, point: &Point) -> Vec<Regressor> {
    let Problem { plant, trim, .. } = problem;
    let (nonlinear_parts, _) = split_nonlinear_part(problem, point);
    let mut regressors = Vec::new();
    for i in (0..point.x.len()).filter(|i| trim.rates.b.row(*i).norm_max() > 0.0) {
        let state = &plant.states[i].signal.name;
        regressors.push((format!("nonlinear part of {state}′"), nonlinear_parts[i].clone()));
        for j in (0..point.p.len()).filter(|j| !uncertainty.ranges.parameters[*j].is_point()) {
            let derivative = derivatives(&nonlinear_parts[i..=i], &point.p[j]).remove(0);
            regressors.push((format!("∂{state}′/∂{}", plant.parameters[j].name), derivative));
        }
    }
    regressors
}

/// The `candidates` that earlier ones do not span at `samples` (by Gram–Schmidt), scaled to an RMS of 1; and
/// their values, with a row for each sample.
fn select_independent(
    point: &Point,
    candidates: Vec<Regressor>,
    samples: &[Vec<f64>],
) -> (Vec<Regressor>, Matrix) {
    let mut selected = Vec::new();
    let mut columns = Vec::new();
    let mut orthonormal: Vec<Matrix> = Vec::new();
    for (name, function) in candidates {
        let program = Compiled::new(&point.flatten(), std::slice::from_ref(&function));
        let column = Matrix::from_fn(samples.len(), 1, |i, _| program.evaluate(&samples[i])[0]);
        let residual = orthonormal
            .iter()
            .fold(column.clone(), |residual, q| &residual - q * (q.transpose() * &residual));
        // The absolute threshold drops functions that are zero up to rounding.
        if residual.norm_l2() > (1e-4 * column.norm_l2()).max(1e-9) {
            let scale = (samples.len() as f64).sqrt() / column.norm_l2();
            orthonormal.push(&residual / residual.norm_l2());
            selected.push((name, function * scale));
            columns.push(column * scale);
        }
    }
    (selected, hstack(&columns))
}

/// A plant with each range of `uncertainty` at one of its bounds.
fn sample_corner(uncertainty: &Conditions, index: u64) -> Variation<f64> {
    let mut alternatives = uncertainty.list_fault_alternatives().into_iter().cycle();
    let mut faults = alternatives.nth(index as usize).unwrap_or_default();
    let uses_upper_bound = (index / 2).is_multiple_of(4);
    for fault in &mut faults {
        let Interval { min, max } = fault.effectiveness;
        let bound = if uses_upper_bound { max } else { min.max(MIN_EFFECTIVENESS) };
        fault.effectiveness = Interval::point(bound);
    }
    let corners = Conditions { faults, extremes_only: true, ..uncertainty.clone() };
    corners.sample_plant(Seed(0), index).variation
}

/// Computes the true parameters of the matched form for a given plant, by least squares.
pub(super) struct ParameterFit {
    /// `Λ` for fully effective actuators, as a function of a flattened point.
    lambda: Compiled,
    /// `Θₙ′Φₙ` without disturbances, as a function of a flattened point.
    nonlinearity: Compiled,
    projection: Matrix,
    samples: Vec<Vec<f64>>,
    /// The index of the plant's first parameter in a flattened point.
    parameter_offset: usize,
    /// Maps a function's values at `samples` to its coefficients in `Φₙ`.
    basis_inverse: Matrix,
}

impl ParameterFit {
    fn new(
        problem: &Problem,
        projection: &Matrix,
        samples: &[Vec<f64>],
        basis_inverse: Matrix,
    ) -> Self {
        let Problem { plant, trim, .. } = problem;
        let point = plant.create_symbolic_point();
        let scales = plant.input_scales();
        let m = scales.len();
        let (nonlinear_part, b) = split_nonlinear_part(problem, &point);
        // `Λ` is the identity on the null space of `B`.
        let null_projection =
            Matrix::identity(m, m) - projection * &trim.rates.b * diagonal(&scales);
        let b_transposed = b.transpose();
        let columns: Vec<_> = (0..m).map(|j| multiply(projection, b_transposed.row(j))).collect();
        let lambda =
            ExprMatrix::from_fn(m, m, |i, j| &columns[j][i] * scales[j] + null_projection[(i, j)]);
        let u_trim: Vec<_> =
            trim.u.iter().zip(&scales).map(|(u, scale)| (u / scale).into()).collect();
        let trim_offset = subtract(&u_trim, &lambda.multiply_vector(&u_trim));
        let nonlinearity = add(&multiply(projection, &nonlinear_part), &trim_offset);
        Self {
            lambda: Compiled::new(&point.flatten(), lambda.entries()),
            nonlinearity: Compiled::new(&point.flatten(), &nonlinearity),
            projection: projection.clone(),
            samples: samples.to_vec(),
            parameter_offset: point.x.len() + m,
            basis_inverse,
        }
    }

    /// `[Λ, Θₙ′]` for `plant`.
    pub(super) fn compute_direct_form(&self, plant: &Variation<f64>) -> Matrix {
        let Variation { parameters, effectiveness, disturbance, .. } = plant;
        let m = effectiveness.len();
        let evaluate_at = |program: &Compiled, sample: &[f64]| {
            let mut sample = sample.to_vec();
            sample[self.parameter_offset..][..parameters.len()].copy_from_slice(parameters);
            program.evaluate(&sample)
        };
        let entries = evaluate_at(&self.lambda, &self.samples[0]);
        let lambda = Matrix::from_fn(m, m, |i, j| entries[i * m + j] * effectiveness[j]);
        let values: Vec<_> =
            self.samples.iter().map(|sample| evaluate_at(&self.nonlinearity, sample)).collect();
        let offset =
            &self.projection * Matrix::from_fn(disturbance.len(), 1, |i, _| disturbance[i]);
        let targets = Matrix::from_fn(m, values.len(), |i, k| values[k][i] + offset[(i, 0)]);
        flush_small_entries(hstack(&[lambda, targets * self.basis_inverse.transpose()]))
    }
}
