"""Picks a `torch._check` only if it rules out no input that the eager model takes.

A program need not enforce a check, so a false one would give wrong results without an error.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import sympy

from graphscope.capture.frontends.failed_export.call import ExportCall
from graphscope.capture.frontends.failed_export.stacks import call_in
from graphscope.capture.frontends.failed_export.variables import in_words
from graphscope.capture.frontends.failed_export.watch import Question, Watch
from graphscope.model.blocker import BY_RANGE, BY_REFUSAL
from graphscope.model.provenance import Call
from graphscope.verify.exports.agreement import Model, NoFixError
from graphscope.verify.exports.behind import with_real_values
from graphscope.verify.exports.inserted_checks import InsertedCheck, check_before, inserted
from graphscope.verify.exports.other_inputs import example_of
from graphscope.verify.exports.other_outcome import is_refused
from graphscope.verify.exports.value_ranges import has_one_outcome


def sound_check(
    question: Question, call: ExportCall, model: Model, earlier: Sequence[InsertedCheck]
) -> InsertedCheck | None:
    """None if no check can answer the question. It raises if one could, but not for all input."""
    place = call_in(question.moment.stack)
    if place is None or not question.is_condition or not question.words:
        return None
    candidates = [
        check_before(place.file, place.line, in_words(condition, question.names))
        for condition in (question.expression, sympy.Not(question.expression))
    ]
    tried = {(check.file, check.line, check.code) for check in earlier}
    checks = [check for check in candidates if check is not None]
    if not checks or any((check.file, check.line, check.code) in tried for check in checks):
        return None
    check = next((check for check in checks if _holds(check, call, model)), None)
    if check is None:
        raise NoFixError("no run-time check holds each time that the example reaches that line")
    sizes = {size for given in call.inputs() for size in getattr(given.value, "shape", ())}
    if is_refused(check, question, partial(model.eager, example_of(call)), sizes):
        return replace(check, ground=BY_REFUSAL)
    if _is_settled_by_range(place, call):
        return replace(check, ground=BY_RANGE)
    raise NoFixError("a run-time check would drop an outcome that real input may have")


def _holds(check: InsertedCheck, call: ExportCall, model: Model) -> bool:
    try:
        with inserted([check]):
            model.eager(example_of(call))
    except Exception:  # noqa: BLE001
        return False
    return True


def _is_settled_by_range(place: Call, call: ExportCall) -> bool:
    """Each time that the line runs, since a second call may give it another value."""
    watch = Watch()
    settled = []

    def note_question(shape_env: Any, expression: Any) -> None:
        asker = call_in(watch.now().stack)
        if asker is not None and (asker.file, asker.line) == (place.file, place.line):
            nodes = list(watch.tracer.graph.nodes)
            settled.append(has_one_outcome(expression, nodes, shape_env.var_to_range))

    tried = with_real_values(call, watch, note_question)
    return tried.graph.is_complete and bool(settled) and all(settled)
