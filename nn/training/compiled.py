"""Builds a trainer's steps and scorers, and keeps them while tracing again would give the same."""

from __future__ import annotations

import contextlib
import operator
import weakref
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, cast

import autograd as ag
from nn.data.inputs import TableReader
from nn.data.rows import Data
from nn.layers.basic import Dropout
from nn.layers.encoding import Standardize
from nn.layers.module import Module
from nn.layers.parts import has_users_code, parts
from nn.optim.optimizers import roles
from nn.outputs import teaching
from nn.training.array_metrics import takes_targets_first
from nn.training.mpi.team import Team
from nn.training.scoring import Metric, Scorer, placeholders
from nn.training.steps import SlicingStep, Step

if TYPE_CHECKING:
    from nn.training.trainer import Trainer

#: The methods of a trainer that build its step.
_STEP_METHODS = ["objective", "updates", "compute_gradients", "reduce_gradients", "apply_gradients"]
_SCORER_BYTES = 2**20  # a guess: its graphs, and whatever its metrics hold


class Compiled:
    def __init__(self, trainer: Trainer, team: Team) -> None:
        # Weakly, or a trainer's compiled code would outlive it until the collector came by.
        self._trainer, self.team = weakref.ref(trainer), team
        self._forget()

    @property
    def trainer(self) -> Trainer:
        return cast("Trainer", self._trainer())

    def _forget(self) -> None:
        self._steps: dict[Any, Step] = {}
        #: Each with a snapshot of its metrics, which are no part of the trainer.
        self._scorers: ag.Kept[Any, tuple[Scorer, ag.Snapshot]] = ag.Kept()
        #: What the steps read, the loss's own variables too, and whether it is declared state.
        self.variables: dict[ag.Variable, bool] = {}
        self._snapshot: ag.Snapshot | None = None
        self._settled = False
        self._encoders: list[TableReader | Standardize] | None = None
        self._values = ag.Snapshot()  # only of the variables whose values the builds have read

    def watch(self) -> ag.Snapshot:
        """All that the graphs are built from."""
        names, records = (
            [*_STEP_METHODS, "streams", "precision"],
            ["history", "batches", "stopping"],
        )
        return ag.Snapshot(self.trainer, *self._code(), names=names, records=records)

    def refresh(self) -> None:
        """Drop the compiled code if what it was traced from has changed."""
        if not (self._is_as_left() and self._values.holds()):
            self._forget()

    def _is_as_left(self) -> bool:
        return self._settled and self._snapshot is not None and self._snapshot.holds()

    def begin_building(self) -> None:
        """A build changes what it reads: it makes the optimiser's state, and teaches the model."""
        if self._is_as_left():  # an earlier change must not pass for one of those
            self._settled = False

    def settle(self) -> None:
        """Take things as the builds have left them. Call it before anything else can change."""
        if not self._settled:
            if self._snapshot is None or not self._snapshot.holds():
                self._snapshot = self.watch()
            self._settled = True

    def encoders(self) -> list[TableReader | Standardize]:
        """The model's. To look for them each time would add a tenth to a small fit."""
        if self._encoders is None:
            found = parts(self.trainer.model)
            self._encoders = [x for _, x in found if isinstance(x, TableReader | Standardize)]
        return self._encoders

    def learned(self) -> list[ag.Variable]:
        """The model's parameters, and whatever else the steps train or update."""
        others = [x for x, is_state in self.variables.items() if is_state or x.trainable]
        return [*dict.fromkeys([*self.trainer.model.parameters().values(), *others])]

    def step(self, data: Data, gather: bool, slices: bool = False) -> Step:
        """The step for data like this. With `gather`, a batch is only some of its rows.

        With `slices`, those lie side by side.
        """
        step = self._steps.get((self._step_key(data, gather), slices))
        if step is None:
            self.begin_building()
            with _sparing_seeds(self.trainer), ag.collector_paused():
                step = self._build_step(data, gather, slices)
            self._steps[self._step_key(data, gather), slices] = step
        self.settle()
        return step

    def _step_key(self, data: Data, gather: bool) -> Any:
        trainable = tuple([variable.trainable for variable in self.variables])
        penalties = tuple([bool(strength.storage) for strength in self.trainer.strengths.values()])
        return data.signature, gather, trainable, penalties

    def _build_step(self, data: Data, gather: bool, slices: bool) -> Step:
        trainer, fed = self.trainer, placeholders(data)
        inputs = ag.trees.leaves(fed)
        rows = ag.placeholder((None,), "int64", "rows") if gather and not slices else None
        batch = fed if rows is None else ag.trees.map_leaves(lambda whole: whole[rows], fed)
        trace = self._tracer([type(trainer), *self._code()], self.watch)

        def build_objective() -> Any:
            check_precision(trainer.precision, trainer.model)
            with ag.precision(trainer.precision) if trainer.precision else contextlib.nullcontext():
                return trainer.objective(*batch)

        traced = trace(build_objective)
        used, trained, state = roles(traced)
        objective, loss = self.team.sharing(_on_own_streams(trainer, traced, used))
        if objective is not traced[0] or loss is not traced[1]:
            used, _, state = roles([objective, loss])
        self.variables |= {variable: variable in state for variable in used}
        with teaching.taught_by(traced[0], trained):
            updates = dict(trace(lambda: trainer.updates(objective)))
        for variable, value in state.items():
            if updates.get(variable, value) is value:
                updates[variable] = self.team.mean(value)
        kind = SlicingStep if slices else self.team.step
        return kind(inputs, rows, loss, updates, trainer.optimizer.steps)

    def scorer(self, data: Data, metrics: Mapping[str, Metric], retraining: bool = False) -> Scorer:
        """What computes the loss and `metrics` for data like this."""
        model, loss = self.trainer.model, self.trainer.loss
        named = tuple(
            [(name, id(metric.function), metric.path) for name, metric in metrics.items()]
        )
        key = data.signature, named, retraining or str(model.trained_kind)
        if (kept := self._scorers.get(key)) is None or not kept[1].holds():
            self.begin_building()
            # Those in scikit-learn's style are never traced, so nothing of them can go stale.
            functions = [x for x, _ in metrics.values() if not takes_targets_first(x)]
            code = [model, loss, *functions]
            trace = self._tracer(code, lambda: ag.Snapshot(*code))
            scorer = Scorer(model, loss, metrics, data, retraining, trace)
            kept = scorer, ag.Snapshot(*functions)
            self._scorers.put(key, kept, _SCORER_BYTES)
        return kept[0]

    def _code(self) -> list[Any]:
        """What the build of a step calls."""
        trainer, optimizer = self.trainer, self.trainer.optimizer
        schedule = getattr(optimizer.schedule, "function", optimizer.schedule)
        methods = [getattr(trainer, name) for name in _STEP_METHODS]
        return [trainer.model, trainer.loss, *methods, optimizer, schedule]

    def _tracer(self, code: Any, watch: Callable[[], ag.Snapshot]) -> Callable[[Any], Any]:
        """What runs a build that calls `code`. The user's may draw numbers, or read variables."""
        if not has_users_code(code):
            return operator.call
        trace = watch().trace
        return lambda build: self._values.trace(lambda: trace(build))


