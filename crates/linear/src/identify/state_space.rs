//! Fits a general state-space model: splits the records, selects a model on held-out rows, and
//! fits that model again to all rows.

use std::slice;

use trimtab_support::Monitor;

use super::algebra::difference_rows;
use super::delayed::apply_taps;
use super::estimate::Estimate;
use super::excitation::{HELD_OUT_FRACTION, find_step_baseline, find_varying_inputs};
use super::initial_model::{Estimator, NonparametricModel, fit_default_subspace};
use super::model_selection::{MAX_SEARCH_ORDER, MAX_SELECTION_ROWS, ModelSelection};
use super::record::{Offsets, count_rows};
use super::refinement::Refiner;
use super::{DelayedSystem, IdentificationSettings, InitialState, Record, System, Tap};
use crate::{Error, Matrix, hstack, pseudo_inverse};

/// A long record is divided into chunks of about this many rows.
const CHUNK_ROWS: usize = MAX_SELECTION_ROWS / 2;

/// Fits a model with one of `taps` for each input to normalised `records`.
pub(super) fn fit_state_space(
    records: &[Record],
    taps: Vec<Tap>,
    settings: IdentificationSettings,
    monitor: &dyn Monitor,
) -> Result<Estimate, Error> {
    let baseline = find_step_baseline(records, settings.initial_state)
        .filter(|_| records[0].row_count() <= MAX_SELECTION_ROWS);
    let is_step_test = baseline.is_some();
    let initial_state = if is_step_test { InitialState::Rest } else { settings.initial_state };
    let mut offsets = baseline.unwrap_or(Offsets::zeros_like(&records[0]));
    let chunks: Vec<_> = records
        .iter()
        .map(|record| apply_taps(&taps, &record.subtract_offsets(&offsets), initial_state))
        .flat_map(|record| split_into_chunks(&record, initial_state))
        .collect();
    let sample = sample_chunks(&chunks, initial_state);
    let split = DataSplit::new(&sample, initial_state, is_step_test)?;

    let all_rows = Refiner { records: &chunks, initial_state, monitor };
    let selection = ModelSelection {
        training: Refiner { records: &split.training, ..all_rows },
        validation: &split.validation,
        is_held_out: split.is_held_out,
        differenced_subspace: fit_default_subspace(
            &difference_records(&split.training),
            settings.order.unwrap_or(MAX_SEARCH_ORDER),
        )?,
        settings,
    };
    let mut estimates = selection.fit_estimators()?;
    let (selected, candidates) = selection.select_order(&estimates)?;
    let selection_rows = Refiner { records: &sample, ..all_rows };
    let (system, chosen) =
        selection.refit_selected(&selected, &candidates, &all_rows, &selection_rows)?;

    let core = move_constant_input_to_offsets(system, &mut offsets)?;
    let (lambda, markov) = match estimates.pop() {
        Some((Estimator::Markov { lambda, .. }, NonparametricModel::Markov(markov))) => {
            (lambda, Some(markov))
        }
        _ => (None, None),
    };
    let output_count = core.c.nrows();
    Ok(Estimate {
        dead_times: vec![taps.iter().map(|tap| tap.delay).collect(); output_count],
        model: DelayedSystem { core, taps },
        offsets,
        drifts: vec![0.0; output_count],
        initial_state,
        chosen,
        candidates,
        is_held_out: split.is_held_out,
        lambda,
        markov,
    })
}

fn difference_records(records: &[Record]) -> Vec<Record> {
    records
        .iter()
        .map(|record| record.map_signals(&|values| difference_rows(values.as_ref())))
        .collect()
}

/// Non-empty chunks of about [`CHUNK_ROWS`] rows. A record that begins at rest stays whole.
fn split_into_chunks(record: &Record, initial_state: InitialState) -> Vec<Record> {
    let row_count = record.row_count();
    let count =
        if initial_state == InitialState::Rest { 1 } else { (row_count / CHUNK_ROWS).max(1) };
    let ranges = (0..count).map(|k| k * row_count / count..(k + 1) * row_count / count);
    ranges.filter(|rows| !rows.is_empty()).map(|rows| record.slice_rows(rows)).collect()
}

