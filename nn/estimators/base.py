"""What the classifier and the regressor share: checking data, fitting, and running the network."""

from __future__ import annotations

import warnings
from typing import Any, Self

import numpy as np
import scipy.sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

import autograd as ag
from nn import checks
from nn.data import Data, checked_weights
from nn.estimators import lbfgs
from nn.estimators.monitor import Monitor
from nn.estimators.network import Network
from nn.estimators.objective import Objective
from nn.estimators.parameters import Parameters
from nn.estimators.stochastic import EstimatorTrainer, PlainEpsilonAdam
from nn.models import MLP
from nn.optim import SGD, Optimizer
from nn.steps import DivergenceError

_ACCEPTED: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


def is_stochastic(estimator: Perceptron) -> bool:
    if estimator.solver == "lbfgs":
        raise AttributeError("partial_fit needs the solver adam or sgd, not lbfgs")
    return True


class Perceptron(Parameters, BaseEstimator):  # type: ignore[misc]
    hidden_layer_sizes: Any
    activation: Any

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Train the network: from scratch, unless `warm_start` is set.

        `X_val` and `y_val` are scored after each epoch. With `early_stopping`, they take the place
        of the split that `validation_fraction` would make.
        """
        given = [part is not None for part in (X_val, y_val, sample_weight_val)]
        if any(given) and not all(given[:2]):
            raise ValueError("a validation set needs both X_val and y_val")
        if any(given) and self.solver == "lbfgs":
            raise ValueError("lbfgs has no epochs to validate: use X_val with adam or sgd")
        validation = (X_val, y_val, sample_weight_val) if any(given) else None
        return self._fit(X, y, sample_weight, validation)

    def hidden_activations(self, X: Any) -> list[ag.Array]:
        """For each hidden layer, what its units give for each row of `X`."""
        network = self._current_network()
        return network.hidden(validate_data(self, X, reset=False, **_ACCEPTED))

    @property
    def model_(self) -> MLP:
        """The fitted network, without the output activation, for `nn.save`, `nn.to_onnx` etc."""
        return self._current_network().model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_network")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    # What the two estimators define

    def _learn_targets(self, y: Any, classes: Any) -> None:
        """Set `n_outputs_`, `out_activation_` and whatever encoding needs."""
        raise NotImplementedError

    def _encode(self, y: Any, dtype: Any) -> ag.Array:
        """The targets as the loss takes them."""
        raise NotImplementedError

    def _objective(self) -> Objective:
        raise NotImplementedError

    def _score_outputs(self, outputs: ag.Array, targets: ag.Array, weights: Any) -> float:
        """`score`, from the network's outputs and encoded targets."""
        raise NotImplementedError

    def _class_weights(self, y: Any, weights: Any, incremental: bool) -> ag.Array | None:
        return None

    def _strata(self, targets: ag.Array) -> ag.Array | None:
        return None

    # Running

    def _current_network(self) -> Network:
        """The network, with whatever the user has assigned to `coefs_` and `intercepts_`."""
        check_is_fitted(self)
        self._network.adopt("weight", self.coefs_)
        self._network.adopt("bias", self.intercepts_)
        return self._network

    def _publish_weights(self) -> None:
        self.coefs_, self.intercepts_ = self._network.arrays("weight"), self._network.arrays("bias")

    def _outputs(self, X: Any) -> ag.Array:
        network = self._current_network()
        return network.outputs(validate_data(self, X, reset=False, **_ACCEPTED))

    # Fitting

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        validation: Any = None,
        incremental: bool = False,
        classes: Any = None,
    ) -> Self:
        self._check_parameters()
        if incremental and self.early_stopping:
            raise ValueError("partial_fit does not support early_stopping=True")
        fresh = not (self.__sklearn_is_fitted__() and (self.warm_start or incremental))
        random = check_random_state(self.random_state)
        before = dict(vars(self))
        try:
            X, y = self._checked(X, y, reset=fresh)
            if fresh:
                self._learn_targets(y, classes)
                self._start(X, random)
            model, goal = self.model_, self._objective()
            data, held_out = self._data(X, y, sample_weight, incremental), None
            if validation is not None:
                X_val, y_val, weights_val = validation
                held_out = self._data(*self._checked(X_val, y_val, reset=False), weights_val)
            elif self.early_stopping and self.solver != "lbfgs":
                data, held_out = self._split(data, random)
        except Exception:  # a refused call leaves an earlier fit as it was
            self.__dict__ = before
            raise
        try:
            if self.solver == "lbfgs":
                limits = {"maxiter": self.max_iter, "maxfun": self.max_fun, "gtol": self.tol}
                self.loss_, self.n_iter_ = lbfgs.minimize(model, goal, data, self.alpha, limits)
            else:
                self._descend(goal, data, held_out, random, incremental)
        finally:
            self._publish_weights()
        return self

    def _checked(self, X: Any, y: Any, reset: bool) -> tuple[Any, Any]:
        X, y = validate_data(self, X, y, reset=reset, multi_output=True, order="C", **_ACCEPTED)
        y = y.toarray() if scipy.sparse.issparse(y) else y
        return X, column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y

    def _start(self, X: Any, random: np.random.RandomState) -> None:
        listed = self.hidden_layer_sizes
        hidden = list(listed) if np.iterable(listed) else [listed]
        hidden = [checks.count(size, "each of hidden_layer_sizes") for size in hidden]
        sizes = [X.shape[1], *hidden, self.n_outputs_]
        network = Network(sizes, self.activation, self.dropout, X.dtype, random)
        names = getattr(self, "feature_names_in_", None)
        network.model.columns = None if names is None else tuple(names)
        self._network: Network = network
        self._trainer: EstimatorTrainer | None = None
        self._publish_weights()
        self.n_layers_, self.n_iter_, self.t_, self._stalled = len(sizes), 0, 0, 0
        self.loss_curve_: list[float] = []
        self.best_loss_: float | None = None
        self.validation_scores_: Any = None
        self.validation_loss_curve_: Any = None
        self.best_validation_score_: Any = None

    def _data(self, X: Any, y: Any, weights: Any, incremental: bool = False) -> Data:
        dtype = self._network.dtype
        targets = self._encode(y, dtype)
        if weights is not None:
            weights = np.asarray(weights)
            weights = np.full(len(y), weights) if weights.ndim == 0 else weights
            weights = checked_weights(weights, "sample_weight")
            if len(weights) != len(y):
                raise ValueError(f"sample_weight has {len(weights)} entries for {len(y)} rows")
            if not weights.any():
                raise ValueError("sample_weight is zero for every row")
        by_class = self._class_weights(y, weights, incremental)
        if weights is not None or by_class is not None:
            own = np.ones(len(y)) if weights is None else weights
            weights = np.stack([own, own if by_class is None else own * by_class], 1, dtype=dtype)
        return Data(X.astype(dtype, copy=False), targets, weights)

    def _split(self, data: Data, random: np.random.RandomState) -> tuple[Data, Data]:
        parts = train_test_split(
            np.arange(len(data.y)),
            test_size=self.validation_fraction,
            random_state=random,
            stratify=self._strata(data.y),
        )
        if len(parts[1]) < 2:
            raise ValueError("The validation set is too small: raise validation_fraction")
        return data.rows(parts[0]), data.rows(parts[1])

    def _descend(
        self,
        goal: Objective,
        data: Data,
        held_out: Data | None,
        random: np.random.RandomState,
        incremental: bool,
    ) -> None:
        rows = len(data.y)
        size = 200 if self.batch_size == "auto" else int(self.batch_size)
        if size > rows and self.batch_size != "auto":
            warnings.warn(f"batch_size is clipped to the {rows} training rows", stacklevel=4)
        if self._trainer is None or not incremental:
            self._trainer = EstimatorTrainer(self._network.model, goal, self._optimizer())
        trainer = self._trainer
        trainer.goal, trainer.alpha.value, self.n_iter_ = goal, self.alpha, 0
        monitor = Monitor(self, trainer, rows, held_out)
        epochs = 1 if incremental else self.max_iter
        try:
            trainer.train(data, epochs, min(size, rows), self.shuffle, random, monitor)
        except KeyboardInterrupt:
            warnings.warn("Training interrupted by user.", stacklevel=4)
        except DivergenceError as error:
            raise ValueError(
                "the solver produced non-finite parameter weights or a non-finite loss: scale the "
                "data, or lower learning_rate_init"
            ) from error
        finally:
            monitor.restore_best()
        if self.n_iter_ == epochs and not (monitor.stopped or incremental):
            warnings.warn(
                f"Stochastic Optimizer: Maximum iterations ({epochs}) reached before the "
                "optimization converged.",
                ConvergenceWarning,
                stacklevel=4,
            )

    def _optimizer(self) -> Optimizer:
        if self.solver == "adam":
            betas = self.beta_1, self.beta_2
            return PlainEpsilonAdam(self.learning_rate_init, betas, self.epsilon)
        optimizer = SGD(self.learning_rate_init)
        # Set afterwards, since scikit-learn allows a momentum of 1, and Nesterov's with none.
        optimizer.momentum, optimizer.nesterov = float(self.momentum), bool(self.nesterovs_momentum)
        return optimizer
