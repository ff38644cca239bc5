//! The keys of a scenario file.
//!
//! These structs are the only definition of the keys. `docs/scenario.schema.json` is generated from them, with
//! their doc comments as its descriptions: see `json_schema.rs`.

use std::fmt;
use std::marker::PhantomData;

use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::value::{MapAccessDeserializer, SeqAccessDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess};
use toml::{Spanned, Value};
use trimtab_control::model_reference::TunerOrder;
use trimtab_learn::{Activation, Surrogate};
use trimtab_support::Result;

#[cfg(test)]
use crate::json_schema::{
    Choice, ControllerName, Either, Formula, Map, Matrix, OuterLoopName, Range, Vector,
};

/// A number, a formula or a range, which is interpreted once the names are known.
pub(crate) type Item = Spanned<Value>;
/// A matrix, by rows.
pub(crate) type Rows = Spanned<Vec<Spanned<Vec<Item>>>>;
/// A table whose keys are the user's names, in the order of the file.
pub(crate) type NamedTable<T> = IndexMap<Spanned<String>, T>;

/// A scenario: a plant, its task and its uncertainty.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema), schemars(title = "A Trimtab scenario"))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct File {
    /// The heading of the report.
    #[cfg_attr(test, schemars(with = "String"))]
    pub(crate) title: Option<String>,
    /// The path or the built-in name of a base file that this one is merged over.
    #[serde(rename = "include")]
    #[cfg_attr(test, schemars(with = "String"))]
    _include: Option<String>,
    /// The nominal plant.
    pub(crate) plant: Plant,
    /// The control objective.
    pub(crate) task: Task,
    /// The ranges that a design may know.
    #[serde(default)]
    pub(crate) uncertainty: Conditions,
    /// The rows of the report.
    #[serde(default, rename = "case")]
    #[cfg_attr(test, schemars(with = "Vec<Conditions>"))]
    pub(crate) cases: Vec<Spanned<Conditions>>,
    /// The settings of the learner.
    #[serde(default)]
    pub(crate) training: Training,
    /// The settings of every controller that tracks a reference system.
    #[serde(default, rename = "ac-rl")]
    pub(crate) ac_rl: AcRl,
    /// The settings of the gradient perturbation controller.
    #[serde(default)]
    pub(crate) gpc: Gpc,
    /// The settings of the Monte Carlo study.
    #[serde(default)]
    pub(crate) study: Study,
}

/// The nominal plant.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Plant {
    /// Constants that may vary between episodes.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Map<Vector>"))]
    pub(crate) parameters: NamedTable<Item>,
    /// Named formulas.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Map<Vector>"))]
    pub(crate) values: NamedTable<Item>,
    /// The actuators, in the order of u.
    #[cfg_attr(test, schemars(with = "Map<Input>"))]
    pub(crate) inputs: Spanned<NamedTable<Input>>,
    /// The states, in the order of x.
    #[cfg_attr(test, schemars(with = "Map<State>"))]
    pub(crate) states: Spanned<NamedTable<State>>,
    /// The sensors, in the order of y. By default, the states are measured.
    #[cfg_attr(test, schemars(with = "Map<Either<Formula, Measurement>>"))]
    pub(crate) measurements: Option<Spanned<NamedTable<Spanned<ValueOrTable<Measurement>>>>>,
    /// Set points and other exogenous signals, which come last in y.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Map<Command>"))]
    pub(crate) commands: NamedTable<Command>,
    /// The state matrix of a linear plant, by rows.
    #[serde(rename = "A")]
    #[cfg_attr(test, schemars(with = "Matrix"))]
    pub(crate) a: Option<Rows>,
    /// The input matrix of a linear plant, by rows.
    #[serde(rename = "B")]
    #[cfg_attr(test, schemars(with = "Matrix"))]
    pub(crate) b: Option<Rows>,
    /// Whether A and B give the next state instead of its derivative.
    #[serde(default)]
    pub(crate) discrete: bool,
}

