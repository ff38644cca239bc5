//! The box that parameter estimates are projected on.

use trimtab_linear::{Matrix, hstack};

/// The margin for undeclared uncertainty, relative to the nominal values.
const RELATIVE_MARGIN: f64 = 0.1;

/// The initial values and the bounds of a matrix of estimates. With m rows, the first m columns are the
/// gains on the inputs.
#[derive(Clone, Debug)]
pub struct Bounds {
    /// The values for the nominal plant, at which the estimates start.
    pub nominal: Matrix,
    /// The lower bounds.
    pub low: Matrix,
    /// The upper bounds.
    pub high: Matrix,
}

impl Bounds {
    /// The hull of `samples` and of a margin about `nominal`. A sample that is not finite belongs to a plant
    /// that has lost an input completely, and is ignored.
    pub(super) fn from_samples(nominal: Matrix, mut samples: Vec<Matrix>) -> Self {
        let (m, column_count) = nominal.shape();
        samples.retain(|sample| sample.is_all_finite());
        let compute_bound = |sign: f64, select_extreme: fn(f64, f64) -> f64| {
            Matrix::from_fn(m, column_count, |i, j| {
                // Column m multiplies the constant regressor, which absorbs steady disturbances.
                let margin = RELATIVE_MARGIN * if j == m { 1.0 } else { nominal[(i, j)].abs() };
                let values = samples.iter().map(|sample| sample[(i, j)]);
                values.fold(nominal[(i, j)] + sign * margin, select_extreme)
            })
        };
        Self { low: compute_bound(-1.0, f64::min), high: compute_bound(1.0, f64::max), nominal }
    }

    /// The largest width in `column`, divided by the largest width among the input gains.
    pub(super) fn compute_relative_width(&self, column: usize) -> f64 {
        let widths = &self.high - &self.low;
        widths.col(column).norm_max() / widths.subcols(0, widths.nrows()).norm_max()
    }

    /// The first m and the last m columns of these bounds, with `middle` between them.
    pub(super) fn with_middle_columns(&self, middle: &Self) -> Self {
        let splice = |outer: &Matrix, middle: &Matrix| {
            let m = outer.nrows();
            let first = outer.subcols(0, m).to_owned();
            let last = outer.subcols(outer.ncols() - m, m).to_owned();
            hstack(&[first, middle.clone(), last])
        };
        Self {
            nominal: splice(&self.nominal, &middle.nominal),
            low: splice(&self.low, &middle.low),
            high: splice(&self.high, &middle.high),
        }
    }
}
