"""The scripts in `examples/python` give the results that they describe."""

import runpy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from repository import EXAMPLES, PRETRAINED

import trimtab


def run_example(name):
    """Run the example script `name`, and return its global variables."""
    return runpy.run_path(str(EXAMPLES / "python" / f"{name}.py"))


def test_adaptive_improves_sb3_policy_on_longer_rod(monkeypatch):
    torch = pytest.importorskip("torch")
    from stable_baselines3 import SAC

    learn = SAC.learn

    def learn_briefly_and_load_actor(model, _step_count):
        # The example's training takes minutes, so its resulting actor is stored.
        learn(model, 110)
        with np.load(PRETRAINED / "pendulum-sac.npz") as weights:
            model.actor.load_state_dict({name: torch.tensor(weights[name]) for name in weights})
        return model

    monkeypatch.setattr(SAC, "learn", learn_briefly_and_load_actor)
    bare, adaptive, long_bare, long_adaptive = run_example("adapt_sb3")["scores"]
    assert bare["reward"] > -200
    assert adaptive["reward"] == pytest.approx(bare["reward"], rel=0.02)
    assert min(bare["success"], adaptive["success"], long_adaptive["success"]) > 0.95
    assert long_adaptive["success"] > long_bare["success"] + 0.1
    assert long_adaptive["reward"] > long_bare["reward"] + 20


def test_ppo_balances_double_pendulum():
    (score,) = run_example("train_mujoco")["scores"]
    assert score["reward"] > 8000


def test_adaptive_succeeds_on_traced_plant(monkeypatch):
    monkeypatch.setattr(trimtab, "run", partial(trimtab.run, controllers="adaptive"))
    results = run_example("traced_plant")["results"]
    assert min(record["success"] for record in results) > 0.95


def test_figures_show_disconnected_sets_and_cost_of_structure():
    variables = run_example("report_figures")
    assert Path("figures.png").exists()
    assert len(variables["intervals"].stable) == 2
    assert variables["distributed"].cost > 1.001 * variables["centralised"].cost
    assert len({tuple(np.sign(np.diag(gain))) for gain in variables["local_minima"]}) == 32


def test_exploration_has_more_entropy_than_random_policy(monkeypatch):
    monkeypatch.setattr(trimtab, "explore", partial(trimtab.explore, epochs=8))
    variables = run_example("explore")
    for exploration in (variables["car"], variables["pendulum"]):
        assert exploration.entropy > max(exploration.random_entropy + 2, np.log(144) - 0.4)
