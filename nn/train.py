"""The training loop."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, TypeVar, cast

import numpy as np

import autograd as ag
from nn import checks, losses, teaching
from nn.data import Batches, Data, checked_data
from nn.epochs import UNLIMITED, array_epochs, check_stream, stream_epochs
from nn.history import History, Progress
from nn.module import Module, Structure
from nn.optim import Adam, Optimizer, trainable_variables, vanished
from nn.scoring import Loss, Scorer, apply_loss, named_loss, named_metrics, placeholders
from nn.steps import Step
from nn.stopping import Stopping
from nn.tables import column_names, is_numbered
from nn.team import Ranks, Team, team_of

Method = TypeVar("Method", bound=Callable[..., Any])
_MOST_SCORERS = 16  # a metric that is made anew for each call would otherwise be kept for good


def _as_a_team(method: Method) -> Method:
    @functools.wraps(method)
    def together(trainer: Trainer, *arguments: Any, **options: Any) -> Any:
        with trainer._team.together():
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
    _compiled: _Compiled
    _step_class: ClassVar[type[Step]] = Step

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
        with contextlib.suppress(AttributeError):
            del self._compiled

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

        It runs for `epochs` or `steps`, whichever ends first, and for one epoch if given neither.
        A `batch_size` of None is the whole data set. `validation` is (x, y) or (x, y, weights),
        scored after each epoch by the loss and `metrics`. Training ends early when an epoch's loss
        is under `target_loss`, after `patience` epochs that gain no more than `min_improvement`,
        or when `callback(trainer, history)` returns True. With `patience`, the best weights are
        kept. A second call continues the first, and returns the history of its own epochs.
        """
        if epochs is None:
            epochs = 1 if steps is None else UNLIMITED
        epochs = checks.count(epochs, "epochs", least=0)
        steps = UNLIMITED if steps is None else checks.count(steps, "steps", least=0)
        stopping = Stopping(self._learned, target_loss, patience, min_improvement)
        metrics = named_metrics(metrics)
        if callback is not None and not callable(callback):
            raise TypeError(f"callback must be a function, not {callback!r:.80}")
        watched = validation is not None or callback is not None or stopping.has_rules
        team, parameters = self._team, self.model.parameters().values()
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

        if y is None:
            total = check_stream(x, epochs, steps, sample_weights)
        else:
            data = self._training_data(x, y, sample_weights, class_weights)
            size = None if batch_size is None else checks.count(batch_size, "batch_size")
            team.arrange(self.batches, len(data.y), size, bool(shuffle))
            first, later = self.batches.left_in_epoch, self.batches.per_epoch
            total = min(steps, max(0, first + (epochs - 1) * later))
            if total and later == 1 and validation is None:
                self._step(data, False)  # building it finds the loss's variables
                stopping.credit_earlier_weights()
        held_out = self._held_out(validation, metrics)

        history = History()
        with contextlib.closing(Progress(progress and team.rank == 0, total)) as bar:
            if y is None:
                checked = functools.partial(self._streamed_batch, class_weights)
                source = stream_epochs(self._step, self.batches, x, checked, epochs, steps, bar)
            else:
                at_once = functools.partial(self._epochs_at_once, watched)
                source = array_epochs(self._step, self.batches, data, total or 0, at_once, bar)
            for means in source:
                scores = {} if held_out is None else self._scores(held_out, metrics, team)
                history.record(means, scores)
                self.history.record(means, scores)
                history.stopped = stopping.reason(history)
                if callback is not None and any(team.gather(_is_true(callback(self, history)))):
                    history.stopped = history.stopped or "callback"
                if history.stopped:
                    break
        history.stopped = history.stopped or ("steps" if bar.steps == steps else "epochs")
        stopping.restore_best()
        return history

    def evaluate(self, x: Any, y: Any, metrics: Any = (), weights: Any = None) -> dict[str, float]:
        """The "loss" and each of `metrics` on this data, with dropout off."""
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
            if self.strengths[name].value:
                size = penalty(self.model)
                penalised = penalised + ag.cast(self.strengths[name], size.dtype) * size
        return penalised, loss

    def updates(self, objective: ag.Node) -> dict[ag.Variable, ag.Node]:
        """What one step changes. Subclasses may alter the gradients on their way."""
        variables = trainable_variables(objective)
        gradients = ag.gradients(objective, variables)
        updates = self.optimizer.apply(dict(zip(variables, gradients, strict=True)))
        if self.l2:
            updates |= {variable: vanished(updates[variable]) for variable in variables}
        return updates

    def __getstate__(self) -> dict[str, Any]:
        return vars(self)

    def _learned(self) -> list[ag.Variable]:
        """The model's parameters, and whatever else the steps train: the loss may have its own."""
        others = [variable for variable in self._cache().variables if variable.trainable]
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
        data = self._checked_tuple(batch, f"batch {position}", class_weights)
        self._note_columns(*batch[:2])
        return data

    def _note_columns(self, x: Any, y: Any) -> None:
        model = self.model
        if (names := column_names(x)) and is_numbered(model.columns or ()):
            vars(model)["columns"] = names
        if (names := column_names(y)) and not (is_numbered(names) and model.target_columns):
            vars(model)["target_columns"] = names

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

    def _cache(self) -> _Compiled:
        if not (hasattr(self, "_compiled") and self._compiled.structure.holds()):
            self._compiled = _Compiled(self)
        return self._compiled

    def _step(self, data: Data, gather: bool) -> Step:
        cache = self._cache()
        step = cache.steps.get(self._step_key(data, gather))
        if step is None:
            step = self._build_step(data, gather)
            cache.steps[self._step_key(data, gather)] = step
            cache.watch(self)  # the optimiser has made its state
        return step

    def _step_key(self, data: Data, gather: bool) -> Any:
        trainable = tuple([variable.trainable for variable in self._compiled.variables])
        penalties = tuple([bool(strength.storage) for strength in self.strengths.values()])
        return data.signature, gather, trainable, penalties

    def _build_step(self, data: Data, gather: bool) -> Step:
        inputs = placeholders(data)
        rows = ag.placeholder((None,), "int64", "rows") if gather else None
        batch = [whole if rows is None else whole[rows] for whole in inputs]
        objective, loss = self.objective(*batch)
        teaching.teach(objective, trainable_variables(objective))
        objective, loss = self._with_own_streams((objective, loss))
        used = [node for node in ag.topological_order(objective) if isinstance(node, ag.Variable)]
        self._compiled.variables |= dict.fromkeys(used)
        team, counter = self._team, self.optimizer.steps
        if isinstance(team, Ranks):
            from nn.shared_step import SharedStep  # it imports mpi4py

            return SharedStep(team, inputs, rows, objective, loss, self.updates, counter)
        updates = self.updates(objective)
        function = ag.function(inputs if rows is None else [*inputs, rows], loss, updates)
        return self._step_class(function, rows, [*updates, *self.streams], counter)

    def _with_own_streams(self, nodes: Any) -> Any:
        """The graph on the trainer's random streams, which outlast rebuilding and saving."""
        found = [node for node in ag.topological_order(nodes) if isinstance(node, ag.RandomState)]
        self.streams += found[len(self.streams) :]
        return ag.substitute(nodes, dict(zip(found, self.streams, strict=False)))

    def _scorer(self, data: Data, metrics: Mapping[str, Loss], retraining: bool = False) -> Scorer:
        scorers = self._cache().scorers
        named = tuple([(name, id(metric)) for name, metric in metrics.items()])
        key = data.signature, named, retraining or self.model.trained_kind
        if key not in scorers:
            if len(scorers) >= _MOST_SCORERS:
                scorers.clear()
            scorers[key] = Scorer(self.model, {"loss": self.loss, **metrics}, data, retraining)
        return scorers[key]

    def _scores(self, data: Data, metrics: Mapping[str, Loss], team: Team) -> dict[str, float]:
        scorer = self._scorer(data, metrics)
        own = [scorer.outputs(data.x), *map(np.asarray, data.arrays[1:])]
        scores = scorer(*map(np.concatenate, zip(*team.gather(own), strict=True)))
        return team.gather(scores)[0]  # unlike processors round unlike, and all must stop together


class _Compiled:
    """A trainer's compiled functions, for as long as its model, loss and optimiser stay as is."""

    def __init__(self, trainer: Trainer) -> None:
        self.steps: dict[Any, Step] = {}
        self.scorers: dict[Any, Scorer] = {}
        #: What the steps read, the loss's own variables too. Any of them may be frozen or thawed.
        self.variables: dict[ag.Variable, None] = {}
        self.watch(trainer)

    def watch(self, trainer: Trainer) -> None:
        self.structure = Structure([vars(trainer), vars(trainer.optimizer)])


def _mean_weight(weights: ag.Array, team: Team, of: str = "") -> float:
    """The mean over all ranks. Raises if it is 0, which would pass for a loss of 0."""
    total, rows = np.sum(team.gather((weights.sum(), len(weights))), axis=0)
    if not total:
        raise ValueError(f"every row{of} has the weight 0")
    return float(total / rows)


def _is_true(answer: Any) -> bool:
    """Only True itself stops a fit: a callback that just logs may return anything by accident."""
    return answer is True or answer is np.True_
