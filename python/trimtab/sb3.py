"""Any scenario as a `VecEnv` of Stable-Baselines3, which does not accept a `VectorEnv`."""

from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from stable_baselines3.common import vec_env
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from ._errors import build_input_error
from ._scenario import ScenarioLike
from .gym import VectorEnv

__all__ = ["VecEnv"]


class VecEnv(vec_env.VecEnv):
    """`trimtab.gym.VectorEnv` in the conventions of Stable-Baselines3.

    One object simulates all lanes, so each attribute and method applies to all of them.
    """

    def __init__(
        self, scenario: ScenarioLike, num_envs: int, case: str | int | None = None
    ) -> None:
        self._env = env = VectorEnv(
            scenario, num_envs, case, autoreset_mode=AutoresetMode.SAME_STEP
        )
        super().__init__(num_envs, env.single_observation_space, env.single_action_space)

    def reset(self) -> VecEnvObs:
        options = {key: value for lane in self._options for key, value in lane.items()}
        self._reset_options()
        observations, _ = self._env.reset(seed=self._seeds, options=options)
        self._reset_seeds()
        return observations

    def step_async(self, actions: np.ndarray[Any, Any]) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, terminated, truncated, info = self._env.step(self._actions)
        ended = terminated | truncated
        infos: list[dict[str, Any]] = [{} for _ in range(self.num_envs)]
        for lane in np.flatnonzero(ended):
            infos[lane] = {
                "terminal_observation": info["final_obs"][lane],
                "TimeLimit.truncated": bool(truncated[lane]),
                "is_success": bool(info["final_info"]["is_success"][lane]),
            }
        return observations, rewards.astype(np.float32), ended, infos

    def close(self) -> None:
        self._env.close()

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self._env, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._check_all_lanes(indices)
        setattr(self._env, attr_name, value)

    def env_method(
        self, method_name: str, *arguments: Any, indices: VecEnvIndices = None, **options: Any
    ) -> list[Any]:
        self._check_all_lanes(indices)
        result = getattr(self._env, method_name)(*arguments, **options)
        return [result for _ in self._get_indices(indices)]

    def _check_all_lanes(self, indices: VecEnvIndices) -> None:
        if set(self._get_indices(indices)) != set(range(self.num_envs)):
            raise build_input_error(
                "`indices` cannot select lanes, since they are one object", "omit it"
            )

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]
