"""Random discrete-time systems and their responses, for the identification tests."""

import control
import numpy as np


def build_random_system(state_count, input_count, output_count, seed=0, spectral_radius=0.9):
    rng = np.random.default_rng(seed)
    orthogonal = np.linalg.qr(rng.normal(size=(state_count, state_count)))[0]
    a = orthogonal * rng.uniform(0.7, 1, state_count)
    a *= spectral_radius / abs(np.linalg.eigvals(a)).max()
    b = rng.normal(size=(state_count, input_count))
    c = rng.normal(size=(output_count, state_count))
    d = rng.normal(size=(output_count, input_count))
    return control.ss(a, b, c, d, 1)


def simulate_outputs(system, u, x0=0):
    """Return one row of outputs for each row of `u`."""
    return control.forced_response(system, U=u.T, X0=x0, squeeze=False).outputs.T


def compute_impulse_response(system, length=30):
    """Return the Markov parameters D, CB, CAB, …"""
    a, b, c, d = (np.asarray(getattr(system, name)) for name in "ABCD")
    return np.array([d] + [c @ np.linalg.matrix_power(a, k) @ b for k in range(length - 1)])


def compute_relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def compute_impulse_error(model, true_system):
    """Return the relative error of the impulse response of `model`."""
    return compute_relative_error(
        compute_impulse_response(model), compute_impulse_response(true_system)
    )
