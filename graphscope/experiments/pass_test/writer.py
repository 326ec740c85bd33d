"""From a kept step to the text of its test, with an account of what was tried."""

import importlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import torch
from torch.fx.passes.infra.pass_base import PassBase

from graphscope.analysis.rules import RULES
from graphscope.analysis.rules.pass_raised import PASS_RAISED
from graphscope.analysis.rules.values_changed import VALUES_CHANGED
from graphscope.execute.errors import StoppedError, UnrunnableError
from graphscope.execute.inputs import Inputs
from graphscope.execute.isolation import isolated
from graphscope.experiments.pass_test.attempt import attempt, confined
from graphscope.experiments.pass_test.draft import Draft, Subject
from graphscope.experiments.pass_test.forms.builder import PROGRAM_BUILDER
from graphscope.experiments.pass_test.header import UnwritableError
from graphscope.experiments.pass_test.pass_lines import PassToCall, Returns, what_it_returns
from graphscope.experiments.pass_test.reference import meant_keys, reference_class
from graphscope.experiments.pass_test.search import Found, Search
from graphscope.experiments.pass_test.small_graph import SmallGraph
from graphscope.experiments.rerun.excuses import Excuses
from graphscope.experiments.rerun.kept import KeptStep
from graphscope.experiments.rerun.pass_call import PassCall
from graphscope.experiments.shrink.edge_values import made_up, stated_value
from graphscope.experiments.shrink.pass_cut import ShrunkPass, smallest_pass_cut
from graphscope.model import GraphscopeError

_SEEN_ALONE = (PASS_RAISED.name, VALUES_CHANGED.name)
"""If a rerun does not break these, the pass has been fixed since it was recorded."""
_MOST_OPS = 30
"""A test of more is of no use to a reader."""


@dataclass(frozen=True, slots=True)
class WrittenTest:
    text: str
    ops: int
    fails: bool | None
    """With the pass as it is now. None if the test could not be run."""
    notes: tuple[str, ...]
    """Sentences on what was tried, and on what was not."""


def written_test(kept: KeptStep, rules: Sequence[str], excuses: Excuses | None) -> WrittenTest:
    """`rules` are those of the step's errors and warnings, the gravest first.

    `excuses` are those of a rerun's step.
    """
    earlier = None if rules else _test_of_an_earlier_fault(kept, excuses)
    if isinstance(earlier, WrittenTest):
        return earlier
    test = _test_of_this_run(kept, rules)
    if earlier is None and kept.origin is not None and not rules:
        earlier = "no fault shows when the recorded pass is rerun alone"
    if earlier is None:
        return test
    return replace(test, notes=(f"It is no test of a recorded fault: {earlier}.", *test.notes))


def _test_of_this_run(kept: KeptStep, rules: Sequence[str]) -> WrittenTest:
    if isinstance(kept.call.inputs, str):
        # Its values were never checked, so the test may be the first to show a fault in them.
        shrunk = smallest_pass_cut(_with_random_inputs(kept), rules=[*rules, VALUES_CHANGED.name])
    else:
        shrunk = smallest_pass_cut(kept, rules=rules)
    subject = _subject(shrunk)
    if len(subject.small.ops) > _MOST_OPS:
        count = len(subject.small.ops)
        raise _no_test(kept, f"its graph could not be cut below {count} ops ({shrunk.stopped})")
    searches = [Search(subject, shrunk, rule) for rule in _rules_to_try(shrunk, rules)]
    try:
        for search in searches:
            if found := search.find():
                return _as_found(found, subject, search, had_a_fault=bool(rules))
    except UnrunnableError as error:
        return _untried(kept, subject, searches[0], error)
    if shrunk.fault is None and searches[0].rule is not None:
        raise _no_test(kept, f"its {searches[0].rule} finding does not show in the pass alone")
    raise _no_test(kept, searches[0].objection)


def _with_random_inputs(kept: KeptStep) -> KeptStep:
    """As it is, unless the meta of each input states its type."""
    nodes = SmallGraph(kept.call).inputs
    if any(stated_value(node) is None for node in nodes):
        return kept
    generator = torch.Generator().manual_seed(0)
    with isolated():
        values = [made_up(node) for node in nodes]
        for value in values:
            if torch.is_tensor(value) and value.is_floating_point():
                value.normal_(generator=generator)
    return replace(kept, call=replace(kept.call, inputs=Inputs(tuple(values), {})))


def _rules_to_try(shrunk: ShrunkPass, recorded: Sequence[str]) -> list[str | None]:
    """Some findings need the steps after the pass. A test can assert those all the same."""
    shown = _rule_of(shrunk)
    if shown == PASS_RAISED.name:
        return [shown]
    rules: list[str | None] = [
        rule for rule in recorded if rule == shown or rule not in _SEEN_ALONE
    ]
    return rules or [shown]


