"""Random graphs that stress the compiler: views, broadcasts, sharing, gradients and updates."""

import copy
import math

import numpy as np

import autograd as ag

SMALL_SIZES = (1, 1, 2, 3, 4, 5, 8, 15, 16, 17, 33, 70)
LARGE_SIZES = (1, 3, 10, 37, 64, 100, 130, 257, 300, 700, 1100)


class RandomGraph:
    """Grows nodes by random moves. Values stay near 1, so that one tolerance suits them all."""

    def __init__(self, seed, large=False):
        self.rng = rng = np.random.default_rng(seed)
        self.dtype = self.pick(["float32", "float64"])
        self.limit = 400_000 if large else 6_000
        self.sizes = [self.pick(LARGE_SIZES if large else SMALL_SIZES) for _ in range(3)]
        if not large and rng.random() < 0.05:
            self.sizes[0] = 0
        self.unknown = self.pick([*self.sizes, -1])  # placeholders declare this size as None
        self.feed, self.variables, self.shapes = {}, [], {}
        self.nodes = [self.leaf(self.some_shape()) for _ in range(2)]
        moves = [getattr(self, name) for name in dir(self) if name.startswith("move_")]
        moves += [self.move_binary] * 2 + [self.move_matmul] * (1 + 2 * large)
        for _ in range(rng.integers(2, 14)):
            x = self.pick(self.nodes[-3:] if rng.random() < 0.7 else self.nodes)
            try:
                node = self.pick(moves)(x)
                if node is not None and math.prod(self.shape(node)) <= self.limit:
                    self.nodes.append(node)
            except ag.ShapeError:  # a move that does not suit this node
                continue
        self.outputs = [self.nodes[-1], self.pick(self.nodes)]
        self.updates = {}
        self.add_gradients()

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def some_shape(self):
        while True:
            shape = tuple(self.pick(self.sizes) for _ in range(self.pick([0, 1, 2, 2, 2, 3])))
            if math.prod(shape) <= self.limit:
                return shape

    def shape(self, node):
        if node not in self.shapes:
            sizes = [ag.size(node, axis) for axis in range(node.ndim)]
            self.shapes[node] = tuple(int(n) for n in ag.evaluate(sizes, self.feed))
        return self.shapes[node]

    def fed(self, value):
        node = ag.placeholder([None if n == self.unknown else n for n in value.shape], value.dtype)
        self.feed[node] = value
        return node

    def leaf(self, shape):
        value = self.rng.normal(size=shape)
        if self.rng.random() < 0.2:
            value = value * (self.rng.random(shape) < 0.15)
        value, kind = np.asarray(value, self.dtype), self.rng.random()
        if kind < 0.5:
            return self.fed(value)
        if kind < 0.6:
            return ag.constant(value)
        self.variables.append(ag.variable(value))
        return self.variables[-1]

    def partner(self, x):
        """A node that broadcasts against x."""
        shape = self.shape(x)
        alike = [node for node in self.nodes if self.shape(node) == shape]
        if alike and self.rng.random() < 0.5:
            return self.pick(alike)
        tail = shape[self.rng.integers(len(shape) + 1) :]
        return self.leaf(tuple(1 if self.rng.random() < 0.3 else n for n in tail))

    def axes(self, x):
        return tuple(axis for axis in range(x.ndim) if self.rng.random() < 0.5)

    def move_unary(self, x):
        functions = [ag.tanh, ag.sigmoid, ag.softplus, ag.sin, ag.erf, ag.negative]
        functions += [lambda x: ag.sqrt(1 + x**2), lambda x: ag.exp(-x * x), lambda x: 0.5 * x + 1]
        return self.pick(functions)(x)

    def move_binary(self, x):
        y = self.partner(x)
        return self.pick([x + y, x - y, ag.tanh(x) * y, x / (2 + ag.cos(y))])

    def move_select(self, x):
        # Only leaves decide, since rounding could flip a comparison of computed values.
        y = self.leaf(self.shape(x))
        return self.pick([ag.where(y > 0.1, x, 0.5), x * ag.relu(y), x + ag.maximum(y, -0.3)])

    def move_reduce(self, x):
        axes, keepdims = self.axes(x), self.rng.random() < 0.5
        count = math.prod(self.shape(x)[axis] for axis in axes)
        if count and self.rng.random() < 0.4:
            leaf = self.leaf(self.shape(x))
            extreme = self.pick([ag.max, ag.min])(leaf, axes, keepdims=True)
            return ag.logsumexp(x + extreme, axes, keepdims=keepdims)
        return ag.sum(x, axes, keepdims=keepdims) / max(count, 1) ** 0.75

    def move_cumsum(self, x):
        axis = int(self.rng.integers(x.ndim)) if x.ndim else None
        return ag.cumsum(x, axis) / max(1, max(self.shape(x), default=1)) ** 0.75

    def move_softmax(self, x):
        return self.pick([ag.softmax, ag.log_softmax])(x, self.axes(x))

    def move_transpose(self, x):
        return ag.transpose(x, self.rng.permutation(x.ndim).tolist())

    def move_reshape(self, x):
        shape = self.shape(x)
        return x.reshape(self.pick([(-1,), shape[::-1], (1, *shape), (*shape, 1)]))

    def move_slice(self, x):
        ends = [None, None, None, 1, 2, -1, -3]
        steps = [None, None, None, 2, -1, -3]
        return x[tuple(slice(self.pick(ends), self.pick(ends), self.pick(steps)) for _ in x.shape)]

    def move_gather(self, x):
        if not x.ndim or 0 in self.shape(x):
            return None
        axis = self.rng.integers(x.ndim)
        size = self.shape(x)[axis]
        indices = self.rng.integers(-size, size, self.pick([(), (self.pick(self.sizes),), (2, 3)]))
        return x[(slice(None),) * axis + (self.fed(np.asarray(indices)),)]

    def move_concatenate(self, x):
        other = self.pick([x, self.leaf(self.shape(x))])
        axis = int(self.rng.integers(x.ndim + 1))
        return (ag.stack if axis == x.ndim else ag.concatenate)([x, ag.tanh(other)], axis)

    def move_matmul(self, x):
        if not x.ndim:
            return None
        depth, columns = self.shape(x)[-1], self.pick(self.sizes)
        if math.prod(self.shape(x)) * columns > 100 * self.limit:
            return None
        kind = self.rng.random()
        if kind < 0.2:
            right = ag.swapaxes(x, -1, -2) if x.ndim > 1 else x
        else:
            right = self.leaf((columns, depth)).T if kind < 0.4 else self.leaf((depth, columns))
        return x @ (right[..., 0] if kind > 0.9 and columns else right) / max(depth, 1) ** 0.75

    def move_dropout(self, x):
        return ag.dropout(x, keep=0.7, seed=int(self.rng.integers(100)))

    def add_gradients(self):
        leaves = [x for x in [*self.feed, *self.variables] if x.dtype.kind == "f"]
        node = self.outputs[0]
        for _ in range(self.pick([0, 1, 1, 2]) if leaves else 0):
            weights = self.rng.normal(size=self.shape(node)).astype(self.dtype)
            gradients = ag.gradients(ag.sum(ag.sin(node) * weights), leaves)
            for leaf, gradient in zip(leaves, gradients, strict=True):
                if isinstance(leaf, ag.Variable) and self.rng.random() < 0.7:
                    self.updates[leaf] = 0.9 * leaf - gradient / (1 + math.prod(weights.shape))
            node = self.pick(gradients)
            self.outputs.append(node)
            node = node / max(1, abs(ag.evaluate(node, self.feed)).max(initial=0).item())
        for variable in self.variables:  # updates that read other variables, or other places
            alike = [x for x in self.nodes + self.variables if self.shape(x) == variable.shape]
            if self.rng.random() < 0.3:
                other = self.pick(alike)
                self.updates[variable] = other[::-1] if other.ndim else other

    def run(self, backend):
        """The outputs of two calls on a copy of the graph, and then its variables."""
        graph = [*self.feed], self.outputs, self.updates, self.variables
        inputs, outputs, updates, variables = copy.deepcopy(graph)
        function = ag.function(inputs, outputs, updates, backend=backend)
        results = function(*self.feed.values()) + function(*self.feed.values())
        return results + [variable.value for variable in variables]

    def check(self):
        tolerance = 5e-4 if self.dtype == "float32" else 1e-11
        for got, expected in zip(self.run("llvm"), self.run("numpy"), strict=True):
            scale = max(1.0, np.abs(expected).max(initial=0))
            np.testing.assert_allclose(got, expected, rtol=0, atol=tolerance * scale, strict=True)
