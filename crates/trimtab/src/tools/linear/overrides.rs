//! Typed replacements for the entries of a model.

use trimtab_linear::{Matrix, Time, diagonal};

use super::matrices::fit_shape;
use super::model::get_stated_time;
use super::{Arrays, Entry};
use crate::{Error, Result};

/// Values that replace a model's entries. A method fails if it does not use one that is set.
///
/// A weight or a covariance may be a full matrix, a vector of its diagonal, or a 1×1 multiple of the identity.
///
/// ```
/// use trimtab::linear::algebra::diagonal;
/// use trimtab::linear::{Model, Overrides};
///
/// let overrides = Overrides { r: Some(diagonal(&[0.1])), ..Overrides::default() };
/// let model = Model::open("cart-pole", &overrides)?;
/// # Ok::<(), trimtab::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Overrides {
    /// The state matrix `A`.
    pub a: Option<Matrix>,
    /// The input matrix `B`.
    pub b: Option<Matrix>,
    /// The output matrix `C`.
    pub c: Option<Matrix>,
    /// The feedthrough `D`.
    pub d: Option<Matrix>,
    /// The descriptor matrix `E`. Only the identity is accepted.
    pub e: Option<Matrix>,
    /// The state weight `Q`.
    pub q: Option<Matrix>,
    /// The input weight `R`.
    pub r: Option<Matrix>,
    /// The cross term `S` of the cost.
    pub s: Option<Matrix>,
    /// The cross term under MATLAB's name `N`. It excludes `s`.
    pub n: Option<Matrix>,
    /// The covariance `Sigma` of the initial state.
    pub sigma: Option<Matrix>,
    /// The initial gain `K0` of a search.
    pub k0: Option<Matrix>,
    /// Nonzero at the free entries of the gain.
    pub pattern: Option<Matrix>,
    /// One row for each pair of nodes that share their measurements.
    pub edges: Option<Matrix>,
    /// The number of nodes that `edges` refers to.
    pub nodes: Option<usize>,
    /// The process noise covariance `W`.
    pub w: Option<Matrix>,
    /// The measurement noise covariance `V`.
    pub v: Option<Matrix>,
    /// The matrix `G` through which the process noise enters.
    pub g: Option<Matrix>,
    /// The covariance `QN` of process noise that enters through `B` by default. It excludes `w`.
    pub qn: Option<Matrix>,
    /// The measurement noise covariance under the name `RN`. It excludes `v`.
    pub rn: Option<Matrix>,
    /// The noise cross-covariance `NN`. No method supports it, so it is always rejected.
    pub nn: Option<Matrix>,
    /// The time domain of `A` and `B`.
    pub time: Option<Time>,
    /// The period of a discrete plant in seconds; 0 for a continuous plant, and −1 if it is unknown.
    pub dt: Option<f64>,
    /// The period under MATLAB's name `Ts`. It excludes `dt`.
    pub ts: Option<f64>,
    /// Discretises a continuous plant with a zero-order hold of this many seconds.
    pub sample: Option<f64>,
}

impl Overrides {
    /// Reads the overrides from entries with the keys of a model's file, as keyword arguments have.
    ///
    /// # Errors
    /// If a key is not known, or its value has the wrong type.
    pub fn from_arrays(arrays: &Arrays) -> Result<Self> {
        let mut overrides = Self::default();
        for (key, field) in overrides.list_matrix_fields() {
            *field = match arrays.get_entry(key) {
                // `get_matrix` treats an empty matrix as missing, but empty `edges` are a network.
                Some(Ok(Entry::Matrix(matrix))) => Some(matrix.clone()),
                _ => arrays.get_matrix(key)?,
            };
        }
        let get_number = |key: &'static str| -> Result<Option<f64>> {
            arrays
                .get_matrix(key)?
                .map(|value| Ok(fit_shape(key, value, (1, 1))?[(0, 0)]))
                .transpose()
        };
        overrides.dt = get_number("dt")?;
        overrides.ts = get_number("Ts")?;
        overrides.sample = get_number("sample")?;
        if let Some(count) = get_number("nodes")? {
            if count.fract() != 0.0 || count < 0.0 {
                return Err(Error::input(format!("`nodes` is {count}"), "give a whole number"));
            }
            overrides.nodes = Some(count as usize);
        }
        overrides.time = get_stated_time(arrays)?;
        let known = overrides.to_arrays();
        match arrays.names().find(|name| known.get_entry(name).is_none()) {
            Some(name) => Err(Error::input(
                format!("{}: `{name}` is empty, or is not a key of a model", arrays.origin),
                "omit it",
            )),
            None => Ok(overrides),
        }
    }

    /// The fields that are set, under the keys of a model's file.
    pub(super) fn to_arrays(&self) -> Arrays {
        let mut arrays = Arrays::new("the overrides");
        let nodes = self.nodes.map(|count| count as f64);
        let numbers = [("nodes", nodes), ("dt", self.dt), ("Ts", self.ts), ("sample", self.sample)];
        let numbers = numbers.map(|(key, number)| (key, number.map(|number| diagonal(&[number]))));
        let matrices = self.clone().list_matrix_fields().map(|(key, field)| (key, field.take()));
        for (key, value) in matrices.into_iter().chain(numbers) {
            if let Some(matrix) = value {
                arrays.set(key, Entry::Matrix(matrix));
            }
        }
        if let Some(time) = self.time {
            arrays.set("time", Entry::Text(time.to_string()));
        }
        arrays
    }

    fn list_matrix_fields(&mut self) -> [(&'static str, &mut Option<Matrix>); 19] {
        [
            ("A", &mut self.a),
            ("B", &mut self.b),
            ("C", &mut self.c),
            ("D", &mut self.d),
            ("E", &mut self.e),
            ("Q", &mut self.q),
            ("R", &mut self.r),
            ("S", &mut self.s),
            ("N", &mut self.n),
            ("Sigma", &mut self.sigma),
            ("K0", &mut self.k0),
            ("pattern", &mut self.pattern),
            ("edges", &mut self.edges),
            ("W", &mut self.w),
            ("V", &mut self.v),
            ("G", &mut self.g),
            ("QN", &mut self.qn),
            ("RN", &mut self.rn),
            ("NN", &mut self.nn),
        ]
    }
}
