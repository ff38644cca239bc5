"""The signatures of the extension module, which `crates/python` implements and documents."""

import pathlib
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, final

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self, disjoint_base

from ._convert import Path
from ._progress import Display
from ._records import Description
from ._simulation import EnvAdapter

__all__ = [
    "VERSION",
    "Controller",
    "Environments",
    "Formula",
    "Model",
    "Planner",
    "Process",
    "Scenario",
    "adapt",
    "builtins",
    "compare",
    "explore",
    "fit",
    "fit_markov_parameters",
    "fly",
    "identify",
    "import_layers",
    "import_onnx",
    "learn_gain",
    "learn_model",
    "main",
    "minimise",
    "read_controller",
    "reject_input_overwrite",
    "run",
    "run_shard",
    "simulate_model",
    "solve_hankel_regression",
    "solve_lyapunov",
    "solve_riccati",
    "study_external",
    "study_scenario",
    "sweep",
    "train",
    "train_external",
]

_Data: TypeAlias = dict[str, Any]
_Entries: TypeAlias = Sequence[tuple[str, Any]]
_Log: TypeAlias = Path | _Entries
_Floats: TypeAlias = NDArray[np.float32]
_Matrix: TypeAlias = NDArray[np.float64]
_Flags: TypeAlias = NDArray[np.bool_]

VERSION: str

@disjoint_base
class Controller:
    def __new__(cls, data: bytes) -> Self: ...
    def step(self, y: ArrayLike | Sequence[float | None]) -> _Floats:
        """Return the inputs, in actuator units, for the raw measurements `y`."""
    def reset(self) -> None:
        """Restore the initial state. Call it at the start of each episode."""
    def save(self, path: Path) -> None:
        """Write a controller file, atomically."""
    @property
    def status(self) -> str:
        """The status of the last step: "ok", or flags such as "lost-reading,saturated"."""
    @property
    def description(self) -> Description:
        """The controller's `name`, `period`, `measurements` and `inputs`."""
    @property
    def estimates(self) -> dict[str, float]:
        """The estimates after the last step, by name."""
    @property
    def state(self) -> _Floats:
        """A copy of the state vector, which is the `state` of the exported ONNX model."""
    def _export(
        self, target: str, output_directory: Path, prefix: str | None, log: _Log | None
    ) -> tuple[_Data, str]: ...
    def _replay(
        self, log: _Log, columns: _Data, tolerance: float | None, report_path: Path | None
    ) -> tuple[_Data, _Data, str]: ...
    def _set_source_path(self, path: Path) -> None: ...
    def _verify(
        self, observations: list[list[float]], actions: list[list[float]], tolerance: float | None
    ) -> float: ...
    def __getnewargs__(self) -> tuple[bytes]: ...
    def __setstate__(self, state: tuple[list[float], int]) -> None: ...

