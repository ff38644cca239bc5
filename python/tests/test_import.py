"""Imported policies, against the libraries that trained them."""

import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

pytest.importorskip("torch")

import torch
from sb3_contrib import TRPO, RecurrentPPO
from stable_baselines3 import A2C, DDPG, PPO, SAC, TD3
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from torch import nn

import trimtab
from trimtab import Controller, InputError

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

LOW = np.float32([-0.4, 1.0])
HIGH = np.float32([3.0, 1.5])
MEAN = np.array([0, 300, -2, 0.5, 0])
STANDARD_DEVIATION = np.array([1, 0.02, 30, 1, 1e-3])


class AsymmetricEnv(gym.Env):
    observation_space = gym.spaces.Box(-1e4, 1e4, (5,))
    action_space = gym.spaces.Box(LOW, HIGH)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.step(LOW)[0], {}

    def step(self, action):
        y = np.float32(MEAN + STANDARD_DEVIATION * self.np_random.normal(size=5))
        return y, float(action @ [y[0], y[3]]), False, False, {}


def train_model(algorithm, normalised=True, **options):
    """Return a briefly trained model, with weights large enough to reach the action limits."""
    env = DummyVecEnv([AsymmetricEnv])
    env = VecNormalize(env, clip_obs=1.5) if normalised else env
    budget = {"n_steps": 128} if algorithm in (PPO, A2C, TRPO) else {"buffer_size": 200}
    model = algorithm("MlpPolicy", env, seed=0, **budget, **options).learn(128)
    if hasattr(model.policy, "action_net"):
        nn.init.normal_(model.policy.action_net.weight, std=0.4)
    return model


def sample_observations(normalised=True):
    noise = 2 * np.random.default_rng(1).normal(size=(300, 5))
    return np.float32(MEAN + STANDARD_DEVIATION * noise if normalised else noise)


def predict_actions(model, y):
    normaliser = model.get_vec_normalize_env()
    return model.predict(normaliser.normalize_obs(y) if normaliser else y, deterministic=True)[0]


