"""Gathers the vertices of a graph by key, into groups that can be drawn one after another."""

import heapq
from collections.abc import Mapping, Sequence
from typing import TypeVar

V = TypeVar("V")
K = TypeVar("K")


def gather(
    vertices: Sequence[V], keys: Sequence[K | None], reads: Mapping[V, Sequence[V]]
) -> list[tuple[K | None, list[V]]]:
    """Takes and gives a topological order. A vertex without a key stays alone.

    Where a path leaves a key's vertices and comes back, as with a module that is called twice,
    that key comes in several pieces.
    """
    first: dict[K, int] = {}
    groups = [i if key is None else first.setdefault(key, i) for i, key in enumerate(keys)]
    members: dict[int, list[int]] = {}
    for index, group in enumerate(groups):
        members.setdefault(group, []).append(index)
    if all(indices[-1] - indices[0] < len(indices) for indices in members.values()):
        return [(keys[i], list(vertices[i : i + len(run)])) for i, run in members.items()]

    position = {vertex: index for index, vertex in enumerate(vertices)}
    waiting = dict.fromkeys(members, 0)
    outside_users: dict[int, list[int]] = {}
    for vertex, group in zip(vertices, groups, strict=True):
        for source in reads[vertex]:
            if source in position and groups[position[source]] != group:
                waiting[group] += 1
                outside_users.setdefault(position[source], []).append(group)

    placed: set[int] = set()
    ready = [group for group, count in waiting.items() if not count]
    # All that the first of these reads is placed or in its own group, so it can always go next.
    blockers = (index for index in sorted(outside_users) if index not in placed)
    pieces: list[tuple[K | None, list[V]]] = []
    while len(placed) < len(vertices):
        if ready:
            group = heapq.heappop(ready)
            piece = members.pop(group)
            placed.update(piece)
        else:
            group, piece = groups[next(blockers)], []
            for index in members[group]:
                if all(position[s] in placed for s in reads[vertices[index]] if s in position):
                    placed.add(index)
                    piece.append(index)
            members[group] = [index for index in members[group] if index not in placed]
        pieces.append((keys[group], [vertices[index] for index in piece]))
        for index in piece:
            for user in outside_users.get(index, ()):
                waiting[user] -= 1
                if not waiting[user]:
                    heapq.heappush(ready, user)
    return pieces
