"""Finds nodes by name, operator, module, tag or meta, folded away or not."""

from graphscope.analysis.diff.fields import BOOKKEEPING
from graphscope.explorer.node_facts import short_name
from graphscope.explorer.spans import Json
from graphscope.explorer.subject import Mode, Subject
from graphscope.model import Node, printed

MOST_HITS = 50


def search(subject: Subject, mode: Mode, query: str, method: str | None = None) -> Json:
    """Nodes with every term of the query: the one of that name first, then matches by name."""
    terms, prefix = query.lower().split(), subject.prefix_of(method)
    ranked = []
    for found in subject.nodes():
        selection = found.selection
        path = found.path if mode == "diff" else selection.get(mode)
        if path is None or not path.startswith(prefix):
            continue
        name = path.lower()
        missing = [term for term in terms if term not in name]
        if missing and not all(map(words(found.node).__contains__, missing)):
            continue
        rank = 0 if f"/{name}".endswith(f"/{' '.join(terms)}") else 2 if missing else 1
        ranked.append((rank, short_name(found.node), path, selection))
    ranked.sort(key=lambda hit: hit[0])
    return {"total": len(ranked), "hits": [hit[1:] for hit in ranked[:MOST_HITS]]}


def words(node: Node) -> str:
    """All but its name that a node is found by. Bookkeeping would match nearly every node."""
    meta = (f"{key}={printed(item)}" for key, item in node.meta.items() if key not in BOOKKEEPING)
    stack = node.meta.get("nn_module_stack")
    entries = stack.values() if isinstance(stack, dict) else ()
    classes = [str(e[-1]).rpartition(".")[2] for e in entries if isinstance(e, tuple) and e][-1:]
    handle = [f"debug_handle={node.meta['debug_handle']}"] if "debug_handle" in node.meta else []
    known = (
        node.target if node.operator else node.op,
        node.tag,
        str(node.type) if node.type else None,
        f"{node.constant.kind} {node.constant.name}" if node.constant else None,
        node.source.code if node.source else None,
    )
    return "\n".join((*filter(None, known), *node.module[-1:], *classes, *handle, *meta)).lower()
