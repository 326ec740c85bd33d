"""Runs a graph as the user's own code runs it: in this process, and with no deadline.

This is only for a graph that their code has already run here, and that is run very many times.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.isolation import isolated
from graphscope.execute.job import current_job


@contextmanager
def trusted_job() -> Iterator[None]:
    """Inside another job it changes nothing."""
    if current_job.get(None) is not None:
        yield
        return
    token = current_job.set(_TrustedJob())
    try:
        with isolated():
            yield
    finally:
        current_job.reset(token)


class _TrustedJob:
    def __init__(self) -> None:
        # A seeded run puts it back where it was.
        self.generator = torch.default_generator

    def note(self, path: str, in_loop: bool) -> None:
        pass

    def call(self, target: Any, invoke: Callable[[], Any]) -> Any:
        return invoke()

    def confine(self) -> None:
        raise UnrunnableError("running it might harm this process")
