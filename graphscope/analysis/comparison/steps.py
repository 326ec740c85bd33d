"""Pairs the steps of two recordings, level by level."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import groupby
from typing import NamedTuple

from graphscope.analysis.comparison.pairing import ResultPair
from graphscope.analysis.timeline import Timeline
from graphscope.model import Step
from graphscope.model.identity import stable_name

StepKey = Callable[[Step], Hashable]


class StepPair(NamedTuple):
    a: Step | None
    b: Step | None


def paired_children(firsts: Sequence[Step], seconds: Sequence[Step]) -> Iterator[StepPair]:
    """Where the two went through their methods in another order, both are put in A's."""
    in_a, in_b = _methods(firsts), _methods(seconds)
    if [name for name in in_a if name in in_b] != [name for name in in_b if name in in_a]:
        order = list(in_a | in_b)
        firsts, seconds = _by_method(firsts, order), _by_method(seconds, order)
    return _paired(firsts, seconds)


def _methods(steps: Sequence[Step]) -> dict[str, None]:
    return dict.fromkeys(step.method for step in steps if step.method)


def _by_method(steps: Sequence[Step], order: list[str]) -> list[Step]:
    """No step moves past one that works on all methods."""
    moved: list[Step] = []
    for _, run in groupby(steps, lambda step: bool(step.method)):
        moved += sorted(run, key=lambda step: order.index(step.method) if step.method else 0)
    return moved


def paired_stages(a: Timeline, b: Timeline, results: Sequence[ResultPair]) -> list[StepPair]:
    """The outermost steps: those of each pair of results first, and then what is left."""
    free_a, free_b = dict.fromkeys(a.children(None)), dict.fromkeys(b.children(None))
    partners: dict[Step, Step] = {}

    def match(in_a: Iterable[Step], in_b: Iterable[Step], keys: Sequence[StepKey]) -> None:
        firsts = [step for step in in_a if step in free_a]
        seconds = [step for step in in_b if step in free_b]
        for first, second in _paired(firsts, seconds, keys):
            if first and second:
                partners[first] = second
                del free_a[first], free_b[second]

    # An export that raised has left no result, but its program names the class.
    classes = _classes(a) | _classes(b)
    for pair in results:
        for method in pair.methods:
            if method.a and method.b:
                match(method.a.owner.stages, method.b.owner.stages, _KEYS)
        if pair.a and pair.b:
            match(pair.a.stages, pair.b.stages, _KEYS)
        for result in (pair.a, pair.b):
            if result is not None:
                classes.update(dict.fromkeys(result.stages, result.kind.name))
    match(free_a, free_b, [lambda step: (classes.get(step), _by_name(step))])
    return _in_order(a.children(None), b.children(None), partners)


def _classes(timeline: Timeline) -> dict[Step, str | None]:
    stages = timeline.children(None)
    return {stage: timeline.programs[timeline.program(stage.index)].model for stage in stages}


def _in_order(
    firsts: Sequence[Step], seconds: Sequence[Step], partners: dict[Step, Step]
) -> list[StepPair]:
    """A's order. A step that only B has stands before B's next step that has a partner."""
    paired_in_b = set(partners.values())
    before: dict[Step, list[StepPair]] = {}
    waiting: list[StepPair] = []
    for step in seconds:
        if step in paired_in_b:
            before[step], waiting = waiting, []
        else:
            waiting.append(StepPair(None, step))
    pairs = []
    for step in firsts:
        if step in partners:
            pairs += before[partners[step]]
        pairs.append(StepPair(step, partners.get(step)))
    if not _ends_by_raising(waiting):
        return pairs + waiting
    reached = max((count for count, pair in enumerate(pairs, 1) if pair.b), default=0)
    return pairs[:reached] + waiting + pairs[reached:]


def _ends_by_raising(only_b: Sequence[StepPair]) -> bool:
    """Then these come before the steps that only A has, since B never got as far as those."""
    return any(pair.b and pair.b.error for pair in only_b[-1:])


def _by_name(step: Step) -> Hashable:
    return step.kind, stable_name(step), step.method


def _by_role(step: Step) -> Hashable:
    """Another partitioner's round is still that round; another pass is not that pass."""
    if step.kind in ("round", "tagging", "preprocess"):
        return step.kind, step.method
    return step.kind, stable_name(step).rpartition(".")[2]


_KEYS = (_by_name, _by_role)


def _paired(
    firsts: Sequence[Step], seconds: Sequence[Step], keys: Sequence[StepKey] = _KEYS
) -> Iterator[StepPair]:
    """Pairs steps by the first key, and those that are left between two pairs by the next."""
    if not keys or not firsts or not seconds:
        only_a = [StepPair(step, None) for step in firsts]
        only_b = [StepPair(None, step) for step in seconds]
        yield from only_b + only_a if _ends_by_raising(only_b) else only_a + only_b
        return
    key, *later_keys = keys
    # Runs that begin alike pair up from the start, though a later repeat may match for longer.
    common = 0
    for first, second in zip(firsts, seconds, strict=False):
        if key(first) != key(second):
            break
        yield StepPair(first, second)
        common += 1
    firsts, seconds = firsts[common:], seconds[common:]
    matcher = SequenceMatcher(a=list(map(key, firsts)), b=list(map(key, seconds)), autojunk=False)
    for tag, a_start, a_end, b_start, b_end in matcher.get_opcodes():
        run_a, run_b = firsts[a_start:a_end], seconds[b_start:b_end]
        if tag == "equal":
            yield from map(StepPair, run_a, run_b)
        else:
            yield from _paired(run_a, run_b, later_keys)
