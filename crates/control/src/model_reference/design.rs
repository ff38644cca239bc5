//! The design of tuned inner loops from a problem and an outer policy.

use rand::RngExt;
use trimtab_linear::{Error, InterruptCheck, Matrix, diagonal};
use trimtab_sim::{
    Conditions, Problem, ProgramController, Purpose, SETTLING_PERIODS, Seed, Simulator, Trace,
};

use super::inner_loop::{self, Regime};
use super::matched::MatchedModel;
use super::objective::TuningObjective;
use super::{
    Authority, DesignError, GainSearch, GainSettings, Gains, InnerLoop, LearnedGain,
    ModelReferenceSettings, compute_initial_state_weights, learning,
};
use crate::evidence::ActuatedPlant;
use crate::invert_scales;

/// The largest distance of a weight's natural logarithm from its initial value.
const MAX_LOG_DISTANCE: f64 = 10.0;
const DEFAULT_GENERATION_COUNT: u64 = 40;
const DEFAULT_EPISODE_COUNT: u64 = 640;
/// With fewer episodes for each candidate, their ranking is mostly noise.
const MIN_EPISODE_COUNT: u64 = 16;
const BASELINE_EPISODE_COUNT: u64 = 256;
/// The largest phase lag, in radians, of the actuator lag and the delay at the initial adaptation frequency.
const MAX_PHASE_LAG: f64 = 0.25;
/// The matched model is fitted on this many nominal episodes, at this many points of each.
const FIT_EPISODE_COUNT: u64 = 16;
const FIT_POINTS_PER_EPISODE: usize = 16;

/// The size of the search for gains.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TuningBudget {
    /// The number of generations, each of [`GainSearch::POPULATION`] candidates.
    pub generations: u64,
    /// The number of episodes for each candidate.
    pub episodes: u64,
}

impl TuningBudget {
    /// About `fraction` of the default work, with up to `max_episodes` for each candidate. A number of
    /// generations in `settings` takes precedence.
    pub fn new(
        settings: &ModelReferenceSettings,
        fraction: f64,
        max_episodes: Option<u64>,
    ) -> Self {
        let scale_count = |count: u64| (count as f64 * fraction.min(1.0).sqrt()).ceil() as u64;
        let episodes = scale_count(DEFAULT_EPISODE_COUNT).min(max_episodes.unwrap_or(u64::MAX));
        Self {
            generations: settings.generations.unwrap_or(scale_count(DEFAULT_GENERATION_COUNT)),
            episodes: episodes.max(MIN_EPISODE_COUNT),
        }
    }
}

/// Derives the design models, and searches for the gains that the settings do not fix.
///
/// A `point` of the search holds natural logarithms of factors on an initial guess: for the LQR weight of
/// each state, for the weight of the inputs, and for the square of the adaptation frequency.
pub struct InnerLoopDesigner<'a> {
    policy: &'a ProgramController,
    settings: &'a ModelReferenceSettings,
    regimes: Vec<Regime<'a>>,
    /// The gains of `settings`, with the feedback in half input ranges.
    fixed_gains: GainSettings,
    state_weights: Vec<f64>,
    initial_point: Vec<f64>,
    generations: u64,
    objective: TuningObjective,
    seed: Seed,
}

