"""Version 1 of the format, field by field. A name that stands here stays for good."""

from collections.abc import Iterable
from itertools import chain, islice, repeat
from typing import Any

from graphscope import model
from graphscope.formats.codecs import (
    BOOLEAN,
    DELTAS,
    INTEGER,
    NUMBER,
    STRING,
    Codec,
    as_array,
    many,
    member,
    named,
    one_of,
    optional,
    pair,
    record,
)
from graphscope.formats.errors import DamagedError, expected
from graphscope.formats.gscope.nodes import NodeTable
from graphscope.formats.gscope.tables import Table, ValueTable

FORMAT = "graphscope"
VERSION = 1
MANIFEST = "graphscope.json"

_STRINGS = many(STRING)
_MAYBE_STRING = optional(STRING)
_MAYBE_INTEGER = optional(INTEGER)


def _size(size: Any) -> int | str:
    if isinstance(size, str) or type(size) is int:
        return size
    raise expected("a size", size)


def _read_type(data: Any) -> Any:
    for key, codec in _TYPES.values():
        if type(data) is dict and key in data:
            return codec.read(data)
    raise expected("a type", data)


_TYPE: Codec = Codec(lambda value: _TYPES[type(value)][1].write(value), _read_type)
_TENSOR = record(
    model.TensorType,
    dtype=STRING,
    shape=many(Codec(lambda size: size, _size)),
    dim_order=optional(many(INTEGER)),
)
_TYPES: dict[type, tuple[str, Codec]] = {
    model.TensorType: ("dtype", _TENSOR),
    model.TupleType: ("items", record(model.TupleType, items=many(optional(_TYPE)))),
    model.OtherType: ("text", record(model.OtherType, text=STRING)),
}
_OPERATOR = record(
    model.Operator,
    name=STRING,
    dialect=one_of("aten", "edge", "backend", "out", "higher_order", "python", "module"),
    parameters=_STRINGS,
    writes=_STRINGS,
    random=BOOLEAN,
    defaults=named(STRING),
    aliases=_STRINGS,
)
_SOURCE = record(model.Source, file=STRING, line=INTEGER, code=STRING)
_SPEC = record(model.Spec, kind=STRING, name=_MAYBE_STRING, target=_MAYBE_STRING)
_PARTITION = record(model.Partition, round=_MAYBE_INTEGER, backend=_MAYBE_STRING)
_FAILURE: Codec = record(
    model.Failure,
    type=STRING,
    message=STRING,
    cause=optional(Codec(lambda cause: _FAILURE.write(cause), lambda data: _FAILURE.read(data))),
    node=_MAYBE_STRING,
    traceback=STRING,
)
_CHECK = record(
    model.Check,
    step=INTEGER,
    kind=one_of("values", "runtime", "types"),
    outcome=one_of("same", "differs", "quantized", "not checked"),
    detail=STRING,
    nodes=_STRINGS,
    error=optional(NUMBER),
    sqnr=optional(NUMBER),
    secondary=BOOLEAN,
    outputs=many(optional(_TYPE)),
)
_FINDING = record(
    model.Finding,
    rule=STRING,
    severity=one_of("error", "warning", "note"),
    step=INTEGER,
    nodes=_STRINGS,
    message=STRING,
)
_PARENT = record(model.Parent, program=INTEGER, step=INTEGER, method=_MAYBE_STRING)
_COUNTS = record(model.Counts, added=INTEGER, removed=INTEGER, changed=INTEGER, edges=INTEGER)
_SUMMARY = record(model.Summary, counts=many(_COUNTS), findings=many(_FINDING))


def _write_lineage(lineage: model.Lineage) -> dict[str, list[int]]:
    return {
        "ids": DELTAS.write(lineage),
        "counts": list(map(len, lineage.values())),
        "parents": DELTAS.write(chain.from_iterable(lineage.values())),
    }


