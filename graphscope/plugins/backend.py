"""The record of what is known of one backend."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from graphscope.plugins.blob import BlobContents


@dataclass(frozen=True, slots=True)
class QuantMeta:
    """A meta key in which a backend keeps the quant args of a node's inputs or of its output."""

    key: str
    side: Literal["input", "output"] = "output"
    by_position: bool = False
    """It holds the args of several tensors, by their positions."""
    names: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The backend's names for a field of QuantArgs, where it has names of its own."""
    emulated: bool = False
    """A value check applies these args. Else it cannot run an op that carries them."""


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
    reason: Callable[[Any, Any], str | None]
    """Is given that attribute's value and a node."""


@dataclass(frozen=True, slots=True)
class Backend:
    ids: tuple[str, ...] = ()
    """The `backend_id`s of its delegates."""
    refusal_hooks: tuple[tuple[str, str], ...] = ()
    """The module and path of each method with which its partitioner says why it refuses a node."""
    logs_refusals_in: tuple[str, ...] = ()
    """Modules whose `is_node_supported` prints or logs its reason."""
    keeps_refusals_at: Mapping[str, tuple[ReasonTable, ...]] = field(default_factory=dict)
    """By the module of a support check. Versions differ, so the first table that it has counts."""
    type_refusals: tuple[str, ...] = ()
    """Reasons that blame the dtype for whatever is wrong with an operand."""
    pass_traits: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """By the import path of a pass class. Subclasses have them too."""
    meaningful_meta: tuple[str, ...] = ()
    """Meta keys that change what their node computes, and so explain a difference there."""
    layout_meta: tuple[str, ...] = ()
    """Meta keys that mark channels-last nodes. With them, a result's memory format must be kept."""
    activation_meta: tuple[str, ...] = ()
    """Meta keys that hold the range to which a node's result is clamped."""
    quant_meta: tuple[QuantMeta, ...] = ()
    reference_kernels: tuple[str, ...] = ()
    """The namespaces of its operators whose PyTorch kernels compute what the device does."""
    stand_in_kernels: tuple[str, ...] = ()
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
    operators: tuple[str, ...] = ()
    """How the names of its kernels begin in a `.pte`: `cortex_m::`."""
    counts_ticks: bool = False
    """It runs on microcontrollers or DSPs, whose runners time ops in ticks and not nanoseconds."""
    nop_operators: tuple[str, ...] = ()
    """Operators that copy nothing, since its planner puts their results on their inputs' bytes."""
