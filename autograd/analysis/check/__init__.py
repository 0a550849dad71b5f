"""Backprop held against finite differences."""

from autograd.analysis.check.checker import check_gradients, finite_differences
from autograd.analysis.check.report import GradientReport

__all__ = ["GradientReport", "check_gradients", "finite_differences"]
