"""Ties the numbers in a file to the nodes of a graph."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Places:
    """The paths of one method's nodes."""

    calls: Sequence[str]
    """For each instruction."""
    values: Mapping[int, str]
    """For the values that no instruction makes: inputs, constants and mutated buffers."""
    delegates: Mapping[int, str]
    """For each delegate, its graph."""
    output: str
