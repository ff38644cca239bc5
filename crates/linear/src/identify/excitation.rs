//! Classifies the excitation in records whose inputs have a standard deviation of 1.

use super::algebra::difference_rows;
use super::record::{Offsets, count_rows};
use super::statistics::Moments;
use super::{InitialState, Record};

/// A larger change of an input between two rows is a jump.
const JUMP_THRESHOLD: f64 = 0.25;
/// An input with a smaller standard deviation within a record is constant there.
const CONSTANT_THRESHOLD: f64 = 0.05;
/// The fraction of the rows, at the end, that is held out for validation.
pub(super) const HELD_OUT_FRACTION: f64 = 0.3;

/// For each input, whether it varies within at least one of `records`.
pub(super) fn find_varying_inputs(records: &[Record], initial_state: InitialState) -> Vec<bool> {
    let mut varies = vec![false; records.first().map_or(0, Record::input_count)];
    for record in records {
        let deviations = Moments::measure(&[&record.u], initial_state).deviations;
        varies.iter_mut().zip(deviations).for_each(|(flag, d)| *flag |= d > CONSTANT_THRESHOLD);
    }
    varies
}

/// The inputs and outputs before the step, if `records` is one record that begins in steady state
/// and ends with constant inputs. A free initial state and free offsets could imitate any part of
/// such a response, so the fit must fix them.
pub(super) fn find_step_baseline(
    records: &[Record],
    initial_state: InitialState,
) -> Option<Offsets> {
    let ([record], InitialState::Unknown) = (records, initial_state) else { return None };
    let row_count = record.row_count();
    let has_changed =
        |t: &usize| (record.u.row(*t) - record.u.row(0)).norm_max() > 5.0 * CONSTANT_THRESHOLD;
    let lead_in = record.slice_rows(0..(0..row_count).find(has_changed)?);
    let [inputs, outputs] =
        [&lead_in.u, &lead_in.y].map(|values| Moments::measure(&[values], initial_state));
    // The first differences of noise are as large as its deviation; those of a transient are smaller.
    let differences = difference_rows(lead_in.y.as_ref());
    let is_noise = differences.col_iter().zip(outputs.deviations).all(|(column, deviation)| {
        deviation < 1.2 * (column.norm_l2() / (column.nrows().max(1) as f64).sqrt() + 0.01)
    });
    // Fewer than three rows cannot show a transient, so the input itself must consist of steps.
    let begins_steady = is_noise && (lead_in.row_count() >= 3 || is_stepwise(records));
    let tail =
        record.slice_rows(((1.0 - HELD_OUT_FRACTION) * row_count as f64) as usize..row_count);
    let ends_constant = !find_varying_inputs(&[tail], initial_state).contains(&true);
    (begins_steady && ends_constant)
        .then_some(Offsets { inputs: inputs.means, outputs: outputs.means })
}

/// Whether `records` is one step after a lead-in that is steady, or too short to show a transient.
/// A free initial state could then imitate the step response.
pub(super) fn is_single_step(records: &[Record]) -> bool {
    const MIN_LEAD_IN_ROWS: usize = 20;
    let [record] = records else { return false };
    let is_jump = |t: &usize| (record.u.row(*t) - record.u.row(t - 1)).norm_max() > JUMP_THRESHOLD;
    let mut jump_rows = (1..record.row_count()).filter(is_jump);
    let Some(first_jump) = jump_rows.next() else { return false };
    jump_rows.all(|t| t < first_jump + MIN_LEAD_IN_ROWS)
        && (first_jump < MIN_LEAD_IN_ROWS
            || find_step_baseline(records, InitialState::Unknown).is_some())
        && is_stepwise(records)
}

/// Whether some input is constant, or changes mostly by infrequent jumps.
pub(super) fn is_stepwise(records: &[Record]) -> bool {
    (0..records[0].input_count()).any(|j| {
        let pairs = records.iter().flat_map(|record| record.u.col_as_slice(j).windows(2));
        let squared_changes = pairs.map(|pair| (pair[1] - pair[0]).powi(2));
        let squared_jumps =
            squared_changes.clone().filter(|s| *s > JUMP_THRESHOLD * JUMP_THRESHOLD);
        10 * squared_jumps.clone().count() < count_rows(records)
            && 2.0 * squared_jumps.sum::<f64>() >= squared_changes.sum()
    })
}
