"""The cheap search on one quantized graph: its batches, its metric and its layers' names."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from torch import nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from graphscope.analysis.facts.fixes import SearchPoint
from graphscope.analysis.facts.modules import innermost_module
from graphscope.analysis.operators import op_name
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Inputs, described, example_inputs
from graphscope.experiments.improve.accuracy.watch import Quantized
from graphscope.experiments.improve.lowering import same_random_numbers
from graphscope.experiments.improve.problem import Metric, Problem, metric_value
from graphscope.model import GraphscopeError
from graphscope.verify.accuracy.float_search import FloatSearch, Point
from graphscope.verify.accuracy.groups import Group
from graphscope.verify.accuracy.trials import Model, Trials
from graphscope.verify.runtime.start import as_the_runtime_starts

_PLOTTED = 5


class GraphSearch:
    """Any method may raise an UnrunnableError."""

    def __init__(
        self,
        quantized: Quantized,
        problem: Problem,
        examples: Sequence[Inputs],
        managers: Sequence[Any],
        on_trial: Callable[[], None],
    ) -> None:
        """A trial starts with the buffers of the `managers`, the finished programs."""
        self.quantized = quantized
        self.groups = quantized.quantization.groups
        if not self.groups:
            raise UnrunnableError("no quantized layer was found outside its branches")
        graph = as_the_runtime_starts(quantized.quantization.graph, managers)
        quantization = replace(quantized.quantization, graph=graph)
        trials = Trials(quantization, _batches(quantized, problem, examples))
        metric = None if problem.metric is None else partial(_score, problem.metric, quantized)
        self._search = FloatSearch(trials, metric, on_trial)
        self._points: list[Point] = []

    def advance(self, aim: float) -> None:
        """It also tries some starts of the set that it finds, for the plot."""
        for point in self._search.points(aim):
            self._points.append(point)
        best = self.best(aim)
        chosen = best.in_float if best else ()
        sizes = {len(chosen) * part // _PLOTTED for part in range(1, _PLOTTED)}
        self._points += [self._search.point(chosen[:size]) for size in sorted(sizes)]

    def best(self, aim: float) -> Point | None:
        return self._search.best(aim)

    def first_score(self) -> float:
        """With nothing in float."""
        if not self._points:
            self.advance(float("-inf"))
        return self._points[0].score

    def curve(self, chosen: Point) -> tuple[SearchPoint, ...]:
        """The best set of each size, up to the chosen set."""
        by_score = sorted(self._points, key=lambda point: point.score)
        by_size = {len(point.in_float): point for point in by_score}
        kept = [by_size[size] for size in sorted(by_size) if size < len(chosen.in_float)]
        curve = []
        earlier: Collection[Group] = ()
        for point in (*kept, chosen):
            added = tuple(self.names[group] for group in point.in_float if group not in earlier)
            dropped = tuple(self.names[group] for group in earlier if group not in point.in_float)
            curve.append(SearchPoint(len(point.in_float), added, point.score, dropped))
            earlier = point.in_float
        return tuple(curve)

    @cached_property
    def names(self) -> dict[Group, str]:
        """A module that has one quantized op, with weights, names it. Any other op is named too."""
        nodes = {group: self.quantized.snapshot.by_name[group.nodes[0]] for group in self.groups}
        modules = {group: group.module or innermost_module(node) for group, node in nodes.items()}
        in_module = Counter(modules.values())
        names = {}
        seen: Counter[str] = Counter()
        for group, module in modules.items():
            op = op_name(nodes[group]) or nodes[group].name
            if module and group.weights and in_module[module] == 1:
                name = module
            else:
                name = f"{module} ({op})" if module else op
            seen[name] += 1
            names[group] = name if seen[name] == 1 else f"{name} #{seen[name]}"
        return names


def _batches(quantized: Quantized, problem: Problem, examples: Sequence[Inputs]) -> list[Inputs]:
    """Those of `data` that the graph takes, as calls in a row. Without any, its example."""
    batches = _fitting(quantized, problem.batches)
    if not batches:
        programs = problem.program
        given = programs.values() if isinstance(programs, dict) else [programs]
        own = [example_inputs(one) for one in given if isinstance(one, ExportedProgram)]
        known = [example for example in (*own, *examples) if example is not None]
        batches = _fitting(quantized, known)[:1]
    if not batches:
        raise UnrunnableError("it takes neither a batch of data= nor the example of an export")
    for position in range(1, len(batches)):
        batches[position] = replace(batches[position], previous=batches[position - 1])
    return batches


def _fitting(quantized: Quantized, batches: Sequence[Inputs]) -> list[Inputs]:
    bound = map(quantized.parameters.bound, batches)
    return [batch for batch in bound if batch is not None]


def _score(metric: Metric, quantized: Quantized, model: Model) -> float:
    try:
        with same_random_numbers():
            return metric_value(metric, _TrialModule(quantized, model))
    except GraphscopeError as error:
        if isinstance(error.__cause__, Exception):
            raise UnrunnableError(str(error)) from None
        # It gave a number for the model in float, so this is a NaN: the worst that there is.
        return float("-inf")


class _TrialModule(nn.Module):
    """Takes the model's arguments and gives its results."""

    def __init__(self, quantized: Quantized, model: Model) -> None:
        super().__init__()
        self._quantized = quantized
        self._model = model
        self._last: Inputs | None = None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        call = Inputs(args, kwargs)
        inputs = self._quantized.parameters.bound(call)
        if inputs is None:
            raise UnrunnableError(f"the quantized graph does not take ({described(call)})")
        self._last = replace(inputs, previous=self._last)
        outputs = self._model(self._last)
        spec = self._quantized.out_spec
        if spec is None:
            return outputs
        return pytree.tree_unflatten(outputs[len(outputs) - spec.num_leaves :], spec)
