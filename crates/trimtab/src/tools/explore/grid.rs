//! The grid that discretises a plant's state, over functions of the observations.

use std::f64::consts::PI;

use serde::{Deserialize, Serialize};
use trimtab_graph::{Compiled, Expr, Formula, create_symbols};
use trimtab_learn::StateDiscretiser;
use trimtab_sim::{Plant, Signal};

use crate::{Error, Interval, Result};
use trimtab_support::validate::check_count_range;

const MAX_CELLS: u64 = 1 << 20;
/// The approximate cell count of the default grid.
const DEFAULT_CELL_COUNT: f64 = 2048.0;
const MAX_DEFAULT_BINS: f64 = 12.0;
/// With more signals than this, the user must choose the axes.
const MAX_DEFAULT_AXES: usize = 6;
/// The default range of an axis, relative to the range that the random policy covers.
const RANGE_FACTOR: f64 = 2.0;

/// The user's specification of one grid axis.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct AxisSettings {
    /// A state, a measurement, or a formula in them. An external simulator's signals are `y1`, `y2`
    /// and so on.
    pub signal: String,
    /// The range. The default is a full turn for an angle, and otherwise twice the random policy's
    /// range.
    pub range: Option<Interval>,
    /// The number of bins. The default is 12, or fewer if there are many axes.
    pub bins: Option<u64>,
}

/// A grid axis with bins of equal width. Values outside the range fall in the outermost bins.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Axis {
    /// The name or formula of the signal.
    pub signal: String,
    /// The lower end of the range.
    pub min: f64,
    /// The upper end of the range.
    pub max: f64,
    /// The number of bins.
    pub bins: usize,
}

/// A signal that an axis may refer to, as an expression of the observation.
struct NamedSignal<'a> {
    signal: &'a Signal,
    value: Expr,
    trim: Option<f64>,
}

/// The axes of a grid, before the default ranges are known.
pub(super) struct GridBuilder {
    axes: Vec<AxisSettings>,
    observation: Vec<Expr>,
    /// The signal of each axis, as an expression of `observation`.
    values: Vec<Expr>,
}

impl GridBuilder {
    /// Validates `axes`. If there are none, it uses the plant's states if they can be reconstructed
    /// from the `measurements`, and otherwise the measurements.
    pub(super) fn new(
        axes: &[AxisSettings],
        measurements: &[Signal],
        plant: Option<&Plant>,
    ) -> Result<Self> {
        let observation = create_symbols(measurements.len());
        let mut signals =
            plant.and_then(|plant| reconstruct_states(plant, &observation)).unwrap_or_default();
        let default_count = if signals.is_empty() {
            plant.map_or(observation.len(), Plant::sensor_count)
        } else {
            signals.len()
        };
        signals.extend(measurements.iter().zip(&observation).map(|(signal, y)| NamedSignal {
            signal,
            value: y.compute_difference(0.0, signal.angle),
            trim: None,
        }));

        let mut axes = if axes.is_empty() {
            create_default_axes(&signals[..default_count])?
        } else {
            axes.to_vec()
        };
        let default_bins = DEFAULT_CELL_COUNT
            .powf((axes.len() as f64).recip())
            .clamp(2.0, MAX_DEFAULT_BINS) as u64;
        let mut values = Vec::new();
        let mut cell_count = 1_u64;
        for axis in &mut axes {
            values.push(resolve_axis(axis, &signals)?);
            cell_count = cell_count.saturating_mul(*axis.bins.get_or_insert(default_bins));
        }
        check_count_range("cells", cell_count, MAX_CELLS)?;
        Ok(Self { axes, observation, values })
    }

