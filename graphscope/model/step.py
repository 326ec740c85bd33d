"""One step of a lowering: a stage, a pass or a part of a partitioner round."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from graphscope.model.blocker import Blocker
from graphscope.model.graph import Graph
from graphscope.model.node import Source
from graphscope.model.text import visible_lines
from graphscope.model.traits import SKIPPED, SPLITS

Kind: TypeAlias = Literal[
    "stage", "pass", "round", "tagging", "preprocess", "query", "unattributed"
]

CRASHED = "Crash"
"""The type of the Failure on each step that was running when its process ended."""


@dataclass(frozen=True, slots=True)
class Failure:
    """An exception as text: the exception itself would keep graphs and tensors alive."""

    type: str
    message: str
    cause: "Failure | None" = None
    node: str | None = None
    """The path of the node in hand, inferred from the traceback's local variables."""
    traceback: str = ""

    def __str__(self) -> str:
        return visible_lines(f"{self.type}: {self.message}" if self.message else self.type)

    @property
    def root(self) -> "Failure":
        return self.cause.root if self.cause else self


@dataclass(frozen=True, slots=True)
class Refusal:
    """A backend's own words on why it left a node out."""

    node: str
    """The node's path in the step's `after`."""
    reason: str


@dataclass(frozen=True, slots=True)
class Remark:
    """Why `torch.compile` did something other than compile a function once, and whole."""

    topic: str
    """One of the four below. A reader shows a topic that it does not know as it is."""
    reason: str
    source: Source | None = None
    detail: str = ""
    """Of a recompile, the guard that failed in each earlier version; of a cache hit, advice."""
    hints: tuple[str, ...] = ()
    """Dynamo's own."""
    effect: str = ""
    """Of a graph break after which Dynamo does not resume: what runs eagerly."""
    dump: str = ""
    """All that Dynamo said, with its line breaks."""


GRAPH_BREAK, RECOMPILE, RESTART, CACHE_HIT = "graph break", "recompile", "restart", "cache hit"


@dataclass(frozen=True, slots=True)
class PatternMatch:
    """One place at which one of Inductor's patterns was applied."""

    name: str
    nodes: tuple[str, ...] = ()
    """The names of the nodes that it made; if it made none, of those that read what it matched."""


@dataclass(frozen=True, slots=True)
class Counts:
    """The size of a diff, subgraphs included; false when the diff is empty."""

    added: int = 0
    removed: int = 0
    changed: int = 0
    edges: int = 0
    """Edges added plus edges removed."""

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed or self.edges)


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    index: int
    name: str
    kind: Kind
    parent: int | None = None
    method: str | None = None
    """None for a step over several methods, or before there is any."""
    before: Graph | None = None
    """None when the step began without a graph, as `export` of a module does."""
    after: Graph | None = None
    """For a step that raised, its graph as it was left."""
    error: Failure | None = None
    seconds: float = 0.0
    round: int | None = None
    """On a round, its tagging and its preprocess steps: the round's number, from 1."""
    tag: str | None = None
    """On a preprocess step: its partition's tag."""
    delegate: str | None = None
    """On a preprocess step: the path of its delegate in the round's `after`."""
    refusals: tuple[Refusal, ...] = ()
    """On a tagging step."""
    gaps: tuple[str, ...] = ()
    """What could not be recorded here, and why."""
    program: int | None = None
    """Its place in the recording's `programs`. None where those were not recorded."""
    traits: tuple[str, ...] = ()
    """What it is for, in the words of `traits.py`."""
    verdicts: tuple[Refusal, ...] = ()
    """On a tagging step: what was seen to happen to the nodes for which it gave no reason."""
    remarks: tuple[Remark, ...] = ()
    callee: str = ""
    """The import path of the class or function that was called. Empty if that is unknown."""
    source: Source | None = None
    """On a compiled frame: the place in the user's code that its name gives."""
    first_version: int | None = None
    """On a compiled frame: the step that first compiled the same code for the same module."""
    blockers: tuple[Blocker, ...] = ()
    """On an export that raised: what stood in its way."""
    patterns: tuple[PatternMatch, ...] = ()
    """On a pass of Inductor's: the patterns that it applied, in order."""
    cpu_seconds: float | None = None
    """Of its thread, the steps inside it included. None if that was not measured."""

    @property
    def skipped(self) -> bool:
        return SKIPPED in self.traits

    @property
    def delegates(self) -> bool:
        """Whether it is a round that is meant to make delegates."""
        return self.kind == "round" and SPLITS not in self.traits
