"""The rule `capped-size`: an input is planned for less than the export accepts."""

from collections.abc import Iterator, Mapping, Sequence

from graphscope.analysis.blame.search import Change, Fault, blame, by_step, nodes_of
from graphscope.analysis.blame.segments import Segment
from graphscope.analysis.facts.specs import has_specs, specs_of
from graphscope.analysis.lineage import ids_of, names_by_id, origins
from graphscope.analysis.rules.rule import Rule
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import first_few, who
from graphscope.model import Finding, Graph


def capped_size(timeline: Timeline) -> Iterator[Finding]:
    def test(change: Change) -> list[Fault]:
        if not (has_specs(change.after) and _largest(change.segment.before)):
            return []
        accepted = dict(_accepted(timeline, change.segment))
        known = {fault.key for fault in _capped(change.before, accepted)}
        return [fault for fault in _capped(change.after, accepted) if fault.key not in known]

    for step, group in by_step(blame(timeline, test)):
        message = (
            f"{who(timeline, step)} planned {first_few([each.fault.text for each in group])} "
            "The runtime refuses a larger input. Give the size a maximum: Dim(..., max=...)."
        )
        nodes = nodes_of(each.fault for each in group)
        yield Finding(CAPPED_SIZE.name, "warning", step.index, nodes, message)


def _accepted(timeline: Timeline, segment: Segment) -> Iterator[tuple[str, Sequence[int | None]]]:
    """For each dynamic input, the sizes that the earliest graph with that input accepts."""
    graphs = [step.after for step in timeline.behind(segment.steps[0].index) if step.after]
    for name, own in _largest(segment.before).items():
        ids = ids_of(segment.before, (name,))
        earlier = (
            _largest(graph).get(names[id_])
            for graph in graphs
            for names in [names_by_id(graph)]
            for id_ in origins(ids, timeline.lineage, names)
        )
        yield name, next(filter(None, earlier), own)


def _largest(graph: Graph) -> dict[str, Sequence[int | None]]:
    specs = graph.signature.inputs if graph.signature else ()
    return {spec.name: spec.largest for spec in specs if spec.name and spec.largest}


def _capped(graph: Graph, accepted: Mapping[str, Sequence[int | None]]) -> Iterator[Fault]:
    for name in (name for name in accepted if name in graph.by_name):
        spec = specs_of(graph.by_name[name])[0]
        shape = () if "UNBOUND" in str(spec.get("shape_dynamism")) else spec.get("shape", ())
        for axis, (planned, most) in enumerate(zip(shape, accepted[name], strict=False)):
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
)
