//! A linear plant, from a file, from entries or from a scenario.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use trimtab_graph::Function;
use trimtab_linear::{ContinuousSystem, Matrix, Time};

use super::keys::{Format, Keys, list_unknown_names};
use super::matrices::{fit_rows, fit_shape};
use super::{Arrays, Entry, Overrides, linearised, noise};
use crate::{Builtin, Error, Monitor, Result, Scenario, reject_input_overwrite};
use trimtab_support::validate::check_count_range;

const MAX_STATES: u64 = 4096;
/// From so many states, a matrix equation takes long enough to be a stage of the progress display.
const SLOW_STATE_COUNT: usize = 256;

/// A linear plant, with whatever else its file holds. `docs/guides/linear.md` lists the keys.
#[derive(Clone)]
pub struct Model {
    /// The time domain.
    pub time: Time,
    /// What was assumed in reading it.
    pub notes: Vec<String>,
    pub(crate) arrays: Arrays,
    pub(super) keys: Keys,
    pub(crate) a: Matrix,
    /// The states after these are those of a scenario's actuators.
    pub(crate) plant_state_count: usize,
    /// Seconds between steps, if it is known.
    pub(crate) period: Option<f64>,
    /// The scenario that it is the linearisation of.
    pub(crate) scenario: Option<Scenario>,
    /// The cached result of [`get_target`](Self::get_target).
    pub(super) target: OnceLock<Function>,
    /// The files that it was read from.
    pub(crate) source_paths: Vec<PathBuf>,
}

