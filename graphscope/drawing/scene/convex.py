"""Gathers the vertices of a graph by key, into groups that can be drawn one after another."""

import heapq
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

Vertex = TypeVar("Vertex")
Key = TypeVar("Key")


@dataclass(slots=True)
class Piece(Generic[Key, Vertex]):
    key: Key | None
    members: list[Vertex]


def gather(
    vertices: Sequence[Vertex], keys: Sequence[Key | None], reads: Mapping[Vertex, Sequence[Vertex]]
) -> list[Piece[Key, Vertex]]:
    """Takes and gives a topological order. A vertex without a key stays alone.

    Where a path leaves a key's vertices and comes back, as with a module that is called twice,
    that key comes in several pieces.
    """
    # From here on a vertex goes by its index, and a group by the index of its first vertex.
    first_with_key: dict[Key, int] = {}
    group_of = []
    members: dict[int, list[int]] = {}
    for index, key in enumerate(keys):
        group = index if key is None else first_with_key.setdefault(key, index)
        group_of.append(group)
        members.setdefault(group, []).append(index)

    if all(_is_contiguous(indices) for indices in members.values()):
        pieces = list(members.values())
    else:
        position = {vertex: index for index, vertex in enumerate(vertices)}
        sources = []
        for vertex in vertices:
            sources.append([position[source] for source in reads[vertex] if source in position])
        pieces = _in_topological_order(members, group_of, sources)
    return [Piece(keys[piece[0]], [vertices[index] for index in piece]) for piece in pieces]


def _is_contiguous(indices: list[int]) -> bool:
    return indices[-1] - indices[0] + 1 == len(indices)


def _in_topological_order(
    members: dict[int, list[int]], group_of: list[int], sources: list[list[int]]
) -> list[list[int]]:
    """Takes whole groups while any is ready, and else the part of one that is."""
    waiting = dict.fromkeys(members, 0)
    groups_reading: dict[int, list[int]] = {}
    for index, group in enumerate(group_of):
        for source in sources[index]:
            if group_of[source] != group:
                waiting[group] += 1
                groups_reading.setdefault(source, []).append(group)

    placed: set[int] = set()
    ready = [group for group, count in waiting.items() if count == 0]
    # The first unplaced vertex that another group waits for reads only what is placed or in its
    # own group, so it can always go next.
    awaited = (index for index in sorted(groups_reading) if index not in placed)
    pieces = []
    while len(placed) < len(group_of):
        if ready:
            piece = members.pop(heapq.heappop(ready))
            placed.update(piece)
        else:
            group = group_of[next(awaited)]
            piece = []
            for index in members[group]:
                if placed.issuperset(sources[index]):
                    placed.add(index)
                    piece.append(index)
            members[group] = [index for index in members[group] if index not in placed]
        pieces.append(piece)
        for index in piece:
            for reader in groups_reading.get(index, ()):
                waiting[reader] -= 1
                if waiting[reader] == 0:
                    heapq.heappush(ready, reader)
    return pieces
