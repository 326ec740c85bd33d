"""What a test must know of meta: the keys that count, and an interpreter for a backend's own."""

import inspect
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from graphscope.analysis.diff.fields import BOOKKEEPING
from graphscope.execute import meta
from graphscope.experiments.pass_test.small_graph import SmallGraph
from graphscope.experiments.pass_test.spelling import quoted
from graphscope.experiments.shrink.source import indented
from graphscope.model import Node, Step
from graphscope.plugins.registry import backends

_CLASS = "class Reference(torch.fx.Interpreter):"
_KERNELS = {
    "tosa.ADD.default": "torch.add",
    "tosa.CONCAT.default": "lambda tensors, axis: torch.cat(tensors, axis)",
    "tosa.CONST_SHAPE.default": "list",
    "tosa.RESHAPE.default": "torch.reshape",
    "tosa.SUB.default": "torch.sub",
    "tosa.TABLE.default": "lambda x, table: table[x.long() + 128]",
    "tosa.TILE.default": "torch.tile",
    "tosa.TRANSPOSE.default": "torch.permute",
}
"""For ops that a backend gives no kernel, and that fit in a line. The table is that of int8."""
_WITH_ACTIVATIONS = """\
value = super().run_node(node)
limits = node.meta.get({key})
return value.clamp(float(limits.output_min), float(limits.output_max)) if limits else value"""
_WITH_QUANT_ARGS = """\
given, made = node.meta.get({input}), node.meta.get({output})
if not given or not made or "aten." not in str(node.target) or "_copy" in str(node.target):
    return super().run_node(node)
args, kwargs = self.fetch_args_kwargs_from_env(node)
args = [given[i].dequantize_value(x) if i in given else x for i, x in enumerate(args)]
return made[0].quantize_value(node.target(*args, **kwargs))"""


def meant_keys(small: SmallGraph, pass_: Any) -> frozenset[str]:
    """Those that a backend declares, and those that the source of the pass has.

    The fault may show without them, but the fixed pass may read what the wrong one never reached.
    """
    declared = {*meta.quant_keys(), *meta.meaningful_keys(), *meta.activation_keys()}
    source = _source_of(pass_)
    carried = {key for node in small.nodes for key in node.meta if isinstance(key, str)}
    return frozenset(declared | {key for key in carried - BOOKKEEPING if _has(source, key)})


def reference_class(small: SmallGraph, step: Step, pass_: Any) -> list[str]:
    """Empty if PyTorch runs both graphs as they are meant.

    A wrong pass may fail to set the very key that the right one sets. So a key also counts if the
    source of the pass has it.
    """
    body = _body_of_run_node(small, _keys_in(step), _source_of(pass_))
    methods = [["def run_node(self, node):", *indented(body.split("\n"))]] if body else []
    targets = sorted({node.target for node in _calls_in(step)}.intersection(_KERNELS))
    if targets:
        entries = ", ".join(f"{quoted(target)}: {_KERNELS[target]}" for target in targets)
        lines = [f"kernels = {{{entries}}}"]
        lines.append("return kernels.get(target.__name__, target)(*args, **kwargs)")
        methods.append(["def call_function(self, target, args, kwargs):", *indented(lines)])
    if not methods:
        return []
    lines = [line for method in methods for line in (*method, "")]
    return [_CLASS, *indented(lines[:-1])]


def _body_of_run_node(small: SmallGraph, carried: set[str], source: str) -> str | None:
    for backend in backends():
        keys = {record.side: record.key for record in backend.quant_meta if record.emulated}
        if len(keys) == 2:
            may_fold = small.quantizes and _has(source, keys["input"])
            if may_fold or not carried.isdisjoint(keys.values()):
                names = {side: quoted(key) for side, key in keys.items()}
                return _WITH_QUANT_ARGS.format(**names)
    for key in meta.activation_keys():
        if key in carried or _has(source, key):
            return _WITH_ACTIVATIONS.format(key=quoted(key))
    return None


def _calls_in(step: Step) -> list[Node]:
    graphs = [graph for graph in (step.before, step.after) if graph is not None]
    return [node for graph in graphs for _, node in graph.walk() if node.op.startswith("call_")]


def _keys_in(step: Step) -> set[str]:
    return {key for node in _calls_in(step) for key, value in node.meta.items() if value}


def _has(source: str, key: str) -> bool:
    return f'"{key}"' in source or f"'{key}'" in source


def _source_of(pass_: Any) -> str:
    definitions = [pass_] if inspect.isroutine(pass_) else type(pass_).__mro__
    return "\n".join(text for definition in definitions for text in _texts_of(definition))


def _texts_of(definition: Any) -> Iterator[str]:
    """Its module's source, and the texts that the module has imported. A notebook has no source."""
    module = sys.modules.get(getattr(definition, "__module__", ""))
    members = {**getattr(module, "__dict__", {}), **getattr(definition, "__dict__", {})}
    yield from (repr(value) for value in members.values() if type(value) is str)
    functions = [value for value in members.values() if inspect.isfunction(value)]
    has_file = getattr(module, "__file__", None) is not None
    for part in [module] if has_file else functions:
        with suppress(OSError, TypeError):
            yield inspect.getsource(part)  # type: ignore[arg-type]
