"""Compares the code that Inductor generated for a graph with that graph, and finds the kernel.

The code is a Python function, `call`, which keeps each buffer in a local variable and calls the
kernels. Python's tracing shows its inputs and its buffers, so it runs just as it was generated.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import FrameType
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import TorchDispatchMode, _disable_current_modes

from graphscope.analysis.wording import listed
from graphscope.execute.job import current_job
from graphscope.model import Check, Graph
from graphscope.verify.compiled.arguments import Arguments, FreshInputs, hold
from graphscope.verify.compiled.effects import Effect, Effects, effects_of, kept
from graphscope.verify.compiled.graph_copy import GraphCopy
from graphscope.verify.compiled.verdict import agrees, judge
from graphscope.verify.values.gradients import gradient_phrases


@dataclass(frozen=True, eq=False)
class Generated:
    """What one `codegen` step made."""

    step: int
    graph: GraphCopy
    snapshot: Graph
    """With the kernel of each node."""
    source: str
    buffers: Mapping[str, str]
    """For a buffer's name, that of the node whose value it holds. Inductor knows it for most."""
    is_backward: bool
    gradients: Mapping[int, str]
    """By its position, the phrase for each output that is a gradient."""

    @classmethod
    def of(
        cls, step: int, lowering: Any, snapshot: Graph, code: Any, names: Sequence[str]
    ) -> "Generated":
        """`names` are those of the inputs of Dynamo's graph."""
        buffers = {}
        for buffer in lowering.buffers:
            node = buffer.origin_node
            if node is not None and node.graph is lowering.module.graph:
                buffers[buffer.get_name()] = node.name
        wrapper, _kernels = code
        source = getattr(wrapper, "value", "")
        graph = GraphCopy(lowering.module)
        gradients = gradient_phrases(graph.graph, names)
        return cls(step, graph, snapshot, source, buffers, lowering.is_backward, gradients)


@dataclass(frozen=True, eq=False)
class Called:
    """Generated code, with the inputs that really reached it."""

    generated: Generated
    function: Callable[[list[Any]], Any]
    arguments: Arguments

    def __call__(self, *inputs: Any) -> Any:
        current_job.get().note("the generated code", in_loop=False)
        return self.function(list(inputs))


@contextmanager
def _tracing(function: Any) -> Iterator[None]:
    sys.settrace(function)
    try:
        yield
    finally:
        sys.settrace(None)


def calls_in(run: Callable[[], object], generated: Sequence[Generated]) -> list[Called]:
    """The first call of each piece of generated code."""
    calls: dict[Generated, Called] = {}

    def on_call(frame: FrameType, _event: str, _argument: Any) -> None:
        if frame.f_code.co_name != "call" or "AsyncCompile" not in frame.f_globals:
            return
        source = Path(frame.f_code.co_filename).read_text(encoding="utf-8")
        for code in generated:
            if code not in calls and code.source and source.endswith(code.source):
                names = [node.name for node in code.graph.placeholders]
                given = Arguments(names, hold([_bare(value) for value in frame.f_locals["args"]]))
                arguments = Arguments(names, hold(FreshInputs(given).values))
                calls[code] = Called(code, frame.f_globals["call"], arguments)
                return

    if generated:
        with _tracing(on_call):
            run()
    return list(calls.values())


def _bare(value: Any) -> Any:
    return value.data if torch.is_tensor(value) else value


def check_kernels(owed: Check, called: Called) -> Check:
    """It needs a job."""
    generated = called.generated
    actual = effects_of(called, called.arguments)
    masks = _saved_draws(generated.graph, actual)

    def reference(mode: TorchDispatchMode | None, values: dict[str, Any] | None = None) -> Effects:
        def tap(node: fx.Node, value: Any) -> Any:
            if node in masks:
                with _disable_current_modes():
                    value = masks[node].clone()
            if values is not None:
                values[node.name] = kept(value)
            return value

        effects = effects_of(partial(generated.graph, tap=tap), called.arguments, mode)
        return _gradients(effects, generated) if generated.is_backward else effects

    values: dict[str, Any] = {}
    if generated.is_backward:
        actual = _gradients(actual, generated)
    verdict = judge(owed, reference(None, values), actual, reference)
    if not verdict.wrong:
        return verdict.check
    ends = [_node_of(generated.graph, effect) for effect in verdict.wrong]
    agreement = _agreement(called, values)
    trail = _trail(generated.graph, ends, agreement)
    known_wrong = (node for node in trail if node in ends or node.name in agreement)
    first = next(known_wrong, generated.graph.graph.output_node())
    return _in_kernel(verdict.check, generated.snapshot, first.name, [n.name for n in trail])


