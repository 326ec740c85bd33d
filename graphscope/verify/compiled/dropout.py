"""Lets two runs be compared in spite of their dropouts, by giving both the same masks."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import torch
from torch import fx
from torch.utils._python_dispatch import TorchDispatchMode

from graphscope.execute.errors import UnrunnableError
from graphscope.model import Check
from graphscope.verify.compiled.arguments import Modes
from graphscope.verify.compiled.arithmetic import Mode
from graphscope.verify.compiled.effects import Effects, Run
from graphscope.verify.compiled.graph_copy import GraphCopy
from graphscope.verify.compiled.verdict import Launch, Verdict, here, judge

aten = torch.ops.aten
_UNIFORM = (aten.rand, aten.rand_like)


class FixedMasks(Mode):  # type: ignore[no-untyped-call]
    """A mask follows from its shape and its probability, whichever op draws it, and whenever."""

    def __init__(self) -> None:
        super().__init__()
        self.shapes: Counter[tuple[int, ...]] = Counter()

    def call(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        packet = getattr(op, "overloadpacket", None)
        if op is aten.bernoulli.default:
            return torch.empty_like(args[0]).copy_(self._mask(args[0], args[0]))
        if packet in (aten.bernoulli_, aten.bernoulli) and "out" not in kwargs:
            chance = args[1] if len(args) > 1 else kwargs.get("p", 0.5)
            drawn = args[0] if packet is aten.bernoulli_ else torch.empty_like(args[0])
            return drawn.copy_(self._mask(drawn, chance))
        if packet is aten.native_dropout and args[2] is not False and 0 < args[1] < 1:
            value, kept_share = args[0], 1 - args[1]
            mask = torch.empty_like(value, dtype=torch.bool).copy_(self._mask(value, kept_share))
            return value * mask * (1 / kept_share), mask
        return op(*args, **kwargs)

    def _mask(self, like: torch.Tensor, chance: Any) -> torch.Tensor:
        self.shapes[tuple(like.shape)] += 1
        draw = torch.rand(like.shape, generator=torch.Generator().manual_seed(0))
        mask: torch.Tensor = draw < chance
        return mask


class KeepAll(FixedMasks):  # type: ignore[no-untyped-call]
    """Each dropout keeps all its elements and still scales them, also one that is decomposed."""

    def __init__(self, uniform: float) -> None:
        """`uniform` stands for each number that a decomposed dropout draws."""
        super().__init__()
        self._uniform = uniform

    def call(self, op: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        packet = getattr(op, "overloadpacket", None)
        if packet in _UNIFORM and "generator" not in kwargs:
            allocate = torch.empty if packet is aten.rand else torch.empty_like
            return allocate(*args, **kwargs).fill_(self._uniform)
        return super().call(op, args, kwargs)

    def _mask(self, like: torch.Tensor, chance: Any) -> torch.Tensor:
        return torch.ones(like.shape, dtype=torch.bool)


def has_decomposed_dropouts(traced: GraphCopy) -> bool:
    """Whether it draws uniform numbers for its dropouts, and for nothing else."""
    origins = {str(node.meta.get("original_aten")) for node in _calls(traced.graph.nodes, _UNIFORM)}
    return origins == {"aten.native_dropout.default"}


def keeping_numbers(traced: GraphCopy) -> tuple[float, float]:
    """The draws with which its dropouts may keep an element, the likelier one first."""
    readers = (user for node in _calls(traced.graph.nodes, _UNIFORM) for user in node.users)
    return (0.0, 1.0) if _calls(readers, (aten.lt, aten.le)) else (1.0, 0.0)


def _calls(nodes: Iterable[fx.Node], packets: Sequence[Any]) -> list[fx.Node]:
    return [node for node in nodes if getattr(node.target, "overloadpacket", None) in packets]


def judge_runs(
    owed: Check, reference: Run, run: Run, launch: Launch = here, modes: Modes | None = None
) -> Verdict:
    """Makes both runs and judges them. If that decides nothing, it does so with fixed masks."""

    def judged(reference: Run, run: Run) -> Verdict:
        # The reference runs first: it raises on inputs that a kernel would read out of bounds with.
        expected = launch(partial(reference, None))
        return judge(owed, expected, launch(partial(run, None)), reference, launch, modes)

    verdict = judged(reference, run)
    if verdict.check.outcome == "not checked":
        with suppress(UnrunnableError):
            # A kernel that draws its own masks is out of a mode's reach.
            shapes = launch(partial(_mask_shapes, reference))
            if shapes and shapes == launch(partial(_mask_shapes, run)):
                return judged(partial(_masked, reference), partial(_masked, run))
    return verdict


def _mask_shapes(run: Run) -> Counter[tuple[int, ...]]:
    masks = FixedMasks()
    run(masks)
    return masks.shapes


def _masked(run: Run, mode: TorchDispatchMode | None) -> Effects:
    with FixedMasks():
        return run(mode)
