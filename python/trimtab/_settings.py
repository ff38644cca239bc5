"""The types of settings, for editors and type checkers. Rust validates the values."""

from collections.abc import Sequence
from typing import Literal, TypeAlias, TypedDict

Algorithm: TypeAlias = Literal["ppo", "trpo", "a2c", "reinforce", "sac", "ddpg", "td3"]

# A number, or a formula for one.
Number: TypeAlias = float | str


class TrainingSettings(TypedDict, total=False):
    """The keys of a scenario's `[training]` section. `trimtab schema` describes each one."""

    algorithm: Algorithm
    hidden: Sequence[Number]
    activation: Literal["tanh", "relu"]
    surrogate: Literal["clipped", "kl-penalty"]
    steps: Number
    robust_steps: Number
    environments: Number
    rollout: Number
    epochs: Number
    minibatch: Number
    learning_rate: Number
    discount: Number
    gae_lambda: Number
    exploration: Number
    levels: Number
    clip: Number
    kl_target: Number
    replay: Number
    warmup: Number
    updates: Number
    lookahead: Number
    tau: Number
    temperature: Number
    integration_step: Number
