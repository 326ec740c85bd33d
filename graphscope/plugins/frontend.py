"""The record of one tool whose work graphscope records."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Package:
    name: str
    oldest_tested: tuple[int, ...]
    """A recording with an older version says so."""


@dataclass(frozen=True, slots=True)
class Frontend:
    name: str
    package: Package
    """The package that the tool is a part of."""
    hooks_module: str
    """The module whose `hooks()` gives the tool's hooks. It is imported when a recording begins."""
