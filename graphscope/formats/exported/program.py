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
from graphscope.model.graph import delegate_digest

NEWEST_SCHEMA = 8
CALL_DELEGATE = "higher_order.executorch_call_delegate"
GETITEM = Operator("operator.getitem", "python")

_INHERITED = ("stack_trace", "nn_module_stack")
"""The meta that a `getitem` takes from the node that it unpacks."""
_POSITIONAL, _KEYWORD = 1, 2
"""How an argument was passed, where the file says so."""
_UNUSED_RESULT = re.compile(r"_unused(_\d+)+$")
_ALLOCATION = re.compile(r"(?:torch\.Size)?[(\[]+(?P<sizes>.*?)[)\]]+;(?P<dtype>\d{1,3})")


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
        version = as_object(data).get("schema_version")
        if isinstance(version, dict):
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
        blob = member(data, "processed_bytes", _decoded)
        backend = member(data, "backend_id", STRING.read)
        lowered = Lowered(backend, len(blob), tuple(specs), digest=delegate_digest(blob))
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
        for call in calls:
            if type(as_object(call).get("name")) is str:
                self._taken.add(call["name"])
        self._add_inputs(data, signature)
        for position, call in enumerate(calls):
            with reading(f"node {position}"):
                self._add_call(call)
        self._add_output(data)

    def _add_inputs(self, data: Any, signature: Signature | None) -> None:
        """An input that is a literal has its name only in the signature."""
        specs = signature.inputs if signature else ()
        for position, value in enumerate(member(data, "inputs", _arguments)):
            if isinstance(value, Ref):
                name = str(value)
            else:
                listed = specs[position].name if position < len(specs) else None
                name = self._fresh(listed or "input")
            self.nodes.append(_node(name, "placeholder", name, self._type(value), {}))

    def _add_output(self, data: Any) -> None:
        results = member(data, "outputs", _arguments)
        args = results[:1] if data.get("is_single_tensor_return") is True else (results,)
        self.nodes.append(Node(self._fresh("output"), "output", "output", args))

    def _add_call(self, data: Any) -> None:
        saved = member(data, "target", STRING.read)
        target, _ = describe(saved, ())
        positional, kwargs = self._inputs(target, member(data, "inputs", as_array))
        _, operator = describe(saved, tuple(name for name, _ in positional))
        if saved == "memory.alloc":
            args = _allocation(positional)
        else:
            args = tuple(value for _, value in positional)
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
        """The positional arguments with their names, and the keyword arguments."""
        positional: list[tuple[str, Plain]] = []
        kwargs: dict[str, Plain] = {}
        for given in inputs:
            name = member(given, "name", STRING.read)
            saved = member(given, "arg", as_object)
            kind, content = union(saved)
            value: Plain
            if kind == "as_graph":
                attribute = member(content, "name", STRING.read)
                value = self._attribute(attribute, member(content, "graph", self._reader.branch))
            elif target == CALL_DELEGATE and kind == "as_string" and not positional:
                value = self._attribute(name, self._reader.delegate(content))
            else:
                value = argument(saved)
            if given.get("kind") in (_POSITIONAL, _KEYWORD):
                by_keyword = given["kind"] == _KEYWORD
            else:
                by_keyword = bool(kwargs) or is_keyword(target, name)
            if name and by_keyword:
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
        value: Plain = results or None
        if len(results) == 1:
            (value,) = results
        if isinstance(value, Ref):
            # ExecuTorch saves no node's name, and has a mark for a tuple of one item instead.
            in_tuple = value != name if name else data.get("is_hop_single_tensor_return") is False
            if not in_tuple:
                return str(value), value
            value = results
        if not name:
            name = self._fresh(operator.name.rpartition(".")[2])
        return name, value

    def _unpack(self, whole: Node, results: tuple[Plain, ...]) -> None:
        """Adds a `getitem` for each result that is used."""
        for index, result in enumerate(results):
            if all(_UNUSED_RESULT.search(name) for name in refs(result)):
                continue
            name = str(result) if isinstance(result, Ref) else self._fresh("getitem")
            meta = {key: whole.meta[key] for key in _INHERITED if key in whole.meta}
            args = (Ref(whole.name), index)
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
    """The arguments of `memory.alloc`: a shape and a dtype, or a list of those."""
    specs = tuple(_shape_and_dtype(text) for _, text in given)
    is_list = any(name == "alloc_list" for name, _ in given)
    return (specs,) if is_list else specs


def _shape_and_dtype(text: Plain) -> Plain:
    """They are saved as one string, such as `(1, 4);7`."""
    match = _ALLOCATION.fullmatch(str(text))
    if match is None:
        raise expected("a shape and a dtype", text)
    shape: list[Plain] = []
    for size in map(str.strip, match["sizes"].split(",")):
        if size.isdecimal() and len(size) < 19:
            shape.append(int(size))
        elif size:
            shape.append(Text(size))
    return tuple(shape), Text(dtype_name(int(match["dtype"])))


def _decoded(text: Any) -> bytes:
    try:
        return base64.b64decode(STRING.read(text))
    except ValueError:
        raise expected("base64", text) from None
