"""Copies the graph that an export left unfinished, under the names that a finished one has."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

import torch
from torch import fx

from graphscope.capture.frontends.failed_export import stacks
from graphscope.capture.frontends.failed_export.call import ExportCall, Input
from graphscope.capture.frontends.failed_export.watch import Moment, Watch
from graphscope.capture.snapshot.constants import Role
from graphscope.capture.snapshot.operators import describe
from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.capture.snapshot.weights import attribute
from graphscope.model import ModelLine, Source
from graphscope.model.provenance import name_in_model

_WRAPPER = re.compile(r"^_export_root\.?")
"""export traces a module of its own, which holds the user's under this name."""
_PREFIXES = {"parameter": "p_", "buffer": "b_"}


class GraphSoFar:
    """Its methods take the tracer's nodes, and speak of their copies."""

    def __init__(self, watch: Watch, call: ExportCall) -> None:
        self.nodes: list[fx.Node] = list(watch.tracer.graph.nodes) if watch.tracer else []
        last = watch.last_node
        if watch.dynamo_stopped and last is not None and last._erased and is_unfinished(last):
            self.nodes.append(last)
        self.copies: dict[fx.Node, fx.Node] = {}
        self.weights: dict[fx.Node, tuple[Role, Any]] = {}
        """By the copy."""
        self._watch = watch
        self._graph = fx.Graph()
        self._attributes = torch.nn.Module()
        self._given = _what_nodes_stand_for(self.nodes, watch, call)
        for node in self.nodes:
            self.copies[node] = self._copy(node)

    @property
    def live(self) -> LiveGraph:
        return LiveGraph(self._graph, self._attributes)

    @property
    def is_complete(self) -> bool:
        """Whether `forward` has returned."""
        return any(node.op == "output" for node in self.nodes[-1:])

    def node_of(self, given: Input) -> fx.Node | None:
        for node, (meaning, value) in self._given.items():
            if isinstance(meaning, Input) and value is given.value:
                return node
        return None

    def source_of(self, node: fx.Node) -> Source | None:
        return stacks.line_in(self._stack_of(node)) if is_op(node) else None

    def line_of(self, node: fx.Node) -> ModelLine:
        copy = self.copies.get(node)
        paths = [path for path, _class in node.meta.get("nn_module_stack", {}).values()]
        module = module_name(paths[-1]) if paths and is_op(node) else ""
        return ModelLine(
            self.source_of(node), module, copy.name if copy else None, operator_of(node)
        )

    def line_at(self, moment: Moment) -> ModelLine:
        """It has a node if the line had just added one."""
        source = stacks.line_in(moment.stack)
        last = moment.last_node
        if last in self.copies and source is not None and self.source_of(last) == source:
            return self.line_of(last)
        is_running = last in self.copies and (moment.is_in_op or is_unfinished(last))
        if last is not None and is_running and self.source_of(last) is None:
            return replace(self.line_of(last), source=source)  # Dynamo notes no line of a layer.
        return ModelLine(source, module_name(moment.module))

    def _stack_of(self, node: fx.Node) -> stacks.Stack:
        return stacks.stack_of_node(node, self._watch.stacks.get(node, ()))

    def _copy(self, node: fx.Node) -> fx.Node:
        meaning, value = self._given.get(node, (None, None))
        if isinstance(meaning, Input):
            copy = self._graph.placeholder(_identifier(meaning.name))
            if copy.target == "input":  # FX avoids the names of builtins, and export does not.
                copy.name = "input"
        elif isinstance(meaning, Role):
            copy = self._graph.placeholder(_PREFIXES[meaning.kind] + _identifier(meaning.name))
            self.weights[copy] = meaning, value
        elif node.op == "get_attr":
            name = _identifier(str(node.target))
            vars(self._attributes)[name] = value
            copy = self._graph.create_node("get_attr", name)
        elif node._erased:
            args, kwargs = fx.map_arg(self._watch.last_arguments, self.copies.__getitem__)
            copy = self._graph.create_node(node.op, node.target, args, kwargs, node.name)
        else:
            copy = self._graph.node_copy(node, self.copies.__getitem__)
        copy.meta = {key: item for key, item in node.meta.items() if key != "grapharg"}
        if copy.op == "placeholder":
            copy.meta.pop("nn_module_stack", None)
        elif "nn_module_stack" in copy.meta:
            copy.meta["nn_module_stack"] = _without_wrapper(copy.meta["nn_module_stack"])
        if self._watch.stacks.get(node):
            copy.meta["stack_trace"] = stacks.printed(self._stack_of(node))
        return copy


def is_op(node: fx.Node) -> bool:
    return node.op.startswith("call_")


def value_of(node: fx.Node) -> Any:
    """The stand-in for its result. None if it gives nothing, or if it raised."""
    return node.meta.get("val", node.meta.get("example_value"))


def is_unfinished(node: fx.Node) -> bool:
    """A tracer adds an op's node first, and gives it its value once the op has returned."""
    return is_op(node) and value_of(node) is None


def operator_of(node: fx.Node) -> str:
    if node.op == "call_function":
        return describe(node.target).operator.name
    return f"Tensor.{node.target}" if node.op == "call_method" else ""


def module_name(path: str) -> str:
    return _WRAPPER.sub("", name_in_model(path))


def _without_wrapper(module_stack: Mapping[str, Any]) -> dict[str, Any]:
    return {key: (module_name(path), kind) for key, (path, kind) in module_stack.items()}


def _identifier(name: str) -> str:
    return re.sub(r"\W+", "_", name).rstrip("_")


def _what_nodes_stand_for(
    nodes: list[fx.Node], watch: Watch, call: ExportCall
) -> dict[fx.Node, tuple[Input | Role | None, Any]]:
    """For placeholders and attributes: what each is to the model, and its real value."""
    parameters = call.module.named_parameters(remove_duplicate=False)
    buffers = call.module.named_buffers(remove_duplicate=False)
    given: list[tuple[Input | Role | None, Any]] = []
    given += [(Role("parameter", name), tensor) for name, tensor in parameters]
    given += [(Role("buffer", name), tensor) for name, tensor in buffers]
    with suppress(TypeError):  # There are more inputs than `forward` takes.
        given += [(one, one.value) for one in call.inputs()]

    if watch.tensors:
        by_address = {id(value): (meaning, value) for meaning, value in reversed(given)}
        return {
            node: by_address.get(id(value), (None, value))
            for node, value in watch.tensors.items()
            if value is not None
        }
    found: dict[fx.Node, tuple[Input | Role | None, Any]] = {}
    placeholders = [node for node in nodes if node.op == "placeholder"]
    if len(placeholders) == len(given):
        found.update(zip(placeholders, given, strict=True))
    for node in nodes:
        if node.op == "get_attr":
            value, _owner = attribute(getattr(watch.tracer, "root", None), str(node.target))
            found[node] = None, value
    return found
