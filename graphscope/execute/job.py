"""What a run may ask of the job that it is part of. No graph runs outside a job."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, Protocol

import torch


class Job(Protocol):
    generator: torch.Generator
    """Where its ops draw random numbers. It is never the generator of the user's process."""

    def note(self, path: str, in_loop: bool) -> None:
        """An op begins. Each op outside a loop is progress, and puts the deadline off.

        An empty path says that a run has ended.
        """

    def call(self, target: Any, invoke: Callable[[], Any]) -> Any:
        """Calls `invoke`, which runs one op whose function or module is `target`."""

    def confine(self) -> None:
        """Makes it harmless to run code that is no graph, or raises UnrunnableError."""


current_job: ContextVar[Job] = ContextVar("current_job")
