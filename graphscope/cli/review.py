"""Writes the comparison of several models as Markdown for a review."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.diff.diff import Diff
from graphscope.analysis.differences.findings import LoneFinding
from graphscope.analysis.differences.models import DifferingStep, ModelChange, model_changes
from graphscope.analysis.differences.overview import other_sections, remarks_on_sides
from graphscope.analysis.reports.long_lines import shortened_pair
from graphscope.analysis.reports.markdown import fenced, literal
from graphscope.analysis.reports.parts import dotted
from graphscope.analysis.reports.text import Line, diff_lines
from graphscope.analysis.wording import counted
from graphscope.cli.step_words import outcome_of
from graphscope.model import Step
from graphscope.model.text import shortened

OTHER_WEIGHTS = "The runs began with other weights, so weights and scales were not compared."

_MOST_DIFF_LINES = 24
_LONGEST_DIFF_LINE = 240
_MOST_ITEMS = 8
_LONGEST_ITEM = 600
_EVENTS = {"A": "went", "B": "came"}
"""What became of a finding that only this side has, if the other could have shown it."""


@dataclass(frozen=True, slots=True)
class ModelReview:
    """It is only text, so that a folder's traces need not stay in memory."""

    row: tuple[str, str, str]
    """Its name, its first difference and its findings."""
    blocks: tuple[str, ...]
    """Empty if nothing differs."""


@dataclass(frozen=True, slots=True)
class FileReview:
    models: tuple[ModelReview, ...]
    remarks: tuple[str, ...]
    """What holds for all its models."""
    blocks: tuple[str, ...]
    """On the figures of `torch.compile` and of FX partitioners, which no one model owns."""


def review_of(alignment: Alignment, file: str | None = None) -> FileReview:
    """`file` names the pair of traces among those of two folders."""
    models = [_model_review(alignment, change, file) for change in model_changes(alignment)]
    remarks = [f"{file}: {text}" if file else text for text in remarks_on_sides(alignment)]
    return FileReview(tuple(models), tuple(remarks), tuple(_other_figures(alignment, file)))


def review_markdown(name_a: str, name_b: str, files: Sequence[FileReview]) -> str:
    models = [model for file in files for model in file.models]
    differing = sum(bool(model.blocks) for model in models)
    verdict = f"no difference in {counted(len(models), 'model')}"
    if differing or any(file.blocks for file in files):
        verdict = f"a difference in {differing} of {counted(len(models), 'model')}"
    blocks = [f"## A against B: {verdict}", literal(f"A is {name_a}, and B is {name_b}.")]
    blocks.append(_listing([literal(remark) for file in files for remark in file.remarks]))
    blocks.append(_table(("model", "first difference", "findings"), [row.row for row in models]))
    blocks += [block for model in models for block in model.blocks]
    blocks += [block for file in files for block in file.blocks]
    return "\n\n".join(block for block in blocks if block)


def diff_blocks(diff: Diff) -> list[str]:
    """The first changed lines in a fence, and a sentence on the rest."""
    lines = diff_lines(diff, rewired=True)
    edits = [line for line in lines if line.sign != " "]
    if not edits:
        return []
    shown = list(islice(_short_lines(edits), _MOST_DIFF_LINES))
    blocks = [fenced("diff", "\n".join(shown))]
    if len(edits) > len(shown):
        blocks.append(f"These are {len(shown)} of {counted(len(edits), 'changed line')}.")
    return blocks


def _short_lines(edits: Iterable[Line]) -> Iterator[str]:
    remaining = iter(edits)
    for line in remaining:
        if line.change == "changed":
            old, new = shortened_pair(line.text, next(remaining).text, _LONGEST_DIFF_LINE)
            yield from (f"-{old}", f"+{new}")
        else:
            yield shortened(line.sign + line.text, _LONGEST_DIFF_LINE)


def _model_review(alignment: Alignment, change: ModelChange, file: str | None) -> ModelReview:
    name = dotted(file, change.name)
    row = name, _first_difference(alignment, change), _tally(change.findings)
    if not change.differs:
        return ModelReview(row, ())
    blocks = [f"### {literal(name)}"]
    if change.only_in:
        blocks.append(f"Its result is only in {change.only_in}.")
    elif not change.steps:
        blocks.append("No recorded step differs.")
    for step in change.steps:
        blocks += [_step_sentences(alignment, step), *diff_blocks(step.diff)]
    if change.has_other_weights:
        blocks.append(OTHER_WEIGHTS)
    blocks.append(_listing([_finding_item(alignment, lone) for lone in change.findings]))
    blocks.append(_table(("figure", "A", "B", "change"), change.figures))
    blocks.append(_listing([literal(detail) for detail in change.details]))
    return ModelReview(row, tuple(blocks))


def _first_difference(alignment: Alignment, change: ModelChange) -> str:
    if change.steps:
        names = (alignment.analysis.steps[step.position].name for step in change.steps)
        return ", ".join(dict.fromkeys(names))
    if change.only_in:
        return f"only in {change.only_in}"
    words = "in no recorded step" if change.differs else "no difference"
    return f"{words}, with other weights" if change.has_other_weights else words


def _tally(findings: Iterable[LoneFinding]) -> str:
    tally = Counter((lone.finding.severity, _event(lone)) for lone in findings)
    return ", ".join(
        f"{counted(count, severity)} {event}" for (severity, event), count in tally.items()
    )


def _event(lone: LoneFinding) -> str:
    if lone.caveat:
        return f"in {lone.side}, not checked in {'B' if lone.side == 'A' else 'A'}"
    return _EVENTS[lone.side]


def _step_sentences(alignment: Alignment, differing: DifferingStep) -> str:
    pairs = alignment.analysis
    name = pairs.steps[differing.position].name
    places = [" › ".join(outer.name for outer in reversed([*pairs.ancestors(differing.position)]))]
    if differing.method:
        places.append(f"the method {differing.method}")
    where = "".join(f", in {place}" for place in places if place)
    pair = alignment.pairs[differing.position]
    rest = f"{where}. A: {_did(alignment.a, pair.a)}. B: {_did(alignment.b, pair.b)}."
    if differing.inputs_differ:
        rest += " It was given another graph, which no recorded step made."
    return f"The first difference is at **{literal(name)}**{literal(rest)}"


def _did(analysis: Analysis, step: Step | None) -> str:
    if step is None:
        return "no such step"
    return f"step {step.index} ({outcome_of(analysis, step) or 'no change'})"


def _finding_item(alignment: Alignment, lone: LoneFinding) -> str:
    finding = lone.finding
    step = alignment.side(lone.side).steps[finding.step]
    message = shortened(finding.message, _LONGEST_ITEM)
    text = f"{finding.rule} at step {step.index} of {lone.side}. {message} {lone.caveat}"
    return f"**{finding.severity} {_event(lone)}**: {literal(text.strip())}"


def _other_figures(alignment: Alignment, file: str | None) -> Iterator[str]:
    for section in other_sections(alignment):
        table = section.changes.rows if section.changes else ()
        rows = [[cell.text for cell in row.cells] for row in table]
        if moved := [(topic, a, b) for topic, a, b, _ in rows if a != b]:
            yield f"### {literal(dotted(file, section.name))}"
            yield _table(("figure", "A", "B"), moved)


def _listing(items: Sequence[str]) -> str:
    shown = list(items[:_MOST_ITEMS])
    if len(items) > len(shown):
        shown.append(f"and {len(items) - len(shown)} more")
    return "\n".join(f"- {item}" for item in shown)


def _table(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    if not rows:
        return ""
    lines = [columns, ["---"] * len(columns), *([literal(cell) for cell in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
