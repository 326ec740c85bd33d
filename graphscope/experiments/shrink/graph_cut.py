"""Some of the ops of a pass's graph as a graph of their own, in the same dialect.

Such a graph cannot be exported again, as a program's cut is. So its nodes are copied, with their
names and their meta, and each cut edge becomes a placeholder.
"""

import copy
from collections.abc import Collection, Mapping
from dataclasses import dataclass, is_dataclass, replace
from typing import Any

import torch
from torch import fx, nn
from torch._subclasses.fake_tensor import FakeTensor
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from graphscope.capture.snapshot.constants import is_real
from graphscope.capture.snapshot.targets import is_lowered
from graphscope.execute.copies import module_copy
from graphscope.execute.inputs import Inputs
from graphscope.execute.isolation import isolated
from graphscope.experiments.rerun.pass_call import PassCall
from graphscope.experiments.shrink import signature
from graphscope.experiments.shrink.edge_values import made_up, stated_value, values_of
from graphscope.experiments.shrink.ops import Ops
from graphscope.experiments.shrink.source import attribute

_FEW_OPS = 64
"""The values inside a cut of up to this size are kept, since smaller cuts will need them."""
_GATHERED_BY_THE_OUTPUT = ("val", "spec")
"""The keys of meta under which the output node lists the values of its operands."""
_UNKNOWN = object()


@dataclass(frozen=True, eq=False)
class GraphCut:
    """It shares its tensors with the whole graph, so only a copy of its call may be run."""

    call: PassCall
    tensors: dict[str, torch.Tensor]
    """Those that can have a stand-in, by the name of the placeholder or of the attribute."""
    has_other_tensors: bool
    """Whether it holds more, as inside a delegate or a list."""


class GraphCutter:
    """Makes the cuts of one graph, which it only reads."""

    def __init__(self, call: PassCall) -> None:
        module, program = call.module, call.program
        inputs = call.inputs if isinstance(call.inputs, Inputs) else Inputs((), {})
        self.ops = Ops(module.graph)
        self._call = call
        self._module = module
        self._program = program
        self._values = values_of(module, inputs, program)
        placeholders = module.graph.find_nodes(op="placeholder")
        self._lifted = signature.lifted_weights(program, placeholders) if program else {}
        self._known = {node.name: weight.value for node, weight in self._lifted.items()}
        given = [node.name for node in placeholders if node not in self._lifted]
        if len(inputs.args) == len(given):
            self._known.update(zip(given, inputs.args, strict=True))

    def cut(self, ops: Collection[fx.Node], stand_ins: Mapping[str, Any] | None = None) -> GraphCut:
        """`stand_ins` take the place of the tensors of the same names."""
        calls = self.ops.with_getitems(ops)
        writes = signature.writes(self._program, self._module.graph, calls)
        edges = self.ops.read_by(calls)
        edges += [node for node in self._written_to(writes) if node not in edges]
        self._fetch_values(edges, calls)
        builder = _Builder(stand_ins or {})
        weights = [node for node in self._lifted if node in edges]
        inputs = [node for node in edges if node not in weights and node.op != "get_attr"]
        with isolated():
            values = {node: builder.add_input(node, self._value(node)) for node in weights + inputs}
            for node in self._module.graph.nodes:
                if node in calls or (node in edges and node.op == "get_attr"):
                    builder.add_node(node)
        results = self._results(calls, [write.node for write in writes])
        module = builder.module(self._module, [*(write.node for write in writes), *results])
        given = tuple(values[node] for node in inputs)
        target: ExportedProgram | fx.GraphModule = module
        if self._program is not None:
            lifted = [replace(self._lifted[node], value=values[node]) for node in weights]
            mutations = [write.spec for write in writes]
            target = signature.program_of(self._program, module, lifted, mutations, given)
        call = self._call.on(target, given)
        if any(value is _UNKNOWN for value in given):
            call = replace(call, inputs="the graph did not run, and its meta states no types")
        return GraphCut(call, builder.tensors, builder.has_other_tensors)

    def _written_to(self, writes: list[signature.Write]) -> list[fx.Node]:
        """The placeholders of the buffers and inputs that these writes go to."""
        targets = {write.spec.target for write in writes}
        nodes = []
        for node in self._module.graph.find_nodes(op="placeholder"):
            name = self._lifted[node].spec.target if node in self._lifted else node.name
            if name in targets:
                nodes.append(node)
        return nodes

    def _results(self, calls: list[fx.Node], written: list[fx.Node]) -> list[fx.Node]:
        """What the rest of the graph reads is returned, so that each op keeps its readers."""
        inside = set(calls)
        output = self._module.graph.output_node()
        returned = signature.outputs_of(self._module.graph)
        results = []
        for node in calls:
            readers = set(node.users) - inside
            if node in written and returned.count(node) == written.count(node):
                readers.discard(output)
            if readers:
                results.append(node)
        return results

    def _fetch_values(self, edges: list[fx.Node], calls: list[fx.Node]) -> None:
        def unknown(nodes: list[fx.Node]) -> set[str]:
            return {node.name for node in nodes if node.op != "get_attr"} - self._known.keys()

        if missing := unknown(edges):
            if len(calls) <= _FEW_OPS:
                missing |= unknown(calls)
            self._known |= self._values.real(missing)

    def _value(self, node: fx.Node) -> Any:
        if node.name in self._known:
            return self._known[node.name]
        return _UNKNOWN if stated_value(node) is None else made_up(node)


