"""The inputs that the user gave as `verify=` and `data=`, and what became of them."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import torch
from torch.utils import _pytree as pytree

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import (
    Batches,
    Inputs,
    as_inputs,
    checked_copy,
    described,
    given_inputs,
)
from graphscope.execute.isolation import isolated
from graphscope.model import Check, GraphscopeError

MOST_BATCHES = 32
_MOST_BYTES = 256 << 20
_MOST_NAMED = 4
_EXPECTED = "data takes batches, each a tuple of the model's arguments: data=[(x1,), (x2,)]"


class Given:
    def __init__(self, verify: object, data: object) -> None:
        """Copies both, or raises a GraphscopeError that says why they cannot be inputs.

        `data` that comes as Batches has been read already, and is taken whole.
        """
        is_switch = verify is None or isinstance(verify, bool)
        self.inputs = None if is_switch else given_inputs(verify)
        """They take the place of the example, in every graph that they fit."""
        self.data: tuple[Inputs, ...] = ()
        self._has_more = False
        if isinstance(data, Batches):
            self.data = data.inputs
        elif data is not None:
            self.data, self._has_more = read_batches(data, MOST_BATCHES, _MOST_BYTES)
        self._used: set[str] = set()
        self._why_unused: dict[str, str] = {}
        self._has_reported = False

    @property
    def all(self) -> tuple[Inputs, ...]:
        return self.data if self.inputs is None else (self.inputs, *self.data)

    def note_used(self, calls: Iterable[Inputs]) -> None:
        self._used.update(call.name for call in calls)

    def note_refused(self, call: Inputs, reason: str) -> None:
        self._why_unused.setdefault(call.name, reason)

    def unused_check(self, step: int) -> list[Check]:
        """The one check that names the inputs that were not run. Only the first to ask gets it."""
        phrases = self._unused()
        if self._has_reported or not phrases:
            return []
        self._has_reported = True
        if len(phrases) > _MOST_NAMED + 1:
            phrases[_MOST_NAMED:] = [f"and {len(phrases) - _MOST_NAMED} more"]
        return [Check(step, "eager", "not checked", "; ".join(phrases), cause="unused")]

    def _unused(self) -> list[str]:
        """A phrase for each of the inputs that no method was checked on."""
        phrases = []
        for given in self.all:
            if given.name in self._used:
                continue
            if given.name in self._why_unused:
                phrases.append(f"{given.name}: {self._why_unused[given.name]}")
            elif given is not self.inputs:
                phrases.append(f"{given.name}: no exported method takes ({described(given)})")
        if self._has_more:
            read = "batch" if len(self.data) == 1 else f"{len(self.data)} batches"
            phrases.append(f"the rest of data=: only the first {read} could be kept")
        return phrases


def read_batches(data: object, most: int, most_bytes: int) -> tuple[tuple[Inputs, ...], bool]:
    """The first batches, and whether there are more."""
    is_sequence = isinstance(data, Iterable) or hasattr(data, "__getitem__")
    if not is_sequence or isinstance(data, torch.Tensor | Mapping | str | bytes):
        raise GraphscopeError(f"{_EXPECTED}; got {type(data).__name__}")
    source: Any = data
    batches: list[Inputs] = []
    kept_bytes = 0
    # A DataLoader draws from the user's generator, even if it does not shuffle.
    with torch.random.fork_rng(devices=[]):
        for number, batch in enumerate(islice(source, most + 1), 1):
            if number > most or kept_bytes >= most_bytes:
                return tuple(batches), True
            batches.append(_batch(number, batch))
            kept_bytes += batches[-1].bytes
    if not batches:
        raise GraphscopeError(f"{_EXPECTED}; got no batch at all")
    return tuple(batches), False


def _batch(number: int, batch: object) -> Inputs:
    if isinstance(batch, Inputs):  # A kept step's, which has its name already.
        return batch
    if isinstance(batch, Mapping) and all(isinstance(key, str) for key in batch):
        batch = dict(batch)
    elif not isinstance(batch, tuple | list):
        raise GraphscopeError(f"{_EXPECTED}; batch {number} is a {type(batch).__name__}")
    if not any(map(torch.is_tensor, pytree.tree_leaves(batch))):
        raise GraphscopeError(f"{_EXPECTED}; batch {number} has no tensor in it")
    try:
        with isolated():
            return as_inputs(checked_copy(batch), f"batch {number} of data=")
    except UnrunnableError as error:
        raise GraphscopeError(f"{_EXPECTED}; but in batch {number}, {error}") from None
