"""The recipe for each op that has one. A joint op is listed by its own class."""

from __future__ import annotations

from autograd.compiler.plan.buffering import Recipe
from autograd.compiler.routines import linalg, recurrence, sorting
from autograd.graph import Op

RECIPES: dict[type[Op], Recipe] = {
    **linalg.RECIPES,
    **recurrence.RECIPES,
    **sorting.RECIPES,
}
