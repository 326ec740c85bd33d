"""Follows one frame that Dynamo compiles, and checks its two ends."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.analysis.facts.compiles import GRADIENTS, RESULTS
from graphscope.capture.steps.instrument import Call, Live
from graphscope.execute.errors import UnrunnableError
from graphscope.model import Check
from graphscope.model.traits import GENERATES_KERNELS, TRACES
from graphscope.verify.calls.given import Given
from graphscope.verify.compiled.arguments import Arguments, Held, Modes
from graphscope.verify.compiled.batches import not_taken, placed
from graphscope.verify.compiled.eager import EagerFrame, Traced, check_frame
from graphscope.verify.compiled.examples import arguments_of, inputs_of, weight_positions
from graphscope.verify.compiled.final import Compiled, check_compiled
from graphscope.verify.compiled.graph_copy import GraphCopy
from graphscope.verify.compiled.kernels import Generated
from graphscope.verify.compiled.launch import NO_BACKWARD
from graphscope.verify.compiled.other_inputs import Trial, trials
from graphscope.verify.compiled.verdict import not_checked
from graphscope.verify.values.gradients import input_names

_BREAKS = "its code goes on after a graph break, and may do there what a check must not repeat"
_UNDER_MODE = "it was called under a mode of torch's, such as a default device"
_NO_CALL = "it was compiled ahead of any call"
_RESUMED = "the frame begins after a graph break, so a batch does not hold its inputs"
_STOPPED = "the checks ended at an earlier call"


class _DynamoGraph:
    """Taken before the backend edits it."""

    def __init__(self, call: Call, after: Live) -> None:
        module = after.target
        self.step = call.index
        self.examples = call.examples
        self.snapshot = after.snapshot
        self.graph = GraphCopy(module)
        self.breaks: bool = module.compile_subgraph_reason.graph_break
        self.global_name: str = module.meta["backend_id"]

    @property
    def inputs(self) -> list[Any]:
        return inputs_of(self.snapshot, self.examples)


class FrameChecks:
    def __init__(self, call: Call, given: Given) -> None:
        """As the frame begins, when torch's modes are still those of the user's call."""
        self.step = call.index
        self._given = given
        self._modes = Modes.current()
        self._is_under_mode = torch._C._len_torch_function_stack() > 0
        self._eager = EagerFrame(**call.kwargs) if call.kwargs else None
        self._dynamo: _DynamoGraph | None = None
        self._backend_step = call.index
        self._input_names: list[str] = []
        self._function: Any = None
        self._generated: list[Generated] = []
        self._owes_gradients: Compiled | None = None

    def closed(self, call: Call, after: Live | None, result: Any) -> list[Check]:
        """For the frame's step and each step inside it. After a restart, the last graph counts."""
        if call.index == self.step:
            try:
                # Without a result, Dynamo has given up on the frame.
                return [] if result is None else self._check_ends(result)
            finally:
                self.let_go()
        if GENERATES_KERNELS in call.traits and after is not None:
            code = Generated.of(call.index, call.args[0], after.snapshot, result, self._input_names)
            self._generated.append(code)
        elif call.parent == self.step and TRACES in call.traits and after is not None:
            self._dynamo, self._function = _DynamoGraph(call, after), None
            self._input_names = input_names(after.snapshot)
        elif call.parent == self.step and callable(result):
            self._backend_step, self._function = call.index, result
        return []

    def check_gradients(self, last_chance: bool) -> list[Check]:
        """They wait for the backward graph, which is compiled in the user's first `backward()`."""
        if self._owes_gradients is None:
            return []
        checks = check_compiled(self._owes_gradients, GRADIENTS)
        if checks[0].detail == NO_BACKWARD and not last_chance:
            return []
        self._owes_gradients = None
        self.let_go()
        return checks

    def let_go(self) -> None:
        """Of the user's objects, but for what the check of the gradients needs."""
        self._dynamo = self._eager = self._function = None
        if self._owes_gradients is None:
            self._generated = []

    def _check_ends(self, result: Any) -> list[Check]:
        dynamo = self._dynamo
        if dynamo is None or self._function is None:
            return []
        first = Check(dynamo.step, "eager", "not checked", inputs="the example")
        try:
            arguments = arguments_of(dynamo.graph, dynamo.snapshot, dynamo.examples, self._modes)
        except UnrunnableError as error:
            last = Check(self._backend_step, "final", "not checked", part=RESULTS)
            self._refuse_batches(error.reason)
            return [not_checked(first, error), not_checked(last, error)]
        try:
            first = self._check_first_end(first, dynamo, arguments, result)
        except UnrunnableError as error:
            first = not_checked(first, error)
        tried = trials(
            arguments, dynamo.graph.placeholders, self._batches(dynamo), self._passed(dynamo)
        )
        compiled = Compiled(
            self._backend_step, dynamo.graph, self._function, tried, self._generated
        )
        if _has_gradients(dynamo.graph, arguments):
            self._owes_gradients = compiled
        checks = check_compiled(compiled, RESULTS)
        return [first, *checks, *self._account_for_batches(tried, checks)]

    def _check_first_end(
        self, owed: Check, dynamo: _DynamoGraph, arguments: Arguments, result: Any
    ) -> Check:
        if self._eager is None:
            raise UnrunnableError(_NO_CALL)
        if dynamo.breaks:
            raise UnrunnableError(_BREAKS)
        if self._is_under_mode:
            raise UnrunnableError(_UNDER_MODE)
        code = result.guarded_code.code
        traced = Traced(code, dynamo.graph, dynamo.global_name, dynamo.inputs, arguments)
        return check_frame(owed, self._eager, traced)

    def _passed(self, dynamo: _DynamoGraph) -> list[int]:
        """The positions of the graph's inputs that are the call's own tensors, and no weights."""
        if self._eager is None:
            return []
        leaves = pytree.tree_leaves((self._eager.args, self._eager.kwargs))
        passed = {id(leaf) for leaf in leaves if torch.is_tensor(leaf)}
        positions = (n for n, value in enumerate(dynamo.inputs) if id(value) in passed)
        weights = weight_positions(dynamo.snapshot)
        return [position for position in positions if position not in weights]

    def _batches(self, dynamo: _DynamoGraph) -> dict[str, dict[int, torch.Tensor]]:
        """By their names, those that the frame's function could be called with."""
        if self._eager is None:
            self._refuse_batches(_NO_CALL)
            return {}
        if self._eager.is_resumed:
            return {}
        found = {}
        for batch in self._given.data:
            try:
                found[batch.name] = placed(batch, self._eager, dynamo.inputs)
            except UnrunnableError as error:
                self._given.note_refused(batch, error.reason)
        return found

    def _refuse_batches(self, reason: str) -> None:
        for batch in self._given.data:
            self._given.note_refused(batch, reason)

    def _account_for_batches(self, tried: Sequence[Trial], checks: Sequence[Check]) -> list[Check]:
        """Notes what became of each. Another frame may still take one that this frame did not."""
        if self._given.data and self._eager is not None and self._eager.is_resumed:
            self._refuse_batches(_RESUMED)
            owed = Check(self._backend_step, "final", "not checked", _RESUMED, part=RESULTS)
            return [replace(owed, inputs="the batches of data=")]
        for batch in self._given.data:
            if any(check.inputs == batch.name for check in checks):
                self._given.note_used([batch])
            elif any(trial.words == batch.name for trial in tried):
                self._given.note_refused(batch, _STOPPED)
            else:
                self._given.note_refused(batch, not_taken(batch))
        return []


def _has_gradients(graph: GraphCopy, arguments: Arguments) -> bool:
    has_leaf = any(isinstance(value, Held) and value.requires_grad for value in arguments.values)
    return has_leaf and bool(graph.differentiable_results)
