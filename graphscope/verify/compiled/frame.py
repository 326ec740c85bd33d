"""Follows one frame that Dynamo compiles, and checks its two ends."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.analysis.facts.compiles import GRADIENTS, RESULTS
from graphscope.capture.steps.instrument import Call, Live
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.model import Check
from graphscope.model.traits import GENERATES_KERNELS, TRACES
from graphscope.verify.compiled.arguments import Arguments, Held, Modes
from graphscope.verify.compiled.eager import EagerFrame, Traced, check_frame
from graphscope.verify.compiled.examples import arguments_of, inputs_of
from graphscope.verify.compiled.final import Compiled, check_compiled
from graphscope.verify.compiled.graph_copy import GraphCopy
from graphscope.verify.compiled.kernels import Generated
from graphscope.verify.compiled.launch import NO_BACKWARD
from graphscope.verify.compiled.other_inputs import trials
from graphscope.verify.compiled.verdict import not_checked

_BREAKS = "its code goes on after a graph break, and may do there what a check must not repeat"
_UNDER_MODE = "it was called under a mode of torch's, such as a default device"
_NO_CALL = "it was compiled ahead of any call"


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
    def __init__(self, call: Call, batches: Sequence[Inputs]) -> None:
        """As the frame begins, when torch's modes are still those of the user's call."""
        self.step = call.index
        self._batches = batches
        self._modes = Modes.current()
        self._is_under_mode = torch._C._len_torch_function_stack() > 0
        self._eager = EagerFrame(**call.kwargs) if call.kwargs else None
        self._dynamo: _DynamoGraph | None = None
        self._backend_step = call.index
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
            self._generated.append(Generated.of(call.index, call.args[0], after.snapshot, result))
        elif call.parent == self.step and TRACES in call.traits and after is not None:
            self._dynamo, self._function = _DynamoGraph(call, after), None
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
            return [not_checked(first, error), not_checked(last, error)]
        try:
            first = self._check_first_end(first, dynamo, arguments, result)
        except UnrunnableError as error:
            first = not_checked(first, error)
        batches = [self._placed(batch, dynamo.inputs) for batch in self._batches]
        tried = trials(arguments, dynamo.graph.placeholders, batches)
        compiled = Compiled(
            self._backend_step, dynamo.graph, self._function, tried, self._generated
        )
        if _has_gradients(dynamo.graph, arguments):
            self._owes_gradients = compiled
        return [first, *check_compiled(compiled, RESULTS)]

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

    def _placed(self, batch: Inputs, inputs: Sequence[Any]) -> dict[int, torch.Tensor]:
        """By their positions among the graph's inputs. Empty if the frame takes other tensors."""
        if self._eager is None:
            return {}
        taken = _tensors((self._eager.args, self._eager.kwargs))
        given = _tensors(batch.leaves)
        if len(taken) != len(given):
            return {}
        stand_ins = dict(zip(map(id, taken), given, strict=True))
        return {n: stand_ins[id(value)] for n, value in enumerate(inputs) if id(value) in stand_ins}


def _tensors(value: Any) -> list[torch.Tensor]:
    return [leaf for leaf in pytree.tree_leaves(value) if torch.is_tensor(leaf)]


def _has_gradients(graph: GraphCopy, arguments: Arguments) -> bool:
    stated = (getattr(node, "meta", {}).get("example_value") for node in graph.results)
    has_leaf = any(isinstance(value, Held) and value.requires_grad for value in arguments.values)
    has_root = any(torch.is_tensor(value) and value.grad_fn is not None for value in stated)
    return has_leaf and has_root
