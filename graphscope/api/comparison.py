"""The public Comparison of two traces."""

from typing import TYPE_CHECKING

from graphscope.analysis import comparison
from graphscope.api.display import Explorable
from graphscope.api.step import Step
from graphscope.api.trace import Trace

if TYPE_CHECKING:
    from graphscope.explorer.content import Content


class Comparison(Explorable):
    """Two lowerings with their steps aligned."""

    def __init__(self, a: Trace, b: Trace) -> None:
        self._a, self._b = a, b
        self._data = comparison.Comparison(a._analysis, b._analysis)

    @property
    def first_difference(self) -> tuple[Step | None, Step | None] | None:
        """The first pair of innermost steps whose results differ; None for a side that lacks it."""
        position = self._data.first_difference
        if position is None:
            return None
        pair = self._data.pairs[position]
        return (
            self._a._step(pair.a.index) if pair.a else None,
            self._b._step(pair.b.index) if pair.b else None,
        )

    def _content(self) -> "Content":
        from graphscope.explorer.content import Content

        data = self._data
        return Content(
            data.analysis,
            data.first_difference,
            sides=("A", "B"),
            tables=(data.delegation_table(),),
            one_sided=frozenset(
                at for at, pair in enumerate(data.pairs) if not (pair.a and pair.b)
            ),
        )

    def __repr__(self) -> str:
        position = self._data.first_difference
        if position is None:
            return "<Comparison: no difference>"
        return f"<Comparison: first differs at {self._data.analysis.steps[position].name}>"
