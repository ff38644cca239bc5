//! Conversions between a [`Batch`], which is stored row by row, and lane-major slices.

use crate::Batch;

impl Batch {
    /// The signals of lane 0, then those of lane 1, and so on.
    pub fn to_lane_major(&self) -> Vec<f32> {
        let mut values = vec![0.0; self.row_count() * self.lane_count()];
        for row in 0..self.row_count() {
            let targets = values[row..].iter_mut().step_by(self.row_count());
            targets.zip(self.row(row)).for_each(|(target, value)| *target = *value);
        }
        values
    }

    /// Overwrites the batch with `values`, in the order of [`to_lane_major`](Self::to_lane_major).
    pub fn set_lane_major(&mut self, values: &[f32]) {
        for (lane, signals) in values.chunks(self.row_count()).enumerate() {
            self.set_lane(lane, signals.iter().copied());
        }
    }
}
