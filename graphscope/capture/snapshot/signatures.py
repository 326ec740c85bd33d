"""Reads a program's signature, and what it says of each input."""

import operator
from dataclasses import replace
from typing import Any, NamedTuple

from torch.export import ExportedProgram
from torch.utils._sympy.value_ranges import bound_sympy

from graphscope.capture.snapshot.constants import Role
from graphscope.model import CONSTANT_KINDS, Signature, Spec

_UNBOUNDED = 2**62
_fields_of = operator.attrgetter("kind._name_", "arg.name", "target")


class Declared(NamedTuple):
    signature: Signature
    roles: dict[str, Role | None]
    """By the name of the input. A user's input has None."""


class SignatureReader:
    """Gives the same object for equal signatures."""

    def __init__(self) -> None:
        self._known: dict[object, Declared] = {}

    def read(self, program: ExportedProgram) -> Declared:
        signature = program.graph_signature
        key = (
            tuple(map(_fields_of, signature.input_specs)),
            tuple(map(_fields_of, signature.output_specs)),
            tuple(program.range_constraints.items()),
        )
        declared = self._known.get(key)
        if declared is None:
            declared = self._known[key] = _declared(program)
        return declared


def _declared(program: ExportedProgram) -> Declared:
    inputs = tuple(map(_spec, program.graph_signature.input_specs))
    outputs = tuple(map(_spec, program.graph_signature.output_specs))
    if program.range_constraints:
        largest = _largest_shapes(program)
        inputs = tuple(replace(spec, largest=largest.get(spec.name, ())) for spec in inputs)
    written = {spec.target for spec in outputs if "mutation" in spec.kind}
    roles: dict[str, Role | None] = {}
    for spec in inputs:
        if spec.name is None:
            continue
        if spec.kind in CONSTANT_KINDS and spec.target is not None:
            roles[spec.name] = Role(CONSTANT_KINDS[spec.kind], spec.target, spec.target in written)
        else:
            roles[spec.name] = None
    return Declared(Signature(inputs, outputs), roles)


def _spec(live: Any) -> Spec:
    kind, name, target = _fields_of(live)
    return Spec(kind.lower(), name or None, target)


def _largest_shapes(program: ExportedProgram) -> dict[str | None, tuple[int | None, ...]]:
    """For each input with a symbolic size, the most that the program accepts of each size."""
    ranges = program.range_constraints
    shapes: dict[str | None, tuple[int | None, ...]] = {}
    for node in program.graph.find_nodes(op="placeholder"):
        shape = getattr(node.meta.get("val"), "shape", ())
        expressions = [size.node._expr for size in shape if type(size) is not int]
        if expressions and all(size.free_symbols <= ranges.keys() for size in expressions):
            shapes[node.name] = tuple(_largest(size, ranges) for size in shape)
    return shapes


def _largest(size: Any, ranges: dict[Any, Any]) -> int | None:
    bound = size if type(size) is int else bound_sympy(size.node._expr, ranges).upper
    return int(bound) if bound < _UNBOUNDED else None
