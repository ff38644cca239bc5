//! The episode that the report shows in full.

use trimtab_sim::Trace;

use super::simulated::SimulatedStudy;
use crate::{Cell, Results};

/// The first episode of the case in which the leading controller is furthest ahead of the others.
pub(crate) struct ExampleEpisode<'a> {
    pub(super) study: &'a SimulatedStudy<'a>,
    pub(crate) case: String,
    /// A trace for each controller of the study.
    pub(crate) traces: Vec<Trace>,
    /// The same start on the healthy plant, under the leading controller.
    pub(super) baseline: Trace,
}

impl<'a> ExampleEpisode<'a> {
    pub(crate) fn new(study: &'a SimulatedStudy<'a>, results: &Results) -> Self {
        let lead = results.find_lead_index();
        let compute_advantage =
            |row: &[Cell]| row.iter().map(|cell| row[lead].success - cell.success).sum::<f64>();
        let rows = study.cases.iter().zip(results.rows());
        let (case, _) = rows
            .max_by(|a, b| compute_advantage(a.1).total_cmp(&compute_advantage(b.1)))
            .expect("a study has at least one case");
        let healthy = study.scenario.uncertainty.to_best_case(&study.scenario.problem);
        Self {
            study,
            case: case.name.clone(),
            traces: study.trace_first_episode(&case.conditions, 0..study.controllers.len()),
            baseline: study.trace_first_episode(&healthy, lead..lead + 1).remove(0),
        }
    }
}
