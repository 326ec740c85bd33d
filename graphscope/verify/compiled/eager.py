"""Compares a frame's own code with what Dynamo made of it: new bytecode around a graph.

Each side runs in a child of its own, on the user's very objects, since Python's state has no copy.
"""

import dataclasses
import inspect
import random
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from types import CodeType, FunctionType
from typing import Any

import torch
from torch import fx, nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from graphscope.execute.job import current_job
from graphscope.execute.randomness import seeded
from graphscope.model import Check
from graphscope.verify.compiled import effects as runs
from graphscope.verify.compiled.arguments import Arguments
from graphscope.verify.compiled.dropout import judge_runs
from graphscope.verify.compiled.effects import EVERY_OUTPUT, Effects, kept
from graphscope.verify.compiled.graph_copy import GraphCopy
from graphscope.verify.compiled.launch import run_confined


@dataclass(frozen=True, eq=False)
class EagerFrame:
    """A call that is about to begin."""

    code: CodeType
    globals: dict[str, Any]
    locals: Mapping[str, Any]
    closure: tuple[Any, ...]

    @property
    def args(self) -> list[Any]:
        names = inspect.getargs(self.code)
        values = [self.locals[name] for name in names.args[: self.code.co_argcount]]
        return [*values, *self.locals.get(names.varargs or "", ())]

    @property
    def kwargs(self) -> dict[str, Any]:
        names = inspect.getargs(self.code)
        values = {name: self.locals[name] for name in names.args[self.code.co_argcount :]}
        return values | dict(self.locals.get(names.varkw or "", {}))

    @property
    def is_resumed(self) -> bool:
        """Whether it is the rest of a function, after a graph break."""
        return self.code.co_name.startswith(
            torch._dynamo.resume_execution.TORCH_DYNAMO_RESUME_IN_PREFIX
        )

    def call(self, code: CodeType) -> Any:
        return FunctionType(code, self.globals, closure=self.closure)(*self.args, **self.kwargs)


@dataclass(frozen=True, eq=False)
class Traced:
    """What Dynamo made of a frame."""

    code: CodeType
    graph: GraphCopy
    graph_name: str
    """The global by which the code calls the compiled graph."""
    inputs: Sequence[Any]
    """The graph's, as the user's code has them."""
    arguments: Arguments


def check_frame(owed: Check, frame: EagerFrame, traced: Traced) -> Check:
    """Raises UnrunnableError."""
    traced.graph.require_local()
    tensors = [value for value in traced.inputs if torch.is_tensor(value)]
    launch = partial(run_confined, tensors=tensors)
    reference = partial(_run, frame, traced, frame.code)
    run = partial(_run, frame, traced, traced.code)
    verdict = judge_runs(owed, reference, run, launch, traced.arguments.modes)
    if not verdict.wrong:
        return verdict.check
    # The frame's outputs are not the graph's, so any of those may be meant.
    effect, nodes = verdict.wrong[0], traced.graph.results
    if effect.kind in ("write", "gradient"):
        nodes = [traced.graph.placeholders[effect.position]]
    names = tuple(node.name for node in nodes if isinstance(node, fx.Node))
    return replace(verdict.check, nodes=names or (traced.graph.graph.output_node().name,))


def _run(
    frame: EagerFrame, traced: Traced, code: CodeType, mode: TorchDispatchMode | None
) -> Effects:
    frame.globals[traced.graph_name] = traced.graph
    # With nested tensors it gives zeros for padding, where it is meant to give any value.
    nn.TransformerEncoder.use_nested_tensor = property(lambda _: False)  # type: ignore[assignment]
    _seed_python()
    names = traced.arguments.names
    tensors = {n: value for n, value in enumerate(traced.inputs) if torch.is_tensor(value)}
    is_unwritten = {position: _watch(tensor) for position, tensor in tensors.items()}
    current_job.get().note("the function", in_loop=False)
    with seeded(), mode or nullcontext():
        with traced.arguments.modes.entered():
            outputs = list(_numbers_in(frame.call(code)))
        effects = runs.outputs_as_effects(outputs)
        for position, tensor in tensors.items():
            value = tensor if is_unwritten[position]() else kept(tensor)
            effects[runs.write_to(position, names)] = value
        effects |= runs.as_state(traced.arguments.attributes)
        effects |= runs.as_state(_buffers(frame.locals.get("self")))
        # What lies behind an input that is no leaf is not this frame's.
        leaves = {n: tensor for n, tensor in tensors.items() if tensor.requires_grad}
        has_gradient = any(torch.is_tensor(value) and value.requires_grad for value in outputs)
        are_leaves = leaves and all(tensor.is_leaf for tensor in leaves.values())
        if has_gradient and are_leaves:
            effects |= runs.gradients(outputs, EVERY_OUTPUT, leaves, names)
    return effects


def _seed_python() -> None:
    random.seed(0)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(0)


def _watch(tensor: torch.Tensor) -> Callable[[], bool]:
    """A weight that is known to be unwritten need not be sent back."""
    if not isinstance(tensor, nn.Parameter) or tensor.is_inference():
        return lambda: False
    version = tensor._version
    return lambda: tensor._version == version


def _buffers(module: object) -> dict[str, torch.Tensor]:
    """The code may also give a buffer's name to a new tensor."""
    return dict(nn.Module.named_buffers(module)) if isinstance(module, nn.Module) else {}


def _numbers_in(value: Any) -> Iterator[Any]:
    for leaf in pytree.tree_leaves(value):
        if isinstance(leaf, torch.Tensor | int | float):
            yield leaf
        elif dataclasses.is_dataclass(leaf) and not isinstance(leaf, type):
            yield from _numbers_in([getattr(leaf, f.name, None) for f in dataclasses.fields(leaf)])
