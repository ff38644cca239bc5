"""The wrappers that a model of Stable-Baselines3 was trained under."""

from typing import Any

import numpy as np

from .._errors import build_input_error
from . import chain
from .steps import WrapperStep, describe_steps, read_base, read_normaliser, read_wrapper

NORMALISER_HELP = "pass the saved VecNormalize as `vec_normalize`, or False if there was none"
ENV_HELP = "load it with the environment of its training, as in SAC.load(path, env)"


def describe_model(model: Any, vec_normalize: Any, plant_limits: Any) -> dict[str, Any]:
    """The model's wrappers, as Rust's `Wrappers`. `plant_limits` are a scenario's, or None."""
    env = getattr(model, "env", None)
    normaliser = _choose_normaliser(model, vec_normalize)
    if env is None and vec_normalize:
        env = vec_normalize
    wrappers, base = chain.split_chain(env)
    if base is None:
        _check_unscaled(model, plant_limits)
    else:
        _check_spaces(model, wrappers, base)
    outer_steps = _read_vector_wrappers(wrappers, base, normaliser)
    steps = outer_steps + read_base(base)
    for step in steps:
        if step.kind in chain.NORMALISERS and _is_fresh(step, model):
            message = f"the {step.kind} is a fresh one, not that of the training"
            is_sb3 = step.kind == "VecNormalize"
            raise build_input_error(message, NORMALISER_HELP if is_sb3 else "restore its `obs_rms`")
    return describe_steps(steps, model.observation_space)


def _is_normaliser(wrapper: Any) -> bool:
    return "norm_obs" in getattr(wrapper, "__dict__", {})


def _is_loaded(model: Any) -> bool:
    """Whether the model's environment may differ from the one that it was trained in."""
    if getattr(model, "env", None) is None:
        return True
    # `load` and `set_env` clear the last observation, and only `learn` makes a logger.
    return model.num_timesteps > 0 and (model._last_obs is None or not hasattr(model, "_logger"))


def _choose_normaliser(model: Any, vec_normalize: Any) -> Any:
    if vec_normalize is False:
        return None
    if vec_normalize is not None:
        wrappers = (
            chain.split_chain(vec_normalize)[0] if hasattr(vec_normalize, "step_wait") else []
        )
        if normaliser := next(filter(_is_normaliser, wrappers), None):
            return normaliser
        raise build_input_error(
            "`vec_normalize` is not a VecNormalize", "read one with VecNormalize.load"
        )
    if not hasattr(model, "get_vec_normalize_env"):
        message = "a policy by itself does not show how its observations were scaled"
        raise build_input_error(message, NORMALISER_HELP)
    normaliser = model.get_vec_normalize_env()
    if normaliser is None and _is_loaded(model):
        message = "a loaded model does not show whether it was trained on normalised observations"
        raise build_input_error(message, NORMALISER_HELP)
    return normaliser


def _read_vector_wrappers(wrappers: list[Any], base: Any, normaliser: Any) -> list[WrapperStep]:
    """`normaliser` replaces the outermost VecNormalize, or else goes where its shape fits."""
    levels = [*wrappers, base]
    index = next((i for i, wrapper in enumerate(wrappers) if _is_normaliser(wrapper)), None)
    if index is not None:
        outer, inner = wrappers[:index], wrappers[index + 1 :]
    elif normaliser is None:
        outer, inner = wrappers, []
    else:
        shapes = [level.observation_space.shape for level in levels]
        shape = normaliser.observation_space.shape
        index = shapes.index(shape) if shape in shapes else 0
        outer, inner = wrappers[:index], wrappers[index:]
    middle = [] if normaliser is None else read_normaliser(normaliser)
    before, after = ([step for w in part for step in read_wrapper(w)] for part in (outer, inner))
    return before + middle + after


def _check_spaces(model: Any, wrappers: list[Any], base: Any) -> None:
    """Detect a missing wrapper. A VecNormalize is skipped, since it keeps its pickled spaces."""
    env = next((wrapper for wrapper in wrappers if not _is_normaliser(wrapper)), base)
    is_same_shape = env.observation_space.shape == model.observation_space.shape
    if not is_same_shape or env.action_space != model.action_space:
        raise build_input_error(
            f"the model has the spaces {model.observation_space!s:.80} and "
            f"{model.action_space!s:.80}, but its environment has {env.observation_space!s:.80} "
            f"and {env.action_space!s:.80}",
            f"a wrapper such as VecFrameStack or RescaleAction is missing: {ENV_HELP}",
        )


def _is_unit_box(space: Any) -> bool:
    return bool((space.high == 1).all() and ((space.low == -1).all() or not space.low.any()))


def _check_unscaled(model: Any, plant_limits: Any) -> None:
    """Without an environment, spaces of ±1 or [0, 1] may be those of a rescaling wrapper."""
    if plant_limits is None:
        return
    actions = model.action_space
    limits = np.transpose([actions.low.ravel(), actions.high.ravel()])
    if _is_unit_box(actions) and not np.array_equal(limits, np.float32(plant_limits)):
        message = "the model's action space is not the scenario's, as under RescaleAction"
        raise build_input_error(message, ENV_HELP)
    if _is_unit_box(model.observation_space):
        message = "the model's observation space is a unit box, as under RescaleObservation"
        raise build_input_error(message, ENV_HELP)


def _is_fresh(step: WrapperStep, model: Any) -> bool:
    """Whether a normaliser's statistics have too few samples to be from the model's training."""
    lanes = step.get_statistics()
    trained_steps = getattr(model, "num_timesteps", 0)
    if not trained_steps:
        return False
    if all(not lane.mean.any() and (lane.var == 1).all() for lane in lanes):
        return True
    # Statistics that were assigned by hand have a count under 1.
    count = sum(lane.count for lane in lanes)
    return _is_loaded(model) and bool(1 <= count < min(trained_steps / 2, 1000))
