"""The table of rules, and the findings that they give for a recording."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from graphscope.analysis.rules.capped_size import capped_size
from graphscope.analysis.rules.crashed import crashed
from graphscope.analysis.rules.dim_order import dim_order
from graphscope.analysis.rules.duplicate_constant import duplicate_constant
from graphscope.analysis.rules.frozen_randomness import frozen_randomness
from graphscope.analysis.rules.io_changed import io_changed
from graphscope.analysis.rules.lost_mutation import lost_mutation
from graphscope.analysis.rules.memory_overlap import memory_overlap
from graphscope.analysis.rules.not_delegated import not_delegated
from graphscope.analysis.rules.partition_cycle import partition_cycle
from graphscope.analysis.rules.pass_raised import HARMLESS, pass_raised, with_earlier_fault
from graphscope.analysis.rules.quant_loss import quant_loss
from graphscope.analysis.rules.quant_mismatch import quant_mismatch
from graphscope.analysis.rules.signature_mismatch import signature_mismatch
from graphscope.analysis.rules.stale_tag import stale_tag
from graphscope.analysis.rules.stale_val import stale_val
from graphscope.analysis.rules.stored_twice import stored_twice
from graphscope.analysis.rules.uncalibrated import uncalibrated
from graphscope.analysis.rules.values_changed import values_changed
from graphscope.analysis.timeline import Timeline
from graphscope.model import SEVERITIES, Finding

Rule: TypeAlias = Callable[[Timeline], Iterable[Finding]]

RULES: dict[str, Rule] = {
    "pass-raised": pass_raised,
    "stale-delegation-tag": stale_tag,
    "duplicate-constant": duplicate_constant,
    "not-delegated": not_delegated,
    "partition-cycle": partition_cycle,
    "signature-mismatch": signature_mismatch,
    "io-changed": io_changed,
    "stale-val": stale_val,
    "lost-mutation": lost_mutation,
    "frozen-randomness": frozen_randomness,
    "quant-mismatch": quant_mismatch,
    "values-changed": values_changed,
    "uncalibrated": uncalibrated,
    "quant-loss": quant_loss,
    "stored-twice": stored_twice,
    "memory-overlap": memory_overlap,
    "capped-size": capped_size,
    "dim-order": dim_order,
    "crashed": crashed,
}
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=[>,;])")
"""In an object's repr, where it differs from run to run."""


@dataclass(frozen=True, slots=True)
class RuleResults:
    findings: tuple[Finding, ...] = ()
    """In step order, and the gravest first within a step."""
    gaps: tuple[str, ...] = ()
    """One for each rule that failed."""


def results(timeline: Timeline) -> RuleResults:
    """Those that a saved trace holds, or else those of applying every rule."""
    if summary := timeline.recording.summary:
        return RuleResults(summary.findings, summary.gaps)
    if not timeline.steps:
        return RuleResults()
    found: list[Finding] = []
    gaps: list[str] = []
    for name, rule in RULES.items():
        try:
            for finding in rule(timeline):
                found.append(replace(finding, message=_ADDRESS.sub("", finding.message)))
        except Exception as error:  # noqa: BLE001 - the other rules still apply
            gaps.append(f"the rule {name} failed: {type(error).__name__}: {error}")
    explained = [
        with_earlier_fault(timeline, finding, found) if finding.rule == "pass-raised" else finding
        for finding in found
    ]
    explained.sort(key=lambda finding: (finding.step, SEVERITIES.index(finding.severity)))
    return RuleResults(tuple(explained), tuple(gaps))


def culprit(timeline: Timeline, findings: Sequence[Finding]) -> str | None:
    """What to add to the exception that ended a recording; None if no fault is known."""
    faults = [finding for finding in findings if finding.severity != "note"]
    top = timeline.children(None)
    if top and top[-1].error:
        raised = [f for f in faults if f.rule == "pass-raised" and f.step >= top[-1].index]
        if raised:
            return f"graphscope, step {raised[-1].step}: {raised[-1].message}"
    earlier = [f for f in faults if f.rule not in HARMLESS]
    if not earlier:
        return None
    first = min(earlier, key=lambda finding: SEVERITIES.index(finding.severity))
    return f"graphscope: this may follow from step {first.step} ({first.rule}): {first.message}"
