"""The search for the plainest draft that fails on the fault, and on nothing else."""

import enum
import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

from graphscope.execute import operators
from graphscope.experiments.pass_test import observers
from graphscope.experiments.pass_test.assertions import DOES_NOT_RAISE, Assertion, assertions_for
from graphscope.experiments.pass_test.attempt import Outcome, attempt
from graphscope.experiments.pass_test.draft import Draft, Part, Subject, draft_of
from graphscope.experiments.pass_test.forms.choice import forms_for
from graphscope.experiments.pass_test.header import UnfitFormError, UnwritableError
from graphscope.experiments.pass_test.variant import (
    DYNAMIC_SIZES,
    EXACT_NUMBERS,
    META,
    NODE_NAMES,
    Detail,
    Form,
    Variant,
)
from graphscope.experiments.shrink.fault import RootCause
from graphscope.experiments.shrink.minimize import minimized
from graphscope.experiments.shrink.pass_cut import ShrunkPass
from graphscope.experiments.shrink.random_tensors import stand_ins

SHORT = 40
"""The most lines that a test should have."""
_NO_INPUTS = "no inputs are known; record with verify=inputs"
_OTHER_SEEDS = (1, 2)


class _Got(enum.IntEnum):
    """How far a draft came. The objection to the furthest tells the most."""

    NOWHERE = enum.auto()
    NO_FORM = enum.auto()
    NO_GRAPH = enum.auto()
    NO_TEXT = enum.auto()
    OTHER_FAILURE = enum.auto()
    NO_FAULT = enum.auto()
    UNSOUND = enum.auto()


@dataclass(frozen=True, slots=True)
class Plan:
    variant: Variant
    assertion: Assertion
    tolerance: str = ""

    def draft(self, subject: Subject) -> Draft:
        return draft_of(subject, self.variant, self.assertion, self.tolerance)


@dataclass(frozen=True, slots=True)
class Found:
    plan: Plan
    outcome: Outcome


