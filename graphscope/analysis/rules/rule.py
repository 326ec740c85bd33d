"""The record that says all there is to know of one rule."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, TypeAlias

from graphscope.analysis.timeline import Timeline
from graphscope.model import Finding

Need: TypeAlias = Literal["verify", "to_executorch", "save"]
"""An option of `gs.record`, or the stage that makes a `.pte`."""
UNTRIED = "graphscope has not tried this on your model."


@dataclass(frozen=True, slots=True, kw_only=True)
class Rule:
    name: str
    test: Callable[[Timeline], Iterable[Finding]]
    needs: tuple[Need, ...] = ()
    """It finds nothing in a recording that lacks one of these."""
    manual: str
    """The page of `docs/` that explains it, with the section."""
    advice: str | None = None
    """What to do about one of its errors or warnings."""
    can_cause_exception: bool = True
    """Whether its faults can make a later step raise."""
    reports_exceptions: bool = False
    """Whether its findings are exceptions, which an earlier fault may have caused."""
    found_when_healthy: bool = False
    """Whether a sound lowering may have its warnings too. They rank after the others."""
    shrinkable: bool = True
    """Whether its faults lie in some of the program's ops, which `gs.shrink` can cut out."""
    variant: Callable[[Timeline, Finding], str] | None = None
    """What tells apart its faults on the same step and nodes. It must not vary between runs."""
    is_by_node: Callable[[Timeline, Finding], bool] | None = None
    """Whether each node of a finding is a fault of its own, however grouped and however grave."""
