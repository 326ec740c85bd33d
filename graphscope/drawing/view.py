"""What to show of a graph or a diff."""

from dataclasses import dataclass
from typing import Literal

from graphscope.analysis.reports.overlays import Overlay
from graphscope.model import Severity


@dataclass(frozen=True, slots=True)
class View:
    expand: Literal["auto", "all", "none"] = "auto"
    """How groups start. `auto` folds to stay readable, and opens a diff on its changes."""
    opened: frozenset[str] = frozenset()
    closed: frozenset[str] = frozenset()
    """Groups that the user opened or closed, by their `data-group` key."""
    reveal: tuple[str, ...] = ()
    """Paths that must be drawn: the groups around them open."""
    focus: str | None = None
    """A path whose neighbourhood is drawn alone."""
    method: str | None = None
    """For a program of several methods, the one to draw; None draws all."""
    inline_constants: bool = True
    stubs: bool = True
    badges: bool = True
    repeats_once: bool = True
    colour: Literal["category", "partition", "dtype"] = "category"
    marks: tuple[tuple[str, Severity], ...] = ()
    """Paths of nodes with a finding."""
    overlay: Overlay | None = None
