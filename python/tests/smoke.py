"""Uses each dependency once, with nothing else installed. See scripts/test-lowest-versions."""

import importlib
import pkgutil
import platform
from functools import partial
from importlib.metadata import version

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

import trimtab
import trimtab.gym


def check_module_imports():
    for module in pkgutil.walk_packages(trimtab.__path__, "trimtab."):
        if module.name != "trimtab.sb3":
            importlib.import_module(module.name)


def check_scenarios_are_environments():
    for mode in AutoresetMode:
        native = gym.make_vec("trimtab/pendulum-v0", 2, autoreset_mode=mode)
        reference = SyncVectorEnv([partial(trimtab.gym.Env, "pendulum")] * 2, autoreset_mode=mode)
        np.testing.assert_array_equal(native.reset(seed=1)[0], reference.reset(seed=1)[0])
        actions = np.float32([[0.5], [-1]])
        np.testing.assert_array_equal(native.step(actions)[0], reference.step(actions)[0])
    assert trimtab.compare("pendulum", gym.make("Pendulum-v1"), steps=100).agrees


def make_wrapped_pendulum():
    env = gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(-1), np.float32(1))
    env = gym.wrappers.FrameStackObservation(gym.wrappers.NormalizeObservation(env), 2)
    return gym.wrappers.TransformObservation(env, lambda y: np.clip(y, -5, 5), None)


def check_training_includes_wrappers():
    vector = gym.wrappers.vector.NormalizeObservation(gym.make_vec("Pendulum-v1", 2))
    remote = AsyncVectorEnv([make_wrapped_pendulum] * 2)
    simulators = {
        "single": make_wrapped_pendulum(),
        "lanes": SyncVectorEnv([make_wrapped_pendulum] * 2),
        "vector": gym.wrappers.vector.RecordEpisodeStatistics(vector),
        "remote": remote,
    }
    for name, env in simulators.items():
        controller = trimtab.train(env, name, steps=1, threads=1).controller
        assert len(controller.description["measurements"]) == 3
        assert controller.description["inputs"][0]["max"] == 2
        if env is not remote:
            wrapped, bare = trimtab.study(
                {0: env, 1: gym.make("Pendulum-v1")}, controller, episodes=2
            )
            assert wrapped["reward"] == bare["reward"]
    remote.close()


def check_array_conversion():
    assert trimtab.linear.lqr("pendulum").K.shape == (1, 2)
    lake = trimtab.MDP(gym.make("FrozenLake-v1"), discount=1).solve()
    np.testing.assert_allclose(lake.values[0], 14 / 17)


def check_ray_api():
    import ray

    assert ray.remote(num_cpus=1, max_retries=1)(lambda: None).remote
    assert not ray.is_initialized()
    assert hasattr(ray.runtime_context.RuntimeContext, "gcs_address")


if __name__ == "__main__":
    check_module_imports()
    check_scenarios_are_environments()
    check_training_includes_wrappers()
    check_array_conversion()
    check_ray_api()
    versions = (f"{name} {version(name)}" for name in ("gymnasium", "numpy", "tqdm", "ray"))
    print(f"passed on Python {platform.python_version()},", ", ".join(versions))
