"""Notes on a pass which of Inductor's patterns it applies. It runs only when one has matched."""

import inspect
from dataclasses import dataclass
from itertools import islice
from typing import Any

from graphscope.capture.frontends.passes import name_of
from graphscope.capture.hooks.hook import HookedCall
from graphscope.capture.steps.handlers import Handler
from graphscope.capture.steps.requests import CallRequest, Request
from graphscope.capture.steps.tree import StepTree
from graphscope.model import PatternMatch


def begin_match(tree: StepTree, call: HookedCall) -> Request | None:
    step = tree.calls.innermost
    if step is None:
        return None
    # The graph's namespace lists its nodes in the order of their making.
    names = call["graph"]._graph_namespace._obj_to_name
    readers = tuple(user.name for user in call["node"].users)
    found = PatternMatch(_name_of(call.instance), readers)
    return CallRequest(_Match(tree, step.index, found, names, len(names)))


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
