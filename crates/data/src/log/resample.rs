//! Signals at other instants than those that were logged.

use std::f64::consts::TAU;

/// The index of the last of the rising `times` that is not after `time`, or 0.
fn find_interval(times: &[f64], time: f64) -> usize {
    times.partition_point(|other| *other <= time).saturating_sub(1)
}

/// The mean over `start..end` of a signal that holds each value until the next of `times`.
pub(super) fn average_held(times: &[f64], values: &[f64], start: f64, end: f64) -> f64 {
    let first = find_interval(times, start);
    // Summing the changes keeps a constant signal exact.
    let changes = (first + 1..times.len()).take_while(|index| times[*index] < end);
    changes.fold(values[first], |mean, index| {
        mean + (values[index] - values[index - 1]) * (end - times[index]) / (end - start)
    })
}

/// The value at `time` of a continuous signal.
///
/// A chord would flatten oscillations by `(ωh)²/12`. It is corrected by the smaller of the second divided differences on
/// its two sides, and not at all if their signs differ, so that the kink at a step of the input does not ring.
pub(super) fn interpolate(times: &[f64], values: &[f64], time: f64) -> f64 {
    let index = find_interval(times, time);
    if index + 1 == times.len() || time <= times[index] {
        return values[index];
    }
    let step = |i: usize| times[i + 1] - times[i];
    let slope = |i: usize| (values[i + 1] - values[i]) / step(i);
    let chord = values[index] + slope(index) * (time - times[index]);
    // The slope over a much shorter step is mostly noise.
    if index == 0
        || index + 2 == times.len()
        || step(index - 1).min(step(index + 1)) < 0.25 * step(index)
    {
        return chord;
    }
    let [left, right] =
        [index - 1, index].map(|i| (slope(i + 1) - slope(i)) / (step(i) + step(i + 1)));
    let curvature =
        if left * right > 0.0 { left.abs().min(right.abs()).copysign(left) } else { 0.0 };
    chord + curvature * (time - times[index]) * (time - times[index + 1])
}

/// Adds whole turns to an angle, so that it goes the short way from each value to the next.
pub(super) fn unwrap_angle(values: &mut [f64]) {
    let mut previous = None;
    for value in values.iter_mut().filter(|value| value.is_finite()) {
        *value -= TAU * ((*value - previous.unwrap_or(*value)) / TAU).round();
        previous = Some(*value);
    }
}

/// Gives each quaternion in four columns the sign that is nearer to the one before.
pub(super) fn align_quaternions(parts: &mut [Vec<f64>]) {
    let mut previous = [0.0; 4];
    for row in 0..parts[0].len() {
        let overlap: f64 =
            parts.iter().zip(previous).map(|(part, before)| part[row] * before).sum();
        if overlap.is_finite() {
            parts.iter_mut().filter(|_| overlap < 0.0).for_each(|part| part[row] = -part[row]);
            previous = [0, 1, 2, 3].map(|index| parts[index][row]);
        }
    }
}

/// Scales each quaternion in four columns to unit length.
pub(super) fn normalise_quaternions(parts: &mut [Vec<f64>]) {
    for row in 0..parts[0].len() {
        let length = parts.iter().map(|part| part[row]).fold(0.0, f64::hypot);
        parts.iter_mut().filter(|_| length > 0.0).for_each(|part| part[row] /= length);
    }
}
