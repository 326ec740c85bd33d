"""Finds the connected parts of a graph, by union and find."""

from collections.abc import Hashable, Iterable
from typing import Generic, TypeVar

Member = TypeVar("Member", bound=Hashable)


class DisjointSets(Generic[Member]):
    def __init__(self, members: Iterable[Member]) -> None:
        self._parent = {member: member for member in members}

    def root(self, member: Member) -> Member:
        """The member that stands for the whole set."""
        parent = self._parent
        while parent[member] != member:
            parent[member] = parent[parent[member]]
            member = parent[member]
        return member

    def join(self, first: Member, second: Member) -> None:
        self._parent[self.root(second)] = self.root(first)

    def sets(self) -> dict[Member, list[Member]]:
        """By their roots. The sets and their members are in the order that was given."""
        sets: dict[Member, list[Member]] = {}
        for member in self._parent:
            sets.setdefault(self.root(member), []).append(member)
        return sets
