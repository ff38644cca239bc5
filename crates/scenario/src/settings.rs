//! The optional sections, which configure training, the built-in controllers and the study.

use trimtab_control::model_reference::ModelReferenceSettings;
use trimtab_control::online::GpcSettings;
use trimtab_graph::Function;
use trimtab_sim::Problem;
use trimtab_support::{Location, Result};

use crate::model_reference::ModelReferenceReader;
use crate::schema::{self, Item, read_optional};
use crate::scope::Scope;
use crate::source::Source;
use crate::task::count_steps;
use crate::training::TrainingProfiles;

/// The largest number of episodes for each case.
pub const MAX_EPISODES: u64 = 100_000_000;
const DEFAULT_EPISODES: u64 = 2000;
const MAX_SUBSTEPS: f64 = 10_000.0;
const MAX_GPC_STEPS: u64 = 1024;

/// The values of a scenario's optional sections.
#[derive(Clone)]
pub struct ScenarioSettings {
    /// The `[training]` section.
    pub training: TrainingProfiles,
    /// The keys of `[ac-rl]` that configure the inner loops.
    pub model_reference: ModelReferenceSettings,
    /// `ac-rl.outer`: the outer loop's inputs as a function of a point; `None` if it is to be trained.
    pub outer_loop: Option<Function>,
    /// `ac-rl.headroom`: the fraction of each input's range that the reference policy may not use.
    pub headroom: Option<f64>,
    /// The `[gpc]` section.
    pub gpc: GpcSettings,
    /// `study.controllers`; `None` selects the default controllers.
    pub controllers: Option<ControllerList>,
    /// `study.episodes`: the number of episodes for each case.
    pub episodes: u64,
}

/// The value of `study.controllers`. A job checks the names against its registry of controller kinds.
#[derive(Clone)]
pub struct ControllerList {
    /// The names, as written.
    pub names: Vec<String>,
    /// The location of the list, for errors.
    pub location: Location,
}

/// Gives `problem` the fixed integration steps that `file` sets, and turns off their error control.
pub(crate) fn apply_integration_steps(
    source: &Source,
    file: &schema::File,
    problem: &mut Problem,
) -> Result<()> {
    let period = problem.plant.period;
    let read_substeps = |item: &Item| -> Result<u32> {
        let is_valid = |step| step > 0.0 && count_steps(period, step) <= MAX_SUBSTEPS;
        let step =
            source.read_number(item, "at least a ten-thousandth of the period", &is_valid)?;
        Ok(count_steps(period, step) as u32)
    };
    if let Some(item) = &file.training.integration_step {
        problem.coarse_substeps = read_substeps(item)?;
        problem.tolerances.coarse = None;
    }
    if let Some(item) = &file.study.integration_step {
        problem.fine_substeps = read_substeps(item)?;
        problem.tolerances.fine = None;
    }
    Ok(())
}

pub(crate) fn build_settings(
    source: &Source,
    file: &schema::File,
    scope: &Scope,
    problem: &Problem,
) -> Result<ScenarioSettings> {
    let reader = ModelReferenceReader { source, file, scope, problem };
    Ok(ScenarioSettings {
        training: TrainingProfiles::read(source, &file.training, problem.plant.inputs.len())?,
        model_reference: reader.read_settings()?,
        outer_loop: reader.read_outer_loop()?,
        headroom: read_optional(&file.ac_rl.headroom, |item| {
            source.read_number(item, "at least 0 and under 1", &|value| (0.0..1.0).contains(&value))
        })?,
        gpc: read_gpc_settings(source, &file.gpc)?,
        controllers: file.study.controllers.as_ref().map(|list| ControllerList {
            names: list.get_ref().clone(),
            location: source.get_location(list.span()),
        }),
        episodes: read_optional(&file.study.episodes, |item| {
            source.read_count(item, 1..=MAX_EPISODES)
        })?
        .unwrap_or(DEFAULT_EPISODES),
    })
}

fn read_gpc_settings(source: &Source, section: &schema::Gpc) -> Result<GpcSettings> {
    let read_step_count = |item: &Item| Ok(source.read_count(item, 1..=MAX_GPC_STEPS)? as usize);
    let read_positive = |item: &Item| source.read_positive(item);
    Ok(GpcSettings {
        horizon: read_optional(&section.horizon, read_step_count)?,
        memory: read_optional(&section.memory, read_step_count)?,
        step: read_optional(&section.step, read_positive)?,
        radius: read_optional(&section.radius, read_positive)?,
    })
}
