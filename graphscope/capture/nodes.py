"""Reads single nodes, and gives the same object for equal ones so that snapshots share it."""

import operator
from collections.abc import Hashable

from torch import fx
from torch.fx.node import map_arg

from graphscope.capture.meta import Meta
from graphscope.capture.operators import describe, describe_method
from graphscope.capture.plain import plain_argument
from graphscope.model import EMPTY, Constant, FrozenDict, Node, Operator

_name_of = operator.attrgetter("name")


class NodeReader:
    def __init__(self) -> None:
        self._nodes: dict[Hashable, Node] = {}

    def read(
        self, node: fx.Node, meta: Meta, constant: Constant | None, module_class: str | None
    ) -> Node:
        op, target, args, kwargs = node.op, node.target, node._args, node._kwargs
        called: Operator | None = None
        if op == "call_function":
            target, called = describe(target)
        try:
            # As text, because comparing live arguments would confuse 1 with 1.0, and add guards.
            given = (args, kwargs) if kwargs else args
            arguments = repr(map_arg(given, _name_of)) if given else ""
        except Exception:  # noqa: BLE001
            arguments = repr(plain_argument((args, kwargs)))
        dialect = called.dialect if called else module_class
        key = node.name, op, target, dialect, arguments, meta, id(constant)
        known = self._nodes.get(key)
        if known is not None:
            return known
        if op == "call_method":
            called = describe_method(str(target))
        elif op == "call_module":
            called = Operator(str(module_class), "module")
        known = self._nodes[key] = Node(
            node.name,
            op,
            str(target),
            tuple(map(plain_argument, args)),
            FrozenDict({k: plain_argument(v) for k, v in kwargs.items()}) if kwargs else EMPTY,
            called,
            meta.type,
            meta.values,
            meta.tag,
            constant,
            meta.module,
            meta.source,
        )
        return known
