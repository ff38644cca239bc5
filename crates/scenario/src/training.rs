//! The `[training]` section, for a scenario or for an external simulator.

use toml::Spanned;
use trimtab_learn::{Algorithm, Settings};
use trimtab_sim::Interval;
use trimtab_support::validate::check_count_range;
use trimtab_support::{Result, parse_enum};

use crate::document::format_table;
use crate::schema::{Item, Training, read_optional};
use crate::source::Source;

/// The largest training budget, in steps.
pub const MAX_TRAINING_STEPS: u64 = 1_000_000_000_000;
const MAX_LAYERS: usize = 16;
const MAX_LAYER_WIDTH: u64 = 2048;
const MAX_LEVELS: u64 = 4096;
/// The largest product of `environments` and `rollout`.
const MAX_ROLLOUT_SAMPLES: u64 = 1 << 22;

/// The learner's settings for each [`TrainingProfile`].
#[derive(Clone)]
pub struct TrainingProfiles {
    pub(crate) nominal: Settings,
    /// Replaces `nominal` for a small number of steps.
    short_budget: Settings,
    /// Always uses PPO, since a range of plants needs very many steps.
    robust: Settings,
}

/// What a policy is trained on.
#[derive(Clone, Copy)]
pub enum TrainingProfile {
    /// One plant.
    Nominal,
    /// A range of plants.
    Robust,
}

impl TrainingProfiles {
    pub(crate) fn read(source: &Source, section: &Training, input_count: usize) -> Result<Self> {
        let algorithm = read_algorithm(source, section)?;
        // The keys that were written for another algorithm do not apply to PPO.
        let ppo_section = if algorithm == Algorithm::Ppo { section } else { &Training::default() };
        let read_profile = |section: &Training, steps: &Option<Item>, defaults: Settings| {
            read_settings(source, section, steps, input_count, defaults)
        };
        Ok(Self {
            nominal: read_profile(section, &section.steps, Settings::new(algorithm))?,
            short_budget: read_profile(
                section,
                &section.steps,
                Settings::for_short_budget(algorithm),
            )?,
            robust: read_profile(
                ppo_section,
                &section.robust_steps,
                Settings::for_randomization(),
            )?,
        })
    }

    /// The settings for `profile`. A given number of `steps` overrides the scenario's.
    pub fn get_settings(&self, profile: TrainingProfile, steps: Option<u64>) -> Settings {
        let is_short =
            Settings::is_short_budget(self.nominal.algorithm, steps.unwrap_or(self.nominal.steps));
        let settings = match profile {
            TrainingProfile::Nominal if is_short => &self.short_budget,
            TrainingProfile::Nominal => &self.nominal,
            TrainingProfile::Robust => &self.robust,
        };
        Settings { steps: steps.unwrap_or(settings.steps), ..settings.clone() }
    }
}

/// Reads the `[training]` keys in `table`, for an external simulator with `lane_count` parallel episodes and
/// these `action_ranges`, which are integers if `is_discrete`. `get_defaults` takes the algorithm and `lane_count`.
///
/// # Errors
/// If a key is unknown, out of range, or does not apply to the algorithm or to the simulator.
pub fn read_external_settings(
    table: &toml::Table,
    action_ranges: &[Interval],
    is_discrete: bool,
    lane_count: usize,
    get_defaults: fn(Algorithm, usize) -> Settings,
) -> Result<Settings> {
    let text = format_table(table);
    let source = Source::new("training", &text, &[]);
    let section: Training =
        toml::from_str(&text).map_err(|error| source.convert_toml_error(&error))?;
    let scenario_only = [&section.environments, &section.robust_steps, &section.integration_step];
    let levels = section.levels.as_ref().filter(|_| is_discrete);
    if let Some(item) = scenario_only.into_iter().flatten().chain(levels).next() {
        return Err(source.create_error(
            item.span(),
            "this has no meaning for this simulator",
            "remove this key",
        ));
    }
    let mut defaults = get_defaults(read_algorithm(&source, &section)?, lane_count);
    if is_discrete {
        if let Some(item) =
            section.algorithm.as_ref().filter(|_| defaults.algorithm.is_off_policy())
        {
            let help = "use ppo, trpo, a2c or reinforce";
            return Err(source.create_error(
                item.span(),
                "this algorithm needs continuous actions",
                help,
            ));
        }
        defaults.levels = action_ranges.iter().map(|range| range.width() as usize + 1).collect();
        for level_count in &defaults.levels {
            check_count_range("choices", *level_count as u64, MAX_LEVELS)?;
        }
    }
    read_settings(&source, &section, &section.steps, action_ranges.len(), defaults)
}

