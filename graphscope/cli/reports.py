"""The commands that read a file: steps, diff, html, compare, check and report."""

from argparse import Namespace
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Any

from graphscope.analysis.reports.text import Line, diff_lines
from graphscope.analysis.wording import NO_STEPS, counted
from graphscope.api import functions
from graphscope.api.naming import signs
from graphscope.api.step import Step
from graphscope.api.trace import Trace
from graphscope.cli.outputs import output_path
from graphscope.cli.terminal import say, say_json, say_table, tell

_CONTEXT = 2


def steps(options: Namespace) -> int:
    trace = _load(options.file)
    listed = trace.steps
    if options.changed:
        telling = (step for step in listed if step.changed or step.error or step._data.remarks)
        kept = {outer.index for step in telling for outer in (step, *_around(step))}
        listed = [step for step in listed if step.index in kept]
    if options.json:
        say_json([_step_data(step) for step in listed])
    elif trace.steps:
        rows = (
            (
                str(step.index),
                "  " * len(_around(step)) + step.name,
                step.kind,
                step.method or "",
                f"{step.seconds:.2f}" if step.seconds else "",
                _outcome(step),
            )
            for step in sorted(listed, key=lambda s: trace._analysis.boundary(s.index, "before"))
        )
        say_table(("index", "step", "kind", "method", "seconds", "result"), rows)
        _tell_gaps(trace)
    return 0


def diff(options: Namespace) -> int:
    trace = _load(options.file)
    is_index = options.step.isascii() and options.step.removeprefix("-").isdecimal()
    step = trace._resolve(int(options.step) if is_index else options.step)
    result = step.diff
    if options.output is not None:
        result.to_svg(output_path(options.output, options.file), expand=options.expand)
        tell(f"drew step {step.index}, {step.name} ({_outcome(step) or 'no change'})")
    if options.json:
        say_json(
            {
                "step": _step_data(step),
                "added": [{"path": node.path, "target": node.target} for node in result.added],
                "removed": [{"path": node.path, "target": node.target} for node in result.removed],
                "changed": [{"path": c.after.path, "fields": c.fields} for c in result.changed],
                "added_edges": result.added_edges,
                "removed_edges": result.removed_edges,
            }
        )
    elif options.output is None:
        say(f"step {step.index}, {step.name}: {_outcome(step) or 'no change'}")
        _say_changes(diff_lines(result._data))
    return 0


def _say_changes(lines: list[Line]) -> None:
    """The changed lines with a few around them, each run under the heading of its graph."""
    heading, skipped = "", False
    for position, line in enumerate(lines):
        near = lines[max(position - _CONTEXT, 0) : position + _CONTEXT + 1]
        if line.path is None:
            heading = line.text if line.text.startswith("graph") else heading
        elif any(other.change for other in near):
            if heading or skipped:
                say(f" {heading or '    …'}")
            say(line.sign + line.text)
            heading, skipped = "", False
        else:
            skipped = True


def html(options: Namespace) -> int:
    trace = _load(options.file)
    name = (
        str(Path(options.file).with_suffix(".html")) if options.output is None else options.output
    )
    trace.to_html(output_path(name, options.file), source=options.source)
    tell(f"wrote {name}")
    return 0


def compare(options: Namespace) -> int:
    comparison = functions.compare(_load(options.a), _load(options.b))
    first, data = comparison.first_difference, comparison._data
    table = data.delegation_table()
    rows = [[cell.text for cell in row] for row in table.rows]
    position = data.first_difference
    if options.json:
        sides = first and [step and _step_data(step) for step in first]
        say_json(
            {
                "first_difference": sides and dict(zip("ab", sides, strict=True)),
                "delegated_differently": [
                    dict(zip(("operator", "a", "b"), row, strict=True)) for row in rows
                ],
                "differences": [
                    {"topic": each.topic, "module": each.module, "message": each.message}
                    for each in comparison.differences
                ],
            }
        )
        return 0
    if first is None or position is None:
        say("no difference")
    else:
        both = None not in first and data.analysis.changed(position)
        between = f" ({signs(data.analysis.counts(position))} from A to B)" if both else ""
        say(f"first difference{between}:")
        for side, file, step in zip("AB", (options.a, options.b), first, strict=True):
            say(f"  {side} {file}: {_located(step) if step else 'no such step'}")
    if comparison.differences:
        say()
        say("what differs, largest first:")
        for each in comparison.differences:
            say(f"  {each.message}")
    if rows:
        say()
        say("delegated differently:")
        say_table(table.columns, rows)
    return 0


