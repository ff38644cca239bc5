"""Corrupted input gives a result or a short error message, never a panic.

For a longer run, set TRIMTAB_FUZZ_ROUNDS and TRIMTAB_FUZZ_SEED. A failing input stays in the
test's temporary directory.
"""

import io
import json
import os
import random
import re
import struct
import warnings
import zlib
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
import scipy.io
from onnx import helper, numpy_helper
from repository import EXAMPLES

import trimtab
from trimtab import linear

ROUNDS = int(os.environ.get("TRIMTAB_FUZZ_ROUNDS", "300"))
SEED = int(os.environ.get("TRIMTAB_FUZZ_SEED", "0"))
NUMBERS = [b"0", b"-1", b"1", b"1e38", b"1e-45", b"1e300", b"nan", b"inf", b"4294967296", b"0.5"]
TOKENS = [
    *NUMBERS,
    *(bytes([byte]) for byte in b"()[]{},;\"'\n\t=.#^/"),
    "é\ufeff".encode(),
    b"x" * 5000,
]
BOUNDARY_INTEGERS = [
    0,
    1,
    2,
    3,
    7,
    16,
    17,
    64,
    255,
    1 << 16,
    (1 << 31) - 1,
    1 << 31,
    (1 << 31) + 1,
    (1 << 32) - 1,
]


def mutate_text(rng, text):
    tokens = re.findall(rb"[\w.]+|\s+|.", text, re.S)
    for _ in range(rng.choice([1, 1, 2, 4])):
        index = rng.randrange(len(tokens))
        number_indices = [i for i, token in enumerate(tokens) if token[:1].isdigit()]
        match rng.randrange(5):
            case 0 if number_indices:
                tokens[rng.choice(number_indices)] = rng.choice(NUMBERS)
            case 1:
                tokens[index] = rng.choice(tokens)
            case 2:
                tokens[index : index + rng.randrange(1, 12)] = [b""]
            case 3:
                tokens[index:index] = tokens[index : index + rng.randrange(1, 12)]
            case _:
                tokens.insert(index, rng.choice(TOKENS))
    return b"".join(tokens)


def mutate_bytes(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4])):
        index = rng.randrange(len(data))
        match rng.randrange(4):
            case 0:
                data[index // 4 * 4 : index // 4 * 4 + 4] = struct.pack(
                    "<I", rng.choice(BOUNDARY_INTEGERS)
                )
            case 1:
                data[index] ^= 1 << rng.randrange(8)
            case 2:
                data[index] = rng.choice(BOUNDARY_INTEGERS) & 255
            case _:
                del data[index + 1 : index + 1 + rng.choice([1, 8, 1000])]
    return bytes(data)


def run_fuzzer(path, originals, mutate, load, rounds=ROUNDS):
    """Write mutations of `originals` to the file `path`, and call `load(path)` on each."""
    rng = random.Random(SEED)
    accepted_count = 0
    for original in originals:
        Path(path).write_bytes(original)
        load(path)
    for _ in range(rounds):
        Path(path).write_bytes(mutate(rng, rng.choice(originals)))
        try:
            with warnings.catch_warnings(action="ignore"):
                load(path)
            accepted_count += 1
        except (trimtab.InputError, trimtab.ComputationError) as error:
            assert len(str(error)) < 2500, Path(path).absolute()
    assert 0 < accepted_count < rounds


def test_mutated_scenarios_never_panic():
    names = ("crane", "pendulum", "aircraft", "tanks", "hexarotor", "methods/modifications")
    texts = [(EXAMPLES / f"{name}.toml").read_bytes() for name in names]
    texts.append(trimtab.Scenario("crazyflie").text.encode())
    run_fuzzer("a.toml", texts, mutate_text, lambda name: trimtab.Scenario(name).check())


def test_mutated_formulas_never_panic():
    texts = [b"norm(cross([x1, u1, t], [1, 2, 3])) + select(x1 < 2 and not u1 >= 1, x1^2.5, -u1)/3"]
    texts.append(
        b"sum(abs(rotate([0, 0, 0, 1], [x1, u1, 1e-3]))[2]*[1, 2]) + atan2(x1, wrap(u1))**2"
    )

    def load(path):
        cost = Path(path).read_text(errors="replace")
        assert np.isfinite(linear.gpc((0.5, 1), time="discrete", cost=cost).step([1])).all()

    run_fuzzer("cost.txt", texts, mutate_text, load, 3 * ROUNDS)