/// A set point or other exogenous signal.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { range = [-1, 1], every = 5 }")]
pub(crate) struct Command {
    /// The range that the command is sampled from.
    #[cfg_attr(test, schemars(with = "Range"))]
    pub(crate) range: Option<Item>,
    /// The time between samples, in seconds.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) every: Option<Item>,
    /// A formula in t, instead of a range.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) value: Option<Item>,
    /// Whether values that differ by a whole turn are equal.
    #[serde(default)]
    pub(crate) angle: bool,
    /// The unit, for display and for checking logs.
    #[serde(default)]
    pub(crate) unit: String,
}

/// An actuator.
#[derive(Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { min = -1, max = 1 }")]
pub(crate) struct Input {
    /// The number of parts, which makes the signal a vector.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) size: Option<Item>,
    /// The names of the parts, which make the signal a vector.
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(crate) parts: Option<Vec<String>>,
    /// The nominal time constant, in seconds.
    #[cfg_attr(test, schemars(with = "Vector"))]
    pub(crate) lag: Option<Item>,
    /// Whether the lag acts on the input's square root, as on a rotor's speed.
    #[serde(default)]
    pub(crate) squared: bool,
    /// The lower limit of the command.
    #[cfg_attr(test, schemars(with = "Vector"))]
    pub(crate) min: Item,
    /// The upper limit of the command.
    #[cfg_attr(test, schemars(with = "Vector"))]
    pub(crate) max: Item,
    /// The input's value at the equilibrium.
    #[cfg_attr(test, schemars(with = "Vector"))]
    pub(crate) trim: Option<Item>,
    /// The unit, for display and for checking logs.
    #[serde(default)]
    pub(crate) unit: String,
}

/// A state variable.
#[derive(Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { rate = \"-x + u\" }")]
pub(crate) struct State {
    /// The number of parts, which makes the signal a vector.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) size: Option<Item>,
    /// The names of the parts, which make the signal a vector.
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(crate) parts: Option<Vec<String>>,
    /// Whether the state is an attitude, with the parts x, y, z and w.
    #[serde(default)]
    pub(crate) quaternion: bool,
    /// The state's time derivative; for a quaternion, the angular velocity in the body frame.
    #[cfg_attr(test, schemars(with = "Vector"))]
    pub(crate) rate: Option<Item>,
    /// The state's value one period later, in a discrete plant.
    #[cfg_attr(test, schemars(with = "Vector"))]
    pub(crate) next: Option<Item>,
    /// The range of the initial value.
    #[cfg_attr(test, schemars(with = "Range"))]
    pub(crate) start: Option<Item>,
    /// The state's value at the equilibrium.
    #[cfg_attr(test, schemars(with = "Vector"))]
    pub(crate) trim: Option<Item>,
    /// A formula in the measurements that reconstructs the state.
    #[cfg_attr(test, schemars(with = "Vector"))]
    pub(crate) from: Option<Item>,
    /// Whether values that differ by a whole turn are equal.
    #[serde(default)]
    pub(crate) angle: bool,
    /// The unit, for display and for checking logs.
    #[serde(default)]
    pub(crate) unit: String,
}

/// A sensor.
#[derive(Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Measurement {
    /// The number of parts, which makes the signal a vector.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) size: Option<Item>,
    /// The names of the parts, which make the signal a vector.
    #[cfg_attr(test, schemars(with = "Vec<String>"))]
    pub(crate) parts: Option<Vec<String>>,
    /// The measurement's formula.
    #[cfg_attr(test, schemars(with = "Vector"))]
    pub(crate) value: Item,
    /// Whether values that differ by a whole turn are equal.
    #[serde(default)]
    pub(crate) angle: bool,
    /// The unit, for display and for checking logs.
    #[serde(default)]
    pub(crate) unit: String,
}

