//! An import from a list of layers, as read from torch or Stable-Baselines3.

use std::path::Path;

use trimtab_support::Result;

use super::{ImportOptions, Layer, Network, Normaliser, Wrappers};
use crate::controller::Controller;

impl Controller {
    /// Imports the network that consists of `layers`, inside `wrappers` if there are any.
    ///
    /// The file at `normaliser_path` replaces the normaliser of `options`.
    ///
    /// # Errors
    /// As [`Network::from_layers`], [`Normaliser::load`] and [`import`](Self::import).
    pub fn import_layers(
        layers: &[Layer],
        mut options: ImportOptions,
        normaliser_path: Option<&Path>,
        wrappers: Option<&Wrappers>,
    ) -> Result<Self> {
        let network = Network::from_layers(layers)?;
        if let Some(path) = normaliser_path {
            options.normaliser = Some(Normaliser::load(path)?);
        }
        match wrappers {
            Some(wrappers) => Self::import_wrapped(&network, &options, wrappers),
            None => Self::import(&network, &options),
        }
    }
}
