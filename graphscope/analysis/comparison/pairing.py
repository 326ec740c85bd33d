"""Pairs like with like in two recordings: each model with its own, and then each method."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from graphscope.analysis.facts.results import Result
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.reports.parts import dotted, grouped
from graphscope.analysis.reports.sections import has_answer
from graphscope.model.identity import stable_name

Methods: TypeAlias = list[MethodFacts]
"""Those of one result."""

_LIKENESSES: tuple[Callable[[Result], Hashable], ...] = (
    lambda result: (result.kind, tuple(map(stable_name, result.stages))),
    lambda result: result.kind,
    lambda result: (result.kind.name, result.kind.has_pte, result.kind.is_quantized),
    lambda result: (result.kind.name, result.kind.has_pte, result.kind.backends),
    lambda result: (result.kind.name, result.kind.has_pte),
    lambda result: result.kind.name,
)
"""What two results may have in common, the most telling first."""


@dataclass(frozen=True, eq=False)
class MethodPair:
    a: MethodFacts | None
    b: MethodFacts | None

    @property
    def sides(self) -> list[MethodFacts]:
        return [facts for facts in (self.a, self.b) if facts is not None]

    @property
    def model(self) -> str | None:
        """Its name in A and in B, if they differ."""
        names = (facts.owner.model for facts in self.sides)
        return " | ".join(dict.fromkeys(name for name in names if name)) or None

    @property
    def method(self) -> str:
        return " | ".join(dict.fromkeys(facts.owner.method for facts in self.sides))

    @property
    def is_one_of_several(self) -> bool:
        return any(facts.owner.prefix for facts in self.sides)

    @property
    def name(self) -> str:
        return dotted(self.model, self.method if self.is_one_of_several else None)


@dataclass(frozen=True, eq=False)
class ResultPair:
    a: Result | None
    b: Result | None
    methods: tuple[MethodPair, ...]


def paired_results(a: Sequence[MethodFacts], b: Sequence[MethodFacts]) -> list[ResultPair]:
    """In A's order, and then those that only B has. Results that are alike pair up in order."""
    in_a, in_b = (grouped(side, lambda facts: facts.owner.result) for side in (a, b))
    partners = _partners(in_a, in_b)
    pairs = [_pair(methods, partners.get(_result(methods), [])) for methods in in_a]
    taken = {_result(methods) for methods in partners.values()}
    pairs += [_pair([], methods) for methods in in_b if _result(methods) not in taken]
    return pairs


def _result(methods: Methods) -> Result:
    return methods[0].owner.result


def _partners(in_a: Sequence[Methods], in_b: Sequence[Methods]) -> dict[Result, Methods]:
    """For each result of A that has a partner, that partner's methods."""
    partners: dict[Result, Methods] = {}
    free = {_result(methods): methods for methods in in_b}
    # A model that was only exported must not take the partner of one that was lowered.
    main_a, main_b = _with_answers(in_a), _with_answers(in_b)
    if len(main_a) == len(main_b) == 1:
        partners[_result(main_a[0])] = free.pop(_result(main_b[0]))
    for likeness in _LIKENESSES:
        waiting: dict[Hashable, deque[Result]] = defaultdict(deque)
        for result in free:
            waiting[likeness(result)].append(result)
        for result in map(_result, in_a):
            if result not in partners and (alike := waiting.get(likeness(result))):
                partners[result] = free.pop(alike.popleft())
    # An older file names only its first model.
    for result in map(_result, in_a):
        possible = (other for other in free if None in (result.kind.name, other.kind.name))
        if result not in partners and (partner := next(possible, None)):
            partners[result] = free.pop(partner)
    return partners


def _with_answers(results: Sequence[Methods]) -> Sequence[Methods]:
    """Or all, if none has any."""
    return [methods for methods in results if any(map(has_answer, methods))] or results


def _pair(a: Methods, b: Methods) -> ResultPair:
    if len(a) == len(b) == 1:
        methods = [MethodPair(a[0], b[0])]
    else:
        by_name = {facts.owner.method: facts for facts in b}
        methods = [MethodPair(facts, by_name.pop(facts.owner.method, None)) for facts in a]
        methods += [MethodPair(None, facts) for facts in by_name.values()]
    return ResultPair(_result(a) if a else None, _result(b) if b else None, tuple(methods))
