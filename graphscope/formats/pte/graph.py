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
    ConstantKind,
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

_ALLOC = Operator("memory.alloc", "python")
_CALL_DELEGATE = Operator("executorch_call_delegate", "higher_order")
_GETITEM = Operator("operator.getitem", "python")
_JUMP = Operator("jump_if_false", "python")
_VIEW = Operator("memory.view", "python")


def graph_of(
    method: PteMethod, flow: Flow, prefix: str, lowered: Callable[[PteDelegate], Lowered]
) -> tuple[Graph, Places]:
    """`prefix` begins the paths of the method's nodes."""
    builder = _Builder(method, flow)
    call_names = [builder.add_call(position) for position in range(len(method.calls))]
    results = tuple(map(builder.read, method.outputs))
    output = Node(builder.new_name("output"), "output", "output", (results,))
    delegates = {call.index: _attribute(call) for call in method.calls if call.kind == DELEGATE}
    subgraphs = {}
    for number, name in delegates.items():
        no_results = Node("output", "output", "output", ((),))
        subgraphs[name] = Graph((no_results,), lowered=lowered(method.delegates[number]))
    graph = Graph((*builder.inputs, *builder.body, output), subgraphs=FrozenDict(subgraphs))
    places = Places(
        calls=[prefix + name for name in call_names],
        values={number: prefix + name for number, name in builder.given.items()},
        delegates={number: prefix + name for number, name in delegates.items()},
        output=prefix + output.name,
    )
    return graph, places


def _attribute(call: Call) -> str:
    return f"lowered_module_{call.index}"


class _Builder:
    """Values are given by their numbers."""

    def __init__(self, method: PteMethod, flow: Flow) -> None:
        self._method = method
        self._flow = flow
        self.inputs: list[Node] = []
        self.body: list[Node] = []
        self.given: dict[int, Ref] = {}
        """The values that no instruction makes."""
        self._writers: dict[int, Ref] = {}
        """For each value, the last node that wrote it."""
        self._names: Counter[str] = Counter()
        for position, number in enumerate(method.inputs):
            self._add_input(number, f"input_{position}", None)

    def new_name(self, wanted: str) -> str:
        stem = re.sub(r"\W+", "_", wanted) or "_"
        name = stem
        while name in self._names:
            name = f"{stem}_{self._names[stem]}"
            self._names[stem] += 1
        self._names[name] = 1
        return name

    def read(self, number: int) -> Plain:
        """The value as an argument. A view or a constant gets its node when it is first read."""
        if number < 0:
            return None
        if number in self._writers:
            return self._writers[number]
        value = self._method.values[number]
        if isinstance(value, ValueList):
            return tuple(map(self.read, value.items))
        if not isinstance(value, Tensor):
            return value
        if number in self._flow.bases:
            args = (self.read(self._flow.bases[number]), value.shape)
            self._writers[number] = self._add("view", _VIEW.name, _VIEW, args, _type(value))
        elif number in self._flow.allocated:
            self._writers[number] = self._add("alloc", _ALLOC.name, _ALLOC, (), _type(value))
        elif value.place or value.data or value.external or value.bytes:
            constant = _constant(number, value)
            self._add_input(number, constant.name, constant)
        return self._writers.get(number)

    def add_call(self, position: int) -> Ref:
        call = self._method.calls[position]
        results = self._flow.results[position]
        args = self._arguments(call, results)
        if call.kind == KERNEL:
            target = call.operator.replace("::", ".")
            operator = Operator(".".join(target.split(".")[:2]), "out")
        elif call.kind == DELEGATE:
            target, operator = _CALL_DELEGATE.name, _CALL_DELEGATE
            attribute = Node(self.new_name(_attribute(call)), "get_attr", _attribute(call))
            self.body.append(attribute)
            args = (Ref(attribute.name), *args)
        elif call.kind == JUMP:
            target, operator = _JUMP.name, _JUMP
            args = (*args, call.index)
        else:
            target, operator = call.kind, Operator(call.kind, "python")
        meta: FrozenDict[Plain] = FrozenDict(instruction=position)
        node = self._add(operator.name, target, operator, args, self._result_type(results), meta)
        if len(results) == 1:
            self._writers[results[0]] = node
        else:
            for index, number in enumerate(results):
                self._writers[number] = self._add(
                    "getitem", _GETITEM.name, _GETITEM, (node, index), self._type_of(number)
                )
        return node

    def _arguments(self, call: Call, results: tuple[int, ...]) -> tuple[Plain, ...]:
        """What a call reads: its arguments, less those that only receive its results."""
        numbers = call.args
        # A kernel's result comes last, and is among its arguments too if it is written into one.
        if call.kind == KERNEL and numbers[-1:] == results:
            numbers = numbers[:-1]
        new_results = set(results) - self._writers.keys()
        arguments = []
        for number in numbers:
            items = list(self._method.spread((number,)))
            if not items or not new_results.issuperset(items):
                arguments.append(self.read(number))
        return tuple(arguments)

    def _add(
        self,
        stem: str,
        target: str,
        operator: Operator,
        args: tuple[Plain, ...],
        value_type: ValueType | None,
        meta: FrozenDict[Plain] = EMPTY,
    ) -> Ref:
        name = self.new_name(stem)
        node = Node(name, "call_function", target, args, EMPTY, operator, value_type, meta)
        self.body.append(node)
        return Ref(name)

    def _add_input(self, number: int, wanted_name: str, constant: Constant | None) -> None:
        name = self.new_name(wanted_name)
        node = Node(name, "placeholder", name, type=self._type_of(number), constant=constant)
        self.inputs.append(node)
        self.given[number] = Ref(name)
        self._writers[number] = Ref(name)

    def _result_type(self, results: tuple[int, ...]) -> ValueType | None:
        if not results:
            return None
        if len(results) == 1:
            return self._type_of(results[0])
        return TupleType(tuple(map(self._type_of, results)))

    def _type_of(self, number: int) -> ValueType:
        value = self._method.values[number]
        return _type(value) if isinstance(value, Tensor) else OtherType(type(value).__name__)


def _constant(number: int, tensor: Tensor) -> Constant:
    """A tensor that no instruction makes is a mutated buffer if it is planned, or has no data."""
    has_data = bool(tensor.data) or tensor.external
    is_buffer = tensor.place is not None or not has_data
    kind: ConstantKind = "buffer" if is_buffer else "tensor"
    unnamed = f"buffer {number}" if is_buffer else f"constant {tensor.data}"
    return Constant(kind, tensor.name or unnamed, _type(tensor), tensor.bytes, mutated=is_buffer)


def _type(tensor: Tensor) -> TensorType:
    is_default = tensor.dim_order == tuple(range(len(tensor.dim_order)))
    return TensorType(tensor.dtype, tensor.shape, None if is_default else tensor.dim_order)
