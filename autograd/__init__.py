"""Automatic differentiation on explicit graphs, compiled to native code."""

from autograd import numpy_functions, trees
from autograd.arrays import Array, as_array
from autograd.backward import GradTable, grad_table, gradients
from autograd.check import *
from autograd.compiler.describe import PlanStep
from autograd.export import to_networkx
from autograd.function import Function, function
from autograd.graph import Constant, Leaf, Node, Op, as_node, substitute, topological_order
from autograd.interpreter import evaluate
from autograd.leaves import Placeholder, Variable, constant, placeholder, variable
from autograd.nan import NonFinite, find_nan
from autograd.ops import *
from autograd.provenance import scope
from autograd.serialize import *
from autograd.shapes import Shape, ShapeError
from autograd.threads import get_num_threads, set_num_threads
from autograd.transforms import grad, hessian, jacobian, jit, jvp, value_and_grad, vjp, vmap
