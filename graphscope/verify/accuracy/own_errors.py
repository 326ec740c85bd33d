"""Measures the error that each quantized layer makes on the float model's values."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from graphscope.execute.copies import WeightCopy
from graphscope.execute.runnable import Op
from graphscope.verify.accuracy.layers import QuantizedLayer, Role
from graphscope.verify.accuracy.sqnr import Sqnr


@dataclass(frozen=True, eq=False)
class Rounding:
    """One tensor of a layer, before and after it is quantized."""

    layer: QuantizedLayer
    role: Role
    dequantize: str
    """The name of the op that gives `rounded`."""
    exact: torch.Tensor
    rounded: torch.Tensor


class OwnErrors:
    """Taps a run so that each layer starts again from the float model's values."""

    def __init__(self, layers: Sequence[QuantizedLayer], look: Callable[[Rounding], None]) -> None:
        """`look` is shown each tensor that a layer rounds."""
        self.sqnr: dict[QuantizedLayer, Sqnr] = defaultdict(Sqnr)
        self._look = look
        self._ending_at = {layer.result: layer for layer in layers}
        self._rounding_at = {index: layer for layer in layers for index in layer.rounded}
        self._last_use: dict[object, int] = {}
        """For each op whose float value is rounded, the last dequantize that gives it back."""
        for index, layer in sorted(self._rounding_at.items()):
            self._last_use[layer.rounded[index].source] = index
        self._unrounded: dict[object, Any] = {}
        """The values of those ops, until then."""
        self._index = 0
        self._exact: Any = None

    def expect(self, index: int, exact: Any) -> None:
        """Says which op comes next, and what it gives in the float model."""
        self._index, self._exact = index, exact

    def tap(self, path: str, op: Op, value: Any) -> Any:
        if path != op.name:  # It is inside a branch.
            return value
        index = self._index
        if index in self._last_use:
            self._unrounded[index] = value
        ends_layer = index in self._ending_at
        if ends_layer:
            self.sqnr[self._ending_at[index]].add(self._exact, value)
        if (layer := self._rounding_at.get(index)) is not None:
            self._show(layer, op, value)
            ends_layer = ends_layer or layer.rounded[index].role == "output"
        return self._exact if ends_layer else value

    def _show(self, layer: QuantizedLayer, op: Op, value: torch.Tensor) -> None:
        rounded = layer.rounded[self._index]
        source = rounded.source
        if not rounded.moved:
            given = source.value if isinstance(source, WeightCopy) else self._unrounded[source]
            self._look(Rounding(layer, rounded.role, op.name, given, value))
        if self._last_use[source] == self._index:
            self._unrounded.pop(source, None)
