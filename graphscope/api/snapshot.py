"""The public Snapshot and its Nodes."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Protocol

from graphscope import model
from graphscope.analysis.analysis import Analysis
from graphscope.analysis.facts.modules import module_of, source_of
from graphscope.analysis.quant import QuantArgs, quant_args
from graphscope.analysis.reports.text import to_text
from graphscope.analysis.wording import counted
from graphscope.api.display import Expand, Explorable, svg
from graphscope.api.naming import not_found
from graphscope.formats.paths import StrPath
from graphscope.model.text import visible

if TYPE_CHECKING:
    import graphviz
    import networkx

    from graphscope.explorer.content import Content


class Recorded(Protocol):
    """What a Snapshot needs of its Trace."""

    @property
    def _analysis(self) -> Analysis: ...


class Node:
    """One node of a Snapshot. In `args`, `kwargs` and `meta`, other nodes stand as their names."""

    __slots__ = ("_data", "_graph", "_prefix")

    def __init__(self, data: model.Node, graph: model.Graph, prefix: str) -> None:
        self._data = data
        self._graph = graph
        self._prefix = prefix

    @property
    def name(self) -> str:
        return self._data.name

    @property
    def path(self) -> str:
        """Its name behind those of its subgraphs: `lowered_module_0/aten_add_tensor`."""
        return self._prefix + self._data.name

    @property
    def op(self) -> str:
        return self._data.op

    @property
    def target(self) -> str:
        return self._data.target

    @property
    def args(self) -> tuple[model.Plain, ...]:
        return self._data.args

    @property
    def kwargs(self) -> Mapping[str, model.Plain]:
        return self._data.kwargs

    @property
    def inputs(self) -> "list[Node]":
        return self._siblings(self._data.inputs)

    @property
    def users(self) -> "list[Node]":
        return self._siblings(self._graph.users[self.name])

    @property
    def type(self) -> str | None:
        """`f32[2,8]`; None when the node has no `meta["val"]`."""
        return None if self._data.type is None else str(self._data.type)

    @property
    def meta(self) -> Mapping[str, model.Plain]:
        return self._data.meta

    @property
    def tag(self) -> str | None:
        return self._data.tag

    @property
    def quant(self) -> tuple[QuantArgs, ...]:
        """One entry for each tensor that the node says how to quantize; empty if none."""
        return quant_args(self._data, self._graph)

    @property
    def constant(self) -> model.Constant | None:
        return self._data.constant

    @property
    def module(self) -> str | None:
        """The innermost module of the model that it comes from: `layers.3.mlp`."""
        return module_of(self._graph, self._data)

    @property
    def source(self) -> str | None:
        """The line of the model that it comes from: `modeling_llama.py:258`."""
        return source_of(self._data)

    def _siblings(self, names: tuple[str, ...]) -> "list[Node]":
        nodes = self._graph.by_name
        return [Node(nodes[name], self._graph, self._prefix) for name in names if name in nodes]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Node) and (self._data, self.path) == (other._data, other.path)

    def __hash__(self) -> int:
        return hash((self._data, self.path))

    def __repr__(self) -> str:
        what = self.target if self.op.startswith("call_") else self.op
        words = [word for word in (self.path, what, self.type, self.tag) if word is not None]
        return visible(f"<Node {' '.join(words)}>")


class Snapshot(Explorable):
    """A graph as it was at one moment. That of several methods has one subgraph for each."""

    def __init__(
        self, graph: model.Graph, title: str, trace: Recorded | None = None, prefix: str = ""
    ) -> None:
        self._graph = graph
        self._title = title
        self._trace = trace
        self._prefix = prefix

    @property
    def nodes(self) -> list[Node]:
        """In graph order, without those of the subgraphs."""
        return [Node(data, self._graph, self._prefix) for data in self._graph.nodes]

    @cached_property
    def subgraphs(self) -> "Mapping[str, Snapshot]":
        """Branches, and each delegate's graph as it was handed to the backend."""
        return model.FrozenDict(
            (name, Snapshot(graph, f"{self._title}: {name}", self._trace, f"{self._prefix}{name}/"))
            for name, graph in self._graph.subgraphs.items()
        )

    @property
    def signature(self) -> model.Signature | None:
        """None unless the snapshot is of a program: a bare GraphModule has no signature."""
        return self._graph.signature

    def __getitem__(self, path: str) -> Node:
        if node := self._find(path):
            return node
        raise not_found("node", path, (known for known, _ in self._graph.walk()))

    def __contains__(self, path: object) -> bool:
        return self._find(path.path if isinstance(path, Node) else path) is not None

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def _find(self, path: object) -> Node | None:
        """The path may be that from the outermost graph, or that from this one."""
        if not isinstance(path, str):
            return None
        for own_path in (path.removeprefix(self._prefix), path):
            if located := self._graph.locate(own_path):
                graph, data = located
                return Node(data, graph, self._prefix + own_path.removesuffix(data.name))
        return None

    def to_svg(self, path: StrPath | None = None, *, expand: Expand = "auto") -> str:
        """Returns the picture, and writes it to `path`. `expand="all"` folds nothing."""
        return svg(self._graph, self._title, path, expand)

    def to_text(self) -> str:
        """The graph and its subgraphs as FX code, each under its signature."""
        return to_text(self._graph)

    def to_graphviz(self) -> "graphviz.Digraph":
        from graphscope.drawing.dot import to_graphviz

        return to_graphviz(self._graph)

    def to_networkx(self) -> "networkx.DiGraph[str]":
        """The same nodes as `nodes`, by path, each with its op, target, type, tag and meta."""
        import networkx

        graph: networkx.DiGraph[str] = networkx.DiGraph()
        for node in self.nodes:
            graph.add_node(
                node.path,
                op=node.op,
                target=node.target,
                type=node.type,
                tag=node.tag,
                meta=node.meta,
            )
            graph.add_edges_from((source.path, node.path) for source in node.inputs)
        return graph

    def _content(self) -> "Content":
        return lone_content(self._title, None, self._graph, None)

    def __repr__(self) -> str:
        if self._graph.methods:
            return visible(f"<Snapshot of the methods {', '.join(self._graph.methods)}>")
        subgraphs = len(self._graph.subgraphs)
        inside = f", {counted(subgraphs, 'subgraph')}" if subgraphs else ""
        return f"<Snapshot {counted(len(self._graph.nodes), 'node')}{inside}>"


def lone_content(
    title: str, before: model.Graph | None, after: model.Graph, lineage: model.Lineage | None
) -> "Content":
    """A snapshot or a diff by itself, as a recording of one step."""
    from graphscope.explorer.content import Content

    step = model.Step(0, title, "stage", before=before, after=after)
    recording = model.Recording((step,), lineage, summary=model.Summary((), ()))
    return Content(Analysis(recording), start=0, tree=False)
