"""Tracing the functions in a scenario's dictionary into formulas."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ._core import Formula
from ._errors import InputError, build_input_error
from ._symbols import Symbol, array, to_formulas, to_object_array

# The number of random points at which a trace is compared with its function.
PROBE_COUNT = 8


class UserFunction(NamedTuple):
    """A function `f(x, u, p)` that must return `output_count` values. Messages call it `label`."""

    function: Callable[[Any, Any, Any], Any]
    output_count: int
    label: str


class VariableNames(NamedTuple):
    """The keys of the plant's tables with these names."""

    states: list[str]
    inputs: list[str]
    parameters: list[str]
    commands: list[str]


class Parameters:
    """The argument `p`: the parameters by name or by index, and the commands and `t` by name."""

    def __init__(self, ordered: list[Any], named: dict[str, Any]) -> None:
        self.__ordered = ordered
        self.__named = named

    def __getitem__(self, key: str | int | slice) -> Any:
        if not isinstance(key, str):
            return array(self.__ordered)[key]
        if key not in self.__named:
            help_text = f"use one of {', '.join(self.__named)}"
            raise build_input_error(f"there is no parameter `{key}`", help_text)
        return self.__named[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self[name]

    def __iter__(self) -> Iterator[Symbol]:
        return iter(self.__ordered)

    def __len__(self) -> int:
        return len(self.__ordered)


def trace_functions(sections: dict[str, Any]) -> None:
    """Replace `plant.dynamics`, and every other function among the `sections`, by formulas."""
    plant = sections["plant"]
    dynamics = plant.pop("dynamics", None)
    locations = list(_find_functions(sections))
    functions = [UserFunction(table[key], 1, f"`{key}`") for table, key in locations]
    if dynamics is not None:
        states = list(plant.get("states", {}).values())
        _check_dynamics(dynamics, states)
        key = "next" if plant.get("discrete") else "rate"
        locations += [(state, key) for state in states]
        functions.append(UserFunction(dynamics, len(states), "`dynamics`"))

    definitions, texts = _print_formulas(plant, functions)
    for (table, key), text in zip(locations, texts, strict=True):
        table[key] = text
    if definitions:
        plant.setdefault("values", {}).update(definitions)


def _check_dynamics(dynamics: Any, states: list[Any]) -> None:
    # python-control's nonlinear systems have `updfcn`. They are callable, but not as f(x, u, p).
    if not callable(dynamics) or hasattr(dynamics, "updfcn"):
        help_text = "give a function f(x, u, p), or a linear model of python-control or SciPy"
        raise build_input_error(f"a {type(dynamics).__name__} cannot be the `dynamics`", help_text)
    if not all(isinstance(state, dict) and not {"rate", "next"} & {*state} for state in states):
        help_text = "give each state a dictionary without `rate` or `next`"
        raise build_input_error("the states cannot take their equations from `dynamics`", help_text)


def _find_functions(container: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the container and the key of each function in nested dictionaries and lists."""
    for key, entry in container.items() if isinstance(container, dict) else enumerate(container):
        if callable(entry):
            yield container, key
        elif isinstance(entry, dict | list):
            yield from _find_functions(entry)


def _print_formulas(
    plant: dict[str, Any], functions: list[UserFunction]
) -> tuple[list[tuple[str, str]], list[str]]:
    """Return the definitions of shared subexpressions, and the text of each function output."""
    names = VariableNames(*(list(plant.get(table, {})) for table in VariableNames._fields))
    symbols = {name: Symbol(Formula()) for name in [*chain(*names), "t"]}
    variables = to_formulas(symbols.values())
    outputs = []
    for function in functions:
        trace = _trace_function(function, names, symbols)
        _verify_trace(function, names, _sample_points(plant, symbols), trace, variables)
        outputs += trace

    prefix = "_"
    while any(name.startswith(prefix) for name in [*symbols, *plant.get("values", {})]):
        prefix += "_"
    return Formula.print(outputs, list(zip(symbols, variables, strict=True)), prefix)


def _sample_points(plant: dict[str, Any], names: Iterable[str]) -> list[dict[str, Any]]:
    """Random values of the variables, within their declared ranges where those are numbers."""
    ranges = {name: (value, value) for name, value in plant.get("parameters", {}).items()}
    for table in ("states", "inputs"):
        for name, entry in plant[table].items():
            keys = entry if isinstance(entry, dict) else {}
            ranges[name] = keys.get("start", (keys.get("min", keys.get("trim")), keys.get("max")))
    generator = np.random.default_rng(0)

    def sample_value(name: str) -> Any:
        declared = to_object_array(ranges.get(name)).flat
        bounds = [bound for bound in declared if isinstance(bound, int | float)]
        low, high = (min(bounds), max(bounds)) if bounds else (-1, 1)
        return np.float64(low + (high - low) * generator.random())

    return [{name: sample_value(name) for name in names} for _ in range(PROBE_COUNT)]


def _verify_trace(
    function: UserFunction,
    names: VariableNames,
    points: list[dict[str, Any]],
    trace: list[Formula],
    variables: list[Formula],
) -> None:
    """Raise `InputError` if `function` and its `trace` differ at one of the `points`."""
    help_text = (
        "it must depend only on x, u and p, and treat them as real numbers; "
        "declare noise and gusts under `uncertainty`"
    )
    coordinates = [[float(value) for value in point.values()] for point in points]
    traced_values = Formula.evaluate(trace, variables, coordinates)
    if traced_values is None:
        raise build_input_error(f"{function.label} keeps a value from an earlier call", help_text)
    with np.errstate(all="ignore"):
        for point, actual in zip(points, np.array(traced_values), strict=True):
            try:
                expected = np.array(_call_function(function, names, point), dtype=float)
            except (ArithmeticError, np.linalg.LinAlgError):
                continue
            if (abs(actual - expected) > 1e-6 * abs(expected) + 1e-9).any():
                message = f"{function.label} gives {expected} on numbers, but its trace {actual}"
                raise build_input_error(message, help_text)


def _call_function(
    function: UserFunction, names: VariableNames, values: dict[str, Any]
) -> list[Any]:
    """Call `function` on `values`, which are numbers or symbols. Return its outputs, flattened."""
    x, u, p, _ = ([values[name] for name in group] for group in names)
    named = {name: values[name] for name in [*names.parameters, *names.commands, "t"]}
    result = function.function(array(x), array(u), Parameters(p, named))
    if result is None:
        raise build_input_error(f"{function.label} returns nothing", "end it with `return`")
    parts = result if isinstance(result, list | tuple) else [result]
    return [entry for part in parts for entry in to_object_array(part).flat]


def _trace_function(
    function: UserFunction, names: VariableNames, symbols: dict[str, Symbol]
) -> list[Formula]:
    label = function.label
    convention = "it is called as f(x, u, p)"
    callback = function.function
    if inspect.isfunction(callback) and callback.__code__.co_varnames[:1] == ("t",):
        help_text = f"{convention}, and the time is `p.t`"
        raise build_input_error(f"{label} takes the time first", help_text)
    try:
        outputs = to_formulas(_call_function(function, names, symbols))
    except (TypeError, ValueError, AttributeError, LookupError, ZeroDivisionError) as error:
        if isinstance(error, InputError):
            raise
        # NumPy wraps an exception that is raised while it stores an array element.
        if isinstance(error.__cause__, InputError):
            raise error.__cause__ from error
        help_text = (
            f"{convention} on symbols, and may use arithmetic and NumPy's elementwise functions; "
            "select with np.where, and build arrays with trimtab.array instead of np.array"
        )
        raise build_input_error(f"cannot trace {label}: {error}", help_text) from error
    if len(outputs) != function.output_count:
        message = f"{label} returns {len(outputs)} values, not {function.output_count}"
        help_text = "return one for each state" if function.output_count > 1 else "return one value"
        raise build_input_error(message, help_text)
    return outputs
