//! The sweep of a study: cases in which one kind of fault grows.

use trimtab_sim::{Conditions, Fault, Gust, Interval};

use crate::{Case, FaultSweep, Scenario};

const INTERVAL_COUNT: u32 = 20;

/// A sweep without results, and its cases. They take the first declared fault up to a total loss. Without a declared
/// fault, they widen the declared ranges from nothing to their full width.
pub(super) fn plan_sweep(scenario: &Scenario) -> (FaultSweep, Vec<Case>) {
    let Scenario { problem, uncertainty, .. } = scenario;
    let healthy = uncertainty.to_best_case(problem);
    let faults = uncertainty.list_fault_alternatives().into_iter().next().unwrap_or_default();
    let plan_point = |index: u32| {
        let percentage = f64::from(100 * index / INTERVAL_COUNT);
        let fraction = f64::from(index) / f64::from(INTERVAL_COUNT);
        let range_scale = if faults.is_empty() { fraction } else { 0.0 };
        let weaken = |fault: &Fault| Fault {
            effectiveness: Interval::point(1.0 - fraction),
            time: Interval::point(fault.time.min),
            ..*fault
        };
        let conditions = Conditions {
            faults: faults.iter().map(weaken).collect(),
            ..scale_ranges(uncertainty, &healthy, range_scale)
        };
        (percentage, Case { name: format!("{percentage}%"), conditions })
    };
    let (sizes, cases) = (0..=INTERVAL_COUNT).map(plan_point).unzip();
    let quantity =
        if faults.is_empty() { "share of the declared ranges" } else { "loss of effectiveness" };
    (FaultSweep { quantity: quantity.to_owned(), sizes, ..FaultSweep::default() }, cases)
}

/// The `healthy` plant, with the ranges and the gusts of `declared` scaled about it by `scale`.
fn scale_ranges(declared: &Conditions, healthy: &Conditions, scale: f64) -> Conditions {
    let centres: Vec<_> = healthy.ranges.entries().collect();
    let scale_gust =
        |gust: &Gust| Gust { standard_deviation: scale * gust.standard_deviation, ..*gust };
    Conditions {
        ranges: declared.ranges.map(|index, range| range.scaled_about(centres[index].min, scale)),
        gusts: declared.gusts.iter().map(scale_gust).collect(),
        ..healthy.clone()
    }
}
