"""Symbolic scalars and arrays, which record the NumPy operations that are applied to them."""

from collections.abc import Callable, Iterable
from functools import partial, reduce
from itertools import pairwise
from typing import Any, NoReturn

import numpy as np

from ._core import Formula
from ._errors import build_input_error

# NumPy's elementwise functions, in the scenarios' formula language.
FORMULAS = {
    **{name: f"{name}(a)" for name in ("sin", "cos", "tan", "tanh", "exp", "log", "sqrt")},
    **{name: f"{name}(a)" for name in ("sign", "floor", "radians")},
    "add": "a + b",
    "subtract": "a - b",
    "multiply": "a*b",
    "divide": "a/b",
    "power": "a^b",
    "float_power": "a^b",
    "floor_divide": "floor(a/b)",
    "remainder": "a - b*floor(a/b)",
    "negative": "-a",
    "positive": "a",
    "conjugate": "a",
    "absolute": "abs(a)",
    "fabs": "abs(a)",
    "ceil": "-floor(-a)",
    "square": "a^2",
    "reciprocal": "1/a",
    "hypot": "hypot(a, b)",
    "arcsin": "asin(a)",
    "arccos": "acos(a)",
    "arctan": "atan(a)",
    "arctan2": "atan2(a, b)",
    "sinh": "(exp(a) - exp(-a))/2",
    "cosh": "(exp(a) + exp(-a))/2",
    "expm1": "exp(a) - 1",
    "log1p": "ln(1 + a)",
    "log2": "ln(a)/ln(2)",
    "log10": "ln(a)/ln(10)",
    "deg2rad": "radians(a)",
    "rad2deg": "a/radians(1)",
    "degrees": "a/radians(1)",
    "minimum": "min(a, b)",
    "maximum": "max(a, b)",
    "clip": "clamp(a, b, c)",
    "copysign": "select(b < 0, -abs(a), abs(a))",
    "heaviside": "select(a == 0, b, 0 < a)",
    "less": "1*a < 1*b",
    "less_equal": "1*a <= 1*b",
    "greater": "1*a > 1*b",
    "greater_equal": "1*a >= 1*b",
    "equal": "1*a == 1*b",
    "not_equal": "1*a != 1*b",
    **dict.fromkeys(("logical_and", "bitwise_and"), "1*a != 0 and 1*b != 0"),
    **dict.fromkeys(("logical_or", "bitwise_or"), "1*a != 0 or 1*b != 0"),
    **dict.fromkeys(("logical_not", "invert"), "1*a == 0"),
}
# Shorter forms of the logical formulas, for arguments that are conditions already.
CONDITION_FORMULAS = {
    "1*a != 0 and 1*b != 0": "a and b",
    "1*a != 0 or 1*b != 0": "a or b",
    "1*a == 0": "not a",
}


class Traced:
    """The base of symbolic scalars and arrays. NumPy dispatches its calls to these methods."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        (out,) = options.pop("out", (None,))
        options.pop("dtype", None)
        if ufunc is not np.matmul:
            ufunc = _build_ufunc(_get_formula(ufunc.__name__), ufunc.nin)
        result = wrap_object_array(getattr(ufunc, method)(*map(to_object_array, inputs), **options))
        if not isinstance(out, np.ndarray):
            return result
        out[...] = result
        return out

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        if function in FUNCTION_OVERRIDES:
            return wrap_object_array(FUNCTION_OVERRIDES[function](*arguments, **options))
        arguments = tuple(
            to_object_array(a).view(Array) if isinstance(a, Symbol) else a for a in arguments
        )
        # NumPy's implementation, whose arithmetic is dispatched to `__array_ufunc__`.
        result = np.empty(0).__array_function__(function, (np.ndarray,), arguments, options)
        return wrap_object_array(result)


class Symbol(Traced, np.lib.mixins.NDArrayOperatorsMixin):
    """A symbolic number, which stands for a state, an input or a parameter during tracing."""

    def __init__(self, formula: Formula) -> None:
        self.formula = formula

    def __bool__(self) -> NoReturn:
        raise build_input_error(
            "a traced function cannot branch on a state, an input or a parameter",
            "use np.where(condition, a, b) for `if`; np.minimum, np.maximum or np.clip for `min` "
            "and `max`; and &, | and ~ for `and`, `or` and `not`. Give those functions arrays "
            "from trimtab.array, not from np.array",
        )

    def __float__(self) -> NoReturn:
        raise build_input_error(
            "a traced value cannot become a plain number",
            "use NumPy's functions, not those of `math`; return a list, or fill "
            "np.zeros_like(x) in place of np.zeros",
        )

    __int__ = __float__

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """On an ordinary array of objects, `np.sin` calls the method `sin` of each."""
        if name not in FORMULAS:
            raise AttributeError(name)
        return partial(_apply_formula, FORMULAS[name], self)

    def item(self) -> "Symbol":
        return self

    def __repr__(self) -> str:
        return "<traced value>"


class Array(Traced, np.ndarray[Any, np.dtype[np.object_]]):
    """An array of symbols and numbers."""

    def astype(self, dtype: Any, *arguments: Any, **options: Any) -> Any:
        """A cast to single or double precision changes no formula."""
        if np.dtype(dtype) in (np.float32, np.float64):
            return self.copy()
        return super().astype(dtype, *arguments, **options)


def to_object_array(value: Any) -> Any:
    return np.asarray(value, dtype=object)


def wrap_object_array(value: Any) -> Any:
    """View an object array as an `Array`, or unwrap a scalar one. Other values are unchanged."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return value.view(Array) if value.ndim else value.item()
    return value


