"""The parameters that both estimators have, and their checks."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from nn.support import checks


@dataclass(repr=False, eq=False, kw_only=True)
class Parameters:
    solver: str = "adam"
    alpha: float = 1e-4
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 1e-3
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Any = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    dropout: Any = 0.0

    def _check_parameters(self) -> None:
        checks.choice(self.solver, dict.fromkeys(["adam", "sgd", "lbfgs"]), "solver")
        modes = dict.fromkeys(["constant", "invscaling", "adaptive"])
        checks.choice(self.learning_rate, modes, "learning_rate")
        for name in ["alpha", "power_t", "tol"]:
            checks.number(getattr(self, name), name)
        for name in ["learning_rate_init", "epsilon"]:
            checks.positive(getattr(self, name), name)
        for name in ["validation_fraction", "beta_1", "beta_2"]:
            checks.number(getattr(self, name), name, below=1)
        checks.number(self.momentum, "momentum", below=math.nextafter(1, 2))
        special = {"batch_size": "auto", "n_iter_no_change": math.inf}
        for name in ["max_iter", "max_fun", *special]:
            if name not in special or getattr(self, name) != special[name]:
                checks.count(getattr(self, name), name)
        for name in ["shuffle", "warm_start", "nesterovs_momentum", "early_stopping"]:
            if not isinstance(getattr(self, name), bool | np.bool_):
                raise TypeError(f"{name} must be True or False, not {getattr(self, name)!r:.80}")
        if self.solver == "lbfgs" and np.any(self.dropout):
            raise ValueError("lbfgs needs a loss that is not random: use dropout with adam or sgd")
