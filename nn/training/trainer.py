"""The training loop."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

import autograd as ag
from nn import losses
from nn.data.rows import Batches, Data, checked_data
from nn.data.tables import column_names, is_numbered
from nn.layers.basic import Dropout
from nn.layers.module import Module
from nn.layers.parts import parts, state_of
from nn.optim.optimizers import Adam, Optimizer, trainable_variables, vanished
from nn.outputs import teaching
from nn.support import checks
from nn.training import signals
from nn.training.compiled import Compiled
from nn.training.epochs import UNLIMITED, Epochs, array_epochs, check_stream, stream_epochs
from nn.training.history import History, Progress
from nn.training.mpi.team import Ranks, Team, team_of
from nn.training.scoring import (
    Loss,
    Scorer,
    apply_loss,
    name_of,
    named_loss,
    named_metrics,
    placeholders,
)
from nn.training.steps import Step
from nn.training.stopping import MOST_EPOCHS, Stopping, sketch

Method = TypeVar("Method", bound=Callable[..., Any])
_MOST_SCORERS = 16  # a metric that is made anew for each call would otherwise be kept for good


def _as_a_team(method: Method) -> Method:
    @functools.wraps(method)
    def together(trainer: Trainer, *arguments: Any, **options: Any) -> Any:
        with trainer._team.together(), signals.Deferring():
            return method(trainer, *arguments, **options)

    return cast(Method, together)


class Trainer:
    """Trains `model` to lower `loss`. `seed` fixes the shuffling.

    `l1` and `l2` are the strengths of penalties on the weight matrices. The losses that a trainer
    reports leave them out. With an MPI `communicator`, its ranks train one model together: each
    passes its own shard of the data to `fit`, and `batch_size` counts the rows of all.
    """

    # In slots, so that compiled code and the communicator are no part of what is copied or saved.
    __slots__ = ("__dict__", "__weakref__", "_compiled", "_joined")
    _compiled: Compiled
    _step_class: ClassVar[type[Step]] = Step
    #: The rules of a fit that has not ended, with its best weights and its count of epochs.
    stopping: Stopping | None = None

    def __init__(
        self,
        model: Module,
        loss: str | Loss = losses.mse,
        optimizer: Optimizer | None = None,
        seed: Any = None,
        *,
        l1: float = 0.0,
        l2: float = 0.0,
        communicator: Any = None,
    ) -> None:
        if not isinstance(model, Module):
            raise TypeError(f"the model must be an nn.Module, not {model!r:.80}")
        if not isinstance(optimizer, Optimizer | None):
            raise TypeError(f"the optimizer must be one like nn.Adam(0.001), not {optimizer!r:.80}")
        self.model, self.loss, self.optimizer = model, named_loss(loss), optimizer or Adam()
        self.strengths = {
            name: ag.variable(checks.number(value, name), name=name, trainable=False)
            for name, value in [("l1", l1), ("l2", l2)]
        }
        self.batches = Batches(seed)
        self.streams: list[ag.Variable] = []  # the states of the training graph's random nodes
        self.history = History()  # of all fits together
        self.communicator = communicator

    @property
    def model(self) -> Module:
        model: Module = vars(self)["model"]
        if self.history.loss and model.trained_kind is None:  # older files do not hold the kind
            teaching.note_trained_kind(model, teaching.kind_without_data(model, self.loss))
        return model

    @model.setter
    def model(self, model: Module) -> None:
        vars(self)["model"] = model

    @property
    def communicator(self) -> Any:
        """It is not saved: assign it again to a trainer that was loaded."""
        return self._team.communicator

    @communicator.setter
    def communicator(self, communicator: Any) -> None:
        self._joined = team_of(communicator)
        self._compiled = Compiled()

    @property
    def rank(self) -> int:
        """This process's number in the communicator; 0 without one. Rank 0 reports and saves."""
        return self._team.rank

    @property
    def _team(self) -> Team:
        return getattr(self, "_joined", None) or Team()

    @property
    def l1(self) -> float:
        return float(self.strengths["l1"].value)

    @l1.setter
    def l1(self, strength: float) -> None:
        self.strengths["l1"].value = checks.number(strength, "l1")

    @property
    def l2(self) -> float:
        return float(self.strengths["l2"].value)

    @l2.setter
    def l2(self, strength: float) -> None:
        self.strengths["l2"].value = checks.number(strength, "l2")

    @_as_a_team
    def fit(
        self,
        x: Any,
        y: Any = None,
        epochs: int | None = None,
        batch_size: int | None = 32,
        shuffle: bool = True,
        validation: Any = None,
        progress: bool = True,
        *,
        steps: int | None = None,
        target_loss: float | None = None,
        patience: int | None = None,
        min_improvement: float = 0.0,
        metrics: Any = (),
        sample_weights: Any = None,
        class_weights: Any = None,
        callback: Callable[[Trainer, History], Any] | None = None,
    ) -> History:
        """Train on arrays `x` and `y`, or on an iterable `x` of (x, y) or (x, y, weights) batches.

        It runs for `epochs` or `steps`, whichever ends first. Given neither, it runs for one epoch,
        or with `target_loss` or `patience` until that rule is met, for at most 100,000 epochs.
        A `batch_size` of None is the whole data set. `validation` is (x, y) or (x, y, weights),
        scored after each epoch by the loss and `metrics`. Training ends early when an epoch's loss
        is under `target_loss`, after `patience` epochs that gain no more than `min_improvement`,
        or when `callback(trainer, history)` returns True. With `patience`, the best weights are
        kept. A second call continues the first, and returns the history of its own epochs.
        """
        stopping = Stopping(target_loss, patience, min_improvement)
        open_ended = epochs is None and steps is None and stopping.has_rules
        if epochs is None and steps is None:
            epochs = MOST_EPOCHS if open_ended and not isinstance(x, Iterator) else 1
        epochs = UNLIMITED if epochs is None else checks.count(epochs, "epochs", least=0)
        steps = UNLIMITED if steps is None else checks.count(steps, "steps", least=0)
        metrics = named_metrics(metrics)
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function, not {callback!r:.80}")
        watched = validation is not None or callback is not None or stopping.has_rules
        team = self._team
        parameters = [*self.model.parameters().values()] if team.size > 1 else []
        if y is None and team.size > 1:
            raise TypeError("with a communicator, fit takes this rank's shard as arrays x and y")
        team.agree(
            {
                "epochs and steps": (epochs, steps),
                "batch_size and shuffle": (batch_size, shuffle),
                "the stopping rules": (target_loss, patience, min_improvement),
                "having validation and a callback": (validation is not None, callback is not None),
                "having weights": sample_weights is not None or class_weights is not None,
                "the columns": (column_names(x), column_names(y)),
                "the metrics": list(metrics),
                "the model's parameters": [(x.shape, x.dtype) for x in parameters],
            }
        )
        team.follow_leader(parameters)

        self._refresh()
        data, one_step_epochs = None, False
        if y is None:
            total = check_stream(x, epochs, steps, sample_weights)
        else:
            data = self._training_data(x, y, sample_weights, class_weights)
        held_out = self._held_out(validation, metrics)
        signals.hold()
        if data is None:
            self._compiled.settle(self._watch)
        else:
            size = None if batch_size is None else checks.count(batch_size, "batch_size")
            team.arrange(self.batches, len(data.y), size, bool(shuffle))
            first, later = self.batches.left_in_epoch, self.batches.per_epoch
            total = min(steps, max(0, first + (epochs - 1) * later))
            one_step_epochs = bool(total) and later == 1
        if stopping.has_rules:
            subject = [name_of(self.loss), team.gather(sketch(held_out or data))]
            stopping = stopping.continuing(self.stopping, subject)
            stopping.follow(self._learned)
            team.agree({"the fit that they go on with": (stopping.best_loss, stopping.waited)})
        self.stopping, stopping.earlier_weights = stopping if stopping.has_rules else None, None
        if data is not None and one_step_epochs and held_out is None:
            self._step(data, False)  # building it finds the loss's variables
            stopping.credit_earlier_weights(self._learned)

        shown = progress and team.rank == 0
        with contextlib.closing(Progress(shown, None if open_ended else total)) as bar:
            if data is None:
                checked = functools.partial(self._streamed_batch, class_weights)
                source = stream_epochs(self._step, self.batches, x, checked, epochs, steps, bar)
            else:
                at_once = functools.partial(self._epochs_at_once, watched)
                source = array_epochs(self._step, self.batches, data, total or 0, at_once, bar)
            history = self._run_epochs(source, held_out, metrics, stopping, callback)
        history.stopped = history.stopped or ("steps" if bar.steps == steps else "epochs")
        signals.hold(ctrl_c=True)
        stopping.restore_best()
        self.stopping = None
        return history

    def _run_epochs(
        self,
        source: Epochs,
        held_out: Data | None,
        metrics: Mapping[str, Loss],
        stopping: Stopping,
        callback: Callable[[Trainer, History], Any] | None,
    ) -> History:
        """Score, record and judge the epochs as they end."""
        history, team = History(), self._team
        signals.release()
        for means in () if stopping.met else source:
            scores: dict[str, float] = {}
            try:
                if held_out is not None:
                    scores = self._scores(held_out, metrics, team)
            finally:  # the weights have moved, even if a metric fails
                history.record(means, scores)
                self.history.record(means, scores)
            stopping.note_epoch(self.history, held_out is not None, self._learned)
            stopping.mark_best(history, self.history)
            history.stopped = stopping.met
            if callback is not None:
                signals.hold()  # what it changes belongs to this epoch
                compiled = self._compiled
                if any(team.gather(_is_true(callback(self, history)))):
                    stopping.met = stopping.met or "callback"
                self._refresh()
                if self._compiled is not compiled:
                    stopping.follow(self._learned)
            signals.release()
            if stopping.met:
                break
        history.stopped = stopping.met
        return history

    def evaluate(self, x: Any, y: Any, metrics: Any = (), weights: Any = None) -> dict[str, float]:
        """The "loss" and each of `metrics` on this data, with dropout off."""
        self._refresh()
        data = checked_data(self.model, x, y, weights)
        if data.weights is not None:
            mean = _mean_weight(data.weights, Team())
            data = data._replace(weights=losses.moderated(data.weights, mean))
        return self._scores(data, named_metrics(metrics), Team())

    def objective(
        self, x: ag.Node, y: ag.Node, weights: ag.Node | None = None
    ) -> tuple[ag.Node, ag.Node]:
        """For one batch, the node to minimise and the loss to report. Subclasses may change it."""
        loss = apply_loss(self.loss, self.model(x, training=True), y, weights)
        if weights is not None:
            # A weighted mean within the batch would let the weight of a lone row cancel itself.
            loss = loss * ag.cast(ag.mean(weights), loss.dtype)
        penalised = loss
        for name, penalty in [("l1", losses.l1_penalty), ("l2", losses.l2_penalty)]:
            if self.strengths[name].storage:  # `value` would ask for a new graph at each change
                size = penalty(self.model)
                penalised = penalised + ag.cast(self.strengths[name], size.dtype) * size
        return penalised, loss

    def updates(self, objective: ag.Node) -> dict[ag.Variable, ag.Node]:
        """What one step changes. Subclasses may alter the gradients on their way."""
        variables = trainable_variables(objective)
        gradients = ag.gradients(objective, variables)
        updates = self.optimizer.apply(dict(zip(variables, gradients, strict=True)))
        if self.strengths["l2"].storage:
            updates |= {variable: vanished(updates[variable]) for variable in variables}
        return updates

    def __getstate__(self) -> Any:
        return state_of(self)

    def _learned(self) -> list[ag.Variable]:
        """The model's parameters, and whatever else the steps train: the loss may have its own."""
        others = [variable for variable in self._compiled.variables if variable.trainable]
        return [*dict.fromkeys([*self.model.parameters().values(), *others])]

    def _epochs_at_once(self, watched: bool) -> int:
        """How many epochs may pass before validation, the rules and the callback get a turn."""
        return 1 if watched else UNLIMITED

    # Data

    def _training_data(self, x: Any, y: Any, weights: Any, class_weights: Any) -> Data:
        data = checked_data(self.model, x, y, weights, class_weights)
        if data.weights is not None:
            data = data._replace(weights=data.weights / _mean_weight(data.weights, self._team))
        self._scorer(data, {}, retraining=True).check_targets(data.y, "y")
        self._note_columns(x, y)
        return data

    def _streamed_batch(self, class_weights: Any, batch: Any, position: int) -> Data:
        if not position:  # the source's own code has run, as a callback's does
            self._refresh()
        data = self._checked_tuple(batch, f"batch {position}", class_weights)
        self._note_columns(*batch[:2])
        return data

    def _note_columns(self, x: Any, y: Any) -> None:
        model = self.model
        names = column_names(x)
        if names and names != model.columns and is_numbered(model.columns or ()):
            self._note(columns=names)
        names, known = column_names(y), model.target_columns
        if names and names != known and not (is_numbered(names) and known):
            self._note(target_columns=names)

    def _note(self, **attributes: Any) -> None:
        self._compiled.begin_building()
        vars(self.model).update(attributes)

    def _held_out(self, validation: Any, metrics: Mapping[str, Loss]) -> Data | None:
        if validation is None:
            if metrics:
                raise ValueError("metrics are computed on the validation set: pass validation=")
            return None
        data = self._checked_tuple(validation, "the validation set")
        self._team.agree({"having validation weights": data.weights is not None})
        if data.weights is not None:
            mean = _mean_weight(data.weights, self._team, " of the validation set")
            data = data._replace(weights=losses.moderated(data.weights, mean))
        self._scorer(data, metrics, retraining=True).check_targets(data.y, "the validation set's y")
        self._note_columns(*validation[:2])  # streamed batches, which come later, must match them
        return data

    def _checked_tuple(self, given: Any, name: str, class_weights: Any = None) -> Data:
        if not isinstance(given, tuple | list) or len(given) not in (2, 3):
            raise TypeError(f"{name} must be (x, y) or (x, y, weights), not {given!r:.80}")
        x, y, weights = (*given, None)[:3]
        return checked_data(self.model, x, y, weights, class_weights, of=f" of {name}")

    # Compiled code

    def _refresh(self) -> None:
        """Drop the compiled code if what it was traced from has changed."""
        if not (hasattr(self, "_compiled") and self._compiled.holds()):
            self._compiled = Compiled()

    def _watch(self) -> ag.Snapshot:
        """All that the graphs are built from."""
        return ag.Snapshot(
            self,
            *self._code(),
            names=["objective", "updates", "streams"],
            records=["history", "batches", "stopping"],
        )

    def _code(self) -> list[Any]:
        """What a build calls."""
        optimizer = self.optimizer
        schedule = getattr(optimizer.schedule, "function", optimizer.schedule)
        return [self.model, self.loss, self.objective, self.updates, optimizer, schedule]

    def _step(self, data: Data, gather: bool) -> Step:
        compiled = self._compiled
        step = compiled.steps.get(self._step_key(data, gather))
        if step is None:
            compiled.begin_building()
            with self._sparing_seeds():
                step = self._build_step(data, gather)
            compiled.steps[self._step_key(data, gather)] = step
        compiled.settle(self._watch)
        return step

    @contextlib.contextmanager
    def _sparing_seeds(self) -> Iterator[None]:
        """Give dropout layers their seeds back, unless the trainer has kept streams from them."""
        layers = [part for _, part in parts(self.model) if isinstance(part, Dropout) and part.rate]
        states, streams = [layer.rng.bit_generator.state for layer in layers], len(self.streams)
        try:
            yield
        finally:
            for layer, state in zip(layers, states, strict=True):
                if len(self.streams) == streams:
                    layer.rng.bit_generator.state = state

    def _step_key(self, data: Data, gather: bool) -> Any:
        trainable = tuple([variable.trainable for variable in self._compiled.variables])
        penalties = tuple([bool(strength.storage) for strength in self.strengths.values()])
        return data.signature, gather, trainable, penalties

    def _build_step(self, data: Data, gather: bool) -> Step:
        inputs = placeholders(data)
        rows = ag.placeholder((None,), "int64", "rows") if gather else None
        batch = [whole if rows is None else whole[rows] for whole in inputs]
        trace = self._compiled.tracer([type(self), *self._code()], self._watch)
        objective, loss = trace(lambda: self.objective(*batch))
        taught = teaching.taught_by(objective, trainable_variables(objective))
        objective, loss = self._with_own_streams((objective, loss))
        used = [node for node in ag.topological_order(objective) if isinstance(node, ag.Variable)]
        self._compiled.variables |= dict.fromkeys(used)
        team, counter = self._team, self.optimizer.steps

        def updates_for(objective: ag.Node) -> Any:
            with taught:
                return trace(lambda: self.updates(objective))

        if isinstance(team, Ranks):
            from nn.training.mpi.shared_step import SharedStep  # it imports mpi4py

            return SharedStep(team, inputs, rows, objective, loss, updates_for, counter)
        updates = updates_for(objective)
        function = ag.function(inputs if rows is None else [*inputs, rows], loss, updates)
        return self._step_class(function, rows, [*updates, *self.streams], counter)

    def _with_own_streams(self, nodes: Any) -> Any:
        """The graph on the trainer's random streams, which outlast rebuilding and saving."""
        found = [node for node in ag.topological_order(nodes) if isinstance(node, ag.RandomState)]
        self.streams += found[len(self.streams) :]
        return ag.substitute(nodes, dict(zip(found, self.streams, strict=False)))

    def _scorer(self, data: Data, metrics: Mapping[str, Loss], retraining: bool = False) -> Scorer:
        compiled = self._compiled
        named = tuple([(name, id(metric)) for name, metric in metrics.items()])
        key = data.signature, named, retraining or self.model.trained_kind
        scorer, snapshot = compiled.scorers.get(key, (None, None))
        if scorer is None or not (snapshot is None or snapshot.holds()):
            if len(compiled.scorers) >= _MOST_SCORERS:
                compiled.scorers.clear()
            compiled.begin_building()
            code = [self.model, self.loss, *metrics.values()]
            trace = compiled.tracer(code, lambda: ag.Snapshot(*code))
            scorer = Scorer(self.model, {"loss": self.loss, **metrics}, data, retraining, trace)
            compiled.scorers[key] = scorer, ag.Snapshot(*metrics.values()) if metrics else None
        return scorer

    def _scores(self, data: Data, metrics: Mapping[str, Loss], team: Team) -> dict[str, float]:
        scorer = self._scorer(data, metrics)
        self._compiled.settle(self._watch)
        own = [scorer.outputs(data.x), *map(np.asarray, data.arrays[1:])]
        scores = scorer(*map(np.concatenate, zip(*team.gather(own), strict=True)))
        return team.gather(scores)[0]  # unlike processors round unlike, and all must stop together


def _mean_weight(weights: ag.Array, team: Team, of: str = "") -> float:
    """The mean over all ranks. Raises if it is 0, which would pass for a loss of 0."""
    total, rows = np.sum(team.gather((weights.sum(), len(weights))), axis=0)
    if not total:
        raise ValueError(f"every row{of} has the weight 0")
    return float(total / rows)


def _is_true(answer: Any) -> bool:
    """Only True itself stops a fit: a callback that just logs may return anything by accident."""
    return answer is True or answer is np.True_
