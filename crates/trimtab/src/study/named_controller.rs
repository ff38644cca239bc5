//! A controller as a study sees it.

use std::sync::Arc;

use trimtab_sim::{Plant, ProgramController};

use crate::{Controller, Description, Result};

/// A controller with the name under which a study reports it.
#[derive(Clone)]
pub struct NamedController {
    pub(super) name: String,
    pub(super) signals: Description,
    pub(super) implementation: Implementation,
    /// A sentence for the report; may be empty.
    pub(super) summary: String,
    pub(super) colour: Option<String>,
}

#[derive(Clone)]
pub(super) enum Implementation {
    Program(ProgramController),
    /// Any other code, such as a planner. It is assumed to be slow, so a study measures no regret for it.
    Custom(Arc<dyn trimtab_sim::Controller>),
}

impl NamedController {
    /// A compiled controller. Each episode starts from its initial state, whatever state it is in.
    pub fn new(name: &str, controller: &Controller) -> Self {
        let implementation = Implementation::Program(controller.program.clone());
        Self::with_implementation(name, controller.description().clone(), implementation)
    }

    /// A controller that is not a program, and so cannot be saved or exported. It takes these `signals`.
    pub fn from_custom(
        name: &str,
        signals: Description,
        controller: Arc<dyn trimtab_sim::Controller>,
    ) -> Self {
        Self::with_implementation(name, signals, Implementation::Custom(controller))
    }

    fn with_implementation(
        name: &str,
        signals: Description,
        implementation: Implementation,
    ) -> Self {
        Self {
            name: name.to_owned(),
            signals,
            implementation,
            summary: String::new(),
            colour: None,
        }
    }

    /// Sets the sentence that describes it in the report, and the CSS colour of its curves.
    #[must_use]
    pub fn with_legend(self, summary: &str, colour: Option<&str>) -> Self {
        Self { summary: summary.to_owned(), colour: colour.map(str::to_owned), ..self }
    }

    /// A copy for `plant`, if its signals, units, period and limits fit.
    pub(super) fn bind_to_plant(&self, plant: &Plant) -> Result<Self> {
        let mut bound = self.clone();
        if let Implementation::Program(program) = &mut bound.implementation {
            program.is_privileged = self.signals.is_privileged_for(plant);
        }
        self.signals.check_fits_plant(plant, bound.as_controller().is_privileged())?;
        Ok(bound)
    }

    pub(super) fn as_controller(&self) -> &dyn trimtab_sim::Controller {
        match &self.implementation {
            Implementation::Program(program) => program,
            Implementation::Custom(controller) => controller.as_ref(),
        }
    }

    pub(super) fn as_program(&self) -> Option<&ProgramController> {
        match &self.implementation {
            Implementation::Program(program) => Some(program),
            Implementation::Custom(_) => None,
        }
    }
}
