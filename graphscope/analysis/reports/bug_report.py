"""A finding as Markdown for a bug tracker."""

import re

from graphscope.analysis.reports.markdown import literal
from graphscope.analysis.reports.text import unified
from graphscope.analysis.timeline import Timeline
from graphscope.analysis.wording import counted, first_sentence
from graphscope.model import Finding

_MOST_LINES = 60
_MOST_NODES = 20
_SHRINK = """\
def lower(program):
    ...  # your lowering, from the exported program on

gs.shrink(program, lower).save("repro.py")"""


def bug_report(timeline: Timeline, finding: Finding) -> str:
    sentence, rest = first_sentence(finding.message)
    versions = ", ".join(f"{name} {each}" for name, each in timeline.recording.versions.items())
    place = " > ".join(step.name for step in reversed(timeline.around(finding.step)))
    facts = {
        "Versions": versions or "unknown",
        "Step": f"{finding.step}, {place}",
        "Rule": f"{finding.rule} ({finding.severity})",
        "Nodes": ", ".join(finding.nodes[:_MOST_NODES]) or "none",
    }
    parts = [
        f"### {literal(sentence)}",
        literal(rest),
        "\n".join(f"- {name}: {literal(value)}" for name, value in facts.items()),
        _changes(timeline, finding),
        f"To cut the model down to a script that shows this:\n\n{_fenced('python', _SHRINK)}",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _changes(timeline: Timeline, finding: Finding) -> str:
    """Of a long diff, the lines around the finding's first node."""
    lines = unified(timeline.diff(finding.step)).splitlines()
    names = {path.rpartition("/")[2] for path in finding.nodes}
    naming = (
        at for at, line in enumerate(lines) if names.intersection(re.findall(r"\w+", line)[:1])
    )
    start = max(next(naming, 0) - _MOST_LINES // 4, 0) if len(lines) > _MOST_LINES else 0
    shown = lines[start : start + _MOST_LINES]
    part = f", {len(shown)} of {counted(len(lines), 'line')}" * (len(shown) < len(lines))
    text = _fenced("diff", "\n".join(shown))
    return f"What the step changed{part}:\n\n{text}" if lines else "The step changed no node."


def _fenced(language: str, text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
