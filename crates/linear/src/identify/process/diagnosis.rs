//! Uses a process model to decide which state-space models need to be fitted.

use super::ProcessModel;
use super::structure::{Fit, Structure};
use crate::identify::algebra::dot;
use crate::identify::arx::{Arx, Signal};
use crate::identify::{Record, Tap};

/// Whether the residual of `fit` is white, and uncorrelated with earlier changes of the only input.
fn passes_residual_tests(fit: &Fit, records: &[Record]) -> bool {
    const LAG_COUNT: usize = 25;
    /// A χ² variable with `LAG_COUNT` degrees of freedom exceeds this with probability 10⁻⁴.
    const CRITICAL_VALUE: f64 = 60.0;
    let residual: Vec<_> = fit.residual.iter().copied().collect();
    let input_changes = records.iter().flat_map(|record| {
        [0.0].into_iter().chain(record.u.col_as_slice(0).windows(2).map(|pair| pair[1] - pair[0]))
    });
    let is_uncorrelated = |signal: &[f64], first_lag: usize| {
        let lags = (first_lag..first_lag + LAG_COUNT).filter(|lag| *lag < signal.len());
        let squares = lags.map(|lag| dot(&residual[lag..], &signal[..signal.len() - lag]).powi(2));
        squares.sum::<f64>() * (signal.len() as f64)
            < CRITICAL_VALUE * fit.squared_error * dot(signal, signal)
    };
    let first_lag = (fit.structure.channels[0].lag as usize).saturating_sub(5);
    is_uncorrelated(&residual, 1)
        && is_uncorrelated(&input_changes.take(residual.len()).collect::<Vec<_>>(), first_lag)
}

/// The shortest lag, at most the channel's, at which `input` improves an ARX model of `output`. A
/// low-order channel overestimates the lag, which then approximates further poles or zeros.
fn find_onset_lag(records: &[Record], structure: &Structure, output: usize, input: usize) -> usize {
    const ARX_ORDER: usize = 6;
    const MAX_LAG_REDUCTION: usize = 30;
    let mut regressors = Signal::Output(output).to_regressors(1..=ARX_ORDER);
    for (j, channel) in structure.channels.iter().enumerate() {
        let lag = channel.lag as usize;
        let first_lag = if j == input { lag } else { lag.saturating_sub(ARX_ORDER) };
        regressors.extend(Signal::Input(j).to_regressors(first_lag..=lag + ARX_ORDER));
    }
    let base_count = regressors.len();
    let lag = structure.channels[input].lag as usize;
    regressors.extend(
        Signal::Input(input).to_regressors((lag.saturating_sub(MAX_LAG_REDUCTION)..lag).rev()),
    );
    let Some(arx) = Arx::new(records, Signal::Output(output), &regressors) else { return lag };
    let criteria = arx.compute_criteria().into_iter().skip(base_count).enumerate();
    lag - criteria.min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(reduction, _)| reduction)
}

impl ProcessModel {
    /// Whether the model has one input and one output, and its residual shows no unmodelled dynamics.
    pub(in crate::identify) fn is_adequate(&self, records: &[Record]) -> bool {
        matches!(&self.fits[..], [fit] if records[0].input_count() == 1 && passes_residual_tests(fit, records))
    }

    /// For each input, a tap with the dead time that is common to all outputs.
    pub(in crate::identify) fn find_shared_delays(&self, records: &[Record]) -> Vec<Tap> {
        let build_tap = |input: usize| {
            let onset_lags = self.iter_connected_outputs(input).map(|(output, fit)| {
                match fit.structure.channels[input].lag {
                    ..=2.0 => 0,
                    _ => find_onset_lag(records, &fit.structure, output, input),
                }
            });
            // A dead time of one period needs one state, with or without a tap.
            Tap { input, delay: onset_lags.min().filter(|lag| *lag > 2).map_or(0, |lag| lag - 1) }
        };
        (0..records[0].input_count()).map(build_tap).collect()
    }
}
