"""Compares a forward and a backward graph, run one after the other, with their joint graph."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import torch
from torch import fx
from torch._functorch._aot_autograd.descriptors import TangentAOTInput

from graphscope.capture.frontends.aot_autograd import BACKWARD, FORWARD
from graphscope.execute.errors import UnrunnableError
from graphscope.model import Check
from graphscope.verify.compiled.dropout import FixedMasks, judge_runs
from graphscope.verify.compiled.effects import kept
from graphscope.verify.compiled.graph_copy import GraphCopy, Tap
from graphscope.verify.compiled.joint import Joint
from graphscope.verify.compiled.verdict import agrees


@dataclass(frozen=True, eq=False)
class Split:
    joint: Joint
    forward: GraphCopy
    backward: GraphCopy
    result_count: int
    """How many of the forward graph's outputs are results. The rest are saved for backward."""

    def __call__(self, *inputs: Any, tap: Tap | None = None) -> list[Any]:
        """Takes and gives what the joint graph does. Values are handed on as autograd would."""
        primals: list[Any] = []
        tangents: list[Any] = []
        for node, value in zip(self.joint.graph.placeholders, inputs, strict=True):
            is_tangent = isinstance(node.meta["desc"], TangentAOTInput)
            (tangents if is_tangent else primals).append(value)
        outputs = list(self.forward(*primals, tap=tap))
        results, saved = kept(outputs[: self.result_count]), outputs[self.result_count :]
        sizes_first = sorted(saved, key=torch.is_tensor)
        if len(saved) + len(tangents) != len(self.backward.placeholders):
            raise UnrunnableError("the backward graph takes more than saved values and gradients")
        return [*results, *self.backward(*sizes_first, *tangents, tap=tap)]


def check_split(owed: Check, split: Split) -> Check:
    """It needs a job."""
    joint = split.joint
    reference = partial(joint.run, joint.graph)
    verdict = judge_runs(owed, reference, partial(joint.run, split))
    return replace(verdict.check, nodes=_first_node(split)) if verdict.wrong else verdict.check


def _first_node(split: Split) -> tuple[str, ...]:
    """A node has the name that it had in the joint graph."""
    expected: dict[str, Any] = {}
    differing: list[str] = []

    def keep(node: fx.Node, value: Any) -> Any:
        expected[node.name] = kept(value)
        return value

    def compare(node: fx.Node, value: Any) -> Any:
        if torch.is_tensor(expected.get(node.name)) and not agrees(expected[node.name], value):
            method = FORWARD if node.graph is split.forward.graph else BACKWARD
            differing.append(f"{method}/{node.name}")
        return value

    split.joint.run(partial(split.joint.graph, tap=keep), FixedMasks())
    split.joint.run(partial(split, tap=compare), FixedMasks())
    return tuple(differing[:1]) or (f"{BACKWARD}/{split.backward.graph.output_node().name}",)
