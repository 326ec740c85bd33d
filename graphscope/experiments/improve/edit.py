"""A change to a lowering: as code to paste, and as Intercepts that run this code unasked."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

from graphscope.capture.hooks import install
from graphscope.capture.hooks.intercepting import Intercept
from graphscope.capture.recorder import all_hooks


@dataclass(slots=True)
class Uses:
    """How often an Edit's Intercepts have run its code on a model."""

    count: int = 0


@dataclass(frozen=True, slots=True)
class Edit:
    code: str
    intercepts: tuple[Intercept, ...]
    uses: Uses


def defined_by(code: str) -> dict[str, Any]:
    """Executes an Edit's code and gives its names, so that what is tried is what is shown."""
    names: dict[str, Any] = {"__name__": "fix"}
    exec(compile(code, "<fix>", "exec", dont_inherit=True), names)
    return names


def intercepting(intercepts: Sequence[Intercept]) -> AbstractContextManager[None]:
    return install.intercepting(intercepts, all_hooks())
