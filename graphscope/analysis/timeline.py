"""The tree of a recording's steps, with each step's diff worked out once."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Literal, TypeAlias

from graphscope.analysis.diff.diff import Diff, diff
from graphscope.analysis.programs import may_share, programs, traits
from graphscope.model import Counts, Graph, Program, Recording, Step
from graphscope.model.collector import collector_paused
from graphscope.model.traits import CHANGES_IO

Side: TypeAlias = Literal["before", "after"]

DIFFS_KEPT = 1024
NO_CHANGE = Counts()


class Timeline:
    def __init__(self, recording: Recording, same_weights: bool = False) -> None:
        self.recording = recording
        self.steps = recording.steps
        lineage = self.lineage = recording.lineage

        @lru_cache(DIFFS_KEPT)
        def between(before: Graph | None, after: Graph | None) -> Diff:
            with collector_paused():
                return diff(before, after, lineage, same_weights)

        self._between = between
        self._around: dict[int, tuple[Step, ...]] = {}
        self._shared: dict[tuple[int, str | None], dict[int, tuple[int, str | None]]] = {}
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

    def around(self, index: int) -> tuple[Step, ...]:
        """A step and the steps around it, innermost first."""
        if index not in self._around:
            self._around[index] = self.steps[index], *self.ancestors(index)
        return self._around[index]

    def backend_of(self, index: int) -> Step | None:
        """The `preprocess` that a step is, or is inside."""
        return next((step for step in self.around(index) if step.kind == "preprocess"), None)

    def traits(self, index: int) -> tuple[str, ...]:
        return traits(self.recording, self.steps[index])

    def program(self, index: int) -> int:
        return self._programs[0][index]

    def behind(self, index: int) -> list[Step]:
        """The earlier steps, and those around it, that a step's graph went through; in order."""
        return [step for step in self.steps[:index] if self._is_behind(index, step)]

    def follows(self, later: int, earlier: int) -> bool:
        """Whether the earlier step is behind the later, or made a delegate that the later got."""
        backend = self.backend_of(earlier)
        if backend and backend.parent is not None and backend not in self.around(later):
            ended = self.steps[backend.parent] not in self.around(later)
            same = may_share(backend.method, self.steps[later].method)
            return ended and same and self.follows(later, backend.parent)
        return earlier < later and self._is_behind(later, self.steps[earlier])

    def methods_of(self, index: int) -> tuple[str, ...]:
        """The methods that a step works on, or that its program is later joined as."""
        step = self.steps[index]
        own = (step.method,) if step.method else step.after.methods if step.after else ()
        joined = (
            parent.method
            for program in self._programs[1]
            for parent in program.parents
            if parent.method and index <= parent.step
            if index <= self._reach(parent.program, None).get(self.program(index), (-1,))[0]
        )
        return own or tuple(dict.fromkeys(joined))

    @cached_property
    def boundaries(self) -> tuple[tuple[Step, Side], ...]:
        """Each step's beginning and end, in the order of the tree.

        That is the order in which they happened, but for a backward graph that was compiled late.
        """
        boundaries: list[tuple[Step, Side]] = []
        pending: list[tuple[Step, Side]] = [(step, "before") for step in self.children(None)[::-1]]
        while pending:
            boundaries.append(pending.pop())
            step, side = boundaries[-1]
            if side == "before":
                pending.append((step, "after"))
                pending += ((child, "before") for child in self.children(step.index)[::-1])
        return tuple(boundaries)

    @cached_property
    def rounds(self) -> tuple[Step, ...]:
        """The finished rounds that delegate, without those that a backend runs for its own ends."""
        ended = (s for s in self.steps if s.delegates and s.after and not s.error)
        return tuple(step for step in ended if not self.backend_of(step.index))

    @cached_property
    def changing_io(self) -> frozenset[int]:
        """The steps that change their program's inputs or outputs by design, and those around."""
        return frozenset(
            outer.index
            for step in self.steps
            if CHANGES_IO in step.traits
            for outer in self.around(step.index)
            if outer.program == step.program
        )

    def boundary(self, index: int, side: Side) -> int:
        """A position in `boundaries`."""
        return self._boundary[index, side]

    def between(self, before: Graph | None, after: Graph | None) -> Diff:
        """The diff of any two graphs of this recording."""
        return self._between(before, after)

    def diff(self, index: int) -> Diff:
        """A step that left no graph behind has an empty diff: nothing was seen to be removed."""
        step = self.steps[index]
        return self.between(step.before, step.after or step.before)

    def counts(self, index: int) -> Counts:
        if index not in self._counts:
            step = self.steps[index]
            untouched = step.after is None or step.before is step.after
            self._counts[index] = NO_CHANGE if untouched else self.diff(index).counts
        return self._counts[index]

    def changed(self, index: int) -> bool:
        return bool(self.counts(index))

    def _is_behind(self, index: int, step: Step) -> bool:
        reach = self._reach(self.program(index), self.steps[index].method)
        last, method = reach.get(self.program(step.index), (-1, None))
        return step.index <= last and may_share(method, step.method)

    def _reach(self, program: int, method: str | None) -> dict[int, tuple[int, str | None]]:
        """For a program and all that it split off from, the last shared step and the method."""
        if (program, method) not in self._shared:
            reach = self._shared[program, method] = {program: (len(self.steps), method)}
            queue = [program]
            for child in queue:
                own = reach[child][1]
                for parent in self._programs[1][child].parents:
                    known = reach.get(parent.program, (-1,))[0] >= parent.step
                    if may_share(own, parent.method) and not known:
                        reach[parent.program] = parent.step, None if parent.method else own
                        queue.append(parent.program)
        return self._shared[program, method]

    @cached_property
    def _programs(self) -> tuple[list[int], list[Program]]:
        return programs(self.recording)

    @cached_property
    def _boundary(self) -> dict[tuple[int, Side], int]:
        return {(step.index, side): at for at, (step, side) in enumerate(self.boundaries)}

    @cached_property
    def _children(self) -> dict[int | None, tuple[Step, ...]]:
        children = defaultdict(list)
        for step in self.steps:
            children[step.parent].append(step)
        return {parent: tuple(steps) for parent, steps in children.items()}
