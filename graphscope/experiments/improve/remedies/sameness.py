"""Whether two lowerings gave the same results, and how to say so."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch

from graphscope.analysis.wording import counted
from graphscope.execute.copies import identical
from graphscope.experiments.improve.calls import Call
from graphscope.experiments.improve.remedies.runs import Ran, has_each_method
from graphscope.verify.rounding import closeness


@dataclass(frozen=True, slots=True)
class Sameness:
    is_same: bool
    """But for rounding. What could not be compared is not the same."""
    phrase: str


def sameness(calls: Sequence[Call], ran: Ran) -> Sameness:
    where = "in the runtime" if ran.in_runtime else "in PyTorch, as this runtime cannot run it"
    if not has_each_method(ran.old, calls):
        return Sameness(False, "the results cannot be compared, in the runtime or in PyTorch")
    unequal = []
    for call, olds in ran.old.items():
        place = f"{call.method} on {call.inputs.name}"
        news = ran.new.get(call)
        if news is None or len(news) != len(olds):
            return Sameness(False, f"{place} does not give its outputs {where}")
        for position, (old, new) in enumerate(zip(olds, news, strict=True)):
            if not _is_equal(old, new):
                what = f"{closeness.output_phrase(position, len(olds))} of {place}"
                unequal.append(closeness.measure(what, old, new, _tolerance(old)))
    count = counted(len(ran.old), "call")
    if not unequal:
        return Sameness(True, f"the results of {count} are equal, bit for bit, {where}")
    worst = min(unequal, key=closeness.gravity)
    if not worst.close:
        return Sameness(False, f"{worst} {where}")
    rounding = f"by rounding alone (at most {max(found.error or 0.0 for found in unequal):.2g})"
    return Sameness(True, f"the results of {count} differ {rounding} {where}")


def _is_equal(old: Any, new: Any) -> bool:
    if torch.is_tensor(old) and torch.is_tensor(new):
        return identical(old, new)
    return type(old) is type(new) and bool(old == new)


def _tolerance(value: Any) -> float:
    is_float = torch.is_tensor(value) and value.is_floating_point()
    return closeness.tolerance(torch.finfo(value.dtype).eps if is_float else 0.0)
