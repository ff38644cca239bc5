"""The exceptions and warnings. Their messages are the same as the command's."""

from numpy.linalg import LinAlgError


class TrimtabError(Exception):
    """The base class of Trimtab's exceptions."""


class InputError(TrimtabError, ValueError):
    """An argument or an input file is invalid."""


class ScenarioError(InputError):
    """A scenario is invalid. The message quotes the source line."""


class NoSolutionError(InputError, LinAlgError):
    """A matrix equation has no computable solution. The message names the mode that prevents it."""


class AccuracyWarning(RuntimeWarning):
    """A result is less accurate than usual, or its gain is only marginally stabilising."""


class ComputationError(TrimtabError, RuntimeError):
    """The input was valid, but a computation failed."""


class WriteError(TrimtabError, OSError):
    """An output file could not be written."""


def build_input_error(message: str, help_text: str) -> InputError:
    """An `InputError` in the layout of those from Rust. `help_text` says how to fix the input."""
    return InputError(f"{message}\n  help: {help_text}")
