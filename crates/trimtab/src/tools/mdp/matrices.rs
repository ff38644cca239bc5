//! Reading of a process from arrays of probabilities and rewards.

use trimtab_data::arrays::{Arrays, Entry};
use trimtab_linear::flatten_rows;
use trimtab_mdp::{AxisOrder, CsrMatrix, TransitionTensor};

use super::process::Dynamics;
use crate::{Error, Result};

const SHAPE_HELP: &str = "give P[action][state][next] or Q[state][action][next]; and R[state][action], R[state], or R in the shape of P";

/// The error for the entry `name`. `remark` follows its shape in the message.
fn build_shape_error(arrays: &Arrays, name: &str, remark: &str) -> Error {
    let shape = match arrays.get_entry(name) {
        Some(Ok(Entry::Stack(slices))) => slices
            .last()
            .map(|slice| format!("{}×{}×{}", slices.len(), slice.nrows(), slice.ncols())),
        Some(Ok(Entry::Matrix(matrix))) => Some(format!("{}×{}", matrix.nrows(), matrix.ncols())),
        _ => None,
    };
    let shape = shape.as_deref().unwrap_or("empty");
    Error::input(format!("{}: `{name}` is {shape}{remark}", arrays.origin), SHAPE_HELP)
}

/// The name of the entry with the probabilities, and its default axis order. `Q` follows QuantEcon.
fn find_transition_entry(arrays: &Arrays) -> (&'static str, AxisOrder) {
    if arrays.get_entry("P").is_none() && arrays.get_entry("Q").is_some() {
        ("Q", AxisOrder::StateFirst)
    } else {
        ("P", AxisOrder::ActionFirst)
    }
}

/// Reads the probabilities from `P` or `Q`, and the rewards from `R`.
pub(super) fn read_dense(arrays: &Arrays) -> Result<Dynamics> {
    let (name, default_order) = find_transition_entry(arrays);
    let build_error =
        || build_shape_error(arrays, name, ", which is not a valid shape for transitions");
    let Some(Ok(Entry::Stack(slices))) = arrays.get_entry(name) else {
        let matrix = arrays.require_matrix(name)?;
        if !matrix.nrows().is_multiple_of(matrix.ncols()) {
            return Err(build_error());
        }
        return read_rewards(CsrMatrix::dense(&flatten_rows(&matrix), matrix.ncols()), arrays);
    };
    let tensor = TransitionTensor::new(slices, default_order).ok_or_else(build_error)?;
    let mut dynamics = read_rewards(tensor.to_csr(), arrays)?;
    if tensor.state_count == tensor.action_count {
        let axes = if tensor.order == AxisOrder::ActionFirst {
            "[action][state]"
        } else {
            "[state][action]"
        };
        dynamics.notes.push(format!("there are as many actions as states: the order is taken to be {name}{axes}[next] and R[state][action]"));
    }
    Ok(dynamics)
}

/// Combines `transitions` with the rewards `R`, in any of their shapes.
pub(super) fn read_rewards(transitions: CsrMatrix, arrays: &Arrays) -> Result<Dynamics> {
    let (name, default_order) = find_transition_entry(arrays);
    let state_count = transitions.column_count();
    let pair_count = transitions.row_count();
    let action_count = pair_count / state_count.max(1);
    let build_error = || {
        build_shape_error(
            arrays,
            "R",
            &format!(", for {state_count} states and {action_count} actions"),
        )
    };
    let rewards = if let Some(Ok(Entry::Stack(slices))) = arrays.get_entry("R") {
        let tensor = TransitionTensor::new(slices, default_order)
            .filter(|tensor| {
                tensor.state_count == state_count && tensor.action_count == action_count
            })
            .ok_or_else(build_error)?;
        transitions.average_reward_tensor(&tensor)
    } else {
        let matrix = arrays.require_matrix("R")?;
        match matrix.shape() {
            shape if shape == (state_count, action_count) || shape == (pair_count, 1) => {
                flatten_rows(&matrix)
            }
            shape if shape == (action_count, state_count) => {
                flatten_rows(&matrix.transpose().to_owned())
            }
            shape if shape == (state_count, 1) || shape == (1, state_count) => {
                flatten_rows(&matrix)
                    .into_iter()
                    .flat_map(|reward| std::iter::repeat_n(reward, action_count))
                    .collect()
            }
            shape if shape == (pair_count, state_count) => {
                transitions.average_reward_matrix(&matrix)
            }
            _ => return Err(build_error()),
        }
    };
    Ok(Dynamics {
        transitions,
        rewards,
        state_count,
        names: None,
        notes: Vec::new(),
        used_entries: vec![name, "R"],
    })
}
