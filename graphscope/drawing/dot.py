"""Gives the raw FX graph as a `graphviz.Digraph`, for users to style and render themselves."""

from typing import Any

from graphscope.drawing.scene.captions import op_name, type_text, value_type
from graphscope.model import Graph
from graphscope.model.text import visible


def to_graphviz(graph: Graph) -> Any:
    """Ids are generated; a node's path is its tooltip. Each subgraph is a cluster."""
    import graphviz

    ids = {path: f"n{index}" for index, (path, _) in enumerate(graph.walk())}
    clusters = {prefix: index for index, (prefix, _) in enumerate(graph.graphs())}

    def label(*lines: str) -> Any:
        # Graphviz reads backslash escapes and HTML entities even in a quoted string.
        literal = (visible(line).replace("\\", "\\\\").replace("&", "&amp;") for line in lines)
        return graphviz.nohtml("\\n".join(line for line in literal if line))

    def fill(dot: Any, level: Graph, prefix: str) -> None:
        for node in level.nodes:
            path = prefix + node.name
            lines = op_name(node), node.name, type_text(value_type(node))
            dot.node(ids[path], label(*lines), tooltip=label(path))
            for source in node.inputs:
                if source in level.by_name:
                    dot.edge(ids[prefix + source], ids[path])
        for name, subgraph in level.subgraphs.items():
            with dot.subgraph(name=f"cluster_{clusters[f'{prefix}{name}/']}") as cluster:
                cluster.attr(label=label(name))
                fill(cluster, subgraph, f"{prefix}{name}/")

    font = {"fontname": "Helvetica"}
    dot = graphviz.Digraph(graph_attr=font, node_attr={"shape": "box", "style": "rounded", **font})
    fill(dot, graph, "")
    return dot
