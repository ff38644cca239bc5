//! Model-reference controllers: a policy controls the nominal model, and an inner loop makes the plant follow it.

use trimtab_control::model_reference::InnerLoop;
use trimtab_sim::{ProgramController, Trace};

use crate::synthesis::model_reference::{convert_design_error, get_given_reference};
use crate::synthesis::{ControllerFactory, DesignContext, OptionUsage, Requirements};
use crate::{Options, Result, Results, Scenario};

pub(crate) struct InnerLoopKind {
    name: &'static str,
    description: &'static str,
    colour: &'static str,
    law: InnerLoop,
}

pub(crate) const FIXED_GAIN: InnerLoopKind = InnerLoopKind {
    name: "fixed-gain",
    description: "The feedback of ac-rl, with adaptation off.",
    colour: "#9467bd",
    law: InnerLoop::FixedGain,
};

pub(crate) const INTEGRATOR: InnerLoopKind = InnerLoopKind {
    name: "integrator",
    description: "Feedback with integral action, about the same reference as ac-rl.",
    colour: "#8c564b",
    law: InnerLoop::Integrator,
};

pub(crate) const L1: InnerLoopKind = InnerLoopKind {
    name: "l1",
    description: "L1 adaptive control, about the same reference as ac-rl.",
    colour: "#bcbd22",
    law: InnerLoop::L1,
};

pub(crate) const MRAC: InnerLoopKind = InnerLoopKind {
    name: "mrac",
    description: "Classical model-reference adaptive control, with a linear reference.",
    colour: "#7f7f7f",
    law: InnerLoop::Mrac,
};

pub(crate) const INDIRECT: InnerLoopKind = InnerLoopKind {
    name: "indirect",
    description: "An algebraic estimator and the inverse of its estimate, about the same reference as ac-rl.",
    colour: "#17becf",
    law: InnerLoop::Indirect,
};

pub(crate) const AC_RL: InnerLoopKind = InnerLoopKind {
    name: "ac-rl",
    description: "A policy controls the nominal model, and an adaptive loop makes the plant follow it.",
    colour: "#009e73",
    law: InnerLoop::AcRl,
};

impl InnerLoopKind {
    fn has_ac_rl_gains(&self) -> bool {
        matches!(self.law, InnerLoop::AcRl | InnerLoop::FixedGain)
    }
}

impl ControllerFactory for InnerLoopKind {
    fn name(&self) -> &str {
        self.name
    }

    fn description(&self) -> &str {
        self.description
    }

    fn requirements(&self) -> Requirements {
        Requirements { trim: true, full_state: true, reference_policy: true }
    }

    fn build(&self, context: &DesignContext) -> Result<ProgramController> {
        let design = context.get_model_reference()?;
        let parameters = match self.has_ac_rl_gains() {
            true => design.get_ac_rl_tuning(context)?.parameters.clone(),
            false => design.tune(context, self.name, self.law)?,
        };
        design.designer.build_controller(self.law, &parameters).map_err(convert_design_error)
    }

    fn colour(&self) -> Option<&str> {
        Some(self.colour)
    }

    fn is_default(&self) -> bool {
        self.has_ac_rl_gains()
    }

    fn get_option_usage(&self, scenario: &Scenario, options: &Options) -> OptionUsage {
        let has_formulas = scenario.settings.outer_loop.is_some();
        OptionUsage {
            policy: options.reference.is_none() && !has_formulas,
            reference: true,
            // The steps also scale the tuning budget.
            steps: true,
            algorithm: get_given_reference(scenario, options).is_none() && !has_formulas,
        }
    }

    fn add_findings(
        &self,
        context: &DesignContext,
        controller: &ProgramController,
        trace: &Trace,
        results: &mut Results,
    ) {
        if !self.has_ac_rl_gains() {
            return;
        }
        let design = context.get_model_reference().expect("`build` has created the design");
        let tuning = design.get_ac_rl_tuning(context).expect("`build` has tuned the gains");
        results.design = Some(tuning.summary.clone());
        if self.law == InnerLoop::AcRl {
            results.learned.gains =
                design.designer.extract_learned_gains(&tuning.parameters, controller, trace);
        }
    }
}
