//! Responses of linear models: the impulse response that fits a log, and the response to given inputs.

use trimtab_linear::Matrix;
use trimtab_linear::identify::{InitialState, MarkovParameters, Record};
use trimtab_linear::multiply;
use trimtab_support::{Error, Monitor, Result};

const MAX_MARKOV_PARAMETERS: usize = 4096;

/// Fits the first `count` Markov parameters `D, CB, CAB, …` to `records` by least squares.
///
/// `nuclear_weight` is the weight λ of the nuclear norm of their Hankel matrix in the objective.
///
/// # Errors
/// If `count` is 0, or exceeds 4,096 or the rows of the longest record; if the records are
/// inconsistent; or upon interruption.
pub fn fit_markov_parameters(
    records: &[Record],
    count: usize,
    nuclear_weight: Option<f64>,
    initial_state: InitialState,
    monitor: &dyn Monitor,
) -> Result<MarkovParameters> {
    let row_count = records.iter().map(|record| record.u.nrows()).max().unwrap_or(0);
    let max_count = row_count.min(MAX_MARKOV_PARAMETERS);
    if !(1..=max_count).contains(&count) {
        return Err(Error::input(
            format!("`count` is {count}, which is out of range"),
            format!("give a number of Markov parameters from 1 to {max_count}"),
        ));
    }
    Record::validate(records)?;
    let regression = MarkovParameters::build_regression(records, count, initial_state);
    Ok(match nuclear_weight {
        Some(weight) => {
            regression.solve_to_convergence(weight, None, &|| monitor.interrupted())?.markov
        }
        None => regression.solve_least_squares()?,
    })
}

/// A discrete model about an operating point: `x⁺ = Ax + B(u − u₀)`, `y = Cx + D(u − u₀) + y₀`.
#[derive(Clone, Debug)]
pub struct AffineModel {
    /// The state matrix.
    pub a: Matrix,
    /// The input matrix.
    pub b: Matrix,
    /// The output matrix.
    pub c: Matrix,
    /// The feedthrough matrix.
    pub d: Matrix,
    /// `u₀`.
    pub input_offsets: Vec<f64>,
    /// `y₀`.
    pub output_offsets: Vec<f64>,
}

impl AffineModel {
    /// Returns the outputs for `inputs`; both have a row for each time step. `initial_state` is zero by default.
    ///
    /// # Errors
    /// If the dimensions of the matrices, the offsets, `inputs` and `initial_state` do not agree.
    pub fn simulate(&self, inputs: &Matrix, initial_state: Option<&[f64]>) -> Result<Matrix> {
        let n = self.a.nrows();
        let m = self.input_offsets.len();
        let p = self.output_offsets.len();
        let mut x = match initial_state {
            Some(state) => Matrix::from_fn(state.len(), 1, |i, _| state[i]),
            None => Matrix::zeros(n, 1),
        };
        check_shape("A", &self.a, (n, n))?;
        check_shape("B", &self.b, (n, m))?;
        check_shape("C", &self.c, (p, n))?;
        check_shape("D", &self.d, (p, m))?;
        check_shape("u", inputs, (inputs.nrows(), m))?;
        check_shape("x0", &x, (n, 1))?;

        let mut outputs = Matrix::zeros(inputs.nrows(), p);
        for step in 0..inputs.nrows() {
            let u = Matrix::from_fn(m, 1, |i, _| inputs[(step, i)] - self.input_offsets[i]);
            let y = multiply(self.c.as_ref(), x.as_ref()) + multiply(self.d.as_ref(), u.as_ref());
            for (i, offset) in self.output_offsets.iter().enumerate() {
                outputs[(step, i)] = y[(i, 0)] + offset;
            }
            x = multiply(self.a.as_ref(), x.as_ref()) + multiply(self.b.as_ref(), u.as_ref());
        }
        Ok(outputs)
    }
}

fn check_shape(name: &str, matrix: &Matrix, (rows, columns): (usize, usize)) -> Result<()> {
    if matrix.shape() == (rows, columns) {
        return Ok(());
    }
    Err(Error::input(
        format!("`{name}` is {}×{}", matrix.nrows(), matrix.ncols()),
        format!("the model requires {rows}×{columns}"),
    ))
}
