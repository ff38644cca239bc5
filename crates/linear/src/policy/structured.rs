//! Multi-start search for the best gain of a structure (section 4.4).

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

use super::{
    DescentResult, Direction, IterationRecord, LqrObjective, StepRule, StoppingRule, descend,
    find_stabilising_gain, lbfgs,
};
use crate::balancing::balance;
use crate::dense::sample_gaussian;
use crate::error::check_interrupted;
use crate::manifold::{EscapeSettings, Manifold, minimise};
use crate::{Error, InterruptCheck, Matrix, Time, pseudo_inverse};

/// The number of projected gradient steps before L-BFGS takes over.
const PROJECTED_STEPS: usize = 10;
/// While no start has been stabilised, up to this many rounds of starts are tried.
const MAX_ROUNDS: usize = 8;
const MAX_ESCAPES: usize = 20;

/// The settings of [`design_structured`].
#[derive(Clone, Debug)]
pub struct StructuredSettings {
    /// The number of starts. The stabilising set may be disconnected, and a descent stays in one component.
    pub start_count: usize,
    /// The first start; by default zero. The second is the projection of the optimal centralised gain,
    /// and the others are random.
    pub initial_gain: Option<Matrix>,
    /// Selects projected gradient descent throughout, with this step rule. By default L-BFGS finishes.
    pub gradient_only: Option<StepRule>,
    /// Whether to perturb each stationary gain, in case it is a saddle point.
    pub escape: bool,
    /// The seed of the random starts and the perturbations.
    pub seed: u64,
    /// The stopping rule of each start.
    pub stop: StoppingRule,
}

impl Default for StructuredSettings {
    fn default() -> Self {
        let stop = StoppingRule { tolerance: 1e-8, max_iterations: 20_000 };
        Self {
            start_count: 8,
            initial_gain: None,
            gradient_only: None,
            escape: false,
            seed: 0,
            stop,
        }
    }
}

/// The result of [`design_structured`].
#[derive(Clone, Debug)]
pub struct StructuredResult {
    /// The descent with the lowest cost among those that converged, or else among all.
    pub best: DescentResult,
    /// The final cost of each start; `None` for one that was not stabilised.
    pub costs: Vec<Option<f64>>,
}

/// The outcome of one start.
type Attempt = Result<DescentResult, Error>;

/// Stabilises each start and descends from it. The starts run in parallel on the current thread pool.
///
/// # Errors
/// [`Error::NoStabilisingGain`] if no start is stabilised; otherwise as [`descend`].
pub fn design_structured(
    objective: &LqrObjective,
    settings: &StructuredSettings,
    interrupted: InterruptCheck,
) -> Result<StructuredResult, Error> {
    if let Some(gain) = &settings.initial_gain {
        objective.evaluate_start(gain)?;
    }
    let search = MultiStartSearch { objective, settings, interrupted };
    let is_fatal =
        |error: &&Error| !matches!(error, Error::NoStabilisingGain { .. } | Error::Eigenvalues);
    let mut attempts: Vec<Attempt> = Vec::new();
    while attempts.len() < MAX_ROUNDS * settings.start_count && attempts.iter().all(Result::is_err)
    {
        let indices = (attempts.len()..attempts.len() + settings.start_count).into_par_iter();
        attempts.par_extend(indices.with_max_len(1).map(|index| search.run_start(index)));
        if let Some(error) =
            attempts.iter().filter_map(|attempt| attempt.as_ref().err()).find(is_fatal)
        {
            return Err(error.clone());
        }
    }
    let costs =
        attempts.iter().map(|attempt| Some(attempt.as_ref().ok()?.last_record().cost)).collect();
    Ok(StructuredResult { best: select_best(attempts, objective.lqr.time)?, costs })
}

/// The best descent; or if no start was stabilised, the error with the least unstable mode.
fn select_best(attempts: Vec<Attempt>, time: Time) -> Attempt {
    let rank = |attempt: &Attempt| match attempt {
        Ok(descent) => (u8::from(!descent.converged), descent.last_record().cost),
        Err(Error::NoStabilisingGain { mode }) => (2, time.compute_growth(mode.0)),
        Err(_) => (3, 0.0),
    };
    // A later start must be better by a margin, so that rounding does not decide between equal minima.
    let select_better = |best, other| {
        let (class, cost) = rank(&best);
        if rank(&other) < (class, cost - 1e-9 * cost.abs()) { other } else { best }
    };
    let best = attempts.into_iter().reduce(select_better);
    best.unwrap_or_else(|| Err(Error::Unsupported("there must be at least one start".into())))
}