/// Reads `algorithm`, and checks that it uses every key of `section`.
fn read_algorithm(source: &Source, section: &Training) -> Result<Algorithm> {
    use Algorithm::{A2c, Ppo, Reinforce, Sac, Trpo};
    let parse_algorithm = |item: &Item| {
        parse_enum(item.get_ref().as_str().unwrap_or_default()).map_err(|error| {
            source.create_error(item.span(), "there is no such algorithm", &format!("{error:.200}"))
        })
    };
    let algorithm: Algorithm = read_optional(&section.algorithm, parse_algorithm)?.unwrap_or(Ppo);
    let is_off_policy = algorithm.is_off_policy();
    let get_span = |item: &Option<Item>| item.as_ref().map(Item::span);
    // Each optional key, with whether the algorithm uses it.
    let keys = [
        (get_span(&section.rollout), !is_off_policy),
        (get_span(&section.levels), !is_off_policy),
        (get_span(&section.epochs), matches!(algorithm, Ppo | Trpo | Reinforce)),
        (get_span(&section.minibatch), algorithm != A2c),
        (get_span(&section.gae_lambda), !is_off_policy && algorithm != Reinforce),
        (get_span(&section.exploration), algorithm != Sac && section.levels.is_none()),
        (section.surrogate.as_ref().map(Spanned::span), algorithm == Ppo),
        (get_span(&section.clip), algorithm == Ppo),
        (get_span(&section.kl_target), matches!(algorithm, Ppo | Trpo)),
        (get_span(&section.temperature), algorithm == Sac),
        (get_span(&section.replay), is_off_policy),
        (get_span(&section.warmup), is_off_policy),
        (get_span(&section.updates), is_off_policy),
        (get_span(&section.lookahead), is_off_policy),
        (get_span(&section.tau), is_off_policy),
    ];
    if let Some(span) = keys.into_iter().find_map(|(span, is_used)| span.filter(|_| !is_used)) {
        let message = format!("here `{algorithm}` has no use for this key");
        return Err(source.create_error(span, message, "remove it, or choose another algorithm"));
    }
    Ok(algorithm)
}

/// `defaults`, with the values that `section` sets. `steps` is the key that holds the budget.
fn read_settings(
    source: &Source,
    section: &Training,
    steps: &Option<Item>,
    input_count: usize,
    defaults: Settings,
) -> Result<Settings> {
    let read_count = |item: &Option<Item>, default: usize, max: u64| {
        item.as_ref().map_or(Ok(default), |item| {
            source.read_count(item, 1..=max).map(|count| count as usize)
        })
    };
    let read_number =
        |item: &Option<Item>, default: f64, requirement: &str, is_valid: fn(f64) -> bool| {
            item.as_ref()
                .map_or(Ok(default), |item| source.read_number(item, requirement, &is_valid))
        };
    let read_positive = |item: &Option<Item>, default: f64| {
        item.as_ref().map_or(Ok(default), |item| source.read_positive(item))
    };
    let read_levels =
        |item: &Item| Ok(vec![source.read_count(item, 2..=MAX_LEVELS)? as usize; input_count]);
    let read_steps = |item: &Item| source.read_count(item, 1..=MAX_TRAINING_STEPS);
    let hidden = read_optional(&section.hidden, |widths| read_layer_widths(source, widths))?;
    let environments = read_count(&section.environments, defaults.environments, 1 << 16)?;
    let max_rollout = MAX_ROLLOUT_SAMPLES / environments.max(64) as u64;
    Ok(Settings {
        algorithm: defaults.algorithm,
        steps: read_optional(steps, read_steps)?.unwrap_or(defaults.steps),
        hidden: hidden.unwrap_or(defaults.hidden),
        activation: section.activation.unwrap_or(defaults.activation),
        environments,
        minibatch: read_count(&section.minibatch, defaults.minibatch, 1 << 16)?,
        learning_rate: read_positive(&section.learning_rate, defaults.learning_rate)?,
        discount: read_number(&section.discount, defaults.discount, "above 0 and under 1", |x| {
            x > 0.0 && x < 1.0
        })?,
        exploration: read_positive(&section.exploration, defaults.exploration)?,
        rollout: read_count(&section.rollout, defaults.rollout, max_rollout)?,
        epochs: read_count(&section.epochs, defaults.epochs, 1000)?,
        gae_lambda: read_number(&section.gae_lambda, defaults.gae_lambda, "from 0 to 1", |x| {
            (0.0..=1.0).contains(&x)
        })?,
        levels: read_optional(&section.levels, read_levels)?.unwrap_or(defaults.levels),
        surrogate: section.surrogate.as_ref().map_or(defaults.surrogate, |item| *item.get_ref()),
        clip: read_positive(&section.clip, defaults.clip)?,
        kl_target: read_positive(&section.kl_target, defaults.kl_target)?,
        replay: read_count(&section.replay, defaults.replay, 1 << 26)?,
        warmup: read_count(&section.warmup, defaults.warmup, 1 << 26)?,
        updates: read_count(&section.updates, defaults.updates, 1 << 16)?,
        lookahead: read_count(&section.lookahead, defaults.lookahead, 100)?,
        tau: read_number(&section.tau, defaults.tau, "above 0 and at most 1", |x| {
            x > 0.0 && x <= 1.0
        })?,
        temperature: read_positive(&section.temperature, defaults.temperature)?,
    })
}

fn read_layer_widths(source: &Source, widths: &Spanned<Vec<Item>>) -> Result<Vec<usize>> {
    source.check_count(widths.span(), "hidden layers", widths.get_ref().len(), 0..=MAX_LAYERS)?;
    widths
        .get_ref()
        .iter()
        .map(|item| Ok(source.read_count(item, 1..=MAX_LAYER_WIDTH)? as usize))
        .collect()
}
