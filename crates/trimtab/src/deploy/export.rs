//! A controller as C, as a Rust crate, or as an ONNX model.
//!
//! ```no_run
//! use trimtab::Controller;
//! use trimtab::export::{Settings, Target};
//!
//! let controller = Controller::load("out/landing/controllers/adaptive.safetensors")?;
//! let exported = controller.export(Target::C, "firmware".as_ref(), &Settings::default())?;
//! println!("{}", exported.summary());
//! # Ok::<(), trimtab::Error>(())
//! ```

use std::path::{Path, PathBuf};

use serde::Serialize;
pub use trimtab_codegen::Target;
use trimtab_codegen::{
    ControllerSpec, GENERATED_MARKER, InputMetadata, Metadata, SelfTestReadings, generate_code,
};
use trimtab_sim::{Purpose, Seed};
use trimtab_support::files::{reject_input_overwrite, write_together};

use crate::deploy::replay::{Recording, ReplayColumns, Source};
use crate::{Actuator, Controller, Description, Error, Result};

const DEFAULT_PREFIX: &str = "controller";
/// A generated file has its marker within this many leading bytes.
const MARKER_SEARCH_BYTES: usize = 512;

/// The options of [`Controller::export`].
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The name of the files and of the crate, and the prefix of the C symbols; by default `controller`.
    pub prefix: Option<String>,
    /// A log whose first rows the self-test replays, instead of generated readings.
    pub log: Option<Source>,
}

/// The files that an export wrote, and the resources that the exported code needs.
#[derive(Clone, Debug, Serialize)]
pub struct ExportReport {
    /// The paths of the files, with the two main ones first.
    pub files: Vec<PathBuf>,
    /// An estimate of the code and the constants on a Cortex-M4F, without the self-test. `None` for ONNX.
    pub flash_bytes: Option<usize>,
    /// The state and the working memory. `None` for ONNX.
    pub ram_bytes: Option<usize>,
    /// Arithmetic operations in a step. An elementary function counts as one.
    pub operations: u64,
}

impl ExportReport {
    /// The main files and the resource figures, one per line.
    pub fn summary(&self) -> String {
        let format_size = |label: &str, bytes: Option<usize>| {
            Some(format!("{label} {:.1} KiB", bytes? as f64 / 1024.0))
        };
        let main_files = self.files.iter().take(2);
        let mut lines: Vec<_> =
            main_files.map(|path| format!("Wrote {}", path.display())).collect();
        lines.extend(format_size("Flash: about", self.flash_bytes));
        lines.extend(format_size("RAM:", self.ram_bytes));
        lines.push(format!("Operations a step: {}", self.operations));
        lines.join("\n")
    }
}

impl Controller {
    /// Writes the controller for `target` into `output_directory`. The C and the Rust compute the same
    /// bits as [`step`](Self::step).
    ///
    /// # Errors
    /// If the prefix or the log is invalid, or a file cannot be written, or would replace one that no export wrote.
    pub fn export(
        &self,
        target: Target,
        output_directory: &Path,
        settings: &Settings,
    ) -> Result<ExportReport> {
        let spec = ControllerSpec {
            program: self.program.to_runtime(),
            metadata: create_metadata(self.description()),
        };
        let mut rng = Seed(0).create_stream(Purpose::Noise, 0);
        let readings = match &settings.log {
            Some(log) => SelfTestReadings::Recorded(read_measurements(self.description(), log)?),
            None => SelfTestReadings::Generated(&mut rng),
        };
        let prefix = settings.prefix.as_deref().unwrap_or(DEFAULT_PREFIX);
        let code = generate_code(&spec, target, prefix, readings)?;

        let paths: Vec<_> =
            code.files.iter().map(|file| output_directory.join(&file.path)).collect();
        let log_path = settings.log.as_ref().and_then(Source::get_path);
        reject_input_overwrite(&paths, self.source_path().into_iter().chain(log_path.as_deref()))?;
        paths.iter().try_for_each(|path| reject_user_file(path))?;
        let contents = code.files.iter().map(|file| file.bytes.as_slice());
        write_together(paths.iter().map(PathBuf::as_path).zip(contents))?;
        Ok(ExportReport {
            files: paths,
            flash_bytes: code.footprint.map(|footprint| footprint.flash_bytes),
            ram_bytes: code.footprint.map(|footprint| footprint.ram_bytes),
            operations: spec.program.step.count_operations(),
        })
    }
}

fn create_metadata(description: &Description) -> Metadata {
    let convert_input = |input: &Actuator| InputMetadata {
        name: input.name.clone(),
        unit: input.unit.clone(),
        min: input.min,
        max: input.max,
    };
    Metadata {
        name: description.name.clone(),
        period: description.period,
        measurements: description.measurements.clone(),
        inputs: description.inputs.iter().map(convert_input).collect(),
    }
}

fn read_measurements(description: &Description, log: &Source) -> Result<Vec<Vec<f32>>> {
    let recording = Recording::read(description, log, &ReplayColumns::default())?;
    Ok(recording.steps.into_iter().map(|step| step.y).collect())
}

/// Fails if `path` is an existing file without the marker of generated files.
fn reject_user_file(path: &Path) -> Result<()> {
    let Ok(bytes) = std::fs::read(path) else { return Ok(()) };
    let header = String::from_utf8_lossy(&bytes[..bytes.len().min(MARKER_SEARCH_BYTES)]);
    if header.contains(GENERATED_MARKER) {
        return Ok(());
    }
    let message = format!("{} exists, and is not from an export", path.display());
    Err(Error::input(message, "choose another output directory, or move that file"))
}
