//! Observation normalisation with statistics from training.

use std::path::Path;

use serde::Deserialize;
use trimtab_data::arrays::Arrays;
use trimtab_graph::Expr;
use trimtab_support::validate::check_count;

use crate::{Error, Result};

/// `clamp((y − mean)/√(variance + epsilon), −clip, clip)`, as in Stable-Baselines3's `VecNormalize`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[expect(missing_docs, reason = "the formula names the fields")]
pub struct Normaliser {
    pub mean: Vec<f64>,
    #[serde(rename = "var")]
    pub variance: Vec<f64>,
    pub epsilon: f64,
    pub clip: f64,
}

impl Normaliser {
    /// Reads `mean`, `var`, `epsilon` and `clip` from a JSON or `.npz` file.
    ///
    /// # Errors
    /// If one of these arrays is missing or is not numeric.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let arrays = Arrays::load(path.as_ref())?;
        let read_vector = |name: &str| {
            arrays.require_matrix(name).map(|matrix| trimtab_linear::flatten_rows(&matrix))
        };
        let read_scalar = |name: &str| {
            let values = read_vector(name)?;
            check_count(&format!("numbers in `{name}`"), values.len(), 1).map(|()| values[0])
        };
        Ok(Self {
            mean: read_vector("mean")?,
            variance: read_vector("var")?,
            epsilon: read_scalar("epsilon")?,
            clip: read_scalar("clip")?,
        })
    }

    /// The normalised `y`.
    pub(super) fn apply(&self, y: &[Expr]) -> Result<Vec<Expr>> {
        self.validate(y.len())?;
        let normalise = |((y, mean), variance): ((&Expr, &f64), &f64)| {
            // `mean` is subtracted in two parts, since its rounding error in `f32` may exceed a standard deviation.
            let mean_high = f64::from(*mean as f32);
            let centred = y - mean_high - (mean - mean_high);
            (centred / (variance + self.epsilon).sqrt()).clamp(-self.clip, self.clip)
        };
        Ok(y.iter().zip(&self.mean).zip(&self.variance).map(normalise).collect())
    }

    fn validate(&self, observation_count: usize) -> Result<()> {
        check_count("means in the normaliser", self.mean.len(), observation_count)?;
        check_count("variances in the normaliser", self.variance.len(), observation_count)?;
        let is_valid_variance =
            |variance: &f64| variance + self.epsilon > 0.0 && variance.is_finite();
        if self.variance.iter().all(is_valid_variance)
            && self.mean.iter().all(|mean| (*mean as f32).is_finite())
            && self.clip > 0.0
        {
            return Ok(());
        }
        let help = "the means must be finite, and `var` + `epsilon` and `clip` positive";
        Err(Error::input("the normaliser's numbers are out of range", help))
    }
}
