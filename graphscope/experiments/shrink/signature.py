"""Gives the cut of a program's graph the signature, the weights and the examples of a program."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import fx
from torch.export import ExportedProgram, ModuleCallEntry, ModuleCallSignature
from torch.export import graph_signature as specs
from torch.export.graph_signature import InputKind, InputSpec, OutputKind, OutputSpec
from torch.utils import _pytree as pytree

from graphscope.execute.weights import assign, weights_of


@dataclass(frozen=True, eq=False)
class LiftedWeight:
    spec: InputSpec
    value: Any


@dataclass(frozen=True, eq=False)
class Write:
    """An output that stands for a mutation."""

    node: fx.Node
    spec: OutputSpec


def lifted_weights(
    program: ExportedProgram, placeholders: Sequence[fx.Node]
) -> dict[fx.Node, LiftedWeight]:
    """The placeholders may be those of a later graph than the program's own."""
    by_target = {spec.target: spec for spec in program.graph_signature.input_specs}
    by_name = {spec.arg.name: spec for spec in program.graph_signature.input_specs}
    lifted = {}
    for node, weight in zip(placeholders, assign(placeholders, [weights_of(program)]), strict=True):
        if weight is not None and (spec := by_name.get(node.name) or by_target.get(weight.name)):
            named = replace(spec, arg=replace(spec.arg, name=node.name))
            lifted[node] = LiftedWeight(named, weight.value)
    return lifted


def outputs_of(graph: fx.Graph) -> list[Any]:
    return pytree.tree_leaves(graph.output_node().args[0])


def writes(
    program: ExportedProgram | None, graph: fx.Graph, calls: Collection[fx.Node]
) -> list[Write]:
    """The program's mutations whose new value is one of `calls`."""
    if program is None:
        return []
    found = []
    for node, spec in zip(outputs_of(graph), program.graph_signature.output_specs, strict=False):
        if spec.kind.name.endswith("_MUTATION") and node in calls:
            found.append(Write(node, replace(spec, arg=specs.TensorArgument(node.name))))
    return found


def program_of(
    whole: ExportedProgram,
    module: fx.GraphModule,
    weights: Sequence[LiftedWeight],
    mutations: Sequence[OutputSpec],
    inputs: tuple[Any, ...],
) -> ExportedProgram:
    """`weights` are for the module's first placeholders, and `mutations` for its first outputs."""
    given = module.graph.find_nodes(op="placeholder")[len(weights) :]
    results = outputs_of(module.graph)[len(mutations) :]
    input_specs = [copy.deepcopy(weight.spec) for weight in weights]
    input_specs += [InputSpec(InputKind.USER_INPUT, _argument(node), None) for node in given]
    output_specs = [OutputSpec(OutputKind.USER_OUTPUT, _argument(node), None) for node in results]
    call = ModuleCallSignature(
        inputs=[],
        outputs=[],
        in_spec=pytree.tree_structure(((0,) * len(given), {})),
        out_spec=pytree.tree_structure((0,) * len(results)),
        forward_arg_names=[node.name for node in given],
    )
    # The constructor verifies the dialect, which a graph in the middle of a backend has left.
    program = copy.copy(whole)
    program._graph_module = module
    program._graph_signature = specs.ExportGraphSignature(input_specs, [*mutations, *output_specs])
    program._state_dict = _values_in(whole.state_dict, weights)
    program._constants = _values_in(whole.constants, weights)
    program._module_call_graph = [ModuleCallEntry("", call)]
    program._example_inputs = (inputs, {})
    program._guards_code = []
    return program


def _values_in(store: Collection[str], weights: Sequence[LiftedWeight]) -> dict[str, Any]:
    named = {weight.spec.target: weight.value for weight in weights}
    return {name: named[name] for name in store if name in named}


def _argument(node: fx.Node) -> Any:
    value = node.meta.get("val")
    if isinstance(value, bool | torch.SymBool):
        return specs.SymBoolArgument(node.name)
    if isinstance(value, int | torch.SymInt):
        return specs.SymIntArgument(node.name)
    if isinstance(value, float | torch.SymFloat):
        return specs.SymFloatArgument(node.name)
    return specs.TensorArgument(node.name)