def check(options: Namespace) -> int:
    trace = _load(options.file)
    findings = trace.findings
    looked = any(step.before or step.after for step in trace._analysis.steps)
    tally = Counter(finding.severity for finding in findings)
    if options.json:
        say_json(_findings_data(trace))
    else:
        for finding in findings:
            step = finding.step
            say(f"{finding.severity}: {finding.rule} at step {step.index}, {step.name}")
            say(f"  {finding.message}")
        counts = [
            counted(tally[kind], kind) for kind in ("error", "warning", "note") if tally[kind]
        ]
        say(f"{', '.join(counts) or 'no findings'} in {counted(len(trace.steps), 'step')}")
        _tell_gaps(trace)
    # With no graph to look at, finding nothing proves nothing: the file is bad input.
    if trace.steps and not (tally["error"] or looked):
        tell(f"{options.file} has no graph to check")
    return 1 if tally["error"] else 0 if looked else 2


def report(options: Namespace) -> int:
    trace = _load(options.file, options.etdump)
    if options.json:
        topics: tuple[str, ...] = ("delegation", "accuracy", "size", "memory", "timing")
        topics += ("graph_breaks", "recompiles", "saved_for_backward", "kernels")
        rows = {topic: [asdict(row) for row in getattr(trace, topic)] for topic in topics}
        cards = (*trace._analysis.answers, *trace._analysis.overview.cards)
        headlines = {card.topic: f"{card.headline} {card.caption}".strip() for card in cards}
        say_json({"headlines": headlines, "findings": _findings_data(trace), **rows})
    else:
        for line in str(trace.summary).splitlines():
            say(line)
        _tell_gaps(trace)
    return 0


def _findings_data(trace: Trace) -> list[dict[str, Any]]:
    return [
        {
            "severity": finding.severity,
            "rule": finding.rule,
            "step": finding.step.index,
            "step_name": finding.step.name,
            "nodes": finding.nodes,
            "message": finding.message,
        }
        for finding in trace.findings
    ]


def _load(file: str, etdump: str | None = None) -> Trace:
    trace = functions.load(file, etdump)
    if not trace.steps:
        tell(f"{file} has {NO_STEPS}")
    return trace


def _tell_gaps(trace: Trace) -> None:
    recording = trace._analysis.recording
    for gap in dict.fromkeys(
        (*recording.gaps, *(g for step in recording.steps for g in step.gaps))
    ):
        tell(f"gap: {gap}")


def _around(step: Step) -> list[Step]:
    """Outermost first."""
    return [] if step.parent is None else [*_around(step.parent), step.parent]


def _located(step: Step) -> str:
    names = " > ".join(outer.name for outer in (*_around(step), step))
    return f"step {step.index}, {names} ({_outcome(step) or 'no change'})"


def _outcome(step: Step) -> str:
    parts = [signs(step._trace._analysis.counts(step.index))] if step.changed else []
    return ", ".join([*parts, f"raised {step.error.type}"] if step.error else parts)


def _step_data(step: Step) -> dict[str, Any]:
    return {
        "index": step.index,
        "name": step.name,
        "kind": step.kind,
        "parent": step.parent.index if step.parent else None,
        "method": step.method,
        "seconds": step.seconds,
        "changed": step.changed,
        "counts": asdict(step._trace._analysis.counts(step.index)),
        "error": str(step.error) if step.error else None,
    }
