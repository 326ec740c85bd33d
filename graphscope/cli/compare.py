"""`graphscope compare`: two traces, or two folders of traces."""

import os
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.comparison.alignment import Aligned, Alignment
from graphscope.analysis.comparison.pairing import MethodPair
from graphscope.analysis.comparison.placement import placement_rows, placement_table
from graphscope.analysis.differences.findings import LoneFinding, lone_findings
from graphscope.analysis.differences.overview import skipped_passes, verdict
from graphscope.analysis.differences.search import disparities
from graphscope.api import functions
from graphscope.api.comparison import alignment_of
from graphscope.api.naming import signs
from graphscope.api.trace import Trace, analysis_of
from graphscope.cli.inputs import load_trace
from graphscope.cli.review import OTHER_WEIGHTS, diff_blocks, review_markdown, review_of
from graphscope.cli.step_words import outcome_of, step_data
from graphscope.cli.terminal import say, say_json, say_lines, say_table
from graphscope.formats.paths import expanded
from graphscope.model import GraphscopeError, Recording, Step


def compare(options: Namespace) -> int:
    if all(os.path.isdir(expanded(name)) for name in (options.a, options.b)):
        _compare_folders(options)
        return 0
    alignment = _aligned(load_trace(options.a), load_trace(options.b))
    if options.json:
        say_json(_comparison_data(alignment))
    elif options.markdown or len(_methods(alignment)) > 1:
        say_lines(review_markdown(options.a, options.b, [review_of(alignment)]))
    else:
        _say_comparison(alignment, options)
    return 0


def _aligned(a: Trace, b: Trace) -> Alignment:
    return alignment_of(functions.compare(a, b))


def _methods(alignment: Alignment) -> list[MethodPair]:
    return [method for results in alignment.results for method in results.methods]


def _compare_folders(options: Namespace) -> None:
    files = _paired_files(expanded(options.a), expanded(options.b))
    if options.json:
        say_json({name: _comparison_data(alignment) for name, alignment in files})
    else:
        reviews = [review_of(alignment, name) for name, alignment in files]
        say_lines(review_markdown(options.a, options.b, reviews))


def _paired_files(folder_a: Path, folder_b: Path) -> Iterator[tuple[str, Alignment]]:
    """By their paths in the folders. A file that one side lacks is set against an empty trace."""
    in_a, in_b = _traces_in(folder_a), _traces_in(folder_b)
    for name in sorted(in_a | in_b):
        if name not in in_b:
            a = load_trace(in_a[name])
            yield name, _aligned(a, _empty_like(a))
        elif name not in in_a:
            b = load_trace(in_b[name])
            yield name, _aligned(_empty_like(b), b)
        else:
            yield name, _aligned(load_trace(in_a[name]), load_trace(in_b[name]))


def _traces_in(folder: Path) -> dict[str, str]:
    files = [path for path in folder.rglob("*.gscope") if path.is_file()]
    if not files:
        raise GraphscopeError(f"the folder {folder} has no .gscope file")
    return {path.relative_to(folder).as_posix(): str(path) for path in files}


def _empty_like(trace: Trace) -> Trace:
    recording = Recording((), versions=analysis_of(trace).recording.versions)
    return Trace(lambda: recording)


def _say_comparison(alignment: Alignment, options: Namespace) -> None:
    found = disparities(alignment)
    if alignment.first_difference is None:
        say("no recorded step differs" if found else verdict(alignment, found))
    else:
        _say_first_difference(alignment, alignment.first_difference, options.a, options.b)
    if any(method.has_other_weights for method in _methods(alignment)):
        say(OTHER_WEIGHTS)
    for sentence in skipped_passes(alignment):
        say(sentence)
    if found:
        say()
        say("what differs, largest first:")
        for disparity in found:
            say(f"  {disparity.message}")
    if on_one_side := lone_findings(alignment):
        say()
        for lone in on_one_side:
            say(f"{lone.finding.severity}: {lone.message}")
    table = placement_table(alignment.results)
    if table.rows:
        say()
        say("delegated differently:")
        say_table(table.columns, ([cell.text for cell in row.cells] for row in table.rows))


def _say_first_difference(alignment: Alignment, position: int, file_a: str, file_b: str) -> None:
    pair, counts = alignment.pairs[position], alignment.analysis.counts(position)
    if pair.a and pair.b and counts:
        say(f"first difference ({signs(counts)} from A to B):")
    else:
        say("first difference:")
    say(f"  A {file_a}: {_located(alignment.a, pair.a)}")
    say(f"  B {file_b}: {_located(alignment.b, pair.b)}")
    for block in diff_blocks(alignment.diff(position)):
        say()
        say_lines(block)


def _comparison_data(alignment: Alignment) -> dict[str, Any]:
    position = alignment.first_difference
    moved = [asdict(row) for row in placement_rows(alignment.results)]
    fields = ("model", "method", "topic", "module", "message")
    differences = [{name: getattr(row, name) for name in fields} for row in disparities(alignment)]
    first = None if position is None else _pair_data(alignment, alignment.pairs[position])
    return {
        "first_difference": first,
        "delegated_differently": moved,
        "differences": differences,
        "findings_on_one_side": [_lone_data(lone) for lone in lone_findings(alignment)],
    }


def _lone_data(lone: LoneFinding) -> dict[str, Any]:
    return {
        "side": lone.side,
        "model": lone.model,
        "rule": lone.finding.rule,
        "severity": lone.finding.severity,
        "message": lone.message,
        "checked_on_other_side": not lone.caveat,
    }


def _pair_data(alignment: Alignment, pair: Aligned) -> dict[str, Any]:
    return {
        "a": step_data(alignment.a, pair.a) if pair.a else None,
        "b": step_data(alignment.b, pair.b) if pair.b else None,
    }


def _located(analysis: Analysis, step: Step | None) -> str:
    if step is None:
        return "no such step"
    names = " > ".join(outer.name for outer in reversed(analysis.around(step.index)))
    return f"step {step.index}, {names} ({outcome_of(analysis, step) or 'no change'})"
