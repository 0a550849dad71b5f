"""Every public interface on a small and a large network: `python -m benchmarks.features`."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import autograd as ag
import nn
from benchmarks import report
from benchmarks.report import DOCS
from benchmarks.workloads import forward

NETWORKS = {"2-8-2, 4 rows": ([2, 8, 2], 4), "784-300-10, 1,000 rows": ([784, 300, 10], 1000)}


def features(sizes, rows, folder):
    rng, path = np.random.default_rng(0), Path(folder, "model.safetensors")
    inputs, labels = rng.random((rows, sizes[0]), "float32"), rng.integers(sizes[-1], size=rows)
    model = nn.MLP(sizes, "tanh", seed=0)
    x, y = ag.placeholder((None, sizes[0]), "float32"), ag.placeholder((None,), "int64")
    loss, feed = nn.cross_entropy(model(x), y), {x: inputs, y: labels}
    variables = list(model.parameters().values())
    gradients, weights = ag.gradients(loss, variables), [v.value for v in variables]
    compiled = ag.function([x, y], gradients)
    grad = ag.grad(lambda w, x, y: nn.cross_entropy(forward(w, x, np.tanh), y))
    jitted, trainer = ag.jit(grad), nn.Trainer(model, nn.cross_entropy, nn.SGD(0.01))
    return {
        "`evaluate`, all gradients": lambda: ag.evaluate(gradients, feed),
        "`function`, the same": lambda: compiled(inputs, labels),
        "`grad`, the same": lambda: grad(weights, inputs, labels),
        "`jit`, the same": lambda: jitted(weights, inputs, labels),
        "`fit`, one epoch": lambda: trainer.fit(inputs, labels, progress=False),
        "`predict`": lambda: model.predict(inputs),
        "`check_gradients`": lambda: ag.check_gradients(loss, feed, variables),
        "`draw`, with values and gradients": lambda: nn.draw(loss, backward=True, feed=feed).svg,
        "`save`": lambda: nn.save(model, path),
        "`load`": lambda: nn.load(path),
    }


def huge_drawings():
    rng, chain = np.random.default_rng(0), [ag.variable(0.5)]
    tangle = [ag.variable(1.0) for _ in range(10)]
    for _ in range(100_000):
        chain.append(ag.sin(chain[-1]))
        first, second = rng.integers(len(tangle), size=2)
        tangle.append(tangle[first] * tangle[second])
    return {"a chain": lambda: nn.draw(chain[-1]).svg, "a tangle": lambda: nn.draw(tangle).svg}


def median_seconds(call):
    """Over at least three calls and 0.3 s, after one that may compile."""
    call()
    times, end = [], time.perf_counter() + 0.3
    while len(times) < 3 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--write", action="store_true", help="put it in docs/performance.md")
    options, lines = parser.parse_args(), {}
    with tempfile.TemporaryDirectory() as folder:
        for network in NETWORKS.values():
            for name, call in features(*network, folder).items():
                lines.setdefault(name, [name]).append(report.quantity(median_seconds(call), "s"))
    table = report.table(["interface", *NETWORKS], list(lines.values()))
    huge = [
        f"{report.quantity(median_seconds(call), 's')} for {name}"
        for name, call in huge_drawings().items()
    ]
    table += f"\n\nDrawing 100,000 nodes takes {' and '.join(huge)} (the target is 10 s)."
    print(table)
    if options.write:
        report.fill_file(DOCS / "performance.md", {"features": table})


if __name__ == "__main__":
    main()
