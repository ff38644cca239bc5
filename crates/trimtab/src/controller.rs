//! A finished controller, which runs one step at a time.

pub(crate) mod archive;
pub(crate) mod description;
mod file;
pub(crate) mod layout;
pub(crate) mod limits;

use std::fmt::Display;
use std::path::{Path, PathBuf};

use archive::archive_controller_file;
use trimtab_sim::{Diagnostic, Plant, ProgramController, Variation};
use trimtab_support::files::{
    is_controller_file, read_limited, reject_input_overwrite, write_atomically,
};

use crate::{Description, Error, Monitor, Result, Silent, Status};

/// The name of a policy that has no adaptive loop under it.
pub(crate) const POLICY_NAME: &str = "policy";
const MAX_FILE_BYTES: u64 = 1 << 29;
/// Controllers with these names are solved for in moments, and so are not archived when replaced.
const UNTRAINED_NAMES: [&str; 2] = ["lqr", "lqg"];

/// For each diagnostic that is an estimate: its index among the diagnostics, and its name.
type EstimateNames = Vec<(usize, String)>;

/// A controller and its state. It takes raw measurements, and gives inputs in actuator units.
#[derive(Clone, Debug)]
pub struct Controller {
    description: Description,
    pub(crate) program: ProgramController,
    estimate_names: EstimateNames,
    /// The program's registers, with the state first.
    memory: Vec<f32>,
    u: Vec<f32>,
    source_path: Option<PathBuf>,
    /// The files that it was derived from, which saving it must not replace.
    pub(crate) input_paths: Vec<PathBuf>,
}

impl Controller {
    pub(crate) fn new(description: Description, program: ProgramController) -> Self {
        let mut controller = Self {
            description,
            estimate_names: Vec::new(),
            memory: vec![0.0; program.step.as_f32().register_count as usize],
            u: vec![0.0; program.input_count],
            program,
            source_path: None,
            input_paths: Vec::new(),
        };
        controller.reset();
        controller
    }

    /// Labels a `program` that was built for `plant` with that plant's signals, limits and period.
    pub fn for_plant(name: &str, plant: &Plant, program: ProgramController) -> Self {
        let labels = Variation::create_labels(plant);
        let labels: Vec<_> = labels.entries().collect();
        let name_estimate = |(index, diagnostic): (usize, &Diagnostic)| match *diagnostic {
            Diagnostic::Estimate(entry) => Some((index, labels[entry].name.clone())),
            Diagnostic::Gain(row, column) => {
                Some((index, format!("gain.{}.{}", row + 1, column + 1)))
            }
            Diagnostic::VarianceRatio(_) | Diagnostic::Regressor(_) => None,
        };
        let estimate_names =
            program.diagnostics.iter().enumerate().filter_map(name_estimate).collect();
        let description = Description::for_plant(name, plant, program.is_privileged);
        Self { estimate_names, ..Self::new(description, program) }
    }

    pub(crate) fn with_name(mut self, name: &str) -> Self {
        name.clone_into(&mut self.description.name);
        self
    }

