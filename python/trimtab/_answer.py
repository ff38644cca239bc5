"""The base class of the results that a command prints as JSON."""

import sys
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._errors import AccuracyWarning

FloatArray: TypeAlias = NDArray[np.float64]
ComplexArray: TypeAlias = NDArray[np.complex128]

# In JSON, these are lists of [real, imaginary].
COMPLEX_KEYS = ("poles", "uncontrollable_modes", "unobservable_modes")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Answer:
    """A result whose fields are the keys of a command's JSON. Matrices and poles are arrays."""

    _summary: str | None = None

    def __repr__(self) -> str:
        lines = (f"{key}: {value}" for key, value in get_fields(self).items())
        return self._summary or "\n".join(lines)


AnyAnswer = TypeVar("AnyAnswer", bound=Answer)


def build_answer(
    answer_type: type[AnyAnswer], data: Mapping[str, Any], summary: str | None = None
) -> AnyAnswer:
    """Convert `data`, show its notes, and issue its warnings at the caller of the public function.

    A key that is a Python keyword, such as `lambda`, becomes a field with a trailing underscore.
    """
    fields = {
        f"{key}_" if iskeyword(key) else key: _convert_field(key, value)
        for key, value in data.items()
    }
    show_notes(data.get("notes", ()))
    for warning in data.get("warnings", ()):
        warnings.warn(warning, AccuracyWarning, stacklevel=3)
    return answer_type(_summary=summary, **fields)


def get_fields(answer: Answer) -> dict[str, Any]:
    """The public fields of `answer`, under their JSON keys."""
    fields = vars(answer).items()
    return {name.removesuffix("_"): value for name, value in fields if not name.startswith("_")}


def show_notes(notes: Iterable[str]) -> None:
    """Print each note on standard error, as the command does."""
    for note in notes:
        text = "".join(character if character.isprintable() else " " for character in note)
        print(f"note: {text}", file=sys.stderr)


def _convert_field(key: str, value: Any) -> Any:
    if key in COMPLEX_KEYS:
        return np.reshape(value, (-1, 2)) @ [1, 1j]
    is_matrix = key.isupper() and value is not None
    return np.array(value) if is_matrix else value
