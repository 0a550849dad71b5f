"""A `Trainer` with scikit-learn's objective, optimisers and order of rows."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any

import numpy as np
import scipy.sparse

import autograd as ag
from nn.data.rows import Batches, Data
from nn.estimators.network import watch_activations
from nn.estimators.objective import Objective, per_row
from nn.layers.module import Module
from nn.losses import l2_penalty
from nn.optim.optimizers import Adam, Optimizer, Updates, vanished
from nn.training.compiled import Compiled
from nn.training.steps import Step
from nn.training.trainer import Trainer

if TYPE_CHECKING:
    from nn.estimators.monitor import Monitor


class PlainEpsilonAdam(Adam):
    """Adam that adds eps to the root of the average before its correction, not after."""

    def _corrected(self, age: ag.Node) -> tuple[ag.Node, ag.Node]:
        return super()._corrected(age)[0], ag.full_like(age, self.eps)


class Reshuffled(Batches):
    """Each epoch shuffles the order of the one before, with a `RandomState`."""

    def restart(self, random: np.random.RandomState, rows: int) -> None:
        self._random, self._latest = random, np.arange(rows)
        # Epochs that are undone and made again must get the same orders. Keeping those until the
        # epochs have ended is cheaper than saving the generator's state each time.
        self._drawn: list[ag.Array] = []
        self._dealt, self.pending = 0, self.pending[:0]

    def _order(self, epochs: int) -> ag.Array:
        first, self._dealt = self._dealt, self._dealt + epochs
        while len(self._drawn) < self._dealt:
            if self.shuffle:
                self._latest = self._latest.copy()
                self._random.shuffle(self._latest)
            self._drawn.append(self._latest)
        return np.concatenate(self._drawn[first : self._dealt])

    def end_epochs(self) -> None:
        self._drawn, self._dealt = [], 0

    @property
    def place(self) -> tuple[Any, ag.Array]:
        return self._dealt, self.pending

    @place.setter
    def place(self, place: tuple[Any, ag.Array]) -> None:
        self._dealt, self.pending = place


class FetchingStep(Step):
    """If its graph takes whole batches, it hands them over one by one, and makes them dense."""

    def _scan(self, arrays: tuple[Any, ...], batches: Batches, steps: int) -> ag.Array:
        x, *others = arrays
        sparse = scipy.sparse.issparse(x)
        if self._rows is not None:
            return super()._scan(arrays, batches, steps)
        dealt = [*itertools.chain.from_iterable(batches.take(steps))]
        if batches.size == batches.rows and not sparse:  # the order is drawn, but cannot matter
            return super()._scan(arrays, batches, steps)
        dense, losses = np.empty((batches.size * sparse, x.shape[1]), x.dtype), []
        for rows in dealt:
            batch = x[rows].toarray(out=dense[: len(rows)]) if sparse else x[rows]
            losses.append(self.function(batch, *[array[rows] for array in others]))
        return np.array(losses)


class EstimatorTrainer(Trainer):
    """It takes data that the estimator has checked, and has one graph for any alpha, even 0."""

    __slots__ = (
        "_gathers",
        "_monitor",
        "_setup",
    )  # no part of what the trainer is
    _step_class = FetchingStep
    batches: Reshuffled
    _setup: tuple[Module, Objective, Optimizer]

    def __init__(self, model: Module, goal: Objective, optimizer: Optimizer) -> None:
        super().__init__(model, goal.loss, optimizer, seed=0)
        self.goal, self.batches = goal, Reshuffled(0)
        self.alpha = ag.variable(0.0, name="alpha", trainable=False)

    def train(
        self,
        data: Data,
        epochs: int,
        batch_size: int,
        shuffle: bool,
        random: np.random.RandomState,
        monitor: Monitor,
    ) -> None:
        """Make epochs, until `monitor` calls one the last."""
        seen, losses = len(self.history.loss), self.history.loss

        def report(*_: Any) -> bool:
            nonlocal seen
            self.batches.end_epochs()
            while seen < len(losses) and not monitor.stopped:
                seen += 1
                monitor.end_epoch(losses[seen - 1])
            return monitor.stopped

        self.batches.restart(random, len(data.y))
        # A graph that gathers its batches is planned anew for each number of rows in the data.
        self._gathers = epochs > 1 and not scipy.sparse.issparse(data.x)
        self._monitor, (x, y, weights) = monitor, data
        options: dict[str, Any] = {"progress": False, "callback": report}
        try:
            self.fit(x, y, epochs, batch_size, shuffle, sample_weights=weights, **options)
        except KeyboardInterrupt:
            report()  # the epochs that have changed the weights already
            raise
        finally:
            del self._monitor  # it holds the validation set

    def _refresh(self) -> None:
        setup = self.model, self.goal, self.optimizer
        if setup != getattr(self, "_setup", None):
            self._setup, self._compiled = setup, Compiled()
        super()._refresh()

    def _watch(self) -> ag.Snapshot:
        """The estimator replaces its parts whole. Only an activation can change unannounced."""
        return watch_activations(self.model)

    def _epochs_at_once(self, watched: bool) -> int:
        return self._monitor.epochs_ahead()

    def _step(self, data: Data, gather: bool) -> Step:
        return super()._step(data, gather and self._gathers)

    def objective(
        self, x: ag.Node, y: ag.Node, weights: ag.Node | None = None
    ) -> tuple[ag.Node, ag.Node]:
        loss = self.goal.mean_loss(self.model(x, training=True), y, weights)
        strength = ag.cast(self.alpha, loss.dtype) / 2 * per_row(y, weights, loss.dtype)
        return self.goal.penalised(loss, strength * l2_penalty(self.model))

    def updates(self, objective: ag.Node) -> Updates:
        updates = super().updates(objective)
        return updates | {x: vanished(updates[x]) for x in updates if x.trainable}

    def _training_data(self, x: Any, y: Any, weights: Any, class_weights: Any) -> Data:
        return Data(x, y, weights)
