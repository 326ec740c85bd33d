"""The public Summary."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from graphscope.analysis.reports.markdown import markdown
from graphscope.analysis.reports.parts import Overview
from graphscope.api.display import Explorable

if TYPE_CHECKING:
    from graphscope.explorer.content import Content


class Summary(Explorable):
    """It displays as the overview, and prints as Markdown for a pull request."""

    def __init__(self, overview: Overview, content: "Callable[[], Content]") -> None:
        self._overview, self._whole = overview, content

    def _content(self) -> "Content":
        return replace(self._whole(), on_overview=True)

    def __repr__(self) -> str:
        return markdown(self._overview)
