//! The spacing of a log's timestamps: the sample period, gaps, and timestamp quantisation.

/// A step within this fraction of a whole number of periods is that number of periods.
const MAX_JITTER: f64 = 0.1;
/// A step of at least this many median steps is a gap.
const MIN_GAP_RATIO: f64 = 1.75;
/// The longest gap that is interpolated, in median steps.
const MAX_INTERPOLATED_GAP: f64 = 5.5;
/// The sample rate must stay within `MAX_DRIFT` over each window of this many steps, or the log is non-uniform.
const DRIFT_STEPS: usize = 32;
/// The largest relative error of the sample rate in a window.
const MAX_DRIFT: f64 = 0.03;

/// The statistics of the positive steps between timestamps.
pub(super) struct Spacing {
    /// NaN if there is no step.
    pub(super) median: f64,
    /// The mean step between gaps.
    pub(super) period: f64,
    /// Whether most steps are near the median.
    pub(super) is_regular: bool,
    /// Whether more than 4 steps, and more than 2% of all steps, are gaps below `max_interpolated_step`.
    has_frequent_gaps: bool,
    max_interpolated_step: f64,
}

impl Spacing {
    pub(super) fn measure(steps: impl Iterator<Item = f64>) -> Self {
        let mut steps: Vec<_> = steps.filter(|step| *step > 0.0).collect();
        steps.sort_unstable_by(f64::total_cmp);
        let get_quantile = |percent: usize| {
            steps.get(steps.len().saturating_sub(1) * percent / 100).copied().unwrap_or(f64::NAN)
        };
        let count_below = |limit: f64| steps.partition_point(|step| *step < limit);
        let median = get_quantile(50);
        let max_interpolated_step = (MAX_INTERPOLATED_GAP * median).max(3.0 * get_quantile(90));
        let near_median = &steps
            [count_below((1.0 - MAX_JITTER) * median)..count_below((1.0 + MAX_JITTER) * median)];
        let non_gap_count = count_below(MIN_GAP_RATIO * median);
        let interpolated_count = count_below(max_interpolated_step);
        let has_frequent_gaps = interpolated_count - non_gap_count > (steps.len() / 50).max(4);
        // Dropped rows do not make a log irregular.
        let is_regular = 10 * near_median.len() >= 8 * non_gap_count;
        let typical = match (is_regular, has_frequent_gaps) {
            (true, _) => near_median,
            (false, true) => &steps[..interpolated_count],
            (false, false) => &steps[..non_gap_count],
        };
        let period = typical.iter().sum::<f64>() / typical.len() as f64;
        Self { median, period, is_regular, has_frequent_gaps, max_interpolated_step }
    }

    pub(super) fn is_gap(&self, step: f64) -> bool {
        step >= MIN_GAP_RATIO * self.median
    }

    /// Whether to interpolate a gap instead of splitting the log: it is short, and the input is constant or gaps are frequent.
    pub(super) fn can_interpolate(&self, step: f64, is_input_constant: bool) -> bool {
        self.has_frequent_gaps && step < self.max_interpolated_step
            || is_input_constant && step < MAX_INTERPOLATED_GAP * self.median
    }

    pub(super) fn is_uneven(&self, step: f64) -> bool {
        !self.is_gap(step) && (step / self.median - 1.0).abs() > 0.25
    }
}

pub(super) fn compute_steps(times: &[f64]) -> impl Iterator<Item = f64> + Clone {
    times.windows(2).map(|pair| pair[1] - pair[0])
}

/// Each time as a whole number of periods from the first, if each step is a whole number of periods within `MAX_JITTER`.
pub(super) fn snap_to_periods(times: &[f64], period: f64) -> Option<Vec<f64>> {
    let mut counts = vec![0.0];
    for step in compute_steps(times).map(|step| step / period) {
        if step < 0.5 || (step - step.round()).abs() > MAX_JITTER {
            return None;
        }
        counts.push(counts[counts.len() - 1] + step.round());
    }
    let is_steady = |(times, counts): (&[f64], &[f64])| {
        let periods = (times[DRIFT_STEPS] - times[0]) / period;
        (periods / (counts[DRIFT_STEPS] - counts[0]) - 1.0).abs() <= MAX_DRIFT
    };
    let windows = times.windows(DRIFT_STEPS + 1).zip(counts.windows(DRIFT_STEPS + 1));
    windows.into_iter().all(is_steady).then_some(counts)
}

/// Restores uniform timestamps that were rounded, such as 0.03, 0.07, 0.10 at 30 Hz: the steps then have two values, one tick apart.
pub(super) fn undo_rounding(times: &mut [f64]) {
    let steps: Vec<_> = compute_steps(times).collect();
    let steps = steps.iter().copied();
    let (short, long) = steps.clone().fold((f64::INFINITY, 0.0), |(a, b), s| (s.min(a), s.max(b)));
    let tick = long - short;
    let is_near = |step: f64, value: f64| (step - value).abs() < 0.01 * tick;
    let long_count = steps.clone().filter(|step| is_near(*step, long)).count();
    // A few double steps are dropped rows.
    let is_rounded = short > 0.0
        && is_near(short, tick * (short / tick).round())
        && (short > 1.5 * tick || 4 * long_count > times.len())
        && steps.clone().all(|step| is_near(step, short) || is_near(step, long));
    if is_rounded {
        fit_line_to_ticks(times, short + 0.5 * tick, tick);
    }
}

/// Interpolates repeated timestamps, which occur when the clock's resolution `tick` exceeds the sample period.
pub(super) fn interpolate_repeated_timestamps(times: &mut [f64], tick: f64) {
    if fit_line_to_ticks(times, 0.0, tick) {
        return;
    }
    let rows = find_ticks(times, 0.0);
    if rows.len() < 2 {
        return;
    }
    let anchors: Vec<_> = rows.iter().map(|row| times[*row]).collect();
    for (row, time) in times.iter_mut().enumerate() {
        let i = rows.partition_point(|other| *other <= row).clamp(1, rows.len() - 1);
        let step = (anchors[i] - anchors[i - 1]) / (rows[i] - rows[i - 1]) as f64;
        *time = anchors[i] + (row as f64 - rows[i] as f64) * step;
    }
}

/// The rows that follow a step above `threshold`. The clock has just ticked there, so they are the least rounded.
fn find_ticks(times: &[f64], threshold: f64) -> Vec<usize> {
    (1..times.len()).filter(|row| times[*row] - times[row - 1] > threshold).collect()
}

/// Puts the times on the line through the first and the last tick, if none is further from it than rounding explains.
fn fit_line_to_ticks(times: &mut [f64], threshold: f64, tick: f64) -> bool {
    let [first, .., last] = find_ticks(times, threshold)[..] else { return false };
    let origin = times[first];
    let step = (times[last] - origin) / (last - first) as f64;
    let line = |row: usize| origin + (row as f64 - first as f64) * step;
    let fits = times.iter().enumerate().all(|(row, time)| (time - line(row)).abs() <= 1.5 * tick);
    if fits {
        times.iter_mut().enumerate().for_each(|(row, time)| *time = line(row));
    }
    fits
}