impl<'a> InnerLoopDesigner<'a> {
    /// Prepares the design of inner loops under the outer `policy`.
    ///
    /// # Errors
    /// See [`DesignError`]. An interruption is [`Error::Interrupted`].
    #[expect(clippy::too_many_arguments, reason = "they are independent inputs of the design")]
    pub fn new(
        problem: &'a Problem,
        uncertainty: &Conditions,
        authority: &Authority,
        policy: &'a ProgramController,
        settings: &'a ModelReferenceSettings,
        budget: TuningBudget,
        seed: Seed,
        is_interrupted: InterruptCheck,
    ) -> Result<Self, DesignError> {
        settings.gains.validate(&problem.trim.sampled)?;
        let nominal_conditions = [Conditions::nominal(&problem.plant)];
        let nominal = Simulator::new(problem, &nominal_conditions, problem.coarse_substeps);
        let points = sample_visited_points(problem, &nominal, policy, seed, is_interrupted)?;
        let baseline_episodes = 0..BASELINE_EPISODE_COUNT.min(budget.episodes);
        let baseline = nominal
            .run_episodes_until(policy, seed, baseline_episodes, None, is_interrupted)
            .ok_or(Error::Interrupted)?;
        let other_problems = settings.equilibria.iter().map(|equilibrium| &equilibrium.problem);
        let mut regimes = Vec::new();
        for problem in [problem].into_iter().chain(other_problems) {
            let model = MatchedModel::new(problem, uncertainty, settings, &points)?;
            regimes.push(Regime { problem, model });
        }
        let inverse_scales = invert_scales(&problem.plant.input_scales());
        let feedback = settings.gains.feedback.as_ref().map(|k| inverse_scales * k);
        let designer = Self {
            policy,
            settings,
            regimes,
            fixed_gains: GainSettings { feedback, ..settings.gains.clone() },
            state_weights: compute_initial_state_weights(problem),
            initial_point: find_initial_point(problem, uncertainty, settings, is_interrupted)?,
            generations: budget.generations,
            objective: TuningObjective::new(
                problem,
                uncertainty,
                authority,
                &baseline,
                budget.episodes,
            ),
            seed,
        };
        // An error at the initial point is reported now, since the search would only score it as infinite.
        designer.build_controller(InnerLoop::FixedGain, &designer.initial_point)?;
        Ok(designer)
    }

    /// The number of generations of each search.
    pub fn generations(&self) -> u64 {
        self.generations
    }

    /// A new search for `inner_loop`. It is already complete if the settings fix every gain of that loop.
    pub fn start_search(&self, inner_loop: InnerLoop) -> GainSearch {
        let mut search = GainSearch::new(self.initial_point.clone());
        let GainSettings { feedback, lyapunov_weight, gamma, .. } = &self.fixed_gains;
        let is_fixed = feedback.is_some() && lyapunov_weight.is_some() && gamma.is_some();
        if is_fixed && matches!(inner_loop, InnerLoop::AcRl | InnerLoop::Mrac) {
            search.generation = self.generations;
        }
        search
    }

    /// Runs one generation, and calls `on_scored` after each candidate. An interruption leaves `search` unchanged.
    pub fn advance_search(
        &self,
        inner_loop: InnerLoop,
        search: &mut GainSearch,
        is_interrupted: InterruptCheck,
        on_scored: impl Fn() + Sync,
    ) {
        search.advance(self.seed, &|point, episode_seed| {
            self.score_point(inner_loop, point, episode_seed, is_interrupted)
                .inspect(|_| on_scored())
        });
    }

    /// The objective at `point`, which is infinite if no controller exists there. `None` if interrupted.
    fn score_point(
        &self,
        inner_loop: InnerLoop,
        point: &[f64],
        episode_seed: Seed,
        is_interrupted: InterruptCheck,
    ) -> Option<f64> {
        match self.build_controller(inner_loop, point) {
            Ok(controller) => self.objective.evaluate(&controller, episode_seed, is_interrupted),
            Err(_) => Some(f64::INFINITY),
        }
    }

    /// The controller with `inner_loop` at `point`.
    ///
    /// # Errors
    /// See [`DesignError`].
    pub fn build_controller(
        &self,
        inner_loop: InnerLoop,
        point: &[f64],
    ) -> Result<ProgramController, DesignError> {
        let gains = self.regimes.iter().map(|regime| self.compute_scaled_gains(regime, point));
        let gains = gains.collect::<Result<Vec<_>, _>>()?;
        inner_loop::build_controller(inner_loop, &self.regimes, &gains, self.settings, self.policy)
    }

    /// The gains at `point` about the plant's trim, with the feedback in the plant's units.
    ///
    /// # Errors
    /// See [`DesignError`].
    pub fn compute_gains(&self, point: &[f64]) -> Result<Gains, DesignError> {
        let regime = &self.regimes[0];
        let gains = self.compute_scaled_gains(regime, point)?;
        let feedback = diagonal(&regime.problem.plant.input_scales()) * &gains.feedback;
        Ok(Gains { feedback, ..gains })
    }

