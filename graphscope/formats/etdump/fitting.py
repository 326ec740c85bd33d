"""Finds the program and the methods that made an ETDump's runs. The dump names neither."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from graphscope.formats.errors import BadFileError, quoted
from graphscope.formats.etdump.runs import KERNEL_PREFIX, KINDS, Route
from graphscope.model import Pte
from graphscope.model.pte import DELEGATE, JUMP, KERNEL, Instruction, Plan


@dataclass(frozen=True, slots=True)
class Fit:
    """A program that may have made all the runs."""

    pte: Pte
    plans: dict[Route, list[Plan]]
    """For each route, the methods that fit it best."""

    @property
    def instruction_count(self) -> int:
        return sum(len(plans[0].instructions) for plans in self.plans.values())


def best_fits(ptes: Sequence[Pte], routes: Sequence[Route]) -> list[Fit]:
    """The programs of which the routes leave the least untimed."""
    fits = []
    refusal = BadFileError("the trace has no program")
    for pte in ptes:
        if not pte.plans:
            continue
        try:
            plans = {route: _best_plans(route, pte.plans) for route in routes}
        except BadFileError as error:
            refusal = error
        else:
            fits.append(Fit(pte, plans))
    if not fits:
        raise refusal
    fewest = min(fit.instruction_count for fit in fits)
    return [fit for fit in fits if fit.instruction_count == fewest]


def _best_plans(route: Route, plans: Sequence[Plan]) -> list[Plan]:
    """The methods that may have made a run: those of which it leaves the least untimed."""
    ordered = sorted(plans, key=lambda plan: (len(plan.instructions), plan.method != "forward"))
    fitting = [plan for plan in ordered if _misfit(route, plan) is None]
    if not fitting:
        raise BadFileError(f"it is of another program: {_misfit(route, ordered[-1])}")
    fewest = len(fitting[0].instructions)
    return [plan for plan in fitting if len(plan.instructions) == fewest]


def _misfit(route: Route, plan: Plan) -> str | None:
    """Says why the method cannot have taken this route."""
    for number, name in sorted(route.calls):
        if number >= len(plan.instructions):
            return f"it times instruction {number}, and {quoted(plan.method)} ends before that"
        instruction = plan.instructions[number]
        if not _may_name(name, instruction):
            there = _described(instruction)
            return f"its instruction {number} is {quoted(name)}, where the program has {there}"
    return _left_out(route, plan) if route.is_whole else None


def _left_out(route: Route, plan: Plan) -> str | None:
    """A whole run makes every call that no jump can lead past."""
    timed = {call.instruction for call in route.calls}
    for number, instruction in enumerate(plan.instructions):
        if instruction.kind == JUMP:
            break
        if instruction.kind in (KERNEL, DELEGATE) and number not in timed:
            lacking = f"instruction {number} of {quoted(plan.method)}, {_described(instruction)}"
            return f"a whole run in it lacks {lacking}"
    return None


def _described(instruction: Instruction) -> str:
    return quoted(instruction.operator or instruction.kind)


def _may_name(event_name: str, instruction: Instruction) -> bool:
    if event_name in KINDS:
        return KINDS[event_name] == instruction.kind
    if event_name.startswith(KERNEL_PREFIX):
        without_namespace = event_name.removeprefix(KERNEL_PREFIX).rpartition("::")[2]
        function, _, _ = without_namespace.partition(".")
        return function in re.split(r"::|\.", instruction.operator)
    return True
