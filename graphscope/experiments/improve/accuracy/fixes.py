"""Sees whether a lowering needs layers in float, has them searched for, and times the Fix."""

from collections.abc import Sequence
from dataclasses import replace

from graphscope.analysis.quant import quant_op
from graphscope.analysis.reports.parts import dotted
from graphscope.analysis.wording import decibels, listed
from graphscope.capture.hooks.intercepting import Intercept
from graphscope.execute.errors import UnrunnableError
from graphscope.experiments.improve.accuracy.choice import measured, shown
from graphscope.experiments.improve.accuracy.own import Own, own_part
from graphscope.experiments.improve.accuracy.rounds import NO_SET, Rounds, score_of
from graphscope.experiments.improve.accuracy.watch import Watch
from graphscope.experiments.improve.calls import one_call_each
from graphscope.experiments.improve.lowering import Lowered
from graphscope.experiments.improve.problem import Problem, error_text
from graphscope.experiments.improve.search import LimitReachedError, Search
from graphscope.experiments.improve.times import times_in_turns

_NOT_TIMED = "The Fix for accuracy was not timed in turns with the unchanged lowering"


class AccuracyFixes:
    def __init__(self, problem: Problem) -> None:
        self._watch = Watch(problem.positional_names)
        self._has_target = problem.target is not None

    def watching(self) -> Sequence[Intercept]:
        return self._watch.intercepts() if self._has_target else ()

    def run(self, search: Search) -> None:
        try:
            self._run(search)
        except LimitReachedError:
            self._time(search)
            raise
        else:
            self._time(search)
        finally:
            del self._watch  # It holds a copy of the weights.

    def _run(self, search: Search) -> None:
        problem, watch = search.problem, self._watch
        own = own_part(problem.program, search.before, watch.quantized)
        if problem.target is None:
            if (score := own.decibels) is not None:
                search.note(
                    f"The quantized model gives {decibels(score.value)}. "
                    "Pass target= to search for layers to leave in float."
                )
            return
        for failure in watch.failures:
            search.note(f"A quantized graph could not be copied for the search: {failure}")
        if len(own.graphs) < len(watch.quantized):
            search.note(_left_out(own))
        if not own.graphs:
            if not watch.failures and not watch.quantized:
                search.note(_why_nothing_to_search(search.before, watch))
            return
        try:
            with search.noting_a_stop(NO_SET):
                before = score_of(problem, search.before, watch)
        except UnrunnableError as error:
            search.note(f"Accuracy was not searched, since it could not be measured: {error}")
            return
        if before.value >= problem.target:
            search.note(
                f"Nothing needs to stay in float: the lowering gives {shown(problem, before)}, "
                f"{measured(before)}, and the target is {problem.written(problem.target)}."
            )
            return
        Rounds(search, watch, own, before).run()

    def _time(self, search: Search) -> None:
        """The search has the Fix already, so nothing that happens here can lose it."""
        tried = next((fix for fix in search.fixes if fix.facts.topic == "accuracy"), None)
        if tried is None or not any(row.seconds is not None for row in tried.after.figures):
            return
        ended = f"{_NOT_TIMED}, since the search ended first."
        if search.seconds_left <= 0:
            search.note(ended)
            return
        search.progress("timing the fix for accuracy")
        try:
            with search.noting_a_stop(ended):
                calls = one_call_each(search.problem, search.before.managers, self._watch.examples)
                times = times_in_turns(calls, search.before, tried.after)
        except Exception as error:  # noqa: BLE001 - the user is told in a note
            search.note(f"{_NOT_TIMED}: {error_text(error)}")
        else:
            search.found(replace(tried, facts=replace(tried.facts, times=times)))


def _left_out(own: Own) -> str:
    owners = (method.owner for method in own.others)
    names = [dotted(owner.model, owner.method if owner.prefix else None) for owner in owners]
    which = f", {listed(names)}" if any(names) else ""
    return (
        f"lower quantizes a model without your program's weights{which}. "
        "Its accuracy was neither scored nor searched."
    )


def _why_nothing_to_search(before: Lowered, watch: Watch) -> str:
    graphs = [method.owner.graph for method in before.analysis.methods]
    is_quantized = any(quant_op(node) for graph in graphs for _, node in graph.walk())
    if watch.quantize_calls:
        return (
            "Accuracy was not searched: lower calls quantize_, but exports no layer that it has "
            "changed. Check its filter_fn, and export the very module that it was given."
        )
    if is_quantized:
        return (
            "Accuracy was not searched: the program is quantized already, so its float weights are "
            "gone. Pass the float model, and call convert_pt2e or quantize_ inside lower."
        )
    return (
        "Accuracy was not searched, since lower quantizes nothing. "
        "Call convert_pt2e or quantize_ inside lower."
    )
