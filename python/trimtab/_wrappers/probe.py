"""Whether an unknown wrapper changes observations or actions, found without stepping a plant."""

import copy
from collections import defaultdict, deque
from typing import Any

import numpy as np
from gymnasium.spaces import Box

from .chain import clone_wrapper, get_inner

STEP_COUNT = 64
MUTABLE_TYPES = (list, dict, set, deque, np.ndarray, np.random.Generator)


def sample_space(space: Any, random: np.random.Generator) -> Any:
    """A point of `space`. Unbounded entries of a Box take any of many magnitudes."""
    if not isinstance(space, Box):
        space = copy.deepcopy(space)
        space.seed(int(random.integers(1 << 31)))
        return space.sample()
    low, high = space.low.astype(float), space.high.astype(float)
    is_bounded = high - low < 1e30
    unbounded = random.normal(size=space.shape) * 10 ** random.uniform(-2, 3)
    uniform = random.uniform(np.where(is_bounded, low, 0), np.where(is_bounded, high, 1))
    return np.where(is_bounded, uniform, np.clip(unbounded, low, high)).astype(space.dtype)


class StubEnvironment:
    """A stub for `env` that records actions, and returns random observations."""

    def __init__(self, env: Any, random: np.random.Generator) -> None:
        self._env = env
        self._random = random
        self._shape = (env.num_envs,) if hasattr(env, "num_envs") else ()
        self._is_sb3 = hasattr(env, "step_async") and hasattr(env, "env_method")
        self.received_actions: list[Any] = []
        self.last_observation: Any = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._env, name)

    def sample(self, space: Any) -> Any:
        if self._is_sb3:
            return np.array([sample_space(space, self._random) for _ in range(*self._shape)])
        return sample_space(space, self._random)

    def _observe(self) -> Any:
        self.last_observation = self.sample(self._env.observation_space)
        return self.last_observation.copy()

    def reset(self, *arguments: Any, **options: Any) -> Any:
        return self._observe() if self._is_sb3 else (self._observe(), defaultdict(float))

    def step_async(self, action: Any) -> None:
        self.received_actions.append(np.copy(action))

    def step_wait(self) -> Any:
        reward = np.zeros(self._shape)[()]
        ended = np.zeros(self._shape, dtype=bool)[()]
        if self._is_sb3:
            return self._observe(), reward, ended, [defaultdict(float) for _ in ended]
        return self._observe(), reward, ended, ended.copy(), defaultdict(float)

    def step(self, action: Any) -> Any:
        self.step_async(action)
        return self.step_wait()


def find_change(wrapper: Any) -> str | None:
    """What a copy of `wrapper` does to the signals of a stub, or None if it passes them through."""
    stub = StubEnvironment(get_inner(wrapper), np.random.default_rng(0))
    clone = clone_wrapper(wrapper, stub)
    for name, value in vars(wrapper).items():
        if isinstance(value, MUTABLE_TYPES):
            vars(clone)[name] = copy.copy(value)
    try:
        clone.reset()
        for _ in range(STEP_COUNT):
            stub.received_actions.clear()
            action = stub.sample(wrapper.action_space)
            observation = clone.step(action.copy())[0]
            if len(stub.received_actions) != 1:
                return "it changes the period"
            if not _is_same(stub.received_actions[0], action):
                return "it changes the actions"
            if not _is_same(observation, stub.last_observation):
                return "it changes the observations"
    except Exception as error:
        return f"a test of whether it changes observations or actions raised {error!r:.200}"
    return None


def _is_same(first: Any, second: Any) -> bool:
    """Whether the arrays are equal after flattening and a cast to single precision."""
    return np.array_equal(np.ravel(first).astype(np.float32), np.ravel(second).astype(np.float32))