def assert_matches(controller, y, expected):
    np.testing.assert_allclose([controller.step(row) for row in y], expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("normalised", [True, False])
@pytest.mark.parametrize("algorithm", [PPO, A2C, TRPO, SAC, TD3, DDPG])
def test_from_sb3_matches_each_algorithm(algorithm, normalised):
    model = train_model(algorithm, normalised)
    y = sample_observations(normalised)
    expected = predict_actions(model, y)
    assert_matches(Controller.from_sb3(model), y, expected)
    if algorithm is PPO:
        assert (expected == LOW).any()
        assert (expected == HIGH).any()


@pytest.mark.parametrize(
    ("algorithm", "sde", "policy"),
    [
        (PPO, True, {"squash_output": True}),
        (PPO, True, {"net_arch": {"pi": [7, 33, 5], "vf": [3]}, "activation_fn": nn.ELU}),
        (PPO, False, {"net_arch": [], "share_features_extractor": False}),
        (SAC, True, {"net_arch": [19], "clip_mean": 0.1, "activation_fn": nn.SiLU}),
    ],
)
def test_from_sb3_matches_non_default_policies(algorithm, sde, policy):
    model = train_model(algorithm, use_sde=sde, policy_kwargs=policy)
    y = sample_observations()
    assert_matches(Controller.from_sb3(model), y, predict_actions(model, y))


def test_from_sb3_requires_normaliser_for_loaded_model():
    model = train_model(PPO)
    y = sample_observations()
    model.save("model")
    model.env.save("normaliser.pkl")
    with pytest.raises(InputError, match="normalised observations"):
        Controller.from_sb3(PPO.load("model"))
    with pytest.raises(InputError, match="a fresh one"):
        Controller.from_sb3(PPO.load("model", VecNormalize(DummyVecEnv([AsymmetricEnv]))))
    with pytest.raises(InputError, match="by itself"):
        Controller.from_sb3(model.policy)
    normaliser = VecNormalize.load("normaliser.pkl", DummyVecEnv([AsymmetricEnv]))
    assert_matches(Controller.from_sb3(PPO.load("model"), normaliser), y, predict_actions(model, y))


def test_from_sb3_includes_gymnasium_normaliser_under_vec_normalize():
    env = gym.wrappers.NormalizeObservation(AsymmetricEnv())
    env.obs_rms.mean = MEAN
    env.obs_rms.var = STANDARD_DEVIATION**2
    env.update_running_mean = False
    model = PPO("MlpPolicy", VecNormalize(DummyVecEnv([lambda: env]), norm_obs=False))
    y = sample_observations()
    expected = model.predict(env.observation(y), deterministic=True)[0]
    assert_matches(Controller.from_sb3(model), y, expected)


def test_from_sb3_rejects_unsupported_models_by_name():
    class DoublingExtractor(FlattenExtractor):
        def forward(self, y):
            return 2 * y

    class ShiftedPolicy(ActorCriticPolicy):
        def _predict(self, *arguments, **options):
            return super()._predict(*arguments, **options) + 0.1

    for model, message in [
        (
            PPO(
                "MlpPolicy",
                AsymmetricEnv(),
                policy_kwargs={"features_extractor_class": DoublingExtractor},
            ),
            "Doubl",
        ),
        (
            PPO("MlpPolicy", AsymmetricEnv(), policy_kwargs={"activation_fn": nn.Softshrink}),
            "Softshr",
        ),
        (PPO("MlpPolicy", "CartPole-v1"), "Discrete"),
        (PPO(ShiftedPolicy, AsymmetricEnv()), "more than its layers say"),
        (RecurrentPPO("MlpLstmPolicy", AsymmetricEnv()), "LSTM"),
        ("model.zip", "PPO.load"),
    ]:
        with pytest.raises(InputError, match=message):
            Controller.from_sb3(model)


LAYERS = [
    *(nn.Tanh(), nn.ReLU(), nn.LeakyReLU(0.2), nn.ELU(), nn.ELU(0.5), nn.CELU(2.0), nn.SELU()),
    *(nn.Sigmoid(), nn.SiLU(), nn.GELU(), nn.GELU("tanh"), nn.Softplus(), nn.Softplus(2)),
    *(nn.Softsign(), nn.Mish(), nn.Hardtanh(-0.5, 2), nn.ReLU6(), nn.Hardsigmoid(), nn.Hardswish()),
    *(nn.PReLU(), nn.PReLU(37), nn.LayerNorm(37), nn.LayerNorm(37, elementwise_affine=False)),
    *(nn.BatchNorm1d(37), nn.Dropout(), nn.Identity()),
]


def build_network_around(*layers):
    torch.manual_seed(0)
    for tensor in nn.Sequential(*layers).state_dict().values():
        if tensor.is_floating_point():
            tensor.uniform_(0.5, 1.5)
    network = nn.Sequential(nn.Linear(5, 37), nn.Sequential(*layers), nn.Linear(37, 2, bias=False))
    return network.eval()


def export_onnx(network, **options):
    torch.onnx.export(network, (torch.zeros(1, 5),), "policy.onnx", verbose=False, **options)
    return "policy.onnx"


@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_each_layer_imports_from_torch_and_from_old_and_new_opsets(layer):
    network = build_network_around(layer)
    y = 3 * sample_observations(False)
    expected = network(torch.tensor(y)).detach()
    limits = (-np.inf, np.inf)
    assert_matches(Controller.from_torch(network, limits=limits), y, expected)
    for opset in (12 if isinstance(layer, nn.CELU) else 10, 20):
        path = export_onnx(network, dynamo=False, opset_version=opset)
        assert_matches(Controller.from_onnx(path, limits=limits), y, expected)


def test_from_torch_applies_or_rejects_hooks():
    def build_network():
        return nn.Sequential(nn.utils.weight_norm(nn.Linear(5, 8)), nn.Dropout(), nn.Linear(8, 2))

    loaded = build_network()
    y = sample_observations(False)
    loaded.load_state_dict(build_network().state_dict())
    controller = Controller.from_torch(loaded, limits=(-99, 99))
    assert loaded.training
    assert_matches(controller, y, loaded.eval()(torch.tensor(y)).detach())
    loaded.register_forward_hook(lambda module, y, u: 2 * u)
    with pytest.raises(InputError, match="more than its layers say"):
        Controller.from_torch(loaded, limits=(-99, 99))


def test_from_onnx_reads_default_exporter_and_external_data():
    network = build_network_around(nn.Mish(), nn.Softplus(2), nn.Linear(37, 37), nn.LayerNorm(37))
    y = sample_observations(False)
    path = export_onnx(network)
    assert_matches(Controller.from_onnx(path, limits=(-9, 9)), y, network(torch.tensor(y)).detach())

    model = onnx.load(path, load_external_data=False)
    for entry in (entry for tensor in model.graph.initializer for entry in tensor.external_data):
        entry.value = "../policy.onnx.data" if entry.key == "location" else entry.value
    Path("inner").mkdir()
    Path("inner/policy.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside the model's"):
        Controller.from_onnx("inner/policy.onnx", limits=(-9, 9))
    Path("policy.onnx.data").unlink()
    with pytest.raises(InputError, match=r"side file policy\.onnx\.data"):
        Controller.from_onnx(path, limits=(-9, 9))


class PolicyExporter(nn.Module):
    def __init__(self, policy, deterministic=True):
        super().__init__()
        self.policy = policy
        self.deterministic = deterministic

    def forward(self, y):
        return self.policy(y, deterministic=self.deterministic)


@pytest.mark.filterwarnings("ignore::torch.jit.TracerWarning")
@pytest.mark.parametrize("algorithm", [PPO, SAC])
def test_import_command_reads_sb3_exports_and_detects_omissions(algorithm, run_command):
    model = train_model(algorithm)
    y = sample_observations()
    batched = {"dynamo": False, "input_names": ["y"], "dynamic_axes": {"y": {0: "batch"}}}
    export_onnx(PolicyExporter(model.policy), **batched)
    np.savez_compressed("pairs.npz", observations=y, actions=predict_actions(model, y))
    rms = model.env.obs_rms
    statistics = {"mean": rms.mean.tolist(), "var": rms.var.tolist(), "epsilon": 1e-8, "clip": 1.5}
    Path("normaliser.json").write_text(json.dumps(statistics))

    command_line = (
        "import policy.onnx --limits -0.4:3,1:1.5 --verify pairs.npz --out imported.safetensors"
    )
    if algorithm is SAC:
        assert "`scaled`" in run_command(command_line).stderr
        command_line += " --actions scaled"
    unnormalised = run_command(command_line)
    assert unnormalised.returncode == 1
    assert "normaliser" in unnormalised.stderr
    assert not Path("imported.safetensors").exists()
    reply = json.loads(run_command(f"{command_line} --normaliser normaliser.json --json").stdout)
    assert reply["largest_error"] < 1e-5
    assert_matches(Controller.load("imported.safetensors"), y, predict_actions(model, y))

    model.save("model.zip")
    assert "pickle" in run_command("import model.zip --limits -1:1 --out x").stderr
    export_onnx(PolicyExporter(model.policy, deterministic=False), **batched)
    assert "deterministic=True" in run_command(command_line).stderr


def write_graph(*steps):
    """Write an ONNX graph from `y` to `u`, and return its path.

    A step is (operator, inputs, outputs, attributes). An input is a name or a constant array.
    """
    nodes = []
    initializers = []
    for operator, inputs, outputs, attributes in steps:
        names = [x if isinstance(x, str) else f"{len(nodes)}.{i}" for i, x in enumerate(inputs)]
        arrays = [(x, name) for x, name in zip(inputs, names, strict=True) if x is not name]
        initializers += [numpy_helper.from_array(np.asarray(x), name) for x, name in arrays]
        nodes.append(helper.make_node(operator, names, outputs.split(), **attributes))
    y = helper.make_tensor_value_info("y", 1, ["batch", 5])
    u = onnx.ValueInfoProto(name="u")
    graph_proto = helper.make_graph(nodes, "policy", [y], [u], initializers)
    model = helper.make_model(
        graph_proto, opset_imports=[helper.make_opsetid("", 18)], ir_version=9
    )
    onnx.save(model, "policy.onnx")
    return "policy.onnx"


WEIGHTS = np.float32(np.random.default_rng(0).normal(size=(5, 3)))


@pytest.mark.parametrize(
    "steps",
    [
        [("Slice", ["y", [-1], [-9], [1], [-2]], "a", {}), ("Sin", ["a"], "u", {})],
        [("Slice", ["y", [-9], [-99], [1], [-1]], "u", {})],
        [("Celu", ["y"], "u", {"alpha": -2.0})],
        [
            ("Shape", ["y"], "shape", {"start": 1}),
            ("Div", ["shape", [2]], "half", {}),
            ("Slice", ["y", [0], "half", [1]], "u", {}),
        ],
        [
            ("Mul", ["y", np.float32(20)], "a", {}),
            ("Cast", ["a"], "b", {"to": 7}),
            ("Div", ["b", [41, -3, 7, 5, 2]], "c", {}),
            ("Cast", ["c"], "u", {"to": 1}),
        ],
        [
            ("Relu", ["y"], "a", {}),
            ("Cast", ["a"], "b", {"to": 9}),
            ("Not", ["b"], "c", {}),
            ("Where", ["c", "y", np.float32(3)], "u", {}),
        ],
        [("Gather", ["y", [[4, -5], [1, 1]]], "a", {"axis": 1}), ("Transpose", ["a"], "u", {})],
        [
            ("Split", ["y"], "a b", {"axis": -1, "num_outputs": 2}),
            ("Concat", ["b", "y", "a"], "u", {"axis": 1}),
        ],
        [
            ("Transpose", ["y"], "a", {"perm": [1, 0]}),
            ("Gemm", ["a", WEIGHTS, WEIGHTS[0]], "u", {"transA": 1, "alpha": 0.5, "beta": -2.0}),
        ],
        [
            ("Unsqueeze", ["y", [-1]], "a", {}),
            ("Max", ["a", WEIGHTS, WEIGHTS[0]], "b", {}),
            ("MatMul", ["b", WEIGHTS[1]], "c", {}),
            ("Squeeze", ["c"], "u", {}),
        ],
        [
            ("Expand", ["y", [2, 1]], "a", {}),
            ("Reshape", ["a", [-1, 2]], "b", {}),
            ("ReduceMean", ["b", [1]], "c", {"keepdims": 0}),
            ("Clip", ["c", "", np.float32(0.5)], "u", {}),
        ],
    ],
)
def test_reshaping_operators_match_onnxruntime(steps):
    path = write_graph(*steps)
    y = sample_observations(False)[:20]
    session = onnxruntime.InferenceSession(path)
    expected = [session.run(None, {"y": row[None]})[0].ravel() for row in y]
    assert_matches(Controller.from_onnx(path, limits=(-99, 99), actions="raw"), y, expected)


def test_from_onnx_rejects_unsupported_and_corrupted_files():
    for steps, message in [
        ([("Softmax", ["y"], "u", {})], "operator Softmax"),
        ([("MatMul", ["y", WEIGHTS.T], "u", {})], "do not fit"),
        ([("Expand", ["y", [1 << 40, 1]], "u", {})], "limit"),
        ([("Mul", ["y", np.float32(np.nan)], "u", {})], "NaN"),
    ]:
        with pytest.raises(InputError, match=message):
            Controller.from_onnx(write_graph(*steps), limits=(-1, 1))

    network = nn.Sequential(nn.Flatten(), nn.Linear(5, 2), nn.LayerNorm(2), nn.Softplus(2))
    intact = Path(export_onnx(network, dynamo=False, opset_version=11)).read_bytes()
    rejected_count = 0
    for offset, value in np.random.default_rng(0).integers([len(intact), 256], size=(2000, 2)):
        Path("damaged.onnx").write_bytes(intact[:offset] + bytes([value]) + intact[offset + 1 :])
        try:
            controller = Controller.from_onnx("damaged.onnx", limits=(-1, 1))
            assert np.isfinite(
                controller.step(np.ones(len(controller.description["measurements"])))
            ).all()
        except InputError:
            rejected_count += 1
    assert rejected_count > 500


def test_imported_policy_is_outer_loop_of_both_adaptive_laws(spring):
    layer = nn.Linear(2, 1, bias=False)
    layer.weight.data[:] = torch.tensor([-2.0, -3.0])
    spring["uncertainty"] = {"disturbance": {"v": [-1, 1]}}
    spring["case"][1] = {"name": "disturbed", "disturbance": {"v": 0.8}}
    spring["task"]["duration"] = 6
    policy = Controller.from_torch(layer, scenario=spring)
    results = trimtab.run(spring, policy=policy, controllers=["policy", "ac-rl", "adaptive"])
    assert results.data["training"] == []
    assert [record["success"] for record in results] == [1, 1, 1, 0, 1, 1]
    with pytest.raises(InputError, match="does not fit"):
        trimtab.adapt("pendulum", policy)


def test_from_torch_checks_sequential_subclass_against_forward():
    class Plain(nn.Sequential):
        def __init__(self):
            super().__init__(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, 2))

    class Clamped(Plain):
        def forward(self, y):
            return super().forward(y.clamp(-500, 500))

    network = Plain()
    y = sample_observations(False)
    expected = network(torch.tensor(y)).detach()
    assert_matches(Controller.from_torch(network, limits=(-9, 9)), y, expected)
    with pytest.raises(InputError, match="more than its layers say"):
        Controller.from_torch(nn.Sequential(Clamped()), limits=(-9, 9))


