//! Warnings about a scenario's task, its linearisation and its cases.

use trimtab_control::evidence::{ActuatedPlant, compute_recoverability_ratio};
use trimtab_graph::Expr;
use trimtab_sim::{Conditions, Fault, FaultTarget, Interval, Point, Problem};

use crate::tools::linear::{Model, Overrides};
use crate::{Scenario, format_significant};

/// Hardly any feedback stabilises an error that grows by a larger factor before a command acts.
const MAX_GROWTH_FACTOR: f64 = 3.0;
/// The number of start points at which the task's formulas are sampled.
const SAMPLE_COUNT: usize = 256;

pub(super) fn list_task_warnings(problem: &Problem) -> Vec<String> {
    let Problem { plant, task, .. } = problem;
    let trim = problem.get_trim_point();
    let has_trim = problem.has_trim();
    let get_cost = |at: &Point| at.evaluate_scalar(task.cost.as_ref());
    // Whether `condition` holds at some start, under the trim input.
    let holds_at_some_start = |condition: &dyn Fn(&Point) -> Expr| {
        let evaluate = |at: &Point| vec![condition(&trim.with_state_after(&at.x, 0.0))];
        problem.sample_formulas(SAMPLE_COUNT, evaluate).norm_max() > 0.0
    };
    let trim_at_end = trim.with_state_after(&trim.x, problem.duration());
    let symbolic = plant.create_symbolic_point();
    let depends_on_time = |formula: &Expr| formula.depends_on(std::slice::from_ref(&symbolic.t));
    let findings = [
        (
            has_trim
                && task.start.iter().all(Option::is_none)
                && plant.commands.is_empty()
                && !plant.depends_on_time(),
            "every episode starts at the trim, where the nominal plant stays without any control: give some states a `start` range",
        ),
        (
            has_trim
                && task.success.is_some()
                && task.is_at_goal(&trim_at_end).as_constant() == Some(0.0),
            "the trim is not a success, yet the designs are made about it: give the states `trim` values at the goal",
        ),
        (
            has_trim
                && task.success.is_none()
                && holds_at_some_start(&|at| {
                    get_cost(at).less(get_cost(&trim) - 0.1 * get_cost(&trim).abs())
                }),
            "some starts cost less than the trim, which the designs are made about: give the states `trim` values at the goal",
        ),
        (
            holds_at_some_start(&|at| task.has_failed(at).and(task.is_at_goal(at).not())),
            "some episodes start in the failure set: narrow the `start` ranges",
        ),
        (
            task.success.is_some() && task.cost.is_none() && task.potential.is_none(),
            "only success is rewarded, which exploration may never find: add a `cost` or a `shaping.potential`",
        ),
        (
            depends_on_time(&get_cost(&symbolic))
                && !symbolic.evaluate(&plant.sensors).iter().any(depends_on_time),
            "the cost depends on `t`, which no policy sees: make what it follows one of [plant.commands]",
        ),
    ];
    findings.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text.to_owned()).collect()
}

/// What the linearisation at the trim shows about the period, the sensors and the actuators.
pub(super) fn list_linearisation_warnings(
    scenario: &Scenario,
    actuated: &mut ActuatedPlant,
) -> Vec<String> {
    let mut warnings = Vec::new();
    let model = Model::from_scenario(scenario, &Overrides::default());
    if let Ok(analysis) = model.and_then(|model| model.analyse()) {
        let growth = analysis.poles.iter().map(|pole| pole.norm()).fold(0.0, f64::max);
        if growth > MAX_GROWTH_FACTOR {
            warnings.push(format!(
                "near the trim, an error grows {} times in each period: shorten the `period`",
                format_significant(growth)
            ));
        }
        // A lag τ weakens an input's effect on a mode of rate p by the factor 1 + pτ.
        let delayed_growth =
            growth.powf(1.0 + actuated.delay_periods) * (1.0 + growth.ln() * actuated.lag_periods);
        if (1.0..=MAX_GROWTH_FACTOR).contains(&growth) && delayed_growth > MAX_GROWTH_FACTOR {
            warnings.push(format!(
                "near the trim, an error grows {} times before a command acts: shorten the `delay`, the `lag` or the `period`",
                format_significant(delayed_growth)
            ));
        }
        if !analysis.detectable {
            warnings.push("near the trim, the measurements do not show a mode that never decays: add a sensor, if it matters to the task".to_owned());
        }
    }
    // Without a failure set, a plant may return by a large excursion, as a pendulum that swings up does.
    let problem = &scenario.problem;
    if let Some(ratio) = compute_recoverability_ratio(problem, actuated)
        && ratio > 1.0
        && problem.task.failure.is_some()
    {
        warnings.push(format!(
            "by the linearisation, some starts lie {} times as far out as the inputs can bring back: widen their limits, or narrow the `start` ranges",
            format_significant(ratio)
        ));
    }
    warnings
}

pub(super) fn list_case_warnings(scenario: &Scenario) -> Vec<String> {
    let mut warnings = Vec::new();
    for case in &scenario.cases {
        let name = &case.name;
        if !is_within_declared(&case.conditions, &scenario.uncertainty) {
            warnings.push(format!(
                "case \"{name}\" goes beyond [uncertainty], which the design prepares for"
            ));
        }
        if case.conditions.faults.iter().any(|fault| fault.time.min >= scenario.problem.duration())
        {
            warnings.push(format!("case \"{name}\" has a fault after the time limit"));
        }
    }
    warnings
}

fn is_within_declared(case: &Conditions, declared: &Conditions) -> bool {
    let mut ranges = case.ranges.entries().zip(declared.ranges.entries());
    let mut gusts = case.gusts.iter().zip(&declared.gusts);
    let is_declared =
        |fault: &Fault| declared.faults.iter().any(|outer| covers_fault(outer, fault));
    ranges.all(|(inner, outer)| contains_range(outer, inner))
        && case.noise.iter().zip(&declared.noise).all(|(inner, outer)| inner.max <= outer.max)
        && case.dropout.max <= declared.dropout.max
        && gusts.all(|(inner, outer)| inner.standard_deviation <= outer.standard_deviation)
        && case.faults.iter().all(is_declared)
}

fn covers_fault(outer: &Fault, inner: &Fault) -> bool {
    let covers_target = match (outer.target, inner.target) {
        (FaultTarget::Any(max_count), FaultTarget::Any(count)) => count <= max_count,
        (FaultTarget::Any(_), FaultTarget::Input(_)) => true,
        (outer, inner) => outer == inner,
    };
    covers_target && contains_range(&outer.effectiveness.including(1.0), &inner.effectiveness)
}

fn contains_range(outer: &Interval, inner: &Interval) -> bool {
    let tolerance = 1e-9 * (outer.min.abs() + outer.max.abs());
    inner.min >= outer.min - tolerance && inner.max <= outer.max + tolerance
}