/// The control objective.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Task {
    /// The control period, in seconds.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) period: Item,
    /// The time limit, in seconds.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) duration: Item,
    /// The cost per second, which is summed over the control instants and multiplied by the period.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) cost: Option<Item>,
    /// The condition for a successful episode.
    #[cfg_attr(test, schemars(with = "Either<Formula, Success>"))]
    pub(crate) success: Option<Spanned<ValueOrTable<Success>>>,
    /// A condition that ends the episode as a failure.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) failure: Option<Item>,
    /// Formulas that change training, but not the study.
    #[serde(default)]
    pub(crate) shaping: Shaping,
}

/// A success criterion.
#[derive(Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Success {
    /// The goal condition.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) when: Item,
    /// The time for which the condition must have held, in seconds.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) hold: Option<Item>,
    /// Whether only the last instant counts.
    #[serde(default)]
    pub(crate) at_end: bool,
}

/// Formulas that change training, but not the study.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { potential = \"-abs(x)\" }")]
pub(crate) struct Shaping {
    /// A shaping potential: each increase is added to the reward.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) potential: Option<Item>,
    /// An additional failure condition, for training only.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) give_up: Option<Item>,
    /// The vector that a policy observes instead of the state.
    #[cfg_attr(test, schemars(with = "Vector"))]
    pub(crate) observe: Option<Item>,
}

/// The ranges that episodes are sampled from.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, expecting = "a table")]
pub(crate) struct Conditions {
    /// The label of a case's row.
    #[cfg_attr(test, schemars(with = "String"))]
    pub(crate) name: Option<Spanned<String>>,
    /// The range of a parameter, or a percentage of its nominal value such as "±25%".
    #[cfg_attr(test, schemars(with = "Map<Range>"))]
    pub(crate) parameters: NamedTable<Item>,
    /// The delivered fraction of the command: for an input, or for `any`, `any_2` and so on.
    #[cfg_attr(test, schemars(with = "Map<Either<Range, Fault>>"))]
    pub(crate) effectiveness: NamedTable<Spanned<ValueOrTable<Fault>>>,
    /// The time constant of an input, or of `all`, in seconds.
    #[cfg_attr(test, schemars(with = "Map<Range>"))]
    pub(crate) lag: NamedTable<Item>,
    /// The largest rate of an input, or of `all`, in its units per second.
    #[cfg_attr(test, schemars(with = "Map<Range>"))]
    pub(crate) rate_limit: NamedTable<Item>,
    /// The delay of the commands, in seconds.
    #[cfg_attr(test, schemars(with = "Range"))]
    pub(crate) delay: Option<Item>,
    /// A constant that is added to a state's rate.
    #[cfg_attr(test, schemars(with = "Map<Range>"))]
    pub(crate) disturbance: NamedTable<Item>,
    /// A random disturbance that is added to a state's rate.
    #[cfg_attr(test, schemars(with = "Map<Gust>"))]
    pub(crate) gust: NamedTable<Gust>,
    /// The standard deviation of a measurement's white noise.
    #[cfg_attr(test, schemars(with = "Map<Range>"))]
    pub(crate) noise: NamedTable<Item>,
    /// A constant that is added to a measurement.
    #[cfg_attr(test, schemars(with = "Map<Range>"))]
    pub(crate) bias: NamedTable<Item>,
    /// The probability that a reading is lost.
    #[cfg_attr(test, schemars(with = "Range"))]
    pub(crate) dropout: Option<Item>,
}

/// A first-order Gauss–Markov disturbance.
#[derive(Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { size = 0.5, time = 2 }")]
pub(crate) struct Gust {
    /// The standard deviation.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) size: Item,
    /// The correlation time, in seconds.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) time: Item,
}

