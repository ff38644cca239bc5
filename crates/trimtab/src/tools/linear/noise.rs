//! The noise covariances of a Kalman filter, and their defaults.

use trimtab_linear::{
    KalmanSolution, Matrix, design_kalman_filter, diagonal, flatten_rows, multiply,
};
use trimtab_sim::Problem;

use super::matrices::{check_covariance, expand_weight, fit_rows};
use super::{Arrays, Entry, Model};
use crate::{Error, Interval, Result};
use trimtab_support::validate::check_count;

/// The keys that a filter reads.
pub(super) const FILTER_KEYS: &str = "C W V G QN RN";
/// Without `W`, disturbances enter with the inputs, at this fraction of their size.
const DISTURBANCE_FRACTION: f64 = 0.1;
/// Without `V`, the noise is at least this fraction of a measurement's size.
const MIN_NOISE_FRACTION: f64 = 0.01;

fn build_variances(sizes: impl IntoIterator<Item = f64>) -> Matrix {
    diagonal(&sizes.into_iter().map(|size| size * size).collect::<Vec<_>>())
}

/// `GWGᵀ`.
fn transform_covariance(g: &Matrix, w: &Matrix) -> Matrix {
    multiply(multiply(g.as_ref(), w.as_ref()).as_ref(), g.transpose())
}

/// The default covariances `[W, V]`.
fn build_default_noises(
    b: &Matrix,
    input_sizes: &[f64],
    output_sizes: &[f64],
    noise: impl Iterator<Item = f64>,
) -> [Matrix; 2] {
    let disturbances = build_variances(input_sizes.iter().map(|size| DISTURBANCE_FRACTION * size));
    let noise = noise.zip(output_sizes).map(|(noise, size)| noise.max(MIN_NOISE_FRACTION * size));
    [transform_covariance(b, &disturbances), build_variances(noise)]
}

pub(super) fn is_identified(arrays: &Arrays) -> bool {
    arrays.get_entry("output_deviations").is_some()
}

/// Gives a model from `identify` the weights and the noises that it lacks, in the sizes of its log.
pub(super) fn add_identified_defaults(arrays: &mut Arrays) -> Result<()> {
    let n = arrays.require_matrix("A")?.nrows();
    let b = fit_rows("B", arrays.require_matrix("B")?, n)?;
    let c = fit_rows("the transpose of C", arrays.require_matrix("C")?.transpose().to_owned(), n)?
        .transpose()
        .to_owned();
    let get_list = |name: &str| arrays.require_matrix(name).map(|list| flatten_rows(&list));
    let inputs = get_list("input_deviations")?;
    let outputs = get_list("output_deviations")?;
    check_count("deviations of the inputs", inputs.len(), b.ncols())?;
    check_count("deviations of the outputs", outputs.len(), c.nrows())?;
    let invert = |sizes: &[f64]| build_variances(sizes.iter().map(|size| size.recip()));
    let [w, v] = build_default_noises(&b, &inputs, &outputs, get_list("noise")?.into_iter());
    let defaults = [
        (
            &["Q"][..],
            multiply(multiply(c.transpose(), invert(&outputs).as_ref()).as_ref(), c.as_ref()),
        ),
        (&["R"], invert(&inputs) * 0.1),
        (&["W", "QN", "G"], w),
        (&["V", "RN"], v),
    ];
    for (names, matrix) in defaults {
        if names.iter().all(|name| arrays.get_entry(name).is_none()) {
            arrays.set(names[0], Entry::Matrix(matrix));
        }
    }
    Ok(())
}

/// A scenario's `W` and `V`, for the `declared` noise of its sensors.
pub(super) fn build_scenario_noises(problem: &Problem, declared: &[Interval]) -> [Matrix; 2] {
    let plant = &problem.plant;
    let sizes = problem.compute_measurement_changes(&problem.compute_state_scales());
    build_default_noises(
        &problem.trim.sampled.b,
        &plant.input_scales(),
        &sizes[..plant.sensor_count()],
        declared.iter().map(|range| range.max),
    )
}

impl Model {
    pub(super) fn solve_filter(&self, notes: &mut Vec<String>) -> Result<KalmanSolution> {
        let c = self.get_output_matrix()?;
        let w = self.get_process_noise(notes)?;
        let name = self.get_either("V", "RN")?.map_or("V", |(name, _)| name);
        let v = check_covariance(name, self.get_weight(name, c.nrows(), notes)?)?;
        Ok(design_kalman_filter(self.time, &self.a, &c, &w, &v)?)
    }

    /// `GWGᵀ`. By default `G` is the identity for `W`, and `B` for `QN`, as in python-control's `lqe`.
    fn get_process_noise(&self, notes: &mut Vec<String>) -> Result<Matrix> {
        let name = self.get_either("W", "QN")?.map_or("W", |(name, _)| name);
        let (input_name, g) = match self.arrays.get_matrix("G")? {
            Some(g) => ("G", self.fit_state_rows("G", g)?),
            None if name == "QN" && self.arrays.get_matrix("B")?.is_some() => {
                ("B", self.get_input_matrix()?)
            }
            None => return check_covariance(name, self.get_state_weight(name, notes)?),
        };
        if !self.keys.is_argument("G") {
            notes.push(format!("the process noise `{name}` enters through `{input_name}`"));
        }
        Ok(transform_covariance(
            &g,
            &check_covariance(name, self.get_weight(name, g.ncols(), notes)?)?,
        ))
    }

    /// Refuses entries that other tools read as a filter's covariances, and this one would leave out.
    pub(super) fn reject_foreign_noise_keys(&self) -> Result<()> {
        let has = |key: &str| self.arrays.get_entry(key).is_some();
        let is_nonzero = |key: &str| matches!(self.arrays.get_matrix(key), Ok(Some(value)) if value.norm_max() != 0.0);
        let has_noise = ["W", "V", "QN", "RN"].into_iter().any(has);
        let is_cross_covariance = |key: &&str| match *key {
            "NN" => is_nonzero(key),
            _ => {
                self.keys.is_argument(key)
                    || (has_noise && !has("Q") && (is_nonzero(key) || self.keys.is_excluded(key)))
            }
        };
        if let Some(key) = ["NN", "N", "S"].into_iter().find(is_cross_covariance) {
            return Err(Error::input(
                format!("`kalman` takes no cross-covariance, and there is `{key}`"),
                "remove it; the process noise and the measurement noise are uncorrelated",
            ));
        }
        for (weight, covariances) in [("Q", ["W", "QN"]), ("R", ["V", "RN"])] {
            let differs_from_default =
                self.arrays.get_matrix(weight).ok().flatten().is_some_and(|given| {
                    let size = given.nrows().max(given.ncols());
                    expand_weight(weight, &given, size)
                        .is_ok_and(|full| full != Matrix::identity(size, size))
                });
            if self.keys.is_argument(weight)
                || (differs_from_default && !covariances.into_iter().any(has))
            {
                return Err(Error::input(
                    format!("`{weight}` is a regulator's weight, and `kalman` does not use it"),
                    "give the noise as `W` and `V`",
                ));
            }
        }
        Ok(())
    }
}
