"""Rebuilds a saved program's graph, with the nodes that saving leaves out."""

import base64
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

from graphscope.formats import limits
from graphscope.formats.archive import Archive, Tally
from graphscope.formats.codecs import INTEGER, STRING, as_array, as_object, member, union
from graphscope.formats.errors import DamagedError, expected, quoted, reading, refuse_newer
from graphscope.formats.exported.arguments import argument
from graphscope.formats.exported.meta import Origin, read_meta
from graphscope.formats.exported.operators import describe, is_keyword
from graphscope.formats.exported.signature import read_signature, with_constants
from graphscope.formats.exported.value_types import dtype_name, types_in
from graphscope.formats.soundness import fault_in
from graphscope.model import (
    EMPTY,
    FrozenDict,
    Graph,
    Lowered,
    Node,
    Operator,
    OtherType,
    Plain,
    Ref,
    Signature,
    Text,
    TupleType,
    ValueType,
    modules_in,
    refs,
    source_in,
    spec_text,
    with_dim_order,
)

NEWEST_SCHEMA = 8
CALL_DELEGATE = "higher_order.executorch_call_delegate"
GETITEM = Operator("operator.getitem", "python")

_INHERITED = ("stack_trace", "nn_module_stack")


class ProgramReader:
    """Reads the programs of one file, giving each node an id of its own."""

    def __init__(self, archive: Archive) -> None:
        self.archive = archive
        self.ids = count(1)
        self.origins: dict[Node, tuple[Origin, ...]] = {}
        self.torch_version: str | None = None
        self._nodes = 0

    def read(self, name: str, storages: Mapping[str, int] = EMPTY) -> Graph:
        data = self.archive.json(name, Tally(limits.GRAPH_NODES, b'"target"'))
        with reading(quoted(name)):
            return self.program(data, storages)

    def program(self, data: Any, storages: Mapping[str, int] = EMPTY) -> Graph:
        if isinstance(version := as_object(data).get("schema_version"), dict):
            refuse_newer("export schema", member(version, "major", INTEGER.read), NEWEST_SCHEMA)
        if isinstance(data.get("torch_version"), str):
            self.torch_version = data["torch_version"]
        module = member(data, "graph_module", as_object)
        signature = member(module, "signature", read_signature)
        builder = _GraphBuilder(self, member(module, "graph", as_object), signature)
        nodes = with_constants(builder.nodes, signature, storages)
        return replace(self._checked(nodes, builder.subgraphs), signature=signature)

    def branch(self, data: Any) -> Graph:
        builder = _GraphBuilder(self, as_object(data), None)
        return self._checked(builder.nodes, builder.subgraphs)

    def delegate(self, text: Any) -> Graph:
        data = self.archive.embedded_json(STRING.read(text))
        specs = (
            (member(spec, "key", STRING.read), spec_text(member(spec, "value", _decoded)))
            for spec in member(data, "compile_specs", as_array)
        )
        size = len(member(data, "processed_bytes", _decoded))
        lowered = Lowered(member(data, "backend_id", STRING.read), size, tuple(specs))
        return replace(self.program(member(data, "original_module", as_object)), lowered=lowered)

    def _checked(self, nodes: list[Node], subgraphs: dict[str, Graph]) -> Graph:
        self._nodes += len(nodes)
        limits.NODES.check(self._nodes)
        ids = tuple(next(self.ids) for _ in nodes)
        graph = Graph(tuple(nodes), ids, FrozenDict(subgraphs))
        if fault := fault_in(graph):
            raise DamagedError(fault)
        return graph


