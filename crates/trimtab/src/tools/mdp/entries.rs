//! Reading of the entries other than the dynamics: `discount`, `start`, `mu`, `policy` and
//! `features`.
//!
//! `state_count` is the number of states in the input. The `Mdp` may have one more, absorbing
//! state.

use trimtab_data::arrays::{Arrays, Entry};
use trimtab_linear::{Matrix, flatten_rows};
use trimtab_mdp::{CsrMatrix, Error as MdpError, Mdp, Policy};

use super::Names;
use super::labels::normalise_label;
use crate::{Error, Result};

/// Returns the name of the discount's entry, and its value.
pub(super) fn read_discount(arrays: &Arrays) -> Result<(&'static str, f64)> {
    let name =
        ["discount", "gamma", "beta"].into_iter().find(|name| arrays.get_entry(name).is_some());
    if let Some(name) = name
        && let [discount] = flatten_rows(&arrays.require_matrix(name)?)[..]
    {
        return Ok((name, discount));
    }
    Err(Error::input(
        format!("{} needs one number as its discount", arrays.origin),
        "give `discount`, such as 0.99",
    ))
}

/// Reads the entry `name`: a list of probabilities, one state by name or index, or `uniform`.
pub(super) fn read_distribution(
    name: &str,
    arrays: &Arrays,
    state_count: usize,
    names: Option<&Names>,
) -> Result<Option<Vec<f64>>> {
    let label = match arrays.get_entry(name) {
        Some(Ok(Entry::Text(text))) => normalise_label(text.trim()),
        _ => match arrays.get_matrix(name)?.as_ref().map(flatten_rows) {
            Some(values) if values.len() == 1 && state_count > 1 => values[0].to_string(),
            probabilities => return Ok(probabilities),
        },
    };
    let state = match names {
        Some(names) => names.states.iter().position(|name| normalise_label(name) == label),
        None => label.parse().ok(),
    };
    match state.filter(|state| *state < state_count) {
        Some(state) => Ok(Some((0..state_count).map(|index| f64::from(index == state)).collect())),
        None if label.eq_ignore_ascii_case("uniform") => {
            Ok(Some(vec![(state_count as f64).recip(); state_count]))
        }
        None => Err(Error::input(
            format!("{}: `{name}` is `{label:.60}`, which is not a state", arrays.origin),
            "give a state, `uniform`, or a probability for each state",
        )),
    }
}

/// Converts `matrix`, which has an action or a row of probabilities for each state.
pub(super) fn read_policy(
    mdp: &Mdp,
    state_count: usize,
    matrix: &Matrix,
) -> Result<Policy, MdpError> {
    let action_count = mdp.action_count();
    let to_one_hot =
        |chosen: f64| (0..action_count).map(move |action| f64::from(action as f64 == chosen));
    let mut entries = flatten_rows(matrix);
    if entries.len() == state_count {
        let is_invalid =
            |action: &&f64| action.fract() != 0.0 || !(0.0..action_count as f64).contains(*action);
        if let Some(action) = entries.iter().find(is_invalid) {
            return Err(MdpError::InvalidInput(format!(
                "the policy takes action {action}, but the actions are 0 to {}",
                action_count - 1
            )));
        }
        entries = entries.into_iter().flat_map(to_one_hot).collect();
    } else if matrix.shape() != (state_count, action_count) {
        return Err(MdpError::InvalidInput(format!(
            "the policy must have {state_count} actions, or {state_count} rows of {action_count} probabilities"
        )));
    }
    entries.extend((state_count..mdp.state_count()).flat_map(|_| to_one_hot(0.0)));
    Policy::new(mdp, entries)
}

/// Reads the entry `features`, which has one row per state or per pair.
pub(super) fn read_features(
    arrays: &Arrays,
    mdp: &Mdp,
    state_count: usize,
) -> Result<Option<CsrMatrix>> {
    let slices = match arrays.get_entry("features") {
        Some(Ok(Entry::Stack(slices))) => slices.clone(),
        _ => Vec::from_iter(arrays.get_matrix("features")?),
    };
    let Some(feature_count) = slices.first().map(Matrix::ncols) else { return Ok(None) };
    let entries: Vec<_> = slices.iter().flat_map(flatten_rows).collect();
    let mut features = CsrMatrix::dense(&entries, feature_count);
    let rows_per_state = features.row_count() / state_count;
    if entries.len() != rows_per_state * state_count * feature_count
        || ![1, mdp.action_count()].contains(&rows_per_state)
        || !entries.iter().all(|entry| entry.is_finite())
    {
        return Err(Error::input(
            format!(
                "{}: `features` must be finite, with a row for each state or for each state and action",
                arrays.origin
            ),
            format!("it has {} rows, for {state_count} states", features.row_count()),
        ));
    }
    (0..(mdp.state_count() - state_count) * rows_per_state).for_each(|_| features.push_row([]));
    Ok(Some(features))
}

/// A note on the entries that are not `used`. Fails if one of them duplicates the dynamics.
pub(super) fn describe_unused_entries(arrays: &Arrays, used: &[&str]) -> Result<Option<String>> {
    let is_among =
        |names: &[&str], name: &str| names.iter().any(|other| other.eq_ignore_ascii_case(name));
    // Numeric keys are the states of a toy-text table.
    let unused: Vec<_> = arrays
        .names()
        .filter(|name| name.parse::<u64>().is_err() && !is_among(used, name))
        .collect();
    if is_among(&unused, "R") || is_among(&unused, "transitions") {
        return Err(Error::input(
            format!("{} has its transitions or its rewards twice", arrays.origin),
            "give `P` and `R`, or one table that holds both",
        ));
    }
    Ok((!unused.is_empty())
        .then(|| format!("these entries are not used: {:.200}", unused.join(", "))))
}
