"""Names the steps that may be behind the change of a figure, without weighing them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from functools import cache, partial
from typing import TypeAlias

from graphscope.analysis.budgets.costs import Place
from graphscope.analysis.comparison.alignment import Alignment
from graphscope.analysis.comparison.pairing import MethodPair, ResultPair
from graphscope.analysis.differences.onset import Features, Onset
from graphscope.analysis.differences.weights import largest_weights, storage_of
from graphscope.analysis.facts.delegation import is_op
from graphscope.analysis.facts.modules import innermost_module
from graphscope.analysis.operators import is_delegate_call
from graphscope.analysis.programs import part
from graphscope.analysis.quant import quant_args
from graphscope.analysis.reports.parts import grouped
from graphscope.model import Graph, Node

_NAMED = 3

Aspect: TypeAlias = Callable[[Node], Hashable]


class MethodSteps:
    """The steps of one method in both runs, as positions of pairs of steps."""

    def __init__(self, alignment: Alignment, results: ResultPair, pair: MethodPair) -> None:
        self._alignment = alignment
        self._pair = pair
        self._onset = Onset(alignment, results, pair)

    def behind_bytes(self, places: Sequence[Place]) -> set[int]:
        found = self._onsets(partial(_storage, _modules(places) - {""}))
        if any(place.what for place in places):
            found |= self._of_ops(None, _is_tagged) or self._of_partitions()
        return found

    def behind_ram(self, places: Sequence[Place]) -> set[int]:
        modules = _modules(places)
        found = self._of_ops(modules, _type_and_tag) | self._of_ops(modules, _is_tagged)
        return found | self._of_partitions()

    def behind_delegation(self, places: Sequence[Place]) -> set[int]:
        return self._of_ops(_modules(places), _is_tagged) | self._of_partitions()

    def behind_noise(self, places: Sequence[Place]) -> set[int]:
        """The noise was measured where the model was quantized, so no later step is behind it."""
        quantized = self._quantized_at()
        if quantized is None:
            return set()
        found = self._onsets(partial(_ops_by_module, _modules(places), _quant_args), quantized)
        first = self._onset.first_difference
        has_other_layers = first in found or self._pair.has_other_weights
        if first is not None and has_other_layers and self._is_in_first_stage(first):
            # Another model gets other scales, so another calibration would not show.
            return found | {first, quantized}
        return found or {quantized}

    def first_difference_in_words(self) -> str | None:
        """For a change that shows in no module's ops."""
        first = self._onset.first_difference
        if first is None:
            return None
        around = [step.index for step in self._alignment.analysis.around(first)]
        quantized = self._quantized_at()
        if quantized is not None and quantized in around:
            first = quantized
        name = _step_name(self._alignment, first)
        has_others = self._onset.lone_passes.difference(around) or self._of_ops(None, _type_and_tag)
        return f"{name}, or a later step" if has_others else name

    def _quantized_at(self) -> int | None:
        sides = {"A": self._pair.a, "B": self._pair.b}
        positions = (
            self._alignment.positions[side][facts.accuracy.step]
            for side, facts in sides.items()
            if facts and facts.accuracy
        )
        return max(positions, default=None)

    def _is_in_first_stage(self, position: int) -> bool:
        stage = self._alignment.analysis.around(position)[-1]
        return stage.index == self._alignment.stages_of_method(self._pair)[0]

    def _of_ops(self, modules: Collection[str] | None, aspect: Aspect) -> set[int]:
        """None stands for all modules."""
        return self._onsets(partial(_ops_by_module, modules, aspect))

    def _of_partitions(self) -> set[int]:
        """The step that parted the same ops otherwise. Other ops are reason enough themselves."""
        return set() if self._of_ops(None, _is_tagged) else self._onsets(_tag_count)

    def _onsets(self, features: Features, before: int | None = None) -> set[int]:
        methods = [facts.owner.method for facts in self._pair.sides]

        @cache
        def of_method(whole: Graph) -> Mapping[str, object]:
            shares = (part(whole, method).graph for method in methods)
            return features(next((share for share in shares if share), whole))

        return self._onset.of_each(of_method, before)


def step_names(alignment: Alignment, positions: Collection[int]) -> list[str]:
    """One of each name. Those that only one run has come first, as the plainest changes."""
    pairs = alignment.pairs
    ranked = sorted(positions, key=lambda at: (bool(pairs[at].a and pairs[at].b), at))
    alike = grouped(ranked, lambda position: alignment.analysis.steps[position].name)
    return [_step_name(alignment, first) for first, *_ in alike]


def _step_name(alignment: Alignment, position: int) -> str:
    a, b = alignment.pairs[position].a, alignment.pairs[position].b
    if b is None:
        assert a is not None
        return f"{a.name} (no longer run)"
    if a is None:
        return f"{b.name} (new, step {b.index})"
    return f"{b.name} (step {b.index})"


def steps_in_words(names: Sequence[str]) -> str:
    if len(names) > _NAMED:
        return f"{names[0]}, or {len(names) - 1} more"
    return ", or ".join(names)


def _modules(places: Sequence[Place]) -> set[str]:
    return {place.module for place in places}


def _storage(modules: Collection[str], graph: Graph) -> Mapping[str, object]:
    weights_in = cache(largest_weights)
    stored = {}
    for module, weight in weights_in(graph).items():
        if module in modules:
            stored[module] = weight.bytes, storage_of(weights_in, module, graph)
    return stored


def _ops_by_module(
    modules: Collection[str] | None, aspect: Aspect, graph: Graph
) -> Mapping[str, object]:
    ops: dict[str, Counter[Hashable]] = defaultdict(Counter)
    for _, node in graph.walk():
        module = innermost_module(node) or ""
        is_own = modules is None or module in modules
        if is_own and node.op == "call_function" and is_op(node) and not is_delegate_call(node):
            ops[module][node.target, aspect(node)] += 1
    return ops


def _tag_count(graph: Graph) -> Mapping[str, object]:
    return {"": len({node.tag for node in graph.nodes if node.tag is not None})}


def _is_tagged(node: Node) -> bool:
    return node.tag is not None


def _type_and_tag(node: Node) -> Hashable:
    return str(node.type), _is_tagged(node)


def _quant_args(node: Node) -> Hashable:
    """Without the names of other nodes, which change with its neighbours."""
    return tuple(
        (args.dtype, args.granularity, args.quant_min, args.quant_max, args.axis, args.dynamic)
        for args in quant_args(node)
    )
