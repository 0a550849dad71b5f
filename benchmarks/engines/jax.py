"""JAX: `jit` with donated state, and data that is already on the device."""

import functools

import jax
import jax.numpy as jnp

from benchmarks import engines
from benchmarks.engines import updates
from benchmarks.workloads import Library, forward


def _training(network):
    """The first state, and the function from a state and a batch to the next state and the loss."""
    jax.config.update("jax_enable_x64", network.dtype == "float64")
    unit = getattr(jax.nn, network.activation)
    if network.activation == "gelu":
        unit = functools.partial(unit, approximate=False)

    def product(*factors):
        rounded = [x.astype(network.precision or network.dtype) for x in factors]
        return jnp.matmul(*rounded, preferred_element_type=network.dtype)

    def loss(weights, x, y, count):
        def activation(z):
            if not network.dropout:
                return unit(z)
            keep, key = 1 - network.dropout, jax.random.fold_in(jax.random.key(0), count)
            return jnp.where(jax.random.bernoulli(key, keep, z.shape), unit(z) / keep, 0)

        logs = jax.nn.log_softmax(forward(weights, x, activation, product))
        return -jnp.mean(jnp.take_along_axis(logs, y[:, None], axis=1))

    def advance(state, batch):
        groups, count = state[0], state[1] + 1
        value, gradients = jax.value_and_grad(loss)([group[0] for group in groups], *batch, count)
        groups = [
            updates.update(network.optimiser, jnp.sqrt, count.astype(value.dtype), gradient, *group)
            for gradient, group in zip(gradients, groups, strict=True)
        ]
        return (groups, count), value

    slots = range(updates.slots(network.optimiser))
    groups = [[jnp.array(w), *[jnp.zeros_like(w) for _ in slots]] for w in network.weights()]
    return (groups, jnp.zeros((), "int32")), advance


def _weights(state):
    return [group[0] for group in state[0]]


def step(network):
    state, advance = _training(network)
    advance = jax.jit(advance, donate_argnums=0)

    def call(x, y):
        nonlocal state
        state, _ = advance(state, (x, y))

    batches = jax.device_put(list(zip(*network.batched(), strict=True)))
    return engines.steps(
        network, call, batches, lambda: _weights(state), lambda: jax.block_until_ready(state)
    )


def scan(network):
    state, advance = _training(network)
    epoch = jax.jit(functools.partial(jax.lax.scan, advance), donate_argnums=0)
    data = jax.device_put(network.batched())

    def train(epochs):
        nonlocal state
        for _ in range(epochs):
            state, _ = epoch(state, data)
        jax.block_until_ready(state)

    return engines.epochs(network, train, lambda: _weights(state))


def convolve(network):
    def loss(weights, x, y):
        layouts, window = ("NHWC", "HWIO", "NHWC"), (1, 2, 2, 1)
        for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            x = jax.lax.conv_general_dilated(x, kernel, (1, 1), "SAME", dimension_numbers=layouts)
            x = jax.lax.reduce_window(
                jax.nn.relu(x + bias), -jnp.inf, jax.lax.max, window, window, "VALID"
            )
        logs = jax.nn.log_softmax(x.reshape(len(x), -1) @ weights[-2] + weights[-1])
        return -jnp.mean(jnp.take_along_axis(logs, y[:, None], axis=1))

    @functools.partial(jax.jit, donate_argnums=0)
    def advance(weights, x, y):
        gradients = jax.grad(loss)(weights, x, y)
        return [w - network.rate * g for w, g in zip(weights, gradients, strict=True)]

    weights = [*map(jnp.array, network.weights())]

    def call(x, y):
        weights[:] = advance(weights, x, y)

    batches = jax.device_put(list(zip(*network.batched(), strict=True)))
    return engines.steps(
        network, call, batches, lambda: weights, lambda: jax.block_until_ready(weights)
    )


def jit(workload):
    jax.config.update("jax_enable_x64", True)
    more = jax.lax, jax.vmap, jax.nn.sigmoid
    function = jax.jit(workload.build(Library(jnp, jax.grad, jax.hessian, jax.nn.logsumexp, *more)))
    arrays = jax.device_put(workload.arrays)
    # The results of one call are ready together, and waiting on one array is the cheapest way.
    if isinstance(arrays[0], list):
        job = engines.calls(lambda: function(*arrays)[0].block_until_ready())
    else:
        job = engines.calls(lambda: function(*arrays).block_until_ready())
    return job._replace(result=lambda: function(*arrays))
