"""Reading the layers, limits and statistics of torch and Stable-Baselines3 objects."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._errors import InputError, build_input_error

Layer = dict[str, Any]


def _build_activation(function: str, **constants: float) -> Layer:
    return {"activation": {"function": function, **constants}}


def _to_list(tensor: Any, count: int = 0, default: float = 0.0) -> Any:
    return [default] * count if tensor is None else tensor.detach().cpu().double().tolist()


def _read_affine(module: Any, count: int) -> Layer:
    scale, shift = _to_list(module.weight, count, 1.0), _to_list(module.bias, count)
    return {"scale": scale, "shift": shift, "epsilon": module.eps}


def _read_batch_norm(module: Any) -> Layer:
    if module.running_mean is None:
        raise build_input_error(
            "a BatchNorm1d has no running statistics", "train it with track_running_stats"
        )
    statistics = {"mean": _to_list(module.running_mean), "variance": _to_list(module.running_var)}
    return {"batch-norm": statistics | _read_affine(module, module.num_features)}


LAYER_READERS: dict[str, Callable[[Any], Layer]] = {
    "Linear": lambda m: {
        "dense": {"weights": _to_list(m.weight), "bias": _to_list(m.bias, m.out_features)}
    },
    "LayerNorm": lambda m: {"layer-norm": _read_affine(m, m.normalized_shape[-1])},
    "BatchNorm1d": _read_batch_norm,
    "PReLU": lambda m: {"prelu": {"slopes": _to_list(m.weight)}},
    "Tanh": lambda m: _build_activation("tanh"),
    "ReLU": lambda m: _build_activation("relu"),
    "LeakyReLU": lambda m: _build_activation("leaky-relu", slope=m.negative_slope),
    "ELU": lambda m: _build_activation("elu", alpha=m.alpha, width=1),
    "CELU": lambda m: _build_activation("elu", alpha=m.alpha, width=m.alpha),
    "SELU": lambda m: _build_activation("selu"),
    "Sigmoid": lambda m: _build_activation("sigmoid"),
    "SiLU": lambda m: _build_activation("silu"),
    "GELU": lambda m: _build_activation("gelu-tanh" if m.approximate == "tanh" else "gelu"),
    "Softplus": lambda m: _build_activation("softplus", beta=m.beta, threshold=m.threshold),
    "Softsign": lambda m: _build_activation("softsign"),
    "Mish": lambda m: _build_activation("mish"),
    "Hardtanh": lambda m: _build_activation("clamp", min=m.min_val, max=m.max_val),
    "ReLU6": lambda m: _build_activation("clamp", min=m.min_val, max=m.max_val),
    "Hardsigmoid": lambda m: _build_activation("hard-sigmoid", alpha=1 / 6, beta=0.5),
    "Hardswish": lambda m: _build_activation("hard-swish"),
}
# In evaluation mode, these layers pass one flat observation through unchanged.
IDENTITY_LAYERS = ("Identity", "Flatten", "Dropout")


def list_leaves(module: Any) -> list[Any]:
    """The layers of nested `Sequential`s and their subclasses, in order."""
    import torch

    if isinstance(module, torch.nn.Sequential):
        return [leaf for part in module for leaf in list_leaves(part)]
    return [module]


def read_torch_layers(module: Any) -> list[Layer]:
    """The layers of a module. A layer's subclass may compute anything, so it is rejected."""
    import torch

    layers = []
    for leaf in list_leaves(module):
        name = type(leaf).__name__
        if getattr(torch.nn, name, None) is not type(leaf) or name not in (
            *LAYER_READERS,
            *IDENTITY_LAYERS,
        ):
            supported = ", ".join([*LAYER_READERS, *IDENTITY_LAYERS])
            help_text = f"use a Sequential of {supported}; or export to ONNX"
            raise build_input_error(f"the layer {name} is not supported", help_text)
        layers += [] if name in IDENTITY_LAYERS else [LAYER_READERS[name](leaf)]
    return layers


def build_extra_computation_error(original: Any) -> InputError:
    message = f"the {type(original).__name__} does more than its layers say"
    return build_input_error(message, "export it to ONNX, and use `from_onnx`")


