"""The chain of wrappers around an environment, and the kind of each."""

import re
from numbers import Real
from typing import Any

from gymnasium import Wrapper
from gymnasium.spaces import Box
from gymnasium.vector import SyncVectorEnv, VectorEnv, VectorWrapper

from .._errors import InputError, build_input_error

# The attribute that `mark_as_plant` sets. It holds the period, or None.
PLANT_MARK = "_trimtab_plant_period"

# These pass observations and actions through unchanged.
TRANSPARENT = {
    *("Wrapper", "VectorWrapper", "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Autoreset"),
    *("RewardWrapper", "VectorRewardWrapper", "TransformReward", "VectorizeTransformReward"),
    *("ClipReward", "NormalizeReward", "RecordEpisodeStatistics", "DictInfoToList"),
    *("RecordVideo", "RenderCollection", "HumanRendering", "AddWhiteNoise", "ObstructView"),
    *("ArrayConversion", "JaxToNumpy", "JaxToTorch", "NumpyToTorch"),
    *("Monitor", "VecMonitor", "VecCheckNan", "VecVideoRecorder"),
}
NORMALISERS = {"NormalizeObservation", "VecNormalize"}
ACTION_KINDS = {"ClipAction", "RescaleAction", "TransformAction"}
# A controller can include these.
SUPPORTED = {
    *NORMALISERS,
    *ACTION_KINDS,
    *("RescaleObservation", "TransformObservation", "FrameStackObservation", "VecFrameStack"),
    *("FlattenObservation", "ReshapeObservation", "DtypeObservation"),
}
# A subclass that overrides one of these may compute anything.
SIGNAL_METHODS = {
    *("step", "step_async", "step_wait", "observation", "observations", "action", "actions"),
    *("normalize_obs", "_normalize_obs"),
}
# `str(env)`, such as <TimeLimit<PendulumEnv<Pendulum-v1>>>.
DESCRIPTION = re.compile(r"((?:<\w+)*?)<\w+(?:<([^<> ]+)>| instance)>+")


def get_inner(env: Any) -> Any:
    """The environment that `env` wraps, or None."""
    return env.env if isinstance(env, Wrapper | VectorWrapper) else vars(env).get("venv")


def is_wrapper(env: Any) -> bool:
    return isinstance(env, Wrapper | VectorWrapper) or "venv" in vars(env)


def split_chain(env: Any, *, stop_at_mark: bool = True) -> tuple[list[Any], Any]:
    """The wrappers, outermost first, and the environment inside them (None if unpickled)."""
    wrappers = []
    while env is not None and is_wrapper(env) and not (stop_at_mark and PLANT_MARK in vars(env)):
        wrappers.append(env)
        env = get_inner(env)
    return wrappers, env


def get_space(env: Any, side: str) -> Any:
    """The "observation" or "action" space of one lane."""
    return getattr(env, f"single_{side}_space" if isinstance(env, VectorEnv) else f"{side}_space")


def get_kind(wrapper: Any) -> str | None:
    """The library class that implements `wrapper`, or None if a subclass overrides it."""
    for cls in type(wrapper).__mro__:
        if cls.__module__.startswith(("gymnasium.", "stable_baselines3.")):
            return cls.__name__
        if SIGNAL_METHODS & vars(cls).keys():
            break
    return None


def builds_measurements(wrapper: Any) -> bool:
    """Whether `wrapper` takes observations that are not a Box, and so is part of the plant."""
    inner = get_inner(wrapper)
    is_for_actions = any("Action" in cls.__name__ for cls in type(wrapper).__mro__)
    if inner is None or is_for_actions or get_kind(wrapper) == "VecNormalize":
        return False
    return not isinstance(get_space(inner, "observation"), Box)


def is_supported(wrapper: Any) -> bool:
    return get_kind(wrapper) in SUPPORTED and not builds_measurements(wrapper)


def is_remote(vector: Any) -> bool:
    """Whether the lanes of `vector` are in other processes."""
    return "processes" in vars(vector)


def call_remote(vector: Any, method: str, *arguments: Any) -> list[Any]:
    call = vector.call if hasattr(vector, "call") else vector.env_method
    return list(call(method, *arguments))


