//! A model's matrices, in the shapes that the solvers need.

use trimtab_linear::policy::Structure;
use trimtab_linear::{
    Error as LinearError, Lqr, Matrix, diagonal, flatten_rows, symmetric_eigenvalues,
};

use super::Model;
use crate::{Error, Monitor, Result};

impl Model {
    pub(crate) fn get_input_matrix(&self) -> Result<Matrix> {
        fit_rows("B", self.arrays.require_matrix("B")?, self.a.nrows())
    }

    pub(crate) fn get_output_matrix(&self) -> Result<Matrix> {
        let c = self.arrays.require_matrix("C")?;
        let is_flat = c.ncols() == 1 && self.plant_state_count > 1;
        let shape = (if is_flat { 1 } else { c.nrows() }, self.a.nrows());
        self.fit_state_columns("C", c, shape)
    }

    /// The entry `name`, if it is there. A single row may be given as a list.
    pub(super) fn get_shaped(
        &self,
        name: &'static str,
        shape: (usize, usize),
    ) -> Result<Option<Matrix>> {
        self.arrays.get_matrix(name)?.map(|matrix| fit_shape(name, matrix, shape)).transpose()
    }

    /// `D`, unless it is zero.
    pub(super) fn get_feedthrough(&self, shape: (usize, usize)) -> Result<Option<Matrix>> {
        let nonzero = self.arrays.get_matrix("D")?.filter(|d| d.norm_max() != 0.0);
        nonzero.map(|d| fit_shape("D", d, shape)).transpose()
    }

    /// A gain or its pattern, which acts on the outputs or else on the state.
    pub(super) fn get_gain(
        &self,
        name: &'static str,
        shape: (usize, usize),
        output_feedback: bool,
    ) -> Result<Option<Matrix>> {
        if output_feedback {
            return self.get_shaped(name, shape);
        }
        self.arrays
            .get_matrix(name)?
            .map(|gain| self.fit_state_columns(name, gain, shape))
            .transpose()
    }

    /// A matrix with a column for each state. Those of a scenario's actuators are zero if they are left out.
    fn fit_state_columns(
        &self,
        name: &'static str,
        matrix: Matrix,
        shape: (usize, usize),
    ) -> Result<Matrix> {
        fit_shape(name, matrix.clone(), shape).or_else(|_| {
            Ok(pad_with_zeros(&fit_shape(name, matrix, (shape.0, self.plant_state_count))?, shape))
        })
    }

    /// A matrix with a row for each state. The rows of a scenario's actuators default to zero.
    pub(super) fn fit_state_rows(&self, name: &'static str, matrix: Matrix) -> Result<Matrix> {
        fit_rows(name, matrix.clone(), self.a.nrows()).or_else(|_| {
            let matrix = fit_rows(name, matrix, self.plant_state_count)?;
            Ok(pad_with_zeros(&matrix, (self.a.nrows(), matrix.ncols())))
        })
    }

    /// A weight, which may be given as its diagonal, or as a multiple of the identity. That is the default.
    pub(super) fn get_weight(
        &self,
        name: &'static str,
        size: usize,
        notes: &mut Vec<String>,
    ) -> Result<Matrix> {
        let Some(given) = self.arrays.get_matrix(name)? else {
            notes.push(format!("`{name}` is not given, so it is the identity"));
            return Ok(Matrix::identity(size, size));
        };
        expand_weight(name, &given, size)
    }

    /// A weight on the state. It is zero on a scenario's actuators, unless it has entries for them.
    pub(super) fn get_state_weight(
        &self,
        name: &'static str,
        notes: &mut Vec<String>,
    ) -> Result<Matrix> {
        let n = self.a.nrows();
        let is_whole = self
            .arrays
            .get_matrix(name)?
            .is_some_and(|given| given.nrows().max(given.ncols()) == n);
        let size = if is_whole { n } else { self.plant_state_count };
        Ok(pad_with_zeros(&self.get_weight(name, size, notes)?, (n, n)))
    }

    /// The regulator's problem. A scenario's default weights are chosen by trial episodes.
    pub(crate) fn build_problem(
        &self,
        notes: &mut Vec<String>,
        monitor: &dyn Monitor,
    ) -> Result<Lqr> {
        let b = self.get_input_matrix()?;
        let initial_covariance = match self.arrays.get_matrix("Sigma")? {
            None => None,
            // A search needs a positive definite covariance, so a number holds for the actuators too.
            Some(given) if given.shape() == (1, 1) => {
                Some(expand_weight("Sigma", &given, b.nrows())?)
            }
            Some(_) => Some(self.get_state_weight("Sigma", notes)?),
        };
        let initial_covariance = initial_covariance
            .map(|initial_covariance| check_covariance("Sigma", initial_covariance))
            .transpose()?;
        let q = self.get_state_weight("Q", notes)?;
        let r = self.get_weight("R", b.ncols(), notes)?;
        let s = self.get_cross_term(b.shape(), notes)?;
        let lqr = Lqr { time: self.time, a: self.a.clone(), b, q, r, s, initial_covariance };
        self.tune_default_weights(lqr, notes, monitor)
    }

    /// `S`, or `N` as MATLAB and python-control call it.
    fn get_cross_term(
        &self,
        shape: (usize, usize),
        notes: &mut Vec<String>,
    ) -> Result<Option<Matrix>> {
        let Some((name, given)) = self.get_either("S", "N")? else { return Ok(None) };
        if name == "N" && !self.keys.is_argument(name) {
            notes.push("`N` is the cross term".to_owned());
        }
        let padded = self.fit_state_rows(name, given.clone()).unwrap_or(given);
        fit_shape(name, padded, shape).map(Some)
    }

