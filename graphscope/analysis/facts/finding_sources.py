"""The source lines that a finding is about."""

from graphscope.analysis.facts.modules import line_of
from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding, Source, Step


def finding_sources(timeline: Timeline, finding: Finding) -> tuple[Source, ...]:
    """Those that its rule gave, or else those of its nodes."""
    if finding.sources:
        return finding.sources
    step = timeline.steps[finding.step]
    sources = (_source_at(step, path) for path in finding.nodes)
    return tuple(dict.fromkeys(source for source in sources if source is not None))


def source_lines(timeline: Timeline, finding: Finding) -> list[str]:
    """Each as `model.py:12`."""
    lines = map(line_of, finding_sources(timeline, finding))
    return list(dict.fromkeys(line for line in lines if line is not None))


def _source_at(step: Step, path: str) -> Source | None:
    for graph in (step.after, step.before):
        if graph is not None and (located := graph.locate(path)) is not None:
            _, node = located
            return node.source
    return None
