"""Wrappers of Gymnasium and Stable-Baselines3: a controller includes or rejects each one."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.spaces import Box
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

pytest.importorskip("torch")

from stable_baselines3 import PPO, SAC
from stable_baselines3.common import vec_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from torch import nn

import trimtab
import trimtab.gym
from trimtab import Controller, InputError

pytestmark = pytest.mark.filterwarnings("ignore:.*precision lowered")


class RecordingPlant(gym.Env):
    """An environment with random readings far from zero, which records its readings and inputs."""

    observation_space = Box(np.float32([90, -1]), np.float32([110, 3]))
    action_space = Box(np.float32([-10, 2]), np.float32([10, 5]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.readings = []
        self.inputs = []
        return self.observe(), {}

    def observe(self):
        space = RecordingPlant.observation_space
        self.readings.append(np.float32(self.np_random.uniform(space.low, space.high)))
        return self.readings[-1].copy()

    def step(self, action):
        self.inputs.append(np.array(action))
        reward = float(action[0] * (self.readings[-1][0] - 100)) / 100
        return self.observe(), reward, False, len(self.inputs) == 20, {}


def build_env_factory(*functions):
    def make_env():
        env = RecordingPlant()
        for function in functions:
            env = function(env)
        return env

    return make_env


class RewardOffset(gym.Wrapper):
    def step(self, action):
        observation, reward, *rest = self.env.step(action)
        return observation, reward - 1, *rest


class DoubleObservation(gym.ObservationWrapper):
    def observation(self, observation):
        return 2 * observation


class HalveAction(gym.Wrapper):
    def step(self, action):
        return self.env.step(action / 2)


class RepeatStep(gym.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


class VecScaleObservation(vec_env.VecEnvWrapper):
    def __init__(self, venv, factor):
        super().__init__(venv)
        self.factor = factor

    def reset(self):
        return self.factor * self.venv.reset()

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return self.factor * observations, *rest


rescale_action = partial(wrappers.RescaleAction, min_action=-1.0, max_action=1.0)
rescale_observation = partial(wrappers.RescaleObservation, min_obs=-1.0, max_obs=1.0)
stack_frames = partial(wrappers.FrameStackObservation, stack_size=3)
normalise = wrappers.NormalizeObservation


def transform_observation(function, size=2):
    space = Box(-np.inf, np.inf, (size,))
    return partial(wrappers.TransformObservation, func=function, observation_space=space)


def amplify_action(env):
    return wrappers.TransformAction(env, lambda action: 30 * action[::-1], Box(-1, 1, (2,)))


def freeze_statistics(env):
    while env is not None:
        if isinstance(env, VecNormalize):
            env.training = False
        if isinstance(env, normalise):
            env.update_running_mean = False
        env = vars(env).get("venv") or vars(env).get("env") or vars(env).get("envs", [None])[0]


def train_ppo(env):
    model = PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)
    nn.init.normal_(model.policy.action_net.weight, std=0.2)
    return model


def assert_same_plant_inputs(controller, model, env):
    """Check that `controller` gives the plant the inputs that `model` does, across a reset."""
    freeze_statistics(env)
    plant = env.unwrapped.envs[0].unwrapped
    for step_count in (12, 3):
        observations = env.reset()
        for _ in range(step_count):
            observations = env.step(model.predict(observations, deterministic=True)[0])[0]
        controller.reset()
        actual = [controller.step(y) for y in plant.readings[:-1]]
        np.testing.assert_allclose(actual, plant.inputs, rtol=0, atol=5e-4)


@pytest.mark.parametrize(
    ("lane_wrappers", "vector_wrappers"),
    [
        ([rescale_action, rescale_observation], []),
        ([rescale_observation, wrappers.ClipAction, amplify_action], []),
        ([normalise, transform_observation(lambda y: np.clip(y, -1, 1)), RewardOffset], []),
        ([transform_observation(lambda y: np.array([np.sin(y[1]), y[0] / 50, y[1] ** 2]), 3)], []),
        (
            [transform_observation(lambda y: (y / 100).astype(np.float32))],
            [partial(VecScaleObservation, factor=1)],
        ),
        ([rescale_observation, stack_frames, wrappers.FlattenObservation], []),
        ([partial(stack_frames, padding_type="zero")], [VecNormalize]),
        ([], [VecNormalize, partial(VecFrameStack, n_stack=4), vec_env.VecMonitor]),
        ([rescale_action], [partial(VecFrameStack, n_stack=2), VecNormalize]),
        ([rescale_observation, stack_frames], [partial(VecFrameStack, n_stack=2)]),
    ],
)
def test_from_sb3_includes_wrappers(lane_wrappers, vector_wrappers):
    env = DummyVecEnv([build_env_factory(*lane_wrappers)])
    for wrap in vector_wrappers:
        env = wrap(env)
    model = train_ppo(env)
    assert_same_plant_inputs(Controller.from_sb3(model), model, env)


@pytest.mark.parametrize(
    ("wrap", "message"),
    [
        (DoubleObservation, "DoubleObservation"),
        (HalveAction, "HalveAction: it changes the actions"),
        (RepeatStep, "RepeatStep: it changes the period"),
        (partial(wrappers.DelayObservation, delay=1), "DelayObservation"),
        (partial(wrappers.StickyAction, repeat_action_probability=1e-3), "StickyAction"),
        (
            transform_observation(lambda y: y + np.random.normal(size=2)),
            "TransformObservation: .* random",
        ),
        (
            transform_observation(lambda y: y if y[0] > 100 else -y),
            "TransformObservation: .* branch",
        ),
    ],
)
def test_unsupported_wrapper_is_rejected_unless_marked_as_plant(wrap, message):
    env = wrap(RecordingPlant())
    model = PPO("MlpPolicy", rescale_action(env))
    with pytest.raises(InputError, match=message):
        Controller.from_sb3(model)
    with pytest.raises(InputError, match=message):
        trimtab.train(env)
    trimtab.gym.mark_as_plant(env)
    assert Controller.from_sb3(model).description["inputs"][0]["max"] == 10


def test_from_sb3_rejects_unsupported_vector_wrappers():
    with pytest.raises(InputError, match="VecScaleObservation: it changes the observations"):
        Controller.from_sb3(PPO("MlpPolicy", VecScaleObservation(DummyVecEnv([RecordingPlant]), 2)))
    for lanes in (
        [build_env_factory(rescale_observation), build_env_factory()],
        [build_env_factory(), build_env_factory(normalise)],
    ):
        with pytest.raises(InputError, match="lanes"):
            Controller.from_sb3(PPO("MlpPolicy", DummyVecEnv(lanes)))
    marked = trimtab.gym.mark_as_plant(VecNormalize(DummyVecEnv([RecordingPlant])))
    with pytest.raises(InputError, match="holds a VecNormalize"):
        Controller.from_sb3(PPO("MlpPolicy", marked))
    remote = vec_env.SubprocVecEnv([build_env_factory(rescale_action)], start_method="fork")
    with pytest.raises(InputError, match="RescaleAction is in another process"):
        Controller.from_sb3(PPO("MlpPolicy", remote))
    remote.close()


def test_from_sb3_requires_vec_normalize_and_wrappers_for_loaded_model():
    def make_vector():
        return DummyVecEnv([build_env_factory(rescale_action)])

    env = VecFrameStack(VecNormalize(make_vector()), 2)
    model = train_ppo(env)
    model.save("model")
    env.venv.save("normaliser.pkl")
    for loaded in (PPO.load("model"), PPO.load("model", VecFrameStack(make_vector(), 2))):
        with pytest.raises(InputError, match="a loaded model"):
            Controller.from_sb3(loaded)
    normaliser = VecNormalize.load("normaliser.pkl", make_vector())
    assert_same_plant_inputs(Controller.from_sb3(loaded, normaliser), model, env)
    with pytest.raises(InputError, match="VecFrameStack or RescaleAction is missing"):
        Controller.from_sb3(PPO.load("model"), normaliser)


def test_from_sb3_does_not_assume_loaded_off_policy_model_is_unwrapped():
    env = VecNormalize(DummyVecEnv([lambda: rescale_action(trimtab.gym.Env("pendulum"))]))
    SAC("MlpPolicy", env, buffer_size=99, policy_kwargs={"net_arch": [8]}).learn(50).save("sac")
    with pytest.raises(InputError, match="a loaded model"):
        Controller.from_sb3(SAC.load("sac"))
    with pytest.raises(InputError, match="RescaleAction"):
        Controller.from_sb3(SAC.load("sac"), False, scenario="pendulum")


VECTOR = wrappers.vector
make_wrapped_env = build_env_factory(
    rescale_action, normalise, transform_observation(lambda y: np.clip(y, -10, 10))
)


@pytest.mark.parametrize(
    "make_env",
    [
        lambda: RewardOffset(stack_frames(make_wrapped_env())),
        lambda: SyncVectorEnv([make_wrapped_env] * 4),
        lambda: AsyncVectorEnv([make_wrapped_env] * 2, context="fork"),
        lambda: VECTOR.TransformObservation(
            VECTOR.NormalizeObservation(
                VECTOR.RescaleAction(SyncVectorEnv([RecordingPlant] * 4), -1.0, 1.0)
            ),
            lambda y: -y,
        ),
    ],
)
def test_trained_controller_acts_on_unwrapped_plant(make_env):
    env = make_env()
    controller = trimtab.train(env, steps=8192, training={"hidden": [8]}, threads=1).controller
    # The reward is input 0 times the excess of reading 0 over 100.
    for reading, sign in ((92, -1), (108, 1)):
        controller.reset()
        assert sign * controller.step([reading, 1])[0] > 1.5
    if isinstance(env, AsyncVectorEnv):
        with pytest.raises(InputError, match="apply again"):
            trimtab.study(env, controller)
    else:
        wrapped, bare = trimtab.study({0: env, 1: RecordingPlant()}, controller, episodes=4)
        assert wrapped["reward"] == pytest.approx(
            bare["reward"] - 20 * isinstance(env, RewardOffset)
        )
    env.close()


def test_jobs_on_raw_measurements_reject_normaliser():
    env = normalise(gym.make("Pendulum-v1"))
    for job in (partial(trimtab.compare, "pendulum"), partial(trimtab.learn_model, "pendulum")):
        with pytest.raises(InputError, match="without NormalizeObservation"):
            job(env)
    with pytest.raises(InputError, match="NormalizeObservation changes"):
        trimtab.explore(env)


def test_study_checks_declared_period():
    controller = Controller.from_torch(nn.Linear(3, 1), scenario="pendulum")
    fast = gym.make("Pendulum-v1")
    fast.unwrapped.dt = 0.025
    for env in (fast, SyncVectorEnv([lambda: fast])):
        with pytest.raises(InputError, match=r"period of 0\.05 s, but `Pendulum-v1` has 0\.025 s"):
            trimtab.study(env, controller)
    for env in (wrappers.RepeatAction(fast, 2), trimtab.gym.mark_as_plant(RepeatStep(fast), 0.05)):
        assert trimtab.study(env, controller, episodes=1).records[0]["steps"] == 100


def test_scenario_env_has_unbounded_observations_and_no_rendering():
    env = trimtab.gym.Env("pendulum")
    assert (env.observation_space.high == np.inf).all()
    with pytest.raises(ValueError, match="unbounded"):
        rescale_observation(env)
    with pytest.raises(TypeError, match="render_mode"):
        trimtab.gym.Env("pendulum", render_mode="human")
    with pytest.warns(UserWarning, match="render_mode"):
        assert make_vec_env("trimtab/pendulum-v0", 2).reset().shape == (2, 3)
    with pytest.raises(InputError, match="indices"):
        trimtab.sb3.VecEnv("pendulum", 2).set_attr("name", 1, indices=[0])
