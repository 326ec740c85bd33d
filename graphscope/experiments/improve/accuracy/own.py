"""Tells the user's program from other models in its lowering, and names its quantized graphs."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from graphscope.analysis.comparison.beginnings import beginning_of
from graphscope.analysis.facts.fixes import Score
from graphscope.analysis.figures import MethodFacts
from graphscope.analysis.reports.parts import dotted
from graphscope.experiments.improve.accuracy.same_model import telling_digests
from graphscope.experiments.improve.accuracy.watch import Quantized
from graphscope.experiments.improve.lowering import Lowered
from graphscope.experiments.improve.problem import Program


@dataclass(frozen=True, eq=False)
class Own:
    """What a lowering made of the user's program."""

    graphs: Mapping[Quantized, str | None]
    """Each with the name of its method or model, if there are several and that is known."""
    methods: Mapping[MethodFacts, str]
    """Each with its name."""
    others: Sequence[MethodFacts]
    """The quantized methods of other models."""
    managers: Sequence[Any]
    """What `to_executorch` made of it, in order."""

    @property
    def decibels(self) -> Score | None:
        """Of the worst quantized method, over all batches. None is unknown."""
        ratios = {own: own.figures.sqnr for own in self.methods if own.figures.sqnr is not None}
        if not ratios:
            return None
        worst = min(ratios, key=ratios.__getitem__)
        check = worst.finished_accuracy
        name = self.methods[worst] if len(ratios) > 1 else None
        return Score(ratios[worst], check is not None and not check.in_pytorch, name)


def own_part(program: Program, lowered: Lowered, quantized: Sequence[Quantized]) -> Own:
    """It is told by its weights. If the lowering has none of them, all of that counts."""
    given = program if isinstance(program, Mapping) else {"": program}
    by_key = {key: telling_digests(one) for key, one in given.items()}
    digests = frozenset().union(*by_key.values())
    every = lowered.analysis.methods
    made = _methods_made_of(quantized, lowered)
    # Training changes the weights before a graph is converted, and `quantize_` before an export.
    methods = [method for method in every if _began_with(method, digests)]
    graphs = [one for one in made if one.has_any_of(digests) or set(made[one]) & set(methods)]
    methods = [one for one in every if one in methods or any(one in made[own] for own in graphs)]
    is_lowered = graphs or any(one.accuracy or one.owner.result.pte for one in methods)
    if not is_lowered or not all(by_key.values()):
        methods, graphs = list(every), list(quantized)
    names = _names(methods, by_key)
    named = {graph: names[made[graph][0]] for graph in graphs if made[graph] and len(graphs) > 1}
    others = [method for method in every if method not in names and method.accuracy]
    finished = set(map(lowered.program_of, methods))
    managers = [one for position, one in enumerate(lowered.managers) if position in finished]
    return Own({graph: named.get(graph) for graph in graphs}, names, others, managers)


def _began_with(method: MethodFacts, digests: Collection[str]) -> bool:
    return any(digest in digests for digest in beginning_of(method.owner).digests)


def _methods_made_of(
    quantized: Sequence[Quantized], lowered: Lowered
) -> dict[Quantized, list[MethodFacts]]:
    """The trace has an Accuracy for each quantized graph. If it has not, none is known."""
    steps = sorted({accuracy.step for accuracy in lowered.analysis.recording.accuracies})
    if len(steps) != len(quantized):
        return {graph: [] for graph in quantized}
    methods = lowered.analysis.methods
    return {
        graph: [method for method in methods if method.accuracy and method.accuracy.step == step]
        for graph, step in zip(quantized, steps, strict=True)
    }


def _names(
    methods: Sequence[MethodFacts], by_key: Mapping[str, Collection[str]]
) -> dict[MethodFacts, str]:
    """That of the method, or else its key in the user's dict, or else that of its model."""
    are_distinct = len({method.owner.method for method in methods}) == len(methods)
    names = {}
    for method in methods:
        owner = method.owner
        keys = [key for key, digests in by_key.items() if key and _began_with(method, digests)]
        if are_distinct:
            names[method] = owner.method
        elif len(keys) == 1:
            names[method] = keys[0]
        else:
            names[method] = dotted(owner.model, owner.method if owner.prefix else None)
    return names
