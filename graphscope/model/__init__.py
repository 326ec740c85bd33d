"""Nodes, graphs and steps as frozen data that needs no torch."""

from graphscope.model.check import Check
from graphscope.model.errors import GraphscopeError, NotFoundError
from graphscope.model.finding import Finding, Severity
from graphscope.model.graph import Graph, Lowered, Partition, Signature, Spec
from graphscope.model.node import Constant, Dialect, Node, Operator, Source
from graphscope.model.program import Parent, Program
from graphscope.model.provenance import modules_in, source_in
from graphscope.model.recording import Lineage, Recording, Summary
from graphscope.model.step import Counts, Failure, Kind, Refusal, Step
from graphscope.model.value_types import (
    OtherType,
    TensorType,
    TupleType,
    ValueType,
    dim_order_of,
    short_dtype,
    with_dim_order,
)
from graphscope.model.values import EMPTY, FrozenDict, Plain, Ref, Text, printed, refs, spec_text

__all__ = [
    "EMPTY",
    "Check",
    "Constant",
    "Counts",
    "Dialect",
    "Failure",
    "Finding",
    "FrozenDict",
    "Graph",
    "GraphscopeError",
    "Kind",
    "Lineage",
    "Lowered",
    "Node",
    "NotFoundError",
    "Operator",
    "OtherType",
    "Parent",
    "Partition",
    "Plain",
    "Program",
    "Recording",
    "Ref",
    "Refusal",
    "Severity",
    "Signature",
    "Source",
    "Spec",
    "Step",
    "Summary",
    "TensorType",
    "Text",
    "TupleType",
    "ValueType",
    "dim_order_of",
    "modules_in",
    "printed",
    "refs",
    "short_dtype",
    "source_in",
    "spec_text",
    "with_dim_order",
]
