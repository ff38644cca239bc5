"""Any scenario as a Gymnasium environment.

Observations are the raw measurements, and actions are in actuator units. Importing this
module registers each built-in scenario as `trimtab/NAME-v0`.
"""

from collections.abc import Sequence
from typing import Any, TypeVar

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode
from gymnasium.vector.utils import batch_space
from numpy.typing import ArrayLike, NDArray

from . import _core
from ._errors import build_input_error
from ._scenario import Scenario, ScenarioLike, compile_scenario
from ._wrappers.chain import PLANT_MARK

__all__ = ["Env", "VectorEnv", "mark_as_plant"]

Floats = NDArray[np.float32]
Flags = NDArray[np.bool_]
Info = dict[str, Any]
AnyEnv = TypeVar("AnyEnv")


def mark_as_plant(env: AnyEnv, period: float | None = None) -> AnyEnv:
    """Declare that `env`, with its current wrappers, is the plant. Return `env`.

    Controllers then exclude those wrappers. `period` is the time between steps, in seconds, and
    overrides the environment's `dt`.
    """
    if period is not None and not 0 < period < np.inf:
        raise build_input_error(f"`period` is {period}", "give a positive number of seconds")
    vars(env)[PLANT_MARK] = period
    return env


def _create_episodes(
    scenario: Scenario, case: str | int | None, lane_count: int, mode: AutoresetMode
) -> "tuple[_core.Environments, Box[Any], Box[Any]]":
    """Return the batch of episodes, and the observation and action spaces of one lane."""
    case_name = None if case is None else str(case)
    episodes = _core.Environments(compile_scenario(scenario), case_name, lane_count, mode.value)
    low, high = np.array(episodes.action_limits, dtype=np.float32).T
    return episodes, Box(-np.inf, np.inf, (episodes.observation_count,)), Box(low, high)


def _check_render_mode(render_mode: str | None) -> None:
    # On a TypeError, Stable-Baselines3's `make_vec_env` tries again without its default mode.
    if render_mode is not None:
        raise TypeError(f"`render_mode` is {render_mode!r}, but a scenario cannot be rendered")


def _check_options(options: Info | None, *known: str) -> None:
    if unknown := (options or {}).keys() - known:
        raise build_input_error(
            f"`reset` has no option `{min(unknown)}`", "set the `start` ranges in the scenario"
        )


class Env(gymnasium.Env[Floats, ArrayLike]):
    """A scenario's episodes under a `case`, by name or number, or else on the nominal plant.

    The reward is the negative of the task's cost, plus the terms for a potential, a failure or an
    early success. At the end of an episode, `info["is_success"]` says whether the task succeeded.
    """

    def __init__(
        self, scenario: ScenarioLike, case: str | int | None = None, *, render_mode: None = None
    ) -> None:
        _check_render_mode(render_mode)
        self.scenario = Scenario(scenario)
        created = _create_episodes(self.scenario, case, 1, AutoresetMode.DISABLED)
        self._episodes, self.observation_space, self.action_space = created
        self.dt = self._episodes.period
        self._seeded = False

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[Floats, Info]:
        """Begin the first episode of `seed`, or else the next one."""
        _check_options(options)
        super().reset(seed=seed)
        if seed is None and not self._seeded:
            seed = int(self.np_random.integers(1 << 62))
        self._seeded = True
        return self._episodes.restart([True], [seed])[0], {}

    def step(self, action: ArrayLike) -> tuple[Floats, float, bool, bool, Info]:
        """Hold the action for one period."""
        u = np.ascontiguousarray(action, dtype=np.float32)
        y, rewards, terminated, truncated, successes, _ = self._episodes.step(u)
        end_flags = terminated.item(), truncated.item()
        info = {"is_success": successes.item()} if any(end_flags) else {}
        return y[0], rewards.item(), *end_flags, info

    @property
    def state(self) -> Floats:
        """The true state."""
        return np.ravel(self._episodes.get_states())

    @property
    def lost(self) -> Flags:
        """Which readings of the last observation were lost, and so kept their earlier value."""
        return np.ravel(self._episodes.get_lost_mask())


class VectorEnv(gymnasium.vector.VectorEnv[Floats, ArrayLike, NDArray[Any]]):
    """`num_envs` copies of `Env` in one SIMD program, with the results of a `SyncVectorEnv`."""

    def __init__(
        self,
        scenario: ScenarioLike,
        num_envs: int,
        case: str | int | None = None,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: None = None,
    ) -> None:
        _check_render_mode(render_mode)
        self.scenario = Scenario(scenario)
        mode = AutoresetMode(autoreset_mode)
        created = _create_episodes(self.scenario, case, num_envs, mode)
        self._episodes, self.single_observation_space, self.single_action_space = created
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.dt = self._episodes.period
        self.num_envs = num_envs
        self.metadata = {"autoreset_mode": mode}
        self._seeded = False

    def reset(
        self, *, seed: int | Sequence[int | None] | None = None, options: Info | None = None
    ) -> tuple[Floats, Info]:
        """Begin an episode on each lane, or on those of `options["reset_mask"]`.

        Lane `i` gets the seed `seed + i`, or `seed[i]` if `seed` is a list.
        """
        _check_options(options, "reset_mask")
        if not self._seeded:
            self._seeded = True
            self.reset(seed=int(self.np_random.integers(1 << 62)))
        if isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            seed = range(seed, seed + self.num_envs)
        mask = np.asarray((options or {}).get("reset_mask", [True] * self.num_envs), dtype=bool)
        seeds = [None] * self.num_envs if seed is None else seed
        return self._episodes.restart(mask.tolist(), list(seeds)), {}

    def step(self, actions: ArrayLike) -> tuple[Floats, NDArray[np.float64], Flags, Flags, Info]:
        """Hold each lane's action, a row for each, for one period."""
        u = np.ascontiguousarray(actions, dtype=np.float32)
        if u.shape[0] != self.num_envs:
            message = f"the actions have the shape {u.shape}"
            raise build_input_error(message, f"give a row for each lane: {self.action_space.shape}")
        y, rewards, terminated, truncated, successes, final_y = self._episodes.step(u)
        ended = terminated | truncated
        info: Info = {}
        if np.count_nonzero(ended):
            info = {"is_success": successes, "_is_success": ended}
        if final_y is not None:
            final = np.full(self.num_envs, None)
            for lane in np.flatnonzero(ended):
                final[lane] = final_y[lane]
            info = {
                "final_obs": final,
                "_final_obs": ended,
                "final_info": info,
                "_final_info": ended,
            }
        return y, rewards, terminated, truncated, info

    @property
    def states(self) -> Floats:
        """The true states."""
        return self._episodes.get_states()

    @property
    def lost(self) -> Flags:
        """Which readings of the last observations were lost, and so kept their earlier value."""
        return self._episodes.get_lost_mask()


for _name in _core.builtins():
    gymnasium.register(
        f"trimtab/{_name}-v0",
        entry_point=f"{__name__}:Env",
        vector_entry_point=f"{__name__}:VectorEnv",
        kwargs={"scenario": _name},
    )
