"""The record of what is known of one backend."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from graphscope.model.backend import BackendFacts
from graphscope.model.backend import QuantMeta as QuantMeta
from graphscope.plugins import checking
from graphscope.plugins.blob import BlobContents

_LISTS_OF_STRINGS = (
    "ids", "logs_refusals_in", "type_refusals", "meaningful_meta", "layout_meta",
    "activation_meta", "reference_kernels", "stand_in_kernels", "operators", "nop_operators",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class ReferenceModel:
    """A program that runs what a backend has compiled, where the runtime on this machine cannot."""

    identifier: bytes
    """Bytes 4 to 8 of a compiled graph that it can run: a flatbuffer's identifier."""
    graph: str
    """What such a graph is called: `TOSA graph`."""
    module: str
    """A module with a function `run(compiled, inputs)`, which gives the outputs."""


@dataclass(frozen=True, slots=True)
class ReasonTable:
    """Where a support check holds its reason for each node that it refused."""

    attribute: str
    reason: Callable[[Any, Any], str | None] = dict.get
    """Is given that attribute's value and a node. Unless told, the value is a dict by node."""


@dataclass(frozen=True, slots=True)
class Backend:
    """What graphscope should know of a backend. Each field may be left out.

    A package names its record in the entry point group `graphscope.backends`.
    """

    ids: Sequence[str] = ()
    """The `backend_id`s of its delegates."""
    _: KW_ONLY
    refusal_hooks: Sequence[Any] = ()
    """The functions with which its partitioner says why it refuses a node.

    Each is given as itself, as `module:Class.method` or as a pair of the two, and kept as a pair.
    """
    logs_refusals_in: Sequence[str] = ()
    """Modules whose `is_node_supported` prints or logs its reason."""
    keeps_refusals_at: Mapping[str, Sequence[ReasonTable]] = field(default_factory=dict)
    """By the module of a support check. Versions differ, so the first table that it has counts."""
    type_refusals: Sequence[str] = ()
    """Reasons that blame the dtype for whatever is wrong with an operand."""
    pass_traits: Mapping[Any, Sequence[str]] = field(default_factory=dict)
    """By a pass's class or function, or by the import path of that. Subclasses have them too."""
    meaningful_meta: Sequence[str] = ()
    """Meta keys that change what their node computes, and so explain a difference there."""
    layout_meta: Sequence[str] = ()
    """Meta keys that mark channels-last nodes. With them, a result's memory format must be kept."""
    activation_meta: Sequence[str] = ()
    """Meta keys that hold the range to which a node's result is clamped."""
    quant_meta: Sequence[QuantMeta] = ()
    reference_kernels: Sequence[str] = ()
    """The namespaces of its operators whose PyTorch kernels compute what the device does."""
    stand_in_kernels: Sequence[str] = ()
    """How the names of its operators begin whose PyTorch kernels compute something else."""
    kernels: Mapping[str, str] = field(default_factory=dict)
    """By a namespace of its operators, a module whose `KERNELS` are run in place of its own."""
    runs_on_host: bool = False
    """The runtime in ExecuTorch's wheel can run its delegates."""
    reference_model: ReferenceModel | None = None
    weight_key: str | None = None
    """A regular expression for the keys by which its delegates ask for their weights."""
    code_key: str | None = None
    """One for the keys of named data that is code, and no weight."""
    read_blob: Callable[[bytes], BlobContents] | None = None
    """It takes any bytes at all, and says nothing of those that it does not understand."""
    operators: Sequence[str] = ()
    """How the names of its kernels begin in a `.pte`: `cortex_m::`."""
    counts_ticks: bool = False
    """It runs on microcontrollers or DSPs, whose runners time ops in ticks and not nanoseconds."""
    nop_operators: Sequence[str] = ()
    """Operators that copy nothing, since its planner puts their results on their inputs' bytes."""
    package: str = ""
    """The installed package that registered it, which graphscope fills in."""

    def __post_init__(self) -> None:
        """A wrong value is an error here, and not later in the middle of a lowering."""
        for name in ("runs_on_host", "counts_ticks"):
            checking.of_type(name, getattr(self, name), bool, "True or False")
        if self.read_blob is not None:
            checking.function("read_blob", self.read_blob)
        if self.reference_model is not None:
            checking.of_type(
                "reference_model", self.reference_model, ReferenceModel, "a ReferenceModel"
            )
        checked: dict[str, object] = {
            "refusal_hooks": checking.refusal_hooks(self.refusal_hooks),
            "keeps_refusals_at": checking.mapping(
                "keeps_refusals_at", self.keeps_refusals_at, _reason_tables
            ),
            "pass_traits": checking.mapping(
                "pass_traits", self.pass_traits, checking.traits_of_pass
            ),
            "quant_meta": checking.quant_meta(self.quant_meta),
            "kernels": checking.mapping("kernels", self.kernels, _kernel_module),
        }
        for name in _LISTS_OF_STRINGS:
            checked[name] = checking.strings(name, getattr(self, name))
        for name in ("weight_key", "code_key"):
            if getattr(self, name) is not None:
                checked[name] = checking.pattern(name, getattr(self, name))
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def facts(self) -> BackendFacts:
        return BackendFacts(
            ids=tuple(self.ids),
            type_refusals=tuple(self.type_refusals),
            quant_meta=tuple(self.quant_meta),
            operators=tuple(self.operators),
            nop_operators=tuple(self.nop_operators),
            counts_ticks=self.counts_ticks,
        )


def _reason_tables(module: object, given: object) -> tuple[ReasonTable, ...]:
    name = "keeps_refusals_at"
    checking.of_type(name, module, str, "the name of a module as a key")
    tables = checking.listed(given)
    for table in tables:
        checking.of_type(name, table, ReasonTable, "a gs.ReasonTable for each module")
        checking.of_type(name, table.attribute, str, "the name of an attribute in a ReasonTable")
        checking.function(name, table.reason)
    return tables


def _kernel_module(_namespace: object, module: object) -> str:
    return checking.of_type("kernels", module, str, "the name of a module for each namespace")
