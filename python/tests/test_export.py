"""Exports compute what `serve` does: in C, in Rust, in ONNX, and on an emulated Cortex-M4F."""

import ctypes
import functools
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from repository import COMMAND, EXAMPLES, ROOT, read_page

import trimtab
import trimtab.gym
from trimtab import linear

# One worker runs this module, so that the landing controllers are trained and compiled once.
pytestmark = pytest.mark.xdist_group("export")

STRICT_FLAGS = ["-std=c99", "-O2", "-Wall", "-Wextra", "-Werror"]
STATUS_FLAGS = ["lost-reading", "saturated", "estimate-at-bound", "fallback"]


@pytest.fixture(scope="module")
def landing_directory(tmp_path_factory):
    """The directory of briefly trained landing controllers, which have full size and cost."""
    out = tmp_path_factory.mktemp("landing")
    trimtab.run("landing", controllers=["policy", "adaptive"], steps=30_000, episodes=1, out=out)
    return Path(os.environ.get("TRIMTAB_TEST_LANDING", out)) / "controllers"


class CompiledController:
    """A controller's exported C, compiled into a shared library and loaded."""

    def __init__(self, controller, flags=STRICT_FLAGS, directory="c"):
        exported = controller.export("c", directory)
        object_file = Path(directory, "controller.o")
        library = Path(directory, "controller.so").absolute()
        subprocess.run(
            ["gcc", *flags, "-fPIC", "-c", exported.files[1], "-o", object_file], check=True
        )
        # With -nostdlib and -z defs, any use of a library function is a link error.
        subprocess.run(
            ["gcc", "-shared", "-nostdlib", "-Wl,-z,defs", object_file, "-o", library], check=True
        )
        self.functions = ctypes.CDLL(library)
        self.state = ctypes.create_string_buffer(exported.ram_bytes)
        self.input_count = len(controller.description["inputs"])
        assert self.functions.controller_self_test(self.state) == 0

    def step(self, y):
        y = np.array(y, "f4")
        u = np.zeros(self.input_count, "f4")
        return u, self.functions.controller_step(self.state, y.ctypes, u.ctypes)


@functools.cache
def compile_controller_file(path):
    return CompiledController(trimtab.Controller.load(path), directory=path.stem)


def simulate_landing(library, step_count, resets=True):
    """Yield (is_first, y, u, status) of `library` in closed loop, with faults and lost readings."""
    # One integration step per period is enough to generate realistic readings.
    scenario = trimtab.Scenario("landing").replace({"study.integration_step": 0.05})
    env = trimtab.gym.Env(scenario, 13)
    rng = np.random.default_rng(0)
    ended = True
    env.reset(seed=0)
    for step in range(step_count):
        is_first = ended and (resets or step == 0)
        if ended:
            y, _ = env.reset()
        if is_first:
            library.functions.controller_reset(library.state)
        y = np.where(rng.random(12) < 0.01, np.nan, y).astype("f4")
        u, status = library.step(y)
        yield is_first, y, u, status
        y, _, *endings, _ = env.step(u)
        ended = any(endings)


def format_status(status):
    return ",".join(name for bit, name in enumerate(STATUS_FLAGS) if int(status) >> bit & 1) or "ok"


@pytest.mark.parametrize("name", ["policy", "adaptive"])
def test_c_matches_serve_bit_for_bit(landing_directory, run_command, name):
    path = landing_directory / f"{name}.safetensors"
    steps = list(simulate_landing(compile_controller_file(path), 100_000))
    lines = "".join(
        '{"reset":true}\n' * is_first + json.dumps({"y": y.tolist()}).replace("NaN", "null") + "\n"
        for is_first, y, _, _ in steps
    )
    replies = map(json.loads, run_command(f"serve {path}", input=lines).stdout.splitlines())
    served = [reply for reply in replies if "u" in reply]
    _, _, commands, statuses = zip(*steps, strict=True)
    served_commands = np.array([reply["u"] for reply in served], "f4")
    assert served_commands.tobytes() == np.array(commands).tobytes()
    assert [reply["status"] for reply in served] == list(map(format_status, statuses))


