"""What differs between the results of two lowerings, each with the step where that began."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial

from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.comparison.delegates import have_other_bytes, made_by
from graphscope.analysis.comparison.pairing import MethodPair, ResultPair
from graphscope.analysis.comparison.placement import moved_operators
from graphscope.analysis.differences.onset import Onset
from graphscope.analysis.differences.weights import (
    Weight,
    bytes_by_module,
    largest_weights,
    storage_of,
)
from graphscope.analysis.facts.modules import repeated, starred
from graphscope.analysis.figures import MethodFacts, ResultFacts
from graphscope.analysis.programs import part
from graphscope.analysis.reports.parts import dotted
from graphscope.analysis.reports.questions.accuracy import seems_float
from graphscope.analysis.reports.sections import has_answer
from graphscope.analysis.wording import byte_size, counted, decibels, duration, listed
from graphscope.model import Graph

_SIZE_NOISE, TIME_NOISE = 0.005, 0.2
"""A change of less than this share of the whole is not reported."""
_LEAST_DB = 1.0
_SAME_SPECS = (
    "was given the same graph and weights, so it has changed or its bytes vary from run to run."
)
_OTHER_SPECS = "was given the same graph and weights, but other compile specs."


@dataclass(frozen=True, slots=True)
class Disparity:
    """One thing that differs between two results."""

    topic: str
    message: str
    share: float
    """How much of the whole it changes, from 0 to 1."""
    position: int | None
    """Of the first pair of steps that shows it."""
    module: str | None = None
    model: str | None = None
    method: str | None = None
    """None where it concerns all methods, as the size does."""


def disparities(alignment: Alignment) -> list[Disparity]:
    """The largest first. Where there are several models or methods, each message names its own."""
    shown = shown_results(alignment)
    found = []
    for results in shown:
        model = results.model
        search = _Search(alignment, results)
        for disparity in search.of_results():
            found.append(_owned(disparity, model, None, model if len(shown) > 1 else None))
        for pair in results.methods:
            if pair.a is None or pair.b is None:
                found.append(_owned(search.one_sided(pair), pair.model, pair.method, None))
                continue
            is_named = len(shown) > 1 or len(results.methods) > 1
            for disparity in search.of_method(pair, pair.a, pair.b):
                found.append(_owned(disparity, model, pair.method, pair.name if is_named else None))
    return sorted(found, key=lambda disparity: -disparity.share)


def disparities_by_layer(alignment: Alignment, results: ResultPair) -> list[Disparity]:
    """Those of one model that name a module or an op, the largest first."""
    search = _Search(alignment, results)
    found = list(search.of_results())
    for pair in results.methods:
        name = pair.name_among_several
        found += [_owned(row, None, pair.method, name) for row in search.moved_ops(pair)]
    return sorted(found, key=lambda disparity: -disparity.share)


def shown_results(alignment: Alignment) -> list[ResultPair]:
    """Those of which something is known; or else all that both sides have."""
    answered = [results for results in alignment.results if _has_answer(results)]
    return answered or [results for results in alignment.results if results.a and results.b]


def _has_answer(results: ResultPair) -> bool:
    return any(has_answer(facts) for pair in results.methods for facts in pair.sides)


def _owned(found: Disparity, model: str | None, method: str | None, name: str | None) -> Disparity:
    message = f"{name}: {found.message}" if name else found.message
    return replace(found, message=message, model=model, method=method)


class _Search:
    """Compares one pair of results, and looks only at the steps that led to them."""

    def __init__(self, alignment: Alignment, results: ResultPair) -> None:
        self._alignment = alignment
        self._results = results
        self._onset = Onset(alignment, results)
        self._weights = cache(largest_weights)

    def of_results(self) -> Iterator[Disparity]:
        a = next((pair.a for pair in self._results.methods if pair.a), None)
        b = next((pair.b for pair in self._results.methods if pair.b), None)
        if a and b:
            yield from self._dtypes(a.owner.result.graph, b.owner.result.graph)
            sizes = list(self._sizes(a.shared, b.shared))
            yield from sizes
            yield from self._bytes_by_backends()
            if not sizes and (a.owner.result.is_bare_file or b.owner.result.is_bare_file):
                yield from _bytes_in_files(a.owner.result.graph, b.owner.result.graph)

    def of_method(self, pair: MethodPair, a: MethodFacts, b: MethodFacts) -> Iterator[Disparity]:
        yield from self._delegation(pair, a, b)
        yield from self._memory_and_time(a, b)
        yield from self._accuracy(a, b)

    def one_sided(self, pair: MethodPair) -> Disparity:
        name = pair.name or "An unnamed model"
        if self._results.a and self._results.b:
            name = dotted(pair.model, pair.method)
        message = f"{name} is only in {'A' if pair.a else 'B'}."
        return Disparity("model", message, 1.0, self._onset.first_difference)

    def _dtype_of(self, module: str, graph: Graph) -> str | None:
        weight = self._weights(graph).get(module)
        return weight.dtype if weight else None

    def _dtypes(self, graph_a: Graph, graph_b: Graph) -> Iterator[Disparity]:
        a, b = self._weights(graph_a), self._weights(graph_b)
        sizes = {module: max(a[module].bytes, b[module].bytes) for module in a if module in b}
        repeats: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        for module in sizes:
            if a[module].dtype != b[module].dtype:
                repeats[starred(module), a[module].dtype, b[module].dtype].append(module)
        for modules in repeats.values():
            first = modules[0]
            message = f"{repeated(modules)} {_dtype_words(a[first], b[first])}."
            share = sum(sizes[module] for module in modules) / sum(sizes.values())
            position = self._onset.since(partial(self._dtype_of, first))
            yield Disparity("dtype", message, share, position, _one_name(modules))

    def _sizes(self, files_a: ResultFacts, files_b: ResultFacts) -> Iterator[Disparity]:
        if files_a.bytes is None or files_b.bytes is None:
            return
        a, b = bytes_by_module(files_a, files_b), bytes_by_module(files_b, files_a)
        whole = max(files_a.bytes, files_b.bytes)
        repeats: dict[str, list[str]] = defaultdict(list)
        for module in dict.fromkeys((*a, *b)):
            if a[module] != b[module]:
                repeats[starred(module)].append(module)
        for modules in repeats.values():
            change = sum(b[module] - a[module] for module in modules)
            if abs(change) > _SIZE_NOISE * whole:
                where = repeated(modules) or "the program, the delegates' code and unnamed weights"
                message = f"{'+' if change > 0 else '−'}{byte_size(abs(change))} in {where}."
                position = self._onset.since(partial(storage_of, self._weights, modules[0]))
                yield Disparity("size", message, abs(change) / whole, position, _one_name(modules))

    def _bytes_by_backends(self) -> Iterator[Disparity]:
        alignment = self._alignment
        for step, side in self._onset.boundaries:
            if side == "after" and alignment.made_other_bytes(step.index):
                pair = alignment.pairs[step.index]
                assert pair.a is not None and pair.b is not None
                a, b = made_by(alignment.a, pair.a), made_by(alignment.b, pair.b)
                assert a is not None and b is not None
                cause = _SAME_SPECS if a.compile_specs == b.compile_specs else _OTHER_SPECS
                message = f"The bytes of {step.delegate or 'the delegate'} differ: {a.backend}"
                yield Disparity("bytes", f"{message} {cause}", 0.0, step.index)

    def _delegation(self, pair: MethodPair, a: MethodFacts, b: MethodFacts) -> Iterator[Disparity]:
        count_a, count_b = a.figures.delegates, b.figures.delegates
        if count_a is not None and count_b is not None and count_a != count_b:
            message = f"{counted(count_a, 'delegate')} against {count_b}."
            position = self._onset.since(cache(partial(_tags, a.owner.method)))
            yield Disparity("delegation", message, _change(count_a, count_b), position)
        yield from self.moved_ops(pair)

    def moved_ops(self, pair: MethodPair) -> Iterator[Disparity]:
        counts = [facts.figures.delegates for facts in pair.sides]
        if None in counts or not any(counts):
            return
        moved = [row for row in moved_operators(pair) if row.in_a.outside or row.in_b.outside]
        if not moved:
            return
        position = self._onset.since(cache(partial(_tags, pair.sides[0].owner.method)))
        for row in moved:
            message = f"{row.operator}: {row.in_a} in A, and {row.in_b} in B."
            yield Disparity("delegation", message, 0.0, position)

    def _memory_and_time(self, a: MethodFacts, b: MethodFacts) -> Iterator[Disparity]:
        """Any change of the graph may move these, so they are put on the first."""
        ram_a, ram_b = a.ram_bytes, b.ram_bytes
        if ram_a is not None and ram_b is not None and ram_a != ram_b:
            message = f"The memory is {byte_size(ram_a)} in A, and {byte_size(ram_b)} in B."
            yield Disparity("memory", message, _change(ram_a, ram_b), self._onset.first_difference)
        ticks_a, ticks_b = a.figures.ticks, b.figures.ticks
        if ticks_a is not None and ticks_b is not None and _change(ticks_a, ticks_b) > TIME_NOISE:
            message = f"A run takes {ticks_a:,} ticks in A, and {ticks_b:,} ticks in B."
            yield Disparity(
                "time", message, _change(ticks_a, ticks_b), self._onset.first_difference
            )
        time_a, time_b = a.figures.seconds, b.figures.seconds
        if time_a is not None and time_b is not None and _change(time_a, time_b) > TIME_NOISE:
            message = f"A run takes {duration(time_a)} in A, and {duration(time_b)} in B."
            yield Disparity("time", message, _change(time_a, time_b), self._onset.first_difference)

    def _accuracy(self, a: MethodFacts, b: MethodFacts) -> Iterator[Disparity]:
        sqnr_a, sqnr_b = a.figures.sqnr, b.figures.sqnr
        if sqnr_a is not None and sqnr_b is not None:
            gap = abs(sqnr_a - sqnr_b)
            message = f"The output's SQNR is {decibels(sqnr_a)} in A, and {decibels(sqnr_b)} in B."
        elif sqnr_b is not None and seems_float(a):
            gap = math.inf
            message = f"A is not quantized, and the output's SQNR is {decibels(sqnr_b)} in B."
        elif sqnr_a is not None and seems_float(b):
            gap = math.inf
            message = f"The output's SQNR is {decibels(sqnr_a)} in A, and B is not quantized."
        else:
            return
        if gap >= _LEAST_DB:
            culprit = next((row.module for row in (*a.layers, *b.layers) if row.is_culprit), None)
            yield Disparity(
                "accuracy", message, 1 - 0.9**gap, self._onset.first_difference, culprit
            )


def _bytes_in_files(a: Graph, b: Graph) -> Iterator[Disparity]:
    """A `.pte` hides what its delegates were made of, so no backend is blamed."""
    in_b = [graph.lowered for _, graph in b.graphs() if graph.lowered]
    digests = {lowered.digest for lowered in in_b}
    if None in digests:
        return
    paths = []
    for prefix, graph in a.graphs():
        # A file numbers its delegates in its own order, so each is looked for among all.
        if graph.lowered is None or graph.lowered.digest in digests:
            continue
        if any(have_other_bytes(graph.lowered, other) for other in in_b):
            paths.append(prefix.removesuffix("/") or "the delegate")
    if paths:
        message = f"The bytes of {listed(paths)} differ. A .pte does not tell why."
        yield Disparity("bytes", message, 0.0, None)


def _change(a: float, b: float) -> float:
    """As a share of the larger."""
    return 0.0 if a == b else abs(a - b) / max(a, b)


def _one_name(modules: list[str]) -> str | None:
    name = starred(modules[0]) if len(modules) > 1 else modules[0]
    return name or None


def _dtype_words(a: Weight, b: Weight) -> str:
    if a.is_float == b.is_float:
        return f"is {a.dtype} in A, and {b.dtype} in B"
    if a.is_float:
        return f"stays {a.dtype} in A, and is {b.dtype} in B"
    return f"stays {b.dtype} in B, and is {a.dtype} in A"


def _tags(method: str, whole: Graph) -> object:
    """The operators that are tagged in one method, and how many tags there are."""
    graph = part(whole, method).graph or whole
    nodes = [node for _, node in graph.walk()]
    tagged = Counter(node.target for node in nodes if node.operator and node.tag)
    return tagged, len({node.tag for node in nodes})
