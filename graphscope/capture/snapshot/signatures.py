"""Reads a program's signature, and what it says of each input."""

import operator
from typing import NamedTuple

from torch.export import ExportedProgram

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
        if (known := self._known.get(sides)) is None:
            inputs, outputs = (
                tuple(Spec(kind.lower(), name or None, target) for kind, name, target in side)
                for side in sides
            )
            written = {spec.target for spec in outputs if "mutation" in spec.kind}
            roles = {
                spec.name: (CONSTANT_KINDS[spec.kind], spec.target, spec.target in written)
                if spec.kind in CONSTANT_KINDS and spec.target is not None
                else None
                for spec in inputs
                if spec.name
            }
            known = self._known[sides] = Declared(Signature(inputs, outputs), roles)
        return known
