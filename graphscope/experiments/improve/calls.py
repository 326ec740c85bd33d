"""Chooses the calls on which the programs of two lowerings are compared."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs, example_inputs, user_inputs
from graphscope.experiments.improve.problem import Problem
from graphscope.experiments.improve.signature import Signature

_QUANTIZED = (torch.int8, torch.uint8, torch.int16)


@dataclass(frozen=True, eq=False)
class Call:
    program: int
    """Its position among those that the lowering finished."""
    method: str
    inputs: Inputs
    """One value for each input."""


def calls_of(problem: Problem, managers: Sequence[Any], edges: Sequence[Any]) -> list[Call]:
    """In order. Raises UnrunnableError if there are no inputs for some method.

    `edges` are the managers before any partitioner, since that drops a program's example.
    """
    calls = []
    for position, manager in enumerate(managers):
        programs = {name: manager.exported_program(name) for name in sorted(manager.methods)}
        own = [
            Call(position, name, inputs)
            for name, program in programs.items()
            for inputs in _inputs(problem, name, program, _examples(edges, name))
        ]
        calls += own
        if any(program.graph_signature.buffers_to_mutate for program in programs.values()):
            # What a call leaves in a buffer shows only in a later one, perhaps of another method.
            calls += [Call(call.program, call.method, call.inputs) for call in own]
    return calls


def one_call_each(problem: Problem, managers: Sequence[Any], examples: list[Inputs]) -> list[Call]:
    """A method that neither the data nor an example fits is left out."""
    calls = []
    for position, manager in enumerate(managers):
        for name in sorted(manager.methods):
            with suppress(UnrunnableError):
                inputs = _inputs(problem, name, manager.exported_program(name), examples)
                calls.append(Call(position, name, inputs[0]))
    return calls


def _examples(edges: Sequence[Any], method: str) -> list[Inputs]:
    programs = (edge.exported_program(method) for edge in edges if method in edge.methods)
    return [example for example in map(example_inputs, programs) if example is not None]


def _inputs(problem: Problem, method: str, program: Any, examples: list[Inputs]) -> list[Inputs]:
    """The batches that a method takes, or else its example."""
    signature = Signature(program, problem.positional_names)
    as_quantized = [_with_integers(given, program) for given in examples]
    for batches in (problem.batches, examples, as_quantized):
        flat = [(signature.flat(batch), batch.name) for batch in batches]
        found = [Inputs(tuple(values), {}, name) for values, name in flat if values is not None]
        if found:
            return found
    if not user_inputs(program):
        return [Inputs((), {})]
    raise UnrunnableError(f"neither data nor an example fits the method {method}")


def _with_integers(example: Inputs, program: Any) -> Inputs:
    """For a lowering that quantizes its inputs: random integers in their place."""
    generator = torch.Generator().manual_seed(0)
    values = []
    for value, node in zip(example.args, user_inputs(program), strict=False):
        dtype = getattr(node.meta.get("val"), "dtype", None)
        if dtype in _QUANTIZED and torch.is_tensor(value) and value.is_floating_point():
            values.append(torch.empty_like(value, dtype=dtype).random_(generator=generator))
        else:
            values.append(value)
    return Inputs(tuple(values), {}, "random inputs")
