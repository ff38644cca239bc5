//! `gpc`: the gradient perturbation controller.

use trimtab_sim::ProgramController;

use crate::Result;
use crate::synthesis::{ControllerFactory, DesignContext, Requirements};
use crate::tools::regret;

pub(crate) struct GradientPerturbation;

impl ControllerFactory for GradientPerturbation {
    fn name(&self) -> &str {
        "gpc"
    }

    fn description(&self) -> &str {
        "The gradient perturbation controller: the LQR about the trim, plus a response to past disturbances that is learned online."
    }

    fn requirements(&self) -> Requirements {
        Requirements { trim: true, full_state: true, ..Requirements::default() }
    }

    fn build(&self, context: &DesignContext) -> Result<ProgramController> {
        regret::for_scenario(context.scenario)
    }

    fn colour(&self) -> Option<&str> {
        Some("#7a7a00")
    }
}