class _Builder:
    """Puts the graph and the module of one cut together."""

    def __init__(self, stand_ins: Mapping[str, Any]) -> None:
        self.tensors: dict[str, torch.Tensor] = {}
        self.has_other_tensors = False
        self._stand_ins = stand_ins
        self._graph = fx.Graph()
        self._twins: dict[fx.Node, fx.Node] = {}
        self._attributes: dict[str, Any] = {}

    def add_input(self, node: fx.Node, value: Any) -> Any:
        """Gives its value in the cut. It has the node's meta, as a partition's input has."""
        value = self._held(node.name, value)
        twin = self._named_like(node, self._graph.placeholder(node.name))
        twin.meta = {key: item for key, item in node.meta.items() if not _names_a_node(item)}
        if "val" in twin.meta and isinstance(value, torch.Tensor):
            twin.meta["val"] = _val_for(value, twin.meta["val"])
        return value

    def add_node(self, node: fx.Node) -> None:
        twin = self._named_like(node, self._graph.node_copy(node, self._twins.__getitem__))
        twin.meta = {key: self._with_twins(item) for key, item in node.meta.items()}
        name = str(node.target)
        if node.op in ("get_attr", "call_module") and name not in self._attributes:
            self._attributes[name] = self._held(name, attribute(node))
        if node.op == "get_attr" and "val" in twin.meta and name in self.tensors:
            twin.meta["val"] = _val_for(self.tensors[name], twin.meta["val"])

    def module(self, whole: fx.GraphModule, results: list[fx.Node]) -> fx.GraphModule:
        twins = tuple(self._twins[node] for node in results)
        whole_output = whole.graph.output_node()
        is_bare = len(twins) == 1 and isinstance(whole_output.args[0], fx.Node)
        output = self._graph.output(twins[0] if is_bare else twins)
        for key in _GATHERED_BY_THE_OUTPUT:
            if key in whole_output.meta:
                output.meta[key] = [twin.meta.get(key) for twin in twins]
        module = fx.GraphModule(self._attributes, self._graph)
        module.meta.update(whole.meta)
        module.training = whole.training
        return module

    def _named_like(self, node: fx.Node, twin: fx.Node) -> fx.Node:
        if twin.name != node.name:  # FX renames a node that is called as a builtin is.
            twin.name = node.name
            self._graph._graph_namespace._rename_object(twin, node.name)
        self._twins[node] = twin
        return twin

    def _held(self, name: str, value: Any) -> Any:
        is_subgraph = isinstance(value, fx.GraphModule) or is_lowered(value)
        if isinstance(value, nn.Module) and not is_subgraph:
            return module_copy(value, name, self._held)
        if not isinstance(value, torch.Tensor):
            self.has_other_tensors |= _holds_tensors(value)
            return value
        if name in self._stand_ins:
            stand_in = self._stand_ins[name]
            is_parameter = isinstance(value, nn.Parameter)
            value = nn.Parameter(stand_in, value.requires_grad) if is_parameter else stand_in
        self.tensors[name] = value
        return value

    def _with_twins(self, value: Any) -> Any:
        """A value of meta that names the cut's own nodes, as a quantizer's annotation must."""
        if not _names_a_node(value):
            return value
        if isinstance(value, fx.Node):
            return self._twins.get(value, value)
        if isinstance(value, dict):
            return {self._with_twins(key): self._with_twins(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return fx.node.map_aggregate(value, self._with_twins)
        twin = copy.copy(value)
        vars(twin).update(self._with_twins(vars(value)))
        return twin


def _holds_tensors(value: Any) -> bool:
    if isinstance(value, fx.GraphModule):
        return bool([*value.parameters(), *value.buffers()])
    return is_lowered(value) or any(map(torch.is_tensor, pytree.tree_leaves(value)))


def _names_a_node(value: Any) -> bool:
    """Whether a value of meta refers to any node."""
    if isinstance(value, dict):
        return any(map(_names_a_node, value.items()))
    if isinstance(value, list | tuple):
        return any(map(_names_a_node, value))
    if is_dataclass(value) and not isinstance(value, type):
        return _names_a_node(getattr(value, "__dict__", None))
    return isinstance(value, fx.Node)


def _val_for(tensor: torch.Tensor, stated: Any) -> Any:
    """`stated`, if it is the type of `tensor` and holds no values of another."""
    if is_real(stated):
        return tensor
    if not isinstance(stated, FakeTensor):
        return stated
    if stated.constant is None and _has_type(tensor, stated):
        return stated
    with stated.fake_mode:
        fake = torch.empty_strided(
            tensor.shape, tensor.stride(), dtype=tensor.dtype, device=tensor.device
        )
    if stated.constant is not None:
        fake.constant = tensor.detach()  # type: ignore[attr-defined]
    return fake


def _has_type(tensor: torch.Tensor, stated: torch.Tensor) -> bool:
    """A backend may leave `val` as it was while it folds quantization or changes a layout."""
    if tensor.dtype != stated.dtype or tensor.dim() != stated.dim():
        return False
    sizes = zip(stated.shape, tensor.shape, strict=True)
    return all(type(size) is not int or size == actual for size, actual in sizes)