def _rule_of(shrunk: ShrunkPass) -> str | None:
    if shrunk.fault is None:
        return None
    return shrunk.fault.rule if shrunk.fault.cause is None else PASS_RAISED.name


def _subject(shrunk: ShrunkPass) -> Subject:
    small = SmallGraph(shrunk.call)
    if small.is_in_a_dialect:
        with suppress(ImportError):  # Each child would import it again.
            importlib.import_module(PROGRAM_BUILDER)
    the_pass = _to_call(shrunk.call)
    reference = reference_class(small, shrunk.analysis.steps[0], the_pass.pass_)
    return Subject(small, the_pass, meant_keys(small, the_pass.pass_), reference)


def _to_call(call: PassCall) -> PassToCall:
    try:
        return PassToCall(call, confined(lambda: _returns(call)))
    except StoppedError:
        return PassToCall(call, Returns.NOTHING)
    except UnrunnableError:  # There is no child. The pass has run in this process before.
        return PassToCall(call, _returns(call.copy()))


def _returns(call: PassCall) -> Returns:
    """A pass that raises is taken to return what its class promises."""
    try:
        return what_it_returns(call.run())
    except Exception:  # noqa: BLE001 - that is the fault
        return Returns.RESULT_WITH_MODULE if isinstance(call.owner, PassBase) else Returns.NOTHING


def _as_found(found: Found, subject: Subject, search: Search, had_a_fault: bool) -> WrittenTest:
    draft, outcome = found.plan.draft(subject), found.outcome
    if outcome.passed:
        notes = ["It was run, and passes."]
        if not found.plan.assertion.compares_values:
            notes.append(f"It does not compare values, since {search.why_no_values}.")
        if had_a_fault:
            notes.append("The recorded fault shows no more, so whether it catches that is unknown.")
        return _written(draft, subject, False, notes)
    if _was_reloaded(draft) and attempt(draft, as_imported=True).passed:
        notes = [
            f"It was run, and fails with the pass as it was recorded ({outcome.message}).",
            "It passes with the pass as it is now.",
        ]
        return _written(draft, subject, False, notes)
    notes = [f"It was run, and fails ({outcome.message}).", "No fix has been tried."]
    return _written(draft, subject, True, notes)


def _was_reloaded(draft: Draft) -> bool:
    for value in draft.header.objects.values():
        if getattr(sys.modules[value.__module__], value.__qualname__, value) is not value:
            return True
    return False


def _test_of_an_earlier_fault(kept: KeptStep, excuses: Excuses | None) -> WrittenTest | str | None:
    """For the rerun of a fixed pass: the graph that showed the fault, given to the new pass.

    A text says why there is none, though there was a fault.
    """
    if kept.origin is None or kept.origin.call.function is None:
        return None
    excuses = excuses or Excuses(frozenset(), frozenset())
    rules = {rule.name for rule in RULES} - excuses.harmless
    shrunk = smallest_pass_cut(kept.origin, rules=rules)
    rule = _rule_of(shrunk) or min(excuses.unseen, default=None)
    if rule is None:
        return None
    try:
        return _for_new_pass(kept, shrunk, rule)
    except (UnrunnableError, UnwritableError) as error:
        return str(error)


def _for_new_pass(kept: KeptStep, shrunk: ShrunkPass, rule: str) -> WrittenTest | str:
    old = _subject(shrunk)
    search = Search(old, shrunk, rule)
    found = search.find()
    if found is None:
        return search.objection
    new = replace(old, the_pass=_to_call(kept.fresh()))
    draft = found.plan.draft(new)
    outcome = attempt(draft)
    if not outcome.passed:
        return f"the new pass fails that test too ({outcome.message})"
    notes = [
        "It was run, and passes.",
        f"It fails with the recorded pass ({found.outcome.message}).",
    ]
    return _written(draft, new, False, notes)


def _untried(kept: KeptStep, subject: Subject, search: Search, error: Exception) -> WrittenTest:
    for plan in search.plans():
        with suppress(UnwritableError):
            return _written(plan.draft(subject), subject, None, [f"It was not run: {error}."])
    raise _no_test(kept, search.objection)


def _written(draft: Draft, subject: Subject, fails: bool | None, notes: list[str]) -> WrittenTest:
    for name in draft.header.copied:
        notes.append(f"No module has {name}, so the test holds a copy, which a fix does not reach.")
    if draft.holds_exact_numbers:
        notes.append("It holds numbers of the graph, such as scales, with all their digits.")
    return WrittenTest(draft.text, len(subject.small.ops), fails, tuple(notes))


def _no_test(kept: KeptStep, cause: str) -> GraphscopeError:
    if kept.call.kind != "pass":
        cause += f". It is a {kept.call.kind}; keep a pass inside it"
    return GraphscopeError(f"no test of {kept.call.name} was written: {cause}")
