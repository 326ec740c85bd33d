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
    paragraphs = [f"### {literal(sentence)}"]
    if rest:
        paragraphs.append(literal(rest))
    paragraphs += [
        _facts(timeline, finding),
        _changes(timeline, finding),
        "To cut the model down to a script that shows this:",
        _fenced("python", _SHRINK),
    ]
    return "\n\n".join(paragraphs) + "\n"


def _facts(timeline: Timeline, finding: Finding) -> str:
    versions = [f"{package} {version}" for package, version in timeline.recording.versions.items()]
    place = " > ".join(step.name for step in reversed(timeline.around(finding.step)))
    facts = {
        "Versions": ", ".join(versions) or "unknown",
        "Step": f"{finding.step}, {place}",
        "Rule": f"{finding.rule} ({finding.severity})",
        "Nodes": ", ".join(finding.nodes[:_MOST_NODES]) or "none",
    }
    return "\n".join(f"- {name}: {literal(value)}" for name, value in facts.items())


def _changes(timeline: Timeline, finding: Finding) -> str:
    """The step's diff. A long one is cut to the lines around the finding's first node."""
    lines = unified(timeline.diff(finding.step)).splitlines()
    if not lines:
        return "The step changed no node."
    title = "What the step changed"
    shown = lines
    if len(lines) > _MOST_LINES:
        start = max(_first_line_on(finding, lines) - _MOST_LINES // 4, 0)
        shown = lines[start : start + _MOST_LINES]
        title += f", {len(shown)} of {counted(len(lines), 'line')}"
    return f"{title}:\n\n" + _fenced("diff", "\n".join(shown))


def _first_line_on(finding: Finding, lines: list[str]) -> int:
    """The position of the first line that defines one of the finding's nodes, or else 0."""
    names = {path.rpartition("/")[2] for path in finding.nodes}
    for position, line in enumerate(lines):
        first_word = re.search(r"\w+", line)
        if first_word is not None and first_word.group() in names:
            return position
    return 0


def _fenced(language: str, text: str) -> str:
    """The fence is longer than any run of backticks in the text, which so cannot end it."""
    longest_run = max((len(run) for run in re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest_run + 1)
    return f"{fence}{language}\n{text}\n{fence}"
