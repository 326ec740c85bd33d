"""Compares the graph that AOTAutograd traced with the one that it was given, under autograd."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import fx
from torch._functorch._aot_autograd import descriptors
from torch.autograd.graph import GradientEdge, get_gradient_edge
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from graphscope.capture.snapshot.value_types import example_of
from graphscope.execute.errors import UnrunnableError
from graphscope.model import Check
from graphscope.verify.compiled import effects as runs
from graphscope.verify.compiled.arguments import Arguments, Held
from graphscope.verify.compiled.dropout import (
    FixedMasks,
    KeepAll,
    has_decomposed_dropouts,
    judge_runs,
    keeping_numbers,
)
from graphscope.verify.compiled.effects import Effects, effects_of, kept
from graphscope.verify.compiled.graph_copy import GraphCopy
from graphscope.verify.compiled.verdict import Verdict, agrees

_REARRANGED = "AOTAutograd rearranged its inputs or outputs, as it does for aliases and subclasses"
_MOST_NODES = 3


@dataclass(frozen=True, eq=False)
class Joint:
    """A graph whose inputs and outputs AOTAutograd has described in their meta."""

    graph: GraphCopy
    given: Arguments
    """Of the graph that was traced."""

    def arguments(self) -> Arguments:
        nodes = self.graph.placeholders
        return Arguments([node.name for node in nodes], [self._value(node) for node in nodes])

    @property
    def differentiated(self) -> set[int]:
        """The outputs that get a gradient. A view among them gets its own through its base."""
        positions = map(_differentiated_output, self.graph.placeholders)
        return {position for position in positions if position is not None}

    def run(self, function: Callable[..., Any], mode: TorchDispatchMode | None = None) -> Effects:
        """Runs this graph or its like, and names the effects as those of the traced graph."""
        flat = effects_of(function, self.arguments(), mode)
        placeholders = self.graph.placeholders
        found: Effects = {}
        for effect, value in flat.items():
            if effect.kind == "write":
                found |= self._write(placeholders[effect.position].meta["desc"], value)
        values = [value for effect, value in flat.items() if effect.kind == "output"]
        descriptions = self.graph.graph.output_node().meta["desc"]
        outputs = []
        for described, value in zip(descriptions, values, strict=True):
            if isinstance(described, descriptors.PlainAOTOutput):
                outputs.append(value)
            elif value is not None:
                found |= self._other_output(described, value)
        return runs.outputs_as_effects(outputs) | found

    def _other_output(self, described: object, value: Any) -> Effects:
        if isinstance(described, descriptors.InputMutationAOTOutput):
            return self._write(described.mutated_input, value)
        if isinstance(described, descriptors.GradAOTOutput):
            return {runs.gradient_of(_position(described.grad_of), self.given.names): value}
        if isinstance(described, descriptors.IntermediateBaseAOTOutput):
            return {}
        raise UnrunnableError(_REARRANGED)

    def _write(self, described: object, value: Any) -> Effects:
        if isinstance(described, descriptors.TangentAOTInput):
            return {}
        if (name := self._attribute(described)) is not None:
            return runs.as_state({name: value})
        return {runs.write_to(_position(described), self.given.names): value}

    def _attribute(self, described: object) -> str | None:
        """AOTAutograd makes an input of each parameter and buffer that a graph holds."""
        name = getattr(described, "target", None)
        return name if name in self.given.attributes else None

    def _value(self, placeholder: fx.Node) -> Any:
        described = placeholder.meta.get("desc")
        if (name := self._attribute(described)) is not None:
            return Held(self.given.attributes[name].detach())
        if not isinstance(described, descriptors.TangentAOTInput):
            value = self.given.values[_position(described)]
            return Held(value.data) if isinstance(value, Held) else value
        stated = placeholder.meta["val"]
        shape = [example_of(size) for size in stated.shape]
        strides = [example_of(stride) for stride in stated.stride()]
        gradient = torch.empty_strided(shape, strides, dtype=stated.dtype).zero_()
        if (position := _differentiated_output(placeholder)) is not None:
            gradient.copy_(runs.tangent(position, shape, stated.dtype))
        return Held(gradient)


def _position(described: object) -> int:
    if not isinstance(described, descriptors.PlainAOTInput):
        raise UnrunnableError(_REARRANGED)
    return described.idx


def _differentiated_output(placeholder: fx.Node) -> int | None:
    output = getattr(placeholder.meta.get("desc"), "output", None)
    return output.idx if isinstance(output, descriptors.PlainAOTOutput) else None


def check_tracing(
    owed: Check, source: GraphCopy, joint: Joint, made_from: Mapping[str, Sequence[str]]
) -> Check:
    """`made_from` gives, for each node of `source`, the joint graph's nodes. It needs a job."""
    verdict, masks = _judged(owed, source, joint)
    if not verdict.wrong:
        return verdict.check
    with masks:
        search = _Search(source, joint, made_from)
        in_forward = any(effect.kind != "gradient" for effect in verdict.wrong)
        found = search.wrong_value() if in_forward else search.wrong_gradient()
    if found is None:
        return replace(verdict.check, nodes=(joint.graph.graph.output_node().name,))
    nodes = tuple(reversed(found.nodes[-_MOST_NODES:]))
    sentence = f"It begins at {nodes[0]}, which stands for {found.meaning}."
    return replace(verdict.check, nodes=nodes, node_detail=sentence)


