//! The summary, the warnings and the notes of an identified model.

use super::{Candidate, Identification};
use crate::format_significant;

/// A fit under this, in percent, gets a warning.
const MIN_FIT_PERCENT: f64 = 30.0;
/// A pole this near to the unit circle is an integrator.
pub(super) const INTEGRATOR_TOLERANCE: f64 = 1e-12;

impl Identification {
    fn get_time_unit(&self) -> &str {
        if self.period.is_some() { "s" } else { "rows" }
    }

    /// The largest magnitude of a pole.
    fn spectral_radius(&self) -> f64 {
        self.poles.iter().fold(0.0, |radius, pole| pole.norm().max(radius))
    }

    /// The slowest time constant in periods, which is at most 10⁹.
    pub(super) fn compute_slowest_time_constant(&self) -> f64 {
        -self.spectral_radius().min(1.0 - 1e-9).ln().recip()
    }

    pub(super) fn list_warnings(&self, has_collinear_inputs: bool) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.spectral_radius() > 1.0 + INTEGRATOR_TOLERANCE {
            warnings.push(format!(
                "the model is unstable, with a pole of magnitude {}: it predicted the log clearly better than any stable one. If the plant is stable, give a longer log",
                self.spectral_radius() as f32
            ));
        }
        for (output, fit) in self
            .outputs
            .iter()
            .zip(&self.fit)
            .filter(|(_, fit)| fit.is_nan() || **fit < MIN_FIT_PERCENT)
        {
            warnings.push(format!(
                "the fit of `{}` is only {}%: look for a missing input, drift, a nonlinearity, or an unstable plant under feedback",
                output.name,
                format_significant(*fit)
            ));
        }
        if warnings.is_empty() && self.held_out && self.chosen.error > 1.0 - MIN_FIT_PERCENT / 100.0
        {
            warnings.push(format!(
                "on held-out rows the error was {} of the outputs' deviation, so the model may not generalise",
                format_significant(self.chosen.error)
            ));
        }
        if has_collinear_inputs {
            warnings.push("the inputs move together (they are collinear), so their effects cannot be separated".to_owned());
        }
        warnings
    }

    pub(super) fn list_notes(&self, has_feedback: bool) -> Vec<String> {
        let mut notes = Vec::new();
        if has_feedback {
            notes.push("the inputs depend on the outputs, so the model was fitted together with a model of the disturbances".to_owned());
        }
        if (self.spectral_radius() - 1.0).abs() <= INTEGRATOR_TOLERANCE {
            notes.push(
                "the model has an integrator: an output does not settle within the log".to_owned(),
            );
        } else if self.stable && self.compute_slowest_time_constant() > self.rows as f64 {
            notes.push("the slowest time constant is longer than the log, so the steady gain is extrapolated".to_owned());
        }
        for (output, drift) in
            self.outputs.iter().zip(&self.output_drifts).filter(|(_, drift)| **drift != 0.0)
        {
            notes.push(format!(
                "`{}` drifts by {} over the log, which the model leaves out",
                output.name,
                format_significant(*drift)
            ));
        }
        notes
    }

    /// The order, the dead time, the method and the fit, in one or two sentences.
    pub fn summary(&self) -> String {
        let fits: Vec<_> = self
            .outputs
            .iter()
            .zip(&self.fit)
            .map(|(output, fit)| format!("{} {fit:.1}%", output.name))
            .collect();
        let Candidate { order, method, refined, error } = self.chosen;
        let dead_time = match self.dead_times.concat()[..] {
            ref all if all.iter().all(|dead_time| *dead_time == 0.0) => String::new(),
            [only] => format!(" with a dead time of {} {}", only as f32, self.get_time_unit()),
            ref all => format!(
                " with dead times of up to {} {}",
                all.iter().copied().fold(0.0, f64::max) as f32,
                self.get_time_unit()
            ),
        };
        let validation = match self.held_out {
            true => format!(
                " On held-out rows the error was {}% of the outputs' deviation.",
                format_significant(100.0 * error)
            ),
            false => String::new(),
        };
        format!(
            "Order {order}{dead_time}, by {}{}, fits {} rows{}: {}.{validation}",
            method,
            if refined { " and refinement" } else { "" },
            self.rows,
            self.period.map_or(String::new(), |period| format!(", {period} s apart")),
            fits.join(", "),
        )
    }
}