@pytest.mark.parametrize("language", ["c", "rust"])
def test_firmware_fits_cortex_m4_and_matches_bit_for_bit(landing_directory, language):
    tools = ROOT / ".firmware-tools"
    if not (tools / "done").exists():
        pytest.skip("run scripts/firmware-tools first")
    path = landing_directory / "adaptive.safetensors"
    steps = simulate_landing(compile_controller_file(path), 2000, resets=False)
    _, y, u, status = zip(*steps, strict=True)
    np.array(y).tofile("readings.bin")
    # Exceeding FLASH is a link error, and exceeding RAM is a processor fault.
    env = os.environ | {"FLASH": "128K", "RAM": "8K"}
    env["PATH"] = f"{COMMAND.parent}:{env['PATH']}"
    arguments = [EXAMPLES / "firmware" / "run", language, path, "."]
    output = subprocess.run(
        arguments, env=env, check=True, stdout=subprocess.PIPE, text=True, timeout=300
    ).stdout
    records = np.fromfile("commands.bin", "f4").reshape(-1, 6)
    assert records[:, :4].tobytes() == np.array(u).tobytes()
    assert list(records[:, 4]) == list(status)
    print(output, "instructions:", 40 * records[:, 5].max())
    assert 30_000 < 40 * records[:, 5].max() < 100_000
    if language == "c":
        estimate, flash = re.search(r"about (\S+) KiB.*filename\s+(\d+)", output, re.S).groups()
        assert float(estimate) * 1024 == pytest.approx(int(flash), rel=0.1)


def check_onnx(controller, readings):
    """Check the ONNX export's self-test, and each step of `readings` from the native state."""
    model, metadata_path = controller.export("onnx", "onnx").files
    onnx.checker.check_model(model, full_check=True)
    session = onnxruntime.InferenceSession(model)
    metadata = json.loads(Path(metadata_path).read_text())
    onnx_state = np.array([metadata["initial_state"]], "f4")
    self_test = metadata["self_test"]
    for y, expected_u, expected_status in zip(
        self_test["y"], self_test["u"], self_test["status"], strict=True
    ):
        u, onnx_state, status = session.run(None, {"y": np.array([y], "f4"), "state": onnx_state})
        np.testing.assert_allclose(u[0], expected_u, rtol=1e-5, atol=1e-5)
        assert status.item() == expected_status
    controller.reset()
    assert np.array_equal(np.array(metadata["initial_state"], "f4"), controller.state)
    rows = [
        (controller.state, controller.step(y), controller.state, controller.status)
        for y in readings
    ]
    state, u, next_state, status = map(np.array, zip(*rows, strict=True))
    outputs = session.run(None, {"y": np.array(readings, "f4"), "state": state})
    np.testing.assert_allclose(outputs[0], u, rtol=0, atol=1e-5)
    np.testing.assert_allclose(outputs[1], next_state, rtol=1e-5, atol=1e-7)
    assert [format_status(bits) for (bits,) in outputs[2]] == list(status)


@pytest.mark.parametrize("name", ["policy", "adaptive"])
def test_onnx_matches_in_onnxruntime(landing_directory, name):
    path = landing_directory / f"{name}.safetensors"
    steps = simulate_landing(compile_controller_file(path), 1000, resets=False)
    check_onnx(trimtab.Controller.load(path), [y for _, y, _, _ in steps])


def build_all_functions_controller():
    """Return a controller whose cost applies every elementary function to its readings."""
    terms = (
        "sqrt(x1) + floor(x1)*x2 + sin(x1)*cos(x2) + exp(x2) + ln(x1) + tanh(x1) + atan2(x1, x2)"
    )
    cost = f"u1*({terms} + x1^x2 + max(x1, abs(x2)) + (x1 <= x2))"
    plant = (np.diag([0.5, 0.2]), [[1.0], [0.5]])
    return linear.gpc(plant, time="discrete", cost=cost, horizon=5, limits=(-9, 9))


@pytest.mark.parametrize(
    "flags",
    [
        STRICT_FLAGS,
        [*STRICT_FLAGS, "-U__SSE__", "-pedantic"],
        ["-O3", "-march=native", "-ffast-math"],
        ["-O0"],
    ],
    ids=["plain", "portable square root", "fast math", "unoptimised"],
)
def test_c_functions_match_bit_for_bit_under_any_flags(flags):
    controller = build_all_functions_controller()
    rng = np.random.default_rng(0)
    library = CompiledController(controller, flags)
    readings = rng.uniform(0.5, 3, (3000, 2))
    readings[::7] *= 10.0 ** rng.uniform(-42, 38, (429, 2)) * rng.choice([-1, 1, 1], (429, 2))
    for y in readings:
        u, status = library.step(y)
        assert u.tobytes() == controller.step(y).tobytes()
        assert format_status(status) == controller.status
        assert library.state.raw.startswith(controller.state.tobytes())


def read_snippet(language):
    return re.search(f"```{language}\n(.*?)```", read_page("export.md"), re.S)[1]