struct MultiStartSearch<'a> {
    objective: &'a LqrObjective,
    settings: &'a StructuredSettings,
    interrupted: InterruptCheck<'a>,
}

impl MultiStartSearch<'_> {
    fn run_start(&self, index: usize) -> Attempt {
        let mut rng = ChaCha8Rng::seed_from_u64(self.settings.seed);
        rng.set_stream(index as u64);
        let guess = self.build_guess(index, &mut rng)?;
        let start = find_stabilising_gain(self.objective, guess, self.interrupted)?;
        let descent = self.descend_to_stationary(&start)?;
        if self.settings.escape { self.escape_saddles(descent, &mut rng) } else { Ok(descent) }
    }

    fn build_guess(&self, index: usize, rng: &mut ChaCha8Rng) -> Result<Matrix, Error> {
        let LqrObjective { lqr, structure, .. } = self.objective;
        let (row_count, column_count) = structure.get_gain_shape(&lqr.b);
        if index == 0 {
            return Ok(self
                .settings
                .initial_gain
                .clone()
                .unwrap_or(Matrix::zeros(row_count, column_count)));
        }
        if index == 1
            && let Ok(centralised) = lqr.solve()
        {
            return Ok(structure.apply_pattern(match &structure.outputs {
                Some(c) => centralised.k * pseudo_inverse(c)?,
                None => centralised.k,
            }));
        }
        // ‖BK‖/‖A‖ is log-uniform from about 1/30 to 10.
        let gain = structure.apply_pattern(sample_gaussian(row_count, column_count, rng));
        let feedback_norm = (&lqr.b * structure.to_state_gain(&gain)).norm_l2().max(1e-100);
        let ratio = 10.0_f64.powf(rng.random_range(-1.5..1.0));
        Ok(gain * (ratio * balance(&lqr.a).norm_l2().max(1e-3) / feedback_norm))
    }

    /// Continues `descent` for as long as a perturbation leads away from its final gain.
    fn escape_saddles(&self, mut descent: DescentResult, rng: &mut ChaCha8Rng) -> Attempt {
        let structure = &self.objective.structure;
        let evaluate = |gain: &Matrix| {
            check_interrupted(self.interrupted)?;
            let point = self.objective.evaluate(structure.apply_pattern(gain.clone()));
            Ok::<_, Error>(point.map(|point| (point.cost, point.gradient)))
        };
        for _ in 0..MAX_ESCAPES {
            let settings = EscapeSettings {
                seed: rng.random(),
                iterations: 1000,
                ..EscapeSettings::default()
            };
            let minimum = minimise(Manifold::Euclidean, evaluate, &descent.gain, &settings)?;
            if minimum.escapes == 0 {
                break;
            }
            descent = concatenate(
                descent,
                self.descend_to_stationary(&structure.apply_pattern(minimum.point))?,
            );
        }
        Ok(descent)
    }

    fn descend_to_stationary(&self, start: &Matrix) -> Attempt {
        let Self { objective, settings, interrupted } = *self;
        let descend_projected = |rule: StepRule, stop: StoppingRule| {
            descend(objective, start, Direction::Gradient, rule, stop, interrupted)
        };
        if let Some(rule) = settings.gradient_only {
            return descend_projected(rule, settings.stop);
        }
        let limit_to = |max_iterations: usize| StoppingRule { max_iterations, ..settings.stop };
        let budget = settings.stop.max_iterations;
        let rule = if objective.build_hessian_bound().is_ok() {
            StepRule::Bound
        } else {
            StepRule::LineSearch
        };
        let first = descend_projected(rule, limit_to(PROJECTED_STEPS.min(budget / 2)))?;
        let stop = limit_to(budget + 1 - first.history.len());
        let second =
            lbfgs::minimise(objective, objective.evaluate_start(&first.gain)?, stop, interrupted)?;
        Ok(concatenate(first, second))
    }
}

/// `second`, with its history appended to that of `first`.
fn concatenate(first: DescentResult, second: DescentResult) -> DescentResult {
    let offset = first.last_record().at;
    let mut history = first.history;
    history.pop();
    history.extend(
        second.history.iter().map(|record| IterationRecord { at: record.at + offset, ..*record }),
    );
    DescentResult { history, ..second }
}
