"""Finds the guards that a declared range does not satisfy, by trying sizes from that range."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any

import sympy
import torch
from torch.utils._sympy.functions import Mod

from graphscope.capture.frontends.failed_export.call import Dimension, ExportCall
from graphscope.capture.frontends.failed_export.graph_so_far import GraphSoFar, value_of
from graphscope.capture.frontends.failed_export.variables import in_words
from graphscope.capture.frontends.failed_export.watch import Guard
from graphscope.model import Blocker, DynamicSize
from graphscope.model.blocker import FIXED, NARROWED, OUTSIDE_RANGE, SMALL_EXAMPLE

LEAST_SYMBOLIC = 2
"""export takes every dynamic size to be at least this."""
_FAR = 2**20
"""It stands for the end of a range that has none."""
_DIVISORS = range(2, 257)
_NEIGHBOURS = range(-3, 4)


def size_blockers(guards: Sequence[Guard], call: ExportCall, graph: GraphSoFar) -> list[Blocker]:
    """One for each line and size, in the order in which the model ran."""
    dimensions = call.dimensions()
    symbols = _symbols(dimensions, graph)
    known = [guard for guard in guards if guard.condition.free_symbols <= symbols.keys()]
    names = {symbol: sympy.Symbol(one.name, integer=True) for symbol, one in symbols.items()}

    blockers: dict[object, Blocker] = {}
    blamed: list[Any] = []
    for guard in known:
        for dimension, kind in _broken_by(guard.condition, symbols, blamed):
            blamed.append(guard.condition)
            line = graph.line_at(guard.moment)
            demand = in_words(_as_multiple(guard.condition), names)
            if kind == FIXED:
                equal = tuple(_static_sizes_like(dimension, call, graph))
            else:
                equal = tuple(_sizes_set_equal(guard.condition, dimension, symbols, graph))
            size = _described(dimension, graph)
            blocker = Blocker(kind, line, size=size, demand=demand, equal_sizes=equal)
            blockers.setdefault((line.source, dimension.root), blocker)
            break
    for dimension in dimensions:
        if dimension.example < LEAST_SYMBOLIC and dimension.hint != "AUTO":
            blocker = Blocker(SMALL_EXAMPLE, size=_described(dimension, graph))
            blockers.setdefault(dimension.root, blocker)
    return list(blockers.values())


def examples_outside(dimensions: Sequence[Dimension], graph: GraphSoFar) -> list[Blocker]:
    outside = {
        one.root: one for one in reversed(dimensions) if not one.allows(one.root_at(one.example))
    }
    return [Blocker(OUTSIDE_RANGE, size=_described(one, graph)) for one in outside.values()]


def range_around_example(
    varied: Dimension, guards: Sequence[Guard], dimensions: Sequence[Dimension], graph: GraphSoFar
) -> tuple[int, int | None]:
    """The least and the most of its Dim, as far as the guards on that Dim alone hold."""
    own = _symbols([one for one in dimensions if one.root == varied.root], graph)
    conditions = {one.condition for one in guards if one.condition.free_symbols <= own.keys()}

    def fails(root: int) -> bool:
        sizes = {symbol: sympy.Integer(one.size_at(root)) for symbol, one in own.items()}
        return not all(_holds(condition, sizes) for condition in conditions)

    roots = {root for condition in conditions for root in _telling_roots(varied, condition)}
    failing = [root for root in roots if varied.size_at(root) >= LEAST_SYMBOLIC and fails(root)]
    example = varied.root_at(varied.example)
    least, most = varied.least_root, varied.most_root
    if below := [root for root in failing if root < example]:
        least = example - bisect_left(range(example - 1, max(below), -1), True, key=fails)
    if above := [root for root in failing if root > example]:
        most = example + bisect_left(range(example + 1, min(above)), True, key=fails)
    return least, most


def _symbols(dimensions: Sequence[Dimension], graph: GraphSoFar) -> dict[Any, Dimension]:
    found = ((_symbol_of(dimension, graph), dimension) for dimension in dimensions)
    return {symbol: dimension for symbol, dimension in found if symbol is not None}


def _static_sizes_like(
    dimension: Dimension, call: ExportCall, graph: GraphSoFar
) -> Iterator[DynamicSize]:
    """Of the other inputs. A guard shows only the number, so it may be equal by chance."""
    dynamic = {(one.input.name, one.index) for one in call.dimensions()}
    for given in call.inputs():
        if not isinstance(given.value, torch.Tensor) or given.name == dimension.input.name:
            continue
        node = graph.node_of(given)
        for index, size in enumerate(given.value.shape):
            if size == dimension.example and (given.name, index) not in dynamic:
                name = f"{given.name}.shape[{index}]"
                path = None if node is None else graph.copies[node].name
                yield DynamicSize(given.name, index, name, size, size, size, path)


def _sizes_set_equal(
    condition: Any, dimension: Dimension, symbols: dict[Any, Dimension], graph: GraphSoFar
) -> Iterator[DynamicSize]:
    if isinstance(condition, sympy.Eq) and set(condition.args) <= symbols.keys():
        for symbol in condition.args:
            if symbols[symbol].root != dimension.root:
                yield _described(symbols[symbol], graph)


def _telling_roots(dimension: Dimension, condition: Any) -> list[int]:
    """Values of its Dim: both ends, and those around the example and the condition's numbers."""
    sizes = {dimension.example, 2 * dimension.example}
    sizes |= numbers_in(condition)
    centres = {dimension.least_root, dimension.most_root or _FAR}
    centres |= {dimension.root_at(size) for size in sizes if size < _FAR}
    roots = {centre + step for centre in centres for step in _NEIGHBOURS}
    return sorted(root for root in roots if dimension.allows(root))


