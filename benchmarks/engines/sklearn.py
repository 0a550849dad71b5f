"""scikit-learn's MLPClassifier, an epoch at a call. It has no dropout, and runs without."""

import numpy as np
from sklearn.neural_network import MLPClassifier

from benchmarks import engines
from benchmarks.workloads import OPTIMISERS


def fit(network):
    kind, options = OPTIMISERS[network.optimiser]
    x, labels = network.arrays
    classes = np.arange(network.sizes[-1])
    model = MLPClassifier(
        network.sizes[1:-1],
        network.activation.replace("sigmoid", "logistic"),
        solver=kind.lower(),
        alpha=0,
        batch_size=network.batch,
        learning_rate_init=options["lr"],
        momentum=options.get("momentum", 0),
        nesterovs_momentum=False,
        shuffle=False,
        # Its Adam adds this before the bias correction, which is about 20 in the first steps.
        epsilon=options.get("eps", 1e-8) / 20,
    )
    # Given labels of two classes it would use one logistic output; one-hot rows keep both.
    y = labels if len(classes) > 2 else labels[:, None] == classes

    # It takes no initial weights, so let it set itself up, then replace what that left.
    model.partial_fit(x[: network.batch], y[: network.batch], classes=classes)
    weights = network.weights()
    model.coefs_, model.intercepts_, model.out_activation_ = weights[::2], weights[1::2], "softmax"
    del model._optimizer

    def train(epochs):
        for _ in range(epochs):
            model.partial_fit(x, y)

    return engines.epochs(network, train, lambda: weights)
