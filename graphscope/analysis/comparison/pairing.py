"""Pairs like with like in two recordings: each model with its own, and then each method."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TypeAlias

from graphscope.analysis.comparison.beginnings import Beginning, beginning_of
from graphscope.analysis.facts.results import Result
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.operators import placeholders
from graphscope.analysis.programs import part
from graphscope.analysis.reports.parts import dotted, grouped
from graphscope.analysis.reports.sections import has_answer
from graphscope.model.identity import stable_name

Methods: TypeAlias = list[MethodFacts]
"""Those of one result."""

Likeness: TypeAlias = Callable[[Result], Hashable]


def _length_and_inputs(result: Result) -> Hashable:
    length = sum(piece.bytes for piece in result.pte.parts) if result.pte else None
    return length, _inputs(result)


def _inputs(result: Result) -> Hashable:
    """The name of each method, with the types that its caller passes."""
    found = []
    for method in sorted(result.methods):
        graph = part(result.graph, method).graph or result.graph
        types = [str(node.type) for node in placeholders(graph) if node.constant is None]
        found.append((method, tuple(types)))
    return tuple(found)


_LIKENESSES: tuple[Likeness, ...] = (
    lambda result: (result.kind, tuple(map(stable_name, result.stages))),
    lambda result: result.kind,
    lambda result: (result.kind.classes, result.kind.has_pte, result.kind.is_quantized),
    lambda result: (result.kind.classes, result.kind.has_pte, result.kind.backends),
    lambda result: (result.kind.classes, result.kind.has_pte),
    lambda result: result.kind.classes,
)
"""What two results may have in common, the most telling first."""

Aspect: TypeAlias = Callable[[Beginning], Hashable]
_SHAPES: tuple[Aspect, ...] = (
    lambda beginning: beginning.ops,
    lambda beginning: beginning.weight_types,
    lambda beginning: None,
)
"""What tells models of one class apart, the most telling first."""
_WEIGHTS: tuple[Aspect, ...] = (lambda beginning: beginning.digests, lambda beginning: None)
"""They tell least, since a seed gives its weights to whichever model comes first."""

_LIKENESSES_WITHOUT_NAME: tuple[Likeness, ...] = (
    _length_and_inputs,
    lambda result: (result.kind.has_pte, _inputs(result)),
    _inputs,
    lambda result: (result.kind.has_pte, tuple(sorted(result.methods))),
    lambda result: None,
)
"""A `.pte` or an ETRecord names no model, and an older trace names only its first."""


@dataclass(frozen=True, eq=False)
class MethodPair:
    a: MethodFacts | None
    b: MethodFacts | None

    @property
    def sides(self) -> list[MethodFacts]:
        return [facts for facts in (self.a, self.b) if facts is not None]

    @property
    def model(self) -> str | None:
        return _model_name(facts.owner.result for facts in self.sides)

    @property
    def method(self) -> str:
        return " | ".join(dict.fromkeys(facts.owner.method for facts in self.sides))

    @cached_property
    def has_other_weights(self) -> bool:
        """Whether the two were seen to begin with different ones. Most files keep no digests."""
        digests = {beginning_of(facts.owner).digests for facts in self.sides}
        return len(digests) > 1 and all(any(of_side) for of_side in digests)

    @property
    def is_one_of_several(self) -> bool:
        return any(facts.owner.prefix for facts in self.sides)

    @property
    def name_among_several(self) -> str | None:
        return self.method if self.is_one_of_several else None

    @property
    def name(self) -> str:
        return dotted(self.model, self.name_among_several)


@dataclass(frozen=True, eq=False)
class ResultPair:
    a: Result | None
    b: Result | None
    methods: tuple[MethodPair, ...]

    @property
    def model(self) -> str | None:
        return _model_name(result for result in (self.a, self.b) if result is not None)


def _model_name(results: Iterable[Result]) -> str | None:
    """That in A and that in B, if they differ."""
    return " | ".join(dict.fromkeys(result.model for result in results if result.model)) or None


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
    matching = _Matching([_result(side) for side in in_a], [_result(side) for side in in_b])
    # A model that was only exported must not take the partner of one that was lowered.
    main_a, main_b = _with_answers(in_a), _with_answers(in_b)
    if len(main_a) == len(main_b) == 1:
        matching.pair([_result(main_a[0])], [_result(main_b[0])])
    beginnings = {
        _result(methods): [beginning_of(facts.owner) for facts in methods]
        for methods in (*in_a, *in_b)
    }
    for shape, likeness, weights in product(_SHAPES, _LIKENESSES, _WEIGHTS):
        for a, b in matching.alike(_with_beginnings(likeness, (shape, weights), beginnings)):
            matching.pair(_named(a), _named(b))
    matching.pair_by_shared_class()
    for likeness in _LIKENESSES_WITHOUT_NAME:
        for a, b in matching.alike(likeness):
            matching.pair_unnamed(a, b)
    methods_in_b = {_result(methods): methods for methods in in_b}
    return {a: methods_in_b[b] for a, b in matching.partners.items()}


def _with_beginnings(
    likeness: Likeness, aspects: Sequence[Aspect], beginnings: dict[Result, list[Beginning]]
) -> Likeness:
    def narrowed(result: Result) -> Hashable:
        seen = [frozenset(map(aspect, beginnings[result])) for aspect in aspects]
        return likeness(result), *seen

    return narrowed


class _Matching:
    """The results that have a partner so far, and those that have none."""

    def __init__(self, a: Sequence[Result], b: Sequence[Result]) -> None:
        self._free_a, self._free_b = dict.fromkeys(a), dict.fromkeys(b)
        self.partners: dict[Result, Result] = {}

    def alike(self, likeness: Likeness) -> list[tuple[list[Result], list[Result]]]:
        """The free results of A and of B, in groups that have this in common."""
        groups: dict[Hashable, tuple[list[Result], list[Result]]] = defaultdict(lambda: ([], []))
        for side, free in enumerate((self._free_a, self._free_b)):
            for result in free:
                groups[likeness(result)][side].append(result)
        return list(groups.values())

    def pair(self, in_a: Sequence[Result], in_b: Sequence[Result]) -> None:
        """In order, as far as the shorter goes."""
        for a, b in zip(in_a, in_b, strict=False):
            self.partners[a] = b
            del self._free_a[a], self._free_b[b]

    def pair_by_shared_class(self) -> None:
        """A program that has gained or lost the method of another class is still that program."""
        for a in list(self._free_a):
            self.pair([a], [b for b in self._free_b if a.kind.classes & b.kind.classes])

    def pair_unnamed(self, in_a: Sequence[Result], in_b: Sequence[Result]) -> None:
        """In order, where one of the two has no name."""
        if len(in_a) != len(in_b):
            return  # Which of them is meant would be a guess.
        for a, b in zip(in_a, in_b, strict=True):
            if a.kind.name is None or b.kind.name is None:
                self.pair([a], [b])


def _named(results: Sequence[Result]) -> list[Result]:
    return [result for result in results if result.kind.name is not None]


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
