"""Training and evaluation. Long jobs release the GIL, show their progress, and stop on Ctrl-C."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from . import _core
from ._controller import Controller
from ._convert import Path, pack_arguments
from ._errors import build_input_error
from ._progress import open_display
from ._results import Comparison, Episode, Results, Sweep, Trained
from ._scenario import Scenario, ScenarioLike, compile_scenario, is_scenario_like
from ._settings import Algorithm, TrainingSettings

if TYPE_CHECKING:
    from gymnasium import Env
    from gymnasium.vector import VectorEnv

    from ._simulation import EnvAdapter

    Simulator = Env[Any, Any] | VectorEnv[Any, Any, Any]


def run(
    scenario: ScenarioLike,
    out: Path | None = None,
    *,
    algorithm: Algorithm | None = None,
    seed: int | None = None,
    threads: int | None = None,
    steps: float | None = None,
    episodes: int | None = None,
    controllers: Sequence[str] | str | None = None,
    policy: Controller | Path | None = None,
    reference: Controller | Path | None = None,
    cluster: str | None = None,
    progress: bool = True,
) -> Results:
    """Train, design and evaluate every controller; write a report and the controllers to `out`.

    out: the output directory; by default `out/NAME`. After Ctrl-C, the same call resumes from its
        checkpoints. An earlier run with other controllers is moved to its `superseded/N`.
    algorithm: the training algorithm of the nominal policies; by default the scenario's.
    seed: the seed of all random numbers; 0 by default.
    threads: by default one for each core. The result does not depend on it.
    steps, episodes: the training steps for each policy, and the episodes for each case; by default
        the scenario's. Smaller values also shorten the tuning of the inner loops.
    controllers: the names of the controllers to compare, or "all"; by default the scenario's.
    policy: used as `policy`, and as the outer loop of the adaptive controllers, without training.
    reference: used as the outer loop of the adaptive controllers, instead of `policy`.
    cluster: the address of a Ray cluster for the episodes, or "auto". The result is the same.
    progress: whether to show progress on standard error.
    """
    arguments = pack_arguments(
        out=out,
        algorithm=algorithm,
        seed=seed,
        threads=threads,
        steps=steps,
        episodes=episodes,
        cluster=cluster,
    ) | _pack_controllers(controllers, policy, reference)
    with open_display(progress) as display:
        return Results(*_core.run(compile_scenario(scenario), arguments, display))


def sweep(
    scenario: ScenarioLike,
    out: Path | None = None,
    *,
    seeds: Iterable[int] | None = None,
    vary: Mapping[str, Iterable[Any]] | None = None,
    algorithm: Algorithm | None = None,
    seed: int | None = None,
    threads: int | None = None,
    steps: float | None = None,
    episodes: int | None = None,
    controllers: Sequence[str] | str | None = None,
    policy: Controller | Path | None = None,
    reference: Controller | Path | None = None,
    cluster: str | None = None,
    progress: bool = True,
) -> Sweep:
    """Repeat `run` for each of the `seeds` and each combination of the values in `vary`.

    out: by default `out/NAME-sweep`. Runs that it already holds are not repeated.
    vary: keys of the scenario with their values, such as `{"training.steps": [1e5, 1e6]}`.

    The other arguments are those of `run`. The runs share the local threads, or the `cluster`.
    """
    if seeds is not None and seed is not None:
        raise build_input_error("both `seed` and `seeds` are given", "omit one of them")
    for key, values in (vary or {}).items():
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise build_input_error(f"`{key}` has a single value", "give a list of values")
    arguments = pack_arguments(
        out=out,
        seeds=list(seeds) if isinstance(seeds, Iterable) else seeds,
        vary=vary,
        algorithm=algorithm,
        seed=seed,
        threads=threads,
        steps=steps,
        episodes=episodes,
        cluster=cluster,
    ) | _pack_controllers(controllers, policy, reference)
    with open_display(progress) as display:
        return Sweep(*_core.sweep(compile_scenario(scenario), arguments, display))


def train(
    task: ScenarioLike | Simulator,
    out: Path | None = None,
    *,
    algorithm: Algorithm | None = None,
    seed: int | None = None,
    threads: int | None = None,
    steps: float | None = None,
    training: TrainingSettings | None = None,
    progress: bool = True,
) -> Trained:
    """Train a policy without an inner loop, on a scenario or a Gymnasium `Env` or `VectorEnv`.

    algorithm: "ppo" (the default), "trpo", "a2c", "reinforce", "sac", "ddpg" or "td3".
    training: the keys of a scenario's `[training]` section.

    The other arguments are those of `run`, and `out` is `out/NAME-policy` by default.
    """
    settings = {**(training or {}), **({"algorithm": algorithm} if algorithm else {})}
    arguments = pack_arguments(out=out, seed=seed, threads=threads, steps=steps, training=settings)
    with open_display(progress) as display:
        if not is_scenario_like(task):
            return Trained(_core.train_external(create_adapter(task), arguments, display))
        overrides = {f"training.{key}": value for key, value in settings.items()}
        scenario = Scenario(task).replace(overrides) if overrides else task
        return Trained(_core.train(compile_scenario(scenario), arguments, display))


def adapt(scenario: ScenarioLike, policy: Controller | Path, out: Path | None = None) -> Controller:
    """Add the inner loop of `adaptive` to a `policy` for the nominal plant, without training.

    out: the controller file to write.
    """
    with open_display(False) as display:
        data = _core.adapt(compile_scenario(scenario), _check_controller(policy), out, display)
    return Controller(data)


def fly(
    scenario: ScenarioLike,
    controller: Controller | Path,
    *,
    case: str | int | None = None,
    episode: int | None = None,
    readings: bool = False,
    seed: int | None = None,
) -> Episode:
    """Simulate one episode exactly as the run with this `seed` did.

    case: a name, or a number from 1; by default the first case.
    episode: an index from 0; by default 0.
    readings: return the controller's measurements instead of the true states, as a log for
        `replay`.
    """
    arguments = pack_arguments(case=case, episode=episode, readings=readings, seed=seed)
    return Episode(_core.fly(compile_scenario(scenario), _check_controller(controller), arguments))


def compare(
    scenario: ScenarioLike,
    env: Simulator,
    *,
    controller: Controller | Path | None = None,
    state: Callable[[Any], Any] | None = None,
    steps: int | None = None,
    tolerance: float | None = None,
    seed: int | None = None,
    progress: bool = True,
) -> Comparison:
    """Predict each step of `env` with the scenario's nominal plant, and find the first mismatch.

    controller: computes the inputs, which are otherwise random.
    state: reads the true state from `env`, if the observations do not determine it.
    steps: 1,000 by default.
    tolerance: a fraction of a large one-step change of each signal; 0.001 by default.
    """
    arguments = pack_arguments(steps=steps, tolerance=tolerance, seed=seed)
    arguments |= _pack_controllers(policy=controller)
    with open_display(progress) as display:
        plant = compile_scenario(scenario)
        return Comparison(*_core.compare(plant, create_adapter(env, state), arguments, display))


def create_adapter(env: Any, read_state: Callable[[Any], Any] | None = None) -> EnvAdapter:
    """Wrap a Gymnasium environment for the extension module."""
    # Gymnasium is slow to import, so it is imported on first use.
    from gymnasium import Env
    from gymnasium.vector import VectorEnv

    from ._simulation import EnvAdapter, VectorEnvAdapter

    if isinstance(env, VectorEnv):
        return VectorEnvAdapter(env, read_state)
    if isinstance(env, Env):
        return EnvAdapter(env, read_state)
    help_text = "give a Gymnasium Env or VectorEnv, as from gymnasium.make or make_vec"
    raise build_input_error(f"a {type(env).__name__} is not an environment", help_text)


def load_controller(source: Any) -> Controller:
    """`source` is a `Controller`, or the path of a controller file."""
    checked = _check_controller(source)
    return checked if isinstance(checked, Controller) else Controller.load(checked)


def _check_controller(source: Any) -> Controller | Path:
    if not isinstance(source, Controller | str | os.PathLike):
        help_text = "import it with Controller.from_sb3, from_torch or from_onnx"
        raise build_input_error(f"a {type(source).__name__} is not a controller", help_text)
    return source


def _pack_controllers(
    names: Sequence[str] | str | None = None,
    policy: Controller | Path | None = None,
    reference: Controller | Path | None = None,
) -> dict[str, Any]:
    """The arguments `controllers`, `policy` and `reference` of a job."""
    return pack_arguments(
        controllers=names.split(",") if isinstance(names, str) else names,
        policy=None if policy is None else _check_controller(policy),
        reference=None if reference is None else _check_controller(reference),
    )
