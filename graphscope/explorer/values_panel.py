"""What the inspector says of a node's tensors before and after a kept step."""

import json
from collections.abc import Iterator
from itertools import pairwise

from graphscope.analysis.diff.counterparts import Counterparts, Pair, counterparts
from graphscope.analysis.wording import decibels
from graphscope.drawing.svg.value_charts import paint_channels, paint_histogram
from graphscope.explorer.content import Content
from graphscope.explorer.spans import Json, Row, Span, link, styled
from graphscope.explorer.step_graphs import Located, StepGraphs
from graphscope.model import Step
from graphscope.model.node_values import (
    Channels,
    ComparedTensors,
    Histogram,
    NodeValues,
    TensorDifference,
    TensorSummary,
)

MOST_RESULTS = 4
_NO_NUMBER = "–"


def values_offer(content: Content, graphs: StepGraphs, found: Located) -> bool | str:
    """True if the node's values can be asked for; else, where that helps, how to get them."""
    step = graphs.step
    if graphs.first is not None or not content.has_history or found.graph.subgraph_of(found.node):
        return False
    if step.index in content.values:
        return True
    did_something = step.error or content.analysis.changed(step.index)
    if step.kind != "pass" or not did_something:
        return False
    kept_names = {content.analysis.steps[index].name for index in content.values}
    wanted = step.index if step.name in kept_names else json.dumps(step.name, ensure_ascii=False)
    return f"To see its values, record with keep={wanted}."


def values_panel(content: Content, graphs: StepGraphs, found: Located) -> Json:
    step, read = graphs.step, content.values[graphs.index]
    side = found.side if step.after else "before"
    pairs = counterparts(content.analysis.diff(step.index), side, found.path)
    assert pairs is not None
    if step.error:
        pairs = Counterparts(Pair(pairs.own.before, None), None)
    # A node with no other side is compared with what its readers have in its place.
    shown = pairs.for_readers if pairs.for_readers and None in pairs.own else pairs.own
    values = read(shown)
    lead = list(_lead(step, found, pairs.own, shown))
    is_on_both_sides = len(found.selection) == 2
    if is_on_both_sides and pairs.for_readers and pairs.for_readers.after == shown.after:
        lead += _in_place_of(pairs.for_readers, read(pairs.for_readers))
    notes = list(values.notes)
    if len(values.results) > MOST_RESULTS:
        notes.append(f"Of its {len(values.results)} results, step.values gives the others.")
    if values.results and values.inputs:
        notes.append(f"Run in PyTorch on {values.inputs}.")
    return {
        "lead": [*lead, *([styled(failure, "changed")] for failure in values.failures)],
        "results": list(_results(values)),
        "notes": notes,
    }


def _node_link(side: str, path: str) -> Span:
    return link(path.rpartition("/")[2], node={side: path})


def _lead(step: Step, found: Located, own: Pair, shown: Pair) -> Iterator[list[Span]]:
    """Says which nodes are compared, unless that is one node on both sides."""
    if step.error:
        yield ["The step raised, so there is no value after it."]
    elif shown.before is None:
        yield ["It is new, so there is no value before."]
    elif shown.after is None:
        yield ["It was removed, so there is no value after."]
    elif found.change == "added":
        old = _node_link("before", shown.before)
        if shown == own:
            yield ["It replaced ", old, "."]
        else:
            yield ["It is new, and is compared with ", old, ", which was read in its place."]
    elif found.change == "removed":
        new = _node_link("after", shown.after)
        if shown == own:
            yield ["It was replaced by ", new, "."]
        else:
            yield ["It was removed, and is compared with ", new, ", which is read in its place."]


def _in_place_of(paths: Pair, values: NodeValues) -> Iterator[list[Span]]:
    """After a fusion a node has another value, and should have that of the node it absorbed."""
    if paths.before is not None and len(values.results) == 1:
        verdict = _verdict(values.results[0])
        if verdict is not None:
            yield ["Against ", _node_link("before", paths.before), ", whose place it took:"]
            yield [verdict]
            yield ["Against its own value before:"]


