//! The list of controller kinds.

use super::ControllerFactory;
use super::kinds::{adaptive, gpc, inner_loop, meta, policy};
use crate::controller::layout::{REFERENCE_NAME, is_valid_controller_name};
use crate::{Error, Result};

/// In a list of controllers, this name alone stands for every kind.
const ALL: &str = "all";

/// The controller kinds that a run can build, from the plainest to the most capable. A report's headline is about the
/// last kind of its run that is not privileged.
pub struct Registry {
    factories: Vec<Box<dyn ControllerFactory>>,
}

impl Default for Registry {
    /// The built-in kinds.
    fn default() -> Self {
        Self {
            factories: vec![
                Box::new(policy::BarePolicy),
                Box::new(gpc::GradientPerturbation),
                Box::new(inner_loop::FIXED_GAIN),
                Box::new(inner_loop::INTEGRATOR),
                Box::new(inner_loop::L1),
                Box::new(inner_loop::MRAC),
                Box::new(inner_loop::INDIRECT),
                Box::new(policy::RANDOMIZED_PARAMETERS),
                Box::new(meta::META_PARAMETERS),
                Box::new(policy::RANDOMIZED),
                Box::new(meta::META),
                Box::new(inner_loop::AC_RL),
                Box::new(adaptive::Adaptive),
                Box::new(adaptive::Oracle),
            ],
        }
    }
}

impl Registry {
    /// Appends a kind.
    ///
    /// # Errors
    /// If its name is taken or reserved, or is not made of lowercase letters, digits and `-`.
    pub fn register(&mut self, factory: impl ControllerFactory + 'static) -> Result<()> {
        let name = factory.name();
        let is_taken = self.list_names().chain([ALL, REFERENCE_NAME]).any(|taken| taken == name);
        if is_taken || !is_valid_controller_name(name) {
            return Err(Error::input(
                format!("`{name:.60}` cannot name a controller kind"),
                "use up to 60 lowercase letters, digits and `-`, and a name that is not yet taken",
            ));
        }
        self.factories.push(Box::new(factory));
        Ok(())
    }

    /// The kinds, in order.
    pub fn iter(&self) -> impl Iterator<Item = &dyn ControllerFactory> {
        self.factories.iter().map(Box::as_ref)
    }

    /// The names of the kinds, in order.
    pub fn list_names(&self) -> impl Iterator<Item = &str> {
        self.iter().map(ControllerFactory::name)
    }

    /// The kinds with these `names`, in any letter case, or every kind for `all`. They keep the registry's order.
    ///
    /// # Errors
    /// If a name is unknown, or there is none.
    pub fn find_kinds(&self, names: &[String]) -> Result<Vec<&dyn ControllerFactory>> {
        let names: Vec<_> = names.iter().map(|name| name.trim().to_lowercase()).collect();
        if names == [ALL] {
            return Ok(self.iter().collect());
        }
        if names.is_empty() {
            return Err(Error::input("the list of controllers is empty", "name at least one"));
        }
        if let Some(name) = names.iter().find(|name| !self.list_names().any(|known| known == *name))
        {
            return Err(Error::input(
                format!("there is no controller `{name:.40}`"),
                format!("use some of {}", self.list_names().collect::<Vec<_>>().join(", ")),
            ));
        }
        Ok(self.iter().filter(|kind| names.iter().any(|name| name == kind.name())).collect())
    }
}
