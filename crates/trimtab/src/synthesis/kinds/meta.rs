//! Meta-learners: a second network corrects the bare policy from the recent history.

use trimtab_control::policies;
use trimtab_sim::ProgramController;

use super::policy::Randomization;
use crate::synthesis::{ControllerFactory, DesignContext, OptionUsage, Requirements};
use crate::{Options, Result, Scenario};

pub(crate) struct MetaLearner {
    name: &'static str,
    description: &'static str,
    colour: &'static str,
    randomization: Randomization,
}

pub(crate) const META_PARAMETERS: MetaLearner = MetaLearner {
    name: "meta-parameters",
    description: "A learned adapter over the bare policy, trained over the ranges of the parameters alone.",
    colour: "#f4b6d2",
    randomization: Randomization::ParametersOnly,
};

pub(crate) const META: MetaLearner = MetaLearner {
    name: "meta",
    description: "A learned adapter over the bare policy and recent history, trained over all the declared ranges.",
    colour: "#cc3399",
    randomization: Randomization::AllRanges,
};

impl ControllerFactory for MetaLearner {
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
        let wrapper =
            policies::build_meta_policy(&context.scenario.problem, context.get_bare_policy()?);
        self.randomization.train(context, self.name, &wrapper)
    }

    fn colour(&self) -> Option<&str> {
        Some(self.colour)
    }

    fn get_option_usage(&self, _: &Scenario, options: &Options) -> OptionUsage {
        OptionUsage::for_bare_policy(options) | OptionUsage::for_robust_training(options)
    }
}