/// A loss of effectiveness that begins during the episode.
#[derive(Clone, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(crate) struct Fault {
    /// The delivered fraction of the command after the fault.
    #[cfg_attr(test, schemars(with = "Range"))]
    pub(crate) to: Item,
    /// The onset time, in seconds.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Range"))]
    pub(crate) at: Option<Item>,
}

/// The settings of the learner.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Training {
    /// The algorithm that trains the nominal policies.
    #[cfg_attr(test, schemars(with = "Choice<trimtab_learn::Algorithm>"))]
    pub(crate) algorithm: Option<Item>,
    /// The number of environment steps for a nominal policy.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) steps: Option<Item>,
    /// The number of environment steps for `adaptive` and the other policies that train on ranges.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) robust_steps: Option<Item>,
    /// The width of each hidden layer.
    #[cfg_attr(test, schemars(with = "Vec<Formula>"))]
    pub(crate) hidden: Option<Spanned<Vec<Item>>>,
    /// The activation function of the hidden layers.
    #[cfg_attr(test, schemars(with = "Choice<Activation>"))]
    pub(crate) activation: Option<Activation>,
    /// The number of parallel episodes.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) environments: Option<Item>,
    /// The number of steps of each environment between updates.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) rollout: Option<Item>,
    /// The number of passes over each rollout.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) epochs: Option<Item>,
    /// The number of samples in each gradient.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) minibatch: Option<Item>,
    /// Adam's initial step size.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) learning_rate: Option<Item>,
    /// The discount factor for each period.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) discount: Option<Item>,
    /// λ of the generalised advantage estimate.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) gae_lambda: Option<Item>,
    /// The standard deviation of the actions, in half input ranges.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) exploration: Option<Item>,
    /// The number of discrete values that each input can take.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) levels: Option<Item>,
    /// PPO's surrogate objective.
    #[cfg_attr(test, schemars(with = "Choice<Surrogate>"))]
    pub(crate) surrogate: Option<Spanned<Surrogate>>,
    /// PPO's clipping range.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) clip: Option<Item>,
    /// The target divergence of the KL penalty, and of TRPO.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) kl_target: Option<Item>,
    /// The capacity of the replay buffer, in transitions.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) replay: Option<Item>,
    /// The number of random steps before the first update.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) warmup: Option<Item>,
    /// The number of updates after each step of all the environments.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) updates: Option<Item>,
    /// The number of rewards in an n-step target.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) lookahead: Option<Item>,
    /// The Polyak coefficient of the target networks.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) tau: Option<Item>,
    /// SAC's initial α.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) temperature: Option<Item>,
    /// The integration step of training and of the controllers' models, in seconds.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) integration_step: Option<Item>,
}

/// The settings of every controller that tracks a reference system.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct AcRl {
    /// K in u = −Ke, by rows.
    #[cfg_attr(test, schemars(with = "Matrix"))]
    pub(crate) feedback: Option<Rows>,
    /// Q by rows, or its diagonal as one row.
    #[cfg_attr(test, schemars(with = "Matrix"))]
    pub(crate) lyapunov_weight: Option<Rows>,
    /// The tuner's adaptation rate γ.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) gamma: Option<Item>,
    /// The tuner's filter rate β.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) beta: Option<Item>,
    /// The tuner's normalisation weight μ.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) mu: Option<Item>,
    /// The fraction of each input's range, from the trim to its limits, that the reference policy may not use.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) headroom: Option<Item>,
    /// The reference policy: "trained", "lqr", or a table with a formula for each input.
    #[cfg_attr(test, schemars(with = "Either<OuterLoopName, Map<Formula>>"))]
    pub(crate) outer: Option<Spanned<ValueOrTable<NamedTable<Item>>>>,
    /// The order of the adaptive law.
    #[cfg_attr(test, schemars(with = "Choice<TunerOrder>"))]
    pub(crate) tuner: Option<TunerOrder>,
    /// Whether the estimates are projected on their bounds.
    #[cfg_attr(test, schemars(with = "bool"))]
    pub(crate) projection: Option<bool>,
    /// The error norm below which adaptation pauses.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) dead_zone: Option<Item>,
    /// The leakage rate of the estimates, in 1/s.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) sigma: Option<Item>,
    /// An additional leakage rate, for each unit of the error norm.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) e_modification: Option<Item>,
    /// The nonlinear regressors, instead of the derived ones.
    #[cfg_attr(test, schemars(with = "Vec<Formula>"))]
    pub(crate) regressors: Option<Spanned<Vec<Item>>>,
    /// The amplitude of the probing signal, in half input ranges.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) probing: Option<Item>,
    /// The number of generations of the gain search.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) generations: Option<Item>,
    /// Additional equilibria, each as a table of state values.
    #[serde(default)]
    #[cfg_attr(test, schemars(with = "Vec<Map<Formula>>"))]
    pub(crate) equilibria: Vec<Spanned<NamedTable<Item>>>,
    /// The least time between switches of equilibrium, in seconds.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) dwell: Option<Item>,
}