def mutate_under_valid_checksum(rng, data):
    """Mutate a controller file's description or tensors, and recompute its checksum."""
    (header_size,) = struct.unpack("<Q", data[:8])
    header = json.loads(data[8 : 8 + header_size])
    body = bytearray(data[8 + header_size :])
    ranges = {
        name: slice(*tensor["data_offsets"]) for name, tensor in header.items() if "dtype" in tensor
    }
    metadata = header["__metadata__"]
    tensor_names = ("initial_state", "constants", "instructions", "outputs")
    if rng.random() < 0.2:
        mutated = mutate_text(rng, metadata["trimtab"].encode())
        metadata["trimtab"] = mutated.decode(errors="replace")
    else:
        byte_range = ranges[rng.choice(tensor_names + ("instructions",) * 6)]
        words = np.frombuffer(body, "u4")[byte_range.start // 4 : byte_range.stop // 4]
        words[rng.choice(np.flatnonzero(words).tolist() or [0])] = rng.choice(
            [*BOUNDARY_INTEGERS, *range(300)]
        )
    checked = metadata["trimtab"].encode() + b"".join(body[ranges[name]] for name in tensor_names)
    body[ranges["checksum"]] = struct.pack("<I", zlib.crc32(checked))
    header_bytes = json.dumps(header).encode()
    return struct.pack("<Q", len(header_bytes)) + header_bytes + body


@pytest.mark.parametrize("mutate", [mutate_under_valid_checksum, mutate_bytes])
def test_mutated_controllers_never_panic(spring, mutate):
    spring["training"]["integration_step"] = 0.05
    originals = []
    for original in (
        trimtab.adapt(spring, linear.lqr(spring).controller),
        linear.gpc(spring, horizon=5, memory=5),
    ):
        original.save("a.safetensors")
        originals.append(Path("a.safetensors").read_bytes())

    def load(path):
        controller = trimtab.Controller.load(path)
        controller.step(np.ones(len(controller.description["measurements"])))
        controller.export(
            random.Random(zlib.crc32(Path(path).read_bytes())).choice(["c", "onnx"]), "out"
        )

    def mutate_or_keep(rng, data):
        return data if rng.random() < 0.02 else mutate(rng, data)

    run_fuzzer("a.safetensors", originals, mutate_or_keep, load)


def test_mutated_onnx_models_never_panic():
    shapes = {"w": (3, 4), "b": (4,), "v": (2, 4), "scale": (1, 3)}
    initializers = [
        numpy_helper.from_array(np.ones(shape, "f4"), name) for name, shape in shapes.items()
    ]
    initializers += [
        numpy_helper.from_array(np.array(values), name)
        for name, values in {"shape": [-1, 4], "from": [0], "to": [1], "axis": [1]}.items()
    ]
    nodes = [
        helper.make_node("Div", ["y", "scale"], ["a"]),
        helper.make_node("Gemm", ["a", "w", "b"], ["c"], alpha=0.5),
        helper.make_node("Reshape", ["c", "shape"], ["d"]),
        helper.make_node("Elu", ["d"], ["e"]),
        helper.make_node("Gemm", ["e", "v"], ["f"], transB=1),
        helper.make_node("Slice", ["f", "from", "to", "axis"], ["g"]),
        helper.make_node("Concat", ["g", "f"], ["u"], axis=1),
    ]
    inputs_and_outputs = [
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [1, 3])] for name in "yu"
    ]
    model = helper.make_model(
        helper.make_graph(nodes, "", *inputs_and_outputs, initializers),
        opset_imports=[helper.make_opsetid("", 17)],
    )
    load = partial(trimtab.Controller.from_onnx, limits=(-1, 1), actions="raw")
    run_fuzzer("a.onnx", [model.SerializeToString()], mutate_bytes, load, 5 * ROUNDS)


def test_mutated_logs_never_panic(spring):
    rows = [(f"{t / 10}", f"{np.sin(t):.3f}", f"{np.cos(t):.3f}", "0.25") for t in range(12)]
    plain = "t,x,v,force\n" + "".join(",".join(row) + "\n" for row in rows)
    spreadsheet = "Rig 2\r\n\r\nTime (s);X;V;force;run\r\n" + "".join(
        ";".join(row) + ";a\r\n" for row in rows
    )
    timestamped = "# time x v\n" + "".join(
        f"2027-01-01T10:00:0{row[0]} {row[1]} {row[2]}\n" for row in rows
    )
    texts = [text.encode() for text in (plain, spreadsheet.replace(".", ","), timestamped)]
    controller = linear.lqr(spring).controller
    run_fuzzer(
        "a.csv",
        texts,
        mutate_text,
        lambda path: controller.replay(path, report="a.html"),
        3 * ROUNDS,
    )


@pytest.mark.parametrize("extension", ["mat", "npz", "json"])
def test_mutated_matrix_files_never_panic(extension):
    plant = {"A": [[0.5, 1], [0, 0.2]], "B": [[0], [1]], "Q": [1, 2], "time": "discrete"}
    files = [io.BytesIO(), io.BytesIO()]
    if extension == "mat":
        scipy.io.savemat(files[0], plant | {"other": {"a": [1, "b"]}, "C": scipy.sparse.eye(2)})
        scipy.io.savemat(files[1], plant, do_compression=True)
    elif extension == "npz":
        np.savez(files[0], **plant)
        np.savez_compressed(files[1], **plant)
    else:
        files = [io.BytesIO(json.dumps(plant).encode())]
    mutate = mutate_text if extension == "json" else mutate_bytes
    run_fuzzer(
        f"a.{extension}", [file.getvalue() for file in files], mutate, linear.lqr, 3 * ROUNDS
    )


def test_serve_answers_each_mutated_line_within_limits(spring, run_command):
    linear.gpc(spring).save("a.safetensors")
    rng = random.Random(SEED)
    lines = [b'{"y":[0.5,null]}', b'{"y": [1e-3, -2]}', b'{"reset":true}']
    lines = [mutate_text(rng, rng.choice(lines)).replace(b"\n", b" ") for _ in range(10 * ROUNDS)]
    process = run_command("serve a.safetensors", input=b"\n".join(lines).decode(errors="replace"))
    replies = [json.loads(line) for line in process.stdout.split("\n")[:-1]]
    assert process.returncode == 2
    assert len(replies) == sum(bool(line.strip()) for line in lines)
    assert all(
        abs(reply.get("u", [0])[0]) <= 6 and len(reply.get("error", "")) < 500 for reply in replies
    )
