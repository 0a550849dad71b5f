"""Backprop against finite differences: time by parameter count, and error by step size.

`python -m benchmarks.finite_differences` rewrites the plots and the table in docs/checking.md.
"""

import argparse
import math
import os
import platform
import statistics
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

import autograd as ag
from benchmarks import report

DOCS = Path(__file__).parent.parent / "docs"
#: A network of width k has (k + 1) ** 2 parameters, but for the first, which has 10.
SHAPES = [(1, 3), *[(k, k) for k in (9, 31, 99, 315, 999)]]
BATCH = 32
STEP = 1e-6
STEPS = np.logspace(-14, 0, 57)
COLOURS = {
    "backprop": "#0072b2",
    "forward differences": "#e69f00",
    "central differences": "#ad4400",
}


class Timing(NamedTuple):
    seconds: float
    extrapolated: bool = False


class Problem:
    """The squared error of a network with one tanh layer, compiled with and without its gradient.

    The weights are arguments, which are not copied, so moving one entry costs next to nothing.
    """

    def __init__(self, inputs, hidden, dtype="float64"):
        rng = np.random.default_rng(0)
        shapes = [(inputs, hidden), (hidden,), (hidden,), ()]
        self.weights = [np.array(rng.normal(size=s) / math.sqrt(inputs), dtype) for s in shapes]
        self.size = sum(array.size for array in self.weights)
        x, y = (rng.normal(size=shape).astype(dtype) for shape in [(BATCH, inputs), BATCH])
        W, c, w, b = nodes = [ag.placeholder(shape, dtype) for shape in shapes]
        loss = ag.mean((ag.tanh(x @ W + c) @ w + b - y) ** 2)
        self.loss = ag.function(nodes, loss)
        self.gradients = ag.function(nodes, ag.gradients(loss, nodes))

    def backprop(self):
        return np.concatenate([np.ravel(part) for part in self.gradients(*self.weights)])

    def differences(self, central, step=STEP):
        """Each partial derivative in turn: one more forward pass each, or two if `central`."""
        loss, weights = self.loss, self.weights
        here = loss(*weights)
        for array in weights:
            entries = array.reshape(-1)
            for at in range(array.size):
                value = entries[at]
                entries[at] = value + step
                ahead = loss(*weights)
                entries[at] = value - step
                slope = (ahead - loss(*weights)) / (2 * step) if central else (ahead - here) / step
                entries[at] = value
                yield slope

    def error(self, central, step, exact):
        """The distance of finite differences from `exact`, relative to its length."""
        estimate = np.fromiter(self.differences(central, step), float)
        return np.linalg.norm(estimate - exact) / np.linalg.norm(exact)


def median_time(run, seconds):
    """The median time of `run`, over about `seconds` of calls after one that warms it up."""
    run()
    times, end = [], time.perf_counter() + seconds
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_differences(problem, central, seconds):
    """The time for a whole gradient. If that is over `seconds`, it is scaled up from a part."""
    problem.loss(*problem.weights)
    start = time.perf_counter()
    for done, _ in enumerate(problem.differences(central), 1):
        elapsed = time.perf_counter() - start
        if elapsed > seconds and done < problem.size:
            return Timing(elapsed * problem.size / done, extrapolated=True)
    if elapsed < seconds / 20:  # short enough to repeat
        return Timing(median_time(lambda: [*problem.differences(central)], seconds / 20))
    return Timing(elapsed)


def measure_times(shapes, seconds):
    """For each parameter count, a Timing for each method."""
    times = {}
    for shape in shapes:
        problem = Problem(*shape)
        exact = problem.backprop()
        for central in (False, True):  # the three must compute the same thing
            some = np.fromiter(problem.differences(central), float, count=10)
            np.testing.assert_allclose(some, exact[:10], atol=1e-4 * np.abs(exact).max())
        times[problem.size] = {
            "one forward pass": Timing(
                median_time(lambda p=problem: p.loss(*p.weights), seconds / 20)
            ),
            "backprop": Timing(
                median_time(lambda p=problem: p.gradients(*p.weights), seconds / 20)
            ),
            "forward differences": time_differences(problem, False, seconds),
            "central differences": time_differences(problem, True, seconds),
        }
    return times


