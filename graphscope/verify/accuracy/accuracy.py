"""Follows the quantization in a recording, and measures each quantized graph once it can run."""

import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

from torch import nn

from graphscope.analysis.quant import quant_op
from graphscope.capture.steps.instrument import Call, Result
from graphscope.execute.copies import Copies, module_copy
from graphscope.execute.errors import UnrunnableError
from graphscope.execute.inputs import Batches
from graphscope.execute.jobs.launch import run_job
from graphscope.execute.runnable import RunnableGraph
from graphscope.model import Accuracy, FrozenDict, Graph, Metric
from graphscope.model.accuracy import SQNR
from graphscope.model.traits import CONVERTS, EXPORTS, QUANTIZES_MODULE
from graphscope.verify.accuracy.layers import (
    QuantizedLayer,
    converted_layers,
    in_float,
    module_layers,
)
from graphscope.verify.accuracy.measure import measure
from graphscope.verify.start import Start, as_before_calibration

FindLayers: TypeAlias = Callable[[RunnableGraph, Graph], list[QuantizedLayer]]


@dataclass(frozen=True)
class Copied:
    """A graph that a step left."""

    snapshot: Graph
    graph: RunnableGraph | str
    """Or why it could not be copied."""


@dataclass(frozen=True)
class _BeforeQuantizing:
    """A module as it was before `quantize_` changed it."""

    copy: nn.Module
    parameters: dict[str, weakref.ref[nn.Parameter]]

    def is_restored_in(self, module: nn.Module) -> bool:
        """Whether its float parameters have been put back since."""
        known = self.parameters.items()
        return all(
            old() is not None and module._parameters.get(name) is old() for name, old in known
        )


class Accuracies:
    def __init__(self, copies: Copies) -> None:
        self.results: list[Result] = []
        self._copies = copies
        self._unfolded: dict[int, Copied | None] = {}
        """For each running conversion, its last graph in which the weights are still floats."""
        self._before_quantizing: dict[nn.Module, nn.Module] = {}
        """While `quantize_` runs, a shallow copy of each module that it may change."""
        self._floats: weakref.WeakKeyDictionary[nn.Module, _BeforeQuantizing]
        self._floats = weakref.WeakKeyDictionary()

    def opened(self, call: Call) -> None:
        if CONVERTS in call.traits:
            self._unfolded[call.index] = None
        if QUANTIZES_MODULE in call.traits and (model := _model(call)) is not None:
            for module in model.modules():
                if module._parameters and not module._modules:
                    shallow = module_copy(module, "", lambda name, tensor: tensor)
                    self._before_quantizing[module] = shallow

    def closed(self, call: Call, raised: bool) -> None:
        self._unfolded.pop(call.index, None)
        if QUANTIZES_MODULE not in call.traits:
            return
        before, self._before_quantizing = self._before_quantizing, {}
        if raised:
            return
        for module, earlier in before.items():
            if module not in self._floats and _has_new_parameters(module, earlier):
                name = f"float {len(self._floats)}"
                twin = module_copy(earlier, name, self._copies.of)
                old = earlier.named_parameters(remove_duplicate=False)
                parameters = {key: weakref.ref(parameter) for key, parameter in old}
                self._floats[module] = _BeforeQuantizing(twin, parameters)

    def left(
        self, call: Call, new: Copied, batches: Batches | str, start: Start
    ) -> RunnableGraph | None:
        """`new` is what the step left, and `batches` are its method's, or why there are none.

        `start` has its buffers as they were before calibration.
        If the step has quantized the model, it gives the model's graph in float.
        """
        # Folding a weight takes its quantize out of the graph.
        for index, known in self._unfolded.items():
            if known is None or _count_quantizes(new) >= _count_quantizes(known):
                self._unfolded[index] = new
        unfolded = self._unfolded.get(call.index)
        if unfolded is not None and _count_quantizes(unfolded) > 0:
            if isinstance(unfolded.graph, RunnableGraph) and isinstance(batches, Batches):
                rewound = as_before_calibration(unfolded.graph, start, batches.inputs[0])
                unfolded = replace(unfolded, graph=rewound)
            return self._add(call.index, unfolded, converted_layers, batches, new.snapshot)
        if EXPORTS in call.traits and call.parent is None and (model := _model(call)) is not None:
            modules = model.named_modules(remove_duplicate=False)
            if floats := self._float_copies(modules):
                find_layers = partial(module_layers, floats=floats)
                return self._add(call.index, new, find_layers, batches, new.snapshot)
        return None

    def _float_copies(self, modules: Iterable[tuple[str, nn.Module]]) -> dict[str, nn.Module]:
        floats = {}
        for name, module in modules:
            before = self._floats.get(module)
            if before is not None and not before.is_restored_in(module):
                floats[name] = before.copy
        return floats

    def _add(
        self,
        step: int,
        copied: Copied,
        find_layers: FindLayers,
        batches: Batches | str,
        after: Graph,
    ) -> RunnableGraph | None:
        graph = copied.graph
        if isinstance(graph, str):
            self._not_measured(step, graph)
            return None
        if isinstance(batches, str):
            self._not_measured(step, batches)
            return None
        layers = find_layers(graph, copied.snapshot)
        if not layers:
            self._not_measured(step, "no quantized layer was found outside its branches")
            return None
        work = partial(measure, graph, copied.snapshot, layers, batches.inputs)
        try:
            measured = run_job(work, [graph], batches.inputs)
        except UnrunnableError as error:
            self._not_measured(step, str(error))
            return None
        if measured.output is None and not measured.layers:
            self._not_measured(step, f"the float model gives no finite number on {batches.origin}")
            return in_float(graph, layers)
        by_node = {name: sqnr for name, sqnr in measured.by_op.items() if name in after.by_name}
        accuracy = Accuracy(step, measured.output, measured.layers, inputs=batches.origin)
        self.results.append(replace(accuracy, ranked_on=measured.ranked_on))
        self.results.append(Metric(SQNR, "dB", step, FrozenDict(by_node)))
        return in_float(graph, layers)

    def _not_measured(self, step: int, reason: str) -> None:
        self.results.append(Accuracy(step, why_not=reason))


def _model(call: Call) -> nn.Module | None:
    first_argument = next(iter((*call.args, *call.kwargs.values())), None)
    return first_argument if isinstance(first_argument, nn.Module) else None


def _has_new_parameters(module: nn.Module, earlier: nn.Module) -> bool:
    return any(module._parameters.get(name) is not old for name, old in earlier._parameters.items())


def _count_quantizes(copied: Copied) -> int:
    return sum(quant_op(node) == "quantize" for node in copied.snapshot.nodes)
