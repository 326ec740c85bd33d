"""Ties the `.pte` that `to_executorch` makes to its graph. The file itself names no node."""

import sys
import traceback
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice
from typing import Any, NamedTuple

from torch import fx

from graphscope.analysis.lineage import names_by_id, origins
from graphscope.analysis.programs import part
from graphscope.capture.hooks.hook import HookedCall
from graphscope.capture.snapshot.delegates import named_data
from graphscope.capture.steps.failures import paths_by_id
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.requests import CallRequest, Request
from graphscope.capture.steps.tree import StepTree
from graphscope.formats.pte.files import open_ptd, open_pte
from graphscope.formats.pte.flow import flow_of
from graphscope.formats.pte.installed import installed
from graphscope.formats.pte.layout import Layout
from graphscope.formats.pte.parts import parts_of
from graphscope.formats.pte.places import Places
from graphscope.formats.pte.plans import plan_of
from graphscope.formats.pte.program import read_methods
from graphscope.model import Graph, Pte
from graphscope.model.pte import Plan

_FRAMES_SEARCHED = 5


class EmittedDelegate(NamedTuple):
    node: int
    """The `get_attr` node that names it."""
    keys: tuple[str, ...]
    """Those of its named data."""


@dataclass(slots=True)
class EmittedMethod:
    """What the emitter was seen to make of one method. Nodes are given by their ids."""

    calls: dict[int, int] = field(default_factory=dict)
    """For each instruction, its node."""
    values: dict[int, int] = field(default_factory=dict)
    """For each value that is an input or a constant, its node."""
    views: dict[int, int] = field(default_factory=dict)
    """From a view's value to its base's."""
    delegates: list[EmittedDelegate] = field(default_factory=list)
    """In the file's order."""


# Weights that a backend stores outside its blob


class _Stored(NamedTuple):
    """The node for which a backend stored some data, and the nodes that read it."""

    node: int
    readers: tuple[int, ...]


class _NamedData:
    def __init__(self) -> None:
        self.stored: dict[tuple[int, str], list[_Stored]] = defaultdict(list)
        """By a partition's output node and a key."""


def note_named_data(tree: StepTree, call: HookedCall) -> None:
    """A backend stores a weight under a hash. The node is an argument of one of its callers."""
    preprocess = tree.calls.innermost_of("preprocess")
    if preprocess is None:
        return
    partition = tree.draft.steps[preprocess.index].before
    node = _node_of_callers()
    if partition is not None and node is not None:
        id_of = tree.lineage.id_of
        stored = _Stored(id_of(node), tuple(map(id_of, node.users)))
        tree.state(_NamedData).stored[partition.ids[-1], call["key"]].append(stored)


def _node_of_callers() -> fx.Node | None:
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    outside = (frame for frame in frames if not _is_graphscopes(frame.f_globals))
    for frame in islice(outside, _FRAMES_SEARCHED):
        variables = frame.f_locals
        for parameter in frame.f_code.co_varnames[: frame.f_code.co_argcount]:
            value = variables.get(parameter)
            if type(value) is fx.Node:
                return value
    return None


def _is_graphscopes(module_globals: dict[str, Any]) -> bool:
    return str(module_globals.get("__name__")).startswith("graphscope.")


def _nodes_holding(tree: StepTree, delegate: Graph, key: str) -> list[str]:
    """The nodes that the data is for. A weight that the backend made is for the node reading it."""
    names = names_by_id(delegate)
    holders = []
    for stored in tree.state(_NamedData).stored.get((delegate.ids[-1], key), ()):
        found = origins((stored.node,), tree.lineage.so_far, names)
        if not found:
            found = origins((stored.node, *stored.readers), tree.lineage.so_far, names)
        if found:
            holders.append(names[found[0]])
    return holders


# The emitter


def begin_to_executorch(tree: StepTree, call: HookedCall) -> Request:
    return call.step(call.name, "stage", handler=_Emission(tree))


def begin_node(tree: StepTree, call: HookedCall) -> Request | None:
    """The emitter takes one node. A branch has an emitter of its own, which runs within this."""
    emission = tree.calls.directly_in(_Emission)
    emitter, node = call.instance, call["n"]
    if emission is None or node.op == "output":
        return None
    if _emits_method(emitter) and emitter.name not in emission.methods:
        emission.methods[emitter.name] = EmittedMethod()
    latest_method = next(reversed(emission.methods.values()))
    return CallRequest(_NodeEmission(tree, latest_method, emitter, node))


def _emits_method(emitter: Any) -> bool:
    """Only the emitter of a whole method, not that of a branch, makes an execution plan."""
    return hasattr(emitter, "plan")


