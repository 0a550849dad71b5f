"""Automatic differentiation on explicit graphs, compiled to native code."""

from autograd.compiler.cache import source  # first, before any other file is read

# isort: split
import importlib as _importlib
import typing as _typing

# "name as name" tells type checkers that a name is public.
from autograd import trees as trees
from autograd.backward import GradTable as GradTable
from autograd.backward import grad_table as grad_table
from autograd.backward import gradients as gradients
from autograd.compiler.run.availability import has_compiler as has_compiler
from autograd.core.arrays import Array as Array
from autograd.core.arrays import as_array as as_array
from autograd.core.collector import collector_paused as collector_paused
from autograd.core.leaves import Placeholder as Placeholder
from autograd.core.leaves import Variable as Variable
from autograd.core.leaves import constant as constant
from autograd.core.leaves import placeholder as placeholder
from autograd.core.leaves import variable as variable
from autograd.core.precision import precision as precision
from autograd.core.provenance import scope as scope
from autograd.core.shapes import Shape as Shape
from autograd.core.shapes import ShapeError as ShapeError
from autograd.core.structure import fingerprint as fingerprint
from autograd.core.walks import substitute as substitute
from autograd.core.walks import topological_order as topological_order
from autograd.function import Function as Function
from autograd.function import function as function
from autograd.function import load_compiler as load_compiler
from autograd.graph import Constant as Constant
from autograd.graph import Leaf as Leaf
from autograd.graph import Node as Node
from autograd.graph import Op as Op
from autograd.graph import as_node as as_node
from autograd.loops import *
from autograd.ops import *
from autograd.ops import numpy_functions  # for NumPy's dispatch on nodes
from autograd.ops.state import state_updates as state_updates
from autograd.ops.state import updating as updating
from autograd.ops.state import without_updates as without_updates
from autograd.rewrite.stabilise import Stabiliser as Stabiliser
from autograd.runtime.backend import PlanStep as PlanStep
from autograd.runtime.interpreter import evaluate as evaluate
from autograd.runtime.kept import Kept as Kept
from autograd.runtime.threads import get_num_threads as get_num_threads
from autograd.runtime.threads import set_num_threads as set_num_threads
from autograd.transforms import *

#: What most programs never use is loaded when it is first named.
_ON_USE = dict.fromkeys(["Form", "from_data", "to_data"], "autograd.files") | dict.fromkeys(
    [
        *("BenchmarkReport", "BenchmarkSeries", "benchmark_gradients", "Formula", "formula"),
        *("GradientReport", "check_gradients", "finite_differences"),
        *("NonFinite", "find_nan", "to_networkx"),
    ],
    "autograd.analysis",
)

if _typing.TYPE_CHECKING:
    from autograd.analysis import *
    from autograd.files import *
else:
    __all__ = [name for name in (*globals(), *_ON_USE) if not name.startswith("_")]

    def __getattr__(name):
        if name not in _ON_USE:
            raise AttributeError(f"module 'autograd' has no attribute {name!r}")
        return globals().setdefault(name, getattr(_importlib.import_module(_ON_USE[name]), name))

    def __dir__():
        return [*{*globals(), *_ON_USE}]
