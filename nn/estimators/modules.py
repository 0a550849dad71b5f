"""Any module as an estimator, for cross-validation, searches and pipelines."""

from __future__ import annotations

import copy
import functools
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

import autograd as ag
from nn import losses
from nn.data import labels
from nn.data.cells import is_frame
from nn.data.inputs import readers_in
from nn.data.rows import check_labels, checked_weights
from nn.estimators.classifier import class_weights_of
from nn.layers.module import Module
from nn.optim.optimizers import Adam
from nn.outputs import kinds
from nn.outputs.classes import class_numbers, width_of
from nn.training.trainer import Trainer

_OPTION = "module__"


@dataclass(repr=False, eq=False)
class ModuleEstimator(BaseEstimator):  # type: ignore[misc]
    """
    module : nn.Module, or a function of (X, outputs) that returns one
        Each fit trains a copy of the module, or a new one that is made for its own rows. A search
        reaches the function's keywords as `module__name`.
    loss, optimizer, l1, l2
        As for `nn.Trainer`. The optimiser is copied, and is Adam by default.
    learning_rate : float, schedule or None, default=None
        Replaces the optimiser's own.
    epochs, batch_size, validation, patience
        As for `Trainer.fit`. `validation` is a share of the rows.
    random_state : int, RandomState or None, default=None
        Fixes the shuffling and the rows that are held out. The module has its own seed.
    """

    module: Any
    _: KW_ONLY
    loss: Any = None
    optimizer: Any = None
    learning_rate: Any = None
    epochs: int = 100
    batch_size: int | None = 32
    validation: float | None = None
    patience: int | None = None
    l1: float = 0.0
    l2: float = 0.0
    random_state: Any = None

    def set_params(self, **params: Any) -> Self:
        options = {name: params.pop(name) for name in [*params] if name.startswith(_OPTION)}
        super().set_params(**params)
        if options:
            if isinstance(self.module, Module):
                raise ValueError(f"to set {', '.join(options)}, make module a function")
            keywords = {name.removeprefix(_OPTION): value for name, value in options.items()}
            self.module = functools.partial(self.module, **keywords)
        return self

    @property
    def model_(self) -> Module:
        """The trained module."""
        check_is_fitted(self)
        return self._model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_model")

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        fitted = copy.copy(self)  # so that a fit which fails changes nothing
        given = y, sample_weight
        if is_frame(X):  # it may hold text and gaps, for the module's encoder
            X, y = validate_data(fitted, X, y, skip_check_array=True)
        else:
            X, y = validate_data(fitted, X, y, allow_nd=True, multi_output=True)
        if sample_weight is not None:
            sample_weight = checked_weights(np.asarray(sample_weight), "sample_weight")
            if not sample_weight.any():
                raise ValueError("sample_weight is zero for every row")
        targets, outputs, weights = fitted._encode(y, sample_weight)
        model = self._new_module(X, outputs)
        check_labels(model, X, *given)
        model.classes = None
        optimizer = Adam() if self.optimizer is None else copy.deepcopy(self.optimizer)
        if self.learning_rate is not None:
            optimizer.lr = copy.deepcopy(self.learning_rate)
        seed = check_random_state(self.random_state).randint(2**31)
        loss = self._default_loss if self.loss is None else self.loss
        trainer = Trainer(model, loss, optimizer, seed, l1=self.l1, l2=self.l2)
        fitted.history_ = trainer.fit(
            X,
            targets,
            self.epochs,
            self.batch_size,
            validation=self.validation,
            progress=False,
            patience=self.patience,
            sample_weights=weights,
        )
        fitted._adopt(model, X)
        self.__dict__ = fitted.__dict__
        return self

    def _new_module(self, X: Any, outputs: int) -> Module:
        if isinstance(self.module, Module):
            return copy.deepcopy(self.module)
        model = self.module(X, outputs) if callable(self.module) else None
        if not isinstance(model, Module):
            raise TypeError(
                "module must be an nn.Module, or a function of (X, outputs) that returns one, "
                f"not {self.module!r:.80}"
            )
        return copy.deepcopy(model)  # the function may return the same layers for every fold

    def _adopt(self, model: Module, X: Any) -> None:
        self._model, self._reads_tables = model, bool(readers_in(model))

    def _rows(self, X: Any) -> Any:
        check_is_fitted(self)
        return X if self._reads_tables else validate_data(self, X, reset=False, allow_nd=True)

    def _encode(self, y: Any, weights: ag.Array | None) -> tuple[Any, int, ag.Array | None]:
        """The targets, the number of outputs that they need, and the rows' weights."""
        raise NotImplementedError

    @staticmethod
    def _default_loss(output: ag.Node, y: ag.Node, weights: Any = None) -> ag.Node:
        raise NotImplementedError


