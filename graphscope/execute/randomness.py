"""Gives every run the same random numbers, from the generator of its job."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from graphscope.execute.copies import identical
from graphscope.execute.job import current_job
from graphscope.execute.operators import is_higher_order
from graphscope.execute.runnable import Op


def random_state() -> torch.Tensor:
    return current_job.get().generator.get_state()


@contextmanager
def seeded() -> Iterator[None]:
    """Afterwards the generator is where it was, since one run may be inside another."""
    generator = current_job.get().generator
    state = generator.get_state()
    generator.manual_seed(0)
    try:
        yield
    finally:
        generator.set_state(state)


class Draws:
    """Sees which ops draw random numbers. The tag on dropout and attention only says they may."""

    def __init__(self) -> None:
        self.paths: set[str] = set()
        self._state: torch.Tensor | None = None

    def note(self, path: str, op: Op) -> None:
        """Call this after each op of a run."""
        state = random_state()
        moved = self._state is not None and not identical(state, self._state)
        # Entering and leaving a branch reseeds the generator.
        if moved and op.calls and not is_higher_order(op.target):
            self.paths.add(path)
        self._state = state
