"""Holds one private copy of each weight, however many kept steps were given it."""

from weakref import WeakKeyDictionary

import torch

from graphscope.execute.copies import identical


class StoredWeights:
    """Nothing writes to the copies."""

    def __init__(self) -> None:
        self._copies: WeakKeyDictionary[torch.UntypedStorage, torch.UntypedStorage]
        self._copies = WeakKeyDictionary()
        """By the live storage."""

    def of(self, live: torch.UntypedStorage) -> torch.UntypedStorage:
        known = self._copies.get(live)
        # Contents are compared because a pass may have edited the weight in place.
        if known is None or not identical(_as_bytes(known), _as_bytes(live)):
            known = self._copies[live] = live.clone()  # type: ignore[no-untyped-call]
        return known

    def writable(self, stored: torch.UntypedStorage) -> torch.UntypedStorage:
        """A copy for a pass to work on. If that is kept unedited, `stored` stands for it."""
        live: torch.UntypedStorage = stored.clone()  # type: ignore[no-untyped-call]
        self._copies[live] = stored
        return live


def view_like(tensor: torch.Tensor, storage: torch.UntypedStorage) -> torch.Tensor:
    """The tensor that lies in `storage` as `tensor` lies in its own."""
    empty = torch.empty(0, dtype=tensor.dtype, device=tensor.device)
    return empty.set_(storage, tensor.storage_offset(), tensor.shape, tensor.stride())


def _as_bytes(storage: torch.UntypedStorage) -> torch.Tensor:
    return torch.empty(0, dtype=torch.uint8, device=storage.device).set_(storage)
