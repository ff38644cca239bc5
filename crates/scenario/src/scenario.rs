//! A validated scenario, and the ways to load one.

use std::io;
use std::path::{Path, PathBuf};

use trimtab_sim::{Conditions, Problem};
use trimtab_support::files::write_atomically;
use trimtab_support::{Error, Result};

use crate::diagnostics::{LocatedError, describe_problem_error};
use crate::source::{Source, read_text};
use crate::{Builtin, ScenarioSettings, conditions, include, plant, settings, task, vectors};

/// A named set of conditions, which is one row of a study's report.
#[derive(Clone, Debug)]
pub struct Case {
    /// The row's label.
    pub name: String,
    /// The ranges that the case's episodes are sampled from.
    pub conditions: Conditions,
}

/// A validated scenario.
#[derive(Clone)]
pub struct Scenario {
    /// The stem of the file's name, or the name of the built-in scenario.
    pub name: String,
    /// The heading of reports.
    pub title: String,
    /// The rows of the report.
    pub cases: Vec<Case>,
    /// The TOML text, with every included file merged in.
    pub text: String,
    /// The absolute paths of the scenario's file and of the files that it includes.
    pub source_paths: Vec<PathBuf>,
    /// The nominal plant and its task, with the trim and the integration steps.
    pub problem: Problem,
    /// The declared ranges, which are all that a design may know about the cases.
    pub uncertainty: Conditions,
    /// The settings of training, of the built-in controllers and of the study.
    pub settings: ScenarioSettings,
    /// The error of [`require_trim`](Self::require_trim).
    trim_error: Option<LocatedError>,
}

impl Scenario {
    /// The JSON Schema of scenario files.
    pub const SCHEMA: &str = include_asset!("docs/scenario.schema.json");

    /// Reads the file at `path` or, if there is no such file, the built-in scenario of that name.
    ///
    /// # Errors
    /// If the file cannot be read, or as [`parse`](Self::parse).
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        Self::load_path(path.as_ref())
    }

    fn load_path(path: &Path) -> Result<Self> {
        let file_name = path.display().to_string();
        if !path.is_file()
            && let Ok(builtin) = Builtin::find(&file_name)
        {
            return Self::parse(builtin.name, builtin.text);
        }
        let text = read_text(path).map_err(|cause| {
            let choices = Builtin::describe_choices();
            let help = match cause.kind() {
                io::ErrorKind::InvalidData => "save it as UTF-8".to_owned(),
                _ => format!("give the path of a TOML file, or a name: {choices}"),
            };
            Error::input(format!("cannot read the scenario {file_name}: {cause}"), help)
        })?;
        let mut scenario = Self::parse(&file_name, &text)?;
        scenario.source_paths.insert(0, std::path::absolute(path).unwrap_or(path.to_owned()));
        Ok(scenario)
    }

    /// Parses `text`, the content of the file `file_name`. Included paths are relative to that file.
    ///
    /// # Errors
    /// [`Error::Scenario`] for the first mistake. A plant without a stabilisable equilibrium is no
    /// mistake: see [`require_trim`](Self::require_trim).
    pub fn parse(file_name: &str, text: &str) -> Result<Self> {
        let included = include::read_included_files(file_name, text)?;
        let source = Source::new(file_name, text, &included);
        let (mut file, text) = include::merge_files(&source)?;
        vectors::expand_vectors(&source, &mut file)?;
        let period = source.read_positive(&file.task.period)?;
        let (plant, scope) = plant::build_plant(&source, &file.plant, period)?;
        let task = task::build_task(&source, &file, &scope, period)?;

        let locate_error = |error: &_| describe_problem_error(&source, &file.plant, error, None);
        let mut problem =
            Problem::new(plant, task).map_err(|error| locate_error(&error).to_error())?;
        let trim_error = problem.trim_error.as_ref().map(locate_error);
        task::check_finite(&source, &file, &problem)?;
        let (uncertainty, cases) = conditions::build_conditions(&source, &file, &problem, &scope)?;
        refine_substeps(&mut problem, &uncertainty, &cases);
        settings::apply_integration_steps(&source, &file, &mut problem)?;
        let settings = settings::build_settings(&source, &file, &scope, &problem)?;

        let stem = Path::new(file_name).file_stem();
        let name = stem.map_or("scenario".into(), |stem| stem.to_string_lossy().into_owned());
        let title = file.title.unwrap_or_else(|| name.clone());
        let source_paths = included.into_iter().filter_map(|file| file.path).collect();
        Ok(Self {
            name,
            title,
            cases,
            text,
            source_paths,
            problem,
            uncertainty,
            settings,
            trim_error,
        })
    }

    /// Parses the `text` of a scenario that has no file. The default `name` is a checksum of `text`, so that
    /// two such scenarios have different output directories.
    ///
    /// # Errors
    /// As [`parse`](Self::parse), or if `name` is not a valid directory name.
    pub fn parse_named(name: Option<&str>, text: &str) -> Result<Self> {
        let default_name = format!("scenario-{:08x}", crc32fast::hash(text.as_bytes()));
        let name = name.unwrap_or(&default_name);
        if Path::new(name).file_name() != Some(name.as_ref()) {
            let help = "it names the default output directory, so it cannot be empty or a path";
            return Err(Error::input(format!("`{name:.60}` cannot be a scenario's name"), help));
        }
        Ok(Self { name: name.to_owned(), ..Self::parse(name, text)? })
    }

    /// Writes [`text`](Self::text) to `path`, atomically.
    ///
    /// # Errors
    /// If the file cannot be written.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        write_atomically(path.as_ref(), self.text.as_bytes())
    }

    /// Checks that the plant has a stabilisable equilibrium. Call it before any use of `problem.trim` as an
    /// equilibrium, or of the linearisation there.
    ///
    /// # Errors
    /// [`Error::Scenario`] with the reason, located at the state or input that it concerns.
    pub fn require_trim(&self) -> Result<()> {
        self.trim_error.as_ref().map_or(Ok(()), |error| Err(error.to_error()))
    }

    /// The case with this number, counted from 1, or else with this name.
    ///
    /// # Errors
    /// If there is no such case.
    pub fn find_case(&self, name_or_number: &str) -> Result<&Case> {
        let index = name_or_number.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
        let by_number = index.and_then(|index| self.cases.get(index));
        by_number.or(self.cases.iter().find(|case| case.name == name_or_number)).ok_or_else(|| {
            Error::input(
                format!("the scenario has no case `{name_or_number:.60}`"),
                format!("give a case's name, or a number from 1 to {}", self.cases.len()),
            )
        })
    }
}

/// Refines both integration steps for `uncertainty`, but only the study's step for `cases`: training and the
/// controllers' models must not depend on the cases.
fn refine_substeps(problem: &mut Problem, uncertainty: &Conditions, cases: &[Case]) {
    problem.refine_substeps_for(uncertainty);
    let coarse_substeps = problem.coarse_substeps;
    cases.iter().for_each(|case| problem.refine_substeps_for(&case.conditions));
    problem.coarse_substeps = coarse_substeps;
}
