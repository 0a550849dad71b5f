"""The ops, one file per family. Each op's shape rule, value and derivative stand together."""

import types
import typing

from autograd.ops import stats as stats
from autograd.ops.activations import *
from autograd.ops.arithmetic import *
from autograd.ops.axes import *
from autograd.ops.contraction import *
from autograd.ops.counting import *
from autograd.ops.covariance import *
from autograd.ops.creation import *
from autograd.ops.cumulative import *
from autograd.ops.editing import *
from autograd.ops.elementwise import *
from autograd.ops.exponential import *
from autograd.ops.floats import *
from autograd.ops.indexing import *
from autograd.ops.joining import *
from autograd.ops.joint import *
from autograd.ops.linalg import *
from autograd.ops.logic import *
from autograd.ops.missing import *
from autograd.ops.polynomials import *
from autograd.ops.products import *
from autograd.ops.quantiles import *
from autograd.ops.random import *
from autograd.ops.rearranging import *
from autograd.ops.reduce import *
from autograd.ops.samples import *
from autograd.ops.selection import *
from autograd.ops.shape import *
from autograd.ops.sorting import *
from autograd.ops.special import *
from autograd.ops.statistics import *
from autograd.ops.trigonometric import *
from autograd.ops.windows import *

if not typing.TYPE_CHECKING:  # what the families list, without the families themselves
    __all__ = [
        name
        for name, value in globals().items()
        if not name.startswith("_") and not isinstance(value, types.ModuleType)
    ] + ["stats"]
