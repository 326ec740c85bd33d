"""The dynamic sizes of a method's inputs: which of them export allows, and which are worth a call.

Only the expressions of the sizes are read. To compare a symbolic size would add a guard.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import sympy
import torch
from torch import fx
from torch.utils._sympy.printers import PythonPrinter

Point: TypeAlias = dict[sympy.Symbol, int]
"""A value for each symbol."""

_MOST_ACTIVATION_BYTES = 512 << 20
_STEPS_TO_SEARCH = 64
_MOST_RULED_OUT = 3


class DynamicSize(NamedTuple):
    position: int
    """Of its input."""
    axis: int | None
    """None for an input that is itself an integer."""
    name: str
    """`x.shape[1]`."""
    expr: sympy.Expr

    def among(self, values: Sequence[Any]) -> Any:
        value = values[self.position]
        return value if self.axis is None else value.shape[self.axis]


@dataclass(frozen=True, slots=True)
class Guard:
    """A condition on the inputs, under which alone the export holds."""

    text: str
    position: int | None = None
    """Of an input that it is about."""


class Sizes:
    def __init__(
        self, inputs: Sequence[fx.Node], ranges: Mapping[Any, Any], example: Sequence[Any]
    ) -> None:
        """`ranges` are the program's `range_constraints`."""
        self.dynamic = list(_dynamic_sizes(inputs))
        self._example = self._solved(example)
        self._ranges = {
            symbol: _Range.of(ranges[symbol]) for symbol in self._example if symbol in ranges
        }
        self._guards = _guards(inputs, self._example)
        self._activations = _activations(inputs[0].graph) if self._ranges else Counter()

    def broken_by(self, values: Sequence[Any]) -> Guard | None:
        """The first condition that these inputs do not meet."""
        point = self._solved(values)
        for size, expected in self.shapes(point).items():
            if size.among(values) != expected:
                return Guard(f"{size.name} == {self._printed(size.expr)}", size.position)
        for symbol, allowed in self._ranges.items():
            if point[symbol] < allowed.low:
                return self._guard(sympy.Ge(symbol, allowed.low, evaluate=False))
            if allowed.high is not None and point[symbol] > allowed.high:
                return self._guard(sympy.Le(symbol, allowed.high, evaluate=False))
        return next(map(self._guard, self._failing(point)), None)

    def smallest(self) -> Point:
        return self._nearest({symbol: allowed.low for symbol, allowed in self._ranges.items()})

    def allowed(self) -> list[Point]:
        """Both ends of each range and a point between, as far as they are not the example."""
        lowest = self.smallest()
        highs = {symbol: self._high(symbol, lowest) for symbol in self._ranges}
        highest = [self._nearest(highs)]
        if not self._affordable(highest[0]):
            highest = [self._nearest(lowest | {symbol: high}) for symbol, high in highs.items()]
        between = self._nearest({symbol: self._between(symbol, highs[symbol]) for symbol in highs})
        points: list[Point] = []
        for point in (lowest, *highest, between):
            if point != self._example and point not in points and self._affordable(point):
                points.append(point)
        return points

    def ruled_out(self) -> list[tuple[Point, Guard]]:
        """For the first few guards, a point near the example that fails it."""
        found: dict[sympy.Basic, Point] = {}
        for symbol in self._ranges:
            for value in self._worth_trying(symbol):
                point = self._example | {symbol: value}
                failing = next(self._failing(point), None)
                if failing is not None and failing not in found and self._affordable(point):
                    found[failing] = point
        return [(point, self._guard(guard)) for guard, point in found.items()][:_MOST_RULED_OUT]

    def shapes(self, point: Point) -> dict[DynamicSize, int]:
        """What each size is at a point. One that does not follow from it is left out."""
        known = (size for size in self.dynamic if size.expr.free_symbols <= point.keys())
        return {size: int(size.expr.subs(point)) for size in known}

    def _worth_trying(self, symbol: sympy.Symbol) -> Iterator[int]:
        allowed, example = self._ranges[symbol], self._example[symbol]
        if not any(symbol in guard.free_symbols for guard in self._guards):
            return
        ends = [allowed.low, self._high(symbol, self._example)]
        yield from (value for value in (*_around(example), *ends) if value in allowed)
        # A guard may have raised the lower bound, which the runtime does not enforce either.
        if allowed.low > 2:
            yield allowed.low - 1

    def _high(self, symbol: sympy.Symbol, others: Point) -> int:
        """Its upper bound, or twice the example where it has none or that is too large to run."""
        bound, modest = self._ranges[symbol].high, 2 * self._example[symbol] + 1
        if bound is None:
            return modest
        return bound if self._affordable(others | {symbol: bound}) else min(bound, modest)

    def _between(self, symbol: sympy.Symbol, high: int) -> int:
        """It is odd if the example is even, and the other way round."""
        example = self._example[symbol]
        middle = (self._ranges[symbol].low + min(high, 4 * example)) // 2
        return middle + 1 if middle % 2 == example % 2 else middle

    def _nearest(self, wanted: Point) -> Point:
        """Moves one symbol after another from the example, as near as the guards let it."""
        in_range = all(wanted[symbol] in allowed for symbol, allowed in self._ranges.items())
        if in_range and next(self._failing(self._example | wanted), None) is None:
            return self._example | wanted
        point = dict(self._example)
        for symbol, allowed in self._ranges.items():
            for value in _around(wanted[symbol]):
                if value in allowed and next(self._failing(point | {symbol: value}), None) is None:
                    point[symbol] = value
                    break
        return point

    def _failing(self, point: Point) -> Iterator[sympy.Basic]:
        numbers = {symbol: sympy.Integer(value) for symbol, value in point.items()}
        for guard in self._guards:
            try:
                holds = guard.xreplace(numbers) != sympy.false
            except (ArithmeticError, AssertionError, TypeError):  # torch's Mod takes no negatives.
                holds = False
            if not holds:
                yield guard

    def _affordable(self, point: Point) -> bool:
        most = max(_MOST_ACTIVATION_BYTES, 2 * self._bytes(self._example))
        return self._bytes(point) <= most

    def _bytes(self, point: Point) -> int:
        """Of all the activations of one call, as far as their sizes are known."""
        numbers = {symbol: sympy.Integer(value) for symbol, value in point.items()}
        total = 0
        for expr, count in self._activations.items():
            try:
                total += count * int(expr.xreplace(numbers))
            except (ArithmeticError, AssertionError, TypeError):  # It depends on the data.
                continue
        return total

    def _solved(self, values: Sequence[Any]) -> Point:
        """A size is a symbol, or derived from one as `a * symbol + b`."""
        point: Point = {}
        for size in sorted(self.dynamic, key=lambda size: not size.expr.is_Symbol):
            if len(size.expr.free_symbols) == 1:
                (symbol,) = size.expr.free_symbols
                offset, term = size.expr.as_coeff_Add()
                factor, rest = term.as_coeff_Mul()
                if rest == symbol:
                    point.setdefault(symbol, int((size.among(values) - offset) // factor))
        return point

    def _guard(self, condition: sympy.Basic) -> Guard:
        about = (size for size in self.dynamic if size.expr.free_symbols & condition.free_symbols)
        return Guard(self._printed(condition), next(about).position)

    def _printed(self, expr: sympy.Basic) -> str:
        """In terms of the inputs: `(x.shape[1] % 2) == 0`."""
        names: dict[sympy.Symbol, sympy.Symbol] = {}
        for size in sorted(self.dynamic, key=lambda size: not size.expr.is_Symbol):
            for symbol in size.expr.free_symbols:
                name = size.name if size.expr.is_Symbol else f"the Dim behind {size.name}"
                names.setdefault(symbol, sympy.Symbol(name, integer=True))
        return str(PythonPrinter().doprint(expr.xreplace(names)))


@dataclass(frozen=True, slots=True)
class _Range:
    low: int
    """It is at least 1, since a Dim that names no minimum has 0 and does not mean it."""
    high: int | None

    @staticmethod
    def of(bounds: Any) -> "_Range":
        low = int(bounds.lower) if isinstance(bounds.lower, sympy.Integer) else 1
        high = int(bounds.upper) if isinstance(bounds.upper, sympy.Integer) else None
        return _Range(max(low, 1), high)

    def __contains__(self, value: int) -> bool:
        return self.low <= value and (self.high is None or value <= self.high)


def _around(value: int) -> Iterator[int]:
    """The nearest first, and of two the smaller."""
    yield value
    for step in range(1, _STEPS_TO_SEARCH + 1):
        yield from (value - step, value + step)


def _symbolic_sizes(node: fx.Node) -> Iterator[tuple[int | None, torch.SymInt]]:
    stated = node.meta.get("val")
    if isinstance(stated, torch.SymInt):
        yield None, stated
    elif isinstance(stated, torch.Tensor):
        sizes: Iterable[tuple[int, Any]] = enumerate(stated.shape)
        yield from ((axis, size) for axis, size in sizes if isinstance(size, torch.SymInt))


def _dynamic_sizes(inputs: Sequence[fx.Node]) -> Iterator[DynamicSize]:
    for position, node in enumerate(inputs):
        for axis, size in _symbolic_sizes(node):
            name = node.name if axis is None else f"{node.name}.shape[{axis}]"
            yield DynamicSize(position, axis, name, size.node.expr)


def _guards(inputs: Sequence[fx.Node], known: Point) -> list[sympy.Basic]:
    """What tracing assumed of the known symbols, beyond their ranges."""
    sizes = [size for node in inputs for _, size in _symbolic_sizes(node)]
    if not sizes:
        return []
    environment = sizes[0].node.shape_env
    guards = (environment.replace(guard.expr) for guard in environment.guards)
    return [guard for guard in dict.fromkeys(guards) if set() < guard.free_symbols <= set(known)]


def _activations(graph: fx.Graph) -> Counter[sympy.Expr]:
    """How many tensors of a dynamic shape there are, by the expression for their bytes."""
    found: Counter[sympy.Expr] = Counter()
    for node in graph.nodes:
        stated = node.meta.get("val")
        if isinstance(stated, torch.Tensor) and any(_symbolic_sizes(node)):
            shape: Sequence[Any] = stated.shape
            sizes = [size if type(size) is int else size.node.expr for size in shape]
            found[sympy.Mul(stated.element_size(), *sizes)] += 1
    return found
