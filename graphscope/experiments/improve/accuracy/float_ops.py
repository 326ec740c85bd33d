"""The edit that leaves ops in float under any PT2E quantizer.

It takes their observers out after calibration. So every other scale stays as the trials had it,
even one that is shared with such an op, and `convert_pt2e` does all the rest as it always does.
"""

import warnings
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import fx

from graphscope.capture.hooks.intercepting import Intercept
from graphscope.capture.recorder import named_step
from graphscope.experiments.improve.accuracy.same_model import Marks, likest, marks_of
from graphscope.experiments.improve.edit import Edit, Uses, defined_by
from graphscope.model.traits import CHANGES_VALUES

PT2E = "torchao.quantization.pt2e.quantize_pt2e"
STEP = "leave_in_float"

_ANNOTATION = "quantization_annotation"
_ARM_MARK = "_arm_annotation_info"

_CALLS_IN = """\
def calls_in(graph):
    calls = {}
    for node in graph.nodes:
        paths = [path for path, _ in node.meta.get("nn_module_stack", {}).values()]
        calls.setdefault((paths[-1] if paths else "", str(node.target)), []).append(node)
    return calls
"""
_UNANNOTATE = f"""\
def {STEP}(prepared, ops):
    calls, key = calls_in(prepared.graph), "{_ANNOTATION}"
    for module, op, call, count in ops:
        if len(calls.get((module, op), [])) != count:
            raise LookupError(f"the module {{module!r}} no longer has {{count}} of {{op}}")
        calls[module, op][call].meta.pop(key, None)
"""
# Arm's partitioner takes any op with this mark for a quantized one.
_UNMARK = f"""\
        calls[module, op][call].meta.get("custom", {{}}).pop("{_ARM_MARK}", None)
"""
_BYPASS = """\
    # An observer stays only where the op before or after it is still quantized.
    for observer in prepared.graph.find_nodes(op="call_module"):
        for reader in list(observer.users):
            gives, takes = observer.args[0].meta.get(key), reader.meta.get(key)
            if not (gives and gives.output_qspec or takes and takes.input_qspec_map):
                reader.replace_input_with(observer, observer.args[0])
"""
_FOLD = """\
    # After QAT, convert_pt2e folds a batch norm only into a convolution that is quantized.
    from torchao.quantization.pt2e.utils import fold_bn_weights_into_conv_node

    for conv in [calls[module, op][call] for module, op, call, _ in ops if "conv" in op]:
        if str(conv.args[1].target) == "aten.mul.Tensor":
            weight, bias, norm = conv.args[1].args[0], None, conv
            if len(conv.args) > 2 and conv.args[2] is not None:
                bias = conv.args[2].args[0]
            while str(norm.target) != "aten.batch_norm.default":
                (norm,) = norm.users
            conv.args = (conv.args[0], weight, bias, *conv.args[3:])
            fold_bn_weights_into_conv_node(conv, weight, bias, norm, prepared)
"""
_FREEZE = """\
    # to_executorch refuses to write a buffer with a value that needs a gradient.
    for module in prepared.modules():
        for name, weight in list(module.named_parameters(recurse=False)):
            setattr(module, name, type(weight)(weight.detach(), requires_grad=False))
"""
_FINISH = """\
    prepared.graph.eliminate_dead_code()
    prepared.recompile()
"""


class OpName(NamedTuple):
    """It holds in any export of the model, whereas a node's name counts all ops before it."""

    module: str
    op: str
    call: int
    """Among the module's own calls of that op."""
    calls: int
    """How many there are. With one more or less, `call` might mean another."""


@dataclass(frozen=True, eq=False)
class Conversion:
    """One call of `convert_pt2e`."""

    marks: Marks
    ops: Mapping[str, tuple[OpName, ...]]
    """For each node of the converted graph, the ops of the prepared one that it stands for."""
    is_for_arm: bool
    folds_batch_norms: bool
    writes_buffers: bool


class Prepared:
    """The names of a prepared graph's ops, taken before `convert_pt2e` edits it."""

    def __init__(self, prepared: fx.GraphModule) -> None:
        self.graph = prepared.graph
        self._marks = marks_of(prepared)
        self._batch_norms = _count_batch_norms(prepared.graph)
        self._writes_buffers = any(map(_writes_buffer, prepared.graph.nodes))
        names = _names_in(prepared.graph)
        self._ops = {node: [name] for node, name in names.items()}
        for node, name in names.items():
            if (first := _fused_into(node)) is not None:
                self._ops[first].append(name)

    def conversion(self, converted: fx.Graph) -> Conversion:
        # Folding a batch norm after QAT makes new nodes, which get the meta of the old ones.
        by_meta = {id(node.meta): names for node, names in self._ops.items()}
        by_name = {node.name: names for node, names in self._ops.items()}
        ops = {
            node.name: tuple(by_meta.get(id(node.meta)) or by_name.get(node.name, ()))
            for node in converted.nodes
        }
        is_for_arm = any(_ARM_MARK in node.meta.get("custom", ()) for node in converted.nodes)
        folds = _count_batch_norms(converted) < self._batch_norms
        return Conversion(self._marks, ops, is_for_arm, folds, self._writes_buffers)


