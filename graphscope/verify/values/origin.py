"""Finds the node at which two graphs begin to differ, and whether that may be no fault."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from graphscope.execute.errors import UnrunnableError
from graphscope.execute.run import RunResult, run
from graphscope.verify.rounding import unrounded
from graphscope.verify.rounding.closeness import ValueDifference, differences, tolerances
from graphscope.verify.rounding.noise import beyond_rounding, is_quantized
from graphscope.verify.rounding.replay import Replay, replay, suspects
from graphscope.verify.values.compared import Compared
from graphscope.verify.values.culprit import culprit
from graphscope.verify.values.excuses import excuses, restorable

# An error this large is put down to floating point only where terms cancel: a floor or a
# comparison makes rounding as loud as any fault.
_LEAST_ROUNDING_DB = 40.0


@dataclass(frozen=True, slots=True)
class Origin:
    nodes: tuple[str, ...]
    """What the step changed. If that is a weight, the op that reads it follows."""
    node_detail: str
    excuse: str | None = None
    """Why the difference may be no fault."""
    quantizes: bool = False
    """The step adds rounding, and nothing differs without that."""


def origin_of_difference(compared: Compared) -> Origin | None:
    """None if rounding explains the difference. It runs both graphs, so it needs a job."""
    if overwritten := compared.before.graph.overwritten():
        origin = _from_lost_weights(compared, overwritten)
    else:
        origin = _origin(compared, {})
    if origin is None or not unrounded.adds_rounding(compared.before.graph, compared.after.graph):
        return origin
    # If the graphs cannot run without their rounding, all that is known is that it was added.
    with suppress(UnrunnableError):
        if remaining := _origin_without_rounding(compared):
            return remaining
    return replace(origin, quantizes=True, excuse=None)


def _origin_without_rounding(compared: Compared) -> Origin | None:
    before, after = compared.before, compared.after
    before = run(unrounded.without_rounding(before.graph), before.inputs)
    after = run(unrounded.without_rounding(after.graph), after.inputs)
    if differences(before, after, tolerances(before))[0].close:
        return None
    plain = replace(compared, before=before, after=after)
    new_paths = filter(compared.is_new_call, after.graph.by_path)
    return _origin(plain, unrounded.errors_of_stored_values(after, new_paths))


def _origin(compared: Compared, allowed: Mapping[str, unrounded.StoredError]) -> Origin | None:
    before, graph, counterparts = compared.before, compared.after.graph, compared.pairs.counterparts
    replayed = replay(before, graph, counterparts, allowed)
    left = _left_by(before, replayed)
    if left is None:
        return None
    excused = excuses(compared, replayed.redrawn, left)
    origin = _located(compared, replayed, left, excused)
    if origin.excuse is None:
        return origin
    replayed = replay(before, graph, counterparts, allowed, restorable(compared, excused))
    left = _left_by(before, replayed)
    return origin if left is None else _located(compared, replayed, left, excused)


def _left_by(before: RunResult, replayed: Replay) -> ValueDifference | None:
    """The worst difference that a replay leaves at the results, unless it is float noise."""
    left = differences(before, replayed.result, tolerances(before))
    if left[0].close or _is_float_noise(before, left, replayed.cancels):
        return None
    return left[0]


def _located(
    compared: Compared, replayed: Replay, worst: ValueDifference, excused: Mapping[str, str]
) -> Origin:
    graph = compared.after.graph
    trail = suspects(graph, replayed)
    differing = [path for path in trail if path in replayed.agrees]
    found = culprit(compared, replayed, differing, worst)
    reader = next((path for path in differing if graph.by_path[path].reads), None)
    beginning = trail if reader is None else trail[: trail.index(reader) + 1]
    # A node that has taken an activation into its meta still gives what it gave, and is no suspect.
    for old, new in compared.pairs.operands.get(reader or "", ()):
        if compared.pairs.kept.get(new) != old:
            beginning.append(new)
    excuse = next((excused[path] for path in beginning if path in excused), None)
    return Origin(found.nodes, found.sentence, excuse)


def _from_lost_weights(compared: Compared, overwritten: Sequence[str]) -> Origin | None:
    """The graph before cannot run again, so the difference is sought from its lost weights on."""
    before, after, lost = compared.before, compared.after, set(overwritten)
    left = differences(before, after, tolerances(before))
    if _is_float_noise(after, left, cancels=False):
        return None
    edited: set[str] = set()
    for placed in after.graph.walk():
        was_lost = not lost.isdisjoint(compared.pairs.counterparts.get(placed.path, ()))
        if was_lost or not edited.isdisjoint(placed.operand_paths):
            edited.add(placed.path)
    guessed = Replay(after, dict.fromkeys(edited, False), list(after.graph.by_path))
    origin = _located(compared, guessed, left[0], excuses(compared, (), left[0]))
    # Without a replay, one quantized value that is rounded the other way may grow.
    if is_quantized(after.graph) and beyond_rounding(after, left) is None:
        return replace(origin, excuse=f"it overwrote {overwritten[0]}, of which no copy was kept")
    return origin


def _is_float_noise(ran: RunResult, left: Sequence[ValueDifference], cancels: bool) -> bool:
    """Whether the graph is so ill-conditioned that its own rounding is of this size."""
    if is_quantized(ran.graph):
        return False
    if not cancels and not all(map(_is_small, left)):
        return False
    return beyond_rounding(ran, left, cancels=cancels) is None


def _is_small(difference: ValueDifference) -> bool:
    if difference.close:
        return True
    return difference.sqnr is not None and difference.sqnr >= _LEAST_ROUNDING_DB
