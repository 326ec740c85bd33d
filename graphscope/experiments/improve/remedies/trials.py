"""Lowers with a choice of remedies, and measures that against another lowering."""

from collections.abc import Sequence
from dataclasses import dataclass

from graphscope.analysis.facts.fixes import Times
from graphscope.analysis.wording import first_sentence, listed
from graphscope.experiments.improve.calls import Call
from graphscope.experiments.improve.lowering import Lowered
from graphscope.experiments.improve.problem import error_text
from graphscope.experiments.improve.remedies.changes import Change, changes
from graphscope.experiments.improve.remedies.runs import run_both
from graphscope.experiments.improve.remedies.sameness import Sameness, sameness
from graphscope.experiments.improve.remedies.table import Remedy, edit_of
from graphscope.experiments.improve.search import Search
from graphscope.experiments.improve.times import times_of


@dataclass(frozen=True, eq=False)
class Trial:
    chosen: tuple[Remedy, ...]
    lowered: Lowered
    is_verified: bool = False


@dataclass(frozen=True, eq=False)
class Measured:
    """One trial against another."""

    results: Sameness
    changes: Sequence[Change] = ()
    times: tuple[Times, ...] = ()


def names_of(chosen: Sequence[Remedy]) -> str:
    return listed([remedy.name for remedy in chosen])


def lowered_with(search: Search, chosen: Sequence[Remedy], verify: bool) -> Trial:
    if not chosen:
        return Trial((), search.before, is_verified=True)
    search.progress(f"lowering with {names_of(chosen)}")
    return Trial(tuple(chosen), search.lower(edit_of(chosen).intercepts, verify), verify)


def measured(search: Search, calls: Sequence[Call], old: Trial, new: Trial) -> Measured:
    for trial in (old, new):
        if (fault := _fault(trial.lowered, search.before)) is not None:
            return Measured(Sameness(False, fault))
    search.progress("comparing the results and the times")
    ran = run_both(calls, old.lowered, new.lowered)
    times = times_of(old.lowered, ran.turns)
    return Measured(sameness(calls, ran), changes(old.lowered, new.lowered, times), times)


def _fault(lowered: Lowered, before: Lowered) -> str | None:
    if lowered.error is not None:
        return f"the lowering raised {error_text(lowered.error.__cause__ or lowered.error)}"
    if errors := lowered.new_errors(before):
        return f"the lowering has a new error: {first_sentence(errors[0].message)[0].rstrip('.')}"
    methods = [[row.method for row in side.figures] for side in (lowered, before)]
    if methods[0] != methods[1] or len(lowered.managers) != len(before.managers):
        return "the lowering gave other programs or methods"
    return None