def measure_errors():
    """For each dtype and method, the error at each of STEPS against backprop in float64."""
    exact, errors = Problem(9, 9).backprop(), {}
    for dtype in ("float64", "float32"):
        problem = Problem(9, 9, dtype)
        for central, method in enumerate(["forward differences", "central differences"]):
            errors[dtype, method] = [problem.error(central, step, exact) for step in STEPS.tolist()]
    return errors


def new_axes(**labels):
    from matplotlib.figure import Figure

    axes = Figure((6.8, 4.2), layout="constrained").subplots()
    axes.set(xscale="log", yscale="log", **labels)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#e4e8ed")
    axes.minorticks_off()
    return axes


def plot_times(times):
    axes = new_axes(xlabel="parameters", ylabel="seconds for one gradient")
    for method, colour in reversed(COLOURS.items()):
        points = [(size, *timings[method]) for size, timings in times.items()]
        sizes, seconds, extrapolated = map(np.array, zip(*points, strict=True))
        axes.plot(sizes, seconds, ":o", color=colour, markerfacecolor="white")
        axes.plot(sizes[~extrapolated], seconds[~extrapolated], "-o", color=colour, label=method)
    if any(timing.extrapolated for timings in times.values() for timing in timings.values()):
        axes.plot([], [], ":o", color="grey", markerfacecolor="white", label="extrapolated")
    axes.legend(frameon=False)
    return axes.figure


def plot_errors(errors):
    axes = new_axes(xlabel="step size", ylabel="relative error of the gradient")
    for (dtype, method), values in errors.items():
        style = "-" if dtype == "float64" else "--"
        axes.plot(STEPS, values, style, color=COLOURS[method], label=f"{method}, {dtype}")
    axes.text(3e-13, 1e-8, "rounding\ngrows as the\nstep shrinks", color="#556070", ha="center")
    axes.text(6e-2, 1e-9, "truncation\ngrows with\nthe step", color="#556070", ha="center")
    axes.figure.legend(frameon=False, ncols=2, loc="outside upper center")
    return axes.figure


def table(times):
    methods = [*next(iter(times.values()))]
    lines = []
    for size, timings in times.items():
        cells = [report.quantity(t.seconds, "s") + " †" * t.extrapolated for t in timings.values()]
        central = timings["central differences"]
        ratio = report.quantity(central.seconds / timings["backprop"].seconds, "x")
        lines.append([f"{size:,}", *cells, ratio + " †" * central.extrapolated])
    machine = f"{os.cpu_count()} cores ({platform.machine()}), Python {platform.python_version()}"
    footnote = f"Measured on {machine}. † Extrapolated from the first entries of the gradient."
    return report.table(["parameters", *methods, "central / backprop"], lines) + "\n\n" + footnote


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=5, help="to time before extrapolating")
    parser.add_argument("--largest", type=int, default=10**6, help="the most parameters")
    parser.add_argument("--docs", type=Path, default=DOCS, help="the folder of the manual")
    options = parser.parse_args(arguments)
    shapes = [(d, k) for d, k in SHAPES if (d + 2) * k + 1 <= options.largest]
    if not shapes:
        parser.error("the smallest network has 10 parameters")

    times = measure_times(shapes, options.seconds)
    print(table(times))
    images, page = options.docs / "images", options.docs / "checking.md"
    images.mkdir(exist_ok=True)
    plot_times(times).savefig(images / "finite-differences-time.png", dpi=130)
    plot_errors(measure_errors()).savefig(images / "finite-differences-error.png", dpi=130)
    report.fill_file(page, {"times": table(times)})


if __name__ == "__main__":
    main()
