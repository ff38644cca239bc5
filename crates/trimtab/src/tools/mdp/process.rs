//! A validated process, with its names, start distributions and features.

use std::path::Path;

use trimtab_data::arrays::Arrays;
use trimtab_mdp::{CsrMatrix, Error as MdpError, Mdp, Policy};

use super::{ToyText, entries, matrices, transitions};
use crate::{Error, Result};

/// The source of the transition probabilities.
pub enum TransitionSource {
    /// The entry `P`, `Q` or `transitions` of the arrays.
    Arrays,
    /// One row per state and action, ordered by state. The arrays hold `R`.
    Sparse(CsrMatrix),
    /// The table `P` of one of Gymnasium's toy-text environments.
    ToyText(ToyText),
}

/// The names of the states and actions in a table.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub struct Names {
    /// The name of each state.
    pub states: Vec<String>,
    /// The name of each action.
    pub actions: Vec<String>,
}

/// The unvalidated transitions and rewards, from any source.
pub(super) struct Dynamics {
    pub(super) transitions: CsrMatrix,
    pub(super) rewards: Vec<f64>,
    /// The number of states in the input. `transitions` may have one more, absorbing state.
    pub(super) state_count: usize,
    pub(super) names: Option<Names>,
    pub(super) notes: Vec<String>,
    /// The names of the array entries that were read.
    pub(super) used_entries: Vec<&'static str>,
}

/// A validated finite Markov decision process.
#[derive(Clone, Debug)]
pub struct Process {
    /// The dynamics. They have an additional absorbing state if a terminating transition needs one.
    pub mdp: Mdp,
    /// The number of states in the input.
    pub state_count: usize,
    /// The names of the states and actions, unless they are numbered from 0.
    pub names: Option<Names>,
    /// The start distribution ρ, on which a policy is scored.
    pub start: Vec<f64>,
    /// The start distribution μ of the learning methods.
    pub mu: Vec<f64>,
    /// The file name or other source, for messages.
    pub(crate) origin: String,
    pub(super) notes: Vec<String>,
    pub(super) features: Option<CsrMatrix>,
    pub(super) policy: Option<Policy>,
}

fn has_extension(path: &Path, expected: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(expected))
}

/// Prefixes `error` with its `origin`, and replaces the indices of a pair with their `names`.
fn locate_error(error: MdpError, origin: &str, names: Option<&Names>) -> Error {
    let message = match (error, names) {
        (MdpError::InvalidPair { state, action, reason }, Some(Names { states, actions })) => {
            format!(
                "for state `{:.60}` and action `{:.60}`, {reason}",
                states[state], actions[action]
            )
        }
        (error, _) => error.to_string(),
    };
    MdpError::InvalidInput(format!("{origin}: {message}")).into()
}

impl Process {
    /// Whether the extension of `path` rules out a scenario.
    pub fn is_process_file(path: &Path) -> bool {
        path.extension().is_some() && !has_extension(path, "toml")
    }

    /// Reads a file of arrays, or a table of transitions. `overrides` replace the file's entries.
    ///
    /// # Errors
    /// If the file cannot be read, or as [`new`](Self::new).
    pub fn open(path: impl AsRef<Path>, overrides: &Arrays) -> Result<Self> {
        Self::read_file(path.as_ref(), overrides)
    }

    fn read_file(path: &Path, overrides: &Arrays) -> Result<Self> {
        let is_table = ["csv", "tsv", "txt"].iter().any(|extension| has_extension(path, extension));
        let mut arrays =
            if is_table { Arrays::new(&path.display().to_string()) } else { Arrays::load(path)? };
        arrays.merge_from(overrides);
        if is_table {
            return Self::from_dynamics(transitions::read_csv(path)?, &arrays);
        }
        let toy_text = transitions::load_toy_text(path, &arrays);
        Self::new(toy_text.map_or(TransitionSource::Arrays, TransitionSource::ToyText), &arrays)
    }

    /// Builds a process. `arrays` must hold `discount`, and may hold `start`, `mu`, `features` and
    /// `policy`.
    ///
    /// # Errors
    /// If an entry is missing or has the wrong shape, a row is not a distribution, a reward is NaN,
    /// or the discount is outside [0, 1].
    pub fn new(source: TransitionSource, arrays: &Arrays) -> Result<Self> {
        let dynamics = match (source, arrays.get_matrix("transitions")?) {
            (TransitionSource::Sparse(matrix), _) => matrices::read_rewards(matrix, arrays),
            (TransitionSource::ToyText(table), _) => transitions::read_toy_text(&table),
            (TransitionSource::Arrays, Some(list)) => transitions::read_matrix(&list),
            (TransitionSource::Arrays, None) => matrices::read_dense(arrays),
        };
        Self::from_dynamics(dynamics?, arrays)
    }

    fn from_dynamics(dynamics: Dynamics, arrays: &Arrays) -> Result<Self> {
        let Dynamics { transitions, rewards, state_count, names, mut notes, mut used_entries } =
            dynamics;
        let locate = |error| locate_error(error, &arrays.origin, names.as_ref());
        let (discount_name, discount) = entries::read_discount(arrays)?;
        let mdp = Mdp::new(transitions, rewards, discount).map_err(locate)?;

        let read_distribution = |name: &'static str| {
            let Some(mut probabilities) =
                entries::read_distribution(name, arrays, state_count, names.as_ref())?
            else {
                return Ok(None);
            };
            probabilities.extend((state_count..mdp.state_count()).map(|_| 0.0));
            mdp.validate_distribution(name, probabilities).map(Some).map_err(locate)
        };
        let build_uniform = || {
            (0..mdp.state_count())
                .map(|state| f64::from(state < state_count) / state_count as f64)
                .collect()
        };
        let start = read_distribution("start")?.unwrap_or_else(build_uniform);
        let mu = read_distribution("mu")?.unwrap_or_else(|| start.clone());
        let policy = arrays
            .get_matrix("policy")?
            .map(|matrix| entries::read_policy(&mdp, state_count, &matrix));
        let policy = policy.transpose().map_err(locate)?;

        used_entries.extend([discount_name, "start", "mu", "policy", "features"]);
        notes.extend(entries::describe_unused_entries(arrays, &used_entries)?);
        let features = entries::read_features(arrays, &mdp, state_count)?;
        Ok(Self {
            mdp,
            state_count,
            names,
            start,
            mu,
            origin: arrays.origin.clone(),
            notes,
            features,
            policy,
        })
    }

    /// The name of `state`, or else its index.
    pub(crate) fn get_state_name(&self, state: usize) -> String {
        match &self.names {
            _ if state == self.state_count => "end".to_owned(),
            Some(names) => names.states[state].clone(),
            None => state.to_string(),
        }
    }

    /// The name of `action`, or else its index.
    pub(crate) fn get_action_name(&self, action: usize) -> String {
        self.names
            .as_ref()
            .map_or_else(|| action.to_string(), |names| names.actions[action].clone())
    }
}
