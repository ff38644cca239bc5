//! Error control: a period whose error estimate is too large is integrated again, with shorter steps.
//!
//! Each lane is refined by its own estimate, so no episode depends on the others.

use std::sync::{Arc, OnceLock};

use trimtab_graph::{Batch, BatchEvaluator, Compiled};

use crate::Interval;

/// Each level has this many times the substeps of the one before.
const FACTOR: u32 = 4;
const MAX_SUBSTEPS: u32 = 4096;

/// The step programs of a simulator beyond its first, which are compiled when they are needed.
pub(crate) struct Refinement {
    tolerance: f64,
    /// An episode that has left these ranges of the states is diverging, and is not refined.
    ranges: Vec<Interval>,
    levels: Vec<(u32, OnceLock<Arc<Compiled>>)>,
    compile_step: Box<dyn Fn(u32) -> Compiled + Send + Sync>,
}

impl Refinement {
    /// `compile_step` takes a number of substeps. The last result of its program is the error estimate.
    pub(crate) fn new(
        substeps: u32,
        tolerance: f64,
        ranges: Vec<Interval>,
        compile_step: impl Fn(u32) -> Compiled + Send + Sync + 'static,
    ) -> Self {
        let next = |count: &u32| (*count < MAX_SUBSTEPS).then(|| MAX_SUBSTEPS.min(count * FACTOR));
        let counts = std::iter::successors(next(&substeps), next);
        let levels = counts.map(|count| (count, OnceLock::new())).collect();
        Self { tolerance, ranges, levels, compile_step: Box::new(compile_step) }
    }

    /// Replaces the `outputs` of the active lanes whose estimate, the last output, is too large.
    /// The first of the `inputs` is the state. `evaluators` caches the working memory of each level.
    pub(crate) fn refine(
        &self,
        evaluators: &mut Vec<BatchEvaluator>,
        is_active: &[bool],
        inputs: [&Batch; 4],
        mut outputs: [&mut Batch; 3],
    ) {
        let is_in_range = |lane: usize| {
            let mut states = inputs[0].lane(lane).zip(&self.ranges);
            states.all(|(x, range)| (range.min..=range.max).contains(&f64::from(x)))
        };
        for (level, (substeps, program)) in self.levels.iter().enumerate() {
            let errors = outputs[2].row(0);
            let lanes: Vec<_> = (0..is_active.len())
                .filter(|lane| f64::from(errors[*lane]) > self.tolerance)
                .filter(|lane| is_active[*lane] && is_in_range(*lane))
                .collect();
            if lanes.is_empty() {
                return;
            }
            if evaluators.len() == level {
                let program = program.get_or_init(|| Arc::new((self.compile_step)(*substeps)));
                evaluators.push(BatchEvaluator::new(program));
            }
            let arguments = inputs.map(|batch| gather_lanes(batch, &lanes));
            let mut results =
                outputs.each_ref().map(|batch| Batch::zeros(batch.row_count(), lanes.len()));
            evaluators[level].run(&arguments.each_ref(), &mut results.each_mut());
            for (output, result) in outputs.iter_mut().zip(&results) {
                for (index, lane) in lanes.iter().enumerate() {
                    output.set_lane(*lane, result.lane(index));
                }
            }
        }
    }
}

fn gather_lanes(batch: &Batch, lanes: &[usize]) -> Batch {
    let mut gathered = Batch::zeros(batch.row_count(), lanes.len());
    for (index, lane) in lanes.iter().enumerate() {
        gathered.set_lane(index, batch.lane(*lane));
    }
    gathered
}
