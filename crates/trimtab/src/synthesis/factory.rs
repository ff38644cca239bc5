//! The interface of a controller kind.

use std::ops::BitOr;

use trimtab_sim::{ProgramController, Trace};

use super::DesignContext;
use crate::{Algorithm, Options, Result, Results, Scenario};

/// A kind of controller that a run can build for a scenario.
pub trait ControllerFactory: Send + Sync {
    /// The name in scenarios, options and results, and of the controller's file: lowercase letters, digits and `-`.
    fn name(&self) -> &str;

    /// One sentence for the report.
    fn description(&self) -> &str;

    /// What the kind needs of a scenario. A run checks this before it does any work.
    fn requirements(&self) -> Requirements;

    /// Designs or trains the controller.
    ///
    /// # Errors
    /// If the design fails, or the job is interrupted.
    fn build(&self, context: &DesignContext) -> Result<ProgramController>;

    /// The CSS colour of its curves in the report. By default the report chooses one.
    fn colour(&self) -> Option<&str> {
        None
    }

    /// Whether a run includes this kind when neither the scenario nor the options list the controllers.
    fn is_default(&self) -> bool {
        false
    }

    /// The options that [`build`](Self::build) uses. A run reports an option that none of its kinds uses.
    fn get_option_usage(&self, _scenario: &Scenario, _options: &Options) -> OptionUsage {
        OptionUsage::default()
    }

    /// Adds findings about the built `controller` to `results`. `trace` is its episode in the report.
    fn add_findings(
        &self,
        _context: &DesignContext,
        _controller: &ProgramController,
        _trace: &Trace,
        _results: &mut Results,
    ) {
    }
}

/// What a controller kind needs of a scenario.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Requirements {
    /// An equilibrium at which the plant can be stabilised.
    pub trim: bool,
    /// Measurements that determine the state.
    pub full_state: bool,
    /// [`DesignContext::get_reference_policy`], which the run saves as `controllers/reference.safetensors`.
    pub reference_policy: bool,
}

/// For each field of [`Options`] that not all kinds use, whether a kind uses it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "the fields are those of `Options`")]
pub struct OptionUsage {
    pub policy: bool,
    pub reference: bool,
    pub steps: bool,
    pub algorithm: bool,
}

impl OptionUsage {
    /// The usage of [`DesignContext::get_bare_policy`].
    pub fn for_bare_policy(options: &Options) -> Self {
        let is_trained = options.policy.is_none();
        Self { policy: true, reference: false, steps: is_trained, algorithm: is_trained }
    }

    /// The usage of training over a range of plants, which always uses PPO.
    pub fn for_robust_training(options: &Options) -> Self {
        Self {
            steps: true,
            algorithm: options.algorithm == Some(Algorithm::Ppo),
            ..Self::default()
        }
    }
}

impl BitOr for OptionUsage {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self {
            policy: self.policy || other.policy,
            reference: self.reference || other.reference,
            steps: self.steps || other.steps,
            algorithm: self.algorithm || other.algorithm,
        }
    }
}