def _writes_buffer(node: fx.Node) -> bool:
    """Whether it works in place on a stored tensor, or on what may be a view of one."""
    if not isinstance(node.target, torch._ops.OpOverload) or not node.target._schema.is_mutable:
        return False
    while node.all_input_nodes:
        node = node.all_input_nodes[0]
    return node.op == "get_attr"


def _count_batch_norms(graph: fx.Graph) -> int:
    return len(graph.find_nodes(op="call_function", target=torch.ops.aten.batch_norm.default))


def _names_in(graph: fx.Graph) -> dict[fx.Node, OpName]:
    return {
        node: OpName(module, op, call, len(nodes))
        for (module, op), nodes in defined_by(_CALLS_IN)["calls_in"](graph).items()
        for call, node in enumerate(nodes)
    }


def _fused_into(node: fx.Node) -> fx.Node | None:
    """The op whose result this one quantizes for it, as a batch norm does for a convolution."""
    annotation = node.meta.get(_ANNOTATION)
    if not annotation or annotation.input_qspec_map or not annotation.output_qspec:
        return None
    while node.op == "call_function" and node.all_input_nodes:
        node = node.all_input_nodes[0]
        if (annotation := node.meta.get(_ANNOTATION)) and annotation.input_qspec_map:
            return node
    return None


def float_ops_edit(
    in_float: Mapping[Conversion, Sequence[OpName]],
    owners: Mapping[object, str | None],
    given: Collection[str],
    uses: Uses,
) -> Edit:
    """`in_float` has all of the lowering's, in order, and `owners` names the user's own.

    `given` is as `likest` takes it.
    """
    variables: dict[Marks, str] = {}
    parts = []
    for number, (conversion, ops) in enumerate(in_float.items(), 1):
        if ops:
            variables[conversion.marks] = "FLOAT_OPS" if len(owners) == 1 else f"FLOAT_OPS_{number}"
            which = None if len(in_float) == 1 else number
            parts.append(_listing(variables[conversion.marks], ops, which, owners[conversion]))
    unmark = _UNMARK if any(conversion.is_for_arm for conversion in in_float) else ""
    fold = _FOLD if any(conversion.folds_batch_norms for conversion in in_float) else ""
    freeze = _FREEZE if any(conversion.writes_buffers for conversion in in_float) else ""
    function = _UNANNOTATE + unmark + _BYPASS + fold + freeze + _FINISH
    code = "\n\n".join([*parts, _CALLS_IN, function])
    defined = defined_by(code)
    known = [conversion.marks for conversion in in_float]

    def convert(convert_pt2e: Callable[..., Any], model: Any, *args: Any, **kwargs: Any) -> Any:
        present = set(_names_in(model.graph).values())
        found = likest(model, known, given)
        if found in variables and present.issuperset(defined[variables[found]]):
            uses.count += 1
            with named_step(STEP, model, (CHANGES_VALUES,) if _rounds(model) else ()):
                defined[STEP](model, defined[variables[found]])
        elif found is None and any(present.issuperset(defined[own]) for own in variables.values()):
            warn_of_other("weights")
        elif found in variables:
            warn_of_other("ops")
        return convert_pt2e(model, *args, **kwargs)

    return Edit(code, (Intercept(PT2E, "convert_pt2e", convert),), uses)


def _rounds(prepared: fx.GraphModule) -> bool:
    """An observer only looks, but the fake quantize of QAT rounds."""
    return any(hasattr(module, "fake_quant_enabled") for module in prepared.modules())


def _listing(variable: str, ops: Sequence[OpName], which: int | None, name: str | None) -> str:
    lines = [
        f"# Call {STEP}(prepared, {variable}) after calibration, "
        "just before convert_pt2e(prepared)."
    ]
    if which is not None:
        owner = f" for {name!r}, which is" if name else ""
        lines.append(f"# Do that only{owner} in call {which} of convert_pt2e.")
    lines += [
        f"{variable} = [  # A module, an op, which of its calls there, and of how many.",
        *(f"    {tuple(op)!r}," for op in ops),
        "]\n",
    ]
    return "\n".join(lines)


def warn_of_other(what: str) -> None:
    warnings.warn(
        f"graphscope: the fix left a model alone that is like its own but has other {what}. "
        "If it is meant for that model too, paste fix.code.",
        RuntimeWarning,
        stacklevel=2,
    )
