"""Forces the eager model to take the outcome that a check would rule out, to see if it raises.

The forced value does not fit the tensors that it came from, so the code behind a branch may trip
over it by accident. Only the statement that asked counts, or a `raise` that needs nothing more.
"""

import ast
import builtins
import traceback
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import sympy
import torch

from graphscope.capture.frontends.failed_export import stacks
from graphscope.capture.frontends.failed_export.variables import Variable
from graphscope.capture.frontends.failed_export.watch import Question
from graphscope.model.provenance import Call
from graphscope.verify.exports.inserted_checks import (
    InsertedCheck,
    holds_line,
    inserted,
    may_be_branch,
    statements_at,
)

_FORCE = "graphscope_force"
"""The name under which the model's code finds it."""
_FAR = 1000


class _NotForced(BaseException):
    """It passes through the model's own `except Exception`."""


class _Force:
    """Gives a variable another value, in one of the runs of a statement."""

    def __init__(self) -> None:
        self.runs = 0
        self.is_forced = False
        self._due: int | None = None
        self._target: float = 0
        self._change: Any = 0

    def prepare(self, due: int, target: float) -> None:
        self.runs = 0
        self.is_forced = False
        self._due = due
        self._target = target

    def is_due(self) -> bool:
        self.runs += 1
        return self.runs == self._due

    def begin(self, value: float) -> None:
        self._change = type(value)(self._target) - value

    def changed(self, value: Any, item: int | None, dimension: int | None) -> Any:
        if item is not None:
            items = list(value)
            items[item] = self.changed(items[item], None, dimension)
            return type(value)(items)
        if dimension is None:
            return value + self._change
        shape = list(value.shape)
        shape[dimension] += self._change
        if shape[dimension] < 0:
            raise _NotForced
        return torch.ones(shape, dtype=value.dtype)

    def end(self, still_holds: bool) -> None:
        if still_holds:
            raise _NotForced
        self.is_forced = True


def is_refused(
    check: InsertedCheck, question: Question, run: Callable[[], object], sizes: Collection[int]
) -> bool:
    """Whether the model raises for each value tried that fails the check. `run` calls it."""
    outcomes = [
        is_raised
        for symbol in question.expression.free_symbols
        for is_raised in _outcomes(check, question, symbol, run, sizes)
    ]
    return bool(outcomes) and all(outcomes)


def _outcomes(
    check: InsertedCheck,
    question: Question,
    symbol: Any,
    run: Callable[[], object],
    sizes: Collection[int],
) -> list[bool]:
    """In the statement's first run and in its last."""
    variables = [one for one in question.variables if one.symbol == symbol]
    forcing = replace(check, code=_forcing_code(variables, check.condition))
    force = _Force()
    outcomes = []
    with patch.object(builtins, _FORCE, force, create=True), inserted([forcing]):
        run()
        for due in {1, force.runs}:
            for target in _targets(question.expression, variables[0], sizes):
                force.prepare(due, target)
                try:
                    run()
                except _NotForced:
                    continue
                except Exception as error:  # noqa: BLE001
                    outcomes.append(force.is_forced and _is_refusal(error, question))
                else:
                    outcomes.append(False)
                if not outcomes[-1]:
                    return outcomes
    return outcomes


def _forcing_code(variables: list[Variable], condition: str) -> str:
    """All that hold the symbol change together, as a count and the tensor of that length do."""
    changes = [
        f"{one.name} = {_FORCE}.changed({one.name}, {one.item}, {one.dimension})"
        for one in variables
    ]
    statements = [f"{_FORCE}.begin({variables[0].code})", *changes, f"{_FORCE}.end({condition})"]
    return f"if {_FORCE}.is_due(): {'; '.join(statements)}"


def _targets(condition: Any, variable: Variable, sizes: Collection[int]) -> Iterator[float]:
    """Around the condition's numbers and the inputs' sizes, and then far from them."""
    numbers = {abs(float(number)) for number in condition.atoms(sympy.Number)}
    centres = {0.0, *sizes}
    centres |= {sign * number + float(variable.offset) for number in numbers for sign in (1, -1)}
    yield from sorted({centre + step for centre in centres for step in (-1, 0, 1)})
    far = 2 * max(centres) + _FAR
    yield from (far, -far)


def _is_refusal(error: Exception, question: Question) -> bool:
    asker = stacks.call_in(question.moment.stack)
    calls = stacks.python_stack(traceback.walk_tb(error.__traceback__))
    if asker is None or not calls:
        return False
    asking = statements_at(asker.file, asker.line)[-1]
    is_from_there = any(one.file == asker.file and holds_line(asking, one.line) for one in calls)
    if is_from_there and (isinstance(asking, ast.Assert) or not may_be_branch(question.moment)):
        return True
    raising = statements_at(calls[-1].file, calls[-1].line)
    if not raising or not isinstance(raising[-1], ast.Raise):
        return False
    before = {(one.file, one.line) for one in question.moment.stack}
    since = [one for one in calls if (one.file, one.line) not in before]
    return not any(_has_own_condition(one, asker) for one in since)


def _has_own_condition(call: Call, asker: Call) -> bool:
    return any(
        isinstance(statement, ast.If | ast.While | ast.Try)
        and not (call.file == asker.file and holds_line(statement, asker.line))
        for statement in statements_at(call.file, call.line)
    )
