"""The computation of one wrapper, as a list of Rust's `Transform`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import VectorWrapper

from .._core import Formula
from .._symbols import Symbol, array, to_formulas
from .chain import ACTION_KINDS, build_wrapper_error, get_inner, get_space
from .probe import sample_space

Transform = dict[str, Any]

# The number of random inputs at which a trace is compared with its function.
PROBE_COUNT = 16


def read_transforms(wrapper: Any, kind: str) -> list[Transform]:
    """The transforms of a supported wrapper that is not a normaliser."""
    if kind in ("FlattenObservation", "ReshapeObservation"):
        return []
    if kind == "DtypeObservation":
        if (dtype := get_space(wrapper, "observation").dtype) not in (np.float32, np.float64):
            raise build_wrapper_error(kind, f"it rounds to {dtype}")
        return []
    if kind == "ClipAction":
        space = get_space(get_inner(wrapper), "action")
        return [{"clip": list_intervals(space)}]
    if kind == "FrameStackObservation":
        repeats_first = wrapper.padding_type == "reset"
        padding = None if repeats_first else np.ravel(wrapper.padding_value).astype(float).tolist()
        return [{"stack": {"frame_count": int(wrapper.stack_size), "padding": padding}}]
    if kind == "VecFrameStack":
        return _read_sb3_stack(wrapper.stacked_obs)
    return [_trace_wrapper(wrapper, kind)]


def list_intervals(space: Any) -> list[dict[str, float]]:
    bounds = zip(space.low.flat, space.high.flat, strict=True)
    return [{"min": float(low), "max": float(high)} for low, high in bounds]


def _read_sb3_stack(stack: Any) -> list[Transform]:
    """`VecFrameStack` pads with zeros, and concatenates frames along the first or last axis."""
    shape = stack.observation_space.shape
    size = stack.observation_space.low.size
    frames = np.arange(stack.n_stack * size).reshape(-1, *shape)
    order = np.concatenate(list(frames), axis=stack.repeat_axis).ravel()
    return [
        {"stack": {"frame_count": int(stack.n_stack), "padding": [0.0] * size}},
        {"formulas": {"values": [], "results": [f"x{index + 1}" for index in order]}},
    ]


def _trace_wrapper(wrapper: Any, kind: str) -> Transform:
    is_for_actions = kind in ACTION_KINDS
    space = get_space(wrapper, "action") if is_for_actions else None
    space = space or get_space(get_inner(wrapper), "observation")
    if not isinstance(space, Box):
        raise build_wrapper_error(kind, f"its space {space!s:.60} is not a Box")
    # A vectorised wrapper holds a single-lane wrapper. Other vector wrappers process all lanes.
    single = vars(wrapper).get("wrapper", wrapper)
    shape = (wrapper.num_envs,) if isinstance(single, VectorWrapper) else ()
    code_names = getattr(getattr(single.func, "__code__", None), "co_names", ())
    if {"unwrapped", "get_wrapper_attr"} & set(code_names):
        raise build_wrapper_error(kind, "its function reads the environment")
    try:
        with np.errstate(all="ignore"):
            return _trace_function(single.func, space, shape)
    except Exception as error:
        raise build_wrapper_error(kind, f"{str(error).partition(chr(10))[0]:.200}") from error


def _trace_function(
    function: Callable[[Any], Any], space: Any, lane_shape: tuple[int, ...]
) -> Transform:
    """The formulas of `function`, checked against it at random points."""
    random = np.random.default_rng(0)
    lane_count = int(np.prod(lane_shape))
    points = np.array(
        [sample_space(space, random) for _ in range(PROBE_COUNT * lane_count)], dtype=float
    )
    batches = points.reshape(PROBE_COUNT, *lane_shape, *space.shape)
    expected = np.array([function(batch.copy()) for batch in batches], dtype=float)
    repeated = np.array([function(batch.copy()) for batch in batches[::-1]], dtype=float)[::-1]
    if not np.array_equal(expected, repeated, equal_nan=True):
        raise ValueError("its function is random, or has memory")

    symbols = [Formula() for _ in range(space.low.size)]
    argument = array([[Symbol(symbol) for symbol in symbols]] * lane_count)
    result = np.asarray(function(argument.reshape(batches.shape[1:])), dtype=object)
    results = to_formulas(result.reshape(lane_count, -1)[0])
    traced = Formula.evaluate(results, symbols, points.reshape(len(points), -1).tolist())
    expected = expected.reshape(len(points), -1)
    if not np.allclose(np.array(traced, float), expected, rtol=1e-5, atol=1e-6, equal_nan=True):
        raise ValueError("its function differs between the lanes, or from its traced formulas")
    names = [(f"x{number}", symbol) for number, symbol in enumerate(symbols, 1)]
    values, texts = Formula.print(results, names, "value")
    return {"formulas": {"values": values, "results": texts}}