class _GraphBuilder:
    """A file has no `get_attr` or `getitem` nodes: it names subgraphs and results in place."""

    def __init__(self, reader: ProgramReader, data: Any, signature: Signature | None) -> None:
        self.nodes: list[Node] = []
        self.subgraphs: dict[str, Graph] = {}
        self._reader = reader
        self._types = types_in(data)
        self._attributes: dict[str, Ref] = {}
        self._taken = set(self._types)
        self._suffixes = count(1)
        calls = member(data, "nodes", as_array)
        self._taken |= {call["name"] for call in calls if type(as_object(call).get("name")) is str}
        names = [spec.name for spec in signature.inputs] if signature else []
        for position, value in enumerate(member(data, "inputs", _arguments)):
            listed = names[position] if position < len(names) else None
            name = str(value) if isinstance(value, Ref) else self._fresh(listed or "input")
            self.nodes.append(_node(name, "placeholder", name, self._type(value), {}))
        for position, call in enumerate(calls):
            with reading(f"node {position}"):
                self._call(call)
        results = member(data, "outputs", _arguments)
        args = results[:1] if data.get("is_single_tensor_return") is True else (results,)
        self.nodes.append(Node(self._fresh("output"), "output", "output", args))

    def _call(self, data: Any) -> None:
        saved = member(data, "target", STRING.read)
        positional, kwargs = self._inputs(describe(saved, ())[0], member(data, "inputs", as_array))
        target, operator = describe(saved, tuple(name for name, _ in positional))
        args = tuple(value for _, value in positional)
        if saved == "memory.alloc":
            args = _allocation(positional)
        meta, origins = read_meta(data.get("metadata", {}), self._reader.archive)
        name, result = self._result(data, operator)
        node = _node(
            name, "call_function", target, self._type(result), meta, operator, args, kwargs
        )
        self.nodes.append(node)
        self._reader.origins[node] = origins
        if isinstance(result, tuple):
            self._unpack(node, result)

    def _inputs(
        self, target: str, inputs: list[Any]
    ) -> tuple[list[tuple[str, Plain]], dict[str, Plain]]:
        positional: list[tuple[str, Plain]] = []
        kwargs: dict[str, Plain] = {}
        for given in inputs:
            name, saved = member(given, "name", STRING.read), member(given, "arg", as_object)
            kind, content = union(saved)
            value: Plain
            if kind == "as_graph":
                attribute = member(content, "name", STRING.read)
                value = self._attribute(attribute, member(content, "graph", self._reader.branch))
            elif target == CALL_DELEGATE and kind == "as_string" and not positional:
                value = self._attribute(name, self._reader.delegate(content))
            else:
                value = argument(saved)
            passed = given.get("kind")
            if name and (passed == 2 or (passed != 1 and (kwargs or is_keyword(target, name)))):
                kwargs[name] = value
            else:
                positional.append((name, value))
        return positional, kwargs

    def _attribute(self, target: str, graph: Graph) -> Ref:
        if target not in self.subgraphs:
            self.subgraphs[target] = graph
            self._attributes[target] = Ref(self._fresh(target))
            self.nodes.append(Node(str(self._attributes[target]), "get_attr", target))
        return self._attributes[target]

    def _result(self, data: Any, operator: Operator) -> tuple[str, Plain]:
        """The node's name, and its value: a reference to itself, or a tuple of its items."""
        results = member(data, "outputs", _arguments)
        name = STRING.read(data.get("name") or "")
        only = results[0] if len(results) == 1 else results or None
        if isinstance(only, Ref):
            tuple_of_one = (
                only != name if name else data.get("is_hop_single_tensor_return") is False
            )
            if not tuple_of_one:
                return str(only), only
            only = results
        return name or self._fresh(operator.name.rpartition(".")[2]), only

    def _unpack(self, whole: Node, results: tuple[Plain, ...]) -> None:
        for index, result in enumerate(results):
            if any(not re.search(r"_unused(_\d+)+$", name) for name in refs(result)):
                name = str(result) if isinstance(result, Ref) else self._fresh("getitem")
                meta = {key: whole.meta[key] for key in _INHERITED if key in whole.meta}
                args = Ref(whole.name), index
                item = _node(
                    name, "call_function", GETITEM.name, self._type(result), meta, GETITEM, args
                )
                self.nodes.append(item)
                if isinstance(result, tuple):
                    self._unpack(item, result)

    def _type(self, value: Plain) -> ValueType | None:
        if isinstance(value, Ref):
            return self._types.get(value)
        if isinstance(value, tuple):
            return TupleType(tuple(map(self._type, value)))
        return OtherType("None" if value is None else type(value).__name__)

    def _fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._taken:
            name = f"{wanted}_{next(self._suffixes)}"
        self._taken.add(name)
        return name


def _node(
    name: str,
    op: str,
    target: str,
    value_type: ValueType | None,
    meta: dict[str, Plain],
    operator: Operator | None = None,
    args: tuple[Plain, ...] = (),
    kwargs: Mapping[str, Plain] = EMPTY,
) -> Node:
    if value_type is not None:
        meta = meta | {"val": Text(with_dim_order(value_type))}
    stack_trace = meta.get("stack_trace")
    return Node(
        name,
        op,
        target,
        args,
        FrozenDict(kwargs),
        operator,
        value_type,
        FrozenDict(meta),
        module=modules_in(meta.get("nn_module_stack")),
        source=source_in(stack_trace) if isinstance(stack_trace, str) else None,
    )


def _arguments(data: Any) -> tuple[Plain, ...]:
    return tuple(map(argument, as_array(data)))


def _allocation(given: Sequence[tuple[str, Plain]]) -> tuple[Plain, ...]:
    """Each shape and dtype is saved as one string, such as `(1, 4);7`."""
    specs: list[Plain] = []
    for _, text in given:
        found = re.fullmatch(r"(?:torch\.Size)?[(\[]+(.*?)[)\]]+;(\d{1,3})", str(text))
        if found is None:
            raise expected("a shape and a dtype", text)
        sizes = filter(None, (size.strip() for size in found[1].split(",")))
        shape = tuple(int(n) if n.isdecimal() and len(n) < 19 else Text(n) for n in sizes)
        specs.append((shape, Text(dtype_name(int(found[2])))))
    return (tuple(specs),) if given and given[0][0] == "alloc_list" else tuple(specs)


def _decoded(text: Any) -> bytes:
    try:
        return base64.b64decode(STRING.read(text))
    except ValueError:
        raise expected("base64", text) from None
