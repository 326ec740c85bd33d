"""Keeps each quantized graph of a lowering, with its float weights, for the trials."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from torch import fx, nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from graphscope.capture.hooks.intercepting import Intercept
from graphscope.capture.hooks.listeners import run_suspended
from graphscope.capture.snapshot.reader import snapshot
from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.execute.copies import Copies, module_copy
from graphscope.execute.freeze import freeze
from graphscope.execute.inputs import Inputs, example_inputs
from graphscope.execute.parameters import Parameters
from graphscope.execute.runnable import RunnableGraph
from graphscope.execute.weights import weights_of
from graphscope.experiments.improve.accuracy.float_ops import PT2E, Conversion, Prepared
from graphscope.experiments.improve.accuracy.float_weights import QuantizedModel
from graphscope.experiments.improve.accuracy.same_model import Marks, marks_of
from graphscope.experiments.improve.problem import error_text
from graphscope.experiments.improve.quantize_undone import QUANT_API
from graphscope.model import Graph
from graphscope.verify.accuracy.groups import Quantization, converted_groups, module_groups
from graphscope.verify.accuracy.layers import module_layers


@dataclass(frozen=True, eq=False)
class Quantized:
    """What one `convert_pt2e` gave, or one export after `quantize_`."""

    origin: Conversion | QuantizedModel
    graph: RunnableGraph
    snapshot: Graph
    parameters: Parameters
    out_spec: pytree.TreeSpec | None
    floats: dict[str, nn.Module]
    """Each layer that `quantize_` changed, as it was before."""

    def has_any_of(self, digests: Collection[str]) -> bool:
        marks = [self.origin.marks] if isinstance(self.origin, Conversion) else self.origin.calls
        return any(digest in digests for own in marks for digest in own.weights.values())

    @cached_property
    def quantization(self) -> Quantization:
        if isinstance(self.origin, Conversion):
            return converted_groups(self.graph, self.snapshot)
        layers = module_layers(self.graph, self.snapshot, self.floats)
        return module_groups(self.graph, self.snapshot, layers)


class _QuantizeCall(NamedTuple):
    model: nn.Module
    marks: Marks


class Watch:
    def __init__(self, positional_names: Sequence[str]) -> None:
        self.quantized: list[Quantized] = []
        self.examples: list[Inputs] = []
        """Those of the lowering's own exports."""
        self.failures: list[str] = []
        self.quantize_calls: list[_QuantizeCall] = []
        self._positional_names = positional_names
        self._copies = Copies()
        self._prepared: Prepared | None = None
        """While `convert_pt2e` runs and its graph has not been kept yet."""
        self._floats: dict[nn.Module, nn.Module] = {}
        """A shallow copy of each layer that `quantize_` was given."""

    def intercepts(self) -> list[Intercept]:
        return [
            Intercept(PT2E, "convert_pt2e", self._convert),
            Intercept(PT2E, "constant_fold", self._finish_converting),
            Intercept(PT2E, "reference_representation_rewrite", self._finish_converting),
            Intercept(QUANT_API, "quantize_", self._quantize),
            Intercept("torch.export", "export", self._export),
        ]

    def _aside(self, work: Callable[..., None], *arguments: Any) -> None:
        """It is no part of the recording, and does not raise into the user's code."""
        try:
            run_suspended(work, *arguments)
        except Exception as error:  # noqa: BLE001 - the user is told in a note
            self.failures.append(error_text(error))

    def _convert(self, function: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        self._aside(self._note_prepared, model)
        try:
            converted = function(model, *args, **kwargs)
            self._aside(self._keep_converted, converted)
        finally:
            self._prepared = None
        return converted

    def _finish_converting(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """After these last steps of a conversion, the float weights are gone."""
        if args and not self._is_loop_body(args[0]):
            self._aside(self._keep_converted, args[0])
        return function(*args, **kwargs)

    def _is_loop_body(self, model: Any) -> bool:
        """`convert_pt2e` converts those first, by calling itself."""
        return self._prepared is not None and model.graph is not self._prepared.graph

    def _note_prepared(self, model: fx.GraphModule) -> None:
        self._prepared = Prepared(model)

    def _keep_converted(self, converted: fx.GraphModule) -> None:
        prepared, self._prepared = self._prepared, None
        if prepared is None:
            return
        graph = freeze(converted.graph, converted, (), self._copies)
        live = LiveGraph(converted.graph, converted, None)
        parameters = Parameters(graph, live, self._positional_names)
        info = getattr(converted.graph._codegen, "pytree_info", None)
        out_spec = info.out_spec if info else None
        origin = prepared.conversion(converted.graph)
        self.quantized.append(
            Quantized(origin, graph, snapshot(converted), parameters, out_spec, {})
        )

    def _quantize(self, function: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        self._aside(self._note_floats, model)
        return function(model, *args, **kwargs)

    def _note_floats(self, model: nn.Module) -> None:
        self.quantize_calls.append(_QuantizeCall(model, marks_of(model)))
        for module in model.modules():
            if module._parameters and not module._modules and module not in self._floats:
                self._floats[module] = module_copy(module, "", lambda name, tensor: tensor)

    def _export(self, function: Callable[..., Any], mod: Any, *args: Any, **kwargs: Any) -> Any:
        program = function(mod, *args, **kwargs)
        self._aside(self._keep_exported, mod, program)
        return program

    def _keep_exported(self, model: nn.Module, program: ExportedProgram) -> None:
        if (example := example_inputs(program)) is not None:
            self.examples.append(example)
        floats: dict[str, nn.Module] = {}
        weights = {}
        paths = {module: path for path, module in model.named_modules()}
        for path, module in model.named_modules(remove_duplicate=False):
            if module in self._floats and (changed := _changed(module, self._floats[module])):
                # A layer that has two names is one, and goes to float as one.
                floats[path] = floats.get(paths[module]) or module_copy(
                    self._floats[module], path, self._copies.of
                )
                weights[path] = tuple(f"{path}.{name}".lstrip(".") for name in changed)
        if not floats:
            return
        calls = {
            call.marks: paths[call.model] for call in self.quantize_calls if call.model in paths
        }
        graph = freeze(program.graph, program.graph_module, [weights_of(program)], self._copies)
        live = LiveGraph(program.graph, program.graph_module, program)
        parameters = Parameters(graph, live, self._positional_names)
        origin, out_spec = self._model_of(calls, weights), program.call_spec.out_spec
        self.quantized.append(
            Quantized(origin, graph, snapshot(program), parameters, out_spec, floats)
        )

    def _model_of(self, calls: dict[Marks, str], weights: dict[str, Any]) -> QuantizedModel:
        """A model that is exported once for each method is still one."""
        for earlier in self.quantized:
            if isinstance(earlier.origin, QuantizedModel) and earlier.origin.calls == calls:
                return earlier.origin
        return QuantizedModel(calls, weights)


def _changed(module: nn.Module, earlier: nn.Module) -> list[str]:
    parameters = earlier._parameters.items()
    return [name for name, old in parameters if module._parameters.get(name) is not old]
