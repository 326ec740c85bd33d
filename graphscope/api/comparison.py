"""The public Comparison of two traces."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from graphscope.analysis import comparison
from graphscope.analysis import differences as results
from graphscope.api.answers import tabulated
from graphscope.api.display import Explorable
from graphscope.api.step import Step
from graphscope.api.summary import Summary
from graphscope.api.trace import Trace

if TYPE_CHECKING:
    from graphscope.explorer.content import Content


@dataclass(frozen=True, slots=True)
class Difference:
    topic: str
    module: str | None
    message: str
    steps: tuple[Step | None, Step | None] | None
    """The first pair of steps that shows it."""


class Comparison(Explorable):
    """Two lowerings with their steps aligned."""

    def __init__(self, a: Trace, b: Trace) -> None:
        self._a, self._b = a, b
        self._data = comparison.Comparison(a._analysis, b._analysis)

    @property
    def first_difference(self) -> tuple[Step | None, Step | None] | None:
        """The first pair of innermost steps whose results differ; None for a side that lacks it."""
        return self._pair(self._data.first_difference)

    def _pair(self, position: int | None) -> tuple[Step | None, Step | None] | None:
        if position is None:
            return None
        pair = self._data.pairs[position]
        return (
            self._a._step(pair.a.index) if pair.a else None,
            self._b._step(pair.b.index) if pair.b else None,
        )

    @property
    def differences(self) -> list[Difference]:
        """What differs between the two results, largest first."""
        rows = [
            Difference(d.topic, d.module, d.message, self._pair(d.position)) for d in self._found
        ]
        return tabulated("Differences", rows)

    @property
    def summary(self) -> Summary:
        """The two overviews side by side. `str()` of it is Markdown."""
        return Summary(results.overview(self._data, self._found), self._content)

    @cached_property
    def _found(self) -> list[results.Difference]:
        return results.differences(self._data)

    def _content(self) -> "Content":
        from graphscope.explorer.content import Content

        data = self._data
        return Content(
            data.analysis,
            data.first_difference,
            sides=("A", "B"),
            tables=(data.delegation_table(),),
            on_overview=bool(self._found),
            compared=results.overview(data, self._found),
            one_sided=frozenset(
                at for at, pair in enumerate(data.pairs) if not (pair.a and pair.b)
            ),
        )

    def __repr__(self) -> str:
        position = self._data.first_difference
        if position is None:
            return "<Comparison: no difference>"
        return f"<Comparison: first differs at {self._data.analysis.steps[position].name}>"
