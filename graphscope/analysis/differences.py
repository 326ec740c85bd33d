"""What differs between the results of two lowerings, each with the step where that began."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache

from graphscope.analysis.analysis import Analysis
from graphscope.analysis.comparison import Comparison
from graphscope.analysis.facts.modules import reader_of, repeated, starred
from graphscope.analysis.operators import delegates_in
from graphscope.analysis.quant import quant_args
from graphscope.analysis.reports import question_cards
from graphscope.analysis.reports.overview import MOST_ALERTS
from graphscope.analysis.reports.parts import Alert, Card, Overview
from graphscope.analysis.reports.tables import Cell
from graphscope.analysis.wording import byte_size, counted, duration
from graphscope.model import Graph

_NOISE = {"size": 0.005, "memory": 0.0, "time": 0.2}
_LEAST_DB = 1.0
Feature = Callable[[Graph], object]


@dataclass(frozen=True, slots=True)
class Difference:
    topic: str
    module: str | None
    message: str
    position: int | None
    """Of the first pair of steps that shows it."""
    share: float
    """How much of the whole it changes, from 0 to 1."""


def differences(pair: Comparison) -> list[Difference]:
    """The largest first."""
    found = [*_types(pair), *_delegation(pair), *_sizes(pair), *_figures(pair)]
    return sorted(found, key=lambda each: -each.share)


def _first(pair: Comparison, feature: Feature) -> int | None:
    """The first innermost pair from which on the two graphs differ in this."""
    began = None
    for step, side in pair.analysis.boundaries:
        a, b = pair.pairs[step.index].a, pair.pairs[step.index].b
        if side == "before" or pair.analysis.backend_of(step.index):
            continue
        if a and b and a.after and b.after:
            differs = feature(a.after) != feature(b.after)
            if not differs and step.parent is None:
                began = None
        else:
            only = a or b
            before, after = (only.before, only.after) if only else (None, None)
            differs = bool(before and after and feature(before) != feature(after))
        began = step.index if differs and began is None else began
    return pair.first_difference if began is None else began


def _weights(graph: Graph) -> dict[str, tuple[str, int]]:
    """For each module, the dtype and the bytes of its largest weight, as it is or is annotated."""
    found: dict[str, tuple[str, int]] = {}
    for _, level in graph.graphs():
        for node in level.nodes:
            constant = node.constant
            if not (constant and constant.dtype and (reader := reader_of(level, node))):
                continue
            op, role = reader
            owner, _, own = constant.name.rpartition(".")
            module = op.module[-1] if own.startswith("_") and op.module else owner
            planned = (
                args for args in quant_args(op) if args.role == role or "observer" in op.meta
            )
            dtype = next((args.dtype for args in planned if args.dtype), constant.dtype)
            if module and (constant.size or 0) > found.get(module, ("", 0))[1]:
                found[module] = dtype, constant.size or 0
    return found


def _last(side: Analysis) -> Graph | None:
    return next((step.after for step in reversed(side.children(None)) if step.after), None)


def _types(pair: Comparison) -> Iterator[Difference]:
    weights, ends = cache(_weights), (_last(pair.a), _last(pair.b))
    a, b = (weights(graph) if graph else {} for graph in ends)
    groups: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for module in (each for each in a if each in b and a[each][0] != b[each][0]):
        groups[starred(module), a[module][0], b[module][0]].append(module)
    whole = sum(max(a[each][1], b[each][1]) for each in a.keys() & b.keys())
    for (name, in_a, in_b), modules in groups.items():
        first = _first(pair, lambda graph: weights(graph).get(modules[0], (None,))[0])  # noqa: B023
        if (in_a[0] in "fb") != (in_b[0] in "fb"):
            (kept, side), other = ((in_a, "A"), f"{in_b} in B")
            if in_b[0] in "fb":
                (kept, side), other = (in_b, "B"), f"{in_a} in A"
            message = f"{repeated(modules)} stays {kept} in {side}, and is {other}."
        else:
            message = f"{repeated(modules)} is {in_a} in A, and {in_b} in B."
        share = sum(max(a[each][1], b[each][1]) for each in modules) / whole
        yield Difference("dtype", name if modules[1:] else modules[0], message, first, share)


def _tags(graph: Graph) -> object:
    inside = Counter(node.target for _, node in graph.walk() if node.operator and node.tag)
    return inside, len({node.tag for _, node in graph.walk()})


def _delegation(pair: Comparison) -> Iterator[Difference]:
    steps = map(question_cards.delegated_step, (pair.a, pair.b))
    a, b = (len(delegates_in(step.after)) if step else 0 for step in steps)
    rows = pair.delegation_table().rows if a or b else ()
    first = _first(pair, cache(_tags)) if a != b or rows else None
    if a != b:
        message = f"{counted(a, 'delegate')} against {b}."
        yield Difference("delegation", None, message, first, abs(a - b) / max(a, b))
    for operator, in_a, in_b in rows:
        if "not delegated" in in_a.text + in_b.text:
            message = f"{operator.text}: {in_a.text} in A, and {in_b.text} in B."
            yield Difference("delegation", None, message, first, 0.0)


def _by_module(side: Analysis) -> Mapping[str, Counter[str]]:
    """The bytes of each module, under the name that its repeats share."""
    sizes: dict[str, Counter[str]] = defaultdict(Counter)
    for row in side.size:
        weight = row if row.same_as is None else side.size[row.same_as]
        module = (weight.module or "") if row.part.kind == "weight" else ""
        sizes[starred(module)][module] += row.part.bytes
    return sizes


def _sizes(pair: Comparison) -> Iterator[Difference]:
    a, b, weights = _by_module(pair.a), _by_module(pair.b), cache(_weights)
    whole = max(sum(sizes.total() for sizes in side.values()) for side in (a, b))
    for name in dict.fromkeys((*a, *b)) if a and b else ():
        if abs(change := b[name].total() - a[name].total()) > _NOISE["size"] * whole:
            modules = [each for each in {**a[name], **b[name]} if a[name][each] != b[name][each]]

            def held(graph: Graph, module: str = modules[0]) -> object:
                inner = (level for _, level in graph.graphs() if level.lowered)
                taken = sum(module in weights(level) for level in inner)
                return weights(graph).get(module, (None,))[0], taken

            where = repeated(modules) or "the program, the delegates' code and unnamed weights"
            message = f"{'+' if change > 0 else '−'}{byte_size(abs(change))} in {where}."
            module = (name if modules[1:] else modules[0]) or None
            yield Difference("size", module, message, _first(pair, held), abs(change) / whole)


def _figures(pair: Comparison) -> Iterator[Difference]:
    """Any change of the graph may move these, so they are put on the first."""
    sides, first = (pair.a, pair.b), pair.first_difference
    arenas = [float(sum(peak.arena.bytes for peak in side.memory)) for side in sides]
    times = [sum(row.seconds for row in side.timing) for side in sides]
    for topic, (a, b), text in (("memory", arenas, byte_size), ("time", times, duration)):
        if a and b and abs(a - b) > _NOISE[topic] * max(a, b):
            what = "The arenas take" if topic == "memory" else "A run takes"
            message = f"{what} {text(a)} in A, and {text(b)} in B."
            yield Difference(topic, None, message, first, abs(a - b) / max(a, b))
    ratios = [each.sqnr for side in sides for each in side.recording.accuracies[-1:] if each.sqnr]
    if len(ratios) == 2 and (gap := abs(ratios[0] - ratios[1])) >= _LEAST_DB:
        message = f"The output's SQNR is {ratios[0]:.1f} dB in A, and {ratios[1]:.1f} dB in B."
        culprits = [row.module for side in sides for row in side.accuracy if row.is_culprit]
        yield Difference("accuracy", next(iter(culprits), None), message, first, 1 - 0.9**gap)


def overview(pair: Comparison, found: list[Difference]) -> Overview:
    """Each card of A beside that of B, with links into the pairs of steps."""
    steps = pair.analysis.steps

    def alert(message: str, at: int | None) -> Alert:
        return Alert("note", Cell(message, at), "", Cell("" if at is None else steps[at].name, at))

    alerts = [alert(each.message, each.position) for each in found[:MOST_ALERTS]]
    if (more := len(found) - MOST_ALERTS) > 0:
        alerts.append(alert(f"{counted(more, 'smaller difference')}.", None))
    shown = []
    sides = [
        {c.topic: c for c in (*each.answers, *each.overview.cards)} for each in (pair.a, pair.b)
    ]
    for topic in sides[0] | sides[1]:
        both = [
            side.get(topic, Card(topic, "", "Nothing of the kind was recorded.")) for side in sides
        ]
        if any(card.headline for card in both):
            shown += [_relinked(pair, card, side) for card, side in zip(both, "AB", strict=True)]
    first = pair.first_difference
    facts = "no difference" if first is None else f"the graphs first differ at {steps[first].name}"
    return Overview("A against B", facts, tuple(alerts), (), tuple(shown))


def _relinked(pair: Comparison, card: Card, side: str) -> Card:
    own = [each.a if side == "A" else each.b for each in pair.pairs]
    positions = {step.index: at for at, step in enumerate(own) if step}

    def moved(cell: Cell) -> Cell:
        return cell if cell.step is None else cell._replace(step=positions[cell.step])

    rows = tuple(row._replace(cells=tuple(map(moved, row.cells))) for row in card.rows)
    chart = card.chart and replace(
        card.chart, marks=tuple(m._replace(about=moved(m.about)) for m in card.chart.marks)
    )
    return replace(card, rows=rows, chart=chart, side=side)
