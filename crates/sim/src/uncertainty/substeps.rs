//! The integration step for a range of plants.

use crate::{Conditions, Problem, Seed};

/// The number of sampled corners doubles with each uncertain parameter, up to this many parameters.
const MAX_CORNER_DIMENSION: usize = 3;
/// Corners are sampled with replacement, so this many samples are taken for each.
const SAMPLES_PER_CORNER: u64 = 4;

impl Problem {
    /// Raises the numbers of substeps until they also suit the corners of the parameter ranges of `conditions`.
    pub fn refine_substeps_for(&mut self, conditions: &Conditions) {
        let nominal_parameters = self.plant.nominal_parameters();
        for corner in sample_parameter_corners(conditions) {
            if corner == nominal_parameters {
                continue;
            }
            let mut problem = self.clone();
            for (parameter, value) in problem.plant.parameters.iter_mut().zip(corner) {
                parameter.nominal = value;
            }
            // The episodes of a plant that no step can integrate are counted as diverged.
            if problem.choose_substeps().is_ok() {
                self.coarse_substeps = self.coarse_substeps.max(problem.coarse_substeps);
                self.fine_substeps = self.fine_substeps.max(problem.fine_substeps);
            }
        }
    }
}

/// Distinct parameter vectors with every entry at a bound of its range.
fn sample_parameter_corners(conditions: &Conditions) -> Vec<Vec<f64>> {
    let dimension = conditions.ranges.parameters.iter().filter(|range| !range.is_point()).count();
    let sample_count = SAMPLES_PER_CORNER << dimension.min(MAX_CORNER_DIMENSION);
    let extremes = Conditions { extremes_only: true, ..conditions.clone() };
    let mut corners: Vec<_> = (0..sample_count)
        .map(|index| extremes.sample_plant(Seed(0), index).variation.parameters)
        .collect();
    corners.sort_by(|a, b| a.partial_cmp(b).expect("parameters are finite"));
    corners.dedup();
    corners
}
