"""The public Summary."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from graphscope.analysis.reports.markdown import markdown
from graphscope.analysis.reports.parts import Overview
from graphscope.api.display import Explorable
from graphscope.formats import write_atomically
from graphscope.formats.paths import StrPath

if TYPE_CHECKING:
    from graphscope.explorer.content import Content


class Summary(Explorable):
    """It displays as the overview, and prints as Markdown for a pull request."""

    def __init__(self, overview: Overview, content: "Callable[[], Content]") -> None:
        self._overview, self._whole = overview, content

    def to_svg(self, path: StrPath | None = None) -> str:
        """The overview as one picture, which is also written to `path`."""
        from graphscope.drawing.svg.overview import paint_overview

        text = paint_overview(self._overview)
        if path is not None:
            write_atomically(path, text.encode())
        return text

    def _content(self) -> "Content":
        return replace(self._whole(), on_overview=True)

    def __repr__(self) -> str:
        return markdown(self._overview)
