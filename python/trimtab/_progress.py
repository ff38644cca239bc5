"""Progress on standard error: a bar on a terminal, and periodic lines otherwise."""

import sys
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

# Without a terminal, the delay before a stage's first progress line.
FIRST_LINE_DELAY_SECONDS = 1.0


class Stage:
    """A stage of `total` units of work, or of an unknown number if that is 0."""

    def __init__(self, name: str, total: int) -> None:
        self._name = name
        self._total = total
        self._completed_units = 0
        self._start_time = time.monotonic()
        self._next_line_seconds = FIRST_LINE_DELAY_SECONDS
        is_interactive = sys.stderr.isatty() or "ipykernel" in sys.modules
        self._bar: Any = self._create_bar() if is_interactive and total else None

    def _create_bar(self) -> Any:
        with warnings.catch_warnings():
            # In a notebook without widgets, tqdm warns before it falls back to a text bar.
            warnings.simplefilter("ignore")
            from tqdm.auto import tqdm

        bar_format = "{desc:<32} {bar} {percentage:3.0f}%  {remaining} left"
        return tqdm(desc=self._name, total=self._total, leave=False, bar_format=bar_format)

    @property
    def is_complete(self) -> bool:
        return self._completed_units == self._total > 0

    def advance(self, units: int) -> None:
        self._completed_units += units
        seconds = time.monotonic() - self._start_time
        if self._bar is not None:
            self._bar.update(units)
        elif seconds >= self._next_line_seconds:
            self._next_line_seconds = seconds + min(max(seconds / 20, 5), 60)
            self._print_line(
                f" {self._completed_units / self._total:4.0%}" if self._total else " ..."
            )

    def clear_bar(self) -> None:
        if self._bar is not None:
            self._bar.clear()

    def finish(self) -> None:
        if self._bar is not None:
            self._bar.close()
        if self.is_complete:
            self._print_line("")

    def _print_line(self, suffix: str) -> None:
        seconds = time.monotonic() - self._start_time
        print(f"{self._name:<32} {seconds:5.1f} s{suffix}", file=sys.stderr, flush=True)


class Display:
    """Shows a job's notes and, with `show_stages`, its progress."""

    def __init__(self, show_stages: bool) -> None:
        self._show_stages = show_stages
        self._stage: Stage | None = None

    def begin(self, name: str, total: int) -> None:
        self.finish()
        self._stage = Stage(name, total) if self._show_stages else None

    def advance(self, units: int) -> None:
        if self._stage is not None:
            self._stage.advance(units)

    def note(self, message: str) -> None:
        if self._stage is not None and self._stage.is_complete:
            self.finish()
        elif self._stage is not None:
            self._stage.clear_bar()
        print(f"note: {message}", file=sys.stderr)

    def finish(self) -> None:
        if self._stage is not None:
            self._stage.finish()
            self._stage = None


@contextmanager
def open_display(show_stages: bool) -> Iterator[Display]:
    """A display whose last stage is finished when the block exits."""
    display = Display(show_stages)
    try:
        yield display
    finally:
        display.finish()
