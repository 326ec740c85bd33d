"""Reads nodes, and gives the same object for equal ones so that snapshots share it."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from torch import fx

from graphscope.capture.snapshot.meta import Meta
from graphscope.capture.snapshot.operators import describe, describe_method
from graphscope.capture.snapshot.plain import plain_argument
from graphscope.model import EMPTY, Constant, FrozenDict, Node, Operator, Plain
from graphscope.model.backend import quant_meta_in
from graphscope.plugins.installed import installed_quant_meta


class Outside(NamedTuple):
    """What an input or an attribute stands for outside its graph."""

    constant: Constant | None = None
    class_name: str | None = None
    """The class of an attribute."""


NOTHING = Outside()


class NodeReader:
    def __init__(self) -> None:
        self._nodes: dict[Hashable, Node] = {}
        self._arguments: dict[str, tuple[Plain, ...]] = {}
        """By their printed form."""
        self._quant_meta = installed_quant_meta()

    def read(
        self, nodes: Iterable[fx.Node], metas: Iterable[Meta], outsides: Iterable[Outside]
    ) -> list[Node]:
        found = []
        for node, meta, outside in zip(nodes, metas, outsides, strict=True):
            op = node.op
            target: Any = node.target
            variant: str | None = outside.class_name
            if op == "call_function":
                target, called = describe(target)
                variant = called.dialect
            # As text, because comparing arguments would confuse 1 with 1.0, and add guards.
            try:
                args = repr(node._args)
                kwargs = repr(node._kwargs) if node._kwargs else ""
            except Exception:  # noqa: BLE001
                args = repr(plain_argument(node._args))
                kwargs = repr(plain_argument(node._kwargs))
            key = node.name, op, target, variant, args, kwargs, id(meta), id(outside.constant)
            read = self._nodes.get(key)
            if read is None:
                read = self._nodes[key] = self._new_node(node, str(target), args, meta, outside)
            found.append(read)
        return found

    def _new_node(
        self, node: fx.Node, target: str, printed_args: str, meta: Meta, outside: Outside
    ) -> Node:
        kwargs = {name: plain_argument(value) for name, value in node._kwargs.items()}
        return Node(
            name=node.name,
            op=node.op,
            target=target,
            args=self._shared_args(node._args, printed_args),
            kwargs=FrozenDict(kwargs) if kwargs else EMPTY,
            operator=_operator_of(node, outside),
            type=meta.type,
            meta=meta.values,
            tag=meta.tag,
            constant=outside.constant,
            module=meta.module,
            source=meta.source,
            quant_meta=quant_meta_in(meta.values, self._quant_meta),
        )

    def _shared_args(self, args: tuple[Any, ...], printed: str) -> tuple[Plain, ...]:
        read = self._arguments.get(printed)
        if read is None:
            read = tuple(map(plain_argument, args))
            if "..." not in printed:  # Tensors that are printed in part may differ in the rest.
                self._arguments[printed] = read
        return read


def _operator_of(node: fx.Node, outside: Outside) -> Operator | None:
    if node.op == "call_function":
        return describe(node.target).operator
    if node.op == "call_method":
        return describe_method(str(node.target))
    if node.op == "call_module":
        return Operator(str(outside.class_name), "module")
    return None
