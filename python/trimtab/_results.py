"""The results of jobs: lists of records, which print as a table and display in a notebook."""

from __future__ import annotations

import json
import pathlib
from collections.abc import Iterator
from html import escape
from typing import Any

from . import _controller
from ._records import Mismatch

Record = dict[str, Any]


class Records:
    """A table. Iteration and `len` apply to its `records`."""

    records: list[Record]
    """A flat dictionary for each row, as `pandas.DataFrame` takes them."""

    def __init__(self, records: list[Record], text: str) -> None:
        self.records = records
        self._text = text.rstrip()

    def __iter__(self) -> Iterator[Record]:
        return iter(self.records)

    def __len__(self) -> int:
        return len(self.records)

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self._text)}</pre>"


class Results(Records):
    """The result of `run`, with a record for each case and controller."""

    verdict: str
    """A summary of the results, as text."""
    controllers: dict[str, _controller.Controller]
    """Each controller, by name."""
    report: pathlib.Path
    """The path of the HTML report."""
    data: Record
    """The content of `results.json`."""

    def __init__(
        self,
        data: Record,
        text: str,
        verdict: str,
        report: pathlib.Path,
        controller_paths: list[pathlib.Path],
    ) -> None:
        super().__init__([_flatten_cell(cell) for cell in data["cells"]], text)
        self.data = data
        self.verdict = verdict
        self.report = report
        controllers = map(_controller.Controller.load, controller_paths)
        self.controllers = dict(zip(data["controllers"], controllers, strict=True))
        self._page = report.read_text(encoding="utf-8")

    def _repr_html_(self) -> str:
        return embed_page(self._page)


class Study(Records):
    """The result of `study`, with a record for each case and controller."""

    verdict: str
    """A summary of the results, as text."""
    report: pathlib.Path | None
    """The path of the HTML report, if `out` was given."""
    data: Record
    """The content of `results.json`."""

    def __init__(
        self, json_text: str, text: str, verdict: str, report: pathlib.Path | None
    ) -> None:
        self.data = json.loads(json_text)
        self.verdict = verdict
        self.report = report
        # A cell omits these keys where it has no value for them.
        optional_keys = ["reward", "reward_margin", "steps"]
        records = [
            _flatten_cell(cell) | {key: cell.get(key) for key in optional_keys}
            for cell in self.data["cells"]
        ]
        super().__init__(records, text)


class Sweep(Records):
    """The result of `sweep`, with a record for each run, case and controller.

    Each record has the run's `seed`, its output directory as `folder`, and its varied keys. A run
    that failed has one record, with its `error`.
    """

    def __init__(self, data: Record, text: str, output_directory: pathlib.Path) -> None:
        records = [
            {
                **{key: _to_hashable(value) for key, value in run["settings"].items()},
                "seed": run["seed"],
                **_flatten_cell(cell),
                "error": run["error"],
                "folder": str(output_directory / run["folder"]),
            }
            for run in data["runs"]
            for cell in run["cells"] or [{}]
        ]
        super().__init__(records, text)


class Trained(Records):
    """The result of `train`. The records are the learning curve, under exploration noise."""

    controller: _controller.Controller
    """The trained policy."""
    path: pathlib.Path
    """The path of the policy's controller file."""
    steps: int
    """The number of environment steps of the training."""

    def __init__(self, data: Record) -> None:
        self.path = pathlib.Path(data["controller"])
        self.controller = _controller.Controller.load(self.path)
        self.steps = data["steps"]
        super().__init__(data["curve"], f"Trained for {self.steps} steps: {self.path}")


class Episode(Records):
    """The result of `fly`, with a record for each time step."""

    case: str
    """The name of the case."""
    outcome: str
    """How the episode ended: "success", "failure", "timeout" or "diverged"."""

    def __init__(self, data: Record) -> None:
        self.case = data["case"]
        self.outcome = data["outcome"]
        records = [
            {"status": status, **dict(zip(data["columns"], row, strict=True))}
            for row, status in zip(data["rows"], data["statuses"], strict=True)
        ]
        super().__init__(records, f"{self.case}: {self.outcome} after {len(records)} time steps")


class Comparison(Records):
    """The result of `compare`, with a record of the prediction errors of each measurement."""

    parting: Mismatch | None
    """The first step whose prediction error exceeds the tolerance."""
    agrees: bool
    """Whether every prediction error is within the tolerance."""

    def __init__(self, data: Record, text: str) -> None:
        super().__init__(data["signals"], text)
        self.parting = data["parting"]
        self.agrees = self.parting is None


class Check:
    """The result of `Scenario.check`."""

    warnings: list[str]
    """Problems that do not prevent a run."""
    data: Record
    """The JSON of `trimtab check`, which has the trim and the linearisation."""

    def __init__(self, data: Record, text: str) -> None:
        self.data = data
        self.warnings = data["warnings"]
        self._text = text.rstrip()

    def __repr__(self) -> str:
        return self._text


def embed_page(page: str) -> str:
    """An HTML document as a sandboxed iframe, for a notebook's output cell."""
    style = "width:100%;height:48em;border:0;background:white"
    return f'<iframe sandbox style="{style}" srcdoc="{escape(page)}"></iframe>'


def _to_hashable(value: Any) -> Any:
    """Replace lists by tuples, so that pandas can group by the value."""
    return tuple(map(_to_hashable, value)) if isinstance(value, list) else value


def _flatten_cell(cell: Record) -> Record:
    worst = {f"worst_{key}": value for key, value in cell.get("worst", {}).items()}
    return {key: value for key, value in cell.items() if key != "worst"} | worst
