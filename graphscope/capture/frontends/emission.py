"""Ties the `.pte` that `to_executorch` makes to its graph. The file itself names no node."""

import sys
import traceback
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, islice
from typing import Any

from torch import fx

from graphscope.analysis.lineage import names_by_id, origins
from graphscope.analysis.programs import part
from graphscope.capture.hooks.hook import Hooked
from graphscope.capture.snapshot.delegates import named_data
from graphscope.capture.steps.failures import paths_by_id
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.tree import StepTree
from graphscope.formats.pte.files import open_ptd, open_pte
from graphscope.formats.pte.flow import flow_of
from graphscope.formats.pte.parts import Layout, parts_of
from graphscope.formats.pte.places import Places
from graphscope.formats.pte.plans import plan_of
from graphscope.formats.pte.program import read_methods
from graphscope.model import Graph, Pte

_FRAMES_SEARCHED = 12


@dataclass(slots=True)
class Emitted:
    """What was seen of one method. Nodes are given by their ids."""

    calls: dict[int, int] = field(default_factory=dict)
    """By instruction."""
    values: dict[int, int] = field(default_factory=dict)
    """The inputs and constants, by value."""
    views: dict[int, int] = field(default_factory=dict)
    """From a view's value to its base's."""
    delegates: list[tuple[int, tuple[str, ...]]] = field(default_factory=list)
    """In the file's order: the node that names each, and the keys of its named data."""


@dataclass(slots=True)
class Emission:
    methods: dict[str, Emitted] = field(default_factory=dict)
    manager: Any = None


class Pieces:
    """Reads ExecuTorch's Cord where it lies: `bytes()` of one would copy every weight."""

    def __init__(self, cord: Any) -> None:
        self._pieces: Sequence[bytes] = cord._buffers
        self._starts = [0, *accumulate(map(len, self._pieces))]

    def __len__(self) -> int:
        return self._starts[-1]

    def __getitem__(self, span: slice, /) -> bytes:
        start, stop, _ = span.indices(len(self))
        numbers = range(bisect_right(self._starts, start) - 1, bisect_right(self._starts, stop - 1))
        return b"".join(
            self._pieces[n][max(start - self._starts[n], 0) : stop - self._starts[n]]
            for n in numbers
        )


def begin_to_executorch(tree: StepTree, call: Hooked) -> OpenCall:
    emission = Emission()
    opened = tree.open(call.step(call.name, "stage", context=emission))

    def ended() -> None:
        index = opened.index
        if emission.manager and index is not None and (graph := tree.steps[index].after):
            tree.ptes.append(_pte(tree, index, graph, emission))

    opened.returned = lambda manager: setattr(emission, "manager", manager)
    opened.ended = ended
    return opened


def begin_node(tree: StepTree, call: Hooked) -> OpenCall | None:
    """The emitter takes one node. A branch has an emitter of its own, which runs within this."""
    stage, (emitter, node) = tree.innermost, call.values
    if stage is None or not isinstance(stage.context, Emission) or node.op == "output":
        return None
    methods = stage.context.methods
    if is_method := hasattr(emitter, "plan"):
        methods.setdefault(emitter.name, Emitted())
    seen, id_ = next(reversed(methods.values())), tree.lineage.id_of(node)
    first, state = len(emitter.chain.instructions), emitter.emitter_state
    values, delegates = len(state.values), len(state.delegates)
    given = emitter.env.get(node.args[0]) if node.args and type(node.args[0]) is fx.Node else None

    def returned(result: Any) -> None:
        for number in range(first, len(emitter.chain.instructions)):
            seen.calls.setdefault(emitter.instruction_start_offset + number, id_)
        if len(state.delegates) > delegates and hasattr(given, "backend_id"):
            seen.delegates.append((tree.lineage.id_of(node.args[0]), tuple(named_data(given))))
        elif (value := getattr(result, "id", None)) is not None and value >= values:
            if node.op == "get_attr" or (node.op == "placeholder" and is_method):
                seen.values[value] = id_
            elif given is not None and getattr(node.target, "__name__", None) == "view":
                seen.views[value] = given.id

    return tree.aside(OpenCall(returned=returned))


def note_named_data(tree: StepTree, call: Hooked) -> None:
    """A backend stores a weight under a hash. The node is an argument of one of its callers."""
    backend = next((each for each in reversed(tree.calls) if each.kind == "preprocess"), None)
    if backend and backend.index and (given := tree.steps[backend.index].before):
        key = call.kwargs["key"] if "key" in call.kwargs else call.args[1]
        for node in islice(_nodes_of_callers(), 1):
            ids = tuple(map(tree.lineage.id_of, (node, *node.users)))
            tree.named_data.setdefault((given.ids[-1], key), []).append(ids)


def _nodes_of_callers() -> Iterator[fx.Node]:
    for frame, _ in islice(traceback.walk_stack(sys._getframe()), _FRAMES_SEARCHED):
        if not frame.f_globals.get("__name__", "").startswith("graphscope."):
            code, variables = frame.f_code, frame.f_locals
            arguments = map(variables.get, code.co_varnames[: code.co_argcount])
            yield from (value for value in arguments if type(value) is fx.Node)


def _pte(tree: StepTree, index: int, graph: Graph, emission: Emission) -> Pte:
    pte = open_pte(Pieces(emission.manager._pte_data))
    data_files = [
        open_ptd(name.removesuffix(".ptd") + ".ptd", Pieces(cord))
        for name, cord in emission.manager._tensor_data.items()
    ]
    placed, plans = [], []
    holders: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for method in read_methods(pte.root):
        prefix, own = part(graph, method.name)
        if own is None or (seen := emission.methods.get(method.name)) is None:
            placed.append((method, Places((), {}, {}, "")))  # It only returns constants.
            continue
        paths = {id_: prefix + path for id_, path in paths_by_id(own).items()}
        delegates = {}
        for number, (id_, keys) in enumerate(seen.delegates):
            level, node = graph.locate(paths[id_])  # type: ignore[misc]
            path = delegates[number] = paths[id_].removesuffix(node.name) + node.target
            for key, names in _holders(tree, level.subgraphs[node.target], keys):
                holders[path][key] = [f"{path}/{name}" for name in names]
        places = Places(
            [paths[seen.calls[number]] for number in range(len(method.calls))],
            {value: paths[id_] for value, id_ in seen.values.items()},
            delegates,
            prefix + own.nodes[-1].name,
        )
        placed.append((method, places))
        plans.append(plan_of(method, flow_of(method, seen.views), places))
    return Pte(index, parts_of(Layout(pte), data_files, placed, holders), tuple(plans))


def _holders(
    tree: StepTree, delegate: Graph, keys: Sequence[str]
) -> Iterator[tuple[str, list[str]]]:
    """For each key, the nodes that it is for. A weight that the backend made is for its reader."""
    names, lineage = names_by_id(delegate), tree.lineage.so_far
    for key in keys:
        uses = tree.named_data.get((delegate.ids[-1], key), ())
        found = (origins(ids[:1], lineage, names) or origins(ids, lineage, names) for ids in uses)
        yield key, [names[ids[0]] for ids in found if ids]
