"""The rule `capped-size`: an input is planned for less than the export accepts."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from graphscope.analysis.blame.search import Change, Fault, blame, by_step
from graphscope.analysis.blame.segments import Segment
from graphscope.analysis.facts.specs import has_specs, specs_of
from graphscope.analysis.lineage import ids_of, names_by_id, origins
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, who
from graphscope.model import Finding, Graph

_Limits: TypeAlias = Sequence[int | None]
"""The most that each size of an input may be; None for no limit."""


def capped_size(timeline: Timeline) -> Iterator[Finding]:
    def test(change: Change) -> list[Fault]:
        if not (has_specs(change.after) and _largest(change.segment.before)):
            return []
        accepted = _accepted(timeline, change.segment)
        known = {fault.key for fault in _capped(change.before, accepted)}
        return [fault for fault in _capped(change.after, accepted) if fault.key not in known]

    for group in by_step(blame(timeline, test)):
        message = (
            f"{who(timeline, group.step)} planned {first_few(group.texts)} "
            "The runtime refuses a larger input. Give the size a maximum: Dim(..., max=...)."
        )
        yield Finding(CAPPED_SIZE.name, "warning", group.step.index, group.nodes, message)


def _accepted(timeline: Timeline, segment: Segment) -> dict[str, _Limits]:
    """For each dynamic input, the sizes that the earliest graph with that input accepts."""
    graphs = [step.after for step in timeline.behind(segment.steps[0].index) if step.after]
    accepted = {}
    for name, limits in _largest(segment.before).items():
        ids = ids_of(segment.before, (name,))
        accepted[name] = _earliest_limits(timeline, graphs, ids) or limits
    return accepted


def _earliest_limits(timeline: Timeline, graphs: list[Graph], ids: Sequence[int]) -> _Limits | None:
    for graph in graphs:
        names = names_by_id(graph)
        for id_ in origins(ids, timeline.lineage, names):
            if limits := _largest(graph).get(names[id_]):
                return limits
    return None


def _largest(graph: Graph) -> dict[str, _Limits]:
    specs = graph.signature.inputs if graph.signature else ()
    return {spec.name: spec.largest for spec in specs if spec.name and spec.largest}


def _capped(graph: Graph, accepted: Mapping[str, _Limits]) -> Iterator[Fault]:
    for name, limits in accepted.items():
        if name not in graph.by_name:
            continue
        spec = specs_of(graph.by_name[name])[0]
        if "UNBOUND" in str(spec.get("shape_dynamism")):
            continue
        for axis, (planned, most) in enumerate(zip(spec.get("shape", ()), limits, strict=False)):
            if type(planned) is int and (most is None or planned < most):
                limit = "any size" if most is None else f"up to {most}"
                text = f"size {axis} of {name} for at most {planned}; the export accepts {limit}"
                yield Fault((name, axis), (name,), text, "warning")


CAPPED_SIZE = Rule(
    name="capped-size",
    test=capped_size,
    needs=("to_executorch",),
    manual="findings.md#capped-size",
    advice="Give the size a maximum when you export: `Dim(..., max=...)`.",
    shrinkable=False,
)
