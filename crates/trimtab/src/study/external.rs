//! A study on plants without equations, with a scenario's faults injected around them.

use trimtab_sim::{BatchPlant, Conditions, FaultInjector, run_closed_loop};
use trimtab_support::validate::check_count_range;

use super::cell::EpisodeStatistics;
use super::derive_study_seed;
use crate::env::MAX_LANES;
use crate::env::interface::{check_controller_fits, check_scenario_fits};
use crate::{Case, Cell, Error, Monitor, NamedController, Result, Results, Scenario, StudyOptions};

const MAX_PLANTS: u64 = 1024;

pub(super) fn evaluate(
    plants: &mut [(String, Box<dyn BatchPlant + '_>)],
    faults: Option<&Scenario>,
    controllers: &[NamedController],
    episode_count: u64,
    options: &StudyOptions,
    monitor: &dyn Monitor,
) -> Result<Results> {
    check_count_range("simulators", plants.len() as u64, MAX_PLANTS)?;
    if options.threads.is_some() {
        return Err(Error::input("an external simulator does not use `threads`", "omit it"));
    }
    for (_, plant) in plants.iter() {
        check_count_range("lanes", plant.lane_count() as u64, MAX_LANES)?;
        let mut interface = plant.get_interface();
        // The faults are injected at the scenario's period, so the controllers must have it too.
        interface.period =
            interface.period.or(faults.map(|scenario| scenario.problem.plant.period));
        for controller in controllers {
            check_controller_fits(&interface, &controller.name, &controller.signals)?;
        }
        faults.map_or(Ok(()), |scenario| check_scenario_fits(&interface, scenario))?;
    }
    let (cases, warnings) = select_cases(faults, options.case.as_deref())?;
    warnings.iter().for_each(|warning| monitor.note(warning));

    let cell_count = plants.len() * cases.len().max(1) * controllers.len();
    monitor.begin("evaluating", episode_count * cell_count as u64);
    let evaluate_case = |plant: &mut dyn BatchPlant, case_name: &str| {
        let cells = controllers.iter().map(|controller| {
            evaluate_cell(plant, case_name, controller, episode_count, options.seed, monitor)
        });
        cells.collect::<Result<Vec<_>>>()
    };
    let mut cells = Vec::new();
    for (name, plant) in plants.iter_mut() {
        let Some(Scenario { problem, .. }) = faults else {
            cells.extend(evaluate_case(plant.as_mut(), name)?);
            continue;
        };
        for case in &cases {
            let case_name = format!("{name}: {}", case.name);
            cells.extend(if case.conditions == Conditions::nominal(&problem.plant) {
                evaluate_case(plant.as_mut(), &case_name)?
            } else {
                evaluate_case(
                    &mut FaultInjector::new(plant.as_mut(), problem, &case.conditions),
                    &case_name,
                )?
            });
        }
    }
    let names: Vec<_> = plants.iter().map(|(name, _)| name.as_str()).collect();
    let results = Results::new(&names.join(", "), controllers, cells, options.seed, episode_count);
    Ok(Results { warnings, ..results })
}

/// The cases of `faults` that can be injected, and a warning for each of the others.
fn select_cases<'a>(
    faults: Option<&'a Scenario>,
    requested: Option<&str>,
) -> Result<(Vec<&'a Case>, Vec<String>)> {
    let Some(scenario) = faults else {
        return match requested {
            Some(_) => Err(Error::input("`case` requires `faults`", "give a scenario as `faults`")),
            None => Ok(Default::default()),
        };
    };
    let cases = match requested {
        Some(case) => vec![scenario.find_case(case)?],
        None => scenario.cases.iter().collect(),
    };
    let can_inject = |case: &&Case| FaultInjector::can_inject(&scenario.problem, &case.conditions);
    let (injected, omitted): (Vec<_>, Vec<_>) = cases.into_iter().partition(can_inject);
    let reason = "parameters, disturbances and gusts cannot be injected into an external simulator";
    if injected.is_empty() {
        let message = format!("no case of `faults` applies: {reason}");
        return Err(Error::input(message, "add a case that changes only actuators and sensors"));
    }
    let warn = |case: &&Case| format!("case \"{}\" is omitted: {reason}", case.name);
    Ok((injected, omitted.iter().map(warn).collect()))
}

fn evaluate_cell(
    plant: &mut dyn BatchPlant,
    case_name: &str,
    controller: &NamedController,
    episode_count: u64,
    seed: u64,
    monitor: &dyn Monitor,
) -> Result<Cell> {
    let lane_count = plant.lane_count();
    let mut statistics = EpisodeStatistics::default();
    for first in (0..episode_count).step_by(lane_count) {
        let episodes = first..episode_count.min(first + lane_count as u64);
        let seed = derive_study_seed(seed);
        let results = run_closed_loop(plant, controller.as_controller(), seed, episodes, &|| {
            monitor.interrupted()
        })?;
        statistics = statistics.with_episodes(&results, first);
        monitor.advance(results.len() as u64);
    }
    Ok(statistics.into_cell(case_name, &controller.name, false))
}
