"""Finds each layer's cause among the tensors that it rounds, in one batch or in all together."""

from collections import defaultdict
from collections.abc import Collection

import torch

from graphscope.analysis.quant import quant_args
from graphscope.model import Graph
from graphscope.verify.accuracy.causes import Channels, Grid, cause, channels_of
from graphscope.verify.accuracy.layers import QuantizedLayer, Role
from graphscope.verify.accuracy.own_errors import Rounding

_INT8_LEVELS = 256
_MOST_POOLED_ELEMENTS = 1 << 22
"""Of one tensor, over all batches. Beyond that, evenly spaced columns stand for it."""


class FirstCauses:
    """Keeps the first cause that each layer shows, and no tensor."""

    def __init__(self, snapshot: Graph) -> None:
        self.found: dict[QuantizedLayer, str] = {}
        self._snapshot = snapshot

    def look(self, rounding: Rounding) -> None:
        if rounding.layer in self.found:
            return
        channels = channels_of(rounding.role, rounding.exact, rounding.rounded)
        if channels is None:
            return
        if said := cause(rounding.role, channels, _grid(self._snapshot, rounding.dequantize)):
            self.found[rounding.layer] = said


class PooledCauses:
    """Keeps the tensors of a few layers from every batch, and judges them as one."""

    def __init__(self, snapshot: Graph, layers: Collection[QuantizedLayer], batches: int) -> None:
        self._snapshot = snapshot
        self._layers = layers
        self._most_elements = _MOST_POOLED_ELEMENTS // batches
        self._parts: dict[tuple[QuantizedLayer, Role, str], list[Channels]] = defaultdict(list)

    def look(self, rounding: Rounding) -> None:
        if rounding.layer not in self._layers:
            return
        channels = channels_of(rounding.role, rounding.exact, rounding.rounded)
        if channels is None:
            return
        parts = self._parts[rounding.layer, rounding.role, rounding.dequantize]
        if rounding.role == "weight":
            parts[:] = [channels]
        # A dynamic size may be the one that counts as channels.
        elif not parts or len(parts[0].exact) == len(channels.exact):
            sample = channels.sample(self._most_elements)
            parts.append(Channels(sample.exact.clone(), sample.rounded.clone()))

    def found(self) -> dict[QuantizedLayer, str]:
        found: dict[QuantizedLayer, str] = {}
        for (layer, role, dequantize), parts in self._parts.items():
            if layer in found:
                continue
            exact = torch.cat([part.exact for part in parts], dim=1)
            rounded = torch.cat([part.rounded for part in parts], dim=1)
            if said := cause(role, Channels(exact, rounded), _grid(self._snapshot, dequantize)):
                found[layer] = said
        return found


def _grid(snapshot: Graph, dequantize: str) -> Grid:
    args = quant_args(snapshot.by_name[dequantize])[0]
    levels = _INT8_LEVELS
    if args.quant_min is not None and args.quant_max is not None:
        levels = max(args.quant_max - args.quant_min + 1, 2)
    return Grid(levels, has_one_scale=args.granularity == "tensor")
