"""Shows a method's instructions as a graph, in the order in which the file lists them."""

import re
from collections import Counter
from collections.abc import Callable

from graphscope.formats.pte.flow import Flow
from graphscope.formats.pte.places import Places
from graphscope.formats.pte.program import Call, PteDelegate, PteMethod, Tensor, ValueList
from graphscope.model import (
    EMPTY,
    Constant,
    FrozenDict,
    Graph,
    Lowered,
    Node,
    Operator,
    OtherType,
    Plain,
    Ref,
    TensorType,
    TupleType,
    ValueType,
)
from graphscope.model.pte import DELEGATE, JUMP, KERNEL

_CALL_DELEGATE = Operator("executorch_call_delegate", "higher_order")
_GETITEM = Operator("operator.getitem", "python")
_VIEW = Operator("memory.view", "python")


def graph_of(
    method: PteMethod, flow: Flow, prefix: str, lowered: Callable[[PteDelegate], Lowered]
) -> tuple[Graph, Places]:
    """`prefix` begins the paths of the method's nodes."""
    builder = _Builder(method, flow)
    calls = [builder.call(number) for number in range(len(method.calls))]
    results = tuple(map(builder.read, method.outputs))
    output = Node(str(builder.name("output")), "output", "output", (results,))
    delegates = {call.index: _attribute(call) for call in method.calls if call.kind == DELEGATE}
    subgraphs = {
        name: Graph(
            (Node("output", "output", "output", ((),)),), lowered=lowered(method.delegates[n])
        )
        for n, name in delegates.items()
    }
    graph = Graph((*builder.inputs, *builder.body, output), subgraphs=FrozenDict(subgraphs))
    return graph, Places(
        [prefix + name for name in calls],
        {number: prefix + name for number, name in builder.given.items()},
        {number: prefix + name for number, name in delegates.items()},
        prefix + output.name,
    )


def _attribute(call: Call) -> str:
    return f"lowered_module_{call.index}"


class _Builder:
    def __init__(self, method: PteMethod, flow: Flow) -> None:
        self._method, self._flow = method, flow
        self.inputs: list[Node] = []
        self.body: list[Node] = []
        self.given: dict[int, Ref] = {}
        """The values that no instruction makes."""
        self._latest: dict[int, Ref] = {}
        """For each value, the last node that wrote it."""
        self._names: Counter[str] = Counter()
        for position, number in enumerate(method.inputs):
            self._input(number, f"input_{position}", None)

    def name(self, wanted: str) -> Ref:
        stem = name = re.sub(r"\W+", "_", wanted) or "_"
        while name in self._names:
            name = f"{stem}_{self._names[stem]}"
            self._names[stem] += 1
        self._names[name] = 1
        return Ref(name)

    def read(self, number: int) -> Plain:
        if number < 0 or number in self._latest:
            return self._latest.get(number)
        value = self._method.values[number]
        if isinstance(value, ValueList):
            return tuple(map(self.read, value.items))
        if not isinstance(value, Tensor):
            return value
        if (base := self._flow.bases.get(number)) is not None:
            args = self.read(base), value.shape
            self._latest[number] = self._add("view", _VIEW.name, _VIEW, args, _type(value))
        elif value.place or value.data or value.external or value.bytes:
            state = bool(value.place) or not (value.data or value.external)
            name = value.name or (f"buffer {number}" if state else f"constant {value.data}")
            kind = "buffer" if state else "tensor"
            self._input(number, name, Constant(kind, name, _type(value), value.bytes, state))  # type: ignore[arg-type]
        return self._latest.get(number)

    def call(self, position: int) -> Ref:
        call, results = self._method.calls[position], self._flow.results[position]
        fresh = set(results) - self._latest.keys()
        # A kernel's result comes last, and is among its arguments too if it is written into one.
        given = call.args[:-1] if call.kind == KERNEL and call.args[-1:] == results else call.args
        args = tuple(self.read(n) for n in given if not self._is_result(n, fresh))
        types = tuple(map(self._type_of, results))
        type_ = TupleType(types) if len(types) > 1 else next(iter(types), None)
        if call.kind == KERNEL:
            target = call.operator.replace("::", ".")
            operator = Operator(".".join(target.split(".")[:2]), "out")
        elif call.kind == DELEGATE:
            target, operator = _CALL_DELEGATE.name, _CALL_DELEGATE
            self.body.append(
                Node(str(held := self.name(_attribute(call))), "get_attr", _attribute(call))
            )
            args = held, *args
        else:
            target = "jump_if_false" if call.kind == JUMP else call.kind
            operator = Operator(target, "python")
            args = (*args, call.index) if call.kind == JUMP else args
        meta: FrozenDict[Plain] = FrozenDict(instruction=position)
        name = self._add(operator.name, target, operator, args, type_, meta)
        for index, number in enumerate(results):
            self._latest[number] = (
                self._add("getitem", _GETITEM.name, _GETITEM, (name, index), types[index])
                if len(results) > 1
                else name
            )
        return name

    def _is_result(self, number: int, fresh: set[int]) -> bool:
        items = list(self._method.spread((number,)))
        return bool(items) and fresh.issuperset(items)

    def _add(
        self,
        stem: str,
        target: str,
        operator: Operator,
        args: tuple[Plain, ...],
        type_: ValueType | None,
        meta: FrozenDict[Plain] = EMPTY,
    ) -> Ref:
        name = self.name(stem)
        self.body.append(
            Node(str(name), "call_function", target, args, EMPTY, operator, type_, meta)
        )
        return name

    def _input(self, number: int, wanted: str, constant: Constant | None) -> None:
        name = self._latest[number] = self.given[number] = self.name(wanted)
        type_ = self._type_of(number)
        self.inputs.append(Node(str(name), "placeholder", str(name), type=type_, constant=constant))

    def _type_of(self, number: int) -> ValueType:
        value = self._method.values[number]
        return _type(value) if isinstance(value, Tensor) else OtherType(type(value).__name__)


def _type(tensor: Tensor) -> TensorType:
    plain = tensor.dim_order == tuple(range(len(tensor.dim_order)))
    return TensorType(tensor.dtype, tensor.shape, None if plain else tensor.dim_order)
