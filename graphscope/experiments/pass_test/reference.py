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
from graphscope.model import Step
from graphscope.plugins.registry import backends

_CLASS = ["class Reference(torch.fx.Interpreter):", "    def run_node(self, node):"]
_WITH_ACTIVATIONS = """\
value = super().run_node(node)
limits = node.meta.get({key})
return value.clamp(limits.output_min, limits.output_max) if limits else value"""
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
    carried, source = _keys_in(step), _source_of(pass_)
    for backend in backends():
        keys = {record.side: record.key for record in backend.quant_meta if record.emulated}
        if len(keys) == 2:
            may_fold = small.quantizes and _has(source, keys["input"])
            if may_fold or not carried.isdisjoint(keys.values()):
                names = {side: quoted(key) for side, key in keys.items()}
                return _with_body(_WITH_QUANT_ARGS.format(**names))
    for key in meta.activation_keys():
        if key in carried or _has(source, key):
            return _with_body(_WITH_ACTIVATIONS.format(key=quoted(key)))
    return []


def _with_body(body: str) -> list[str]:
    return [*_CLASS, *(f"        {line}" for line in body.split("\n"))]


def _keys_in(step: Step) -> set[str]:
    keys: set[str] = set()
    graphs = [graph for graph in (step.before, step.after) if graph is not None]
    for graph in graphs:
        for _, node in graph.walk():
            if node.op.startswith("call_"):
                keys.update(key for key, value in node.meta.items() if value)
    return keys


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
