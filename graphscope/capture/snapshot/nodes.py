"""Reads nodes, and gives the same object for equal ones so that snapshots share it."""

from collections.abc import Hashable, Iterable
from typing import Any, TypeAlias

from torch import fx

from graphscope.capture.snapshot.meta import Meta
from graphscope.capture.snapshot.operators import DESCRIBED, describe, describe_method
from graphscope.capture.snapshot.plain import plain_argument
from graphscope.model import EMPTY, Constant, FrozenDict, Node, Operator, Plain

Outside: TypeAlias = tuple[Constant | None, str | None]
"""What a node stands for outside its graph: a constant, or an object of this class."""
NOTHING: Outside = None, None


class NodeReader:
    def __init__(self) -> None:
        self._nodes: dict[Hashable, Node] = {}
        self._arguments: dict[str, tuple[Plain, ...]] = {}

    def read(
        self, nodes: Iterable[fx.Node], metas: Iterable[Meta], outsides: Iterable[Outside]
    ) -> list[Node]:
        found, known = [], self._nodes
        for node, meta, (constant, variant) in zip(nodes, metas, outsides, strict=True):
            op, target, kwargs = node.op, node.target, node._kwargs
            called: Operator | None = None
            if op == "call_function":
                target, called = DESCRIBED.get(id(target)) or describe(target)
                variant = called.dialect
            try:
                # As text, because comparing arguments would confuse 1 with 1.0, and add guards.
                args, named = repr(node._args), repr(kwargs) if kwargs else ""
            except Exception:  # noqa: BLE001
                args, named = repr(plain_argument(node._args)), repr(plain_argument(kwargs))
            key = node.name, op, target, variant, args, named, id(meta), id(constant)
            if (read := known.get(key)) is None:
                if op == "call_method":
                    called = describe_method(str(target))
                elif op == "call_module":
                    called = Operator(str(variant), "module")
                read = known[key] = Node(
                    node.name,
                    op,
                    str(target),
                    self._positional(node._args, args),
                    FrozenDict({k: plain_argument(v) for k, v in kwargs.items()})
                    if kwargs
                    else EMPTY,
                    called,
                    meta.type,
                    meta.values,
                    meta.tag,
                    constant,
                    meta.module,
                    meta.source,
                )
            found.append(read)
        return found

    def _positional(self, args: tuple[Any, ...], text: str) -> tuple[Plain, ...]:
        if (read := self._arguments.get(text)) is None:
            read = tuple(map(plain_argument, args))
            if "..." not in text:  # Tensors that are printed in part may differ in the rest.
                self._arguments[text] = read
        return read
