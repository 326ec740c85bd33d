"""A step that `keep=` named: its call, and both of its graphs as the value checks froze them."""

import copy
from dataclasses import dataclass, replace
from typing import Any

from torch import fx
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from graphscope.capture.snapshot.targets import live_graph_of
from graphscope.execute.inputs import copied
from graphscope.experiments.rerun.pass_call import PassCall
from graphscope.verify.values.state import State


@dataclass(frozen=True, eq=False)
class KeptStep:
    call: PassCall
    """It is never run or edited: `fresh` gives a copy for that."""
    before: State | None
    after: State | None
    """None if the step raised. Both own their weights, and are None for several methods."""
    failed_checks: frozenset[str] = frozenset()
    """The rules on values and types that it broke, even if a later step has mended that."""
    origin: "KeptStep | None" = None
    """For the step of a rerun, the step of the lowering that it repeats."""

    def fresh(self) -> PassCall:
        return self.call.copy()

    def live(self) -> tuple[Any, tuple[Any, ...] | None]:
        """A copy of what the step was given, and the arguments to call that with, if known."""
        inputs = self.call.inputs
        given = whole_graph(self.fresh())
        if isinstance(inputs, str):
            return given, None
        args, kwargs = _as_called(given, copied(inputs.args))
        args = (*args, *kwargs.values())
        if kwargs:
            _take_by_position(given, args)
        if isinstance(given, ExportedProgram):
            given._example_inputs = args, {}
        return given, args


def whole_graph(call: PassCall) -> Any:
    """The program, with the graph that the pass was given. If there is none, the GraphModule."""
    program = call.program
    if program is None:
        live = live_graph_of(call.target)
        return call.target if live is None or live.module is None else live.module
    if program.graph_module is not call.module:
        program._graph_module = call.module
        _follow_names(program, call.module.graph)
    return program


def program_around(module: fx.GraphModule, program: ExportedProgram) -> ExportedProgram:
    """As a pass manager would build it. It shares the weights of `program`, and edits nothing."""
    built = copy.copy(program)
    built._graph_module = module
    built._graph_signature = copy.deepcopy(program.graph_signature)
    _follow_names(built, module.graph)
    return built


def _follow_names(program: ExportedProgram, graph: fx.Graph) -> None:
    """A pass on the bare graph may rename nodes. ExecuTorch then goes by position too."""
    signature = program.graph_signature
    placeholders = graph.find_nodes(op="placeholder")
    outputs = pytree.tree_leaves(graph.output_node().args)
    for specs, nodes in ((signature.input_specs, placeholders), (signature.output_specs, outputs)):
        if len(specs) == len(nodes):
            for spec, node in zip(specs, nodes, strict=True):
                if isinstance(node, fx.Node):
                    spec.arg = replace(spec.arg, name=node.name)


def _as_called(given: Any, flat: tuple[Any, ...]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    """The arguments and keywords that the model's own `forward` would take."""
    if isinstance(given, ExportedProgram):
        structure = given.call_spec.in_spec
    else:
        structure = getattr(given, "_in_spec", None)
    if structure is None or structure.num_leaves != len(flat):
        return flat, {}
    whole = pytree.tree_unflatten(flat, structure)
    if len(whole) == 2 and isinstance(whole[0], tuple) and isinstance(whole[1], dict):
        return whole[0], whole[1]
    return tuple(whole), {}


def _take_by_position(given: Any, args: tuple[Any, ...]) -> None:
    """An export insists on the keywords of its example, and a tuple of inputs has none."""
    structure = pytree.tree_structure((args, {}))
    if isinstance(given, ExportedProgram):
        signature = given.module_call_graph[0].signature
        assert signature is not None
        signature.in_spec = structure
    else:
        codegen = given.graph._codegen
        codegen.pytree_info = codegen.pytree_info._replace(in_spec=structure)
        given.recompile()
