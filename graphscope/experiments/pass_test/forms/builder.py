"""Builds a program with ExecuTorch's ProgramBuilder, which takes the ops of any of its dialects."""

import operator
from typing import Any

import torch
from torch import fx
from torch.export.graph_signature import OutputKind

from graphscope.experiments.pass_test.forms.inference import fake_mode, shape_env
from graphscope.experiments.pass_test.forms.parts import Built, Parts
from graphscope.experiments.pass_test.header import UnfitFormError
from graphscope.experiments.pass_test.spelling import quoted
from graphscope.experiments.pass_test.variant import DYNAMIC_SIZES

PROGRAM_BUILDER = "executorch.backends.test.program_builder"


def with_builder(parts: Parts) -> Built:
    small, header = parts.small, parts.header
    if not all(torch.is_tensor(value) for value in small.values.values()):
        raise UnfitFormError("ProgramBuilder takes only tensors as inputs")
    mode = ""
    if DYNAMIC_SIZES in parts.variant.details:
        made = fake_mode(header, shape_env=shape_env(header), allow_non_fake_inputs="True")
        mode = f"fake_tensor_mode={made}"
    lines = [
        *parts.input_lines(small.inputs),
        f"builder = {header.member(PROGRAM_BUILDER, 'ProgramBuilder')}({mode})",
    ]
    for node in small.nodes:
        if node.op != "output":
            lines.append(f"{parts.name(node)} = {_call(parts, node)}")
    lines += parts.meta_lines(small.nodes, ".node")
    lines.append(parts.spell.call("builder.output", _outputs(parts), {}))
    lines.append("program = builder.get_program()")
    return Built(lines, attributes={node: parts.label(node) for node in small.weights})


def _call(parts: Parts, node: fx.Node) -> str:
    spell, small = parts.spell, parts.small
    if node.target is operator.getitem:
        return spell.call("builder.call_getitem", node.args, {})
    if node.op == "call_function":
        kwargs = [dict(node.kwargs)] if node.kwargs else []
        return spell.call("builder.call_operator", [node.target, node.args, *kwargs], {})
    if node.op != "placeholder":
        raise UnfitFormError(f"ProgramBuilder has no {node.op}")
    label = quoted(parts.label(node))
    if node in small.inputs:
        return f"builder.placeholder({label}, {parts.examples}[{small.inputs.index(node)}])"
    kind = small.weights[node].spec.kind
    return f"builder.placeholder({label}, {parts.weight(node)}, {spell(kind)})"


def _outputs(parts: Parts) -> list[Any]:
    small = parts.small
    if not small.mutations:
        return [small.outputs]
    others = len(small.outputs) - len(small.mutations)
    kinds = [write.spec.kind for write in small.mutations]
    targets = [parts.label(small.mutated_by(write)) for write in small.mutations]
    return [small.outputs, kinds + [OutputKind.USER_OUTPUT] * others, targets + [None] * others]
