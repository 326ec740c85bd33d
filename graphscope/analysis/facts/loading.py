"""What a method of a `.pte` needs: the kernels and backends to link, and its inputs."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from graphscope.analysis.facts.modules import called_delegate, source_of
from graphscope.analysis.facts.results import Owner
from graphscope.model import Graph, Node, TensorType, TupleType
from graphscope.model.pte import DELEGATE, KERNEL, Instruction, KernelNeed
from graphscope.plugins.libraries import (
    BACKEND_LIBRARIES,
    OPTIMIZED,
    PORTABLE,
    RUNTIME,
    libraries_with,
)

BACKEND = "backend"


@dataclass(frozen=True, slots=True)
class OperatorRow:
    model: str | None
    method: str
    name: str
    """As the runtime knows it: `aten::add.out`, `XnnpackBackend`."""
    kind: str
    """`kernel` or `backend`."""
    library: str | None
    """None if no known one has it."""
    dtypes: list[str] | None
    """Of the tensors that its calls read and write. None is unknown."""
    nodes: list[str]
    sources: list[str]
    """Of a backend, the lines of the ops inside its delegates."""
    step: int
    """`nodes` are in this step's `after`."""


@dataclass(frozen=True, slots=True)
class InputRow:
    model: str | None
    method: str
    position: int
    path: str
    dtype: str
    """Of a tensor. For anything else its Python type."""
    shape: list[int] | None
    """None unless it is a tensor. Of a dynamic one, the upper bounds."""
    dynamic: bool
    dynamic_dims: list[int] | None
    """None where only the file is known, which does not say which sizes vary."""
    dim_order: list[int] | None
    value: str | None
    """The one value that a number or a bool may have."""
    step: int


def operators(owner: Owner) -> list[OperatorRow]:
    """The backends and then the kernels, each by name. Empty without a `.pte`."""
    if owner.plan is None:
        return []
    graph = owner.result.graph
    kernels: dict[str, list[str]] = defaultdict(list)
    backends: dict[str, list[str]] = defaultdict(list)
    for instruction in owner.plan.instructions:
        if instruction.kind == KERNEL:
            kernels[instruction.operator].append(instruction.path)
        elif backend := backend_called(graph, instruction):
            backends[backend].append(instruction.path)
    needs = {need.operator: need for need in owner.plan.kernels or ()}
    rows = [_backend_row(owner, name, backends[name]) for name in sorted(backends)]
    rows += [_kernel_row(owner, name, kernels[name], needs.get(name)) for name in sorted(kernels)]
    return rows


def backend_called(graph: Graph, instruction: Instruction) -> str | None:
    located = graph.locate(instruction.path) if instruction.kind == DELEGATE else None
    delegate = called_delegate(*located) if located else None
    return delegate.lowered.backend if delegate and delegate.lowered else None


def executorch_version(owner: Owner) -> str:
    """The one by which its kernels are judged. Empty if there is none."""
    pte, recording = owner.result.pte, owner.ancestry.timeline.recording
    return (pte.executorch if pte else "") or recording.versions.get("executorch", "")


def _kernel_row(owner: Owner, name: str, paths: list[str], need: KernelNeed | None) -> OperatorRow:
    """`need` is None in a trace that was saved without it."""
    if need is None:
        library = next(iter(libraries_with(name, executorch_version(owner))), None)
    else:
        library = need.library
    nodes = [node for _, node in _located(owner.result.graph, paths)]
    return OperatorRow(
        model=owner.model,
        method=owner.method,
        name=name,
        kind=KERNEL,
        library=library,
        dtypes=list(need.dtypes) if need else None,
        nodes=list(dict.fromkeys(paths)),
        sources=_lines(nodes),
        step=owner.result.step.index,
    )


def _backend_row(owner: Owner, name: str, paths: list[str]) -> OperatorRow:
    inside: list[Node] = []
    dtypes: set[str] = set()
    for level, call in _located(owner.result.graph, paths):
        delegate = called_delegate(level, call)
        assert delegate is not None
        inside += [node for _, node in delegate.walk() if node.operator]
        dtypes |= _dtypes_around(level, call)
    return OperatorRow(
        model=owner.model,
        method=owner.method,
        name=name,
        kind=BACKEND,
        library=BACKEND_LIBRARIES.get(name),
        dtypes=sorted(dtypes),
        nodes=list(dict.fromkeys(paths)),
        sources=_lines(inside),
        step=owner.result.step.index,
    )


def _dtypes_around(level: Graph, call: Node) -> set[str]:
    """Of the tensors that a delegate is given, and of those that it gives."""
    types = [level.by_name[name].type for name in call.inputs if name in level.by_name]
    types += call.type.items if isinstance(call.type, TupleType) else [call.type]
    return {value_type.dtype for value_type in types if isinstance(value_type, TensorType)}


def _located(graph: Graph, paths: Iterable[str]) -> Iterator[tuple[Graph, Node]]:
    for path in paths:
        if located := graph.locate(path):
            yield located


def _lines(nodes: Iterable[Node]) -> list[str]:
    return list(dict.fromkeys(line for line in map(source_of, nodes) if line is not None))


def selection(operators: Iterable[str]) -> str:
    """As a selective build takes them: `aten::add.out,aten::mm.out`."""
    return ",".join(sorted(set(operators)))


def libraries_to_link(rows: Iterable[OperatorRow]) -> list[str]:
    """Those beside the runtime itself."""
    libraries = {row.library for row in rows if row.library not in (None, RUNTIME)}
    # Linking both would register the portable ops twice, which aborts the app.
    if OPTIMIZED in libraries:
        libraries.discard(PORTABLE)
    return sorted(map(str, libraries))


def inputs(owner: Owner) -> list[InputRow] | None:
    """None without a `.pte`, and in a trace that was saved without them."""
    if owner.plan is None or owner.plan.inputs is None:
        return None
    rows = []
    for position, demand in enumerate(owner.plan.inputs):
        row = InputRow(
            model=owner.model,
            method=owner.method,
            position=position,
            path=demand.path,
            dtype=demand.dtype,
            shape=None if demand.shape is None else list(demand.shape),
            dynamic=demand.dynamic,
            dynamic_dims=_symbolic_dims(owner.result.graph, demand.path) if demand.dynamic else [],
            dim_order=None if demand.shape is None else list(demand.dim_order),
            value=demand.value or None,
            step=owner.result.step.index,
        )
        rows.append(row)
    return rows


def _symbolic_dims(graph: Graph, path: str) -> list[int] | None:
    node = graph.node_at(path)
    if node is None or not isinstance(node.type, TensorType):
        return None
    return [dim for dim, size in enumerate(node.type.shape) if isinstance(size, str)] or None
