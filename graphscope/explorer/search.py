"""Finds nodes by name, operator, module, tag or meta, folded away or not."""

from collections.abc import Iterator
from typing import NamedTuple

from graphscope.analysis.diff.fields import BOOKKEEPING
from graphscope.explorer.node_facts import short_name
from graphscope.explorer.spans import Json
from graphscope.explorer.step_graphs import Located, Mode, StepGraphs
from graphscope.model import Node, printed

FIRST_HITS = 50


class _Rank(NamedTuple):
    """Sorts the best match first. widgets/src/offline/search.ts ranks in the same way."""

    is_partial: bool
    """False if the query is a whole name, tag, op or module: `tag3` is a part of `tag31`."""
    lines: int
    """0 for the node of that name, else how many lines of its words it takes to hold all terms."""
    is_no_op: bool


class _Hit(NamedTuple):
    rank: _Rank
    found: Located


def search(
    graphs: StepGraphs, mode: Mode, query: str, method: str | None = None, everything: bool = False
) -> Json:
    """Nodes with every term of the query, the best matches first. Only the first few are listed."""
    terms = query.lower().split()
    prefix = graphs.prefix_of(method)
    hits = []
    for located in graphs.nodes(method):
        found = located.seen_in(mode)
        if mode not in ("diff", found.side) or not found.path.startswith(prefix):
            continue
        rank = _rank(found.path.lower(), found.node, terms)
        if rank is not None:
            hits.append(_Hit(rank, found))
    hits.sort(key=lambda hit: hit.rank)
    best = [hit.found for hit in (hits if everything else hits[:FIRST_HITS])]
    return {
        "total": len(hits),
        "exact": sum(not hit.rank.is_partial for hit in hits),
        "hits": [(short_name(found.node), found.path, found.selection) for found in best],
    }


def _rank(path: str, node: Node, terms: list[str]) -> _Rank | None:
    query = " ".join(terms)
    is_no_op = node.operator is None
    if f"/{path}".endswith(f"/{query}"):
        return _Rank(False, 0, is_no_op)
    operator, description, *others = words(node)
    name = path.rpartition("/")[2]
    missing = terms
    for count, line in enumerate([f"{name} {operator}", f"{path} {description}", *others], 1):
        missing = [term for term in missing if term not in line]
        if not missing:
            whole_words = f" {short_name(node).lower()} {operator} {description} "
            return _Rank(f" {query} " not in whole_words, count, is_no_op)
    return None


def words(node: Node) -> list[str]:
    """What a node is found by besides its path: its operator, its description, meta and source."""
    operator = node.target if node.operator else node.op
    source = node.source.code if node.source else ""
    lines = [operator, " ".join(_description(node)), " ".join(_meta(node)), source]
    return [line.lower() for line in lines]


def _description(node: Node) -> Iterator[str]:
    if node.tag:
        yield node.tag
    if node.type:
        yield str(node.type)
    if node.constant:
        yield f"{node.constant.kind} {node.constant.name}"
    if node.module:
        yield node.module[-1]
    stack = node.meta.get("nn_module_stack")
    if isinstance(stack, dict) and stack:
        # Each entry is a module's name and its class.
        *_, innermost = stack.values()
        if isinstance(innermost, tuple) and innermost:
            yield str(innermost[-1]).rpartition(".")[2]


def _meta(node: Node) -> Iterator[str]:
    """Bookkeeping would match nearly every node, so only the debug handle is kept of it."""
    for key, value in node.meta.items():
        if key == "debug_handle" or key not in BOOKKEEPING:
            yield f"{key}={printed(value)}"