def array(values: Any) -> Any:
    """`np.array` for a traced function: the result can go to `np.clip` or `np.linalg.inv`.

    On plain numbers it is `np.array`.
    """
    entries = to_object_array(values)
    is_traced = any(isinstance(entry, Symbol) for entry in entries.flat)
    return wrap_object_array(entries.copy()) if is_traced else np.array(values, dtype=float)


def to_formulas(values: Iterable[Any]) -> list[Formula]:
    entries = list(map(wrap_object_array, values))
    if any(isinstance(x, complex | np.complexfloating) for x in entries):
        raise build_input_error(
            "complex numbers cannot be traced", "write their real and imaginary parts"
        )
    return [x.formula if isinstance(x, Symbol) else Formula(float(x)) for x in entries]


def _get_formula(name: str) -> str:
    if name not in FORMULAS:
        raise build_input_error(
            f"`{name}` cannot be traced", f"write it with {', '.join(sorted(FORMULAS))}"
        )
    return FORMULAS[name]


def _apply_formula(text: str, *values: Any) -> Symbol:
    arguments = to_formulas(values)
    if all(argument.is_condition for argument in arguments):
        text = CONDITION_FORMULAS.get(text, text)
    return Symbol(Formula.apply(text, arguments))


def _build_ufunc(text: str, argument_count: int) -> Any:
    return np.frompyfunc(partial(_apply_formula, text), argument_count, 1, identity=None)


def _trace_where(condition: Any, if_true: Any, if_false: Any) -> Any:
    def choose(condition: Any, if_true: Any, if_false: Any) -> Symbol:
        is_condition = to_formulas([condition])[0].is_condition
        return _apply_formula(
            f"select({'a' if is_condition else 'a != 0'}, b, c)", condition, if_true, if_false
        )

    return np.frompyfunc(choose, 3, 1)(
        to_object_array(condition), to_object_array(if_true), to_object_array(if_false)
    )


def _trace_solve(a: Any, b: Any) -> Any:
    a, b = to_object_array(a), to_object_array(b)
    if a.shape != b.shape[:1] * 2 or b.ndim > 2 or not b.size:
        raise np.linalg.LinAlgError(f"cannot solve with the shapes {a.shape} and {b.shape}")
    solution = Formula.solve(len(a), to_formulas(a.flat), to_formulas(b.flat))
    return to_object_array([Symbol(entry) for entry in solution]).reshape(b.shape)


def _trace_interp(x: Any, xp: Any, fp: Any) -> Any:
    """A sum of ramps, which holds the end values as NumPy's does."""
    xp, fp = to_object_array(xp), to_object_array(fp)
    segments = zip(pairwise(xp), pairwise(fp), strict=True)
    ramps = ((np.clip(x, a, b) - a) * ((fb - fa) / (b - a)) for (a, b), (fa, fb) in segments)
    return sum(ramps, start=fp[0])


FUNCTION_OVERRIDES: dict[Any, Callable[..., Any]] = {
    np.where: _trace_where,
    np.interp: _trace_interp,
    np.polyval: lambda terms, x: reduce(lambda total, term: total * x + term, terms, 0.0),
    np.linalg.solve: _trace_solve,
    np.linalg.inv: lambda a: _trace_solve(a, np.eye(len(a))),
}
