"""The tree of a recording's steps, with each step's diff worked out once."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Literal, TypeAlias

from graphscope.analysis.diff.diff import Diff, diff
from graphscope.model import Counts, Graph, Recording, Step
from graphscope.model.collector import collector_paused

Side: TypeAlias = Literal["before", "after"]

DIFFS_KEPT = 1024
NO_CHANGE = Counts()


class Timeline:
    def __init__(self, recording: Recording, same_weights: bool = False) -> None:
        self.recording = recording
        self.steps = recording.steps
        lineage = recording.lineage

        @lru_cache(DIFFS_KEPT)
        def between(before: Graph | None, after: Graph | None) -> Diff:
            with collector_paused():
                return diff(before, after, lineage, same_weights)

        self._between = between
        self._counts = dict(enumerate(recording.summary.counts)) if recording.summary else {}

    def children(self, index: int | None) -> tuple[Step, ...]:
        """The steps directly under a step, or at the top for None."""
        return self._children.get(index, ())

    def ancestors(self, index: int) -> Iterator[Step]:
        """The steps around a step, innermost first."""
        parent = self.steps[index].parent
        while parent is not None:
            yield self.steps[parent]
            parent = self.steps[parent].parent

    @cached_property
    def boundaries(self) -> tuple[tuple[Step, Side], ...]:
        """Each step's beginning and end, in the order in which they happened."""
        boundaries: list[tuple[Step, Side]] = []
        running: list[Step] = []
        for step in self.steps:
            while running and running[-1].index != step.parent:
                boundaries.append((running.pop(), "after"))
            boundaries.append((step, "before"))
            running.append(step)
        return (*boundaries, *((step, "after") for step in reversed(running)))

    def between(self, before: Graph | None, after: Graph | None) -> Diff:
        """The diff of any two graphs of this recording."""
        return self._between(before, after)

    def diff(self, index: int) -> Diff:
        """A step that left no graph behind has an empty diff: nothing was seen to be removed."""
        step = self.steps[index]
        return self.between(step.before, step.after or step.before)

    def span(self, first: int, last: int) -> Diff:
        """The diff from the beginning of the earlier step to the end of the later."""
        start, end = self.steps[min(first, last)], self.steps[max(first, last)]
        return self.between(start.before or start.after, end.after or end.before)

    def counts(self, index: int) -> Counts:
        if index not in self._counts:
            step = self.steps[index]
            untouched = step.after is None or step.before is step.after
            self._counts[index] = NO_CHANGE if untouched else self.diff(index).counts
        return self._counts[index]

    def changed(self, index: int) -> bool:
        return bool(self.counts(index))

    @cached_property
    def _children(self) -> dict[int | None, tuple[Step, ...]]:
        children = defaultdict(list)
        for step in self.steps:
            children[step.parent].append(step)
        return {parent: tuple(steps) for parent, steps in children.items()}