def test_from_onnx_requires_actions_for_clamped_and_divided_output():
    bound = np.float32(3)
    path = write_graph(("Clip", ["y", -bound, bound], "a", {}), ("Div", ["a", bound], "u", {}))
    with pytest.raises(InputError, match="within ±1, but its limits are ±10"):
        Controller.from_onnx(path, limits=(-10, 10))
    y = 2 * sample_observations(False)
    controller = Controller.from_onnx(path, limits=(-10, 10), actions="scaled")
    assert_matches(controller, y, 10 * np.clip(y, -3, 3) / 3)


def test_from_onnx_accepts_command_options_and_rejects_external_data_overwrite():
    network = build_network_around(nn.Linear(37, 37))
    y = sample_observations(False)
    path = export_onnx(network)
    np.savez("pairs.npz", observations=y, actions=network(torch.tensor(y)).detach() + 0.1)
    options = {"limits": (-99, 99), "verify": "pairs.npz"}
    with pytest.raises(trimtab.ComputationError, match="pair 1"):
        Controller.from_onnx(path, out="policy.safetensors", **options)
    for out in ("pairs.npz", "policy.onnx.data"):
        with pytest.raises(InputError, match="is an input"):
            Controller.from_onnx(path, out=out, tolerance=0.01, **options)
    controller = Controller.from_onnx(path, out="policy.safetensors", tolerance=0.01, **options)
    assert_matches(Controller.load("policy.safetensors"), y[:1], [controller.step(y[0])])
