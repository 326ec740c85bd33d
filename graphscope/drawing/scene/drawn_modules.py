"""Finds the module in which each item is drawn."""

import re
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import TypeAlias

from graphscope.analysis.quant import quant_op
from graphscope.drawing.scene.inlining import users_of
from graphscope.drawing.scene.union import Item

Module: TypeAlias = tuple[str, ...]
DrawnModules: TypeAlias = Mapping[Item, Module]

_NUMBERED = re.compile(r"(|.*[._]|.*[A-Za-z]{2})[0-9]+", re.DOTALL)


def series_of(name: str) -> str | None:
    """What like modules have in common: `layers.` for `layers.7`, and nothing for `conv_3x3`."""
    found = _NUMBERED.fullmatch(name) if name[-1:].isdigit() else None
    return found[1] if found else None


def common(modules: Iterable[Module]) -> Module:
    """The innermost module that holds them all."""
    depths = zip(*set(modules), strict=False)
    return tuple([names[0] for names in takewhile(lambda names: len(set(names)) == 1, depths)])


def drawn_modules(items: list[Item]) -> DrawnModules:
    """A node that a tool inserted has no module, and goes where all its neighbours are."""
    modules = {item: item.node.module for item in items}
    strays = []
    for item in items:
        node = item.node
        levels = item.levels() if item.rows or item.inner else ()
        if levels and levels[0].graph.lowered:
            nodes = levels[0].graph.nodes
            modules[item] = common(n.module for n in nodes if n.module and n.op == "call_function")
        elif node.op == "output" or (node.op == "placeholder" and node.constant is None):
            modules[item] = ()
        elif node.constant or (
            # A second export puts every quantize and dequantize in the root module.
            not node.module and ("nn_module_stack" not in node.meta or quant_op(node))
        ):
            strays.append(item)
        elif node.target == "operator.getitem" and len(item.inputs) == 1:
            modules[item] = modules[item.inputs[0].source]
    if not strays or not any(modules.values()):
        return modules
    users = users_of(items)
    above: dict[Item, Module | None] = {}
    for item in strays:
        found = [above.get(link.source, modules[link.source]) for link in item.inputs]
        known = [module for module in found if module is not None]
        above[item] = common(known) if known else None
    for item in reversed(strays):
        around = [modules[user] for user in users.get(item, ())]
        if (module := above[item]) is not None:
            # A delegate's results belong with it, wherever they go.
            around = [module] if item.node.target == "operator.getitem" else [*around, module]
        modules[item] = common(around)
    return modules
