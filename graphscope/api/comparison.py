"""The public Comparison of two traces."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeAlias

from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.comparison.placement import placement_table
from graphscope.analysis.differences.overview import compared_overview, verdict
from graphscope.analysis.differences.search import Disparity, disparities
from graphscope.analysis.reports.parts import Overview
from graphscope.api.display import Explorable, tabulated
from graphscope.api.step import Step
from graphscope.api.summary import Summary
from graphscope.api.trace import Trace, analysis_of
from graphscope.model.text import visible

if TYPE_CHECKING:
    from graphscope.explorer.content import Content

Steps: TypeAlias = tuple[Step | None, Step | None]
"""A step of A and its like in B. None stands for a side that lacks it."""


@dataclass(frozen=True, slots=True)
class Difference:
    model: str | None
    method: str | None
    """None where it concerns all methods, as the size does."""
    topic: str
    module: str | None
    message: str
    steps: Steps | None
    """The first pair of steps that shows it."""


class Comparison(Explorable):
    """Two lowerings with their models, methods and steps aligned."""

    def __init__(self, a: Trace, b: Trace) -> None:
        self._a, self._b = a, b
        self._alignment = Alignment(analysis_of(a), analysis_of(b))

    @property
    def first_difference(self) -> Steps | None:
        """The first pair of innermost steps whose results differ; None for a side that lacks it."""
        return self._steps_at(self._alignment.first_difference)

    @property
    def differences(self) -> list[Difference]:
        """What differs between the two results, largest first."""
        rows = [
            Difference(
                model=found.model,
                method=found.method,
                topic=found.topic,
                module=found.module,
                message=found.message,
                steps=self._steps_at(found.position),
            )
            for found in self._disparities
        ]
        return tabulated("Differences", rows)

    @property
    def summary(self) -> Summary:
        """The two overviews side by side. `str()` of it is Markdown."""
        return Summary(self._overview, self._content)

    def _steps_at(self, position: int | None) -> Steps | None:
        if position is None:
            return None
        pair = self._alignment.pairs[position]
        return (
            self._a._step(pair.a.index) if pair.a else None,
            self._b._step(pair.b.index) if pair.b else None,
        )

    @cached_property
    def _disparities(self) -> list[Disparity]:
        return disparities(self._alignment)

    @cached_property
    def _overview(self) -> Overview:
        return compared_overview(self._alignment, self._disparities)

    def _content(self) -> "Content":
        on_overview = bool(self._overview.alerts) or self._alignment.file_side is not None
        return compared_content(self._alignment, self._overview, on_overview)

    def __repr__(self) -> str:
        position = self._alignment.first_difference
        if position is None:
            return f"<Comparison: {verdict(self._alignment, self._disparities)}>"
        name = self._alignment.analysis.steps[position].name
        return visible(f"<Comparison: first differs at {name}>")


def compared_content(alignment: Alignment, overview: Overview, on_overview: bool) -> "Content":
    from graphscope.explorer.content import Content

    numbered = enumerate(alignment.pairs)
    first, second = (name.capitalize() for name in alignment.sides.names)
    return Content(
        alignment.analysis,
        alignment.first_difference,
        sides=(first, second),
        tables=(placement_table(alignment.results, alignment.sides),),
        on_overview=on_overview,
        compared=overview,
        one_sided=frozenset(position for position, pair in numbered if not (pair.a and pair.b)),
    )


def alignment_of(comparison: Comparison) -> Alignment:
    """The paired steps of a comparison, for graphscope's own command line."""
    return comparison._alignment
