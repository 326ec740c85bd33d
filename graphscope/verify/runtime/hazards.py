"""The calls that a sound lowering gets wrong in silence, since the runtime checks so little."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from torch import fx

from graphscope.execute.inputs import Inputs, dim_order
from graphscope.execute.run import RunResult
from graphscope.execute.runtime.jobs import NoResult
from graphscope.model import Check
from graphscope.verify.calls.calls import Calls
from graphscope.verify.runtime.final import Finish, distances
from graphscope.verify.runtime.in_pytorch import InPyTorch

_EXACT_DB = 72.0
_MARGIN_DB = 12.0


def lost_guards(
    method: Check, seen: InPyTorch, names: Sequence[str], allowed: Finish, ruled_out: Finish
) -> Iterator[Check]:
    """One for each guard that the file lets a call through, with results that are clearly worse.

    `names` are those of the method's inputs.
    """
    if seen.reference is None:
        return
    usual = min((each.sqnr for each in distances(seen.model, allowed.results)), default=_EXACT_DB)
    guards = {each.inputs: each.guard for each in seen.reference.calls.ruled_out}
    # A call of the user's own comes last, and says more than one that is made up.
    order = list(guards)
    found = distances(seen.reference.eager, ruled_out.results)
    by_guard = {}
    for distance in sorted(found, key=lambda each: order.index(each.call)):
        if not distance.worst.close and distance.sqnr <= min(usual, _EXACT_DB) - _MARGIN_DB:
            by_guard[guards[distance.call]] = distance
    for guard, distance in by_guard.items():
        nodes = names if guard.position is None else names[guard.position : guard.position + 1]
        worst = distance.worst
        check = replace(method, outcome="differs", cause="guard", nodes=tuple(nodes))
        check = replace(check, detail=f"{worst}{ruled_out.remark}", node_detail=guard.text)
        yield replace(check, inputs=distance.call.name, error=worst.error, sqnr=worst.sqnr)


def otherwise_laid_out(calls: Calls, nodes: Sequence[fx.Node]) -> dict[Inputs, list[str]]:
    """For each call of `data`, the inputs that lie in another order than the file expects."""
    found = {}
    for call in calls.data:
        pairs = zip(calls.as_given[call].args, nodes, strict=False)
        names = [
            node.name
            for value, node in pairs
            if dim_order(value) != dim_order(node.meta.get("val"))
        ]
        if names:
            found[call] = names
    return found


def misread_strides(
    method: Check, names: Sequence[str], laid_out: RunResult, as_given: RunResult | NoResult
) -> Check | None:
    """Both are the runtime's, for one call. `names` are the inputs that lie otherwise."""
    call = laid_out.inputs
    check = replace(method, cause="strides", nodes=tuple(names), inputs=call.name)
    if isinstance(as_given, NoResult):
        detail = f"it takes {call.name} only with other strides"
        return replace(check, outcome="not checked", detail=detail, said=as_given.said)
    for distance in distances({call: laid_out}, {call: as_given}):
        if not distance.worst.close:
            worst = distance.worst
            check = replace(check, outcome="differs", detail=str(worst))
            return replace(check, error=worst.error, sqnr=worst.sqnr)
    return None
