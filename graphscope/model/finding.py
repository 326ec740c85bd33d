"""What a rule found: what is wrong, the step that introduced it, and the nodes."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from graphscope.model.node import Source

Severity: TypeAlias = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
"""The gravest first."""


@dataclass(frozen=True, slots=True)
class Finding:
    rule: str
    severity: Severity
    step: int
    nodes: tuple[str, ...]
    """Paths in the step's `after`, or in its `before` for nodes that it removed."""
    message: str
    sources: tuple[Source, ...] = ()
    """The lines that it is about. If there are none, those of its nodes are meant."""
    advice: str | None = None
    """In place of its rule's advice. It says whether it was tried."""
    own_rule: bool = False
    """Its rule is a user's or a package's, even if a built-in rule has the same name."""