def _read_lineage(data: Any) -> model.Lineage:
    ids, parents = member(data, "ids", DELTAS.read), member(data, "parents", DELTAS.read)
    counts = member(data, "counts", as_array)
    if not {int}.issuperset(map(type, counts)) or min(counts, default=0) < 0:
        raise expected("counts", counts)
    if len(counts) != len(ids) or sum(counts) != len(parents):
        raise DamagedError("the counts do not fit the ids and the parents")
    return dict(zip(ids, map(tuple, map(islice, repeat(iter(parents)), counts)), strict=True))


def _rows_of(table: Table) -> Codec:
    """A long run of references, such as a graph's nodes."""

    def write(values: Iterable[Any]) -> list[int]:
        numbers: list[int] = DELTAS.write(map(table.number, values))
        return numbers

    return Codec(write, lambda data: tuple(table.lookup_all(DELTAS.read(data))))


class Schema:
    """The tables of one file, and the codec of its recording, which refers to them."""

    def __init__(self) -> None:
        values = self.values = ValueTable()
        types, specs = Table("type", _TYPE), Table("spec", _SPEC)
        operators, sources = Table("operator", _OPERATOR), Table("source", _SOURCE)
        constant = record(
            model.Constant,
            kind=one_of("parameter", "buffer", "tensor"),
            name=STRING,
            type=optional(_TENSOR),
            size=_MAYBE_INTEGER,
            mutated=BOOLEAN,
            storage=_MAYBE_INTEGER,
            view=STRING,
            version=_MAYBE_INTEGER,
            digest=_MAYBE_STRING,
            values=values.reference,
            outline=values.reference,
        )
        constants = Table("constant", constant)
        signature = record(model.Signature, inputs=_rows_of(specs), outputs=_rows_of(specs))
        signatures = Table("signature", signature)
        # In the order in which they are read: each refers only to itself and those above it.
        self.shared: dict[str, Table] = {
            "values": values,
            "types": types,
            "operators": operators,
            "sources": sources,
            "constants": constants,
            "specs": specs,
            "signatures": signatures,
        }
        self.nodes = NodeTable(values, operators, types, constants, sources)
        self.graphs = Table("graph", merge=False)
        lowered = record(
            model.Lowered,
            backend=STRING,
            size=_MAYBE_INTEGER,
            compile_specs=many(pair(STRING, STRING)),
            info=values.reference,
            tag=_MAYBE_STRING,
            round=_MAYBE_INTEGER,
            round_step=_MAYBE_INTEGER,
        )
        self.graphs.row = record(
            model.Graph,
            nodes=_rows_of(self.nodes),
            ids=DELTAS,
            subgraphs=named(self.graphs.reference),
            signature=optional(signatures.reference),
            partitions=named(_PARTITION),
            lowered=optional(lowered),
        )
        step = record(
            model.Step,
            index=INTEGER,
            name=STRING,
            kind=one_of("stage", "pass", "round", "tagging", "preprocess", "query", "unattributed"),
            parent=_MAYBE_INTEGER,
            method=_MAYBE_STRING,
            before=optional(self.graphs.reference),
            after=optional(self.graphs.reference),
            error=optional(_FAILURE),
            seconds=NUMBER,
            round=_MAYBE_INTEGER,
            tag=_MAYBE_STRING,
            delegate=_MAYBE_STRING,
            refusals=many(record(model.Refusal, node=STRING, reason=STRING)),
            gaps=_STRINGS,
            program=_MAYBE_INTEGER,
            traits=_STRINGS,
        )
        self.recording = record(
            model.Recording,
            steps=many(step),
            lineage=optional(Codec(_write_lineage, _read_lineage)),
            checks=many(_CHECK),
            versions=named(STRING),
            gaps=_STRINGS,
            summary=optional(_SUMMARY),
            programs=many(record(model.Program, parents=many(_PARENT))),
            model=_MAYBE_STRING,
        )
