//! A linear axis of a chart: its range, its pixels and its ticks.

/// The tick spacing is the smallest of 1, 2 or 5 times a power of ten that gives at most this many intervals.
const MAX_TICK_INTERVALS: f64 = 6.0;

pub(super) struct Axis {
    min: f64,
    max: f64,
    /// The pixel coordinates of `min` and `max`.
    pub(super) pixels: [f64; 2],
}

pub(super) struct Tick {
    pub(super) pixel: f64,
    pub(super) label: String,
}

impl Axis {
    /// Covers the data's range, plus the fraction `margin` of it on both sides. A single value is centred.
    pub(super) fn new((min, max): (f64, f64), margin: f64, pixels: [f64; 2]) -> Self {
        let (min, max) = match max - min {
            span if !span.is_finite() || span < 0.0 => (0.0, 1.0),
            span if span > 1e-6 * max.abs().max(1e-6) => (min - margin * span, max + margin * span),
            _ => (min - 0.5 * min.abs().max(1.0), max + 0.5 * max.abs().max(1.0)),
        };
        Self { min, max, pixels }
    }

    pub(super) fn to_pixel(&self, value: f64) -> f64 {
        let [first, last] = self.pixels;
        first + (last - first) * (value - self.min) / (self.max - self.min)
    }

    pub(super) fn list_ticks(&self) -> Vec<Tick> {
        let min_spacing = (self.max - self.min) / MAX_TICK_INTERVALS;
        let decade = 10_f64.powf(min_spacing.log10().floor());
        let mut spacings = [1.0, 2.0, 5.0].into_iter().map(|factor| factor * decade);
        let spacing = spacings.find(|spacing| *spacing >= min_spacing).unwrap_or(10.0 * decade);
        // The tolerance keeps a tick that lies on an end of the axis.
        let first_index = (self.min / spacing - 1e-9).ceil() as i64;
        let last_index = (self.max / spacing + 1e-9).floor() as i64;
        let values = (first_index..=last_index).map(|index| index as f64 * spacing);
        values
            .map(|value| Tick { pixel: self.to_pixel(value), label: format_tick(value, spacing) })
            .collect()
    }
}

/// `value` with the digits that distinguish ticks `spacing` apart.
fn format_tick(value: f64, spacing: f64) -> String {
    let get_exponent = |number: f64| (number.abs().log10() + 1e-9).floor();
    if value == 0.0 {
        "0".to_owned()
    } else if (1e-4..1e5).contains(&spacing) || (1e-2..1e6).contains(&value.abs()) {
        format!("{value:.*}", (-get_exponent(spacing)).max(0.0) as usize)
    } else {
        format!("{value:.*e}", (get_exponent(value) - get_exponent(spacing)) as usize)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn list_ticks_gives_round_distinct_labels_at_any_scale() {
        let cases = [
            ((0.0, 100.0), "0 20 40 60 80 100"),
            ((-0.25, 0.25), "-0.2 -0.1 0 0.1 0.2"),
            ((300.0005, 300.0045), "300.001 300.002 300.003 300.004"),
            ((0.0, 2.5e7), "0 5e6 1.0e7 1.5e7 2.0e7 2.5e7"),
            ((0.0, 4e-6), "0 1e-6 2e-6 3e-6 4e-6"),
            ((f64::INFINITY, f64::NEG_INFINITY), "0 0.2 0.4 0.6 0.8 1.0"),
        ];
        for (range, expected) in cases {
            let ticks = Axis::new(range, 0.0, [0.0, 1.0]).list_ticks();
            let labels: Vec<_> = ticks.into_iter().map(|tick| tick.label).collect();
            assert_eq!(labels.join(" "), expected);
        }
    }
}