impl Model {
    /// Reads a file of matrices, or linearises a scenario's file or a built-in one. `overrides` replace its
    /// entries, and a method that does not use one of them fails.
    ///
    /// # Errors
    /// If it cannot be read, or as [`new`](Self::new).
    pub fn open(path: impl AsRef<Path>, overrides: &Overrides) -> Result<Self> {
        let path = path.as_ref();
        let has_extension = |expected: &str| {
            path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(expected))
        };
        if !path.is_file() && Builtin::find(&path.to_string_lossy()).is_ok() {
            return Self::from_scenario(&Scenario::load(path)?, overrides);
        }
        let arrays = Arrays::load(path)?;
        let has_scenario_key = arrays.get_entry("plant").or(arrays.get_entry("include")).is_some();
        if has_extension("toml") && has_scenario_key && arrays.get_entry("A").is_none() {
            return Self::from_scenario(&Scenario::load(path)?, overrides);
        }
        let format = match (has_extension("mat"), has_extension("npz")) {
            (true, _) => Format::Matlab,
            (_, true) => Format::Numpy,
            _ => Format::Written,
        };
        let source_paths = vec![std::path::absolute(path).unwrap_or(path.to_owned())];
        Ok(Self { source_paths, ..Self::from_entries(arrays, overrides, format)? })
    }

    /// The plant in these entries. With `sample`, a continuous one is sampled at that period.
    ///
    /// # Errors
    /// If `A` or the time domain is missing or invalid.
    pub fn new(arrays: Arrays) -> Result<Self> {
        Self::with_overrides(arrays, &Overrides::default())
    }

    /// The plant in `arrays`, with `overrides` as in [`open`](Self::open).
    ///
    /// # Errors
    /// As [`new`](Self::new).
    pub fn with_overrides(arrays: Arrays, overrides: &Overrides) -> Result<Self> {
        Self::from_entries(arrays, overrides, Format::Written)
    }

    /// The scenario's sampled plant with its lags and its delay, linearised at its trim.
    ///
    /// # Errors
    /// If an override is invalid.
    pub fn from_scenario(scenario: &Scenario, overrides: &Overrides) -> Result<Self> {
        let mut arrays = linearised::build_arrays(scenario)?;
        let mut keys = Keys::default();
        let overrides = overrides.to_arrays();
        let shape = arrays.require_matrix("B")?.shape();
        // These defaults only hold together with the entries that `overrides` replace.
        for (default, replaced) in [("S", "Q"), ("S", "R"), ("W", "G")] {
            overrides.get_entry(replaced).inspect(|_| arrays.remove(default));
        }
        keys.apply_arguments(&mut arrays, &overrides)?;
        let model = Self::build(arrays, keys)?;
        if model.time != Time::Discrete || model.period != Some(scenario.problem.plant.period) {
            return Err(Error::input(
                "a scenario's plant is sampled at its period",
                "leave `time`, `dt` and `Ts` out",
            ));
        }
        fit_shape("A", model.a.clone(), (shape.0, shape.0))?;
        fit_shape("B", model.get_input_matrix()?, shape)?;
        Ok(Self {
            notes: Vec::from_iter(linearised::describe_actuator_states(scenario)),
            plant_state_count: scenario.problem.plant.states.len(),
            source_paths: scenario.source_paths.clone(),
            scenario: Some(scenario.clone()),
            ..model
        })
    }

    /// Checks that no output is one of the model's files, one of `other_inputs`, or another output.
    pub(crate) fn check_outputs(&self, outputs: &[&Path], other_inputs: &[&Path]) -> Result<()> {
        let absolute = |path: &Path| std::path::absolute(path).unwrap_or(path.to_owned());
        for (index, output) in outputs.iter().enumerate() {
            if outputs[..index].iter().any(|earlier| absolute(earlier) == absolute(output)) {
                let message = format!("two outputs have the path {}", output.display());
                return Err(Error::input(message, "give each a file of its own"));
            }
        }
        let inputs = self.source_paths.iter().map(PathBuf::as_path);
        reject_input_overwrite(outputs, inputs.chain(other_inputs.iter().copied()))
    }

    /// Runs `work`, as a stage of `monitor` if the model is large.
    pub fn run_stage<T>(&self, stage: &str, monitor: &dyn Monitor, work: impl FnOnce() -> T) -> T {
        if self.a.nrows() < SLOW_STATE_COUNT {
            return work();
        }
        monitor.begin(stage, 1);
        let result = work();
        monitor.advance(1);
        result
    }

    /// The model's notes for `consumer`, which reads the keys `used`. See [`Keys::check_usage`].
    pub(crate) fn check_usage(&self, consumer: &str, used: &str) -> Result<Vec<String>> {
        Ok([self.notes.clone(), self.keys.check_usage(consumer, used)?].concat())
    }

    /// A note for each of these keys that the model has.
    pub(crate) fn note_unused(&self, consumer: &str, keys: &[&str]) -> Vec<String> {
        let present = keys.iter().filter(|key| self.arrays.get_entry(key).is_some());
        present.map(|key| format!("{consumer} does not use `{key}`")).collect()
    }

    fn from_entries(mut arrays: Arrays, overrides: &Overrides, format: Format) -> Result<Self> {
        let unknown = list_unknown_names(&arrays).join(", ");
        let mut keys = Keys::exclude_strays(&mut arrays, format);
        keys.apply_arguments(&mut arrays, &overrides.to_arrays())?;
        let mut notes = Vec::from_iter(infer_time(&mut arrays, &keys, format)?);
        if arrays.get_entry("sample").is_some() && !keys.is_argument("sample") {
            notes.push("it has `sample`, so the plant is sampled at that period".to_owned());
        }
        if noise::is_identified(&arrays) {
            noise::add_identified_defaults(&mut arrays)?;
        } else if !unknown.is_empty() {
            notes.push(format!("not used: {unknown:.200}"));
        }
        Ok(Self { notes, ..Self::build(arrays, keys)? })
    }

    fn build(mut arrays: Arrays, keys: Keys) -> Result<Self> {
        let a = arrays.require_matrix("A")?;
        let n = a.nrows();
        check_count_range("states", n as u64, MAX_STATES)?;
        fit_shape("A", a, (n, n))?;
        if arrays
            .get_matrix("E")?
            .is_some_and(|e| e.shape() != (n, n) || e != Matrix::identity(n, n))
        {
            return Err(Error::input(
                format!("{} has an `E`, as in Eẋ = Ax + Bu", arrays.origin),
                "multiply `A` and `B` by its inverse, if that is its meaning, and leave it out",
            ));
        }
        let mut time = resolve_time(&arrays)?.ok_or_else(|| {
            Error::input(
                format!(
                    "{} does not say whether the plant is continuous or discrete",
                    arrays.origin
                ),
                "give `time` as continuous or discrete",
            )
        })?;
        let mut period = get_period(&arrays, &keys, time)?;
        if let Some(sample) = arrays.get_matrix("sample")? {
            let sample = fit_shape("sample", sample, (1, 1))?[(0, 0)];
            discretise(&mut arrays, time, sample)?;
            time = Time::Discrete;
            period = Some(sample);
        }
        Ok(Self {
            time,
            notes: Vec::new(),
            a: arrays.require_matrix("A")?,
            arrays,
            keys,
            plant_state_count: n,
            period,
            scenario: None,
            target: OnceLock::new(),
            source_paths: Vec::new(),
        })
    }
}

