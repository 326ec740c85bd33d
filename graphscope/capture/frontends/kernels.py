"""Records Inductor's code generation as a step that tags each op with its kernel."""

import operator
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import fx

from graphscope.capture.frontends.compilers import Compiler
from graphscope.capture.hooks.hook import HookedCall
from graphscope.capture.snapshot.tags import Tags
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.requests import Request
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Kernel, Partition


class KernelCall(NamedTuple):
    kernel: str
    origins: list[fx.Node]
    """The nodes that Inductor says it computes."""


@dataclass(eq=False)
class Codegen(Handler):
    tree: StepTree
    code: dict[str, str] = field(default_factory=dict)
    """The source of each generated kernel, by its name."""
    calls: list[KernelCall] = field(default_factory=list)
    in_libraries: set[fx.Node] = field(default_factory=set)
    """Inductor also counts these among the origins of the kernels that make their inputs."""

    def returned(self, result: Any) -> None:
        """Like layers call the same kernel, so each further call has a number in its tag."""
        tags: dict[fx.Graph, dict[int, str]] = defaultdict(dict)
        partitions: dict[fx.Graph, dict[str, Partition]] = defaultdict(dict)
        times_called = Counter[str]()
        for call in self.calls:
            times_called[call.kernel] += 1
            tag = call.kernel
            if times_called[call.kernel] > 1:
                tag += f" #{times_called[call.kernel]}"
            nodes = self._nodes_of(call)
            for graph in {node.graph for node in nodes}:
                members = sorted(node for node in nodes if node.graph is graph)
                names = tuple(node.name for node in members)
                kernel = Kernel(call.kernel, self.code.get(call.kernel), names)
                partitions[graph][tag] = Partition(kernel=kernel)
                for node in members:
                    tags[graph].setdefault(self.tree.lineage.id_of(node), tag)
        for graph, by_id in tags.items():
            self.tree.reader.tags[graph] = Tags(by_id, partitions[graph])

    def _nodes_of(self, call: KernelCall) -> set[fx.Node]:
        """The ops that a call computes, and the `getitem`s of their results."""
        ops = {node for node in call.origins if node.op == "call_function"}
        if call.kernel in self.code:
            ops -= self.in_libraries
        return ops | {user for op in ops for user in op.users if user.target is operator.getitem}


def begin_codegen(tree: StepTree, call: HookedCall) -> Request | None:
    if tree.calls.around(Codegen) or not tree.calls.around(Compiler):
        return None
    return call.step(
        "codegen",
        "pass",
        target=call.instance.module,
        handler=Codegen(tree),
        graphs_in=lambda code: None,
    )


def note_code(tree: StepTree, call: HookedCall) -> None:
    """Python's wrapper holds the source in a quoted string, which it gives to a compiler."""
    if codegen := tree.calls.around(Codegen):
        source = call["kernel_body"]
        if "'''" in source:
            _before, source, *_after = source.split("'''")
        codegen.code[call["kernel_name"]] = source.strip()


def note_kernel(tree: StepTree, call: HookedCall) -> None:
    codegen = tree.calls.around(Codegen)
    if codegen is None or call["is_extern"]:
        return
    # In a branch, Inductor also counts the node that calls the branch, and that node's inputs.
    graph = torch._inductor.virtualized.V.graph.module.graph
    origins: list[fx.Node] = []
    for scheduled in call["node_schedule"]:
        buffer = getattr(scheduled, "node", None)  # A schedule also holds markers.
        if buffer is not None:
            origins += [node for node in buffer.origins if node.graph is graph]
    codegen.calls.append(KernelCall(call["kernel_name"], origins))


def note_library_call(tree: StepTree, call: HookedCall) -> None:
    """Some of these only pick one result of an earlier call, and have no kernel."""
    codegen = tree.calls.around(Codegen)
    kernel = call["scheduler_node"].node
    name = getattr(kernel, "python_kernel_name", None) or getattr(kernel, "cpp_kernel_name", None)
    if codegen is None or not name:
        return
    node = getattr(kernel, "fx_node", None) or kernel.origin_node
    if node is not None:
        codegen.calls.append(KernelCall(name.removeprefix("torch.ops."), [node]))
        codegen.in_libraries.add(node)
