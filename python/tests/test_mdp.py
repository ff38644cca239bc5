"""Finite MDPs: input formats, solvers and exploration."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from repository import EXAMPLES
from scipy import optimize, sparse, special

import trimtab
from trimtab import MDP, InputError

MACHINE = EXAMPLES / "learning" / "machine.csv"


def build_random_mdp(state_count, action_count, seed=0):
    rng = np.random.default_rng(seed)
    P = rng.dirichlet(np.full(state_count, 0.15), (action_count, state_count))
    return P, rng.normal(size=(state_count, action_count))


def compute_optimal_values(P, R, discount):
    """Return the least V with V ≥ R + γPV, by linear programming."""
    rows = np.concatenate(discount * P - np.eye(len(R)))
    return optimize.linprog(np.ones(len(R)), rows, -R.T.ravel(), bounds=(None, None)).x


@pytest.mark.parametrize("method", ["value-iteration", "policy-iteration", None])
def test_planners_give_true_values_of_forest(method, run_command):
    # Reported against pymdptoolbox, whose value iteration gives 5.05 for the first state.
    P = [[[0.1, 0.9, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]], [[1, 0, 0]] * 3]
    Path("forest.json").write_text(
        json.dumps({"P": P, "R": [[0, 0], [0, 1], [4, 2]], "gamma": 0.9})
    )
    solution = json.loads(
        run_command("mdp forest.json" + (f" --method {method}" if method else "")).stdout
    )
    assert solution["policy"] == [0, 0, 0]
    assert (
        abs(np.subtract(solution["values"], [26.244, 29.484, 33.484])).max()
        <= solution["error_bound"]
        < 1e-8
    )


def test_each_input_format_gives_same_values():
    P, R = build_random_mdp(7, 3)
    Q = P.transpose(1, 0, 2)
    expected = compute_optimal_values(P, R, 0.9)
    rows = [(s, a, n, p, R[s, a]) for (s, a, n), p in np.ndenumerate(Q)]
    table = {
        s: {a: [(p, n, R[s, a], False) for n, p in enumerate(Q[s, a])] for a in range(3)}
        for s in range(7)
    }
    np.savez("c.npz", P=P, R=R)
    np.savez_compressed("f.npz", Q=np.asfortranarray(Q), R=R)
    Path("table.json").write_text(json.dumps(table))
    Path("rows.json").write_text(json.dumps({"transitions": rows}))
    frame = pd.DataFrame(
        rows, columns=["State", "Action", "Next state", "Probability", "Reward (€)"]
    )
    frame.to_csv("comma.csv")
    Path("sheet.csv").write_text(
        "My plant, today\n\n" + frame.to_csv(sep=";", decimal=",", index=False), "utf-16"
    )
    by_transition = R.T[:, :, None] + np.arange(7) - (P @ np.arange(7))[:, :, None]
    forms = [
        {"P": P, "R": R},
        {"P": Q, "R": R.T},
        {"P": P.tolist(), "R": by_transition},
        {"Q": Q, "R": R},
        {"P": [sparse.csc_matrix(matrix) for matrix in P], "R": R},
        {"P": sparse.coo_array(Q.reshape(21, 7)), "R": R.ravel()},
        {"transitions": rows},
        *(
            {"P": source}
            for source in (
                table,
                "c.npz",
                "f.npz",
                "table.json",
                "rows.json",
                "comma.csv",
                "sheet.csv",
            )
        ),
    ]
    for form in forms:
        assert MDP(**form, discount=0.9).solve().values == pytest.approx(expected, abs=1e-7)


def test_toy_text_episodes_terminate():
    # The optimal path has 13 steps. The goal state's actions must not add to the return.
    cliff = MDP(gym.make("CliffWalking-v1"), discount=0.9).solve()
    assert len(cliff.values) == 48
    assert cliff.value == pytest.approx(-(1 - 0.9**13) / 0.1)
    lake = MDP(gym.make("FrozenLake-v1", is_slippery=False), discount=0.9)
    assert lake.shape == (16, 4)
    assert lake.solve().value == pytest.approx(0.9**5)


def test_table_input_keeps_state_and_action_names(run_command):
    solution = json.loads(run_command(f"mdp {MACHINE} --discount 0.95 --start broken").stdout)
    assert [row["action"] for row in solution["table"]] == ["run", "service", "replace"]
    assert solution["value"] == pytest.approx(-40 + 0.95 * solution["table"][0]["value"])


@pytest.mark.parametrize(
    "method",
    ["q-learning", "gradient", "regularised", "natural", "log-linear", "neural", "conservative"],
)
def test_each_learner_approaches_optimum_within_error_bound(method):
    P, R = build_random_mdp(8, 3, seed=1)
    tolerance = 1e-3 if method in ("gradient", "regularised", "natural") else None
    solution = MDP(P, R, 0.8, start=0, mu="uniform").solve(method, tolerance=tolerance)
    suboptimality = (compute_optimal_values(P, R, 0.8) - solution.values).max()
    assert -1e-7 < suboptimality < 0.1
    assert suboptimality < solution.error_bound + 1e-7
    if method in ("log-linear", "neural", "conservative"):
        assert (
            solution.history[0]["regression_error"] > solution.history[0]["approximation_error"] > 0
        )


def test_solve_evaluates_given_policy():
    (P, R) = build_random_mdp(5, 2)
    policy = [0, 1, 1, 0, 1]
    values = np.linalg.solve(np.eye(5) - 0.9 * P[policy, range(5)], R[range(5), policy])
    process = MDP(P, R, 0.9, policy=policy)
    assert process.solve().values == pytest.approx(values)
    estimate = process.solve("monte-carlo", samples=1e6)
    assert (abs(estimate.values - values) < 4 * estimate.standard_errors).all()


def test_invalid_input_error_names_state_and_action(run_command):
    P, R = build_random_mdp(4, 2)
    unnormalised = P.copy()
    nan_rewards = R.copy()
    unnormalised[1, 2] *= 0.9
    nan_rewards[3, 0] = np.nan
    Path("nan.json").write_text(json.dumps({"P": P.tolist(), "R": nan_rewards.tolist()}))
    Path("typo.csv").write_text(MACHINE.read_text().replace("0.3", "0.2"))
    Path("word.csv").write_text(MACHINE.read_text().replace("-40", "a lot"))
    Path("first.csv").write_text("state,action,next,reward\nA,go,B,$10\nA,stay,A,1\n")
    for arguments, message in [
        ((unnormalised, R, 0.9), "state 2 and action 1, the probabilities sum to 0.9"),
        ((P, nan_rewards, 0.9), "state 3 and action 0, the reward is NaN"),
        (("nan.json", None, 0.9), "state 3 and action 0, the reward is NaN"),
        (("typo.csv", None, 0.9), "state `worn` and action `run`"),
        (("word.csv", None, 0.9), "line 9: `a lot` under `reward`"),
        (("first.csv", None, 0.9), "line 2: `.10` under `reward`"),
        ((MACHINE, R, 0.9), "rewards twice"),
        ((P, R, 1.5), "the discount is 1.5"),
        ((P, R), "discount"),
        ((P, R[:3], 0.9), "3×2, for 4 states and 2 actions"),
    ]:
        with pytest.raises(InputError, match=message):
            MDP(*arguments)
    process = run_command(f"mdp {MACHINE} --discount 0.9 --samples 5")
    assert process.returncode == 2
    assert "no use for `samples`" in process.stderr


def maximise_occupancy_objective(P, discount, objective):
    """Maximise `objective` over the state-action occupancies that are feasible from state 0."""
    action_count, state_count, _ = P.shape
    marginalisation = np.tile(np.eye(state_count), action_count)
    flow = optimize.LinearConstraint(
        marginalisation - discount * np.concatenate(P).T,
        *[(1 - discount) * np.eye(state_count)[0]] * 2,
    )
    initial = np.full(action_count * state_count, 1 / (action_count * state_count))
    options = {"ftol": 1e-12, "maxiter": 1000}
    result = optimize.minimize(
        lambda x: -objective(marginalisation @ x),
        initial,
        method="SLSQP",
        constraints=flow,
        bounds=optimize.Bounds(1e-12, 1),
        options=options,
    )
    assert result.success
    return -result.fun


@pytest.mark.parametrize("seed", range(3))
def test_explore_reaches_optimum_of_convex_solver(seed):
    (P, R) = build_random_mdp(12, 3, seed)
    q = np.arange(1, 13) / 78
    process = MDP(P, R, 0.8, start=0)
    for options, objective in [
        ({}, lambda d: special.entr(d).sum()),
        ({"sampled": True}, lambda d: special.entr(d).sum()),
        ({"target": 5 * q}, lambda d: -special.rel_entr(d, q).sum()),
        ({"target": q, "objective": "sqrt(d*q)"}, lambda d: np.sqrt(d * q).sum()),
        ({"objective": lambda d: (-d @ d, -2 * d)}, lambda d: -d @ d),
    ]:
        exploration = trimtab.explore(process, progress=False, **options)
        transitions = np.einsum("sa,asn->sn", exploration.data["policy"], P)
        occupancy = 0.2 * np.linalg.inv(np.eye(12) - 0.8 * transitions)[0]
        assert abs(objective(occupancy) - maximise_occupancy_objective(P, 0.8, objective)) < 1e-3, (
            options
        )
        assert abs(exploration.occupancy - occupancy).max() < (
            0.01 if "sampled" in options else 1e-9
        )
    logged = pd.read_csv(exploration.log)["state"].value_counts(normalize=True).sort_index()
    assert abs(logged - occupancy).max() < 0.01


def test_explore_excludes_terminal_state():
    cliff = MDP(gym.make("CliffWalking-v1"), discount=0.99)
    exploration = trimtab.explore(cliff, progress=False)
    assert exploration.entropy == pytest.approx(special.entr(exploration.occupancy).sum())
    with pytest.raises(InputError, match="not concave"):
        trimtab.explore(cliff, objective="d*log(d)")


def test_toy_text_solves_at_unit_discount():
    # The optimal success probability of the 4×4 lake, and the return of the shortest cliff path.
    for name, expected in (("FrozenLake-v1", 14 / 17), ("CliffWalking-v1", -13)):
        optimal = MDP(gym.make(name), discount=1).solve()
        evaluated = MDP(gym.make(name), discount=1, policy=optimal.policy).solve()
        assert optimal.value == pytest.approx(expected) == evaluated.value
    with pytest.raises(InputError, match="unbounded or undefined: from state"):
        MDP(MACHINE, discount=1).solve()
    with pytest.raises(InputError, match="put off a reward"):
        MDP(gym.make("FrozenLake-v1"), discount=1).solve("q-learning")
    with pytest.raises(InputError, match="discount under 1"):
        trimtab.explore(MDP(gym.make("FrozenLake-v1"), discount=1))


def test_solve_reports_unused_entries(capsys):
    lake = MDP(gym.make("FrozenLake-v1"), discount=0.9, mu="uniform", policy=[0] * 16)
    lake.solve("value-iteration")
    notes = capsys.readouterr().err
    assert "does not use `policy`" in notes
    assert "does not use `mu`" in notes
    with pytest.raises(InputError, match="given twice"):
        MDP(np.ones((1, 1, 1)), [0], 0.9, Q=np.ones((1, 1, 1)))


def test_explore_accepts_command_options_and_rejects_input_overwrite(run_command):
    Path("target.json").write_text(
        json.dumps({"target": list(range(1, MDP(MACHINE, discount=0.9).shape[0] + 1))})
    )
    command_line = f"explore {MACHINE} --discount 0.9 --start uniform --target target.json --json"
    exploration = trimtab.explore(MACHINE, discount=0.9, start="uniform", target="target.json")
    assert exploration.data == json.loads(run_command(command_line).stdout)

    Path("target.json").rename("exploration.json")
    with pytest.raises(InputError, match="is an input"):
        trimtab.explore(MACHINE, ".", discount=0.9, target="exploration.json")
    with pytest.raises(InputError, match="does not use `target`"):
        trimtab.explore(MACHINE, discount=0.9, target="exploration.json", objective="sqrt(d)")
