//! Assembles the channels of a process model into one state-space model about an equilibrium.

use faer::{Col, ColRef};

use super::ProcessModel;
use super::structure::Fit;
use crate::identify::record::Offsets;
use crate::identify::{DelayedSystem, System, Tap};
use crate::{Error, Matrix, pseudo_inverse};

/// The maximum distance of a normalised equilibrium output from its target.
const MAX_OUTPUT_OFFSET: f64 = 5.0;

impl Fit {
    /// The steady gain of the channel of `input`, or its gain per period if it integrates.
    fn get_gain(&self, input: usize) -> f64 {
        self.get_numerator(input).first().copied().unwrap_or(0.0)
    }

    /// The gain of each channel whose `has_integrator` has the given value, and zero for the others.
    fn collect_gains(&self, has_integrator: bool) -> Col<f64> {
        let channels = &self.structure.channels;
        Col::from_fn(channels.len(), |j| {
            if channels[j].has_integrator == has_integrator { self.get_gain(j) } else { 0.0 }
        })
    }

    /// The steady output for the constant inputs `u`, at half of the drift. `None` if it integrates.
    fn compute_steady_output(&self, u: &Col<f64>) -> Option<f64> {
        (!self.structure.is_integrating()).then(|| {
            self.get_offset() + self.get_drift() / 2.0 + self.collect_gains(false).transpose() * u
        })
    }
}

impl ProcessModel {
    /// The steady gain from `input` to `output`, or the gain per period if that channel integrates.
    pub(in crate::identify) fn get_gain(&self, output: usize, input: usize) -> f64 {
        self.fits[output].get_gain(input)
    }

    pub(in crate::identify) fn count_integrators(&self) -> usize {
        let channels = self.fits.iter().flat_map(|fit| &fit.structure.channels);
        channels.filter(|channel| channel.has_integrator).count()
    }

    /// The RMS residual, averaged over the outputs.
    pub(in crate::identify) fn compute_error(&self) -> f64 {
        let errors =
            self.fits.iter().map(|fit| (fit.squared_error / fit.residual.nrows() as f64).sqrt());
        errors.sum::<f64>() / self.fits.len() as f64
    }

    /// The dead times in periods, with a row for each output and a column for each input.
    pub(in crate::identify) fn get_dead_times(&self) -> Vec<Vec<usize>> {
        let get_row = |fit: &Fit| {
            fit.structure.channels.iter().map(|c| (c.lag as usize).saturating_sub(1)).collect()
        };
        self.fits.iter().map(get_row).collect()
    }

    /// Each output's drift over the longest record. That of an integrating output is zero, because
    /// the input offsets account for it.
    pub(in crate::identify) fn get_drifts(&self) -> Vec<f64> {
        self.fits
            .iter()
            .map(|fit| if fit.structure.is_integrating() { 0.0 } else { fit.get_drift() })
            .collect()
    }

    /// The index and the fit of each output that `input` affects.
    pub(super) fn iter_connected_outputs(
        &self,
        input: usize,
    ) -> impl Iterator<Item = (usize, &Fit)> {
        self.fits
            .iter()
            .enumerate()
            .filter(move |(_, fit)| fit.structure.channels[input].is_connected())
    }

    /// A state-space model in which each channel has separate states.
    pub(in crate::identify) fn realise(&self) -> DelayedSystem {
        let mut systems = Vec::new();
        // The output and the tap of each of `systems`.
        let mut connections = Vec::new();
        let mut taps = Vec::new();
        for input in 0..self.reference_inputs.len() {
            for (output, fit) in self.iter_connected_outputs(input) {
                let (system, delay) =
                    fit.structure.channels[input].realise(fit.get_numerator(input));
                let tap = Tap { input, delay };
                if !taps.contains(&tap) {
                    taps.push(tap);
                }
                systems.push(system);
                connections.push((output, tap));
            }
            if taps.last().is_none_or(|tap| tap.input != input) {
                taps.push(Tap { input, delay: 0 });
            }
        }
        let from_taps = Matrix::from_fn(systems.len(), taps.len(), |k, j| {
            f64::from(connections[k].1 == taps[j])
        });
        let to_outputs = Matrix::from_fn(self.fits.len(), systems.len(), |i, k| {
            f64::from(connections[k].0 == i)
        });
        let System { a, b, c, d } = System::stack_diagonally(&systems);
        let core =
            System { a, b: b * &from_taps, c: &to_outputs * c, d: to_outputs * d * from_taps };
        DelayedSystem { core, taps }
    }

    /// The equilibrium nearest to `target`, in the middle of a record of `row_count` rows.
    ///
    /// Its inputs differ from the target's only if an output would otherwise integrate, or settle
    /// far from the logged values.
    pub(in crate::identify) fn find_equilibrium(
        &self,
        target: &Offsets,
        row_count: usize,
    ) -> Result<Offsets, Error> {
        let mut u = Col::from_iter(target.inputs.iter().copied());
        let mut gains = Matrix::zeros(self.fits.len(), u.nrows());
        let mut errors = Col::zeros(self.fits.len());
        for (i, fit) in self.fits.iter().enumerate() {
            match fit.compute_steady_output(&u).map(|y| y - target.outputs[i]) {
                None => {
                    gains.row_mut(i).copy_from(fit.collect_gains(true).transpose());
                    errors[i] = gains.row(i) * (&u - ColRef::from_slice(&self.reference_inputs))
                        + fit.get_drift() / row_count as f64;
                }
                Some(error) if error.abs() > MAX_OUTPUT_OFFSET => {
                    gains.row_mut(i).copy_from(fit.collect_gains(false).transpose());
                    errors[i] = error;
                }
                Some(_) => {}
            }
        }
        u -= pseudo_inverse(&gains)? * errors;
        let outputs = self.fits.iter().zip(&target.outputs);
        Ok(Offsets {
            inputs: u.iter().copied().collect(),
            outputs: outputs
                .map(|(fit, target)| fit.compute_steady_output(&u).unwrap_or(*target))
                .collect(),
        })
    }
}