/// The chunks on which models are compared. A long log contributes an evenly spaced subset of the
/// chunks in which an input varies.
fn sample_chunks(chunks: &[Record], initial_state: InitialState) -> Vec<Record> {
    let mut eligible: Vec<_> = chunks.iter().collect();
    let is_excited = |chunk: &&Record| {
        find_varying_inputs(slice::from_ref(chunk), initial_state).contains(&true)
    };
    if count_rows(chunks) > MAX_SELECTION_ROWS && eligible.iter().any(is_excited) {
        eligible.retain(is_excited);
    }
    let row_count: usize = eligible.iter().map(|chunk| chunk.row_count()).sum();
    let stride = row_count.div_ceil(MAX_SELECTION_ROWS).max(1);
    let sampled = eligible.iter().skip(stride.min(eligible.len()) / 2).step_by(stride);
    sampled.map(|chunk| chunk.slice_rows(0..chunk.row_count().min(MAX_SELECTION_ROWS))).collect()
}

/// The rows to which models are fitted, and the rows on which they are compared.
struct DataSplit {
    training: Vec<Record>,
    validation: Vec<Record>,
    /// If false, both sets contain all rows.
    is_held_out: bool,
}

impl DataSplit {
    /// Holds rows out, unless that leaves either set without excitation.
    fn new(
        records: &[Record],
        initial_state: InitialState,
        is_step_test: bool,
    ) -> Result<Self, Error> {
        let split = Self::hold_out_last_rows(records, initial_state);
        if split.training.is_empty() || split.validation.is_empty() {
            let message = "the records are too short to hold any rows out";
            return Err(Error::Unsupported(message.to_owned()));
        }
        // After a single step the last rows are constant, so only their noise would rank the models.
        let is_informative = !is_step_test
            && !find_varying_inputs(&split.training, initial_state).contains(&false)
            && find_varying_inputs(&split.validation, initial_state).contains(&true);
        if is_informative {
            return Ok(split);
        }
        Ok(Self { training: records.to_vec(), validation: records.to_vec(), is_held_out: false })
    }

    /// Holds out the last records, and possibly the end of one more.
    fn hold_out_last_rows(records: &[Record], initial_state: InitialState) -> Self {
        let mut missing_rows = ((1.0 - HELD_OUT_FRACTION) * count_rows(records) as f64) as usize;
        let mut split = Self { training: Vec::new(), validation: Vec::new(), is_held_out: true };
        for (index, record) in records.iter().enumerate() {
            let row_count = record.row_count();
            let training_rows = missing_rows.min(row_count);
            if training_rows == 0 {
                split.validation.push(record.clone());
            } else if training_rows == row_count || (records.len() > 3 && index + 1 < records.len())
            {
                split.training.push(record.clone());
            } else {
                // From rest, the end of a record can only be simulated together with its beginning.
                let first_row = if initial_state == InitialState::Rest { 0 } else { training_rows };
                split.training.push(record.slice_rows(0..training_rows));
                split.validation.push(record.slice_rows(first_row..row_count));
            }
            missing_rows = missing_rows.saturating_sub(row_count);
        }
        split
    }
}

/// Removes the constant input of `system`, if it has one, and adds the equivalent equilibrium to
/// `offsets`. The input offsets change only if no equilibrium exists otherwise, as with an integrator.
fn move_constant_input_to_offsets(system: System, offsets: &mut Offsets) -> Result<System, Error> {
    /// The inputs' scale in the minimum-norm solution; a small value makes changing them expensive.
    const INPUT_SCALE: f64 = 1e-3;
    let [n, m, _] = system.shape();
    let input_count = offsets.inputs.len();
    if m == input_count {
        return Ok(system);
    }
    let b = system.b.subcols(0, input_count).to_owned();
    let d = system.d.subcols(0, input_count).to_owned();
    let equilibrium_matrix = hstack(&[Matrix::identity(n, n) - &system.a, &b * -INPUT_SCALE]);
    let solution = pseudo_inverse(&equilibrium_matrix)? * system.b.col(input_count);
    let u = solution.get(n..) * INPUT_SCALE;
    let y = &system.c * solution.get(..n) + &d * &u + system.d.col(input_count);
    offsets.inputs.iter_mut().zip(u.iter()).for_each(|(offset, shift)| *offset += shift);
    offsets.outputs.iter_mut().zip(y.iter()).for_each(|(offset, shift)| *offset += shift);
    Ok(System { b, d, ..system })
}
