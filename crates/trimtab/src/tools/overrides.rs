//! Typed options that replace entries of a file of arrays.

use trimtab_data::arrays::{Arrays, Entry};
use trimtab_linear::Matrix;

/// What error messages call the overrides.
const ORIGIN: &str = "the options";

/// Replacements for entries of a finite process's file; see [`Process::open`](super::mdp::Process::open).
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ProcessOverrides {
    /// The discount factor γ.
    pub discount: Option<f64>,
    /// The initial state of episodes, or `uniform`.
    pub start: Option<String>,
    /// The initial state of the learners' episodes, or `uniform`.
    pub mu: Option<String>,
}

impl ProcessOverrides {
    /// The overrides, under the keys of a file.
    pub fn to_arrays(&self) -> Arrays {
        let mut arrays = Arrays::new(ORIGIN);
        set_column(&mut arrays, "discount", self.discount.as_slice());
        set_text(&mut arrays, "start", self.start.as_deref());
        set_text(&mut arrays, "mu", self.mu.as_deref());
        arrays
    }
}

fn set_column(arrays: &mut Arrays, key: &str, values: &[f64]) {
    if !values.is_empty() {
        arrays.set(key, Entry::Matrix(Matrix::from_fn(values.len(), 1, |row, _| values[row])));
    }
}

fn set_text(arrays: &mut Arrays, key: &str, text: Option<&str>) {
    if let Some(text) = text {
        arrays.set(key, Entry::Text(text.to_owned()));
    }
}
