"""The tree of a recording's steps, with each step's diff worked out once."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal, NamedTuple, TypeAlias

from graphscope.analysis.diff.diff import Diff, diff
from graphscope.analysis.programs import Programs, may_share, programs, traits
from graphscope.model import Counts, Graph, Kind, Program, Recording, Step
from graphscope.model.collector import collector_paused
from graphscope.model.identity import StepIdentity, stable_name
from graphscope.model.traits import CHANGES_IO

Side: TypeAlias = Literal["before", "after"]

DIFFS_KEPT = 1024
NO_CHANGE = Counts()


class Boundary(NamedTuple):
    """The beginning or the end of a step."""

    step: Step
    side: Side


@dataclass(frozen=True, slots=True)
class Shared:
    """The steps that a program has in common with one that it split off from."""

    last_step: int
    method: str | None
    """Only the steps on this method are shared. None is any method."""


class _Join(NamedTuple):
    """A program's steps up to `last_step` lead to this method of a later program."""

    method: str
    last_step: int


class _Place(NamedTuple):
    """What the occurrences of one step have in common."""

    kind: Kind
    path: tuple[str, ...]
    method: str | None


class Timeline:
    def __init__(self, recording: Recording, same_weights: bool = False) -> None:
        self.recording = recording
        self.steps = recording.steps
        self.lineage = recording.lineage

        # This is no method, since a cache that held `self` would keep the timeline in a cycle.
        @lru_cache(DIFFS_KEPT)
        def between(before: Graph | None, after: Graph | None) -> Diff:
            with collector_paused():
                return diff(before, after, recording.lineage, same_weights)

        self._between = between
        self._around: dict[int, tuple[Step, ...]] = {}
        self._shared: dict[tuple[int, str | None], dict[int, Shared]] = {}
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
            self._around[index] = (self.steps[index], *self.ancestors(index))
        return self._around[index]

    def backend_of(self, index: int) -> Step | None:
        """The `preprocess` that a step is, or is inside."""
        for step in self.around(index):
            if step.kind == "preprocess":
                return step
        return None

    def traits(self, index: int) -> tuple[str, ...]:
        return traits(self.recording, self.steps[index])

    def program(self, index: int) -> int:
        return self._programs.of_step[index]

    @property
    def programs(self) -> Sequence[Program]:
        """As recorded, or else inferred."""
        return self._programs.all

    def ancestry(self, program: int, method: str | None) -> Mapping[int, Shared]:
        """What one method of a program shares with itself, and with all that it split off from.

        The program itself comes first, and then the nearest.
        """
        if (program, method) in self._shared:
            return self._shared[program, method]
        ancestry = {program: Shared(len(self.steps), method)}
        queue = [program]
        for child in queue:
            child_method = ancestry[child].method
            for parent in self.programs[child].parents:
                known = ancestry.get(parent.program)
                if known and known.last_step >= parent.step:
                    continue
                if may_share(child_method, parent.method):
                    # A program that became one method of another is shared whole.
                    parent_method = None if parent.method else child_method
                    ancestry[parent.program] = Shared(parent.step, parent_method)
                    queue.append(parent.program)
        self._shared[program, method] = ancestry
        return ancestry

    def behind(self, index: int) -> list[Step]:
        """The earlier steps, and those around it, that a step's graph went through; in order."""
        return [step for step in self.steps[:index] if self._is_behind(index, step)]

    def follows(self, later: int, earlier: int) -> bool:
        """Whether the earlier step is behind the later, or made a delegate that the later got."""
        backend = self.backend_of(earlier)
        if backend and backend.parent is not None and backend not in self.around(later):
            round_ended = self.steps[backend.parent] not in self.around(later)
            same_method = may_share(backend.method, self.steps[later].method)
            return round_ended and same_method and self.follows(later, backend.parent)
        return earlier < later and self._is_behind(later, self.steps[earlier])

    def same_lowering(self, later: int, earlier: int) -> bool:
        """Whether two steps are inside one outermost step, or the later's follows the other's."""
        later_top = self.around(later)[-1]
        earlier_top = self.around(earlier)[-1]
        return later_top is earlier_top or self.follows(later_top.index, earlier_top.index)

    def identity(self, index: int) -> StepIdentity:
        """What finds this step again in another run."""
        step = self.steps[index]
        place = self._place(step)
        earlier = [other for other in self._steps_by_place[place] if other < index]
        occurrence = sum(self.same_lowering(index, other) for other in earlier)
        return StepIdentity(place.kind, place.path, place.method, occurrence, step.callee)

    def methods_of(self, index: int) -> tuple[str, ...]:
        """The methods that a step works on, or that its program is later joined as."""
        step = self.steps[index]
        if step.method:
            return (step.method,)
        if step.after and step.after.methods:
            return step.after.methods
        joins = self._joins.get(self.program(index), ())
        return tuple(dict.fromkeys(join.method for join in joins if index <= join.last_step))

    @cached_property
    def boundaries(self) -> tuple[Boundary, ...]:
        """Each step's beginning and end, in the order of the tree.

        That is the order in which they happened, but for a backward graph that was compiled late.
        """
        boundaries = []
        pending = [Boundary(step, "before") for step in reversed(self.children(None))]
        while pending:
            boundary = pending.pop()
            boundaries.append(boundary)
            if boundary.side == "before":
                pending.append(Boundary(boundary.step, "after"))
                children = self.children(boundary.step.index)
                pending += (Boundary(child, "before") for child in reversed(children))
        return tuple(boundaries)

    @cached_property
    def rounds(self) -> tuple[Step, ...]:
        """The finished rounds that delegate, without those that a backend runs for its own ends."""
        finished = (step for step in self.steps if step.delegates and step.after and not step.error)
        return tuple(step for step in finished if not self.backend_of(step.index))

    @cached_property
    def changing_io(self) -> frozenset[int]:
        """The steps that change their program's inputs or outputs by design, and those around."""
        indices: set[int] = set()
        for step in self.steps:
            if CHANGES_IO in step.traits:
                around = self.around(step.index)
                indices.update(outer.index for outer in around if outer.program == step.program)
        return frozenset(indices)

    def boundary(self, index: int, side: Side) -> int:
        """A position in `boundaries`."""
        return self._boundary_positions[Boundary(self.steps[index], side)]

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
        ancestry = self.ancestry(self.program(index), self.steps[index].method)
        shared = ancestry.get(self.program(step.index))
        if shared is None:
            return False
        return step.index <= shared.last_step and may_share(shared.method, step.method)

    def _place(self, step: Step) -> _Place:
        path = tuple(stable_name(outer) for outer in reversed(self.around(step.index)))
        return _Place(step.kind, path, step.method)

    @cached_property
    def _steps_by_place(self) -> dict[_Place, list[int]]:
        indices = defaultdict(list)
        for step in self.steps:
            indices[self._place(step)].append(step.index)
        return indices

    @cached_property
    def _joins(self) -> dict[int, list[_Join]]:
        """For each program, the methods that it is later joined as."""
        joins = defaultdict(list)
        parents = [parent for program in self.programs for parent in program.parents]
        for parent in parents:
            if parent.method:
                for program, shared in self.ancestry(parent.program, None).items():
                    joins[program].append(_Join(parent.method, min(parent.step, shared.last_step)))
        return joins

    @cached_property
    def _programs(self) -> Programs:
        return programs(self.recording)

    @cached_property
    def _boundary_positions(self) -> dict[Boundary, int]:
        return {boundary: position for position, boundary in enumerate(self.boundaries)}

    @cached_property
    def _children(self) -> dict[int | None, tuple[Step, ...]]:
        children = defaultdict(list)
        for step in self.steps:
            children[step.parent].append(step)
        return {parent: tuple(steps) for parent, steps in children.items()}
