"""The manual: its snippets run on reduced budgets, and its links, schema and help are correct."""

import functools
import json
import os
import re
import subprocess
from pathlib import Path

import gymnasium as gym
import jsonschema
import numpy as np
import pandas as pd
import pytest
import scipy.io
import tomllib
from repository import COMMAND, EXAMPLES, OVEN_LOG, ROOT, read_page

import trimtab
import trimtab.gym

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
# These commands install software, or take minutes. The firmware and RotorPy examples have tests.
EXCLUDED_COMMAND = re.compile(r"(cargo|pip|scripts/|python examples/)|.*examples/firmware/run")
# A shell function that appends a minimal budget to each `trimtab` command.
SHELL_BUDGETS = """
trimtab() {
  local budget=()
  case $1 in
    run | sweep) budget=(--steps 1 --episodes 2)
      [[ $* == *--controllers* ]] || budget+=(--controllers policy,adaptive) ;;
    train) budget=(--steps 1) ;;
    plan) budget=(--episodes 1 --candidates 4 --horizon 2)
      [[ $* != *--samples* ]] || budget+=(--rounds 1) ;;
    explore) budget=(--epochs 1 --samples 200); [[ $2 == *.csv ]] || budget+=(--steps 1) ;;
  esac
  command trimtab "$@" "${budget[@]}"
}
"""
RUN_BUDGET = {"steps": 1, "episodes": 2, "controllers": ["policy", "adaptive"]}
PYTHON_BUDGETS = {
    "run": RUN_BUDGET,
    "sweep": RUN_BUDGET,
    "train": {"steps": 1},
    "study": {"episodes": 2},
    "explore": {"epochs": 1, "steps": 1, "samples": 200, "horizon": 20},
    "learn_model": {"rounds": 1},
    "Planner": {"candidates": 4, "horizon": 2},
}


def read_code_blocks(page, *languages):
    blocks = re.findall(r"```(\w+)\n(.*?)```", page.read_text(), re.S)
    return [(language, text) for language, text in blocks if language in languages]


def write_pendulum_logs(*paths):
    """Write a log of random torques to each of `paths`, and return the last measurement."""
    env = trimtab.gym.Env("pendulum")
    y = env.reset(seed=0)[0]
    rows = []
    for u in np.random.default_rng(0).uniform(-2, 2, (300, 1)):
        rows.append([*y, *u])
        y = env.step(u)[0]
    for path in paths:
        pd.DataFrame(rows, columns=["cosine", "sine", "speed", "torque"]).to_csv(path, index=False)
    return y


def set_up_common_inputs():
    """Write the files that any snippet may assume, and return the variables that it may assume."""
    Path("examples").symlink_to(EXAMPLES)
    Path("oven.csv").symlink_to(OVEN_LOG)
    plant = {"A": np.diag([0.5, 0.2, 0.1]), "B": np.ones((3, 1))}
    scipy.io.savemat("plant.mat", plant)
    transitions = np.full((2, 3, 3), 1 / 3)
    process = {"P": transitions.tolist(), "R": np.eye(3, 2).tolist(), "discount": 0.9}
    Path("forest.json").write_text(json.dumps(process))
    y = write_pendulum_logs("swings.csv", "flight.csv")
    arrays = {"Q": np.eye(3), "R": np.eye(1), "P": transitions, "y": y, "wind": np.ones((9, 3))}
    return plant | arrays | {"trimtab": trimtab, "gym": gym, "pd": pd}


def create_ppo_model(env):
    pytest.importorskip("torch")
    from stable_baselines3 import PPO

    return PPO("MlpPolicy", env)


def write_onnx_actor():
    torch = pytest.importorskip("torch")
    actor = torch.nn.Sequential(torch.nn.Linear(3, 1), torch.nn.Tanh())
    y = torch.ones(1, 3)
    torch.onnx.export(actor.eval(), (y,), "sac.onnx", dynamo=False)
    np.savez("pairs.npz", observations=y, actions=2 * actor(y).detach())


def set_up_page(page):
    """Write the files that the snippets of `page` assume, and return their global variables."""
    variables = set_up_common_inputs()
    match page.stem:
        case "README":
            variables |= {"model": create_ppo_model(trimtab.gym.Env("crane")), "y": np.zeros(4)}
        case "import":
            variables["model"] = create_ppo_model("Pendulum-v1")
            write_onnx_actor()
        case "export":
            trimtab.run("landing", controllers=["adaptive"])
        case "mdp":
            variables["R"] = np.eye(3, 2)
        case "tutorial":
            Path("beam.toml").write_text(read_code_blocks(page, "toml")[0][1])
    return variables