@dataclass(repr=False, eq=False)
class ModuleClassifier(ClassifierMixin, ModuleEstimator):  # type: ignore[misc]
    """Trains a module with an output for each class. Two classes may share one output.

    class_weight : dict, "balanced" or None, default=None
        Scales the loss of each class's rows.
    """

    __doc__ += ModuleEstimator.__doc__ or ""
    _: KW_ONLY
    class_weight: Any = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new copy of the module."""
        return self._fit(X, y, sample_weight)

    def predict(self, X: Any) -> Any:
        """The likeliest class of each row."""
        return self.model_.predict_classes(self._rows(X))

    def predict_proba(self, X: Any) -> Any:
        """The probability of each of `classes_`, for each row."""
        shares = self.model_.predict_proba(self._rows(X))
        return shares if shares.shape[1:] > (1,) else np.column_stack([1 - shares, shares])

    def output_nodes(self, output: ag.Node) -> dict[str, ag.Node]:
        """What `nn.to_onnx` can export, from the output of `model_`."""
        nodes = {"output": output, "label": class_numbers(output, True)}
        shares = kinds.as_probabilities(output)
        both = ag.stack([1 - ag.ravel(shares), ag.ravel(shares)], axis=1)
        return nodes | {"probabilities": both if width_of(output) == 1 else shares}

    def _encode(self, y: Any, weights: ag.Array | None) -> tuple[Any, int, ag.Array | None]:
        if (cells := labels.text_cells(y, "y")) is not None:
            labels.refuse_gaps(cells)
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if names := labels.names_in(self.classes_):
            labels.refuse_slips(names, "number the classes with a LabelEncoder")
        if len(self.classes_) < 2:
            raise ValueError(f"y has only one class, {self.classes_[0]!r}")
        if self.class_weight is not None:
            if isinstance(self.class_weight, str) and self.class_weight == "balanced":
                by_class = compute_sample_weight("balanced", numbers)
            else:
                by_class = class_weights_of(self.class_weight, self.classes_, y)
            weights = by_class if weights is None else weights * by_class
        return numbers, len(self.classes_), weights

    def _adopt(self, model: Module, X: Any) -> None:
        first = model.predict(X[:1])
        labels.check_count([*map(str, self.classes_)], first[0].size)
        model.classes = self.classes_
        super()._adopt(model, X)

    @staticmethod
    def _default_loss(output: ag.Node, y: ag.Node, weights: Any = None) -> ag.Node:
        loss = losses.binary_cross_entropy if width_of(output) == 1 else losses.cross_entropy
        return loss(output, y, weights)


@dataclass(repr=False, eq=False)
class ModuleRegressor(RegressorMixin, ModuleEstimator):  # type: ignore[misc]
    """Trains a module with an output for each target, by the mean squared error by default."""

    __doc__ += ModuleEstimator.__doc__ or ""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Train a new copy of the module."""
        return self._fit(X, y, sample_weight)

    def predict(self, X: Any) -> Any:
        """A vector for one target; for several, a column for each."""
        return self._shaped(self.model_.predict(self._rows(X)))

    def output_nodes(self, output: ag.Node) -> dict[str, ag.Node]:
        """What `nn.to_onnx` can export, from the output of `model_`."""
        return {"output": self._shaped(output)}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    @staticmethod
    def _default_loss(output: ag.Node, y: ag.Node, weights: Any = None) -> ag.Node:
        return losses.mse(output, y, weights)

    def _shaped(self, output: Any) -> Any:
        return output[:, 0] if output.shape[1:] == (1,) else output

    def _encode(self, y: Any, weights: ag.Array | None) -> tuple[Any, int, ag.Array | None]:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        return y, y[0].size, weights
