"""What a random graph is held to. Each check adds what it compared to `counts`."""

import contextlib
from copy import deepcopy
from unittest import mock

import numpy as np
from rounding import assert_within_rounding, run_noisily

import autograd as ag
from autograd.rewrite import stabilise
from autograd.rewrite.lower import lower
from autograd.sweep.edges import Edges
from autograd.sweep.kinks import DISTANCES

#: What a call may raise for its arguments. Both back ends must then agree on which.
REFUSALS = (ValueError, IndexError)
#: PyTorch's own rounding error, in float64, as a share of an array's scale.
TORCH_ERROR = 1e-10


class Trial:
    """One graph, with a function on each back end over the same variables."""

    def __init__(self, graph, counts):
        self.graph, self.counts, self.rng = graph, counts, np.random.default_rng(0)
        self.compiled, self.interpreted = (
            ag.function([*graph.feed], graph.outputs, graph.updates, backend)
            for backend in ("llvm", "numpy")
        )
        order = ag.topological_order([graph.outputs, [*graph.updates.values()]])
        updates = {**ag.state_updates(order), **self.interpreted.updates}
        variables = [node for node in [*order, *updates] if isinstance(node, ag.Variable)]
        self.start = {variable: variable.value for variable in variables}
        self.results = [*graph.outputs, *[updates.get(v, v) for v in self.start]]

    def call(self, function, feed, state):
        """The outputs and then the variables after one call from `state`, or the error."""
        for variable, value in state.items():
            variable.value = value
        try:
            return function(*feed.values()) + [variable.value for variable in state]
        except REFUSALS as error:
            for variable, value in state.items():
                assert variable.value.tobytes() == value.tobytes(), "a failed call made an update"
            return error

    def noisy(self, outputs, feed, state):
        """A function that computes `outputs` with other rounding errors each time."""
        lowered, inputs = lower(outputs, {x: value.shape for x, value in feed.items()})
        values = {**dict(zip(inputs, feed.values(), strict=True)), **state}

        def run():
            try:
                return run_noisily(lowered, values, self.rng)
            except REFUSALS:  # the noise has crossed a check, which tells nothing about values
                return run_noisily(lowered, values, Quiet())

        return run

    def compare(self, what, got, expected, noisy, slack=0.0):
        ill_conditioned = assert_within_rounding(what, got, expected, noisy, slack)
        self.counts[what] += 1
        self.counts[f"{what}, passed only for a kink or ill-conditioning"] += ill_conditioned

    def compiled_against_interpreted(self):
        """Calls of one function in a row: with the same sizes, and then with others."""
        graph, state = self.graph, self.start
        feeds = [graph.feed, graph.another_feed(graph.unknown)]
        if any(None in x.shape for x in graph.feed):
            sizes = [0, 1, 2, graph.unknown + 1, *graph.sizes]
            growth = max(x.shape.count(None) for x in graph.feed)
            sizes = [n for n in sizes if n**growth <= 4 * max(graph.unknown, 8) ** growth]
            feeds += [graph.another_feed(graph.pick(sizes)) for _ in range(1 + graph.flexible)]
        for feed in feeds:
            expected = self.call(self.interpreted, feed, state)
            got = self.call(self.compiled, feed, state)
            if isinstance(got, Exception) or isinstance(expected, Exception):
                assert type(got) is type(expected), f"compiled: {got!r}; interpreted: {expected!r}"
                self.counts["calls that both back ends refuse"] += 1
                continue
            noisy = self.noisy(self.results, feed, state)
            self.compare("compiled against interpreted", got, expected, noisy)
            resized = any(feed[x].shape != value.shape for x, value in graph.feed.items())
            self.counts["calls with new sizes for None"] += resized
            state = dict(zip(state, got[len(graph.outputs) :], strict=True))

    def kept_against_built(self):
        """A copy of the graph, with variables of its own, gets the same bits from the cache."""
        from autograd.compiler import build  # here, since it needs llvmlite

        expected = self.call(self.compiled, self.graph.feed, self.start)
        if isinstance(expected, Exception):
            return
        copy = deepcopy((self.compiled, self.graph.feed, self.start))
        for variable in self.start:  # so that reading the original's would show
            variable.value = np.zeros_like(variable.storage)
        with mock.patch.object(build, "build", wraps=build.build) as building:
            got = self.call(*copy)
        for actual, wanted in zip(got, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted, "kept against built", strict=True)
        self.counts["kept against built"] += not building.called

    def scan_against_calls(self):
        """Three steps in one native call give the very bits of three calls."""
        graph, state, rows = self.graph, self.start, []
        over = {x for x in graph.feed if graph.rng.random() < 0.5}
        feeds = [graph.another_feed(graph.unknown) for _ in range(3)]
        feeds = [{x: feed[x] if x in over else graph.feed[x] for x in feed} for feed in feeds]
        for feed in feeds:
            rows.append(self.call(self.compiled, feed, state))
            if isinstance(rows[-1], Exception):
                return
            state = dict(zip(state, rows[-1][len(graph.outputs) :], strict=True))
        stacked = {x: np.stack([feed[x] for feed in feeds]) for x in over}
        got = self.call(
            lambda *arguments: self.compiled.scan(*arguments, over=over, steps=3),
            {**graph.feed, **stacked},
            self.start,
        )
        outputs = [*map(np.stack, zip(*rows, strict=True))][: len(graph.outputs)]
        for actual, expected in zip(got, [*outputs, *state.values()], strict=True):
            np.testing.assert_array_equal(actual, expected, "scan against calls", strict=True)
        self.counts["scan against calls"] += 1

    def stabilised_against_as_written(self):
        """Wherever no value of the graph as written overflows."""
        graph, stabiliser = self.graph, ag.Stabiliser(self.graph.outputs)
        outputs = graph.outputs[:2]
        order = ag.topological_order(outputs)
        if all(stabiliser.stable_form(node) is None for node in order):
            return
        got = self.call(self.interpreted, graph.feed, self.start)
        with mock.patch.dict(stabilise.RULES, clear=True):
            written = ag.function([*graph.feed], [*outputs, *order], backend="numpy")
            values = self.call(written, graph.feed, self.start)
            refused = isinstance(got, Exception) or isinstance(values, Exception)
            if refused or not all(np.isfinite(x).all() for x in values):
                return
            noisy = self.noisy(outputs, graph.feed, self.start)
        self.compare("stabilised against as written", got[:2], values[:2], noisy)

    def gradients_against_pytorch(self):
        import linalg_in_torch  # noqa: F401  (it teaches the oracle its ops)
        from torch_oracle import NotFinite, run_in_torch

        graph = self.graph
        gradients = graph.gradients
        got = self.call(self.interpreted, graph.feed, self.start)
        if not gradients or isinstance(got, Exception):
            return
        noisy = self.noisy(gradients, graph.feed, self.start)
        with contextlib.suppress(NotFinite):
            expected = run_in_torch(gradients, {**graph.feed, **self.start}, graph.derivatives)
            if len(gradients) > 1 and self.meets_a_distance_of_zero():
                expected[1] = np.where(np.isnan(got[3]), got[3], expected[1])
            what = f"{('first', 'first and second')[len(gradients) - 1]} gradients against PyTorch"
            self.compare(what, expected, got[2 : 2 + len(gradients)], noisy, TORCH_ERROR)

    def meets_a_distance_of_zero(self):
        """There PyTorch multiplies the conventions for two slopes, and ours is NaN instead."""
        order = ag.topological_order(self.graph.gradients[0], Edges(()).parents)
        distances = [node for node in order if isinstance(node.op, DISTANCES)]
        function = ag.function([*self.graph.feed], distances, backend="numpy")
        values = self.call(function, self.graph.feed, self.start)[: len(distances)]
        return any((value == 0).any() for value in values)


class Quiet:
    """In place of a random generator: no noise."""

    def uniform(self, low, high, shape):
        return np.zeros(shape)

    def random(self):
        return 1.0
