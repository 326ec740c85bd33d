"""Says on a card that `gs.improve` has something to try, where ops that it could remove weigh."""

from graphscope.analysis.facts.delegation import between_delegates
from graphscope.analysis.facts.memory import peak_with_scratch
from graphscope.analysis.facts.removable import Removable, removable
from graphscope.analysis.facts.timing import time_of
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.programs import part
from graphscope.analysis.wording import byte_size, counted, listed

_WEIGHTY = 0.1
"""The share of the file, the memory or the time from which on a card has a hint."""
_LEAST_BYTES = 1000


def hints(facts: MethodFacts) -> dict[str, str]:
    """By topic. A bare `.pte` does not tell which of its tensors are constant."""
    if facts.owner.result.is_bare_file:
        return {}
    in_result = removable(facts.owner.graph)
    return {
        "delegation": _delegation(facts),
        "size": _size(facts, in_result),
        "memory": _memory(facts, in_result),
        "time": _time(facts, in_result),
    }


def _delegation(facts: MethodFacts) -> str:
    owner = facts.owner
    graph = part(owner.rounds[-1].after, owner.method).graph if owner.rounds else None
    if graph is None:
        return ""
    between = between_delegates(graph)
    found = removable(graph)
    names = set(found.idle_copies & between)
    # What is computed from constants depends on no delegate, but may keep its reader outside.
    if any(not between.isdisjoint(graph.users[name]) for name in found.constant_ops):
        names |= found.constant_ops
    if not names:
        return ""
    return f"Among the ops outside: {_kinds(found, names)}. {_advice(found, names)}"


def _size(facts: MethodFacts, found: Removable) -> str:
    size = facts.figures.bytes
    if size is None or found.folded_bytes < max(_WEIGHTY * size, _LEAST_BYTES):
        return ""
    return (
        f"Ops on constants alone read {byte_size(found.folded_bytes)} more than they give. "
        "gs.improve can try to fold them."
    )


def _memory(facts: MethodFacts, found: Removable) -> str:
    plan, ram = facts.owner.plan, facts.ram_bytes
    if plan is None or ram is None:
        return ""
    by_path = _by_path(facts, found)
    live = [tensor for tensor in peak_with_scratch(plan).live if tensor.path in by_path]
    if sum(tensor.bytes for tensor in live) < max(_WEIGHTY * ram, _LEAST_BYTES):
        return ""
    names = {by_path[tensor.path] for tensor in live}
    return f"Live at the peak: {_kinds(found, names)}. {_advice(found, names)}"


def _time(facts: MethodFacts, found: Removable) -> str:
    by_path = _by_path(facts, found)
    calls = [call for call in facts.times.rows if call.path in by_path]
    if not calls or time_of(calls) <= _WEIGHTY * time_of(facts.times.rows):
        return ""
    names = {by_path[call.path] for call in calls}
    return f"Part of the time goes to {_kinds(found, names)}. {_advice(found, names)}"


def _by_path(facts: MethodFacts, found: Removable) -> dict[str, str]:
    return {facts.owner.prefix + name: name for name in found.idle_copies | found.constant_ops}


def _kinds(found: Removable, names: set[str]) -> str:
    kinds = []
    if copies := len(names & found.idle_copies):
        subject = "copy that changes" if copies == 1 else "copies that change"
        kinds.append(f"{copies:,} {subject} nothing")
    if constant_ops := len(names & found.constant_ops):
        kinds.append(f"{counted(constant_ops, 'op')} on constants alone")
    return listed(kinds)


def _advice(found: Removable, names: set[str]) -> str:
    edits = {"drop": found.idle_copies, "fold": found.constant_ops}
    verbs = [verb for verb, ops in edits.items() if not names.isdisjoint(ops)]
    return f"gs.improve can try to {' or '.join(verbs)} {'it' if len(names) == 1 else 'them'}."
