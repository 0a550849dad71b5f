"""The optimisers as formulas, for the engines that bring none."""

from benchmarks.workloads import OPTIMISERS


def slots(optimiser):
    """How many arrays of state each weight has."""
    return {"sgd": 0, "momentum": 1, "adagrad": 1, "rmsprop": 1}.get(optimiser, 2)


def update(optimiser, sqrt, count, gradient, weight, first=None, second=None):
    """The next weight and its slots, at step number `count` from 1."""
    kind, options = OPTIMISERS[optimiser]
    lr, eps = options["lr"], options.get("eps")

    def blend(average, value, decay):
        return decay * average + (1 - decay) * value

    if kind == "SGD" and "momentum" not in options:
        direction = gradient
    elif kind == "SGD":
        direction = first = options["momentum"] * first + gradient
    elif kind in ("Adagrad", "RMSProp"):
        square = gradient * gradient
        first = first + square if kind == "Adagrad" else blend(first, square, options["alpha"])
        direction = gradient / (sqrt(first) + eps)
    elif kind == "Adadelta":
        first = blend(first, gradient * gradient, options["rho"])
        direction = gradient * sqrt((second + eps) / (first + eps))
        second = blend(second, direction * direction, options["rho"])
    else:
        beta1, beta2 = options["betas"]
        first, second = blend(first, gradient, beta1), blend(second, gradient * gradient, beta2)
        if kind == "AdamW":
            weight = weight * (1 - lr * options["weight_decay"])
        root = sqrt(1 - beta2**count)  # the corrections go into scalars, where they cost nothing
        lr, direction = lr * root / (1 - beta1**count), first / (sqrt(second) + eps * root)
    return [weight - lr * direction, first, second][: 1 + slots(optimiser)]
