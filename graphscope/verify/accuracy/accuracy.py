"""Follows the quantization in a recording, and measures each quantized graph once it can run."""

import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from torch import nn

from graphscope.analysis.quant import quant_op
from graphscope.capture.steps.instrument import Call, Result
from graphscope.execute.copies import Copies, UnrunnableError, module_copy
from graphscope.execute.inputs import Inputs
from graphscope.execute.isolation import seeded
from graphscope.execute.runnable import RunnableGraph
from graphscope.execute.silence import torch_silenced
from graphscope.model import Accuracy, FrozenDict, Graph, Metric
from graphscope.model.accuracy import SQNR
from graphscope.model.traits import CONVERTS, EXPORTS, QUANTIZES_MODULE
from graphscope.verify.accuracy.layers import Quantized, converted_layers, module_layers
from graphscope.verify.accuracy.measure import measure

Layers = Callable[[RunnableGraph, Graph], list[Quantized]]


@dataclass(frozen=True)
class Copied:
    """A graph that a step left."""

    snapshot: Graph
    graph: RunnableGraph | str
    """Or why it could not be copied."""


class Accuracies:
    def __init__(self, copies: Copies) -> None:
        self.results: list[Result] = []
        self._copies = copies
        self._unfolded: dict[int, Copied | None] = {}
        """For a running conversion, its last graph in which the weights are still floats."""
        self._before: list[tuple[nn.Module, nn.Module]] = []
        self._floats: weakref.WeakKeyDictionary[nn.Module, nn.Module] = weakref.WeakKeyDictionary()
        """For each module that `quantize_` changed, a copy from before."""

    def opened(self, call: Call) -> None:
        if CONVERTS in call.traits:
            self._unfolded[call.index] = None
        if QUANTIZES_MODULE in call.traits and (model := _model(call)):
            leaves = (m for m in model.modules() if m._parameters and not m._modules)
            self._before = [(m, module_copy(m, "", lambda _, tensor: tensor)) for m in leaves]

    def closed(self, call: Call, raised: bool) -> None:
        self._unfolded.pop(call.index, None)
        if QUANTIZES_MODULE in call.traits:
            before, self._before = self._before, []
            for module, twin in () if raised else before:
                if any(module._parameters.get(k) is not v for k, v in twin._parameters.items()):
                    name = f"float {len(self._floats)}"
                    self._floats.setdefault(module, module_copy(twin, name, self._copies.of))

    def left(self, call: Call, new: Copied, inputs: Inputs | str) -> None:
        """`new` is what the step left, and `inputs` are its method's, or why there are none."""
        for index, known in self._unfolded.items():
            if known is None or _quantizes(new.snapshot) >= _quantizes(known.snapshot):
                self._unfolded[index] = new
        if (unfolded := self._unfolded.get(call.index)) and _quantizes(unfolded.snapshot):
            self.results += _measured(call.index, unfolded, converted_layers, inputs, new.snapshot)
        if EXPORTS in call.traits and call.parent is None and (model := _model(call)):
            named = model.named_modules(remove_duplicate=False)
            if floats := {name: self._floats[m] for name, m in named if m in self._floats}:
                layers = partial(module_layers, floats=floats)
                self.results += _measured(call.index, new, layers, inputs, new.snapshot)


def _measured(
    step: int, copied: Copied, find: Layers, inputs: Inputs | str, after: Graph
) -> Iterator[Result]:
    graph, snapshot = copied.graph, copied.snapshot
    try:
        if isinstance(graph, str) or isinstance(inputs, str):
            raise UnrunnableError(graph if isinstance(graph, str) else inputs)
        if not (found := find(graph, snapshot)):
            raise UnrunnableError("no quantized layer was found outside its branches")
        with seeded():
            total, layers = torch_silenced(lambda: measure(graph, snapshot, found, inputs))
    except UnrunnableError as error:
        yield Accuracy(step, why_not=str(error))
        return
    yield Accuracy(step, total.get(graph.ops[-1].name), tuple(layers))
    kept = {name: ratio for name, ratio in total.items() if name in after.by_name}
    yield Metric(SQNR, "dB", step, FrozenDict(kept))


def _model(call: Call) -> nn.Module | None:
    given = next(iter((*call.args, *call.kwargs.values())), None)
    return given if isinstance(given, nn.Module) else None


def _quantizes(graph: Graph) -> int:
    return sum(quant_op(node) == "quantize" for node in graph.nodes)
