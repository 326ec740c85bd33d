"""Finds nodes by name, operator, module, tag or meta, folded away or not."""

from graphscope.analysis.diff.fields import BOOKKEEPING
from graphscope.explorer.node_facts import short_name
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import Mode, StepGraphs
from graphscope.model import Node, printed

MOST_HITS = 50


def search(graphs: StepGraphs, mode: Mode, query: str, method: str | None = None) -> Json:
    """Nodes with every term of the query, the best matches first, and of those the ops."""
    terms, prefix = query.lower().split(), graphs.prefix_of(method)
    ranked = []
    for located in graphs.nodes():
        found = located.seen_in(mode)
        if mode not in ("diff", found.side) or not found.path.startswith(prefix):
            continue
        if (rank := _rank(found.path.lower(), found.node, terms)) is not None:
            order = rank, found.node.operator is None
            ranked.append((order, short_name(found.node), found.path, found.selection))
    ranked.sort(key=lambda hit: hit[0])
    return {"total": len(ranked), "hits": [hit[1:] for hit in ranked[:MOST_HITS]]}


def _rank(path: str, node: Node, terms: list[str]) -> int | None:
    """-1 for the node of that name, else the last line of `words` that a term needs."""
    if f"/{path}".endswith(f"/{' '.join(terms)}"):
        return -1
    text = f"{path.rpartition('/')[2]} {words(node)}".replace("\n", f"\n{path} ", 1)
    places = [text.find(term) for term in terms]
    return None if -1 in places else text.count("\n", 0, max(places, default=0))


def words(node: Node) -> str:
    """All but its path that a node is found by, a line for each rank.

    Bookkeeping is left out, since it would match nearly every node.
    """
    meta = (f"{key}={printed(item)}" for key, item in node.meta.items() if key not in BOOKKEEPING)
    stack = node.meta.get("nn_module_stack")
    entries = stack.values() if isinstance(stack, dict) else ()
    classes = [str(e[-1]).rpartition(".")[2] for e in entries if isinstance(e, tuple) and e][-1:]
    handle = [f"debug_handle={node.meta['debug_handle']}"] if "debug_handle" in node.meta else []
    constant = f"{node.constant.kind} {node.constant.name}" if node.constant else ""
    lines = (
        [node.target if node.operator else node.op],
        [node.tag or "", str(node.type or ""), constant, *node.module[-1:], *classes],
        [*handle, *meta],
        [node.source.code] if node.source else [],
    )
    return "\n".join(" ".join(line).replace("\n", " ") for line in lines).lower()
