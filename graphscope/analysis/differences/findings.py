"""Finds the errors and warnings that only one side of a comparison has."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.comparison.pairing import ResultPair
from graphscope.analysis.differences.unchecked import OtherSide
from graphscope.analysis.rules import rank
from graphscope.analysis.rules.keys import finding_keys, regrouped
from graphscope.model import Finding, Step


@dataclass(frozen=True, slots=True)
class LoneFinding:
    side: str
    finding: Finding
    model: str | None
    """None unless its side has several."""
    caveat: str
    """Why the other side could not have shown it, if it could not."""
    has_lone_owner: bool
    """Whether the other side lacks its model or its method."""

    @property
    def message(self) -> str:
        where = (
            f"Only in {self.side}" if self.model is None else f"Only in {self.side}, {self.model}"
        )
        return f"{where}: {self.finding.message} {self.caveat}".strip()


def lone_findings(alignment: Alignment) -> list[LoneFinding]:
    """The gravest first. Each model's are set against those of its like, and of no other."""
    found: dict[LoneFinding, None] = {}
    for results in (*alignment.results, None):
        found |= dict.fromkeys(lone_findings_of(alignment, results))
    return sorted(found, key=_gravity)


def lone_findings_of(alignment: Alignment, results: ResultPair | None) -> list[LoneFinding]:
    """Of one model, or for None of the steps that led to no result.

    A file without passes is not judged against a recording.
    """
    if alignment.file_side is not None:
        return []
    a, b = (_findings_in(alignment, side, results) for side in "AB")
    found = [*_only_in(alignment, "B", results, b, a), *_only_in(alignment, "A", results, a, b)]
    return sorted(found, key=_gravity)


def _gravity(lone: LoneFinding) -> tuple[int, bool]:
    return rank(lone.finding.rule, lone.finding.severity)


def _findings_in(alignment: Alignment, side: str, results: ResultPair | None) -> list[Finding]:
    analysis = alignment.side(side)
    stages = set(_stages(alignment, side, results))
    return [found for found in analysis.findings if analysis.around(found.step)[-1] in stages]


def _stages(alignment: Alignment, side: str, results: ResultPair | None) -> list[Step | None]:
    """One side's. It may have some of a model's steps even if they left it no result."""
    positions = alignment.other_stages if results is None else alignment.stages_of(results)
    pairs = [alignment.pairs[position] for position in positions]
    steps = [pair.a if side == "A" else pair.b for pair in pairs]
    owned = [pair.a if side == "A" else pair.b for pair in alignment.results]
    own = None if results is None else owned[alignment.results.index(results)]
    # A step that led to another model alone is that model's.
    others = {stage for result in owned if result and result is not own for stage in result.stages}
    return [step for step in steps if step not in others or (own and step in own.stages)]


def _only_in(
    alignment: Alignment,
    side: str,
    results: ResultPair | None,
    here: Sequence[Finding],
    there: Sequence[Finding],
) -> Iterator[LoneFinding]:
    other_side = "B" if side == "A" else "A"
    own, other = alignment.side(side), alignment.side(other_side)
    keys_there = Counter(finding_keys(other, there))
    messages_there = Counter(finding.message for finding in there)
    shared = regrouped(own, here, other, there)
    stages = [step for step in _stages(alignment, other_side, results) if step is not None]
    lacking = OtherSide(alignment, other_side, results, sorted(stages, key=lambda step: step.index))
    for finding, key in zip(here, finding_keys(own, here), strict=True):
        # Its key changes with the dtype of its nodes, and its message with their names.
        if keys_there[key] > 0 or messages_there[finding.message] > 0:
            keys_there[key] -= 1
            messages_there[finding.message] -= 1
        elif finding.severity != "note" and finding not in shared:
            caveat = lacking.why_unchecked(finding)
            model = own.model_of(finding.step)
            yield LoneFinding(side, finding, model, caveat, lacking.lacks_owner(finding))
