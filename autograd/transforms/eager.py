"""The trace of a derivative, which serves one call.

So its function may look at values (`values.py`). But it is traced on every call, so that must be
quick (`replay.py`).
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from autograd import trees
from autograd.core.taping import taping
from autograd.core.walks import oldest
from autograd.graph import Node
from autograd.transforms import values
from autograd.transforms.programs import Derive, program_for
from autograd.transforms.replay import History, Recorder, Replayer, histories
from autograd.transforms.tracing import Trace, call_traced, tracing


class EagerTrace(Trace):
    """`likeness` is equal for calls that will probably build the same graph and derive the same.

    With one, the function that is called must return all that `finish` will be given.
    """

    def __init__(self, *arguments: Any, likeness: Hashable = None) -> None:
        super().__init__(*arguments)
        enclosing = values.current.get()
        self.known, self._is_first = enclosing or values.Values(), enclosing is None
        self._likeness = None if tracing.get() else likeness
        self._history: History | None = None
        self._whole: Recorder | Replayer | None = None  # if it lasted to the end of the function

    def node_for(self, value: Any, floating: bool = False) -> Node:
        if (node := super().node_for(value, floating)).inputs:
            self.known.wrt.add(node)
        return node

    def continue_from(self, earlier: EagerTrace) -> None:
        """For more work on the nodes of a trace that has been finished."""
        self.values.update(earlier.values)
        self.symbolic |= earlier.symbolic
        self.known, self._is_first = earlier.known, False

    def call_once(self, call: Callable[[], Any]) -> Any:
        """`call()`, for a graph that serves only these arguments."""
        self.known.arrays.update(self.values)  # type: ignore[arg-type]
        own = None
        if self._likeness is not None and not self.symbolic:
            self._likeness = self._likeness, *[(x.shape, x.dtype) for x in self.values.values()]
            self._history = histories.get(self._likeness)
            own = self._history and self._history.follower(oldest(self.values))
        if (tape := own or taping.get()) and tape.live:
            tape.arguments(self.values)
        tokens = values.current.set(self.known), taping.set(tape)
        try:
            traced = call_traced(call)
            if own and own.live:
                traced = self._end_of(own, traced)
            return traced
        finally:
            values.current.reset(tokens[0])
            taping.reset(tokens[1])
            if own:
                own.close()

    def _end_of(self, tape: Recorder | Replayer, traced: Any) -> Any:
        """The last step of a tape: which nodes were returned, and in what containers."""
        structure, leaves = _taken_apart(traced)
        recorded: list[Node] = []  # a recorder has constants of its own
        tape.apply(lambda _, *nodes: recorded.extend(nodes), ("end", structure), leaves)
        self._whole = tape if tape.live and not self.known.looked else None
        return trees.with_leaves(traced, recorded) if recorded else traced

    def finish(self, traced: Any, derive: Derive, recipe: Hashable = None) -> Any:
        if self._history and type(self._whole) is Replayer:
            self._history.note_success()
            program, inputs = self._whole.program_and_inputs()
            return program.run(self._arrays_for(inputs))
        if (tape := taping.get()) is None or not tape.live:
            return self._results(traced, derive, recipe, [*self.values.values()])

        # On the tape of an enclosing derivative this is one step, which saves its sweep.
        structure, leaves = _taken_apart(traced)
        operands = [*leaves, *self.values, *self.values.values()]

        def build(_: Any, *given: Any) -> Any:
            arguments = given[len(given) - len(self.values) :]
            return self._results(trees.with_leaves(traced, given), derive, recipe, arguments)

        return tape.apply(build, (recipe, self.symbolic, structure), operands)

    def _results(self, traced: Any, derive: Derive, recipe: Hashable, given: Sequence[Any]) -> Any:
        known = self.known
        if (order := self.order_if_closed(traced)) is None:
            if self._is_first and known.decisive_draw is not None:
                raise TypeError(
                    f"Python used the value of {known.decisive_draw}, which is random, but the "
                    "result is a graph, which draws afresh in each run. Choose with ag.where or "
                    "ag.cond, or pass the variables that the function uses as arrays"
                )
            results, copies = self._as_graph(derive(traced), given)
            known.carry_over(copies if known.looked else {})
            if self._history:
                self._history.give_up()
            return results

        # What decided a branch is not computed again, which might round another way.
        decided = known.settled(order)
        recorder = self._whole if isinstance(self._whole, Recorder) else None
        fed = recorder.fed() if recorder else decided
        program, inputs = program_for(traced, order, derive, recipe, fed)
        if program.is_kept and self._likeness is not None and not known.looked:
            if self._history is None or self._history.given_up:
                History(self._likeness).keep()
            elif recorder:
                self._history.keep_tape(recorder, program, inputs)
        leaves = iter(self._arrays_for([x for x in inputs if x not in decided]))
        results = program.run([known.arrays[x] if x in decided else next(leaves) for x in inputs])
        if self._is_first and known.looked:
            known.move_streams_on()
        return results


def _taken_apart(traced: Any) -> tuple[Hashable, list[Node]]:
    """The structure of the containers, and the nodes in them."""
    leaves: list[Node] = []

    def noted(leaf: Node) -> type:
        leaves.append(leaf)
        return Node

    return trees.structure(traced, noted), leaves
