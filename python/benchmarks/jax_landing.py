"""The landing task in JAX, as a peer: PPO and a Monte Carlo study, each as one compiled program.

A state has a row for each signal and a column for each lane.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax, random

MASS = 1.2
ROLL_INERTIA = 0.22
YAW_INERTIA = 0.44
ARM = 0.3
DRAG = 0.05
GRAVITY = 9.81
HOVER = MASS * GRAVITY / 4
PERIOD = 0.05
MAX_EPISODE_STEPS = 300
START_RANGES = {0: (-1.5, 1.5), 1: (-1.5, 1.5), 2: (1, 3), 6: (-1, 1), 7: (-1, 1)}
DISCOUNT = 0.99
GAE_LAMBDA = 0.95
CLIP = 0.2
LEARNING_RATE = 1e-3
EPOCHS = 3
Layers = list[tuple[Array, Array]]


class Setting(NamedTuple):
    """The keys of a scenario's `[training]` that determine PPO's workload."""

    environments: int = 256
    rollout: int = 32
    minibatch: int = 256
    hidden: tuple[int, ...] = (64, 64)


def compute_rates(state: Array, thrusts: Array) -> Array:
    (sin_roll, sin_pitch, sin_yaw) = jnp.sin(state[3:6])
    (cos_roll, cos_pitch, cos_yaw) = jnp.cos(state[3:6])
    (p, q, r) = state[9:]
    (f1, f2, f3, f4) = thrusts
    lift = (f1 + f2 + f3 + f4) / MASS
    coupling = 1 - YAW_INERTIA / ROLL_INERTIA
    accelerations = [
        lift * (cos_roll * sin_pitch * cos_yaw + sin_roll * sin_yaw),
        lift * (cos_roll * sin_pitch * sin_yaw - sin_roll * cos_yaw),
        lift * cos_roll * cos_pitch - GRAVITY,
        coupling * q * r + ARM / ROLL_INERTIA * (f1 - f3),
        -coupling * p * r + ARM / ROLL_INERTIA * (f2 - f4),
        DRAG / YAW_INERTIA * (f1 - f2 + f3 - f4),
    ]
    return jnp.vstack([state[6:], *accelerations])


def integrate(state: Array, thrusts: Array, substeps: int) -> Array:
    h = PERIOD / substeps

    def runge_kutta(_: int, state: Array) -> Array:
        stages = [compute_rates(state, thrusts)]
        for fraction in (0.5, 0.5, 1):
            stages.append(compute_rates(state + fraction * h * stages[-1], thrusts))
        return state + h / 6 * (stages[0] + 2 * (stages[1] + stages[2]) + stages[3])

    return lax.fori_loop(0, substeps, runge_kutta, state)


def sample_initial_states(key: Array, lanes: int) -> Array:
    low, high = jnp.array(list(START_RANGES.values())).T[:, :, None]
    drawn = random.uniform(key, (len(START_RANGES), lanes), minval=low, maxval=high)
    return jnp.zeros((12, lanes)).at[jnp.array(list(START_RANGES))].set(drawn)


def convert_to_thrusts(actions: Array) -> Array:
    return HOVER * jnp.clip(1 + actions.T, 0, 3)


def evaluate_task(state: Array) -> tuple[Array, Array, Array, Array]:
    """Return for each lane whether it has landed, its distance, tilt and shaping potential."""
    x, y, z, roll, pitch, _, vx, vy, vz = state[:9]
    distance = jnp.hypot(x, y)
    drift = jnp.hypot(vx, vy)
    tilt = jnp.maximum(abs(roll), abs(pitch))
    is_slow_and_level = (tilt <= math.radians(10)) & (drift <= 0.5) & (abs(vz) <= 0.1)
    descent_error = abs(vz + 0.05 + jnp.minimum(1.5 * z, 2))
    error = distance + abs(z) + 0.3 * (drift + descent_error) + 0.5 * jnp.hypot(roll, pitch)
    return is_slow_and_level & (abs(z) <= 0.05) & (distance <= 0.25), distance, tilt, -0.3 * error


def initialise_network(key: Array, widths: Sequence[int], last_gain: float) -> Layers:
    gains = [1.0] * (len(widths) - 2) + [last_gain]
    shapes = zip(random.split(key, len(gains)), pairwise(widths), gains, strict=True)
    return [
        (random.normal(layer_key, shape) * gain / math.sqrt(shape[0]), jnp.zeros(shape[1]))
        for layer_key, shape, gain in shapes
    ]


def forward(layers: Layers, values: Array) -> Array:
    for index, (weights, biases) in enumerate(layers):
        values = (jnp.tanh(values) if index else values) @ weights + biases
    return values


def compute_log_density(parameters: Any, means: Array, actions: Array) -> Array:
    errors = (actions - means) * jnp.exp(-parameters["log_std"])
    return -0.5 * jnp.sum(errors**2, axis=1) - parameters["log_std"].sum()


def collect_step(parameters: Any, env_state: tuple[Array, Array], key: Array) -> tuple[Any, Any]:
    (state, step_count) = env_state
    (noise_key, reset_key) = random.split(key)
    means = forward(parameters["actor"], state.T)
    actions = means + jnp.exp(parameters["log_std"]) * random.normal(noise_key, means.shape)
    next_state = integrate(state, convert_to_thrusts(actions), 1)
    landed, distance, tilt, potential = evaluate_task(next_state)
    failed = (
        (next_state[2] <= 0)
        | (next_state[2] > 8)
        | (tilt > 1.3)
        | (distance > 8)
        | (step_count + 1 >= MAX_EPISODE_STEPS)
    )
    done = landed | failed
    reward = potential - evaluate_task(state)[3] + jnp.where(landed, 1.0, -1.0) * done
    env_state = (
        jnp.where(done, sample_initial_states(reset_key, len(step_count)), next_state),
        jnp.where(done, 0, step_count + 1),
    )
    return env_state, (
        state.T,
        actions,
        compute_log_density(parameters, means, actions),
        reward,
        done,
    )


def build_samples(parameters: Any, steps: Any, final_state: Array) -> list[Array]:
    """Return the flattened samples of `steps`, with generalised advantage estimates and returns."""
    observations, actions, log_densities, rewards, done = steps
    values = lax.map(
        lambda batch: forward(parameters["critic"], batch)[:, 0],
        jnp.concatenate([observations, final_state.T[None]]),
    )
    discounts = DISCOUNT * ~done

    def accumulate_advantage(
        next_advantage: Array, step: tuple[Array, Array]
    ) -> tuple[Array, Array]:
        return (step[0] + GAE_LAMBDA * step[1] * next_advantage,) * 2

    td_errors = rewards + discounts * values[1:] - values[:-1]
    advantages = lax.scan(
        accumulate_advantage, jnp.zeros_like(values[0]), (td_errors, discounts), reverse=True
    )[1]
    normalised = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    fields = observations, actions, log_densities, normalised, advantages + values[:-1]
    return [field.reshape(-1, *field.shape[2:]) for field in fields]


def compute_loss(parameters: Any, minibatch: list[Array]) -> Array:
    observations, actions, log_densities, advantages, returns = minibatch
    ratios = jnp.exp(
        compute_log_density(parameters, forward(parameters["actor"], observations), actions)
        - log_densities
    )
    surrogate = jnp.minimum(ratios * advantages, jnp.clip(ratios, 1 - CLIP, 1 + CLIP) * advantages)
    return jnp.mean(
        0.5 * (forward(parameters["critic"], observations)[:, 0] - returns) ** 2 - surrogate
    )


def apply_adam(learner: Any, minibatch: list[Array], rate: Array) -> Any:
    parameters, means, squares, count = learner
    gradients = jax.grad(compute_loss)(parameters, minibatch)
    clip_factor = jnp.minimum(
        1, lax.rsqrt(sum(jnp.sum(gradient**2) for gradient in jax.tree.leaves(gradients)))
    )
    means = jax.tree.map(
        lambda old, gradient: old + 0.1 * (clip_factor * gradient - old), means, gradients
    )
    squares = jax.tree.map(
        lambda old, gradient: old + 1e-3 * ((clip_factor * gradient) ** 2 - old), squares, gradients
    )
    rate *= jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    parameters = jax.tree.map(
        lambda old, mean, square: old - rate * mean / (jnp.sqrt(square) + 1e-6),
        *(parameters, means, squares),
    )
    return parameters, means, squares, count + 1


def build_trainer(setting: Setting, rollouts: int) -> Callable[[Array], Layers]:
    """Return a compiled function from a random key to the trained actor."""
    lanes = setting.environments
    sample_count = setting.environments * setting.rollout

    def iterate(carry: Any, inputs: tuple[Array, Array]) -> tuple[Any, None]:
        (learner, env_state) = carry
        (rate, key) = inputs
        action_key, shuffle_key = random.split(key)
        keys = random.split(action_key, setting.rollout)
        env_state, steps = lax.scan(partial(collect_step, learner[0]), env_state, keys)
        fields = build_samples(learner[0], steps, env_state[0])
        order = random.permutation(
            shuffle_key, jnp.tile(jnp.arange(sample_count), (EPOCHS, 1)), 1, True
        )

        def update(learner: Any, rows: Array) -> tuple[Any, None]:
            return apply_adam(learner, [field[rows] for field in fields], rate), None

        return (lax.scan(update, learner, order.reshape(-1, setting.minibatch))[0], env_state), None

    @jax.jit
    def train(key: Array) -> Layers:
        actor, critic, starts, rest = random.split(key, 4)
        parameters = {
            "actor": initialise_network(actor, (12, *setting.hidden, 4), 0.01),
            "critic": initialise_network(critic, (12, *setting.hidden, 1), 0.3),
            "log_std": jnp.full(4, math.log(0.3), jnp.float32),
        }
        zeros = jax.tree.map(jnp.zeros_like, parameters)
        initial = (
            (parameters, zeros, zeros, 1.0),
            (sample_initial_states(starts, lanes), jnp.zeros(lanes, int)),
        )
        schedule = (
            jnp.linspace(LEARNING_RATE, 0, rollouts, endpoint=False),
            random.split(rest, rollouts),
        )
        return lax.scan(iterate, initial, schedule)[0][0][0]["actor"]

    return train


@partial(jax.jit, static_argnames="lanes")
def count_landings(actor: Layers, episodes: int, lanes: int) -> Array:
    """Count the successful episodes, at 1 ms steps. A lane that ends starts the next episode."""

    def step(carry: Any) -> Any:
        state, step_count, episode_index, started_count, landed_count, key = carry
        key, reset_key = random.split(key)
        state = integrate(state, convert_to_thrusts(forward(actor, state.T)), 50)
        landed, _, tilt, _ = evaluate_task(state)
        done = (
            landed | (state[2] <= 0) | (tilt > math.pi / 2) | (step_count + 1 >= MAX_EPISODE_STEPS)
        )
        return (
            jnp.where(done, sample_initial_states(reset_key, lanes), state),
            jnp.where(done, 0, step_count + 1),
            jnp.where(done, started_count + jnp.cumsum(done) - 1, episode_index),
            started_count + done.sum(),
            landed_count + jnp.sum(landed & (episode_index < episodes)),
            key,
        )

    starts, key = random.split(random.key(1))
    initial = (
        sample_initial_states(starts, lanes),
        jnp.zeros(lanes, int),
        jnp.arange(lanes),
        lanes,
        0,
        key,
    )
    return lax.while_loop(lambda carry: carry[2].min() < episodes, step, initial)[4]