@final
class Scenario:
    def __new__(cls, name: str | None, text: str) -> Self: ...
    def __getnewargs__(self) -> tuple[str, str]: ...
    @staticmethod
    def load(path: Path) -> Scenario: ...
    @staticmethod
    def from_table(name: str | None, sections: _Data) -> Scenario: ...
    def replace(self, overrides: _Data) -> Scenario: ...
    def rename(self, name: str) -> Scenario: ...
    def check(self, display: Display) -> tuple[_Data, str]: ...
    @property
    def name(self) -> str: ...
    @property
    def title(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def cases(self) -> list[str]: ...

@final
class Formula:
    def __new__(cls, value: float | None = None) -> Self: ...
    @property
    def is_condition(self) -> bool: ...
    @staticmethod
    def apply(text: str, arguments: list[Formula]) -> Formula: ...
    @staticmethod
    def solve(
        row_count: int, matrix: list[Formula], right_side: list[Formula]
    ) -> list[Formula]: ...
    @staticmethod
    def print(
        formulas: list[Formula], symbols: list[tuple[str, Formula]], prefix: str
    ) -> tuple[list[tuple[str, str]], list[str]]: ...
    @staticmethod
    def evaluate(
        formulas: list[Formula], symbols: list[Formula], points: list[list[float]]
    ) -> list[list[float]] | None: ...

@final
class Environments:
    def __new__(
        cls, scenario: Scenario, case: str | None, lane_count: int, autoreset_mode: str
    ) -> Self: ...
    @property
    def period(self) -> float | None: ...
    @property
    def observation_count(self) -> int: ...
    @property
    def action_limits(self) -> list[tuple[float, float]]: ...
    def restart(self, mask: list[bool], seeds: list[int | None]) -> _Floats: ...
    def step(
        self, actions: _Floats
    ) -> tuple[_Floats, NDArray[np.float64], _Flags, _Flags, _Flags, _Floats | None]: ...
    def get_states(self) -> _Floats: ...
    def get_lost_mask(self) -> _Flags: ...
    def __getnewargs__(self) -> tuple[Scenario, str | None, int, str]: ...
    def __setstate__(self, state: bytes) -> None: ...

@final
class Model:
    def __new__(cls, plant: Scenario | Path | _Entries, overrides: _Entries) -> Self: ...
    def design_lqr(
        self,
        settings: _Data,
        controller_path: Path | None,
        report_path: Path | None,
        display: Display,
    ) -> tuple[_Data, str, bytes | Exception]: ...
    def find_stable_gains(
        self, window: list[list[float]] | None, report_path: Path | None
    ) -> tuple[_Data, str]: ...
    def design_gpc(self, settings: _Data) -> tuple[bytes, list[str]]: ...
    def compute_regret(
        self,
        settings: _Data,
        log: _Log | None,
        controller_path: Path | None,
        report_path: Path | None,
        display: Display,
    ) -> tuple[_Data, str]: ...
    def design_kalman(self) -> _Data: ...
    def solve_lyapunov(self) -> _Data: ...
    def analyse(self) -> _Data: ...

@final
class Process:
    def __new__(cls, source: Any, entries: _Entries) -> Self: ...
    @staticmethod
    def is_process_file(path: Path) -> bool: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    def solve(self, settings: _Data, display: Display) -> tuple[_Data, str]: ...

@final
class Planner:
    def __new__(cls, scenario: Scenario, model: Controller | None, settings: _Data) -> Self: ...
    def reset(self) -> None: ...
    def step(self, y: Sequence[float]) -> list[float]: ...
    def run_trial(
        self, scenario: Scenario, arguments: _Data, display: Display
    ) -> tuple[_Data, str]: ...

def builtins() -> list[str]:
    """Return the names of the built-in scenarios."""

def main(arguments: list[str]) -> int: ...
def run_shard(job: bytes, shard_index: int) -> bytes: ...

# Controller files.
def read_controller(path: Path) -> bytes: ...
def reject_input_overwrite(output_path: Path, input_paths: Sequence[Path]) -> None: ...
def import_layers(layers: list[_Data], scenario: Scenario | None, arguments: _Data) -> bytes: ...
def import_onnx(
    path: Path, output_name: str | None, scenario: Scenario | None, arguments: _Data
) -> bytes: ...

# Jobs on a scenario or in an external simulator.
def run(
    scenario: Scenario, arguments: _Data, display: Display
) -> tuple[_Data, str, str, pathlib.Path, list[pathlib.Path]]: ...
def sweep(
    scenario: Scenario, arguments: _Data, display: Display
) -> tuple[_Data, str, pathlib.Path]: ...
def train(scenario: Scenario, arguments: _Data, display: Display) -> _Data: ...
def train_external(adapter: EnvAdapter, arguments: _Data, display: Display) -> _Data: ...
def adapt(
    scenario: Scenario, policy: Controller | Path, output_path: Path | None, display: Display
) -> bytes: ...
def fly(scenario: Scenario, controller: Controller | Path, arguments: _Data) -> _Data: ...
def study_scenario(
    scenario: Scenario,
    controllers: Sequence[tuple[str, Controller | Planner]],
    arguments: _Data,
    display: Display,
) -> tuple[str, str, str, pathlib.Path | None]: ...
def study_external(
    adapters: Sequence[tuple[str, EnvAdapter]],
    controllers: Sequence[tuple[str, Controller | Planner]],
    judge: Scenario | None,
    faults: Scenario | None,
    arguments: _Data,
    display: Display,
) -> tuple[str, str, str, pathlib.Path | None]: ...
def compare(
    scenario: Scenario, adapter: EnvAdapter, arguments: _Data, display: Display
) -> tuple[_Data, str]: ...
def explore(
    task: Process | Scenario | EnvAdapter,
    objective: str | Callable[[_Matrix], tuple[float, list[float]]] | None,
    target: Path | Sequence[float] | None,
    arguments: _Data,
    display: Display,
) -> tuple[_Data, str, pathlib.Path, pathlib.Path]: ...
def learn_model(
    scenario: Scenario, adapter: EnvAdapter | None, arguments: _Data, display: Display
) -> tuple[bytes, _Data, list[pathlib.Path]]: ...

# Matrix equations and optimisers.
def solve_lyapunov(is_discrete: bool, a: _Matrix, q: _Matrix) -> tuple[_Matrix, str | None]: ...
def solve_riccati(
    is_discrete: bool,
    a: _Matrix,
    b: _Matrix,
    q: _Matrix,
    r: _Matrix,
    e: _Matrix | None,
    s: _Matrix | None,
) -> tuple[_Matrix, str | None]: ...
def learn_gain(
    rollouts: Callable[[_Matrix, NDArray[np.uint64]], tuple[_Matrix, _Matrix | None]],
    initial_gain: _Matrix,
    settings: _Data,
) -> _Data: ...
def minimise(
    objective: Callable[[_Matrix], tuple[float, _Matrix]],
    initial_point: _Matrix,
    manifold_name: str,
    settings: _Data,
) -> _Data: ...

# Identification.
def identify(
    log: _Log,
    settings: _Data,
    report_path: Path | None,
    scenario_path: Path | None,
    display: Display,
) -> tuple[_Data, str, str | Exception]: ...
def fit(
    scenario: Scenario,
    log: _Log,
    parameter_names: Sequence[str],
    timing: _Data,
    output_path: Path | None,
    narrow: bool,
    display: Display,
) -> tuple[_Data, str, str | Exception]: ...
def simulate_model(
    matrices: tuple[_Matrix, _Matrix, _Matrix, _Matrix],
    input_offsets: Sequence[float],
    output_offsets: Sequence[float],
    inputs: _Matrix,
    initial_state: Sequence[float] | None,
) -> _Matrix: ...
def solve_hankel_regression(
    u: _Matrix, y: _Matrix, weight: float, input_count: int, tolerance: float | None
) -> tuple[_Matrix, float, bool]: ...
def fit_markov_parameters(
    records: Sequence[tuple[_Matrix, _Matrix]],
    count: int,
    nuclear_weight: float | None,
    from_rest: bool,
) -> _Matrix: ...