def test_manual_c_snippet_runs():
    build_all_functions_controller().export("c", ".")
    include, body = read_snippet("c").split("\n", 1)
    signals = "float y[] = {2, 3}, u[CONTROLLER_U_COUNT];"
    main = (
        f"{include}\n#define halt() return 99\nint main(void) {{ {signals} {body} return status; }}"
    )
    Path("main.c").write_text(main)
    subprocess.run(["gcc", *STRICT_FLAGS, "main.c", "controller.c"], check=True)
    subprocess.run("./a.out", check=True)


def test_all_functions_match_in_onnx_and_rust():
    controller = build_all_functions_controller()
    check_onnx(controller, np.random.default_rng(0).uniform(2, 3, (50, 2)))
    controller.export("rust", ".", prefix="custom")
    snippet = read_snippet("rust")
    body = f"use custom as controller; let y = [2.0, 3.0]; {snippet} dbg!(u, status); Ok(())"
    Path("src/main.rs").write_text(f"fn main() -> Result<(), usize> {{ {body} }}")
    env = os.environ | {"RUSTFLAGS": "-D warnings", "CARGO_TARGET_DIR": "target"}
    subprocess.run(["cargo", "run", "--quiet"], env=env, check=True)
    library = Path("src/lib.rs")
    library.write_text(re.sub(r"(= m\[\d+\] \*)( m\[\d+\] \+)", r"\1 3.0 *\2", library.read_text()))
    mutated = subprocess.run(["cargo", "run", "--quiet"], env=env, capture_output=True, check=False)
    assert mutated.stderr.startswith(b"Error: ")


def test_every_controller_kind_exports(spring):
    spring["uncertainty"] = {"lag": {"all": [0.02, 0.1]}, "delay": 0.1, "parameters": {"k": "±20%"}}
    spring["training"]["integration_step"] = 0.025
    spring["ac-rl"] = {"generations": 1}
    results = trimtab.run(spring, controllers="all", steps=2000, episodes=1)
    for name, controller in results.controllers.items():
        CompiledController(controller, directory=name)
        measurement_count = len(controller.description["measurements"])
        check_onnx(controller, np.random.default_rng(0).uniform(0.1, 0.2, (10, measurement_count)))


def test_self_test_detects_changed_weight(landing_directory):
    exported = trimtab.Controller.load(landing_directory / "policy.safetensors").export("c", ".")
    source = Path(exported.files[1])
    source.write_text(re.sub(r"(TABLE_0\[\d+\] = \{\s+)[^,]+", r"\g<1>0.123f", source.read_text()))
    Path("main.c").write_text(
        '#include "controller.h"\ncontroller_state s;\n'
        "int main(void) { return controller_self_test(&s); }"
    )
    subprocess.run(["gcc", *STRICT_FLAGS, "main.c", source], check=True)
    assert subprocess.run(["./a.out"], check=False).returncode == 1


def test_export_escapes_names_and_two_prefixes_link_from_cpp(spring):
    unit = 'm */ #error "out" /* ??/\n\\'
    spring["plant"]["measurements"] = {"θ": {"value": "x", "unit": unit}, "φ": "v", "count": "x"}
    spring["case"] = []
    controller = linear.lqr(spring).controller
    for prefix in ("roll", "pitch"):
        controller.export("c", ".", prefix=prefix)
        subprocess.run(["gcc", *STRICT_FLAGS, "-c", f"{prefix}.c"], check=True)
    Path("main.cpp").write_text(
        '#include "roll.h"\n#include "pitch.h"\n'
        "static_assert(ROLL_Y_COUNT == 3 && ROLL_Y_COUNT_2 == 2);\n"
        "int main() { roll_state r; pitch_state p;"
        "return roll_self_test(&r) + pitch_self_test(&p); }"
    )
    subprocess.run(["g++", "-Wall", "-Werror", "main.cpp", "roll.o", "pitch.o"], check=True)
    subprocess.run(["./a.out"], check=True)
    with pytest.raises(ValueError, match="cannot be a prefix"):
        controller.export("c", ".", prefix="a();")


def test_export_replaces_only_generated_files(landing_directory, run_command):
    shutil.copy(landing_directory / "policy.safetensors", ".")
    for target in ("c", "rust", "onnx") * 2:
        assert run_command(f"export policy.safetensors --to {target} --out .").returncode == 0
    Path("src/lib.rs").write_text("user file")
    process = run_command("export policy.safetensors --to rust --out .")
    assert process.returncode == 2
    assert Path("src/lib.rs").read_text() == "user file"
