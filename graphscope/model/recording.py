"""A trace's data: everything that is kept of a lowering."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from graphscope.model.accuracy import Accuracy
from graphscope.model.backend import BackendFacts
from graphscope.model.blocker import Retry
from graphscope.model.check import Check
from graphscope.model.finding import Finding
from graphscope.model.metric import Metric
from graphscope.model.program import Program
from graphscope.model.pte import Pte
from graphscope.model.step import Counts, Step
from graphscope.model.values import FrozenDict

Lineage: TypeAlias = Mapping[int, Collection[int]]
"""For a node's id, the ids of the nodes that it was seen to be made from, or to replace.

The node that it was made from comes first. A node that takes over the users of another gains
that one as a parent, so the relation may contain cycles.
"""


@dataclass(frozen=True, slots=True)
class Summary:
    """Results of the analysis, kept so that a large trace opens without redoing it."""

    counts: tuple[Counts, ...]
    """One for each step."""
    findings: tuple[Finding, ...]
    gaps: tuple[str, ...] = ()
    """One for each rule that raised. They are internal errors too."""
    own_rules: tuple[str, ...] = ()
    """The rules of installed packages that were applied, each as `package:rule`."""


@dataclass(frozen=True, slots=True, eq=False)
class Recording:
    steps: tuple[Step, ...]
    """In call order, parents first; `steps[i].index == i`."""
    lineage: Lineage | None = None
    """None when nothing was observed; the graphs' ids then mean nothing."""
    checks: tuple[Check, ...] = ()
    versions: FrozenDict[str] = field(default_factory=FrozenDict)
    """Of the packages that took part: graphscope, torch, executorch, torchao."""
    gaps: tuple[str, ...] = ()
    """What could not be recorded at all, and why."""
    summary: Summary | None = None
    programs: tuple[Program, ...] = ()
    """Parents first. Empty where programs and traits were not recorded."""
    model: str | None = None
    """The class of the first module that was exported."""
    metrics: tuple[Metric, ...] = ()
    ptes: tuple[Pte, ...] = ()
    """One for each ExecuTorch program that was made."""
    accuracies: tuple[Accuracy, ...] = ()
    crashed: bool = False
    """Its process ended before its `with` block did."""
    interrupted: bool = False
    """An interrupt, such as Ctrl-C, ended its block or the checks after it."""
    incomplete: bool = False
    """Its journal could not be written to the end, as on a full disk, so later steps are lost."""
    internal_errors: tuple[str, ...] = ()
    """Those of its gaps, and of its steps' gaps, where an instrument, a hook or a reader raised."""
    redacted: bool = False
    """It was saved with `source=False`, so placeholders stand for its outside text."""
    retries: tuple[Retry, ...] = ()
    """Under `verify`, one for each export that raised."""
    backends: tuple[BackendFacts, ...] = ()
    """Of the Backend records that installed packages had registered."""
    rule_packages: tuple[str, ...] = ()
    """The installed packages that had registered rules."""
