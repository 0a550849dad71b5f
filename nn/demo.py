"""The two short programs that the `gradtable` command runs. They are meant to be copied."""

from __future__ import annotations

import time
import timeit
from pathlib import Path

import numpy as np
from tqdm import tqdm

import autograd as ag
import nn


def xor(folder: Path) -> None:
    """A linear model fails on XOR, and one hidden layer solves it."""
    folder.mkdir(parents=True, exist_ok=True)
    inputs = np.array([[0.0, 0.0], [0.0, 1.0], [1.0, 0.0], [1.0, 1.0]])
    targets = np.array([[0.0], [1.0], [1.0], [0.0]])
    x = ag.placeholder((None, 2), name="x")
    y = ag.placeholder((None, 1), name="y")
    feed = {x: inputs, y: targets}
    rng = np.random.default_rng(0)

    def train(title: str, output: ag.Node, loss: ag.Node) -> None:
        step = ag.function([x, y], loss, updates=nn.SGD(0.05).minimize(loss))  # native code
        step.scan(inputs, targets, steps=2000)
        predictions, error = ag.evaluate([output, loss], feed)
        print(f"{title:<14}", *(f"{p:z6.2f}" for p in predictions[:, 0]), f"{error:10.4f}")

    print(f"{'XOR of':<14}", *(f"{a:>3.0f}, {b:.0f}" for a, b in inputs), f"{'error':>10}")
    print(f"{'target':<14}", *(f"{target:6.2f}" for target in targets[:, 0]))

    w = ag.variable(rng.normal(size=(2, 1)), name="w")
    b = ag.variable(0.0, name="b")
    output = x @ w + b
    loss = ag.mean((output - y) ** 2).named("loss")
    train("linear model", output, loss)
    nn.draw(loss, folder / "xor-linear.svg", feed=feed)

    W = ag.variable(rng.normal(size=(2, 8)), name="W")
    c = ag.variable(np.full(8, 0.1), name="c")
    w = ag.variable(rng.normal(size=(8, 1)), name="w")
    b = ag.variable(0.0, name="b")
    output = ag.relu(x @ W + c).named("h") @ w + b
    loss = ag.mean((output - y) ** 2).named("loss")
    # Checked and drawn before training, because afterwards every gradient is close to zero.
    report = ag.check_gradients(loss, feed, wrt=[W, c, w, b])
    nn.draw(loss, folder / "xor-backward.svg", backward=True, feed=feed)
    train("ReLU network", output, loss)
    nn.draw(loss, folder / "xor-relu.svg", feed=feed)
    print(f"\nThe ReLU network's gradients, before training:\n{report}")

    time_gradients()
    print(f"\nWrote xor-linear.svg, xor-relu.svg and xor-backward.svg to {folder.resolve()}")


def time_gradients() -> None:
    """Backprop needs one backward pass; finite differences need two forward passes per weight."""
    rng = np.random.default_rng(0)
    model = nn.MLP([10, 32, 32, 1], "tanh", seed=0, dtype="float64")
    loss = nn.mse(model(rng.normal(size=(32, 10))), rng.normal(size=32))
    variables = list(model.parameters().values())
    forward = ag.function([], loss)
    backprop = ag.function([], ag.gradients(loss, variables))

    def finite_differences(step: float = 1e-6) -> list[float]:
        slopes = []
        for variable in variables:
            weights = variable.value.copy()
            for index, weight in np.ndenumerate(weights):
                losses = []
                for nudged in (weight + step, weight - step):
                    weights[index] = nudged
                    variable.value = weights
                    losses.append(forward())
                slopes.append((losses[0] - losses[1]) / (2 * step))
                weights[index] = weight
            variable.value = weights
        return slopes

    exact = np.concatenate([gradient.ravel() for gradient in backprop()])
    difference = np.abs(exact - finite_differences()).max()
    fast = min(timeit.repeat(backprop, number=1, repeat=20))
    slow = timeit.timeit(finite_differences, number=1)
    print(f"\nOne gradient for {exact.size:,} weights, compiled (agreeing to {difference:.0e}):")
    print(f"  backprop           {fast * 1e3:9.3f} ms")
    print(f"  finite differences {slow * 1e3:9.3f} ms, {slow / fast:,.0f} times as long")


def mnist(folder: Path | None, seed: int = 0) -> tuple[float, list[float]]:
    """Train a 784-300-10 network on MNIST. Returns the test accuracy and each batch's loss."""
    (x_train, y_train), (x_test, y_test) = nn.datasets.mnist(folder)
    y_train, y_test = nn.one_hot(y_train, 10), nn.one_hot(y_test, 10)
    rng = np.random.default_rng(seed)
    started = time.perf_counter()

    x = ag.placeholder((None, 784), "float32", name="x")
    y = ag.placeholder((None, 10), "float32", name="y")
    keep = ag.placeholder((), "float32", name="keep")
    W1 = ag.variable(nn.init.truncated_normal((784, 300), rng, sigma=0.1), "float32", name="W1")
    b1 = ag.variable(np.zeros(300), "float32", name="b1")
    W2 = ag.variable(np.zeros((300, 10)), "float32", name="W2")
    b2 = ag.variable(np.zeros(10), "float32", name="b2")

    hidden = ag.dropout(ag.relu(x @ W1 + b1), keep=keep, seed=seed)
    p = ag.softmax(hidden @ W2 + b2)
    # Safe as written: the log of a softmax is stabilised before it is differentiated.
    loss = -ag.mean(ag.sum(y * ag.log(p), axis=1))
    correct = ag.equal(ag.argmax(y, axis=1), ag.argmax(p, axis=1))
    accuracy = ag.mean(ag.cast(correct, "float32"))

    step = ag.function([x, y, keep], loss, updates=nn.SGD(0.3).minimize(loss))
    test = ag.function([x, y, keep], accuracy)

    # 3,000 batches of 100 rows: five passes over the 60,000 images, each in a new order.
    passes = -(-300_000 // len(x_train))
    order = np.concatenate([rng.permutation(len(x_train)) for _ in range(passes)])
    losses = []
    progress = tqdm(order[:300_000].reshape(3000, 100), unit="batch", disable=None)
    for batch, rows in enumerate(progress, start=1):
        losses.append(float(step(x_train[rows], y_train[rows], 0.75)))
        if batch % 500 == 0:
            progress.write(f"batch {batch:4}: loss {losses[-1]:.3f}")

    score = float(test(x_test, y_test, 1.0))
    seconds = time.perf_counter() - started
    print(f"Test accuracy {score:.2%}, in {seconds:.1f} s with compilation")
    return score, losses
