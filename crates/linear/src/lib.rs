//! State-space models, matrix equations and gain design. Feedback is `u = −Kx`.
//!
//! ```
//! use trimtab_linear::{Lqr, Time, diagonal};
//!
//! let one = diagonal(&[1.0]);
//! let solution = Lqr::new(Time::Discrete, one.clone(), one.clone(), one.clone(), one).solve()?;
//! assert!((solution.x[(0, 0)] - (1.0 + 5.0_f64.sqrt()) / 2.0).abs() < 1e-15);
//! # Ok::<(), trimtab_linear::Error>(())
//! ```
//!
//! Section numbers refer to Fazel, Kakade and Mesbahi (2019), *Control and Learning of Uncertain
//! Dynamical Systems*.

mod accuracy;
mod balancing;
mod complex;
mod controllability;
mod dense;
mod double_double;
mod error;
pub mod gains;
mod h_infinity;
pub mod hierarchical;
pub mod hindsight;
pub mod identify;
mod kalman;
mod kernels;
pub mod least_squares;
mod lqr;
mod lyapunov;
pub mod manifold;
mod modes;
pub mod policy;
mod riccati;
mod schur;
mod smith;
mod state_space;

pub use accuracy::GOOD_RESIDUAL;
pub use complex::Complex;
pub use controllability::{compute_controllable_dimension, find_uncontrollable_modes};
pub use dense::{
    Matrix, compute_whitening, diagonal, expm, flatten_rows, hstack, inverse, multiply,
    pseudo_inverse, symmetric_eigenvalues, to_nested_rows,
};
pub use error::{Error, Mode};
pub use h_infinity::HInfinitySolution;
pub use kalman::{KalmanSolution, design_kalman_filter};
pub use lqr::Lqr;
pub use lyapunov::{LyapunovSolution, solve_lyapunov};
pub use modes::{Time, poles};
pub use riccati::RiccatiSolution;
pub use state_space::{ContinuousSystem, DiscreteSystem};

/// Returns whether to abort a long computation. It is polled periodically, from any thread.
pub type InterruptCheck<'a> = &'a (dyn Fn() -> bool + Sync);
