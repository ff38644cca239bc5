"""Adapters that give a Gymnasium `Env` or `VectorEnv` the interface of Rust's `Simulation`.

Observations and actions cross that interface as flat float32 arrays, in lane order.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete, MultiDiscrete
from gymnasium.vector import AutoresetMode

from ._errors import build_input_error
from ._networks import check_box, list_limit_pairs
from ._wrappers import chain
from ._wrappers.steps import WrapperStep, describe_steps, read_steps

StateReader = Callable[[Any], Any]


def _flatten(observations: Any) -> Any:
    return np.asarray(observations, dtype=np.float32).ravel()


def _get_name(env: Any) -> str:
    inner = env.unwrapped
    if env.spec:
        return str(env.spec.id)
    if hasattr(inner, "env_fns"):
        return _get_name(inner.envs[0]) if hasattr(inner, "envs") else _get_remote_name(inner)
    return str(getattr(getattr(inner, "scenario", None), "name", type(inner).__name__))


def _get_remote_name(vector: Any) -> str:
    # A lane's `spec` may hold a wrapper's lambda, which cannot be pickled.
    _, env_id = chain.parse_description(chain.call_remote(vector, "__str__")[0])
    return env_id or type(vector).__name__


def _list_action_limits(space: Any) -> list[tuple[float, float]]:
    """The `(min, max)` of each action. A discrete action has its first and last values."""
    if not isinstance(space, Discrete | MultiDiscrete):
        check_box("action", space)
        return list_limit_pairs(space)
    counts = np.ravel(space.n if isinstance(space, Discrete) else space.nvec)
    starts = np.ravel(space.start)
    return list(zip(map(float, starts), map(float, starts + counts - 1), strict=True))


class EnvAdapter:
    """An `Env`, as one lane without autoreset. `read_state` returns its true state."""

    def __init__(self, env: Any, read_state: StateReader | None = None) -> None:
        self.env = env
        self.name = _get_name(env)
        self.lane_count = 1
        self.autoreset_mode = AutoresetMode.DISABLED.value
        observation_space = getattr(env, "single_observation_space", env.observation_space)
        action_space = getattr(env, "single_action_space", env.action_space)
        check_box("observation", observation_space)
        self.observation_count = observation_space.low.size
        self.is_discrete = isinstance(action_space, Discrete | MultiDiscrete)
        self.action_limits = _list_action_limits(action_space)
        self._action_shape = env.action_space.shape
        self._action_dtype = action_space.dtype
        self._read_state = read_state
        # `read_state` gets the caller's environment, even after wrappers are removed from `env`.
        self._original_env = env

    def reset(self, seed: int) -> Any:
        return _flatten(self.env.reset(seed=seed)[0])

    def restart(self, mask: Any) -> Any:
        """Start the next episode on the lanes of `mask`."""
        return _flatten(self.env.reset()[0])

    def step(self, actions: Any) -> tuple[Any, ...]:
        """Observations, rewards, terminations, truncations, successes and final observations."""
        y, reward, terminated, truncated, info = self.env.step(self._convert_actions(actions))
        success = bool(info["is_success"]) if "is_success" in info else None
        reward = reward.item() if isinstance(reward, np.ndarray) else reward
        return _flatten(y), (reward,), (bool(terminated),), (bool(truncated),), (success,), None

    def get_state(self) -> Any:
        if self._read_state is None:
            return None
        return np.ravel(self._read_state(self._original_env)).tolist()

    def get_period(self) -> float | None:
        return chain.get_period(self.env)

    @cached_property
    def wrapper_steps(self) -> list[WrapperStep]:
        """The wrappers that change observations or actions, outermost first."""
        return read_steps(self.env)

    def get_wrappers(self) -> dict[str, Any] | None:
        space = chain.get_space(self.env, "observation")
        return describe_steps(self.wrapper_steps, space) if self.wrapper_steps else None

    def adapt_to_controllers(self, names: Sequence[str], needs_raw: bool) -> "EnvAdapter":
        """The simulator without the wrappers that the controllers include.

        names: the controllers' names, each followed by "+KIND" for each wrapper that it includes.
        needs_raw: whether the observations must be the measurements of a scenario.
        """
        present = chain.list_supported(self.env)
        included = [name.split("+")[1:] for name in names]
        count = max((len(kinds) for kinds in included if set(kinds) & set(present)), default=0)
        for name, kinds in zip(names, included, strict=True):
            if count and kinds != present[:count]:
                message = f"`{self.name}` has other wrappers than the controller `{name}` includes"
                raise build_input_error(message, f"give the simulator without {', '.join(present)}")
        if needs_raw and "NormalizeObservation" in present[count:]:
            message = f"`{self.name}` normalises its observations, but a scenario needs raw ones"
            raise build_input_error(message, "give the simulator without NormalizeObservation")
        if count == 0:
            return self
        adapter = type(self)(chain.remove_supported(self.env, count), self._read_state)
        adapter.name = self.name
        adapter._original_env = self._original_env
        return adapter

    def _convert_actions(self, actions: Any) -> Any:
        actions = np.rint(actions) if self.is_discrete else actions
        return actions.reshape(self._action_shape).astype(self._action_dtype, copy=False)[()]


class VectorEnvAdapter(EnvAdapter):
    """A `VectorEnv`, with a lane for each of its environments."""

    def __init__(self, env: Any, read_state: StateReader | None = None) -> None:
        super().__init__(env, read_state)
        # Some versions of Gymnasium share one `metadata` among all vectors of an environment.
        metadata_mode = env.metadata.get("autoreset_mode", AutoresetMode.NEXT_STEP)
        mode = getattr(env.unwrapped, "autoreset_mode", metadata_mode)
        self.lane_count = env.num_envs
        self.autoreset_mode = AutoresetMode(mode).value

    def restart(self, mask: Any) -> Any:
        return _flatten(self.env.reset(options={"reset_mask": mask})[0])

    def step(self, actions: Any) -> tuple[Any, ...]:
        y, rewards, terminated, truncated, info = self.env.step(self._convert_actions(actions))
        if not isinstance(info, dict):
            message = "the vector's `info` is not a dictionary"
            raise build_input_error(message, "remove DictInfoToList")
        final_y = None
        if "final_obs" in info:
            rows = zip(y, info["final_obs"], np.logical_or(terminated, truncated), strict=True)
            final_y = _flatten([final if ended else current for current, final, ended in rows])
        successes = self._read_successes(info.get("final_info", info))
        flags = (np.asarray(values, dtype=bool).tolist() for values in (terminated, truncated))
        return _flatten(y), np.ravel(rewards).tolist(), *flags, successes, final_y

    def _read_successes(self, info: dict[str, Any]) -> list[bool | None]:
        """Each lane's `is_success`, or None if the lane does not report it."""
        if "is_success" not in info:
            return [None] * self.lane_count
        mask = info.get("_is_success", [True] * self.lane_count)
        lanes = zip(info["is_success"], mask, strict=True)
        return [bool(success) if is_reported else None for success, is_reported in lanes]
