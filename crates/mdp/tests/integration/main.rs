//! Planners against enumeration, gradients against finite differences, and learners against their
//! theorems. The tests share one binary, so that it is linked once.

mod entropy;
mod episodic;
mod fixtures;
mod gradient;
mod planning;
mod sampled;
