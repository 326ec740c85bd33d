"""How an ExportedProgram is called: which batches it takes, and how its outputs are built."""

from collections.abc import Sequence
from typing import Any

from torch import fx
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from graphscope.capture.snapshot.targets import LiveGraph
from graphscope.execute.copies import Copies
from graphscope.execute.freeze import freeze
from graphscope.execute.inputs import Inputs, laid_out, user_inputs
from graphscope.execute.parameters import Parameters


class Signature:
    def __init__(self, program: ExportedProgram, positional_names: Sequence[str] = ()) -> None:
        """`positional_names` are those of the eager model's parameters, if it is in hand."""
        self._nodes = user_inputs(program)
        self._specs = program.call_spec
        only_inputs = fx.Graph()
        for node in self._nodes:
            only_inputs.node_copy(node).name = node.name
        only_inputs.output(())
        graph = freeze(only_inputs, None, [], Copies())
        live = LiveGraph(program.graph, program.graph_module, program)
        self._parameters = Parameters(graph, live, positional_names)

    def flat(self, batch: Inputs) -> list[Any] | None:
        """A value for each input, laid out as the program expects. None if it does not fit."""
        bound = self._parameters.bound(batch)
        return None if bound is None else laid_out(bound.args, self._nodes)

    def call(self, batch: Inputs) -> Inputs | None:
        """With the very arguments that `program.module()` takes. None if it does not fit."""
        values = self.flat(batch)
        if values is None:
            return None
        args, kwargs = pytree.tree_unflatten(values, self._specs.in_spec)
        return Inputs(args, kwargs, batch.name)

    def result(self, outputs: Sequence[Any]) -> Any:
        """What the model returns. The runtime gives the inputs that were written to first."""
        spec = self._specs.out_spec
        return pytree.tree_unflatten(outputs[len(outputs) - spec.num_leaves :], spec)

    @property
    def described(self) -> Inputs:
        """Its inputs as fake tensors, to name their types."""
        return Inputs((), {node.name: node.meta.get("val") for node in self._nodes})
