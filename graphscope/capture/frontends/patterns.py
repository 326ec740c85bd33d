"""Notes on a pass which of Inductor's patterns it applies. It runs only when one has matched."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from graphscope.capture.frontends.passes import name_of
from graphscope.capture.hooks.hook import HookedCall, Pass, Role, import_path
from graphscope.capture.steps.handlers import Handler, OpenStep
from graphscope.capture.steps.requests import CallRequest, Request, StepRequest
from graphscope.capture.steps.tree import StepTree
from graphscope.model import PatternMatch
from graphscope.model.traits import SKIPPED


def begin_match(tree: StepTree, call: HookedCall) -> Request | None:
    step = tree.calls.innermost
    if step is None:
        return None
    if call.is_skipped:
        _add_skipped(tree, step, call.instance)
        return None
    # The graph's namespace lists its nodes in the order of their making.
    names = call["graph"]._graph_namespace._obj_to_name
    readers = tuple(user.name for user in call["node"].users)
    found = PatternMatch(_name_of(call.instance), readers)
    return CallRequest(_Match(tree, step.index, found, names, len(names)))


def match_role(call: HookedCall, running: Sequence[Role]) -> Role:
    return Pass(_name_of(call.instance), import_path(call.instance), call.callee_id, lambda: None)


def _add_skipped(tree: StepTree, outer: OpenStep, entry: Any) -> None:
    """A pattern is a step only if it is skipped: once in a pass, however often it matches."""
    name = _name_of(entry)
    if any(step.name == name for step in tree.draft.steps[outer.index + 1 :]):
        return
    graphs = [graph.for_inner_step() for graph in outer.graphs]
    graph = tree.tracker.snapshot_of(graphs)
    request = StepRequest(name, "pass", traits=(SKIPPED,), callee=import_path(entry))
    step = tree.add_step(request, graphs, graph)
    tree.draft.amend(step.index, after=graph, cpu_seconds=0.0)


@dataclass(eq=False)
class _Match(Handler):
    tree: StepTree
    index: int
    found: PatternMatch
    names: dict[Any, str]
    earlier_names: int

    def returned(self, result: Any) -> None:
        made = tuple(islice(reversed(self.names.values()), len(self.names) - self.earlier_names))
        match = PatternMatch(self.found.name, made[::-1] or self.found.nodes)
        draft = self.tree.draft
        draft.amend(self.index, patterns=(*draft.steps[self.index].patterns, match))


def _name_of(entry: Any) -> str:
    """Its own name, else that of its handler, or of the function that it searches for."""
    if name := getattr(entry, "pattern_name", None):
        return str(name)
    if (function := getattr(entry, "handler", None)) is not None:
        return name_of(function)
    if inspect.isfunction(entry.extra_check):
        function = inspect.getclosurevars(entry.extra_check).nonlocals.get("search_fn")
    return name_of(function or entry)