def run_shell_snippet(text):
    # No command-line option reduces the tuning budget of `ac-rl`.
    text = text.replace("policy,ac-rl", "policy")
    lines = [line for line in text.splitlines() if not EXCLUDED_COMMAND.match(line)]
    subprocess.run(["bash", "-eo", "pipefail", "-c", SHELL_BUDGETS + "\n".join(lines)], check=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if read_code_blocks(page, "sh", "python")],
    ids=lambda page: page.stem,
)
def test_page_snippets_run(page, monkeypatch):
    for name, budget in PYTHON_BUDGETS.items():
        monkeypatch.setattr(trimtab, name, functools.partial(getattr(trimtab, name), **budget))
    monkeypatch.setenv("PATH", str(COMMAND.parent), prepend=os.pathsep)
    variables = set_up_page(page)
    for language, text in read_code_blocks(page, "sh", "python"):
        if language == "python":
            exec(text, variables)
        else:
            run_shell_snippet(text)


def list_anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_every_link_target_exists():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\((?!http)([\w./-]*)#?([\w-]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page.name, path)
            assert not anchor or anchor in list_anchors(target), (page.name, anchor)


def test_every_command_has_help_example_and_completion(run_command):
    names = re.findall(r"(?m)^  ([a-z]+)  ", run_command("--help").stdout)
    completions = run_command("completions bash").stdout
    assert len(names) > 20
    for name in set(names) - {"help"}:
        help_text = run_command(f"{name} --help").stdout
        assert f"\n  trimtab {name}" in help_text.replace("source <(", "")
        assert f"trimtab,{name})" in completions


def list_schema_tables(schema, root, path=()):
    """Yield the path and the keys of each table with fixed keys. In a path, 0 is a list item."""
    if "$ref" in schema:
        _, section, name = schema["$ref"].split("/")
        schema = root[section][name]
    if "properties" in schema:
        yield path, set(schema["properties"])
    for keyword in ("anyOf", "oneOf", "allOf"):
        for alternative in schema.get(keyword, ()):
            yield from list_schema_tables(alternative, root, path)
    children = [*schema.get("properties", {}).items()]
    children += [(0, schema.get("items")), ("a", schema.get("additionalProperties"))]
    for key, child in children:
        if isinstance(child, dict):
            yield from list_schema_tables(child, root, (*path, key))


def test_schema_has_same_keys_as_parser(run_command):
    schema = json.loads(run_command("schema").stdout)
    tables = list(list_schema_tables(schema, schema))
    assert len(tables) > 10
    for path, keys in tables:
        document = {"?": 1}
        for key in reversed(path):
            document = [document] if key == 0 else {key: document}
        with pytest.raises(ValueError, match="unknown key") as error:
            trimtab._core.Scenario.from_table(None, document)
        expected_keys = str(error.value).split("expected")[1].split("\n")[0]
        assert set(re.findall("`(.*?)`", expected_keys)) == keys, path


def test_schema_accepts_every_example_and_snippet(run_command):
    schema = json.loads(run_command("schema").stdout)
    validator = jsonschema.validators.validator_for(schema)(schema)
    validator.check_schema(schema)
    texts = [path.read_text() for path in [*EXAMPLES.glob("*.toml"), *EXAMPLES.glob("methods/*")]]
    texts += [text for page in PAGES for _, text in read_code_blocks(page, "toml")]
    for text in texts:
        validator.validate(tomllib.loads(text))
        if "[task]" in text and "[plant]" in text:
            trimtab.Scenario.parse(text)


def test_every_test_cited_in_papers_page_exists():
    sources = [*ROOT.glob("crates/**/*.rs"), *ROOT.glob("python/tests/*.py")]
    functions = set(re.findall(r"(?:fn|def) (\w+)", "".join(path.read_text() for path in sources)))
    cells = re.findall(r"(?m)^\| \d.*\| (`.*`) \|$", read_page("papers.md"))
    assert len(cells) > 20
    assert set(re.findall(r"\w+", " ".join(cells))) - functions == set()
