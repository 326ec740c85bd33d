"""Lets two graphs be compared although they draw the masks of their dropouts in different ways."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch

from graphscope.verify.compiled.arithmetic import Mode
from graphscope.verify.compiled.graph_copy import GraphCopy

aten = torch.ops.aten


def only_drops_out(traced: GraphCopy) -> bool:
    """Whether it has decomposed dropouts into `rand(...) > p`, and draws nothing else."""
    origins = set()
    for node in traced.graph.nodes:
        may_draw = torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())
        if may_draw and not _is_attention(node.target):
            origins.add((str(node.target), str(node.meta.get("original_aten"))))
    return origins == {("aten.rand.default", "aten.native_dropout.default")}


def _is_attention(op: Any) -> bool:
    """On a CPU, attention that drops anything is traced into other ops."""
    return op is aten._scaled_dot_product_flash_attention_for_cpu.default


class KeepAll(Mode):  # type: ignore[no-untyped-call]
    """Each dropout keeps all its elements, and still scales them."""

    def call(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        packet = getattr(op, "overloadpacket", None)
        if packet is aten.bernoulli_:
            return args[0].fill_(1)
        if packet is aten.rand and "generator" not in kwargs:
            return torch.ones(*args, **kwargs)
        if packet is aten.native_dropout:
            value, share, trains = args
            scale = 1 if trains is False or share == 1 else 1 / (1 - share)
            mask = torch.full_like(value, trains is False or share < 1, dtype=torch.bool)
            return value * mask * scale, mask
        return op(*args, **kwargs)
