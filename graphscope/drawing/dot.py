"""Gives the raw FX graph as a `graphviz.Digraph`, for users to style and render themselves."""

from typing import Any

from graphscope.drawing.scene.captions import op_name, type_text, value_type
from graphscope.model import Graph
from graphscope.model.text import visible


def to_graphviz(graph: Graph) -> Any:
    """Each subgraph is a cluster. Ids are generated, and a node's path is its tooltip."""
    import graphviz

    ids = {path: f"n{index}" for index, (path, _) in enumerate(graph.walk())}
    clusters = {prefix: f"cluster_{index}" for index, (prefix, _) in enumerate(graph.graphs())}

    def label(*lines: str) -> Any:
        return graphviz.nohtml("\\n".join(_literal(line) for line in lines if line))

    def fill(dot: Any, level: Graph, prefix: str) -> None:
        for node in level.nodes:
            path = prefix + node.name
            caption = label(op_name(node), node.name, type_text(value_type(node)))
            dot.node(ids[path], caption, tooltip=label(path))
            for source in node.inputs:
                if source in level.by_name:
                    dot.edge(ids[prefix + source], ids[path])
        for name, subgraph in level.subgraphs.items():
            inner_prefix = f"{prefix}{name}/"
            with dot.subgraph(name=clusters[inner_prefix]) as cluster:
                cluster.attr(label=label(name))
                fill(cluster, subgraph, inner_prefix)

    font = {"fontname": "Helvetica"}
    dot = graphviz.Digraph(graph_attr=font, node_attr={"shape": "box", "style": "rounded", **font})
    fill(dot, graph, "")
    return dot


def _literal(text: str) -> str:
    """Graphviz reads backslash escapes and HTML entities even in a quoted string."""
    return visible(text).replace("\\", "\\\\").replace("&", "&amp;")
