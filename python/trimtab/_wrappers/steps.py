"""The wrappers between a plant and a policy, as processing steps of a controller."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from .._errors import build_input_error
from . import chain
from .probe import find_change
from .transforms import Transform, list_intervals, read_transforms


@dataclass
class WrapperStep:
    """One wrapper. `space` is the observation or action space of the environment inside it."""

    kind: str
    space: Any
    transforms: list[Transform]
    # For a normaliser: its `epsilon` and `clip`, and the running statistics of each lane.
    constants: dict[str, float] = field(default_factory=dict)
    get_statistics: Callable[[], Sequence[Any]] = field(default=tuple, compare=False)

    def list_transforms(self) -> list[Transform]:
        if self.kind not in chain.NORMALISERS:
            return self.transforms
        return [{"normalise": _pool_statistics(self.get_statistics()) | self.constants}]


def _pool_statistics(lanes: Sequence[Any]) -> dict[str, Any]:
    """The mean and the variance of all the lanes' samples together."""
    weights = [lane.count for lane in lanes] if len(lanes) > 1 else None
    means = np.array([np.ravel(lane.mean) for lane in lanes], dtype=float)
    variances = np.array([np.ravel(lane.var) for lane in lanes], dtype=float)
    mean = np.average(means, axis=0, weights=weights)
    variance = np.average(variances + (means - mean) ** 2, axis=0, weights=weights)
    return {"mean": mean.tolist(), "var": variance.tolist()}


def read_normaliser(wrapper: Any) -> list[WrapperStep]:
    """The step of a `VecNormalize` or a `NormalizeObservation`, if it normalises observations."""
    kind = chain.get_kind(wrapper)
    if kind not in chain.NORMALISERS:
        raise chain.build_wrapper_error(type(wrapper).__name__, "it overrides its normalisation")
    if not getattr(wrapper, "norm_obs", True):
        return []
    if isinstance(wrapper.obs_rms, dict):
        raise chain.build_wrapper_error(kind, "it normalises a dictionary")
    clip = wrapper.clip_obs if kind == "VecNormalize" else math.inf
    constants = {"epsilon": float(wrapper.epsilon), "clip": float(clip)}
    space = chain.get_space(wrapper, "observation")
    return [WrapperStep(kind, space, [], constants, lambda: [wrapper.obs_rms])]


def read_wrapper(wrapper: Any) -> list[WrapperStep]:
    """The step of `wrapper`, or none if it changes no signal. Raises if it is unsupported."""
    kind = chain.get_kind(wrapper)
    name = type(wrapper).__name__
    if kind in chain.TRANSPARENT or chain.builds_measurements(wrapper):
        return []
    if kind in chain.NORMALISERS:
        return read_normaliser(wrapper)
    if kind in chain.SUPPORTED:
        side = "action" if kind in chain.ACTION_KINDS else "observation"
        space = chain.get_space(chain.get_inner(wrapper), side)
        return [WrapperStep(kind, space, read_transforms(wrapper, kind))]
    hooks = ("observation", "observations", "action", "actions")
    if kind is not None or any(hasattr(type(wrapper), hook) for hook in hooks):
        raise chain.build_wrapper_error(name, "it changes the observations or the actions")
    if cause := find_change(wrapper):
        raise chain.build_wrapper_error(name, cause)
    return []


def read_steps(env: Any) -> list[WrapperStep]:
    """The steps of every wrapper, outermost first."""
    wrappers, base = chain.split_chain(env)
    return [step for wrapper in wrappers for step in read_wrapper(wrapper)] + read_base(base)


def read_base(base: Any) -> list[WrapperStep]:
    """The steps in the lanes of `base`, an unwrapped vector environment."""
    if base is None:
        return []
    if chain.PLANT_MARK in vars(base):
        if hidden := chain.NORMALISERS & set(chain.list_supported(base, stop_at_mark=False)):
            message = f"the environment that is marked as the plant holds a {min(hidden)}"
            raise build_input_error(
                message, "mark an environment inside it, since no plant normalises"
            )
        return []
    if chain.is_remote(base):
        return _read_remote(base)
    return _merge_lanes([read_steps(lane) for lane in vars(base).get("envs", ())])


def _merge_lanes(lanes: list[list[WrapperStep]]) -> list[WrapperStep]:
    if different := next((lane for lane in lanes if lane != lanes[0]), None):
        raise chain.build_wrapper_error(different[0].kind, "the lanes have different wrappers")
    if lanes and lanes[0] and not all(lanes):
        raise chain.build_wrapper_error(lanes[0][0].kind, "only some lanes have it")

    def merge(steps: Sequence[WrapperStep]) -> WrapperStep:
        return replace(steps[0], get_statistics=lambda: [s.get_statistics()[0] for s in steps])

    return [merge(steps) for steps in zip(*lanes, strict=True)]


def _read_remote(vector: Any) -> list[WrapperStep]:
    """Reads the structure from local copies of the lanes, and the statistics from the processes."""
    names = chain.list_remote_wrappers(vector)
    if not names:
        return []
    if "env_fns" not in vars(vector) or names.count("NormalizeObservation") > 1:
        raise build_input_error(
            f"the wrapper {names[0]} is in another process, where it cannot be read",
            "give the same wrappers in a DummyVecEnv or a SyncVectorEnv, as with model.set_env; or "
            "pass the vector to trimtab.gym.mark_as_plant if they are part of the plant",
        )
    lanes = []
    for make_lane in vector.env_fns:
        with make_lane() as lane:
            lanes.append(read_steps(lane))
    steps = _merge_lanes(lanes)
    return [replace(step, get_statistics=lambda: vector.get_attr("obs_rms")) for step in steps]


def describe_steps(steps: Sequence[WrapperStep], observation_space: Any) -> dict[str, Any]:
    """The `steps` as Rust's `Wrappers`. `observation_space` is that of the policy."""
    action_steps = [step for step in steps if step.kind in chain.ACTION_KINDS]
    observation_steps = [step for step in steps[::-1] if step.kind not in chain.ACTION_KINDS]
    measurement_space = observation_steps[0].space if observation_steps else observation_space
    if action_steps and not hasattr(action_steps[-1].space, "low"):
        raise chain.build_wrapper_error(
            action_steps[-1].kind, "the plant's action space is not a Box"
        )
    return {
        # A study's simulator can have Gymnasium's wrappers, but not those of Stable-Baselines3.
        "names": [step.kind for step in steps if not step.kind.startswith("Vec")],
        "measurement_count": measurement_space.low.size,
        "observations": [part for step in observation_steps for part in step.list_transforms()],
        "actions": [part for step in action_steps for part in step.list_transforms()],
        "input_limits": list_intervals(action_steps[-1].space) if action_steps else [],
    }