def _results(values: NodeValues) -> Iterator[Json]:
    """Of many results, those that differ are the ones to show."""
    numbered = sorted(enumerate(values.results), key=lambda item: not _differs(item[1]))
    for number, result in sorted(numbered[:MOST_RESULTS], key=lambda item: item[0]):
        both = {"before": result.before, "after": result.after}
        sides = {side: summary for side, summary in both.items() if summary is not None}
        yield {
            "title": f"result {number}" if len(values.results) > 1 else None,
            "verdict": _verdict(result),
            "sides": list(sides),
            "histogram": _histogram(result.histogram) if result.histogram else None,
            "table": list(_table(list(sides.values()))),
            "rows": list(_difference_rows(result)),
            "notes": list(_remarks(sides, result.histogram)),
        }


def _differs(result: ComparedTensors) -> bool:
    found = result.difference
    if isinstance(found, TensorDifference):
        return found.unequal > 0 and not found.is_rounding
    return found is not None


def _verdict(result: ComparedTensors) -> Span | None:
    found = result.difference
    if found is None:
        return None
    if isinstance(found, str):
        return styled(f"Not compared: {found}", "muted")
    how = f" after {found.rearranged}" if found.rearranged else ""
    ratio = "" if found.sqnr is None else f": SQNR {decibels(found.sqnr)}"
    if found.unequal == 0:
        return styled(f"Identical{how}", "added")
    if found.is_rounding:
        return styled(f"Same within rounding{how}{ratio}", "added")
    if found.not_finite:
        return styled(f"Differs{how} in NaNs or infinities", "removed")
    return styled(f"Differs{how}{ratio}", "changed")


def _table(sides: list[TensorSummary]) -> Iterator[tuple[str, list[str]]]:
    yield "type", [side.type for side in sides]
    if not any(side.count for side in sides):
        return
    yield "min", [_number(side.least) for side in sides]
    yield "max", [_number(side.greatest) for side in sides]
    yield "mean", [_number(side.mean) for side in sides]
    yield "NaNs", [f"{side.nans:,}" if side.count else _NO_NUMBER for side in sides]
    if any(side.infinities for side in sides):
        yield "infs", [f"{side.infinities:,}" if side.count else _NO_NUMBER for side in sides]


def _difference_rows(result: ComparedTensors) -> Iterator[Row]:
    found = result.difference
    if not isinstance(found, TensorDifference) or found.worst is None or found.is_rounding:
        return
    assert result.before is not None
    yield "unequal", [f"{found.unequal:,} of {result.before.count:,}"]
    if found.channels:
        yield "channel", _channel(found.channels, found.not_finite > 0)
    old, new = _told_apart(found.worst.before, found.worst.after)
    index = f"{list(found.worst.index)}\n" if found.worst.index else ""
    yield "worst at", [f"{index}{old} → {new}"]


def _channel(channels: Channels, of_not_finite: bool) -> list[Span]:
    what = "them" if of_not_finite else "the error"
    share = f"{channels.share:.0%}" if channels.share >= 0.01 else "under 1%"
    chart = {"svg": paint_channels(channels), "text": f"The error along dim {channels.dim}"}
    return [f"{channels.worst} of dim {channels.dim}\n{share} of {what}\n", chart]


def _histogram(histogram: Histogram) -> Json:
    counts = {"before": histogram.before, "after": histogram.after}
    tips = []
    for position, (low, high) in enumerate(pairwise(histogram.edges)):
        last = high - 1 if histogram.of_integers else high
        bounds = " … ".join(dict.fromkeys((_number(low), _number(last))))
        sides = (f"{bins[position]:,} {side}" for side, bins in counts.items() if bins)
        tips.append(f"{bounds}: {', '.join(sides)}")
    return {
        "chart": {"svg": paint_histogram(histogram, tips), "text": "Histogram"},
        "ends": [_number(histogram.edges[0]), _number(last)],
    }


def _remarks(sides: dict[str, TensorSummary], histogram: Histogram | None) -> Iterator[str]:
    for side, summary in sides.items():
        if summary.remark:
            yield f"{side.capitalize()}: {summary.remark}."
    if histogram and histogram.masked:
        yield f"The histogram leaves out {histogram.masked:,} values far below the rest."


def _number(value: float | None, digits: int = 4) -> str:
    if value is None:
        return _NO_NUMBER
    return str(value) if isinstance(value, int) else f"{value:.{digits}g}"


def _told_apart(old: float, new: float) -> tuple[str, str]:
    """Both numbers, with as many digits as it takes to see that they differ."""
    for digits in range(4, 18):
        texts = _number(old, digits), _number(new, digits)
        if texts[0] != texts[1]:
            break
    return texts
