//! Policies without adaptation: trained on the nominal plant, or with domain randomisation.

use trimtab_control::policies;
use trimtab_scenario::training::TrainingProfile;
use trimtab_sim::{Conditions, Goal, PolicyWrapper, Problem, ProgramController, TrainingTask};

use crate::controller::POLICY_NAME;
use crate::synthesis::{ControllerFactory, DesignContext, OptionUsage, Requirements};
use crate::{Options, Result, Scenario};

/// A network from the measurements to the inputs, within the plant's full input limits.
pub(crate) fn build_bare_wrapper(problem: &Problem) -> PolicyWrapper {
    policies::build_bare_policy(problem, &problem.plant.input_limits())
}

pub(crate) struct BarePolicy;

impl ControllerFactory for BarePolicy {
    fn name(&self) -> &str {
        POLICY_NAME
    }

    fn description(&self) -> &str {
        "The bare policy, trained on the nominal plant."
    }

    fn requirements(&self) -> Requirements {
        Requirements::default()
    }

    fn build(&self, context: &DesignContext) -> Result<ProgramController> {
        context.get_bare_policy().cloned()
    }

    fn colour(&self) -> Option<&str> {
        Some("#d55e00")
    }

    fn is_default(&self) -> bool {
        true
    }

    fn get_option_usage(&self, _: &Scenario, options: &Options) -> OptionUsage {
        OptionUsage::for_bare_policy(options)
    }
}

/// The part of the declared uncertainty that a training samples.
#[derive(Clone, Copy)]
pub(super) enum Randomization {
    ParametersOnly,
    AllRanges,
}

impl Randomization {
    pub(super) fn build_conditions(self, scenario: &Scenario) -> Vec<Conditions> {
        let Scenario { problem, uncertainty, .. } = scenario;
        match self {
            Self::ParametersOnly => vec![uncertainty.to_parameters_only(problem)],
            Self::AllRanges => uncertainty.build_randomization_mixture(problem),
        }
    }

    /// Trains the network of `wrapper` over these plants.
    pub(super) fn train(
        self,
        context: &DesignContext,
        name: &str,
        wrapper: &PolicyWrapper,
    ) -> Result<ProgramController> {
        let problem = &context.scenario.problem;
        let conditions = &self.build_conditions(context.scenario);
        let task = TrainingTask { problem, conditions, wrapper, goal: Goal::Reach };
        context.train(name, &task, TrainingProfile::Robust)
    }
}

pub(crate) struct RandomizedPolicy {
    name: &'static str,
    description: &'static str,
    colour: &'static str,
    randomization: Randomization,
}

pub(crate) const RANDOMIZED_PARAMETERS: RandomizedPolicy = RandomizedPolicy {
    name: "randomized-parameters",
    description: "A policy trained over the declared ranges of the parameters alone.",
    colour: "#f2c078",
    randomization: Randomization::ParametersOnly,
};

pub(crate) const RANDOMIZED: RandomizedPolicy = RandomizedPolicy {
    name: "randomized",
    description: "A policy trained over all the declared ranges.",
    colour: "#e69f00",
    randomization: Randomization::AllRanges,
};

impl ControllerFactory for RandomizedPolicy {
    fn name(&self) -> &str {
        self.name
    }

    fn description(&self) -> &str {
        self.description
    }

    fn requirements(&self) -> Requirements {
        Requirements::default()
    }

    fn build(&self, context: &DesignContext) -> Result<ProgramController> {
        self.randomization.train(context, self.name, &build_bare_wrapper(&context.scenario.problem))
    }

    fn colour(&self) -> Option<&str> {
        Some(self.colour)
    }

    fn get_option_usage(&self, _: &Scenario, options: &Options) -> OptionUsage {
        OptionUsage::for_robust_training(options)
    }
}