def sample_torch_outputs(module: Any) -> tuple[Any, Any]:
    """Random inputs, and the module's outputs in evaluation mode. This also runs its hooks.

    Raises `InputError` if its `forward` is not its layers in order, at inputs of any magnitude.
    """
    import torch

    first_layer = next(part for part in module.modules() if isinstance(part, torch.nn.Linear))
    y = np.random.default_rng(0).normal(size=(16, first_layer.in_features)).astype(np.float32)
    inputs = torch.tensor(y).to(next(first_layer.parameters()))
    scaled_inputs = torch.cat([inputs * 10.0**power for power in range(-3, 7)])
    modes = [(part, part.training) for part in module.modules()]
    try:
        with torch.no_grad():
            actual = module.eval()(scaled_inputs.clone())
            expected = torch.nn.Sequential(*list_leaves(module))(scaled_inputs.clone())
            if not torch.is_tensor(actual) or not np.array_equal(
                np.ravel(_to_list(actual)), np.ravel(_to_list(expected)), equal_nan=True
            ):
                raise build_extra_computation_error(module)
            return y, _to_list(module(inputs))
    finally:
        for part, training in modes:
            part.training = training


def read_sb3_layers(policy: Any) -> tuple[list[Layer], str]:
    """The layers of a policy's deterministic action, and the scaling of their outputs."""
    if not hasattr(policy, "action_space") or not hasattr(policy, "squash_output"):
        message = f"a {type(policy).__name__} is not a model of Stable-Baselines3"
        raise build_input_error(message, 'load a saved one first, as with PPO.load("model.zip")')
    for kind, space in (("observation", policy.observation_space), ("action", policy.action_space)):
        check_box(kind, space)
    actor = getattr(policy, "actor", policy)
    extractor = getattr(actor, "pi_features_extractor", actor.features_extractor)
    parts = [] if type(extractor).__name__ == "FlattenExtractor" else [extractor]
    parts += [actor.lstm_actor] if hasattr(actor, "lstm_actor") else []
    if hasattr(actor, "mlp_extractor"):
        hidden_layers = getattr(actor.mlp_extractor, "policy_net", actor.mlp_extractor)
        parts += [hidden_layers, actor.action_net]
        has_tanh = policy.squash_output
    elif hasattr(actor, "latent_pi"):
        parts += [actor.latent_pi, actor.mu]
        has_tanh = True
    else:
        parts.append(getattr(actor, "mu", actor))
        has_tanh = False
    layers = [layer for part in parts for layer in read_torch_layers(part)]
    if has_tanh:
        layers.append(_build_activation("tanh"))
    return layers, "scaled" if policy.squash_output else "raw"


def check_box(kind: str, space: Any) -> None:
    from gymnasium.spaces import Box

    if not isinstance(space, Box) or (kind == "action" and space.dtype.kind != "f"):
        help_text = (
            "wrap it in FlattenObservation" if kind == "observation" else "use a Box of floats"
        )
        raise build_input_error(f"the {kind} space {space!s:.80} is not supported", help_text)


def read_statistics(normaliser: Any) -> Any:
    """The statistics of a `VecNormalize` or `NormalizeObservation`. Other values are unchanged."""
    if not {"norm_obs", "obs_rms"} & getattr(normaliser, "__dict__", {}).keys():
        return normaliser
    from ._wrappers.steps import read_normaliser

    steps = read_normaliser(normaliser)
    return steps[0].list_transforms()[0]["normalise"] if steps else None


def sample_sb3_actions(model: Any) -> tuple[Any, Any]:
    """Random network inputs, and the model's deterministic actions for them."""
    noise = np.random.default_rng(0).normal(size=(16, *model.observation_space.shape))
    observations = np.concatenate([noise, 10 * noise]).astype(np.float32)
    return observations, model.predict(observations, deterministic=True)[0]


def list_limit_pairs(limits: Any) -> list[tuple[float, float]]:
    """Each action's limits, from a space or from `(low, high)`."""
    if isinstance(limits, list) and all(isinstance(pair, tuple) for pair in limits):
        raise build_input_error("`limits` looks like a pair for each action", "give (lows, highs)")
    try:
        low, high = (limits.low, limits.high) if hasattr(limits, "low") else limits
        bounds = (
            np.ravel(bound).astype(float).tolist() for bound in np.broadcast_arrays(low, high)
        )
    except (TypeError, ValueError) as error:
        raise build_input_error(
            "cannot use `limits`", "give (low, high), or an action space"
        ) from error
    return list(zip(*bounds, strict=True))


def to_rows(values: Any) -> list[list[float]]:
    """Recorded steps, each flattened to one row."""
    try:
        array = np.asarray(values, dtype=float)
        return [row.ravel().tolist() for row in array]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"recorded steps must be numbers, in rows of one length: {error}"
        ) from error
