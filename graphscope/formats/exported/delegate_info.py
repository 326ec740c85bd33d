"""Attaches an ETRecord's `delegate_info` entries to the delegates that they name."""

import re
from collections.abc import Mapping
from dataclasses import replace

from graphscope.formats import limits
from graphscope.formats.exported.fusion import Fusion
from graphscope.model import FrozenDict, Graph, Lowered, Plain


def with_info(graph: Graph, info: Mapping[str, Plain], fusion: Fusion) -> Graph:
    """`info` is keyed by a delegate's name, behind those of the branches around it.

    An entry for a delegate that the maps do not list adds that delegate, with no contents.
    """
    if not info:
        return graph
    limits.GRAPH_NODES.check(len(info))
    subgraphs = dict(graph.subgraphs)
    in_branch: dict[str, dict[str, Plain]] = {}
    unlisted = {}
    for key, value in info.items():
        branch, *rest = re.split(r"[./]", key, maxsplit=1)
        if key in subgraphs:
            lowered = subgraphs[key].lowered or Lowered("unknown")
            subgraphs[key] = replace(subgraphs[key], lowered=replace(lowered, info=value))
        elif rest and branch in subgraphs:
            in_branch.setdefault(branch, {})[rest[0]] = value
        else:
            unlisted[key] = Lowered("unknown", info=value)
    for name, entries in in_branch.items():
        subgraphs[name] = with_info(subgraphs[name], entries, fusion)
    return fusion.with_empty(replace(graph, subgraphs=FrozenDict(subgraphs)), unlisted)