def parse_description(text: str) -> tuple[list[str], str | None]:
    """The names of the wrappers in `str(env)`, and the environment's id."""
    match = DESCRIPTION.fullmatch(text)
    return re.findall(r"\w+", match[1] if match else text), match[2] if match else None


def list_remote_wrappers(vector: Any) -> list[str]:
    """The names of the wrappers that are not transparent, in the first lane that has any."""
    lanes = (parse_description(text)[0] for text in call_remote(vector, "__str__"))
    opaque = ([name for name in names if name not in TRANSPARENT] for names in lanes)
    return next(filter(None, opaque), [])


def list_supported(env: Any, *, stop_at_mark: bool = True) -> list[str]:
    """The kinds of the wrappers that a controller can include, outermost first."""
    wrappers, base = split_chain(env, stop_at_mark=stop_at_mark)
    wrappers = [wrapper for wrapper in wrappers if vars(wrapper).get("norm_obs", True)]
    kinds = [str(get_kind(wrapper)) for wrapper in wrappers if is_supported(wrapper)]
    if base is None or (stop_at_mark and PLANT_MARK in vars(base)):
        return kinds
    if is_remote(base):
        return kinds + [name for name in list_remote_wrappers(base) if name in SUPPORTED]
    lanes = vars(base).get("envs")
    return kinds + (list_supported(lanes[0], stop_at_mark=stop_at_mark) if lanes else [])


def clone_wrapper(wrapper: Any, inner: Any) -> Any:
    """A shallow copy around `inner`. Unlike the original, it never closes it upon deletion."""
    cls = type(wrapper)
    clone: Any = object.__new__(type(cls.__name__, (cls,), {"__del__": lambda self: None}))
    vars(clone).update(vars(wrapper), **{"venv" if "venv" in vars(wrapper) else "env": inner})
    return clone


def remove_supported(env: Any, count: int) -> Any:
    """A view of `env` without its outermost `count` supported wrappers. `env` is unchanged."""
    if count == 0:
        return env
    if is_wrapper(env):
        if is_supported(env):
            return remove_supported(env.env, count - 1)
        return clone_wrapper(env, remove_supported(env.env, count))
    if is_remote(env):
        names = ", ".join(list_supported(env))
        message = f"the controller includes {names}, which the vector's processes apply again"
        raise build_input_error(message, "give the simulator without them, or a SyncVectorEnv")
    lanes = [remove_supported(lane, count) for lane in env.envs]
    factories: Any = [lambda lane=lane: lane for lane in lanes]
    vector = SyncVectorEnv(factories, autoreset_mode=env.autoreset_mode)
    vector.closed = True  # The lanes belong to `env`.
    return vector


def get_period(env: Any) -> float | None:
    """The seconds between steps, if the environment declares them."""
    if (marked := vars(env).get(PLANT_MARK)) is not None:
        return float(marked)
    if is_wrapper(env):
        if get_kind(env) is None and not hasattr(env, "observation") and not hasattr(env, "action"):
            # A custom `step` may skip frames.
            return _as_period(getattr(env, "dt", None))
        period = get_period(env.env)
        repeat_attributes = {"RepeatAction": "num_repeats", "MaxAndSkipObservation": "_skip"}
        return period and period * getattr(env, repeat_attributes.get(str(get_kind(env)), ""), 1)
    if is_remote(env):
        is_known = set(list_remote_wrappers(env)) <= SUPPORTED
        has_period = is_known and all(call_remote(env, "has_wrapper_attr", "dt"))
        return _as_period(env.get_attr("dt")[0]) if has_period else None
    if "envs" in vars(env):
        return get_period(env.envs[0])
    is_cart_pole = type(env).__module__ == "gymnasium.envs.classic_control.cartpole"
    return _as_period(getattr(env, "tau" if is_cart_pole else "dt", None))


def _as_period(value: Any) -> float | None:
    return float(value) if isinstance(value, Real) and float(value) > 0 else None


def build_wrapper_error(name: str, cause: str) -> InputError:
    return build_input_error(
        f"a controller cannot include the wrapper {name}: {cause}",
        "write it as a TransformObservation or TransformAction of NumPy's functions; or, if it "
        "is part of the plant, pass the wrapped environment to trimtab.gym.mark_as_plant",
    )
