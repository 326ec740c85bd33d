"""Finds the module in which each item is drawn."""

import re
from collections.abc import Iterable, Mapping
from typing import TypeAlias

from graphscope.analysis.quant import quant_op
from graphscope.drawing.scene.inlining import users_of
from graphscope.drawing.scene.union import Item
from graphscope.model import Node

Module: TypeAlias = tuple[str, ...]
DrawnModules: TypeAlias = Mapping[Item, Module]

_NUMBERED = re.compile(r"(?P<stem>|.*[._]|.*[A-Za-z]{2})[0-9]+", re.DOTALL)


def series_of(name: str) -> str | None:
    """What like modules have in common: `layers.` for `layers.7`, and nothing for `conv_3x3`."""
    if not name[-1:].isdigit():
        return None
    match = _NUMBERED.fullmatch(name)
    return match["stem"] if match else None


def common(modules: Iterable[Module]) -> Module:
    """The innermost module that holds them all."""
    shared = []
    for names in zip(*set(modules), strict=False):
        if len(set(names)) > 1:
            break
        shared.append(names[0])
    return tuple(shared)


def drawn_modules(items: list[Item]) -> DrawnModules:
    """A node that a tool inserted has no module, and goes where all its neighbours are."""
    modules = {item: item.node.module for item in items}
    without_module = []
    for item in items:
        node = item.node
        levels = item.levels()
        if levels and levels[0].graph.lowered:
            ops = [inner for inner in levels[0].graph.nodes if inner.op == "call_function"]
            modules[item] = common(op.module for op in ops if op.module)
        elif node.op == "output" or is_input(node):
            modules[item] = ()
        elif _lacks_module(node):
            without_module.append(item)
        elif is_getitem(node) and len(item.inputs) == 1:
            modules[item] = modules[item.inputs[0].source]
    if without_module and any(modules.values()):
        _put_among_neighbours(without_module, modules, users_of(items))
    return modules


def is_input(node: Node) -> bool:
    return node.op == "placeholder" and node.constant is None


def is_getitem(node: Node) -> bool:
    return node.target == "operator.getitem"


def _lacks_module(node: Node) -> bool:
    if node.constant:
        return True
    if node.module:
        return False
    # A second export puts every quantize and dequantize in the root module.
    return "nn_module_stack" not in node.meta or quant_op(node) is not None


def _put_among_neighbours(
    items: list[Item], modules: dict[Item, Module], users: dict[Item, list[Item]]
) -> None:
    """Goes down to learn what feeds each item, and then up to take in what reads it."""
    feeding: dict[Item, Module | None] = {}
    for item in items:
        of_sources = [feeding.get(link.source, modules[link.source]) for link in item.inputs]
        known = [module for module in of_sources if module is not None]
        feeding[item] = common(known) if known else None
    for item in reversed(items):
        above = feeding[item]
        below = [modules[user] for user in users.get(item, ())]
        if above is None:
            modules[item] = common(below)
        elif is_getitem(item.node):
            # A delegate's results belong with it, wherever they go.
            modules[item] = above
        else:
            modules[item] = common([above, *below])
