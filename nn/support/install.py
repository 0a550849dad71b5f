"""Refuses to import next to HIPS autograd, whose package has the same name as this project's."""

import importlib.util
import os

_spec = importlib.util.find_spec("autograd")
for _folder in (_spec and _spec.submodule_search_locations) or ():
    if os.path.exists(os.path.join(_folder, "differential_operators.py")):
        raise ImportError(
            f"{_folder} holds files of HIPS autograd, an unrelated project that is also imported "
            "as `autograd`. The two cannot share an environment: install gradtable in a new one, "
            "or run `pip uninstall autograd gradtable` and install gradtable again"
        )
