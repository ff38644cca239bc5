//! The transformations between a plant and a policy, equivalent to Gymnasium's and Stable-Baselines3's wrappers.

use serde::Deserialize;
use trimtab_codegen::MAX_WEIGHT_COUNT;
use trimtab_graph::{Expr, Formula, Function, create_constants};
use trimtab_sim::{ControllerBuilder, Plant};

use super::{Normaliser, clamp_limits_to_f32};
use crate::{Error, Interval, Result};
use trimtab_support::validate::{check_count, check_count_range};

/// One step from measurements to observations, or from actions to inputs.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Transform {
    /// Standardises each value.
    Normalise(Normaliser),
    /// Clamps each value to its interval.
    Clip(Vec<Interval>),
    /// A stateless function, in the scenarios' formula language. Its arguments are `x1`, `x2` and so on.
    Formulas {
        /// Named intermediate values, each after those that it uses.
        values: Vec<(String, String)>,
        /// A formula for each result.
        results: Vec<String>,
    },
    /// Concatenates the last frames, oldest first.
    Stack {
        /// The number of frames, including the current one.
        frame_count: usize,
        /// The frame that fills the stack at the start of an episode; by default the episode's first frame.
        padding: Option<Vec<f64>>,
    },
}

/// The transforms between a plant and a policy in training. A controller includes them, so it uses raw signals.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wrappers {
    /// Appended to the controller's name, each after a `+`.
    pub names: Vec<String>,
    /// The number of the plant's measurements.
    pub measurement_count: usize,
    /// From the measurements to the policy's observations, in order.
    pub observations: Vec<Transform>,
    /// From the policy's actions to the plant's inputs, in order.
    pub actions: Vec<Transform>,
    /// The limits of the plant's inputs. Without `actions`, those of the policy apply.
    pub input_limits: Vec<Interval>,
}

impl Transform {
    fn apply(&self, builder: &mut ControllerBuilder, x: &[Expr]) -> Result<Vec<Expr>> {
        match self {
            Self::Normalise(normaliser) => normaliser.apply(x),
            Self::Clip(intervals) => {
                check_count("intervals to clip to", intervals.len(), x.len())?;
                Ok(clip(x, intervals))
            }
            Self::Formulas { values, results } => evaluate_formulas(values, results, x),
            Self::Stack { frame_count, padding } => {
                stack_frames(builder, x, *frame_count, padding.as_deref())
            }
        }
    }
}

fn clip(x: &[Expr], intervals: &[Interval]) -> Vec<Expr> {
    clamp_limits_to_f32(intervals).iter().zip(x).map(|(interval, x)| interval.clamp(x)).collect()
}

fn evaluate_formulas(
    values: &[(String, String)],
    results: &[String],
    x: &[Expr],
) -> Result<Vec<Expr>> {
    let parse = |text: &str, scope: &[(String, Formula)]| {
        Formula::parse(text, scope).map_err(|error| {
            let message = format!("cannot use the wrapper's formula `{text:.60}`: {error}");
            Error::input(message, error.help)
        })
    };
    let mut scope: Vec<_> =
        (1..).zip(x).map(|(i, x)| (format!("x{i}"), x.clone().into())).collect();
    for (name, text) in values {
        scope.push((name.clone(), parse(text, &scope)?));
    }
    results.iter().map(|text| Ok(parse(text, &scope)?.value)).collect()
}

fn stack_frames(
    builder: &mut ControllerBuilder,
    frame: &[Expr],
    frame_count: usize,
    padding: Option<&[f64]>,
) -> Result<Vec<Expr>> {
    let value_count = frame_count.saturating_mul(frame.len());
    check_count_range("stacked observations", value_count as u64, MAX_WEIGHT_COUNT as u64)?;
    let zeros = vec![0.0; frame.len()];
    let initial_frame = padding.unwrap_or(&zeros);
    check_count("numbers in the padding of a frame stack", initial_frame.len(), frame.len())?;

    let history = builder.add_state(&initial_frame.repeat(frame_count - 1));
    let mut stacked = [&history, frame].concat();
    if padding.is_none() {
        let has_started = builder.add_state(&[0.0]);
        builder.set_next_state(&has_started, &create_constants(&[1.0]));
        for (value, first) in stacked[..history.len()].iter_mut().zip(frame.iter().cycle()) {
            *value = has_started[0].select(&*value, first);
        }
    }
    builder.set_next_state(&history, &stacked[frame.len()..]);
    Ok(stacked)
}

/// The readings, with a lost one held at its last value, and each quaternion's sign aligned with its last value.
pub(crate) fn hold_lost_readings(
    builder: &mut ControllerBuilder,
    initial: &[f64],
    plant: Option<&Plant>,
) -> Vec<Expr> {
    let last = builder.add_state(initial);
    let mut y = builder.substitute_readings(&create_constants(&vec![0.0; last.len()]));
    if let Some(plant) = plant {
        y = plant.align_measurements(&y, &last);
    }
    let y: Vec<_> =
        (0..y.len()).map(|i| builder.get_validity_flags()[i].select(&y[i], &last[i])).collect();
    builder.set_next_state(&last, &y);
    y
}

impl Wrappers {
    /// No wrappers, for a policy with `measurement_count` observations.
    pub fn new(measurement_count: usize) -> Self {
        Self {
            names: Vec::new(),
            measurement_count,
            observations: Vec::new(),
            actions: Vec::new(),
            input_limits: Vec::new(),
        }
    }

    /// `name`, followed by `+` and the name of each wrapper.
    pub(crate) fn extend_name(&self, name: &str) -> String {
        self.names.iter().fold(name.to_owned(), |name, wrapper| format!("{name}+{wrapper}"))
    }

    /// The limits of the controller's outputs.
    pub(crate) fn get_limits<'a>(&'a self, action_limits: &'a [Interval]) -> &'a [Interval] {
        if self.actions.is_empty() { action_limits } else { &self.input_limits }
    }

    /// The values that replace readings lost at the first step, when there is no plant model.
    pub(crate) fn get_initial_readings(&self) -> Vec<f64> {
        match self.observations.first() {
            Some(Transform::Normalise(Normaliser { mean, .. }))
                if mean.len() == self.measurement_count =>
            {
                mean.clone()
            }
            _ => vec![0.0; self.measurement_count],
        }
    }

    /// The plant's inputs for its measurements `y`, under a `network` whose actions have these limits.
    pub(crate) fn apply(
        &self,
        builder: &mut ControllerBuilder,
        y: Vec<Expr>,
        network: &Function,
        action_limits: &[Interval],
    ) -> Result<Vec<Expr>> {
        let observations =
            self.observations.iter().try_fold(y, |x, transform| transform.apply(builder, &x))?;
        check_count("observations for the network", observations.len(), network.inputs().len())?;
        let actions = network.call(&[&observations]);
        if self.actions.is_empty() {
            return Ok(actions);
        }
        // A clamp would hide a NaN from the guard.
        builder.add_status_flag(crate::Status::FALLBACK, &Expr::all_finite(&actions).not());
        let actions = clip(&actions, action_limits);
        let u =
            self.actions.iter().try_fold(actions, |x, transform| transform.apply(builder, &x))?;
        check_count("limits of the plant's inputs", self.input_limits.len(), u.len()).map(|()| u)
    }
}
