//! Linear control from a file or a scenario: regulators, stabilising gains, filters and Lyapunov equations.
//!
//! ```
//! use trimtab::Silent;
//! use trimtab::linear::{Model, Overrides, Settings};
//!
//! let model = Model::open("cart-pole", &Overrides::default())?;
//! let regulator = model.lqr(&Settings::default(), &Silent)?;
//! assert!(regulator.residual < 1e-12);
//! let mut controller = model.controller(&regulator)?;
//! # Ok::<(), trimtab::Error>(())
//! ```
//!
//! The numerical methods, on matrices alone, are in [`algebra`].

mod analysis;
mod chebyshev;
mod feedback;
mod keys;
mod linearised;
mod lookup_table;
mod matrices;
mod model;
mod noise;
mod overrides;
mod regulator;
pub(crate) mod report;
mod rollouts;
mod stable_gains;
mod steady_state;
mod target;
mod weights;

pub use analysis::{Analysis, Filter, Gramian};
pub use model::Model;
pub use overrides::Overrides;
pub use regulator::{Method, Regulator, Settings};
use serde::{Serialize, Serializer};
pub use stable_gains::{Slice, StableGains};
pub use trimtab_linear as algebra;
use trimtab_linear::{Complex, GOOD_RESIDUAL, Matrix};

pub use trimtab_data::arrays::{Arrays, Entry};

/// The warning for a solution that is not stabilising, or whose relative `residual` is large.
pub fn build_accuracy_warning(residual: f64, is_stabilising: bool) -> Option<String> {
    match is_stabilising {
        false => Some("R is singular, and this gain leaves a pole on the unit circle: stabilising gains only come near to its cost".to_owned()),
        true => (residual > GOOD_RESIDUAL).then(|| format!("the relative residual is {residual:.1e}: the problem is too ill-conditioned for a better one")),
    }
}

/// Serialises `matrix` as a list of rows.
pub(crate) fn by_rows<S: Serializer>(matrix: &Matrix, serializer: S) -> Result<S::Ok, S::Error> {
    trimtab_linear::to_nested_rows(matrix).serialize(serializer)
}

fn serialize_optional_matrix<S: Serializer>(
    matrix: &Option<Matrix>,
    serializer: S,
) -> Result<S::Ok, S::Error> {
    matrix.as_ref().map(trimtab_linear::to_nested_rows).serialize(serializer)
}

/// Serialises each mode as `[real, imaginary]`.
pub(crate) fn as_pairs<S: Serializer>(modes: &[Complex], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(modes.iter().map(|mode| [mode.re, mode.im]))
}
