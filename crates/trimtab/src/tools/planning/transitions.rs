//! The transitions that a forward model is fitted to, from a simulator or from a log.

use std::path::Path;

use trimtab_data::log::{Log, Sampling, SegmentedLog, Source, Timing};
use trimtab_graph::{Compiled, create_symbols};
use trimtab_linear::to_nested_rows;
use trimtab_sim::Plant;

use super::get_state_reconstruction;
use crate::env::trajectories::Trajectory;
use crate::{Error, Result, Scenario, Signal};

/// A state, an input and the next state, concatenated.
pub(super) type Transition = Vec<f64>;

fn is_finite(transition: &Transition) -> bool {
    transition.iter().all(|value| (*value as f32).is_finite())
}

/// `y → x`.
fn compile_reconstruction(scenario: &Scenario) -> Result<Compiled> {
    get_state_reconstruction(scenario)
        .map(|function| Compiled::new(function.inputs(), function.outputs()))
}

pub(super) fn extract_from_trajectories(
    scenario: &Scenario,
    trajectories: &[Trajectory],
) -> Result<Vec<Transition>> {
    let plant = &scenario.problem.plant;
    let reconstruct = compile_reconstruction(scenario)?;
    let to_f64 = |row: &[f32]| row.iter().copied().map(f64::from).collect::<Vec<_>>();
    let mut transitions = Vec::new();
    for Trajectory { observations, inputs } in trajectories {
        let rows = observations.chunks(plant.measurements.len());
        let x: Vec<_> = rows.map(|y| reconstruct.evaluate(&to_f64(y))).collect();
        let steps = x.windows(2).zip(inputs.chunks(plant.inputs.len()));
        transitions
            .extend(steps.map(|(x, u)| [&x[0][..], &to_f64(u), &x[1]].concat()).filter(is_finite));
    }
    Ok(transitions)
}

/// Returns the transitions of the log at `path`, and warnings about it. A row that misses a value, a gap in the time and
/// the start of another episode give no transition.
pub(super) fn read_from_log(
    scenario: &Scenario,
    path: &Path,
) -> Result<(Vec<Transition>, Vec<String>)> {
    let plant = &scenario.problem.plant;
    let (log, has_states) = read_signals(plant, path)?;
    let reconstruct = compile_reconstruction(scenario)?;
    let commands = &scenario.problem.compute_typical_measurements()[plant.sensor_count()..];
    // The log's angles are unwrapped.
    let x = create_symbols(plant.states.len());
    let canonicalise = Compiled::new(&x, &plant.canonicalise_state(&x));
    let to_state = |row: Vec<f64>| {
        let x = if has_states { row } else { reconstruct.evaluate(&[&row, commands].concat()) };
        canonicalise.evaluate(&x)
    };
    let limits = plant.input_limits();
    let mut clamped_counts = vec![0; limits.len()];
    let mut transitions = Vec::new();
    for segment in &log.values {
        let x: Vec<_> = to_nested_rows(&segment[1]).into_iter().map(to_state).collect();
        for (x, mut u) in x.windows(2).zip(to_nested_rows(&segment[0])) {
            for ((u, limits), count) in u.iter_mut().zip(&limits).zip(&mut clamped_counts) {
                *count +=
                    usize::from((*u - limits.interpolate(0.5)).abs() > 0.505 * limits.width());
                *u = u.clamp(limits.min, limits.max);
            }
            transitions.extend(Some([&x[0][..], &u, &x[1]].concat()).filter(is_finite));
        }
    }
    let mut warnings = log.notes;
    for (input, count) in plant.inputs.iter().zip(clamped_counts).filter(|(_, count)| *count > 0) {
        let name = &input.signal.name;
        warnings.push(format!(
            "`{name}` is beyond its limits on {count} rows, and is taken to have been at them"
        ));
    }
    Ok((transitions, warnings))
}

/// Reads the inputs, and the states or else the sensors, resampled to the plant's period. The flag is true for states.
fn read_signals(plant: &Plant, path: &Path) -> Result<(SegmentedLog, bool)> {
    let states: Vec<_> = plant.states.iter().map(|state| &state.signal).collect();
    let inputs: Vec<_> = plant.inputs.iter().map(|input| &input.signal).collect();
    let sensors: Vec<_> = plant.measurements[..plant.sensor_count()].iter().collect();
    let names: Vec<_> =
        states.iter().chain(&inputs).chain(&sensors).map(|signal| signal.name.as_str()).collect();
    let log = Log::open(&Source::File(path.to_owned()), &names, &Timing::default())?;
    let count_logged =
        |signals: &[&Signal]| signals.iter().filter(|signal| log.has_column(&signal.name)).count();
    let has_states =
        count_logged(&states) == states.len() || count_logged(&states) > count_logged(&sensors);
    let select_period = |logged_period: f64| {
        if logged_period <= 1.02 * plant.period {
            return Ok(plant.period);
        }
        Err(Error::input(
            format!(
                "the rows of {} are {logged_period} apart, and the period is {} s",
                log.origin(),
                plant.period
            ),
            "a model of one period needs a log that is sampled at least that often",
        ))
    };
    let (outputs, quaternion_offsets) = match has_states {
        true => {
            (&states, (0..states.len()).filter(|i| plant.states[*i].begins_quaternion).collect())
        }
        false => (&sensors, plant.find_measured_quaternions()),
    };
    let sampling = Sampling {
        model_period: Some(plant.period),
        select_period: &select_period,
        bridges_gaps: false,
        ..Sampling::default()
    };
    Ok((log.read_signals(&inputs, outputs, &quaternion_offsets, sampling)?, has_states))
}