/// The settings of the gradient perturbation controller.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Gpc {
    /// The number of past disturbances that the input responds to.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) horizon: Option<Item>,
    /// The number of past steps that the gradient is propagated through.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) memory: Option<Item>,
    /// The scale of the learning rate.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) step: Option<Item>,
    /// The largest norm of the disturbance response.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) radius: Option<Item>,
}

/// The settings of the Monte Carlo study.
#[derive(Default, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table")]
pub(crate) struct Study {
    /// The names of the controllers to compare.
    #[cfg_attr(test, schemars(with = "Vec<ControllerName>"))]
    pub(crate) controllers: Option<Spanned<Vec<String>>>,
    /// The number of episodes for each case.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) episodes: Option<Item>,
    /// The integration step of the study, in seconds.
    #[cfg_attr(test, schemars(with = "Formula"))]
    pub(crate) integration_step: Option<Item>,
}

/// A table, or only the value of its main key. An untagged enum would lose the table's spans.
#[derive(Clone)]
pub(crate) enum ValueOrTable<T> {
    Value(Value),
    Table(T),
}

/// The main value of `entry`, and its table if it has one. `get_main` selects the main key of a table.
pub(crate) fn split_entry<T>(
    entry: &Spanned<ValueOrTable<T>>,
    get_main: fn(&T) -> &Item,
) -> (Item, Option<&T>) {
    match entry.get_ref() {
        ValueOrTable::Value(value) => (Spanned::new(entry.span(), value.clone()), None),
        ValueOrTable::Table(table) => (get_main(table).clone(), Some(table)),
    }
}

/// Applies `read` to the `value` of an optional key.
pub(crate) fn read_optional<T, U>(
    value: &Option<T>,
    read: impl FnOnce(&T) -> Result<U>,
) -> Result<Option<U>> {
    value.as_ref().map(read).transpose()
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for ValueOrTable<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(ValueOrTableVisitor(PhantomData))
    }
}

struct ValueOrTableVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for ValueOrTableVisitor<T> {
    type Value = ValueOrTable<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a number, a formula, a range or a table")
    }
    fn visit_i64<E>(self, value: i64) -> Result<ValueOrTable<T>, E> {
        Ok(ValueOrTable::Value(value.into()))
    }
    fn visit_f64<E>(self, value: f64) -> Result<ValueOrTable<T>, E> {
        Ok(ValueOrTable::Value(value.into()))
    }
    fn visit_str<E>(self, value: &str) -> Result<ValueOrTable<T>, E> {
        Ok(ValueOrTable::Value(value.into()))
    }
    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<ValueOrTable<T>, A::Error> {
        Value::deserialize(SeqAccessDeserializer::new(items)).map(ValueOrTable::Value)
    }
    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<ValueOrTable<T>, A::Error> {
        T::deserialize(MapAccessDeserializer::new(entries)).map(ValueOrTable::Table)
    }
}