    /// Builds the grid. Missing ranges come from the `observations` of the random policy.
    pub(super) fn build(self, observations: &[f32]) -> (Vec<Axis>, StateDiscretiser) {
        let program = Compiled::new(&self.observation, &self.values);
        let evaluate =
            |y: &[f32]| program.evaluate(&y.iter().copied().map(f64::from).collect::<Vec<_>>());
        let samples: Vec<_> = observations.chunks(self.observation.len()).map(evaluate).collect();
        let build_axis = |(index, AxisSettings { signal, range, bins }): (usize, AxisSettings)| {
            let Interval { min, max } =
                range.unwrap_or_else(|| compute_default_range(&samples, index));
            Axis { signal, min, max, bins: bins.unwrap_or(1) as usize }
        };
        let axes: Vec<_> = self.axes.into_iter().enumerate().map(build_axis).collect();
        let cell_index =
            axes.iter().zip(&self.values).fold(Expr::from(0.0), |cell, (axis, value)| {
                let bins = axis.bins as f64;
                let fraction = (value - axis.min) / (axis.max - axis.min);
                cell * bins
                    + fraction
                        .is_finite()
                        .select(bins * fraction, 0.0)
                        .floor()
                        .clamp(0.0, bins - 1.0)
            });
        let discretiser = StateDiscretiser {
            program: Compiled::new(&self.observation, &[cell_index]),
            cell_count: axes.iter().map(|axis| axis.bins).product(),
        };
        (axes, discretiser)
    }
}

fn reconstruct_states<'a>(plant: &'a Plant, observation: &[Expr]) -> Option<Vec<NamedSignal<'a>>> {
    let values = plant.state_from_measurements.as_ref()?.call(&[observation]);
    let signals = plant.states.iter().zip(values).map(|(state, x)| NamedSignal {
        signal: &state.signal,
        value: state.canonicalise(&x),
        trim: state.trim,
    });
    Some(signals.collect())
}

fn create_default_axes(signals: &[NamedSignal]) -> Result<Vec<AxisSettings>> {
    let names: Vec<_> = signals.iter().map(|named| named.signal.name.clone()).collect();
    if names.len() > MAX_DEFAULT_AXES {
        return Err(Error::input(
            format!("{} signals are too many for the default grid", names.len()),
            format!("choose a few with `grid`, such as `{}` and `{}`", names[0], names[1]),
        ));
    }
    Ok(names.into_iter().map(|signal| AxisSettings { signal, ..AxisSettings::default() }).collect())
}

/// Parses the signal of `axis`, gives an angle its default range, and validates the range.
fn resolve_axis(axis: &mut AxisSettings, signals: &[NamedSignal]) -> Result<Expr> {
    let text = &axis.signal;
    let build_error =
        |cause: &str, help: &str| Error::input(format!("the axis `{text:.60}`: {cause}"), help);
    let scope: Vec<_> = signals
        .iter()
        .map(|named| (named.signal.name.clone(), named.value.clone().into()))
        .collect();
    let formula =
        Formula::parse(text, &scope).map_err(|error| build_error(&error.message, &error.help))?;
    if let Some(angle) =
        signals.iter().find(|named| named.signal.angle && named.signal.name == text.trim())
    {
        let centre = angle.trim.unwrap_or(0.0);
        axis.range.get_or_insert(Interval { min: centre - PI, max: centre + PI });
    }
    if axis.range.is_some_and(|range| !(range.width() > 0.0 && range.width().is_finite())) {
        return Err(build_error(
            "its range is empty or unbounded",
            "give a finite minimum and a greater finite maximum",
        ));
    }
    Ok(formula.value)
}

/// The widened range of entry `index` of `samples`, or [−1, 1] if that entry is constant.
fn compute_default_range(samples: &[Vec<f64>], index: usize) -> Interval {
    let values = samples.iter().map(|sample| sample[index]).filter(|value| value.is_finite());
    match values.map(Interval::point).reduce(|range, point| range.including(point.min)) {
        Some(range) if !range.is_point() => {
            range.scaled_about(range.interpolate(0.5), RANGE_FACTOR)
        }
        _ => Interval { min: -1.0, max: 1.0 },
    }
}