class _NodeEmission(Handler):
    """Whatever the emitter adds to its lists meanwhile belongs to the node."""

    def __init__(self, tree: StepTree, method: EmittedMethod, emitter: Any, node: fx.Node) -> None:
        self._id_of = tree.lineage.id_of
        self._method = method
        self._emitter = emitter
        self._node = node
        self._earlier_instructions = len(emitter.chain.instructions)
        self._earlier_values = len(emitter.emitter_state.values)
        self._earlier_delegates = len(emitter.emitter_state.delegates)
        # The emitter drops an operand's value after its last use.
        self._operand: Any = node.args[0] if node.args else None
        self._operand_value = None
        if type(self._operand) is fx.Node:
            self._operand_value = emitter.env.get(self._operand)

    def returned(self, result: Any) -> None:
        emitter, node, operand_value = self._emitter, self._node, self._operand_value
        for number in range(self._earlier_instructions, len(emitter.chain.instructions)):
            # A branch's nodes end first, and keep their instructions.
            instruction = emitter.instruction_start_offset + number
            self._method.calls.setdefault(instruction, self._id_of(node))

        has_new_delegate = len(emitter.emitter_state.delegates) > self._earlier_delegates
        if has_new_delegate and hasattr(operand_value, "backend_id"):
            keys = tuple(named_data(operand_value))
            self._method.delegates.append(EmittedDelegate(self._id_of(self._operand), keys))
            return

        value = getattr(result, "id", None)
        if value is None or value < self._earlier_values:
            return
        if node.op == "get_attr" or (node.op == "placeholder" and _emits_method(emitter)):
            self._method.values[value] = self._id_of(node)
        elif operand_value is not None and _is_view(node):
            self._method.views[value] = operand_value.id


def _is_view(node: fx.Node) -> bool:
    return node.target is sys.modules["executorch.exir.memory"].view


# The file


class _Cord:
    """Reads ExecuTorch's Cord where it lies: `bytes()` of one would copy every weight."""

    def __init__(self, cord: Any) -> None:
        self._pieces: Sequence[bytes] = cord._buffers
        self._starts = [0, *accumulate(map(len, self._pieces))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, span: slice, /) -> bytes:
        start, stop, _ = span.indices(len(self))
        first = bisect_right(self._starts, start) - 1
        last = bisect_right(self._starts, stop - 1) - 1
        found = []
        for number in range(first, last + 1):
            offset = self._starts[number]
            found.append(self._pieces[number][max(start - offset, 0) : stop - offset])
        return b"".join(found)


def _own_kernels(plans: Sequence[Plan]) -> tuple[str, ...]:
    """The user may have loaded a library of their own into the wheel's runtime."""
    needs = (need for plan in plans for need in plan.kernels or ())
    unknown = {need.operator for need in needs if need.library is None}
    runtime = sys.modules.get("executorch.extension.pybindings.portable_lib")
    if not unknown or runtime is None:
        return ()
    return tuple(sorted(unknown.intersection(runtime._get_operator_names())))


@dataclass(eq=False)
class _Emission(Handler):
    tree: StepTree
    methods: dict[str, EmittedMethod] = field(default_factory=dict)
    manager: Any = None
    holders: dict[str, dict[str, list[str]]] = field(default_factory=lambda: defaultdict(dict))
    """By a delegate's path and a key of its named data, the paths of the nodes that it is for."""

    def returned(self, result: Any) -> None:
        self.manager = result

    def ended(self, error: BaseException | None) -> None:
        graph = self.tree.draft.steps[self.step.index].after
        if self.manager is not None and graph is not None:
            self.tree.draft.ptes.append(self._read_file(graph))

    def _read_file(self, graph: Graph) -> Pte:
        pte = open_pte(_Cord(self.manager._pte_data))
        data_files = [
            open_ptd(name.removesuffix(".ptd") + ".ptd", _Cord(cord))
            for name, cord in self.manager._tensor_data.items()
        ]
        layout = Layout(pte)
        placed = []
        plans = []
        for method in read_methods(pte.root):
            prefix, method_graph = part(graph, method.name)
            emitted = self.methods.get(method.name)
            if method_graph is None or emitted is None:  # It only returns constants.
                placed.append((method, Places((), {}, {}, "")))
                continue
            places = self._places(method_graph, prefix, emitted, len(method.calls))
            placed.append((method, places))
            plans.append(plan_of(method, flow_of(method, emitted.views), places, layout))
        parts = parts_of(layout, data_files, placed, self.holders)
        for gap in layout.gaps.values():
            self.tree.add_gap(gap)
        return Pte(
            self.step.index,
            parts,
            tuple(plans),
            executorch=installed().version,
            own_kernels=_own_kernels(plans),
        )

    def _places(self, graph: Graph, prefix: str, emitted: EmittedMethod, call_count: int) -> Places:
        """The paths of a method's instructions, values and delegates. It adds to `holders`."""
        paths = paths_by_id(graph)
        delegate_paths = {}
        for number, delegate in enumerate(emitted.delegates):
            located = graph.locate(paths[delegate.node])
            assert located is not None
            level, node = located
            path = prefix + paths[delegate.node].removesuffix(node.name) + node.target
            delegate_paths[number] = path
            for key in delegate.keys:
                names = _nodes_holding(self.tree, level.subgraphs[node.target], key)
                self.holders[path][key] = [f"{path}/{name}" for name in names]
        return Places(
            [prefix + paths[emitted.calls[number]] for number in range(call_count)],
            {value: prefix + paths[id_] for value, id_ in emitted.values.items()},
            delegate_paths,
            prefix + graph.nodes[-1].name,
        )
