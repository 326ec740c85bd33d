"""Writes the graph as an `nn.Module`, which the test traces or exports. That reads best."""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx, nn
from torch._ops import OpOverload

from graphscope.execute import operators
from graphscope.experiments.pass_test.forms.inference import inference_lines
from graphscope.experiments.pass_test.forms.parts import Built, Parts
from graphscope.experiments.pass_test.header import UnfitFormError, UnwritableError
from graphscope.experiments.pass_test.spelling import Code, quoted
from graphscope.experiments.pass_test.variant import DYNAMIC_SIZES
from graphscope.experiments.shrink.source import indented

_SIGNS = {operator.add: "+", operator.sub: "-", operator.mul: "*", operator.truediv: "/"}


def traced(parts: Parts) -> Built:
    built = _model(parts)
    built.lines.append("module = torch.fx.symbolic_trace(Model())")
    built.lines += inference_lines(parts, has_attributes=bool(built.attributes))
    return built


def exported_module(parts: Parts) -> Built:
    built = _model(parts)
    program = _export(parts)
    if DYNAMIC_SIZES in parts.variant.details:
        built.lines.append(f"program = {program}")
        program = "program"
    built.lines.append(f"module = {program}.module(check_guards=False)")
    return built


def exported(parts: Parts) -> Built:
    built, small = _model(parts), parts.small
    built.lines.append(f"program = {_export(parts)}")
    if small.is_in_a_dialect:
        to_edge = parts.header.member("executorch.exir", "to_edge")
        targets = dict.fromkeys(operators.unwrapped(node.target) for node in small.ops)
        options = ""
        if kept := [target for target in targets if _is_beyond_core(target)]:
            config = parts.header.member("executorch.exir", "EdgeCompileConfig")
            settings = {"_check_ir_validity": False, "preserve_ops": kept}
            built.lines.append(f"config = {parts.spell.call(config, (), settings)}")
            options = ", compile_config=config"
        built.lines.append(f"program = {to_edge}(program{options}).exported_program()")
    elif small.mutations:
        built.lines.append("program = program.run_decompositions({})")
    return built


def _is_beyond_core(target: Any) -> bool:
    """Whether `to_edge` might take it apart."""
    if not isinstance(target, OpOverload) or target.namespace != "aten":
        return False
    return torch.Tag.core not in target.tags and not target._opname.endswith("_copy")


def _export(parts: Parts) -> str:
    if DYNAMIC_SIZES not in parts.variant.details:
        return "torch.export.export(Model(), inputs)"
    shapes = parts.spell(tuple(_dynamic_axes(node) for node in parts.small.inputs))
    return f"torch.export.export(Model(), {parts.examples}, dynamic_shapes={shapes})"


def _dynamic_axes(node: fx.Node) -> dict[int, Code] | None:
    shape = getattr(node.meta.get("val"), "shape", ())
    axes = [axis for axis, size in enumerate(shape) if isinstance(size, torch.SymInt)]
    return {axis: Code("torch.export.Dim.AUTO") for axis in axes} or None


def _model(parts: Parts) -> Built:
    small = parts.small
    if any(parts.meant_meta(node) for node in small.nodes):
        raise UnfitFormError("a model has no place for the meta of its nodes")
    writer = _ModelWriter(parts)
    forward = writer.function("forward", small.nodes, ["self"])
    lines = ["class Model(torch.nn.Module):"]
    if writer.members:
        body = ["super().__init__()", *writer.members]
        lines += indented(["def __init__(self):", *indented(body), ""])
    lines += indented(forward)
    return Built(parts.input_lines(small.inputs), lines, attributes=writer.attributes)


class _ModelWriter:
    def __init__(self, parts: Parts) -> None:
        self.members: list[str] = []
        """The lines of the constructor."""
        self.attributes: dict[fx.Node, str] = {}
        self._parts = parts
        self._spell = parts.spell

    def function(self, name: str, nodes: list[fx.Node], parameters: list[str]) -> list[str]:
        parts = self._parts
        body: list[str] = []
        for node in nodes:
            if node.op == "output":
                body += self._ending(node, body)
                continue
            variable = parts.name(node)
            if node.op.startswith("call_"):
                body.append(f"{variable} = {self._call(node)}" if node.users else self._call(node))
            elif node.op == "placeholder" and node not in parts.small.weights:
                parameters.append(variable)
            elif isinstance(parts.held_by(node), fx.GraphModule):
                branch = parts.held_by(node).graph
                body += [*self.function(variable, list(branch.nodes), []), ""]
            else:
                self._spell.nodes[node] = self._member(node)
        return [f"def {name}({', '.join(parameters)}):", *indented(body)]

    def _ending(self, output: fx.Node, body: list[str]) -> Iterator[str]:
        """It may take the last line out of `body`, to return that at once."""
        small, spell = self._parts.small, self._spell
        results = output.args[0]
        if output in small.nodes and small.mutations:
            for write in small.mutations:
                yield f"{spell(small.mutated_by(write))}.copy_({spell(write.node)})"
            results = tuple(small.outputs[len(small.mutations) :])
        elif isinstance(results, fx.Node) and body and body[-1].startswith(f"{spell(results)} = "):
            yield f"return {body.pop().partition(' = ')[2]}"
            return
        yield f"return {spell(results)}"

    def _member(self, node: fx.Node) -> str:
        for other, known in self.attributes.items():
            if other.graph is node.graph and other.target == node.target:
                return f"self.{known}"
        parts, name = self._parts, self._spell.nodes[node]
        if hasattr(nn.Module, name):
            name = parts.header.variable(name)
        self.attributes[node] = name
        value = parts.held_by(node)
        if isinstance(value, nn.Module):
            self.members += parts.layer_lines(f"self.{name}", node)
        elif torch.is_tensor(value) and not isinstance(value, nn.Parameter):
            self.members.append(f"self.register_buffer({quoted(name)}, {parts.weight(node)})")
        else:
            self.members.append(f"self.{name} = {parts.weight(node)}")
        return f"self.{name}"

    def _call(self, node: fx.Node) -> str:
        spell, args = self._spell, node.args
        if node.op == "call_module":
            return spell.call(self._member(node), args, node.kwargs)
        if node.op == "call_method":
            if not str(node.target).isidentifier():
                raise UnwritableError(f"{node.target!r} is no name of a method")
            return spell.call(f"{spell(args[0])}.{node.target}", args[1:], node.kwargs)
        if node.target is operator.getitem and type(args[1]) is int:
            return f"{spell(args[0])}[{args[1]}]"
        if node.target in _SIGNS:
            return f"{spell(args[0])} {_SIGNS[node.target]} {spell(args[1])}"
        return spell.call(spell(operators.unwrapped(node.target)), args, node.kwargs)