class Search:
    def __init__(self, subject: Subject, shrunk: ShrunkPass, rule: str | None) -> None:
        """`rule` is None for a pass without a fault. The test must then pass."""
        self._subject = subject
        self._small = subject.small
        self._shrunk = shrunk
        self.rule = rule
        self._cause: RootCause | None = shrunk.fault.cause if shrunk.fault else None
        self._tried: dict[str, Found | None] = {}
        self.objection = "graphscope has no assertion for this kind of fault"
        """Why the draft that came furthest would not do."""
        self.why_no_values: str | None = None
        """The objection at the time when the search went on to other assertions."""
        self._progress = _Got.NOWHERE
        self._ran: list[Form] = []
        """Those in which a draft passed. Other tensors are tried in the first alone."""
        self._unbuildable: set[Form] = set()
        """The plainest draft of each failed to build its graph."""

    def plans(self) -> Iterator[Plan]:
        """In the order in which they are tried."""
        assertions = assertions_for(self.rule, self._small)
        # A fault must show at any price. Without one, a weaker assertion is the last resort.
        for group in [assertions] if self.rule else [[one] for one in assertions]:
            for variant in self._variants():
                for assertion in group:
                    yield Plan(variant, assertion)

    def find(self) -> Found | None:
        for plan in self.plans():
            if self.why_no_values is None and not plan.assertion.compares_values:
                self.why_no_values = self.objection
            if found := self._try(plan):
                return self._in_fewest_lines(self._with_fewest_details(found))
        return None

    def _in_fewest_lines(self, found: Found) -> Found:
        """A long test is tried in the other forms."""
        for form in forms_for(self._small):
            plan = Plan(replace(found.plan.variant, form=form), found.plan.assertion)
            lines = self._length(found.plan)
            if lines > SHORT and self._length(plan) < lines:
                other = self._try(plan)
                found = other if other and self._length(other.plan) < lines else found
        return found

    def _length(self, plan: Plan) -> float:
        try:
            return plan.draft(self._subject).text.count("\n")
        except UnwritableError:
            return math.inf

    def _variants(self) -> Iterator[Variant]:
        ways = [self._shrunk.tensors] if self._shrunk.tensors else []
        with suppress(NotImplementedError, RuntimeError):  # Sparse tensors have no stand-ins.
            ways += stand_ins(self._small.tensors)
        first, *others = ways or [{}]
        first = {**ways[-1], **first} if ways else first  # The cut leaves out what nothing reads.
        every_detail = frozenset(self._details())
        choices = [frozenset[Detail](), every_detail]
        if self._small.has_dynamic_sizes:
            choices[1:] = [frozenset({DYNAMIC_SIZES}), every_detail, every_detail | {DYNAMIC_SIZES}]
        if self._small.examples and self._small.has_dynamic_sizes:
            # The fault showed at another size than that of the example.
            choices = [details for details in choices if DYNAMIC_SIZES in details]
        for details in choices:
            for form in forms_for(self._small):
                yield Variant(form, first, details)
        if self.rule is None or self._cause is not None:
            return
        for form in self._ran[:1]:
            yield from (Variant(form, tensors, choices[0]) for tensors in others)
            yield from (Variant(form, first, choices[0], seed) for seed in _OTHER_SEEDS)

    def _details(self) -> Iterator[Detail]:
        yield from (EXACT_NUMBERS, NODE_NAMES, *self._subject.the_pass.details)
        for node in self._small.nodes:
            yield from (Detail(META, key) for key in node.meta if isinstance(key, str))

    def _with_fewest_details(self, found: Found) -> Found:
        plan, best = found.plan, [found]

        def will_do(details: list[Detail]) -> bool:
            variant = replace(plan.variant, details=frozenset(details))
            if fewer := self._try(Plan(variant, plan.assertion)):
                best.append(fewer)
            return fewer is not None

        if len(plan.variant.details) > 1:
            minimized(sorted(plan.variant.details), will_do)
        return min(best, key=lambda one: len(one.plan.variant.details))

    def _try(self, plan: Plan) -> Found | None:
        if plan.variant.form in self._unbuildable:
            return None
        try:
            draft = plan.draft(self._subject)
        except UnwritableError as error:
            self._object(
                _Got.NO_FORM if isinstance(error, UnfitFormError) else _Got.NO_TEXT, str(error)
            )
            return None
        if draft.text not in self._tried:
            self._tried[draft.text] = self._run(plan, draft)
        found = self._tried[draft.text]
        return found and replace(found, plan=replace(found.plan, variant=plan.variant))

    def _run(self, plan: Plan, draft: Draft) -> Found | None:
        for tolerance in self._tolerances(plan, draft):
            tolerant = replace(plan, tolerance=tolerance)
            whole = tolerant.draft(self._subject)
            outcome = self._noted(plan, attempt(whole))
            if self._is_wanted(outcome, plan.assertion):
                is_sound = self._is_sound(whole, plan.assertion, outcome)
                return Found(tolerant, outcome) if is_sound else None
            if not outcome.passed:
                self._object(
                    _Got.NO_GRAPH if outcome.part is Part.BUILDING else _Got.OTHER_FAILURE,
                    f"the test fails for another reason ({outcome.message})",
                )
                return None
            self._ran.append(plan.variant.form)
            self._object(_Got.NO_FAULT, self._why_it_may_pass())
        return None

    def _tolerances(self, plan: Plan, draft: Draft) -> list[str]:
        if not plan.assertion.compares_values:
            return [""]
        if isinstance(self._small.call.inputs, str):
            self._object(_Got.NO_GRAPH, _NO_INPUTS)
            return []
        line = f"observe({draft.setting.graph.runnable}, expected)"
        outcome = attempt(replace(draft, call=[], after=[line]), observers.results_of)
        if not self._noted(plan, outcome).passed:
            self._object(_Got.NO_GRAPH, f"the graph does not run in PyTorch ({outcome.message})")
            return []
        results: observers.Results = outcome.observed[0]
        step = self._shrunk.analysis.steps[0]
        names = [node.target for node in step.after.nodes] if step.after else []
        is_quantized = self._small.quantizes or self._small.has_quant_meta
        return results.tolerances(is_quantized or any("quantize_" in name for name in names))

    def _noted(self, plan: Plan, outcome: Outcome) -> Outcome:
        # A graph may need exact numbers or other tensors to run, but not to be built.
        if outcome.part is Part.BUILDING and not plan.variant.details:
            self._unbuildable.add(plan.variant.form)
        return outcome

    def _is_wanted(self, outcome: Outcome, assertion: Assertion) -> bool:
        if self.rule is None:
            return outcome.passed
        if self._cause is not None:
            is_same = outcome.cause is not None and self._cause.is_same(outcome.cause)
            return outcome.part is Part.PASS and is_same
        return outcome.part is Part.ASSERTION and (outcome.is_assertion or assertion.may_raise)

    def _is_sound(self, draft: Draft, assertion: Assertion, outcome: Outcome) -> bool:
        if self.rule is None and not self._pass_edits(draft):
            self._object(_Got.NO_FAULT, "the pass leaves the test's graph as it is")
            return False
        if assertion is DOES_NOT_RAISE or assertion.reads_the_result:
            return True
        control = attempt(replace(draft, call=[]))
        if not control.passed:
            self._object(_Got.UNSOUND, f"the test fails without the pass too ({control.message})")
            return False
        runs_the_graph = bool(draft.before) and assertion.may_raise
        if runs_the_graph and self._may_run_wrongly(outcome) and not self._runs_as_meant(draft):
            self._object(
                _Got.UNSOUND, "PyTorch alone does not compute the backend's ops as they are meant"
            )
            return False
        return True

    def _pass_edits(self, draft: Draft) -> bool:
        """Only a change of the ops is looked for, and only if the pass made one in the cut."""
        step = self._shrunk.analysis.steps[0]
        sides = [graph.nodes if graph else () for graph in (step.before, step.after)]
        before, after = ([n.target for n in nodes if n.op == "call_function"] for nodes in sides)
        if before == after:
            return True
        line = [f"observe({draft.setting.graph.module})"]
        seen = self._observed(draft, line, observers.targets_of)
        return len(seen) == 2 and seen[0] != seen[1]

    def _may_run_wrongly(self, outcome: Outcome) -> bool:
        if self._small.is_random:
            return False  # A value check draws other numbers, so it cannot tell.
        if self._subject.reference or not (outcome.passed or outcome.is_assertion):
            return True
        return any(operators.is_backends(operators.unwrapped(n.target)) for n in self._small.ops)

    def _runs_as_meant(self, draft: Draft) -> bool:
        module = draft.setting.graph.runnable
        line = [f"observe({module}, inputs, lambda: {draft.setting.call(module)})"]
        if module == "module":
            line.insert(0, "module.recompile()")
        return self._observed(draft, line, observers.runs_as_meant) == (True, True)

    def _observed(
        self, draft: Draft, lines: list[str], observer: Callable[..., object]
    ) -> tuple[object, ...]:
        """`lines` are run on either side of the pass."""
        return attempt(replace(draft, before=lines, after=lines), observer).observed

    def _why_it_may_pass(self) -> str:
        if isinstance(self._small.call.inputs, str):
            return _NO_INPUTS
        if self._shrunk.needs_real_values:
            return "the fault shows only with your own weights or data, and a test holds none"
        return (
            "the fault shows when the pass is rerun, but in no test that was tried. A test cannot "
            "have all that the pass, the meta and the process held"
        )

    def _object(self, progress: _Got, objection: str) -> None:
        if progress > self._progress:
            self._progress, self.objection = progress, objection