def _judged(owed: Check, source: GraphCopy, joint: Joint) -> tuple[Verdict, FixedMasks]:
    """With the mode under which the dropouts of the two graphs agree."""
    reference = partial(effects_of, source, joint.given, differentiated=joint.differentiated)
    judged = partial(judge_runs, owed, reference, partial(_run, joint), modes=joint.given.modes)
    if not has_decomposed_dropouts(joint.graph):
        return judged(), FixedMasks()
    tried = []
    for masks in map(KeepAll, keeping_numbers(joint.graph)):
        with masks:
            verdict = judged()
        if not verdict.wrong:
            return verdict, masks
        tried.append((verdict, masks))
    return tried[0]


def _run(joint: Joint, mode: TorchDispatchMode | None) -> Effects:
    """With the effects that the traced graph has, and that this one leaves out as trivial."""
    given = joint.given
    # A constant of the traced graph is no input of this one, and so is not written to.
    effects = runs.as_state(given.attributes) | joint.run(joint.graph, mode)
    for position, value in enumerate(given.values):
        gradient = runs.gradient_of(position, given.names)
        if isinstance(value, Held) and value.requires_grad and gradient not in effects:
            effects[gradient] = torch.zeros_like(value.data)
    return effects


class _Found(NamedTuple):
    meaning: str
    nodes: Sequence[str]
    """Those of the joint graph that compute it, in order."""


class _Search:
    """Looks for the first value of the traced graph that no node of the joint graph has."""

    def __init__(self, source: GraphCopy, joint: Joint, made_from: Mapping[str, Sequence[str]]):
        self._made_from = made_from
        self._values: dict[fx.Node, Any] = {}
        self._edges: dict[fx.Node, GradientEdge] = {}
        self._outputs: Sequence[Any] = ()
        self._differentiated = joint.differentiated
        self._joint_values: dict[str, Any] = {}
        self._backward: set[str] = set()
        self._detached: set[str] = set()
        effects_of(partial(source, tap=self._keep), joint.given)
        joint.run(partial(joint.graph, tap=self._keep_joint))

    def wrong_value(self) -> _Found | None:
        for node, value in self._values.items():
            made = [name for name in self._made(node) if name not in self._backward]
            if made and not self._is_computed(value):
                return _Found(node.name, made)
        return None

    def wrong_gradient(self) -> _Found | None:
        """A value's gradient is computed by the backward ops of its users."""
        edges = list(self._edges.values())
        gradients = runs.gradients_at(edges, self._outputs, self._differentiated)
        for node, gradient in reversed(list(zip(self._edges, gradients, strict=True))):
            if gradient is None or self._is_computed(gradient):
                continue
            for user in reversed(node.users):
                if made := [name for name in self._made(user) if name in self._backward]:
                    return _Found(f"the gradient of {user.name}", made)
        return None

    def _made(self, node: fx.Node) -> Sequence[str]:
        """Autograd detaches what it saves, which computes nothing."""
        made = self._made_from.get(node.name, ()) if node.op != "placeholder" else ()
        return [name for name in made if name not in self._detached]

    def _is_computed(self, value: Any) -> bool:
        return any(agrees(value, other) for other in self._joint_values.values())

    def _keep(self, node: fx.Node, value: Any) -> Any:
        if node.op == "output":
            self._outputs = pytree.tree_leaves(value)
        elif torch.is_tensor(value):
            self._values[node] = kept(value)
            if value.requires_grad:
                self._edges[node] = get_gradient_edge(value)
        return value

    def _keep_joint(self, node: fx.Node, value: Any) -> Any:
        self._joint_values[node.name] = kept(value)
        if "backward" in node.meta.get("partitioner_tag", ""):
            self._backward.add(node.name)
        if node.target in (torch.ops.aten.detach.default, torch.ops.aten.alias.default):
            self._detached.add(node.name)
        return value
