"""Reads a program's signature, and what it says of each input."""

import operator
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from torch.export import ExportedProgram
from torch.utils._sympy.value_ranges import bound_sympy

from graphscope.capture.snapshot.constants import Role
from graphscope.model import CONSTANT_KINDS, Signature, Spec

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
        live = program.graph_signature
        sides = tuple(map(_fields_of, live.input_specs)), tuple(map(_fields_of, live.output_specs))
        ranges = tuple(program.range_constraints.items())
        if (known := self._known.get((sides, ranges))) is None:
            inputs, outputs = (
                tuple(Spec(kind.lower(), name or None, target) for kind, name, target in side)
                for side in sides
            )
            if ranges:
                largest = dict(_largest(program))
                inputs = tuple(replace(spec, largest=largest.get(spec.name, ())) for spec in inputs)
            written = {spec.target for spec in outputs if "mutation" in spec.kind}
            roles = {
                spec.name: (CONSTANT_KINDS[spec.kind], spec.target, spec.target in written)
                if spec.kind in CONSTANT_KINDS and spec.target is not None
                else None
                for spec in inputs
                if spec.name
            }
            known = self._known[sides, ranges] = Declared(Signature(inputs, outputs), roles)
        return known


def _largest(program: ExportedProgram) -> Iterator[tuple[str | None, tuple[int | None, ...]]]:
    """For each input with a symbolic size, the most that the program accepts of each size."""
    ranges = program.range_constraints
    for node in program.graph.find_nodes(op="placeholder"):
        shape = getattr(node.meta.get("val"), "shape", ())
        sizes: list[Any] = [size if type(size) is int else size.node._expr for size in shape]
        symbolic: list[Any] = [size for size in sizes if type(size) is not int]
        if symbolic and all(size.free_symbols <= ranges.keys() for size in symbolic):
            bounds = (s if type(s) is int else bound_sympy(s, ranges).upper for s in sizes)
            yield node.name, tuple(int(most) if most < 2**62 else None for most in bounds)