    /// Reads a controller file. The controller starts in its initial state.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged, or comes from a later version.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = read_limited(path, MAX_FILE_BYTES).map_err(|error| error.to_string());
        bytes
            .and_then(|bytes| Self::decode(&bytes))
            .map(|controller| controller.with_source_path(path))
            .map_err(|cause| build_load_error(&path.display(), &cause))
    }

    /// Reads the `bytes` of a controller file.
    ///
    /// # Errors
    /// If they are damaged, or come from a later version.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Self::decode(bytes).map_err(|cause| build_load_error(&"in these bytes", &cause))
    }

    fn decode(bytes: &[u8]) -> Result<Self, String> {
        let (description, program, estimate_names) = file::decode(bytes)?;
        Ok(Self { estimate_names, ..Self::new(description, program) })
    }

    /// Records the file that it was read from. A job that is given this controller will not overwrite that file.
    #[must_use]
    pub fn with_source_path(self, path: &Path) -> Self {
        Self { source_path: Some(std::path::absolute(path).unwrap_or(path.to_owned())), ..self }
    }

    /// The file that it was loaded from, if any.
    pub fn source_path(&self) -> Option<&Path> {
        self.source_path.as_deref()
    }

    /// Writes a controller file, atomically. A different trained controller at `path` is first copied to
    /// `superseded/N/`, in its job's output directory or else next to it.
    ///
    /// # Errors
    /// If it cannot be written, or `path` is a file that this controller was derived from, or a file of another kind.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_monitored(path, &Silent)
    }

    /// [`save`](Self::save), with a note to `monitor` on where a superseded controller is kept.
    ///
    /// # Errors
    /// As [`save`](Self::save).
    pub fn save_monitored(&self, path: impl AsRef<Path>, monitor: &dyn Monitor) -> Result<()> {
        let path = path.as_ref();
        reject_input_overwrite([path], &self.input_paths)?;
        // A controller never replaces a model, a log or a scenario, whether or not that is a known input.
        let holds_data = path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0);
        if holds_data
            && !is_controller_file(path)
            && path.extension().is_none_or(|extension| extension != "safetensors")
        {
            let message = format!("{} exists and is not a controller file", path.display());
            return Err(Error::input(message, "write to another file, or delete that one first"));
        }
        let bytes = self.to_bytes();
        let is_replaceable = |earlier: Self| {
            UNTRAINED_NAMES.contains(&earlier.description.name.as_str())
                || earlier.to_bytes() == bytes
        };
        if is_controller_file(path) && !Self::load(path).is_ok_and(is_replaceable) {
            archive_controller_file(path, monitor)?;
        }
        write_atomically(path, &bytes)
    }

    /// The content of its controller file.
    pub fn to_bytes(&self) -> Vec<u8> {
        file::encode(&self.description, &self.program, &self.estimate_names)
    }

    /// The controller's signals, period and limits.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Returns to the initial state.
    pub fn reset(&mut self) {
        self.program.to_runtime().reset(&mut self.memory);
    }

    /// The whole state. A controller from the same file continues identically if this is copied into it.
    pub fn state(&mut self) -> &mut [f32] {
        &mut self.memory[..self.program.initial_state.len()]
    }

    /// The name and the value of each estimate at the last step, such as `effectiveness.u1`.
    pub fn estimates(&self) -> impl Iterator<Item = (&str, f32)> {
        let registers = &self.program.get_diagnostic_registers()[1..];
        self.estimate_names.iter().filter_map(|(index, name)| {
            Some((name.as_str(), self.memory[*registers.get(*index)? as usize]))
        })
    }

    /// Rounds the measurements `y` to the precision of [`step`](Self::step). An angle beyond 8,192 rad is first reduced
    /// by whole turns, since single precision would not resolve it to a milliradian.
    pub fn round_measurements(&self, y: impl IntoIterator<Item = f64>) -> Vec<f32> {
        let round = |(index, value): (usize, f64)| {
            let is_angle =
                self.description.measurements.get(index).is_some_and(|signal| signal.angle);
            // From 10¹² rad, double precision has lost the angle too, and the guard rejects the reading.
            let has_many_turns = is_angle && value.abs() > 8192.0 && value.abs() < 1e12;
            (if has_many_turns { value % std::f64::consts::TAU } else { value }) as f32
        };
        y.into_iter().enumerate().map(round).collect()
    }

    /// Computes the inputs for the measurements `y`, in which a lost reading is NaN.
    ///
    /// # Errors
    /// If `y` has the wrong length. The controller's state is then unchanged.
    pub fn step(&mut self, y: &[f32]) -> Result<(&[f32], Status)> {
        let expected = &self.description.measurements;
        if y.len() != expected.len() {
            let names: Vec<_> = expected.iter().map(|signal| signal.name.as_str()).collect();
            return Err(Error::input(
                format!("the controller takes {} measurements, not {}", expected.len(), y.len()),
                format!("they are {:.400}", names.join(", ")),
            ));
        }
        let status = self.program.step_one_lane(&mut self.memory, y, &mut self.u);
        Ok((&self.u, status))
    }

    /// The program, if the controller fits `plant`. With `allow_privileged`, it may also take the true plant.
    pub(crate) fn get_program_for_plant(
        &self,
        plant: &Plant,
        allow_privileged: bool,
    ) -> Result<ProgramController> {
        let is_privileged = allow_privileged && self.description.is_privileged_for(plant);
        self.description.check_fits_plant(plant, is_privileged)?;
        Ok(ProgramController { is_privileged, ..self.program.clone() })
    }
}

fn build_load_error(origin: &dyn Display, cause: &str) -> Error {
    Error::input(
        format!("cannot use the controller {origin}: {cause}"),
        "give a file that `trimtab run`, `trimtab train` or `trimtab import` wrote",
    )
}