    /// The diameter of the box of the estimates in the Frobenius norm, which bounds their error.
    pub fn compute_parameter_diameter(&self) -> f64 {
        let bounds = &self.regimes[0].model.inverse_bounds;
        (&bounds.high - &bounds.low).norm_l2()
    }

    /// The estimates at the end of `trace`, an episode of the `ac-rl` `controller` that was built at `point`.
    /// Empty if there are several equilibria.
    pub fn extract_learned_gains(
        &self,
        point: &[f64],
        controller: &ProgramController,
        trace: &Trace,
    ) -> Vec<LearnedGain> {
        let regime = &self.regimes[0];
        self.compute_scaled_gains(regime, point)
            .map(|gains| learning::extract_learned_gains(regime, &gains, controller, trace))
            .unwrap_or_default()
    }

    /// The gains of `regime` at `point`, with the feedback in half input ranges.
    fn compute_scaled_gains(&self, regime: &Regime, point: &[f64]) -> Result<Gains, DesignError> {
        let get_factor = |index: usize| {
            let initial = self.initial_point[index];
            point[index].clamp(initial - MAX_LOG_DISTANCE, initial + MAX_LOG_DISTANCE).exp()
        };
        let period = regime.problem.plant.period;
        let (n, m) = regime.model.sampled.b.shape();
        let q: Vec<_> = (0..n).map(|i| self.state_weights[i] * get_factor(i)).collect();
        let r = Matrix::identity(m, m) * get_factor(n);
        let frequency = get_factor(n + 1).sqrt() * 2.0 / (SETTLING_PERIODS as f64 * period);
        self.fixed_gains.design_gains(&regime.model.sampled, period, &diagonal(&q), &r, frequency)
    }
}

/// The origin or, if that is not robust to the declared lags and delay, a point with slower feedback and adaptation.
fn find_initial_point(
    problem: &Problem,
    uncertainty: &Conditions,
    settings: &ModelReferenceSettings,
    is_interrupted: InterruptCheck,
) -> Result<Vec<f64>, Error> {
    let n = problem.trim.x.len();
    let mut point = vec![0.0; n + 2];
    if settings.gains.feedback.is_some() {
        return Ok(point);
    }
    let mut plant = ActuatedPlant::new(problem, uncertainty);
    point[n] = plant.design_feedback(is_interrupted)?.log_input_weight;
    if point[n] > 0.0 {
        let phase_lag = 2.0 / SETTLING_PERIODS as f64 * (plant.lag_periods + plant.delay_periods);
        point[n + 1] = 2.0 * (MAX_PHASE_LAG / phase_lag).min(1.0).ln();
    }
    Ok(point)
}

/// Flattened points from nominal episodes of `policy`, with the states perturbed so that none is constant.
fn sample_visited_points(
    problem: &Problem,
    nominal: &Simulator,
    policy: &ProgramController,
    seed: Seed,
    is_interrupted: InterruptCheck,
) -> Result<Vec<Vec<f64>>, Error> {
    let mut stream = seed.create_stream(Purpose::Exploration, 0);
    let scales = problem.compute_state_scales();
    let to_f64 = |values: &[f32]| values.iter().copied().map(f64::from).collect::<Vec<_>>();
    let mut points = Vec::new();
    for episode in 0..FIT_EPISODE_COUNT {
        if is_interrupted() {
            return Err(Error::Interrupted);
        }
        let samples = nominal.trace_episode(policy, seed, episode).samples;
        for _ in 0..FIT_POINTS_PER_EPISODE {
            // Early instants are sampled more often, because late ones all lie near the goal.
            let step = (stream.random::<f64>().powi(2) * samples.len() as f64) as usize;
            let sample = &samples[step];
            let states = to_f64(&sample.x).into_iter().zip(&scales);
            let x = states.map(|(x, scale)| x + scale * stream.random_range(0.0..1e-2)).collect();
            let p = problem.plant.nominal_parameters();
            let t = vec![step as f64 * problem.plant.period];
            points.push([x, to_f64(&sample.u), p, to_f64(&sample.c), t].concat());
        }
    }
    Ok(points)
}
