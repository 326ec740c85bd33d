"""Reads `keep=`, and says what to do about a step that was not kept."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.rules.keep import keep_argument
from graphscope.analysis.timeline import Timeline
from graphscope.api.naming import not_found
from graphscope.model import GraphscopeError, Recording, Step
from graphscope.model.traits import GENERATES_KERNELS

if TYPE_CHECKING:
    from graphscope.experiments.rerun.excuses import Excuses
    from graphscope.experiments.rerun.kept import KeptStep

Keep: TypeAlias = str | int | type | Iterable[str | int | type] | None

_MOST_LISTED = 5


@dataclass(frozen=True, slots=True)
class Kept:
    """The live objects of a trace."""

    wanted: frozenset[str | int] = frozenset()
    steps: Mapping[int, "KeptStep"] = field(default_factory=dict)
    """By index. It grows while the `with` block runs."""
    is_from_a_file: bool = True
    excuses: dict[int, "Excuses"] = field(default_factory=dict)
    """For each step that has been rerun. The step of a rerun has those of the recorded one."""

    def step(self, timeline: Timeline, index: int) -> "KeptStep":
        if index not in self.steps:
            raise GraphscopeError(self._why_not(timeline, timeline.steps[index]))
        return self.steps[index]

    def rerun(self, analysis: Analysis, index: int, new_pass: object) -> tuple[Recording, "Kept"]:
        step = self.step(analysis, index)
        from graphscope.experiments.rerun.excuses import excuses_of, with_excuses
        from graphscope.experiments.rerun.rerun import rerun

        if index not in self.excuses:
            self.excuses[index] = excuses_of(analysis, index, step)
        excuses = self.excuses[index]
        again = rerun(step.call, new_pass, keep=True, as_program=excuses.needs_program)
        steps = {0: replace(again.kept, origin=step.origin or step)} if again.kept else {}
        kept = Kept(frozenset(steps), steps, is_from_a_file=False, excuses={0: excuses})
        return with_excuses(again.recording, excuses), kept

    def _why_not(self, timeline: Timeline, step: Step) -> str:
        subject = f"step {step.index} ({step.name})"
        if step.before is None or step.kind in ("unattributed", "query"):
            return f"{subject} is no call that was given a graph, so it cannot be kept"
        if GENERATES_KERNELS in step.traits:
            return f"{subject} works on Inductor's own IR and not on a graph, so it cannot be kept"
        again = f"run the lowering inside gs.record({keep_argument(step.name)})"
        if self.is_from_a_file:
            return f"{subject} is not kept, since a file holds no live graphs; {again}"
        if not is_wanted(step, self.wanted):
            return f"{subject} was not kept; {again}"
        if step.gaps:
            return f"{subject} could not be kept: {step.gaps[0]}"
        others = [index for index in sorted(self.steps) if timeline.steps[index].name == step.name]
        if not others:
            return f"{subject} could not be kept: it has not ended, or was no call of its own"
        listed = ", ".join(map(str, others[:_MOST_LISTED]))
        return (
            f"{subject} made room for other runs of that pass, such as steps {listed}; "
            f"to keep this very one, run the lowering inside gs.record(keep={step.index})"
        )


def wanted_steps(keep: Any) -> frozenset[str | int]:
    """Names of steps, and indexes. A class stands for its name."""
    if keep is None:
        return frozenset()
    is_one = isinstance(keep, str | type) or not isinstance(keep, Iterable)
    return frozenset(map(_name_or_index, [keep] if is_one else keep))


def _name_or_index(value: object) -> str | int:
    if isinstance(value, type):
        return value.__name__
    if isinstance(value, str) and value:
        return value
    if type(value) is int and value >= 0:
        return value
    raise GraphscopeError(
        f'keep takes the names of steps, as in keep="MyPass", or their indexes; got {value!r}'
    )


def is_wanted(step: Step, wanted: frozenset[str | int]) -> bool:
    return not wanted.isdisjoint((step.index, step.name, step.name.rpartition(".")[2]))


def unmatched(wanted: frozenset[str | int], recording: Recording) -> Iterator[str]:
    """A sentence for each part of `keep=` that named no step."""
    for name in sorted(wanted, key=str):
        if any(is_wanted(step, frozenset({name})) for step in recording.steps):
            continue
        if isinstance(name, int):
            yield f"keep= found no step {name}; the trace has {len(recording.steps)}"
        else:
            yield f"keep= found {not_found('step', name, (step.name for step in recording.steps))}"


def steps_at_fault(analysis: Analysis, steps: list[Step]) -> list[Step]:
    """Those with an error on them or inside them; else those with a warning."""
    for severity in ("error", "warning"):
        found = (finding for finding in analysis.findings if finding.severity == severity)
        blamed = {outer.index for finding in found for outer in analysis.around(finding.step)}
        if at_fault := [step for step in steps if step.index in blamed]:
            return at_fault
    return []
