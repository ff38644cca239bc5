//! What the inner loops share: the reference policy that they follow, and the search for their gains.

use std::cell::OnceCell;

use trimtab_control::evidence::{
    ActuatedPlant, compute_tracking_bound, compute_unmatched_fraction,
};
use trimtab_control::model_reference::{
    Authority, DesignError, GainSearch, InnerLoop, InnerLoopDesigner, TuningBudget,
};
use trimtab_control::policies;
use trimtab_linear::to_nested_rows;
use trimtab_scenario::training::TrainingProfile;
use trimtab_sim::{Conditions, Goal, Outcome, ProgramController, Purpose, Simulator, TrainingTask};

use super::DesignContext;
use super::context::get_or_try_init;
use crate::controller::layout::REFERENCE_NAME;
use crate::{Controller, Design, Error, Options, Result, Scenario, Training};

/// A reference policy with a lower nominal success rate is trained again, with less headroom.
const MIN_SUCCESS_RATE: f64 = 0.95;
const MAX_ATTEMPTS: u64 = 3;
/// The number of episodes on which that success rate is measured.
const VALIDATION_EPISODES: u64 = 512;

/// The controller among the options that serves as the reference policy. A scenario's `outer` precedes `policy`.
pub(crate) fn get_given_reference<'a>(
    scenario: &Scenario,
    options: &'a Options,
) -> Option<&'a Controller> {
    let policy = options.policy.as_ref().filter(|_| scenario.settings.outer_loop.is_none());
    options.reference.as_ref().or(policy)
}

pub(crate) fn convert_design_error(error: impl Into<DesignError>) -> Error {
    match error.into() {
        DesignError::Linear(trimtab_linear::Error::Interrupted) => Error::Interrupted,
        error => Error::Failed {
            message: format!("the inner loop cannot be designed: {error}"),
            help: "check that the equations stay finite along the reference policy's trajectories"
                .into(),
        },
    }
}

/// The outer loop, which controls the reference model within reduced input limits.
pub(crate) struct ReferencePolicy {
    pub(crate) program: ProgramController,
    authority: Authority,
}

impl ReferencePolicy {
    /// The given controller, or else the scenario's formulas, or else a trained policy.
    pub(super) fn new(context: &DesignContext) -> Result<Self> {
        let Scenario { problem, uncertainty, settings, .. } = context.scenario;
        let authority = Authority::new(problem, uncertainty, settings.headroom);
        let given = get_given_reference(context.scenario, context.options);
        let program = match (given, &settings.outer_loop) {
            (Some(given), _) => given.program.clone(),
            (None, Some(formulas)) => {
                policies::build_formula_controller(problem, formulas, &authority.limits)
                    .ok_or_else(|| convert_design_error(DesignError::StateNotMeasured))?
            }
            (None, None) => return Self::train(context, authority),
        };
        Ok(Self { program, authority })
    }

    /// Trains with ever wider input limits until a policy succeeds often enough, and returns the best.
    fn train(context: &DesignContext, mut authority: Authority) -> Result<Self> {
        let Scenario { problem, uncertainty, settings, .. } = context.scenario;
        let conditions = &[Conditions::nominal(&problem.plant)];
        // The reference model starts from a noisy measurement.
        let widened = &problem.with_measurement_noise_in_start(&uncertainty.noise);
        let attempt_count = if settings.headroom.is_some() { 1 } else { MAX_ATTEMPTS };
        let mut best: Option<(f64, Self, Training)> = None;
        for attempt in 1..=attempt_count {
            let wrapper = &policies::build_bare_policy(widened, &authority.limits);
            let task = TrainingTask { problem: widened, conditions, wrapper, goal: Goal::Stay };
            let profile = TrainingProfile::Nominal;
            let (program, training) =
                context.train_attempt(REFERENCE_NAME, attempt, &task, profile, &|_| false)?;
            let success_rate = measure_nominal_success(context, &program)?;
            if best.as_ref().is_none_or(|(best_rate, ..)| success_rate > *best_rate) {
                best =
                    Some((success_rate, Self { program, authority: authority.clone() }, training));
            }
            if success_rate >= MIN_SUCCESS_RATE {
                break;
            }
            let retry =
                if attempt < attempt_count { "; trying again with less headroom" } else { "" };
            context.monitor.note(&format!(
                "the reference policy succeeds in {:.0}% of nominal episodes{retry}",
                100.0 * success_rate
            ));
            authority = authority.widened(problem);
        }
        let (_, policy, training) = best.expect("there is at least one attempt");
        context.trainings.borrow_mut().push(training);
        Ok(policy)
    }
}

fn measure_nominal_success(context: &DesignContext, policy: &ProgramController) -> Result<f64> {
    context.monitor.begin("testing the reference policy", 0);
    let problem = &context.scenario.problem;
    let simulator =
        Simulator::new(problem, &[Conditions::nominal(&problem.plant)], problem.coarse_substeps);
    let episode_count = VALIDATION_EPISODES.min(compute_tuning_budget(context).episodes);
    let seed = context.seed.derive(Purpose::Design, 0);
    let results = simulator
        .run_episodes_until(policy, seed, 0..episode_count, None, &|| context.monitor.interrupted())
        .ok_or(Error::Interrupted)?;
    let successes = results.iter().filter(|result| result.outcome == Outcome::Success);
    Ok(successes.count() as f64 / episode_count as f64)
}

