//! The options of `trimtab explore` that are not fields of [`Settings`].

use std::path::Path;

use trimtab_data::arrays::Arrays;
use trimtab_learn::Algorithm;
use trimtab_support::{Error, Result};

use super::{Goal, Settings};

impl Settings {
    /// Sets the keys `algorithm` and `steps` of [`training`](Self::training), where they are given.
    ///
    /// # Errors
    /// If `training` already has such a key.
    pub fn set_trainer(&mut self, algorithm: Option<Algorithm>, steps: Option<u64>) -> Result<()> {
        let algorithm = algorithm.map(|algorithm| ("algorithm", algorithm.to_string().into()));
        let steps = steps.map(|steps| ("steps", (steps as f64).into()));
        for (key, value) in algorithm.into_iter().chain(steps) {
            if self.training.insert(key.to_owned(), value).is_some() {
                let message = format!("`{key}` is also a key of `training`");
                return Err(Error::input(message, "give it once"));
            }
        }
        Ok(())
    }

    /// Reads the weights for [`Goal::target`] from a file, and protects that file from being overwritten.
    ///
    /// # Errors
    /// If the file cannot be read, or has no entry `target`.
    pub fn load_target(&mut self, path: &Path) -> Result<Vec<f64>> {
        self.input_paths.push(path.to_owned());
        Goal::read_target(&Arrays::load(path)?)
    }
}