def check_precision(precision: str | None, model: Module) -> None:
    with ag.precision(precision):  # which refuses other names
        if precision and model.dtype == "float64":
            raise ValueError(
                f"precision={precision!r} rounds float32 products, but the model is float64: "
                "build it with dtype='float32'"
            )


def _on_own_streams(trainer: Trainer, nodes: Any, used: list[ag.Variable]) -> Any:
    """The graph on random streams that outlast rebuilding and saving.

    A stream that the model holds is state like any other. Code that draws makes a new stream in
    each trace. That gives way to one which the trainer has kept from the same scope, if any.
    """
    drawn = dict.fromkeys(x for x in used if isinstance(x, ag.RandomState))
    lasting = {id(part) for _, part in parts([trainer.model, trainer.streams] if drawn else ())}
    spare, kept = defaultdict[Any, list[ag.Variable]](list), {}
    for stream in reversed(trainer.streams):
        spare[stream.scope] += [stream] * (stream not in drawn)
    for stream in [x for x in drawn if id(x) not in lasting]:
        if spare[stream.scope]:
            kept[stream] = spare[stream.scope].pop()
        else:
            trainer.streams.append(stream)
    return ag.substitute(nodes, kept) if kept else nodes


@contextlib.contextmanager
def _sparing_seeds(trainer: Trainer) -> Iterator[None]:
    """Give dropout layers their seeds back, unless the trainer has kept streams from them."""
    layers = [part for _, part in parts(trainer.model) if isinstance(part, Dropout) and part.rate]
    states, streams = [layer.rng.bit_generator.state for layer in layers], len(trainer.streams)
    try:
        yield
    finally:
        if len(trainer.streams) == streams:
            for layer, state in zip(layers, states, strict=True):
                layer.rng.bit_generator.state = state
