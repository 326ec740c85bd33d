"""Follows a graph that Inductor pickles to compile it, for as long as it stays in this process."""

from dataclasses import dataclass
from typing import Any

from graphscope.capture.frontends.compilers import Compiler
from graphscope.capture.hooks.hook import Hook, HookedCall
from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.lineage import LiveLineage
from graphscope.capture.steps.requests import CallRequest, Request
from graphscope.capture.steps.tree import StepTree

_ELSEWHERE = (
    "Inductor compiled a graph in another process, whose passes and kernels are not recorded; "
    "to see them, unset TORCHINDUCTOR_FX_COMPILE_MODE"
)


@dataclass(eq=False)
class _Pickled(Handler):
    """Inductor compiles a pickled copy of this graph."""

    graph: LiveGraph


def begin_pickled_compile(tree: StepTree, call: HookedCall) -> Request | None:
    if tree.calls.around(Compiler) is None:
        return None
    return CallRequest(_Pickled(LiveGraph(call["gm"].graph, call["gm"])))


@dataclass(eq=False)
class _Unpickling(Handler):
    lineage: LiveLineage
    original: LiveGraph

    def returned(self, result: Any) -> None:
        copy = LiveGraph(result.gm.graph, result.gm)
        for node, source in zip(copy.all_nodes(), self.original.all_nodes(), strict=True):
            self.lineage.same(node, source)


def begin_unpickling(tree: StepTree, call: HookedCall) -> Request | None:
    pickled = tree.calls.around(_Pickled)
    return None if pickled is None else CallRequest(_Unpickling(tree.lineage, pickled.graph))


def note_other_process(tree: StepTree, call: HookedCall) -> None:
    if tree.calls.around(Compiler) is not None:
        tree.add_gap(_ELSEWHERE)


def hooks() -> list[Hook]:
    module = "torch._inductor.compile_fx_ext"
    return [
        Hook(
            module, "_SerializedFxCompile.codegen_and_compile", begin_pickled_compile, reads=("gm",)
        ),
        Hook(module, "_WireProtocolPickledInput.deserialize", begin_unpickling),
        Hook(module, "_OutOfProcessFxCompile._send_to_child_async", note_other_process),
    ]
