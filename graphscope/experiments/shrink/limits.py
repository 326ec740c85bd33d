"""How far the searches for a cut reach, and why they stop."""

from typing import Literal, TypeAlias

Stop: TypeAlias = Literal[
    "smallest found", "trial limit", "interrupted", "no cut shows the fault", "nothing can be cut"
]

RADII = (1, 2, 4, 8)
"""How far around the ops of the fault the first cuts reach."""


class OutOfTrialsError(Exception):
    """Leaves a search from wherever it is."""
