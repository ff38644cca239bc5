//! Actuator limits, which may be infinite.

use trimtab_sim::Interval;

use crate::{Error, Result};

/// Checks that each range has a positive width.
pub(crate) fn check_limits(limits: &[Interval]) -> Result<()> {
    match limits.iter().position(|limits| limits.width().is_nan() || limits.width() <= 0.0) {
        Some(i) => Err(Error::input(
            format!(
                "action {} is limited to {} to {}, which leaves it no room",
                i + 1,
                limits[i].min,
                limits[i].max
            ),
            "the upper limit must be greater than the lower",
        )),
        None => Ok(()),
    }
}
