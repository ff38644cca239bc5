//! The `[task]` section, and the states' `start` ranges.

use toml::Spanned;
use trimtab_graph::Function;
use trimtab_sim::{Problem, Success, Task};
use trimtab_support::Result;

use crate::schema::{self, Item, ValueOrTable, read_optional, split_entry};
use crate::scope::Scope;
use crate::source::Source;

const MAX_EPISODE_STEPS: u32 = 1_000_000;
/// The number of starts at which formulas are checked for finite values.
const FINITE_CHECK_SAMPLE_COUNT: usize = 64;

/// `⌈duration/step⌉`, with a tolerance for rounding.
pub(crate) fn count_steps(duration: f64, step: f64) -> f64 {
    (duration / step * (1.0 - 1e-9)).ceil()
}

pub(crate) fn build_task(
    source: &Source,
    file: &schema::File,
    scope: &Scope,
    period: f64,
) -> Result<Task> {
    let section = &file.task;
    let requirement = format!("from one period to {MAX_EPISODE_STEPS} periods, each of {period} s");
    let is_valid =
        |duration| duration >= period && count_steps(duration, period) <= MAX_EPISODE_STEPS.into();
    let steps =
        count_steps(source.read_number(&section.duration, &requirement, &is_valid)?, period);
    if section.success.is_none() && section.cost.is_none() && section.failure.is_none() {
        let help = "give it a `cost`, a `success` condition or a `failure` condition";
        return Err(source.create_error(section.period.span(), "the task has no objective", help));
    }

    let define_scalar = |value| scope.point.define_function(vec![value]);
    let read_condition = |item: &Item| source.read_condition(item, &scope.names).map(define_scalar);
    let read_observation = |item: &Item| {
        let entries = source.read_vector(item, &scope.names)?.entries();
        scope.check_input_free(source, item, &entries)?;
        Ok(scope.point.define_function(entries))
    };
    let read_start = |state: &schema::State| {
        read_optional(&state.start, |item| source.read_interval(item, &scope.constants))
    };
    let shaping = &section.shaping;
    Ok(Task {
        start: file.plant.states.get_ref().values().map(read_start).collect::<Result<_>>()?,
        steps: steps as u32,
        cost: read_optional(&section.cost, |item| source.read_scalar(item, &scope.names))?
            .map(define_scalar),
        success: read_optional(&section.success, |entry| {
            read_success(source, scope, entry, period, steps)
        })?,
        failure: read_optional(&section.failure, read_condition)?,
        potential: read_optional(&shaping.potential, |item| scope.read_input_free(source, item))?
            .map(define_scalar),
        early_termination: read_optional(&shaping.give_up, read_condition)?,
        observation: read_optional(&shaping.observe, read_observation)?,
    })
}

fn read_success(
    source: &Source,
    scope: &Scope,
    entry: &Spanned<ValueOrTable<schema::Success>>,
    period: f64,
    episode_steps: f64,
) -> Result<Success> {
    let (condition, table) = split_entry(entry, |table| &table.when);
    let is_valid = |hold| hold >= 0.0 && count_steps(hold, period) < episode_steps;
    let hold_time = match table.and_then(|table| table.hold.as_ref()) {
        Some(item) => {
            source.read_number(item, "at least 0, and less than the duration", &is_valid)?
        }
        None => 0.0,
    };
    Ok(Success {
        condition: scope
            .point
            .define_function(vec![source.read_condition(&condition, &scope.names)?]),
        hold_steps: count_steps(hold_time, period) as u32,
        at_end: table.is_some_and(|table| table.at_end),
    })
}

/// Rejects a cost, a potential, an observation or a measurement that is not finite at some start, and a condition
/// with an operand that is NaN at every start.
pub(crate) fn check_finite(source: &Source, file: &schema::File, problem: &Problem) -> Result<()> {
    let task = &problem.task;
    let section = &file.task;
    let get_span = |item: &Option<Item>| item.as_ref().map(Item::span);
    let sample_function = |function: &Function| {
        problem.sample_formulas(FINITE_CHECK_SAMPLE_COUNT, |point| point.evaluate(function))
    };
    for (function, item) in [
        (&task.cost, &section.cost),
        (&task.potential, &section.shaping.potential),
        (&task.observation, &section.shaping.observe),
    ] {
        if let (Some(function), Some(item)) = (function, item)
            && !sample_function(function).is_all_finite()
        {
            return Err(source.create_not_finite_error(item.span()));
        }
    }
    let measurements = file.plant.measurements.iter().flat_map(|table| table.get_ref().values());
    for (entry, samples) in measurements.zip(sample_function(&problem.plant.sensors).row_iter()) {
        if !samples.is_all_finite() {
            return Err(source.create_not_finite_error(entry.span()));
        }
    }
    for (condition, span) in [
        (
            task.success.as_ref().map(|success| &success.condition),
            section.success.as_ref().map(Spanned::span),
        ),
        (task.failure.as_ref(), get_span(&section.failure)),
        (task.early_termination.as_ref(), get_span(&section.shaping.give_up)),
    ] {
        let Some(span) = span else { continue };
        let operands = problem.sample_formulas(FINITE_CHECK_SAMPLE_COUNT, |point| {
            point.evaluate_scalar(condition).collect_comparison_operands()
        });
        if operands.row_iter().any(|row| row.iter().all(|value| value.is_nan())) {
            return Err(source.create_not_finite_error(span));
        }
    }
    Ok(())
}