def _gradients(effects: Effects, backward: Generated) -> Effects:
    """Its outputs. A backward graph may use the memory of what was saved for it."""
    found = {}
    for effect, value in effects.items():
        if effect.kind == "output":
            phrase = backward.gradients.get(effect.position, effect.phrase)
            found[effect._replace(phrase=phrase)] = value
    return found


def _saved_draws(graph: GraphCopy, actual: Effects) -> dict[fx.Node, Any]:
    """A kernel draws other numbers than PyTorch, but the mask of a dropout is among its results."""
    masks = {}
    for effect, value in actual.items():
        node = graph.results[effect.position] if effect.kind == "output" else None
        if isinstance(node, fx.Node) and _is_mask(node):
            masks[node] = value
    return masks


def _is_mask(node: fx.Node) -> bool:
    return node.target is torch.ops.aten.gt.Scalar and _is_drawn(node.all_input_nodes[0])


def _is_drawn(node: fx.Node) -> bool:
    is_cast = node.target is torch.ops.prims.convert_element_type.default
    if is_cast or getattr(node.target, "is_view", False):
        return _is_drawn(node.all_input_nodes[0])
    return node.target is torch.ops.prims.inductor_random.default


def _node_of(graph: GraphCopy, effect: Effect) -> Any:
    """The node that gives an output, or the last that is given a written input to write to."""
    if effect.kind == "output":
        return graph.results[effect.position]
    written = graph.placeholders[effect.position]
    writers = [user for user in written.users if _writes(user) and user.args[0] is written]
    return max(writers or written.users, default=None)


def _writes(node: fx.Node) -> bool:
    return isinstance(node.target, torch._ops.OpOverload) and node.target._schema.is_mutable


def _agreement(called: Called, values: Mapping[str, Any]) -> dict[str, bool]:
    """For each node that has a buffer, whether that held the node's value at some time."""
    agreement: dict[str, bool] = {}
    code = getattr(called.function, "__code__", None)

    def on_line(frame: FrameType, _event: str, _argument: Any) -> Any:
        if frame.f_code is not code:
            return None
        for variable, value in frame.f_locals.items():
            name = called.generated.buffers.get(variable)
            if name is None or agreement.get(name) or not torch.is_tensor(values.get(name)):
                continue
            if torch.is_tensor(value) and value.shape == values[name].shape:
                agreement[name] = agrees(values[name], value)
        return on_line

    with _tracing(on_line):
        effects_of(called, called.arguments)
    return agreement


def _trail(graph: GraphCopy, ends: Sequence[Any], agreement: Mapping[str, bool]) -> list[fx.Node]:
    """In order, the ops from which the `ends` are computed, back to those known to be right."""
    reached = {end for end in ends if isinstance(end, fx.Node)}
    for node in reversed(graph.graph.nodes):
        if node in reached:
            reached.update(read for read in node.all_input_nodes if not agreement.get(read.name))
    return [node for node in graph.graph.nodes if node in reached and node.op == "call_function"]


def _in_kernel(check: Check, snapshot: Graph, first: str, trail: Sequence[str]) -> Check:
    """Names the kernel that computes `first`. A view has none, and reads what its operand's did."""
    suspects = trail[: trail.index(first) + 1] if first in trail else [first]
    last = next((name for name in reversed(suspects) if name in snapshot.kernels), None)
    if last is None:
        sentence = f"The difference begins at {listed(suspects)}, which no kernel computes."
        return replace(check, nodes=tuple(suspects), node_detail=sentence)
    tag = snapshot.kernels[last][0]
    kernel = snapshot.partitions[tag].kernel
    assert kernel is not None
    nodes = sorted(kernel.nodes, key=lambda node: node not in suspects)
    sentence = f"The difference begins in kernel {tag}, which computes {listed(nodes)}"
    if last != first:
        nodes.append(first)
        sentence += f", or at {first}, which reads its result"
    return replace(check, nodes=tuple(nodes), node_detail=f"{sentence}.")