def numbers_in(condition: Any) -> set[int]:
    return {abs(int(number)) for number in condition.atoms(sympy.Integer)}


def _as_multiple(condition: Any) -> Any:
    """A reshape asks for `4*n == 16*(n // 4)`, which reads better as `n % 4 == 0`."""
    if len(condition.free_symbols) != 1 or not isinstance(condition, sympy.Eq):
        return condition
    (symbol,) = condition.free_symbols
    for divisor in sorted(numbers_in(condition) & set(_DIVISORS)):
        sizes = range(LEAST_SYMBOLIC, 3 * divisor + 1)
        passing = [size for size in sizes if _holds(condition, {symbol: sympy.Integer(size)})]
        if passing == [divisor, 2 * divisor, 3 * divisor]:
            return sympy.Eq(Mod(symbol, divisor), 0)
    return condition


def _symbol_of(dimension: Dimension, graph: GraphSoFar) -> Any:
    node = graph.node_of(dimension.input)
    size = None if node is None else value_of(node).shape[dimension.index]
    # `expr` would be the number or the other symbol that a guard has made of it.
    return size.node._expr if isinstance(size, torch.SymInt) else None


def _broken_by(
    condition: Any, symbols: dict[Any, Dimension], blamed: Sequence[Any]
) -> Iterator[tuple[Dimension, str]]:
    """The dimensions for which it rules out a size that the `blamed` conditions still allow."""
    involved = [symbols[symbol] for symbol in symbols if symbol in condition.free_symbols]
    is_alone = len({dimension.root for dimension in involved}) == 1
    for dimension in involved:
        outcomes = [
            _holds(condition, sizes)
            for sizes in _other_sizes(dimension, symbols, condition)
            if all(_holds(earlier, sizes) for earlier in blamed)
        ]
        if all(outcomes) or dimension.hint == "AUTO":
            continue
        if is_alone and not any(outcomes) and isinstance(condition, sympy.Eq):
            yield dimension, FIXED
        elif dimension.hint is None:  # `Dim.DYNAMIC` accepts any range of two sizes or more.
            yield dimension, NARROWED


def _other_sizes(
    varied: Dimension, symbols: dict[Any, Dimension], condition: Any
) -> Iterator[dict[Any, Any]]:
    """The example's sizes, but for those of one Dim."""
    for root in _telling_roots(varied, condition):
        size = varied.size_at(root)
        if size >= LEAST_SYMBOLIC and size != varied.example:
            yield {
                symbol: sympy.Integer(one.size_at(root) if one.root == varied.root else one.example)
                for symbol, one in symbols.items()
            }


def _holds(condition: Any, sizes: dict[Any, Any]) -> bool:
    try:
        return bool(condition.xreplace(sizes))
    except (ArithmeticError, AssertionError, TypeError):  # It divides by a size that is now 0.
        return False


def _described(dimension: Dimension, graph: GraphSoFar) -> DynamicSize:
    node = graph.node_of(dimension.input)
    most = dimension.most_root
    return DynamicSize(
        input=dimension.input.name,
        dimension=dimension.index,
        name=dimension.name,
        example=dimension.example,
        least=dimension.size_at(dimension.least_root),
        most=None if most is None else dimension.size_at(most),
        node=None if node is None else graph.copies[node].name,
    )