/// The option `steps` shortens tuning by the fraction by which it shortens the nominal policy's training.
fn compute_tuning_budget(context: &DesignContext) -> TuningBudget {
    let settings = &context.scenario.settings;
    let full_steps = settings.training.get_settings(TrainingProfile::Nominal, None).steps;
    let fraction = context.options.steps.map_or(1.0, |steps| steps as f64 / full_steps as f64);
    TuningBudget::new(&settings.model_reference, fraction, context.options.episodes)
}

/// The designer of the inner loops under one reference policy.
pub(crate) struct ModelReferenceDesign<'a> {
    reference: &'a ReferencePolicy,
    pub(super) designer: InnerLoopDesigner<'a>,
    ac_rl: OnceCell<AcRlTuning>,
}

/// The tuned gains of `ac-rl`, which `fixed-gain` also uses.
pub(super) struct AcRlTuning {
    /// The final point of the gain search.
    pub(super) parameters: Vec<f64>,
    pub(super) summary: Design,
}

impl<'a> ModelReferenceDesign<'a> {
    pub(super) fn new(context: &DesignContext<'a>, reference: &'a ReferencePolicy) -> Result<Self> {
        let Scenario { problem, uncertainty, settings, .. } = context.scenario;
        let budget = compute_tuning_budget(context);
        if budget != TuningBudget::new(&settings.model_reference, 1.0, None) {
            let TuningBudget { generations, episodes } = budget;
            context.monitor.note(&format!(
                "the options cut tuning to {generations} generation(s), with {episodes} episodes for each candidate"
            ));
        }
        context.monitor.begin("designing the inner loops", 0);
        let designer = InnerLoopDesigner::new(
            problem,
            uncertainty,
            &reference.authority,
            &reference.program,
            &settings.model_reference,
            budget,
            context.seed.derive(Purpose::Tuning, 0),
            &|| context.monitor.interrupted(),
        );
        Ok(Self {
            reference,
            designer: designer.map_err(convert_design_error)?,
            ac_rl: OnceCell::new(),
        })
    }

    /// Tunes `ac-rl` at the first call.
    pub(super) fn get_ac_rl_tuning(&self, context: &DesignContext) -> Result<&AcRlTuning> {
        get_or_try_init(&self.ac_rl, || {
            let parameters = self.tune(context, "ac-rl", InnerLoop::AcRl)?;
            Ok(AcRlTuning { summary: self.summarise(context, &parameters)?, parameters })
        })
    }

    /// Searches for the gains of the inner loop `law`, whose checkpoints carry `name`. Returns the final point.
    pub(super) fn tune(
        &self,
        context: &DesignContext,
        name: &str,
        law: InnerLoop,
    ) -> Result<Vec<f64>> {
        let Self { designer, .. } = self;
        let monitor = context.monitor;
        // The job's fingerprint omits `episodes`, on which training does not depend.
        let stage = match context.options.episodes {
            Some(_) => format!("tuning-{name}-{}", compute_tuning_budget(context).episodes),
            None => format!("tuning-{name}"),
        };
        let stored = context.stages.checkpoints.load(&stage)?;
        let mut search = stored.unwrap_or_else(|| designer.start_search(law));
        let population = GainSearch::POPULATION as u64;
        monitor.begin(&format!("tuning {name}"), population * designer.generations());
        monitor.advance(population * search.generation.min(designer.generations()));
        let run_generation = |search: &mut GainSearch| {
            if search.generation < designer.generations() {
                designer
                    .advance_search(law, search, &|| monitor.interrupted(), || monitor.advance(1));
            }
            Ok(search.generation < designer.generations())
        };
        context.stages.run_resumable(&stage, &mut search, run_generation, GainSearch::clone)?;
        Ok(search.mean)
    }

    /// The gains of `ac-rl` at the search point `parameters`, with their margin and their bound.
    fn summarise(&self, context: &DesignContext, parameters: &[f64]) -> Result<Design> {
        let Scenario { problem, uncertainty, settings, .. } = context.scenario;
        let gains = self.designer.compute_gains(parameters).map_err(convert_design_error)?;
        let is_interrupted = &|| context.monitor.interrupted();
        let meets_assumptions = gains.meets_theorem
            && compute_unmatched_fraction(problem, uncertainty, is_interrupted)
                .map_err(convert_design_error)?
                == 0.0
            && !uncertainty.has_actuator_state()
            && uncertainty.ranges.delay.max == 0.0
            && uncertainty.gusts.iter().all(|gust| gust.standard_deviation == 0.0)
            && settings.model_reference.equilibria.is_empty();
        let bound = compute_tracking_bound(&gains, self.designer.compute_parameter_diameter())
            .map_err(convert_design_error)?;
        let is_given = get_given_reference(context.scenario, context.options).is_some();
        Ok(Design {
            feedback: to_nested_rows(&gains.feedback),
            lyapunov_weight: to_nested_rows(&gains.lyapunov_weight),
            gamma: gains.gamma,
            beta: gains.beta,
            mu: gains.mu,
            meets_theorem: gains.meets_theorem,
            reference_limits: (!is_given).then(|| self.reference.authority.limits.clone()),
            delay_margin: ActuatedPlant::new(problem, uncertainty)
                .compute_delay_margin(&gains.feedback, is_interrupted)?,
            tracking_bound: Some(bound).filter(|bound| meets_assumptions && bound.is_finite()),
        })
    }
}
