//! Model averaging over three estimators that assume different noise.
//!
//! The simulation error suits white output noise, the prewhitened simulation error suits drift, and
//! a regression on estimated states suits process noise. A short log seldom shows which assumption
//! holds, and the mean of the three models predicts better than a selection among them.

use super::record::count_rows;
use super::refinement::Refiner;
use super::{InitialState, Record, System};
use crate::{Error, Matrix};

/// A model is ignored if its cost exceeds the lowest cost by this factor.
const MAX_COST_RATIO: f64 = 4.5;
/// Below this residual autocorrelation, the simulation error is close to the likelihood.
const MIN_AUTOCORRELATION: f64 = 0.6;
/// A smaller normalised RMS residual is more likely unmodelled dynamics than a disturbance.
const MIN_DISTURBANCE_RMS: f64 = 0.15;

impl Refiner<'_> {
    fn simulate_records(&self, system: &System) -> Vec<Matrix> {
        self.records.iter().map(|r| system.simulate_record(r, self.initial_state)).collect()
    }

    /// The lag-1 autocorrelation of the residual, pooled over the outputs.
    fn compute_autocorrelation(&self, system: &System) -> f64 {
        let mut products = 0.0;
        let mut squares = f64::MIN_POSITIVE;
        for (record, simulated) in self.records.iter().zip(self.simulate_records(system)) {
            let residual = &record.y - simulated;
            let last_row = record.row_count() - 1;
            products += residual
                .col_iter()
                .map(|column| column.get(..last_row).transpose() * column.get(1..))
                .sum::<f64>();
            squares += residual.squared_norm_l2();
        }
        products / squares
    }

    /// Whether `fitted` has a lower cost than `alternative` only by chance, given a large and
    /// strongly autocorrelated residual. This is Akaike's criterion with the effective sample size.
    pub(super) fn is_overfitted(&self, fitted: &System, alternative: &System) -> bool {
        let [n, m, p] = fitted.shape();
        let row_count = count_rows(self.records);
        let correlation = self.compute_autocorrelation(fitted);
        let effective_rows = row_count as f64 * (1.0 - correlation) / (1.0 + correlation);
        let cost = self.compute_cost(fitted);
        let cost_ratio = self.compute_cost(alternative) / cost;
        correlation > MIN_AUTOCORRELATION
            && cost > MIN_DISTURBANCE_RMS.powi(2) * (row_count * p) as f64
            && cost_ratio < MAX_COST_RATIO
            && (alternative.is_stable() || !fitted.is_stable())
            && effective_rows * p as f64 * cost_ratio.ln() < 2.0 * (n * (m + p) + m * p) as f64
    }

    /// Refines `system` on signals filtered by `1 − αq⁻¹`, where α is the residual's autocorrelation.
    fn refine_prewhitened(&self, system: &System, max_iterations: usize) -> Result<System, Error> {
        let correlation = self.compute_autocorrelation(system);
        let first_row = usize::from(self.initial_state == InitialState::Unknown);
        let filter = |values: &Matrix| {
            Matrix::from_fn(values.nrows() - first_row, values.ncols(), |t, j| {
                let previous_row = (t + first_row).checked_sub(1);
                values[(t + first_row, j)]
                    - previous_row.map_or(0.0, |t| correlation * values[(t, j)])
            })
        };
        let long_records = self.records.iter().filter(|record| record.row_count() > first_row);
        let records: Vec<_> = long_records.map(|record| record.map_signals(&filter)).collect();
        Refiner { records: &records, ..*self }.refine(system.clone(), max_iterations)
    }

    /// The model of the same order whose response is nearest to the mean response of `refined`,
    /// which minimises the cost, its prewhitened refit, and `state_regression`.
    pub(super) fn average_models(
        &self,
        refined: System,
        state_regression: Option<System>,
        max_iterations: usize,
    ) -> Result<System, Error> {
        let max_cost = MAX_COST_RATIO * self.compute_cost(&refined);
        let requires_stability = refined.is_stable();
        let mut alternatives = vec![self.refine_prewhitened(&refined, max_iterations)?];
        alternatives.extend(state_regression);
        alternatives.retain(|system| {
            self.compute_cost(system) < max_cost && (!requires_stability || system.is_stable())
        });
        let mut sums = self.simulate_records(&refined);
        for system in &alternatives {
            sums.iter_mut().zip(self.simulate_records(system)).for_each(|(sum, y)| *sum += y);
        }
        let model_count = (1 + alternatives.len()) as f64;
        let build_mean =
            |(record, sum): (&Record, Matrix)| Record { u: record.u.clone(), y: sum / model_count };
        let records: Vec<_> = self.records.iter().zip(sums).map(build_mean).collect();
        Refiner { records: &records, ..*self }.refine(refined, max_iterations)
    }
}