/// Replaces `A`, `B` and `G` by those of the plant with its inputs held for `period` seconds.
fn discretise(arrays: &mut Arrays, time: Time, period: f64) -> Result<()> {
    if time == Time::Discrete || period <= 0.0 {
        return Err(Error::input(
            format!("cannot sample this plant every {period} s"),
            "it must be continuous, and the period positive",
        ));
    }
    let a = arrays.require_matrix("A")?;
    let sample = |b: Matrix| ContinuousSystem { a: a.clone(), b }.discretise(period);
    let mut sampled_a = None;
    for name in ["G", "B"] {
        if let Some(input_matrix) = arrays.get_matrix(name)? {
            let sampled = sample(fit_rows(name, input_matrix, a.nrows())?);
            arrays.set(name, Entry::Matrix(sampled.b));
            sampled_a = Some(sampled.a);
        }
    }
    let sampled_a = sampled_a.unwrap_or_else(|| sample(Matrix::zeros(a.nrows(), 0)).a);
    if !sampled_a.is_all_finite() {
        let message = format!("the plant overflows within {period} s");
        return Err(Error::input(message, "sample it faster"));
    }
    arrays.set("A", Entry::Matrix(sampled_a));
    Ok(())
}

/// The period of a discrete plant, if `Ts` or `dt` gives it. MATLAB writes an unknown one as −1.
fn get_period(arrays: &Arrays, keys: &Keys, time: Time) -> Result<Option<f64>> {
    let find = |name: &'static str| Some((name, arrays.get_matrix(name).ok()??));
    let Some((name, given)) = ["Ts", "dt"].into_iter().find_map(find) else { return Ok(None) };
    let is_scalar = given.shape() == (1, 1) && given.is_all_finite();
    let is_consistent = is_scalar && (given[(0, 0)] == 0.0) == (time == Time::Continuous);
    if keys.is_argument(name) && !is_consistent {
        return Err(Error::input(
            format!("`{name}` does not agree with the plant's time domain"),
            "give one number, which is 0 for a continuous plant; to sample one, give `sample`",
        ));
    }
    Ok(Some(given[(0, 0)]).filter(|period| is_consistent && *period > 0.0))
}

/// Where `time` is not given, applies the format's convention. Returns a note on what was assumed.
fn infer_time(arrays: &mut Arrays, keys: &Keys, format: Format) -> Result<Option<String>> {
    let has_period_argument = keys.is_argument("Ts") || keys.is_argument("dt");
    if has_period_argument || matches!(arrays.get_entry("time"), Some(Ok(Entry::Text(_)))) {
        return Ok(None);
    }
    match (resolve_time(arrays)?, format) {
        (Some(Time::Discrete), Format::Matlab) => Err(Error::input(
            format!(
                "{} has `Ts` or `dt`, which may or may not be the period of `A` and `B`",
                arrays.origin
            ),
            "give `time` as continuous or discrete",
        )),
        (Some(Time::Discrete), _) => {
            Ok(Some("it has a sampling time, so `A` and `B` are discrete".to_owned()))
        }
        (None, Format::Matlab) => {
            arrays.set("time", Entry::Text("continuous".to_owned()));
            Ok(Some("it has no `Ts`, so it is continuous, as in MATLAB".to_owned()))
        }
        _ => Ok(None),
    }
}

/// The value of `time`. A numeric entry of that name is a workspace's time vector, and is ignored.
pub(super) fn get_stated_time(arrays: &Arrays) -> Result<Option<Time>> {
    let time = match arrays.get_entry("time") {
        None | Some(Ok(Entry::Matrix(_))) => return Ok(None),
        Some(Ok(Entry::Text(text))) => text.trim().parse().ok(),
        Some(_) => None,
    };
    time.map(Some).ok_or_else(|| {
        Error::input(
            format!("{}: `time` is not known", arrays.origin),
            "it must be continuous or discrete",
        )
    })
}

/// The time domain from `time`, or else from a sampling time, which is 0 for a continuous plant.
fn resolve_time(arrays: &Arrays) -> Result<Option<Time>> {
    if let Some(time) = get_stated_time(arrays)? {
        return Ok(Some(time));
    }
    let period = arrays
        .get_matrix("Ts")?
        .map_or_else(|| arrays.get_matrix("dt"), |period| Ok(Some(period)))?;
    Ok(period
        .map(|period| if period.norm_max() == 0.0 { Time::Continuous } else { Time::Discrete }))
}