    /// The entry that has one of two names for the same quantity.
    pub(super) fn get_either(
        &self,
        first: &'static str,
        second: &'static str,
    ) -> Result<Option<(&'static str, Matrix)>> {
        match (self.arrays.get_matrix(first)?, self.arrays.get_matrix(second)?) {
            (Some(_), Some(_)) => Err(Error::input(
                format!("{} has both `{first}` and `{second}`", self.arrays.origin),
                "they give the same quantity: remove one of them",
            )),
            (Some(matrix), None) => Ok(Some((first, matrix))),
            (None, matrix) => Ok(matrix.map(|matrix| (second, matrix))),
        }
    }

    /// The keys that [`get_structure`](Self::get_structure) reads.
    pub(super) fn list_structure_keys(&self) -> &'static str {
        if self.arrays.get_entry("edges").is_some() {
            "pattern edges nodes"
        } else {
            "pattern edges"
        }
    }

    pub(super) fn get_structure(&self, output_feedback: bool) -> Result<Structure> {
        let b = self.get_input_matrix()?;
        let outputs = output_feedback.then(|| self.get_output_matrix()).transpose()?;
        let shape = Structure { outputs: outputs.clone(), pattern: None }.get_gain_shape(&b);
        let given = self.get_gain("pattern", shape, output_feedback)?;
        let pattern = match (given, self.arrays.get_entry("edges")) {
            (Some(_), Some(_)) => {
                return Err(Error::input(
                    "there are both `pattern` and `edges`",
                    "give one of them",
                ));
            }
            (None, Some(_)) => {
                let column_count = if output_feedback { shape.1 } else { self.plant_state_count };
                Some(pad_with_zeros(&self.build_network_pattern((shape.0, column_count))?, shape))
            }
            (pattern, None) => pattern,
        };
        Ok(Structure { outputs, pattern })
    }

    /// Nodes may count from 0 or from 1, as long as the first or the last has an edge.
    fn build_network_pattern(&self, shape: (usize, usize)) -> Result<Matrix> {
        let nodes = self.get_shaped("nodes", (1, 1))?.map_or(shape.0 as f64, |nodes| nodes[(0, 0)]);
        let edges = self.arrays.get_matrix("edges")?.unwrap_or(Matrix::zeros(0, 2));
        let endpoints = flatten_rows(&edges);
        let build_edges_error = |cause: &str| {
            Error::input(
                format!("`edges` {cause}"),
                "list a pair of nodes for each edge, or give a `pattern`",
            )
        };
        if edges.ncols() != 2
            || endpoints
                .iter()
                .chain([&nodes])
                .any(|endpoint| endpoint.fract() != 0.0 || *endpoint < 0.0)
        {
            return Err(build_edges_error("must be pairs of whole numbers"));
        }
        let first = match (endpoints.contains(&0.0), endpoints.contains(&nodes)) {
            (false, true) => 1.0,
            (false, false) if !endpoints.is_empty() => {
                return Err(build_edges_error(
                    "does not show whether the nodes count from 0 or from 1",
                ));
            }
            _ => 0.0,
        };
        let endpoints: Vec<_> =
            endpoints.iter().map(|endpoint| (endpoint - first) as usize).collect();
        Ok(Structure::build_network_pattern(nodes as usize, endpoints.as_chunks().0, shape)?)
    }
}

/// The matrix in the top left corner of zeros of this shape.
pub(super) fn pad_with_zeros(matrix: &Matrix, shape: (usize, usize)) -> Matrix {
    let mut padded = Matrix::zeros(shape.0, shape.1);
    padded.get_mut(..matrix.nrows(), ..matrix.ncols()).copy_from(matrix);
    padded
}

/// A square matrix from itself, from its diagonal, or from a multiple of the identity.
pub(super) fn expand_weight(name: &'static str, given: &Matrix, size: usize) -> Result<Matrix> {
    let matrix = match given.shape() {
        (1, 1) => diagonal(&vec![given[(0, 0)]; size]),
        (1, count) | (count, 1) if count == size => diagonal(&flatten_rows(given)),
        (1, count) | (count, 1) => {
            return Err(Error::input(
                format!("{name} is a list of {count} numbers"),
                format!("give one number, a diagonal of {size}, or a {size}×{size} matrix"),
            ));
        }
        _ => given.clone(),
    };
    fit_shape(name, matrix, (size, size))
}

/// The matrix, unless it is indefinite by more than rounding.
pub(super) fn check_covariance(name: &'static str, matrix: Matrix) -> Result<Matrix> {
    if symmetric_eigenvalues(&matrix)?[0] < -1e-10 * matrix.norm_max() {
        let property = "a covariance, but it has a negative eigenvalue";
        return Err(LinearError::Property { name, property }.into());
    }
    Ok(matrix)
}

/// A matrix with this number of `rows`. A single column may be given as a row.
pub(super) fn fit_rows(name: &'static str, matrix: Matrix, rows: usize) -> Result<Matrix> {
    let columns = if matrix.shape() == (1, rows) && rows > 1 { 1 } else { matrix.ncols() };
    fit_shape(name, matrix, (rows, columns))
}

/// A finite matrix of this shape. A vector may be a row or a column.
pub(super) fn fit_shape(
    name: &'static str,
    matrix: Matrix,
    expected: (usize, usize),
) -> Result<Matrix> {
    let is_transposed =
        matrix.shape() == (expected.1, expected.0) && expected.0.min(expected.1) == 1;
    match matrix.shape() {
        _ if !matrix.is_all_finite() => Err(LinearError::NotFinite(name).into()),
        _ if is_transposed => Ok(matrix.transpose().to_owned()),
        found if found != expected => Err(LinearError::Shape { name, found, expected }.into()),
        _ => Ok(matrix),
    }
}
