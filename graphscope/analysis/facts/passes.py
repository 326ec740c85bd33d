"""Where the lowering's own time goes, and what each distinct pass did."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import listed
from graphscope.model import Graph, Step
from graphscope.model.step import CACHE_HIT
from graphscope.model.text import visible


@dataclass(frozen=True, slots=True)
class PassRow:
    name: str
    runs: int
    changed: int
    """How many of the runs changed the graph."""
    seconds: float | None
    """CPU time, without that of the passes inside it. None is unknown."""
    skipped: int
    """How often `gs.skip` left it out. Those times are no runs."""
    callee: str
    """Its import path, which tells two passes of one name apart."""
    step: int
    """The index of its first step that changed the graph, or else of its first."""


def pass_rows(timeline: Timeline) -> list[PassRow]:
    """The slowest first; where the times are unknown, in running order."""
    own = own_seconds(timeline)
    steps_by_pass = defaultdict(list)
    for step in timeline.steps:
        if is_pass(step):
            steps_by_pass[step.name, step.callee].append(step)
    rows = [_row(timeline, steps, own) for steps in steps_by_pass.values()]
    return sorted(rows, key=lambda row: row.seconds or 0.0, reverse=True)


def is_pass(step: Step) -> bool:
    """A hit in a compiler's cache only stands where passes would have run."""
    return step.kind == "pass" and not any(remark.topic == CACHE_HIT for remark in step.remarks)


def _row(timeline: Timeline, steps: Sequence[Step], own: dict[Step, float]) -> PassRow:
    changing = [step for step in steps if _has_changed(timeline, step)]
    skipped = sum(step.skipped for step in steps)
    is_measured = all(step in own for step in steps)
    shown = changing[0] if changing else steps[0]
    return PassRow(
        name=shown.name,
        runs=len(steps) - skipped,
        changed=len(changing),
        seconds=sum(own[step] for step in steps) if is_measured else None,
        skipped=skipped,
        callee=shown.callee,
        step=shown.index,
    )


def _has_changed(timeline: Timeline, step: Step) -> bool:
    """Most changes show in the operators alone, which are far quicker to count than to diff."""
    is_known = timeline.recording.summary is not None or step.before is step.after
    if is_known or step.before is None or step.after is None:
        return timeline.changed(step.index)
    return _calls(step.before) != _calls(step.after) or timeline.changed(step.index)


def _calls(graph: Graph) -> Counter[str]:
    return Counter(node.target for node in graph.nodes if node.op == "call_function")


def own_seconds(timeline: Timeline) -> dict[Step, float]:
    """Shares the CPU time out among the steps, so that each second counts once.

    A stage that runs inside a pass is that pass's own work, and so has no share.
    """
    own: dict[Step, float] = {}
    for step in timeline.steps:
        around = list(timeline.ancestors(step.index))
        if step.cpu_seconds is None or (not is_pass(step) and any(map(is_pass, around))):
            continue
        own[step] = step.cpu_seconds
        outer = next((outer for outer in around if outer in own), None)
        if outer is not None:
            own[outer] = max(0.0, own[outer] - step.cpu_seconds)
    return own


def skipped_names(steps: Iterable[Step]) -> list[str]:
    return list(dict.fromkeys(step.name for step in steps if step.skipped))


def skip_note(names: Sequence[str]) -> str:
    """What to add to an exception that came after these passes were left out."""
    return visible(f"graphscope: gs.skip had skipped {listed(names)}, which may be the cause.")
