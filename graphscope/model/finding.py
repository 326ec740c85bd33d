"""What a rule found: what is wrong, the step that introduced it, and the nodes."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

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
