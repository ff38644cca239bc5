//! Reading of a process from a list of transitions: a CSV file, a matrix, or a Gymnasium table.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use trimtab_data::arrays::{Arrays, MAX_FILE_BYTES};
use trimtab_data::table::{CellContent, Table};
use trimtab_linear::{Matrix, to_nested_rows};
use trimtab_mdp::{Transition, TransitionTable};
use trimtab_support::files::read_limited;

use super::labels::Labels;
use super::process::{Dynamics, Names};
use crate::{Error, Result};

/// The limit on the state count times the action count.
const MAX_PAIRS: usize = 1 << 27;

// The accepted headers of each CSV column.
const STATE: &[&str] = &["state", "s", "from", "from_state", "current_state"];
const ACTION: &[&str] = &["action", "a"];
const NEXT_STATE: &[&str] = &["next_state", "next", "to", "to_state", "s_next", "successor"];
const PROBABILITY: &[&str] = &["probability", "prob", "p"];
const REWARD: &[&str] = &["reward", "r"];
const TERMINATED: &[&str] = &["terminated", "done", "terminal", "is_terminal"];

/// Gymnasium's toy-text table: `[state][action]` lists
/// `(probability, next state, reward, terminated)`.
pub type ToyText = BTreeMap<usize, BTreeMap<usize, Vec<(f64, usize, f64, bool)>>>;

/// Reads a toy-text table that is a whole JSON file or its entry `P`. `arrays` is the file's
/// content, in which such a table appears as an invalid entry.
pub(super) fn load_toy_text(path: &Path, arrays: &Arrays) -> Option<ToyText> {
    #[derive(Deserialize)]
    struct Keyed {
        #[serde(alias = "P")]
        p: ToyText,
    }
    arrays.get_entry("P").or(arrays.get_entry("0"))?.as_ref().err()?;
    let bytes = read_limited(path, MAX_FILE_BYTES).ok()?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    json5::from_str(&text).or_else(|_| json5::from_str(&text).map(|Keyed { p }| p)).ok()
}

pub(super) fn read_toy_text(table: &ToyText) -> Result<Dynamics> {
    let mut list = Vec::new();
    for (&state, actions) in table {
        for (&action, outcomes) in actions {
            for &(probability, next_state, reward, terminates) in outcomes {
                list.push(Transition {
                    state,
                    action,
                    next_state,
                    probability,
                    reward,
                    terminates,
                });
            }
        }
    }
    Ok(Dynamics { used_entries: vec!["P"], ..build_dynamics(list, None)? })
}

/// Reads the entry `transitions`, which has one row per transition.
pub(super) fn read_matrix(matrix: &Matrix) -> Result<Dynamics> {
    let is_index = |value: &f64| value.fract() == 0.0 && *value >= 0.0;
    let parse_row = |(row_number, row): (usize, Vec<f64>)| match row[..] {
        [state, action, next_state, probability, reward] if row[..3].iter().all(is_index) => {
            Ok(Transition {
                state: state as usize,
                action: action as usize,
                next_state: next_state as usize,
                probability,
                reward,
                terminates: false,
            })
        }
        _ => Err(Error::input(
            format!("row {row_number} of `transitions` is {:.100}", format!("{row:?}")),
            "each is [state, action, next state, probability, reward], with states and actions from 0",
        )),
    };
    let list = (1..).zip(to_nested_rows(matrix)).map(parse_row).collect::<Result<_>>()?;
    Ok(Dynamics { used_entries: vec!["transitions"], ..build_dynamics(list, None)? })
}

pub(super) fn read_csv(path: &Path) -> Result<Dynamics> {
    let headers = [STATE, ACTION, NEXT_STATE, PROBABILITY, REWARD, TERMINATED].concat();
    let table = Table::load(path, &headers, CellContent::Names)?;
    let state_column = table.require_column(STATE)?;
    let action_column = table.require_column(ACTION)?;
    let next_state_column = table.require_column(NEXT_STATE)?;
    let reward_column = table.require_column(REWARD)?;
    let probability_column = table.find_column(PROBABILITY)?;
    let terminated_column = table.find_column(TERMINATED)?;
    let states = Labels::read(&table, &[state_column, next_state_column])?;
    let actions = Labels::read(&table, &[action_column])?;

    let parse_row = |row: usize| {
        Ok(Transition {
            terminates: terminated_column
                .map_or(Ok(false), |column| parse_flag(&table, row, column))?,
            state: states.indices[row],
            action: actions.indices[row],
            next_state: states.indices[table.row_count() + row],
            probability: probability_column
                .map_or(Ok(1.0), |column| parse_probability(&table, row, column))?,
            reward: table.parse_number(row, reward_column)?,
        })
    };
    let list = (0..table.row_count()).map(parse_row).collect::<Result<_>>()?;
    let has_names = !(states.is_identity() && actions.is_identity());
    let mut dynamics = build_dynamics(
        list,
        has_names.then_some(Names { states: states.names, actions: actions.names }),
    )?;

    let mut used_columns = vec![state_column, action_column, next_state_column, reward_column];
    used_columns.extend(probability_column.into_iter().chain(terminated_column));
    let unused = table.list_unused_names(&used_columns);
    if !unused.is_empty() {
        dynamics.notes.push(format!("these columns are not used: {:.200}", unused.join(", ")));
    }
    Ok(dynamics)
}

/// Parses a probability, as a percentage if the column's unit is `%`.
fn parse_probability(table: &Table, row: usize, column: usize) -> Result<f64> {
    let is_percent = table.get_unit(column) == "%" && !table.get_text(row, column).ends_with('%');
    Ok(table.parse_number(row, column)? / if is_percent { 100.0 } else { 1.0 })
}

fn parse_flag(table: &Table, row: usize, column: usize) -> Result<bool> {
    match table.get_text(row, column).to_lowercase().as_str() {
        "" | "0" | "0.0" | "false" | "no" => Ok(false),
        "1" | "1.0" | "true" | "yes" => Ok(true),
        text => Err(table.build_row_error(
            row,
            &format!("`{text:.40}` does not say whether the episode ends"),
            "write true or false",
        )),
    }
}

/// An action that is not listed is forbidden. A state without any action is terminal.
fn build_dynamics(list: Vec<Transition>, names: Option<Names>) -> Result<Dynamics> {
    let (state_count, action_count) = TransitionTable::infer_shape(&list);
    if !(1..=MAX_PAIRS).contains(&state_count.saturating_mul(action_count)) {
        return Err(Error::input(
            format!("the transitions have {state_count} states and {action_count} actions"),
            format!("their product must be from 1 to {MAX_PAIRS}"),
        ));
    }
    let TransitionTable { transitions, rewards, unlisted_states } = TransitionTable::new(list);
    let mut notes = Vec::new();
    if !unlisted_states.is_empty() {
        let get_name = |state: &usize| {
            names.as_ref().map_or(state.to_string(), |names| names.states[*state].clone())
        };
        let terminal_names: Vec<_> = unlisted_states.iter().take(100).map(get_name).collect();
        notes.push(format!(
            "these states have no action, and so end an episode: {:.200}",
            terminal_names.join(", ")
        ));
    }
    Ok(Dynamics { transitions, rewards, state_count, names, notes, used_entries: Vec::new() })
}
