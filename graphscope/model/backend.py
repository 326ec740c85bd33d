"""What a trace keeps of a backend's record, so that it reads the same without that backend."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from graphscope.model.values import FrozenDict


@dataclass(frozen=True, slots=True)
class QuantMeta:
    """A meta key in which a backend keeps the quant args of a node's inputs or of its output."""

    key: str
    side: Literal["input", "output"] = "output"
    by_position: bool = False
    """It holds the args of several tensors, by their positions."""
    names: Mapping[str, Sequence[str]] = field(default_factory=FrozenDict)
    """The backend's names for a field of QuantArgs, where it has names of its own."""
    emulated: bool = False
    """A value check applies these args. Else it cannot run an op that carries them."""


@dataclass(frozen=True, slots=True)
class BackendFacts:
    """Those fields of a Backend record that are still needed once the recording has ended."""

    ids: tuple[str, ...] = ()
    type_refusals: tuple[str, ...] = ()
    quant_meta: tuple[QuantMeta, ...] = ()
    operators: tuple[str, ...] = ()
    nop_operators: tuple[str, ...] = ()
    counts_ticks: bool = False


def quant_meta_in(meta: Mapping[str, object], known: Sequence[QuantMeta]) -> tuple[QuantMeta, ...]:
    """Those of `known` whose key a node's meta has."""
    return tuple([quant for quant in known if quant.key in meta])
