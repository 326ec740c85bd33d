"""Records why a partitioner left each node out: in its own words, or as it was seen to happen."""

import logging
import operator
import sys
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from torch import fx

from graphscope.capture.hooks.hook import Hooked
from graphscope.capture.steps.failures import paths_by_id
from graphscope.capture.steps.open_call import OpenCall
from graphscope.capture.steps.tree import StepTree
from graphscope.model import Refusal
from graphscope.model.text import shortened
from graphscope.plugins.registry import backends

NO_CONFIG = "the partitioner has no config for this operator"
FAILED_CONSTRAINTS = "the partitioner's constraint check said no"
UNSUPPORTED = "the partitioner's support check said no"
DROPPED = "accepted, then dropped with its partition (inferred)"

_TALKING = {module for backend in backends() for module in backend.logs_refusals_in}
_KEPT_AT = dict(place for backend in backends() for place in backend.keeps_refusals_at)


@dataclass(slots=True)
class Tagging:
    """Nodes are given by their ids."""

    has_configs: bool
    """The partitioner asks one config for each operator that it knows, and no other check."""
    refusals: dict[tuple[int, str], None] = field(default_factory=dict)
    verdicts: dict[int, str] = field(default_factory=dict)
    asking: bool = False

    def finish(self, tree: StepTree, index: int, taken: set[str]) -> None:
        """A node that one check refused may have been taken all the same, in a pattern."""
        if (after := tree.steps[index].after) is None:
            return
        paths = paths_by_id(after)
        reasons: dict[str | None, list[str]] = {}
        for id_, reason in self.refusals:
            reasons.setdefault(paths.get(id_), []).append(reason)
        seen = {paths.get(id_): verdict for id_, verdict in self.verdicts.items()}
        left = [
            prefix + node.name
            for prefix, level in after.graphs()
            for node in (() if level.lowered else level.nodes)
            if node.operator and node.tag not in taken
        ]
        unasked = NO_CONFIG if self.has_configs and not tree.steps[index].error else None
        silent = ((path, seen.get(path, unasked)) for path in left if path not in reasons)
        tree.amend(
            index,
            refusals=tuple(Refusal(path, why) for path in left for why in reasons.get(path, ())),
            verdicts=tuple(Refusal(path, verdict) for path, verdict in silent if verdict),
        )


def note_refusal(tree: StepTree, call: Hooked) -> None:
    """For a backend's `report(node, reason)`, or a `log(reason)` whose caller has the node."""
    if (opened := tree.around(Tagging)) and (node := _node_in(call) or _node_of_caller()):
        reason = shortened(str(call.kwargs.get("reason", call.values[-1])))
        opened.context.refusals[tree.lineage.id_of(node), reason] = None


def begin_constraints(tree: StepTree, call: Hooked) -> OpenCall | None:
    return _begin_check(tree, call, FAILED_CONSTRAINTS)


def begin_support(tree: StepTree, call: Hooked) -> OpenCall | None:
    """After its configs have chosen, a partitioner's support check only repeats their choice."""
    opened = tree.around(Tagging)
    return None if opened and opened.context.has_configs else _begin_check(tree, call, UNSUPPORTED)


def _begin_check(tree: StepTree, call: Hooked, refused: str) -> OpenCall | None:
    """Only the outermost check counts: one may be a chain of others."""
    opened, node = tree.around(Tagging), _node_in(call)
    if opened is None or node is None or opened.context.asking:
        return None
    tagging, check, id_ = opened.context, call.args[0], tree.lineage.id_of(node)
    said: list[str] = []
    undo, module = ExitStack(), type(check).__module__
    tagging.asking = True
    undo.callback(setattr, tagging, "asking", False)
    if module in _TALKING:
        _listen(vars(sys.modules[module]), said.append, undo)

    def returned(supported: Any) -> None:
        tagging.verdicts[id_] = DROPPED if supported else refused
        if module in _KEPT_AT and not supported:
            table, _, attribute = _KEPT_AT[module].partition("[node].")
            said.append(getattr(operator.attrgetter(table)(check).get(node), attribute, None) or "")
        for reason in () if supported else filter(None, said):
            tagging.refusals[id_, shortened(" ".join(reason.split()))] = None

    return tree.aside(OpenCall(returned=returned, ended=undo.close))


def _listen(names: dict[str, Any], hear: Callable[[str], None], undo: ExitStack) -> None:
    """Hears what the module with these globals prints or logs, and lets all of it through."""

    def printing(*words: object, **options: Any) -> None:
        hear(" ".join(map(str, words)))
        print(*words, **options)

    def logged(record: logging.LogRecord) -> bool:
        hear(record.getMessage())
        return True

    if names.setdefault("print", printing) is printing:
        undo.callback(names.pop, "print")
    if isinstance(logger := names.get("logger"), logging.Logger):
        logger.addFilter(logged)
        undo.callback(logger.removeFilter, logged)


def _node_in(call: Hooked) -> fx.Node | None:
    return next((value for value in call.values if isinstance(value, fx.Node)), None)


def _node_of_caller() -> fx.Node | None:
    caller: Any = sys._getframe(1)
    while caller is not None and caller.f_code.co_name != "is_node_supported":
        caller = caller.f_back
    node = caller.f_locals.get("node") if caller else None
    return node if isinstance(node, fx.Node) else None
