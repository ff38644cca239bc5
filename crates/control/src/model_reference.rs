//! Inner loops that make the plant track a reference system: the thesis's adaptive law, and its baselines.

mod authority;
mod baselines;
mod bounds;
mod design;
mod direct;
mod estimator;
mod gains;
mod inner_loop;
mod learning;
mod matched;
mod objective;
mod reference;
mod search;
mod settings;
mod tracking;
mod tuner;

pub use authority::Authority;
pub use bounds::Bounds;
pub use design::{InnerLoopDesigner, TuningBudget};
pub use estimator::AlgebraicEstimator;
pub use gains::{DesignError, GainSettings, Gains, compute_initial_state_weights};
pub use inner_loop::InnerLoop;
pub use learning::LearnedGain;
pub(crate) use matched::compute_input_projection;
pub use search::GainSearch;
pub use settings::{Equilibrium, ModelReferenceSettings};
pub use tracking::{TrackingLaw, TrackingState};
pub use tuner::{Estimate, Tuner, TunerOrder};
