"""One of the ways to write a test. They are tried, the plainest first."""

import enum
from collections.abc import Mapping
from dataclasses import dataclass, field


class Form(enum.Enum):
    """How the test gets its graph."""

    TRACED = enum.auto()
    """A model, and `symbolic_trace`."""
    EXPORTED_MODULE = enum.auto()
    """A model, and the module of its export."""
    NODES = enum.auto()
    """A GraphModule, built node by node."""
    EXPORTED = enum.auto()
    """A model, exported, and taken to the edge dialect if the real graph was."""
    BUILDER = enum.auto()
    """ExecuTorch's ProgramBuilder."""

    @property
    def gives_a_program(self) -> bool:
        return self in (Form.EXPORTED, Form.BUILDER)


@dataclass(frozen=True, slots=True, order=True)
class Detail:
    """Something of the real lowering that a test leaves out unless the fault needs it."""

    kind: str
    name: str = ""


DYNAMIC_SIZES = Detail("dynamic sizes")
EXACT_NUMBERS = Detail("exact numbers")
NODE_NAMES = Detail("node names")
SHARED_INSTANCE = Detail("shared instance")
"""The pass is the object that a module holds, and no new one of its class."""
META = "meta"
ATTRIBUTE = "attribute"
INDUCTOR_OPTION = "option"


@dataclass(frozen=True, slots=True)
class Variant:
    form: Form
    tensors: Mapping[str, str]
    """An expression for each tensor of the graph, by its name there."""
    details: frozenset[Detail] = field(default_factory=frozenset)
    seed: int = 0

    def named(self, kind: str) -> list[str]:
        return [detail.name for detail in sorted(self.details) if detail.kind == kind]
