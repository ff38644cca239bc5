//! The `trimtab import` command: from an ONNX file to a verified controller file.

use std::path::Path;

use trimtab_codegen::list_onnx_source_paths;

use super::{ImportOptions, Network, Normaliser, RecordedPairs};
use crate::{Controller, Error, Monitor, Result, reject_input_overwrite};

/// The files of an import from ONNX.
#[derive(Clone, Copy, Debug)]
pub struct ImportJob<'a> {
    /// The ONNX file.
    pub model: &'a Path,
    /// The name of the output that holds the actions; by default the first.
    pub output_name: Option<&'a str>,
    /// A file for [`Normaliser::load`], which overrides the normaliser in the options.
    pub normaliser: Option<&'a Path>,
    /// A file for [`RecordedPairs::load`], to verify the controller against.
    pub verify: Option<&'a Path>,
    /// The tolerance of that verification.
    pub tolerance: Option<f64>,
    /// The controller file to write.
    pub output_path: Option<&'a Path>,
}

impl ImportJob<'_> {
    /// Returns the controller, and the largest error that the verification found.
    ///
    /// # Errors
    /// If `output_path` is one of the input files, including side files and included scenarios; or as
    /// [`Controller::import`] and [`Controller::verify`]. Nothing is written then.
    pub fn run(
        &self,
        options: &ImportOptions,
        monitor: &dyn Monitor,
    ) -> Result<(Controller, Option<f64>)> {
        if self.tolerance.is_some() && self.verify.is_none() {
            return Err(Error::input("`tolerance` requires `verify`", "give both, or neither"));
        }
        if let Some(output_path) = self.output_path {
            let mut input_paths = list_onnx_source_paths(self.model);
            input_paths.extend(self.normaliser.into_iter().chain(self.verify).map(Path::to_owned));
            input_paths
                .extend(options.scenario.iter().flat_map(|scenario| scenario.source_paths.clone()));
            reject_input_overwrite([output_path], input_paths)?;
        }
        let network = Network::from_onnx(self.model, self.output_name)?;
        let normaliser = self.normaliser.map(Normaliser::load).transpose()?;
        let options = ImportOptions {
            normaliser: normaliser.or(options.normaliser.clone()),
            ..options.clone()
        };
        let controller = Controller::import(&network, &options)?;
        let verify = |path| controller.verify(&RecordedPairs::load(path)?, self.tolerance);
        let largest_error = self.verify.map(verify).transpose()?;
        self.output_path
            .map(|output_path| controller.save_monitored(output_path, monitor))
            .transpose()?;
        Ok((controller, largest_error))
    }
}
