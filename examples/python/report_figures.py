"""Plot the convergence of LQR policy optimisation, and some sets of stabilising gains.

The first row follows Figures 1 to 4 of Fazel et al. (2019), on other plants.
The script needs Matplotlib, and writes `figures.png`.
"""

from itertools import product
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np

from trimtab import linear

PLANTS = Path(__file__).parents[1] / "linear"
DIRECTIONS = ("gradient", "natural", "quasi-newton")


def plot_convergence(axes: Any, label: str, regulator: linear.Regulator) -> None:
    progress, cost = np.array([[point["at"], point["cost"]] for point in regulator.history]).T
    axes.semilogy(progress, np.maximum(cost / regulator.centralised_cost - 1, 1e-16), label=label)
    axes.set(ylabel="relative suboptimality")
    axes.legend()


def plot_stabilising_set(axes: Any, title: str, gains: Any) -> None:
    (left, right), (low, high) = ((bounds["min"], bounds["max"]) for bounds in gains.window)
    for section in gains.slices:
        for bounds in section["stable"]:
            axes.plot(np.clip(bounds, left, right), [section["second"]] * 2, "C2", lw=2)
    axes.set(title=title, xlim=(left, right), ylim=(low, high), xlabel="k₁", ylabel="k₂")


figure, grid = plt.subplots(2, 4, figsize=(18, 8), layout="constrained")
descent_axes, flow_axes, pole_axes, ring_axes = grid[0]
continuous_axes, discrete_axes, diagonal_axes, minima_axes = grid[1]
rng = np.random.default_rng(0)

plant = (0.8 * np.linalg.qr(rng.normal(size=(6, 6)))[0], rng.normal(size=(6, 3)))
for direction in DIRECTIONS:
    plot_convergence(descent_axes, direction, linear.lqr(plant, time="discrete", method=direction))
    plot_convergence(
        flow_axes, direction, linear.lqr(plant, time="discrete", method=f"{direction}-flow")
    )
descent_axes.set(title="1. Descent", xlabel="iteration")
flow_axes.set(title="2. Flows", xlabel="time")

intervals = linear.gains(PLANTS / "two-intervals.toml")
loop = linear.analyse(PLANTS / "two-intervals.toml")
pole_axes.add_patch(plt.Circle((0, 0), 1, fill=False))
for low, high in intervals.stable:
    poles = np.linalg.eigvals(loop.A - np.linspace(low, high)[:, None, None] * (loop.B @ loop.C))
    pole_axes.plot(poles.real.ravel(), poles.imag.ravel(), ".", label=f"{low:.2f} < k < {high:.2f}")
pole_axes.set(title="3. Poles over two stabilising intervals", aspect="equal")
pole_axes.legend(loc="lower left")

ring = PLANTS / "ring.toml"
distributed = linear.lqr(ring, K0=2 * np.eye(6), method="gradient", starts=1)
centralised = linear.lqr(
    ring, K0=2 * np.eye(6), method="gradient", edges=np.argwhere(np.ones((6, 6))), starts=1
)
plot_convergence(ring_axes, "neighbours only", distributed)
plot_convergence(ring_axes, "centralised", centralised)
ring_axes.set(title="4. Gradient descent on a ring", xlabel="iteration")

integrator = PLANTS / "double-integrator.toml"
window = [(-1, 5), (-1, 3)]
plot_stabilising_set(
    continuous_axes, "State feedback: unbounded", linear.gains(integrator, window=window)
)
plot_stabilising_set(
    discrete_axes, "Sampled: bounded", linear.gains(integrator, window=window, sample=1)
)
block = linear.analyse(PLANTS / "two-pieces.toml")
plot_stabilising_set(
    diagonal_axes, "A diagonal gain: two components", linear.gains(PLANTS / "two-pieces.toml")
)

# For five copies of that plant, the stabilising set has 2⁵ connected components.
# Gradient descent stays in the component in which it starts.
copies = (np.kron(np.eye(5), block.A), np.eye(10))
starts = [np.diag(np.kron(signs, [1.4, -1.4])) for signs in product((1, -1), repeat=5)]
local_minima = [
    linear.lqr(copies, time="discrete", pattern=np.eye(10), K0=k, starts=1).K for k in starts
]
minima_axes.imshow([np.diag(k) for k in local_minima], cmap="RdBu", aspect="auto")
minima_axes.set(
    title="Five copies: a minimum in each of 32 components", xlabel="entry", ylabel="start"
)

figure.savefig("figures.png", dpi=80)
