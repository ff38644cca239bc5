//! `run`: build every controller of a scenario, study them, and write the report.

use std::cell::OnceCell;
use std::path::Path;

use trimtab_sim::ProgramController;
use trimtab_support::check_interrupted;

use super::check::examine_scenario;
use super::overwrite::{find_earlier_files, reject_changed_inputs};
use super::train::encode_scenario;
use crate::controller::POLICY_NAME;
use crate::controller::layout::{
    REFERENCE_NAME, REPORT, RESULTS, get_controller_path, list_run_paths,
};
use crate::job::output::OutputFile;
use crate::study::example_episode::ExampleEpisode;
use crate::study::report;
use crate::study::simulated::SimulatedStudy;
use crate::synthesis::model_reference::get_given_reference;
use crate::synthesis::selection::{note_unused_options, select_kinds};
use crate::synthesis::{ControllerFactory, DesignContext, Registry};
use crate::{Controller, Monitor, NamedController, Options, Result, Results, Scenario};

/// Trains or designs every controller of the scenario, and evaluates them on its cases. Writes `report.html`,
/// `results.json` and `controllers/NAME.safetensors` to the output directory. An earlier run with other controllers is
/// kept in `superseded/N/`.
///
/// An interrupted job resumes from its checkpoints, and gives the same result as an uninterrupted one.
///
/// # Errors
/// If the options are invalid, an output would replace an input, a computation fails, or the job is interrupted.
/// Earlier output is then intact.
pub fn run(scenario: &Scenario, options: &Options, monitor: &dyn Monitor) -> Result<Results> {
    run_with_registry(&Registry::default(), scenario, options, monitor)
}

/// [`run`], with the controller kinds of `registry`.
///
/// # Errors
/// As [`run`].
pub fn run_with_registry(
    registry: &Registry,
    scenario: &Scenario,
    options: &Options,
    monitor: &dyn Monitor,
) -> Result<Results> {
    options.create_thread_pool()?.install(|| {
        let inputs = options.list_input_paths(scenario);
        let scenario = &*options.apply_algorithm(scenario)?;
        let directory = options.get_output_directory(&scenario.name);
        let kinds = select_kinds(registry, scenario, options)?;
        reject_run_overwrite(scenario, options, &kinds, &directory, &inputs)?;
        note_unused_options(&kinds, scenario, options, monitor);
        let warnings = examine_scenario(scenario, &kinds, monitor)?.warnings;

        let reference_policy = OnceCell::new();
        let context =
            DesignContext::open(scenario, options, &directory, &reference_policy, monitor)?;
        warnings.iter().for_each(|warning| monitor.note(warning));
        let programs = kinds.iter().map(|kind| kind.build(&context)).collect::<Result<Vec<_>>>()?;
        let (results, mut files) = evaluate(&context, &kinds, &programs, warnings)?;
        let reference = reference_policy.get().map(|policy| &policy.program);
        files.extend(reference.map(|program| encode_controller(scenario, REFERENCE_NAME, program)));

        check_interrupted(monitor)?;
        let earlier = find_earlier_files(&directory, registry, scenario, options);
        context.stages.output.replace(&files, &earlier, monitor)?;
        context.stages.checkpoints.discard();
        Ok(results)
    })
}

/// Studies the `programs` that the `kinds` have built. Returns the results, and the files of the run.
fn evaluate(
    context: &DesignContext,
    kinds: &[&dyn ControllerFactory],
    programs: &[ProgramController],
    warnings: Vec<String>,
) -> Result<(Results, Vec<OutputFile>)> {
    let DesignContext { scenario, options, monitor, .. } = *context;
    let name_controller = |(kind, program): (&&dyn ControllerFactory, &ProgramController)| {
        let controller =
            Controller::for_plant(kind.name(), &scenario.problem.plant, program.clone());
        NamedController::new(kind.name(), &controller)
            .with_legend(kind.description(), kind.colour())
    };
    let controllers: Vec<_> = kinds.iter().zip(programs).map(name_controller).collect();
    let episode_count = options.episodes.unwrap_or(scenario.settings.episodes);
    let study = SimulatedStudy::new(scenario, &controllers, options.seed, episode_count)?;
    let mut results = study.evaluate(options.cluster.as_deref(), monitor)?;
    results.warnings = warnings;
    results.training = context.trainings.take();
    results.output_directory.clone_from(&context.stages.output.path);

    monitor.begin("writing the report", 0);
    let example = ExampleEpisode::new(&study, &results);
    results.learned.case.clone_from(&example.case);
    for ((kind, program), trace) in kinds.iter().zip(programs).zip(&example.traces) {
        kind.add_findings(context, program, trace, &mut results);
    }
    let pairs = kinds.iter().zip(programs);
    let mut files: Vec<_> =
        pairs.map(|(kind, program)| encode_controller(scenario, kind.name(), program)).collect();
    files.push(encode_scenario(scenario));
    files.push((RESULTS.into(), results.to_json().into_bytes()));
    files.push((REPORT.into(), report::render_run(&results, &example).into_bytes()));
    Ok((results, files))
}

fn encode_controller(scenario: &Scenario, name: &str, program: &ProgramController) -> OutputFile {
    let controller = Controller::for_plant(name, &scenario.problem.plant, program.clone());
    (get_controller_path(name), controller.to_bytes())
}

/// Checks that the run would not change any of its `inputs`. It may rewrite a given controller with the same bytes.
fn reject_run_overwrite(
    scenario: &Scenario,
    options: &Options,
    kinds: &[&dyn ControllerFactory],
    directory: &Path,
    inputs: &[&Path],
) -> Result<()> {
    let mut outputs = list_run_paths(kinds.iter().map(|kind| kind.name()));
    if !kinds.iter().any(|kind| kind.requirements().reference_policy) {
        outputs.retain(|path| *path != get_controller_path(REFERENCE_NAME));
    }
    let given = [
        (POLICY_NAME, options.policy.as_ref()),
        (REFERENCE_NAME, get_given_reference(scenario, options)),
    ];
    let copies = given
        .into_iter()
        .filter_map(|(name, given)| Some(encode_controller(scenario, name, &given?.program)));
    let known_files: Vec<_> = copies.chain([encode_scenario(scenario)]).collect();
    reject_changed_inputs(directory, outputs, &known_files, inputs)
}
