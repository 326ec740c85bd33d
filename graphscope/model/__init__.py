"""Nodes, graphs and steps as frozen data that needs no torch."""

from graphscope.model.accuracy import Accuracy, Layer
from graphscope.model.blocker import Blocker, DynamicSize, Edit, ModelLine, Retry
from graphscope.model.check import Check
from graphscope.model.errors import GraphscopeError, NotFoundError
from graphscope.model.finding import SEVERITIES, Finding, Severity
from graphscope.model.graph import Graph, Kernel, Lowered, Partition, Signature, Spec
from graphscope.model.metric import Metric
from graphscope.model.node import (
    CONSTANT_KINDS,
    Constant,
    ConstantKind,
    Dialect,
    Node,
    Operator,
    Source,
)
from graphscope.model.program import Parent, Program
from graphscope.model.provenance import modules_in, source_in
from graphscope.model.pte import Pte
from graphscope.model.recording import Lineage, Recording, Summary
from graphscope.model.step import Counts, Failure, Kind, PatternMatch, Refusal, Remark, Step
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
